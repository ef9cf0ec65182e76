"""The instruction set: the one table behind the compiler, the encoder and the decoder.

A bundle holds at most two instructions, on different units. The pipeline is exposed: operands are
read at issue, and a result issued in cycle ``t`` is visible from ``t + latency`` and not before.
Two results must not write one register in one cycle.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from operator import index

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.hdl.fpu.adder import AdderOp
from godsont.hdl.fpu.fma import FmaOp

SLOTS = 2
SLOT_BITS = 64
BUNDLE_WORDS = 4
LOAD_LATENCY = 2
INT_LATENCY = 1

FIELD_SHIFTS = {"a": 8, "b": 16, "c": 24, "d": 32}
"""A slot is an opcode byte, three register bytes, and an immediate or a fourth register."""
IMMEDIATE_SHIFT = 32
FILE_SIZE = 64
"""A register field holds ``file * FILE_SIZE + number``."""


class Unit(IntEnum):
    """A unit's value is the bits that select it in an opcode; the rest give the function."""

    ADD = 0x20
    FMA = 0x40
    MEM = 0x60
    INT = 0x80


class File(IntEnum):
    """A register file."""

    FP = 0
    INT = 1

    @property
    def letter(self) -> str:
        """The prefix of this file's registers in assembly."""
        return "r" if self is File.INT else "f"


_FILES = {file.letter: file for file in File}


class Op(Enum):
    """An operation: its unit, its function and its form.

    The form reads ``results=operands``, with ``f`` for an FP register, ``r`` for an integer
    register and ``#`` for the immediate. Below, the register operands are ``a``, ``b`` and ``c``.
    Operations that only move bits share a function whichever file they name.
    """

    NOP = None, 0x01, "="

    FADD = Unit.ADD, AdderOp.ADD, "f=ff"
    FSUB = Unit.ADD, AdderOp.SUB, "f=ff"
    FMIN = Unit.ADD, AdderOp.MIN, "f=ff"  # Both ignore a single NaN, and order -0 below +0.
    FMAX = Unit.ADD, AdderOp.MAX, "f=ff"
    FEQ = Unit.ADD, AdderOp.EQUAL, "r=ff"  # 1 or 0; always 0 with a NaN.
    FLT = Unit.ADD, AdderOp.LESS, "r=ff"
    FLE = Unit.ADD, AdderOp.LESS_EQUAL, "r=ff"
    FNEG = Unit.ADD, AdderOp.NEGATE, "f=f"  # These three keep a NaN's payload.
    FABS = Unit.ADD, AdderOp.ABS, "f=f"
    FMOV = Unit.ADD, AdderOp.MOVE, "f=f"
    ITOF = Unit.ADD, AdderOp.FROM_INT, "f=r"  # Signed, rounded to nearest even.
    FTOI = Unit.ADD, AdderOp.TO_INT, "r=f"  # Truncates and saturates; NaN gives 0.

    FMADD = Unit.FMA, FmaOp.MUL_ADD, "f=fff"  # a*b + c
    FMSUB = Unit.FMA, FmaOp.MUL_SUB, "f=fff"  # a*b - c
    FNMADD = Unit.FMA, FmaOp.NEG_MUL_ADD, "f=fff"  # (-a)*b + c
    FNMSUB = Unit.FMA, FmaOp.NEG_MUL_SUB, "f=fff"  # (-a)*b - c
    FMA_ADD = Unit.FMA, FmaOp.ADD, "f=ff"  # FADD and FSUB on this unit, with the same bits.
    FMA_SUB = Unit.FMA, FmaOp.SUB, "f=ff"
    FMUL = Unit.FMA, FmaOp.MUL, "f=ff"

    LOAD = Unit.MEM, 0x00, "r=r#"  # The byte address is a + immediate.
    FLOAD = Unit.MEM, 0x00, "f=r#"
    FLOAD_PAIR = Unit.MEM, 0x02, "ff=r#"  # Aligned to 8 bytes; the lower word comes first.
    STORE = Unit.MEM, 0x01, "=rr#"
    FSTORE = Unit.MEM, 0x01, "=rf#"
    FSTORE_PAIR = Unit.MEM, 0x03, "=rff#"

    ADD = Unit.INT, 0x00, "r=rr"
    SUB = Unit.INT, 0x01, "r=rr"
    MUL = Unit.INT, 0x02, "r=rr"  # The low 32 bits.
    AND = Unit.INT, 0x03, "r=rr"
    OR = Unit.INT, 0x04, "r=rr"
    XOR = Unit.INT, 0x05, "r=rr"
    SHL = Unit.INT, 0x06, "r=rr"  # Shifts use the low five bits of the distance.
    SHR = Unit.INT, 0x07, "r=rr"
    SAR = Unit.INT, 0x08, "r=rr"
    SLT = Unit.INT, 0x09, "r=rr"
    SLTU = Unit.INT, 0x0A, "r=rr"
    SEQ = Unit.INT, 0x0B, "r=rr"
    SNE = Unit.INT, 0x0C, "r=rr"
    MIN = Unit.INT, 0x0D, "r=rr"  # Signed.
    MAX = Unit.INT, 0x0E, "r=rr"

    ADDI = Unit.INT, 0x10, "r=r#"
    SUBI = Unit.INT, 0x11, "r=r#"
    MULI = Unit.INT, 0x12, "r=r#"
    ANDI = Unit.INT, 0x13, "r=r#"
    ORI = Unit.INT, 0x14, "r=r#"
    XORI = Unit.INT, 0x15, "r=r#"
    SHLI = Unit.INT, 0x16, "r=r#"
    SHRI = Unit.INT, 0x17, "r=r#"
    SARI = Unit.INT, 0x18, "r=r#"
    SLTI = Unit.INT, 0x19, "r=r#"
    SLTUI = Unit.INT, 0x1A, "r=r#"
    SEQI = Unit.INT, 0x1B, "r=r#"
    SNEI = Unit.INT, 0x1C, "r=r#"
    MINI = Unit.INT, 0x1D, "r=r#"
    MAXI = Unit.INT, 0x1E, "r=r#"

    LI = Unit.INT, 0x1F, "r=#"
    FLI = Unit.INT, 0x1F, "f=#"  # The immediate is the float's bits.
    MOVE_TO_FP = Unit.INT, 0x20, "f=r"
    MOVE_TO_INT = Unit.INT, 0x20, "r=f"
    SELECT = Unit.INT, 0x21, "r=rrr"  # b if a != 0 else c
    FSELECT = Unit.INT, 0x21, "f=rff"

    BEQ = Unit.INT, 0x22, "=rr#"  # The immediate counts bundles from the branch's own.
    BNE = Unit.INT, 0x23, "=rr#"
    BLT = Unit.INT, 0x24, "=rr#"  # Signed.
    BGE = Unit.INT, 0x25, "=rr#"
    JUMP = Unit.INT, 0x26, "=#"
    HALT = Unit.INT, 0x27, "="

    def __init__(self, unit: Unit | None, function: int, form: str) -> None:
        results, operands = form.rstrip("#").split("=")
        self.unit = unit
        self.function = int(function)
        self.code = (unit or 0) | function
        self.results = tuple(_FILES[letter] for letter in results)
        self.operands = tuple(_FILES[letter] for letter in operands)
        self.has_immediate = form.endswith("#")
        result_fields = "d" if unit is Unit.FMA or len(operands) == 3 else "cb"
        self.fields = result_fields[: len(results)] + "abc"[: len(operands)]
        """The field of each result, then of each operand."""


