"""Linear convolution by overlap-save: a batch of overlapping frames, each convolved circularly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.config import ChipConfig
from godsont.integers import ceil_div
from godsont.sw.dma.view import POINT_BYTES, View
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.fft.factorization import list_radices
from godsont.sw.fft.plan import Plan, Planner, concatenate_plans
from godsont.sw.fft.planner import FftProgram, Job, Options, choose_program, iter_programs
from godsont.sw.fft.problem import DESTINATION, DftProblem, make_dense_view, make_problem
from godsont.sw.fft.solvers.bluestein import list_fast_lengths

_FRAME_TO_FILTER_RATIOS = (2, 4, 8)
_MIN_FRAME_LENGTH = 128
_FILTER = "taps"


@dataclass(frozen=True)
class OverlapSave:
    """Frames of ``size`` points that give the ``outputs`` of a filter of ``tap_count`` taps."""

    size: int
    tap_count: int
    outputs: range

    @property
    def hop(self) -> int:
        """The outputs of one frame. An even number keeps the frames aligned to packets."""
        hop = self.size - self.tap_count + 1
        return hop if hop >= len(self.outputs) or hop == 1 else hop - hop % 2

    @property
    def problem(self) -> DftProblem:
        """The circular convolution of all frames."""
        frame_count = ceil_div(len(self.outputs), self.hop)
        output = make_dense_view(DESTINATION, (frame_count, self.hop))
        return replace(
            make_problem((frame_count, self.size), hop=self.hop),
            destination=View(output.buffer, (self.hop, 1)),
            output_length=self.hop,
            filter=make_dense_view(_FILTER, [self.size]).buffer,
        )

    def solve(self, planner: Planner) -> Iterator[Plan]:
        """Yield plans that transform the taps in place, and then convolve the frames."""
        taps = make_dense_view(_FILTER, [self.size])
        spectrum = DftProblem((self.size,), (0,), taps, taps, scale=1 / self.size)
        steps = planner.solve(spectrum), planner.solve(self.problem)
        title = f"overlap-save in frames of {self.size}; taps: "
        return concatenate_plans(steps, "; frames: ", title)

    def load(
        self, memory: GlobalMemory, program: FftProgram, signal: NDArray[Any], taps: NDArray[Any]
    ) -> Job:
        """Write the zero-padded ``signal`` and ``taps`` to memory, and return the job to run."""
        delay, length = self.tap_count - 1, self.problem.source.buffer.nbytes // POINT_BYTES
        frames = np.pad(signal, (delay, length))[self.outputs.start :][:length]
        # Rotating the taps puts the outputs that do not wrap around at the start of each frame.
        rotated = np.roll(np.pad(taps, (0, self.size - self.tap_count)), -delay)
        return program.load(memory, frames, **{_FILTER: rotated.astype(np.complex64)})


def plan_convolution(
    config: ChipConfig, tap_count: int, outputs: range, options: Options
) -> tuple[OverlapSave, FftProgram]:
    """Return the framing and the plan that compute ``outputs`` of a full convolution fastest."""
    options, single_frame = options.validate(config), len(outputs) + tap_count - 1
    radices = (2,) if options.kernel == "radix2" else list_radices(config.fp_registers)
    targets = {
        min(max(n * tap_count, _MIN_FRAME_LENGTH), single_frame) for n in _FRAME_TO_FILTER_RATIOS
    }
    sizes = sorted({list_fast_lengths(target, radices, 1)[0] for target in targets})

    def estimate_cycles(framing: OverlapSave) -> tuple[bool, float]:
        """Return whether the plan for ``framing`` overflows memory, and its estimated cycles."""
        for program in iter_programs(config, framing.problem, options, framing.solve):
            return program.l2_bytes > config.memory_bytes, program.plan.estimated_cycles
        return True, np.inf

    framing = min((OverlapSave(size, tap_count, outputs) for size in sizes), key=estimate_cycles)
    return framing, choose_program(config, framing.problem, options, framing.solve)
