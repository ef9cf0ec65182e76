"""Describes a transform in NumPy's terms, plans it, runs it on a chip and checks the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.api.schemes import plan_transform
from godsont.sim.chip import Chip, validate_config
from godsont.sim.engine.engine import MAX_CYCLES
from godsont.sim.runtime.report import RunReport
from godsont.sim.util.accuracy import TOLERANCE, check_relative_error
from godsont.sw.dma.view import View
from godsont.sw.fft import SCHEMES, DftProblem, Kind, Options, make_problem, plan_problem
from godsont.sw.fft.windows import Window, make_window

NORMS = ("backward", "ortho", "forward")
_FLOAT32 = np.finfo(np.float32)

type Integers = int | Sequence[int]


@dataclass(frozen=True)
class FftResult:
    """A result that the RTL computed, and its measurements. ``np.asarray`` gives ``output``."""

    output: NDArray[Any]
    rel_error: float
    """The relative L2 error against NumPy in float64."""
    size: int
    """The points of one transform."""
    flops: int
    """By convention 5 N log2 N for each transform, and half that for a real one."""
    plan: Any
    report: RunReport

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.output, dtype, copy=copy)

    @property
    def cycles(self) -> int:
        """The simulated cycles of the run, from ``report``."""
        return self.report.cycles

    @property
    def gflops(self) -> float:
        """The rate of ``flops`` at 1 GHz."""
        return self.flops / self.cycles

    @property
    def l2_bytes(self) -> int:
        """The footprint in global memory."""
        return int(self.plan.l2_bytes)

    def summarize(self) -> list[tuple[str, str]]:
        """Return the main measurements as labelled texts."""
        peak = self.report.config.peak_gflops
        return [
            ("plan", self.plan.describe()),
            ("cycles", f"{self.cycles:,}"),
            ("GFLOPS at 1 GHz", f"{self.gflops:.1f} ({self.gflops / peak:.1%} of peak, {peak:g})"),
            ("relative error", f"{self.rel_error:.2g} against NumPy in float64"),
            ("global memory", f"{self.l2_bytes:,} bytes"),
        ]

    def _repr_html_(self) -> str:
        """Return the table that Jupyter displays."""
        return self.report.format_html(f"An output of shape {self.output.shape}", self.summarize())

    def figures(self) -> dict[str, Any]:
        """Return the measurements, without the output, as JSON-compatible values."""
        report = self.report
        return {
            "size": self.size,
            "shape": list(self.output.shape),
            "cores": self.plan.cores,
            "scheme": self.plan.scheme,
            "kernel": self.plan.kernel,
            "cycles": self.cycles,
            "gflops": self.gflops,
            "share_of_peak": self.gflops / report.config.peak_gflops,
            "rel_error": self.rel_error,
            "l2_bytes": self.l2_bytes,
            **report.figures(),
        }


@dataclass(frozen=True)
class Transform:
    """A problem and its plan, before any sample is read or anything is built."""

    config: ChipConfig
    plan: Any
    problem: DftProblem

    def run(self, signal: NDArray[Any], chip: Chip) -> FftResult:
        """Transform ``signal`` on ``chip``, and return the result after checking it against NumPy.

        ``signal`` is cropped or zero-padded to the problem's input. Overlapping frames come as 1-D.
        """
        problem, kind = self.problem, self.problem.kind
        if kind is Kind.R2C and np.iscomplexobj(signal):
            raise UsageError("the signal is complex, and a real transform takes real samples only")
        input_shape = problem.complex_shape if kind is Kind.C2R else problem.shape
        if signal.ndim == len(input_shape) and signal.shape != input_shape:
            signal = signal[tuple(map(slice, input_shape))]
            signal = np.pad(
                signal, [(0, n - m) for n, m in zip(input_shape, signal.shape, strict=True)]
            )
        samples = np.ascontiguousarray(
            signal, np.float32 if kind is Kind.R2C else np.complex64
        ).ravel()
        expected, bound = _compute_reference(
            problem, _view_array(samples, input_shape, problem.source)
        )
        size = math.prod(problem.shape[axis] for axis in problem.axes)
        validate_range(expected, size, problem.scale)
        job = self.plan.load(chip, samples)
        report = chip.run(job.program, job.cores, max_cycles=MAX_CYCLES)
        dtype = np.dtype(np.float32 if kind is Kind.C2R else np.complex64)
        stored = chip.read(job.output, dtype, problem.destination.buffer.nbytes // dtype.itemsize)
        output = _view_array(stored, expected.shape, problem.destination).copy()
        flops = count_flops(problem.point_count, size) // (1 if kind is Kind.C2C else 2)
        return FftResult(
            output, check_result(output, expected, bound), size, flops, self.plan, report
        )


def describe_transform(
    shape: Integers,
    axes: Integers,
    inverse: bool = False,
    real: bool = False,
    norm: str | None = None,
    window: Window = None,
    **layout: Any,
) -> DftProblem:
    """Return the problem for a user's arguments. ``shape`` is that of the real side, if any.

    ``layout`` has the ``hop`` or ``packed`` of ``make_problem``.
    """
    shape = [validate_int_range("the length of an axis", n, 1) for n in _as_list(shape)]
    axes = validate_axes(axes, len(shape))
    if not (norm is None or (isinstance(norm, str) and norm in NORMS)):
        raise UsageError(f"`norm` is {norm!r}; choose from {', '.join(NORMS)}")
    exponent = NORMS.index(norm or "backward") / 2
    scale = math.prod(shape[axis] for axis in axes) ** -(1 - exponent if inverse else exponent)
    kind = Kind.C2C
    if real:
        kind = Kind.C2R if inverse else Kind.R2C
    windows = [make_window(window, shape[axis]) for axis in axes]
    return make_problem(
        shape, axes, kind=kind, inverse=bool(inverse), scale=scale, windows=windows, **layout
    )


def validate_axes(axes: Integers, rank: int) -> list[int]:
    """Return ``axes`` as distinct integers in ``range(rank)``, or raise ``UsageError``."""
    normalized = [
        validate_int_range("an axis", axis, -rank, rank - 1) % rank for axis in _as_list(axes)
    ]
    if not normalized or len(set(normalized)) < len(normalized):
        raise UsageError(f"`axes` is {axes!r}; it must name at least one axis, and none twice")
    return normalized


def resolve_shape(
    input_shape: Sequence[int], lengths: Any, axes: Integers | None, has_real_output: bool
) -> tuple[list[int], list[int]]:
    """Return the shape and axes of a transform, from NumPy's ``s`` (``lengths``) and ``axes``."""
    shape, rank = list(input_shape), len(input_shape)
    if axes is None:
        axes = range(rank) if lengths is None else range(-len(_as_list(lengths)), 0)
    axes = validate_axes(axes, rank)
    lengths = [None] * len(axes) if lengths is None else _as_list(lengths)
    if len(lengths) != len(axes):
        raise UsageError(
            f"there are {len(lengths)} lengths for {len(axes)} axes; give one for each"
        )
    for axis, length in zip(axes, lengths, strict=True):
        if length is None and has_real_output and axis == axes[-1]:
            shape[axis] = 2 * (shape[axis] - 1)
        elif length is not None and validate_int_range("a length", length, -1) != -1:
            shape[axis] = length
    return shape, axes


