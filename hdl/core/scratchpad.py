"""A core's scratchpad memory."""

from typing import Protocol

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import PACKET_BYTES, SPM_OFFSET_BITS, WORD_BYTES
from godsont.hdl.lib.datapath import add_wire, blend, gate
from godsont.hdl.lib.ram import Ram
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import Pulse, PulseInterface, RowAccess

CORE_PORT = wiring.Signature(
    {
        "offset": Out(SPM_OFFSET_BITS),
        "read": Out(1),
        "write": Out(1),
        "pair": Out(1),
        "write_data": Out(64),
        "read_data": In(64),
    }
)


class CorePortInterface(Protocol):
    """A ``CORE_PORT``: an aligned word or pair. A single word is in the low half of the data."""

    offset: Signal
    read: Signal
    write: Signal
    pair: Signal
    write_data: Signal
    read_data: Signal


class Scratchpad(wiring.Component):
    """``size`` bytes with a port for the core and a port for the network, which never conflict.

    Ports:
        core: The core's word and pair accesses.
        access: The network's row reads and masked row writes.
        data: The row that ``access`` read in the previous cycle.

    Latency: both ports read in one cycle; the core's data holds until its next read.
    Combinational paths: none.
    Errors: none; the callers keep addresses in range. With a size of 0, reads give 0.
    """

    core: CorePortInterface
    access: PulseInterface
    data: PulseInterface

    def __init__(self, size: int) -> None:
        self._row_count = size // PACKET_BYTES
        super().__init__(
            {"core": In(CORE_PORT), "access": In(Pulse(RowAccess)), "data": Out(Pulse(128))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core, access = self.core, self.access
        row_read = access.valid & (access.payload.write_mask == 0)
        m.d.sync += self.data.valid.eq(row_read)
        if not self._row_count:
            return m

        words = PACKET_BYTES // WORD_BYTES
        m.submodules.ram = ram = Ram("spm", rows=self._row_count, words=words, ports=2)
        core_port, network_port = ram.ports
        low, high = core.write_data[:32], core.write_data[32:]
        pair = add_wire(m, "pair", Cat(low, blend(core.pair, high, low)))
        mask = Cat(Const(1), core.pair) << core.offset[2:4]
        word_index = add_register(m, "word_index", core.offset[2:4], enable=core.read)
        half = blend(word_index[1], core_port.read_data[64:], core_port.read_data[:64])
        m.d.comb += [
            core_port.row.eq(core.offset[4:]),
            core_port.read.eq(core.read),
            core_port.write_mask.eq(gate(core.write, mask[:words])),
            core_port.write_data.eq(pair.replicate(2)),
            core.read_data.eq(half >> word_index[0].shift_left(5)),
            network_port.row.eq(access.payload.row),
            network_port.read.eq(row_read),
            network_port.write_mask.eq(gate(access.valid, access.payload.write_mask)),
            network_port.write_data.eq(access.payload.data),
            self.data.payload.eq(network_port.read_data),
        ]
        return m
