"""The ``--report`` option."""

from argparse import Namespace, _ArgumentGroup
from typing import TYPE_CHECKING

from godsont.hdl.config import ChipConfig
from godsont.sim.cli.energy import load_energy_table
from godsont.sim.util.files import validate_output_path

if TYPE_CHECKING:
    from godsont.sim.runtime.monitor import Monitor


def add_arguments(group: _ArgumentGroup) -> None:
    """Add ``--report``."""
    group.add_argument(
        "--report", metavar="FILE.html", help="write a page that shows where the cycles went"
    )


def create(args: Namespace, config: ChipConfig) -> Monitor | None:
    """Return the monitor that writes the ``--report`` file, or None without that option."""
    if args.report is None:
        return None
    from godsont.sim.reporting.run_page import ReportPage

    path = validate_output_path(args.report, source=getattr(args, "input", None))
    return ReportPage(path, load_energy_table(args))
