"""The FFT of real samples, against NumPy."""

from random import Random

import numpy as np
import pytest

from godsont import ChipConfig, RaceMonitor, fft, irfft, rfft
from godsont.sw.fft import Kind, Options, make_problem, plan_problem
from godsont.sw.fft.planner import iter_programs
from godsont.sw.fft.solvers.real_six_step import solve_real_six_step
from godsont.sw.fft.windows import make_window
from tests.support.plans import assert_close, make_checked_chip, make_hann, make_noise, run_plan

TINY = ChipConfig.preset("tiny")


def assert_every_bin_is_close(result, signal):
    errors = np.abs(result.output - np.fft.rfft(signal.astype(float)))
    assert errors.max() <= 2e-6 * np.sqrt(signal.shape[-1])


@pytest.mark.parametrize("bits", range(18))
def test_every_power_of_two(bits):
    signal = make_noise(1 << bits, real=True)
    assert_every_bin_is_close(rfft(signal, monitors=[RaceMonitor()]), signal)


@pytest.mark.parametrize("length", [*range(1, 8), 30, 46, 47, 1000, 1001])
def test_both_directions_of_any_length(length):
    signal, bins = make_noise(3, length, real=True), make_noise(3, length // 2 + 1)
    options = {"config": TINY, "monitors": [RaceMonitor()]}
    assert_every_bin_is_close(rfft(signal, **options), signal)
    # The first and last bins have imaginary parts, which NumPy ignores.
    result = irfft(bins, length, **options)
    assert result.output.dtype == np.float32
    assert_close(result, np.fft.irfft(bins.astype(complex), length), 1e-6)


@pytest.mark.parametrize("bits", range(4, 12))
def test_whole_frames_rotate_through_the_buffers(bits):
    signal = make_noise(5, 1 << bits, real=True)
    result = rfft(signal, config=TINY, cores=1, window="hann", monitors=[RaceMonitor()])
    assert_every_bin_is_close(result, signal * make_hann(1 << bits))


@pytest.mark.parametrize("seed", range(24))
def test_any_real_six_step_plan(seed):
    rng = Random(seed)
    shape, window = (rng.choice([1, 1, 3]), 1 << rng.randint(4, 12)), rng.choice([None, "hann"])
    problem = make_problem(shape, kind=Kind.R2C, windows=[make_window(window, shape[1])])
    options = Options(rng.randint(1, 4), rng.choice(["overlap", "serial"]), "tuned").validate(TINY)
    plans = iter_programs(
        TINY, problem, options, lambda p: solve_real_six_step(problem.canonicalize(), p)
    )
    signal = make_noise(*shape, real=True)
    result = run_plan(make_checked_chip(TINY), rng.choice(list(plans)), signal)
    assert_every_bin_is_close(result, signal * (make_hann(shape[1]) if window else 1))


@pytest.mark.parametrize("scheme", ["serial", "overlap"])
def test_spare_cores_share_the_rows(scheme):
    signal = make_noise(4096, real=True)
    result = rfft(signal, scheme=scheme, monitors=[RaceMonitor()])
    assert "on 2 cores each" in result.plan.describe()
    assert_every_bin_is_close(result, signal)


@pytest.mark.parametrize(
    "limits",
    [{"fp_registers": 24}, {"imem_bundles": 512}, {"l2_bytes": 65536}, {"spm_bytes": 4096}],
    ids=str,
)
def test_plans_for_smaller_cores(limits):
    signal = make_noise(16384, real=True)
    plan = plan_problem(TINY.changed(limits), make_problem([16384], kind=Kind.R2C), Options(3))
    assert_every_bin_is_close(run_plan(make_checked_chip(TINY), plan, signal), signal)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((65536,), {"config": ChipConfig.preset("paper-16")}),
        ((65536,), {"window": "hann"}),
        ((65536,), {"cores": 48}),
        ((8192,), {"cores": 16}),
        ((1024,), {"config": TINY}),
        ((256, 128), {}),
        ((8, 8192), {}),
    ],
)
def test_real_input_takes_little_more_than_half_the_cycles(shape, options):
    signal = make_noise(*shape, real=True)
    assert rfft(signal, **options).cycles <= 0.62 * fft(signal, **options).cycles
