"""One arithmetic cluster, with its bank of the stream register file."""

from amaranth import Array, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.flow import delay
from godsont.hdl.fpu.adder import Adder
from godsont.hdl.fpu.divide import Divider
from godsont.hdl.fpu.fma import Fma, FmaOp
from godsont.hdl.lib.ram import Ram
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import Pulse, PulseInterface
from godsont.hdl.stream import isa
from godsont.hdl.stream.commands import ENGINES, Setup, SrfAccess
from godsont.hdl.stream.config import CLUSTERS, SCRATCHPAD_WORDS, STREAM_BUFFERS, StreamConfig
from godsont.hdl.stream.datapath import Datapath


class Cluster(wiring.Component):
    """Execute VLIW bundles on a cluster's functional units.

    These are three adders, two multipliers, a divider, a scratchpad, the inter-cluster unit and
    eight stream buffers.

    Ports:
        index: This cluster's index, a constant.
        bundles: The bundles to execute.
        setup: A :class:`Setup` that opens a stream buffer or sets a register.
        shared: The word that this cluster broadcasts in an exchange.
        from<n>: The ``shared`` output of cluster n.
        <engine>_access: An engine's :class:`SrfAccess`; ignored if it is for another cluster.
        <engine>_word: The word that it reads, one cycle later.
        idle: High when the next clock would change no state.

    Latency: a bundle runs in the cycle after it arrives. A kernel's bundles come without gaps, and
    its last result is written back with its last bundle.
    Combinational paths: none.
    Errors: none; scratchpad addresses and SRF rows wrap around.
    """

    index: Signal
    bundles: PulseInterface
    setup: PulseInterface
    shared: PulseInterface
    idle: Signal

    def __init__(self, config: StreamConfig) -> None:
        self._latency, self._lrf_words = config.fp_latency, config.lrf_words
        self._bank = Ram("srf", rows=config.srf_rows, words=1, ports=STREAM_BUFFERS + len(ENGINES))
        super().__init__(
            {
                "index": In(range(CLUSTERS)),
                "bundles": In(Pulse(isa.BUNDLE)),
                "setup": In(Pulse(Setup)),
                "shared": Out(Pulse(32)),
                **{f"from{cluster}": In(Pulse(32)) for cluster in range(CLUSTERS)},
                **{f"{engine}_access": In(Pulse(SrfAccess)) for engine in ENGINES},
                **{f"{engine}_word": Out(Pulse(32)) for engine in ENGINES},
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bank = self._bank
        step, bundle, _ = delay(m, "bundle", self.bundles.valid, self.bundles.payload, 1)
        lrf = Datapath(m, step, self._lrf_words)
        index = add_register(m, "local_index", self.index)
        setup = self.setup.payload
        lrf.write(self.setup.valid & ~setup.opens, setup.index, setup.value)
        self._add_arithmetic_units(m, lrf, step, bundle)
        self._add_scratchpad(m, lrf, step, bundle)
        self._add_exchange_unit(m, lrf, step, bundle.exchange, index)
        for buffer_index, name in enumerate(isa.BUFFERS):
            self._add_stream_buffer(m, lrf, step, bundle[name], buffer_index)
        m.d.comb += self.idle.eq(~self._serve_engines(m, index, step | self.shared.valid))
        return m

    def _serve_engines(self, m: Module, index: Value, active: Value) -> Value:
        """Connect each engine's SRF port; return ``active`` ORed with their read strobes."""
        for engine, port in zip(ENGINES, self._bank.ports[STREAM_BUFFERS:], strict=True):
            access, word = getattr(self, f"{engine}_access"), getattr(self, f"{engine}_word")
            selected = access.valid & (access.payload.cluster == index)
            m.d.comb += [
                port.row.eq(access.payload.row),
                port.read.eq(selected & ~access.payload.write),
                port.write_mask.eq(selected & access.payload.write),
                port.write_data.eq(access.payload.data),
                word.payload.eq(port.read_data),
            ]
            m.d.sync += word.valid.eq(port.read)
            active |= word.valid
        return active

    def _add_arithmetic_units(
        self, m: Module, lrf: Datapath, step: Value, bundle: data.View
    ) -> None:
        """Add the adders, multipliers and divider."""
        latency = self._latency  # The register file is the last stage.
        for name in isa.ADDERS:
            m.submodules[name] = adder = Adder(latency=latency - 1)
            slot = bundle[name]
            a, b = lrf.add_integer_adder(name, slot)
            m.d.comb += [adder.enable.eq(step), adder.op.eq(slot.op), adder.a.eq(a), adder.b.eq(b)]
            is_float = slot.op & (isa.INTEGER | isa.FLOAT) == isa.FLOAT
            lrf.add_writeback(name, is_float, slot.d, adder.result, latency)
        for name in isa.MULTIPLIERS:
            m.submodules[name] = fma = Fma(latency=latency - 1)
            slot = bundle[name]
            a, b = lrf.add_integer_multiplier(name, slot, latency)
            m.d.comb += [fma.enable.eq(step), fma.op.eq(FmaOp.MUL), fma.a.eq(a), fma.b.eq(b)]
            lrf.add_writeback(name, slot.op == isa.MultiplierOp.FMUL, slot.d, fma.result, latency)
        m.submodules.divider = divider = Divider()
        slot = bundle.divider
        m.d.comb += [
            divider.start.eq(step & slot.op.any()),
            divider.root.eq(slot.op == isa.DividerOp.FSQRT),
            divider.a.eq(lrf.read(slot.a)),
            divider.b.eq(lrf.read(slot.b)),
        ]
        lrf.add_writeback("divider", slot.op.any(), slot.d, divider.result, isa.DIVIDE_LATENCY)

    def _add_scratchpad(self, m: Module, lrf: Datapath, step: Value, bundle: data.View) -> None:
        """Add the scratchpad, with one read port and one write port."""
        m.submodules.scratchpad = ram = Ram("scratchpad", rows=SCRATCHPAD_WORDS, words=1, ports=2)
        read_port, write_port = ram.ports
        load, store = bundle.scratch_read, bundle.scratch_write
        m.d.comb += [
            read_port.row.eq(lrf.read(load.a)[2:] + load.b),
            read_port.read.eq(step & load.op.any()),
            write_port.row.eq(lrf.read(store.a)[2:] + store.d),
            write_port.write_mask.eq(step & store.op.any()),
            write_port.write_data.eq(lrf.read(store.b)),
        ]
        lrf.add_writeback(
            "scratch", load.op.any(), load.d, read_port.read_data, isa.SCRATCH_LATENCY
        )

    def _add_exchange_unit(
        self, m: Module, lrf: Datapath, step: Value, slot: data.View, index: Value
    ) -> None:
        """Add the inter-cluster unit: broadcast operand ``a``, and select that of cluster ``b``."""
        exchange_valid = step & (slot.op == isa.ExchangeOp.EXCHANGE)
        m.d.sync += self.shared.valid.eq(exchange_valid)
        m.d.comb += self.shared.payload.eq(
            add_register(m, "broadcast_word", lrf.read(slot.a), enable=exchange_valid)
        )
        source = add_register(
            m, "source_cluster", lrf.read(slot.b)[: len(index)], enable=exchange_valid
        )
        broadcast_words = Array(
            getattr(self, f"from{cluster}").payload for cluster in range(CLUSTERS)
        )
        word = Mux(self.shared.valid, broadcast_words[source], index)
        lrf.add_writeback("exchange", slot.op.any(), slot.d, word, isa.EXCHANGE_LATENCY)

    def _add_stream_buffer(
        self, m: Module, lrf: Datapath, step: Value, slot: data.View, buffer_index: int
    ) -> None:
        """Add stream buffer ``buffer_index``, which prefetches a word into its SRF read port."""
        port, setup = self._bank.ports[buffer_index], self.setup.payload
        row = Signal(len(port.row), name=f"buffer{buffer_index}_row")
        opens = self.setup.valid & setup.opens & (setup.index == buffer_index)
        reads = step & (slot.op == isa.BufferOp.READ)
        writes = step & (slot.op == isa.BufferOp.WRITE)
        m.d.sync += row.eq(Mux(opens, setup.value, row + (reads | writes)))
        m.d.comb += [
            port.row.eq(Mux(opens, setup.value, row + reads)),
            port.read.eq(opens | reads),
            port.write_mask.eq(writes),
            port.write_data.eq(lrf.read(slot.register)),
        ]
        lrf.write(reads, slot.register, port.read_data)
