"""Kernels that work on points one or two at a time, before or after an FFT."""

from godsont.sw.lang import Array, Complex, Float, Int, kernel, loop, make_complex


@kernel
def clear_points(
    x: Array[Complex], columns: Int, column_stride: Int, points: Int, point_stride: Int
) -> None:
    """Set ``points`` points of each of ``columns`` columns to zero."""
    for column in loop(columns):
        for point in loop(points, unroll=4, pipeline=False, independent=True):
            x[column * column_stride + point * point_stride] = 0j


@kernel
def apply_window_real(x: Array[Complex], weights: Array[Complex], count: Int) -> None:
    """Multiply ``2 * count`` real samples by their ``weights``."""
    for index in loop(count, independent=True):
        point, weight = x[index], weights[index]
        x[index] = make_complex(point.real * weight.real, point.imag * weight.imag)


@kernel
def promote_to_complex(target: Array[Complex], source: Array[Complex], count: Int) -> None:
    """Copy ``2 * count`` real samples into as many points with no imaginary part."""
    for index in loop(count, independent=True):
        pair = source[index]
        target[2 * index], target[2 * index + 1] = pair.real, pair.imag


@kernel
def extract_real_parts(target: Array[Float], source: Array[Complex], count: Int) -> None:
    """Copy the real parts of ``count`` points."""
    for index in loop(count, independent=True):
        target[index] = source[index].real


@kernel
def clear_imaginary_parts(low: Array[Float], high: Array[Float], count: Int, rows: Int) -> None:
    """Make ``low[0]`` and ``high[0]`` real, in ``rows`` rows of ``count`` complex points."""
    for row in loop(rows, pipeline=False):
        low[2 * row * count + 1] = high[2 * row * count + 1] = 0.0


@kernel
def split_real_spectrum(
    low: Array[Complex], high: Array[Complex], factors: Array[Complex], count: Int, rows: Int
) -> None:
    """Turn the FFT Z of M points, each an even and an odd sample, into that of the 2M samples.

    ``low[k]`` is Z[k] and ``high[-k]`` is Z[M - k]; each becomes the bin of the same index. With
    conjugated ``factors`` the kernel computes the inverse. Rows are ``count`` points apart.
    """
    for row in loop(rows):
        lower, upper = low + row * count, high + row * count
        for k in loop(count, unroll=2, independent=True):
            first, mirrored = lower[k], upper[-k].conjugate()
            shift = (first - mirrored) * factors[k]
            lower[k] = mirrored + shift
            upper[-k] = (first - shift).conjugate()
