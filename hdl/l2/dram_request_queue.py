"""An L2 bank's queue of fetches and write-backs for DRAM."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.dram.ports import BURST_WORDS, LINK_CREDITS
from godsont.hdl.dram_mapping import BLOCK_BITS
from godsont.hdl.flow import SyncFifo
from godsont.hdl.l2.layout import LINE_ROWS, Beat, LineAddress
from godsont.hdl.links import NOW_BITS, Link, LinkInterface

COMBINING_TIMESTAMP_BITS = 16
COMBINING_CYCLES = 128
"""How long an uncached write waits for the rest of its block."""
_FETCH_DEPTH = 8
_WRITEBACK_DEPTH = 16
_COMBINING_DEPTH = 16


def has_combining_timed_out(now: Value, timestamp: Value) -> Value:
    """Return whether ``COMBINING_CYCLES`` have elapsed from ``timestamp`` to ``now``."""
    return (now - timestamp)[:COMBINING_TIMESTAMP_BITS] >= COMBINING_CYCLES


class DramRequestQueue(wiring.Component):
    """Queue the lines to fetch and to write back, and send the two kinds alternately.

    ``writeback`` and ``combine`` are hints: they are dropped if their FIFO is full, or if the line
    has no ``dirty`` words when it is looked up.

    Ports:
        now: The cycle number.
        line: The :class:`LineAddress` for ``fetch`` and ``combine``, and the set for ``writeback``.
        fetch: Queue a fetch of ``line``.
        can_fetch: The fetch FIFO is not full.
        writeback: Queue a write-back of the line with ``writeback_tag`` in the set of ``line``.
        writeback_tag: The tag for ``writeback``.
        can_writeback: The write-back FIFO is not full.
        combine: Queue a write-back of ``line`` for ``COMBINING_CYCLES`` from now.
        entry_freed: A FIFO was popped or a write-back ended, so a blocked request can retry.
        row_request: Asks the cache to look up ``writeback_address``.
        writeback_address: The line being written back.
        row_valid: The cache's response, one cycle after it grants ``row_request``.
        dirty: With ``row_valid``, the line's dirty words.
        row: The index of the row to read.
        writeback_started: The first row of a write-back is being sent.
        row_data: That row's data, one cycle after ``row_valid``.
        link: :class:`Beat` requests to the gateway.
        idle: High when the next clock would change no state.

    Latency: two cycles for a fetch; five for the first row of a write-back.
    Combinational paths: ``row_data`` to ``link``; ``row_valid`` and ``dirty`` to
    ``writeback_started`` and ``entry_freed``.
    Errors: none.
    """

    now: Signal
    line: data.View
    fetch: Signal
    can_fetch: Signal
    writeback: Signal
    writeback_tag: Signal
    can_writeback: Signal
    combine: Signal
    entry_freed: Signal
    row_request: Signal
    writeback_address: data.View
    row_valid: Signal
    dirty: Signal
    row: Signal
    writeback_started: Signal
    row_data: Signal
    link: LinkInterface
    idle: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "now": In(NOW_BITS),
                "line": In(LineAddress),
                "fetch": In(1),
                "writeback": In(1),
                "combine": In(1),
                "row_valid": In(1),
                "can_fetch": Out(1),
                "can_writeback": Out(1),
                "entry_freed": Out(1),
                "row_request": Out(1),
                "writeback_started": Out(1),
                "idle": Out(1),
                "writeback_tag": In(BLOCK_BITS),
                "writeback_address": Out(LineAddress),
                "dirty": In(BURST_WORDS),
                "row": Out(range(LINE_ROWS)),
                "row_data": In(Beat.as_shape()["data"].shape),
                "link": Out(Link(Beat)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        combining_entry = data.StructLayout(
            {"line": LineAddress, "timestamp": COMBINING_TIMESTAMP_BITS}
        )
        m.submodules.fetches = fetches = SyncFifo(LineAddress, _FETCH_DEPTH)
        m.submodules.writebacks = writebacks = SyncFifo(LineAddress, _WRITEBACK_DEPTH)
        m.submodules.combining = combining = SyncFifo(combining_entry, _COMBINING_DEPTH)
        m.d.comb += [
            fetches.i.valid.eq(self.fetch),
            fetches.i.payload.eq(self.line),
            writebacks.i.valid.eq(self.writeback),
            writebacks.i.payload.eq(Cat(self.writeback_tag, self.line.set)),
            combining.i.valid.eq(self.combine),
            combining.i.payload.eq(Cat(self.line, self.now)),
            self.can_fetch.eq(fetches.i.ready),
            self.can_writeback.eq(writebacks.i.ready),
        ]
        writeback_active = self._select_writeback(m, writebacks, combining)
        self._send_beats(m, writeback_active, fetches, writebacks, combining)
        return m

    def _select_writeback(self, m: Module, writebacks: SyncFifo, combining: SyncFifo) -> Signal:
        """Load ``writeback_address`` from the FIFOs; return whether a write-back is active."""
        writeback_active = Signal()
        oldest = combining.o.payload
        combining_done = combining.o.valid & (
            ~combining.i.ready | has_combining_timed_out(self.now, oldest.timestamp)
        )
        with m.If(~writeback_active & combining_done):
            m.d.comb += combining.o.ready.eq(1)
            m.d.sync += [writeback_active.eq(1), self.writeback_address.eq(oldest.line)]
        with m.Elif(~writeback_active & writebacks.o.valid):
            m.d.comb += writebacks.o.ready.eq(1)
            m.d.sync += [writeback_active.eq(1), self.writeback_address.eq(writebacks.o.payload)]
        return writeback_active

    def _send_beats(
        self,
        m: Module,
        writeback_active: Signal,
        fetches: SyncFifo,
        writebacks: SyncFifo,
        combining: SyncFifo,
    ) -> None:
        """Send the rows of the active write-back, alternating with fetch requests."""
        credits = Signal(range(LINK_CREDITS + 1), init=LINK_CREDITS)
        fetch_has_priority = Signal()
        has_credit, first_row = credits != 0, self.row == 0
        row_valid = self.row_valid & writeback_active
        send_row = row_valid & has_credit & ~(first_row & (self.dirty == 0))
        send_fetch = (
            fetches.o.valid & has_credit & ~send_row & (fetch_has_priority | ~writeback_active)
        )
        writeback_done = row_valid & Mux(
            first_row, self.dirty == 0, has_credit & (self.row == LINE_ROWS - 1)
        )
        line: Any = Signal(LineAddress, name="beat_line", reset_less=True)
        row = Signal(range(LINE_ROWS), name="beat_row", reset_less=True)
        mask = Signal(BURST_WORDS, name="beat_mask", reset_less=True)
        write = Signal(name="beat_write", reset_less=True)
        with m.If(send_row):
            m.d.sync += [line.eq(self.writeback_address), row.eq(self.row), write.eq(1)]
            m.d.sync += self.row.eq(self.row + 1)
        with m.Elif(send_fetch):
            m.d.sync += [line.eq(fetches.o.payload), row.eq(LINE_ROWS - 1), write.eq(0)]
            m.d.sync += fetch_has_priority.eq(0)
        with m.If(self.writeback_started):
            m.d.sync += mask.eq(self.dirty)
        with m.If(writeback_done):
            m.d.sync += [writeback_active.eq(0), fetch_has_priority.eq(1)]
        m.d.sync += [
            self.link.valid.eq(send_row | send_fetch),
            credits.eq(credits + self.link.credit - (send_row | send_fetch)),
        ]
        can_advance = (
            Mux(writeback_active, has_credit, writebacks.o.valid) | fetches.o.valid & has_credit
        )
        m.d.comb += [
            self.link.payload.eq(Cat(self.row_data, line, mask, row, write)),
            fetches.o.ready.eq(send_fetch),
            self.row_request.eq(writeback_active & has_credit),
            self.writeback_started.eq(send_row & first_row),
            self.entry_freed.eq(writeback_done | send_fetch | writebacks.o.ready),
            self.idle.eq(~(can_advance | self.link.valid | combining.o.valid)),
        ]
