"""A driver for a program's bus, on a request and a reply pulse interface."""

from godsont.hdl.links import BusReply, BusRequest
from godsont.hdl.registers import Fault
from godsont.sw.driver.bus import Bus
from godsont.tb.kit.agents import PulseSink, PulseSource
from godsont.tb.kit.bench import Bench


class BusPort(Bus):
    """A bus master that starts each access in the cycle after the previous reply.

    ``request`` and ``reply`` name the interfaces. A reply or a poll that takes more than
    ``timeout_cycles`` fails the scenario.
    """

    def __init__(self, bench: Bench, request: str, reply: str, timeout_cycles: int = 5000) -> None:
        self._bench, self._timeout_cycles = bench, timeout_cycles
        self._requests = PulseSource(bench, request, BusRequest)
        self._replies = PulseSink(bench, reply, BusReply, self._receive_reply)
        self._reply_pending = False

    def post(self, address: int, value: int | None = None) -> None:
        """Queue a read of ``address``, or a write of ``value``, without waiting for a reply."""
        data = self._bench.rng.getrandbits(32) if value is None else value
        self._requests.send({"address": address, "data": data, "write": value is not None})

    async def access(self, address: int, value: int | None = None) -> tuple[int, Fault]:
        """Read ``address``, or write ``value`` to it, and return the reply's data and fault."""
        self.post(address, value)
        self._reply_pending = True
        reply = await self._replies.receive(self._timeout_cycles)
        return reply["data"], Fault(reply["fault"])

    async def write(self, address: int, value: int) -> None:
        """Write ``value`` to ``address``, asserting that there is no fault."""
        await self._execute_checked_access(address, value)

    async def read(self, address: int) -> int:
        """Return the word at ``address``, asserting that there is no fault."""
        return await self._execute_checked_access(address, None)

    async def poll(self, address: int, mask: int, value: int) -> None:
        """Read ``address`` until its bits in ``mask`` equal ``value``, or the timeout expires."""
        deadline = self._bench.cycle + self._timeout_cycles
        while await self.read(address) & mask != value:
            assert self._bench.cycle < deadline, (
                f"polled {address:#x} for {self._timeout_cycles} cycles"
            )

    async def expect_fault(
        self, fault: Fault, expected_data: int, address: int, value: int | None = None
    ) -> None:
        """Access ``address``, and assert that the reply has ``fault`` and ``expected_data``."""
        word, actual = await self.access(address, value)
        assert (actual, word) == (fault, expected_data), (
            f"an access to {address:#x} gave {actual.name} with {word:#x}, "
            f"not {fault.name} with {expected_data:#x}"
        )

    async def _execute_checked_access(self, address: int, value: int | None) -> int:
        """Access ``address``, assert that there is no fault, and return the reply's data."""
        word, fault = await self.access(address, value)
        assert not fault, f"an access to {address:#x} gave {fault.name} with {word:#x}"
        return word

    def _receive_reply(self, reply: dict[str, int]) -> None:
        """Queue ``reply``, asserting that an access is outstanding."""
        assert self._reply_pending, f"{self._replies.name} was valid with no access outstanding"
        self._reply_pending = False
        self._replies.received.append(reply)
