"""``godsont reproduce parallel-worlds``."""

import json
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO

import pytest

from godsont.sim.cli import main
from godsont.sim.experiments.parallel_worlds.measure import QUICK
from godsont.sim.experiments.parallel_worlds.report import build_report
from godsont.sim.sweep import only, read_rows


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    """The directory, JSON output and rows of one ``--quick`` run."""
    directory = tmp_path_factory.mktemp("worlds")
    with redirect_stdout(StringIO()) as output:
        assert (
            main(["reproduce", "parallel-worlds", "--quick", "--out", str(directory), "--json"])
            == 0
        )
    return directory, json.loads(output.getvalue()), read_rows(directory / "results.csv")


def test_every_claim_holds(quick_run):
    directory, summary, rows = quick_run
    assert [claim["holds"] for claim in summary["claims"]] == [True] * 4
    assert {"report.html", "worlds.png", "short-term.png"} <= {
        path.name for path in directory.iterdir()
    }
    assert max(row["rel_error"] for row in rows) < 5e-7


def test_dram_counters_match_the_transferred_bytes(quick_run):
    *_, rows = quick_run
    for method in ("full", "partial"):
        row = only(rows, run="batch", method=method, worlds=64)
        assert row["bus_use"] == pytest.approx(row["efficiency"], rel=0.01)
    # 64 channels of 8 by 8 sums are written and read back between the 8 runs of 4 segments.
    assert only(rows, depth=4)["dram_bytes"] == pytest.approx(64 * 64 * 8 * 2 * 7, rel=0.02)


@pytest.mark.parametrize(
    ("filters", "change", "failing"),
    [
        ({"method": "ordinary"}, {"cycles_an_fft": 100}, [0, 1]),
        ({"run": "batch", "method": "partial", "worlds": 64}, {"efficiency": 0.6}, [1]),
        ({"run": "batch", "method": "partial", "worlds": 64}, {"extra_bytes": 8}, [2]),
        ({"depth": 16}, {"dram_bytes": 1 << 20}, [3]),
    ],
)
def test_each_claim_fails_when_its_measurement_changes(
    quick_run, filters, change, failing, tmp_path
):
    rows = deepcopy(quick_run[2])
    only(rows, **filters).update(change)
    claims = build_report(rows, QUICK, tmp_path).claims
    assert [index for index, claim in enumerate(claims) if not claim.holds] == failing
