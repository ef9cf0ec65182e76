"""The bundle decoder, which dispatches each slot to its functional unit."""

from collections.abc import Sequence
from typing import Protocol

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.core.isa import (
    FIELD_SHIFTS,
    FILE_SIZE,
    IMMEDIATE_SHIFT,
    SLOT_BITS,
    SLOTS,
    Op,
    Unit,
)
from godsont.hdl.core.register_file import NULL_REGISTER, REGISTER_BITS
from godsont.hdl.lib.datapath import add_wire, gate, mask_if

OPERAND_FIELDS = "abc"

ISSUE = wiring.Signature(
    {
        "valid": Out(1),
        "control": Out(IMMEDIATE_SHIFT),
        "immediate": Out(SLOT_BITS - IMMEDIATE_SHIFT),
        **{field: Out(32) for field in OPERAND_FIELDS},
    }
)


class IssueInterface(Protocol):
    """An ``ISSUE`` port: both halves of a slot and its operands, all zero unless ``valid``."""

    valid: Signal
    control: Signal
    immediate: Signal
    a: Signal
    b: Signal
    c: Signal


_MEMBERS = {Unit.ADD: "add", Unit.FMA: "fma", Unit.MEM: "mem", Unit.INT: "integer"}
_UNIT_FLAGS = {unit: 1 << bit for bit, unit in enumerate(Unit)}
_DEFINED = 1 << len(Unit)
_BYTE_LSBS = 0x0101_0101


def get_register_field(issue: IssueInterface, field: str) -> Value:
    """Return the register index in ``field``, ``"a"`` to ``"d"``, of an issued instruction."""
    return _extract_field(Cat(issue.control, issue.immediate), field)


def _extract_field(slot: Value, field: str) -> Value:
    """Return the bits of the register field named ``field`` in the instruction ``slot``."""
    return slot[FIELD_SHIFTS[field] :][:REGISTER_BITS]


def select_destination(write_enable: Value, register: Value) -> Value:
    """Return ``register`` if ``write_enable`` is high, otherwise ``NULL_REGISTER``."""
    return register | gate(~write_enable, Const(NULL_REGISTER))


class Decoder(wiring.Component):
    """Validate a bundle, and dispatch each slot with its operands to the unit that it names.

    Ports:
        valid: ``bundle`` holds a fetched bundle.
        bundle: The two slots.
        sources: The registers that the two slots read.
        values: The contents of those registers.
        issuing: The bundle is valid and legal.
        add: The instruction for the FP adder.
        fma: The instruction for the FMA unit.
        mem: The instruction for the load/store unit.
        integer: The instruction for the integer unit.

    Latency: none; every path is combinational.
    Errors: an undefined opcode, a nonexistent register or two slots on one unit keep ``issuing``
    low though the bundle is ``valid``.
    """

    valid: Signal
    bundle: Signal
    sources: Sequence[Signal]
    values: Sequence[Signal]
    issuing: Signal
    add: IssueInterface
    fma: IssueInterface
    mem: IssueInterface
    integer: IssueInterface

    def __init__(self, *, fp_registers: int, int_registers: int) -> None:
        self._fp_registers, self._int_registers = fp_registers, int_registers
        read_ports = SLOTS * len(OPERAND_FIELDS)
        super().__init__(
            {
                "valid": In(1),
                "bundle": In(SLOTS * SLOT_BITS),
                "sources": Out(REGISTER_BITS).array(read_ports),
                "values": In(32).array(read_ports),
                "issuing": Out(1),
                **{name: Out(ISSUE) for name in _MEMBERS.values()},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slots = [
            add_wire(m, f"slot{n}", self.bundle.word_select(n, SLOT_BITS)) for n in range(SLOTS)
        ]
        flags, field_masks = zip(*(_decode_opcode(m, slot) for slot in slots), strict=True)
        fields = [_extract_field(slot, field) for slot in slots for field in OPERAND_FIELDS]
        m.d.comb += [source.eq(field) for source, field in zip(self.sources, fields, strict=True)]

        invalid = [
            self._find_invalid_registers(slot) & mask
            for slot, mask in zip(slots, field_masks, strict=True)
        ]
        units_legal = (flags[0] & flags[1]) == _DEFINED  # Both defined, on different units.
        m.d.comb += self.issuing.eq(self.valid & units_legal & ((invalid[0] | invalid[1]) == 0))

        units = [add_wire(m, "units", gate(self.issuing, flag[: len(Unit)])) for flag in flags]
        for bit, unit in enumerate(Unit):
            issue = getattr(self, _MEMBERS[unit])
            left, right = (mask_if(mask[bit], 32) for mask in units)
            m.d.comb += issue.valid.eq((units[0] | units[1])[bit])
            choices: dict[str, Sequence[Value]] = {
                "control": [slot[:IMMEDIATE_SHIFT] for slot in slots],
                "immediate": [slot[IMMEDIATE_SHIFT:] for slot in slots],
            }
            for index, field in enumerate(OPERAND_FIELDS):
                choices[field] = self.values[index :: len(OPERAND_FIELDS)]
            for name, (first, second) in choices.items():
                m.d.comb += getattr(issue, name).eq(left & first | right & second)
        return m

    def _find_invalid_registers(self, slot: Value) -> Value:
        """Return a word with the top bit set in each field of ``slot`` that names no register.

        For each file, one addition tests all four bytes: too large a number carries upwards.
        """
        fields = slot[FIELD_SHIFTS["a"] :][:32]
        invalid = fields | fields + (FILE_SIZE - self._int_registers) * _BYTE_LSBS
        if self._fp_registers < FILE_SIZE:
            invalid |= (~fields & fields + (FILE_SIZE - self._fp_registers) * _BYTE_LSBS) << 1
        return invalid[:32]


def _decode_opcode(m: Module, slot: Value) -> tuple[Signal, Signal]:
    """Return the opcode's unit flags, and a mask of the top bit of each register field in use."""
    opcode = add_wire(m, "opcode", slot[:8])
    flags = Signal(len(Unit) + 1)
    field_mask = Signal(32)
    with m.Switch(opcode):
        for op in Op:
            shifts = {
                FIELD_SHIFTS[field] - FIELD_SHIFTS["a"] for field in OPERAND_FIELDS + op.fields
            }
            with m.Case(op.code):
                m.d.comb += [
                    flags.eq(_DEFINED | (_UNIT_FLAGS[op.unit] if op.unit else 0)),
                    field_mask.eq(sum(0x80 << shift for shift in shifts)),
                ]
    return flags, field_mask