def prepare(
    problem: DftProblem,
    config: ChipConfig | None = None,
    cores: int | None = None,
    scheme: str | None = None,
    kernel: str | None = None,
    in_place: bool = False,
) -> Transform:
    """Return ``problem`` with the plan that the options select, or raise ``UsageError``."""
    config, length = validate_config(config), problem.length
    is_plain = (
        problem.kind is Kind.C2C
        and problem.point_count == length
        and problem.scale == make_problem([length], inverse=problem.inverse).scale
        and not any(problem.pre)
    )
    needs_paper_scheme = not config.spm_bytes if scheme is None else scheme not in SCHEMES
    if is_plain and needs_paper_scheme:
        options = {
            "cores": cores,
            "kernel": kernel,
            "in_place": in_place,
            "inverse": problem.inverse,
        }
        return Transform(config, plan_transform(config, length, scheme=scheme, **options), problem)
    return Transform(
        config, plan_problem(config, problem, Options(cores, scheme, kernel, in_place)), problem
    )


def count_flops(point_count: int, size: int) -> int:
    """Return the conventional flop count of ``point_count`` points in transforms of ``size``."""
    return round(5 * point_count * math.log2(size))


def validate_range(expected: NDArray[Any], size: int, scale: float) -> None:
    """Raise ``UsageError`` if float32 cannot hold ``expected``, or its sums before ``scale``."""
    peak = float(np.abs(expected).max())
    if peak / min(scale, 1) > float(_FLOAT32.max) / 4:
        raise UsageError("the transform would overflow float32; scale the signal down")
    if 0 < peak < float(_FLOAT32.smallest_normal) * size:
        raise UsageError("the transform would underflow float32; scale the signal up")


def check_result(output: NDArray[Any], expected: NDArray[Any], norm_bound: float) -> float:
    """Return the relative error of ``output``, or raise ``WrongResultError``.

    Rounding errors are proportional to ``norm_bound``, the norm that ``expected`` would have if no
    part of the input cancelled or were ignored, so the tolerance grows with it.
    """
    norm = float(np.linalg.vector_norm(expected)) or 1.0
    return check_relative_error(output, expected, TOLERANCE * max(norm_bound / norm, 1))


def _as_list(values: Any) -> list[Any]:
    """Return the items of a sequence, or a list of the one scalar."""
    return list(values) if np.iterable(values) else [values]


def _view_array(data: NDArray[Any], shape: Sequence[int], view: View) -> NDArray[Any]:
    """Return the array of ``shape`` that ``view`` describes, in its buffer's ``data``."""
    return as_strided(
        data, shape, [data.itemsize * stride for stride in view.strides], writeable=False
    )


def _compute_reference(problem: DftProblem, samples: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """Return the expected output in float64, and the ``norm_bound`` for :func:`check_result`."""
    axes, lengths = problem.axes, [problem.shape[axis] for axis in problem.axes]
    window: Any = np.float64(1)
    for axis, pre, post in zip(axes, problem.pre, problem.post, strict=True):
        if weights := pre or post:
            window = window * weights.compute().reshape(-1, *[1] * (len(problem.shape) - 1 - axis))
    values = samples * np.float64(problem.scale)
    if problem.kind is Kind.C2R:
        bound = np.linalg.vector_norm(values) * np.sqrt(math.prod(lengths) * np.mean(window**2))
        return window * np.fft.irfftn(values, lengths, axes, "forward"), float(bound)
    if problem.inverse:
        return np.fft.ifftn(window * values, lengths, axes, "forward"), 0
    return (np.fft.rfftn if problem.kind is Kind.R2C else np.fft.fftn)(
        window * values, lengths, axes
    ), 0
