"""The link to the host, which is also the engine that moves streams over it."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.hdl import ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.lib.register import add_register
from godsont.hdl.links import BusReply, BusRequest, Pulse, PulseInterface
from godsont.hdl.registers import Fault
from godsont.hdl.stream.channel import ENGINE_PORTS, SrfInterface, add_channel
from godsont.hdl.stream.commands import COMMAND_WORDS, Action, Command, HostRegister
from godsont.hdl.stream.config import BUS_ROUND_TRIP, STREAM_BUFFERS, StreamConfig


class HostLink(wiring.Component):
    """Serve the host's accesses to the :class:`HostRegister` addresses, one at a time.

    Ports:
        start: The :class:`Command` to execute.
        busy: High from the cycle after ``start`` until the command is done.
        srf: Accesses to the SRF, and each cluster's read data.
        request: The host's :class:`BusRequest`.
        reply: Its :class:`BusReply`.
        commands: Each :class:`Command` that the host has written.
        transfer_pending: A ``SEND`` or ``RECEIVE`` is queued or running.
        all_done: No command is queued or running on any engine.
        status: The value of ``STATUS``.
        idle: No access is pending.

    Latency: an access takes ``host_cycles_per_word``, or longer if it has to wait. The first word
    of a transfer also waits ``host_startup_cycles``.
    Combinational paths: none.
    Errors: any other access, or data that no transfer expects, gets a reply with a fault.
    """

    start: PulseInterface
    busy: Signal
    srf: SrfInterface
    request: PulseInterface
    reply: PulseInterface
    commands: stream.Interface
    transfer_pending: Signal
    all_done: Signal
    status: Signal
    idle: Signal

    def __init__(self, config: StreamConfig) -> None:
        self._startup = config.host_startup_cycles
        self._pause = config.host_cycles_per_word - BUS_ROUND_TRIP
        super().__init__(
            {
                **ENGINE_PORTS,
                "request": In(Pulse(BusRequest)),
                "reply": Out(Pulse(BusReply)),
                "commands": Out(stream.Signature(Command)),
                "transfer_pending": In(1),
                "all_done": In(1),
                "status": In(STREAM_BUFFERS),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sends = self.start.payload.action == Action.SEND
        channel = add_channel(m, self, 1, write=sends)
        sending = add_register(m, "sending", sends, enable=self.start.valid)
        access: Any = Signal(BusRequest, reset_less=True)
        command_words = Signal(32 * (COMMAND_WORDS - 1), reset_less=True)
        word_index = Signal(range(COMMAND_WORDS))
        pending = Signal()
        pause_timer = Signal(range(self._pause + 2))
        startup_timer = Signal(range(self._startup + 2))
        m.d.sync += [
            pause_timer.eq(Mux(self.request.valid, self._pause, pause_timer - pause_timer.any())),
            startup_timer.eq(
                Mux(self.start.valid, self._startup, startup_timer - startup_timer.any())
            ),
            self.reply.valid.eq(0),
        ]
        m.d.comb += [
            self.busy.eq(channel.busy | startup_timer.any()),
            self.idle.eq(~pending & ~self.reply.valid),
            self.commands.payload.eq(Cat(command_words, access.data)),
            channel.i.payload.eq(access.data),
        ]

        def respond(word: ValueLike = 0, fault: Fault = Fault.NONE) -> None:
            """Complete the pending access with a reply of ``word`` and ``fault``."""
            m.d.sync += [self.reply.payload.data.eq(word), self.reply.payload.fault.eq(fault)]
            m.d.sync += [self.reply.valid.eq(1), pending.eq(0)]

        wrong_direction = channel.busy & (sending != access.write)
        with m.If(pending & (pause_timer == 0)):
            with m.If((access.address == HostRegister.COMMAND) & access.write):
                m.d.comb += self.commands.valid.eq(word_index.all())
                with m.If(~word_index.all() | self.commands.ready):
                    m.d.sync += command_words.eq(Cat(command_words[32:], access.data))
                    m.d.sync += word_index.eq(word_index + 1)
                    respond()
            with m.Elif(
                (access.address == HostRegister.DATA) & self.transfer_pending & ~wrong_direction
            ):
                with m.If(startup_timer == 0):
                    m.d.comb += [
                        channel.i.valid.eq(access.write),
                        channel.o.ready.eq(~access.write),
                    ]
                    with m.If(Mux(access.write, channel.i.ready, channel.o.valid)):
                        respond(Mux(access.write, 0, channel.o.payload))
            with m.Elif((access.address == HostRegister.STATUS) & ~access.write):
                with m.If(self.all_done):
                    respond(self.status)
            with m.Else():
                respond(access.address, Fault.UNMAPPED)
        with m.If(self.request.valid):
            m.d.sync += [access.eq(self.request.payload), pending.eq(1)]
        return m
