"""The cache in an L2 bank."""

from typing import Any, cast

from amaranth import Cat, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import REGION_SHIFT, UNCACHED_BASE, divide, get_global_block
from godsont.hdl.config import ChipConfig
from godsont.hdl.dram.ports import LINK_CREDITS
from godsont.hdl.flow import LinkReceiver, SyncFifo, delay
from godsont.hdl.l2.dram_request_queue import (
    COMBINING_TIMESTAMP_BITS,
    DramRequestQueue,
    has_combining_timed_out,
)
from godsont.hdl.l2.layout import ALL_WORDS, LINE_ROWS, ROW_WORDS, Beat, Line, split_block_index
from godsont.hdl.l2.tag_array import TagArray
from godsont.hdl.lib.ram import Ram
from godsont.hdl.links import NOW_BITS, Flit, Kind, Link, LinkInterface, SignalBundle, counters

COUNTERS = ("l2_hits", "l2_misses", "l2_write_backs")
_ROUND_TRIP = 3  # Cycles from reserving a reply FIFO entry until it can be reserved again.

Header = data.StructLayout({name: field.shape for name, field in Flit.as_shape() if name != "data"})
_DATA_BITS = Flit.as_shape()["data"].width


class Step(enum.Enum, shape=3):
    """The operation that a lookup in the tag array belongs to."""

    NONE = 0
    REQUEST = 1
    REPLAY = 2
    REFILL = 3
    WRITE_BACK = 4


class _ControlSignals:
    """The control state that the pipeline stages share."""

    def __init__(self, request_valid: Value, miss_queue_valid: Value) -> None:
        # Stage 1.
        self.next_step = Signal(Step)
        self.can_accept = Signal()
        self.accept = request_valid & self.can_accept
        # Stage 2.
        self.step = Signal(Step)
        self.request: Any = Signal(Flit, reset_less=True)
        self.refill_beat: Any = Signal(Beat, reset_less=True)
        self.is_request = self.step == Step.REQUEST
        self.is_replay = self.step == Step.REPLAY
        self.done = Signal()  # The request or replay does not have to be retried.
        self.respond = Signal()  # It gets its reply now.
        self.retry_replay = Signal()  # The replay must be retried although no event has occurred.
        # Retries and flow control.
        self.request_pending = Signal()  # ``request`` has not finished.
        self.request_retry_enable = Signal()
        self.replay_retry_enable = Signal()
        self.replay_request = miss_queue_valid & self.replay_retry_enable & ~self.is_replay
        self.replies_reserved = Signal(range(32))  # Reserved entries of the reply FIFO.


