"""Waveforms, read back and compared with what their runs did, and their GTKWave views."""

import fnmatch
import os
import re
import resource
import shutil
import subprocess
from argparse import ArgumentParser
from dataclasses import dataclass

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from godsont import Chip, ChipConfig, ChipFaultError, StuckError, UsageError, kernel
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.dta.dta import DtaState
from godsont.hdl.links import Kind, Pulse
from godsont.hdl.netlist import BlockKind, FlatTop, Netlist
from godsont.hdl.registers import Fault
from godsont.sim.build.design import get_design
from godsont.sim.build.toolchain import find_tool
from godsont.sim.cli import main
from godsont.sim.cli.monitors import add_monitor_options, create_monitors
from godsont.sim.export.flat import build_flat_design
from godsont.sim.util.processes import run_tool
from godsont.sim.waves import recorder
from godsont.sim.waves.hierarchy import is_complete_fst, read_hierarchy, read_time_span
from godsont.sim.waves.layout import HEADLINES
from godsont.sim.waves.recorder import Waves
from godsont.sim.waves.view import open_in_gtkwave, write_view
from godsont.sw.lang import Array, loop

TINY = ChipConfig.preset("tiny")
PACKETS = 32


def sample_signal(fst, block, path, cycles):
    """Return a signal's value in each of ``cycles``. ``path`` is relative to the block's module."""
    scope = read_hierarchy(fst).children[block]
    (scope,) = scope.children.values()
    *scopes, name = path.split("/")
    for child in scopes:
        scope = scope.children[child]
    times, values = zip(*scope.signals[name].changes, strict=True)
    assert times[0] <= cycles[0]
    return np.array(values, object)[np.searchsorted(times, cycles, "right") - 1]


def parse_view(view):
    """Return the rows of ``view`` as {"group/group/label": (signal, filter file)}."""
    rows, groups, flags, translation = {}, [], 0, None
    for line in view.read_text().splitlines():
        if line.startswith("@"):
            flags = int(line[1:], 16)
        elif line.startswith("-"):
            groups = [*groups, line[1:]] if flags & 0x800000 else groups[:-1]
        elif line.startswith("^"):
            translation = view.parent / line.split("/", 2)[2]
        elif row := re.fullmatch(r"\+\{(.*)\} (.*)", line):
            rows["/".join([*groups, row[1]])] = row[2], translation
            translation = None
    return rows


def parse_filter(translation):
    """Return the labels in the filter file ``translation``, by value."""
    lines = translation.read_text().splitlines()
    return {int(line.split()[0]): re.split(r"[ ?]", line)[-1] for line in lines}


@kernel
def scale_by_half(x: Array[float], n: int):
    for i in loop(n):
        x[i] = x[i] * 0.5


def copy_and_compute(*monitors, config=TINY):
    """Run a get, a kernel and a put on four cores; return the chip, report and buffer."""
    chip = Chip(config, monitors=monitors)
    size = 16 * PACKETS
    data = chip.alloc(4 * size)
    chip.write(data, np.arange(size, dtype=np.float32))

    async def program(core):
        await core.dta_get(core.spm_base, 0, data + size * core.id, 0, PACKETS, 1)
        await core.dta_wait()
        await core.call(scale_by_half, core.spm_base, 4 * PACKETS)
        await core.dta_put(core.spm_base, 0, data + size * core.id, 0, PACKETS, 1)
        await core.dta_wait()
        await core.barrier()

    report = chip.run(program, cores=4)
    np.testing.assert_array_equal(chip.read(data, np.float32, size), np.arange(size) / 2)
    return chip, report, data


@pytest.fixture(scope="module")
def full_recording(tmp_path_factory):
    """The ``Waves``, chip, report and buffer of one fully recorded ``copy_and_compute``."""
    waves = Waves(tmp_path_factory.mktemp("my waves") / "whole run.fst")
    return waves, *copy_and_compute(waves)


