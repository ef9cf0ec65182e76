"""A blocked transpose through the D-cache."""

from functools import cache
from itertools import groupby
from typing import NamedTuple

from godsont.sw.lang import Array, Complex, Int, Kernel, kernel, loop


class BandRun(NamedTuple):
    """``band_count`` adjacent bands of ``height`` rows each, from row ``first_row`` on."""

    first_row: int
    height: int
    band_count: int


def list_bands(rows: range, line_points: int) -> list[BandRun]:
    """Cover ``rows`` with the tallest bands whose source columns each lie in one cache line."""
    starts, row = [], rows.start
    while row < rows.stop:
        height = line_points
        while row % height or row + height > rows.stop:
            height //= 2
        starts.append((row, height))
        row += height
    runs = (list(run) for _, run in groupby(starts, key=lambda start: start[1]))
    return [BandRun(*run[0], len(run)) for run in runs]


@cache
def make_transpose_kernel(height: int) -> Kernel:
    """Return the kernel that fills bands of ``height`` rows from as many columns of the source.

    It consumes each cache line of the source at once, and keeps ``height`` lines of the target
    open. A row of ``points`` points is filled from index ``start`` on, wrapping around to 0.
    """

    def transpose(
        target: Array[Complex],
        target_pitch: Int,
        source: Array[Complex],
        source_pitch: Int,
        bands: Int,
        points: Int,
        start: Int,
    ) -> None:
        """Transpose ``bands`` bands of ``source`` to ``target``, from point ``start``."""
        for band in loop(bands):
            rows = [target + (height * band + row) * target_pitch for row in range(height)]
            columns = source + height * band
            for step in loop(points, independent=True):
                point = (start + step) & (points - 1)
                line = columns + point * source_pitch
                for row in range(height):
                    rows[row][point] = line[row]

    return kernel(name=f"transpose_{height}", no_alias=True)(transpose)
