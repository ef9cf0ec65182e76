"""The address decoder for a program's bus accesses."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.hdl import ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl import registers
from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import delay
from godsont.hdl.links import NOW_BITS, BusReply, BusRequest, Pulse, PulseInterface
from godsont.hdl.registers import PAGE_SHIFT, Fault


class BusDecoder(wiring.Component):
    """Route each bus access to the DTA or the core, and return its reply.

    Writes to the core's register files are acknowledged here, so a kernel argument costs no more
    than a DTA register.

    Ports:
        now: The cycle number, which ``CYCLE`` reads.
        request: The program's :class:`BusRequest`.
        reply: Its :class:`BusReply`.
        dta_command: Requests for the DTA's register page.
        dta_reply: The DTA's replies.
        core_command: All other requests, registered.
        core_reply: The core's replies.
        idle: No reply or command is pending.

    Latency: one cycle for the DTA, ``CYCLE`` and those writes; otherwise the core's plus two.
    Combinational paths: ``request`` to ``dta_command``; ``dta_reply`` to ``reply``.
    Errors: a misaligned address or a register that the core lacks gets a reply with a fault.
    """

    now: Signal
    request: PulseInterface
    reply: PulseInterface
    dta_command: PulseInterface
    dta_reply: PulseInterface
    core_command: PulseInterface
    core_reply: PulseInterface
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._register_files = {
            registers.INT_REGISTERS: config.int_registers,
            registers.FP_REGISTERS: config.fp_registers,
        }
        super().__init__(
            {
                "now": In(NOW_BITS),
                "request": In(Pulse(BusRequest)),
                "reply": Out(Pulse(BusReply)),
                "dta_command": Out(Pulse(BusRequest)),
                "dta_reply": In(Pulse(BusReply)),
                "core_command": Out(Pulse(BusRequest)),
                "core_reply": In(Pulse(BusReply)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request = self.request.payload
        page, word = request.address[PAGE_SHIFT:], request.address[2:PAGE_SHIFT]
        response_valid = Signal()
        select_core = Signal()
        response: Any = Signal(BusReply)

        def respond(value: ValueLike, fault: Fault = Fault.NONE) -> None:
            """Register a reply with ``value`` and ``fault`` for the next cycle."""
            m.d.sync += [response_valid.eq(1), response.data.eq(value), response.fault.eq(fault)]

        m.d.sync += response_valid.eq(0)
        with m.If(self.core_reply.valid):
            m.d.sync += [response_valid.eq(1), response.eq(self.core_reply.payload)]
        with m.If(self.request.valid):
            with m.If(request.address[:2].any()):
                respond(request.address, Fault.MISALIGNED)
            with m.Elif(page == registers.DTA_START >> PAGE_SHIFT):
                m.d.comb += self.dta_command.valid.eq(1)
            with m.Elif((request.address == registers.CYCLE) & ~request.write):
                respond(self.now)
            for base, count in self._register_files.items():
                with m.Elif(page == base >> PAGE_SHIFT):
                    with m.If(word >= count):
                        respond(request.address, Fault.UNMAPPED)
                    with m.Else():
                        m.d.comb += select_core.eq(1)
                        with m.If(request.write):
                            respond(0)
            with m.Else():
                m.d.comb += select_core.eq(1)

        valid, command, _ = delay(m, "core_command", select_core, request, 1)
        m.d.comb += [
            self.dta_command.payload.eq(request),
            self.core_command.valid.eq(valid),
            self.core_command.payload.eq(command),
            self.reply.valid.eq(response_valid | self.dta_reply.valid),
            self.reply.payload.eq(Mux(response_valid, response, self.dta_reply.payload)),
            self.idle.eq(~response_valid & ~valid),
        ]
        return m
