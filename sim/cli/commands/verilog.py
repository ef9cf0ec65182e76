"""Write a block, the network or the whole chip as standalone Verilog.

The output directory also gets a file list and a C header of the registers.
"""

from argparse import ArgumentParser, Namespace
from copy import copy
from typing import Any

from godsont.sim.cli import options


def add_block_options(parser: ArgumentParser) -> None:
    """Add the block name and the options that ``verilog`` and ``synth`` share."""
    parser.add_argument(
        "block",
        metavar="BLOCK",
        help="chip, noc, router, dta, core, fpu, spm, bank, ...; an unknown name lists them all",
    )
    parser.add_argument(
        "--bus", choices=("native", "axi"), help="the dta's ports (default: native)"
    )
    parser.add_argument(
        "--payload-bits", type=int, metavar="N", help="the noc's data width (default: 128)"
    )
    options.add_chip_options(parser)
    options.add_json_option(parser)


def parse_block_arguments(args: Namespace) -> tuple[Any, dict[str, Any]]:
    """Return the block's config, with ``--set`` applied, and the block options in ``args``."""
    from godsont.sim.export.catalog import collect_registered_blocks

    block_options = {"bus": args.bus, "payload_bits": args.payload_bits}
    block_options = {name: value for name, value in block_options.items() if value is not None}
    block = collect_registered_blocks().get(args.block)
    if not block or not block.configure:
        return options.load_config(args), block_options
    args_without_settings = copy(args)
    args_without_settings.settings = []
    return block.configure(options.load_config(args_without_settings)).with_settings(
        args.settings
    ), block_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the block options and ``--out`` to ``parser``."""
    add_block_options(parser)
    parser.add_argument(
        "--out",
        default="build/verilog",
        metavar="DIR",
        help="the output directory (default: build/verilog)",
    )


def run(args: Namespace) -> None:
    """Export ``args.block`` as Verilog to the directory ``args.out`` and list the files."""
    from godsont.sim.export.verilog import export

    config, block_options = parse_block_arguments(args)
    result = export(args.block, config, args.out, **block_options)
    annotations = {f"{size.module}.v": f"RAM, used {count}x" for size, count in result.rams.items()}
    annotations |= dict.fromkeys(result.kept, "user-defined RAM, not overwritten")
    annotations |= {f"{result.top.module}.v": "top module", result.file_list.name: "file list"}
    lines = [f"  {name:<44}{annotations.get(name, '')}".rstrip() for name in result.files]
    title = f"Wrote {result.top.module} in {result.directory}"
    options.print_result(args, result.figures(), "\n".join((title, *lines)))
