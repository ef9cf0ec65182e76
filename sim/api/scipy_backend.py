"""A backend for ``scipy.fft`` that runs the transforms on the chip. It does not import SciPy."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.sim.api import fft
from godsont.sim.chip import validate_config

_FUNCTIONS = {
    f"{prefix}fft{suffix}" for prefix in ("", "i", "r", "ir") for suffix in ("", "2", "n")
}


class ScipyBackend:
    """Runs ``scipy.fft`` on the chip, within ``with scipy.fft.set_backend(backend):``.

    The chip computes in single precision. Results have SciPy's dtype, so float64 input gives
    a double-precision array of single-precision accuracy. The backend declines, and so leaves to
    SciPy, every other function, long double input, and whatever ``godsont.fft`` would reject.

    Args:
        config: The chip; by default ``paper-64``.

    Attributes:
        cycles: The sum of the cycles of all transforms that ran on the chip.
        call_count: The number of those transforms.
        declined_count: The number of calls that the backend declined.
    """

    __ua_domain__ = "numpy.scipy.fft"

    def __init__(self, config: ChipConfig | None = None) -> None:
        self.config = validate_config(config)
        self.cycles = self.call_count = self.declined_count = 0

    def __ua_function__(
        self, method: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Return the result of SciPy's ``method``, or ``NotImplemented`` to decline the call."""
        try:
            return self._run_method(method, args, kwargs)
        except UsageError:
            self.declined_count += 1
            return NotImplemented

    def _run_method(
        self, method: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Run ``method`` on the chip, or raise ``UsageError`` if that is not possible."""
        if method.__name__ not in _FUNCTIONS:
            raise UsageError(f"{method.__name__} is not implemented")
        arguments = inspect.signature(method).bind(*args, **kwargs).arguments
        signal, workers = np.asarray(arguments.pop("x")), arguments.pop("workers", None)
        arguments.pop("overwrite_x", None)
        # SciPy reports an invalid number of workers itself.
        has_valid_workers = workers is None or (workers != 0 and workers >= -(os.cpu_count() or 1))
        is_extended = signal.dtype.type in (np.longdouble, np.clongdouble)
        if arguments.pop("plan", None) is not None or is_extended or not has_valid_workers:
            raise UsageError("`plan`, `workers` or the dtype is not supported")
        result = getattr(fft, method.__name__)(signal, config=self.config, **arguments)
        self.cycles += result.cycles
        self.call_count += 1
        if signal.dtype.type in (np.float16, np.float32, np.complex64):
            return result.output
        return result.output.astype(np.result_type(result.output, np.float64))
