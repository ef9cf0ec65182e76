"""The report: the claims, published and measured values, then the paper's figures and tables."""

from collections.abc import Callable
from itertools import pairwise, product
from pathlib import Path

from matplotlib.figure import Figure

from godsont.hdl.config import KIB
from godsont.sim.experiments.godson_t import charts, published
from godsont.sim.experiments.godson_t.causes import add_causes
from godsont.sim.experiments.godson_t.claims import CLAIMS, compute_overlap_bound, format_range
from godsont.sim.experiments.godson_t.comparison import STORAGE_CAUSE, TOLERANCE, iter_comparisons
from godsont.sim.experiments.godson_t.points import (
    ALL_CORES,
    BANKS_64,
    BASELINE,
    MAIN_SETUPS,
    OVERLAP,
    OVERLAP_INPLACE,
    SERIAL,
    SIZES,
    Results,
    Setup,
    format_size,
)
from godsont.sim.pages import Page
from godsont.sim.runtime.statistics import MESSAGES

_STAR_NOTE = "A star is the paper's value for the line of its colour."


def build_report(results: Results, directory: Path) -> Page:
    """Return the report for ``results``, and save its charts as PNG files in ``directory``."""
    report = _ReportBuilder(results, directory)
    report.add_summary()
    report.add_storage()
    report.add_performance()
    report.add_network()
    report.add_banks()
    report.add_overlap_condition()
    report.add_gain_breakdown()
    add_causes(report.page, results)
    return report.page


