"""The planner's entry points, which return the cheapest plan that fits the chip."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import ceil_div, validate_int_range
from godsont.sw.dma.program import BoundProgram, SegmentProgram, merge_buffers
from godsont.sw.driver.core import Core, Program
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.fft.codelets.passes import CodeStyle
from godsont.sw.fft.factorization import list_radices
from godsont.sw.fft.fitting import (
    check_imem_capacity,
    fits_memory,
    make_spm_error,
    validate_memory,
)
from godsont.sw.fft.plan import Plan, Planner
from godsont.sw.fft.problem import SOURCE, DftProblem, Kind, make_problem
from godsont.sw.fft.solvers import SOLVERS
from godsont.sw.lang import Kernel

SCHEMES = ("overlap", "serial")
KERNELS = ("tuned", "radix2")
_CORES_PER_TABLE_COPY = 4
_CODE_SIZE_MARGIN = 1.1
"""A plan whose estimated code is this much too long is not compiled."""
_STYLES = (
    (True, True, 20),
    (True, False, 16),
    (False, False, 16),
    (False, False, 8),
    (False, False, 4),
)
"""Pipelining, column pairing and the largest composite radix, from fastest to shortest code."""


class Job(NamedTuple):
    """Run ``program`` on the first ``cores`` cores; the result is then at ``output``."""

    program: Program
    cores: int
    output: int


class Options(NamedTuple):
    """What restricts the search. None allows all that the chip has, or any choice."""

    cores: int | None = None
    scheme: str | None = None
    kernel: str | None = None
    in_place: bool = False
    spm_bytes: int | None = None
    l2_bytes: int | None = None
    imem_bundles: int | None = None

    def validate(self, config: ChipConfig) -> Options:
        """Return the options with every limit filled in, or raise ``UsageError``."""
        for name, known in (("scheme", SCHEMES), ("kernel", KERNELS)):
            if (choice := getattr(self, name)) is not None and choice not in known:
                raise UsageError(
                    f"`{name}` is {choice!r}; for this transform, choose from {', '.join(known)}"
                )
        limits: dict[str, Any] = {}
        for name in ("cores", "spm_bytes", "l2_bytes", "imem_bundles"):
            value, maximum = getattr(self, name), getattr(config, name)
            minimum = 1 if name == "cores" else 0
            limits[name] = validate_int_range(
                name, maximum if value is None else value, minimum, maximum
            )
        return self._replace(in_place=bool(self.in_place), **limits)


@dataclass(frozen=True)
class FftProgram:
    """A plan that fits its chip, for a problem whose result is in ``problem.destination``."""

    problem: DftProblem
    program: SegmentProgram
    plan: Plan
    cores: int
    """The cores that were offered. The program may leave some idle."""
    kernel: str

    @property
    def config(self) -> ChipConfig:
        """The configuration of the chip that the program was planned for."""
        return self.program.config

    @property
    def scheme(self) -> str:
        """The transfer scheme: "overlap" if transfers overlap computation, else "serial"."""
        return "overlap" if self.program.overlap else "serial"

    @property
    def spm_bytes(self) -> int:
        """The SPM bytes that the program needs on each core."""
        return self.program.spm_bytes

    @property
    def l2_bytes(self) -> int:
        """The footprint in global memory."""
        return self.program.memory_bytes

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels that the program calls, sorted by name."""
        return sorted(self.program.kernels, key=lambda kernel: kernel.name)

    def describe(self) -> str:
        """Return a one-line summary of the plan."""
        return f"{self.plan.description}; {self.kernel} kernel, {self.scheme}"

    def load(self, memory: GlobalMemory, signal: ArrayLike, **inputs: ArrayLike) -> Job:
        """Write ``signal``, other named ``inputs`` and the tables, and return the job to run."""
        samples = np.asarray(signal, np.float32 if self.problem.kind is Kind.R2C else np.complex64)
        if samples.nbytes != (expected := self.problem.source.buffer.nbytes):
            raise UsageError(
                f"the signal has shape {samples.shape}, but the plan is for "
                f"{expected // samples.itemsize} samples"
            )
        addresses = self.program.allocate(memory)
        for name, values in {SOURCE: samples, **inputs}.items():
            memory.write(addresses[name], values)
        workers = range(self.program.worker_count)
        bound = BoundProgram(self.program, addresses, workers)

        async def program(core: Core) -> None:
            """Run the bound program on ``core``, if it is one of the workers."""
            if core.id in workers:
                await bound.run(core, core.spm_base)

        return Job(program, len(workers), addresses[self.problem.destination.buffer.name])


type Search = Callable[[Planner], Iterable[Plan]]
"""Returns the candidate plans of one planner."""


