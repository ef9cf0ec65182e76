"""The paper's examples, ``godsont stream`` and ``godsont reproduce imagine``."""

import json
import re

import pytest

from godsont.errors import WrongResultError
from godsont.sim.cli import main
from godsont.sim.stream import StreamReport
from godsont.sim.stream.examples import GOALS, Example
from godsont.sw.stream import StreamConfig
from tests.support.paths import ROOT

PAPER = {"2/1": 22, "4/1": 19, "4/2": 17, "6/2": 13}


def run_example(*arguments, **options):
    """Run an ``Example`` on the default processor, and return its figures."""
    return Example(*arguments, **options).run(StreamConfig()).figures


def test_example_1_meets_the_papers_schedules_and_more_streams_never_slow_it():
    runs = [run_example("records", counts, pipeline=False) for counts in PAPER]
    iteration_cycles = [run["trip_cycles"] for run in runs]
    assert all(
        measured <= published
        for measured, published in zip(iteration_cycles, PAPER.values(), strict=True)
    )
    assert iteration_cycles == sorted(iteration_cycles, reverse=True)
    startups = runs[-1]["host_in_cycles"] - runs[0]["host_in_cycles"]
    assert startups == 4 * StreamConfig().host_startup_cycles


@pytest.mark.parametrize("counts", ["3/1", "6/2"])
@pytest.mark.parametrize("size", [32, 1024, 4096])
def test_compression_loads_fewer_twiddles_and_stays_accurate(counts, size):
    uncompressed, compressed = (
        run_example("fft", counts, size, compress=compress, memory=True)
        for compress in (False, True)
    )
    assert uncompressed["twiddle_elements"] == size // 2
    assert compressed["twiddle_elements"] == (size // 32 + 9) * 8
    assert max(uncompressed["rel_error"], compressed["rel_error"]) <= 4e-7


def test_trip_cycles_is_none_when_no_loop_repeats():
    assert run_example("fft", "3/1", 32, compress=True, pipeline=False)["trip_cycles"] is None


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize(
    ("name", "baselines"),
    [("records", PAPER), ("fft", ["3/1", "6/2"]), ("particles", ["1/2", "2/2"])],
)
def test_best_organisation_is_no_slower_than_any_baseline(name, baselines, goal):
    chosen = run_example(name, "best", goal=goal)[GOALS[goal]]
    for counts in baselines:
        for pipeline in False, True:
            assert chosen <= run_example(name, counts, pipeline=pipeline)[GOALS[goal]]


@pytest.mark.parametrize("name", ["records", "fft", "particles"])
def test_a_wrong_result_fails_the_run(name, monkeypatch):
    read = StreamReport.__getitem__
    monkeypatch.setattr(
        StreamReport, "__getitem__", lambda report, region: read(report, region)[::-1]
    )
    with pytest.raises(WrongResultError):
        run_example(name, {"records": "2/1", "fft": "3/1", "particles": "1/2"}[name])


def test_tuned_fft_has_its_cycle_count_and_accuracy(capsys, tmp_path):
    assert main(["stream", "fft", "--json", "--plot", str(tmp_path / "use.png")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["kernel_cycles"] == 1740 and result["rel_error"] <= 4e-7
    assert (tmp_path / "use.png").read_bytes().startswith(b"\x89PNG")


def test_the_text_names_the_organisation_and_lists_the_microcode(capsys):
    assert main(["stream", "records", "--organisation", "4/2", "--segments", "2", "--listing"]) == 0
    text = capsys.readouterr().out
    assert "4/2, 2 segments" in text and "write5" in text and "exact" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("records --organisation 8/1", "9 streams"),
        ("records --organisation 3/1", "multiple of 2"),
        ("records --organisation tuned", "counts like"),
        ("records --segments 2", "counts"),
        ("records --compress", "only the fft"),
        ("records --size 0", "--size is 0"),
        ("records --set srf_byte=1", "srf_bytes"),
        ("records --plot use.txt", "must end in"),
        ("fft --size 100", "power of two"),
        ("fft --size 8192", "srf_bytes"),
        ("fft --organisation 6/1", "split alike"),
        ("fft --organisation 6/2 --segments 2", "cannot be cut"),
        ("fft --organisation tuned --compress", "3/1"),
        ("fft --set microcode_bundles=64", "bundles"),
    ],
)
def test_bad_usage_gets_one_message_before_any_build(arguments, message, capsys, monkeypatch):
    monkeypatch.setattr("godsont.sim.stream.examples._get_processor", None)
    assert main(["stream", *arguments.split()]) == 2
    captured = capsys.readouterr()
    assert message in captured.err and captured.err.count("\n") == 1 and not captured.out


def test_the_manuals_example_runs():
    manual = (ROOT / "docs" / "stream.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names := {})
    assert names["report"].kernel_cycles > 0


def test_report_confirms_the_papers_claims(tmp_path, capsys):
    assert (
        main(["reproduce", "imagine", "--quick", "--jobs", "1", "--json", "--out", str(tmp_path)])
        == 0
    )
    claims = {claim["statement"]: claim for claim in json.loads(capsys.readouterr().out)["claims"]}
    for start in "One iteration", "More streams", "Compression loads", "The FFT's", "The chooser":
        (claim,) = (claim for statement, claim in claims.items() if statement.startswith(start))
        assert claim["holds"]
    page = (tmp_path / "report.html").read_text()
    assert "8,655" in page and "saves 184" in page and page.count("<img") == 3
