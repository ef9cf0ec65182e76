"""The area, cells, memories and logic depth of a block."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

from godsont.sim.build.toolchain import find_tool
from godsont.sim.export.catalog import resolve_block
from godsont.sim.export.modules import RamSize, generate_ram_source
from godsont.sim.export.verilog import count_rams, generate_kind_sources
from godsont.sim.export.yosys import Liberty, MappingResult, map_to_gates
from godsont.sim.util.processes import open_tool_pool
from godsont.sim.util.progress import open_status_line

GENERIC_UNIT = "NAND2 equivalents"


class Part(NamedTuple):
    """One block kind of a synthesized design. ``gates`` describes a single instance."""

    instances: int
    gates: MappingResult


@dataclass(frozen=True)
class Synthesis:
    """The result of :func:`synthesize`.

    ``area`` excludes the SRAMs, which ``memory_bits`` counts. Both exclude DRAM.
    """

    block: str
    area_unit: str
    parts: dict[str, Part]
    rams: dict[RamSize, int]

    @property
    def area(self) -> float:
        """The area of all logic and flip-flops, in ``area_unit``."""
        return round(sum(count * gates.area for count, gates in self.parts.values()), 6)

    @property
    def memory_bits(self) -> int:
        """The total size of the on-chip RAMs."""
        return sum(count * size.rows * size.bits for size, count in self.rams.items())

    @property
    def cells(self) -> Counter[str]:
        """The number of cells of each type, over all instances."""
        total: Counter[str] = Counter()
        for count, gates in self.parts.values():
            total.update({cell: count * cell_count for cell, cell_count in gates.cells.items()})
        return total

    def figures(self) -> dict[str, Any]:
        """Return the object that ``godsont synth --json`` prints."""
        parts = self.parts.values()
        return {
            "block": self.block,
            "area": self.area,
            "area_unit": self.area_unit,
            "memory_bits": self.memory_bits,
            "cells": self.cells.total(),
            "flip_flops": sum(count * gates.flip_flops for count, gates in parts),
            "logic_depth": max(gates.depth for _, gates in parts),
            "cells_by_type": dict(self.cells.most_common()),
            "rams": [
                {"rows": size.rows, "bits": size.bits, "ports": size.ports, "instances": count}
                for size, count in self.rams.items()
            ],
            "inferred_memories": [
                {**memory._asdict(), "name": f"{kind}.{memory.name}", "instances": count}
                for kind, (count, gates) in self.parts.items()
                for memory in gates.memories
            ],
            "parts": {
                kind: {"instances": count, "area": gates.area, "logic_depth": gates.depth}
                for kind, (count, gates) in self.parts.items()
            },
        }


def synthesize(
    block: str, config: Any, liberty: str | PathLike[str] | None = None, **options: Any
) -> Synthesis:
    """Synthesize each kind in ``block`` once with Yosys, and scale by its instance count.

    Args:
        block: A block name, such as ``router`` or ``chip``.
        config: A ``ChipConfig``, or an instance of the block's config class.
        liberty: A Liberty file to map to. Without it, area is in NAND2 equivalents.
        **options: Block options: ``bus`` for ``dta``, ``payload_bits`` for ``noc``.

    Returns:
        The area, cell counts, memories and logic depth.

    Raises:
        UsageError: The block, an option or the Liberty file is invalid.
        WrongResultError: The block has a latch or a combinational loop.
    """
    library = None if liberty is None else Liberty.load(liberty)
    resolved = resolve_block(block, config, **options)
    sources = generate_kind_sources(resolved)
    find_tool("yosys")  # Print any installation notice before the status line.
    parts = {}
    with open_status_line() as show, open_tool_pool() as pool:
        jobs = {
            kind: pool.submit(
                map_to_gates,
                source.header.module,
                source.text,
                "".join(generate_ram_source(size).text for size in sorted(set(source.rams))),
                library,
            )
            for kind, source in sources.items()
        }
        for index, (kind, job) in enumerate(jobs.items()):
            show(f"Synthesizing the {kind.name} ({index + 1} of {len(jobs)}); later runs reuse it")
            parts[kind.name] = Part(resolved.kinds[kind], job.result())
    unit = f"units of {library.path.name}" if library else GENERIC_UNIT
    rams = {
        size: count for size, count in count_rams(resolved, sources).items() if not size.off_chip
    }
    return Synthesis(resolved.name, unit, parts, rams)
