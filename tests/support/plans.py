"""Signals, comparisons and runners for the tests of the FFT."""

import numpy as np

from godsont import Chip, RaceMonitor
from godsont.sim.api.transform import Transform
from godsont.sw.fft import make_problem

SMOOTH_ERROR, ANY_ERROR = 4e-7, 1e-6
"""The promised relative L2 errors: for lengths with factors up to 7, and for the rest."""


def make_noise(*shape, real=False):
    """Return seeded Gaussian noise as complex64, or as float32 if ``real``."""
    parts = np.random.default_rng(shape).standard_normal((2, *shape)).astype(np.float32)
    return parts[0] if real else parts[0] + 1j * parts[1]


def make_hann(length):
    """Return the periodic Hann window in float64."""
    return np.sin(np.pi * np.arange(length) / length) ** 2


def get_error_limit(*lengths):
    """Return the promised error of a transform with these ``lengths``."""
    return ANY_ERROR if any(pow(210, 64, length) for length in lengths) else SMOOTH_ERROR


def assert_close(output, expected, limit=SMOOTH_ERROR):
    """Assert that ``output`` has the shape of ``expected``, and a relative error in ``limit``."""
    output = np.asarray(output)
    assert output.shape == expected.shape
    assert np.linalg.norm((output - expected).ravel()) <= limit * np.linalg.norm(expected.ravel())


def make_checked_chip(config):
    """Return a chip that stops at a race, an overrun or a read of uninitialized SPM."""
    return Chip(config, monitors=[RaceMonitor()])


def run_plan(chip, plan, samples, *, inverse=False):
    """Run ``plan`` on ``chip``, which may have more resources than the plan's config."""
    problem = getattr(plan, "problem", None) or make_problem(samples.shape, inverse=inverse)
    return Transform(chip.config, plan, problem).run(samples, chip)
