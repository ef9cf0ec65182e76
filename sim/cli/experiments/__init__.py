"""The experiments of ``godsont reproduce``: one module each, structured like a command."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from godsont.sim.cli.options import add_json_option, print_result
from godsont.sim.util.files import create_output_directory, validate_output_path

if TYPE_CHECKING:
    from godsont.sim.pages import Page
    from godsont.sim.sweep import Point, Row

REPORT_FILE = "report.html"


def add_experiment_options(parser: ArgumentParser) -> None:
    """Add ``--out``, ``--quick``, ``--jobs``, ``--scheduler`` and ``--json`` to ``parser``."""
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output directory; an interrupted run resumes from it",
    )
    parser.add_argument("--quick", action="store_true", help="measure fewer and smaller points")
    add_executor_options(parser)
    add_json_option(parser)


def add_executor_options(parser: ArgumentParser) -> None:
    """Add ``--jobs`` and ``--scheduler``, which select where points are measured."""
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="points to measure in parallel (default: one per CPU)"
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="measure on the Dask cluster at this address"
    )


def output_folder(args: Namespace) -> Path:
    """Create the directory ``args.out`` and return it.

    Raises:
        UsageError: The directory cannot be created, or the report cannot be written in it.
    """
    create_output_directory(args.out)
    return validate_output_path(args.out / REPORT_FILE).parent


def measure_points(args: Namespace, points: Iterable[Point], name: str = "results") -> list[Row]:
    """Measure the ``points`` that ``NAME.csv`` in the output directory lacks.

    Args:
        args: The options of ``add_experiment_options``, parsed.
        points: The measurements of the experiment.
        name: The stem of the CSV file.

    Returns:
        One row per point.

    Raises:
        GodsontError: A point failed. This is raised after all other points are measured.
    """
    from godsont.sim.sweep import open_executor, require_success, run_sweep

    with open_executor(jobs=args.jobs, scheduler=args.scheduler) as executor:
        path = output_folder(args) / f"{name}.csv"
        rows = run_sweep(points, path, executor=executor)
    require_success(rows, path)
    return rows


def publish(args: Namespace, page: Page, figures: Mapping[str, object] | None = None) -> None:
    """Save ``page`` as ``report.html`` in the output directory and print its claims.

    Args:
        args: The options of ``add_experiment_options``, parsed.
        page: The report.
        figures: Additional keys for the output of ``--json``.

    Raises:
        UsageError: The report cannot be written.
    """
    path = output_folder(args) / REPORT_FILE
    page.save(path)
    lines = [f"{claim.statement}: {claim.verdict}\n  {claim.evidence}" for claim in page.claims]
    claims = [claim._asdict() for claim in page.claims]
    summary = {"report": str(path), "claims": claims, **(figures or {})}
    print_result(args, summary, "\n".join([*lines, f"The report is {path}"]))
