"""A batch of FFTs in the ordinary order, as parallel worlds, or as partial parallel worlds.

All data goes through the uncached window, and through a double buffer of
CMmin = 2 P Nio elements in each SPM. A step gets Nio = 2 runs of P adjacent elements, does P
butterflies and puts the runs back. The methods differ in what a run holds:

- ordinary: one element;
- full: the same element of P FFTs, which a transposition has interleaved in a second buffer;
- partial: P neighbours in one FFT. The last log2 P + 1 stages then stay within the double buffer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import floor_log2, validate_int_range, validate_power_of_two
from godsont.sw.dma.schedule import Call, SpmBuffer, Step, TransferSchedule, run_steps
from godsont.sw.dma.view import POINT_BYTES, make_strided_transfer
from godsont.sw.driver.core import Core
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.fft import Job
from godsont.sw.fft.codelets.radix2 import compute_bit_reversal
from godsont.sw.fft.fitting import validate_core_footprint, validate_memory
from godsont.sw.fft.papers.parallel_worlds.kernels import (
    compute_block_roots,
    make_stage_kernel,
    make_transpose_kernel,
)
from godsont.sw.lang import Kernel

METHODS = ORDINARY, FULL, PARTIAL = ("ordinary", "full", "partial")
OPERANDS = 2
"""The paper's Nio: the width of a radix-2 butterfly."""
TRANSPOSE, BUTTERFLIES = "transpose", "butterflies"
_HALVES = 2
_MAX_SIZE = 1 << 20
_MIN_STEPS_PER_CORE = 8
"""The partial method takes short FFTs together, until a stage has this many steps for each core."""


class Runs(NamedTuple):
    """Runs of P elements at ``address`` and ``span`` elements on, in a ``block`` of their stage."""

    address: int
    span: int
    block: int


