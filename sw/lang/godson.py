"""The Godson-T core as a target: its machine description, its encoding and its calls."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from godsont.hdl import registers
from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.config import ChipConfig
from godsont.hdl.core import isa
from godsont.hdl.core.isa import Op, Unit
from godsont.sw.lang.analysis import find_tainted_values, iter_loops, iter_nodes
from godsont.sw.lang.assembly import Slot
from godsont.sw.lang.cache import compile_with_cache
from godsont.sw.lang.debug_info import MemoryAccess, Probe, SourceLocation
from godsont.sw.lang.ir import Type
from godsont.sw.lang.machine import CONSTANT, COPY, Machine, RegisterFile
from godsont.sw.lang.operations import PROBE_NAMES
from godsont.sw.lang.promises import AccessTrace
from godsont.sw.lang.trace import Trace

if TYPE_CHECKING:
    from godsont.sw.lang.decorator import Kernel

_OPS = {name.lower(): op for name, op in Op.__members__.items() if op.unit} | {
    CONSTANT[Type.INT]: Op.LI,
    CONSTANT[Type.FLOAT]: Op.FLI,
    COPY[Type.INT]: Op.ADDI,
    COPY[Type.FLOAT]: Op.FMOV,
    PROBE_NAMES[Type.INT]: Op.ADDI,
    PROBE_NAMES[Type.FLOAT]: Op.MOVE_TO_INT,
}
_FMA_VARIANTS = {Op.FADD: Op.FMA_ADD, Op.FSUB: Op.FMA_SUB}
_UNIT_NAMES = {Unit.ADD: "adder", Unit.FMA: "FMA", Unit.MEM: "load/store", Unit.INT: "integer"}
_REGISTER_WINDOWS = {Type.INT: registers.INT_REGISTERS, Type.FLOAT: registers.FP_REGISTERS}


def get_core_machine(config: ChipConfig) -> Machine:
    """Return the description of the cores of ``config``: one object for all chips alike in them."""
    return _build_machine(
        config.fp_latency, config.fp_registers, config.int_registers, config.imem_bundles
    )


@cache
def _build_machine(fp_latency: int, fp_registers: int, int_registers: int, bundles: int) -> Machine:
    """Return the description of a core with the given latency and capacities."""
    config = ChipConfig(fp_latency=fp_latency)
    return Machine(
        name="the core",
        issue_width=isa.SLOTS,
        units={
            label: {
                name
                for name, op in _OPS.items()
                if op.unit is unit or (unit is Unit.FMA and op in _FMA_VARIANTS)
            }
            for unit, label in _UNIT_NAMES.items()
        },
        latencies={name: isa.get_latency(op, config) for name, op in _OPS.items()},
        files={
            Type.FLOAT: RegisterFile("FP", fp_registers),
            Type.INT: RegisterFile("integer", int_registers),
        },
        bundles=bundles,
        immediates={op.name.lower() for op in isa.IMMEDIATE_FORM},
    )


def _select_instruction(slot: Slot) -> isa.Instruction:
    """Return the core's instruction for ``slot``, in the form for its unit and operands."""
    op = _OPS[slot.name]
    if slot.unit == _UNIT_NAMES[Unit.FMA]:
        op = _FMA_VARIANTS.get(op, op)
    if slot.immediate is not None:
        op = isa.IMMEDIATE_FORM.get(op, op)
    return isa.Instruction(op, slot.results, slot.operands, slot.immediate or 0)


class InstructionInfo(NamedTuple):
    """An instruction with its source line and, for a load or store, its array parameter."""

    instruction: isa.Instruction
    source: SourceLocation
    array: str | None


class ArrayParameter(NamedTuple):
    """An array parameter of a kernel. ``index`` is its position among all the parameters."""

    name: str
    index: int  # type: ignore[assignment]
    dtype: np.dtype[Any]
    is_read: bool
    is_written: bool


