"""An L2 bank."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import LinkReceiver, LinkSender, merge
from godsont.hdl.l2.cache import COUNTERS, L2Cache
from godsont.hdl.l2.layout import Beat
from godsont.hdl.l2.sync import SyncUnit
from godsont.hdl.links import NOW_BITS, Flit, Kind, Link, LinkInterface, SignalBundle, counters
from godsont.hdl.noc.endpoint import get_latency_counter_names, measure_latency, stamp_flit

_MIN_LATENCY = 4  # Input FIFO, tag array, data RAM and output register.


class Bank(wiring.Component):
    """A slice of the L2 cache. With ``has_sync``, the sync unit shares its port.

    Ports:
        node: This block's mesh position, a constant.
        now: The cycle number.
        requests: Flits from the request network.
        responses: Flits to the response network.
        to_dram: :class:`Beat` requests to the gateway.
        from_dram: Refills and write acknowledgements from the gateway.
        counters: The network latency of read and write requests, and the cache's counters.
        idle: High when the next clock would change no state.

    Latency: a hit takes ``l2_latency`` cycles from ``requests`` to ``responses``, at one per cycle.
    Combinational paths: none.
    Errors: none; the requester's hub sends it only addresses that map to this bank.
    """

    node: Signal
    now: Signal
    requests: LinkInterface
    responses: LinkInterface
    to_dram: LinkInterface
    from_dram: LinkInterface
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig, *, has_sync: bool = False) -> None:
        self._config, self._has_sync = config, has_sync
        self.cache = L2Cache(config, config.l2_latency - _MIN_LATENCY)
        latencies = (
            *get_latency_counter_names("read_request"),
            *get_latency_counter_names("write_request"),
        )
        super().__init__(
            {
                "node": In(NODE_BITS),
                "now": In(NOW_BITS),
                "requests": In(Link(Flit)),
                "responses": Out(Link(Flit)),
                "to_dram": Out(Link(Beat)),
                "from_dram": In(Link(Beat)),
                "counters": Out(counters(*latencies, *COUNTERS)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        m.submodules.input = receiver = LinkReceiver(Flit, config.buffer_depth)
        m.submodules.cache = cache = self.cache
        m.submodules.output = sender = LinkSender(Flit, config.buffer_depth)
        wiring.connect(m, cache.to_dram, wiring.flipped(self.to_dram))
        wiring.connect(m, wiring.flipped(self.from_dram), cache.from_dram)
        wiring.connect(m, wiring.flipped(self.requests), receiver.link)
        wiring.connect(m, sender.link, wiring.flipped(self.responses))
        idle = receiver.idle & cache.idle & sender.idle

        request, replies = receiver.o.payload, cache.replies
        if self._has_sync:
            m.submodules.sync_unit = sync = SyncUnit(config)
            is_memory_access = (request.kind == Kind.READ) | (request.kind == Kind.WRITE)
            for port, selected in (
                (cache.requests, is_memory_access),
                (sync.requests, ~is_memory_access),
            ):
                m.d.comb += [port.valid.eq(receiver.o.valid & selected), port.payload.eq(request)]
            m.d.comb += receiver.o.ready.eq(
                Mux(is_memory_access, cache.requests.ready, sync.requests.ready)
            )
            replies = stream.Signature(Flit).create(path=("replies",))
            merge(m, [cache.replies, sync.replies], replies)
            reply = replies.payload
            requester = Mux(cache.replies.ready, reply.source, reply.destination)
            idle &= sync.idle
        else:
            wiring.connect(m, receiver.o, cache.requests)
            requester = replies.payload.source

        for name in COUNTERS:
            m.d.comb += getattr(self.counters, name).eq(getattr(cache.counters, name))
        m.d.comb += [
            cache.now.eq(self.now),
            sender.i.valid.eq(replies.valid),
            replies.ready.eq(sender.i.ready),
            sender.i.payload.eq(
                stamp_flit(
                    m, replies.payload, node=self.node, bank=1, now=self.now, destination=requester
                )
            ),
            self.idle.eq(idle),
        ]

        flit = self.requests.payload
        for message, kind in (("read_request", Kind.READ), ("write_request", Kind.WRITE)):
            valid = self.requests.valid & (flit.kind == kind)
            measure_latency(m, self.counters, message, valid=valid, flit=flit, now=self.now)
        return m
