"""A tile's interface to the request network and from the response network."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl import address_map
from godsont.hdl.address_map import COORDINATE_BITS, NODE_BITS, REGION_SHIFT, SPM_OFFSET_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import LinkSender, delay
from godsont.hdl.links import (
    NOW_BITS,
    Endpoint,
    Flit,
    Kind,
    Link,
    LinkInterface,
    Pulse,
    PulseInterface,
)
from godsont.hdl.noc.endpoint import stamp_flit
from godsont.hdl.registers import Fault

_WINDOWS = (address_map.GLOBAL_BASE, address_map.UNCACHED_BASE)


class RequestPort(wiring.Component):
    """Decode each request's address to an endpoint, send it there, and forward its response.

    Ports:
        node: This block's mesh position, a constant.
        now: The cycle number, for timestamps.
        requests: Flits without source and destination.
        replies: Their responses, or local error replies.
        network_requests: To the request network.
        network_responses: From the response network.
        idle: No flit is in a register.

    Latency: one cycle each way. Responses are always accepted.
    Combinational paths: none.
    Errors: a request for an unmapped address gets a local reply with an UNMAPPED fault.
    """

    node: Signal
    now: Signal
    requests: stream.Interface
    replies: PulseInterface
    network_requests: LinkInterface
    network_responses: LinkInterface
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._config = config
        super().__init__(
            {
                "node": In(NODE_BITS),
                "now": In(NOW_BITS),
                "requests": In(stream.Signature(Flit)),
                "replies": Out(Pulse(Flit)),
                "network_requests": Out(Link(Flit)),
                "network_responses": In(Link(Flit)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.output = sender = LinkSender(Flit, self._config.buffer_depth)
        wiring.connect(m, sender.link, wiring.flipped(self.network_requests))
        request, response = self.requests.payload, self.network_responses
        destination, mapped = self._decode_address(m, request)
        accept = self.requests.valid & self.requests.ready

        error_pending = Signal()
        error_reply: Any = Signal(Flit, reset_less=True)
        with m.If(accept & ~mapped):
            m.d.sync += [
                error_pending.eq(1),
                error_reply.eq(request),
                error_reply.fault.eq(Fault.UNMAPPED),
            ]
        with m.Elif(~response.valid):
            m.d.sync += error_pending.eq(0)

        valid, reply, _ = delay(
            m,
            "reply",
            response.valid | error_pending,
            Mux(response.valid, response.payload, error_reply),
            1,
        )
        m.d.sync += response.credit.eq(response.valid)
        m.d.comb += [
            self.requests.ready.eq(sender.i.ready & ~error_pending),
            sender.i.valid.eq(accept & mapped),
            sender.i.payload.eq(
                stamp_flit(
                    m, request, node=self.node, bank=0, now=self.now, destination=destination
                )
            ),
            self.replies.valid.eq(valid),
            self.replies.payload.eq(reply),
            self.idle.eq(sender.idle & ~error_pending & ~valid),
        ]
        return m

    def _decode_address(self, m: Module, request: data.View) -> tuple[data.View, Value]:
        """Return the :class:`Endpoint` that serves ``request``, and whether one exists."""
        config = self._config
        destination: Any = Signal(Endpoint)
        mapped = Signal()
        region = request.address[REGION_SHIFT:]
        with m.If((request.kind != Kind.READ) & (request.kind != Kind.WRITE)):
            m.d.comb += [
                destination.node.eq(address_map.get_sync_node(config)),
                destination.bank.eq(1),
                mapped.eq(1),
            ]
        with m.Elif(region.matches(*(base >> REGION_SHIFT for base in _WINDOWS))):
            nodes = address_map.get_bank_nodes(config)
            node_table = Const(int.from_bytes(bytes(nodes), "little"), NODE_BITS * len(nodes))
            block = address_map.get_global_block(request.address)
            bank = Signal(range(max(config.l2_banks, 2)))
            m.d.comb += [
                bank.eq(address_map.locate_in_l2(config, block)[0]),
                destination.node.eq(node_table.word_select(bank, NODE_BITS)),
                destination.bank.eq(1),
                mapped.eq(request.address[:REGION_SHIFT] < config.memory_bytes),
            ]
        with m.Elif(region == address_map.SPM_BASE >> REGION_SHIFT):
            node = request.address[SPM_OFFSET_BITS:REGION_SHIFT]
            m.d.comb += [
                destination.node.eq(node),
                mapped.eq(
                    (node[:COORDINATE_BITS] < config.mesh_width)
                    & (node[COORDINATE_BITS:] < config.mesh_height)
                    & (request.address[:SPM_OFFSET_BITS] < config.spm_bytes)
                ),
            ]
        return destination, mapped
