"""The X part: each core sums the products of all antennas at its own frequencies.

Two real segments x and y went through the FFT as Z = X + iY. They need not be separated, because
X_i conj(X_j) + Y_i conj(Y_j) at k is the mean of Z_i conj(Z_j) at k and its conjugate at -k.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, cycle
from typing import NamedTuple

from godsont.sw.correlator.kernels import clear, make_accumulate_kernel, make_finish_kernel
from godsont.sw.correlator.shape import Shape
from godsont.sw.dma.schedule import Call, SpmBuffer, Step, TransferSchedule
from godsont.sw.dma.view import POINT_BYTES, make_strided_transfer
from godsont.sw.driver.transfer import Transfer
from godsont.sw.lang import Kernel

_BUFFER_COUNT = 2
_REGION = "X"


class Tile(NamedTuple):
    """The baselines between two runs of antennas, at one channel."""

    channel: int
    rows: range
    columns: range

    @property
    def counts(self) -> tuple[int, int, int]:
        """The kernels' ``rows``, ``columns`` and ``triangle``."""
        return len(self.rows), len(self.columns), int(self.rows == self.columns)


class BufferAddresses(NamedTuple):
    """Addresses in global memory."""

    matrix: int
    """The spectra of the worlds, with a row for each frequency."""
    output: int
    sums: int
    """A tile of long-term sums for each core, if they are not kept in the SPM."""


