"""Logic that every network endpoint shares: flit headers, timestamps and latency counters."""

from typing import Any, cast

from amaranth import Module, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import data

from godsont.hdl.links import STAMP_BITS, Flit, SignalBundle


def stamp_flit(
    m: Module, flit: data.View, *, node: Value, bank: int, now: Value, destination: ValueLike
) -> data.View:
    """Return a copy of ``flit`` with its source, ``destination`` and timestamp filled in.

    The timestamp is ``now + 1``, the cycle in which the flit enters the network.
    """
    result: Any = Signal(Flit, name="stamped_flit")
    m.d.comb += [
        result.eq(flit),
        result.destination.eq(destination),
        result.source.node.eq(node),
        result.source.bank.eq(bank),
        result.sent.eq(now + 1),
    ]
    return cast(data.View, result)


def get_latency_counter_names(message: str) -> tuple[str, str, str]:
    """Return the names of the counters of ``message``: flit count, total and maximum latency."""
    return f"{message}s", f"{message}_cycles", f"{message}_longest"


def measure_latency(
    m: Module, counters: SignalBundle, message: str, *, valid: Value, flit: data.View, now: Value
) -> None:
    """Update the latency counters of ``message`` with ``flit`` whenever ``valid`` is high."""
    count, total, maximum = (getattr(counters, name) for name in get_latency_counter_names(message))
    latency = (now - flit.sent)[:STAMP_BITS]
    with m.If(valid):
        m.d.sync += [count.eq(count + 1), total.eq(total + latency)]
        with m.If(latency > maximum):
            m.d.sync += maximum.eq(latency)
