"""Each core's activity and regions over time, as a raster whose cost does not grow with spans."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import NDArray

from godsont.sim.monitors.timeline import Timeline
from godsont.sim.runtime.report import ACTIVITIES, CombinedReport
from godsont.sim.runtime.statistics import ACTIVITY_LABELS

_BACKGROUND = "#ffffff"
_COLORS = {
    "compute": "#0072b2",
    "dta_wait": "#e69f00",
    "barrier": "#cc79a7",
    "register_access": "#56b4e9",
    "finished": "#eeeeee",
    "get": "#009e73",
    "put": "#222222",
}
_LABELS = {**ACTIVITY_LABELS, "get": "DTA get", "put": "DTA put"}
_COLOR_INDICES = {name: index for index, name in enumerate(_COLORS, start=1)}
_COLUMN_COUNT = 1700  # Two for each pixel.
_ROWS_PER_CORE = 4  # Two for the program, one for its DTA, and a gap.
_MAX_NAMED_REGIONS = 10
_MAX_LABEL_LENGTH = 28
_MAX_RUN_BOUNDARIES = 100


def get_figure_height(report: CombinedReport) -> float:
    """Return the height in inches that ``draw_timeline`` needs."""
    panel_height = 1.5 + min(0.25 * report.cores, 6.4)
    return 1.6 * panel_height if report.regions else panel_height


def draw_timeline(figure: Figure, report: CombinedReport, timelines: Sequence[Timeline]) -> None:
    """Draw the runs of ``report`` back to back: activities, and below them any regions."""
    regions = report.regions
    activity_legend = [(_LABELS[name], color) for name, color in _COLORS.items()]
    panels = [(_render_activity_raster(report, timelines), activity_legend)]
    if regions:
        longest = sorted(regions, key=regions.__getitem__, reverse=True)[:_MAX_NAMED_REGIONS]
        palette = colormaps["tab10"]
        legend: list[tuple[str, Any]] = [
            (name[:_MAX_LABEL_LENGTH], palette(index)) for index, name in enumerate(longest)
        ]
        if len(regions) > len(longest):
            legend.append(("other regions", "#cccccc"))
        panels.append((_render_region_raster(report, timelines, longest), legend))
    height_ratios = [1, 0.6][: len(panels)]
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=height_ratios)
    for axes, (image, entries) in zip(grid.ravel(), panels, strict=True):
        _draw_panel(axes, report, image, entries)
    grid[-1, 0].set_xlabel("Cycle")


def _iter_run_columns(
    report: CombinedReport, timelines: Sequence[Timeline]
) -> Iterator[tuple[Timeline, slice, NDArray[np.float64]]]:
    """Yield each run that covers a raster column, its columns, and the run's cycle in each."""
    cycles = (np.arange(_COLUMN_COUNT) + 0.5) * max(report.cycles, 1) / _COLUMN_COUNT
    start = 0
    for timeline in timelines:
        columns = slice(*cycles.searchsorted((start, start + timeline.report.cycles)))
        if columns.start < columns.stop:
            yield timeline, columns, cycles[columns] - start
        start += timeline.report.cycles


def _render_activity_raster(
    report: CombinedReport, timelines: Sequence[Timeline]
) -> NDArray[np.int64]:
    """Return color indices by core, row and column, of the programs and their DTAs."""
    image = np.zeros((report.cores, _ROWS_PER_CORE, _COLUMN_COUNT), np.int64)
    activity_colors = np.array([_COLOR_INDICES[name] for name in ACTIVITIES])
    for timeline, columns, cycles in _iter_run_columns(report, timelines):
        for core, trace in enumerate(timeline.report.traces):
            rows = image[core, :, columns]
            colors = np.append(activity_colors[trace.activities], _COLOR_INDICES["finished"])
            rows[:2] = colors[trace.starts.searchsorted(cycles, "right") - 1]
            for start, end, transfer in reversed(timeline.transfers[core]):
                low, high = cycles.searchsorted((start, end + 1))
                rows[2, low:high] = _COLOR_INDICES["put" if transfer.put else "get"]
    return image


def _render_region_raster(
    report: CombinedReport, timelines: Sequence[Timeline], names: list[str]
) -> NDArray[np.int64]:
    """Return the color index of the innermost region by core, row and column.

    Indices count from 1 in the order of ``names``, and all other regions share the next one.
    """
    image = np.zeros((report.cores, 1, _COLUMN_COUNT), np.int64)
    color_indices = {name: index for index, name in enumerate(names, start=1)}
    for timeline, columns, cycles in _iter_run_columns(report, timelines):
        for core in range(timeline.report.cores):
            row = image[core, 0, columns]
            for span in timeline.iter_region_spans(core):
                low, high = cycles.searchsorted((span.start, span.stop))
                row[low:high] = color_indices.get(span.name, len(names) + 1)
    return image


def _draw_panel(
    axes: Any, report: CombinedReport, image: NDArray[np.int64], legend: Sequence[tuple[str, Any]]
) -> None:
    """Draw ``image``, whose index ``n`` has the (label, color) ``legend[n - 1]``."""
    axes.imshow(
        image.reshape(-1, _COLUMN_COUNT),
        cmap=ListedColormap([_BACKGROUND, *(color for _, color in legend)]),
        norm=Normalize(-0.5, len(legend) + 0.5),
        extent=(0, max(report.cycles, 1), report.cores - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest",
    )
    if len(report.runs) <= _MAX_RUN_BOUNDARIES:
        for cycle in np.cumsum([run.cycles for run in report.runs[:-1]]):
            axes.axvline(cycle, color="black", linewidth=0.8, linestyle="--")
    axes.set_ylabel("Core")
    axes.grid(False)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    patches = [Patch(color=color, label=label) for label, color in legend]
    axes.legend(
        handles=patches, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False
    )
