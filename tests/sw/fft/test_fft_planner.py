"""Planning, which needs no simulator."""

import math
from random import Random

import pytest

from godsont import ChipConfig
from godsont.errors import UsageError
from godsont.sim.api.transform import describe_transform
from godsont.sw.fft import Options, plan_fft
from godsont.sw.fft.planner import iter_programs

CHIP = ChipConfig()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"size": 0}, "at least 1"),
        ({}, {"size": 4096.0}, "must be an integer"),
        ({}, {"size": 1 << 22}, "set dram_bytes=134217728"),
        ({}, {"size": 1 << 62}, "MiB of global memory"),
        ({}, {"cores": 65}, "from 1 to 64"),
        ({}, {"cores": 0}, "from 1 to 64"),
        ({}, {"scheme": "fast"}, "choose from"),
        ({}, {"kernel": "radix3"}, "choose from"),
        ({}, {"cores": 8, "in_place": True}, "omit `in_place=True`, or use more `cores`"),
        ({"spm_bytes": 0}, {"scheme": "overlap"}, "a chip with a scratchpad"),
        ({"imem_bundles": 256, "fp_latency": 12}, {"kernel": "tuned"}, "raise imem_bundles"),
    ],
)
def test_an_error_names_its_cause_and_a_remedy(changes, options, message):
    with pytest.raises(UsageError, match=message):
        plan_fft(CHIP.changed(changes), **{"size": 65536, **options})


def test_in_place_saves_a_third_of_l2():
    separate, shared = (
        plan_fft(CHIP, 65536, kernel="radix2", in_place=in_place).l2_bytes
        for in_place in (False, True)
    )
    assert separate - shared == 8 * 65536
    assert shared / separate == pytest.approx(2 / 3, abs=0.01)


def test_the_papers_kernels_are_never_pipelined():
    for code in plan_fft(CHIP, 4096, kernel="radix2").kernels:
        unrolled, remainder = code.compile(CHIP).assembly.loops
        assert unrolled.stages == remainder.stages == 1
        assert unrolled.instructions > 1.5 * remainder.instructions


def test_tuned_loops_stay_near_the_issue_slots():
    for code in plan_fft(CHIP, 65536).kernels:
        (report,) = code.compile(CHIP).assembly.loops
        assert report.initiation_interval <= 1.05 * report.bounds["issue slots"]


@pytest.mark.parametrize(
    ("config", "size", "streams"),
    [(CHIP, 1 << 16, False), (CHIP, 1 << 18, True), (ChipConfig(l2_bytes=8 << 20), 1 << 18, False)],
)
def test_a_transform_streams_through_dram_only_if_l2_is_too_small(config, size, streams):
    assert ("DRAM" in plan_fft(config, size).describe()) == streams


@pytest.mark.parametrize("seed", range(20))
def test_any_shape_that_dram_holds_has_a_plan_that_fits_the_spm(seed):
    rng, rank = Random(seed), seed % 4 + 1
    shape = [rng.randint(1, math.ceil(1_000_000 ** (1 / rank))) for _ in range(rank)]
    problem = describe_transform(
        shape, range(rank), rng.random() < 0.5, rng.random() < 0.5, None, "hann"
    )
    options = Options(rng.randint(1, 64)).validate(CHIP)
    plan = next(iter_programs(CHIP, problem, options, lambda planner: planner.solve(problem)))
    assert plan.spm_bytes <= CHIP.spm_bytes
    assert plan.program.worker_count <= options.cores
