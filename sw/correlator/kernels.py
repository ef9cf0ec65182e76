"""The correlator's kernels: gathering segments into worlds, and summing products."""

from functools import cache
from itertools import product

from godsont.sw.lang import (
    Array,
    Complex,
    Float,
    Int,
    Kernel,
    Variable,
    fma,
    kernel,
    loop,
    make_complex,
    minimum,
    select,
)

_PAIR = (0, 1)


@cache
def make_gather_kernel(worlds: int, real: bool) -> Kernel:
    """Return the kernel that interleaves rows of ``count`` samples; two real rows make a world."""

    def run(target: Array[Complex], source: Array[Complex], count: Int) -> None:
        """Interleave complex segments of ``count`` samples from ``source`` into ``target``."""
        for index in loop(count, independent=True):
            for world in range(worlds):
                target[index * worlds + world] = source[world * count + index]

    def run_real(target: Array[Complex], source: Array[Complex], count: Int) -> None:
        """Interleave pairs of real segments of ``count`` samples as worlds in ``target``."""
        pairs = count >> 1  # A load brings two neighbouring samples.
        for index in loop(pairs, independent=True):
            for world in range(worlds):
                first, second = (source[(2 * world + n) * pairs + index] for n in _PAIR)
                target[2 * index * worlds + world] = make_complex(first.real, second.real)
                target[(2 * index + 1) * worlds + world] = make_complex(first.imag, second.imag)

    return Kernel(run_real if real else run, name="gather", no_alias=True)


@kernel
def clear(sums: Array[Complex], count: Int) -> None:
    """Set ``count`` sums to zero."""
    for index in loop(count):
        sums[index] = 0j


@cache
def make_accumulate_kernel(side: int, conjugate: bool) -> Kernel:
    """Return the kernel that adds x_i conj(y_j) over ``depth`` worlds to ``sums[i * side + j]``.

    With ``conjugate`` it adds the conjugates. Antennas lie ``pitch`` apart. With ``triangle`` 1,
    most j < i are skipped.

    Registers are the short-term buffer: they hold the sums of two by two antennas until the end.
    The last of an odd number is read twice, and ``side`` is even so that the extra sums fit.
    """
    sign = -1 if conjugate else 1

    def run(
        sums: Array[Complex],
        x: Array[Complex],
        y: Array[Complex],
        rows: Int,
        columns: Int,
        triangle: Int,
        pitch: Int,
        depth: Int,
    ) -> None:
        """Accumulate the products of antennas ``x`` and ``y`` over ``depth`` worlds in ``sums``."""
        for row_pair in loop(rows + 1 >> 1):
            i, skipped = 2 * row_pair, row_pair * triangle
            left = [x + minimum(i + n, rows - 1) * pitch for n in _PAIR]
            for column_index in loop((columns + 1 >> 1) - skipped):
                j = 2 * (column_index + skipped)
                right = [y + minimum(j + n, columns - 1) * pitch for n in _PAIR]
                buffer = {index: (Variable(0.0), Variable(0.0)) for index in product(_PAIR, _PAIR)}
                for world in loop(depth):
                    a, b = ([antenna[world] for antenna in pair] for pair in (left, right))
                    for (m, n), (real, imag) in buffer.items():
                        p, q = a[m], b[n]
                        real.set(fma(p.imag, q.imag, fma(p.real, q.real, real.value)))
                        imag.set(fma(-p.real, q.imag, fma(p.imag, q.real, imag.value)))
                corner = sums + i * side + j
                for (m, n), (real, imag) in buffer.items():
                    corner[m * side + n] += make_complex(real.value, sign * imag.value)

    return Kernel(run, name="accumulate_conjugates" if conjugate else "accumulate", no_alias=True)


@cache
def make_finish_kernel(side: int) -> Kernel:
    """Return the kernel that scales each sum into ``upper``, and its conjugate into ``lower``.

    ``lower`` is the transposed tile. With ``triangle`` 1 both are one tile, with a real diagonal.
    """

    def run(
        upper: Array[Complex],
        lower: Array[Complex],
        sums: Array[Complex],
        rows: Int,
        columns: Int,
        triangle: Int,
        real_scale: Float,
        imag_scale: Float,
    ) -> None:
        """Write the scaled ``sums`` to ``upper``, and their conjugate transpose to ``lower``."""
        for i in loop(rows):
            skipped = i * triangle
            for column_index in loop(columns - skipped, independent=True):
                j = column_index + skipped
                total = sums[i * side + j]
                real, imag = real_scale * total.real, imag_scale * total.imag
                imag = select(triangle & (column_index == 0), 0.0, imag)
                lower[j * rows + i] = make_complex(real, -imag)
                upper[i * columns + j] = make_complex(real, imag)

    return Kernel(run, name="finish")
