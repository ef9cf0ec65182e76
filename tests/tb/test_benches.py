"""Every cocotb bench on both simulators, and fault injection to show that their checks can fail."""

import re
from pathlib import Path

import pytest

from godsont import ChipConfig
from godsont.sim.cli import main
from godsont.sim.testbench import launcher
from godsont.sim.testbench.launcher import Target, iter_targets, list_bench_names, run_bench
from godsont.sim.testbench.simulators import SIMULATORS
from tests.support.paths import ROOT

pytest.importorskip("cocotb")

TINY = ChipConfig.preset("tiny")
SEED = 1


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A working directory outside the checkout, with a space in its name."""
    (path := tmp_path / "my work").mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize(
    "target",
    [
        pytest.param(target, id=target.name, marks=[pytest.mark.slow] if target.slow else [])
        for bench in list_bench_names()
        for target in iter_targets(bench, TINY)
    ],
)
def test_every_scenario_of_the_bench_passes(target, simulator):
    outcome = run_bench(target, simulator, SEED)
    print(outcome.log)
    assert not outcome.failures
    assert outcome.passed


FAULTY_BLOCKS = """
from amaranth import Signal
from godsont.hdl.dta.dta import Dta
from godsont.hdl.noc.router import Router


def detach_output(block, name, build):
    public = getattr(block, name)
    private = Signal()
    setattr(block, name, private)
    m = build(None)
    setattr(block, name, public)
    return m, public, private


class AlwaysIdle(Router):
    def elaborate(self, platform):
        m, idle, _ = detach_output(self, "idle", super().elaborate)
        m.d.comb += idle.eq(1)
        return m


class NeverIdle(Router):
    def elaborate(self, platform):
        return detach_output(self, "idle", super().elaborate)[0]


class IdleFollowsInput(Router):
    def elaborate(self, platform):
        m, idle, internal_idle = detach_output(self, "idle", super().elaborate)
        m.d.comb += idle.eq(internal_idle & ~self.core_in.valid)
        return m


class FixedPriority(Router):
    def arbitrate(self, m, requests):
        return requests & (~requests + 1)


class FreeRunningCounter(Dta):
    def elaborate(self, platform):
        m = super().elaborate(platform)
        ticks = Signal(8)
        m.d.sync += ticks.eq(ticks + 1)
        return m
"""


@pytest.mark.parametrize(
    ("block", "name", "only", "message"),
    [
        ("router", "AlwaysIdle", "uncontended", "idle protocol violation"),
        ("router", "NeverIdle", "uncontended", "cycles for idle to rise"),
        (
            "router",
            "IdleFollowsInput",
            "uncontended",
            "output idle depends combinationally on an input",
        ),
        ("router", "FixedPriority", "starves", "starved: "),
        ("dta", "FreeRunningCounter", "zero", "violation: a clock edge changed ticks while idle=1"),
    ],
)
def test_faulty_user_block_fails_its_bench(block, name, only, message, directory, capsys):
    (directory / "custom.py").write_text(FAULTY_BLOCKS)
    settings = ["--set", f"{block}=custom.py:{name}", "--set", "buffer_depth=1"]
    assert main(["tb", block, "--sim", "icarus", "--seed", "5", "--only", only, *settings]) == 1
    captured = capsys.readouterr()
    assert message in captured.out
    assert "--seed 5" in captured.err


def test_another_fair_arbiter_passes(capsys):
    example = ROOT / "examples" / "priority_router.py"
    setting = f"router={example}:ThroughTrafficFirst"
    assert main(["tb", "router", "--sim", "icarus", "--seed", "5", "--set", setting]) == 0
    assert "passed" in capsys.readouterr().out


UNSOUND_BENCH = """
from godsont.tb.kit import scenario
from godsont.tb.spm import SUBJECT


@scenario("unreachable")
async def misses_a_case(bench):
    await bench.reset()


@scenario()
async def reads_an_unwritten_row(bench):
    await bench.reset()
    bench.invalidate_rams()
    bench["access_valid"] = 1
    await bench.tick(3)
"""


def test_missed_coverage_and_unknown_outputs_fail_the_scenario(directory, monkeypatch):
    (directory / "unsound.py").write_text(UNSOUND_BENCH)
    monkeypatch.syspath_prepend(directory)
    failures = run_bench(Target("unsound", "", TINY), "icarus", SEED).failures
    assert "never hit unreachable" in failures["misses_a_case"]
    assert "output data_payload is unknown" in failures["reads_an_unwritten_row"]


def test_seed_gives_the_same_run_on_both_simulators():
    def get_coverage(simulator, seed):
        log = run_bench(next(iter_targets("sync", TINY)), simulator, seed, only="mixed").log
        return re.search(r"\d+ cycles, covered .*", log)[0]

    assert get_coverage("icarus", 3) == get_coverage("verilator", 3) != get_coverage("verilator", 4)


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.slow)])
def test_waves_come_with_a_view_grouped_by_interface(simulator, directory, monkeypatch):
    opened = []
    monkeypatch.setattr("godsont.sim.waves.view.open_in_gtkwave", opened.append)
    assert main(["tb", "sync", "--sim", simulator, "--only", "rejected", "--waves"]) == 0
    assert opened == [Path(f"build/waves/sync-{simulator}.gtkw")]
    assert {"-requests", "-replies"} <= set(opened[0].read_text().splitlines())


@pytest.mark.parametrize("missing_bytes", [1, 100, 3000])
def test_truncated_waves_leave_the_old_file(missing_bytes, directory, monkeypatch, capsys):
    run_tool = launcher.run_tool

    def run_and_truncate(command, env):
        log = run_tool(command, env=env)
        dump = Path(command[-1].removeprefix("+waves="))
        dump.write_bytes(dump.read_bytes()[:-missing_bytes])
        return log

    monkeypatch.setattr(launcher, "run_tool", run_and_truncate)
    waves = directory / "build/waves/sync-icarus.fst"
    waves.parent.mkdir(parents=True)
    waves.write_bytes(b"old")
    assert main(["tb", "sync", "--sim", "icarus", "--only", "rejected", "--waves"]) == 2
    assert "waveform is incomplete" in capsys.readouterr().err
    assert [path.read_bytes() for path in waves.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dma"], "no bench is named 'dma'; choose from "),
        (["sync", "--sim", "icarus", "--only", "("], "no scenario's name contains '('"),
    ],
)
def test_bad_usage_gets_one_message(arguments, message, capsys):
    assert main(["tb", *arguments]) == 2
    assert message in capsys.readouterr().err
