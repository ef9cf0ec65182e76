"""The examples of ``godsont stream``: their data, their checks, and the choice of organisation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError, WrongResultError
from godsont.sim.signals.seeded import seeded_signal
from godsont.sim.stream.processor import StreamProcessor
from godsont.sim.stream.report import StreamReport
from godsont.sim.util.accuracy import check_relative_error
from godsont.sw.stream import (
    Organisation,
    StreamConfig,
    StreamKernel,
    StreamProgram,
    choose,
    examples,
    fft,
    map_kernel,
    organisations,
    tuned_fft,
)

GOALS = {"kernel": "kernel_cycles", "total": "cycles"}
_DEFAULT_SIZES = {"records": 32, "fft": tuned_fft.SIZE, "particles": 256}
_MAX_SIZE = 1 << 17  # The host's accesses are all kept in memory.
_MAX_TRIAL_SIZE = 2048  # Records per candidate run: a few strips, since later ones repeat.
_TIME_STEP = 0.25


class _Job(NamedTuple):
    """A program, and a function that checks its results and returns their relative error."""

    program: StreamProgram
    check: Callable[[StreamReport], float]


class ExampleResult(NamedTuple):
    """An example's report, and the figures that ``godsont stream --json`` prints."""

    report: StreamReport
    figures: dict[str, Any]


@lru_cache(maxsize=2)
def _get_processor(config: StreamConfig) -> StreamProcessor:
    """Return a cached processor for ``config``."""
    return StreamProcessor(config)


