"""Correlate antennas with an FX correlator on the chip, and check it against NumPy."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from godsont.errors import UsageError
from godsont.sim.cli.monitors import add_monitor_options, create_monitors
from godsont.sim.cli.options import add_chip_options, add_json_option, load_config, print_result
from godsont.sim.signals import add_signal_options, open_from_arguments
from godsont.sim.util.files import (
    PLOT_SUFFIXES,
    open_binary_output,
    validate_output_path,
)

if TYPE_CHECKING:
    from godsont.sim.api.correlate import CorrelationResult

DEFAULT_SIZE = 256


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``godsont correlate`` to ``parser``."""
    add_signal_options(parser, channel=False)
    group = parser.add_argument_group("correlation")
    group.add_argument(
        "--size",
        type=int,
        default=DEFAULT_SIZE,
        metavar="N",
        help="samples in a segment, a power of two; they give N channels, or N/2+1 if real "
        f"(default: {DEFAULT_SIZE})",
    )
    group.add_argument(
        "--segments", type=int, metavar="S", help="segments to average (default: all complete ones)"
    )
    group.add_argument("--window", metavar="NAME", help="hann, hamming or blackman (default: none)")
    group.add_argument("--cores", type=int, metavar="P", help="cores to use (default: all)")
    add_chip_options(parser)
    group = parser.add_argument_group("output")
    group.add_argument(
        "--out", metavar="FILE.npy", help="save complex64, shaped (antennas, antennas, channels)"
    )
    group.add_argument(
        "--plot", metavar="FILE.png", help="draw each baseline's amplitude and phase"
    )
    add_monitor_options(parser)
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Run the correlation that ``args`` describe, write its outputs and print its summary."""
    from dataclasses import replace

    import numpy as np

    from godsont.integers import validate_int_range
    from godsont.sim.api.correlate import make_shape, run_correlator
    from godsont.sim.chip import Chip
    from godsont.sim.monitors.writer import defer_writes
    from godsont.sw.correlator import plan_correlator

    config = load_config(args)
    output_path = args.out and validate_output_path(args.out, ".npy", source=args.input)
    plot_path = args.plot and validate_output_path(args.plot, *PLOT_SUFFIXES)
    monitors = create_monitors(args, config)
    if not (file := open_from_arguments(args)):
        raise UsageError("name an INPUT that is shaped (samples, antennas)")
    real = np.isrealobj(file.read(args.start, 1, "all").samples)
    shape = make_shape(file.count_remaining(args.start), file.channels, args.size, real=real)
    if args.segments is not None:
        segments = validate_int_range("--segments", args.segments, 1, shape.segments)
        shape = replace(shape, segments=segments)
    cores = config.cores if args.cores is None else args.cores
    plan = plan_correlator(config, shape, cores=cores, window=args.window)

    samples = file.read(args.start, shape.segments * shape.size, "all").samples
    input_description = f"{file.name}: used {len(samples):,} of its {file.length:,} samples"
    if args.start:
        input_description += f", from number {args.start:,}"
    title = f"{file.name}: {shape.segments:,} segments of {shape.size:,} samples"

    center_frequency = file.get_center_frequency(args.start)

    def draw_amplitudes(axes: object) -> None:
        """Draw the image of the result's baselines on ``axes``."""
        from godsont.sim.cli.correlation_plots import draw_baseline_image

        draw_baseline_image(axes, result, file.rate, center_frequency)

    with defer_writes(monitors, title) as drawings:
        result = run_correlator(Chip(config, monitors=monitors, check_races=False), plan, samples)
        drawings["Baselines"] = draw_amplitudes

    if output_path:
        with open_binary_output(output_path) as stream:
            np.save(stream, result.output)
    if plot_path:
        from godsont.sim.cli import correlation_plots
        from godsont.sim.pages.figure import open_figure

        with open_figure(plot_path, *correlation_plots.get_figure_size(shape.antennas)) as figure:
            figure.suptitle(title)
            correlation_plots.draw_baselines(figure, result, file.rate, center_frequency)
    figures = {**result.figures(), "input_samples": file.length, "input_rate": file.rate}
    print_result(args, figures, _format_summary(result, input_description, file.rate))


def _format_summary(result: CorrelationResult, input_description: str, rate: float | None) -> str:
    """Return the text that reports ``result`` for an input sampled at ``rate``."""
    from godsont.sim.cli.summary import describe_chip, describe_time, format_table

    shape = result.plan.shape
    rows = [("input", input_description), *result.summarize(rate)]
    title = f"{shape.size:,}-point FX correlation on {result.plan.cores} cores of the"
    parts = [f"{title} {describe_chip(result.report)}", format_table(rows)]
    if strongest := [
        (f"antennas {i} and {j}", f"coherence {coherence:.3f}, delay {delay:.2f} samples")
        for (i, j), coherence, delay in result.strongest_baselines()
    ]:
        parts += ["The most coherent baselines", format_table(strongest)]
    return "\n".join((*parts, describe_time(result.report)))
