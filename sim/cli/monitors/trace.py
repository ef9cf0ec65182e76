"""The ``--trace`` options."""

from argparse import Namespace, _ArgumentGroup
from typing import TYPE_CHECKING

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.cli.options import parse_cycle_window
from godsont.sim.util.files import validate_output_path

if TYPE_CHECKING:
    from godsont.sim.runtime.monitor import Monitor


def add_arguments(group: _ArgumentGroup) -> None:
    """Add the options of the instruction trace to ``group``."""
    group.add_argument(
        "--trace", metavar="FILE.txt", help="write one core's instructions, with their results"
    )
    group.add_argument("--trace-core", type=int, metavar="N", help="the core to trace (default: 0)")
    group.add_argument(
        "--trace-cycles",
        type=parse_cycle_window,
        metavar="START:STOP",
        help="the cycles to trace (default: from 0, and 100,000 of them)",
    )


def create(args: Namespace, config: ChipConfig) -> Monitor | None:
    """Return the monitor that writes the ``--trace`` file, or None without that option."""
    if args.trace is None:
        for option in ("trace_core", "trace_cycles"):
            if getattr(args, option) is not None:
                raise UsageError(f"--{option.replace('_', '-')} needs --trace FILE.txt")
        return None
    from godsont.sim.monitors.instruction_trace import InstructionTrace

    core = validate_int_range("--trace-core", args.trace_core or 0, 0, config.cores - 1)
    start, stop = args.trace_cycles or (0, None)
    path = validate_output_path(args.trace, source=getattr(args, "input", None))
    return InstructionTrace(path, core=core, start=start, stop=stop)
