"""An exact model of binary32 on rational numbers, and operands that find its corners."""

import math
import operator
import struct
from fractions import Fraction
from random import Random

import numpy as np

NAN, INF, SIGN, ONE = 0x7FC0_0000, 0x7F80_0000, 0x8000_0000, 0x3F80_0000
CORNERS = [0, 1, 0x7F_FFFF, 0x80_0000, ONE, 0x4F00_0000, INF - 1, INF, INF + 1, NAN]


def to_float(bits):
    """Return the value of the binary32 ``bits``."""
    return struct.unpack("<f", struct.pack("<I", bits))[0]


def to_signed(bits):
    """Return the 32 ``bits`` as a two's complement integer."""
    return bits - (bits & SIGN) * 2


def round_to_binary32(exact):
    """Return the bits of the float nearest to a rational number; ties go to even."""
    magnitude = abs(Fraction(exact))
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    if magnitude < Fraction(2) ** exponent:
        exponent -= 1
    exponent = max(exponent, -126)
    step = Fraction(2) ** (exponent - 23)
    nearest = round(magnitude / step) * step
    bits = INF if nearest >= 2**128 else struct.unpack("<I", struct.pack("<f", nearest))[0]
    return bits | SIGN if exact < 0 else bits


def multiply_add(a, b, c):
    """Return the bits of ``a * b + c`` with one rounding."""
    # A double holds the product exactly, and so gets every NaN, infinity and zero right.
    approximation = to_float(a) * to_float(b) + to_float(c)
    if math.isnan(approximation):
        return NAN
    if math.isinf(approximation) or not approximation:
        sign = SIGN if math.copysign(1, approximation) < 0 else 0
        return sign | (INF if approximation else 0)
    return round_to_binary32(Fraction(to_float(a)) * Fraction(to_float(b)) + Fraction(to_float(c)))


def select_min_max(pick, *operands):
    """Return ``pick`` of the ``operands`` that are not NaN, with -0 below +0."""
    numbers = [x for x in operands if not math.isnan(to_float(x))]
    return pick(numbers, key=lambda x: (to_float(x), x < SIGN), default=NAN)


def to_int(a):
    """Return ``a`` truncated and saturated to an int32; 0 for a NaN."""
    return 0 if math.isnan(to_float(a)) else int(min(max(to_float(a), -SIGN), SIGN - 1)) % 2**32


ADDER = {
    "ADD": lambda a, b, c: multiply_add(a, ONE, b),
    "SUB": lambda a, b, c: multiply_add(a, ONE, b ^ SIGN),
    "MIN": lambda a, b, c: select_min_max(min, a, b),
    "MAX": lambda a, b, c: select_min_max(max, a, b),
    "EQUAL": lambda a, b, c: int(to_float(a) == to_float(b)),
    "LESS": lambda a, b, c: int(to_float(a) < to_float(b)),
    "LESS_EQUAL": lambda a, b, c: int(to_float(a) <= to_float(b)),
    "NEGATE": lambda a, b, c: a ^ SIGN,
    "ABS": lambda a, b, c: a & ~SIGN,
    "MOVE": lambda a, b, c: a,
    "FROM_INT": lambda a, b, c: round_to_binary32(to_signed(a)),
    "TO_INT": lambda a, b, c: to_int(a),
}
FMA = {
    "MUL_ADD": multiply_add,
    "MUL_SUB": lambda a, b, c: multiply_add(a, b, c ^ SIGN),
    "NEG_MUL_ADD": lambda a, b, c: multiply_add(a ^ SIGN, b, c),
    "NEG_MUL_SUB": lambda a, b, c: multiply_add(a ^ SIGN, b, c ^ SIGN),
    "ADD": ADDER["ADD"],
    "SUB": ADDER["SUB"],
    "MUL": lambda a, b, c: multiply_add(a, b, SIGN),
}


def generate_operand(rng):
    """Return random binary32 bits, biased to corner cases and runs of ones."""
    sign = SIGN * rng.getrandbits(1)
    if rng.random() < 0.1:
        return sign | rng.choice(CORNERS)
    run_of_ones = (1 << rng.randrange(24)) - 1 << rng.randrange(24) & 0x7F_FFFF
    fraction = rng.choice([rng.getrandbits(23), rng.getrandbits(rng.randrange(24)), run_of_ones])
    exponent = rng.choice([0, rng.randrange(255), *(rng.randrange(110, 160) for _ in range(3))])
    return sign | exponent << 23 | fraction


def generate_nearby(rng, bits):
    """Return a neighbour of ``bits`` or of its negative, so that sums cancel to any depth."""
    return (bits ^ SIGN * rng.getrandbits(1)) + rng.getrandbits(rng.randrange(28)) & 0xFFFF_FFFF


def test_the_model_agrees_with_the_host():
    rng = Random(1)
    for _ in range(2000):
        a = generate_operand(rng)
        b = rng.choice([generate_operand(rng), generate_nearby(rng, a)])
        for name, host in ("ADD", operator.add), ("SUB", operator.sub), ("MUL", operator.mul):
            with np.errstate(all="ignore"):
                result = host(*np.array([a, b], np.uint32).view(np.float32))
            assert FMA[name](a, b, 0) == (NAN if np.isnan(result) else result.view(np.uint32))
