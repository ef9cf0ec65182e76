"""Synthesize a block with Yosys: area, cells, memories and logic depth.

It fails on a latch or a combinational loop.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import Any

from godsont.sim.cli.commands.verilog import add_block_options, parse_block_arguments
from godsont.sim.cli.options import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the block options and ``--liberty`` to ``parser``."""
    add_block_options(parser)
    parser.add_argument(
        "--liberty",
        metavar="FILE",
        help="map to these cells, and give area in their units (default: NAND2 equivalents)",
    )


def run(args: Namespace) -> None:
    """Synthesize ``args.block`` and print its figures."""
    from godsont.sim.export.synth import synthesize

    config, block_options = parse_block_arguments(args)
    figures = synthesize(args.block, config, args.liberty, **block_options).figures()
    print_result(args, figures, _format_summary(figures))


def _format_summary(figures: dict[str, Any]) -> str:
    """Return the totals, parts, cells and memories in ``figures`` as text tables."""
    from godsont.sim.cli.summary import format_table

    totals = [
        ("area", f"{figures['area']:,.0f} {figures['area_unit']}, without RAMs"),
        ("RAM bits", f"{figures['memory_bits']:,}"),
        ("cells", f"{figures['cells']:,}, of which {figures['flip_flops']:,} are flip-flops"),
        ("logic depth", f"{figures['logic_depth']} gates"),
    ]
    inferred: Counter[str] = Counter()
    for memory in figures["inferred_memories"]:
        inferred["{rows} x {bits} bits".format(**memory)] += memory["instances"]
    parts = [
        (kind, "{instances:>6} x {area:>10,.0f}   depth {logic_depth}".format(**part))
        for kind, part in figures["parts"].items()
    ]
    sections = {
        f"{figures['block']}: no latch, no combinational loop": totals,
        "Parts (instances x area)": parts if len(parts) > 1 else [],
        "Cells": [(cell, f"{count:>10,}") for cell, count in figures["cells_by_type"].items()],
        "RAMs": [
            ("{rows} x {bits} bits".format(**ram), "{instances:>10,}  {ports}-port".format(**ram))
            for ram in figures["rams"]
        ],
        "Inferred memories, built of flip-flops": [
            (size, f"{count:>10,}") for size, count in inferred.items()
        ],
    }
    return "\n".join(f"{title}\n{format_table(rows)}" for title, rows in sections.items() if rows)
