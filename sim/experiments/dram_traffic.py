"""Measure DRAM throughput under all DTAs. The arguments are ``KEY=VALUE`` chip settings."""

import sys
from typing import NamedTuple

import numpy as np

from godsont.errors import GodsontError, WrongResultError
from godsont.hdl.config import KIB, L2_BLOCK_BYTES, MIB, ChipConfig
from godsont.sim.chip import Chip
from godsont.sim.runtime.report import RunReport
from godsont.sw.driver.core import Core


class Pattern(NamedTuple):
    """An access pattern whose transfers are ``blocks`` blocks of ``width`` bytes each.

    A transfer of several blocks is a strip of a matrix with 8 KB rows. Strips are distributed
    cyclically over the cores, or in contiguous ranges if ``block_distributed``.
    """

    reads: bool
    writes: bool
    width: int
    blocks: int = 1
    block_distributed: bool = False
    uncached: bool = False
    synchronized: bool = False
    """A barrier follows every transfer."""


_MATRIX_ROW_BYTES = 8 * KIB
PATTERNS = {
    "read": Pattern(True, False, 8 * KIB, block_distributed=True),
    "write": Pattern(False, True, 8 * KIB, block_distributed=True),
    "copy": Pattern(True, True, 8 * KIB, block_distributed=True),
    "uncached copy": Pattern(True, True, 512, uncached=True),
    "uncached copy, 64 B": Pattern(True, True, 64, uncached=True),
    "uncached copy, 8 B": Pattern(True, True, 8, block_distributed=True, uncached=True),
    "strips of 256 B": Pattern(True, True, 256, 64),
    "strips of 64 B": Pattern(True, True, 64, 256),
    "strips of 16 B": Pattern(True, True, 16, 1024),
    "strips of 16 B, in step": Pattern(True, True, 16, 1024, synchronized=True),
    "strips of 16 B by 64, in step": Pattern(True, True, 16, 64, synchronized=True),
}


def measure(chip: Chip, pattern: Pattern, nbytes: int) -> RunReport:
    """Read, write or copy ``nbytes`` of DRAM in ``pattern``, and return the run's report.

    Raises:
        WrongResultError: A copy is incomplete.
    """
    width, blocks, cores = pattern.width, pattern.blocks, chip.config.cores
    strips = np.arange(nbytes // (width * blocks))
    panel, strip = np.divmod(strips, _MATRIX_ROW_BYTES // width)
    offsets = _MATRIX_ROW_BYTES * blocks * panel + width * strip
    offsets_by_core = (
        offsets.reshape(cores, -1) if pattern.block_distributed else offsets.reshape(-1, cores).T
    )
    buffer_bytes = _MATRIX_ROW_BYTES * blocks * (int(panel[-1]) + 1)
    source, target = (
        chip.alloc_uncached(buffer_bytes)
        if pattern.uncached
        else chip.alloc(buffer_bytes, in_dram=True)
        for _ in range(2)
    )
    chip.write(source, np.arange(1, buffer_bytes // 4 + 1, dtype=np.uint32))
    packet_bytes = min(width, 16)

    async def program(core: Core) -> None:
        """Transfer this core's strips one at a time, reading before writing."""
        transfers = []
        if pattern.reads:
            transfers.append((core.dta_get, source))
        if pattern.writes:
            transfers.append((core.dta_put, target))
        for offset in offsets_by_core[core.id].tolist():
            for start_transfer, base in transfers:
                await start_transfer(
                    core.spm_base,
                    0,
                    base + offset,
                    _MATRIX_ROW_BYTES,
                    width // packet_bytes,
                    blocks,
                    packet_bytes,
                )
                await core.dta_wait()
                if pattern.synchronized:
                    await core.barrier()

    report = chip.run(program)
    if pattern.reads and pattern.writes:
        word_count = buffer_bytes // 4
        expected = chip.read(source, np.uint32, word_count)
        copied = chip.read(target, np.uint32, word_count) == expected
        if 4 * copied.sum() != nbytes:
            raise WrongResultError(f"only {4 * copied.sum():,} of {nbytes:,} bytes were copied")
    return report


def main(settings: list[str]) -> None:
    """Print a Markdown table of the throughput of every pattern on the chip with ``settings``."""
    config = ChipConfig().with_settings(settings)
    print("| Pattern | MiB | Cycles | Useful, of peak | Bursts, of peak | Row hits |")
    print("|---|---|---|---|---|---|")
    for name, pattern in PATTERNS.items():
        nbytes = min(4 * MIB, 4 * KIB * pattern.width * pattern.blocks)
        report = measure(Chip(config, check_races=False), pattern, nbytes)
        peak = report.cycles * config.dram_peak_bytes_per_cycle
        bursts = report.total("dram_reads") + report.total("dram_writes")
        useful_bytes = 2 * nbytes if pattern.reads and pattern.writes else nbytes
        ratios = (
            useful_bytes / peak,
            bursts * L2_BLOCK_BYTES / peak,
            report.total("row_hits") / bursts,
        )
        cells = [
            name,
            f"{nbytes / MIB:.2g}",
            f"{report.cycles:,}",
            *(f"{ratio:.0%}" for ratio in ratios),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except GodsontError as error:
        sys.exit(str(error))
