"""Run the FX correlator on the chip and check it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.chip import Chip, validate_config
from godsont.sim.engine.engine import MAX_CYCLES
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport
from godsont.sim.signals import as_samples
from godsont.sim.util.accuracy import check_relative_error
from godsont.sw.correlator import CorrelatorPlan, Shape, plan_correlator

TOLERANCE = 1e-5
CLOCK_HZ = 1e9
_LIMITS = np.finfo(np.float32)
_DELAY_STEPS = 16
"""The steps per sample of the delay search."""
_BASELINES_LISTED = 6


class Baseline(NamedTuple):
    """The coherence and the delay measured between one pair of antennas."""

    antennas: tuple[int, int]
    coherence: float
    """The mean over the channels, without those at 0 and, of real input, at half the rate."""
    delay: float
    """The samples by which the second antenna lags the first. It is noise if the coherence is."""


@dataclass(frozen=True)
class CorrelationResult:
    """Visibilities that the RTL computed, and what they took."""

    output: NDArray[np.complex64]
    """The mean over segments of X_i conj(X_j), shaped (antennas, antennas, channels)."""
    rel_error: float
    plan: CorrelatorPlan
    report: RunReport

    @property
    def cycles(self) -> int:
        """The simulated cycles of the run, from ``report``."""
        return self.report.cycles

    @property
    def sample_rate(self) -> float:
        """The samples per second from each antenna that the chip could sustain, at 1 GHz."""
        return self.plan.shape.segments * self.plan.shape.size * CLOCK_HZ / self.cycles

    @property
    def coherence(self) -> NDArray[np.float64]:
        """|V_ij| / sqrt(V_ii V_jj), in the output's shape; 0 where an antenna has no power."""
        amplitudes = np.sqrt(self.output.diagonal().real.T, dtype=np.float64)
        scale = amplitudes[:, None] * amplitudes
        return np.asarray(np.abs(self.output) / np.where(scale > 0, scale, np.inf))

    def strongest_baselines(self, count: int = _BASELINES_LISTED) -> list[Baseline]:
        """Return the ``count`` baselines of highest coherence, computed from the output."""
        shape = self.plan.shape
        stop = shape.channels - 1 if shape.real else shape.channels
        means = self.coherence[:, :, 1:stop].mean(axis=2)
        pairs = sorted(combinations(range(shape.antennas), 2), key=lambda pair: -means[pair])
        return [Baseline(pair, float(means[pair]), self.delay(*pair)) for pair in pairs[:count]]

    def delay(self, i: int, j: int) -> float:
        """Return the samples by which antenna ``j`` lags ``i``, from the slope of their phase."""
        shape, steps = self.plan.shape, _DELAY_STEPS * self.plan.shape.size
        visibilities = self.output[i, j].astype(np.complex128)
        visibilities[0] = 0  # Offsets would pull the peak towards no delay.
        ordered = visibilities if shape.real else np.fft.fftshift(visibilities)
        peak = np.abs(np.fft.fft(ordered, steps)).argmax()
        return float(np.fft.fftfreq(steps)[peak] * shape.size)

    def summarize(self, input_rate: float | None = None) -> list[tuple[str, str]]:
        """Return the main measurements as labelled texts, for an input at ``input_rate``."""
        sustained = f"{self.sample_rate / 1e6:,.1f} MS/s from each antenna"
        if input_rate:
            sustained += f", {self.sample_rate / input_rate:,.2f} times the input's rate"
        return [
            ("output", f"{self.output.shape}: the mean of {self.plan.shape.segments:,} segments"),
            ("plan", self.plan.describe()),
            ("cycles", f"{self.cycles:,}"),
            ("sustains, at 1 GHz", sustained),
            ("relative error", f"{self.rel_error:.2g} against NumPy in float64"),
        ]

    def _repr_html_(self) -> str:
        """Return the table that Jupyter displays."""
        return self.report.format_html("An FX correlation", self.summarize())

    def figures(self) -> dict[str, Any]:
        """Return the measurements, without the output, as JSON-compatible values."""
        shape = self.plan.shape
        return {
            "size": shape.size,
            "antennas": shape.antennas,
            "segments": shape.segments,
            "channels": shape.channels,
            "cores": self.plan.cores,
            "cycles": self.cycles,
            "sample_rate": self.sample_rate,
            "rel_error": self.rel_error,
            "memory_bytes": self.plan.memory_bytes,
            "strongest_baselines": [baseline._asdict() for baseline in self.strongest_baselines()],
            **self.report.figures(),
        }


