"""The register file, with the FP and integer registers."""

from collections.abc import Sequence
from typing import Protocol

from amaranth import Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from godsont.hdl.core.isa import FILE_SIZE, File

REGISTER_BITS = ceil_log2(len(File) * FILE_SIZE)
NULL_REGISTER = (1 << REGISTER_BITS) - 1
"""A register that no instruction may name. A write port with no result writes to it."""

RESULT = wiring.Signature({"register": Out(REGISTER_BITS), "value": Out(32)})


class ResultInterface(Protocol):
    """A ``RESULT`` port: ``value`` is written to ``register``."""

    register: Signal
    value: Signal


class RegisterFile(wiring.Component):
    """Both files in one memory, so that moves, selects, loads and stores exist only once.

    Every port writes in every enabled cycle. Sending a missing result to ``NULL_REGISTER`` needs no
    valid bits, and spares a compiled simulator a hard-to-predict branch for each port.

    Ports:
        enable: The write enable of all write ports.
        sources: The register index of each read port.
        values: The data of each read port.
        results: The write ports.

    Latency: a result can be read in the next cycle.
    Combinational paths: ``sources`` to ``values``.
    Errors: of two results for one register, either may win.
    """

    enable: Signal
    sources: Sequence[Signal]
    values: Sequence[Signal]
    results: Sequence[ResultInterface]

    def __init__(self, *, read_ports: int, write_ports: int) -> None:
        super().__init__(
            {
                "enable": In(1),
                "sources": In(REGISTER_BITS).array(read_ports),
                "values": Out(32).array(read_ports),
                "results": In(RESULT).array(write_ports),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cells: memory.Memory = memory.Memory(shape=32, depth=NULL_REGISTER + 1, init=[])
        m.submodules.cells = cells
        for source, value in zip(self.sources, self.values, strict=True):
            reader = cells.read_port(domain="comb")
            m.d.comb += [reader.addr.eq(source), value.eq(reader.data)]
        for result in self.results:
            writer = cells.write_port()
            m.d.comb += [
                writer.en.eq(self.enable),
                writer.addr.eq(result.register),
                writer.data.eq(result.value),
            ]
        return m
