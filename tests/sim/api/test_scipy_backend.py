"""Unchanged SciPy code on the chip, against SciPy on the host."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal

import godsont
from godsont import ChipConfig, ScipyBackend
from tests.support.plans import assert_close, make_noise

TINY = ChipConfig.preset("tiny")


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: scipy.signal.fftconvolve(x, x[:50]),
        lambda x: scipy.signal.welch(x, nperseg=100)[1],
        lambda x: scipy.signal.hilbert(x),
        lambda x: scipy.signal.resample(x, 250),
        lambda x: scipy.fft.irfft2(x.reshape(20, 30), s=(8, 9), norm="ortho", workers=1),
    ],
)
def test_scipy_code_runs_on_the_chip(compute):
    signal, backend = make_noise(600, real=True).astype(float), ScipyBackend(TINY)
    with scipy.fft.set_backend(backend, only=True):
        actual = compute(signal)
    expected = compute(signal)
    assert actual.dtype == expected.dtype
    assert backend.cycles > 0 and not np.array_equal(actual, expected)
    assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize(
    "dtype", [bool, np.int16, np.float16, np.float32, float, np.complex64, complex]
)
@pytest.mark.parametrize("function", [scipy.fft.fft, scipy.fft.irfft])
def test_results_have_scipys_dtype(function, dtype):
    signal = np.arange(5).astype(dtype)
    with scipy.fft.set_backend(ScipyBackend(TINY), only=True):
        actual = function(signal)
    assert actual.dtype == function(signal).dtype


def test_the_backend_sums_the_cycles():
    signal, backend = make_noise(48), ScipyBackend(TINY)
    with scipy.fft.set_backend(backend):
        scipy.fft.ifft(scipy.fft.fft(signal))
    expected = sum(function(signal, config=TINY).cycles for function in (godsont.fft, godsont.ifft))
    assert (backend.cycles, backend.call_count, backend.declined_count) == (expected, 2, 0)


@pytest.mark.parametrize(
    "compute",
    [
        lambda: scipy.fft.dct(np.arange(8.0)),
        lambda: scipy.fft.hfft(np.arange(8.0)),
        lambda: scipy.fft.fft(np.arange(8, dtype=np.longdouble)),
        lambda: scipy.fft.fft([1e300, 1.0]),
        lambda: scipy.fft.fft([np.nan, 1.0]),
        lambda: scipy.fft.fftn(np.ones((2, 2)), axes=[]),
    ],
)
def test_what_the_chip_cannot_compute_is_left_to_scipy(compute):
    with scipy.fft.set_backend(backend := ScipyBackend(TINY)):
        actual = compute()
    np.testing.assert_array_equal(actual, compute())
    assert (backend.cycles, backend.declined_count) == (0, 1)
