"""The corner turn: the transposition of the input into the matrix of worlds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

from godsont.integers import ceil_div
from godsont.sw.correlator.kernels import make_gather_kernel
from godsont.sw.correlator.shape import Shape
from godsont.sw.dma.schedule import Call, SpmBuffer, Step, TransferSchedule
from godsont.sw.dma.view import POINT_BYTES, make_strided_transfer
from godsont.sw.lang import Kernel

_BUFFER_COUNT = 2


@dataclass(frozen=True)
class CornerTurn:
    """Transposes tiles of ``samples`` consecutive samples from the segments of one piece.

    A segment of all antennas is contiguous in the input, and each of its samples goes to a
    different piece of the matrix.
    """

    shape: Shape
    samples: int

    @property
    def _tile_bytes(self) -> int:
        """The bytes in one tile: ``samples`` points of each world of a piece."""
        return POINT_BYTES * self.shape.worlds_per_piece * self.samples

    @property
    def spm_bytes(self) -> int:
        """Each buffer holds a tile and its transpose."""
        return 2 * _BUFFER_COUNT * self._tile_bytes

    @property
    def kernel(self) -> Kernel:
        """The kernel that gathers the segments of one tile into worlds."""
        return make_gather_kernel(self.shape.worlds_per_piece, self.shape.real)

    def build_steps(
        self, spm: int, core: int, cores: int, source: int, matrix: int
    ) -> Iterator[Step]:
        """Return the steps with which ``core`` moves its tiles from ``source`` to ``matrix``."""
        shape, worlds, schedule = self.shape, self.shape.worlds_per_piece, TransferSchedule()
        segment_samples, piece_count = shape.size * shape.antennas, shape.worlds // worlds
        buffers = [SpmBuffer(spm + 2 * n * self._tile_bytes) for n in range(_BUFFER_COUNT)]
        # Adjacent cores write adjacent pieces.
        tiles = range(core, piece_count * ceil_div(segment_samples, self.samples), cores)
        for buffer, tile in zip(cycle(buffers), tiles):
            world, first = worlds * (tile % piece_count), self.samples * (tile // piece_count)
            count = min(self.samples, segment_samples - first)
            transposed = buffer.address + self._tile_bytes
            first_sample = world * shape.segments_per_world * segment_samples + first
            load = make_strided_transfer(
                buffer.address,
                source + shape.sample_bytes * first_sample,
                shape.sample_bytes * segment_samples,
                shape.sample_bytes * count,
                worlds * shape.segments_per_world,
                put=False,
            )
            target = matrix + POINT_BYTES * (first * shape.worlds + world)
            sizes = POINT_BYTES * shape.worlds, POINT_BYTES * worlds, count
            store = make_strided_transfer(transposed, target, *sizes, put=True)
            call = Call("gather", self.kernel, (transposed, buffer.address, count))
            schedule.add_task(buffer, [load], [call], [store])
        return schedule.iter_steps(overlap=True)
