"""The floating-point divider, which also takes square roots."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.fpu.binary32 import (
    BIAS,
    INFINITY,
    PRECISION,
    QUIET_NAN,
    is_finite,
    is_infinite,
    is_nan,
    is_zero,
    unpack,
)
from godsont.hdl.fpu.summation import NO_OVERRIDE, Terms, add_and_round
from godsont.hdl.lib.datapath import add_wire, gate
from godsont.hdl.lib.pipeline import Pipeline
from godsont.hdl.lib.register import add_register

# A quotient may start with a zero, and rounding needs one bit more than the significand.
_DIGITS = PRECISION + 2
_DIGITS_PER_CYCLE = 2
_SCALE_BITS = 10
DIVIDER_CYCLES = 1 + _DIGITS // _DIGITS_PER_CYCLE


class Divider(wiring.Component):
    """Compute a quotient or a square root by restoring digit recurrence.

    A square root is a division by twice the partial result.

    Ports:
        start: Load the operands and begin.
        root: Compute ``sqrt(a)`` instead of ``a / b``.
        a: The dividend or radicand.
        b: The divisor.
        result: The rounded result.

    Latency: ``result`` is valid from ``DIVIDER_CYCLES`` cycles after ``start`` up to and including
    the cycle of the next ``start``.
    Combinational paths: none.
    Errors: none; there are no exception flags. An early ``start`` drops the running operation.
    """

    start: Signal
    root: Signal
    a: Signal
    b: Signal
    result: Signal

    def __init__(self) -> None:
        super().__init__(
            {"start": In(1), "root": In(1), "a": In(32), "b": In(32), "result": Out(32)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        start, a, b = self.start, self.a, self.b
        dividend, a_scale = _normalize(m, "a", a)
        divisor, b_scale = _normalize(m, "b", b)
        new_scale = Mux(self.root, (a_scale + (BIAS - 1)) >> 1, a_scale - b_scale + (BIAS - 1))
        is_root = add_register(m, "is_root", self.root, enable=start)
        divisor_register = add_register(m, "divisor", Cat(Const(0, 2), divisor), enable=start)
        scale = add_register(m, "scale", new_scale[:_SCALE_BITS], enable=start)
        sign = add_register(m, "sign", ~self.root & (a ^ b)[31], enable=start)
        special = Mux(self.root, _get_special_root(a), _get_special_quotient(a, b))
        override = add_register(m, "override", special, enable=start)

        remainder, digits = self._iterate(m, dividend, a_scale, divisor_register, is_root)
        subnormal = scale[-1]
        terms = Terms(
            larger=Const(0, _DIGITS + 1),
            smaller=Cat(remainder.any(), digits),
            shift=gate(subnormal, (-scale)[:8]),
            scale=gate(~subnormal, scale[:-1]),
            sign=sign,
            subtract=Const(0),
            override=override,
        )
        m.d.comb += self.result.eq(add_and_round(m, Pipeline(m, Const(1), 0), terms, ordered=True))
        return m

    def _iterate(
        self, m: Module, dividend: Value, a_scale: Value, divisor_register: Value, is_root: Value
    ) -> tuple[Signal, Signal]:
        """Add the digit recurrence; return its partial remainder and result registers."""
        start = self.start
        digit_weight = Signal(_DIGITS)
        remainder = Signal(_DIGITS + 4, reset_less=True)
        digits = Signal(_DIGITS, reset_less=True)
        partial_remainder: Value = remainder
        partial_result: Value = digits
        for step in range(_DIGITS_PER_CYCLE):
            digit = digit_weight >> step
            trial = add_wire(
                m, f"trial{step}", Mux(is_root, partial_result << 1 | digit, divisor_register)
            )
            no_borrow = add_wire(m, f"no_borrow{step}", partial_remainder >= trial)
            partial_remainder = add_wire(
                m,
                f"partial_remainder{step}",
                (partial_remainder - gate(no_borrow, trial)) << 1,
                len(remainder),
            )
            partial_result = partial_result | gate(no_borrow, digit)
        with m.If(start):
            # An odd exponent gives one factor of two to the significand.
            m.d.sync += remainder.eq(Mux(self.root & a_scale[0], dividend << 3, dividend << 2))
            m.d.sync += [digits.eq(0), digit_weight.eq(1 << _DIGITS - 1)]
        with m.Elif(digit_weight.any()):
            m.d.sync += [remainder.eq(partial_remainder), digits.eq(partial_result)]
            m.d.sync += digit_weight.eq(digit_weight >> _DIGITS_PER_CYCLE)

        return remainder, digits


def _normalize(m: Module, name: str, x: Value) -> tuple[Value, Value]:
    """Return the significand of ``x`` shifted until its top bit is set, and its signed scale."""
    significand, scale = unpack(m, name, x)
    shifts: list[Value] = []
    for distance in (16, 8, 4, 2, 1):
        shifts.insert(
            0, add_wire(m, f"{name}_leading_zeros{distance}", significand[-distance:] == 0)
        )
        shifted = Mux(shifts[0], significand << distance, significand)
        significand = add_wire(m, f"{name}_shifted{distance}", shifted, PRECISION)
    return significand, add_wire(
        m, f"{name}_true_scale", scale - Cat(shifts), _SCALE_BITS
    ).as_signed()


def _get_special_quotient(a: Value, b: Value) -> Value:
    """Return ``a / b`` if an operand is zero, infinite or a NaN; else ``NO_OVERRIDE``."""
    sign = (a ^ b)[31]
    is_infinity, is_zero_result = is_infinite(a) | is_zero(b), is_zero(a) | is_infinite(b)
    return Mux(
        is_nan(a) | is_nan(b) | is_infinity & is_zero_result,
        QUIET_NAN,
        Mux(
            is_infinity | is_zero_result,
            Cat(gate(is_infinity, Const(INFINITY, 31)), sign),
            NO_OVERRIDE,
        ),
    )


def _get_special_root(a: Value) -> Value:
    """Return ``sqrt(a)`` if ``a`` is zero, negative, infinite or a NaN; else ``NO_OVERRIDE``."""
    return Mux(is_zero(a), a, Mux(is_nan(a) | a[31], QUIET_NAN, Mux(is_finite(a), NO_OVERRIDE, a)))
