"""A binary-exchange FFT: exchange rounds, then each core's own transform.

Core ``p`` starts with the p-th run of the signal. After the rounds it multiplies its points by
twiddles and transforms them, which gives every P-th frequency from ``reverse_bits(p)`` on.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from godsont.errors import UsageError
from godsont.hdl.address_map import PACKET_BYTES
from godsont.hdl.config import ChipConfig
from godsont.integers import align_up
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.driver.core import Core
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.fft import Job
from godsont.sw.fft.codelets.local import INPUT, LocalBuffers
from godsont.sw.fft.codelets.radix2 import Radix2Fft, compute_step3_twiddles
from godsont.sw.fft.codelets.stockham import StockhamFft
from godsont.sw.fft.papers.binary_exchange.rounds import Rounds, compute_half_butterflies
from godsont.sw.lang import Kernel

TRANSFORM = "exchange and compute"
"""The region from the signal's being in the SPMs to the spectrum's being there."""


class _TableCopy(NamedTuple):
    """A table's addresses in the SPM and in global memory."""

    dst: int
    src: int
    nbytes: int


@dataclass(frozen=True)
class Plan:
    """How one size runs on one chip. The spectrum replaces the signal.

    With ``overlay_tables``, the twiddles and a radix-2 kernel's table use the buffer that the last
    round frees, and so are fetched in the middle of the transform.
    """

    scheme: ClassVar[str] = "binary-exchange"
    in_place: ClassVar[bool] = True

    config: ChipConfig
    cores: int
    kernel: str
    local: StockhamFft | Radix2Fft
    overlay_tables: bool

    @property
    def size(self) -> int:
        """The number of points of the whole transform."""
        return self.cores * self._rounds.points

    @cached_property
    def _rounds(self) -> Rounds:
        """The exchange rounds for ``cores`` and the length of the local FFT."""
        return Rounds(self.cores, self.local.source.points, self.local.inverse)

    @property
    def _share_bytes(self) -> int:
        """The bytes of one core's share of the points."""
        return POINT_BYTES * self._rounds.points

    @property
    def _table_bytes(self) -> int:
        """The size of the local FFT's table in whole packets, or 0 if it has none."""
        return align_up(self.local.table.nbytes, PACKET_BYTES) if self.local.table else 0

    @property
    def _twiddle_bytes(self) -> int:
        """The size of one core's input factors for the local FFT."""
        return self.local.operand_layouts[INPUT].nbytes

    @cached_property
    def _offsets(self) -> tuple[int, int, int, int]:
        """The SPM offsets of the data, the spare buffer, the table and the twiddles."""
        data = self._rounds.get_buffer_offset(self._rounds.count)
        spare = data + self._share_bytes
        end = spare + (self._share_bytes if self.cores > 1 else self.local.work_bytes)
        if not self.overlay_tables:
            return (data, spare, end, end + self._table_bytes)
        return (data, spare, end if self.local.work_bytes else spare, spare)

    @property
    def spm_bytes(self) -> int:
        """The SPM bytes per core, up to the end of the last buffer."""
        _, spare, table, twiddles = self._offsets
        ends = spare + self._share_bytes, table + self._table_bytes, twiddles + self._twiddle_bytes
        return max(ends)

    @property
    def l2_bytes(self) -> int:
        """The global bytes of all cores' points and twiddles, and of the shared table."""
        return self.cores * (self._share_bytes + self._twiddle_bytes) + self._table_bytes

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels of the local FFT and of any exchange rounds, sorted by name."""
        kernels = {*self.local.kernels} | ({compute_half_butterflies} if self.cores > 1 else set())
        return sorted(kernels, key=lambda kernel: kernel.name)

    def describe(self) -> str:
        """Return a one-line summary of the plan."""
        rounds = "1 round" if self._rounds.count == 1 else f"{self._rounds.count} rounds"
        return f"binary exchange, {rounds}, then {self.local} on each core; {self.kernel} kernel"

    def load(self, memory: GlobalMemory, signal: ArrayLike) -> Job:
        """Write ``signal`` and the tables to global memory, and return the job to run."""
        samples = np.asarray(signal, np.complex64)
        if samples.shape != (self.size,):
            raise UsageError(f"the plan is for {self.size} points, not the shape {samples.shape}")
        start = memory.alloc(self.l2_bytes)
        twiddles = start + samples.nbytes
        table = twiddles + self.cores * self._twiddle_bytes
        memory.write(start, samples)
        if self._twiddle_bytes:
            factors = compute_step3_twiddles(self._rounds.points, self.cores, self.local.inverse)
            memory.write(twiddles, self.local.arrange_factors(INPUT, factors).astype(np.complex64))
        if self.local.table and self.local.table.compute:
            memory.write(table, self.local.table.compute())

        async def program(core: Core) -> None:
            """Run the transform on ``core``, if it is one of the plan's cores."""
            if core.id < self.cores:
                await self._run(core, start, twiddles, table)

        return Job(program, self.cores, start)

    async def _run(self, core: Core, signal: int, twiddles: int, table: int) -> None:
        """Load one core's points, run the exchange rounds and the local FFT, and store them."""
        rounds, frequency = self._rounds, self._rounds.reverse_bits(core.id)
        *starts, twiddle_buffer = (core.spm_base + offset for offset in self._offsets)
        buffers = LocalBuffers._make((*starts, (twiddle_buffer, 0)))
        local_twiddles = twiddles + frequency * self._twiddle_bytes
        tables = {
            "twiddles": _TableCopy(twiddle_buffer, local_twiddles, self._twiddle_bytes),
            "table": _TableCopy(buffers.table, table, self._table_bytes),
        }

        async def fetch(name: str) -> None:
            """Copy the table ``name`` into the SPM, unless it is empty or already copied."""
            if (table_copy := tables.pop(name, None)) and table_copy.nbytes:
                await core.copy(dst=table_copy.dst, src=table_copy.src, nbytes=table_copy.nbytes)

        with core.region("load"):
            first, share = core.spm_base + rounds.get_buffer_offset(0), self._share_bytes
            await core.copy(dst=first, src=signal + core.id * share, nbytes=share, wait=False)
            await rounds.clear_flags(core)
            for name, table_copy in list(tables.items()):
                if not (self.overlay_tables and table_copy.dst == buffers.work):
                    await fetch(name)
            await core.dta_wait()
            await core.barrier(self.cores)
        with core.region(TRANSFORM):
            await rounds.run(core)
            with core.region("local FFT"):
                for call in self.local.list_calls(buffers, range(1), True, True, 0):
                    await fetch("twiddles")
                    if call.uses_table:
                        await fetch("table")
                    await core.call(call.kernel, *call.arguments)
        with core.region("store"):
            await core.copy(
                dst=signal + POINT_BYTES * frequency,
                dst_stride=POINT_BYTES * self.cores,
                src=buffers.data,
                nbytes=POINT_BYTES,
                blocks=rounds.points,
            )
