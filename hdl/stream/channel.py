"""An engine's access channel to the stream register file (SRF)."""

from functools import reduce
from operator import or_
from typing import Protocol

from amaranth import Cat, Module, Mux, Signal
from amaranth.hdl import ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.flow import SyncFifo
from godsont.hdl.lib.datapath import gate
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import Pulse, PulseInterface
from godsont.hdl.stream.commands import ROW_BITS, Command, SrfAccess
from godsont.hdl.stream.config import CLUSTERS

_PREFETCH_DEPTH = 4

WORDS = tuple(f"word{cluster}" for cluster in range(CLUSTERS))
SRF_PORT = wiring.Signature(
    {"access": Out(Pulse(SrfAccess)), **dict.fromkeys(WORDS, In(Pulse(32)))}
)
ENGINE_PORTS = {"start": In(Pulse(Command)), "busy": Out(1), "srf": Out(SRF_PORT)}
"""``busy`` is high from the cycle after ``start`` until the command is done."""


class SrfInterface(Protocol):
    """The type of a port with the signature ``SRF_PORT``."""

    @property
    def signature(self) -> wiring.Signature:
        """The Amaranth signature that declares this interface's ports."""

    def __getattr__(self, name: str) -> PulseInterface: ...


class Engine(Protocol):
    """A component with ``ENGINE_PORTS``."""

    start: PulseInterface
    busy: Signal
    srf: SrfInterface


class SrfChannel(wiring.Component):
    """Transfer a command's words between a stream and the SRF.

    Record ``r`` of a stream is in the bank of cluster ``r % 8``, with its words in successive rows.

    Ports:
        start: The :class:`Command` to execute.
        busy: High from the cycle after ``start`` until the command is done.
        srf: Accesses to the SRF, and each cluster's read data.
        write: With ``start``: transfer from ``i`` to the SRF, instead of from the SRF to ``o``.
        i: Words to write.
        o: Words read.

    Latency: a word per cycle; a read takes three cycles.
    Combinational paths: none.
    Errors: none.
    """

    start: PulseInterface
    busy: Signal
    srf: SrfInterface
    write: Signal
    i: stream.Interface
    o: stream.Interface

    def __init__(self) -> None:
        words = stream.Signature(32)
        super().__init__({**ENGINE_PORTS, "write": In(1), "i": In(words), "o": Out(words)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.read_fifo = read_fifo = SyncFifo(32, _PREFETCH_DEPTH)
        wiring.connect(m, read_fifo.o, wiring.flipped(self.o))
        start, command, access = self.start.valid, self.start.payload, self.srf.access
        writing = add_register(m, "writing", self.write, enable=start)
        record_words = add_register(m, "record_words", command.index, enable=start)
        words_remaining = Signal(32)
        group_row = Signal(ROW_BITS)
        word_index = Signal(8)
        cluster = Signal(range(CLUSTERS))
        reads_outstanding = Signal(range(_PREFETCH_DEPTH + 1))

        replies = [getattr(self.srf, name) for name in WORDS]
        advance = words_remaining.any() & Mux(
            writing, self.i.valid, reads_outstanding != _PREFETCH_DEPTH
        )
        m.d.comb += [
            self.i.ready.eq(words_remaining.any() & writing),
            self.busy.eq(words_remaining.any() | reads_outstanding.any() | access.valid),
            read_fifo.i.valid.eq(Cat(reply.valid for reply in replies).any()),
            read_fifo.i.payload.eq(
                reduce(or_, (gate(reply.valid, reply.payload) for reply in replies))
            ),
        ]
        m.d.sync += access.valid.eq(advance)
        m.d.sync += reads_outstanding.eq(
            reads_outstanding + (advance & ~writing) - (self.o.valid & self.o.ready)
        )
        with m.If(start):
            m.d.sync += [words_remaining.eq(command.count), group_row.eq(command.row)]
            m.d.sync += [word_index.eq(0), cluster.eq(0)]
        with m.Elif(advance):
            m.d.sync += [
                access.payload.data.eq(self.i.payload),
                access.payload.row.eq(group_row + word_index),
                access.payload.cluster.eq(cluster),
                access.payload.write.eq(writing),
                words_remaining.eq(words_remaining - 1),
                word_index.eq(word_index + 1),
            ]
            with m.If(word_index + 1 == record_words):
                m.d.sync += [word_index.eq(0), cluster.eq(cluster + 1)]
                with m.If(cluster == CLUSTERS - 1):
                    m.d.sync += group_row.eq(group_row + record_words)
        return m


def add_channel(m: Module, engine: Engine, start: ValueLike, write: ValueLike) -> SrfChannel:
    """Add and return a channel that starts on the command of ``engine`` if ``start`` is high.

    It writes the SRF if ``write`` is high, and otherwise reads it.
    """
    m.submodules.channel = channel = SrfChannel()
    wiring.connect(m, channel.srf, wiring.flipped(engine.srf))
    m.d.comb += [
        channel.start.valid.eq(engine.start.valid & start),
        channel.start.payload.eq(engine.start.payload),
        channel.write.eq(write),
    ]
    return channel
