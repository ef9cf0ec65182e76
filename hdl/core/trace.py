"""The core's trace ports, from which monitors reconstruct a kernel's execution."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.lib.register import add_register
from godsont.hdl.links import Pulse, PulseInterface

PC_BITS = 16
RESULT_PORTS = ("add", "fma", "load_low", "load_high", "integer")
"""The register file's write ports, in order."""


class FlowRecord(data.Struct):
    """A bundle that accesses memory, takes a branch or halts.

    Between two records the program counter only increments, so the records and the code determine
    every issued bundle. Cycles between two records beyond those bundles are D-cache stalls.
    """

    address: 32
    """The byte address; with ``local``, the offset in the core's scratchpad. 0 with no access."""
    pc: PC_BITS
    access: 1
    write: 1
    pair: 1
    local: 1
    branch_taken: 1
    halt: 1


class ResultRecord(data.Struct):
    """The values on the register file's write ports in one cycle in which the core advances.

    The result of an instruction with latency ``n`` is in the ``n``-th record, counting its own.
    """

    add: 32
    fma: 32
    load_low: 32
    load_high: 32
    integer: 32
    pc: PC_BITS
    issued: 1
    """The bundle at ``pc`` issued. It is low while the pipeline drains after a halt."""


class TracePort(wiring.Component):
    """Register a record for monitors.

    Ports:
        enable: Load ``record`` at this clock edge.
        record: The value to report.
        o: The record, valid for one cycle.

    Latency: one cycle.
    Combinational paths: none.
    Errors: none.
    """

    enable: Signal
    record: data.View
    o: PulseInterface

    def __init__(self, layout: type[data.Struct]) -> None:
        super().__init__({"enable": In(1), "record": In(layout), "o": Out(Pulse(layout))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.o.valid.eq(self.enable)
        m.d.comb += self.o.payload.eq(add_register(m, "payload", self.record, enable=self.enable))
        return m
