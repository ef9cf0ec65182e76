"""The parameters of off-chip memory."""

from dataclasses import dataclass

from godsont.hdl.config.dram_timing import BURST_BYTES, ROW_BYTES, TIMINGS, Timing
from godsont.hdl.config.options import MIB, Options, list_powers_of_two, option

MAX_DRAM_BYTES = 256 * MIB


@dataclass(frozen=True, kw_only=True)
class DramOptions(Options):
    """Every field that a DRAM controller reads, so that any machine's config can inherit them."""

    dram_standard: str = option("ddr3-1600", tuple(TIMINGS), "DRAM standard and speed")
    dram_channels: int = option(4, (1, 2, 4, 8), "DRAM channels, of 64 bits each")
    dram_bytes: int = option(64 * MIB, list_powers_of_two(4 * MIB, MAX_DRAM_BYTES), "All of DRAM")
    dram_stripe_bytes: int = option(
        512, list_powers_of_two(BURST_BYTES, ROW_BYTES), "Adjacent bytes that share a channel"
    )
    dram_queue_depth: int = option(
        256, list_powers_of_two(4, 512), "Bursts that a controller holds"
    )

    @property
    def dram_timing(self) -> Timing:
        """The timing parameters of ``dram_standard``."""
        return TIMINGS[self.dram_standard]

    @property
    def dram_peak_bytes_per_cycle(self) -> float:
        """The peak bandwidth of all channels, which is also in GB/s."""
        return self.dram_channels * self.dram_timing.peak_bytes_per_cycle