@dataclass(frozen=True)
class XEngine:
    """Tiles of up to ``side`` antennas a side, whose worlds arrive ``chunk`` at a time."""

    shape: Shape
    side: int
    chunk: int
    short_term: int | None = None
    """Keep the long-term sums in DRAM, as the paper does, and visit them after so many worlds."""

    @cached_property
    def _pairs(self) -> list[tuple[range, range]]:
        """The unordered pairs of ranges of up to ``side`` antennas, one pair per tile."""
        antennas = range(self.shape.antennas)
        runs = [antennas[first : first + self.side] for first in antennas[:: self.side]]
        return list(combinations_with_replacement(runs, 2))

    @property
    def tile_bytes(self) -> int:
        """The bytes in one tile of ``side`` by ``side`` complex sums."""
        return POINT_BYTES * self.side**2

    @property
    def _spm_sizes(self) -> list[int]:
        """The sums, the two finished tiles, then the input buffers."""
        runs = 2 if self.shape.antennas > self.side else 1
        return [self.tile_bytes] * 3 + [runs * POINT_BYTES * self.side * self.chunk] * _BUFFER_COUNT

    @property
    def spm_bytes(self) -> int:
        """The total size of the SPM buffers of one core."""
        return sum(self._spm_sizes)

    @property
    def kernels(self) -> set[Kernel]:
        """The kernels that clear, accumulate and scale the sums."""
        sums = (
            make_accumulate_kernel(self.side, conjugate) for conjugate in (False, self.shape.real)
        )
        return {clear, *sums, make_finish_kernel(self.side)}

    def _iter_tiles(self, core: int, cores: int) -> Iterator[Tile]:
        """Yield the tiles of ``core``. Channels 0 and N/2 of real input together count as one."""
        shape = self.shape
        channel_count = shape.size // 2 if shape.real else shape.size
        for index in range(core, channel_count * len(self._pairs), cores):
            channel, pair = divmod(index, len(self._pairs))
            yield Tile(channel, *self._pairs[pair])
            if shape.real and channel == 0:
                yield Tile(shape.size // 2, *self._pairs[pair])

    def build_steps(
        self, spm: int, core: int, cores: int, addresses: BufferAddresses
    ) -> Iterator[Step]:
        """Return the steps with which ``core`` sums, scales and stores its tiles."""
        shape, schedule = self.shape, TransferSchedule()
        sums, upper, lower, *inputs, _ = accumulate(self._spm_sizes, initial=spm)
        ring, results = cycle(map(SpmBuffer, inputs)), SpmBuffer(upper)
        spill_address = addresses.sums + core * self.tile_bytes
        spill = make_strided_transfer(sums, spill_address, 0, self.tile_bytes, 1, put=True)
        for tile in self._iter_tiles(core, cores):
            schedule.calls.append(Call(_REGION, clear, (sums, self.side**2)))
            frequencies = [tile.channel]
            if shape.real and 2 * tile.channel % shape.size:
                frequencies.append(shape.size - tile.channel)
            for index, frequency in enumerate(frequencies):
                row = addresses.matrix + POINT_BYTES * shape.columns * frequency
                self._add_sums(schedule, ring, tile, row, spill, conjugate=index > 0)

            mean = 1 / shape.segments
            scales = mean / shape.segments_per_world, mean / shape.segments_per_world
            if shape.real and len(frequencies) == 1:  # The channel is its own mirror image.
                scales = mean, 0.0
            stores = self._make_stores(tile, upper, addresses.output)
            mirror = upper
            if tile.rows != tile.columns:
                mirror, transposed = lower, Tile(tile.channel, tile.columns, tile.rows)
                stores += self._make_stores(transposed, lower, addresses.output)
            arguments = upper, mirror, sums, *tile.counts, *scales
            call = Call(_REGION, make_finish_kernel(self.side), arguments)
            schedule.add_task(results, [], [call], stores)
        return schedule.iter_steps(overlap=True)

    def _add_sums(
        self,
        schedule: TransferSchedule,
        ring: Iterator[SpmBuffer],
        tile: Tile,
        row: int,
        spill: Transfer,
        *,
        conjugate: bool,
    ) -> None:
        """Add the products of all worlds in the matrix row at ``row`` to the tile's sums."""
        kernel = make_accumulate_kernel(self.side, conjugate)
        for first in range(0, self.shape.worlds, self.chunk):
            buffer, count = next(ring), min(self.chunk, self.shape.worlds - first)
            loads = self._make_loads(tile, row, first, count, buffer.address)
            for load in loads:
                schedule.add_load("get", load, buffer.free_index)
            for offset in range(0, count, self.short_term or count):
                x, y = (loads[n].src_addr + POINT_BYTES * offset for n in (0, -1))
                depth = min(self.short_term or count, count - offset)
                if self.short_term and (conjugate or first or offset):
                    for transfer in (spill, spill._replace(put=False)):
                        schedule.add_load("sums", transfer, len(schedule.calls))
                arguments = spill.src_addr, x, y, *tile.counts, count, depth
                schedule.calls.append(Call(_REGION, kernel, arguments))
            schedule.release(buffer)

    def _make_loads(
        self, tile: Tile, row: int, first: int, count: int, buffer: int
    ) -> list[Transfer]:
        """Return the gets of ``count`` worlds of the tile's antennas, from world ``first`` on."""
        stride, nbytes = POINT_BYTES * self.shape.worlds, POINT_BYTES * count
        return [
            make_strided_transfer(
                buffer + index * self.side * nbytes,
                row + antennas.start * stride + POINT_BYTES * first,
                stride,
                nbytes,
                len(antennas),
                put=False,
            )
            for index, antennas in enumerate(dict.fromkeys((tile.rows, tile.columns)))
        ]

    def _make_stores(self, tile: Tile, local: int, output: int) -> list[Transfer]:
        """Return a put for each row of a finished tile, or a single one if the rows are whole."""
        antennas, width = self.shape.antennas, len(tile.columns)
        stride = POINT_BYTES * self.shape.channels
        rows = len(tile.rows) if width == antennas else 1
        return [
            make_strided_transfer(
                local + POINT_BYTES * index * width,
                output
                + stride * (row * antennas + tile.columns.start)
                + POINT_BYTES * tile.channel,
                stride,
                POINT_BYTES,
                rows * width,
                put=True,
            )
            for index, row in enumerate(tile.rows[::rows])
        ]
