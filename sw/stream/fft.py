"""The paper's example 2: a radix-2 FFT that calls one kernel for each stage.

Every stage has the same geometry: ``x[j]`` and ``x[j + N/2]`` give ``y[2j]`` and ``y[2j + 1]``. All
share one twiddle stream, of which stage ``s`` uses element ``j`` with its low ``s`` bits cleared.
As in the paper's Fig. 6, the spectrum ends in bit-reversed order.
"""

from typing import Annotated, Any

import numpy as np
from amaranth.utils import exact_log2
from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.stream.config import CLUSTERS
from godsont.integers import is_power_of_two
from godsont.sw.lang import Variable, loop, select
from godsont.sw.stream.intrinsics import cluster_index, exchange
from godsont.sw.stream.kernel import Input, Output, stream_kernel
from godsont.sw.stream.microcode import compile_kernel
from godsont.sw.stream.partition import Organisation
from godsont.sw.stream.program import StreamProgram
from godsont.sw.stream.storage import Region

Points = Annotated[Input, np.complex64]
Results = Annotated[Output, np.complex64]
MIN_SIZE = 4 * CLUSTERS


def compute_roots(size: int, exponents: Any) -> NDArray[np.complex64]:
    """Return the ``size``-th root of unity of the forward DFT to the power of ``exponents``."""
    return np.asarray(np.exp(-2j * np.pi * np.asarray(exponents) / size), np.complex64)


def build_twiddle_table(size: int, *, compressed: bool) -> NDArray[np.complex64]:
    """Return the twiddle stream for ``size`` points: all N/2 twiddles, unless ``compressed``.

    The compressed stream has the paper's 8 ``rotate``, 1 ``interp`` and N/32 ``twiddle`` values,
    each repeated for every cluster.
    """
    if not compressed:
        return compute_roots(size, range(size // 2))
    exponents = [*range(CLUSTERS + 1), *range(0, size // 2, 2 * CLUSTERS)]
    return np.repeat(compute_roots(size, exponents), CLUSTERS)


def _emit_butterflies(upper: Input, lower: Input, twiddle: Any, out: Output) -> None:
    """Trace one butterfly per cluster, and shuffle the sixteen results into two output groups."""
    a, b = upper.read(), lower.read()
    total, difference = a + b, (a - b) * twiddle
    cluster = cluster_index()
    is_lower_half, odd, half = cluster < CLUSTERS // 2, cluster & 1, CLUSTERS // 2
    first = exchange(select(is_lower_half, total, difference), (cluster >> 1) + half * odd)
    second = exchange(select(is_lower_half, difference, total), (cluster >> 1) + half * (odd ^ 1))
    out.write(select(odd, second, first))
    out.write(select(odd, first, second))


@stream_kernel
def stage(upper: Points, lower: Points, twiddles: Points, out: Results, cleared: int) -> None:
    """Compute one radix-2 stage. ``cleared`` masks the bits of ``j`` that the twiddle ignores."""
    source, twiddle = cluster_index() & ~cleared, Variable(0j)
    for group in loop(upper.groups):
        twiddle.set(select(group & cleared >> 3, twiddle, exchange(twiddles.read(), source)))
        _emit_butterflies(upper, lower, twiddle.value, out)


@stream_kernel
def compressed_stage(
    upper: Points, lower: Points, twiddles: Points, out: Results, cleared: int
) -> None:
    """Compute one radix-2 stage from the compressed twiddle stream.

    A cluster's twiddles alternate between ``twiddle * rotate`` and ``twiddle * interp * rotate``.
    """
    cluster_exponent, rotate = cluster_index() & ~cleared, twiddles.read()
    for exponent in range(1, CLUSTERS):
        rotate = select(cluster_exponent == exponent, twiddles.read(), rotate)
    odd_rotate = select(cleared & CLUSTERS, rotate, rotate * twiddles.read())
    twiddle = Variable(0j)
    for pair in loop(upper.groups >> 1):
        twiddle.set(select(pair & cleared >> 4, twiddle, twiddles.read()))
        _emit_butterflies(upper, lower, twiddle * rotate, out)
        _emit_butterflies(upper, lower, twiddle * odd_rotate, out)


def compute_bit_reversal(size: int) -> NDArray[np.intp]:
    """Return the bit-reversal permutation of ``range(size)``."""
    return np.arange(size).reshape((2,) * exact_log2(size)).T.reshape(-1)


def add_radix2_fft(
    program: StreamProgram,
    samples: NDArray[np.complex64],
    organisation: Organisation,
    *,
    compressed: bool = False,
    on_host: bool = True,
) -> Region:
    """Add the FFT of ``samples`` to ``program``, and return the region of its spectrum.

    The spectrum is in bit-reversed order.
    """
    size, kernel = len(samples), compressed_stage if compressed else stage
    if size < MIN_SIZE or not is_power_of_two(size):
        raise UsageError(f"the FFT has {size} points; use a power of two of at least {MIN_SIZE}")
    organisation.validate(kernel)
    split, lower_split, twiddle_split, out_split = organisation.splits
    if not split == lower_split == out_split:
        raise UsageError("each stage feeds the next, so all points split alike; use 3/1 or 6/2")
    table = build_twiddle_table(size, compressed=compressed)
    if 2 * (2 * size + len(table)) > program.srf.largest_free_rows * CLUSTERS:
        raise UsageError(f"an FFT of {size:,} points does not fit the SRF; raise srf_bytes")
    program.load_microcode(compile_kernel(kernel, organisation, program.config))
    points, results = (program.stream(np.complex64, size, split=split) for _ in range(2))
    twiddles = program.stream(np.complex64, len(table), split=twiddle_split)
    program.load(points, program.region(samples, split=split, on_host=on_host))
    program.load(twiddles, program.region(table, split=twiddle_split, on_host=on_host))
    for stage_index in range(exact_log2(size)):
        cleared = (1 << stage_index) - 1
        arguments = points[: size // 2], points[size // 2 :], twiddles, results, cleared
        program.run(kernel, *arguments, pipeline=organisation.pipeline)
        points, results = results, points
    spectrum = program.region(np.zeros_like(samples), split=split, on_host=on_host)
    program.store(points, spectrum)
    program.free(points, results, twiddles)
    return spectrum
