"""The FFT that every simulator runs, and the record of one run."""

import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.errors import WrongResultError
from godsont.sim.api.schemes import plan_transform
from godsont.sim.chip import Chip
from godsont.sim.runtime.host_memory import HostMemory
from godsont.sim.signals import seeded_signal
from godsont.sw.fft import Job

TINY_SIZE = 1024
_LINE_PREFIX = "timing: "


class Timing(NamedTuple):
    """The cycle count, output digest and duration of one simulation."""

    cycles: int
    output_digest: str
    seconds: float
    python_seconds: float = 0.0

    @classmethod
    def from_run(cls, cycles: int, output: NDArray[Any], *seconds: float) -> Timing:
        """Return the timing of a run of ``cycles``, with the SHA-256 digest of ``output``."""
        return cls(cycles, hashlib.sha256(output.tobytes()).hexdigest(), *seconds)

    @classmethod
    def from_log(cls, log: str) -> Timing:
        """Parse the line that another process printed with :meth:`format_line`."""
        return cls(*json.loads(log.rpartition(_LINE_PREFIX)[2].partition("\n")[0]))

    def format_line(self) -> str:
        """Return this timing as a log line that :meth:``from_log`` can parse."""
        return _LINE_PREFIX + json.dumps(self)

    @property
    def cycles_per_second(self) -> float:
        """The simulation speed: ``cycles`` divided by ``seconds``."""
        return self.cycles / self.seconds

    def check_against(self, expected: Timing, name: str) -> Timing:
        """Return this timing, from the simulator ``name``, if its cycles and output match."""
        if self[:2] != expected[:2]:
            bits = "the same" if self.output_digest == expected.output_digest else "other"
            raise WrongResultError(
                f"{name} disagrees with the engine: {self.cycles:,} cycles against "
                f"{expected.cycles:,}, and {bits} bits"
            )
        return self


def load_fft(memory: HostMemory, size: int, cores: int | None = None) -> Job:
    """Plan an FFT of ``size`` points, and write its seeded input to ``memory``."""
    plan = plan_transform(memory.config, size, cores=cores or memory.config.cores)
    job: Job = plan.load(memory, seeded_signal(size))
    return job


def time_fft(chip: Chip, size: int, cores: int | None = None) -> Timing:
    """Return the wall time of the FFT's simulation loop, Python's part of it included."""
    job = load_fft(chip, size, cores)
    report = chip.run(job.program, job.cores)
    output = chip.read(job.output, np.complex64, size)
    seconds = report.wall_seconds
    return Timing.from_run(report.cycles, output, seconds, seconds - report.engine_seconds)