@dataclass(frozen=True)
class WorldsPlan:
    """``count`` FFTs of ``size`` points, in runs of ``worlds`` elements: the paper's P."""

    config: ChipConfig
    cores: int
    method: str
    size: int
    count: int
    worlds: int

    @property
    def buffer_bytes(self) -> int:
        """CMmin."""
        return POINT_BYTES * _HALVES * self.worlds * OPERANDS

    @property
    def data_bytes(self) -> int:
        """The size of all ``count`` signals of ``size`` points."""
        return POINT_BYTES * self.size * self.count

    @property
    def extra_bytes(self) -> int:
        """The DRAM that the method needs beside the signals."""
        return self.data_bytes if self.method == FULL else 0

    @cached_property
    def _fine_entry_count(self) -> int:
        """The entries of the finer table of roots. A kernel call uses one coarse entry."""
        inside = self.worlds if self.method == PARTIAL else 1
        return max(1 << floor_log2(self.size) // 2, inside)

    @cached_property
    def _table(self) -> NDArray[np.complex64]:
        """The table of roots of unity: the fine entries, then the coarse ones."""
        roots = compute_block_roots(self.size)
        return np.concatenate([roots[: self._fine_entry_count], roots[:: self._fine_entry_count]])

    @property
    def spm_bytes(self) -> int:
        """The SPM bytes per core: the buffer and the table of roots."""
        return self.buffer_bytes + self._table.nbytes

    @property
    def _tile(self) -> tuple[int, int]:
        """The FFT count and point count of a tile that fills half the buffer.

        It is nearly square: one side is the block length of the gets, the other that of the puts.
        """
        points = min(1 << (floor_log2(self.worlds) + 1) // 2, self.size)
        return self.worlds * OPERANDS // max(points, OPERANDS), max(points, OPERANDS)

    def _list_inner_stages(self, span: int) -> list[tuple[int, Kernel]]:
        """Return the block count and the kernel of each stage that one step executes."""
        stages = 1
        if self.method == PARTIAL and span == self.worlds:
            stages += floor_log2(self.worlds)
        return [(1 << n, make_stage_kernel(1 << n, self.worlds >> n)) for n in range(stages)]

    @property
    def kernels(self) -> list[Kernel]:
        """The stage kernels, and the transpose kernel if ``method`` is ``FULL``."""
        stages = [kernel for _, kernel in self._list_inner_stages(self.worlds)]
        return [*stages, make_transpose_kernel(*self._tile)] if self.method == FULL else stages

    def load(self, memory: GlobalMemory, signals: ArrayLike) -> Job:
        """Write ``signals``, a row for each FFT, to DRAM, and return the job to run."""
        samples = np.asarray(signals, np.complex64)
        if samples.shape != (self.count, self.size):
            raise UsageError(
                f"the signals have shape {samples.shape}, but the plan is for {self.count} FFTs "
                f"of {self.size} points"
            )
        table, source = memory.alloc(self._table.nbytes), memory.alloc_uncached(samples.nbytes)
        memory.write(table, self._table)
        memory.write(source, samples)
        data = memory.alloc_uncached(self.extra_bytes) if self.method == FULL else source

        async def program(core: Core) -> None:
            """Load the roots, transpose for method ``FULL``, and run the passes on ``core``."""
            if core.id >= self.cores:
                return
            buffer, roots = core.alloc(self.buffer_bytes), core.alloc(self._table.nbytes)
            await core.copy(dst=roots, src=table, nbytes=self._table.nbytes)
            if self.method == FULL:
                with core.region(TRANSPOSE):
                    await self._transpose(core, buffer, source, data)
                    await core.barrier(self.cores)
            with core.region(BUTTERFLIES):
                for steps in self._iter_passes(data, core.id):
                    await run_steps(core, self._build_steps(buffer, roots, steps))
                    await core.dta_wait()
                    await core.barrier(self.cores)

        return Job(program, self.cores, data)

    def spectra(self, output: NDArray[np.complex64]) -> NDArray[np.complex64]:
        """Return a row for each FFT in natural order, from the job's ``count * size`` elements.

        Those are bit-reversed in every method, and the full method leaves them interleaved.
        """
        if self.method == FULL:
            output = output.reshape(-1, self.size, self.worlds).swapaxes(1, 2)
        return output.reshape(self.count, self.size)[:, compute_bit_reversal(self.size)]

    def _iter_passes(self, data: int, core: int) -> Iterator[list[Runs]]:
        """Yield the steps of ``core`` in each pass. Adjacent cores take adjacent runs."""
        length = self.size * (self.worlds if self.method == FULL else 1)
        arrays, steps = self.size * self.count // length, length // (OPERANDS * self.worlds)
        batch_size = (
            1 if self.method == ORDINARY else max(_MIN_STEPS_PER_CORE * self.cores // steps, 1)
        )
        for first in range(0, arrays, batch_size):
            local_steps = range(first * steps, min(first + batch_size, arrays) * steps)[
                core :: self.cores
            ]
            for span in (length >> n for n in range(1, floor_log2(2 * steps) + 1)):
                positions = (divmod(step_index * self.worlds, span) for step_index in local_steps)
                yield [
                    Runs(
                        data + POINT_BYTES * (2 * span * block + offset),
                        span,
                        block % (length // (2 * span)),
                    )
                    for block, offset in positions
                ]

    def _build_steps(self, buffer: int, roots: int, steps: list[Runs]) -> Iterator[Step]:
        """Return the transfers and calls that take ``steps`` through the double ``buffer``."""
        schedule = TransferSchedule()
        halves = [SpmBuffer(buffer + n * self.buffer_bytes // _HALVES) for n in range(_HALVES)]
        for half, runs in zip(cycle(halves), steps):
            calls = []
            for blocks, kernel in self._list_inner_stages(runs.span):
                coarse, fine = divmod(runs.block * blocks, self._fine_entry_count)
                factors = (roots + POINT_BYTES * n for n in (self._fine_entry_count + coarse, fine))
                calls.append(Call("stage", kernel, (half.address, *factors)))
            sizes = POINT_BYTES * runs.span, POINT_BYTES * self.worlds, OPERANDS
            load = make_strided_transfer(half.address, runs.address, *sizes, put=False)
            schedule.add_task(half, [load], calls, [load._replace(put=True)])
        return schedule.iter_steps(overlap=True)

    async def _transpose(self, core: Core, buffer: int, source: int, target: int) -> None:
        """Interleave the FFTs at ``source`` into ``target``, a tile in each half of ``buffer``."""
        (height, width), transposed = self._tile, buffer + self.buffer_bytes // _HALVES
        tile_columns, tile_rows = self.size // width, self.worlds // height
        for tile in range(self.count // height * tile_columns)[core.id :: self.cores]:
            batch, within = divmod(tile, tile_columns * tile_rows)
            world, point = height * (within % tile_rows), width * (within // tile_rows)
            corner = POINT_BYTES * batch * self.worlds * self.size
            await core.copy(
                dst=buffer,
                src=source + corner + POINT_BYTES * (world * self.size + point),
                nbytes=POINT_BYTES * width,
                blocks=height,
                src_stride=POINT_BYTES * self.size,
            )
            await core.call(make_transpose_kernel(height, width), transposed, buffer)
            await core.copy(
                dst=target + corner + POINT_BYTES * (point * self.worlds + world),
                src=transposed,
                nbytes=POINT_BYTES * height,
                blocks=width,
                dst_stride=POINT_BYTES * self.worlds,
                wait=False,
            )
        await core.dta_wait()


def plan_worlds(
    config: ChipConfig, method: str, size: int, count: int, worlds: int, *, cores: int
) -> WorldsPlan:
    """Return the plan for ``count`` FFTs of ``size`` points. The ordinary order has one world."""
    if method not in METHODS:
        raise UsageError(f"method is {method!r}; choose from {', '.join(METHODS)}")
    size = validate_power_of_two("the size", size, 2 * OPERANDS, _MAX_SIZE)
    count = validate_int_range("the number of FFTs", count, 1, 1 << 31)
    max_worlds = {ORDINARY: 1, FULL: count, PARTIAL: size // OPERANDS}[method]
    worlds = validate_power_of_two(f"P of the {method} method", worlds, 1, max_worlds)
    if method == FULL and count % worlds:
        raise UsageError(f"{count} FFTs do not split into sets of P = {worlds}; use a multiple")
    cores = validate_int_range("cores", cores, 1, config.cores)
    job = f"the {method} method with P = {worlds}"
    plan = WorldsPlan(config, cores, method, size, count, worlds)
    validate_core_footprint(config, plan, job)
    validate_memory(
        config, plan.data_bytes + plan.extra_bytes + plan.spm_bytes, job, "use fewer FFTs"
    )
    return plan
