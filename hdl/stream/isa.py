"""The VLIW instruction: the one table behind the compiler, the encoder and the clusters.

A bundle has a slot for every unit. The pipeline is exposed, as in the Godson-T core, and never
stalls: a result issued in cycle ``t`` is visible from ``t + latency``.
"""

from enum import Enum, IntEnum
from typing import NamedTuple

from amaranth.lib import data

from godsont.hdl.fpu.adder import AdderOp
from godsont.hdl.fpu.divide import DIVIDER_CYCLES
from godsont.hdl.stream.config import STREAM_BUFFERS, StreamConfig


class Slot(data.Struct):
    """One unit's operation: an opcode, a destination and two source registers.

    An ``op`` of 0 is a no-op. A scratchpad access keeps its offset in the unused field.
    """

    op: 8
    d: 8
    a: 8
    b: 8


class WideSlot(data.Struct):
    """A :class:`Slot` with 32 more bits."""

    op: 8
    d: 8
    a: 8
    b: 8
    extra: 32
    """An immediate, a branch's distance or a third register."""


class BufferSlot(data.Struct):
    """The slot of a stream buffer: an operation and its register."""

    op: 8
    register: 8


class UnitKind(Enum):
    """The kinds of functional unit."""

    ADDER = "adder"
    MULTIPLIER = "multiplier"
    DIVIDER = "divider"
    SCRATCH_READ = "scratch_read"
    SCRATCH_WRITE = "scratch_write"
    EXCHANGE = "exchange"
    BUFFER = "buffer"
    BRANCH = "branch"


ADDERS = tuple(f"adder{index}" for index in range(3))
MULTIPLIERS = tuple(f"multiplier{index}" for index in range(2))
BUFFERS = tuple(f"buffer{index}" for index in range(STREAM_BUFFERS))
_REPLICATED_UNITS = {
    UnitKind.ADDER: ADDERS,
    UnitKind.MULTIPLIER: MULTIPLIERS,
    UnitKind.BUFFER: BUFFERS,
}
UNITS = {name: kind for kind in UnitKind for name in _REPLICATED_UNITS.get(kind, (kind.value,))}

_SLOTS = {UnitKind.ADDER: WideSlot, UnitKind.BRANCH: WideSlot, UnitKind.BUFFER: BufferSlot}
BUNDLE = data.StructLayout({name: _SLOTS.get(kind, Slot) for name, kind in UNITS.items()})
BUNDLE_WORDS = BUNDLE.size // 32

FLOAT = 0x10
"""Marks an adder's floating-point operation; the low bits are an ``AdderOp``."""
INTEGER = 0x20
"""Marks an adder's integer operation; the low bits are an ``IntegerOp``."""
IMMEDIATE = 0x40
"""With ``INTEGER``, the second operand is ``extra``."""

IntegerOp = IntEnum(
    "IntegerOp",
    "ADD SUB AND OR XOR SHL SAR SLT SEQ MIN MAX ADD16 SUB16 ADD8 SUB8 SELECT COPY CONST",
)
MultiplierOp = IntEnum("MultiplierOp", "FMUL MUL MUL16 MUL8")
DividerOp = IntEnum("DividerOp", "FDIV FSQRT")
ExchangeOp = IntEnum("ExchangeOp", "EXCHANGE CLUSTER")
BufferOp = IntEnum("BufferOp", "READ WRITE")
BranchOp = IntEnum("BranchOp", "BEQ BNE BLT JUMP HALT")

WITH_IMMEDIATE = ("add", "and", "or", "xor", "shl", "sar", "slt", "seq", "min", "max")
SCRATCH_LATENCY = 2
EXCHANGE_LATENCY = 2
DIVIDE_LATENCY = DIVIDER_CYCLES + 1


class Encoding(NamedTuple):
    """An operation's unit, opcode and latency in cycles."""

    kind: UnitKind
    code: int
    latency: int


_FLOAT_OPS = {
    **{"fadd": AdderOp.ADD, "fsub": AdderOp.SUB, "fmin": AdderOp.MIN, "fmax": AdderOp.MAX},
    **{"feq": AdderOp.EQUAL, "flt": AdderOp.LESS, "fle": AdderOp.LESS_EQUAL},
    **{"fneg": AdderOp.NEGATE, "fabs": AdderOp.ABS},
    **{"itof": AdderOp.FROM_INT, "ftoi": AdderOp.TO_INT},
}


def get_encodings(config: StreamConfig) -> dict[str, Encoding]:
    """Return the encoding of every operation, keyed by its name in the kernel language."""
    table = {
        name: Encoding(UnitKind.ADDER, FLOAT | op, config.fp_latency)
        for name, op in _FLOAT_OPS.items()
    }
    for kind, operations, flag, latency in (
        (UnitKind.ADDER, IntegerOp, INTEGER, 1),
        (UnitKind.MULTIPLIER, MultiplierOp, 0, config.fp_latency),
        (UnitKind.DIVIDER, DividerOp, 0, DIVIDE_LATENCY),
        (UnitKind.EXCHANGE, ExchangeOp, 0, EXCHANGE_LATENCY),
        (UnitKind.BUFFER, BufferOp, 0, 1),
        (UnitKind.BRANCH, BranchOp, 0, 1),
    ):
        table |= {op.name.lower(): Encoding(kind, flag | op, latency) for op in operations}
    table["load"] = Encoding(UnitKind.SCRATCH_READ, 1, SCRATCH_LATENCY)
    table["store"] = Encoding(UnitKind.SCRATCH_WRITE, 1, 1)
    # Integers and floats share the registers, so moving either is one operation.
    return table | {
        f"f{name}": table[name] for name in ("select", "copy", "const", "load", "store")
    }
