"""Each published value, compared with the measured one."""

from collections.abc import Iterator
from typing import NamedTuple

from godsont.hdl.config import KIB
from godsont.sim.experiments.godson_t import published
from godsont.sim.experiments.godson_t.points import (
    BANKS_64,
    BASELINE,
    MAX_SIZE,
    OVERLAP,
    SIZES,
    Results,
    Setup,
    format_size,
)

TOLERANCE = 0.25
"""A larger relative difference needs a cause."""

BASELINE_CAUSE = "Our baseline is faster"
TRANSFER_CAUSE = "Our transfers are faster"
KERNEL_CAUSE = "Our butterfly is slower"
BANK_CAUSE = "Our banks are idle"
WRITE_CAUSE = "Our writes see other traffic"
STORAGE_CAUSE = "Storage"


class Comparison(NamedTuple):
    """A published and a measured value. ``section`` is the report section that analyzes it."""

    quantity: str
    paper: float
    measured: float
    section: str
    published_range: tuple[float, float] | None = None

    @property
    def published_text(self) -> str:
        """The published value, or its range, as text."""
        return " to ".join(
            f"{value:.4g}" for value in dict.fromkeys(self.published_range or [self.paper])
        )

    @property
    def difference(self) -> float:
        """The relative difference of the measured value from the published one."""
        return self.measured / self.paper - 1

    @property
    def exceeds_tolerance(self) -> bool:
        """Whether the magnitude of ``difference`` is above ``TOLERANCE``."""
        return abs(self.difference) > TOLERANCE


def iter_comparisons(results: Results) -> Iterator[Comparison]:
    """Yield a comparison for every published value; on 64 cores unless its name says otherwise."""
    for size in SIZES:
        for entry in _compare_at_size(results, size):
            yield entry._replace(quantity=f"{format_size(size)}: {entry.quantity}")
    for entry in _compare_64_banks(results):
        yield entry._replace(quantity=f"64K, 64 banks: {entry.quantity}")


def _compare_at_size(results: Results, size: int) -> Iterator[Comparison]:
    """Yield the comparisons of performance, latency and storage at ``size`` points."""

    def get_measured(column: str, setup: Setup) -> float:
        """Return ``column`` of the row for ``setup`` at ``size`` points."""
        return float(results.get(column, setup, size))

    paper, gain = published.GFLOPS[size], published.GAIN[size]
    dta, baseline = get_measured("gflops", OVERLAP), get_measured("gflops", BASELINE)
    yield Comparison("GFLOPS with the DTA (Fig. 9)", paper, dta, TRANSFER_CAUSE)
    yield Comparison("GFLOPS of the baseline (derived)", paper / gain, baseline, BASELINE_CAUSE)
    yield Comparison("gain over the baseline (Fig. 9)", gain, dta / baseline, BASELINE_CAUSE)
    share = get_measured("transpose_share", BASELINE)
    yield _compare_with_range(
        "share of transposes (Fig. 8)", published.TRANSPOSE_SHARE, share, BASELINE_CAUSE
    )
    for message, multiples in published.LATENCY_IN_BURSTS.items():
        name, column = message.replace("_", " "), f"latency.{message}.mean"
        baseline_latency = get_measured(column, BASELINE)
        growth = get_measured(column, OVERLAP) / get_measured(column, BASELINE)
        yield _compare_with_range(
            f"baseline's {name}, cycles (Fig. 11)",
            published.BASELINE_LATENCY,
            baseline_latency,
            WRITE_CAUSE,
        )
        yield _compare_with_range(
            f"DTA's {name}, times that (Fig. 11)", multiples, growth, WRITE_CAUSE
        )
    for memory, column, table in (
        ("L2", "l2_bytes", published.L2_KB),
        ("SPM per core", "spm_bytes_used", published.LOCAL_KB),
    ):
        used = get_measured(column, OVERLAP) / KIB
        yield Comparison(f"KB of {memory} (Table 1)", table[size], used, STORAGE_CAUSE)


def _compare_64_banks(results: Results) -> Iterator[Comparison]:
    """Yield the comparisons of Figs. 12 and 13, for 64K points and 64 banks."""
    paper, speedup = published.GFLOPS_64_BANKS, published.SPEEDUP_64_BANKS
    one_core = results.get("gflops", BANKS_64, cores=1)
    paper_gain = paper / published.GFLOPS[MAX_SIZE]
    measured_gain = results.compute_gain(BANKS_64, OVERLAP)
    yield Comparison("GFLOPS (Fig. 12)", paper, results.get("gflops", BANKS_64), KERNEL_CAUSE)
    yield Comparison("GFLOPS of one core (derived)", paper / speedup, one_core, KERNEL_CAUSE)
    yield Comparison("speed-up (Fig. 13)", speedup, results.compute_speedup(BANKS_64), BANK_CAUSE)
    yield Comparison("gain over 16 banks (derived)", paper_gain, measured_gain, BANK_CAUSE)


def _compare_with_range(
    quantity: str, published_range: tuple[float, float], measured: float, section: str
) -> Comparison:
    """Return a comparison of ``measured`` with the nearest value in ``published_range``."""
    low, high = published_range
    return Comparison(quantity, min(max(measured, low), high), measured, section, published_range)
