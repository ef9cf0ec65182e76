"""Charts of a stream run: functional unit utilization per cycle, and the engines' timeline."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from godsont.hdl.stream import isa
from godsont.hdl.stream.commands import ENGINES, Action
from godsont.sim.stream.report import Span, StreamReport
from godsont.sw.stream.program import MICROCODE

_OPERATION_COLORS = {
    "float": "tab:orange",
    "integer": "tab:blue",
    "move": "tab:gray",
    "stream in": "tab:green",
    "stream out": "tab:purple",
}
_ACTIVITY_COLORS = {
    "data in": "tab:green",
    "data out": "tab:purple",
    "microcode": "tab:gray",
    "kernel": "tab:orange",
}
_MAX_DETAILED_CYCLES = 64
_MAX_PIXEL_ROWS = 48


def _classify_operation(kind: isa.UnitKind, code: int) -> str:
    """Return the key in ``_OPERATION_COLORS`` for opcode ``code`` on a unit of ``kind``."""
    if kind is isa.UnitKind.BUFFER:
        return "stream in" if code == isa.BufferOp.READ else "stream out"
    if kind is isa.UnitKind.ADDER:
        return "integer" if code & isa.INTEGER else "float"
    if kind is isa.UnitKind.MULTIPLIER:
        return "float" if code == isa.MultiplierOp.FMUL else "integer"
    return {isa.UnitKind.DIVIDER: "float", isa.UnitKind.BRANCH: "integer"}.get(kind, "move")


def _classify_span(span: Span) -> str:
    """Return the key in ``_ACTIVITY_COLORS`` for the command of ``span``."""
    if span.label == MICROCODE or span.action == Action.MICROCODE:
        return "microcode"
    if span.action in (Action.SEND, Action.LOAD):
        return "data in"
    if span.action in (Action.RECEIVE, Action.STORE):
        return "data out"
    return "kernel"


def find_typical_iteration(report: StreamReport) -> range:
    """Return the indices in ``report.bundles`` of one loop iteration of typical length.

    If no loop repeats, return those of the first bundles.
    """
    ends = report.back_edges
    typical = np.flatnonzero(np.diff(report.issue_cycles[ends]) == report.trip_cycles)
    if not len(typical):
        return range(min(len(report.bundles), _MAX_DETAILED_CYCLES))
    return range(ends[typical[0]] + 1, ends[typical[0] + 1] + 1)


def draw_units(axes: Any, report: StreamReport, bundles: range) -> None:
    """Draw the operation that each unit (column) issues in each of ``bundles`` (rows)."""
    grid = np.full((len(bundles), len(isa.UNITS)), np.nan)
    for column, (unit, kind) in enumerate(isa.UNITS.items()):
        for row, code in enumerate(report.decode_opcodes(unit)[bundles].tolist()):
            if code:
                grid[row, column] = list(_OPERATION_COLORS).index(_classify_operation(kind, code))
    colors = ListedColormap(list(_OPERATION_COLORS.values())).with_extremes(bad="white")
    axes.grid(False)
    if len(bundles) <= _MAX_DETAILED_CYCLES:
        edges = (np.arange(size + 1) - 0.5 for size in reversed(grid.shape))
        axes.pcolormesh(
            *edges, grid, cmap=colors, vmin=0, vmax=len(_OPERATION_COLORS) - 1, edgecolors="white"
        )
    else:  # Several cycles share a row of pixels, whose shade shows the unit's utilization.
        pixels = colors(grid / (len(_OPERATION_COLORS) - 1))
        rows = np.split(pixels, np.arange(1, _MAX_PIXEL_ROWS) * len(bundles) // _MAX_PIXEL_ROWS)
        extent = -0.5, len(isa.UNITS) - 0.5, len(bundles) - 0.5, -0.5
        shades = [row.mean(axis=0) for row in rows]
        axes.imshow(shades, aspect="auto", interpolation="nearest", extent=extent)
    names = [unit.replace("_", " ") for unit in isa.UNITS]
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    axes.set(ylim=(len(bundles) - 0.5, -0.5), ylabel="Cycle")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def draw_engines(axes: Any, report: StreamReport) -> None:
    """Draw a Gantt chart of the commands that each engine ran."""
    for row, engine in enumerate(ENGINES):
        spans = [span for span in report.spans if span.engine == engine]
        names = map(_classify_span, spans)
        bars = [(span.start, span.end - span.start) for span in spans]
        axes.broken_barh(
            bars, (row - 0.4, 0.8), facecolors=[_ACTIVITY_COLORS[name] for name in names]
        )
    axes.set_yticks(range(len(ENGINES)), list(ENGINES))
    axes.set(xlabel="Cycle", xlim=(0, report.cycles), ylim=(len(ENGINES) - 0.5, -0.5))
    axes.legend(
        handles=_create_legend_patches(_ACTIVITY_COLORS),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize=8,
    )


def add_unit_legend(figure: Any) -> None:
    """Add the legend of ``draw_units`` below ``figure``."""
    figure.legend(
        handles=_create_legend_patches(_OPERATION_COLORS),
        loc="outside lower center",
        ncols=len(_OPERATION_COLORS),
    )


def draw_run(figure: Any, report: StreamReport, title: str) -> None:
    """Draw the engines' timeline, and unit utilization in one iteration and in all kernels."""
    panels = figure.subplot_mosaic([["engines"] * 2, ["iteration", "all"]], height_ratios=[1, 3])
    draw_engines(panels["engines"], report)
    draw_units(panels["iteration"], report, find_typical_iteration(report))
    draw_units(panels["all"], report, range(len(report.bundles)))
    for name, heading in (
        ("engines", title),
        ("iteration", "One iteration"),
        ("all", "Every bundle issued"),
    ):
        panels[name].set_title(heading)
    add_unit_legend(figure)


def _create_legend_patches(colors: dict[str, str]) -> list[Patch]:
    """Return a legend handle for each label in ``colors``."""
    return [Patch(color=color, label=name) for name, color in colors.items()]
