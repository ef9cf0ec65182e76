"""Whole runs on the engine against other simulators of the same RTL, and its build cache."""

import gc
import mmap
import sys
import weakref
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from amaranth import Module, Print, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont import Chip, ChipConfig, UsageError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.links import Pulse
from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.sim.api.schemes import plan_transform
from godsont.sim.benchmarks.reference_simulators.amaranth_top import AmaranthChip
from godsont.sim.benchmarks.reference_simulators.flat_verilator import FlatVerilator
from godsont.sim.build.index import RecordIndex
from godsont.sim.engine.compiler import PORTABLE
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.generated import GeneratedGroup
from godsont.sim.engine.probes import LinkMonitor
from godsont.sim.signals import seeded_signal

TINY = ChipConfig.preset("tiny")
ENGINES = {
    "verilator": partial(Engine, backend="verilator"),
    "no skipping": partial(Engine, skip_idle=False),
    "portable": partial(Engine, target=PORTABLE),
    "verilator threads": partial(Engine, backend="verilator", threads=3),
    "flat": FlatVerilator,
}


def run_fft(chip, size, **options):
    """Return the result of ``chip.run`` and the output's words."""
    plan = plan_transform(chip.config, size, cores=chip.config.cores, **options)
    job = plan.load(chip, seeded_signal(size))
    result = chip.run(job.program, job.cores)
    return result, chip.read(job.output, np.uint32, 2 * size).tolist()


def summarize_fft(chip, size, **options):
    report, words = run_fft(chip, size, **options)
    return report.cycles, report.counters, words


@pytest.mark.parametrize("scheme", ["overlap", "traditional"])
@pytest.mark.parametrize("engine", ENGINES)
def test_cycles_counters_and_bits_match_the_default_engine(engine, scheme):
    expected = summarize_fft(Chip(TINY), 2048, scheme=scheme)
    chip = Chip(TINY, engine=ENGINES[engine], check_races=engine != "flat")  # It has no taps.
    assert summarize_fft(chip, 2048, scheme=scheme) == expected


def test_cycles_and_bits_match_the_flat_amaranth_top():
    report, words = run_fft(Chip(TINY), 64)
    assert run_fft(AmaranthChip(TINY), 64) == (report.cycles, words)


def test_threads_and_skipping_change_nothing_on_the_full_chip():
    engines = [partial(Engine, threads=2), partial(Engine, threads=1, skip_idle=False)]
    chips = [Chip(engine=engine) for engine in engines]
    assert summarize_fft(chips[0], 16384) == summarize_fft(chips[1], 16384)
    assert chips[0].engine.block_clocks < chips[1].engine.block_clocks / 2


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "size"), [("paper-64", 1 << 18), ("paper-cache", 1 << 14)])
def test_full_chip_matches_verilator(preset, size):
    config = ChipConfig.preset(preset)
    expected = summarize_fft(Chip(config, engine=ENGINES["verilator"]), size)
    assert summarize_fft(Chip(config), size) == expected


def test_chip_memory_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        chip = Chip(TINY)
        run_fft(chip, 64)
        engine = weakref.ref(chip.engine)
        del chip
        assert engine() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("backend", ["generated", "verilator"])
def test_block_is_elaborated_again_only_if_it_reads_a_changed_field(backend, monkeypatch):
    Engine(build_chip_netlist(TINY), backend=backend)
    monkeypatch.setattr(RecordIndex, "track_elaboration", lambda _: pytest.fail("elaborated"))
    Engine(build_chip_netlist(TINY), backend=backend)
    netlists = {name: Netlist(TINY.changed({"buffer_depth": 29})) for name in ("core", "router")}
    for block in build_chip_netlist(TINY).blocks.values():
        if block.kind.name in netlists:
            netlists[block.kind.name].add(block.name, block.kind, block.tile)
    Engine(netlists["core"], backend=backend)
    with pytest.raises(pytest.fail.Exception, match="elaborated"):
        Engine(netlists["router"], backend=backend)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_unused_dram_takes_no_host_memory():
    def measure_resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    netlist = build_chip_netlist(ChipConfig())
    Engine(netlist, backend="generated")
    before = measure_resident_bytes()
    engines = [Engine(netlist, backend="generated") for _ in range(4)]
    assert measure_resident_bytes() - before < len(engines) * netlist.config.memory_bytes // 2


def test_unknown_backend_is_rejected(monkeypatch):
    monkeypatch.setenv("GODSONT_ENGINE", "icarus")
    with pytest.raises(UsageError, match="GODSONT_ENGINE is 'icarus'; it must be generated or"):
        Engine(build_chip_netlist(TINY))


@dataclass(frozen=True)
class NoOptions:
    pass


class Incrementer(wiring.Component):
    """Sends what it receives, plus one. ``feature`` adds what the generator cannot lower."""

    i: In(Pulse(300))
    o: Out(Pulse(300))

    def __init__(self, config, feature):
        self._feature = feature
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        if self._feature == "print":
            with m.If(self.i.valid & (self.i.payload == 0)):
                m.d.sync += Print("zero")
        elif self._feature == "loop":
            loop = Signal(4)
            m.d.comb += loop.eq(loop + 1)
            with m.If(loop[0]):
                m.d.sync += Signal(name="seen").eq(1)
        total = Signal(300)
        m.d.sync += [self.o.valid.eq(self.i.valid), total.eq(self.i.payload + 1)]
        m.d.comb += self.o.payload.eq(total)
        return m


def test_combinational_loop_is_rejected():
    netlist = Netlist(NoOptions())
    netlist.add("a", BlockKind("incrementer", Incrementer, (("feature", "loop"),)), 0)
    with pytest.raises(UsageError, match="Incrementer does not elaborate: CombinationalCycle"):
        Engine(netlist, backend="generated")


def test_block_that_cannot_be_lowered_runs_verilated_beside_generated_ones():
    netlist = Netlist(NoOptions())
    for name, feature in (("a", None), ("b", "print"), ("c", None)):
        netlist.add(name, BlockKind("incrementer", Incrementer, (("feature", feature),)), 0)
    netlist.link("a", "o", "b", "i")
    netlist.link("b", "o", "c", "i")
    engine = Engine(netlist, backend="generated")
    monitor = LinkMonitor(engine, Port("c", "o"))
    engine.reset()
    engine.inject("a", "i_valid", (1 << 299) - 2)
    engine.advance(3)
    assert not len(monitor.drain()[0])
    engine.advance(10)
    cycles, (payload,) = monitor.drain()
    assert (cycles.tolist(), int.from_bytes(payload, "little")) == ([3], (1 << 299) + 1)
    is_generated = [isinstance(engine.instances[name].group, GeneratedGroup) for name in "abc"]
    assert is_generated == [True, False, True]
