import gc
import json
from pathlib import Path

import numpy as np
import pytest

from godsont import Chip, ChipConfig, ChipFaultError, UsageError
from godsont.hdl.dta.dta import Dta
from godsont.hdl.noc.router import Router
from godsont.hdl.noc.topology import Mesh
from godsont.sim.cli import main
from tests.support.paths import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")

TINY = ChipConfig.preset("tiny")
EXAMPLE = ROOT / "examples/priority_router.py"


def run_copy(config):
    chip, values = Chip(config), np.arange(4096, dtype=np.uint32)
    source, target = chip.alloc(values.nbytes), chip.alloc(values.nbytes)
    chip.write(source, values)

    async def program(core):
        await core.copy(dst=core.spm_base, src=source + 4096 * core.id, nbytes=4096)
        await core.copy(dst=target + 4096 * core.id, src=core.spm_base, nbytes=4096)

    report = chip.run(program)
    np.testing.assert_array_equal(chip.read(target, np.uint32, 4096), values)
    return report


def test_the_example_router_moves_the_same_data_on_another_schedule():
    user_report = run_copy(TINY.with_settings([f"router={EXAMPLE}:ThroughTrafficFirst"]))
    assert user_report.latency != run_copy(TINY).latency


def test_user_routing_and_dta_from_python():
    class ColumnsFirst(Mesh):
        def route(self, here, there):
            return Mesh(TINY.changed({"routing": "yx"})).route(here, there)

    class OneAtATime(Dta):
        def __init__(self, config):
            super().__init__(config.changed({"dta_outstanding": 1}))

    user_report = run_copy(TINY.changed({"routing": ColumnsFirst, "dta": OneAtATime}))
    builtin_report = run_copy(TINY.changed({"routing": "yx", "dta_outstanding": 1}))
    assert (user_report.cycles, user_report.counters) == (
        builtin_report.cycles,
        builtin_report.counters,
    )
    assert user_report.cycles > 2 * run_copy(TINY).cycles


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x = 1", "defines no class UserBlock"),
        ("1 / 0", r"ZeroDivisionError.*block\.py, line 2"),
        ("class UserBlock:\n def __init__(self, config): pass", "not an Amaranth"),
        ("class UserBlock(Router):\n def __init__(self): pass", "cannot be made from a config"),
        (
            "class UserBlock(Router):\n def __init__(self, config): super().__init__(config, 8)",
            r"UserBlock has the wrong signature: west_in_payload is In\(8\)",
        ),
        (
            "class UserBlock(Router):\n def arbitrate(self, m, r): r.nothing",
            r"UserBlock does not elab.*line 3",
        ),
    ],
)
def test_a_bad_block_is_named(tmp_path, body, message):
    (tmp_path / "block.py").write_text(f"from godsont.hdl.noc.router import Router\n{body}\n")
    (tmp_path / "chip.toml").write_text('preset = "tiny"\nrouter = "block.py:UserBlock"')
    with pytest.raises(UsageError, match=message):
        run_copy(ChipConfig.from_toml(tmp_path / "chip.toml"))


def test_idle_violation_names_the_block():
    class AlwaysIdle(Router):
        def elaborate(self, platform):
            m = super().elaborate(platform)
            m.d.comb += self.idle.eq(1)
            return m

    with pytest.raises(ChipFaultError, match=r"request_router\d \(.*AlwaysIdle\) violated"):
        run_copy(TINY.changed({"router": AlwaysIdle}))


@pytest.mark.parametrize("backend", ["generated", "verilator"])
def test_combinational_path_from_a_link_to_an_output_is_rejected(backend, monkeypatch):
    class EarlyCredit(Router):
        def elaborate(self, platform):
            m = super().elaborate(platform)
            m.d.comb += self.core_in.credit.eq(self.core_in.valid)
            return m

    monkeypatch.setenv("GODSONT_ENGINE", backend)
    message = "EarlyCredit has a combinational path from core_in_valid to core_in_credit"
    with pytest.raises(UsageError, match=message):
        run_copy(TINY.changed({"router": EarlyCredit}))


USER_BLOCKS = """
from godsont.hdl.dta.dta import Dta
from godsont.hdl.noc.router import Router
from godsont.hdl.noc.topology import Mesh

class Slower(Router):
    def __init__(self, config, **options):
        super().__init__(config.changed({"router_latency": 3}), **options)

class ColumnsFirst(Mesh):
    def __init__(self, config):
        super().__init__(config.changed({"routing": "yx"}))

class OneAtATime(Dta):
    def __init__(self, config):
        super().__init__(config.changed({"dta_outstanding": 1}))

class BrokenRouter(Router):
    def arbitrate(self, m, requests):
        raise RuntimeError("my router ran")

class BrokenRouting(Mesh):
    def route(self, here, there):
        raise RuntimeError("my routing ran")

class BrokenDta(Dta):
    def elaborate(self, platform):
        raise RuntimeError("my dta ran")
"""
EQUIVALENT_SETTINGS = {
    "router=blocks.py:Slower": "router_latency=3",
    "routing=blocks.py:ColumnsFirst": "routing=yx",
    "dta=blocks.py:OneAtATime": "dta_outstanding=1",
}
# The planner reads the config, not the blocks: only a fixed plan is the same on both chips.
SIMULATIONS = {
    "fft": ["fft", "--size=256", "--scheme=serial", "--kernel=radix2"],
    "run": ["run", str(EXAMPLE.with_name("transpose.py"))],
    "noc": ["noc", "--load", "0.5"],
    "sweep": ["sweep", "fft", "--set=size=256", "--set=scheme=serial", "--set=kernel=radix2"],
}


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("blocks.py").write_text(USER_BLOCKS)

    def run_command(command, settings):
        Path("sweep.csv").unlink(missing_ok=True)
        status = main([*command, "--chip", "tiny", *(f"--set={text}" for text in settings)])
        return status, *capsys.readouterr()

    yield run_command
    gc.collect()  # Amaranth warns of half-built blocks when they go; here that is filtered.


@pytest.mark.parametrize("command", SIMULATIONS)
def test_user_blocks_that_copy_a_setting_give_its_figures(run_command, command):
    def measure_latency(settings):
        status, out, err = run_command([*SIMULATIONS[command], "--json"], settings)
        assert status == 0, err
        figures = json.loads(out)
        figures = figures["rows"][0] if command == "sweep" else figures
        return {name: figures[name] for name in figures if name.startswith("latency")}

    assert (
        measure_latency(EQUIVALENT_SETTINGS)
        == measure_latency(EQUIVALENT_SETTINGS.values())
        != measure_latency([])
    )


@pytest.mark.parametrize(
    ("command", "field"),
    [
        (command, field)
        for command in (*SIMULATIONS, "verilog", "synth", "tb")
        for field in ("router", "routing", "dta")
        if (command, field) != ("noc", "dta")
    ],
)
def test_every_command_elaborates_the_user_block(run_command, command, field):
    arguments = SIMULATIONS.get(command, [command, "dta" if field == "dta" else "router"])
    status, out, err = run_command(arguments, [f"{field}=blocks.py:Broken{field.title()}"])
    assert status != 0
    assert f"my {field} ran" in out + err


def test_extra_router_counter_is_not_counted_as_link(tiny):
    async def program(core):
        await core.barrier()

    report = tiny.run(program)
    links, events = report.link_load, report.events
    report.counters["request_router0"]["stalls"] = 1000
    assert (report.link_load, report.events) == (links, events)
