"""Datapath idioms that stay cheap in a compiled simulator.

A ``Mux`` becomes a branch on the host, and what only one side uses is computed only there. That is
right for a rare case and slow for a choice that follows the data. Such choices use :func:`gate`,
which Verilator compiles to a mask, and the helpers built on it. Values stay within 64 bits.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value, unsigned


def add_wire(m: Module, name: str, value: Value, width: int | None = None) -> Signal:
    """Return a combinational signal ``name`` driven by ``value``, truncated to ``width`` bits.

    A named signal is computed once and appears in waveforms.
    """
    signal = Signal(len(value) if width is None else width, name=name)
    m.d.comb += signal.eq(value)
    return signal


def gate(condition: Value, value: Value) -> Value:
    """Return ``value`` if ``condition`` is high, otherwise zero."""
    return Mux(condition, value, 0)


def mask_if(condition: Value, width: int) -> Value:
    """Return a mask of ``width`` ones if ``condition`` is high, otherwise zero."""
    return gate(condition, Const(-1, unsigned(width)))


def choose(selector: Value, cases: Mapping[Any, Value], default: Value) -> Value:
    """Return ``cases[selector]`` or ``default``, as a ``Mux`` chain that evaluates one case."""
    for key, value in reversed(list(cases.items())):
        default = Mux(selector == key, value, default)
    return default


def blend(condition: Value, if_set: Value, if_clear: Value) -> Value:
    """Return ``if_set`` if ``condition`` is high, else ``if_clear``; unsigned and branchless."""
    return if_clear ^ gate(condition, if_set ^ if_clear)


def select_by_index(choices: Sequence[Value], index: Value) -> Value:
    """Return ``choices[index]`` as a ``Mux`` tree, which simulates faster than a wide shift."""
    for bit in range(len(index)):
        pairs = zip(choices[::2], choices[1::2], strict=True)
        choices = [Mux(index[bit], odd, even) for even, odd in pairs]
    return choices[0]


def invert_if(condition: Value, value: Value) -> Value:
    """Return ``value``, with every bit inverted if ``condition`` is high."""
    return value ^ mask_if(condition, len(value))


def negate_if(condition: Value, value: Value) -> Value:
    """Return ``value``, negated in two's complement at its own width if ``condition`` is high."""
    return (invert_if(condition, value) + condition)[: len(value)]
