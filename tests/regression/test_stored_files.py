"""Files stored by release 0.1.0 open whole."""

import csv
import json
import shutil
import tomllib
from pathlib import Path

from godsont import ChipConfig, EnergyTable
from godsont.sim.cli import main
from godsont.sim.sweep import read_rows

RELEASE = Path(__file__).with_name("release_0_1")


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_chip_file_keeps_every_field():
    expected = tomllib.loads((RELEASE / "chip.toml").read_text())
    del expected["preset"]
    config = ChipConfig.from_toml(RELEASE / "chip.toml")
    assert {name: getattr(config, name) for name in expected} == expected


def test_energy_table_keeps_every_cost():
    expected = tomllib.loads((RELEASE / "energy.toml").read_text())
    table = EnergyTable.from_toml(RELEASE / "energy.toml")
    assert {name: getattr(table, name) for name in expected} == expected


def test_packet_log_replays_every_packet(capsys):
    assert main(["noc", "--chip", "tiny", "--trace", str(RELEASE / "packets.csv"), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    packets = read_csv(RELEASE / "packets.csv")
    latency = sum(int(row["arrived"]) - int(row["sent"]) for row in packets) / len(packets)
    assert figures["packets"] == len(packets) == 136
    assert figures["latency"] == figures["logged_latency"] == latency


def test_sweep_keeps_every_row_and_column():
    stored, rows = read_csv(RELEASE / "sweep.csv"), read_rows(RELEASE / "sweep.csv")
    assert len(rows) == len(stored) == 4
    for row, cells in zip(rows, stored, strict=True):
        assert set(row) >= {name for name, text in cells.items() if text}
        assert (row["cycles"], row["gflops"]) == (int(cells["cycles"]), float(cells["gflops"]))
        assert (row["scheme"], row["config.bank_hash"]) == (cells["scheme"], False)


def test_sweep_is_plotted_without_being_changed(tmp_path):
    path, plot_path = Path(shutil.copy(RELEASE / "sweep.csv", tmp_path)), tmp_path / "plot.svg"
    assert main(["sweep", str(path), "--plot", str(plot_path)]) == 0
    assert "overlap" in plot_path.read_text()
    assert path.read_bytes() == (RELEASE / "sweep.csv").read_bytes()
