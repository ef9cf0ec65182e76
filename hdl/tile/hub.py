"""The block between a core and the networks."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.dcache.dcache import REQUEST_CREDITS
from godsont.hdl.dta.dta import DtaState, get_dta_kind
from godsont.hdl.flow import LinkReceiver, LinkSender, merge, round_robin
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import (
    NOW_BITS,
    BusReply,
    BusRequest,
    Flit,
    Kind,
    Link,
    LinkInterface,
    Pulse,
    PulseInterface,
    RowAccess,
    SignalBundle,
    counters,
)
from godsont.hdl.noc.endpoint import get_latency_counter_names, measure_latency, stamp_flit
from godsont.hdl.noc.sram_responder import SramResponder
from godsont.hdl.tile.bus_decoder import BusDecoder
from godsont.hdl.tile.request_port import RequestPort


class Hub(wiring.Component):
    """A tile's bus decoder, DTA and network interface, which also serves remote SPM accesses.

    Responses are always accepted and have priority on the scratchpad's network port, and serving a
    request needs only the response network. So the two networks cannot deadlock each other.

    Ports:
        node: This block's mesh position, a constant.
        now: The cycle number.
        bus_request: The program's :class:`BusRequest`.
        bus_reply: Its :class:`BusReply`.
        core_command: Bus requests forwarded to the core.
        core_reply: The core's replies.
        spm_access: A :class:`RowAccess` for the scratchpad's network port.
        spm_data: The row that a read returns, one cycle later.
        cache_requests: The D-cache's request flits.
        cache_responses: Their responses.
        requests_out: The DTA's and D-cache's requests, to the request network.
        responses_in: Their responses, from the response network.
        requests_in: Requests for this tile's scratchpad, from the request network.
        responses_out: Their responses, to the response network.
        dta_done: The DTA's ``done``, for monitors.
        counters: The DTA's counters, and the network latency of read responses from L2.
        idle: Every submodule is idle.

    Latency: four cycles from ``requests_in`` to ``responses_out``; see the submodules for the other
    paths.
    Combinational paths: none.
    Errors: those of its submodules.
    """

    node: Signal
    now: Signal
    bus_request: PulseInterface
    bus_reply: PulseInterface
    core_command: PulseInterface
    core_reply: PulseInterface
    spm_access: PulseInterface
    spm_data: PulseInterface
    cache_requests: LinkInterface
    cache_responses: PulseInterface
    requests_out: LinkInterface
    responses_in: LinkInterface
    requests_in: LinkInterface
    responses_out: LinkInterface
    dta_done: PulseInterface
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._config = config
        self._dta = get_dta_kind(config).create(config)
        self._dta_counters = list(self._dta.counters.signature.members)
        super().__init__(
            {
                "node": In(NODE_BITS),
                "now": In(NOW_BITS),
                "bus_request": In(Pulse(BusRequest)),
                "bus_reply": Out(Pulse(BusReply)),
                "core_command": Out(Pulse(BusRequest)),
                "core_reply": In(Pulse(BusReply)),
                "spm_access": Out(Pulse(RowAccess)),
                "spm_data": In(Pulse(128)),
                "cache_requests": In(Link(Flit)),
                "cache_responses": Out(Pulse(Flit)),
                "requests_out": Out(Link(Flit)),
                "responses_in": In(Link(Flit)),
                "requests_in": In(Link(Flit)),
                "responses_out": Out(Link(Flit)),
                "dta_done": Out(Pulse(DtaState)),
                "counters": Out(
                    counters(*self._dta_counters, *get_latency_counter_names("read_response"))
                ),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        node = add_register(m, "local_node", self.node)
        m.submodules.bus = bus = BusDecoder(config)
        m.submodules.dta = dta = self._dta
        m.submodules.port = port = RequestPort(config)
        m.submodules.from_cache = from_cache = LinkReceiver(Flit, REQUEST_CREDITS)
        m.submodules.input = receiver = LinkReceiver(Flit, config.buffer_depth)
        m.submodules.spm_responder = spm_responder = SramResponder()
        m.submodules.output = sender = LinkSender(Flit, config.buffer_depth)
        for outer, inner in (
            (self.bus_request, bus.request),
            (self.bus_reply, bus.reply),
            (self.core_command, bus.core_command),
            (self.core_reply, bus.core_reply),
            (self.cache_requests, from_cache.link),
            (self.requests_out, port.network_requests),
            (self.responses_in, port.network_responses),
            (self.requests_in, receiver.link),
            (self.responses_out, sender.link),
            (self.dta_done, dta.done),
        ):
            wiring.connect(m, wiring.flipped(outer), inner)
        wiring.connect(m, bus.dta_command, dta.command)
        wiring.connect(m, dta.reply, bus.dta_reply)
        wiring.connect(m, receiver.o, spm_responder.requests)
        merge(m, [dta.requests, from_cache.o], port.requests)

        reply, spm_response = port.replies.payload, spm_responder.replies.payload
        submodules = (bus, dta, port, from_cache, receiver, spm_responder, sender)
        m.d.comb += [
            bus.now.eq(self.now),
            port.now.eq(self.now),
            port.node.eq(node),
            dta.node.eq(node),
            self.cache_responses.valid.eq(port.replies.valid & reply.from_cache),
            self.cache_responses.payload.eq(reply),
            dta.responses.valid.eq(port.replies.valid & ~reply.from_cache),
            dta.responses.payload.eq(reply),
            sender.i.valid.eq(spm_responder.replies.valid),
            sender.i.payload.eq(
                stamp_flit(
                    m,
                    spm_response,
                    node=node,
                    bank=0,
                    now=self.now,
                    destination=spm_response.source,
                )
            ),
            spm_responder.replies.ready.eq(sender.i.ready),
            self.idle.eq(Cat(part.idle for part in submodules).all()),
        ]
        self._arbitrate_spm_port(m, spm_responder)

        for name in self._dta_counters:
            m.d.comb += getattr(self.counters, name).eq(getattr(dta.counters, name))
        flit = self.responses_in.payload
        from_l2 = self.responses_in.valid & flit.source.bank & (flit.kind == Kind.READ)
        measure_latency(m, self.counters, "read_response", valid=from_l2, flit=flit, now=self.now)
        return m

    def _arbitrate_spm_port(self, m: Module, spm_responder: SramResponder) -> None:
        """Arbitrate the SPM's network port: DTA writes first, then round-robin among the others."""
        dta, access = self._dta, self.spm_access.payload
        requests = Cat(dta.spm_read.valid, spm_responder.access.valid)
        grant = round_robin(m, Mux(dta.spm_write.valid, 0, requests), name="spm_arbiter")
        m.d.comb += [
            Cat(dta.spm_read.ready, spm_responder.access.ready).eq(grant),
            self.spm_access.valid.eq(dta.spm_write.valid | requests.any()),
            dta.spm_data.eq(self.spm_data.payload),
            spm_responder.data.eq(self.spm_data.payload),
        ]
        with m.If(dta.spm_write.valid):
            m.d.comb += access.eq(dta.spm_write.payload)
        with m.Elif(dta.spm_read.ready):
            m.d.comb += access.row.eq(dta.spm_read.payload)
        with m.Elif(spm_responder.access.ready):
            m.d.comb += access.eq(spm_responder.access.payload)
