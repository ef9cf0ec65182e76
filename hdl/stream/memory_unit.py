"""The engine that moves streams between DRAM and the stream register file."""

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.dram.ports import BURST_WORDS, LINK_CREDITS, Burst
from godsont.hdl.dram_mapping import BLOCK_BITS
from godsont.hdl.flow import LinkSender
from godsont.hdl.lib.datapath import gate
from godsont.hdl.lib.register import add_register
from godsont.hdl.lib.register_file import add_register_file
from godsont.hdl.links import Link, LinkInterface, PulseInterface
from godsont.hdl.stream.channel import ENGINE_PORTS, SrfInterface, add_channel
from godsont.hdl.stream.commands import Action

_SLOTS = 4
_WORD_BITS = exact_log2(BURST_WORDS)


class MemoryUnit(wiring.Component):
    """Load or store a stream through a reorder buffer of DRAM bursts.

    Ports:
        start: The :class:`Command` to execute.
        busy: High from the cycle after ``start`` until the command is done.
        srf: Accesses to the SRF, and each cluster's read data.
        requests: :class:`Burst` requests to the DRAM controller.
        replies: Their replies, in any order.

    Latency: DRAM's, then a word per cycle. A store is done when its last burst is acknowledged.
    Combinational paths: none.
    Errors: none; addresses wrap around.
    """

    start: PulseInterface
    busy: Signal
    srf: SrfInterface
    requests: LinkInterface
    replies: LinkInterface

    def __init__(self) -> None:
        super().__init__({**ENGINE_PORTS, "requests": Out(Link(Burst)), "replies": In(Link(Burst))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        start, command, reply = self.start.valid, self.start.payload, self.replies.payload
        channel = add_channel(m, self, 1, write=command.action == Action.LOAD)
        m.submodules.sender = sender = LinkSender(Burst, LINK_CREDITS)
        wiring.connect(m, sender.link, wiring.flipped(self.requests))
        reorder_buffer = add_register_file(m, "reorder_buffer", 32 * BURST_WORDS, _SLOTS)
        write_port = reorder_buffer.write_port(granularity=32)
        read_port = reorder_buffer.read_port(domain="comb")

        storing = add_register(m, "storing", command.action == Action.STORE, enable=start)
        first_block = add_register(m, "first_block", command.value[:BLOCK_BITS], enable=start)
        word_count = Signal(32)
        words_transferred = Signal(32)
        bursts_sent = Signal(32 - _WORD_BITS)
        bursts_completed = Signal(32 - _WORD_BITS)
        slot_valid = Signal(_SLOTS)
        word, burst = words_transferred[:_WORD_BITS], words_transferred[_WORD_BITS:]
        slot, words_unsent = burst[: exact_log2(_SLOTS)], word_count - (bursts_sent << _WORD_BITS)
        can_send = Mux(
            storing,
            (burst > bursts_sent) | (words_transferred == word_count),
            bursts_sent - burst < _SLOTS,
        )
        from_srf, to_srf = channel.o.valid & channel.o.ready, channel.i.valid & channel.i.ready
        refill_valid = self.replies.valid & ~storing
        request, full_mask = sender.i.payload, Const((1 << BURST_WORDS) - 1)

        m.d.comb += [
            sender.i.valid.eq((words_unsent > 0) & can_send),
            request.data.eq(read_port.data),
            request.mask.eq(
                Mux(words_unsent < BURST_WORDS, (1 << word_count[:_WORD_BITS]) - 1, full_mask)
            ),
            request.tag.eq(bursts_sent),
            request.block.eq(first_block + bursts_sent),
            request.write.eq(storing),
            read_port.addr.eq(Mux(storing, bursts_sent, slot)),
            write_port.addr.eq(Mux(storing, slot, reply.tag)),
            write_port.en.eq(gate(from_srf, 1 << word) | gate(refill_valid, full_mask)),
            write_port.data.eq(Mux(storing, channel.o.payload.replicate(BURST_WORDS), reply.data)),
            channel.o.ready.eq(burst - bursts_sent < _SLOTS),
            channel.i.valid.eq(slot_valid.bit_select(slot, 1)),
            channel.i.payload.eq(read_port.data.word_select(word, 32)),
            self.busy.eq(
                channel.busy | (bursts_completed << _WORD_BITS < word_count) | self.replies.credit
            ),
        ]
        freed_slots = gate(to_srf & word.all(), 1 << slot)
        m.d.sync += [
            self.replies.credit.eq(self.replies.valid),
            words_transferred.eq(words_transferred + (from_srf | to_srf)),
            bursts_sent.eq(bursts_sent + (sender.i.valid & sender.i.ready)),
            bursts_completed.eq(bursts_completed + self.replies.valid),
            slot_valid.eq(
                slot_valid & ~freed_slots | gate(refill_valid, 1 << reply.tag[: len(slot)])
            ),
        ]
        with m.If(start):
            m.d.sync += word_count.eq(command.count)
            m.d.sync += [
                register.eq(0)
                for register in (words_transferred, bursts_sent, bursts_completed, slot_valid)
            ]
        return m
