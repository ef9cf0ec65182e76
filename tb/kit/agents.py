"""Drivers and monitors for the three kinds of interface: pulses, credit links and streams.

All take these arguments:
    bench: The bench that runs the agent.
    name: The interface's name, which is the prefix of its ports.
    shape: The Amaranth shape of its payload.
    callback: Called with each transferred payload.
    rate: The probability of acting in a cycle. It may be changed at any time.
    depth: For credit links only, the receiver's buffer depth.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from godsont.tb.kit.bench import Agent, Bench
from godsont.tb.kit.fields import Fields, pack, unpack

Listener = Callable[[Fields], object]


class _Endpoint(Agent):
    """One end of an interface. ``count`` is the number of payloads transferred."""

    def __init__(
        self, bench: Bench, name: str, shape: Any, callback: Listener | None = None, rate: float = 1
    ) -> None:
        super().__init__(bench, name)
        self.shape, self.callback, self.rate = shape, callback, rate
        self.count = 0
        self._valid, self._payload = f"{name}_valid", f"{name}_payload"

    def _record_transfer(self, item: Fields) -> None:
        """Count ``item`` and pass it to the callback."""
        self.count += 1
        if self.callback:
            self.callback(item)


class PulseSource(_Endpoint):
    """Drives the payloads in ``queue``, and random bits while ``valid`` is low."""

    def __init__(
        self, bench: Bench, name: str, shape: Any, callback: Listener | None = None, rate: float = 1
    ) -> None:
        super().__init__(bench, name, shape, callback, rate)
        self.queue: deque[Fields] = deque()
        self._current: Fields | None = None

    def send(self, *items: Fields) -> None:
        """Append ``items`` to the queue of payloads to drive."""
        self.queue += items

    @property
    def busy(self) -> bool:
        """Whether any payload is still to be transferred."""
        return bool(self.queue) or self._current is not None

    def drive(self) -> None:
        """Drive ``valid`` and the payload, taking the next from ``queue`` if it may be sent."""
        if self._current is None and self.queue and self._can_send():
            self._current = self.queue.popleft()
        self.bench[self._valid] = self._current is not None
        if self._current is None:
            self.bench.garble(self._payload)
        else:
            self.bench[self._payload] = pack(self.shape, self._current)

    def sample(self) -> None:
        """Record the transfer if the block accepts the current payload."""
        if self._current is not None and self._is_accepted():
            item, self._current = self._current, None
            self._record_transfer(item)

    def _can_send(self) -> bool:
        """Return whether a new payload may be driven in this cycle."""
        return self.bench.chance(self.rate)

    def _is_accepted(self) -> bool:
        """Return whether the block accepts the current payload at this clock edge."""
        return True


class StreamSource(PulseSource):
    """Drives a ready/valid stream, holding each payload until ``ready``."""

    def _is_accepted(self) -> bool:
        """Return ``ready``, and record coverage of a stall."""
        ready = self.bench[f"{self.name}_ready"]
        self.bench.cover(f"{self.name} stalled", not ready)
        return bool(ready)


class LinkSource(PulseSource):
    """Drives a credit link while it has credits, and checks that each is returned once."""

    def __init__(
        self,
        bench: Bench,
        name: str,
        shape: Any,
        callback: Listener | None = None,
        rate: float = 1,
        *,
        depth: int,
    ) -> None:
        super().__init__(bench, name, shape, callback, rate)
        self.credits = self.depth = depth

    @property
    def busy(self) -> bool:
        """Whether any payload is still to be sent, or any credit to be returned."""
        return super().busy or self.credits < self.depth

    def _can_send(self) -> bool:
        """Return whether a credit is available and the rate permits sending."""
        self.bench.cover(f"{self.name} stalled", not self.credits)
        return self.credits > 0 and super()._can_send()

    def sample(self) -> None:
        """Update the credit count, asserting that it does not exceed ``depth``."""
        self.credits += self.bench[f"{self.name}_credit"]
        assert self.credits <= self.depth, (
            f"{self.name} returned more credits than it received flits"
        )
        if self._current is not None:
            self.credits -= 1
        super().sample()


class PulseSink(_Endpoint):
    """Monitors a pulse interface. Without ``callback``, payloads accumulate in ``received``."""

    def __init__(
        self, bench: Bench, name: str, shape: Any, callback: Listener | None = None, rate: float = 1
    ) -> None:
        self.received: deque[Fields] = deque()
        super().__init__(bench, name, shape, callback or self.received.append, rate)

    def sample(self) -> None:
        """Record the payload if ``valid`` is high."""
        if self.bench[self._valid]:
            self._record_transfer(unpack(self.shape, self.bench[self._payload]))

    async def receive(self, timeout_cycles: int = 2000) -> Fields:
        """Remove and return the oldest of ``received``, waiting at most ``timeout_cycles``."""
        await self.bench.until(self.name, lambda: self.received, timeout_cycles)
        return self.received.popleft()


class StreamSink(PulseSink):
    """Receives a ready/valid stream, asserting ``ready`` at random.

    With ``check_stable``, a stalled payload must stay valid and unchanged.
    """

    check_stable = True
    _stalled_payload: int | None = None

    def drive(self) -> None:
        """Assert ``ready`` with probability ``rate``."""
        self.bench[f"{self.name}_ready"] = self.bench.chance(self.rate)

    def sample(self) -> None:
        """Check that a stalled payload is stable, and record a transfer if ``ready`` is high."""
        bench = self.bench
        payload = bench[self._payload] if bench[self._valid] else None
        if self.check_stable and self._stalled_payload is not None:
            assert payload == self._stalled_payload, f"{self.name} changed while it was stalled"
        if bench[f"{self.name}_ready"]:
            self._stalled_payload = None
            super().sample()
        else:
            self._stalled_payload = payload
            bench.cover(f"{self.name} stalled", payload is not None)


class LinkSink(PulseSink):
    """Models a buffer of ``depth`` entries that returns credits at random and must not overflow."""

    def __init__(
        self,
        bench: Bench,
        name: str,
        shape: Any,
        callback: Listener | None = None,
        rate: float = 1,
        *,
        depth: int,
    ) -> None:
        super().__init__(bench, name, shape, callback, rate)
        self.depth, self.occupancy = depth, 0

    @property
    def busy(self) -> bool:
        """Whether any credit is still to be returned."""
        return self.occupancy > 0

    def drive(self) -> None:
        """Return a credit with probability ``rate``, if the buffer is not empty."""
        self.bench[f"{self.name}_credit"] = self.occupancy > 0 and self.bench.chance(self.rate)

    def sample(self) -> None:
        """Record any payload, and assert that the buffer does not overflow."""
        self.occupancy += self.bench[self._valid]
        assert self.occupancy <= self.depth, f"{self.name} sent without a credit"
        self.bench.cover(f"{self.name} stalled", self.occupancy == self.depth)
        self.occupancy -= self.bench[f"{self.name}_credit"]
        super().sample()
