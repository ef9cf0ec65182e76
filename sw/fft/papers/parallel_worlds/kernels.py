"""Radix-2 stages and a transposition, each on one half of the double buffer.

The FFT takes its input in natural order and leaves its output bit-reversed. In that form all
butterflies of a block share one twiddle, so neighbours in memory are parallel worlds. Block ``b``
of every stage uses the same root, which is the product of two entries of short tables.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from godsont.sw.fft.codelets.local import compute_roots
from godsont.sw.fft.codelets.radix2 import compute_bit_reversal
from godsont.sw.lang import Array, Complex, Int, Kernel, loop

_MAX_UNROLLED = 8


def compute_block_roots(size: int) -> NDArray[np.complex64]:
    """Return the root of each block of a stage.

    The root of block ``a + b`` is the product of those of ``a`` and ``b``, if the two share no bit.
    """
    return compute_roots(size, compute_bit_reversal(size // 2), inverse=False).astype(np.complex64)


@cache
def make_stage_kernel(blocks: int, half: int) -> Kernel:
    """Return the kernel that does ``half`` butterflies in each of ``blocks`` adjacent blocks."""

    def trace_butterfly(upper: Array[Complex], offset: int | Int, root: Complex) -> None:
        """Replace points ``offset`` and ``half + offset`` of ``upper`` by their butterfly."""
        a, product = upper[offset], root * upper[half + offset]
        upper[offset], upper[half + offset] = a + product, a - product

    def run(x: Array[Complex], coarse: Array[Complex], fine: Array[Complex]) -> None:
        """Run one radix-2 stage on ``x`` in place, with roots ``coarse[0] * fine[block]``."""
        common = coarse[0]
        for block in loop(blocks, independent=True):
            upper, root = x + 2 * half * block, common * fine[block]
            points = (
                range(half) if half <= _MAX_UNROLLED else loop(half, unroll=2, independent=True)
            )
            for offset in points:
                trace_butterfly(upper, offset, root)

    return Kernel(run, name=f"butterflies_{blocks}x{half}", no_alias=True)


@cache
def make_transpose_kernel(rows: int, columns: int) -> Kernel:
    """Return the kernel that transposes a tile of ``rows`` by ``columns`` points."""

    def run(target: Array[Complex], source: Array[Complex]) -> None:
        """Write the transpose of the ``rows`` by ``columns`` matrix ``source`` to ``target``."""
        for row in loop(rows, independent=True):
            for column in range(columns):
                target[column * rows + row] = source[row * columns + column]

    return Kernel(run, name="transpose", no_alias=True)
