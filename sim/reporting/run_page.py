"""One HTML page about a chip's runs: their cycles, link and bank loads, and energy."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from os import PathLike
from typing import Any, override

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from godsont.hdl.address_map import get_bank_nodes, get_core_index
from godsont.hdl.config import ChipConfig
from godsont.integers import ceil_div
from godsont.sim.energy import Energy, EnergyTable
from godsont.sim.engine.engine import Engine
from godsont.sim.monitors.timeline import Timeline, TimelineWriter
from godsont.sim.pages import Page
from godsont.sim.pages.page import format_cell
from godsont.sim.reporting.timeline_plot import draw_timeline, get_figure_height
from godsont.sim.runtime.report import CombinedReport, RunReport
from godsont.sim.runtime.statistics import ACTIVITY_LABELS, RunStatistics

_MAX_TABLE_ROWS = 100
_MAPS_PER_ROW = 6


class ReportPage(TimelineWriter):
    """A monitor that writes a report of a chip's runs as one self-contained HTML file.

    Args:
        path: The ``.html`` file, which is written whenever a run ends and covers all runs so far.
        energy_table: The costs for the energy estimate; by default, published figures for 45 nm.

    Raises:
        UsageError: ``path`` cannot be written.
    """

    suffix = ".html"

    def __init__(self, path: str | PathLike[str], energy_table: EnergyTable | None = None) -> None:
        super().__init__(path)
        self._energy_table = energy_table

    @override
    def attach(self, engine: Engine) -> None:
        """Attach to ``engine``, and discard the timelines of any earlier chip."""
        super().attach(engine)
        self._timelines: list[Timeline] = []

    @override
    def record_run(self, report: RunReport | None) -> None:
        """Store the timeline of the run that produced ``report``."""
        self._timelines.append(self.build_timeline(report))

    @override
    def write(self) -> None:
        """Write the page for all runs so far to ``path``."""
        report = CombinedReport.from_runs([timeline.report for timeline in self._timelines])
        config, page = report.config, Page(self.title)
        runs = f" in {self.run_count:,} runs" if self.run_count > 1 else ""
        page.paragraph(
            f"{report.cycles:,} cycles{runs} on {report.cores} of the {config.cores} cores of the "
            f"{config.describe_network()}, with {config.l2_banks} L2 banks."
        )
        if self.error:
            page.heading("What went wrong")
            page.code(str(self.error))
        for heading, draw in self.figures.items():
            page.heading(heading)
            with page.figure(f"{heading}, as the chip computed it.", height=3) as figure:
                draw(figure.subplots())
        if self.run_count > 1:
            _add_runs(page, report, self._energy_table)
        _add_breakdown(page, report)
        page.heading("Utilization")
        page.table(("Measure", "Value"), report.describe_utilization())
        _add_timeline(page, report, self._timelines)
        _add_links(page, report)
        _add_banks(page, report)
        _add_energy(page, report.energy(self._energy_table))
        _add_log(page, report)
        page.save(self.path)


def _add_truncated_table(page: Page, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Add the first ``_MAX_TABLE_ROWS`` of ``rows``, with a caption if there are more."""
    caption = ""
    if len(rows) > _MAX_TABLE_ROWS:
        caption = f"The first {_MAX_TABLE_ROWS} of {len(rows):,}"
    page.table(header, rows[:_MAX_TABLE_ROWS], caption)


def _add_runs(page: Page, report: CombinedReport, energy_table: EnergyTable | None) -> None:
    """Add a table with a row for each run."""
    page.heading("Runs")
    rows = [
        (run_number, run.cores, run.cycles, run.energy(energy_table).microjoules)
        for run_number, run in enumerate(report.runs, start=1)
    ]
    _add_truncated_table(page, ("Run", "Cores", "Cycles", "Energy estimate, µJ"), rows)


def _add_breakdown(page: Page, report: RunStatistics) -> None:
    """Add tables of the cycles by activity, kernel and region."""
    page.heading("Where the cycles went")
    for category, means in (
        ("Activity", [(ACTIVITY_LABELS[name], mean) for name, mean in report.breakdown.items()]),
        ("Kernel", sorted(report.kernel_cycles.items(), key=itemgetter(1), reverse=True)),
        ("Region", list(report.regions.items())),
    ):
        rows = [
            (name, round(cycles), f"{cycles / max(report.cycles, 1):.1%}") for name, cycles in means
        ]
        if rows:
            header = (category, "Cycles, mean of the working cores", "Share")
            _add_truncated_table(page, header, rows)


