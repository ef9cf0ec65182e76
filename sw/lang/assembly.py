"""The compiler's output: bundles on physical registers, with debug information and a listing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from godsont.sw.lang.allocator import allocate_registers, compute_live_ranges
from godsont.sw.lang.debug_info import MemoryAccess, Probe, SourceLocation
from godsont.sw.lang.layout import BasicBlock, LoopReport
from godsont.sw.lang.lowering import LoweredProgram
from godsont.sw.lang.machine import (
    BRANCH_EQUAL,
    BRANCH_LESS,
    BRANCH_NOT_EQUAL,
    JUMP,
    Instruction,
    Machine,
    Register,
)
from godsont.sw.lang.operations import ProbeOperation

_BRANCHES = (BRANCH_EQUAL, BRANCH_NOT_EQUAL, BRANCH_LESS, JUMP)


class Slot(NamedTuple):
    """An instruction on physical registers. A branch's immediate is relative to its bundle."""

    unit: str
    name: str
    results: tuple[int, ...]
    operands: tuple[int, ...]
    immediate: int | None


class SlotInfo(NamedTuple):
    """The debug information of a slot."""

    source: SourceLocation
    access: MemoryAccess | None
    probe: Probe | None


@dataclass(frozen=True, eq=False)
class Assembly:
    """A compiled kernel, before a target encodes it."""

    name: str
    bundles: list[list[Slot]]
    debug_info: list[list[SlotInfo]]
    """An entry for each slot of ``bundles``."""
    parameters: tuple[int | None, ...]
    """The register of each parameter; None for one that the kernel never reads."""
    results: tuple[int, ...]
    registers: dict[str, int]
    """The number of registers used in each file."""
    loops: tuple[LoopReport, ...]
    block_titles: dict[int, str]
    """The title of each block that has one, by its first bundle."""

    def format_listing(self, format_slot: Callable[[Slot], str]) -> str:
        """Return one line per bundle: its index, its slots and their source lines and arrays."""
        usage = ", ".join(f"{count} {file}" for file, count in self.registers.items())
        lines = [f"{self.name}: {len(self.bundles)} bundles; registers: {usage}"]
        texts = [[format_slot(slot) for slot in bundle] for bundle in self.bundles]
        slot_width = max(len(text) for bundle in texts for text in bundle)
        rows = [" | ".join(text.ljust(slot_width) for text in bundle) for bundle in texts]
        row_width = max(map(len, rows))
        for index, (row, infos) in enumerate(zip(rows, self.debug_info, strict=True)):
            if index in self.block_titles:
                lines.append(f"; {self.block_titles[index]}")
            if infos:
                origins = ", ".join(dict.fromkeys(map(_format_origin, infos)))
                lines.append(f"{index:5}  {row.ljust(row_width)}  # {origins}")
            else:
                lines.append(f"{index:5}  -")
        return "\n".join(lines)


def _format_origin(info: SlotInfo) -> str:
    """Return a slot's source line, with the array if it is a load or store."""
    if info.access and info.access.array:
        return f"{info.source} {info.access.array}[]"
    return str(info.source)


def _build_slot_info(instruction: Instruction, back_edges: dict[int, int]) -> SlotInfo:
    """Return the debug information of ``instruction``, given each loop's closing bundle."""
    operation, location, access = instruction.operation, instruction.location, None
    if operation and operation.access_bytes and location:
        access = MemoryAccess(
            location.array,
            operation.writes,
            operation.access_bytes,
            instruction.source,
            instruction.serial,
            tuple(back_edges[loop] for loop in instruction.loops),
            location.iterations,
        )
    probe = operation.probe if isinstance(operation, ProbeOperation) else None
    return SlotInfo(instruction.source, access, probe)


def assemble(
    name: str, lowered: LoweredProgram, blocks: list[BasicBlock], machine: Machine
) -> Assembly:
    """Allocate the registers of ``blocks`` and resolve their branches. The result may not fit."""
    live_ranges = compute_live_ranges(blocks, lowered.results)
    numbers = allocate_registers(live_ranges)
    starts, titles, back_edges, end = {}, {}, {}, 0
    for block in blocks:
        starts[block] = end
        if block.report or block.title:
            titles[end] = str(block.report or block.title)
        end += len(block.cycles)
        for _, instruction in block.cycles[-1].issued if block.cycles else ():
            if instruction.name == BRANCH_NOT_EQUAL:
                back_edges[instruction.loops[-1]] = end - 1

    def get_numbers(registers: tuple[Register, ...]) -> tuple[int, ...]:
        """Return the physical number of each of ``registers``."""
        return tuple(numbers[register] for register in registers)

    bundles: list[list[Slot]] = []
    debug_info = []
    for block in blocks:
        for cycle in block.cycles:
            displacement = starts[block.target] - len(bundles) if block.target else None
            slots = []
            for unit, instruction in cycle.issued:
                immediate = displacement if instruction.name in _BRANCHES else instruction.immediate
                results, operands = map(get_numbers, (instruction.results, instruction.operands))
                slots.append(Slot(unit, instruction.name, results, operands, immediate))
            bundles.append(slots)
            debug_info.append([_build_slot_info(i, back_edges) for _, i in cycle.issued])
    usage = dict.fromkeys((file.name for file in machine.files.values()), 0)
    for register, number in numbers.items():
        usage[register.file.name] = max(usage[register.file.name], number + 1)
    parameters = tuple(
        numbers[register] if live_ranges.get(register, 0) & 1 else None
        for register in lowered.parameters
    )
    reports = tuple(block.report for block in blocks if block.report)
    results = get_numbers(lowered.results)
    return Assembly(name, bundles, debug_info, parameters, results, usage, reports, titles)
