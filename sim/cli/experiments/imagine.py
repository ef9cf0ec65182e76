"""Stream partition and stream compression on the Imagine stream processor's RTL."""

from argparse import ArgumentParser, Namespace

from godsont.sim.cli.experiments import add_experiment_options, measure_points, publish


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options that all experiments share to ``parser``."""
    add_experiment_options(parser)


def run(args: Namespace) -> None:
    """Measure the Imagine experiment and write its report to ``args.out``."""
    from godsont.hdl.stream.config import StreamConfig
    from godsont.sim.experiments.imagine import measure, report
    from godsont.sim.pages import Page

    config = StreamConfig()
    rows = {
        row["run"]: row for row in measure_points(args, measure.list_points(config, args.quick))
    }
    page = Page("Organising streams on Imagine")
    page.paragraph(
        "Yang, Zeng, Deng and Tang (2008) give a kernel more streams, and send it fewer twiddles. "
        "They measured on Stanford's simulator; every figure here comes from our RTL, and every "
        "run's results are checked."
    )
    report.add_partition(page, rows, config, args.out)
    report.add_compression(page, rows, config, args.out)
    report.add_organisation_search(page, rows)
    report.add_strips(page, rows, config, args.out)
    publish(args, page)
