"""A local register file with the integer units on it.

The microcontroller has one too. It runs each bundle's integer operations itself, and so has the
loop counters without waiting for a cluster.
"""

from collections.abc import Callable

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from godsont.hdl.core.integer import build_alu_results
from godsont.hdl.lib.datapath import add_wire, blend, choose
from godsont.hdl.lib.register import add_register
from godsont.hdl.lib.register_file import add_read_port, add_register_file, add_write_port
from godsont.hdl.stream.isa import IMMEDIATE, INTEGER, IntegerOp, MultiplierOp


class Datapath:
    """A register file to which units add ports. Results advance only while ``step`` is high."""

    def __init__(self, m: Module, step: Value, words: int) -> None:
        self._m, self._step = m, step
        self._registers = add_register_file(m, "lrf", 32, words)

    def read(self, register: Value) -> Value:
        """Add a read port and return the value of ``register``."""
        return Value.cast(add_read_port(self._m, self._registers, register))

    def write(self, valid: Value, register: Value, value: Value) -> None:
        """Add a port that writes ``value`` to ``register`` while ``valid`` is high."""
        add_write_port(self._m, self._registers, register, value, valid)

    def add_writeback(
        self, name: str, issued: Value, register: Value, value: Value, latency: int
    ) -> None:
        """Write ``value`` to ``register``, ``latency - 1`` steps after ``issued`` is high."""
        target: Value = Cat(register, issued)
        for stage in range(1, latency):
            stage_register = Signal(len(target), name=f"{name}_target{stage}")
            self._m.d.sync += stage_register.eq(Mux(self._step, target, stage_register))
            target = stage_register
        self.write(self._step & target[-1], target[:-1], value)

    def add_integer_adder(self, name: str, slot: data.View) -> tuple[Value, Value]:
        """Add the integer unit of adder ``slot``, and return the slot's register operands."""
        a, b = self.read(slot.a), self.read(slot.b)
        second_operand = add_wire(
            self._m, f"{name}_second", blend((slot.op & IMMEDIATE).any(), slot.extra, b)
        )
        shared = {op.name: value for op, value in build_alu_results(a, second_operand).items()}
        cases = {op: shared[op.name] for op in IntegerOp if op.name in shared} | {
            IntegerOp.ADD16: _apply_packed(16, Value.__add__, a, b),
            IntegerOp.SUB16: _apply_packed(16, Value.__sub__, a, b),
            IntegerOp.ADD8: _apply_packed(8, Value.__add__, a, b),
            IntegerOp.SUB8: _apply_packed(8, Value.__sub__, a, b),
            IntegerOp.SELECT: Mux(a, b, self.read(slot.extra[:8])),
            IntegerOp.COPY: a,
        }
        words = {op: (value | Const(0, 32))[:32] for op, value in cases.items()}
        result = choose(slot.op & INTEGER - 1, words, slot.extra)
        self.add_writeback(name, (slot.op & INTEGER).any(), slot.d, result, 1)
        return a, b

    def add_integer_multiplier(
        self, name: str, slot: data.View, latency: int
    ) -> tuple[Value, Value]:
        """Add the integer unit of multiplier ``slot``, and return the slot's register operands."""
        a, b = self.read(slot.a), self.read(slot.b)
        cases = {
            MultiplierOp.MUL16: _apply_packed(16, Value.__mul__, a, b),
            MultiplierOp.MUL8: _apply_packed(8, Value.__mul__, a, b),
        }
        product = choose(slot.op, cases, (a * b)[:32])
        for stage in range(1, latency):
            product = add_register(self._m, f"{name}_product{stage}", product, enable=self._step)
        self.add_writeback(f"{name}_integer", slot.op > MultiplierOp.FMUL, slot.d, product, latency)
        return a, b


def _apply_packed(
    bits: int, operator: Callable[[Value, Value], Value], a: Value, b: Value
) -> Value:
    """Return ``operator`` applied to each ``bits``-bit lane of ``a`` and ``b``, with wraparound."""
    lanes = (slice(low, low + bits) for low in range(0, 32, bits))
    return Cat(operator(a[lane], b[lane])[:bits] for lane in lanes)
