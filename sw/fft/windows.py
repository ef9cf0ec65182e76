"""Window functions. The named ones are periodic, as spectral analysis needs them."""

import numpy as np
from numpy.typing import ArrayLike

from godsont.errors import UsageError
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.problem import Weights

type Window = str | ArrayLike | None
"""The name of a window, or a real weight for each sample."""

_SYMMETRIC = {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}
WINDOWS = ("none", *_SYMMETRIC)


def make_window(window: Window, length: int) -> Weights | None:
    """Return the ``length`` float32 weights of ``window``, or None if there is no window.

    Raises:
        UsageError: ``window`` is neither a known name nor ``length`` finite real numbers.
    """
    if window is None:
        return None
    if isinstance(window, str):
        if window not in WINDOWS:
            raise UsageError(f"`window` is {window!r}; choose from {', '.join(WINDOWS)}")
        if window == "none" or length == 1:
            return None
        function = _SYMMETRIC[window]
        return Weights(
            (window, length), Factor.REAL, lambda: function(length + 1)[:-1].astype(np.float32)
        )
    error = UsageError(f"`window` must be a name, or {length} finite real weights")
    try:
        values = np.asarray(window)
    except ValueError:  # Rows of different lengths.
        raise error from None
    if (
        values.shape != (length,)
        or values.dtype.kind not in "fiub"
        or not (np.abs(values) <= np.finfo(np.float32).max).all()
    ):
        raise error
    weights = values.astype(np.float32)
    return Weights(weights.tobytes(), Factor.REAL, lambda: weights)
