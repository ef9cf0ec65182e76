"""Synchronous RAMs that synthesis can map to SRAM macros."""

from typing import Protocol

from amaranth import Module, Signal
from amaranth.hdl import MemoryData
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

ARRAY_SUFFIX = "_array"
WORD_BITS = 32


class RamPort(Protocol):
    """The type of one port of a :class:`Ram`. ``write_mask`` has a bit per word."""

    row: Signal
    read: Signal
    write_mask: Signal
    write_data: Signal
    read_data: Signal


class Ram(wiring.Component):
    """A synchronous RAM with ``words`` 32-bit words per row: the module that an SRAM replaces.

    In Verilog the storage is called ``<name>_array`` and has no initial value; simulators load and
    read it under that name.

    Ports:
        ports: Each reads or writes one row per cycle.

    Latency: ``read_data`` is valid one cycle after ``read``, and holds until the next read.
    Combinational paths: none.
    Errors: a read in the same cycle as a write to its row gives the old data; of two writes to one
    word, either may win.
    """

    ports: list[RamPort]

    def __init__(self, name: str, *, rows: int, words: int, ports: int = 1) -> None:
        self.name = name
        self.array = MemoryData(shape=words * WORD_BITS, depth=rows, init=[])
        port = wiring.Signature(
            {
                "row": Out(range(max(rows, 2))),
                "read": Out(1),
                "write_mask": Out(words),
                "write_data": Out(words * WORD_BITS),
                "read_data": In(words * WORD_BITS),
            }
        )
        super().__init__({"ports": In(port).array(ports)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        array: memory.Memory = memory.Memory(self.array)
        m.submodules[self.name + ARRAY_SUFFIX] = array
        for port in self.ports:
            reader = array.read_port()
            writer = array.write_port(granularity=WORD_BITS)
            m.d.comb += [
                reader.addr.eq(port.row),
                reader.en.eq(port.read),
                port.read_data.eq(reader.data),
                writer.addr.eq(port.row),
                writer.en.eq(port.write_mask),
                writer.data.eq(port.write_data),
            ]
        return m
