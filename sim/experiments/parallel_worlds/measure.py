"""The RTL runs of the experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from godsont.hdl.address_map import UNCACHED_BASE
from godsont.hdl.config import L2_BLOCK_BYTES, ChipConfig
from godsont.sim.api.correlate import correlate
from godsont.sim.chip import Chip
from godsont.sim.engine.engine import MAX_CYCLES
from godsont.sim.runtime.report import RunReport
from godsont.sim.signals import seeded_signal
from godsont.sim.sweep import Point
from godsont.sim.util.accuracy import check_relative_error
from godsont.sw.correlator.plan import PHASES
from godsont.sw.fft.papers.parallel_worlds import plan_worlds
from godsont.sw.fft.papers.parallel_worlds.plan import FULL, ORDINARY, PARTIAL, TRANSPOSE

BATCH, SINGLE, SHORT_TERM = "batch", "lone", "short-term"
ANTENNAS, CHANNELS = 8, 64
_ORDINARY_FFTS = 2


@dataclass(frozen=True)
class Scale:
    """The FFT sizes, world counts and short-term buffer depths to measure."""

    size: int
    worlds: tuple[int, ...]
    single_size: int
    """A single FFT, long enough to occupy every core with the partial method."""
    segments: int
    depths: tuple[int, ...]


_POWERS_OF_TWO = tuple(1 << bits for bits in range(7))
FULL_SCALE = Scale(1024, _POWERS_OF_TWO, 65536, 128, _POWERS_OF_TWO)
QUICK = Scale(512, (1, 8, 64), 16384, 32, (1, 4, 16))


def _count_bursts(report: RunReport) -> int:
    """Return the number of DRAM read and write bursts in ``report``."""
    return report.total("dram_reads") + report.total("dram_writes")


def measure_worlds(
    config: ChipConfig, *, method: str, size: int, count: int, worlds: int
) -> dict[str, Any]:
    """Run and check ``count`` FFTs of ``size`` points, and return cycles and DRAM statistics.

    ``efficiency`` is the bytes that the DTAs moved to and from DRAM, over DRAM's peak.
    """
    plan = plan_worlds(config, method, size, count, worlds, cores=config.cores)
    chip = Chip(config, check_races=False)
    signals = seeded_signal(count * size).reshape(count, size)
    job = plan.load(chip, signals)
    report = chip.run(job.program, job.cores, max_cycles=MAX_CYCLES)
    spectra = plan.spectra(chip.read(job.output, np.complex64, signals.size))
    transfers = (transfer for trace in report.traces for _, transfer in trace.event_log.transfers)
    useful_bytes = sum(
        transfer.nbytes for transfer in transfers if transfer.dst_addr >= UNCACHED_BASE
    )
    peak_bytes = report.cycles * config.dram_peak_bytes_per_cycle
    return {
        "cycles": report.cycles,
        "cycles_an_fft": report.cycles / count,
        "transposing": report.regions.get(TRANSPOSE, 0) / report.cycles,
        "passes": useful_bytes / (2 * plan.data_bytes),
        "efficiency": useful_bytes / peak_bytes,
        "bus_use": L2_BLOCK_BYTES * _count_bursts(report) / peak_bytes,
        "row_hit_rate": report.total("row_hits") / _count_bursts(report),
        "buffer_bytes": plan.buffer_bytes,
        "table_bytes": plan.spm_bytes - plan.buffer_bytes,
        "extra_bytes": plan.extra_bytes,
        "rel_error": check_relative_error(spectra, np.fft.fft(signals.astype(np.complex128))),
    }


def measure_short_term(config: ChipConfig, *, segments: int, depth: int) -> dict[str, Any]:
    """Run the correlator with a short-term buffer of ``depth``; return DRAM bytes and cycles.

    The input and the spectra fit L2, so all DRAM traffic is that of the long-term sums.
    """
    samples = seeded_signal(segments * CHANNELS * ANTENNAS).reshape(-1, ANTENNAS)
    result = correlate(samples, CHANNELS, config=config, short_term=depth)
    return {
        "dram_bytes": L2_BLOCK_BYTES * _count_bursts(result.report),
        "x_cycles": result.report.regions[PHASES[-1]],
        "rel_error": result.rel_error,
    }


def list_points(scale: Scale) -> list[Point]:
    """Return the points of the experiment at ``scale``, labelled with ``run``.

    A batch has P FFTs, so that all batches take about as many steps.
    """
    config = ChipConfig()
    runs = [(BATCH, ORDINARY, scale.size, _ORDINARY_FFTS, 1)]
    runs += [(BATCH, method, scale.size, p, p) for method in (FULL, PARTIAL) for p in scale.worlds]
    runs += [(SINGLE, PARTIAL, scale.single_size, 1, scale.worlds[-1])]
    names = "method", "size", "count", "worlds"
    points = [
        Point(measure_worlds, config, dict(zip(names, values, strict=True)), {"run": run})
        for run, *values in runs
    ]
    for depth in scale.depths:
        options = {"segments": scale.segments, "depth": depth}
        points.append(Point(measure_short_term, config, options, {"run": SHORT_TERM}))
    return points
