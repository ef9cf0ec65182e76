"""Registers without reset, for data that a ``valid`` bit guards."""

from amaranth import Module, Mux, Signal, Value
from amaranth.hdl import ValueLike


def add_register(m: Module, name: str, value: ValueLike, *, enable: Value | None = None) -> Signal:
    """Add an unsigned register without reset that loads ``value``, and return its output.

    It loads in each cycle in which ``enable`` is high, or in every cycle if that is None. The
    enable is a ``Mux``, so a compiled simulator evaluates ``value`` only when it is loaded.

    Pass a constant input through a register too: a simulator evaluates the logic behind an input
    twice per cycle. A register with several assignments is a ``Signal(shape, reset_less=True)``.
    """
    register = Signal(len(Value.cast(value)), name=name, reset_less=True)
    m.d.sync += register.eq(value if enable is None else Mux(enable, value, register))
    return register
