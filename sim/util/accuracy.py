"""Comparison of the chip's result with a reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.errors import WrongResultError

TOLERANCE = 2e-6


def check_relative_error(
    output: NDArray[Any], expected: NDArray[Any], tolerance: float = TOLERANCE
) -> float:
    """Return the relative L2 error of ``output``, or the absolute one if ``expected`` is all zero.

    Raises:
        WrongResultError: The error is above ``tolerance``, or is NaN.
    """
    error = float(np.sqrt(np.sum(np.abs(output - expected) ** 2)))
    if norm := float(np.sqrt(np.sum(np.abs(expected) ** 2))):
        error /= norm
    if not error <= tolerance:
        raise WrongResultError(
            f"the chip's result is wrong: its relative error is {error:.3g}, above {tolerance:g}"
        )
    return error
