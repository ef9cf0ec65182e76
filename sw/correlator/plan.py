"""The correlator's three phases: the corner turn, F and X."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.sw.correlator.corner_turn import CornerTurn
from godsont.sw.correlator.shape import Shape
from godsont.sw.correlator.x_engine import BufferAddresses, XEngine
from godsont.sw.dma.program import BoundProgram
from godsont.sw.dma.schedule import run_steps
from godsont.sw.driver.core import Core
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.fft import FftProgram, Job
from godsont.sw.fft.problem import SOURCE
from godsont.sw.lang import Kernel

PHASES = ("transposition", "F part", "X part")


@dataclass(frozen=True, eq=False)
class CorrelatorPlan:
    """How one shape of input is correlated on one chip."""

    config: ChipConfig
    cores: int
    shape: Shape
    corner_turn: CornerTurn
    fft: FftProgram
    x_engine: XEngine

    @property
    def weights(self) -> NDArray[Any] | None:
        """The window of a segment."""
        (window,) = self.fft.problem.pre
        return window.compute() if window else None

    @property
    def spm_bytes(self) -> int:
        """The SPM bytes per core of the phase that needs the most."""
        return max(self.corner_turn.spm_bytes, self.fft.spm_bytes, self.x_engine.spm_bytes)

    @property
    def _sums_bytes(self) -> int:
        """The bytes of one tile of sums per core, or 0 without a short-term buffer."""
        return self.cores * self.x_engine.tile_bytes if self.x_engine.short_term else 0

    @property
    def memory_bytes(self) -> int:
        """The footprint in global memory."""
        return (
            self.shape.matrix_bytes + self.fft.l2_bytes + self.shape.output_bytes + self._sums_bytes
        )

    @property
    def kernels(self) -> set[Kernel]:
        """The kernels of all three phases."""
        return {self.corner_turn.kernel, *self.fft.kernels, *self.x_engine.kernels}

    def describe(self) -> str:
        """Return a one-line summary of the plan."""
        depth = (self.x_engine.short_term or self.x_engine.chunk) * self.shape.segments_per_world
        ffts = self.fft.plan.description
        return f"{self.shape.columns:,} worlds: {ffts}; up to {depth} segments in registers"

    def load(self, memory: GlobalMemory, samples: NDArray[Any]) -> Job:
        """Write ``samples`` and the tables to global memory, and return the job to run."""
        shape, cores = self.shape, self.cores
        if samples.shape != (shape.segments * shape.size, shape.antennas):
            raise UsageError(f"the input has shape {samples.shape}, but the plan is for {shape}")
        fft_addresses = self.fft.program.allocate(memory, external=[SOURCE])
        source, matrix = memory.alloc(shape.matrix_bytes), memory.alloc(shape.matrix_bytes)
        padding = shape.worlds * shape.segments_per_world * shape.size - len(samples)
        exact = samples.astype(np.float32 if shape.real else np.complex64, copy=False)
        memory.write(source, np.pad(exact, ((0, padding), (0, 0))))
        output = memory.alloc(shape.output_bytes)
        sums = memory.alloc_uncached(self._sums_bytes) if self._sums_bytes else 0
        addresses = BufferAddresses(matrix, output, sums)
        ffts = BoundProgram(self.fft.program, {**fft_addresses, SOURCE: matrix}, range(cores))

        async def program(core: Core) -> None:
            """Run the corner turn, F and X on ``core``, with a barrier after each."""
            if core.id >= cores:
                return
            spm = core.spm_base
            with core.region(PHASES[0]):
                await run_steps(
                    core, self.corner_turn.build_steps(spm, core.id, cores, source, matrix)
                )
                await core.barrier(cores)
            with core.region(PHASES[1]):
                await ffts.run(core, spm)
                await core.barrier(cores)
            with core.region(PHASES[2]):
                await run_steps(core, self.x_engine.build_steps(spm, core.id, cores, addresses))
                await core.barrier(cores)

        return Job(program, cores, output)
