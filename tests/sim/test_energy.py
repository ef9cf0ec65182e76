"""Event counts of programs whose every access is known, and the tables of their costs."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import godsont
from godsont import Array, EnergyTable, Float, UsageError
from godsont.hdl.links import Flit
from godsont.sim.cli import main
from godsont.sim.energy import Events
from godsont.sim.energy.table import DEFAULT_TABLE
from godsont.sim.sweep import read_rows
from tests.support.paths import ROOT

NO_EVENTS = Events(*[0] * len(Events._fields))
DEFAULT_TABLE_TEXT = DEFAULT_TABLE.read_text()
EXAMPLE = str(ROOT / "examples/first_copy.py")


@pytest.fixture
def hop_cost_flags(tmp_path, monkeypatch):
    """Write a table whose only cost is 1 nJ per flit-hop; return the flags that select it."""
    monkeypatch.chdir(tmp_path)
    costs = NO_EVENTS._replace(flit_hops=1000)._asdict()
    lines = ['source = "<b>custom</b>"', 'process = "7 nm"', "[picojoules]"]
    lines += [f"{name} = {cost}" for name, cost in costs.items()]
    Path("my table.toml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return ["--chip", "tiny", "--energy-table", "my table.toml"]


def test_remote_copy_counts_spm_rows_hops_and_buffer_accesses(tiny):
    async def program(core):
        await core.copy(dst=tiny.spm_base(3), src=core.spm_base, nbytes=10 * 16)

    # Ten requests and ten replies each cross two links and three routers.
    expected = NO_EVENTS._replace(spm_rows=20, flit_hops=20 * 2, buffer_accesses=20 * 3 * 2)
    assert tiny.run(program, cores=1).events == expected


def test_l2_misses_count_l2_rows_and_dram_bursts(tiny):
    tiny.alloc(tiny.config.l2_bytes)
    source = tiny.alloc(4 * 64)

    async def program(core):
        await core.copy(dst=core.spm_base, src=source, nbytes=4 * 64)

    # A block from each bank, at 0, 1, 1 and 2 links. Each row enters L2 and is then read.
    hops = 2 * 4 * (0 + 1 + 1 + 2)
    assert tiny.run(program, cores=1).events == NO_EVENTS._replace(
        spm_rows=16, l2_rows=32, dram_bursts=4, flit_hops=hops, buffer_accesses=2 * (hops + 32)
    )


@pytest.mark.parametrize("cached", [False, True])
def test_kernel_counts_fp_operations_and_spm_or_cache_accesses(tiny, cached):
    @godsont.kernel
    def square(values: Array[Float]) -> None:
        for index in range(16):
            value = values[index]
            values[index] = godsont.fma(value, value, value)

    address = tiny.alloc(64) if cached else tiny.spm_base(0)
    tiny.write(address, np.ones(16, np.float32))

    async def program(core):
        await core.call(square, address)

    events = tiny.run(program, cores=1).events
    assert (events.fp_adds, events.fp_fmas) == (0, 16)
    assert events.imem_fetches >= 32  # A bundle holds one load or store.
    memory = events.spm_accesses, events.dcache_accesses, events.dcache_rows, events.l2_rows
    assert memory == ((0, 32, 8, 8) if cached else (32, 0, 0, 0))


def test_the_estimate_is_counts_times_costs(tiny):
    async def program(core):
        await core.copy(dst=tiny.spm_base(1), src=core.spm_base, nbytes=16)

    energy = tiny.run(program, cores=1).energy()
    assert energy.microjoules == pytest.approx((2 * 40 + 8 * 3.7 + 2 * 9.5) / 1e6)


def test_default_table_cites_a_source_for_each_cost():
    lines = DEFAULT_TABLE_TEXT.partition("[picojoules]\n")[2].splitlines()
    assert len(lines) == len(Events._fields)
    assert all(re.search("# (Quoted|Derived|Assumed)", line) for line in lines)
    bits, costs = Flit.as_shape().size, EnergyTable.default().picojoules
    assert costs["flit_hops"] == round(bits * 0.0404, 1)
    assert costs["buffer_accesses"] == round(bits * 10 / 64 / 10, 1)


@pytest.mark.parametrize("command", [["fft", "--size", "256"], ["run", EXAMPLE]])
def test_user_defined_table_is_used_in_json_text_and_html(hop_cost_flags, capsys, command):
    assert main([*command, *hop_cost_flags, "--json", "--report", "run.html"]) == 0
    figures = json.loads(capsys.readouterr().out)
    hops, estimate = figures["events"]["flit_hops"], figures["energy_estimate"]
    assert estimate["microjoules"] == pytest.approx(hops / 1000) != 0
    assert (estimate["process"], estimate["source"]) == ("7 nm", "<b>custom</b>")
    page = Path("run.html").read_text(encoding="utf-8")
    assert "µJ at 7 nm" in page and "&lt;b&gt;custom" in page
    assert main([*command, *hop_cost_flags]) == 0
    shown = re.search(r"energy estimate +(\S+) uJ at 7 nm", capsys.readouterr().out)
    assert float(shown[1]) == pytest.approx(hops / 1000, rel=0.005)


@pytest.mark.parametrize("target", [["fft", "--set", "size=256"], [EXAMPLE]])
def test_sweep_is_remeasured_after_its_energy_table_changes(hop_cost_flags, target):
    table = Path("my table.toml")
    for nanojoules in (1, 2):
        table.write_bytes(table.read_bytes().replace(b"= 1000", b"= %d000" % nanojoules))
        assert main(["sweep", *target, *hop_cost_flags, "--jobs", "1"]) == 0
        (row,) = read_rows(Path("sweep.csv"))
        expected = row["events.flit_hops"] * nanojoules / 1000
        assert row["energy_estimate.microjoules"] == pytest.approx(expected) != 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("flit_hops =", "flit_hop =", "unknown key 'flit_hop'; the nearest is 'flit_hops'"),
        ("flit_hops =", "#", "lacks flit_hops"),
        ("process =", "#", "lacks process"),
        ('"45 nm"', "45", "process is 45; it must be a non-empty string"),
        ("[picojoules]", "", r"fp_adds must be below the line \[picojoules\]"),
        ("[picojoules]", "[[picojoules]]", "must be a table"),
        ("= 0.9", '= "0.9 pJ"', "no quotes or unit"),
        ("= 0.9", "= true", "must be a number"),
        ("= 0.9", "= 0,9", r"line \d+"),
        *(("= 0.9", f"= {cost}", "must be from 0") for cost in ("-1", "nan", "inf")),
    ],
)
def test_a_bad_table_is_rejected(tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(DEFAULT_TABLE_TEXT.replace(old, new))
    with pytest.raises(UsageError, match=f"bad.toml: .*{message}"):
        EnergyTable.from_toml(tmp_path / "bad.toml")


@pytest.mark.parametrize("command", [["fft"], ["run", EXAMPLE], ["sweep", "fft"], ["sweep", "noc"]])
def test_an_unusable_table_is_rejected_before_any_build(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GODSONT_CACHE_DIR", "cache")
    assert main([*command, "--energy-table", "missing.toml"]) == 2
    assert re.search("cannot read missing.toml|noc has no energy", capsys.readouterr().err)
    assert not list(tmp_path.iterdir())