@dataclass(frozen=True)
class Example:
    """A built-in example and its options, which are those of ``godsont stream``.

    ``organisation`` is ``INPUTS/OUTPUTS``, ``best`` or, for the FFT, ``tuned``.
    """

    name: str
    organisation: str | None = None
    size: int | None = None
    segments: int = 1
    pipeline: bool = True
    compress: bool = False
    memory: bool = False
    goal: str = "kernel"

    def run(self, config: StreamConfig) -> ExampleResult:
        """Simulate the example and return its report and figures.

        Raises:
            UsageError: The options are invalid, or the example does not fit ``config``.
            WrongResultError: The output differs from NumPy's.
        """
        organisation = self._select_organisation(config)
        job = self._build_job(config, organisation)
        report = _get_processor(config).run(job.program)
        figures = {
            "example": self.name,
            "size": self._size,
            "organisation": organisation.describe(self._kernel) if organisation else "tuned",
            "rel_error": job.check(report),
            **report.figures(),
        }
        if self.name == "fft":
            _, *tables, _ = job.program.regions
            figures["twiddle_elements"] = sum(map(len, tables))
        return ExampleResult(report, figures)

    @property
    def _size(self) -> int:
        """The value of ``size``, or the example's default size if that is None."""
        return _DEFAULT_SIZES[self.name] if self.size is None else self.size

    @property
    def _kernel(self) -> StreamKernel:
        """The stream kernel that the example runs."""
        stage = fft.compressed_stage if self.compress else fft.stage
        return {"records": examples.combine, "particles": examples.drift, "fft": stage}[self.name]

    def _select_organisation(self, config: StreamConfig) -> Organisation | None:
        """Validate the options and return the organisation to run, or None for the tuned FFT."""
        is_fft = self.name == "fft"
        can_tune = is_fft and self._size == tuned_fft.SIZE and self.pipeline and not self.compress
        text = self.organisation or ("tuned" if can_tune else "best")
        if not 1 <= self._size <= _MAX_SIZE:
            raise UsageError(f"`size` is {self._size}; use 1 to {_MAX_SIZE:,}")
        if self.compress and not is_fft:
            raise UsageError("only the fft example has twiddles to compress")
        if counts := re.fullmatch(r"(\d+)/(\d+)", text):
            if self.segments < 1:
                raise UsageError(f"`segments` is {self.segments}; it must be at least 1")
            organisation = Organisation.from_stream_counts(
                self._kernel, int(counts[1]), int(counts[2]), self.segments
            )
            return organisation._replace(pipeline=self.pipeline)
        if self.segments != 1:
            raise UsageError("`segments` needs an `organisation` with counts, such as 4/2")
        if text == "best":
            trial = self if is_fft else replace(self, size=min(self._size, _MAX_TRIAL_SIZE))

            def measure_cycles(candidate: Organisation) -> int:
                """Simulate ``trial`` in ``candidate``; return the cycles that ``goal`` names."""
                program = trial._build_job(config, candidate).program
                return int(getattr(_get_processor(config).run(program), GOALS[self.goal]))

            candidates = organisations(self._kernel)
            return choose(
                [entry for entry in candidates if self.pipeline or not entry.pipeline],
                measure_cycles,
            )
        if text != "tuned" or not is_fft:
            tuned = ", tuned" if is_fft else ""
            raise UsageError(f"`organisation` is {text!r}; use best{tuned} or counts like 6/2")
        if not can_tune:
            raise UsageError(
                f"the tuned FFT has {tuned_fft.SIZE:,} points, pipelining and no compression; "
                "use the organisation 3/1, 6/2 or best"
            )
        return None

    def _build_job(self, config: StreamConfig, organisation: Organisation | None) -> _Job:
        """Return the example's program in ``organisation``, with its result check."""
        program = StreamProgram(config)
        builders = {
            "records": self._add_records,
            "particles": self._add_particles,
            "fft": self._add_fft,
        }
        return _Job(program, builders[self.name](program, organisation))

    def _map_kernel(
        self, program: StreamProgram, organisation: Organisation | None, *arguments: Any
    ) -> Any:
        """Map the example's kernel over ``arguments``, and return the output regions."""
        on_host = not self.memory
        return map_kernel(
            program, self._kernel, *arguments, organisation=organisation, on_host=on_host
        )

    def _add_records(self, program: StreamProgram, organisation: Organisation | None) -> Any:
        """Add the paper's example 1 to ``program``, and return its result check."""
        rng = np.random.default_rng(0)
        first, second, expected = np.zeros((3, self._size), examples.COM)
        for records in first, second:
            for name in (*examples.SUMS, "d1"):
                records[name] = rng.integers(-(1 << 31), 1 << 31, self._size)
            for name in examples.PRODUCTS:
                records[name] = rng.normal(size=self._size)
        for names, operation in (
            (examples.SUMS, np.add),
            (examples.PRODUCTS, np.multiply),
            (("d1",), np.subtract),
        ):
            for name in names:
                expected[name] = operation(first[name], second[name])
        (out,) = self._map_kernel(program, organisation, first, second)
        return lambda report: _check_exact((report[out], expected))

    def _add_particles(self, program: StreamProgram, organisation: Organisation | None) -> Any:
        """Add one particle update to ``program``, and return its result check."""
        words = np.random.default_rng(0).normal(size=6 * self._size).astype(np.float32)
        before = words.view(examples.PARTICLE)
        after, probes = before.copy(), np.zeros(self._size, examples.PROBE)
        after["position"] += np.float32(_TIME_STEP) * before["velocity"]
        (x, y, z), (u, v, w) = after["position"].T, after["velocity"].T
        probes["distance"] = np.sqrt(x * x + y * y + z * z)
        probes["approach"] = (x * u + y * v + z * w) / probes["distance"]
        moved, probed = self._map_kernel(program, organisation, before, _TIME_STEP)
        return lambda report: _check_exact((report[moved], after), (report[probed], probes))

    def _add_fft(self, program: StreamProgram, organisation: Organisation | None) -> Any:
        """Add the FFT of a seeded signal to ``program``, and return its result check."""
        samples, on_host = seeded_signal(self._size), not self.memory
        expected = np.fft.fft(samples.astype(np.complex128))
        if organisation:
            options = {"compressed": self.compress, "on_host": on_host}
            spectrum = fft.add_radix2_fft(program, samples, organisation, **options)
            expected = expected[fft.compute_bit_reversal(self._size)]
        else:
            spectrum = tuned_fft.add_tuned_fft(program, samples, on_host=on_host)
        return lambda report: check_relative_error(report[spectrum], expected)


def _check_exact(*pairs: tuple[NDArray[Any], NDArray[Any]]) -> float:
    """Raise ``WrongResultError`` unless each (actual, expected) pair is equal; return error 0."""
    for actual, expected in pairs:
        if len(mismatches := np.flatnonzero(actual != expected)):
            raise WrongResultError(
                f"{len(mismatches):,} records are wrong; record {mismatches[0]} is "
                f"{actual[mismatches[0]]}, not {expected[mismatches[0]]}"
            )
    return 0.0
