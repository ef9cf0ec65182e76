"""The DTA's memory-mapped registers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl import registers
from godsont.hdl.links import BusReply, BusRequest, Pulse, PulseInterface
from godsont.hdl.registers import DTA_FAULT_SHIFT, DtaStart, DtaStatus, Fault


class Transfer(data.Struct):
    """The arguments of one get or put. ``src`` is the local side and ``dst`` the remote one."""

    src_addr: 32
    src_stride: 32
    dst_addr: 32
    dst_stride: 32
    packet_cnt: 32
    block_cnt: 32
    put: 1
    half: 1


ARGUMENTS = ("src_addr", "src_stride", "dst_addr", "dst_stride", "packet_cnt", "block_cnt")


class DtaRegisterFile(wiring.Component):
    """Store a transfer's arguments, emit a copy at each start, and report status.

    Ports:
        command: A :class:`BusRequest` for the DTA's register page.
        reply: Its :class:`BusReply`.
        transfers: A :class:`Transfer` for each accepted start with nonzero counts.
        busy: A transfer is queued or running.
        fault: A :class:`Fault` to record in the status register, if not ``NONE``.

    Latency: ``reply`` comes one cycle after ``command``.
    Combinational paths: ``command`` and ``transfers.ready`` to ``transfers.valid``.
    Errors: a start that is misaligned, or comes while ``transfers`` is not ready, is dropped. It
    sets the status register's fault, as ``fault`` does; only a start while not ``busy`` clears
    that. An access to an unmapped offset, or in the wrong direction, gets an UNMAPPED reply.
    """

    command: PulseInterface
    reply: PulseInterface
    transfers: stream.Interface
    busy: Signal
    fault: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "command": In(Pulse(BusRequest)),
                "reply": Out(Pulse(BusReply)),
                "transfers": Out(stream.Signature(Transfer)),
                "busy": In(1),
                "fault": In(Fault),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command, reply, transfer = self.command.payload, self.reply.payload, self.transfers.payload
        arguments = {name: Signal(32, name=name) for name in ARGUMENTS}
        fault: Any = Signal(Fault, name="status_fault")
        m.d.comb += [getattr(transfer, name).eq(value) for name, value in arguments.items()]
        m.d.comb += [
            transfer.put.eq((command.data & DtaStart.PUT.value).any()),
            transfer.half.eq((command.data & DtaStart.HALF_PACKETS.value).any()),
        ]
        status = (
            Mux(self.busy, DtaStatus.BUSY.value, 0)
            | Mux(self.transfers.ready, 0, DtaStatus.FULL.value)
            | fault << DTA_FAULT_SHIFT
        )
        alignment_bits = Signal(4)
        m.d.comb += alignment_bits.eq(
            arguments["src_addr"]
            | arguments["src_stride"]
            | arguments["dst_addr"]
            | arguments["dst_stride"]
        )
        misaligned = alignment_bits[:3].any() | (alignment_bits[3] & ~transfer.half)

        m.d.sync += self.reply.valid.eq(self.command.valid)
        with m.If(self.command.valid):
            m.d.sync += reply.eq(0)
            with m.Switch(Cat(command.write, command.address[: registers.PAGE_SHIFT])):
                for name, value in arguments.items():
                    address = getattr(registers, f"DTA_{name.upper()}")
                    with m.Case(_encode_access(address, write=True)):
                        m.d.sync += value.eq(command.data)
                    with m.Case(_encode_access(address, write=False)):
                        m.d.sync += reply.data.eq(value)
                with m.Case(_encode_access(registers.DTA_STATUS, write=False)):
                    m.d.sync += reply.data.eq(status)
                with m.Case(_encode_access(registers.DTA_START, write=True)):
                    with m.If(~self.busy):
                        m.d.sync += fault.eq(Fault.NONE)
                    with m.If(~self.transfers.ready):
                        m.d.sync += fault.eq(Fault.BUSY)
                    with m.Elif(misaligned):
                        m.d.sync += fault.eq(Fault.MISALIGNED)
                    with m.Elif(arguments["packet_cnt"].any() & arguments["block_cnt"].any()):
                        m.d.comb += self.transfers.valid.eq(1)
                with m.Default():
                    m.d.sync += [reply.fault.eq(Fault.UNMAPPED), reply.data.eq(command.address)]
        with m.If(self.fault != Fault.NONE):
            m.d.sync += fault.eq(self.fault)
        return m


def _encode_access(address: int, *, write: bool) -> int:
    """Return the decoder's case pattern for a read or ``write`` of the register at ``address``."""
    return (address % (1 << registers.PAGE_SHIFT)) << 1 | write
