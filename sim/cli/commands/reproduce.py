"""Measure a paper's results on the RTL, and write CSV, plots and an HTML report."""

from argparse import ArgumentParser, Namespace

from godsont.sim.cli import add_subcommands


def add_arguments(parser: ArgumentParser) -> None:
    """Add one subcommand per experiment to ``parser``."""
    add_subcommands(parser, "godsont.sim.cli.experiments", "experiment")


def run(args: Namespace) -> None:
    """Run the experiment that ``args`` selects."""
    args.experiment(args)