class L2Cache(wiring.Component):
    """A non-blocking, write-back, set-associative cache.

    A read miss allocates a line, fetches its block and waits in the miss queue, from which it is
    replayed. A write miss allocates a line and fetches nothing. A dirty line keeps its data until
    DRAM has acknowledged it, so in every cycle the RAMs and DRAM together contain all that was
    written. Write-backs are eager: they start when a line becomes the next victim, and when a block
    beyond the first ``l2_blocks`` becomes fully dirty, which keeps a stream in order.

    The uncached window uses the same lines, and so is coherent with the cached one. Its reads share
    a fetch only while that is outstanding, and its writes get their reply once they are in DRAM.

    A request that finds no free line or queue entry blocks later requests, but never the refills,
    write-backs and replays that will free one.

    Ports:
        now: The cycle number, for write combining.
        requests: Read and write flits.
        replies: A flit per request, whose ``source`` is still the requester.
        to_dram: Fetches and write-backs.
        from_dram: Refills and write acknowledgements.
        counters: Requests that hit and that miss, and lines written back.
        idle: High when the next clock would change no state.

    Latency: a hit takes ``2 + extra_latency`` cycles, at one per cycle.
    Combinational paths: none.
    Errors: none.
    """

    now: Signal
    requests: stream.Interface
    replies: stream.Interface
    to_dram: LinkInterface
    from_dram: LinkInterface
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig, extra_latency: int) -> None:
        self._config, self._extra_latency = config, extra_latency
        self._reply_depth = _ROUND_TRIP + extra_latency
        self.tag_array = TagArray(config.l2_sets, config.l2_ways)
        self.ram = Ram("l2", rows=config.l2_sets * config.l2_ways * LINE_ROWS, words=ROW_WORDS)
        super().__init__(
            {
                "now": In(NOW_BITS),
                "requests": In(stream.Signature(Flit)),
                "replies": Out(stream.Signature(Flit)),
                "to_dram": Out(Link(Beat)),
                "from_dram": In(Link(Beat)),
                "counters": Out(counters(*COUNTERS)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._refill_fifo = LinkReceiver(Beat, LINK_CREDITS)
        self._dram_queue = DramRequestQueue()
        self._miss_queue = SyncFifo(Header, self._config.l2_waiting)
        m.submodules.directory = tag_array = self.tag_array  # The host finds RAMs by this name.
        m.submodules.ram = self.ram
        m.submodules.refill_fifo = refill_fifo = self._refill_fifo
        m.submodules.dram_queue = dram_queue = self._dram_queue
        m.submodules.miss_queue = miss_queue = self._miss_queue
        wiring.connect(m, wiring.flipped(self.from_dram), refill_fifo.link)
        wiring.connect(m, dram_queue.link, wiring.flipped(self.to_dram))

        control = _ControlSignals(self.requests.valid, miss_queue.o.valid)
        self._select_step(m, control)
        header = self._execute_step(m, control)
        self._schedule_retries(m, control)
        self._send_reply(m, control.respond, header)
        self._count_events(m, control)

        reserve = control.accept | (control.next_step == Step.REPLAY)
        cancel = (control.is_replay | control.is_request & control.done) & ~control.respond
        reply_sent = self.replies.valid & self.replies.ready
        m.d.sync += control.replies_reserved.eq(
            control.replies_reserved + reserve - cancel - reply_sent
        )

        pipeline_idle = (
            (control.step == Step.NONE)
            & ~control.replay_request
            & ~(control.request_pending & control.request_retry_enable)
        )
        m.d.comb += self.idle.eq(
            pipeline_idle
            & (control.replies_reserved == control.request_pending)
            & tag_array.ready
            & refill_fifo.idle
            & dram_queue.idle
        )
        return m

    def _select_step(self, m: Module, control: _ControlSignals) -> None:
        """Stage 1: arbitrate among refill, write-back, replay and request, and start the lookup."""
        config, tag_array = self._config, self.tag_array
        refill_fifo, dram_queue, miss_queue = self._refill_fifo, self._dram_queue, self._miss_queue
        address = Signal(32)
        m.d.comb += address.eq(self.requests.payload.address)
        with m.If(refill_fifo.o.valid):
            m.d.comb += [control.next_step.eq(Step.REFILL), refill_fifo.o.ready.eq(1)]
            m.d.sync += control.refill_beat.eq(refill_fifo.o.payload)
        with m.Elif(dram_queue.row_request):
            m.d.comb += control.next_step.eq(Step.WRITE_BACK)
        with m.Elif(control.replay_request):
            m.d.comb += address.eq(miss_queue.o.payload.address)
            with m.If(control.replies_reserved != self._reply_depth):
                m.d.comb += control.next_step.eq(Step.REPLAY)
        with m.Elif(control.request_pending & ~(control.is_request & control.done)):
            m.d.comb += address.eq(control.request.address)
            with m.If(control.request_retry_enable & ~control.is_request):
                m.d.comb += control.next_step.eq(Step.REQUEST)
        with m.Else():
            # A held request keeps its reply FIFO entry; a replay waits for one of the others.
            m.d.comb += control.can_accept.eq(
                tag_array.ready & (control.replies_reserved != self._reply_depth)
            )
        with m.If(control.is_request & control.done):
            m.d.sync += control.request_pending.eq(0)
        with m.If(control.accept):
            m.d.comb += control.next_step.eq(Step.REQUEST)
            m.d.sync += [control.request.eq(self.requests.payload), control.request_pending.eq(1)]
        m.d.sync += control.step.eq(control.next_step)
        block_index, _ = divide(get_global_block(address), config.l2_banks)
        tag, set_index = split_block_index(config, block_index)
        m.d.comb += [
            self.requests.ready.eq(control.can_accept),
            tag_array.lookup_valid.eq(control.next_step != Step.NONE),
        ]
        with m.If(refill_fifo.o.valid):
            m.d.comb += tag_array.lookup_address.eq(refill_fifo.o.payload.line)
        with m.Elif(dram_queue.row_request):
            m.d.comb += tag_array.lookup_address.eq(dram_queue.writeback_address)
        with m.Else():
            m.d.comb += [
                tag_array.lookup_address.tag.eq(tag),
                tag_array.lookup_address.set.eq(set_index),
            ]

    def _execute_step(self, m: Module, control: _ControlSignals) -> data.View:
        """Stage 2: update the tag array and access the data RAM; return the request's header."""
        tag_array, dram_queue, miss_queue = self.tag_array, self._dram_queue, self._miss_queue
        port, line = self.ram.ports[0], tag_array.line
        header: Any = Signal(Header)
        updated: Any = tag_array.updated_line
        row = Signal(range(LINE_ROWS))
        request_header = control.request.as_value()[_DATA_BITS:]
        m.d.comb += [
            header.eq(Mux(control.is_replay, miss_queue.o.payload, request_header)),
            updated.eq(line),
            row.eq(header.address[4:]),
            port.row.eq(Cat(row, tag_array.slot)),
            port.write_data.eq(
                Mux(control.step == Step.REFILL, control.refill_beat.data, control.request.data)
            ),
            dram_queue.now.eq(self.now),
            dram_queue.line.eq(tag_array.address),
            dram_queue.writeback_tag.eq(tag_array.address.tag),
            dram_queue.row_data.eq(port.read_data),
            miss_queue.i.payload.eq(header),
            miss_queue.i.payload.sent.eq(self.now[:COMBINING_TIMESTAMP_BITS]),
        ]
        with m.Switch(control.step):
            with m.Case(Step.REQUEST, Step.REPLAY):
                self._serve_request(m, control, header)
            with m.Case(Step.REFILL):
                missing = line.missing.word_select(control.refill_beat.row, ROW_WORDS)
                m.d.comb += [
                    row.eq(control.refill_beat.row),
                    tag_array.update.eq(1),
                    updated.busy.eq(control.refill_beat.row != LINE_ROWS - 1),
                ]
                with m.If(~control.refill_beat.write):
                    m.d.comb += [
                        port.write_mask.eq(missing),
                        updated.missing.eq(
                            line.missing & ~_expand_row_mask(-1, control.refill_beat.row)
                        ),
                    ]
            with m.Case(Step.WRITE_BACK):
                m.d.comb += [
                    dram_queue.row_valid.eq(1),
                    dram_queue.dirty.eq(Mux(tag_array.hit & ~line.busy, line.dirty, 0)),
                    row.eq(dram_queue.row),
                    port.read.eq(1),
                    tag_array.update.eq(dram_queue.writeback_started),
                    updated.dirty.eq(0),
                    updated.busy.eq(1),
                ]

        with m.If(ResetSignal()):  # The host may have changed this line since it was looked up.
            m.d.comb += port.write_mask.eq(0)
        return cast(data.View, header)

    def _serve_request(self, m: Module, control: _ControlSignals, header: data.View) -> None:
        """Execute a request or its replay, and write back the next victim if it allocates."""
        tag_array, dram_queue, miss_queue = self.tag_array, self._dram_queue, self._miss_queue
        stored_line = tag_array.line
        line: Any = Signal(Line)  # The entry that hits, or an empty one with the request's tag.
        words = Signal.like(stored_line.dirty)
        needs_line = Signal()
        has_line = tag_array.hit | ~stored_line.busy & (stored_line.dirty == 0)
        m.d.comb += [
            line.eq(stored_line),
            tag_array.updated_line.eq(line),
            words.eq(_expand_row_mask(header.mask, header.address[4:6])),
        ]
        with m.If(~tag_array.hit):
            m.d.comb += [
                line.eq(Line.const({"missing": ALL_WORDS})),
                line.tag.eq(tag_array.address.tag),
                line.wrap.eq(~stored_line.wrap),
            ]

        with m.If(header.kind == Kind.READ):
            self._serve_read(m, control, header, line, has_line=has_line, needs_line=needs_line)
        with m.Elif(control.is_replay):
            self._replay_uncached_write(m, control, header, line, words)
        with m.Else():
            m.d.comb += needs_line.eq(1)
            self._serve_write(m, control, header, line, words, has_line=has_line)
        m.d.comb += [
            miss_queue.i.valid.eq(control.done & ~control.respond),
            miss_queue.o.ready.eq(control.done & control.is_replay),
        ]

        with m.If(needs_line & ~tag_array.hit):
            victim: Any = data.View(Line, Mux(has_line, tag_array.next_victim, stored_line))
            m.d.comb += [
                dram_queue.writeback.eq(victim.dirty.any() & ~victim.busy),
                dram_queue.writeback_tag.eq(victim.tag),
            ]

    def _serve_read(
        self,
        m: Module,
        control: _ControlSignals,
        header: data.View,
        line: data.View,
        *,
        has_line: Value,
        needs_line: Signal,
    ) -> None:
        """Reply to a read that hits; otherwise queue it, and fetch its line unless that is busy."""
        tag_array, dram_queue, miss_queue = self.tag_array, self._dram_queue, self._miss_queue
        port, updated = self.ram.ports[0], tag_array.updated_line
        row, uncached = header.address[4:6], _is_uncached(header.address)
        present = line.missing.word_select(row, ROW_WORDS) == 0
        with m.If(present & (control.is_replay | ~uncached)):
            m.d.comb += [
                Cat(control.done, control.respond, port.read).eq(-1),
                tag_array.update.eq(control.is_replay),
                updated.refill_unread.eq(0),
            ]
        with m.Elif(line.busy | line.refill_unread & present):
            m.d.comb += control.done.eq(~control.is_replay & miss_queue.i.ready)
        with m.Elif(control.is_replay | miss_queue.i.ready):
            m.d.comb += [
                needs_line.eq(1),
                dram_queue.fetch.eq(has_line & dram_queue.can_fetch),
                tag_array.update.eq(dram_queue.fetch),
                control.done.eq(~control.is_replay & dram_queue.fetch),
                updated.missing.eq(~line.dirty),
                Cat(updated.busy, updated.refill_unread).eq(-1),
            ]

    def _replay_uncached_write(
        self, m: Module, control: _ControlSignals, header: data.View, line: data.View, words: Value
    ) -> None:
        """Reply once ``words`` are in DRAM; request their write-back when combining times out."""
        dram_queue = self._dram_queue
        unwritten = (line.dirty & words).any()
        m.d.comb += Cat(control.done, control.respond).eq((~line.busy & ~unwritten).replicate(2))
        with m.If(unwritten & ~line.busy):
            combining_done = has_combining_timed_out(self.now, header.sent)
            m.d.comb += [
                dram_queue.writeback.eq(combining_done),
                control.retry_replay.eq(~combining_done),
            ]

    def _serve_write(
        self,
        m: Module,
        control: _ControlSignals,
        header: data.View,
        line: data.View,
        words: Value,
        *,
        has_line: Value,
    ) -> None:
        """Write ``words`` to the line without a fetch; reply at once unless it is uncached."""
        tag_array, dram_queue, miss_queue = self.tag_array, self._dram_queue, self._miss_queue
        port, updated = self.ram.ports[0], tag_array.updated_line
        uncached = _is_uncached(header.address)
        is_streaming = uncached | (tag_array.address.tag >= self._config.l2_ways)
        completes_line = is_streaming & (updated.dirty == ALL_WORDS) & (line.dirty != ALL_WORDS)
        has_capacity = (~uncached | miss_queue.i.ready) & (
            ~completes_line | dram_queue.can_writeback
        )
        m.d.comb += [
            control.done.eq(has_line & has_capacity),
            control.respond.eq(control.done & ~uncached),
            tag_array.update.eq(control.done),
            updated.dirty.eq(line.dirty | words),
            updated.missing.eq(line.missing & ~words),
            port.write_mask.eq(Mux(control.done, header.mask, 0)),
            dram_queue.writeback.eq(control.done & completes_line),
            dram_queue.combine.eq(control.done & uncached & (line.dirty == 0)),
        ]

    def _schedule_retries(self, m: Module, control: _ControlSignals) -> None:
        """Enable the retry of a blocked request or replay after an event that may unblock it.

        The events are the end of a refill or write-back, a freed entry in the DRAM request queue,
        and a pop of the miss queue.
        """
        refill_fifo, dram_queue, miss_queue = self._refill_fifo, self._dram_queue, self._miss_queue
        dram_response_done = refill_fifo.o.valid & (refill_fifo.o.payload.row == LINE_ROWS - 1)
        retry_event = dram_response_done | dram_queue.entry_freed | control.is_replay & control.done
        with m.If(retry_event | control.accept):
            m.d.sync += control.request_retry_enable.eq(1)
        with m.Elif(control.is_request):
            m.d.sync += control.request_retry_enable.eq(0)
        with m.If(retry_event | ~miss_queue.o.valid & miss_queue.i.valid):
            m.d.sync += control.replay_retry_enable.eq(1)
        with m.Elif(control.is_replay):
            m.d.sync += control.replay_retry_enable.eq(control.retry_replay)

    def _count_events(self, m: Module, control: _ControlSignals) -> None:
        """Increment the hit, miss and write-back counters."""
        served, is_hit = control.is_request & control.done, self.tag_array.hit & control.respond
        events = (served & is_hit, served & ~is_hit, self._dram_queue.writeback_started)
        for name, event in zip(COUNTERS, events, strict=True):
            counter = getattr(self.counters, name)
            with m.If(event):
                m.d.sync += counter.eq(counter + 1)

    def _send_reply(self, m: Module, respond: Value, header: data.View) -> None:
        """Stage 3: join ``header`` with the data that was read. A reply bypasses an empty FIFO."""
        m.submodules.replies = queue = SyncFifo(Flit, self._reply_depth)
        valid, header, _ = delay(m, "reply_header", respond, header, 1)
        row = Mux(header.kind == Kind.READ, self.ram.ports[0].read_data, 0)
        valid, flit, _ = delay(m, "extra_stage", valid, Cat(row, header), self._extra_latency)
        m.d.comb += [
            queue.i.valid.eq(valid & (queue.o.valid | ~self.replies.ready)),
            queue.i.payload.eq(flit),
            queue.o.ready.eq(self.replies.ready),
            self.replies.valid.eq(valid | queue.o.valid),
            self.replies.payload.eq(Mux(queue.o.valid, queue.o.payload, flit)),
        ]


def _expand_row_mask(row_mask: Value | int, row: Value) -> Value:
    """Return the word mask of a whole line for ``row_mask`` in ``row``."""
    return Value.cast(row_mask & (1 << ROW_WORDS) - 1) << ROW_WORDS * row


def _is_uncached(address: Value) -> Value:
    """Return whether ``address`` is in the uncached window."""
    return address[REGION_SHIFT:] == UNCACHED_BASE >> REGION_SHIFT
