"""Time the engine against other simulators of the same RTL, or time the commands.

With no PART it compares simulators, which takes several minutes: flat Verilator builds slowly.
"""

from argparse import ArgumentParser, Namespace
from importlib import import_module

from godsont.errors import UsageError
from godsont.sim.cli.options import add_json_option, print_result

_PARTS = {  # A module of sim.benchmarks, and its function.
    "busy": ("simulators", "measure_all_cores"),
    "one-core": ("simulators", "measure_one_core"),
    "rebuild": ("simulators", "measure_router_edit"),
    "tiny": ("simulators", "measure_tiny_chip"),
    "large": ("simulators", "measure_large_chip"),
    "planning": ("commands", "measure_planning"),
    "cold": ("commands", "measure_cold_start"),
    "commands": ("commands", "measure_commands"),
    "flat-threads": ("simulators", "measure_threaded_flat_verilator"),
    "flat-stock": ("simulators", "measure_stock_flat_verilator"),
}
_DEFAULT_PART_COUNT = 7
_LEGEND = "Speeds are in cycles per second, and each vs_ figure is the engine's speed-up."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the benchmark parts and ``--json`` to ``parser``."""
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"{', '.join(_PARTS)} (default: the first {_DEFAULT_PART_COUNT})",
    )
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Measure the benchmarks in ``args.parts``, or the default ones, and print their figures."""
    from godsont.sim.util.progress import open_status_line

    for part in args.parts:
        if part not in _PARTS:
            raise UsageError(f"unknown part {part!r}; choose from {', '.join(_PARTS)}")
    parts = args.parts or list(_PARTS)[:_DEFAULT_PART_COUNT]
    figures: dict[str, float] = {}
    with open_status_line(delay_seconds=0) as show:
        for index, part in enumerate(parts, 1):
            show(f"Measuring {part} ({index} of {len(parts)})")
            module, function = _PARTS[part]
            figures |= getattr(import_module(f"godsont.sim.benchmarks.{module}"), function)()
    lines = [f"{value:>12,.{0 if value > 99 else 2}f}  {name}" for name, value in figures.items()]
    print_result(args, figures, "\n".join((*lines, _LEGEND)))
