"""The Six-Step FFT in the form of SPLASH-2: three explicit transposes around two sweeps of rows.

Two buffers alternate as the source and the target. Between the transposes their rows are padded
by one cache line, so that a column spreads over the cache's sets and over the banks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import floor_log2, validate_int_range
from godsont.sw.dma.placement import assign_block_distribution
from godsont.sw.dma.schedule import Barrier, Call, Step, run_steps
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.driver.core import Core
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.fft import Job
from godsont.sw.fft.codelets import radix2
from godsont.sw.fft.fitting import check_imem_capacity
from godsont.sw.fft.papers import validate_paper_size
from godsont.sw.fft.papers.cache_only.transpose import list_bands, make_transpose_kernel
from godsont.sw.lang import Kernel

SCHEME = "traditional"


class _Matrix(NamedTuple):
    """``rows`` rows of ``points`` points, which start ``pitch`` points apart."""

    address: int
    rows: int
    points: int
    pitch: int

    def locate(self, row: int, point: int = 0) -> int:
        """Return the address of ``point`` in ``row``."""
        return self.address + POINT_BYTES * (row * self.pitch + point)


class _RowTables(NamedTuple):
    """The addresses of the radix-2 kernels' tables for one row length."""

    swaps: int
    swap_count: int
    roots: int


@dataclass(frozen=True)
class TraditionalPlan:
    """How one size of FFT runs on one chip without its SPMs and DTAs."""

    config: ChipConfig
    size: int
    cores: int
    inverse: bool

    scheme: ClassVar[str] = SCHEME
    kernel: ClassVar[str] = "radix2"
    in_place: ClassVar[bool] = False
    spm_bytes: ClassVar[int] = 0

    @property
    def l2_bytes(self) -> int:
        """The global bytes of both matrix buffers, the twiddle matrix and the row tables."""
        tables = (
            table.nbytes
            for points in set(self._matrix_shape)
            for table in self._compute_tables(points)
        )
        return 2 * self._buffer_bytes + POINT_BYTES * self.size + sum(tables)

    @property
    def kernels(self) -> list[Kernel]:
        """The radix-2 kernels, and one transpose kernel for each band height."""
        shares = (assign_block_distribution(rows, self.cores) for rows in self._matrix_shape)
        heights = {
            bands.height
            for share in chain(*shares)
            for bands in list_bands(share, self._line_points)
        }
        transposes = map(make_transpose_kernel, sorted(heights))
        return [
            radix2.reverse_bit_order,
            radix2.compute_butterflies,
            radix2.apply_twiddles,
            *transposes,
        ]

    def describe(self) -> str:
        """Return a one-line summary of the plan."""
        short, long = self._matrix_shape
        return f"Six-Step, {short} by {long}; {self.kernel} kernel, {self.scheme}"

    def load(self, memory: GlobalMemory, signal: ArrayLike) -> Job:
        """Write ``signal`` and the tables to global memory, and return the job to run."""
        samples = np.asarray(signal, np.complex64)
        if samples.shape != (self.size,):
            raise UsageError(f"the plan is for {self.size} points, not for shape {samples.shape}")
        short, long = self._matrix_shape
        lengths = self._buffer_bytes, self._buffer_bytes, POINT_BYTES * self.size
        first_buffer, second_buffer, twiddles, next_address = accumulate(
            lengths, initial=memory.alloc(self.l2_bytes)
        )
        memory.write(first_buffer, samples)
        memory.write(
            twiddles, radix2.compute_step3_twiddles(short, long, self.inverse).astype(np.complex64)
        )
        tables = {}
        for points in sorted({short, long}):
            swaps, roots = self._compute_tables(points)
            tables[points] = _RowTables(next_address, len(swaps), next_address + swaps.nbytes)
            memory.write(tables[points].swaps, swaps)
            memory.write(tables[points].roots, roots)
            next_address += swaps.nbytes + roots.nbytes

        x = _Matrix(first_buffer, short, long, long)
        first = _Matrix(second_buffer, long, short, short + self._line_points)
        second = _Matrix(first_buffer, short, long, long + self._line_points)
        spectrum = _Matrix(second_buffer, long, short, short)
        factors = _Matrix(twiddles, long, short, short)
        cores = min(self.cores, long)

        def iter_steps(core: int) -> Iterator[Step]:
            """Yield the kernel calls and barriers of the six steps for ``core``."""
            # A core writes only its own rows, so it can transform them with no barrier between.
            yield from self._make_transpose_calls("step 1", x, first, core)
            for row in assign_block_distribution(first.rows, self.cores)[core]:
                yield from _make_row_calls("step 2", first.locate(row), short, tables[short])
                yield Call(
                    "step 3", radix2.apply_twiddles, (first.locate(row), factors.locate(row), short)
                )
            yield Barrier("step 4", cores)
            yield from self._make_transpose_calls("step 4", first, second, core)
            for row in assign_block_distribution(second.rows, self.cores)[core]:
                yield from _make_row_calls("step 5", second.locate(row), long, tables[long])
            yield Barrier("step 6", cores)
            yield from self._make_transpose_calls("step 6", second, spectrum, core)

        async def program(core: Core) -> None:
            """Run the six steps on ``core`` and flush its D-cache, if it takes part."""
            if core.id < cores:
                await run_steps(core, iter_steps(core.id))
                with core.region("step 6"):
                    await core.flush()

        return Job(program, cores, spectrum.address)

    @property
    def _matrix_shape(self) -> tuple[int, int]:
        """The short and the long side of the most nearly square matrix of ``size`` points."""
        short = 1 << floor_log2(self.size) // 2
        return short, self.size // short

    @property
    def _line_points(self) -> int:
        """The number of points in one D-cache line."""
        return self.config.dcache_line_bytes // POINT_BYTES

    @property
    def _buffer_bytes(self) -> int:
        """The size of one matrix buffer, with a D-cache line of padding per row."""
        return POINT_BYTES * (self.size + max(self._matrix_shape) * self._line_points)

    def _compute_tables(self, points: int) -> tuple[NDArray[np.int32], NDArray[np.complex64]]:
        """Return the bit-reversal swaps and the roots for rows of ``points`` points."""
        return radix2.list_reversal_swaps(points), radix2.compute_stage_roots(points, self.inverse)

    def _make_transpose_calls(
        self, step: str, source: _Matrix, target: _Matrix, core: int
    ) -> Iterator[Call]:
        """Yield the calls with which ``core`` fills its rows of ``target`` from ``source``."""
        # Each core begins with the rows of the next one, so that cores read different banks.
        start = (
            assign_block_distribution(source.rows, self.cores)[core].stop
            // self._line_points
            * self._line_points
        )
        for first, height, band_count in list_bands(
            assign_block_distribution(target.rows, self.cores)[core], self._line_points
        ):
            arguments = target.locate(first), target.pitch, source.locate(0, first), source.pitch
            yield Call(
                step, make_transpose_kernel(height), (*arguments, band_count, target.points, start)
            )


