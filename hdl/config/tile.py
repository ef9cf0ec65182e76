"""The parameters of a core, its local memories and its DTA."""

from dataclasses import dataclass

from godsont.hdl.config.options import KIB, MIB, Options, list_powers_of_two, option


@dataclass(frozen=True, kw_only=True)
class TileOptions(Options):
    """The fields of a core, its scratchpad, D-cache and DTA, and the number of locks."""

    fp_latency: int = option(4, range(1, 13), "Cycles from an FP issue to its first use")
    fp_registers: int = option(64, range(16, 65), "FP32 registers")
    int_registers: int = option(32, range(16, 33), "Integer registers")
    imem_bundles: int = option(
        2048, list_powers_of_two(256, 16384), "Instruction memory, in bundles"
    )

    spm_bytes: int = option(24 * KIB, range(0, MIB + 1, KIB), "Scratchpad per core", published=True)
    dcache_bytes: int = option(
        8 * KIB, list_powers_of_two(KIB, 64 * KIB), "D-cache per core", published=True
    )
    dcache_line_bytes: int = option(32, (16, 32, 64), "D-cache line")
    dcache_ways: int = option(4, (1, 2, 4), "D-cache associativity")

    dta: str | type = option("builtin", ("builtin",), "The DTA's component", accepts_class=True)
    dta_queue_depth: int = option(1, range(1, 9), "Transfers that a DTA holds", published=True)
    dta_outstanding: int = option(
        0, range(256), "Limit on a DTA's outstanding requests; 0 for none"
    )

    locks: int = option(16, range(1, 257), "Locks in the sync unit")
