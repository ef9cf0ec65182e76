"""Mesh against hypercube and optical against electrical links, in formulas and in RTL."""

from argparse import ArgumentParser, Namespace

from godsont.sim.cli.experiments import add_experiment_options, measure_points, publish


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options that all experiments share to ``parser``."""
    add_experiment_options(parser)


def run(args: Namespace) -> None:
    """Measure the interconnects, compare with the model and write the report to ``args.out``."""
    from godsont.sim.experiments.interconnect import measure, report
    from godsont.sim.experiments.interconnect.comparison import compare_with_model
    from godsont.sim.experiments.interconnect.formulas import add_formulas
    from godsont.sim.pages import Page

    scale = measure.QUICK if args.quick else measure.FULL
    rows = measure_points(args, measure.list_points(scale))
    comparisons = compare_with_model(rows, scale)

    page = Page("Interconnects for a parallel FFT")
    page.paragraph(
        "Li, Qiao and Ji (Acta Optica Sinica 30(2), 2010) compare interconnects by formula. This "
        "report evaluates their formulas, then tests them on the RTL. A link has 2, 4 or 8 "
        "channels, optical at 6.25 Gb/s or electrical at 1 Gb/s; an on-chip link carries a packet "
        "per cycle."
    )
    example = add_formulas(page, args.out)
    report.add_constants(page, rows, scale)
    report.add_speedups(page, comparisons, scale, args.out)
    report.add_causes(page, rows, comparisons, scale)
    report.add_schemes(page, rows, scale, args.out)
    publish(
        args,
        page,
        {"example": example, "chips": [comparison.figures() for comparison in comparisons]},
    )
