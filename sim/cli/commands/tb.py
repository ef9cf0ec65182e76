"""Run the cocotb benches on the emitted Verilog."""

import secrets
from argparse import ArgumentParser, Namespace
from pathlib import Path

from godsont.errors import UsageError, WrongResultError
from godsont.sim.cli.options import add_chip_options, load_config
from godsont.sim.util.files import create_output_directory, validate_output_path

SIMULATOR_NAMES = ("icarus", "verilator")
WAVES_DIRECTORY = Path("build/waves")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options that select the benches, simulator, seed, outputs and chip to ``parser``."""
    parser.add_argument(
        "blocks", nargs="*", metavar="BLOCK", help="such as dta, router or chip (default: all)"
    )
    parser.add_argument("--sim", choices=SIMULATOR_NAMES, help="default: both")
    parser.add_argument("--seed", type=int, metavar="N", help="default: a new one, printed")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="run the scenarios whose names contain TEXT"
    )
    parser.add_argument("--slow", action="store_true", help="also run the slow variants")
    parser.add_argument("--log", action="store_true", help="print the simulator's output")
    parser.add_argument(
        "--waves", action="store_true", help=f"write FSTs and views to {WAVES_DIRECTORY}/"
    )
    add_chip_options(parser, default="tiny")


def run(args: Namespace) -> None:
    """Run the benches of ``args.blocks`` on each selected simulator and print their results."""
    import re

    from godsont.sim.testbench.launcher import iter_targets, list_bench_names, run_bench
    from godsont.sim.util.progress import open_status_line
    from godsont.sim.waves.view import open_in_gtkwave, write_view

    chip = load_config(args)
    seed = secrets.randbelow(1_000_000) if args.seed is None else args.seed
    runs = [
        (target, simulator)
        for block in args.blocks or list_bench_names()
        for target in iter_targets(block, chip)
        if args.slow or not target.slow
        for simulator in ([args.sim] if args.sim else SIMULATOR_NAMES)
    ]
    print(f"seed {seed}", flush=True)
    passed_count, failed_targets = 0, []
    views, failed_views = [], []
    for target, simulator in runs:
        waves = _prepare_waves_path(f"{target.name}-{simulator}.fst") if args.waves else None
        with open_status_line() as show:
            show(f"Running {target.name} on {simulator}")
            result = run_bench(target, simulator, seed, waves=waves, only=re.escape(args.only))
        if args.log:
            print(result.log)
        summary = f"{len(result.passed)} passed"
        if result.failures:
            summary += f", {len(result.failures)} FAILED"
            failed_targets.append(target.name)
        print(f"{target.name:<20} {simulator:<10} {summary}", flush=True)
        for name, message in result.failures.items():
            print(f"  {name}: {message}", flush=True)
        if waves and (result.passed or result.failures):
            view = write_view(waves)
            views.append(view)
            if result.failures:
                failed_views.append(view)
            print(f"  waves: {view}")
        passed_count += len(result.passed)
    if views:  # Open the first run that failed, or else the first run.
        open_in_gtkwave((failed_views or views)[0])
    if failed_targets:
        raise WrongResultError(
            f"{', '.join(dict.fromkeys(failed_targets))} failed; --seed {seed} repeats this run, "
            "and --log or --waves shows more"
        )
    if not passed_count:
        raise UsageError(f"no scenario's name contains {args.only!r}; --log lists those that run")


def _prepare_waves_path(name: str) -> Path:
    """Create the waves directory and return the path of ``name``, checked to be writable."""
    create_output_directory(WAVES_DIRECTORY)
    path = validate_output_path(WAVES_DIRECTORY / name)
    validate_output_path(path.with_suffix(".gtkw"))
    return path
