"""Chikada's parallel worlds: FFTs on uncached DRAM, and a correlator's short-term buffer."""

from argparse import ArgumentParser, Namespace

from godsont.sim.cli.experiments import add_experiment_options, measure_points, publish


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options that all experiments share to ``parser``."""
    add_experiment_options(parser)


def run(args: Namespace) -> None:
    """Measure the parallel-worlds experiment and write its report to ``args.out``."""
    from godsont.sim.experiments.parallel_worlds import measure, report

    scale = measure.QUICK if args.quick else measure.FULL_SCALE
    rows = measure_points(args, measure.list_points(scale))
    publish(args, report.build_report(rows, scale, args.out))
