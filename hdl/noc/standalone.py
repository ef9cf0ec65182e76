"""One network on its own, with a pair of ready/valid streams on every tile."""

from dataclasses import replace
from functools import cache
from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.errors import UsageError
from godsont.hdl.address_map import COORDINATE_BITS, NODE_BITS, get_core_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import LinkReceiver, LinkSender
from godsont.hdl.links import Endpoint, Link, LinkInterface, Pulse, PulseInterface
from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.hdl.noc.network import add_network, get_router_kind

DEFAULT_PAYLOAD_BITS = 128
PAYLOAD_BITS = range(1, 4097)


class Position(data.Struct):
    """A node as separate coordinates."""

    x: COORDINATE_BITS
    y: COORDINATE_BITS


def make_sent_layout(payload_bits: int) -> data.StructLayout:
    """Return the layout of a packet that enters the network."""
    return data.StructLayout({"data": payload_bits, "destination": Position})


def make_received_layout(payload_bits: int) -> data.StructLayout:
    """Return the layout of a packet that leaves the network."""
    return data.StructLayout({"data": payload_bits, "source": Position})


@cache
def _make_flit_struct(payload_bits: int) -> Any:
    """Return the flit struct for ``payload_bits`` of data.

    It is a class because a block kind's options are hashed. Its name is part of the build cache
    key.
    """

    class NocFlit(data.Struct):
        """A packet of the standalone network."""

        data: payload_bits
        source: Position
        destination: Endpoint

    NocFlit.__qualname__ += repr(NocFlit.as_shape())
    return NocFlit


class StreamAdapter(wiring.Component):
    """Convert between a pair of ready/valid streams and a router's local credit links.

    Ports:
        node: This block's mesh position, a constant.
        i: Packets to send, each with a destination.
        o: Received packets, each with its source.
        dropped: The destination of a discarded packet.
        to_router: To the router's ``core_in``.
        from_router: From the router's ``core_out``.

    Latency: one cycle in each direction.
    Combinational paths: none.
    Errors: a packet for a position outside the mesh would block a router's edge port forever, so it
    is discarded, and ``dropped`` pulses with that position.
    """

    node: Signal
    i: stream.Interface
    o: stream.Interface
    dropped: PulseInterface
    to_router: LinkInterface
    from_router: LinkInterface

    def __init__(self, config: ChipConfig, payload_bits: int) -> None:
        self._config, self._flit = config, _make_flit_struct(payload_bits)
        super().__init__(
            {
                "node": In(NODE_BITS),
                "i": In(stream.Signature(make_sent_layout(payload_bits))),
                "o": Out(stream.Signature(make_received_layout(payload_bits))),
                "dropped": Out(Pulse(Position)),
                "to_router": Out(Link(self._flit)),
                "from_router": In(Link(self._flit)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, destination = self._config, self.i.payload.destination
        m.submodules.sender = sender = LinkSender(self._flit, config.buffer_depth)
        m.submodules.receiver = receiver = LinkReceiver(self._flit, config.buffer_depth)
        wiring.connect(m, sender.link, wiring.flipped(self.to_router))
        wiring.connect(m, wiring.flipped(self.from_router), receiver.link)

        in_mesh = (destination.x < config.mesh_width) & (destination.y < config.mesh_height)
        dropped_destination: Any = Signal(Position, reset_less=True)
        m.d.sync += [
            self.dropped.valid.eq(self.i.valid & self.i.ready & ~in_mesh),
            dropped_destination.eq(destination),
        ]
        m.d.comb += [
            self.dropped.payload.eq(dropped_destination),
            self.i.ready.eq(sender.i.ready),
            sender.i.valid.eq(self.i.valid & in_mesh),
            sender.i.payload.data.eq(self.i.payload.data),
            sender.i.payload.source.eq(self.node),
            sender.i.payload.destination.node.eq(destination),
            self.o.valid.eq(receiver.o.valid),
            self.o.payload.data.eq(receiver.o.payload.data),
            self.o.payload.source.eq(receiver.o.payload.source),
            receiver.o.ready.eq(self.o.ready),
        ]
        return m


def build_noc_netlist(config: ChipConfig, payload_bits: int = DEFAULT_PAYLOAD_BITS) -> Netlist:
    """Return the netlist of one network that carries ``payload_bits`` of data per packet.

    It exports ``in<tile>``, ``out<tile>`` and ``dropped<tile>``.

    Raises:
        UsageError: ``payload_bits`` is not in ``PAYLOAD_BITS``.
    """
    if payload_bits not in PAYLOAD_BITS:
        raise UsageError(
            f"the payload is {payload_bits} bits; it must be from 1 to {PAYLOAD_BITS[-1]}"
        )
    netlist = Netlist(config)
    router_options = (("flit", _make_flit_struct(payload_bits)),)
    add_network(netlist, "router", replace(get_router_kind(config), options=router_options))
    for name, block in netlist.blocks.items():  # Avoid the module names of the chip's kinds.
        netlist.blocks[name] = replace(
            block, kind=replace(block.kind, name=f"noc_{block.kind.name}")
        )
    kind = BlockKind("noc_adapter", StreamAdapter, (("payload_bits", payload_bits),))
    for tile in range(config.cores):
        adapter, router = f"adapter{tile}", f"router{tile}"
        netlist.add(adapter, kind, tile, node=get_core_node(config, tile))
        netlist.link(adapter, "to_router", router, "core_in")
        netlist.link(router, "core_out", adapter, "from_router")
        for name, member in (("in", "i"), ("out", "o"), ("dropped", "dropped")):
            netlist.exports[f"{name}{tile}"] = Port(adapter, member)
    return netlist
