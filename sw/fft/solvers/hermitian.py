"""The views, local FFT and phase with which the real Six-Step FFT uses Hermitian symmetry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from godsont.sw.dma.phase import Phase, SpmRequest, Stage, TaskContext, WorkUnit, merge_requests
from godsont.sw.dma.view import POINT_BYTES, WHOLE, Addresses, ColumnView, Layout, Part, Task, View
from godsont.sw.driver.transfer import Transfer
from godsont.sw.fft.codelets.passes import Pass, shuffle_evens_first
from godsont.sw.fft.codelets.real_stockham import RealFft
from godsont.sw.fft.codelets.stockham import StockhamFft
from godsont.sw.fft.column_phase import ColumnPhase
from godsont.sw.fft.problem import replace_entry
from godsont.sw.lang import Kernel

MAX_REAL_WIDTH = 4
"""Four columns of real samples fill a packet."""


def _move_task(task: Task, axis: int, position: int, column_count: int) -> Task:
    """Return ``task`` with ``column_count`` columns from ``position`` on ``axis``."""
    return task._replace(start=replace_entry(task.start, axis, position), column_count=column_count)


class RealColumns(ColumnView):
    """Each column of points is two columns of samples, and tasks count the latter."""

    def make_transfers(
        self, addresses: Addresses, task: Task, part: Part, local: int, layout: Layout, put: bool
    ) -> list[Transfer]:
        """Return the transfers of the columns of points that hold the samples of ``task``."""
        points = _move_task(task, self.group_axis, task.start[self.group_axis] // 2, layout.width)
        return super().make_transfers(addresses, points, part, local, layout, put)


@dataclass(frozen=True)
class ShuffledColumns(ColumnView):
    """x^T, with each row cut into ``piece_count`` pieces and the even ones first.

    Its rows are twice as long as those of x, and this keeps a column near the banks it came from.
    """

    piece_count: int = 1
    piece_length: int = 1

    def locate(self, addresses: Addresses, task: Task) -> int:
        """Return the address of the first point of ``task``, after the shuffle."""
        piece, offset = divmod(task.start[self.group_axis], self.piece_length)
        column = shuffle_evens_first(piece, self.piece_count) * self.piece_length + offset
        return super().locate(addresses, _move_task(task, self.group_axis, column, 1))


class HermitianColumns(ColumnView):
    """The lower half of a spectrum. The upper half of column u is stored as that of column -u."""

    def locate_points(self, addresses: Addresses, task: Task, points: int) -> NDArray[np.int64]:
        """Return the addresses of both halves of the first column of ``task``."""
        locate_half = super().locate_points
        tasks = task, self._mirror(task._replace(column_count=1))
        return np.concatenate([locate_half(addresses, half, points // 2) for half in tasks])

    def make_transfers(
        self, addresses: Addresses, task: Task, part: Part, local: int, layout: Layout, put: bool
    ) -> list[Transfer]:
        """Return a transfer for each half. The SPM holds the upper one backwards from its end."""
        half, (residues, period) = layout._replace(points=layout.points // 2), part
        upper = local + POINT_BYTES * ((half.points + 1) * layout.width - task.column_count)
        reflected = Part(range(residues.step - 1 - residues.start, period, residues.step), period)
        return [
            *super().make_transfers(addresses, task, part, local, half, put),
            *super().make_transfers(addresses, self._mirror(task), reflected, upper, half, put),
        ]

    def _mirror(self, task: Task) -> Task:
        """Return the columns -u of the columns u of ``task``, in ascending order."""
        row_length = self.stride // self.view.strides[self.group_axis]
        first = row_length - task.start[self.group_axis] - task.column_count + 1
        return _move_task(task, self.group_axis, first, task.column_count)


@dataclass(frozen=True)
class HermitianFft(StockhamFft):
    """A complex FFT that conjugates the upper half of its outputs, and stores it backwards."""

    is_shared: bool = False
    """There are cores to spare, so each part of the last pass has a core of its own."""

    @property
    def shuffled(self) -> bool:
        """Whether a group of the first phase lies within one input of the first butterflies."""
        return self.source.points // self.radices[0] >= MAX_REAL_WIDTH

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        """The Stockham passes, with the first optionally shuffled and the last conjugating."""
        passes = list(super().passes)
        passes[0] = passes[0]._replace(shuffled=self.shuffled)
        passes[-1] = passes[-1]._replace(conjugate_output=True)
        return tuple(passes)

    def __str__(self) -> str:
        suffix = f", on {self.store_parts} cores each" if self.is_shared else ""
        return super().__str__() + suffix

    def _list_parts(self, index: int, part_count: int, rank: int) -> list[Part]:
        """Return only the part of ``rank`` of a shared last pass."""
        parts = super()._list_parts(index, part_count, rank)
        return parts[:1] if self.is_shared and index == len(self.radices) - 1 else parts

    def _split_part(self, index: int, part: Part, column_count: int) -> list[tuple[range, range]]:
        """Return two calls or more for a part of the last pass, which leaves in two puts."""
        if index < len(self.radices) - 1:
            return super()._split_part(index, part, column_count)
        butterflies = range(self.passes[index].butterfly_count) if part == WHOLE else part.residues
        if self.source.width > 1 or self.is_shared or part == WHOLE:
            return [(butterflies, range(column, column + 1)) for column in range(column_count)]
        half = len(butterflies) // 2
        return [(butterflies[:half], range(1)), (butterflies[half:], range(1))]


@dataclass(frozen=True)
class HermitianPhase(ColumnPhase):
    """The second phase of a real Six-Step FFT, in which row 0 has a local FFT of its own."""

    fft: HermitianFft

    @classmethod
    def from_rows(cls, rows: Phase) -> HermitianPhase:
        """Return the phase that adds row 0 to ``rows``."""
        assert isinstance(rows, ColumnPhase) and isinstance(rows.fft, HermitianFft)
        count = rows.buffer_count
        if (
            count == 1 and rows.fft.source.width > 1
        ):  # Row 0 is a task beside the rest of its group.
            count = 2
        return cls(rows.spec, rows.fft, count, rows.active_cores)

    @cached_property
    def request(self) -> SpmRequest:
        """The column phase's SPM request, merged with that of row 0."""
        return merge_requests([self._row_zero.request, super().request])

    @property
    def kernels(self) -> list[Kernel]:
        """The column phase's kernels, and those of row 0."""
        return [*super().kernels, *self._row_zero.kernels]

    def list_units(self, ranges: Sequence[range], chunk: int) -> list[WorkUnit]:
        """Return the groups of rows, with row 0 split off, and shared rows once for each core."""
        axis, units = self.spec.group_axis, list[WorkUnit]()
        for (task,) in super().list_units(ranges, chunk):
            if task.start[axis]:
                shares = range(self.fft.store_parts if self.fft.is_shared else 1)
                units += [(task._replace(share=share),) for share in shares]
            elif task.column_count == 1:
                units.append((task,))
            else:
                units.append(
                    (_move_task(task, axis, 0, 1), _move_task(task, axis, 1, task.column_count - 1))
                )
        return units

    def build_stages(self, task: Task, context: TaskContext) -> list[Stage]:
        """Return the stages of ``task``, from the local FFT for its row."""
        row = task.start[self.spec.group_axis]
        if row == 0:
            return self._row_zero.build_stages(task, context)
        if self.fft.is_shared:
            context = context._replace(rank=self.fft.store_parts * row + task.share)
        return super().build_stages(task, context)

    @cached_property
    def _row_zero(self) -> ColumnPhase:
        """Row 0 needs no twiddles, which leaves it the time to do without parts and pipelining."""
        spec, rows, spectrum = self.spec, self.fft, self.spec.destination
        style = rows.style._replace(pipeline=False)
        fft = RealFft(
            rows.radices, style, is_whole_signal=True, after_radix2=True, shuffled=rows.shuffled
        )
        strides = replace_entry(spectrum.view.strides, spec.axis, spectrum.stride // 2)
        destination = ColumnView(View(spectrum.view.buffer, strides), spec.axis, spec.group_axis)
        spec = replace(spec, destination=destination, factors=(None, None))
        return ColumnPhase(spec, fft, self.buffer_count, self.active_cores)
