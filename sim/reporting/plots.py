"""Plots of a transform's result, on Matplotlib axes that the caller provides."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator
from numpy.typing import NDArray

MAGNITUDE_LABEL = "Magnitude (dB re |X| = 1)"

_IMAGE_RANGE_DB = 100
_FLOOR_DB = 160  # Below FP32's rounding noise.
_FREQUENCY_UNITS = {"GHz": 1e9, "MHz": 1e6, "kHz": 1e3}


def convert_to_decibels(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return 20 log10 of the magnitudes of ``values``, clipped at 160 dB below the largest."""
    magnitude = np.abs(values.astype(np.complex128))
    floor = (magnitude.max() or 1) * 10 ** (-_FLOOR_DB / 20)
    return np.asarray(20 * np.log10(np.maximum(magnitude, floor)))


def draw_spectrum(
    axes: Axes,
    spectrum: NDArray[Any],
    *,
    size: int,
    rate: float | None,
    real: bool,
    center_frequency: float | None = None,
) -> None:
    """Draw the magnitude of a ``size``-point DFT against frequency; one-sided if ``real``."""
    period, offset = 1 / (rate or 1), get_frequency_offset(center_frequency, rate, real=real)
    if real:
        frequencies, bins = np.fft.rfftfreq(size, period), spectrum[: size // 2 + 1]
    else:
        frequencies, bins = np.fft.fftshift(np.fft.fftfreq(size, period)), np.fft.fftshift(spectrum)
    axes.plot(offset + frequencies, convert_to_decibels(bins), linewidth=0.6)
    axes.set(xlabel=format_frequency_axis(axes.xaxis, rate, offset), ylabel=MAGNITUDE_LABEL)
    axes.margins(x=0)


def draw_spectrogram(
    axes: Axes,
    spectra: NDArray[Any],
    *,
    size: int,
    hop: int,
    start: int,
    rate: float | None,
    center_frequency: float | None = None,
) -> None:
    """Draw ``spectra``, one row per frame, against time; one-sided if rows are below ``size``."""
    frame_count, bin_count = spectra.shape
    scale, is_one_sided = rate or 1, bin_count < size
    offset = get_frequency_offset(center_frequency, rate, real=is_one_sided)
    first_bin = 0 if is_one_sided else -size // 2
    time_edges = (start + size / 2 + hop * (np.array([0, frame_count]) - 0.5)) / scale
    frequency_edges = offset + (first_bin + np.array([0, bin_count]) - 0.5) * scale / size
    bins = spectra if is_one_sided else np.fft.fftshift(spectra, axes=1)
    _draw_magnitude_image(axes, bins.T, (*time_edges, *frequency_edges))
    axes.set_xlabel("Time (s)" if rate else "Sample")
    axes.set_ylabel(format_frequency_axis(axes.yaxis, rate, offset))


def draw_image(axes: Axes, values: NDArray[Any], *, centred: bool) -> None:
    """Draw the magnitude of a 2-D transform; ``centred`` puts zero frequency in the middle."""
    edges = []
    for length in reversed(values.shape):
        first_index = -(length // 2) if centred else 0
        edges += [first_index - 0.5, first_index + length - 0.5]
    _draw_magnitude_image(axes, np.fft.fftshift(values) if centred else values, edges)
    axes.set(xlabel="Column", ylabel="Row")


def draw_samples(axes: Axes, samples: NDArray[Any]) -> None:
    """Draw the real and imaginary parts of ``samples`` against their index."""
    axes.plot(samples.real, linewidth=0.6, label="real")
    axes.plot(samples.imag, linewidth=0.6, label="imaginary")
    axes.set(xlabel="Sample", ylabel="Value")
    axes.legend(loc="upper right")


def get_frequency_offset(
    center_frequency: float | None, rate: float | None, *, real: bool
) -> float:
    """Return the frequency of bin 0: ``center_frequency`` for I/Q of known ``rate``, or else 0."""
    if center_frequency and rate and not real:
        return center_frequency
    return 0.0


def format_frequency_axis(axis: Axis, rate: float | None, offset: float) -> str:
    """Set the tick format of a frequency ``axis`` centred on ``offset``, and return its label."""
    if not rate:
        return "Frequency (cycles per sample)"
    if not offset:
        axis.set_major_formatter(EngFormatter(sep=""))
        return "Frequency (Hz)"
    # EngFormatter keeps 6 digits, too few for a narrow band at a high frequency.
    units = (unit for unit in _FREQUENCY_UNITS.items() if abs(offset) >= unit[1])
    unit, scale = next(units, ("Hz", 1.0))
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value / scale:.12g}"))
    return f"Frequency ({unit}), centred on {offset / scale:.12g}"


def _draw_magnitude_image(axes: Axes, values: NDArray[Any], extent: Sequence[float]) -> None:
    """Draw ``values`` in decibels as an image that covers ``extent``, with a colour bar."""
    levels = convert_to_decibels(values)
    min_level = max(np.percentile(levels, 5), levels.max() - _IMAGE_RANGE_DB)
    left, right, bottom, top = extent
    image = axes.imshow(
        levels, origin="lower", aspect="auto", extent=(left, right, bottom, top), vmin=min_level
    )
    axes.grid(False)
    axes.figure.colorbar(image, ax=axes, label=MAGNITUDE_LABEL)