class CompiledKernel:
    """A kernel's position-independent code, whose entry point is its first bundle.

    Attributes:
        kernel: The kernel that was compiled.
        assembly: The bundles before encoding.
        words: The encoded bundles, one per row.
        result_addresses: The bus address of the register of each word of the result.
        no_alias: Whether the kernel promises that its arrays do not overlap.
    """

    def __init__(self, kernel: Kernel, trace: Trace, machine: Machine) -> None:
        self.kernel, self.no_alias, self._trace = kernel, kernel.no_alias, trace
        program = trace.program
        self.assembly = assembly = compile_with_cache(program, machine, fuse=True)
        self.words = isa.encode([list(map(_select_instruction, b)) for b in assembly.bundles])
        self.words.flags.writeable = False
        self._argument_addresses = [
            None if number is None else _REGISTER_WINDOWS[value.type] + WORD_BYTES * number
            for value, number in zip(program.parameters, assembly.parameters, strict=True)
        ]
        self.result_addresses = tuple(
            _REGISTER_WINDOWS[value.type] + WORD_BYTES * number
            for value, number in zip(program.results, assembly.results, strict=True)
        )

    def encode_argument_writes(self, arguments: Sequence[Any]) -> list[tuple[int, int]]:
        """Validate ``arguments``; return the bus address and word of each that the code reads."""
        words = zip(self._argument_addresses, self.kernel.encode_arguments(arguments), strict=True)
        return [(address, word) for address, word in words if address is not None]

    def decode_results(self, words: Sequence[int]) -> Any:
        """Return the kernel's result from the ``words`` at ``result_addresses``."""
        return self._trace.decode_results(words)

    def listing(self) -> str:
        """Return the disassembly, with source lines and the bounds of each innermost loop."""
        return self.assembly.format_listing(lambda slot: str(_select_instruction(slot)))

    @cached_property
    def instructions(self) -> list[tuple[InstructionInfo, ...]]:
        """The instructions of each bundle, in slot order."""
        return [
            tuple(
                InstructionInfo(_select_instruction(slot), source, access.array if access else None)
                for slot, (source, access, _) in zip(slots, infos, strict=True)
            )
            for slots, infos in zip(self.assembly.bundles, self.assembly.debug_info, strict=True)
        ]

    @cached_property
    def accesses(self) -> dict[int, MemoryAccess]:
        """The load or store of each bundle that has one."""
        bundles = enumerate(self.assembly.debug_info)
        return {index: info.access for index, infos in bundles for info in infos if info.access}

    @cached_property
    def probes(self) -> dict[int, Probe]:
        """The bundles whose integer unit computes a word of a print or an assertion."""
        bundles = enumerate(self.assembly.debug_info)
        return {index: info.probe for index, infos in bundles for info in infos if info.probe}

    @cached_property
    def arrays(self) -> tuple[ArrayParameter, ...]:
        """The array parameters, in order."""
        uses = {(access.array, access.is_write) for access in self.accesses.values()}
        return tuple(
            ArrayParameter(
                name, index, np.dtype(kind.element), (name, False) in uses, (name, True) in uses
            )
            for index, (name, kind) in enumerate(self.kernel.parameters.items())
            if kind.element
        )

    @cached_property
    def independent_loops(self) -> tuple[SourceLocation, ...]:
        """The loops with ``independent=True`` that store to memory."""
        stores = (access for access in self.accesses.values() if access.is_write)
        return tuple(dict.fromkeys(tag.source for store in stores for tag in store.iterations))

    @cached_property
    def has_promises(self) -> bool:
        """Whether some arguments could make ``no_alias`` or ``independent`` false."""
        can_alias = len(self.arrays) > 1 and any(array.is_written for array in self.arrays)
        return bool(self.independent_loops) or (self.no_alias and can_alias)

    @cached_property
    def has_static_addresses(self) -> bool:
        """Whether the arguments alone, and no loaded data, decide every address and trip count."""
        program = self._trace.program
        loaded = find_tainted_values(program, lambda node: bool(node.operation.access_bytes))
        addresses = [n.operands[0] for n in iter_nodes(program.scope) if n.operation.access_bytes]
        trip_counts = [loop.trip_count for loop in iter_loops(program.scope)]
        return loaded.isdisjoint(addresses + trip_counts)

    def find_broken_promise(self, bundles: ArrayLike, addresses: ArrayLike) -> str | None:
        """Check ``no_alias`` and ``independent`` against one call, or the start of one.

        Args:
            bundles: The index of each bundle that was issued, in order.
            addresses: The byte address of each load or store among them, in order.

        Returns:
            A message that names the promise and two accesses that break it, or None.
        """
        if not self.has_promises:
            return None
        trace = AccessTrace(self.accesses, bundles, addresses)
        problem = (trace.find_aliasing() if self.no_alias else None) or trace.find_dependence()
        return problem and f"kernel {self.kernel.name} {problem}"