def _add_timeline(page: Page, report: CombinedReport, timelines: Sequence[Timeline]) -> None:
    """Add the picture of each core's activity and regions."""
    page.heading("Timeline")
    sentences = ["Each core's program, with its DTA below it."]
    if report.regions:
        sentences.append("The lower panel shows each core's innermost region.")
    if len(timelines) > 1:
        sentences.append("The runs follow each other.")
    sentences.append("To zoom in, use --timeline.")
    with page.figure(" ".join(sentences), height=get_figure_height(report)) as figure:
        draw_timeline(figure, report, timelines)


def _add_log(page: Page, report: CombinedReport) -> None:
    """Add the ``core.log`` messages, if any, with cycles on the timeline's axis."""
    rows, start_cycle = [], 0
    for run in report.runs:
        rows += [(start_cycle + cycle, core, text) for cycle, core, text in run.logs]
        start_cycle += run.cycles
    if rows:
        page.heading("Log")
        _add_truncated_table(page, ("Cycle", "Core", "Message"), rows)


def _add_links(page: Page, report: RunStatistics) -> None:
    """Add a heat map of the load for each router output that the topology has."""
    maps: dict[str, dict[str, dict[int, float]]] = {}
    loads = report.link_load
    for (network, tile, port), load in loads.items():
        maps.setdefault(network, {}).setdefault(port, {})[tile] = load
    (network, tile, port), max_load = max(loads.items(), key=lambda entry: entry[1])
    page.heading("Link load")
    page.paragraph(
        f"The busiest link, output {port} of {network} router {tile}, carried a flit in "
        f"{max_load:.1%} of the cycles."
        if max_load
        else "No packet crossed the networks."
    )
    for network, ports in maps.items():
        caption = f"The {network} network: load on each output of each tile's router."
        _add_maps(page, report.config, caption, ports, max_load, size=1.15)


def _add_banks(page: Page, report: RunStatistics) -> None:
    """Add a heat map of the requests at each L2 bank."""
    config, loads = report.config, report.bank_load
    tiles = [get_core_index(config, node) for node in get_bank_nodes(config)]
    page.heading("Bank load")
    page.paragraph(
        f"The busiest L2 bank took a request in {max(loads):.1%} of the cycles; "
        f"the mean is {np.mean(loads):.1%}."
    )
    caption = "Requests at each L2 bank, at its position on the chip. A blank tile has no bank."
    _add_maps(page, config, caption, {"": dict(zip(tiles, loads, strict=True))}, max(loads), size=3)


def _add_energy(page: Page, energy: Energy) -> None:
    """Add the energy estimate, with each event's count, cost and share."""
    table, parts, total = energy.table, energy.parts, energy.microjoules
    page.heading("Energy estimate")
    page.paragraph(
        f"About {format_cell(total)} µJ at {table.process}. This is an estimate: the RTL's counts "
        "times a table of costs, without leakage, clocks or register files."
    )
    rows = [
        (name, count, f"{table.picojoules[name]:g}", f"{parts[name] / (total or 1):.1%}")
        for name, count in energy.events._asdict().items()
    ]
    page.table(("Event", "Count", "pJ each", "Share"), rows, f"Costs: {table.source}")


def _add_maps(
    page: Page,
    config: ChipConfig,
    caption: str,
    maps: Mapping[str, Mapping[int, float]],
    max_load: float,
    *,
    size: float,
) -> None:
    """Add a heat map, ``size`` inches wide, of the loads by tile in each of ``maps``."""
    row_count = ceil_div(len(maps), _MAPS_PER_ROW)
    column_count = ceil_div(len(maps), row_count)
    aspect_ratio = min(max(config.mesh_height / config.mesh_width, 0.6), 1.5)
    with page.figure(
        caption, column_count * size + 1.1, row_count * (size * aspect_ratio + 0.5)
    ) as figure:
        grid = figure.subplots(
            row_count, column_count, squeeze=False, sharex=True, sharey=True
        ).ravel()
        for axes in grid[len(maps) :]:
            axes.set_visible(False)
        for axes, (title, loads) in zip(grid, maps.items(), strict=False):
            values = np.array([loads.get(tile, np.nan) for tile in range(config.cores)])
            mesh = values.reshape(config.mesh_height, config.mesh_width)
            image = axes.imshow(mesh, cmap="YlOrRd", vmin=0, vmax=max_load or 1)
            axes.set_title(title, fontsize="medium")
            axes.grid(False)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        figure.colorbar(image, ax=grid.tolist(), format=PercentFormatter(1), aspect=12)
