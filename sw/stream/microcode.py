"""The clusters as a target of the kernel compiler: their machine description and encoding."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from amaranth.lib import data

from godsont.errors import KernelError
from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.fpu.divide import DIVIDER_CYCLES
from godsont.hdl.stream import isa
from godsont.hdl.stream.config import StreamConfig
from godsont.hdl.stream.isa import UnitKind
from godsont.sw.lang.analysis import find_tainted_values, iter_loops
from godsont.sw.lang.assembly import Assembly, Slot
from godsont.sw.lang.cache import compile_with_cache
from godsont.sw.lang.ir import Program, Type
from godsont.sw.lang.machine import Machine, RegisterFile
from godsont.sw.lang.operations import Words
from godsont.sw.stream.kernel import StreamKernel
from godsont.sw.stream.partition import Organisation, partition_streams

_MICROCONTROLLER_OPS = {op.name.lower() for op in (*isa.IntegerOp, *isa.MultiplierOp)} - {"fmul"}


@dataclass(frozen=True, eq=False)
class Microcode:
    """A stream kernel, compiled for one organisation."""

    assembly: Assembly
    words: Words
    """The encoded bundles, one per row."""

    def listing(self) -> str:
        """Return the disassembly, with source lines and the bounds of each innermost loop."""
        return self.assembly.format_listing(_format_slot)


def _format_slot(slot: Slot) -> str:
    """Return the assembly text of ``slot``."""
    parts = [f"r{register}" for register in slot.results + slot.operands]
    if slot.immediate is not None:
        parts.append(str(slot.immediate))
    return f"{slot.name} {', '.join(parts)}"


@cache
def _build_target(
    fp_latency: int, registers: int, bundles: int
) -> tuple[Machine, dict[str, isa.Encoding]]:
    """Return the clusters' machine description, and the encoding of each operation."""
    table = isa.get_encodings(StreamConfig(fp_latency=fp_latency))
    units = {
        unit: {name for name, encoding in table.items() if encoding.kind is kind}
        for unit, kind in isa.UNITS.items()
    }
    # A stream's words must all use its own buffer, so each buffer has operations of its own.
    for index, unit in enumerate(isa.BUFFERS):
        buffer_encodings = {f"{name}{index}": table[name] for name in units[unit]}
        units[unit], table = set(buffer_encodings), table | buffer_encodings
    machine = Machine(
        name="the stream processor",
        issue_width=len(units),
        units=units,
        latencies={name: table[name].latency for names in units.values() for name in names},
        files=dict.fromkeys(Type, RegisterFile("local", registers)),
        bundles=bundles,
        immediates=isa.WITH_IMMEDIATE,
        occupancy=dict.fromkeys(units["divider"], DIVIDER_CYCLES),
    )
    return machine, table


def compile_kernel(
    kernel: StreamKernel, organisation: Organisation, config: StreamConfig
) -> Microcode:
    """Return the microcode of ``kernel`` in ``organisation`` for the processor ``config``."""
    machine_fields = config.fp_latency, config.lrf_words, config.microcode_bundles
    return _compile_trace(kernel, kernel.program, organisation, *machine_fields)


@lru_cache(maxsize=256)
def _compile_trace(
    kernel: StreamKernel,
    traced: Program,
    organisation: Organisation,
    fp_latency: int,
    registers: int,
    bundles: int,
) -> Microcode:
    """Return the microcode of ``traced``, the current IR of ``kernel``."""
    machine, table = _build_target(fp_latency, registers, bundles)
    organisation.validate(kernel)
    program = partition_streams(traced, organisation)
    _check_uniform_loops(program)
    assembly = compile_with_cache(program, machine)
    packed = (
        sum(_encode_slot(slot, table[slot.name]) for slot in slots) for slots in assembly.bundles
    )
    image = b"".join(bits.to_bytes(WORD_BYTES * isa.BUNDLE_WORDS, "little") for bits in packed)
    return Microcode(assembly, np.frombuffer(image, "<u4").reshape(-1, isa.BUNDLE_WORDS))


def _encode_slot(slot: Slot, encoding: isa.Encoding) -> int:
    """Return the bits of ``slot``, shifted to its unit's field of a bundle."""
    kind, immediate = encoding.kind, slot.immediate
    fields = {"op": encoding.code}
    if kind is UnitKind.BUFFER:
        (fields["register"],) = slot.results + slot.operands
    else:
        fields.update(zip("d", slot.results, strict=False))
        fields.update(zip(("a", "b", "extra"), slot.operands, strict=False))
    if immediate is not None and kind in (UnitKind.SCRATCH_READ, UnitKind.SCRATCH_WRITE):
        fields["b" if slot.results else "d"] = immediate // WORD_BYTES
    elif immediate is not None:
        fields["extra"] = immediate
        if kind is UnitKind.ADDER:
            fields["op"] |= isa.IMMEDIATE
    slot_field = isa.BUNDLE[slot.unit]
    layout = data.Layout.cast(slot_field.shape)
    bits = sum(
        value % (1 << layout[name].width) << layout[name].offset for name, value in fields.items()
    )
    return int(bits << slot_field.offset)


def _check_uniform_loops(program: Program) -> None:
    """Reject a loop whose trip count the microcontroller, which sees no data, cannot compute."""
    varying = find_tainted_values(program, lambda n: n.operation.name not in _MICROCONTROLLER_OPS)
    for loop in iter_loops(program.scope):
        if loop.trip_count in varying:
            raise KernelError(
                f"kernel {program.name} ({loop.source}): all clusters run in lockstep, so a loop() "
                "or when() may depend only on integer parameters and counts; use select() for data"
            )
