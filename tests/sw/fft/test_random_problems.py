"""Random shapes, options, core counts and chips, against NumPy. No request may be rejected."""

import itertools
import math
from random import Random

import numpy as np
import pytest

import godsont
from godsont import Chip, ChipConfig, RaceMonitor
from godsont.sim.api.transform import describe_transform
from godsont.sw.fft import Options, plan_problem
from godsont.sw.fft.planner import iter_programs
from tests.support.plans import (
    assert_close,
    get_error_limit,
    make_checked_chip,
    make_hann,
    make_noise,
    run_plan,
)

TINY = ChipConfig.preset("tiny")


def choose_shape(rng, max_points):
    """Return up to four lengths: powers of two, smooth numbers, small numbers or any."""
    shape = []
    for _ in range(rng.choice([1, 1, 2, 2, 2, 3, 4])):
        limit = max_points // math.prod(shape)
        smooth = math.prod(rng.choices([2, 2, 2, 3, 3, 5, 7], k=rng.randint(1, 8)))
        candidates = [1 << rng.randrange(limit.bit_length()), rng.randint(1, limit), smooth]
        shape.append(min(rng.choice([*candidates, rng.randint(1, 12)]), limit))
    rng.shuffle(shape)
    return shape


def make_case(rng, max_points):
    """Return a signal, the arguments of ``describe_transform``, and NumPy's result."""
    shape = choose_shape(rng, max_points)
    axes = rng.sample(range(len(shape)), rng.choice([1, rng.randint(1, len(shape))]))
    if rng.random() < 0.4:
        axes = [*(axis for axis in axes[1:] if axis != len(shape) - 1), len(shape) - 1]
    inverse, real = rng.random() < 0.5, rng.random() < 0.5
    norm, window = rng.choice([None, None, "ortho", "forward"]), rng.choice([None, None, "hann"])
    lengths, weights = [shape[axis] for axis in axes], np.ones(shape)
    for axis in axes:
        if window and shape[axis] > 1:
            weights *= make_hann(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
    signal = make_noise(*shape, real=real)
    if real and inverse:
        signal = np.fft.rfftn(signal, axes=axes).astype(np.complex64)
        expected = weights * np.fft.irfftn(signal.astype(complex), lengths, axes, norm)
    else:
        function = np.fft.rfftn if real else np.fft.ifftn if inverse else np.fft.fftn
        expected = function(weights * signal, lengths, axes, norm)
    return signal, (shape, axes, inverse, real, norm, window), expected


def check_public_function(seed, config, max_points):
    rng = Random(seed)
    signal, (shape, axes, inverse, real, norm, window), expected = make_case(rng, max_points)
    function = getattr(godsont, f"{'i' if inverse else ''}{'r' if real else ''}fftn")
    lengths = [shape[axis] for axis in axes]
    result = function(
        signal,
        lengths,
        axes,
        norm,
        window=window,
        config=config,
        cores=rng.choice([None, rng.randint(1, config.cores)]),
        scheme=rng.choice([None, None, None, "serial"]),
        kernel=rng.choice([None, None, None, None, "radix2"]),
        monitors=[RaceMonitor()],
    )
    assert_close(result, expected, get_error_limit(*lengths))


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 300))]
)
def test_random_transform_on_tiny(seed):
    check_public_function(seed, TINY, 3000)


@pytest.mark.parametrize("preset", ["paper-16", "paper-64"])
@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 30))]
)
def test_random_transform_on_the_papers_chips(preset, seed):
    check_public_function(
        f"{preset} {seed}", ChipConfig.preset(preset), 8000 if seed < 4 else 300_000
    )


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(30, 200))]
)
def test_random_transform_with_little_spm_and_l2(seed):
    """Small limits give small problems the plans of large ones: blocked, streamed or long."""
    rng = Random(f"limits {seed}")
    signal, arguments, expected = make_case(rng, 6000)
    limits = {"spm_bytes": rng.choice([2048, 4096, 8192]), "l2_bytes": rng.choice([8192, 65536])}
    problem = describe_transform(*arguments, packed=rng.random() < 0.5)
    plan = plan_problem(TINY.changed(limits), problem, Options(rng.randint(1, 4)))
    result = run_plan(make_checked_chip(TINY), plan, signal)
    assert_close(result, expected, get_error_limit(*(problem.shape[a] for a in problem.axes)))
    for core, trace in enumerate(result.report.traces):
        for _, transfer in trace.event_log.transfers:
            end = max(transfer.get_block_starts(local=True)) + transfer.block_bytes
            assert end <= Chip(TINY).spm_base(core) + plan.spm_bytes
    assert plan.spm_bytes <= limits["spm_bytes"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_chosen_plan_is_close_to_the_fastest_of_the_top_five(seed):
    rng, config = Random(f"ranking {seed}"), ChipConfig()
    signal, arguments, _ = make_case(rng, 60_000)
    while signal.size < 4000:
        signal, arguments, _ = make_case(rng, 60_000)
    problem, options = describe_transform(*arguments), Options().validate(config)
    candidates = iter_programs(config, problem, options, lambda planner: planner.solve(problem))
    chosen = run_plan(Chip(config), plan_problem(config, problem, options), signal).cycles
    others = [
        run_plan(Chip(config), plan, signal).cycles
        for plan in itertools.islice(candidates, 5)
        if sum(len(kernel.compile(config).words) for kernel in plan.kernels) <= config.imem_bundles
    ]
    assert chosen <= 1.15 * min(others, default=chosen)
