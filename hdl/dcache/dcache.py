"""A core's data cache, which is also its path to everything outside its local scratchpad."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import enum, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import GLOBAL_BASE, REGION_SHIFT
from godsont.hdl.config import ChipConfig
from godsont.hdl.dcache.tag_array import ROW_SHIFT, ROW_WORDS, Geometry, TagArray
from godsont.hdl.dcache.writeback_buffer import REQUEST_CREDITS, WritebackBuffer
from godsont.hdl.lib.datapath import select_by_index
from godsont.hdl.lib.ram import Ram
from godsont.hdl.links import (
    CacheAccess,
    CacheReply,
    Flit,
    Kind,
    Link,
    LinkInterface,
    Pulse,
    PulseInterface,
    SignalBundle,
    counters,
)
from godsont.hdl.registers import BARRIER, CACHE_FLUSH, LOCK_ACQUIRE, LOCK_RELEASE, Fault

__all__ = ["REQUEST_CREDITS", "DataCache"]

GLOBAL_REGION = Const(GLOBAL_BASE >> REGION_SHIFT, 32 - REGION_SHIFT)
SYNC_KINDS = {BARRIER: Kind.BARRIER, LOCK_ACQUIRE: Kind.ACQUIRE, LOCK_RELEASE: Kind.RELEASE}


class DcacheState(enum.Enum, shape=3):
    """The state of the pending access."""

    EMPTY = 0
    LOOKUP = 1  # Reply to a hit, or request the first row of a missing line.
    FILL = 2  # Request its other rows.
    EVICT = 3  # Queue a dirty line's rows.
    DRAIN = 4  # Find the next line to flush, or send an uncached request after the write-backs.
    WAIT = 5  # Wait for the responses.
    REPLY = 6


class _PendingAccess:
    """The registers of the access being served, and the signals decoded from them."""

    def __init__(self, geometry: Geometry, *, line_dirty: Value) -> None:
        self.state = Signal(DcacheState)
        access: Any = Signal(CacheAccess, name="pending", reset_less=True)
        self.access = access
        self.accept = Signal()  # Load ``access`` from the input.
        self.is_cached = Signal()
        self.is_sync = Signal()  # It writes a sync register.
        self.pair_mask = Signal(2)
        self.row_mask = Signal(ROW_WORDS)
        self.row = Signal(range(geometry.line_rows))  # The row being filled or evicted.
        self.row_step = Signal()  # Process ``row`` in this cycle.
        self.responses_remaining = Signal(range(geometry.line_rows + 1), reset_less=True)
        self.response_data = Signal(64, reset_less=True)
        self.fault = Signal(Fault)
        self.store_data = Mux(access.pair, access.data, access.data[:32].replicate(2))
        self.last_row = self.row == geometry.line_rows - 1
        self.row_offset = Cat(Const(0, ROW_SHIFT), self.row)
        self.line_dirty = line_dirty


class DataCache(wiring.Component):
    """A blocking, write-back, write-allocate cache of global memory with scope consistency.

    Only a kernel's accesses to global memory are cached. Any other access becomes one request, sent
    after the outstanding write-backs are acknowledged; a program's access first writes back and
    invalidates its line. A program's write to a sync register first writes back every dirty line.
    Write-backs carry only the words that were stored.

    Ports:
        access: The core's :class:`CacheAccess`.
        reply: Its :class:`CacheReply`.
        requests: Flits to the hub, which has ``REQUEST_CREDITS`` entries.
        responses: Their responses, in any order.
        counters: ``hits`` and ``misses`` count cached accesses, and ``write_backs`` lines.
        idle: High when the next clock would change no state.

    Latency: a hit takes one cycle. A miss sends its first read two cycles after the access, then
    one per cycle, then its victim's writes, and replies a cycle after the last read returns. A
    flush spends one cycle more than its rows on each dirty line, and none on the others.
    Combinational paths: none.
    Errors: a response's fault goes to the core, with the address (for a sync register, the written
    value) as data. A miss that faults allocates nothing.
    """

    access: PulseInterface
    reply: PulseInterface
    requests: LinkInterface
    responses: PulseInterface
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._geometry = Geometry(config.dcache_bytes, config.dcache_line_bytes, config.dcache_ways)
        super().__init__(
            {
                "access": In(Pulse(CacheAccess)),
                "reply": Out(Pulse(CacheReply)),
                "requests": Out(Link(Flit)),
                "responses": In(Pulse(Flit)),
                "counters": Out(counters("hits", "misses", "write_backs")),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._tag_array = TagArray(self._geometry)
        self._writeback_buffer = WritebackBuffer(self._geometry)
        m.submodules.tag_array = tag_array = self._tag_array
        m.submodules.writeback_buffer = writeback_buffer = self._writeback_buffer
        wiring.connect(m, wiring.flipped(self.requests), writeback_buffer.requests)
        wiring.connect(m, wiring.flipped(self.responses), writeback_buffer.responses)

        pending = _PendingAccess(self._geometry, line_dirty=tag_array.dirty_words.any())
        self._decode_access(m, pending)
        self._evict_rows(m, pending)
        self._collect_responses(m, pending)
        self._add_state_machine(m, pending)
        self._build_request(m, pending)
        self._add_data_array(m, pending)
        self._drive_reply(m, pending)

        bus_lookup = (pending.state == DcacheState.LOOKUP) & pending.access.from_bus
        active = self.reply.valid | writeback_buffer.request.valid | pending.row_step | bus_lookup
        m.d.comb += self.idle.eq(
            writeback_buffer.idle & ~(active | tag_array.select_dirty | tag_array.invalidate_all)
        )
        return m

    def _decode_access(self, m: Module, pending: _PendingAccess) -> None:
        """Decode the pending access, and look up the next one in the tag array."""
        geometry = self._geometry
        tag_array = self._tag_array
        writeback_buffer = self._writeback_buffer
        access = pending.access
        address = pending.access.address
        next_access = self.access.payload
        m.d.comb += [
            pending.accept.eq(
                self.access.valid & ((pending.state == DcacheState.EMPTY) | self.reply.valid)
            ),
            pending.is_cached.eq((address[REGION_SHIFT:] == GLOBAL_REGION) & ~access.from_bus),
            pending.is_sync.eq(
                access.from_bus & access.write & address.matches(CACHE_FLUSH, *SYNC_KINDS)
            ),
            pending.pair_mask.eq(Mux(access.pair, 0b11, 1 << address[2])),
            pending.row_mask.eq(Mux(address[3], pending.pair_mask << 2, pending.pair_mask)),
            tag_array.lookup.eq(pending.accept),
            tag_array.lookup_index.eq(next_access.address[geometry.index]),
            tag_array.select_way.eq(pending.state == DcacheState.LOOKUP),
            tag_array.tag.eq(address[geometry.tag]),
            tag_array.written_words.eq(
                Mux(access.write, pending.row_mask << Cat(Const(0, 2), address[geometry.row]), 0)
            ),
            writeback_buffer.probe.eq(address),
        ]

    def _evict_rows(self, m: Module, pending: _PendingAccess) -> None:
        """Pass one row of a dirty line to the write-back buffer in each step.

        A victim's row is read in the step that requests its replacement, so before any response
        can overwrite it.
        """
        tag_array = self._tag_array
        writeback_buffer = self._writeback_buffer
        evicted = self._writeback_buffer.evicted.payload
        m.d.comb += [
            writeback_buffer.evicted.valid.eq(pending.row_step & pending.line_dirty),
            evicted.address.eq(
                Cat(pending.row_offset, tag_array.index, tag_array.line_tag, GLOBAL_REGION)
            ),
            evicted.mask.eq(tag_array.dirty_words.word_select(pending.row, ROW_WORDS)),
            evicted.last.eq(pending.last_row),
            tag_array.mark_clean.eq(writeback_buffer.evicted.valid & pending.last_row),
        ]
        with m.If(pending.row_step):
            m.d.sync += pending.row.eq(pending.row + 1)
        with m.If(tag_array.mark_clean):
            m.d.sync += self.counters.write_backs.eq(self.counters.write_backs + 1)

    def _collect_responses(self, m: Module, pending: _PendingAccess) -> None:
        """Count demand responses, and capture the addressed doubleword and any fault."""
        geometry = self._geometry
        writeback_buffer = self._writeback_buffer
        address = pending.access.address
        response = self.responses.payload
        with m.If(writeback_buffer.demand_response):
            m.d.sync += pending.responses_remaining.eq(pending.responses_remaining - 1)
            with m.If(response.address[geometry.row] == address[geometry.row]):
                m.d.sync += pending.response_data.eq(
                    Mux(address[3], response.data[64:], response.data[:64])
                )
            with m.If(response.fault != Fault.NONE):
                m.d.sync += pending.fault.eq(response.fault)

    def _add_state_machine(self, m: Module, pending: _PendingAccess) -> None:
        """Sequence the pending access through the states of :class:`DcacheState`."""
        geometry = self._geometry
        tag_array = self._tag_array
        writeback_buffer = self._writeback_buffer
        access = pending.access
        address = pending.access.address
        next_access = self.access.payload

        def request_row() -> None:
            """Request the current row of the line being filled."""
            m.d.comb += [pending.row_step.eq(1), writeback_buffer.request.valid.eq(1)]
            m.d.sync += pending.state.eq(Mux(pending.last_row, DcacheState.WAIT, DcacheState.FILL))

        with m.Switch(pending.state):
            with m.Case(DcacheState.LOOKUP):
                can_evict_victim = writeback_buffer.slot_free | ~pending.line_dirty
                with m.If(access.from_bus):
                    m.d.comb += tag_array.invalidate.eq(tag_array.hit)
                    m.d.sync += pending.state.eq(
                        Mux(
                            tag_array.hit & pending.line_dirty, DcacheState.EVICT, DcacheState.DRAIN
                        )
                    )
                with m.Elif(tag_array.hit):
                    m.d.comb += [self.reply.valid.eq(1), tag_array.touch.eq(1)]
                    m.d.sync += self.counters.hits.eq(self.counters.hits + 1)
                with m.Elif(
                    writeback_buffer.can_request & can_evict_victim & ~writeback_buffer.probe_hit
                ):
                    m.d.comb += [tag_array.write_tag.eq(1), tag_array.invalidate.eq(1)]
                    m.d.sync += pending.responses_remaining.eq(geometry.line_rows)
                    m.d.sync += self.counters.misses.eq(self.counters.misses + 1)
                    request_row()
            with m.Case(DcacheState.FILL), m.If(writeback_buffer.can_request):
                request_row()
            with m.Case(DcacheState.EVICT), m.If(writeback_buffer.can_evict):
                m.d.comb += pending.row_step.eq(1)
                with m.If(pending.last_row):
                    m.d.sync += pending.state.eq(DcacheState.DRAIN)
            with m.Case(DcacheState.DRAIN):
                with m.If(pending.is_sync & tag_array.any_dirty):
                    m.d.comb += tag_array.select_dirty.eq(1)
                    m.d.sync += pending.state.eq(DcacheState.EVICT)
                with m.Elif(pending.is_sync & (address == CACHE_FLUSH)):
                    with m.If(writeback_buffer.drained):
                        m.d.comb += tag_array.invalidate_all.eq(1)
                        m.d.sync += pending.state.eq(DcacheState.REPLY)
                with m.Elif(writeback_buffer.drained & writeback_buffer.can_request):
                    # Nothing is fetched until the reply, so lines can be invalidated before it.
                    m.d.comb += tag_array.invalidate_all.eq(
                        pending.is_sync & (address != LOCK_RELEASE)
                    )
                    m.d.comb += writeback_buffer.request.valid.eq(1)
                    m.d.sync += [
                        pending.responses_remaining.eq(1),
                        pending.state.eq(DcacheState.WAIT),
                    ]
            with (
                m.Case(DcacheState.WAIT),
                m.If(writeback_buffer.demand_response & (pending.responses_remaining == 1)),
            ):
                m.d.sync += pending.state.eq(DcacheState.REPLY)
            with m.Case(DcacheState.REPLY):
                m.d.comb += [
                    self.reply.valid.eq(1),
                    tag_array.touch.eq(pending.is_cached & (pending.fault == Fault.NONE)),
                ]
                m.d.sync += pending.fault.eq(Fault.NONE)

        with m.If(pending.accept):
            in_memory = next_access.address[REGION_SHIFT:] == GLOBAL_REGION
            m.d.sync += [
                access.eq(next_access),
                pending.state.eq(Mux(in_memory, DcacheState.LOOKUP, DcacheState.DRAIN)),
            ]
        with m.Elif(self.reply.valid):
            m.d.sync += pending.state.eq(DcacheState.EMPTY)

    def _build_request(self, m: Module, pending: _PendingAccess) -> None:
        """Drive the demand request: a row of a fill, a sync operation or an uncached access."""
        geometry = self._geometry
        access = pending.access
        address = pending.access.address
        request = self._writeback_buffer.request.payload
        with m.If(pending.is_cached):
            m.d.comb += [
                request.address.eq(Cat(pending.row_offset, address[geometry.index.start :])),
                request.mask.eq(-1),
                request.kind.eq(Kind.READ),
            ]
        with m.Elif(pending.is_sync):
            m.d.comb += request.address.eq(access.data[:32])
            for register, kind in SYNC_KINDS.items():
                with m.If(address == register):
                    m.d.comb += request.kind.eq(kind)
        with m.Else():
            m.d.comb += [
                request.data.eq(Mux(access.write, pending.store_data, 0).replicate(2)),
                request.address.eq(address),
                request.mask.eq(pending.row_mask),
                request.kind.eq(Mux(access.write, Kind.WRITE, Kind.READ)),
            ]

    def _add_data_array(self, m: Module, pending: _PendingAccess) -> None:
        """Add a RAM per way. All are read with the tags; a store is written with its reply."""
        geometry = self._geometry
        tag_array = self._tag_array
        writeback_buffer = self._writeback_buffer
        access = pending.access
        address = pending.access.address
        next_access = self.access.payload
        response = self.responses.payload
        storing = tag_array.touch & access.write
        filling = writeback_buffer.demand_response & pending.is_cached
        write_row = Mux(storing, address[geometry.row], response.address[geometry.row])
        next_row = next_access.address[geometry.row.start : geometry.index.stop]
        way_rows = []
        for way in range(geometry.ways):
            rows = geometry.sets * geometry.line_rows
            ram = Ram(f"dcache_way_{way}", rows=rows, words=ROW_WORDS, ports=2)
            m.submodules[f"way_{way}"] = ram
            read_port, write_port = ram.ports
            m.d.comb += [
                read_port.row.eq(
                    Mux(pending.row_step, Cat(pending.row, tag_array.index), next_row)
                ),
                read_port.read.eq(pending.accept | writeback_buffer.evicted.valid),
                write_port.row.eq(Cat(write_row, tag_array.index)),
                write_port.write_data.eq(
                    Mux(storing, pending.store_data.replicate(2), response.data)
                ),
            ]
            with m.If((storing | filling) & (tag_array.way == way)):
                m.d.comb += write_port.write_mask.eq(Mux(storing, pending.row_mask, -1))
            way_rows.append(read_port.read_data)
        line_row = writeback_buffer.evicted_data
        m.d.comb += line_row.eq(select_by_index(way_rows, tag_array.way))

    def _drive_reply(self, m: Module, pending: _PendingAccess) -> None:
        """Drive the reply's data and fault.

        An access that is accepted in the cycle of a store reads the RAM before that store is
        written, so the stored words are forwarded.
        """
        tag_array = self._tag_array
        writeback_buffer = self._writeback_buffer
        access = pending.access
        address = pending.access.address
        next_access = self.access.payload
        line_row = writeback_buffer.evicted_data
        storing = tag_array.touch & access.write
        forward_mask = Signal(2, reset_less=True)
        forward_data = Signal(64, reset_less=True)
        with m.If(pending.accept):
            same_pair = storing & (next_access.address[3:] == address[3:])
            m.d.sync += [
                forward_mask.eq(Mux(same_pair, pending.pair_mask, 0)),
                forward_data.eq(pending.store_data),
            ]
        from_ram = Mux(address[3], line_row[64:], line_row[:64])
        pair = Mux(pending.state == DcacheState.REPLY, pending.response_data, from_ram)
        forwarded_words = Mux(pending.state == DcacheState.REPLY, 0, forward_mask)
        low, high = (
            Mux(
                forwarded_words[word],
                forward_data.word_select(word, 32),
                pair.word_select(word, 32),
            )
            for word in (0, 1)
        )
        m.d.comb += self.reply.payload.fault.eq(pending.fault)
        with m.If(pending.fault != Fault.NONE):
            m.d.comb += self.reply.payload.data.eq(Mux(pending.is_sync, access.data[:32], address))
        with m.Elif(~access.write):
            loaded = Cat(Mux(address[2], high, low), Mux(access.pair, high, 0))
            m.d.comb += self.reply.payload.data.eq(loaded)
