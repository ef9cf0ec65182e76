"""FFTs on the chip, called as NumPy's are.

Each call runs on a fresh chip, computes in single precision, and checks its result against NumPy.
"""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.api.transform import FftResult, describe_transform, prepare, resolve_shape
from godsont.sim.chip import Chip
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.signals import as_samples
from godsont.sw.fft import DftProblem
from godsont.sw.fft.windows import Window

type Shape = Sequence[int] | None
_LAST_TWO = (-2, -1)


class RunOptions(TypedDict, total=False):
    """The keyword arguments that select the chip and the plan; see :func:`fft`."""

    config: ChipConfig | None
    cores: int | None
    scheme: str | None
    kernel: str | None
    in_place: bool
    monitors: Sequence[Monitor]


class FftOptions(RunOptions, total=False):
    """The keyword arguments of every transform; see :func:`fft`."""

    window: Window


def fft(
    signal: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    inverse: bool = False,
    window: Window = None,
    **options: Unpack[RunOptions],
) -> FftResult:
    """Return the 1-D DFT of ``signal`` along ``axis``. The other axes make a batch.

    Args:
        signal: An array of real or complex numbers.
        n: The length of the transform. The input is cropped or zero-padded to it.
        axis: The axis to transform.
        norm: NumPy's scaling: ``"backward"``, the default, ``"ortho"`` or ``"forward"``.
        inverse: Compute the inverse transform, as :func:`ifft` does.
        window: ``"hann"``, ``"hamming"``, ``"blackman"`` or ``n`` real weights for the input.
        config: The chip; by default ``paper-64``.
        cores: The most cores to use; by default all.
        scheme: ``"overlap"``, ``"serial"``, ``"traditional"`` or ``"binary-exchange"``.
        kernel: ``"tuned"`` or the paper's ``"radix2"``.
        in_place: Use no scratch buffer in global memory.
        monitors: Monitors to attach to the chip.

    Returns:
        The complex64 spectrum as ``output``, with the measurements of the run.

    Raises:
        UsageError: An argument is invalid, or the transform does not fit the chip or float32.
        WrongResultError: The output differs from NumPy's in float64.
    """
    return _transform(
        signal, _list_length(n), [axis], norm, {**options, "window": window}, inverse=inverse
    )