def test_recording_changes_nothing_and_is_off_by_default(full_recording):
    _, _, recorded, _ = full_recording
    chip, plain, _ = copy_and_compute()
    assert (recorded.cycles, recorded.counters) == (plain.cycles, plain.counters)
    assert not chip.engine.traced_blocks


def test_waveform_matches_the_program(full_recording):
    waves, _, report, data = full_recording
    fst, cycles = waves.recording.path, range(report.cycles)
    assert (waves.recording.cycles, waves.recording.tiles) == (cycles, [0, 1, 2, 3])
    assert read_hierarchy(fst).children["core2"].signals.keys().isdisjoint({"clk"})
    state = sample_signal(fst, "hub2", "dta/state", cycles)
    steps = [DtaState(value).name for value in state[np.diff(state, prepend=-1) != 0]]
    assert steps == ["IDLE", "GET", "IDLE", "PUT", "IDLE"]

    def get_sent_values(field):
        values = sample_signal(fst, "hub2", f"requests_out__payload.{field}", cycles)
        return list(values[sample_signal(fst, "hub2", "requests_out__valid", cycles) == 1])

    kinds = [Kind.READ] * PACKETS + [Kind.WRITE] * PACKETS + [Kind.BARRIER]
    assert get_sent_values("kind") == [kind.value for kind in kinds]
    assert (
        get_sent_values("address")[:-1]
        == [data + 16 * (2 * PACKETS + n) for n in range(PACKETS)] * 2
    )
    halved = np.arange(8 * PACKETS, 12 * PACKETS, dtype=np.float32) / 2
    rows = [row.to_bytes(16, "little") for row in get_sent_values("data")[PACKETS:-1]]
    assert b"".join(rows) == halved.tobytes()
    assert (
        sample_signal(fst, "core2", "issuing", cycles).sum() == report.counters["core2"]["bundles"]
    )


def test_both_ends_of_every_link_agree_in_every_cycle(full_recording):
    waves, _, report, _ = full_recording
    blocks, active_link_count = read_hierarchy(waves.recording.path).children, 0
    for sender, receiver in build_chip_netlist(TINY).links:
        ends = [blocks[end.block].signals[f"{end.member}_valid"] for end in (sender, receiver)]
        assert ends[0].changes == ends[1].changes, (sender, receiver)
        if len(ends[0].changes) > 1:
            active_link_count += 1
    assert active_link_count > 40
    # A bank is idle for most of the run.
    cycles = range(report.cycles)
    assert list(sample_signal(waves.recording.path, "bank3", "now", cycles)) == list(cycles)


def test_partial_recording_matches_the_full_recording(full_recording, tmp_path):
    waves = Waves(tmp_path / "part.fst", start=30, stop=90, tiles=[2])
    _, report, _ = copy_and_compute(waves)
    part, cycles = waves.recording.path, range(30, 90)
    assert (waves.recording.cycles, read_time_span(part)) == (cycles, (30, 90))
    assert report.cycles == full_recording[2].cycles
    assert {name[-1] for name in read_hierarchy(part).children} == {"2"}
    for signal in ("dta/outstanding", "responses_in__payload.data"):
        values = list(sample_signal(part, "hub2", signal, cycles))
        assert values == list(
            sample_signal(full_recording[0].recording.path, "hub2", signal, cycles)
        )
        assert len(set(values)) > 5


def test_defaults_bound_a_large_chip_and_a_long_run(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "DEFAULT_TILE_CYCLES", 100)
    waves = Waves(tmp_path / "large.fst", start=10)
    copy_and_compute(waves, config=ChipConfig())
    assert (waves.recording.tiles, waves.recording.cycles) == ([0, 1, 2, 3], range(10, 35))
    assert read_time_span(waves.recording.path) == (10, 35)


