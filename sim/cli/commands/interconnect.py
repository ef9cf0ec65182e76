"""Compute a parallel FFT's speed-up on a mesh or a hypercube from an analytical model.

The model and the defaults are those of Li, Qiao and Ji (2010). Nothing is simulated:
`godsont reproduce interconnect` compares the model with the RTL.
"""

from argparse import ArgumentParser, Namespace

from godsont.sim.cli.options import add_json_option, print_result
from godsont.sim.experiments.interconnect import model


def add_arguments(parser: ArgumentParser) -> None:
    """Add the parameters of the analytical model and ``--json`` to ``parser``."""
    parser.add_argument(
        "--topology", choices=model.TOPOLOGIES, default="mesh", help="default: mesh"
    )
    for flag, metavar, default, help_text in (
        ("--processors", "P", model.PROCESSORS, "a power of two"),
        ("--size", "N", model.SIZE, "points, a power of two"),
        ("--channels", "C", model.CHANNELS[-1], "channels per link"),
        ("--gbps", "R", model.GBPS["electrical"], "Gb/s per channel; optical links have 6.25"),
        ("--word-bits", "B", model.WORD_BITS, "bits sent per point"),
        ("--compute-ns", "T", model.COMPUTE_NS, "t_c, the compute time per point and round"),
        ("--overhead-ns", "T", model.OVERHEAD_NS, "t_e, the overhead of one exchange"),
    ):
        help_text += f" (default: {default:g})"
        parser.add_argument(
            flag, type=type(default), default=default, metavar=metavar, help=help_text
        )
    parser.add_argument(
        "--rounded",
        action="store_true",
        help="count sqrt(P) hops per side of the mesh, as equation 4 does, not sqrt(P) - 1",
    )
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Evaluate the analytical model with the parameters in ``args`` and print its figures."""
    result = model.Model(
        topology=args.topology,
        processors=args.processors,
        size=args.size,
        t_c=args.compute_ns,
        t_e=args.overhead_ns,
        t_w=model.compute_word_time(args.channels, args.gbps, args.word_bits),
        rounded=args.rounded,
    )
    link = {name: getattr(args, name) for name in ("channels", "gbps", "word_bits")}
    print_result(args, result.figures() | link, "" if args.json else _format_summary(args, result))


def _format_summary(args: Namespace, result: model.Model) -> str:
    """Return the model's inputs and results as a text table."""
    from godsont.sim.cli.summary import format_table

    rows = [
        ("link", f"{args.channels} x {args.gbps:g} Gb/s"),
        ("t_c, t_e, t_w", f"{result.t_c:g}, {result.t_e:g} and {result.t_w:.4g} ns"),
        ("serial time", f"{result.serial_time:,.0f} ns"),
        ("parallel time", f"{result.parallel_time:,.0f} ns"),
        ("of which exchange", f"{result.exchange_time:,.0f} ns"),
        ("speed-up", f"{result.speedup:,.1f}"),
        ("efficiency", f"{result.efficiency:.3f}"),
    ]
    title = f"{args.size:,}-point FFT on a {args.topology} of {args.processors:,} processors"
    return f"{title}, by formula\n{format_table(rows)}"
