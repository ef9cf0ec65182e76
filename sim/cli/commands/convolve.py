"""Convolve two signals on the chip, and check the result against NumPy."""

from argparse import ArgumentParser, Namespace

from godsont.errors import UsageError
from godsont.sim.cli.energy import add_energy_option, load_energy_table
from godsont.sim.cli.monitors import add_monitor_options, create_monitors
from godsont.sim.cli.options import add_chip_options, add_json_option, load_config, print_result
from godsont.sim.signals import add_signal_options, open_from_arguments
from godsont.sim.util.files import open_binary_output, validate_output_path


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``godsont convolve`` to ``parser``."""
    add_signal_options(parser)
    group = parser.add_argument_group("convolution")
    group.add_argument("taps", metavar="TAPS", help="a signal file with the filter's taps")
    group.add_argument(
        "--mode", choices=("full", "same", "valid"), default="full", help="as in numpy.convolve"
    )
    group.add_argument("--size", type=int, metavar="N", help="samples of INPUT (default: all)")
    group.add_argument("--cores", type=int, metavar="P", help="cores to use (default: all)")
    add_chip_options(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--out", metavar="FILE.npy", help="save the result as float32 or complex64")
    add_energy_option(group)
    add_monitor_options(parser)
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Run the convolution that ``args`` describe, write its output and print its summary."""
    import numpy as np

    from godsont.sim.api.convolve import convolve, validate_lengths
    from godsont.sim.cli.summary import describe_chip, describe_time, format_table
    from godsont.sim.monitors.writer import defer_writes
    from godsont.sim.runtime.statistics import describe_energy
    from godsont.sim.signals import open_signal

    config, energy_table = load_config(args), load_energy_table(args)
    output_path = None
    for source in (args.input, args.taps) if args.out else ():
        output_path = validate_output_path(args.out, ".npy", source=source)
    monitors = create_monitors(args, config)
    if not (file := open_from_arguments(args)):
        raise UsageError("name an INPUT and then a file of TAPS")
    taps = open_signal(args.taps)
    sample_count = file.count_remaining(args.start) if args.size is None else args.size
    validate_lengths(config, sample_count, taps.length)
    inputs = file.read(args.start, sample_count, args.channel).samples, taps.read().samples

    title = f"Convolution of {sample_count:,} samples with {taps.length:,} taps"
    with defer_writes(monitors, title):
        result = convolve(*inputs, args.mode, config=config, cores=args.cores, monitors=monitors)
    if output_path:
        with open_binary_output(output_path) as stream:
            np.save(stream, result.output)
    energy = result.report.energy(energy_table)
    lines = (
        f"{title} on {result.plan.cores} cores of the {describe_chip(result.report)}",
        format_table(
            [
                ("output", f"{result.output.size:,} samples"),
                *result.summarize(),
                describe_energy(energy),
            ]
        ),
        describe_time(result.report),
    )
    figures = {**result.figures(), "input_samples": file.length, **energy.figures()}
    print_result(args, figures, "\n".join(lines))
