"""Run an example on the Imagine stream processor.

records is the paper's example 1, fft its example 2 or the tuned FFT, and particles a kernel with a
divide and a square root. Every run checks its results.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from godsont.sim.cli.options import add_json_option, print_result
from godsont.sim.util.files import PLOT_SUFFIXES, validate_output_path

_CYCLE_LABELS = {
    "kernel_cycles": "kernels",
    "microcode_load_cycles": "microcode from SRF",
    "microcode_send_cycles": "microcode from host",
    "host_in_cycles": "data from host",
    "host_out_cycles": "data to host",
    "memory_cycles": "loads and stores",
    "cycles": "whole run",
}
_TRAFFIC_LABELS = {
    "lrf_words": "local registers",
    "srf_words": "SRF",
    "memory_words": "DRAM",
    "host_words": "host link",
}


def add_arguments(parser: ArgumentParser) -> None:
    """Add the example's name and its processor, scheduling and output options to ``parser``."""
    add = parser.add_argument
    add("example", choices=("records", "fft", "particles"))
    add(
        "--organisation",
        metavar="IN/OUT|best|tuned",
        help="input and output streams, such as 6/2 (default: tuned where it applies, else best)",
    )
    add("--segments", type=int, default=1, metavar="T", help="split each stream into T segments")
    add(
        "--goal",
        choices=("kernel", "total"),
        default="kernel",
        help="what best minimizes; total includes start-ups and microcode (default: kernel)",
    )
    add("--size", type=int, metavar="N", help="records or points")
    add("--compress", action="store_true", help="compress the radix-2 FFT's twiddles")
    add("--no-pipeline", action="store_true", help="disable software pipelining")
    add("--memory", action="store_true", help="keep the data in DRAM, not on the host")
    add(
        "--set",
        action="append",
        default=[],
        dest="settings",
        metavar="KEY=VALUE",
        help="change one field of the processor; may be repeated",
    )
    add("--plot", type=Path, metavar="FILE.png", help="plot engine and unit utilization")
    add("--listing", action="store_true", help="also print the microcode")
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Run ``args.example`` on the stream processor, print its figures and optionally plot them."""
    from godsont.hdl.stream.config import StreamConfig
    from godsont.sim.stream.examples import Example

    config = StreamConfig().with_settings(args.settings)
    plot = args.plot and validate_output_path(args.plot, *PLOT_SUFFIXES)
    options = {
        name: getattr(args, name) for name in ("size", "segments", "compress", "memory", "goal")
    }
    example = Example(args.example, args.organisation, pipeline=not args.no_pipeline, **options)
    report, figures = example.run(config)
    title = f"{args.example} of {figures['size']:,}, organised as {figures['organisation']}"
    if plot:
        from godsont.sim.pages.figure import open_figure
        from godsont.sim.stream.charts import draw_run

        with open_figure(plot, 9, 7.5) as figure:
            draw_run(figure, report, title)
    text = f"{title}\n{_format_summary(figures)}"
    if args.listing:
        figures["listing"] = "\n\n".join(code.listing() for code in report.program.microcodes)
        text = f"{figures['listing']}\n\n{text}"
    print_result(args, figures, text)


def _format_summary(figures: dict[str, Any]) -> str:
    """Return the error, cycle counts and traffic in ``figures`` as text tables."""
    from godsont.sim.cli.summary import format_table

    def format_counts(labels: dict[str, str]) -> str:
        """Return a table of the nonzero figures whose keys are in ``labels``."""
        return format_table(
            (label, f"{figures[key]:>10,}") for key, label in labels.items() if figures.get(key)
        )

    error = figures["rel_error"]
    code_labels = {"vliw_instructions": "VLIW instructions", "trip_cycles": "cycles per iteration"}
    return "\n".join(
        [
            format_table([("result", f"relative error {error:.2g}" if error else "exact")]),
            format_counts(code_labels | {"twiddle_elements": "twiddles loaded"}),
            f"Cycles (the engines overlap)\n{format_counts(_CYCLE_LABELS)}",
            f"Words transferred\n{format_counts(_TRAFFIC_LABELS)}",
        ]
    )
