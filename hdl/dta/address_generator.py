"""The DTA's address generator."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import PACKET_BYTES
from godsont.hdl.dta.register_file import Transfer


class PacketAddresses(data.Struct):
    """The local and remote address of one packet."""

    local: 32
    remote: 32


class AddressGenerator(wiring.Component):
    """Generate the packet addresses of a strided transfer.

    Ports:
        transfer: Must be stable from ``start`` until ``addresses.valid`` falls. No count may be
            zero.
        start: Begin ``transfer``.
        abort: Drop the remaining packets.
        addresses: The :class:`PacketAddresses` of each packet, in order.

    Latency: the first packet is valid one cycle after ``start``, then one per cycle.
    Combinational paths: none.
    Errors: none.
    """

    transfer: data.View
    start: Signal
    abort: Signal
    addresses: stream.Interface

    def __init__(self) -> None:
        super().__init__(
            {
                "transfer": In(Transfer),
                "start": In(1),
                "abort": In(1),
                "addresses": Out(stream.Signature(PacketAddresses)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        transfer, packet = self.transfer, self.addresses.payload
        packets_remaining = Signal(32, reset_less=True)
        blocks_remaining = Signal(32, reset_less=True)
        packet_bytes = Mux(transfer.half, PACKET_BYTES // 2, PACKET_BYTES)
        advance = self.addresses.valid & self.addresses.ready
        last_in_block = packets_remaining == 1

        for name, start_address, stride in (
            ("local", transfer.src_addr, transfer.src_stride),
            ("remote", transfer.dst_addr, transfer.dst_stride),
        ):
            address = Signal(32, name=f"{name}_address", reset_less=True)
            block_start = Signal(32, name=f"{name}_block_start", reset_less=True)
            m.d.comb += getattr(packet, name).eq(address)
            with m.If(self.start):
                m.d.sync += [address.eq(start_address), block_start.eq(start_address)]
            with m.Elif(advance & last_in_block & stride.any()):
                m.d.sync += [address.eq(block_start + stride), block_start.eq(block_start + stride)]
            with m.Elif(advance):
                m.d.sync += address.eq(address + packet_bytes)

        with m.If(self.start):
            m.d.sync += [
                self.addresses.valid.eq(1),
                packets_remaining.eq(transfer.packet_cnt),
                blocks_remaining.eq(transfer.block_cnt),
            ]
        with m.Elif(advance & last_in_block):
            m.d.sync += [
                self.addresses.valid.eq(blocks_remaining != 1),
                packets_remaining.eq(transfer.packet_cnt),
                blocks_remaining.eq(blocks_remaining - 1),
            ]
        with m.Elif(advance):
            m.d.sync += packets_remaining.eq(packets_remaining - 1)
        with m.If(self.abort):
            m.d.sync += self.addresses.valid.eq(0)
        return m
