"""``godsont reproduce godson-t``: its files, and the evaluation of the paper's claims."""

import json
from contextlib import redirect_stdout
from io import StringIO
from math import prod

import pytest

from godsont import ChipConfig
from godsont.sim.cli import main
from godsont.sim.experiments.godson_t import Results, claims, list_points
from godsont.sim.experiments.godson_t.comparison import iter_comparisons
from godsont.sim.experiments.godson_t.measure import measure
from godsont.sim.experiments.godson_t.points import (
    BANKS_64,
    BASELINE,
    OVERLAP,
    OVERLAP_INPLACE,
    SERIAL,
)
from godsont.sim.experiments.godson_t.report import compute_gain_factors
from godsont.sim.sweep import read_rows, select


def run_experiment(directory, *options):
    """Run the command into ``directory``, and return its JSON output."""
    with redirect_stdout(StringIO()) as output:
        assert main(["reproduce", "godson-t", "--out", str(directory), "--json", *options]) == 0
    return json.loads(output.getvalue())


def test_the_quick_run_writes_its_files_and_resumes(tmp_path):
    directory = tmp_path / "new"
    summary = run_experiment(directory, "--quick")
    rows, page = read_rows(directory / "results.csv"), (directory / "report.html").read_text()
    assert len(rows) == len(list_points(quick=True))
    assert max(row["rel_error"] for row in rows) < 3e-7
    assert page.count("<img") == len(list(directory.glob("*.png"))) == 6
    failing = sum(not claim["holds"] for claim in summary["claims"])
    assert page.count("<strong>does not hold") == failing
    assert page.count("<strong>holds") == len(claims.CLAIMS) - failing

    before = (directory / "results.csv").read_bytes()
    assert run_experiment(directory, "--quick") == summary
    assert (directory / "results.csv").read_bytes() == before  # It holds each run's wall time.

    results = Results(rows)
    *factors, total = compute_gain_factors(results, 65536)
    assert prod(factors) == pytest.approx(total) == results.compute_gain(BANKS_64, BASELINE)
    # The paper's Table 1 matches the footprint of our buffers and tables.
    assert all(
        abs(entry.difference) < 0.01
        for entry in iter_comparisons(results)
        if "of L2" in entry.quantity
    )


def create_synthetic_rows():
    """Return synthetic rows for which every claim holds."""
    costs = {  # The work, the overhead that does not scale, and a read request's latency.
        BASELINE.name: (6400, 0, 15),
        SERIAL.name: (1100, 4, 40),
        OVERLAP.name: (1000, 4, 40),
        OVERLAP_INPLACE.name: (1000, 4, 40),
        BANKS_64.name: (1000, 1, 20),
    }
    rows = []
    for point in list_points(quick=True):
        row = point.inputs
        work, overhead, latency = costs[row["setup"]]
        row |= {"cycles": work / row["cores"] + overhead, "transpose_share": 0.2}
        row |= {"latency.read_request.mean": latency, "latency.read_response.mean": 15}
        l2_bytes = 2 if "in_place" in row else 3
        rows.append(row | {"tau_load": 3, "tau_store": 3, "l2_bytes": l2_bytes})
    return rows


@pytest.mark.parametrize(
    ("claim", "setup", "change"),
    [
        (claims.evaluate_dta_gain, BASELINE, {"cycles": 55}),
        (claims.evaluate_overlap_gain, SERIAL, {"cycles": 19}),
        (claims.evaluate_burst_latency, OVERLAP, {"latency.read_response.mean": 41}),
        (claims.evaluate_bank_latency, BANKS_64, {"latency.read_request.mean": 41}),
        (claims.evaluate_bank_scaling, BANKS_64, {"cycles": 20}),
        (claims.evaluate_baseline_scaling, BASELINE, {"cycles": 130}),
        (claims.evaluate_transpose_share, BASELINE, {"transpose_share": 0.24}),
        (claims.evaluate_overlap_condition, SERIAL, {"tau_load": 10.5}),
        (claims.evaluate_in_place_saving, OVERLAP_INPLACE, {"l2_bytes": 2.2}),
    ],
)
def test_each_claim_fails_when_its_measurement_changes(claim, setup, change):
    rows = create_synthetic_rows()
    assert claim(Results(rows)).holds
    select(rows, setup=setup.name, size=65536, cores=64)[0].update(change)
    assert not claim(Results(rows)).holds


def test_transfer_times_add_up_to_the_steps_that_wait_for_them():
    figures = measure(
        ChipConfig.preset("tiny"), size=4096, cores=1, scheme="serial", kernel="radix2"
    )
    transferring = 2 * 4096 * (figures["tau_load"] + figures["tau_store"])
    assert 0.85 * figures["transpose_cycles"] < transferring < figures["transpose_cycles"]
    assert figures["tau_store"] > 1  # A put spends a flit on each point.


@pytest.mark.slow
def test_full_report_has_a_section_for_every_large_difference(tmp_path):
    run_experiment(tmp_path)
    page = (tmp_path / "report.html").read_text()
    outliers = [
        entry
        for entry in iter_comparisons(Results(read_rows(tmp_path / "results.csv")))
        if entry.exceeds_tolerance
    ]
    assert outliers
    for entry in outliers:
        assert f">{entry.section}</h" in page
