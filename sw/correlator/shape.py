"""The dimensions of a correlation, and of the matrix of worlds in which it is done."""

from dataclasses import dataclass

from godsont.hdl.address_map import WORD_BYTES
from godsont.integers import align_up, ceil_div
from godsont.sw.dma.view import BLOCK_POINTS, POINT_BYTES

_MAX_PADDING = 1 / 8


@dataclass(frozen=True)
class Shape:
    """``segments`` segments of ``size`` samples from each of ``antennas``.

    The matrix has a row for each sample of a segment and a column for each world. An antenna's
    worlds are adjacent. A world is one complex segment, or two real ones as its two parts.
    """

    size: int
    antennas: int
    segments: int
    real: bool

    @property
    def channels(self) -> int:
        """The number of frequency bins: ``size``, or ``size // 2 + 1`` for real input."""
        return self.size // 2 + 1 if self.real else self.size

    @property
    def sample_bytes(self) -> int:
        """The bytes in one input sample, real or complex."""
        return WORD_BYTES if self.real else POINT_BYTES

    @property
    def segments_per_world(self) -> int:
        """The segments in one world: 2 for real input, else 1."""
        return 2 if self.real else 1

    @property
    def _filled_worlds(self) -> int:
        """The worlds of one antenna that hold samples, excluding padding."""
        return ceil_div(self.segments, self.segments_per_world)

    @property
    def worlds_per_piece(self) -> int:
        """The worlds that are moved together: a whole block of memory unless they are few."""
        padding = -self._filled_worlds % BLOCK_POINTS
        return BLOCK_POINTS if padding <= _MAX_PADDING * self._filled_worlds else 2

    @property
    def worlds(self) -> int:
        """The worlds of one antenna, zero-padded to whole pieces."""
        return align_up(self._filled_worlds, self.worlds_per_piece)

    @property
    def columns(self) -> int:
        """The number of columns of the matrix: one per world of each antenna."""
        return self.antennas * self.worlds

    @property
    def matrix_bytes(self) -> int:
        """The size of the matrix of worlds, and of the padded input."""
        return POINT_BYTES * self.size * self.columns

    @property
    def output_bytes(self) -> int:
        """The size of the result: one point per ordered pair of antennas and channel."""
        return POINT_BYTES * self.antennas**2 * self.channels
