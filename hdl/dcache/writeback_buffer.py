"""The D-cache's write-back buffer and its interface to the network."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.dcache.tag_array import ROW_WORDS, Geometry
from godsont.hdl.flow import LinkSender, SyncFifo
from godsont.hdl.lib.datapath import select_by_index
from godsont.hdl.links import Flit, Kind, Link, LinkInterface, Pulse, PulseInterface

REQUEST_CREDITS = 4
"""The buffer entries that the receiver of the D-cache's ``requests`` must have."""

SLOTS = 2
"""Lines whose write-backs may be outstanding during misses. Slot ``n`` sends tag ``SLOTS + n``."""


class Request(data.Struct):
    """A demand request: one that the core waits for."""

    data: 128
    address: 32
    mask: ROW_WORDS
    kind: Kind


class EvictedRow(data.Struct):
    """One row of a dirty line. ``mask`` marks its dirty words, if it has any."""

    address: 32
    mask: ROW_WORDS
    last: 1


class _Write(data.Struct):
    """A row in the write-back FIFO."""

    data: 128
    address: 32
    mask: ROW_WORDS
    slot: range(SLOTS)


class WritebackBuffer(wiring.Component):
    """Send the cache's demand requests, and its write-backs whenever the link is otherwise free.

    The network may reorder requests, so a line must not be read while it is being written back.
    ``probe_hit`` detects that hazard if each eviction began with ``slot_free``. After other
    evictions, wait for ``drained``.

    Ports:
        request: A demand :class:`Request`; allowed while ``can_request`` is high.
        can_request: A link credit is available.
        demand_response: ``responses`` carries the response to a demand request.
        evicted: An :class:`EvictedRow`; allowed while ``can_evict`` is high.
        evicted_data: That row's data, one cycle later.
        can_evict: The FIFO can accept a row.
        slot_free: A slot is free, and the FIFO can accept a whole line.
        probe: An address to check.
        probe_hit: The line at ``probe`` is being written back.
        drained: Every write has been acknowledged.
        requests: Flits to the hub.
        responses: Flits from the hub.
        idle: High when the next clock would change no state.

    Latency: one cycle from ``request`` to ``requests``, and three from ``evicted``.
    Combinational paths: ``probe`` to ``probe_hit``, ``responses`` to ``demand_response``.
    Errors: none; only lines that were read without a fault are written back.
    """

    request: PulseInterface
    can_request: Signal
    demand_response: Signal
    evicted: PulseInterface
    evicted_data: Signal
    can_evict: Signal
    slot_free: Signal
    probe: Signal
    probe_hit: Signal
    drained: Signal
    requests: LinkInterface
    responses: PulseInterface
    idle: Signal

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "request": In(Pulse(Request)),
                "evicted": In(Pulse(EvictedRow)),
                "evicted_data": In(128),
                "probe": In(32),
                "requests": Out(Link(Flit)),
                "responses": In(Pulse(Flit)),
                "can_request": Out(1),
                "demand_response": Out(1),
                "can_evict": Out(1),
                "slot_free": Out(1),
                "probe_hit": Out(1),
                "drained": Out(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = max(SLOTS * self._geometry.line_rows, 4)  # With fewer than 4, a flush would stall.
        m.submodules.writes = writes = SyncFifo(_Write, depth)
        slot, push_row = self._enqueue_evictions(m, writes, depth)
        self._track_acknowledgements(m, slot, push_row, depth)
        self._send_flits(m, writes)
        return m

    def _enqueue_evictions(self, m: Module, writes: SyncFifo, depth: int) -> tuple[Signal, Signal]:
        """Push evicted rows with dirty words; return the current slot and the push strobe."""
        row = self.evicted.payload
        slot = Signal(range(SLOTS))
        push_row = Signal()
        staged: Any = Signal(EvictedRow, reset_less=True)
        staged_slot = Signal(range(SLOTS), reset_less=True)
        m.d.comb += [
            push_row.eq(self.evicted.valid & row.mask.any()),
            writes.i.payload.eq(Cat(self.evicted_data, staged.address, staged.mask, staged_slot)),
            self.can_evict.eq(writes.level + writes.i.valid < depth),
        ]
        m.d.sync += writes.i.valid.eq(push_row)
        with m.If(push_row):
            m.d.sync += [staged.eq(row), staged_slot.eq(slot)]
        with m.If(self.evicted.valid & row.last):
            m.d.sync += slot.eq(slot + 1)
        return slot, push_row

    def _track_acknowledgements(
        self, m: Module, slot: Signal, push_row: Signal, depth: int
    ) -> None:
        """Count each slot's unacknowledged writes, and compare its line with ``probe``."""
        geometry, row = self._geometry, self.evicted.payload
        line = slice(geometry.index.start, geometry.tag.stop)
        tag = self.responses.payload.tag[: len(slot) + 1]
        max_rows = geometry.sets * geometry.ways * geometry.line_rows + depth
        busy, probe_matches = [], []
        for index in range(SLOTS):
            unacknowledged = Signal(range(max_rows + 1), name=f"unacknowledged_{index}")
            slot_line = Signal(len(row.address[line]), name=f"slot_line_{index}", reset_less=True)
            pushed = push_row & (slot == index)
            acknowledged = self.responses.valid & (tag == SLOTS + index)
            m.d.sync += unacknowledged.eq(unacknowledged + pushed - acknowledged)
            with m.If(pushed):
                m.d.sync += slot_line.eq(row.address[line])
            busy.append(unacknowledged.any())
            probe_matches.append(busy[-1] & (slot_line == self.probe[line]))
        m.d.comb += [
            self.demand_response.eq(self.responses.valid & (tag < SLOTS)),
            self.slot_free.eq(~select_by_index(busy, slot)),
            self.probe_hit.eq(Cat(probe_matches).any()),
            self.drained.eq(~Cat(busy).any()),
        ]

    def _send_flits(self, m: Module, writes: SyncFifo) -> None:
        """Drive ``requests`` with the demand request if there is one, else the oldest write."""
        m.submodules.sender = sender = LinkSender(Flit, REQUEST_CREDITS)
        wiring.connect(m, sender.link, wiring.flipped(self.requests))
        flit, write = sender.i.payload, writes.o.payload
        demand, request = self.request.valid, self.request.payload
        # Assigned under a condition, the flit's constant fields would stay X in Icarus.
        for name in ("data", "address", "mask"):
            m.d.comb += flit[name].eq(Mux(demand, request[name], write[name]))
        m.d.comb += [
            flit.kind.eq(Mux(demand, request.kind, Kind.WRITE)),
            flit.tag.eq(Mux(demand, 0, SLOTS + write.slot)),
            writes.o.ready.eq(sender.i.ready & ~demand),
            flit.from_cache.eq(1),
            sender.i.valid.eq(demand | writes.o.valid),
            self.can_request.eq(sender.i.ready),
            self.idle.eq(sender.idle & ~writes.i.valid & ~(writes.o.valid & sender.i.ready)),
        ]