class _ReportBuilder:
    """Appends the report's sections to ``page``."""

    def __init__(self, results: Results, directory: Path) -> None:
        self.page = Page("The Godson-T FFT, measured on RTL")
        self._results, self._directory = results, directory

    def _add_chart(
        self, draw: Callable[[Figure, Results], None], caption: str, height: float = 3.6
    ) -> None:
        """Add the chart that the function ``draw_NAME`` draws, and save it as ``NAME.png``."""
        path = self._directory / f"{draw.__name__.removeprefix('draw_')}.png"
        with self.page.figure(caption, 9, height, save_as=path) as figure:
            draw(figure, self._results)

    def add_summary(self) -> None:
        """Add the evaluated claims and the table of published and measured values."""
        page, results = self.page, self._results
        max_error = max(row["rel_error"] for row in results.rows)
        page.paragraph(
            f"The paper is {published.CITATION}. Our figures are from {len(results.rows)} runs of "
            "the RTL at 1 GHz, with the radix2 kernel and 16 banks unless a name says otherwise. "
            "Every result was checked against NumPy; the largest relative error is "
            f"{max_error:.1e}."
        )
        page.heading("The paper's claims")
        for evaluate_claim in CLAIMS:
            page.claim(*evaluate_claim(results))
        page.heading("Its numbers and ours")
        page.table(
            ["On 64 cores", "Paper", "Ours", "Difference", f"If over {TOLERANCE:.0%}, see"],
            [
                [
                    entry.quantity,
                    entry.published_text,
                    entry.measured,
                    f"{entry.difference:+z.0%}",
                    entry.section if entry.exceeds_tolerance else None,
                ]
                for entry in iter_comparisons(results)
            ],
        )

    def add_storage(self) -> None:
        """Add Table 1: the L2 and SPM footprints."""

        def get_kilobytes(column: str, setup: Setup) -> list[float]:
            """Return the byte count ``column`` of ``setup`` in KB, for each of ``SIZES``."""
            return [self._results.get(column, setup, size) / KIB for size in SIZES]

        self.page.heading(STORAGE_CAUSE)
        rows = [["L2", "The paper: x, its transpose and twiddles", *published.L2_KB.values()]]
        rows += [
            ["L2", setup.name, *get_kilobytes("l2_bytes", setup)]
            for setup in (BASELINE, OVERLAP, OVERLAP_INPLACE)
        ]
        rows += [["A core", "The paper: all its rows and twiddles", *published.LOCAL_KB.values()]]
        rows += [
            ["A core", setup.name, *get_kilobytes("spm_bytes_used", setup)]
            for setup in (OVERLAP, OVERLAP_INPLACE)
        ]
        self.page.table(
            ["Memory", "Setup", *map(format_size, SIZES)], rows, "Table 1: KB on 64 cores"
        )
        self.page.paragraph(
            "The paper counts a core's whole share of the data and of the twiddles. We hold one "
            "column of twiddles, and two columns of data unless the transform is in place. Our "
            "shared table also lists the swaps of the bit reversal."
        )

    def add_performance(self) -> None:
        """Add Figs. 8 to 10 and the table of gains by core count."""
        page, results = self.page, self._results
        page.heading("Performance")
        self._add_chart(
            charts.draw_transposes, "Fig. 8: the baseline's time in transposes and barriers."
        )
        self._add_chart(charts.draw_performance, f"Fig. 9: performance. {_STAR_NOTE}")
        rows = []
        for size in SIZES:
            gains = [
                results.compute_gain(OVERLAP, BASELINE, size, cores) for cores in results.cores
            ]
            rows.append(
                [format_size(size), *gains, format_range(published.GAIN_RANGE[size], ".1f")]
            )
        page.table(
            ["Points", *map(str, results.cores), "The paper"],
            rows,
            "The gain of the DTA with overlap over the baseline, by number of cores",
        )
        self._add_chart(charts.draw_speedups, "Fig. 10: speed-up.")
        misses_1_core, misses_64_cores = (
            results.get("misses_a_point", BASELINE, cores=cores) for cores in (1, ALL_CORES)
        )
        page.paragraph(
            "The baseline can exceed the ideal: the smaller a core's share, the more of it stays "
            f"in its cache. At 64K it misses {misses_1_core:.2f} times per point on one core and "
            f"{misses_64_cores:.2f} times on 64. The one core also lies in a corner, far from "
            "most banks."
        )

    def add_network(self) -> None:
        """Add Fig. 11 and the tables of network latency and load."""
        page, results = self.page, self._results
        page.heading("The network")
        self._add_chart(
            charts.draw_latencies, "Fig. 11: mean latency in the network, by message.", 7
        )
        rows = []
        for message, size in product(MESSAGES, SIZES):
            figures = [
                results.get(f"latency.{message}.{kind}", setup, size)
                for setup in (BASELINE, OVERLAP, BANKS_64)
                for kind in ("mean", "longest")
            ]
            rows.append([message.replace("_", " "), format_size(size), *figures])
        names = [
            f"{name}, {kind}"
            for name in ("D-cache", "DTA", "64 banks")
            for kind in ("mean", "longest")
        ]
        page.table(["Message", "Points", *names], rows, "Cycles, on 64 cores")
        columns = ("busiest_link_load", "busiest_bank_load", "cache_misses")
        page.table(
            [
                "Setup",
                "Busiest link, flits per cycle",
                "Busiest bank, requests per cycle",
                "Misses",
            ],
            [
                [setup.name, *(results.get(name, setup) for name in columns)]
                for setup in MAIN_SETUPS
            ],
            "Load, averaged over a run of 64K points on 64 cores",
        )

    def add_banks(self) -> None:
        """Add Figs. 12 and 13, and Table 3's comparison with other machines."""
        self.page.heading("64 banks")
        self._add_chart(
            charts.draw_banks, f"Figs. 12 and 13: performance and speed-up. {_STAR_NOTE}"
        )
        gflops, share = (self._results.get(name, BANKS_64) for name in ("gflops", "share_of_peak"))
        machines = [[f"{name} (published)", *values] for name, values in published.MACHINES.items()]
        self.page.table(
            ["Machine", "GFLOPS", "% of peak"],
            [*machines, ["This RTL, 64 banks, radix2 kernel", gflops, 100 * share]],
            "Table 3: a single-precision FFT of 64K points",
        )

    def add_overlap_condition(self) -> None:
        """Add the measured transfer times and the bounds of eqs. 9 and 10."""
        self.page.heading("The overlap condition")
        self.page.paragraph(
            "tau_L and tau_S are the time of a column's get and put, from start to end, divided by "
            "its points. They are measured in the serial scheme, where all cores transfer at about "
            "the same time. Their sum hides behind the column FFT if it is under the FFT's time "
            "per point: eq. 10 takes that at peak rate, and eq. 9 as it is."
        )
        rows = []
        for size, cores in product(SIZES, (self._results.cores[0], self._results.cores[-1])):
            load, store, fft = (
                self._results.get(f"tau_{name}", SERIAL, size, cores)
                for name in ("load", "store", "fft")
            )
            rows.append(
                [
                    format_size(size),
                    cores,
                    load,
                    store,
                    load + store,
                    compute_overlap_bound(size),
                    fft,
                ]
            )
        header = ["Points", "Cores", "tau_L", "tau_S", "Sum", "Bound of eq. 10", "Bound of eq. 9"]
        self.page.table(header, rows, "Cycles per point")

    def add_gain_breakdown(self) -> None:
        """Add the time in each step and the factors of the total gain."""
        page, results = self.page, self._results
        page.heading("Where the gain comes from")
        self._add_chart(
            charts.draw_steps, "Time in each of the six steps: the mean of 64 cores.", 2.8
        )
        page.table(
            ["Change", *map(format_size, SIZES)],
            zip(
                GAIN_SOURCES, *(compute_gain_factors(results, size) for size in SIZES), strict=True
            ),
            "Each change's gain over the one before, on 64 cores",
        )


GAIN_SOURCES = (
    "Transposes hidden in the DTA's transfers (steps 1, 4 and 6)",
    "Row FFTs and twiddles in the SPM, with no misses",
    "Transfers overlapped with computing",
    "64 banks",
    "All four",
)


def compute_gain_factors(results: Results, size: int) -> list[float]:
    """Return the gain of each of ``GAIN_SOURCES`` at ``size`` points.

    The first replaces the baseline's time in steps 1, 4 and 6 by the serial scheme's.
    """
    baseline, *later = (results.get("cycles", setup, size) for setup in MAIN_SETUPS)
    explicit, hidden = (
        results.get("transpose_cycles", setup, size) for setup in (BASELINE, SERIAL)
    )
    cycles = [baseline, baseline - explicit + hidden, *later]
    return [*(before / after for before, after in pairwise(cycles)), baseline / cycles[-1]]
