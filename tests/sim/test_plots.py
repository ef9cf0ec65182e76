"""The axes of spectrum and spectrogram plots."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from godsont.sim.reporting.plots import draw_spectrogram, draw_spectrum

SIZE, RATE = 64, 6400.0
# A tone of amplitude 0.5 at -1000 Hz.
SPECTRUM = np.fft.fft(0.5 * np.exp(-2j * np.pi * 1000 * np.arange(SIZE) / RATE))


@pytest.mark.parametrize(
    "rate, center_frequency, expected_frequency",
    [(RATE, None, -1000), (RATE, 1_420_405_000, 1_420_404_000), (None, 1e8, -1000 / RATE)],
)
def test_spectrum_peak_has_its_frequency_and_level(rate, center_frequency, expected_frequency):
    axes = Figure().subplots()
    draw_spectrum(
        axes, SPECTRUM, size=SIZE, rate=rate, real=False, center_frequency=center_frequency
    )
    frequencies, levels = axes.lines[0].get_data()
    assert frequencies[levels.argmax()] == pytest.approx(expected_frequency, abs=1e-6)
    assert levels.max() == pytest.approx(20 * np.log10(0.5 * SIZE))
    assert "dB re |X| = 1" in axes.get_ylabel()


def test_tick_labels_resolve_a_narrow_band_at_a_high_frequency():
    axes = Figure().subplots()
    draw_spectrum(axes, SPECTRUM, size=SIZE, rate=RATE, real=False, center_frequency=1_420_405_000)
    labels = [float(label.get_text()) * 1e9 for label in axes.get_xticklabels()]
    assert labels == pytest.approx(axes.get_xticks(), abs=0.1)
    assert "GHz" in axes.get_xlabel()


def test_real_spectrum_starts_at_zero_whatever_the_center_frequency():
    axes = Figure().subplots()
    draw_spectrum(axes, SPECTRUM, size=SIZE, rate=RATE, real=True, center_frequency=1e8)
    assert axes.get_xlim() == (0, RATE / 2)


def test_spectrogram_pixels_are_centred_on_their_frames_and_bins():
    axes = Figure().subplots()
    spectra = np.tile(SPECTRUM, (3, 1))
    draw_spectrogram(axes, spectra, size=SIZE, hop=32, start=0, rate=RATE, center_frequency=1e8)
    [image] = axes.images
    left, right, bottom, top = image.get_extent()
    peak_row = image.get_array()[:, 0].argmax()
    assert bottom + (peak_row + 0.5) * (top - bottom) / SIZE == pytest.approx(1e8 - 1000, abs=1e-3)
    assert (left, right) == pytest.approx((16 / RATE, 112 / RATE))
    assert "dB re |X| = 1" in image.colorbar.ax.get_ylabel()
