"""The reference results of instructions, from the interpreter's NumPy code; random operands."""

from random import Random
from typing import Any

import numpy as np

from godsont.hdl.core.isa import IMMEDIATE_FORM, Op
from godsont.sw.lang import operations

_SIGN, _INFINITY = 0x8000_0000, 0x7F80_0000
_MAGNITUDES = (
    0,
    1,
    0x7F_FFFF,
    0x80_0000,
    0x3F80_0000,
    0x4F00_0000,
    0x7F7F_FFFF,
    _INFINITY,
    2**31 - 1,
)
CORNERS = [sign | magnitude for sign in (0, _SIGN) for magnitude in _MAGNITUDES]
_MOVES = (Op.FMOV, Op.LI, Op.FLI, Op.MOVE_TO_FP, Op.MOVE_TO_INT)

_EVALUATORS: dict[Op, Any] = {
    **{op: getattr(operations, op.name).evaluate for op in Op if hasattr(operations, op.name)},
    **{Op[fused.name.upper()]: fused.evaluate for fused in operations.FUSED.values()},
    **dict.fromkeys(_MOVES, np.copy),
    Op.FMA_ADD: operations.FADD.evaluate,
    Op.FMA_SUB: operations.FSUB.evaluate,
    Op.SHR: lambda a, b: a >> b % 32,
    Op.SLTU: np.less,
    Op.SNE: np.not_equal,
    Op.BEQ: np.equal,
    Op.BNE: np.not_equal,
    Op.BLT: operations.SLT.evaluate,
    Op.BGE: lambda a, b: 1 - operations.SLT.evaluate(a, b),
}
_EVALUATORS |= {immediate: _EVALUATORS[op] for op, immediate in IMMEDIATE_FORM.items()}


def evaluate(op: Op, *operands: int) -> int:
    """Return the result bits of ``op``; for a conditional branch, whether it is taken."""
    return int(_EVALUATORS[op](*(np.array([bits], np.uint32) for bits in operands))[0])


def generate_word(rng: Random, near: int | None = None) -> int:
    """Return random float32 bits, biased to corner cases, short fractions and subnormals.

    With ``near``, half of the results have about that word's magnitude.
    """
    if near is not None and rng.random() < 0.5:
        return near ^ rng.getrandbits(rng.randrange(27)) ^ rng.choice([0, _SIGN])
    exponent = rng.choice([0, 1, 254, rng.randrange(255), *rng.sample(range(100, 160), 4)])
    trailing_zeros = rng.choice([0, rng.randrange(24)])
    magnitude = exponent << 23 | rng.getrandbits(23) >> trailing_zeros << trailing_zeros
    return rng.choice([0, _SIGN]) | (rng.choice(_MAGNITUDES) if rng.random() < 0.15 else magnitude)


def classify_float(bits: int) -> str:
    """Return ``zero``, ``subnormal``, ``normal``, ``infinity`` or ``NaN`` for float32 ``bits``."""
    magnitude = bits & _SIGN - 1
    if magnitude >= _INFINITY:
        return "NaN" if magnitude > _INFINITY else "infinity"
    if magnitude >> 23:
        return "normal"
    return "subnormal" if magnitude else "zero"
