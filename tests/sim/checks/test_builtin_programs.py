"""The built-in programs run without the checks, for speed, so this runs them with the checks."""

import numpy as np
import pytest

from godsont import ChipConfig, RaceMonitor, correlate, fft, fft2, rfft, spectrogram
from tests.sim.checks.kernels import QUEUED, TINY

DEFAULT = ChipConfig()
CASES = {
    "fft": (fft, (4096,), {}),
    "fft in one SPM": (fft, (64,), {}),
    "serial radix2": (fft, (4096,), {"scheme": "serial", "kernel": "radix2"}),
    "in place": (fft, (4096,), {"scheme": "overlap", "in_place": True}),
    "inverse with a window": (fft, (2048,), {"inverse": True, "window": "hann"}),
    "traditional": (fft, (1024,), {"scheme": "traditional"}),
    "binary exchange": (fft, (1024,), {"scheme": "binary-exchange"}),
    "rfft": (rfft, (8192,), {}),
    "batch": (fft, (10, 256), {}),
    "real batch": (rfft, (3, 2048), {"window": "hann"}),
    "fft2": (fft2, (64, 128), {}),
    "spectrogram": (spectrogram, (4000,), {"size": 256, "hop": 100}),
    "correlate": (correlate, (512, 5), {"size": 64}),
}


def run_case(name, config, monitors):
    function, shape, options = CASES[name]
    signal = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    return function(signal, config=config, monitors=monitors, **options)


@pytest.mark.parametrize("config", [TINY, QUEUED, DEFAULT], ids=["tiny", "queued", "default"])
@pytest.mark.parametrize("name", CASES)
def test_builtin_program_passes_the_checks(name, config):
    assert run_case(name, config, [RaceMonitor()]).cycles > 0


def test_checks_change_no_cycle():
    assert run_case("fft", TINY, [RaceMonitor()]).cycles == run_case("fft", TINY, []).cycles


@pytest.mark.slow
def test_fft_beyond_l2_passes_the_checks():
    signal = np.random.default_rng(1).normal(size=1 << 18).astype(np.complex64)
    assert fft(signal, monitors=[RaceMonitor()]).cycles > 0
