"""Run an FFT, a batch of them or a spectrogram on the chip, and check it against NumPy."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from godsont.sim.cli.energy import add_energy_option, load_energy_table
from godsont.sim.cli.monitors import add_monitor_options, create_monitors
from godsont.sim.cli.options import add_chip_options, add_json_option, load_config, print_result
from godsont.sim.signals import add_signal_options, open_from_arguments
from godsont.sim.util.files import (
    PLOT_SUFFIXES,
    open_binary_output,
    validate_output_path,
)

if TYPE_CHECKING:
    from godsont.sim.api.fft_request import FftRequest
    from godsont.sim.api.transform import FftResult
    from godsont.sim.energy import Energy


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``godsont fft`` to ``parser``."""
    add_signal_options(parser)
    group = parser.add_argument_group("transform")
    group.add_argument(
        "--size",
        type=int,
        metavar="N",
        help="points (default: the largest power of two that INPUT holds, up to 65536)",
    )
    group.add_argument("--cores", type=int, metavar="P", help="cores to use (default: all)")
    group.add_argument(
        "--scheme",
        choices=("traditional", "serial", "overlap", "binary-exchange"),
        help="default: the fastest",
    )
    group.add_argument("--kernel", choices=("radix2", "tuned"), help="default: the fastest")
    group.add_argument("--in-place", action="store_true", help="let the transpose share the input")
    group.add_argument("--inverse", action="store_true", help="scaled by 1/N, as in NumPy")
    group.add_argument(
        "--real", action="store_true", help="real input and N/2+1 bins; with --inverse, the reverse"
    )
    group.add_argument(
        "--window",
        choices=("none", "hann", "hamming", "blackman"),
        help="default: none, or hann with --hop",
    )
    group.add_argument("--batch", type=int, metavar="B", help="B frames, one after another")
    group.add_argument(
        "--hop",
        type=int,
        metavar="H",
        help="a spectrogram of all of INPUT: a frame every H samples (default size: 1024)",
    )
    group.add_argument(
        "--2d",
        action="store_true",
        dest="image",
        help="a 2-D FFT of a matrix INPUT, or of --batch rows of --size samples",
    )
    for name, metavar, text in (
        (
            "--shape",
            "A,B,...",
            "cut the samples into an array of this shape, and transform all axes",
        ),
        ("--axes", "I,J,...", "transform only these axes of the array"),
        ("--lengths", "N,M,...", "crop or zero-pad the transformed axes, as NumPy's n and s do"),
    ):
        group.add_argument(name, type=_parse_integers, metavar=metavar, help=text)
    group.add_argument("--norm", choices=("backward", "ortho", "forward"), help="NumPy's scaling")
    add_chip_options(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--out", metavar="FILE.npy", help="save the result as complex64 or float32")
    group.add_argument("--plot", metavar="FILE.png", help="draw it (.png, .svg or .pdf)")
    add_energy_option(group)
    add_monitor_options(parser)
    add_json_option(parser)


def _parse_integers(text: str) -> list[int]:
    """Return the integers in a comma-separated list."""
    try:
        return [int(item) for item in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of integers, such as 2,3") from None


def run(args: Namespace) -> None:
    """Run the transform that ``args`` describe, write its outputs and print its summary."""
    import numpy as np

    from godsont.sim.api.fft_request import FftRequest
    from godsont.sim.chip import Chip
    from godsont.sim.monitors.writer import defer_writes

    config, energy_table = load_config(args), load_energy_table(args)
    output_path = args.out and validate_output_path(args.out, ".npy", source=args.input)
    plot_path = args.plot and validate_output_path(args.plot, *PLOT_SUFFIXES)
    monitors = create_monitors(args, config)
    file = args.file = open_from_arguments(args)
    request = FftRequest(**{entry.name: getattr(args, entry.name) for entry in fields(FftRequest)})
    transform = request.prepare(config)
    samples, name = request.read_samples(), request.describe()

    title = f"{file.name if file else 'Test signal'}: {name}"
    with defer_writes(monitors, title) as drawings:
        result = transform.run(samples, Chip(config, monitors=monitors, check_races=False))
        rate = file.rate if file else args.rate
        frequency = file.get_center_frequency(args.start) if file else None
        is_real = np.isrealobj(samples)
        draw = partial(_draw_result, request, result.output, rate, frequency, is_real)
        drawings["Samples" if args.inverse else "Spectrum"] = draw

    if output_path:
        with open_binary_output(output_path) as stream:
            np.save(stream, result.output)
    if plot_path:
        from godsont.sim.pages.figure import open_figure

        with open_figure(plot_path) as figure:
            draw(figure.subplots(subplot_kw={"title": title}))
    figures = {**result.figures(), "input_samples": file.length if file else request.sample_count}
    energy = result.report.energy(energy_table)
    print_result(
        args,
        figures | energy.figures(),
        _format_summary(result, name, request.describe_input(), energy),
    )


def _draw_result(
    request: FftRequest,
    output: Any,
    rate: float | None,
    center_frequency: float | None,
    real: bool,
    axes: Any,
) -> None:
    """Draw ``output`` on ``axes`` as an image, samples, a spectrum or a spectrogram."""
    import numpy as np

    from godsont.sim.reporting import plots

    problem, size = request.problem, request.problem.length
    rows = np.moveaxis(output, problem.axes[-1], -1).reshape(-1, output.shape[problem.axes[-1]])
    if len(problem.axes) > 1:  # The first plane, with the zero frequency in the middle if complex.
        plane = np.moveaxis(output, problem.axes[-2:], (-2, -1))[(0,) * (output.ndim - 2)]
        plots.draw_image(axes, plane, centred=not (request.inverse or request.real))
    elif request.inverse:
        plots.draw_samples(axes, rows.reshape(-1))
    elif len(rows) == 1:
        plots.draw_spectrum(
            axes,
            rows[0],
            size=size,
            rate=rate,
            real=real,
            center_frequency=center_frequency,
        )
    else:
        spectra = rows[:, : size // 2 + 1] if real else rows
        plots.draw_spectrogram(
            axes,
            spectra,
            size=size,
            hop=request.hop or size,
            start=request.start,
            rate=rate,
            center_frequency=center_frequency,
        )


def _format_summary(result: FftResult, name: str, input_description: str, energy: Energy) -> str:
    """Return the text that reports ``result``, the transform ``name`` of the input."""
    from godsont.sim.cli.summary import describe_chip, describe_time, format_table
    from godsont.sim.runtime.statistics import describe_energy

    rows = [("input", input_description), *result.summarize(), describe_energy(energy)]
    chip = describe_chip(result.report)
    title = f"{name} on {result.plan.cores} cores of the {chip}"
    return "\n".join((title, format_table(rows), describe_time(result.report)))
