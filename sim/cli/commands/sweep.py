"""Measure a grid of chips and options, to CSV and plots.

A sweep that was stopped resumes from its CSV file. Given that file alone, it redraws the plot.
"""

from argparse import ArgumentParser, Namespace
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING

from godsont.errors import UsageError
from godsont.sim.cli.energy import add_energy_option
from godsont.sim.cli.experiments import add_executor_options
from godsont.sim.cli.options import add_chip_options, add_json_option, load_config, print_result
from godsont.sim.util.files import PLOT_SUFFIXES, validate_output_path

if TYPE_CHECKING:
    from godsont.sim.sweep import Point, Row

_MAX_PRINTED_ROWS = 40
_MAX_PRINTED_LENGTH = 100


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``godsont sweep`` to ``parser``."""
    parser.add_argument(
        "target",
        metavar="fft|noc|PROGRAM.py|RESULTS.csv",
        help="what to measure at each point, or an earlier sweep to show",
    )
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B,...",
        help="a config field, an option of the target, or chip; may be repeated. "
        "KEY+KEY=A+A,B+B changes two together, and --set fixes any of them",
    )
    parser.add_argument("--out", metavar="FILE.csv", help="the results (default: sweep.csv)")
    add_executor_options(parser)
    add_json_option(parser)
    add_chip_options(parser)
    group = parser.add_argument_group("area and energy")
    group.add_argument(
        "--area", metavar="BLOCK", help="add the area of a block, as `godsont synth` gives it"
    )
    group.add_argument("--liberty", type=Path, metavar="FILE", help="the cell library for --area")
    add_energy_option(group)
    group = parser.add_argument_group("plot")
    group.add_argument("--plot", metavar="FILE.png", help="save a plot (.png, .svg or .pdf)")
    group.add_argument("-x", "--x", metavar="COLUMN", help="default: the first number that varies")
    group.add_argument(
        "-y",
        "--y",
        action="append",
        default=[],
        metavar="COLUMN",
        help="default: the main result; repeat it for more panels",
    )


def run(args: Namespace) -> None:
    """Measure the grid, or read a stored sweep; then print the rows and plot them if requested."""
    from godsont.sim.sweep import read_rows, require_success

    plot_path = validate_output_path(args.plot, *PLOT_SUFFIXES) if args.plot else None
    is_stored = Path(args.target).suffix.lower() == ".csv"
    if is_stored:
        if args.vary or args.settings or args.out or args.area or args.energy_table:
            raise UsageError(f"{args.target} is only shown; to measure, name fft, noc or a program")
        path = Path(args.target)
        rows = read_rows(path)
    else:
        path = validate_output_path(args.out or "sweep.csv", ".csv")
        rows = _measure_grid(args, path)
    failure_count = sum("error" in row for row in rows)
    if plot_path and (is_stored or failure_count < len(rows)):
        from godsont.sim.sweep.plot import plot_rows

        plot_rows(rows, plot_path, args.x, args.y)
    json_rows = [_remove_non_finite(row) for row in rows]
    figures = {"file": str(path), "points": len(rows), "failed": failure_count, "rows": json_rows}
    print_result(args, figures, _format_table(rows, args, path))
    if not is_stored:
        require_success(rows, path)


def _measure_grid(args: Namespace, path: Path) -> list[Row]:
    """Measure the grid that ``args`` describes into ``path``, unless that is an unrelated sweep."""
    from godsont.sim.sweep import open_executor, run_sweep
    from godsont.sim.sweep.store import read_existing_table
    from godsont.sim.sweep.table import get_point_key

    points = _create_points(args)
    stored_keys = set(filter(None, map(get_point_key, read_existing_table(path).records)))
    if stored_keys and stored_keys.isdisjoint(point.key for point in points):
        raise UsageError(f"{path} holds another sweep; choose another name with --out")
    with open_executor(jobs=args.jobs, scheduler=args.scheduler) as executor:
        return run_sweep(points, path, executor=executor)


def _create_points(args: Namespace) -> list[Point]:
    """Return the points of the grid that ``--vary``, ``--set`` and ``--chip`` describe."""
    from godsont.sim.sweep.grid import expand_grid, parse_axis, parse_setting
    from godsont.sim.sweep.workloads import CHIP, Workload

    if args.liberty and not args.area:
        raise UsageError("--liberty is for --area; add --area BLOCK")
    axes = [*map(parse_axis, args.vary), *map(parse_setting, args.settings)]
    if not any(CHIP in axis[0] for axis in axes):
        axes.append([{CHIP: args.chip}])
    workload = Workload(
        args.target, area=args.area, liberty=args.liberty, energy_table=args.energy_table
    )
    return expand_grid(workload, axes, lambda chip: load_config(Namespace(chip=chip, settings=[])))


def _remove_non_finite(row: Row) -> Row:
    """Return ``row`` without its infinities and NaNs, which JSON cannot represent."""
    return {
        name: value
        for name, value in row.items()
        if not isinstance(value, float) or isfinite(value)
    }


def _format_table(rows: list[Row], args: Namespace, path: Path) -> str:
    """Return the varying inputs and primary results of the first rows as aligned text."""
    from godsont.sim.pages.page import format_cell
    from godsont.sim.sweep.plot import find_primary_results, find_varying_inputs
    from godsont.sim.sweep.query import get_cell

    plotted = [name for name in (args.x, *args.y) if name]
    names = list(dict.fromkeys([*find_varying_inputs(rows), *plotted, *find_primary_results(rows)]))
    table, notes = [names], [""]
    for row in rows[:_MAX_PRINTED_ROWS]:
        table.append([format_cell(get_cell(row, name))[:_MAX_PRINTED_LENGTH] for name in names])
        notes.append(f"failed: {row['error']!s:.{_MAX_PRINTED_LENGTH}}" if "error" in row else "")
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([*map(str.rjust, texts, widths, strict=True), note]).rstrip()
        for texts, note in zip(table, notes, strict=True)
    ]
    return "\n".join([*lines, f"{path} holds every column of these {len(rows):,} points"])
