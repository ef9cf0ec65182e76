"""Lowers a complex 1-D problem to phases, one for each factor of its length.

The transformed axis is viewed as a tensor with one axis, or digit, for each factor. Each phase
transforms one digit where it lies, from the most significant digit of the time index to the least.
Only the last phase's stores reverse the digits, so all transposes happen inside transfers. A
convolution reverses nothing: its inverse phases take the digits in the opposite order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from godsont.integers import align_up, ceil_div, floor_log2
from godsont.sw.dma.phase import Regions
from godsont.sw.dma.view import (
    BLOCK_POINTS,
    POINT_BYTES,
    Bound,
    Buffer,
    ColumnView,
    Ring,
    View,
    compute_strides,
)
from godsont.sw.fft.codelets.local import INPUT, OUTPUT
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.column_phase import Factors, Lookup, PhaseSpec, Twiddles
from godsont.sw.fft.problem import DftProblem, Weights

SIX_STEP_REGIONS = (
    Regions("step 1", "step 2", "step 4", "step 3"),
    Regions("step 4", "step 5", "step 6", "step 3"),
)


def make_scratch(
    shape: Sequence[int],
    order: Sequence[int],
    blocks: tuple[int, ...] = (),
    depth: int = 1,
    in_dram: bool = False,
) -> View:
    """Return a scratch array with its axes in ``order``: a whole one, or a ring of chunks."""
    chunk_shape = (*blocks, *shape[len(blocks) :])
    strides, size = compute_strides(chunk_shape, order, pad=True)
    if not blocks:
        return View(Buffer("scratch", POINT_BYTES * size), tuple(strides))
    size = align_up(size, BLOCK_POINTS)
    depth = min(depth, prod(map(ceil_div, shape, chunk_shape, strict=True)))
    ring = Ring(chunk_shape, depth, size)
    buffer = Buffer("ring", POINT_BYTES * size * depth, in_dram=in_dram)
    return View(buffer, tuple(strides), ring=ring)


def move_ring_to_spms(view: View, core_count: int) -> View:
    """Return the ring ``view``, cut into slices for the SPMs of ``core_count`` cores."""
    assert view.ring
    slice_points = align_up(ceil_div(view.ring.chunk_stride, core_count), BLOCK_POINTS)
    ring = view.ring._replace(slice_bytes=POINT_BYTES * slice_points)
    return View(Buffer("ring", 0), view.strides, ring=ring)


def choose_blocks(
    shape: Sequence[int], order: Sequence[int], axes: set[int], points: int
) -> tuple[int, ...]:
    """Return a chunk shape of about ``points`` points that divides only ``axes`` of ``shape``."""
    blocks = list(shape)
    remaining = points // prod(length for axis, length in enumerate(shape) if axis not in axes)
    for axis in reversed(order):
        if axis in axes:
            if remaining < shape[axis]:
                minimum = BLOCK_POINTS if axis == order[-1] else 1
                blocks[axis] = min(1 << floor_log2(max(remaining, minimum)), shape[axis])
            remaining //= blocks[axis]
    return tuple(blocks)


@dataclass(frozen=True)
class Chain:
    """The phases of a canonical ``problem`` whose length is the product of ``factors``."""

    problem: DftProblem
    factors: tuple[int, ...]
    uses_radix2: bool
    """Multiply by the twiddles after a phase, as the paper does, and not before the next."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The problem's shape, with its last axis split into ``factors``."""
        return (*self.problem.shape[:-1], *self.factors)

    @cached_property
    def digits(self) -> list[int]:
        """The axes of the factors, from the most significant digit of the time index."""
        return list(range(len(self.problem.shape) - 1, len(self.shape)))

    @cached_property
    def phase_axes(self) -> list[int]:
        """The axis that each phase transforms."""
        return self.digits + self.digits[::-1] if self.problem.filter else self.digits

    @cached_property
    def order(self) -> list[int]:
        """The axes from the slowest to the fastest, as the destination orders the batch."""
        strides, last = self.problem.destination.strides, len(self.problem.shape) - 1
        return sorted(range(len(self.shape)), key=lambda axis: -strides[min(axis, last)] or -np.inf)

    def split_view(self, view: View, digits: Sequence[int], length: int | None = None) -> View:
        """Return ``view``, cut to ``length``, as a tensor of little-endian ``digits``."""
        weights = self._compute_digit_weights(digits)
        *batch, stride = view.strides
        bound = Bound(length, weights) if length and length < self.problem.length else None
        return View(view.buffer, (*batch, *(stride * weights[axis] for axis in self.digits)), bound)

    def build_specs(self, scratches: Sequence[View], blocks: tuple[int, ...]) -> list[PhaseSpec]:
        """Return the phases, linked by ``scratches``, for chunks of shape ``blocks``."""
        problem, time_digits = self.problem, self.digits[::-1]
        output_digits = time_digits if problem.filter else self.digits
        views = [
            self.split_view(problem.source, time_digits, problem.input_length),
            *scratches,
            self.split_view(problem.destination, output_digits, problem.output_length),
        ]
        factors, scale = self._factors
        specs = []
        for index, axis in enumerate(self.phase_axes):
            source, destination = views[index : index + 2]
            group_axis = self._choose_group_axis(source, destination, axis, blocks or self.shape)
            inputs, outputs = (
                ColumnView(entry, axis, group_axis) if isinstance(entry, View) else entry
                for entry in factors[index]
            )
            spec = PhaseSpec(
                self.shape,
                ColumnView(source, axis, group_axis),
                ColumnView(destination, axis, group_axis),
                inverse=problem.inverse or index >= len(self.digits),
                factors=(inputs, outputs),
                scale=1.0 if index else scale,
                regions=self._get_regions(index),
            )
            specs.append(spec)
        return specs

    @cached_property
    def _factors(self) -> tuple[list[list[Factors | View | None]], float]:
        """The INPUT and OUTPUT factors of each phase, and the scale that none of them absorbs."""
        problem, count = self.problem, len(self.digits)
        factors: list[list[Factors | View | None]] = [[None, None] for _ in self.phase_axes]
        for index, axis in enumerate(self.phase_axes):
            start = index - index % count
            done, remaining = (
                self.phase_axes[start:index],
                self.phase_axes[index + 1 : start + count],
            )
            if others := remaining[::-1] if self.uses_radix2 else done:
                order = prod(self.shape[digit] for digit in (*others, axis))
                weights, inverse = self._compute_digit_weights(others), problem.inverse or start > 0
                operand = OUTPUT if self.uses_radix2 else INPUT
                factors[index][operand] = Twiddles(order, weights, axis, inverse)
        time_weights, frequency_weights = map(
            self._compute_digit_weights, (self.digits[::-1], self.digits)
        )
        if pre := problem.pre[0]:
            factors[0][INPUT] = Lookup(pre, time_weights)
        if post := problem.post[0]:
            factors[-1][OUTPUT] = Lookup(
                post, time_weights if problem.filter else frequency_weights
            )
        if isinstance(problem.filter, Weights):
            factors[count][INPUT] = Lookup(problem.filter, frequency_weights)
        elif problem.filter:
            factors[count][INPUT] = View(problem.filter, frequency_weights)
        if self.uses_radix2 and problem.scale != 1 and not any(map(any, factors)):
            ones = Weights(("ones", problem.length), Factor.REAL, lambda: np.ones(problem.length))
            factors[0][INPUT] = Lookup(ones, time_weights)
        for pair in reversed(factors):
            for operand, entry in enumerate(pair):
                if isinstance(entry, Twiddles | Lookup):
                    pair[operand] = replace(entry, scale=problem.scale)
                    return factors, 1.0
        return factors, problem.scale

    def _compute_digit_weights(self, digits: Sequence[int]) -> tuple[int, ...]:
        """Return the weight of each axis in the number whose little-endian ``digits`` are given."""
        return tuple(compute_strides(self.shape, digits[::-1], pad=False)[0])

    def _choose_group_axis(
        self, source: View, destination: View, axis: int, chunk: Sequence[int]
    ) -> int:
        """Return the axis along which adjacent columns share packets."""
        is_source_strided = destination.strides[axis] == 1 and source.strides[axis] != 1
        strides = source.strides if is_source_strided else destination.strides
        others = (other for other, length in enumerate(chunk) if other != axis and length > 1)
        return min(others, key=strides.__getitem__, default=0)

    def _get_regions(self, index: int) -> Regions:
        """Return the names in reports of phase ``index``."""
        if len(self.phase_axes) == 1:
            return Regions()
        if len(self.factors) == len(self.phase_axes) == 2:
            return SIX_STEP_REGIONS[index]
        return Regions(compute=f"sweep {index + 1}")
