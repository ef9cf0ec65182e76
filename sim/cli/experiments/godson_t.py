"""The Godson-T paper: the Six-Step FFT with DTAs against D-caches alone, on 1 to 64 cores."""

from argparse import ArgumentParser, Namespace

from godsont.sim.cli.experiments import add_experiment_options, measure_points, publish


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options that all experiments share to ``parser``."""
    add_experiment_options(parser)


def run(args: Namespace) -> None:
    """Measure the Godson-T experiment and write its report to ``args.out``."""
    from godsont.sim.experiments.godson_t import Results, build_report, list_points

    results = Results(measure_points(args, list_points(quick=args.quick)))
    publish(args, build_report(results, args.out))
