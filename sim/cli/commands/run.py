"""Run your own program on the chip.

PROGRAM.py defines `def main(chip)`, which loads memory, calls chip.run(program) and returns its
output. A parameter named `signal` receives INPUT, one named `cores` the number of cores, and
--arg sets the others. A file with just `async def program(core)` works too.
"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from godsont.errors import UsageError
from godsont.sim.cli.energy import add_energy_option, load_energy_table
from godsont.sim.cli.monitors import add_monitor_options, create_monitors
from godsont.sim.cli.options import add_chip_options, add_json_option, load_config, print_result
from godsont.sim.signals import add_signal_options, open_from_arguments
from godsont.sim.util.files import (
    open_binary_output,
    validate_output_path,
)

if TYPE_CHECKING:
    from godsont.sim.api.run_program import ProgramResult
    from godsont.sim.energy import EnergyTable


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of ``godsont run``."""
    parser.add_argument("program", metavar="PROGRAM.py", help="the program file")
    add_signal_options(parser)
    group = parser.add_argument_group("program")
    group.add_argument(
        "--arg",
        action="append",
        default=[],
        dest="arguments",
        metavar="NAME=VALUE",
        help="set a parameter of main; may be repeated",
    )
    group.add_argument(
        "--size", type=int, metavar="N", help="the samples of INPUT to read (default: all)"
    )
    group.add_argument("--cores", type=int, metavar="P", help="cores to use (default: all)")
    group.add_argument(
        "--max-cycles", type=int, metavar="N", help="the cycle limit (default: 200 million / cores)"
    )
    group.add_argument(
        "--no-race-check",
        action="store_false",
        dest="check_races",
        help="turn off the checks for races, overruns, false promises and unwritten reads",
    )
    add_chip_options(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--out", metavar="FILE.npy", help="save the array that main returns")
    group.add_argument(
        "--listing", action="store_true", help="show each kernel's schedule and what bounds it"
    )
    group.add_argument(
        "--profile", action="store_true", help="show the kernels' cycles by source line"
    )
    add_energy_option(group)
    add_monitor_options(parser)
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Run the program file, write its outputs and print its summary."""
    from godsont.sim.api.run_program import ProgramFile
    from godsont.sim.cli.json_values import convert_to_json
    from godsont.sim.monitors.kernel_listings import KernelListings
    from godsont.sim.monitors.line_profile import LineProfile
    from godsont.sim.monitors.log_printer import LogPrinter
    from godsont.sim.monitors.writer import defer_writes

    config, energy_table = load_config(args), load_energy_table(args)
    if args.out is not None:
        validate_output_path(args.out, ".npy", source=args.input)
    arguments = dict(map(_parse_assignment, args.arguments))
    monitors = [*create_monitors(args, config), LogPrinter()]
    profile, listings = LineProfile(), KernelListings()
    if args.profile:
        monitors.append(profile)
    if args.listing:
        monitors.append(listings)
    signal, origin = _read_input(args)
    title = " on ".join(Path(name).name for name in (args.program, args.input) if name)
    with (
        redirect_stdout(sys.stderr if args.json else sys.stdout),
        defer_writes(monitors, title),
        listings.print_on_failure(),
    ):
        result = ProgramFile(args.program).run(
            config,
            arguments,
            signal=signal,
            cores=args.cores,
            max_cycles=args.max_cycles,
            check_races=args.check_races,
            monitors=monitors,
        )
        if args.out is not None:
            _save_output(result.output, args.out)
    figures = result.figures(energy_table)
    if args.json:
        figures["output"] = convert_to_json(result.output)
    figures["logs"] = [
        {"run": number, "cycle": cycle, "core": core, "text": text}
        for number, report in enumerate(result.reports, start=1)
        for cycle, core, text in report.logs
    ]
    if args.listing:
        figures["listings"] = listings.texts
    sections = listings.texts
    if args.profile:
        figures["profile"] = [line._asdict() for line in profile.lines]
        sections.append(profile.format_table())
    text = _describe_result(result, Path(args.program).name, origin, energy_table)
    print_result(args, figures, "\n\n".join([*sections, text]))


def _parse_assignment(text: str) -> tuple[str, str]:
    """Return the parameter name and the value in ``NAME=VALUE``."""
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--arg takes NAME=VALUE, not {text!r}")
    return name.strip().replace("-", "_"), value


def _read_input(args: Namespace) -> tuple[Any, str]:
    """Return the samples of INPUT and their description, or (None, "") without INPUT."""
    file = open_from_arguments(args)
    if file is None:
        if args.size is not None:
            raise UsageError("--size applies to INPUT; set a parameter of main with --arg size=N")
        return None, ""
    signal = file.read(args.start, args.size, args.channel).samples
    return signal, f"{file.name}: {len(signal):,} of its {file.length:,} samples"


def _save_output(output: Any, path: str) -> None:
    """Write ``output`` to ``path`` as a NumPy array."""
    import numpy as np

    try:
        array = np.asarray(output)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.hasobject:
        raise UsageError(f"--out saves an array, but the program returned {output!r:.60}")
    with open_binary_output(path) as stream:
        np.save(stream, array)


def _describe_result(
    result: ProgramResult, name: str, origin: str, energy_table: EnergyTable | None
) -> str:
    """Return the summary of the program ``name``; ``origin`` describes its input, if any."""
    from godsont.sim.cli.summary import describe_chip, describe_time, format_table
    from godsont.sim.runtime.statistics import describe_energy

    report = result.report
    rows = [("input", origin)] if origin else []
    rows += [*result.summarize(), describe_energy(report.energy(energy_table))]
    title = f"{name} on {report.cores} of the cores of the {describe_chip(report)}"
    return "\n".join([title, format_table(rows), describe_time(report, show_regions=True)])
