"""The paper's figures, drawn from the measured rows. A star marks a published value."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from godsont.sim.experiments.godson_t import published
from godsont.sim.experiments.godson_t.points import (
    ALL_CORES,
    BANKS_64,
    BASELINE,
    MAIN_SETUPS,
    MAX_SIZE,
    OVERLAP,
    SERIAL,
    SIZES,
    Results,
    Setup,
    format_size,
)
from godsont.sim.runtime.statistics import MESSAGES
from godsont.sim.sweep.plot import set_x_ticks

STEPS = ("transpose", "row FFTs", "twiddles", "transpose", "row FFTs", "transpose")
_STEP_COLORS = ("#b35806", "#2166ac", "#5aae61", "#e08214", "#67a9cf", "#fdb863")
_STYLES = dict(
    zip((setup.name for setup in MAIN_SETUPS), ("C0o-", "C2^-", "C1s-", "C3x--"), strict=True)
)


def draw_transposes(figure: Figure, results: Results) -> None:
    """Draw Fig. 8: the baseline's share of time in transposes, against the core count."""
    axes = figure.subplots()
    low, high = published.TRANSPOSE_SHARE
    axes.axhspan(100 * low, 100 * high, color="0.85", label="the paper's range")
    for size in SIZES:
        shares = [
            100 * results.get("transpose_share", BASELINE, size, cores) for cores in results.cores
        ]
        axes.plot(results.cores, shares, "o-", label=f"{format_size(size)} points")
    _format_core_axis(axes, results)
    axes.set_ylabel("Steps 1, 4 and 6 (% of the run)")
    _add_legend(figure, axes)


def draw_performance(figure: Figure, results: Results) -> None:
    """Draw Fig. 9: GFLOPS against the core count, with a panel per size."""
    panels = figure.subplots(1, len(SIZES), sharey=True)
    for axes, size in zip(panels, SIZES, strict=True):
        paper = published.GFLOPS[size]
        published_values = {BASELINE.name: paper / published.GAIN[size], OVERLAP.name: paper}
        _plot_setups(
            axes,
            results,
            _bind_gflops(results),
            size,
            (BASELINE, SERIAL, OVERLAP),
            published_values,
        )
    panels[0].set_ylabel("GFLOPS")
    _add_legend(figure, panels[0])


def draw_speedups(figure: Figure, results: Results) -> None:
    """Draw Fig. 10: speed-up against the core count, with a panel per size."""
    panels = figure.subplots(1, len(SIZES), sharey=True)
    for axes, size in zip(panels, SIZES, strict=True):
        axes.plot(results.cores, results.cores, "k:", label="ideal")
        _plot_setups(axes, results, results.compute_speedup, size, (BASELINE, OVERLAP), {})
    panels[0].set_ylabel("Speed-up over one core")
    _add_legend(figure, panels[0])


def draw_latencies(figure: Figure, results: Results) -> None:
    """Draw Fig. 11: mean network latency, with a panel per message type and size."""
    grid = figure.subplots(len(MESSAGES), len(SIZES), sharex=True, sharey=True)
    for panels, message in zip(grid, MESSAGES, strict=True):
        for axes, size in zip(panels, SIZES, strict=True):
            axes.axhspan(*published.BASELINE_LATENCY, color="0.85", label="the paper's baseline")
            latency = partial(results.get_latency, message)
            _plot_setups(axes, results, latency, size, (BASELINE, OVERLAP, BANKS_64), {})
            axes.label_outer()
        panels[0].set_ylabel(f"{message.replace('_', ' ').capitalize()} (cycles)")
    for axes in grid[1:].flat:
        axes.set_title("")
    _add_legend(figure, grid[0, 0])


def draw_banks(figure: Figure, results: Results) -> None:
    """Draw Figs. 12 and 13: GFLOPS and speed-up at 64K points, with 16 and 64 banks."""
    gflops_axes, speedup_axes = figure.subplots(1, 2)
    setups = (BASELINE, OVERLAP, BANKS_64)
    published_values = {
        OVERLAP.name: published.GFLOPS[MAX_SIZE],
        BANKS_64.name: published.GFLOPS_64_BANKS,
    }
    _plot_setups(gflops_axes, results, _bind_gflops(results), MAX_SIZE, setups, published_values)
    published_values = {BANKS_64.name: published.SPEEDUP_64_BANKS}
    _plot_setups(speedup_axes, results, results.compute_speedup, MAX_SIZE, setups, published_values)
    gflops_axes.set_ylabel("GFLOPS")
    speedup_axes.set_ylabel("Speed-up over one core")
    _add_legend(figure, gflops_axes)


def draw_steps(figure: Figure, results: Results) -> None:
    """Draw the cycles of each of the six steps as stacked bars, with a panel per size."""
    panels = figure.subplots(1, len(SIZES), sharey=True)
    for axes, size in zip(panels, SIZES, strict=True):
        left = np.zeros(len(MAIN_SETUPS))
        for step, (description, color) in enumerate(zip(STEPS, _STEP_COLORS, strict=True), 1):
            cycles = [
                results.get(f"regions.step {step}", setup, size) / 1000 for setup in MAIN_SETUPS
            ]
            names = [setup.name for setup in MAIN_SETUPS]
            axes.barh(names, cycles, left=left, color=color, label=f"{step}: {description}")
            left += cycles
        axes.set(title=f"{format_size(size)} points", xlabel="Thousands of cycles", axisbelow=True)
    panels[0].invert_yaxis()
    _add_legend(figure, panels[0])


def _bind_gflops(results: Results) -> Callable[[Setup, int, int], float]:
    """Return a function from setup, size and core count to the GFLOPS in ``results``."""
    return partial(results.get, "gflops")


def _plot_setups(
    axes: Any,
    results: Results,
    get_value: Callable[[Setup, int, int], float],
    size: int,
    setups: Sequence[Setup],
    published_values: Mapping[str, float],
) -> None:
    """Plot ``get_value`` against the core count for each setup, and mark ``published_values``."""
    for setup in setups:
        style = _STYLES[setup.name]
        values = [get_value(setup, size, cores) for cores in results.cores]
        axes.plot(results.cores, values, style, markersize=4, label=setup.name)
        if setup.name in published_values:
            star = f"{style[:2]}*"
            axes.plot(
                ALL_CORES,
                published_values[setup.name],
                star,
                markersize=13,
                markeredgecolor="k",
                zorder=3,
            )
    axes.set_title(f"{format_size(size)} points")
    _format_core_axis(axes, results)


def _format_core_axis(axes: Any, results: Results) -> None:
    """Label the x axis with the measured core counts, and extend the y axis to 0."""
    set_x_ticks(axes, results.cores)
    axes.set_xlabel("Cores")
    axes.update_datalim([(1, 0)])


def _add_legend(figure: Figure, axes: Any) -> None:
    """Add the legend entries of ``axes`` below ``figure``."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
