"""The paper's local FFT: plain radix-2 loops, unrolled twice and never software-pipelined.

The kernels take any addresses, in the SPM or in global memory.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.integers import ceil_div, floor_log2
from godsont.sw.dma.view import POINT_BYTES, WHOLE, Buffer, Layout
from godsont.sw.fft.codelets.local import (
    INPUT,
    OUTPUT,
    LocalBuffers,
    LocalCall,
    compute_roots,
)
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.codelets.pointwise import apply_window_real
from godsont.sw.lang import Array, Complex, Int, Kernel, kernel, loop

_CYCLES_PER_POINT = {"bit_reverse": 4, "stage": 8, "twiddle": 8}
_BUNDLES_PER_KERNEL = 40


def _make_plain_loop(count: Int) -> Iterable[Int]:
    """Return a loop in the paper's style."""
    return loop(count, unroll=2, pipeline=False, independent=True)


@kernel(name="bit_reverse", no_alias=True)
def reverse_bit_order(x: Array[Complex], swaps: Array[Int], count: Int) -> None:
    """Exchange ``count`` pairs of points, as :func:`list_reversal_swaps` lists them."""
    for swap in _make_plain_loop(count):
        first, second = swaps[2 * swap], swaps[2 * swap + 1]
        x[first], x[second] = x[second], x[first]


@kernel(name="butterflies", no_alias=True)
def compute_butterflies(
    x: Array[Complex], w: Array[Complex], points: Int, first: Int, stages: Int
) -> None:
    """Do ``stages`` stages from stage ``first`` on. ``w`` holds :func:`compute_stage_roots`."""
    for stage in loop(stages):
        half = 1 << first + stage
        for block in loop(points >> first + stage + 1):
            upper = x + 2 * half * block
            for j in _make_plain_loop(half):
                a, product = upper[j], w[half - 1 + j] * upper[half + j]
                upper[j], upper[half + j] = a + product, a - product


@kernel(name="twiddle", no_alias=True)
def apply_twiddles(x: Array[Complex], w: Array[Complex], points: Int) -> None:
    """Multiply each of ``points`` points by its entry of ``w``."""
    for point in _make_plain_loop(points):
        x[point] = x[point] * w[point]


def compute_bit_reversal(points: int) -> NDArray[np.int64]:
    """Return each index below ``points``, a power of two, with its bits reversed."""
    return np.arange(points).reshape((2,) * floor_log2(points)).T.ravel()


def list_reversal_swaps(points: int) -> NDArray[np.int32]:
    """Return each pair of different indices that are each other's bit reversal."""
    mirrored = compute_bit_reversal(points)
    (lower,) = np.nonzero(np.arange(points) < mirrored)
    return np.column_stack([lower, mirrored[lower]]).astype(np.int32)


def compute_stage_roots(points: int, inverse: bool) -> NDArray[np.complex64]:
    """Return the 1, 2, 4, ... ``points / 2`` roots of the successive stages."""
    halves = (1 << stage for stage in range(max(floor_log2(points), 1)))
    roots = [compute_roots(2 * half, np.arange(half), inverse) for half in halves]
    return np.concatenate(roots).astype(np.complex64)


def compute_step3_twiddles(points: int, columns: int, inverse: bool) -> NDArray[np.complex128]:
    """Return the Six-Step twiddles, shaped (columns, points). An inverse's include its 1/N."""
    size = points * columns
    roots = compute_roots(size, np.outer(np.arange(columns), np.arange(points)), inverse)
    return roots / size if inverse else roots


@dataclass(frozen=True)
class Radix2Fft:
    """Transforms one column in place. The ``factors`` before and after take a call each."""

    source: Layout
    destination: Layout
    inverse: bool
    factors: tuple[Factor, Factor]
    work_bytes = 0
    ends_in_work = False

    @cached_property
    def table(self) -> Buffer:
        """The constant table of the bit-reversal swaps and the roots of unity."""
        points = self.source.points
        nbytes = POINT_BYTES * (self._swap_count + max(points - 1, 1))
        return Buffer(("radix2", points, self.inverse), nbytes, self._compute_table)

    @property
    def operand_layouts(self) -> tuple[Layout, Layout]:
        """The layouts of the input and output factors: one per point, or none."""
        before, after = (0 if kind is Factor.NONE else self.source.points for kind in self.factors)
        return Layout(before, 1, False), Layout(after, 1, False)

    @property
    def pass_cycles(self) -> list[float]:
        """The estimated cycles of the bit reversal, each half of the stages and each product."""
        half_depth = floor_log2(self.source.points) / 2
        costs = [_CYCLES_PER_POINT["bit_reverse"], *[_CYCLES_PER_POINT["stage"] * half_depth] * 2]
        costs += [_CYCLES_PER_POINT["twiddle"] for kind in self.factors if kind is not Factor.NONE]
        return [cost * self.source.points for cost in costs]

    @property
    def code_size(self) -> float:
        """The estimated bundles of all kernels, at a fixed size per kernel."""
        return _BUNDLES_PER_KERNEL * len(self.kernels)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The distinct kernels that :meth:``list_calls`` calls."""
        calls = self.list_calls(LocalBuffers(0, 0, 0, (0, 0)), range(1), False, False, 0)
        return list(dict.fromkeys(call.kernel for call in calls))

    def arrange_factors(self, operand: int, factors: NDArray[Any]) -> NDArray[Any]:
        """Return ``factors``, which need no arrangement."""
        return factors

    def list_calls(
        self, buffers: LocalBuffers, columns: range, is_first: bool, is_last: bool, rank: int
    ) -> list[LocalCall]:
        """Return the calls for one column. There are no parts."""
        x, points = buffers.data, self.source.points
        w = buffers.table + POINT_BYTES * self._swap_count

        def list_products(operand: int) -> list[LocalCall]:
            """Return the call that multiplies by the factors of ``operand``, if it has any."""
            if self.factors[operand] is Factor.NONE:
                return []
            code = apply_window_real if self.factors[operand] is Factor.PAIR else apply_twiddles
            arguments = x, buffers.operands[operand], points
            return [LocalCall(code, arguments, operands=(operand,), is_pointwise=True)]

        # Two calls for the butterflies leave a gap in which to start one more transfer.
        depth = floor_log2(points)
        calls = [
            *list_products(INPUT),
            LocalCall(reverse_bit_order, (x, buffers.table, self._swap_count), uses_table=True),
            LocalCall(compute_butterflies, (x, w, points, 0, depth // 2)),
            LocalCall(compute_butterflies, (x, w, points, depth // 2, ceil_div(depth, 2))),
            *list_products(OUTPUT),
        ]
        return [calls[0]._replace(reads=WHOLE), *calls[1:-1], calls[-1]._replace(finishes=WHOLE)]

    def __str__(self) -> str:
        return str(self.source.points)

    @property
    def _swap_count(self) -> int:
        """The number of swaps in the bit-reversal permutation of a column."""
        palindrome_count = 1 << ceil_div(floor_log2(self.source.points), 2)
        return (self.source.points - palindrome_count) // 2

    def _compute_table(self) -> NDArray[np.uint8]:
        """Return the swaps, followed by the roots."""
        points = self.source.points
        parts = list_reversal_swaps(points), compute_stage_roots(points, self.inverse)
        return np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])
