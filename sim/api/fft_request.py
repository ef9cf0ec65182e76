"""What the options of ``godsont fft`` ask for, from its command line or from a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import floor_log2, validate_int_range
from godsont.sim.api.fft import count_frames
from godsont.sim.api.transform import Transform, describe_transform, prepare, resolve_shape
from godsont.sim.signals import SignalFile, seeded_signal
from godsont.sw.fft import DftProblem, Kind

DEFAULT_SIZE = 65_536
FRAME_SIZE = 1024


@dataclass(frozen=True, kw_only=True)
class FftRequest:
    """The command's options. With no ``file`` the signal is seeded; ``image`` is ``--2d``."""

    file: SignalFile | None = None
    start: int = 0
    channel: int = 0
    size: int | None = None
    cores: int | None = None
    scheme: str | None = None
    kernel: str | None = None
    in_place: bool = False
    inverse: bool = False
    real: bool = False
    window: str | None = None
    batch: int | None = None
    hop: int | None = None
    image: bool = False
    shape: Sequence[int] | None = None
    axes: Sequence[int] | None = None
    lengths: Sequence[int] | None = None
    norm: str | None = None

    def __post_init__(self) -> None:
        for flag in ("in_place", "inverse", "real", "image"):
            if getattr(self, flag) not in (False, True):
                raise UsageError(f"{flag} is {getattr(self, flag)!r}; it must be true or false")
        if self.hop is not None:
            self._reject_with("`hop`", "inverse", "image", "shape", "axes", "lengths")
        if self.shape is not None:
            self._reject_with("`shape`", "size", "batch", "image")

    @property
    def is_matrix(self) -> bool:
        """Whether the file's rows and channels are the two axes."""
        return (
            self.image and self.batch is None and self.file is not None and self.file.channels > 1
        )

    @cached_property
    def input_shape(self) -> list[int]:
        """The shape into which the samples are cut."""
        file, available = self.file, self._available
        if self.shape is not None:
            return list(describe_transform(self.shape, -1).shape)
        if file and self.is_matrix:
            if self.channel or self.size not in (None, file.channels):
                raise UsageError(
                    f"`image` takes the {file.channels} columns of {file.name} as they are; omit "
                    "`channel` and `size`, or add `batch` to cut one channel into rows"
                )
            return [available, file.channels]
        batch = (
            [] if self.batch is None else [validate_int_range("`batch`", self.batch, 1, 1 << 31)]
        )
        if self.hop is not None:
            count, size, _ = count_frames(
                available, FRAME_SIZE if self.size is None else self.size, self.hop
            )
            return [*(batch or [count]), size]
        size = (
            self._choose_size(prod(batch))
            if self.size is None
            else validate_int_range("`size`", self.size, 1)
        )
        if self.image and not batch:
            batch = [size]
        return [*batch, size // 2 + 1 if self._reads_bins else size]

    @property
    def sample_count(self) -> int:
        """The number of samples that are read."""
        if self.hop is None:
            return prod(self.input_shape)
        count, size = self.input_shape
        return (count - 1) * self.hop + size

    @cached_property
    def problem(self) -> DftProblem:
        """The transform that the options describe, with default axes and window resolved."""
        axes, real, window = self.axes, self.real, self.window
        if axes is None and self.shape is None and not self.image and self.lengths is None:
            axes = [-1]
        if self.hop is not None:
            window = window or "hann"
            if self.file:
                real = real or self.file.read(self.start, 1, self.channel).samples.dtype.kind == "f"
        shape, axes = resolve_shape(self.input_shape, self.lengths, axes, self._reads_bins)
        is_sized = self.size is not None and not self.is_matrix and self.lengths is None
        if self._reads_bins and is_sized and axes[-1] == len(shape) - 1:
            shape[-1] = self.size or 0  # The number of bins does not tell an odd size.
        return describe_transform(shape, axes, self.inverse, real, self.norm, window, hop=self.hop)

    def prepare(self, config: ChipConfig) -> Transform:
        """Return the planned transform, or raise ``UsageError``."""
        return prepare(self.problem, config, self.cores, self.scheme, self.kernel, self.in_place)

    def read_samples(self) -> NDArray[Any]:
        """Return the input. Call :meth:`prepare` first, which rejects a size too large to read."""
        samples: NDArray[Any]
        if self.file is None:
            if self.lengths is not None:  # The plan's limits do not cover what is cropped away.
                validate_int_range("the number of samples", self.sample_count, 1, 1 << 25)
            samples = seeded_signal(self.sample_count)
            samples = samples.real if self.problem.kind is Kind.R2C else samples
        elif self.is_matrix:
            samples = self.file.read(self.start, self.input_shape[0], "all").samples
        else:
            samples = self.file.read(self.start, self.sample_count, self.channel).samples
        return samples if self.hop else samples.reshape(self.input_shape)

    def describe_input(self) -> str:
        """Return which samples are read, as text."""
        file = self.file
        if file is None:
            return "a seeded test signal"
        count, unit = (
            (self.input_shape[0], "rows") if self.is_matrix else (self.sample_count, "samples")
        )
        text = f"{file.name}: used {count:,} of its {file.length:,} {unit}"
        text += f", from number {self.start:,}" if self.start else ""
        if file.channels > 1 and not self.is_matrix:
            text += f", channel {self.channel} of {file.channels}"
        return text

    def describe(self) -> str:
        """Return the name of the transform."""
        problem, name = self.problem, "inverse FFT" if self.inverse else "FFT"
        if problem.kind is not Kind.C2C:
            name = f"real {name}"
        lengths = [problem.shape[axis] for axis in problem.axes]
        text = " x ".join(f"{length:,}" for length in lengths)
        text += f"-point {name}" if len(lengths) == 1 else f" {len(lengths)}-D {name}"
        frame_count = problem.point_count // prod(lengths)
        return f"{text} of {frame_count:,} frames" if frame_count > 1 else text

    @property
    def _available(self) -> int:
        """The samples in ``file`` from ``start`` on, or ``DEFAULT_SIZE`` without a file."""
        return self.file.count_remaining(self.start) if self.file else DEFAULT_SIZE

    @property
    def _reads_bins(self) -> bool:
        """Whether the input is a half spectrum, as for an inverse real transform."""
        return self.real and self.inverse

    def _choose_size(self, frame_count: int) -> int:
        """Return the largest power of two, up to DEFAULT_SIZE, that each frame can have."""
        if self.image and self.batch is None:  # A square.
            return 1 << floor_log2(min(self._available, DEFAULT_SIZE)) // 2
        limit = self._available // frame_count
        if self._reads_bins:
            limit = 2 * (limit - 1)
        if limit < 1:
            name = self.file.name if self.file else "the test signal"
            raise UsageError(
                f"{name} has {self._available:,} samples left, too few for {frame_count:,} frames"
            )
        return min(DEFAULT_SIZE, 1 << floor_log2(limit))

    def _reject_with(self, option: str, *others: str) -> None:
        """Raise ``UsageError`` if one of the options ``others`` is given beside ``option``."""
        for name in others:
            if (value := getattr(self, name)) is not None and value is not False:
                raise UsageError(f"{option} cannot be combined with `{name}`; omit one of them")
