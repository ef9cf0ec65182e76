"""The fused multiply-adder."""

from enum import IntEnum

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.fpu.binary32 import (
    BIAS,
    FRACTION_BITS,
    INFINITY,
    QUIET_NAN,
    is_finite,
    is_infinite,
    is_nan,
    is_zero,
    unpack,
)
from godsont.hdl.fpu.summation import NO_OVERRIDE, Terms, add_and_round
from godsont.hdl.lib.datapath import add_wire, blend, gate, negate_if
from godsont.hdl.lib.pipeline import Pipeline, validate_latency

_ONE = BIAS << FRACTION_BITS
# A subnormal factor can leave the product only 24 bits. These zeros below it are then the bit that
# a borrow uncovers, the guard bit and the sticky bit, so no input has to be normalised first.
_GUARD_BITS = 3


class FmaOp(IntEnum):
    """The operations of :class:`Fma`.

    From bit 0 up: negate the addend, negate the product, no factor, no addend.
    """

    MUL_ADD = 0b0000
    MUL_SUB = 0b0001
    NEG_MUL_ADD = 0b0010
    NEG_MUL_SUB = 0b0011
    ADD = 0b0100
    """``a + b``, as ``a * 1 + b``."""
    SUB = 0b0101
    MUL = 0b1001
    """``a * b - 0``, which keeps the sign of a zero product."""


class Fma(wiring.Component):
    """Compute ``±(a * b) ± c`` with one rounding, or another :class:`FmaOp`, once per cycle.

    Ports:
        enable: Advance the pipeline.
        op: An :class:`FmaOp`.
        a: The first factor.
        b: The second factor, or the addend of ``ADD`` and ``SUB``.
        c: The addend.
        result: The result.

    Latency: ``result`` follows the operands by ``latency`` clocks with ``enable`` high. It leaves
    the last stage unregistered, ready for a register file.
    Combinational paths: operands to ``result`` at latency 0; otherwise none.
    Errors: none; there are no exception flags.
    """

    enable: Signal
    op: Signal
    a: Signal
    b: Signal
    c: Signal
    result: Signal

    def __init__(self, *, latency: int) -> None:
        self.latency = validate_latency(latency)
        operands = {"op": In(4), "a": In(32), "b": In(32), "c": In(32)}
        super().__init__({"enable": In(1, init=1), **operands, "result": Out(32)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        negate_addend, negate_product, no_factor, no_addend = (self.op[bit] for bit in range(4))
        a = self.a
        b = add_wire(m, "factor", gate(no_factor, Const(_ONE, 32)) | gate(~no_factor, self.b))
        c = add_wire(m, "addend", gate(~no_addend, blend(no_factor, self.b, self.c)))
        product_sign = add_wire(m, "product_sign", (a ^ b)[31] ^ negate_product)
        addend_sign = add_wire(m, "addend_sign", c[31] ^ negate_addend)

        a_significand, a_scale = unpack(m, "a", a)
        b_significand, b_scale = unpack(m, "b", b)
        c_significand, c_scale = unpack(m, "c", c)
        product = add_wire(m, "product", a_significand * b_significand)
        addend = Cat(Const(0, FRACTION_BITS), c_significand)

        # A zero product must not push the addend out of the window, whatever its exponent.
        product_scale = gate(product.any(), a_scale + b_scale)
        exponent_difference = add_wire(
            m, "exponent_difference", product_scale - (c_scale + (BIAS - 1)), 10
        )
        addend_is_larger = exponent_difference[-1]
        swap = add_wire(m, "swap", gate(addend_is_larger, product ^ addend))
        guard = Const(0, _GUARD_BITS)
        terms = Terms(
            larger=Cat(guard, product ^ swap, Const(0)),
            smaller=Cat(guard, addend ^ swap),
            shift=negate_if(addend_is_larger, exponent_difference[:-1]),
            # The window has two bits above a leading one: for a product up to 4, and for a carry.
            scale=(c_scale + 2 + gate(~addend_is_larger, exponent_difference[:-1]))[:9],
            sign=blend(addend_is_larger, addend_sign, product_sign),
            subtract=product_sign ^ addend_sign,
            override=Mux(
                is_finite(a) & is_finite(b) & is_finite(c),
                NO_OVERRIDE,
                _get_nonfinite_result(a, b, c, product_sign, addend_sign),
            ),
        )
        pipeline = Pipeline(m, self.enable, self.latency)
        m.d.comb += self.result.eq(add_and_round(m, pipeline, terms, ordered=False))
        return m


def _get_nonfinite_result(
    a: Value, b: Value, c: Value, product_sign: Value, addend_sign: Value
) -> Value:
    """Return the result for the case that an operand is infinite or a NaN."""
    invalid = is_zero(a) | is_zero(b) | is_infinite(c) & (product_sign ^ addend_sign)
    infinity = Const(INFINITY, 31)
    return Mux(
        is_nan(a) | is_nan(b) | is_nan(c),
        QUIET_NAN,
        Mux(
            is_infinite(a) | is_infinite(b),
            Mux(invalid, QUIET_NAN, Cat(infinity, product_sign)),
            Cat(infinity, addend_sign),
        ),
    )
