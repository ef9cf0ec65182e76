"""Coalesce the DTA's single-packet requests into AXI4 bursts."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.address_map import PACKET_BYTES, SPM_OFFSET_BITS, WORD_BYTES
from godsont.hdl.axi.bus import AXI, DATA_BITS, INCR, PAGE_BITS, SLVERR
from godsont.hdl.dta.dta import WHOLE_ROW
from godsont.hdl.flow import SyncFifo
from godsont.hdl.links import Flit, Kind, Pulse, PulseInterface, SignalBundle
from godsont.hdl.registers import Fault

BURST_BEATS = 16
BEATS_IN_FLIGHT = 64
_BURST_FIFO_DEPTH = 2
_NORMAL_MEMORY = 0b0010  # Not bufferable: a write's response must come from its destination.
_UNPRIVILEGED_DATA = 0b010


class _Burst(data.Struct):
    """The fields of one AR or AW transfer."""

    address: 32
    length: range(BURST_BEATS)
    half: 1
    write: 1


class _WriteBeat(data.Struct):
    """The fields of one W transfer."""

    data: DATA_BITS
    mask: 4
    last: 1


class _Outstanding(data.Struct):
    """The fields of an outstanding request that its response needs."""

    tag: SPM_OFFSET_BITS
    mask: 4
    write: 1
    last: 1


class BurstMaster(wiring.Component):
    """Serve read and write flits from an AXI4 bus, and respond in order.

    Back-to-back requests for adjacent addresses share a burst. Half packets make narrow bursts, so
    no byte outside a request is read or written. All bursts have one ID.

    Ports:
        requests: The DTA's read and write flits.
        responses: A flit per request.
        axi: The AXI4 master port.

    Latency: a burst's address leaves two cycles after its last request; a response comes one cycle
    after its beat, or from the cycle after its burst's write response.
    Combinational paths: none.
    Errors: SLVERR and DECERR give an ``UNMAPPED`` response.
    """

    requests: stream.Interface
    responses: PulseInterface
    axi: SignalBundle

    def __init__(self) -> None:
        super().__init__(
            {"requests": In(stream.Signature(Flit)), "responses": Out(Pulse(Flit)), "axi": Out(AXI)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bursts = bursts = SyncFifo(_Burst, _BURST_FIFO_DEPTH)
        # A slave may stall data until it has the address, which waits for the burst's last beat.
        m.submodules.write_beats = write_beats = SyncFifo(_WriteBeat, 2 * BURST_BEATS)
        m.submodules.outstanding = outstanding = SyncFifo(_Outstanding, BEATS_IN_FLIGHT)
        self._coalesce_requests(m, bursts.i, write_beats.i, outstanding.i)
        self._drive_request_channels(m, bursts.o, write_beats.o)
        self._collect_responses(m, outstanding.o)
        return m

    def _coalesce_requests(
        self,
        m: Module,
        bursts: stream.Interface,
        write_beats: stream.Interface,
        outstanding: stream.Interface,
    ) -> None:
        """Coalesce ``requests`` into bursts, write beats and records of outstanding requests."""
        # A request waits here for one cycle, so that its successor tells whether the burst ends.
        current_valid = Signal()
        current: Any = Signal(Flit, reset_less=True)
        next_request = self.requests.payload
        beat_index = Signal(range(BURST_BEATS))
        start_address = Signal(32, reset_less=True)
        half, write = current.mask != WHOLE_ROW, current.kind == Kind.WRITE
        next_address = current.address + Mux(half, PACKET_BYTES // 2, PACKET_BYTES)
        last = Signal()
        advance = current_valid & bursts.ready & write_beats.ready & outstanding.ready
        m.d.comb += [
            last.eq(
                ~self.requests.valid
                | (next_request.address != next_address)
                | (next_request.kind != current.kind)
                | ((next_request.mask != WHOLE_ROW) != half)
                | (next_address[:PAGE_BITS] == 0)
                | (beat_index == BURST_BEATS - 1)
            ),
            self.requests.ready.eq(~current_valid | advance),
            bursts.valid.eq(advance & last),
            bursts.payload.address.eq(Mux(beat_index == 0, current.address, start_address)),
            bursts.payload.length.eq(beat_index),
            bursts.payload.half.eq(half),
            bursts.payload.write.eq(write),
            write_beats.valid.eq(advance & write),
            write_beats.payload.data.eq(current.data),
            write_beats.payload.mask.eq(current.mask),
            write_beats.payload.last.eq(last),
            outstanding.valid.eq(advance),
            outstanding.payload.tag.eq(current.tag),
            outstanding.payload.mask.eq(current.mask),
            outstanding.payload.write.eq(write),
            outstanding.payload.last.eq(last),
        ]
        with m.If(self.requests.ready):
            m.d.sync += [current_valid.eq(self.requests.valid), current.eq(next_request)]
        with m.If(advance):
            m.d.sync += [
                beat_index.eq(Mux(last, 0, beat_index + 1)),
                start_address.eq(bursts.payload.address),
            ]

    def _drive_request_channels(
        self, m: Module, bursts: stream.Interface, write_beats: stream.Interface
    ) -> None:
        """Drive the AR, AW and W channels from ``bursts`` and ``write_beats``."""
        axi, burst, beat = self.axi, bursts.payload, write_beats.payload
        full_size = exact_log2(PACKET_BYTES)
        for channel, selected in (("aw", burst.write), ("ar", ~burst.write)):
            fields = {
                "valid": bursts.valid & selected,
                "addr": burst.address,
                "len": burst.length,
                "size": full_size - burst.half,
                "burst": INCR,
                "cache": _NORMAL_MEMORY,
                "prot": _UNPRIVILEGED_DATA,
            }
            m.d.comb += [getattr(axi, channel + name).eq(value) for name, value in fields.items()]
        m.d.comb += [
            bursts.ready.eq(Mux(burst.write, axi.awready, axi.arready)),
            axi.wvalid.eq(write_beats.valid),
            axi.wdata.eq(beat.data),
            axi.wstrb.eq(Cat(word.replicate(WORD_BYTES) for word in beat.mask)),
            axi.wlast.eq(beat.last),
            write_beats.ready.eq(axi.wready),
        ]

    def _collect_responses(self, m: Module, outstanding: stream.Interface) -> None:
        """Convert the R and B channels to a response per ``outstanding`` request."""
        axi = self.axi
        request = outstanding.payload
        response: Any = Signal(Flit, reset_less=True)
        response_valid = outstanding.valid & Mux(request.write, axi.bvalid, axi.rvalid)
        failed = (Mux(request.write, axi.bresp, axi.rresp) & SLVERR).any()
        m.d.comb += [
            outstanding.ready.eq(response_valid),
            axi.rready.eq(outstanding.valid & ~request.write),
            # A write response stays on the bus until every beat of its burst has had its response.
            axi.bready.eq(outstanding.valid & request.write & request.last),
            self.responses.payload.eq(response),
        ]
        m.d.sync += self.responses.valid.eq(response_valid)
        with m.If(response_valid):
            m.d.sync += [
                response.eq(0),
                response.tag.eq(request.tag),
                response.mask.eq(request.mask),
                response.kind.eq(Mux(request.write, Kind.WRITE, Kind.READ)),
                response.fault.eq(Mux(failed, Fault.UNMAPPED, Fault.NONE)),
            ]
            with m.If(~request.write):
                m.d.sync += response.data.eq(axi.rdata)
