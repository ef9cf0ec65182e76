"""The stages that the adder and the FMA share: align, add, normalise and round."""

from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.utils import ceil_log2

from godsont.hdl.fpu.binary32 import FRACTION_BITS, INFINITY, PRECISION
from godsont.hdl.lib.datapath import add_wire, gate, mask_if, negate_if
from godsont.hdl.lib.pipeline import Pipeline

NO_OVERRIDE = Const(1 << 32)

# Digit n of this table is the number of leading zeros of the nibble n, at most 3.
_NIBBLE_ZEROS = sum(min(f"{nibble:04b}1".index("1"), 3) << 4 * nibble for nibble in range(16))


@dataclass(frozen=True)
class Terms:
    """Two magnitudes to add, in a window as wide as ``larger``, which also holds their sum."""

    larger: Value
    """The term with the greater exponent. Its lowest bit is clear, unless it is the only term."""
    smaller: Value
    shift: Value
    """The right shift that aligns ``smaller``."""
    scale: Value
    """The scale that a number would have if its leading one were the window's top bit."""
    sign: Value
    """The sign of ``larger``."""
    subtract: Value
    override: Value
    """A result that needs no arithmetic, or ``NO_OVERRIDE``."""


def add_and_round(m: Module, pipeline: Pipeline, terms: Terms, *, ordered: bool) -> Value:
    """Return the binary32 sum of ``terms``, with the cuts of ``pipeline`` between its stages.

    ``ordered`` guarantees that ``terms.larger`` also has the larger magnitude.
    """
    terms = Terms(*pipeline.add_cut(2, **vars(terms)))

    aligned = _shift_with_sticky(m, terms.smaller, terms.shift)
    width = len(terms.larger)
    if not ordered:
        width += 1  # The sum may be negative.
    addend = negate_if(terms.subtract, add_wire(m, "aligned", aligned, width))
    total: Value = add_wire(m, "total", terms.larger + addend, len(addend))
    sign = terms.sign
    if not ordered:
        total, sign = add_wire(m, "magnitude", negate_if(total[-1], total[:-1])), sign ^ total[-1]
    nonzero = add_wire(m, "nonzero", total != 0)
    total, scale, sign, override = pipeline.add_cut(
        1,
        total=total,
        scale=gate(nonzero, terms.scale),
        sign=sign & (nonzero | ~terms.subtract),  # Terms that cancel give +0.
        override=terms.override,
    )

    total, scale = _normalize(m, total, scale)
    total, scale, sign, override = pipeline.add_cut(
        3, total=total, scale=scale, sign=sign, override=override
    )

    result = Mux(override[32], Cat(_round(m, total, scale), sign), override[:32])
    return pipeline.add_output_registers(3, result)


def _shift_with_sticky(m: Module, value: Value, shift: Value) -> Value:
    """Return ``value >> shift``, with bit 0 set if any set bit was shifted out."""
    bits = ceil_log2(len(value) + 1)
    clamped_shift = add_wire(m, "clamped_shift", shift[:bits] | mask_if(shift[bits:].any(), bits))
    shifted_out = value & Const((1 << (1 << bits) - 1) - 1) >> ~clamped_shift
    return value >> clamped_shift | shifted_out.any()


def _normalize(m: Module, total: Value, scale: Value) -> tuple[Value, Value]:
    """Return ``total`` shifted left until its top bit is set, and the adjusted ``scale``.

    The shift stops at scale 0, for subnormals. The coarse stage shifts whole bytes; only massive
    cancellation needs it, so it is a chain of ``Mux``.
    """
    width = len(total)
    coarse_shifted: Any = None
    for shift in reversed(range(0, width, 8)):
        shifted = Cat(total.shift_left(shift)[:width], (scale - shift)[: len(scale)])
        # A sum, because an OR would compile to two branches, each hard to predict.
        is_last_shift = total[max(width - shift - 8, 0) : width - shift] + (scale < shift + 8)
        coarse_shifted = (
            shifted if coarse_shifted is None else Mux(is_last_shift, shifted, coarse_shifted)
        )
    coarse_shifted = add_wire(m, "coarse_shifted", coarse_shifted)
    total, scale = coarse_shifted[:width], coarse_shifted[width:]

    low_nibble = add_wire(m, "low_nibble", total[-4:] == 0)
    nibble = (total[-8:] >> Cat(Const(0, 2), ~low_nibble))[:4]
    leading_zeros = add_wire(
        m, "leading_zeros", Cat(Const(_NIBBLE_ZEROS, 64).word_select(nibble, 4)[:2], low_nibble)
    )
    fine_shift = add_wire(m, "fine_shift", Mux(scale < leading_zeros, scale[:3], leading_zeros))
    return (total << fine_shift)[:width], (scale - fine_shift)[: len(scale)]


def _round(m: Module, total: Value, scale: Value) -> Value:
    """Return the exponent and fraction bits of ``total``, rounded to nearest even.

    The leading one, and any carry, add to the exponent.
    """
    extra_bits = len(total) - PRECISION
    significand = (total + ((1 << extra_bits - 1) - 1) + total[extra_bits])[extra_bits:]
    packed = add_wire(m, "packed", scale.shift_left(FRACTION_BITS) + significand, 32)
    return Mux(packed < INFINITY, packed[:31], INFINITY)
