"""A link between two routers with serialization delay or propagation delay."""

from fractions import Fraction
from math import ceil

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.config import ChipConfig
from godsont.hdl.config.network import PACKET_BITS
from godsont.hdl.flow import LinkReceiver, LinkSender, SyncFifo
from godsont.hdl.links import NOW_BITS, Flit, Link, LinkInterface


class SerialLink(wiring.Component):
    """Serialize packets at the link's rate, and deliver each ``link_flight`` cycles later.

    A packet occupies the channels for the time of ``PACKET_BITS``, and a wider flit for a multiple
    of it. The next one starts in the remainder of the last cycle, so a stream gets the exact rate.
    A packet starts only when the far end has a buffer entry for it.

    Ports:
        now: The cycle number.
        i: Flits from the upstream router.
        o: Flits to the downstream router.
        alarm: The next cycle in which a flit arrives or the channels become free; 0 for none.
        idle: Nothing changes until ``alarm`` or an input.

    Latency: two cycles, the packet's time on the channels rounded up, and ``link_flight``.
    Combinational paths: none.
    Errors: none.
    """

    now: Signal
    i: LinkInterface
    o: LinkInterface
    alarm: Signal
    idle: Signal

    def __init__(self, config: ChipConfig, flit: ShapeLike = Flit) -> None:
        self._flit, self._depth, self._flight = flit, config.buffer_depth, config.link_flight
        self._period = config.packet_time * ceil(Shape.cast(flit).width / PACKET_BITS)
        super().__init__(
            {
                "now": In(NOW_BITS),
                "i": In(Link(flit)),
                "o": Out(Link(flit)),
                "alarm": Out(NOW_BITS),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timed_flit = data.StructLayout({"flit": self._flit, "arrival": NOW_BITS})
        depth = 1 + ceil((ceil(self._period) + self._flight + 1) / self._period)
        m.submodules.input = receiver = LinkReceiver(self._flit, self._depth)
        m.submodules.in_flight = in_flight = SyncFifo(timed_flit, depth)
        m.submodules.output = sender = LinkSender(self._flit, self._depth)
        wiring.connect(m, wiring.flipped(self.i), receiver.link)
        wiring.connect(m, sender.link, wiring.flipped(self.o))

        transmitting, free_cycle, can_start = self._serialize(m, receiver, in_flight)
        output_stalled = self._deliver(m, in_flight, sender)

        oldest = in_flight.o.payload
        arrival_is_next = (
            in_flight.o.valid
            & ~output_stalled
            & (~transmitting | _is_before(oldest.arrival, free_cycle))
        )
        can_advance = (can_start & ~transmitting) | (output_stalled & sender.i.ready)
        m.d.comb += [
            self.alarm.eq(Mux(arrival_is_next, oldest.arrival, Mux(transmitting, free_cycle, 0))),
            self.idle.eq(~can_advance & sender.idle & ~self.i.credit),
        ]
        return m

    def _serialize(
        self, m: Module, receiver: LinkReceiver, in_flight: SyncFifo
    ) -> tuple[Signal, Signal, Value]:
        """Start a flit whenever the channels are free, and queue it with its arrival cycle.

        Returns whether the channels are in use, the cycle in which they become free, and whether
        a flit is ready to start.
        """
        transmitting = Signal()
        free_cycle = Signal(NOW_BITS)
        channel_free = ~transmitting | (self.now == free_cycle)
        can_start = receiver.o.valid & in_flight.i.ready
        start = can_start & channel_free
        end_cycle = self.now + _compute_duration(
            m, self._period, start=start, back_to_back=transmitting
        )
        m.d.comb += [
            receiver.o.ready.eq(start),
            in_flight.i.valid.eq(start),
            in_flight.i.payload.flit.eq(receiver.o.payload),
            in_flight.i.payload.arrival.eq(end_cycle + self._flight),
        ]
        m.d.sync += transmitting.eq(start | ~channel_free)
        with m.If(start):
            m.d.sync += free_cycle.eq(end_cycle)

        return transmitting, free_cycle, can_start

    def _deliver(self, m: Module, in_flight: SyncFifo, sender: LinkSender) -> Signal:
        """Pass each flit to ``sender`` from its arrival cycle; return whether one is stalled."""
        oldest = in_flight.o.payload
        output_stalled = Signal()
        arrived = in_flight.o.valid & (output_stalled | ~_is_before(self.now, oldest.arrival))
        m.d.comb += [
            sender.i.valid.eq(arrived),
            sender.i.payload.eq(oldest.flit),
            in_flight.o.ready.eq(arrived & sender.i.ready),
        ]
        m.d.sync += output_stalled.eq(arrived & ~sender.i.ready)

        return output_stalled


def _compute_duration(m: Module, period: Fraction, *, start: Value, back_to_back: Value) -> Value:
    """Return the whole cycles that a packet occupies the channels.

    This is ``period`` rounded up, less one if the unused fractions of back-to-back predecessors add
    up to a cycle.
    """
    whole_cycles, denominator = ceil(period), period.denominator
    slack = Signal(range(max(denominator, 2)))  # Unused part of the last cycle, over `denominator`.
    total_slack = Mux(back_to_back, slack, 0) + (whole_cycles * denominator - period.numerator)
    carry = total_slack >= denominator
    with m.If(start):
        m.d.sync += slack.eq(Mux(carry, total_slack - denominator, total_slack))
    return Mux(carry, whole_cycles - 1, whole_cycles)


def _is_before(earlier: Value, later: Value) -> Value:
    """Return whether cycle number ``earlier`` precedes ``later``, allowing for wraparound."""
    return (earlier - later)[NOW_BITS - 1]