IMMEDIATE_FORM = {op: Op[op.name + "I"] for op in Op if op.name + "I" in Op.__members__}
"""For each integer operation on two registers, the one whose second operand is the immediate."""


def get_latency(op: Op, config: ChipConfig) -> int:
    """Return the cycles from the issue of ``op`` to the first bundle that sees its effect."""
    if op.unit in (Unit.ADD, Unit.FMA):
        return config.fp_latency
    return LOAD_LATENCY if op.unit is Unit.MEM and op.results else INT_LATENCY


@dataclass(frozen=True, slots=True)
class Instruction:
    """``results`` and ``operands`` are register numbers, in the files that ``op`` names."""

    op: Op
    results: tuple[int, ...] = ()
    operands: tuple[int, ...] = ()
    immediate: int = 0
    """Any 32-bit value, signed or unsigned."""

    def __str__(self) -> str:
        op = self.op
        results = [f"{f.letter}{n}" for f, n in zip(op.results, self.results, strict=False)]
        operands = [f"{f.letter}{n}" for f, n in zip(op.operands, self.operands, strict=False)]
        if op.unit is Unit.MEM and operands:
            operands[0] = f"[{operands[0]}{self.immediate:+d}]"
        elif op is Op.FLI:
            operands.append(str(np.uint32(self.immediate & 0xFFFF_FFFF).view(np.float32)))
        elif op.has_immediate:
            operands.append(format(self.immediate, "d" if op.results else "+d"))
        return f"{op.name.lower()} {', '.join(results + operands)}".rstrip()

    def encode(self) -> int:
        """Return the 64 bits of this instruction's slot, or raise ``UsageError`` if invalid."""
        op, immediate = self.op, index(self.immediate)
        if len(self.results) != len(op.results) or len(self.operands) != len(op.operands):
            raise UsageError(
                f"{op.name} has {len(op.results)} results and {len(op.operands)} operands, "
                f"not {len(self.results)} and {len(self.operands)}"
            )
        if immediate and not op.has_immediate:
            raise UsageError(f"{op.name} takes no immediate, but has {immediate}")
        if not -(1 << 31) <= immediate < 1 << 32:
            raise UsageError(f"the immediate of '{self}' does not fit in 32 bits")
        bits = op.code | (immediate & 0xFFFF_FFFF) << IMMEDIATE_SHIFT
        registers = (*self.results, *self.operands)
        for field, file, number in zip(op.fields, op.results + op.operands, registers, strict=True):
            if not 0 <= number < FILE_SIZE:
                raise UsageError(f"'{self}' names register {number}; use 0 to {FILE_SIZE - 1}")
            bits |= (file * FILE_SIZE + index(number)) << FIELD_SHIFTS[field]
        return bits


def encode(bundles: Iterable[Sequence[Instruction]]) -> NDArray[np.uint32]:
    """Encode ``bundles`` for instruction memory.

    Args:
        bundles: Each holds up to two instructions, on different units. Empty slots become ``NOP``.

    Returns:
        One row of four words per bundle.

    Raises:
        UsageError: A bundle is invalid, or a register or immediate is out of range.
    """
    slots: list[int] = []
    for bundle_index, bundle in enumerate(bundles):
        units = [instruction.op.unit for instruction in bundle if instruction.op.unit]
        if len(bundle) > SLOTS or len(set(units)) < len(units):
            raise UsageError(
                f"bundle {bundle_index} is '{'; '.join(map(str, bundle))}'; "
                f"it may hold {SLOTS} instructions, on different units"
            )
        slots += [instruction.encode() for instruction in bundle]
        slots += [Op.NOP.code] * (SLOTS - len(bundle))
    return np.array(slots, "<u8").view("<u4").astype(np.uint32).reshape(-1, BUNDLE_WORDS)
