"""The report of the parallel-worlds experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from godsont.hdl.config import KIB, ChipConfig
from godsont.sim.experiments.parallel_worlds.measure import (
    ANTENNAS,
    BATCH,
    CHANNELS,
    SHORT_TERM,
    SINGLE,
    Scale,
)
from godsont.sim.pages import Page
from godsont.sim.sweep import Row, only
from godsont.sw.fft.papers.parallel_worlds.plan import FULL, ORDINARY, PARTIAL

TARGET_EFFICIENCY = 0.7
TARGET_SPEEDUP = 3
_MIN_FRACTION_OF_IDEAL = 0.9
_PANELS = {
    "efficiency": "Useful bytes, of DRAM's peak",
    "row_hit_rate": "Row hits",
    "cycles_an_fft": "Cycles per FFT",
}

Series = dict[str, list[Row]]


def build_report(rows: Sequence[Row], scale: Scale, directory: Path) -> Page:
    """Return the report for ``rows``, and save its charts as PNG files in ``directory``."""
    config, page = ChipConfig(), Page("Parallel worlds")
    page.paragraph(
        "Chikada (correlator workshop, 2004) reorders FFTs so that memory sees only bursts: P "
        "computations of the same shape, the parallel worlds, go through each butterfly together. "
        "The paper argues for the method and measures nothing. Here it runs on the RTL of "
        f"{config.cores} cores and {config.dram_channels} channels of "
        f"{config.dram_standard.upper()}, which peak at {config.dram_peak_bytes_per_cycle:g} bytes "
        "per cycle. The targets of the first two claims are ours."
    )
    ordinary = only(rows, run=BATCH, method=ORDINARY)
    series = {
        method: [only(rows, run=BATCH, method=method, worlds=p) for p in scale.worlds]
        for method in (FULL, PARTIAL)
    }
    page.heading("FFTs on uncached DRAM")
    page.paragraph(
        f"Radix-2 FFTs of {scale.size:,} points go through a double buffer of CMmin = 2 P Nio "
        "elements in each core, with Nio = 2. In the ordinary order, all cores share one FFT at a "
        "time and fetch one butterfly's operands at a time. The other two methods get a batch of P "
        "FFTs. The full method first transposes them, which is counted. All three leave their "
        "results in bit-reversed order, and every result was checked against NumPy."
    )
    _add_method_claims(page, ordinary, series)
    _draw_methods(page, ordinary, series, scale, directory)
    _add_method_table(page, ordinary, series, only(rows, run=SINGLE))
    depths = [only(rows, run=SHORT_TERM, depth=depth) for depth in scale.depths]
    _add_short_term(page, depths, scale, directory)
    return page


def _compute_speedup(ordinary: Row, row: Row) -> float:
    """Return the cycles per FFT of ``ordinary`` divided by those of ``row``."""
    return float(ordinary["cycles_an_fft"] / row["cycles_an_fft"])


def _add_method_claims(page: Page, ordinary: Row, series: Series) -> None:
    """Add the claims on the efficiency, speed and memory of the full and partial methods."""
    for method, rows in series.items():
        best = max(rows, key=lambda row: row["efficiency"])
        page.claim(
            f"At a large enough P, the {method} method reaches {TARGET_EFFICIENCY:.0%} of DRAM's "
            f"peak and {TARGET_SPEEDUP} times the ordinary order's speed",
            best["efficiency"] >= TARGET_EFFICIENCY
            and _compute_speedup(ordinary, best) >= TARGET_SPEEDUP,
            f"{best['efficiency']:.0%} and {_compute_speedup(ordinary, best):.1f} times at P = "
            f"{best['worlds']}; the ordinary order reaches {ordinary['efficiency']:.0%}",
        )
    full, partial = series[FULL][-1], series[PARTIAL][-1]
    page.claim(
        "The partial method is as fast as the full one, without its extra memory",
        partial["cycles_an_fft"] <= full["cycles_an_fft"] and not partial["extra_bytes"],
        f"at P = {full['worlds']}, {partial['cycles_an_fft']:,.0f} cycles for each FFT in "
        f"{partial['passes']:g} passes over DRAM, against {full['cycles_an_fft']:,.0f} in "
        f"{full['passes']:g} passes with {full['extra_bytes'] // KIB:,} KB more",
    )


def _format_log2_x_axis(axes: Any, values: Sequence[int], label: str, title: str) -> None:
    """Give ``axes`` a base-2 logarithmic x axis with ticks at ``values``."""
    axes.set_xscale("log", base=2)
    axes.set_xticks(values, map(str, values))
    axes.set(xlabel=label, title=title)


def _format_count_y_axis(axes: Any, scale: str) -> None:
    """Give ``axes`` a ``linear`` or ``log`` y axis with integer labels."""
    axes.set_yscale(scale)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    if scale == "linear":
        axes.set_ylim(bottom=0)


def _draw_methods(page: Page, ordinary: Row, series: Series, scale: Scale, directory: Path) -> None:
    """Add the charts of efficiency, row hits, cycles and memory against P."""
    with page.figure(
        "The three methods against P", 9, 6.5, save_as=directory / "worlds.png"
    ) as figure:
        *panels, memory = figure.subplots(2, 2).flat
        for axes, (name, title) in zip(panels, _PANELS.items(), strict=True):
            for method, rows in series.items():
                axes.plot(scale.worlds, [row[name] for row in rows], "o-", label=method)
            axes.axhline(ordinary[name], color="grey", linestyle="--", label=ORDINARY)
            _format_log2_x_axis(axes, scale.worlds, "P", title)
        efficiency, row_hits, cycles = panels
        efficiency.set_ylim(0, 1)
        efficiency.yaxis.set_major_formatter(PercentFormatter(1))
        efficiency.legend()
        row_hits.set_ylim(min(0.9, row_hits.get_ylim()[0]), 1.002)
        row_hits.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        _format_count_y_axis(cycles, "linear")
        for name, style, label in (
            ("extra_bytes", "C0o-", "extra DRAM: full only"),
            ("buffer_bytes", "ks-", "CMmin in each core: both"),
        ):
            memory.plot(scale.worlds, [row[name] for row in series[FULL]], style, label=label)
        _format_log2_x_axis(memory, scale.worlds, "P", "Memory, in bytes")
        _format_count_y_axis(memory, "log")
        memory.legend(loc="upper left")


def _add_method_table(page: Page, ordinary: Row, series: Series, single: Row) -> None:
    """Add the table of all methods, and the result of the ``single`` long FFT."""
    ratio_columns = "efficiency", "bus_use", "row_hit_rate", "transposing"
    header = ["Method", "P", "Cycles per FFT", "Speed-up", "Passes", "Useful, of peak"]
    header += [
        "Bursts, of peak",
        "Row hits",
        "Transposing",
        "CMmin, B",
        "Roots, B",
        "Extra DRAM, B",
    ]
    page.table(
        header,
        [
            [
                *(
                    row["method"],
                    row["worlds"],
                    row["cycles_an_fft"],
                    _compute_speedup(ordinary, row),
                ),
                round(row["passes"]),
                *(f"{row[name]:.0%}" for name in ratio_columns),
                *(row["buffer_bytes"], row["table_bytes"], row["extra_bytes"]),
            ]
            for row in (ordinary, *series[FULL], *series[PARTIAL])
        ],
        "A pass reads and writes all the data once. The roots lie in the SPM, beside the buffer.",
    )
    page.paragraph(
        "Neighbouring cores take neighbouring operands, and accesses to one block that meet in a "
        "bank share a burst. That favours the ordinary order. Row hits are high in every method, "
        "because one short FFT lies in rows that all stay open. What the ordinary order waits for "
        "is DRAM's latency, with only two elements in flight from each core."
    )
    page.paragraph(
        f"One FFT of {single['size']:,} points has enough worlds for all cores by itself. With P = "
        f"{single['worlds']}, the partial method takes {single['cycles']:,} cycles for it, at "
        f"{single['efficiency']:.0%} of DRAM's peak."
    )


def _add_short_term(page: Page, rows: Sequence[Row], scale: Scale, directory: Path) -> None:
    """Add the section on the correlator's DRAM traffic against the short-term buffer's depth."""
    page.heading("The short-term buffer")
    page.paragraph(
        f"The correlator runs on {scale.segments} complex segments of {ANTENNAS} antennas, with "
        f"{CHANNELS} channels. Its long-term sums lie in uncached DRAM and all else fits L2, so "
        "DRAM's counters show the traffic of the sums. Registers sum the products of so many "
        "segments, the depth, before the sums are touched."
    )
    unbuffered, deepest = rows[0], rows[-1]

    def compute_saving(row: Row) -> float:
        """Return the fraction of the unbuffered DRAM traffic that ``row`` saves."""
        return float(1 - row["dram_bytes"] / unbuffered["dram_bytes"])

    page.claim(
        "The short-term buffer divides the traffic of the sums by its depth",
        all(
            _MIN_FRACTION_OF_IDEAL * row["depth"] * row["dram_bytes"] <= unbuffered["dram_bytes"]
            for row in rows
        ),
        f"{unbuffered['dram_bytes']:,} bytes without it and {deepest['dram_bytes']:,} at a depth "
        f"of {deepest['depth']}, which saves {compute_saving(deepest):.1%} and makes the X part "
        f"{unbuffered['x_cycles'] / deepest['x_cycles']:.1f} times as fast",
    )
    caption = "The X part against the depth of the short-term buffer"
    with page.figure(caption, 9, 3.4, save_as=directory / "short-term.png") as figure:
        panels = {"dram_bytes": "DRAM traffic, in bytes", "x_cycles": "Cycles of the X part"}
        for axes, (name, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            axes.plot(scale.depths, [row[name] for row in rows], "o-")
            _format_log2_x_axis(axes, scale.depths, "Segments summed in registers", title)
            _format_count_y_axis(axes, "log" if name == "dram_bytes" else "linear")
    page.table(
        ["Depth", "DRAM traffic, B", "Saved", "Cycles of the X part"],
        [
            [row["depth"], row["dram_bytes"], f"{compute_saving(row):.1%}", row["x_cycles"]]
            for row in rows
        ],
        "A finished sum goes to the output instead, which saves the last DRAM access.",
    )
