"""A signal's sample rate, from the user, from a line of its header or from its times."""

import math
import re
from collections.abc import Iterable
from numbers import Real

import numpy as np

from godsont.errors import UsageError
from godsont.sim.signals.samples import Samples
from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.timestamps import SECONDS_PER_DAY, TimestampColumn

_UNIT = r"[kmg]?(?:hz|sa?/s|sps)"
_RATE_SETTING = re.compile(
    rf"\W*(?:sampl(?:e|ing)[ _]?(?:rate|frequency)|fs)[\W_]*?({_UNIT})?[\s:=,;\")\]]+"
    rf"(?![1-9]\d{{0,2}}\.000\b)(\d+(?:\.\d+)?(?:e\+?\d+)?)[\s,;\"]*({_UNIT})?[\s,;\"]*",
    re.IGNORECASE,
)
_SI_PREFIXES = {"k": 1e3, "K": 1e3, "m": 1e-3, "M": 1e6, "g": 1e9, "G": 1e9}


def validate_rate(rate: object) -> float | None:
    """Return a user's ``rate`` as a float or None; raise ``UsageError`` unless it is positive."""
    if rate is None:
        return None
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise UsageError(f"`rate` must be a positive number of samples per second, not {rate!r}")
    return float(rate)


def find_header_rate(lines: Iterable[str]) -> float | None:
    """Return the rate in the first of ``lines`` such as "# sample rate: 48 kHz" or "Fs,48000"."""
    for line in lines:
        if match := _RATE_SETTING.fullmatch(line):
            unit = match[1] or match[3] or "Hz"
            return float(match[2]) * _SI_PREFIXES.get(unit[0], 1.0) or None
    return None


def estimate_rate(times: Samples, seconds_per_unit: float | None) -> float | None:
    """Return the rate with the fewest digits that ``times`` allow; None if their unit is unknown.

    Raises ``FileFormatError`` if they have a gap or are out of order.
    """
    if len(times) < 2:
        return None
    span = float(times[-1] - times[0])
    mean_step, drift = span / (len(times) - 1), _measure_drift(times)
    middle = (len(times) - 2) // 2
    median_step = float(np.partition(np.diff(times), middle)[middle])
    deviations = np.diff(times) - median_step
    np.abs(deviations, out=deviations)
    outlier_count = np.count_nonzero(deviations > median_step / 2)

    is_even = outlier_count == 0 and drift < mean_step
    # Rounding to few digits makes many outliers, but moves no time by more than its last digit.
    has_many_outliers = outlier_count >= max(4, len(times) / 100)
    is_rounded = has_many_outliers and drift <= _measure_resolution(times[-100:])
    if span <= 0 or not (is_even or is_rounded):
        index = int(deviations.argmax())
        raise FileFormatError(
            f"has times that do not rise evenly (the step from sample {index} to {index + 1} is "
            f"{times[index + 1] - times[index]:.9g}, and the median step {median_step:.9g}): sort "
            'or resample it, set `rate` to ignore the times, or set `columns="channels"` if '
            "they are samples"
        )
    if seconds_per_unit is None:
        return None
    rate = 1 / (mean_step * seconds_per_unit)
    tolerance = rate * (2 * drift + np.spacing(np.abs(times[[0, -1]]).max())) / span
    rounded = (float(f"{rate:.{digits}e}") for digits in range(2, 12))
    return next(
        (value for value in rounded if abs(value - rate) <= tolerance), float(f"{rate:.12g}")
    )


def estimate_timestamp_rate(timestamps: TimestampColumn) -> float | None:
    """Return the rate for the date order in which ``timestamps`` rise evenly; None if ambiguous.

    Raises ``FileFormatError`` if they rise evenly in no order.
    """
    rates, errors = set(), {}
    for times in timestamps.iterate_interpretations():
        try:
            rates.add(estimate_rate(times, 1.0 if timestamps.has_known_unit else None))
        except FileFormatError as error:
            errors[np.ptp(times)] = error
            if _is_coarse_clock(times):
                rates.add(None)
    if not rates:
        raise errors[min(errors)]
    return rates.pop() if len(rates) == 1 else None


def _is_coarse_clock(times: Samples) -> bool:
    """Return whether ``times`` mostly repeat and advance evenly by one second, minute or day."""
    steps = np.diff(times)
    tick = float(steps.max())
    if tick not in (0, 1, 60, SECONDS_PER_DAY) or not np.isin(steps, (0, tick)).all():
        return False
    return 2 * int(np.count_nonzero(steps)) < len(steps) and _measure_drift(times) <= tick


def _measure_drift(times: Samples) -> float:
    """Return the largest distance of ``times`` from the straight line between their ends."""
    errors = np.linspace(times[0], times[-1], len(times))
    errors -= times
    return float(max(errors.max(), -errors.min()))


def _measure_resolution(times: Samples) -> float:
    """Return the value of the last decimal digit that ``times`` use."""
    decimal_counts = (len(np.format_float_positional(time).partition(".")[2]) for time in times)
    return 10.0 ** -max(decimal_counts)
