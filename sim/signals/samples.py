"""Conversion of samples to single precision, for files and for arrays from Python alike."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from godsont.errors import UsageError

Samples = NDArray[Any]
NUMERIC_KINDS = "biufc"


def as_samples(array: ArrayLike, *, name: str = "the input") -> Samples:
    """Convert an array to the single-precision samples that the chip takes.

    Args:
        array: Real or complex numbers, of any shape.
        name: What error messages call the array.

    Returns:
        A contiguous float32 array of the same shape, or complex64 if ``array`` is complex.

    Raises:
        UsageError: ``array`` is not numeric, is empty or masked, or does not fit in float32.
    """
    try:
        values = np.asarray(array)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{name} is not an array of numbers: give rows of one length ({error})"
        ) from error
    if values.dtype.kind not in NUMERIC_KINDS:
        raise UsageError(f"{name} holds {values.dtype} values: give real or complex numbers")
    if values.ndim == 0:
        raise UsageError(f"{name} is a single number: give an array of samples")
    if values.size == 0:
        raise UsageError(f"{name} is empty: give at least one sample")
    if hasattr(array, "mask") and np.ma.is_masked(array):
        raise UsageError(f"{name} has masked samples: give them values with .filled()")
    samples = convert_to_single(values, name, first_index=0)
    validate_no_underflow(samples, [values], name)
    return samples


def validate_no_underflow(samples: Samples, originals: Iterable[Samples], name: str) -> None:
    """Raise ``UsageError`` if several ``samples`` are all zero although ``originals`` are not."""
    if samples.size > 1 and not samples.any() and any(part.any() for part in originals):
        raise UsageError(f"{name} is too small for float32: scale the signal up")


def convert_to_single(values: Samples, name: str, first_index: int) -> Samples:
    """Return ``values`` as float32 or complex64; raise ``UsageError`` if one is then not finite.

    The message calls them ``name``, and counts their first axis from ``first_index``.
    """
    with np.errstate(all="ignore"):
        samples = np.ascontiguousarray(
            values, np.complex64 if values.dtype.kind == "c" else np.float32
        )
    is_finite = np.isfinite(samples)
    if not is_finite.all():
        index = np.unravel_index(is_finite.argmin(), is_finite.shape)
        position = ", ".join(str(axis) for axis in (first_index + index[0], *index[1:]))
        problem = (
            "too large for float32: scale the signal down"
            if np.isfinite(values[index])
            else "not finite: replace or remove it"
        )
        raise UsageError(f"{name} has {values[index]!s} at index {position}, which is {problem}")
    return samples
