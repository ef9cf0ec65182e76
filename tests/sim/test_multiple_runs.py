"""A program that runs the chip several times is reported as a whole."""

import csv
import json
from collections import Counter

import pytest

from godsont import Chip, ChipConfig, PerfettoTrace, ReportPage, run_program
from godsont.sim.cli.wave_summary import SummarizingWaves
from godsont.sim.monitors.packet_log import PacketLog
from tests.sim.test_timeline import MARKUP, ParsedPage, build_program, read_trace

TINY = ChipConfig.preset("tiny")
PROGRAM = """
def main(chip):
    source = chip.alloc(4096)

    async def copy_block(core):
        with core.region("copy"):
            await core.copy(dst=core.spm_base, src=source, nbytes=4096)
        core.log("copied")

    chip.run(copy_block, 4)
    chip.run(copy_block, 1)
    chip.run(lambda core: core.barrier(), 2)
"""


@pytest.fixture
def program_path(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path / "program.py"


def test_figures_cover_all_runs(program_path):
    result = run_program(program_path, TINY)
    figures, runs = result.figures(), result.reports
    cycles = sum(run.cycles for run in runs)
    assert (figures["cycles"], figures["runs"], figures["cores"]) == (cycles, 3, 4)
    assert sum(figures["breakdown"].values()) == pytest.approx(cycles)
    assert figures["regions"] == {"copy": runs[0].regions["copy"] + runs[1].regions["copy"]}
    assert figures["events"]["spm_rows"] == figures["events"]["l2_rows"] == 5 * 256
    microjoules = sum(run.energy().microjoules for run in runs)
    assert figures["energy_estimate"]["microjoules"] == pytest.approx(microjoules)
    assert figures["busiest_bank_load"] == 5 * 64 / cycles
    first, second = (run.latency["read_response"] for run in runs[:2])
    assert figures["latency"]["read_response"] == {
        "packets": 5 * 256,
        "mean": pytest.approx((4 * first.mean + second.mean) / 5),
        "longest": max(first.longest, second.longest),
    }


def test_timeline_report_and_packet_log_show_every_run(program_path, tmp_path):
    trace_path, page_path, log_path = (tmp_path / name for name in ("t.json", "r.html", "p.csv"))
    monitors = [PerfettoTrace(trace_path), ReportPage(page_path), PacketLog(log_path)]
    result = run_program(program_path, TINY, monitors=monitors)
    first, second, _ = (run.cycles for run in result.reports)
    tracks = read_trace(trace_path)
    assert [start for _, start, _ in tracks[0, "regions"]] == [0, first]
    assert tracks[1, "barrier"][0][1] == first + second
    assert ("run 2", first, first) in tracks[0, "log"]
    page = ParsedPage(page_path)
    assert f"{result.cycles:,} cycles in 3 runs" in "".join(page.text)
    assert page.text.count("copied") == 5
    with log_path.open() as file:
        packets = list(csv.DictReader(file))
    assert Counter(packet["type"] for packet in packets)["read_request"] == 5 * 256
    arrivals = [int(packet["arrived"]) for packet in packets]
    assert arrivals == sorted(arrivals)
    assert first + second < arrivals[-1] < result.cycles


def test_trace_grows_with_each_run_and_restarts_with_a_new_chip(tmp_path):
    monitor = PerfettoTrace(tmp_path / "t.json")
    for run_count in (3, 1):
        chip = Chip(TINY, monitors=[monitor])
        for count in range(1, run_count + 1):
            chip.run(lambda core: core.barrier())
            events = json.loads(monitor.path.read_text())["traceEvents"]
            assert sum(event["name"] == "barrier" for event in events) == 4 * count


def test_jupyter_table_has_the_figures_and_escapes_labels(tiny):
    report = tiny.run(build_program(tiny))
    html = report._repr_html_()
    assert f"{report.cycles:,}" in html and "waiting for the DTA" in html
    assert "&lt;img" in html and MARKUP not in html


def test_wave_summary_names_the_run_that_the_file_holds(program_path, tmp_path, capsys):
    result = run_program(program_path, TINY, monitors=[SummarizingWaves(tmp_path / "a.fst")])
    *_, notice, summary = capsys.readouterr().err.splitlines()
    assert notice == "Run 3 replaces the previous run's waves"
    assert f"of {result.reports[2].cycles}," in summary
