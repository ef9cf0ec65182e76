"""The description of a transform that the planner solves. It holds no samples and no addresses."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from math import prod
from typing import Any

from numpy.typing import NDArray

from godsont.hdl.address_map import PACKET_BYTES, WORD_BYTES
from godsont.integers import align_up
from godsont.sw.dma.view import POINT_BYTES, Buffer, View, compute_strides
from godsont.sw.fft.codelets.passes import Factor

SOURCE, DESTINATION = "source", "destination"
"""The names of the caller's buffers."""


class Kind(Enum):
    """The types of the input and the output: complex or real."""

    C2C = "complex"
    R2C = "real"
    C2R = "inverse real"


@dataclass(frozen=True)
class Weights:
    """A constant factor for each index of one axis. ``name`` identifies the values."""

    name: Hashable
    kind: Factor
    """REAL, FULL for complex values, or PAIR for two real weights packed as a complex value."""
    compute: Callable[[], NDArray[Any]] = field(compare=False)


@dataclass(frozen=True)
class DftProblem:
    """The DFT of ``source`` over ``axes``, into ``destination``. Other axes make a batch.

    For a real kind, ``shape`` is that of the real array, whose strides count floats. The complex
    array has ``n // 2 + 1`` points along ``axes[-1]``. A plan never writes ``source``, unless that
    is also the buffer of ``destination``.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    source: View
    destination: View
    kind: Kind = Kind.C2C
    inverse: bool = False
    scale: float = 1.0
    pre: tuple[Weights | None, ...] = (None,)
    """For each of ``axes``, the weights of the input. They are fused into the first pass."""
    post: tuple[Weights | None, ...] = (None,)
    """For each of ``axes``, the weights of the output. They are fused into the last pass."""
    input_length: int | None = None
    """Of a complex 1-D problem: only this many points are read, and the rest are zeros."""
    output_length: int | None = None
    """Of a complex 1-D problem: only this many points are written."""
    filter: Weights | Buffer | None = None
    """Makes a complex 1-D problem a circular convolution: a forward DFT, a product with this
    spectrum, and an unscaled inverse DFT. A ``Buffer`` holds a spectrum that the chip computed."""

    @property
    def length(self) -> int:
        """The length of the last of ``axes``."""
        return self.shape[self.axes[-1]]

    @property
    def point_count(self) -> int:
        """The number of points: the product of ``shape``."""
        return prod(self.shape)

    @property
    def complex_shape(self) -> tuple[int, ...]:
        """The shape of the spectrum."""
        if self.kind is Kind.C2C:
            return self.shape
        return replace_entry(self.shape, self.axes[-1], self.length // 2 + 1)

    @property
    def has_contiguous_pairs(self) -> bool:
        """Whether a real 1-D problem's samples can be moved as points of two adjacent samples."""
        real = self.source if self.kind is Kind.R2C else self.destination
        *batch_strides, stride = real.strides
        return stride == 1 and not any(n % 2 for n in (self.length, *batch_strides))

    def canonicalize(self) -> DftProblem:
        """Return an equal 1-D problem whose axis is last, after at least one batch axis.

        Batch axes are sorted by descending output stride, and merged where their strides allow.
        """
        (axis,) = self.axes
        dimensions = list(
            zip(self.shape, self.source.strides, self.destination.strides, strict=True)
        )
        transformed = dimensions.pop(axis)
        batch: list[tuple[int, int, int]] = []
        for length, source, destination in sorted(dimensions, key=lambda entry: -entry[2]):
            if batch and batch[-1][1:] == (length * source, length * destination):
                batch[-1] = batch[-1][0] * length, source, destination
            elif length > 1:
                batch.append((length, source, destination))
        shape, sources, destinations = zip(*(batch or [(1, 0, 0)]), transformed, strict=True)
        return replace(
            self,
            shape=shape,
            axes=(len(shape) - 1,),
            source=View(self.source.buffer, sources),
            destination=View(self.destination.buffer, destinations),
        )


def replace_entry(values: Sequence[int], index: int, value: int) -> tuple[int, ...]:
    """Return ``values`` with ``value`` at the non-negative ``index``."""
    return (*values[:index], value, *values[index + 1 :])


def make_dense_view(
    name: str, shape: Sequence[int], *, real: bool = False, pad: bool = False
) -> View:
    """Return a C-ordered array in a new buffer. ``pad`` makes its rows whole packets."""
    strides, size = compute_strides(shape, range(len(shape)), pad)
    nbytes = size * (WORD_BYTES if real else POINT_BYTES)
    return View(Buffer(name, align_up(nbytes, PACKET_BYTES) if pad else nbytes), tuple(strides))


def make_problem(
    shape: Sequence[int],
    axes: Sequence[int] = (-1,),
    *,
    kind: Kind = Kind.C2C,
    inverse: bool = False,
    scale: float | None = None,
    windows: Sequence[Weights | None] | None = None,
    hop: int | None = None,
    packed: bool = False,
) -> DftProblem:
    """Return the problem of transforming the C-ordered array SOURCE.

    Args:
        shape: The shape of the samples, which for ``Kind.C2R`` are the output.
        axes: Distinct axes to transform. For a real kind, the last is the one that is halved.
        kind: Which side is real.
        inverse: Use the conjugate roots. ``Kind.C2R`` implies it.
        scale: The factor of the result; by default NumPy's.
        windows: For each of ``axes``, the weights of the input or, for ``Kind.C2R``, of the output.
        hop: The distance between the rows of a 2-D input, if they overlap or leave gaps.
        packed: Preserve SOURCE, and write a dense array to DESTINATION. By default, the output
            replaces the input where that is safe, and rows of ``n // 2 + 1`` points are padded.
    """
    shape, axes = tuple(shape), tuple(axis % len(shape) for axis in axes)
    inverse = inverse or kind is Kind.C2R
    if scale is None:
        scale = 1 / prod(shape[axis] for axis in axes) if inverse else 1.0
    overwrites = (kind is Kind.C2C and hop is None) or prod(shape) == shape[axes[-1]]
    name = SOURCE if overwrites and not packed else DESTINATION
    half_shape = replace_entry(shape, axes[-1], shape[axes[-1]] // 2 + 1)
    if kind is Kind.C2R:
        source = make_dense_view(SOURCE, half_shape)
        destination = make_dense_view(name, shape, real=True)
    elif kind is Kind.R2C:
        source = make_dense_view(SOURCE, shape, real=True)
        destination = make_dense_view(name, half_shape, pad=not packed)
    else:
        source, destination = make_dense_view(SOURCE, shape), make_dense_view(name, shape)
    if hop is not None:
        span = make_dense_view(SOURCE, [(shape[0] - 1) * hop + shape[1]], real=kind is Kind.R2C)
        source = View(span.buffer, (hop, 1))
    unweighted = (None,) * len(axes)
    weights = unweighted if windows is None else tuple(windows)
    pre, post = (unweighted, weights) if kind is Kind.C2R else (weights, unweighted)
    return DftProblem(shape, axes, source, destination, kind, inverse, scale, pre, post)