def test_size_limit_ends_the_recording_but_not_the_run(full_recording, tmp_path):
    waves = Waves(tmp_path / "full.fst", stop=10**9, max_bytes=0)
    _, report, _ = copy_and_compute(waves)
    assert waves.recording.is_full
    assert not full_recording[0].recording.is_full
    assert (
        0 < read_time_span(waves.recording.path)[1] == waves.recording.cycles.stop < report.cycles
    )


class PulseRepeater(wiring.Component):
    """Send one pulse after reset, then forward each input pulse, delayed and timestamped."""

    def __init__(self, config):
        pulse = Pulse(32)
        super().__init__(
            {"now": In(32), "delay": In(3), "i": In(pulse), "o": Out(pulse), "idle": Out(1)}
        )

    def elaborate(self, platform):
        m = Module()
        self.timer = Signal(3, init=1)
        self.stamp = Signal(32)
        m.d.comb += self.stamp.eq(self.now + self.i.valid * 1000)
        m.d.sync += self.o.valid.eq(self.timer == 1)
        with m.If(self.i.valid):
            m.d.sync += [self.timer.eq(self.delay), self.o.payload.eq(self.stamp + self.i.payload)]
        with m.Elif(self.timer != 0):
            m.d.sync += self.timer.eq(self.timer - 1)
        m.d.comb += self.idle.eq((self.timer == 0) & ~self.o.valid)
        return m


@dataclass(frozen=True)
class NoOptions:
    pass


def test_recording_of_a_custom_netlist_matches_amaranths_simulator(tmp_path, monkeypatch):
    # The engine never skips a user-defined block.
    monkeypatch.setattr("godsont.sim.build.index.RecordIndex.user_classes", ())
    netlist, cycles, expected = Netlist(NoOptions()), range(60), {}
    for index, delay in enumerate((1, 2, 3)):
        netlist.add(f"repeater{index}", BlockKind("repeater", PulseRepeater), index, delay=delay)
    netlist.link("repeater0", "o", "repeater1", "i")
    netlist.link("repeater1", "o", "repeater2", "i")
    netlist.link("repeater2", "o", "repeater0", "i")
    top = FlatTop(netlist)

    async def sample(ctx):
        for _ in cycles:
            for name, block in top.blocks.items():
                signals = {"timer": block.timer, "stamp": block.stamp, "idle": block.idle}
                signals |= {"i_valid": block.i.valid, "o_payload": block.o.payload}
                for label, signal in signals.items():
                    expected.setdefault((name, label), []).append(ctx.get(signal))
            await ctx.tick()

    simulator = Simulator(top)
    simulator.add_clock(1e-9)
    simulator.add_testbench(sample)
    simulator.run()
    waves = Waves(tmp_path / "ring.fst")
    engine = waves.run(netlist, len(cycles))
    assert engine.block_clocks < 3 * len(cycles)  # Some were skipped.
    for (name, label), values in expected.items():
        assert list(sample_signal(waves.recording.path, name, label, cycles)) == values, (
            name,
            label,
        )
    assert "tile 2/repeater2/interfaces/o/payload" in parse_view(waves.recording.view)


def test_waveform_ends_at_a_fault_and_the_next_run_replaces_it(tmp_path):
    waves = Waves(tmp_path / "fault.fst", tiles=[0])
    chip = Chip(TINY, monitors=[waves])

    async def access_unmapped(core):
        await core.call(scale_by_half, 0x7000_0000, 4)

    with pytest.raises(ChipFaultError):
        chip.run(access_unmapped, cores=1)
    fst, cycles = waves.recording.path, waves.recording.cycles
    faults = sample_signal(fst, "hub0", "bus_reply__payload.fault", cycles)
    assert faults[sample_signal(fst, "hub0", "bus_reply__valid", cycles) == 1][-1] == Fault.UNMAPPED
    assert cycles.stop == chip.engine.now

    async def wait_at_barrier_alone(core):
        if core.id == 0:
            await core.barrier()

    with pytest.raises(StuckError):
        chip.run(wait_at_barrier_alone, cores=2)
    cycles = waves.recording.cycles
    assert sample_signal(fst, "hub0", "requests_out__valid", cycles).sum() == 1
    assert not sample_signal(fst, "core0", "issuing", cycles).any()


