"""Export a block as Verilog files, a file list and a C header."""

import re
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.hdl.netlist import BlockKind
from godsont.sim.build.emit import MODULE_PREFIX
from godsont.sim.export.catalog import ResolvedBlock, resolve_block
from godsont.sim.export.modules import (
    ModuleSource,
    RamSize,
    generate_kind_source,
    generate_ram_source,
)
from godsont.sim.export.output_directory import validate_output_directory, write_generated_files
from godsont.sim.export.registers import generate_c_header
from godsont.sim.export.structure import ModuleHeader, generate_top_module
from godsont.sim.util.progress import open_status_line

HEADER_FILE = f"{MODULE_PREFIX}registers.h"


@dataclass(frozen=True)
class Export:
    """The result of :func:`export`.

    ``rams`` counts the instances of each size. ``kept`` names the user's RAM files, which were not
    overwritten.
    """

    top: ModuleHeader
    directory: Path
    files: list[str]
    rams: dict[RamSize, int]
    kept: list[str]

    @property
    def file_list(self) -> Path:
        """The path of the ``.f`` file that lists the Verilog files."""
        return self.directory / f"{self.top.module}.f"

    def figures(self) -> dict[str, Any]:
        """Return the object that ``godsont verilog --json`` prints."""
        return {
            "top": self.top.module,
            "file_list": str(self.file_list),
            "files": self.files,
            "kept": self.kept,
            "rams": {size.module: count for size, count in self.rams.items()},
        }


def export(block: str, config: Any, directory: str | PathLike[str], **options: Any) -> Export:
    """Write the Verilog of ``block``, its file list and the C header of the registers.

    Args:
        block: A block name, such as ``router`` or ``chip``.
        config: A ``ChipConfig``, or an instance of the block's config class.
        directory: The output directory, which is created if it is missing.
        **options: Block options: ``bus`` for ``dta``, ``payload_bits`` for ``noc``.

    Returns:
        The top module's ports, the file names and the RAM sizes.

    Raises:
        UsageError: The block or an option is invalid, a user's file would be overwritten, or a file
            cannot be written. No file is replaced.
        WrongResultError: The block has a combinational loop.
    """
    directory = validate_output_directory(Path(directory))
    resolved = resolve_block(block, config, **options)
    sources = generate_kind_sources(resolved)
    rams = count_rams(resolved, sources)
    modules = [*map(generate_ram_source, rams), *sources.values()]
    if resolved.netlist:
        headers = {kind: source.header for kind, source in sources.items()}
        modules.append(
            ModuleSource(
                *generate_top_module(resolved.netlist, MODULE_PREFIX + resolved.name, headers)
            )
        )
    _check_unique_module_names(modules)

    top = modules[-1].header
    files = {f"{source.header.module}.v": source.text for source in modules}
    files[f"{top.module}.f"] = "".join(f"{name}\n" for name in files)
    if isinstance(resolved.config, ChipConfig):
        files[HEADER_FILE] = generate_c_header(resolved.config)
    kept = write_generated_files(
        directory, files, overridable={f"{size.module}.v" for size in rams}
    )
    return Export(top, directory, list(files), rams, kept)


def generate_kind_sources(resolved: ResolvedBlock) -> dict[BlockKind, ModuleSource]:
    """Return the Verilog of each block kind in ``resolved``, showing progress."""
    sources = {}
    with open_status_line() as show:
        for kind in resolved.kinds:
            show(f"Elaborating the {kind.name}")
            sources[kind] = generate_kind_source(kind, resolved.config)
    return sources


def count_rams(
    resolved: ResolvedBlock, sources: dict[BlockKind, ModuleSource]
) -> dict[RamSize, int]:
    """Return the number of RAM instances of each size in ``resolved``."""
    return Counter(
        size for kind, source in sources.items() for size in source.rams * resolved.kinds[kind]
    )


def _check_unique_module_names(modules: list[ModuleSource]) -> None:
    """Raise ``UsageError`` if two modules in ``modules`` have the same name."""
    text = "".join(source.text for source in modules)
    name, count = Counter(re.findall(r"^module (\w+)", text, re.MULTILINE)).most_common(1)[0]
    if count > 1:
        raise UsageError(f"two different modules would be named {name}; rename a submodule")
