"""Measure the RTL network alone, under synthetic traffic or a packet log.

Without --load or --trace, it sweeps the load, finds the knee and draws the curve.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.sim.cli.options import add_chip_options, add_json_option, load_config, print_result
from godsont.sim.util.files import PLOT_SUFFIXES, validate_output_path

_LOAD_UNIT = "packets per core per cycle"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options of ``godsont noc`` to ``parser``."""
    group = parser.add_argument_group("traffic")
    group.add_argument(
        "--traffic",
        choices=("uniform", "transpose", "bitcomp", "hotspot"),
        help="the destination pattern (default: uniform)",
    )
    group.add_argument("--load", type=float, metavar="L", help=f"{_LOAD_UNIT}, up to 1")
    group.add_argument(
        "--seed", type=int, metavar="N", help="the traffic's random seed (default: 1)"
    )
    group.add_argument("--trace", metavar="FILE.csv", help="replay a log that --packets wrote")
    add_chip_options(parser)
    parser.add_argument(
        "--plot",
        metavar="FILE.png",
        help=".png, .svg or .pdf (default for a sweep without --json: build/noc-TRAFFIC.png)",
    )
    add_json_option(parser)


def run(args: Namespace) -> None:
    """Replay a trace, measure one load or sweep the load, as ``args`` selects."""
    config = load_config(args)
    plot = validate_output_path(args.plot, *PLOT_SUFFIXES) if args.plot else None
    if args.trace is not None:
        if (args.traffic, args.load, args.seed) != (None, None, None):
            raise UsageError("--trace gives the traffic; omit --traffic, --load and --seed")
        _run_replay(args, config, plot)
        return
    args.traffic = args.traffic or "uniform"
    if args.seed is None:
        args.seed = 1
    title = f"{args.traffic.capitalize()} traffic on the {config.describe_network()}"
    if args.load is None:
        _run_load_sweep(args, config, plot, title)
    elif plot:
        raise UsageError("--plot needs a load sweep, but --load selects one load; omit one of them")
    else:
        _run_single_load(args, config, title)


def _run_single_load(args: Namespace, config: ChipConfig, title: str) -> None:
    """Measure the network at ``args.load`` and print the result."""
    from godsont.sim.cli.summary import format_table
    from godsont.sim.noc import measure_load

    point = measure_load(config, traffic=args.traffic, load=args.load, seed=args.seed)
    latency = f"{point.latency:,.1f} cycles (longest {point.longest_latency:,})"
    if point.saturated:
        latency = f"saturated: {point.latency:,.0f} cycles when the run stopped, and growing"
    rows = [
        ("offered", f"{point.load:g} {_LOAD_UNIT}"),
        ("accepted", f"{point.accepted:.4g}"),
        ("mean latency", latency),
        ("packets timed", f"{point.packets:,} in a run of {point.cycles:,} cycles"),
    ]
    print_result(args, point.figures(), f"{title}\n{format_table(rows)}")


def _run_load_sweep(args: Namespace, config: ChipConfig, plot: Path | None, title: str) -> None:
    """Measure the latency-throughput curve, print it and plot it."""
    from godsont.sim.noc import sweep_load

    curve = sweep_load(config, traffic=args.traffic, seed=args.seed)
    lines = [title, f"{'offered':>10}{'accepted':>10}{'latency':>11}"]
    for point in curve.points:
        latency = "saturated" if point.saturated else f"{point.latency:,.1f}"
        lines.append(f"{point.load:>10.3g}{point.accepted:>10.3g}{latency:>11}")
    lines.append(
        f"Zero-load latency {curve.zero_load_latency:,.1f} cycles; "
        f"knee at {curve.knee.load:g} {_LOAD_UNIT}"
    )
    if plot or not args.json:
        from godsont.sim.noc.plots import plot_curve

        plot = plot or _prepare_default_plot_path(args.traffic)
        plot_curve(plot, curve, title)
        lines.append(f"Plot: {plot}")
    print_result(args, curve.figures(), "\n".join(lines))


def _prepare_default_plot_path(traffic: str) -> Path:
    """Create the directory ``build`` and return the default plot path in it."""
    try:
        Path("build").mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot create build/: {error.strerror}; use --plot") from None
    return Path("build", f"noc-{traffic}.png")


def _run_replay(args: Namespace, config: ChipConfig, plot: Path | None) -> None:
    """Replay the packet log ``args.trace``, print the result, and plot it if ``plot`` is set."""
    from godsont.sim.cli.summary import format_table
    from godsont.sim.noc import replay_trace

    replay = replay_trace(args.trace, config)
    figures = replay.figures()
    title = f"{Path(args.trace).name} on the {config.describe_network()}"
    rows = [
        ("packets", f"{figures['packets']:,} in {figures['cycles']:,} cycles"),
        ("accepted", f"{figures['accepted']:.4g} {_LOAD_UNIT}"),
        ("mean latency", f"{figures['latency']:,.1f} cycles"),
        ("longest latency", f"{figures['longest_latency']:,} cycles"),
    ]
    if figures["logged_latency"] is not None:
        rows.append(("mean in the log", f"{figures['logged_latency']:,.1f} cycles"))
    if plot:
        from godsont.sim.noc.plots import plot_replay

        plot_replay(plot, replay, title)
    print_result(args, figures, f"{title}\n{format_table(rows)}")
