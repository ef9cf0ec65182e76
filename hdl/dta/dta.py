"""The Data Transfer Agent: registers, a command queue, address generation and transport."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import enum, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS, SPM_BASE, SPM_OFFSET_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.dta.address_generator import AddressGenerator
from godsont.hdl.dta.register_file import DtaRegisterFile, Transfer
from godsont.hdl.flow import SyncFifo
from godsont.hdl.links import (
    BusReply,
    BusRequest,
    Flit,
    Kind,
    Pulse,
    PulseInterface,
    RowAccess,
    SignalBundle,
    counters,
)
from godsont.hdl.netlist import BlockKind
from godsont.hdl.noc.sram_responder import ReadDataBuffer
from godsont.hdl.plugins import select_block_kind
from godsont.hdl.registers import Fault

SPM_ROW_BITS = SPM_OFFSET_BITS - 4
WHOLE_ROW, LOW_HALF, HIGH_HALF = 0b1111, 0b0011, 0b1100
_MAX_OUTSTANDING = 0xFFFF  # More than the buffers of the largest network hold.


class DtaState(enum.Enum, shape=2):
    """The direction of the running transfer."""

    IDLE = 0
    GET = 1
    PUT = 2


class Dta(wiring.Component):
    """Copy strided blocks between the local scratchpad and any memory on the network.

    Queued transfers run in order. A transfer ends when its last response has arrived: a get's data
    is then in the scratchpad and a put's at its destination.

    Ports:
        node: This block's mesh position, a constant.
        command: A :class:`BusRequest` for the DTA's registers.
        reply: Its :class:`BusReply`.
        requests: A read or write :class:`Flit` per packet.
        responses: Their responses, in any order.
        spm_read: The index of a scratchpad row to read for a put.
        spm_data: That row, one cycle after the handshake on ``spm_read``.
        spm_write: A :class:`RowAccess` that writes a get's data; it cannot be stalled.
        done: Pulses with the :class:`DtaState` of each transfer that ends.
        counters: Requests issued for gets and for puts, and responses received.
        idle: High when the next clock would change no state.

    Latency: the first request leaves four cycles after the start, then one per cycle.
    Combinational paths: ``responses`` to ``spm_write``.
    Errors: see :class:`DtaRegisterFile`. A local address outside the scratchpad, or a reply with a
    fault, ends the transfer early with that fault in the status register.
    """

    node: Signal
    command: PulseInterface
    reply: PulseInterface
    requests: stream.Interface
    responses: PulseInterface
    spm_read: stream.Interface
    spm_data: Signal
    spm_write: PulseInterface
    done: PulseInterface
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._config = config
        self._max_outstanding = config.dta_outstanding or _MAX_OUTSTANDING
        super().__init__(
            {
                "node": In(NODE_BITS),
                "command": In(Pulse(BusRequest)),
                "reply": Out(Pulse(BusReply)),
                "requests": Out(stream.Signature(Flit)),
                "responses": In(Pulse(Flit)),
                "spm_read": Out(stream.Signature(SPM_ROW_BITS)),
                "spm_data": In(128),
                "spm_write": Out(Pulse(RowAccess)),
                "done": Out(Pulse(DtaState)),
                "counters": Out(counters("get_packets", "put_packets", "dta_replies")),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = registers = DtaRegisterFile()
        m.submodules.queue = queue = SyncFifo(Transfer, self._config.dta_queue_depth)
        m.submodules.address_generator = generator = AddressGenerator()
        m.submodules.read_buffer = read_buffer = ReadDataBuffer()
        wiring.connect(m, wiring.flipped(self.command), registers.command)
        wiring.connect(m, registers.reply, wiring.flipped(self.reply))
        wiring.connect(m, registers.transfers, queue.i)
        wiring.connect(m, read_buffer.o, wiring.flipped(self.requests))

        # The running transfer stays at the head of the queue.
        transfer = queue.o.payload
        state: Any = Signal(DtaState)
        outstanding = Signal(range(self._max_outstanding + 1))
        is_put = state == DtaState.PUT
        finish = (state != DtaState.IDLE) & ~generator.addresses.valid & (outstanding == 0)
        m.d.comb += [
            generator.transfer.eq(transfer),
            generator.start.eq(queue.o.valid & (state == DtaState.IDLE)),
            queue.o.ready.eq(finish),
            registers.busy.eq(queue.o.valid),
            self.done.valid.eq(finish),
            self.done.payload.eq(state),
        ]
        with m.If(generator.start):
            m.d.sync += state.eq(Mux(transfer.put, DtaState.PUT, DtaState.GET))
        with m.If(finish):
            m.d.sync += state.eq(DtaState.IDLE)

        can_issue, address_out_of_range = self._issue_requests(
            m, generator, read_buffer, outstanding, is_put=is_put, half_packets=transfer.half
        )
        response_failed = self._receive_responses(m, is_put)
        address_fault = Mux(address_out_of_range, Fault.UNMAPPED, 0)
        stalled = (state != DtaState.IDLE) & ~finish & ~can_issue & ~address_out_of_range
        m.d.comb += [
            generator.abort.eq(response_failed | address_out_of_range),
            registers.fault.eq(Mux(response_failed, self.responses.payload.fault, address_fault)),
            self.idle.eq((~queue.o.valid | stalled) & read_buffer.idle & ~self.reply.valid),
        ]
        return m

    def _issue_requests(
        self,
        m: Module,
        generator: AddressGenerator,
        read_buffer: ReadDataBuffer,
        outstanding: Signal,
        *,
        is_put: Value,
        half_packets: Value,
    ) -> tuple[Value, Value]:
        """Issue a request per packet, with a put's data read from the SPM.

        Returns whether a request can issue, and whether its local address is outside the SPM.
        """
        addresses, packet = generator.addresses, generator.addresses.payload
        offset = packet.local[:SPM_OFFSET_BITS]
        is_local = packet.local[SPM_OFFSET_BITS:] == (SPM_BASE >> SPM_OFFSET_BITS | self.node)
        in_spm = is_local & (offset < self._config.spm_bytes)
        has_capacity = read_buffer.i.ready & (outstanding != self._max_outstanding)
        can_issue = addresses.valid & in_spm & has_capacity
        issue = can_issue & (~is_put | self.spm_read.ready)
        request = read_buffer.i.payload
        m.d.comb += [
            self.spm_read.valid.eq(can_issue & is_put),
            self.spm_read.payload.eq(offset[4:]),
            addresses.ready.eq(issue),
            read_buffer.i.valid.eq(issue),
            request.address.eq(packet.remote),
            request.tag.eq(offset),
            request.mask.eq(_get_word_mask(half_packets, packet.remote)),
            request.kind.eq(Mux(is_put, Kind.WRITE, Kind.READ)),
        ]
        read_mask = Signal(4)
        m.d.sync += [
            outstanding.eq(outstanding + issue - self.responses.valid),
            read_mask.eq(Mux(issue & is_put, _get_word_mask(half_packets, offset), 0)),
            self.counters.get_packets.eq(self.counters.get_packets + (issue & ~is_put)),
            self.counters.put_packets.eq(self.counters.put_packets + (issue & is_put)),
        ]
        row = _replicate_half_packet(self.spm_data, read_mask)
        m.d.comb += read_buffer.data.eq(Mux(read_mask.any(), row, 0))
        return can_issue, addresses.valid & ~in_spm

    def _receive_responses(self, m: Module, is_put: Value) -> Value:
        """Write a get's responses to the SPM, and return whether a response has a fault."""
        response, write = self.responses.payload, self.spm_write.payload
        failed: Value = self.responses.valid & (response.fault != Fault.NONE)
        m.d.comb += [
            self.spm_write.valid.eq(self.responses.valid & ~failed & ~is_put),
            write.row.eq(response.tag[4:]),
            write.write_mask.eq(_get_word_mask(response.mask != WHOLE_ROW, response.tag)),
            write.data.eq(_replicate_half_packet(response.data, response.mask)),
        ]
        m.d.sync += self.counters.dta_replies.eq(self.counters.dta_replies + self.responses.valid)
        return failed


def get_dta_kind(config: ChipConfig) -> BlockKind:
    """Return the block kind of the DTA that ``config.dta`` selects."""
    return select_block_kind(BlockKind("dta", Dta), config)


def _get_word_mask(half: Value, address: Value) -> Value:
    """Return the row's word mask for a whole or ``half`` packet at ``address``."""
    return Mux(half, Mux(address[3], HIGH_HALF, LOW_HALF), WHOLE_ROW)


def _replicate_half_packet(row: Value, mask: Value) -> Value:
    """Return ``row``, with a half packet copied to both halves so that it suits any alignment."""
    low, high = row[:64], row[64:]
    return Cat(Mux(mask[0], low, high), Mux(mask[3], high, low))
