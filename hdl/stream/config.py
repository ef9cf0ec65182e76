"""The stream processor's parameters."""

from dataclasses import dataclass

from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.config.dram import MAX_DRAM_BYTES, DramOptions
from godsont.hdl.config.options import KIB, MIB, list_powers_of_two, option

CLUSTERS = 8
STREAM_BUFFERS = 8
SCRATCHPAD_WORDS = 256
MAX_SRF_BYTES = 512 * KIB
BUS_ROUND_TRIP = 3
"""The cycles from one host access to the next without stalls."""


@dataclass(frozen=True, kw_only=True)
class StreamConfig(DramOptions):
    """One stream processor with its memory."""

    srf_bytes: int = option(
        128 * KIB, list_powers_of_two(8 * KIB, MAX_SRF_BYTES), "The stream register file"
    )
    lrf_words: int = option(64, list_powers_of_two(32, 256), "Local registers in a cluster")
    microcode_bundles: int = option(1024, list_powers_of_two(64, 4096), "VLIW instructions held")
    fp_latency: int = option(4, range(1, 13), "Cycles of a float add and of any multiply")
    host_startup_cycles: int = option(500, range(100_001), "Start-up of each host transfer")
    host_cycles_per_word: int = option(
        4, range(BUS_ROUND_TRIP, 1001), "Cycles for 32 bits on the host link"
    )
    command_queue_depth: int = option(
        16, list_powers_of_two(2, 64), "Stream commands that wait for each engine"
    )
    dram_channels: int = option(1, (1,), "DRAM channels, of 64 bits each")
    dram_bytes: int = option(16 * MIB, list_powers_of_two(4 * MIB, MAX_DRAM_BYTES), "All of DRAM")
    dram_queue_depth: int = option(8, list_powers_of_two(4, 512), "Bursts that a controller holds")

    @property
    def srf_rows(self) -> int:
        """The number of rows in the SRF. A row is one word for each cluster."""
        return self.srf_bytes // (WORD_BYTES * CLUSTERS)
