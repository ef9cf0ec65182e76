"""Concurrent accesses on the scratchpad's two ports, against an array."""

from amaranth.utils import ceil_log2

from godsont.hdl.links import RowAccess
from godsont.hdl.netlist import BlockKind
from godsont.sim.export.blocks.chip import create_scratchpad
from godsont.tb.kit import Agent, Bench, PulseSink, PulseSource, Scoreboard, Subject, scenario
from godsont.tb.kit.flits import FULL_ROW_MASK, ROW_BYTES, RowMemory, ensure_scratchpad

SUBJECT = Subject(lambda config: BlockKind("spm", create_scratchpad), configure=ensure_scratchpad)


class SpmBench(Agent):
    """Accesses a few rows, so that the ports often collide. They never write one word together."""

    def __init__(self, bench: Bench, rows: list[int]) -> None:
        super().__init__(bench, "core")
        self._rows, self._memory = rows, RowMemory()
        self._scoreboard = Scoreboard(bench, "data")
        self._network = PulseSource(bench, "access", RowAccess)
        PulseSink(bench, "data", 128, self._scoreboard.check)
        self._unwritten = list(rows)
        self._last_read: tuple[int, int] | None = None
        self.remaining_cycles = 0

    @property
    def busy(self) -> bool:
        """Whether any cycles of random accesses remain."""
        return self.remaining_cycles > 0

    def drive(self) -> None:
        """Check the core's read data, then initialize one row or drive random accesses."""
        bench, rng = self.bench, self.bench.rng
        if self._last_read:
            size, expected = self._last_read
            actual = bench["core_read_data"] & (1 << 8 * size) - 1
            assert actual == expected, f"the core reads {actual:#x}, not {expected:#x}"
        for port in "core_offset", "core_pair", "core_write_data":
            bench.garble(port)
        bench["core_read"] = bench["core_write"] = 0
        if self._unwritten:
            self._send_row_access(self._unwritten.pop(), FULL_ROW_MASK)
        elif self.remaining_cycles:
            self.remaining_cycles -= 1
            self._drive_both_ports(rng.choice(["read", "write", "idle"]))

    def _drive_both_ports(self, action: str) -> None:
        """Drive the ``action`` on the core's port, and usually a random access on the network's."""
        bench, rng, size = self.bench, self.bench.rng, 8 if self.bench["core_pair"] else 4
        row, network_row = rng.choice(self._rows), rng.choice(self._rows)
        offset = row * ROW_BYTES + rng.randrange(0, ROW_BYTES, size)
        network_mask = rng.choice([0, rng.randint(1, FULL_ROW_MASK)])
        if action != "idle":
            bench["core_offset"], bench[f"core_{action}"] = offset, 1
            bench.cover(f"{action} of {size} bytes")
        if action == "read":
            self._last_read = size, self._memory.load(offset, size)
        bench.cover("read data held", action != "read" and self._last_read)
        if action == "write" and row == network_row:
            network_mask &= ~((1 << size // 4) - 1 << offset % ROW_BYTES // 4)
        if rng.random() < 0.7:
            self._send_row_access(network_row, network_mask)
            if row == network_row:
                bench.cover(f"{action} during a {'write' if network_mask else 'read'}")
        if action == "write":
            self._memory.store(offset, size, bench["core_write_data"])

    def _send_row_access(self, row: int, mask: int) -> None:
        """Write random data to the words ``mask`` of ``row``, or read the row if ``mask`` is 0."""
        data = self.bench.rng.getrandbits(128)
        self._network.send({"row": row, "data": data, "write_mask": mask})
        if not mask:
            self._scoreboard.expect({"value": self._memory.read(row * ROW_BYTES)})
        self._memory.write(row * ROW_BYTES, data, mask)


@scenario(
    *(f"{action} of {size} bytes" for action in ("read", "write") for size in (4, 8)),
    *(
        f"{core_action} during a {network_action}"
        for core_action in ("read", "write")
        for network_action in ("read", "write")
    ),
    "read data held",
)
async def both_ports_match_an_array(bench: Bench) -> None:
    rows = bench.config.spm_bytes // ROW_BYTES
    # One row per address bit detects address aliasing.
    spm = SpmBench(bench, [0, rows - 1, *(1 << bit for bit in range(ceil_log2(rows)))])
    spm.remaining_cycles = 3000
    await bench.reset()
    bench.invalidate_rams()
