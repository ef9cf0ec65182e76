"""Real transforms of any even length, as a complex one of half the length.

Two adjacent samples make one point. A pointwise phase then splits the spectrum of those M points
into the M + 1 bins of the samples or, before an inverse transform, merges the bins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from godsont.integers import align_up, ceil_div
from godsont.sw.dma.phase import Regions, SpmRequest, Stage, TaskContext, WorkUnit
from godsont.sw.dma.schedule import Call
from godsont.sw.dma.view import (
    POINT_BYTES,
    WHOLE,
    Bound,
    Buffer,
    ColumnView,
    Layout,
    Part,
    Task,
    View,
    list_tasks,
    make_strided_transfer,
)
from godsont.sw.driver.transfer import Transfer
from godsont.sw.fft.codelets.local import INPUT, compute_roots
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.codelets.pointwise import clear_imaginary_parts, split_real_spectrum
from godsont.sw.fft.plan import Plan, Planner, concatenate_plans
from godsont.sw.fft.problem import DftProblem, Kind, Weights, replace_entry
from godsont.sw.fft.solvers.pointwise_phase import PointwisePhase, choose_tile_points
from godsont.sw.lang import Kernel


def solve_real_by_packing(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans for a real 1-D problem whose samples lie in contiguous pairs."""
    if len(problem.axes) > 1 or problem.kind is Kind.C2C or not problem.has_contiguous_pairs:
        return
    is_forward, half = problem.kind is Kind.R2C, problem.length // 2
    real = problem.source if is_forward else problem.destination
    pairs = View(real.buffer, (*(stride // 2 for stride in real.strides[:-1]), 1))
    packed = replace(
        problem,
        shape=(*problem.shape[:-1], half),
        source=pairs,
        destination=problem.destination if is_forward else pairs,
        kind=Kind.C2C,
        scale=problem.scale if is_forward else 2 * problem.scale,
        pre=(_pack_weights(*problem.pre),),
        post=(_pack_weights(*problem.post),),
    )
    pair_count, row_count = half // 2 + 1, prod(problem.shape[:-1])
    tile_points = choose_tile_points(pair_count * row_count, 5, planner)
    length = align_up(ceil_div(pair_count, ceil_div(pair_count, tile_points)), 2)
    source = problem.destination if is_forward else problem.source
    rows_per_task = max(min(tile_points // length, problem.shape[-2]), 1)
    phase = SplitPhase(
        packed.shape, source, packed.destination, is_forward, length, rows_per_task, planner.cores
    )
    steps = [planner.solve(packed), phase.plan_alone(planner)]
    yield from concatenate_plans(steps if is_forward else steps[::-1], "; then ")


def _pack_weights(weights: Weights | None) -> Weights | None:
    """Return the real ``weights`` of the samples as one entry for each point."""
    if weights is None:
        return None
    return Weights(
        ("pairs", weights), Factor.PAIR, lambda: weights.compute().astype(np.float64).view(complex)
    )


@dataclass(frozen=True)
class SplitPhase(PointwisePhase):
    """Converts between the packed spectra of ``packed_shape`` and their bins.

    A task has up to ``length`` frequencies k, and their mirrors M - k, of ``rows_per_task`` rows.
    """

    packed_shape: tuple[int, ...]
    source: View
    destination: View
    is_forward: bool
    length: int
    rows_per_task: int
    cores: int
    regions = Regions(compute="split")
    packets_per_point = 3.5

    @property
    def shape(self) -> tuple[int, ...]:
        """``packed_shape``, with its last axis reduced to one entry per pair of mirrored bins."""
        return (*self.packed_shape[:-1], self.packed_shape[-1] // 2 + 1)

    @property
    def tile_points(self) -> int:
        """The points of one task: ``length`` in each of ``rows_per_task`` rows."""
        return self.length * self.rows_per_task

    @property
    def request(self) -> SpmRequest:
        """Two SPM buffers of two tiles each, and one operand of ``length`` factors."""
        return SpmRequest(2 * POINT_BYTES * self.tile_points, 2, 0, (POINT_BYTES * self.length, 0))

    @property
    def kernels(self) -> list[Kernel]:
        """The split kernel, and ``clear_imaginary_parts`` for an inverse transform."""
        return (
            [split_real_spectrum]
            if self.is_forward
            else [split_real_spectrum, clear_imaginary_parts]
        )

    @property
    def buffers(self) -> list[Buffer]:
        """The global buffers of the source, the destination and the factors."""
        return [self.source.buffer, self.destination.buffer, self._factors]

    def list_units(self, ranges: Sequence[range], chunk: int) -> list[WorkUnit]:
        """Return a unit for each tile."""
        *outer, rows, frequencies = ranges
        tiles = (
            *outer,
            range(0, len(rows), self.rows_per_task),
            range(0, len(frequencies), self.length),
        )
        return [(task,) for task in list_tasks(tiles, range(len(ranges)), len(outer), chunk)]

    def build_stages(self, task: Task, context: TaskContext) -> list[Stage]:
        """Return the calls for ``task``, whose buffer holds its low, then its high frequencies."""
        half, axis, first = self.packed_shape[-1], len(self.shape) - 1, task.start[-1]
        count, rows = min(self.length, self.shape[-1] - first), task.column_count
        low, high = context.data, context.data + POINT_BYTES * self.tile_points
        last = high + POINT_BYTES * (count - 1)

        def make_transfers(put: bool, start: int, local: int, part: Part = WHOLE) -> list[Transfer]:
            """Return the loads, or stores if ``put``, of the tile at ``start`` for ``local``."""
            view = self.destination if put else self.source
            if put != self.is_forward:  # The packed side has no point M.
                view = replace(view, bound=Bound(half, (*[0] * axis, 1)))
            moved = task._replace(start=replace_entry(task.start, axis, start))
            columns = ColumnView(
                view if part == WHOLE else replace(view, bound=None), axis, axis - 1
            )
            return columns.make_transfers(
                context.addresses, moved, part, local, Layout(count, rows, False), put
            )

        loads, stores = (
            make_transfers(put, first, low) + make_transfers(put, half - first - count + 1, high)
            for put in (False, True)
        )
        stages = []
        if (
            first == 0 and self.is_forward
        ):  # The packed spectrum is periodic, so point M is point 0.
            loads += make_transfers(False, 0, last, Part(range(1), count))
        elif first == 0:  # As in NumPy, the imaginary parts of bins 0 and M are ignored.
            stages.append(
                Stage(Call("split", clear_imaginary_parts, (low, last, count, rows)), loads)
            )
            loads = []
        table, remote = context.operands[INPUT], context.addresses[self._factors.name]
        sizes = 0, POINT_BYTES * count, 1
        factors = make_strided_transfer(table, remote + POINT_BYTES * first, *sizes, put=False)
        call = Call("split", split_real_spectrum, (low, last, table, count, rows))
        return [*stages, Stage(call, loads, stores, operands=[(INPUT, [factors])])]

    def __str__(self) -> str:
        return "split into bins" if self.is_forward else "merge the bins"

    @cached_property
    def _factors(self) -> Buffer:
        """The factor of ``split_real_spectrum`` for each frequency up to M / 2."""

        def compute_factors() -> NDArray[np.complex64]:
            """Return the split factors ``(1 - i * root) / 2``, conjugated for an inverse."""
            roots = compute_roots(2 * self.packed_shape[-1], np.arange(self.shape[-1]), False)
            factors = ((1 - 1j * roots) / 2).astype(np.complex64)
            return factors if self.is_forward else factors.conj()

        return Buffer(object(), POINT_BYTES * self.shape[-1], compute_factors)
