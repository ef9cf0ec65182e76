"""The ``--timeline`` option."""

from argparse import Namespace, _ArgumentGroup
from typing import TYPE_CHECKING

from godsont.hdl.config import ChipConfig
from godsont.sim.util.files import validate_output_path

if TYPE_CHECKING:
    from godsont.sim.runtime.monitor import Monitor


def add_arguments(group: _ArgumentGroup) -> None:
    """Add ``--timeline``."""
    group.add_argument("--timeline", metavar="FILE.json", help="write a trace for Perfetto")


def create(args: Namespace, config: ChipConfig) -> Monitor | None:
    """Return the monitor that writes the ``--timeline`` file, or None without that option."""
    if args.timeline is None:
        return None
    from godsont.sim.monitors.perfetto import PerfettoTrace

    return PerfettoTrace(validate_output_path(args.timeline, source=getattr(args, "input", None)))