def _make_row_calls(step: str, row: int, points: int, tables: _RowTables) -> Iterator[Call]:
    """Yield the calls that transform the row at address ``row`` in place."""
    yield Call(step, radix2.reverse_bit_order, (row, tables.swaps, tables.swap_count))
    yield Call(step, radix2.compute_butterflies, (row, tables.roots, points, 0, floor_log2(points)))


def plan_traditional(
    config: ChipConfig,
    size: int,
    *,
    cores: int | None = None,
    scheme: str | None = None,
    kernel: str | None = None,
    in_place: bool = False,
    inverse: bool = False,
) -> TraditionalPlan:
    """Return the cache-only plan for ``size`` points. The arguments are those of ``plan_fft``."""
    size = validate_paper_size(size, SCHEME)
    if in_place or kernel not in (None, "radix2"):
        option = "`in_place=True`" if in_place else f"`kernel={kernel}`"
        hint = "omit it, or use `scheme=overlap`"
        if not config.spm_bytes:
            hint += " on a chip with a scratchpad, such as paper-16"
        raise UsageError(f"the {SCHEME} scheme does not support {option}; {hint}")
    cores = validate_int_range("cores", config.cores if cores is None else cores, 1, config.cores)
    plan = TraditionalPlan(config, size, cores, bool(inverse))
    job = f"a {SCHEME} FFT of {size} points"
    if error := check_imem_capacity(plan.kernels, config):
        raise UsageError(f"{job} does not fit the core: {error}")
    if plan.l2_bytes > config.l2_bytes:
        raise UsageError(
            f"{job} needs {plan.l2_bytes} bytes of L2, but the chip has {config.l2_bytes}; "
            "raise l2_bytes"
        )
    return plan
