"""The DRAM standards: one 64-bit channel with one rank of x8 devices."""

from dataclasses import dataclass
from fractions import Fraction

BURST_BYTES = 64
BURST_CLOCKS = 4
ROW_BYTES = 8192
_BUS_TURNAROUND_CLOCKS = 2


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A DRAM standard's delays in DRAM clocks, under their JEDEC names.

    A pair is the delay between two bank groups, then within one.
    """

    clocks_per_cycle: Fraction
    """DRAM clocks in one cycle of the 1 GHz chip."""
    banks: int
    groups: int
    cl: int
    cwl: int
    rcd: int
    rp: int
    ras: int
    ccd: tuple[int, int]
    rrd: tuple[int, int]
    wtr: tuple[int, int]
    faw: int
    wr: int
    rtp: int
    rfc: int
    refi: int

    @property
    def xs(self) -> int:
        """tXS, from self-refresh exit to the next command: tRFC plus 10 ns."""
        return self.rfc + int(10 * self.clocks_per_cycle)

    @property
    def read_end(self) -> int:
        """From a read command to the end of its data."""
        return self.cl + BURST_CLOCKS

    @property
    def write_end(self) -> int:
        """From a write command to the end of its data."""
        return self.cwl + BURST_CLOCKS

    @property
    def read_to_write(self) -> int:
        """From a read command to the earliest write command, including the bus turnaround."""
        return self.read_end + _BUS_TURNAROUND_CLOCKS - self.cwl

    @property
    def peak_bytes_per_cycle(self) -> float:
        """The peak bandwidth of one channel, per chip cycle."""
        return float(self.clocks_per_cycle * BURST_BYTES / BURST_CLOCKS)


TIMINGS = {
    "ddr3-1600": Timing(
        clocks_per_cycle=Fraction(4, 5),
        banks=8,
        groups=1,
        cl=11,
        cwl=8,
        rcd=11,
        rp=11,
        ras=28,
        ccd=(4, 4),
        rrd=(5, 5),
        wtr=(6, 6),
        faw=24,
        wr=12,
        rtp=6,
        rfc=208,
        refi=6240,
    ),
    "ddr4-3200": Timing(
        clocks_per_cycle=Fraction(8, 5),
        banks=16,
        groups=4,
        cl=22,
        cwl=16,
        rcd=22,
        rp=22,
        ras=52,
        ccd=(4, 8),
        rrd=(4, 8),
        wtr=(4, 12),
        faw=34,
        wr=24,
        rtp=12,
        rfc=560,
        refi=12480,
    ),
}