def test_an_interrupt_keeps_the_old_files_and_leaves_no_other(tmp_path):
    fst = tmp_path / "old.fst"
    fst.write_text("earlier waves")

    class Interrupted(Waves):
        def observe(self, now):
            if now == 50:
                assert list(tmp_path.glob("*/old.fst"))
                raise KeyboardInterrupt
            return super().observe(now)

    with pytest.raises(KeyboardInterrupt):
        copy_and_compute(Interrupted(fst))
    assert list(tmp_path.iterdir()) == [fst]
    assert fst.read_text() == "earlier waves"


def read_files(directory):
    """Return the contents of every file below ``directory``, and None for each directory."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def test_truncated_fst_file_is_detected(full_recording, tmp_path):
    path = full_recording[0].recording.path
    contents, truncated = path.read_bytes(), tmp_path / "truncated.fst"
    assert is_complete_fst(path)
    for damaged in (
        b"",
        contents[:100],
        contents[:5000],
        contents[:-1],
        bytes(330) + contents[330:],
    ):
        truncated.write_bytes(damaged)
        assert not is_complete_fst(truncated)


@pytest.mark.parametrize("has_old_outputs", [False, True])
@pytest.mark.parametrize("size_fraction", [0, 0.001, 0.5, 0.99])
def test_short_fst_write_raises_and_keeps_the_old_outputs(tmp_path, size_fraction, has_old_outputs):
    reference = Waves(tmp_path / "reference.fst", tiles=[0])
    copy_and_compute(reference)
    size_limit = int(size_fraction * reference.recording.path.stat().st_size)
    if has_old_outputs:
        copy_and_compute(Waves(tmp_path / "run.fst", tiles=[1], stop=20))
    expected = read_files(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    class SizeLimitedWaves(Waves):
        def finish(self, report=None, error=None):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
            try:
                super().finish(report, error)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.raises(UsageError, match=r"cannot write .*run\.fst: the write failed"):
        copy_and_compute(SizeLimitedWaves(tmp_path / "run.fst", tiles=[0]))
    assert read_files(tmp_path) == expected


def test_unwritable_filter_file_keeps_the_old_waveform_and_view(tmp_path):
    copy_and_compute(Waves(tmp_path / "run.fst", tiles=[1], stop=20))
    filter_file = tmp_path / "run.filters" / "links.Kind.txt"
    filter_file.unlink()
    filter_file.mkdir()
    expected = read_files(tmp_path)
    with pytest.raises(UsageError, match=r"links\.Kind\.txt: it is a directory"):
        copy_and_compute(Waves(tmp_path / "run.fst", tiles=[0]))
    assert read_files(tmp_path) == expected


def test_every_headline_matches_a_recorded_signal(full_recording):
    root = read_hierarchy(full_recording[0].recording.path)
    blocks = {"dta": "hub0", "router": "request_router0"}
    for kind, patterns in HEADLINES.items():
        (module,) = root.children[blocks.get(kind, f"{kind}0")].children.values()
        if kind == "dta":
            module = module.children["dta"]
        for pattern in patterns:
            assert fnmatch.filter(module.signals, pattern), f"{kind} has no signal {pattern}"


def test_view_names_only_recorded_signals_and_existing_filters(full_recording):
    root = read_hierarchy(full_recording[0].recording.path)
    recorded = {wire.gtkwave_name for scope in root.walk() for wire in scope.signals.values()}
    rows = parse_view(full_recording[0].recording.view)
    assert {name for name, _ in rows.values()} <= recorded
    assert all(path.is_file() for _, path in rows.values() if path)
    assert parse_filter(rows["tile 0/dcache0/state"][1])[1] == "LOOKUP"


def parse_monitor_options(*options):
    """Return the monitors that the command-line ``options`` create."""
    parser = ArgumentParser()
    add_monitor_options(parser)
    args = parser.parse_args(map(str, options))
    return create_monitors(args, TINY)


def test_cli_prints_a_recording_summary(tmp_path, capsys, monkeypatch):
    fst = tmp_path / "a b.fst"
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    options = ("--wave", fst, "--wave-tiles", "3,0-1", "--wave-cycles", "5:20", "--open")
    copy_and_compute(*parse_monitor_options(*options))
    out, err = capsys.readouterr()
    assert not out
    assert "tiles 0-1,3, cycles 5:20 of" in err
    assert f"gtkwave '{tmp_path}/a b.gtkw'" in err

    _, report, _ = copy_and_compute(
        *parse_monitor_options("--wave", fst, "--wave-cycles", "90000:")
    )
    assert f"ended at cycle {report.cycles}" in capsys.readouterr().err
    assert sample_signal(fst, "hub0", "counters__put_packets", [report.cycles]) == [PACKETS]

    async def raise_late_fault(core):
        await core.call(scale_by_half, core.spm_base, 5000)
        await core.read(0x7000_0000)

    chip = Chip(TINY, monitors=parse_monitor_options("--wave", fst, "--wave-cycles", ":10"))
    with pytest.raises(ChipFaultError):
        chip.run(raise_late_fault, cores=1)
    assert f"--wave-cycles {chip.engine.now - 5000}:" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--wave w.vcd", "must end in .fst"),
        ("--wave missing/w.fst", "no directory"),
        ("--wave w.fst --wave-cycles 100", "such as 1000:3000"),
        ("--wave w.fst --wave-cycles 9:9", "stop is 9"),
        ("--wave w.fst --wave-tiles 2-4", "from 0 to 3"),
        ("--wave w.fst --wave-tiles 3-1", "3-1"),
        ("--wave w.fst --wave-tiles 1,,2", "such as 0,1,8-10"),
        ("--wave-tiles 0", "needs --wave"),
        ("--open", "needs --wave"),
    ],
)
def test_invalid_options_are_rejected(options, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["fft", "--chip", "tiny", *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tiles", [[], [4], [-1], [0.5], 3, "all"])
def test_invalid_tiles_are_rejected_before_a_build(tiles, tmp_path):
    with pytest.raises(UsageError):
        Waves(tmp_path / "w.fst", tiles=tiles).select_traced_blocks(build_chip_netlist(TINY))


def test_view_groups_by_tile_and_labels_enums(full_recording):
    rows = parse_view(full_recording[0].recording.view)
    blocks = dict.fromkeys(row.split("/")[1] for row in rows if row.startswith("tile 1/"))
    assert [re.sub(r"\d", "", block) for block in blocks][:3] == ["dta", "core", "dcache"]
    assert {"request_router1", "response_router1", "bank1"} <= blocks.keys()
    signal, translation = rows["tile 1/dta1/state"]
    assert signal == "hub1.godsont_hub.dta.state[1:0]"
    assert parse_filter(translation) == {state.value: state.name for state in DtaState}
    link = "tile 1/request_router1/interfaces/core_in"
    assert parse_filter(rows[f"{link}/kind"][1])[Kind.BARRIER.value] == "BARRIER"
    assert parse_filter(rows[f"{link}/fault"][1])[Fault.UNMAPPED] == "UNMAPPED"
    assert rows[f"{link}/destination node"][1] is None
    assert (
        str(full_recording[0].recording.path.parent)
        not in full_recording[0].recording.view.read_text()
    )


def record_with_icarus(directory, top, sources):
    """Simulate ``top`` briefly in Icarus, and return the path of its FST file."""
    dump = f'module w; initial begin $dumpfile("w.fst"); $dumpvars(0, {top}); #9; end endmodule'
    (directory / "w.v").write_text(dump)
    compiler = find_tool("iverilog").path
    run_tool([compiler, "-g2012", "-s", top, "-s", "w", "-o", "w", "w.v", *sources], cwd=directory)
    run_tool([compiler.with_name("vvp"), "w", "-fst"], cwd=directory)
    return directory / "w.fst"


@pytest.mark.parametrize("block", ["core0", "dcache0", "hub0", "request_router0", "bank1"])
def test_a_view_of_one_module_has_its_interfaces(block, tmp_path):
    design = get_design(build_chip_netlist(TINY).blocks[block].kind, TINY)
    rows = parse_view(write_view(record_with_icarus(tmp_path, design.module, [design.verilog])))
    ports = {**design.inputs, **design.outputs}
    handshake = re.compile(r"\w+[_/](valid|ready|credit)")
    shown = {row.replace("/", "_") for row in rows if handshake.fullmatch(row)}
    assert {row for row in shown if not row.startswith("signals")} == set(
        filter(handshake.fullmatch, ports)
    )
    assert any(row.endswith("/address") for row in rows)
    assert "clk" in rows


def test_a_view_of_the_flat_chip_puts_each_bank_on_its_tile(tmp_path):
    netlist = build_chip_netlist(TINY.with_settings(["l2_banks=2"]))
    design = build_flat_design(netlist)
    rows = parse_view(write_view(record_with_icarus(tmp_path, design.module, [design.verilog])))
    group_paths = {tuple(row.split("/")[:2]) for row in rows}
    # Nothing in a waveform gives the tile of a gateway or a DRAM controller.
    tiled_blocks = [
        block for block in netlist.blocks.values() if block.kind.name not in ("gateway", "dram")
    ]
    assert group_paths >= {(f"tile {block.tile}", block.name) for block in tiled_blocks}
    assert {group_path[-1] for group_path in group_paths} >= set(netlist.blocks)
    assert netlist.blocks["bank1"].tile != 1
    assert parse_filter(rows["tile 3/dta3/state"][1])[DtaState.PUT.value] == "PUT"


def test_invalid_fst_file_is_rejected(full_recording, tmp_path):
    (tmp_path / "text.fst").write_text("$date today $end" * 9)
    (tmp_path / "cut.fst").write_bytes(full_recording[0].recording.path.read_bytes()[:5000])
    for name in ("text.fst", "cut.fst", "missing.fst"):
        with pytest.raises(UsageError, match=name):
            write_view(tmp_path / name)


def test_gtkwave_is_not_started_without_a_display(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert not open_in_gtkwave("w.gtkw")
    assert "no display" in capsys.readouterr().err


@pytest.mark.skipif(not all(map(shutil.which, ("gtkwave", "xvfb-run"))), reason="needs GTKWave")
def test_gtkwave_finds_every_signal_and_filter_after_a_move(full_recording, tmp_path):
    moved = shutil.copytree(full_recording[0].recording.path.parent, tmp_path / "other directory")
    view, saved = moved / full_recording[0].recording.view.name, tmp_path / "saved.gtkw"
    script = tmp_path / "save.tcl"
    script.write_text(f"gtkwave::/File/Write_Save_File_As {{{saved}}}\ngtkwave::/File/Quit\n")
    command = ["xvfb-run", "-a", "gtkwave", "--script", script, view]
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run(command, env=environment, check=True, capture_output=True, timeout=60)
    written, saved_text = parse_view(view), saved.read_text()
    assert sorted(re.findall(r"^\+\{.*\} (.*)", saved_text, re.MULTILINE)) == sorted(
        signal for signal, _ in written.values()
    )
    filters = {str(translation) for _, translation in written.values() if translation}
    assert set(re.findall(r"^\^\d+ (.*)", saved_text, re.MULTILINE)) == filters
