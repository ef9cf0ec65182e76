"""Real transforms of any length and strides, as a complex one of the same length.

A forward transform promotes the samples to complex, and stores only the lower bins. An inverse one
is the real part of the transform of the lower bins alone, with those that have a mirror doubled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.address_map import WORD_BYTES
from godsont.integers import align_up, ceil_div
from godsont.sw.dma.phase import Regions, SpmRequest, Stage, TaskContext, WorkUnit
from godsont.sw.dma.schedule import Call
from godsont.sw.dma.view import POINT_BYTES, Buffer, Task, View, list_tasks, make_strided_transfer
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.codelets.pointwise import extract_real_parts, promote_to_complex
from godsont.sw.fft.plan import Plan, Planner, concatenate_plans
from godsont.sw.fft.problem import DftProblem, Kind, Weights
from godsont.sw.fft.solvers.pointwise_phase import PointwisePhase, choose_tile_points
from godsont.sw.lang import Kernel


def solve_real_by_promotion(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans for a real 1-D problem that packing cannot solve."""
    if len(problem.axes) > 1 or problem.kind is Kind.C2C:
        return
    length, is_forward = problem.length, problem.kind is Kind.R2C
    has_window = any((*problem.pre, *problem.post))
    if problem.has_contiguous_pairs and (planner.is_smooth(length) or not has_window):
        return
    real = problem.source if is_forward else problem.destination
    sample_count, bin_count = real.buffer.nbytes // WORD_BYTES, length // 2 + 1
    promoted = View(Buffer("promoted", POINT_BYTES * align_up(sample_count, 2)), real.strides)
    tile_points = align_up(choose_tile_points(sample_count, 4, planner), 4)
    phase = ConversionPhase(real.buffer, promoted.buffer, is_forward, tile_points, planner.cores)
    if is_forward:
        transform = replace(problem, kind=Kind.C2C, source=promoted, output_length=bin_count)
        steps = [phase.plan_alone(planner), planner.solve(transform)]
    else:

        def compute_multiplicities() -> NDArray[np.float64]:
            """Return the weight of each bin: 1 at zero and at the Nyquist frequency, else 2."""
            return np.where(2 * np.arange(length) % length, 2.0, 1.0)

        pre = (Weights(("multiplicities", length), Factor.REAL, compute_multiplicities),)
        transform = replace(
            problem, kind=Kind.C2C, destination=promoted, pre=pre, input_length=bin_count
        )
        steps = [planner.solve(transform), phase.plan_alone(planner)]
    yield from concatenate_plans(steps, "; then ")


@dataclass(frozen=True)
class ConversionPhase(PointwisePhase):
    """Copies all samples in ``real`` to points in ``promoted``, or their real parts back."""

    real: Buffer
    promoted: Buffer
    is_forward: bool
    tile_length: int
    cores: int
    regions = Regions(compute="convert")
    packets_per_point = 0.75

    @property
    def shape(self) -> tuple[int, ...]:
        """One axis, with the number of words in the buffer ``real``."""
        return (self.real.nbytes // WORD_BYTES,)

    @property
    def tile_points(self) -> int:
        """The points of one task: ``tile_length``."""
        return self.tile_length

    @property
    def request(self) -> SpmRequest:
        """Two SPM buffers, each holding one tile as both real and complex values."""
        return SpmRequest((POINT_BYTES + WORD_BYTES) * self.tile_length, 2)

    @property
    def kernels(self) -> list[Kernel]:
        """The kernel that promotes reals to complex, or extracts real parts for an inverse."""
        return [promote_to_complex if self.is_forward else extract_real_parts]

    @property
    def buffers(self) -> list[Buffer]:
        """The global buffers of the real and of the promoted data."""
        return [self.real, self.promoted]

    def list_units(self, ranges: Sequence[range], chunk: int) -> list[WorkUnit]:
        """Return a unit for each tile."""
        return [
            (task,)
            for task in list_tasks([range(0, self.shape[0], self.tile_length)], [0], 0, chunk)
        ]

    def build_stages(self, task: Task, context: TaskContext) -> list[Stage]:
        """Return the call for ``task``, whose buffer holds its points and then its samples."""
        (first,), count, (kernel,) = task.start, task.column_count, self.kernels
        points, samples = context.data, context.data + POINT_BYTES * self.tile_length
        real = context.addresses[self.real.name] + WORD_BYTES * first
        promoted = context.addresses[self.promoted.name] + POINT_BYTES * first
        pair_count = ceil_div(count, 2) if self.is_forward else count // 2
        point_transfer = make_strided_transfer(
            points, promoted, 0, POINT_BYTES * count, 1, put=self.is_forward
        )
        sample_bytes = POINT_BYTES * pair_count
        sample_transfer = make_strided_transfer(
            samples, real, 0, sample_bytes, 1, put=not self.is_forward
        )
        if self.is_forward:
            return [
                Stage(
                    Call("convert", kernel, (points, samples, pair_count)),
                    [sample_transfer],
                    [point_transfer],
                )
            ]
        stages = [
            Stage(
                Call("convert", kernel, (samples, points, count)),
                [point_transfer],
                [sample_transfer],
            )
        ]
        if count % 2:  # No packet is as small as the last sample, so the core stores it itself.
            arguments = real + sample_bytes, points + 2 * sample_bytes, 1
            stages.append(Stage(Call("convert", kernel, arguments)))
        return stages

    def __str__(self) -> str:
        return "promote to complex" if self.is_forward else "take the real parts"
