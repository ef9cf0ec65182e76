"""Pair flits with the read data of a synchronous RAM, under back-pressure."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.flow import SyncFifo, delay
from godsont.hdl.links import Flit, Kind, RowAccess

_ROUND_TRIP = 3  # Cycles from reserving a FIFO entry until it can be reserved again.


class ReadDataBuffer(wiring.Component):
    """Buffer each flit together with the RAM data that arrives one cycle after it.

    A flit is accepted only when a FIFO entry is reserved for it, so the RAM never has to stall.

    Ports:
        i: Flits, whose ``data`` is ignored.
        data: The row for the flit that was accepted in the previous cycle.
        o: The flits with their rows.
        idle: No entry is reserved.

    Latency: ``2 + extra_latency`` cycles, at one flit per cycle.
    Combinational paths: none.
    Errors: none.
    """

    i: stream.Interface
    data: Signal
    o: stream.Interface
    idle: Signal

    def __init__(self, extra_latency: int = 0) -> None:
        self._extra_latency = extra_latency
        flits = stream.Signature(Flit)
        super().__init__({"i": In(flits), "data": In(128), "o": Out(flits), "idle": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = _ROUND_TRIP + self._extra_latency
        m.submodules.queue = queue = SyncFifo(Flit, depth)
        wiring.connect(m, queue.o, wiring.flipped(self.o))

        reserved = Signal(range(depth + 1))
        accept = self.i.valid & self.i.ready
        m.d.sync += reserved.eq(reserved + accept - (self.o.valid & self.o.ready))
        m.d.comb += [self.i.ready.eq(reserved != depth), self.idle.eq(reserved == 0)]

        valid, header, _ = delay(
            m, "header", accept, self.i.payload.as_value()[len(self.data) :], 1
        )
        valid, flit, _ = delay(m, "extra_stage", valid, Cat(self.data, header), self._extra_latency)
        m.d.comb += [queue.i.valid.eq(valid), queue.i.payload.eq(flit)]
        return m


class SramResponder(wiring.Component):
    """Serve read and write requests from a RAM of 16-byte rows.

    Ports:
        requests: Read and write flits.
        access: A :class:`RowAccess` per request; ``row`` is the low bits of the address.
        data: A read's row, one cycle after the handshake on ``access``.
        replies: A flit per request, whose ``source`` is still the requester.
        idle: No reply is pending.

    Latency: ``2 + extra_latency`` cycles, at one request per cycle.
    Combinational paths: ``requests`` to ``access``; ``access.ready`` to ``requests.ready``.
    Errors: none.
    """

    requests: stream.Interface
    access: stream.Interface
    data: Signal
    replies: stream.Interface
    idle: Signal

    def __init__(self, extra_latency: int = 0) -> None:
        self._extra_latency = extra_latency
        super().__init__(
            {
                "requests": In(stream.Signature(Flit)),
                "access": Out(stream.Signature(RowAccess)),
                "data": In(128),
                "replies": Out(stream.Signature(Flit)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.read_buffer = read_buffer = ReadDataBuffer(self._extra_latency)
        wiring.connect(m, read_buffer.o, wiring.flipped(self.replies))
        request, access = self.requests.payload, self.access.payload
        accept = self.access.valid & self.access.ready
        read_data_valid = Signal()
        m.d.sync += read_data_valid.eq(accept & (request.kind == Kind.READ))
        m.d.comb += [
            self.access.valid.eq(self.requests.valid & read_buffer.i.ready),
            access.data.eq(request.data),
            access.row.eq(request.address[4:]),
            access.write_mask.eq(Mux(request.kind == Kind.WRITE, request.mask, 0)),
            self.requests.ready.eq(accept),
            read_buffer.i.valid.eq(accept),
            read_buffer.i.payload.eq(request),
            read_buffer.data.eq(Mux(read_data_valid, self.data, 0)),
            self.idle.eq(read_buffer.idle),
        ]
        return m