def ifft(
    signal: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return the inverse 1-D DFT along ``axis``. The arguments are those of :func:`fft`."""
    return _transform(signal, _list_length(n), [axis], norm, options, inverse=True)


def rfft(
    signal: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    *,
    window: Window = None,
    **options: Unpack[RunOptions],
) -> FftResult:
    """Return the ``n // 2 + 1`` bins of real samples. The arguments are those of :func:`fft`."""
    return _transform(
        signal, _list_length(n), [axis], norm, {**options, "window": window}, real=True
    )


def irfft(
    signal: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return the ``n`` float32 samples, by default ``2 * (bins - 1)``, that have these bins.

    The arguments are those of :func:`fft`, but ``window`` weights the output.
    """
    return _transform(signal, _list_length(n), [axis], norm, options, inverse=True, real=True)


def fftn(
    signal: ArrayLike,
    s: Shape = None,
    axes: Shape = None,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return the DFT over ``axes``: by default all, or the last ``len(s)``.

    ``s`` has the length of the transform on each of ``axes``, and ``window`` applies along each of
    them. The other arguments are those of :func:`fft`.
    """
    return _transform(signal, s, axes, norm, options)


def ifftn(
    signal: ArrayLike,
    s: Shape = None,
    axes: Shape = None,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return the inverse DFT over ``axes``. The arguments are those of :func:`fftn`."""
    return _transform(signal, s, axes, norm, options, inverse=True)


def rfftn(
    signal: ArrayLike,
    s: Shape = None,
    axes: Shape = None,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return :func:`fftn` of real samples, with only the lower bins along ``axes[-1]``."""
    return _transform(signal, s, axes, norm, options, real=True)


def irfftn(
    signal: ArrayLike,
    s: Shape = None,
    axes: Shape = None,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return the inverse of :func:`rfftn`, whose shape on ``axes`` is ``s``; see :func:`irfft`."""
    return _transform(signal, s, axes, norm, options, inverse=True, real=True)


def fft2(
    image: ArrayLike,
    s: Shape = None,
    axes: Shape = _LAST_TWO,
    norm: str | None = None,
    *,
    inverse: bool = False,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return :func:`fftn` over the last two axes, or with ``inverse`` :func:`ifftn`."""
    return _transform(image, s, axes, norm, options, inverse=inverse)


def ifft2(
    image: ArrayLike,
    s: Shape = None,
    axes: Shape = _LAST_TWO,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return :func:`ifftn` over the last two axes."""
    return ifftn(image, s, axes, norm, **options)


def rfft2(
    image: ArrayLike,
    s: Shape = None,
    axes: Shape = _LAST_TWO,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return :func:`rfftn` over the last two axes."""
    return rfftn(image, s, axes, norm, **options)


def irfft2(
    image: ArrayLike,
    s: Shape = None,
    axes: Shape = _LAST_TWO,
    norm: str | None = None,
    **options: Unpack[FftOptions],
) -> FftResult:
    """Return :func:`irfftn` over the last two axes."""
    return irfftn(image, s, axes, norm, **options)


def spectrogram(
    signal: ArrayLike,
    size: int,
    hop: int | None = None,
    *,
    window: Window = "hann",
    **options: Unpack[RunOptions],
) -> FftResult:
    """Return the spectrum of every whole frame of ``size`` samples of a 1-D ``signal``, a row each.

    Frames begin ``hop`` samples apart, by default half a frame. Real ones give ``size // 2 + 1``
    bins. The other arguments are those of :func:`fft`.
    """
    samples = validate_rank(signal, 1)
    count, size, hop = count_frames(samples.size, size, hop)
    problem = describe_transform(
        (count, size), -1, real=np.isrealobj(samples), window=window, hop=hop
    )
    return _run_problem(samples[: (count - 1) * hop + size], problem, options)


def count_frames(sample_count: int, size: int, hop: int | None) -> tuple[int, int, int]:
    """Return the number of whole frames in ``sample_count``, and the validated size and hop."""
    size = validate_int_range("size", size, 1)
    hop = max(size // 2, 1) if hop is None else validate_int_range("hop", hop, 1)
    if sample_count < size:
        raise UsageError(
            f"the input holds {sample_count:,} samples, fewer than a frame of {size:,}"
        )
    return (sample_count - size) // hop + 1, size, hop


def validate_rank(signal: ArrayLike, rank: int, name: str = "the input") -> NDArray[Any]:
    """Return ``signal`` as samples, or raise ``UsageError`` unless it has ``rank`` dimensions."""
    samples = as_samples(signal, name=name)
    if samples.ndim != rank:
        raise UsageError(f"{name} has shape {samples.shape}; it must be {rank}-dimensional")
    return samples


def _list_length(n: int | None) -> list[int] | None:
    """Return the ``s`` that corresponds to the ``n`` of a 1-D transform."""
    return None if n is None else [validate_int_range("n", n, 1)]


def _transform(
    signal: ArrayLike,
    s: Shape,
    axes: Shape,
    norm: str | None,
    options: FftOptions,
    *,
    inverse: bool = False,
    real: bool = False,
) -> FftResult:
    """Run the transform that NumPy's arguments describe."""
    samples, window = as_samples(signal), options.pop("window", None)
    shape, axes = resolve_shape(samples.shape, s, axes, has_real_output=real and inverse)
    return _run_problem(
        samples, describe_transform(shape, axes, inverse, real, norm, window), options
    )


def _run_problem(samples: NDArray[Any], problem: DftProblem, options: RunOptions) -> FftResult:
    """Plan ``problem``, and run it on a fresh chip."""
    choices: dict[str, Any] = dict(options)
    monitors = choices.pop("monitors", ())
    transform = prepare(problem, **choices)
    return transform.run(samples, Chip(transform.config, monitors=monitors, check_races=False))
