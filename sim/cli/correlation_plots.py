"""Plots of the amplitude and phase of a correlator's baselines."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from godsont.integers import ceil_div
from godsont.sim.api.correlate import CorrelationResult
from godsont.sim.reporting.plots import (
    convert_to_decibels,
    format_frequency_axis,
    get_frequency_offset,
)

MAX_PANEL_ANTENNA_COUNT = 8
_AMPLITUDE_UNIT = "dB re |V| = 1"
_RANGE_DB = 60
_MAX_LABEL_COUNT = 24


def get_figure_size(antenna_count: int) -> tuple[float, float]:
    """Return the width and height in inches that ``draw_baselines`` needs."""
    if antenna_count > MAX_PANEL_ANTENNA_COUNT:
        return 11, 6
    return max(7, 1.7 * antenna_count), max(4.5, 1.25 * antenna_count)


def draw_baselines(
    figure: Figure, result: CorrelationResult, rate: float | None, center_frequency: float | None
) -> None:
    """Draw a panel per baseline for up to 8 antennas, or else an image with a row per baseline."""
    if result.plan.shape.antennas <= MAX_PANEL_ANTENNA_COUNT:
        _draw_baseline_panels(figure, result, rate, center_frequency)
        return
    amplitude_axes, phase_axes = figure.subplots(1, 2, sharey=True)
    draw_baseline_image(amplitude_axes, result, rate, center_frequency)
    draw_baseline_image(phase_axes, result, rate, center_frequency, phase=True)
    phase_axes.set_ylabel("")


def draw_baseline_image(
    axes: Any,
    result: CorrelationResult,
    rate: float | None,
    center_frequency: float | None,
    *,
    phase: bool = False,
) -> None:
    """Draw the amplitude, or the ``phase``, as an image of baselines against frequency."""
    offset = get_frequency_offset(center_frequency, rate, real=result.plan.shape.real)
    frequencies, visibilities = _sort_by_frequency(result, rate, offset)
    first, second = np.triu_indices(len(visibilities))
    rows, half_step = visibilities[first, second], (frequencies[1] - frequencies[0]) / 2
    extent = frequencies[0] - half_step, frequencies[-1] + half_step, len(rows) - 0.5, -0.5
    values: NDArray[Any]
    if phase:
        values, style = np.angle(rows, deg=True), {"cmap": "twilight", "vmin": -180, "vmax": 180}
    else:
        values = convert_to_decibels(rows) / 2  # A visibility is a power.
        style = {"vmin": max(values.min(), values.max() - _RANGE_DB)}
    image = axes.imshow(values, aspect="auto", interpolation="nearest", extent=extent, **style)
    label = "Phase (degrees)" if phase else f"Amplitude ({_AMPLITUDE_UNIT})"
    axes.figure.colorbar(image, label=label)
    ticks = range(0, len(rows), ceil_div(len(rows), _MAX_LABEL_COUNT))
    axes.set_yticks(ticks, [f"{first[row]}-{second[row]}" for row in ticks])
    axes.set(xlabel=format_frequency_axis(axes.xaxis, rate, offset), ylabel="Baseline")
    axes.grid(False)


def _draw_baseline_panels(
    figure: Figure, result: CorrelationResult, rate: float | None, center_frequency: float | None
) -> None:
    """Draw a matrix of panels: amplitudes on and above its diagonal, and phases below it."""
    offset = get_frequency_offset(center_frequency, rate, real=result.plan.shape.real)
    frequencies, visibilities = _sort_by_frequency(result, rate, offset)
    antenna_count, levels = len(visibilities), convert_to_decibels(visibilities) / 2
    max_level = levels.max() + 4
    min_level = max(np.percentile(levels, 1) - 3, max_level - _RANGE_DB)
    panels = figure.subplots(antenna_count, antenna_count, sharex=True, squeeze=False)
    label = format_frequency_axis(panels[0, 0].xaxis, rate, offset)  # The panels share this axis.
    panels[0, 0].xaxis.set_major_locator(MaxNLocator(3 if antenna_count > 3 or offset else 6))
    for row, column in product(range(antenna_count), repeat=2):
        axes, (i, j) = panels[row, column], sorted((row, column))
        if row <= column:
            axes.plot(frequencies, levels[i, j], "C0" if i < j else "k", linewidth=0.7)
            axes.set_ylim(min(min_level, max_level - 10), max_level)
            axes.yaxis.tick_right()
            axes.tick_params(labelright=column == antenna_count - 1)
        else:
            axes.plot(frequencies, np.angle(visibilities[i, j], deg=True), "C1.", markersize=2)
            axes.set(ylim=(-190, 190), yticks=(-180, 0, 180))
            axes.tick_params(labelleft=column == 0)
        axes.set_title(f"{i}-{j} {'amplitude' if row <= column else 'phase'}", fontsize=8, pad=2)
        axes.tick_params(labelsize=7)
    figure.supxlabel(f"{label}; amplitudes in {_AMPLITUDE_UNIT}, phases in degrees", fontsize=10)


def _sort_by_frequency(
    result: CorrelationResult, rate: float | None, offset: float
) -> tuple[NDArray[Any], NDArray[np.complex64]]:
    """Return the channels' frequencies plus ``offset``, ascending, and their visibilities."""
    size, period = result.plan.shape.size, 1 / (rate or 1)
    if result.plan.shape.real:
        return np.fft.rfftfreq(size, period), result.output
    frequencies = offset + np.fft.fftshift(np.fft.fftfreq(size, period))
    return frequencies, np.fft.fftshift(result.output, axes=2)
