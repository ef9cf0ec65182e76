"""A 1,024-point FFT in passes of radix 4, 8, 8 and 4, in natural order at both ends.

Point ``256a + 32b + 4c + d`` goes to bin ``p + 4q + 32r + 256s``; the passes turn ``a`` into ``p``,
``b`` into ``q``, ``c`` into ``r`` and ``d`` into ``s``. Between them each cluster's 128 points stay
in its scratchpad. A point starts in cluster ``4 (c % 2) + d`` and ends in ``p + 4 (q % 2)``, so one
exchange in the middle leaves every butterfly within a cluster. It takes two kernels, because each
end needs four stream buffers and the twiddles a fifth.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.stream.config import CLUSTERS
from godsont.sw.lang import loop, make_complex
from godsont.sw.stream.fft import Points, Results, compute_roots
from godsont.sw.stream.intrinsics import cluster_index, exchange, scratchpad
from godsont.sw.stream.kernel import Input, stream_kernel
from godsont.sw.stream.program import StreamProgram
from godsont.sw.stream.storage import Region

SIZE = 1024
_QUARTER = SIZE // 4
_SQRT_HALF = 0.5**0.5


def _emit_dft(points: Sequence[Any]) -> list[Any]:
    """Trace the DFT of up to 8 ``points`` without fused multiply-adds, and return its outputs."""
    size = len(points)
    if size == 1:
        return list(points)
    even, odd = _emit_dft(points[::2]), _emit_dft(points[1::2])
    for k, z in enumerate(odd):
        eighths = 8 * k // size
        if eighths % 2:
            z = make_complex(z.real + z.imag, z.imag - z.real) * _SQRT_HALF
        odd[k] = z * -1j if eighths >= 2 else z
    pairs = list(zip(even, odd, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _emit_pass(points: Sequence[Any], twiddles: Input, first: Any, stride: int) -> None:
    """Trace a butterfly and its twiddles, storing the results from scratchpad slot ``first``."""
    slots = scratchpad(complex)
    for k, result in enumerate(_emit_dft(points)):
        slots[first + stride * k] = result * twiddles.read() if k else result


@stream_kernel
def first_half(x0: Points, x1: Points, x2: Points, x3: Points, twiddles: Points) -> None:
    """Compute the radix-4 and the first radix-8 pass, and exchange points between clusters."""
    slots = scratchpad(complex)
    for group in loop(32, independent=True):  # To slot 16b + 4 (c // 2) + p.
        _emit_pass([quarter.read() for quarter in (x0, x1, x2, x3)], twiddles, 4 * group, 1)
    for iteration in loop(16, independent=True):  # To slot 16q + 4 (c // 2) + p.
        _emit_pass([slots[iteration + 16 * b] for b in range(8)], twiddles, iteration, 16)
    for step in loop(CLUSTERS, independent=True):  # To slot 16c + 4 (q // 2) + d.
        partner = cluster_index() ^ step
        first = partner & 3 | (partner & 4) << 2
        for i, j in combinations_with_replacement(range(4), 2):
            offsets = dict.fromkeys((32 * i + 4 * j, 32 * j + 4 * i))
            points = [exchange(slots[first + offset], partner) for offset in offsets]
            for offset, point in zip(offsets, reversed(points), strict=True):
                slots[first + offset] = point


@stream_kernel
def second_half(twiddles: Points, y0: Results, y1: Results, y2: Results, y3: Results) -> None:
    """Compute the second radix-8 and the last radix-4 pass, and write the spectrum."""
    slots = scratchpad(complex)
    for iteration in loop(16, independent=True):  # To slot 16r + 4 (q // 2) + d.
        _emit_pass([slots[iteration + 16 * c] for c in range(8)], twiddles, iteration, 16)
    for group in loop(32):
        results = _emit_dft([slots[4 * group + d] for d in range(4)])
        for quarter, result in zip((y0, y1, y2, y3), results, strict=True):
            quarter.write(result)


def build_twiddle_tables() -> tuple[NDArray[np.complex64], NDArray[np.complex64]]:
    """Return each kernel's twiddle stream, ordered by iteration, then result, then cluster."""
    group, p, cluster = np.ogrid[:32, 1:4, :CLUSTERS]
    iteration, k, _ = np.ogrid[:16, 1:8, :CLUSTERS]
    first = compute_roots(SIZE, (CLUSTERS * group + cluster) * p)
    second = compute_roots(256, (CLUSTERS * (iteration // 4) + cluster) * k)
    third = compute_roots(32, iteration % 4 * k + 0 * cluster)
    return np.concatenate([first.ravel(), second.ravel()]), third.ravel()


def add_tuned_fft(
    program: StreamProgram, samples: NDArray[np.complex64], *, on_host: bool = True
) -> Region:
    """Add the FFT of 1,024 ``samples`` to ``program``, and return the region of its spectrum."""
    if len(samples) != SIZE:
        raise UsageError(
            f"the tuned FFT has {SIZE:,} points; for others use organisation 3/1 or 6/2"
        )
    streams = []
    for array in (samples, *build_twiddle_tables()):
        streams.append(program.stream(np.complex64, len(array)))
        program.load(streams[-1], program.region(array, on_host=on_host))
    points, first_twiddles, second_twiddles = streams
    quarters = [points[first : first + _QUARTER] for first in range(0, SIZE, _QUARTER)]
    program.run(first_half, *quarters, first_twiddles)
    program.run(second_half, second_twiddles, *quarters)
    spectrum = program.region(np.zeros_like(samples), on_host=on_host)
    program.store(points, spectrum)
    program.free(*streams)
    return spectrum
