"""The engine that loads microcode and runs kernels."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import Out

from godsont.hdl.lib.datapath import choose
from godsont.hdl.lib.ram import Ram
from godsont.hdl.links import Pulse, PulseInterface
from godsont.hdl.stream import isa
from godsont.hdl.stream.channel import ENGINE_PORTS, SrfInterface, add_channel
from godsont.hdl.stream.commands import ROW_BITS, Action, Setup
from godsont.hdl.stream.config import STREAM_BUFFERS, StreamConfig
from godsont.hdl.stream.datapath import Datapath


class Microcontroller(wiring.Component):
    """Load the microcode store from the SRF, set up the clusters, and issue one bundle per cycle.

    Ports:
        start: The :class:`Command` to execute.
        busy: High from the cycle after ``start`` until the command is done.
        srf: Accesses to the SRF, and each cluster's read data.
        bundles: The running kernel's bundles, to all clusters.
        setup: A :class:`Setup` for each ``OPEN`` and ``SET``.
        buffer_errors: A sticky error bit per stream buffer.

    Latency: microcode loads at a word per cycle. A kernel's first bundle leaves a cycle after
    ``start``, and a branch costs nothing.
    Combinational paths: none.
    Errors: a bit of ``buffer_errors`` is set until reset when a kernel accesses that stream buffer
    past its end, or halts before it has filled it.
    """

    start: PulseInterface
    busy: Signal
    srf: SrfInterface
    bundles: PulseInterface
    setup: PulseInterface
    buffer_errors: Signal

    def __init__(self, config: StreamConfig) -> None:
        self._latency, self._rows = config.fp_latency, config.microcode_bundles
        self._lrf_words = config.lrf_words
        super().__init__(
            {
                **ENGINE_PORTS,
                "bundles": Out(Pulse(isa.BUNDLE)),
                "setup": Out(Pulse(Setup)),
                "buffer_errors": Out(STREAM_BUFFERS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.store = store = Ram("microcode", rows=self._rows, words=isa.BUNDLE_WORDS)
        port, command = store.ports[0], self.start.payload
        loads, opens, sets, runs = (
            self.start.valid & (command.action == action)
            for action in (Action.MICROCODE, Action.OPEN, Action.SET, Action.RUN)
        )
        channel = add_channel(m, self, loads, write=0)
        running, bundle = self.bundles.valid, self.bundles.payload
        pc = Signal(len(port.row))
        word_select = Signal(isa.BUNDLE_WORDS, init=1)

        lrf = Datapath(m, running, self._lrf_words)
        lrf.write(sets, command.index, command.value)
        for name in isa.ADDERS:
            lrf.add_integer_adder(name, bundle[name])
        for name in isa.MULTIPLIERS:
            lrf.add_integer_multiplier(name, bundle[name], self._latency)
        pc_increment = _resolve_branch(lrf, bundle.branch)
        halts = running & (bundle.branch.op == isa.BranchOp.HALT)

        m.d.comb += [
            port.row.eq(Mux(runs | loads, command.value, pc + Mux(running, pc_increment, 0))),
            port.read.eq(runs | running),
            port.write_mask.eq(Mux(channel.o.valid, word_select, 0)),
            port.write_data.eq(channel.o.payload.replicate(isa.BUNDLE_WORDS)),
            channel.o.ready.eq(1),
            bundle.eq(port.read_data),
            self.busy.eq(running | channel.busy),
        ]
        m.d.sync += [
            pc.eq(port.row + (channel.o.valid & word_select[-1])),
            running.eq(runs | running & ~halts),
            self.setup.valid.eq(opens | sets),
        ]
        with m.If(channel.o.valid):
            m.d.sync += word_select.eq(word_select.rotate_left(1))
        with m.If(opens | sets):
            m.d.sync += [
                self.setup.payload.value.eq(Mux(opens, command.row, command.value)),
                self.setup.payload.index.eq(command.index),
                self.setup.payload.opens.eq(opens),
            ]
        for buffer_index, name in enumerate(isa.BUFFERS):
            accessed = running & bundle[name].op.any()
            self._check_buffer_bounds(
                m, buffer_index, opens & (command.index == buffer_index), accessed, halts
            )
        return m

    def _check_buffer_bounds(
        self, m: Module, buffer_index: int, opens: Value, accessed: Value, halts: Value
    ) -> None:
        """Set this stream buffer's bit of ``buffer_errors`` if it is overrun or left unfilled."""
        rows_remaining = Signal(ROW_BITS + 1, name=f"buffer{buffer_index}_rows_remaining")
        must_fill = Signal(name=f"buffer{buffer_index}_must_fill")
        command = self.start.payload
        m.d.sync += rows_remaining.eq(Mux(opens, command.count, rows_remaining - accessed))
        m.d.sync += must_fill.eq(Mux(opens, command.value[0], must_fill & ~halts))
        with m.If(
            accessed & (rows_remaining == 0) | halts & must_fill & (rows_remaining != accessed)
        ):
            m.d.sync += self.buffer_errors[buffer_index].eq(1)


def _resolve_branch(lrf: Datapath, slot: data.View) -> Value:
    """Return the program counter's increment: the offset of a taken branch, otherwise 1."""
    a, b = lrf.read(slot.a), lrf.read(slot.b)
    conditions = {
        isa.BranchOp.BEQ: a == b,
        isa.BranchOp.BNE: a != b,
        isa.BranchOp.BLT: a.as_signed() < b.as_signed(),
        isa.BranchOp.JUMP: Const(1),
    }
    return Mux(choose(slot.op, conditions, Const(0)), slot.extra, 1)
