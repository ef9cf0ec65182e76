"""DTA transfers: a random generator, a driver, and a copy loop as the reference model."""

from collections import deque
from dataclasses import dataclass
from random import Random

from godsont.hdl import registers
from godsont.hdl.dta.dta import DtaState
from godsont.hdl.registers import DTA_FAULT_SHIFT, DTA_STATUS, DtaStart, DtaStatus, Fault
from godsont.tb.kit.agents import PulseSink
from godsont.tb.kit.bench import Bench
from godsont.tb.kit.bus import BusPort
from godsont.tb.kit.fields import Fields
from godsont.tb.kit.flits import RowMemory

WORD_MASK = 0xFFFF_FFFF


@dataclass(frozen=True)
class Transfer:
    """The parameters of a transfer: ``blocks`` blocks of ``packets`` packets of ``size`` bytes."""

    local: int
    remote: int
    packets: int
    blocks: int = 1
    local_stride: int = 0
    remote_stride: int = 0
    put: bool = False
    size: int = 16

    @property
    def arguments(self) -> dict[int, int]:
        """The value of each DTA argument register, by address."""
        return {
            registers.DTA_SRC_ADDR: self.local,
            registers.DTA_SRC_STRIDE: self.local_stride & WORD_MASK,
            registers.DTA_DST_ADDR: self.remote,
            registers.DTA_DST_STRIDE: self.remote_stride & WORD_MASK,
            registers.DTA_PACKET_CNT: self.packets,
            registers.DTA_BLOCK_CNT: self.blocks,
        }

    @property
    def start_flags(self) -> DtaStart:
        """The value to write to ``DTA_START``."""
        flags = DtaStart(0)
        if self.put:
            flags |= DtaStart.PUT
        if self.size == 8:
            flags |= DtaStart.HALF_PACKETS
        return flags

    def copy(self, memory: RowMemory) -> None:
        """Apply the transfer to ``memory`` with a plain copy loop."""
        length = self.packets * self.size
        for block in range(self.blocks):
            local = self.local + block * (self.local_stride or length)
            remote = self.remote + block * (self.remote_stride or length)
            source, target = (local, remote) if self.put else (remote, local)
            for offset in range(0, length, self.size):
                memory.store(target + offset, self.size, memory.load(source + offset, self.size))


def generate_transfer(rng: Random, local: range, remote: range) -> Transfer:
    """Return a random transfer within two address ranges of at least 512 bytes.

    Its blocks do not overlap.
    """
    size, packets, blocks = rng.choice([8, 16]), rng.randint(1, 5), rng.randint(1, 4)
    length = size * packets

    def choose_start_and_stride(memory: range) -> tuple[int, int]:
        """Return a start address and a stride that keep all blocks within ``memory``."""
        stride = rng.choice([0, 1, -1]) * (length + size * rng.randrange(3))
        span = (blocks - 1) * (abs(stride) or length)
        starts = range(memory.start, memory.stop - span - length + 1, size)
        lowest = rng.choice([starts[0], starts[-1], rng.choice(starts), rng.choice(starts)])
        start = lowest + span if stride < 0 else lowest
        return start, stride

    local_start, local_stride = choose_start_and_stride(local)
    remote_start, remote_stride = choose_start_and_stride(remote)
    put = rng.random() < 0.5
    return Transfer(
        local_start, remote_start, packets, blocks, local_stride, remote_stride, put, size
    )


class TransferChecker:
    """Starts transfers, and compares ``memory`` with the model at each ``done`` pulse."""

    CASES = ("get", "put", "half packets", "halves swapped", "negative stride", "one side adjacent")

    def __init__(self, bench: Bench, bus: BusPort, done: str) -> None:
        seed = bench.rng.getrandbits(32)
        self.bench, self.bus = bench, bus
        self.memory, self.expected = RowMemory(seed), RowMemory(seed)
        self.running: deque[Transfer] = deque()
        self.packets = {"get": 0, "put": 0}
        PulseSink(bench, done, DtaState, self._check_done)

    async def start(
        self, transfer: Transfer, *, accepted: bool = True, completed_part: Transfer | None = None
    ) -> None:
        """Write the registers of ``transfer`` and start it.

        If ``accepted``, a ``done`` pulse is expected. ``completed_part`` is what is copied before a
        fault.
        """
        for address, value in transfer.arguments.items():
            await self.bus.write(address, value)
        if accepted:
            self.running.append(completed_part or transfer)
        await self.bus.write(registers.DTA_START, transfer.start_flags)

    async def wait(self, fault: Fault = Fault.NONE) -> None:
        """Poll until the DTA is not busy, and assert that its status reports ``fault``."""
        await self.bus.poll(DTA_STATUS, DtaStatus.BUSY, 0)
        assert not self.running, "the status is not busy, but a transfer has not ended"
        await self.check_status(DtaStatus(0), fault)

    async def check_status(self, flags: DtaStatus, fault: Fault = Fault.NONE) -> None:
        """Assert that ``DTA_STATUS`` holds exactly ``flags`` and ``fault``."""
        status, expected = await self.bus.read(DTA_STATUS), flags | fault << DTA_FAULT_SHIFT
        assert status == expected, f"the status is {status:#x}, not {expected:#x}"

    def check_counters(self) -> None:
        """Assert that the DTA's packet counters match the completed transfers."""
        for name, packets in self.packets.items():
            counted = self.bench[f"counters_{name}_packets"]
            assert counted == packets, f"counted {counted} of {packets} {name} packets"

    def _check_done(self, done: Fields) -> None:
        """Apply the oldest running transfer to the model, and compare the memories."""
        assert self.running, "done was raised with no transfer running"
        transfer = self.running.popleft()
        transfer.copy(self.expected)
        self.memory.check_matches(self.expected, f"at the end of {transfer}")
        direction = "put" if transfer.put else "get"
        assert DtaState(done["value"]).name == direction.upper(), (
            f"done does not report a {direction}"
        )
        self.packets[direction] += transfer.packets * transfer.blocks
        strides = [transfer.local_stride, transfer.remote_stride] if transfer.blocks > 1 else []
        self.bench.cover(direction)
        self.bench.cover("half packets", transfer.size == 8)
        self.bench.cover("halves swapped", (transfer.local ^ transfer.remote) & 8)
        self.bench.cover("negative stride", min(strides, default=0) < 0)
        self.bench.cover("one side adjacent", strides.count(0) == 1)