def correlate(
    samples: ArrayLike,
    size: int,
    *,
    window: str | ArrayLike | None = None,
    config: ChipConfig | None = None,
    cores: int | None = None,
    short_term: int | None = None,
    monitors: Sequence[Monitor] = (),
) -> CorrelationResult:
    """Correlate every whole segment of ``size`` samples of an array shaped (samples, antennas).

    Args:
        samples: Real or complex numbers, with a column for each antenna.
        size: The samples in a segment. Real input gives ``size / 2 + 1`` channels, and complex
            input gives ``size``, in NumPy's order.
        window: The name of a window, or ``size`` real weights.
        config: The chip; by default ``paper-64``.
        cores: The number of cores to use; by default all.
        short_term: Keep the sums in uncached DRAM, and add to them after this many complex
            segments or pairs of real ones.
        monitors: Monitors to attach to the chip.

    Returns:
        The visibilities and the measurements of the run.

    Raises:
        UsageError: An argument is invalid, or the problem does not fit the chip.
        WrongResultError: The output differs from the float64 reference.
    """
    config, values = validate_config(config), as_samples(samples)
    if values.ndim > 2:
        raise UsageError(f"the input has shape {values.shape}; it must be (samples, antennas)")
    values = values.reshape(len(values), -1)
    shape = make_shape(len(values), values.shape[1], size, real=np.isrealobj(values))
    cores = config.cores if cores is None else cores
    plan = plan_correlator(config, shape, cores=cores, window=window, short_term=short_term)
    used = values[: shape.segments * shape.size]
    return run_correlator(Chip(config, monitors=monitors, check_races=False), plan, used)


def make_shape(length: int, antennas: int, size: int, *, real: bool) -> Shape:
    """Return the shape that covers all whole segments in ``length`` samples."""
    size = validate_int_range("the size", size, 1, 1 << 62)
    if length < size:
        hint = "use a smaller `size`"
        if antennas > length:
            hint = f"transpose the array if its rows are the antennas, or {hint}"
        raise UsageError(
            f"the input holds {length:,} samples of each of {antennas:,} antennas, fewer than a "
            f"segment of {size:,}; {hint}"
        )
    return Shape(size, antennas, length // size, real)


def run_correlator(chip: Chip, plan: CorrelatorPlan, samples: NDArray[Any]) -> CorrelationResult:
    """Run ``plan`` on ``samples``, and return the result after checking it against NumPy."""
    shape = plan.shape
    expected = _compute_reference(plan, samples)
    peak = float(np.abs(expected).max())
    if peak * shape.segments > float(_LIMITS.max) / 4:
        raise UsageError("the sums of products would overflow float32; scale the signal down")
    if 0 < peak < float(_LIMITS.smallest_normal) * shape.size:
        raise UsageError("the products would underflow float32; scale the signal up")
    job = plan.load(chip, samples)
    report = chip.run(job.program, job.cores, max_cycles=MAX_CYCLES)
    output = chip.read(job.output, np.complex64, expected.shape)
    # Every addition to a long-term sum can round the same way, if the segments are all alike.
    additions = shape.segments / (plan.x_engine.short_term or plan.x_engine.chunk)
    tolerance = max(TOLERANCE, additions * float(_LIMITS.eps) / 2)
    return CorrelationResult(
        output, check_relative_error(output, expected, tolerance), plan, report
    )


def _compute_reference(plan: CorrelatorPlan, samples: NDArray[Any]) -> NDArray[np.complex128]:
    """Return the expected visibilities, computed in float64."""
    shape = plan.shape
    weights = np.ones(1) if plan.weights is None else plan.weights.astype(np.float64)
    segments = samples.reshape(shape.segments, shape.size, shape.antennas) * weights[:, None]
    spectra = (np.fft.rfft if shape.real else np.fft.fft)(segments, axis=1).transpose(1, 2, 0)
    products = spectra @ spectra.conj().swapaxes(1, 2) / shape.segments
    return np.asarray(products.transpose(1, 2, 0))
