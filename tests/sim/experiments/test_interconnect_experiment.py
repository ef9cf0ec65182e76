"""`godsont reproduce interconnect`, and the small runs that give the model its constants."""

import json

import pytest

from godsont import ChipConfig
from godsont.sim.cli import main
from godsont.sim.experiments.interconnect import measure
from godsont.sim.sweep import read_rows


def test_exchange_costs_half_a_packet_time_per_point():
    config = ChipConfig.preset("tiny").changed({"topology": "hypercube", "link_channels": 2})
    short_cycles, long_cycles = (
        measure.measure_pair(config, points=points)["cycles"] for points in (32, 96)
    )
    assert (long_cycles - short_cycles) / 64 == pytest.approx(128 / 2, rel=0.01)


def test_the_full_experiment_covers_every_link_on_every_chip():
    chips = {
        (config.topology, config.cores, config.link_channels, config.link_mbps)
        for point in measure.list_points(measure.FULL)
        if point.labels["run"] == "parallel" and (config := point.config).has_serial_links
    }
    assert chips == {
        (topology, cores, channels, mbps)
        for topology in ("mesh", "hypercube")
        for cores in (4, 16, 64)
        for channels in (2, 4, 8)
        for mbps in (1000, 6250)
    }


def run_experiment(directory, capsys, *options):
    """Run the command into ``directory``, check its files, and return its ``chips``."""
    assert main(["reproduce", "interconnect", "--out", str(directory), "--json", *options]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [round(speedup, 1) for speedup in result["example"].values()] == [496.1, 775.6]
    assert (directory / "report.html").read_text().count("<img") == 4
    assert {"fig4", "fig5", "speedup", "schemes"} == {path.stem for path in directory.glob("*.png")}
    assert all(row.get("rel_error", 0) < 1e-6 for row in read_rows(directory / "results.csv"))
    assert all(0 < chip["efficiency"] < 1 for chip in result["chips"])
    return result["chips"]


def test_model_predicts_the_smallest_chip_within_15_percent(tmp_path, capsys, monkeypatch):
    scale = measure.Scale(512, (2,), (measure.ON_CHIP, "electrical x2"), ChipConfig().spm_bytes)
    monkeypatch.setattr(measure, "QUICK", scale)
    fast, slow = run_experiment(tmp_path, capsys, "--quick", "--jobs", "1")[:2]
    assert fast["speedup"] > 2 * slow["speedup"]
    assert abs(fast["time_error"]) < 0.15 and abs(slow["time_error"]) < 0.15


@pytest.mark.slow
def test_quick_run_matches_the_model_and_favors_the_hypercube(tmp_path, capsys):
    chips = run_experiment(tmp_path, capsys, "--quick")
    assert all(abs(chip["time_error"]) < 0.15 for chip in chips)
    mesh, hypercube = (
        chip["speedup"] for chip in chips if (chip["cores"], chip["link"]) == (16, "electrical x8")
    )
    assert hypercube > 1.1 * mesh
