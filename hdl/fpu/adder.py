"""The floating-point adder, which also compares and converts."""

from enum import IntEnum

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.fpu.binary32 import (
    BIAS,
    QUIET_NAN,
    SIGN,
    is_finite,
    is_nan,
    is_zero,
    select_min_max,
    to_integer,
    unpack,
)
from godsont.hdl.fpu.summation import NO_OVERRIDE, Terms, add_and_round
from godsont.hdl.lib.datapath import add_wire, choose, gate
from godsont.hdl.lib.pipeline import Pipeline, validate_latency

_GUARD_BITS = 7  # Below the significand; with a carry bit, the window holds any integer.


class AdderOp(IntEnum):
    """The operations of :class:`Adder`. Comparisons give the integer 0 or 1."""

    ADD = 0
    SUB = 1
    MIN = 2
    MAX = 3
    EQUAL = 4
    LESS = 5
    LESS_EQUAL = 6
    NEGATE = 7
    ABS = 8
    MOVE = 9
    FROM_INT = 10
    TO_INT = 11


class Adder(wiring.Component):
    """Apply an :class:`AdderOp` to ``a``, or to ``a`` and ``b``, once per cycle.

    Ports:
        enable: Advance the pipeline.
        op: An :class:`AdderOp`.
        a: The first operand.
        b: The second operand.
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
    result: Signal

    def __init__(self, *, latency: int) -> None:
        self.latency = validate_latency(latency)
        super().__init__(
            {"enable": In(1, init=1), "op": In(4), "a": In(32), "b": In(32), "result": Out(32)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a = self.a
        b = add_wire(m, "addend", self.b ^ self.op[0].shift_left(31))
        a_is_smaller = add_wire(m, "a_is_smaller", a[:31] < b[:31])
        swap = add_wire(m, "swap", gate(a_is_smaller, a ^ b))
        large, small = add_wire(m, "large", a ^ swap), add_wire(m, "small", b ^ swap)
        large_significand, large_scale = unpack(m, "large", large)
        small_significand, small_scale = unpack(m, "small", small)

        # An integer enters as a single term, to be normalised and rounded.
        from_int = add_wire(m, "from_int", self.op == AdderOp.FROM_INT)
        invalid = is_nan(large) | (large ^ small == SIGN)
        guard = Const(0, _GUARD_BITS)
        terms = Terms(
            larger=Mux(from_int, abs(a.as_signed()), Cat(guard, large_significand)),
            smaller=Mux(from_int, 0, Cat(guard, small_significand)),
            shift=(large_scale - small_scale)[:8],
            scale=Mux(from_int, BIAS + 30, (large_scale + 1)[:8]),
            sign=Mux(from_int, a[31], large[31]),
            subtract=a[31] ^ b[31],
            override=Mux(
                self.op > AdderOp.SUB,
                self._compute_exact_result(a_is_smaller, large),
                Mux(is_finite(large), NO_OVERRIDE, Mux(invalid, QUIET_NAN, large)),
            ),
        )
        pipeline = Pipeline(m, self.enable, self.latency)
        m.d.comb += self.result.eq(add_and_round(m, pipeline, terms, ordered=True))
        return m

    def _compute_exact_result(self, a_is_smaller: Value, large: Value) -> Value:
        """Return the result of the operations that bypass rounding, or ``NO_OVERRIDE``."""
        op, a, b = self.op, self.a, self.b
        a_is_less = a[31] ^ (a_is_smaller & (a[31] == b[31]))  # For unequal values; -0 < +0.
        equal = (a == b) | is_zero(large)
        comparison = Mux(equal, op != AdderOp.LESS, a_is_less & (op != AdderOp.EQUAL))
        unary_results = {
            AdderOp.NEGATE: Cat(a[:31], ~a[31]),
            AdderOp.ABS: a[:31],
            AdderOp.MOVE: a,
            AdderOp.TO_INT: to_integer(a),
        }
        return Mux(
            op <= AdderOp.MAX,
            select_min_max(a, b, take_a=a_is_less ^ (op == AdderOp.MAX)),
            Mux(
                op <= AdderOp.LESS_EQUAL,
                comparison & ~is_nan(large),
                choose(op, unary_results, NO_OVERRIDE),
            ),
        )
