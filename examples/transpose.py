"""Transpose a complex matrix with strided transfers alone: no kernel runs.

godsont run examples/transpose.py [INPUT] [--arg rows=96] [--arg columns=64]

INPUT is cut into rows of `columns` samples; what is left over is dropped.
"""

import numpy as np

from godsont import Chip, Core, UsageError


def main(
    chip: Chip, signal: np.ndarray | None = None, rows: int = 96, columns: int = 64
) -> np.ndarray:
    """Return the transpose of ``signal``, taken as rows of ``columns`` samples."""
    if signal is None:
        signal = np.arange(rows * columns) * (1 - 1j)
    if not 1 <= columns <= len(signal):
        raise UsageError(f"columns is {columns}; it must be from 1 to {len(signal)}")
    rows = len(signal) // columns
    matrix = signal[: rows * columns].astype(np.complex64).reshape(rows, columns)
    source, target = chip.alloc(matrix.nbytes), chip.alloc(matrix.nbytes)
    chip.write(source, matrix)

    async def program(core: Core) -> None:
        """Gather each of this core's columns, and store it as a row of ``target``."""
        height = min(rows, 512)
        buffer = core.alloc(8 * height)
        for column in core.share(columns):
            for row in range(0, rows, height):
                count = min(height, rows - row)
                # One sample from each row, stored contiguously.
                first = source + 8 * (row * columns + column)
                await core.copy(
                    dst=buffer, src=first, nbytes=8, blocks=count, src_stride=8 * columns
                )
                first = target + 8 * (column * rows + row)
                await core.copy(dst=first, src=buffer, nbytes=8 * count)

    chip.run(program)
    output = chip.read(target, np.complex64, (columns, rows))
    np.testing.assert_array_equal(output, matrix.T)
    return output