def plan_fft(
    config: ChipConfig,
    size: int,
    *,
    cores: int | None = None,
    scheme: str | None = None,
    kernel: str | None = None,
    in_place: bool = False,
    inverse: bool = False,
) -> FftProgram:
    """Return the plan for one complex transform, whose spectrum replaces its signal.

    Args:
        config: The chip.
        size: The number of points.
        cores: The most cores to use; by default all.
        scheme: ``"overlap"``, the default, or ``"serial"``, which waits for every transfer.
        kernel: ``"tuned"`` or ``"radix2"``; by default the first that fits.
        in_place: Use no scratch buffer in global memory.
        inverse: Plan the inverse transform, scaled by ``1 / size``.

    Raises:
        UsageError: An argument is invalid, or no plan fits the chip.
    """
    problem = make_problem([validate_int_range("size", size, 1)], inverse=bool(inverse))
    return plan_problem(config, problem, Options(cores, scheme, kernel, in_place))


def plan_problem(config: ChipConfig, problem: DftProblem, options: Options) -> FftProgram:
    """Return the cheapest plan for ``problem`` that fits, or raise ``UsageError``."""
    return _plan_validated_problem(config, problem, options.validate(config))


@lru_cache(maxsize=64)
def _plan_validated_problem(
    config: ChipConfig, problem: DftProblem, options: Options
) -> FftProgram:
    """Memoize the search, by options that are known to be hashable."""
    return choose_program(config, problem, options, lambda planner: planner.solve(problem))


def iter_programs(
    config: ChipConfig, problem: DftProblem, options: Options, search: Search
) -> Iterator[FftProgram]:
    """Yield the candidates that fit the SPM, cheapest first, in each code style in turn."""
    cores, spm_bytes, l2_bytes = options.cores, options.spm_bytes, options.l2_bytes
    assert cores and spm_bytes is not None and l2_bytes is not None
    styles: list[tuple[CodeStyle | None, int]] = []
    if options.kernel != "radix2":
        machine = config.fp_registers, config.fp_latency
        styles += [
            (CodeStyle(*machine, pipeline, pairs), radix) for pipeline, pairs, radix in _STYLES
        ]
    if options.kernel != "tuned":
        styles.append((None, 2))
    overlap = options.scheme != "serial"
    for style, max_radix in styles:
        resources = cores, spm_bytes, l2_bytes
        radices = list_radices(config.fp_registers, max_radix) if style else (2,)
        planner = Planner(SOLVERS, config, *resources, overlap, options.in_place, style, radices)
        for plan in sorted(search(planner), key=lambda plan: plan.estimated_cycles):
            program = SegmentProgram(config, plan.segments, overlap)
            if style:
                copy_count = min(
                    config.l2_banks, ceil_div(program.worker_count, _CORES_PER_TABLE_COPY)
                )
                replicated = replace(program, table_copy_count=copy_count)
                if replicated.memory_bytes <= l2_bytes or program.memory_bytes > l2_bytes:
                    program = replicated
            yield FftProgram(problem, program, plan, cores, "tuned" if style else "radix2")


def choose_program(
    config: ChipConfig, problem: DftProblem, options: Options, search: Search
) -> FftProgram:
    """Return the first candidate of ``search`` that fits global memory and instruction memory.

    Raises:
        UsageError: None fits. The message names the resource that is short.
    """
    job = f"an FFT of {' x '.join(f'{length:,}' for length in problem.shape)} points"
    buffers = merge_buffers([problem.source.buffer, problem.destination.buffer])
    validate_memory(config, sum(buffer.nbytes for buffer in buffers), job, "use a smaller size")
    capacity, too_large, too_long = options.imem_bundles or 0, [], list[tuple[float, FftProgram]]()
    for candidate in iter_programs(config, problem, options, search):
        code_size = candidate.program.estimated_code_size
        if not fits_memory(config, candidate.l2_bytes):
            too_large.append(candidate.l2_bytes)
            if not too_long and len(too_large) > len(SOLVERS):
                break  # Shorter code does not need less memory.
        elif code_size <= _CODE_SIZE_MARGIN * capacity and not check_imem_capacity(
            candidate.kernels, config, capacity
        ):
            return candidate
        else:
            too_long.append((code_size, candidate))
    if too_long:
        _, shortest = min(too_long, key=lambda entry: entry[0])
        if error := check_imem_capacity(shortest.kernels, config, capacity):
            raise UsageError(f"{job} does not fit the core: {error}")
        return shortest
    if too_large:
        validate_memory(config, min(too_large), job, "use a smaller size")
    if options.in_place and options.spm_bytes:
        raise UsageError(
            f"{job} cannot run in place with `cores={options.cores}`: L2 and the SPMs must each "
            "hold the whole signal, in two phases; omit `in_place=True`, or use more `cores`"
        )
    raise make_spm_error(job, None, options.spm_bytes or 0)
