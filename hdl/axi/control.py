"""The DTA's registers on AXI4-Lite, with two more for its interrupt."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import enum, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.axi.bus import OKAY, SLVERR, make_axi_lite_signature
from godsont.hdl.links import BusReply, BusRequest, Pulse, PulseInterface, SignalBundle
from godsont.hdl.registers import DTA_START, DTA_STATUS, PAGE_SHIFT, DtaStatus, Fault, Register

DTA_PAGE = DTA_START >> PAGE_SHIFT << PAGE_SHIFT
"""The tile address that corresponds to offset 0 on the AXI4-Lite port."""

IRQ = Register(
    "DTA_IRQ",
    DTA_PAGE + 0x80,
    "rw",
    "Bit 0: a transfer has ended or was rejected; write 1 to clear",
)
IRQ_ENABLE = Register(
    "DTA_IRQ_ENABLE", DTA_PAGE + 0x84, "rw", "Bit 0: let DTA_IRQ raise the irq output; 1 at reset"
)
CONTROL_BUS = make_axi_lite_signature(PAGE_SHIFT)


class ControlState(enum.Enum, shape=3):
    """The steps of one AXI4-Lite access."""

    ARBITRATE = 0
    ACCEPT = 1
    ISSUE = 2
    WAIT = 3
    READ_STATUS = 4
    WAIT_STATUS = 5
    RESPOND = 6


class ControlPort(wiring.Component):
    """Convert AXI4-Lite accesses to DTA commands, one at a time, alternating reads and writes.

    Ports:
        axi: The AXI4-Lite slave port.
        command: A :class:`BusRequest` to the DTA.
        reply: Its :class:`BusReply`.
        done: A transfer has ended.
        irq: A level. It rises on ``done``, and after a start that leaves the DTA idle (a count of
            zero, or a misaligned address), so a driver that sleeps after a start always wakes.

    Latency: a response comes four cycles after the address; six for a start.
    Combinational paths: none.
    Errors: SLVERR, and no effect, for an access that the DTA rejects, or for a partial write.
    """

    axi: SignalBundle
    command: PulseInterface
    reply: PulseInterface
    done: Signal
    irq: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "axi": In(CONTROL_BUS),
                "command": Out(Pulse(BusRequest)),
                "reply": In(Pulse(BusReply)),
                "done": In(1),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi, command, reply = self.axi, self.command.payload, self.reply.payload
        state: Any = Signal(ControlState)
        is_write = Signal()
        irq_pending = Signal()
        irq_enable = Signal(init=1)
        offset = Signal(PAGE_SHIFT, reset_less=True)
        data_word = Signal(32, reset_less=True)
        failed = Signal(1, reset_less=True)
        address = DTA_PAGE | offset
        m.d.comb += [
            command.address.eq(address),
            command.data.eq(data_word),
            command.write.eq(is_write),
            axi.rdata.eq(data_word),
            axi.rresp.eq(Mux(failed, SLVERR, OKAY)),
            axi.bresp.eq(axi.rresp),
        ]
        m.d.sync += self.irq.eq(irq_pending & irq_enable)

        with m.Switch(state):
            with m.Case(ControlState.ARBITRATE):
                can_write = axi.awvalid & axi.wvalid
                with m.If(can_write | axi.arvalid):
                    m.d.sync += [
                        is_write.eq(can_write & ~(axi.arvalid & is_write)),
                        state.eq(ControlState.ACCEPT),
                    ]
            with m.Case(ControlState.ACCEPT):
                m.d.comb += [
                    axi.awready.eq(is_write),
                    axi.wready.eq(is_write),
                    axi.arready.eq(~is_write),
                ]
                partial = is_write & ~axi.wstrb.all()
                m.d.sync += [
                    offset.eq(Mux(is_write, axi.awaddr, axi.araddr)),
                    data_word.eq(Mux(is_write, axi.wdata, 0)),
                    failed.eq(partial),
                    state.eq(Mux(partial, ControlState.RESPOND, ControlState.ISSUE)),
                ]
            with m.Case(ControlState.ISSUE):
                m.d.sync += state.eq(ControlState.RESPOND)
                with m.If(address == IRQ.address):
                    m.d.sync += [
                        data_word.eq(irq_pending),
                        irq_pending.eq(irq_pending & ~data_word[0]),
                    ]
                with m.Elif(address == IRQ_ENABLE.address):
                    m.d.sync += [
                        data_word.eq(irq_enable),
                        irq_enable.eq(Mux(is_write, data_word[0], irq_enable)),
                    ]
                with m.Else():
                    m.d.comb += self.command.valid.eq(1)
                    m.d.sync += state.eq(ControlState.WAIT)
            with m.Case(ControlState.WAIT), m.If(self.reply.valid):
                is_start = is_write & (address == DTA_START)
                m.d.sync += [
                    data_word.eq(Mux(reply.fault == Fault.NONE, reply.data, 0)),
                    failed.eq(reply.fault != Fault.NONE),
                    state.eq(Mux(is_start, ControlState.READ_STATUS, ControlState.RESPOND)),
                ]
            with m.Case(ControlState.READ_STATUS):
                m.d.comb += [
                    self.command.valid.eq(1),
                    command.address.eq(DTA_STATUS),
                    command.write.eq(0),
                ]
                m.d.sync += state.eq(ControlState.WAIT_STATUS)
            with m.Case(ControlState.WAIT_STATUS), m.If(self.reply.valid):
                m.d.sync += state.eq(ControlState.RESPOND)
                with m.If((reply.data & DtaStatus.BUSY.value) == 0):
                    m.d.sync += irq_pending.eq(1)
            with m.Case(ControlState.RESPOND):
                m.d.comb += [axi.bvalid.eq(is_write), axi.rvalid.eq(~is_write)]
                with m.If(Mux(is_write, axi.bready, axi.rready)):
                    m.d.sync += state.eq(ControlState.ARBITRATE)
        with m.If(self.done):
            m.d.sync += irq_pending.eq(1)
        return m
