"""FFTs whose data does not fit L2."""

from functools import partial

import numpy as np
import pytest

from godsont import ChipConfig, fft
from godsont.sim.cli import main
from godsont.sw.fft import Options, make_problem
from godsont.sw.fft.planner import iter_programs
from tests.support.counting_chip import CountingChip
from tests.support.plans import assert_close, get_error_limit, make_noise, run_plan

TINY = ChipConfig.preset("tiny")


def search_all(problem, planner):
    """Return every solver's plans, and not only the cheapest."""
    return [plan for solve in planner.solvers for plan in solve(problem.canonicalize(), planner)]


@pytest.mark.parametrize(
    ("shape", "axis", "spm_kib", "scheme", "phase_counts", "is_blocked"),
    [
        ((9000,), 0, 24, None, [1, 1], False),
        ((40, 200), 1, 4, None, [2], True),
        ((200, 40), 0, 4, "serial", [2], True),
        ((16384,), 0, 4, None, [2, 1], True),
        ((24, 101), 1, 4, None, [4], True),
    ],
)
def test_streamed_and_blocked_plans_are_correct_and_race_free(
    shape, axis, spm_kib, scheme, phase_counts, is_blocked
):
    # A plan for smaller memories runs on the chip that is already built.
    config = TINY.changed({"spm_bytes": 1024 * spm_kib, "l2_bytes": 65536})
    problem, options = make_problem(shape, [axis]), Options(scheme=scheme).validate(config)
    plan = next(
        plan
        for plan in iter_programs(config, problem, options, partial(search_all, problem))
        if [len(segment.phases) for segment in plan.program.segments] == phase_counts
        and bool(plan.program.segments[0].blocks) == is_blocked
    )
    chip, signal = CountingChip(TINY), make_noise(*shape)
    expected = np.fft.fft(signal.astype(complex), axis=axis)
    assert_close(run_plan(chip, plan, signal), expected, get_error_limit(shape[axis]))
    assert chip.allocated == plan.l2_bytes


@pytest.mark.parametrize(("shape", "cores"), [((32768,), 64), ((32768,), 32)])
def test_bands_can_pass_through_the_spms(shape, cores):
    config, signal = ChipConfig(l2_bytes=262144, spm_bytes=8192), make_noise(*shape)
    problem, options = make_problem(shape, [0]), Options(cores).validate(config)
    plans = iter_programs(config, problem, options, partial(search_all, problem))
    plan = next(plan for plan in plans if plan.program.segments[0].shared_bytes)
    expected = np.fft.fft(signal.astype(complex), axis=0)
    assert_close(run_plan(CountingChip(ChipConfig()), plan, signal), expected)


@pytest.mark.parametrize("size", [4096, 16384])
def test_each_column_of_a_pair_gets_its_own_compressed_twiddles(size):
    config = TINY.changed({"l2_bytes": 4096 * (size // 1024)})
    problem, signal = make_problem([size]), make_noise(size)
    plans = iter_programs(config, problem, Options().validate(config), partial(search_all, problem))
    plan = next(plan for plan in plans if "in pairs, compressed" in plan.describe())
    assert_close(run_plan(CountingChip(TINY), plan, signal), np.fft.fft(signal.astype(complex)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--size 8388608", "dram_bytes=134217728"),
        ("--size 262144 --in-place", "omit --in-place"),
        ("--size 131072 --scheme traditional", "from 16 to 65536"),
        ("--size 1000 --scheme binary-exchange", "power of two"),
        ("--size 131072 --chip paper-cache --scheme serial", "a chip with a scratchpad"),
        ("--size 1048576 --chip tiny", "dram_bytes=16777216"),
    ],
)
def test_an_error_names_a_remedy(arguments, message, capsys):
    assert main(["fft", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "changes", "size", "cores", "inverse"),
    [
        ("paper-16", {}, 1 << 20, 64, True),
        ("paper-64", {}, 500_000, 37, False),
        ("paper-64", {}, 100_003, 64, False),
        ("paper-64", {}, 1 << 18, 1, True),
        ("tiny", {}, 1 << 18, 4, False),
        ("tiny", {"l2_bytes": 4096}, 4096, 4, False),
    ],
)
def test_long_transforms_on_other_chips(preset, changes, size, cores, inverse):
    signal, config = make_noise(size), ChipConfig.preset(preset).changed(changes)
    result = fft(signal, config=config, cores=cores, inverse=inverse)
    expected = (np.fft.ifft if inverse else np.fft.fft)(signal.astype(complex))
    assert_close(result, expected, get_error_limit(size))
    assert result.report.total("dram_writes") > 0
