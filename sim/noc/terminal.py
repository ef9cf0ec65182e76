# mypy: disable-error-code="valid-type, type-arg, no-untyped-call"
"""The source and sink of test traffic. It exists only in simulation."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import LinkSender
from godsont.hdl.lib.ram import Ram
from godsont.hdl.links import NOW_BITS, Endpoint, Flit, Link, LinkInterface

SCHEDULE = "schedule"
SCHEDULE_ROWS = 1 << 14


class ScheduleEntry(data.Struct):
    """A row of the schedule RAM. The packet carries ``packet_id`` in its address and data."""

    cycle: NOW_BITS
    packet_id: 32
    endpoints: 32
    """The destination's ``Endpoint``, then the source's."""
    _pad: 32


class Terminal(wiring.Component):
    """A traffic source that injects scheduled packets, and a sink that never stalls.

    The schedule is a ring buffer, which the host refills behind ``sent``. Its overdue entries are
    the source queue, which therefore never overflows.

    Ports:
        now: The current cycle.
        packets: The number of packets to inject. Lowering it stops the source after at most one
            more packet.
        sent: The number of packets injected so far.
        i: Ejected flits. Each is discarded, and its credit is returned in the next cycle.
        o: Injected flits.
        alarm: The cycle of the next scheduled packet, at which the engine wakes the block; or 0.
        idle: High if no state changes before an input does or ``alarm`` is reached.

    Latency: a packet is on ``o`` one cycle after its scheduled cycle, if a credit is available.
    Combinational paths: none.
    Errors: none.
    """

    now: Signal
    packets: Signal
    sent: Signal
    i: LinkInterface
    o: LinkInterface
    alarm: Signal
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._credits = config.buffer_depth
        super().__init__(
            {
                "now": In(NOW_BITS),
                "packets": In(32),
                "sent": Out(32),
                "i": In(Link(Flit)),
                "o": Out(Link(Flit)),
                "alarm": Out(NOW_BITS),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(SCHEDULE, rows=SCHEDULE_ROWS, words=4)
        m.submodules.output = sender = LinkSender(Flit, self._credits)
        wiring.connect(m, sender.link, wiring.flipped(self.o))

        (port,) = ram.ports
        head = data.View(ScheduleEntry, port.read_data)
        flit, endpoint_bits = sender.i.payload, Endpoint.as_shape().size
        head_valid = Signal()
        overdue = Signal()
        due = head_valid & (self.now >= head.cycle)
        send = due & sender.i.ready
        next_sent = self.sent + send
        m.d.comb += [
            port.row.eq(next_sent),
            port.read.eq(1),
            sender.i.valid.eq(due),
            flit.address.eq(head.packet_id),
            flit.data.eq(head.packet_id.replicate(4)),
            flit.destination.eq(head.endpoints[:endpoint_bits]),
            flit.source.eq(head.endpoints[endpoint_bits:]),
            flit.sent.eq(self.now + 1),
            self.alarm.eq(Mux(head_valid & ~overdue, head.cycle, 0)),
            self.idle.eq(sender.idle & ~self.i.credit & ~(overdue & sender.i.ready)),
        ]
        m.d.sync += [
            self.sent.eq(next_sent),
            head_valid.eq(next_sent < self.packets),
            overdue.eq(due & ~send),
            self.i.credit.eq(self.i.valid),
        ]
        return m
