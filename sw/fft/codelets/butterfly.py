"""Traces the straight-line code of a small DFT, with few instructions for a core with an FMA.

Powers of two use the conjugate-pair split-radix algorithm. A constant root is split into a real
scale and a factor with one part equal to 1, and the scale becomes the multiplier of the next
addition. Odd primes use the symmetric form of the DFT matrix. Other sizes use the prime-factor
algorithm, or Cooley-Tukey if they are a power of an odd prime.
"""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from godsont.integers import is_power_of_two
from godsont.sw.lang import Complex, Float, fma, make_complex

type Input = Callable[[], tuple[Complex, Complex | Float | float | None]]
"""Loads a point and the factor to multiply it by, if any. It is called as late as possible."""

type RealPair = Callable[[int, int], tuple[Float, Float]]
"""Returns the sum and the difference of two real inputs, which are half the size apart."""

type Outputs = Iterator[tuple[int, Complex]]
type _Radix2 = Callable[[Input, Input], tuple[Complex, Complex]]


class OperationCount(NamedTuple):
    """FP instructions: all of them, and those that only the FMA unit can execute."""

    total: int
    fma: int


def trace_dft(
    inputs: Sequence[Input], unfused_pairs: int, *, conjugate_output: bool = False
) -> Outputs:
    """Trace the forward DFT of ``inputs``, and yield each frequency and value as soon as it exists.

    Args:
        inputs: One loader for each point.
        unfused_pairs: For an even size the inputs are added in pairs. All but this many pairs fuse
            a complex factor into their sum, which saves two instructions but loads the FMA unit.
        conjugate_output: Conjugate the upper half of the outputs. The size must be a power of two.
    """
    is_fused = (pair >= unfused_pairs for pair in count())

    def trace_radix2(first: Input, second: Input) -> tuple[Complex, Complex]:
        """Trace the radix-2 butterfly of ``first`` and ``second``; return both outputs."""
        return _trace_pair(first, second, next(is_fused))

    if conjugate_output:
        return _trace_split_radix(inputs, trace_radix2, conjugate_output=True)
    return _trace_any_size(inputs, trace_radix2)


def trace_real_dft(indices: Sequence[int], trace_pair: RealPair) -> Outputs:
    """Trace the lower half of the DFT of the real inputs with these ``indices``.

    The outputs at 0 and at half the size are real, and are yielded as the two parts of output 0.
    """
    size = len(indices)
    if size == 2:
        yield 0, make_complex(*trace_pair(*indices))
        return
    quarter, eighth = size // 4, size // 8
    even = dict(trace_real_dft(indices[::2], trace_pair))
    if size == 4:
        total, difference = trace_pair(indices[3], indices[1])
    else:
        plus = dict(trace_real_dft(indices[1::4], trace_pair))
        minus = dict(trace_real_dft([indices[-1], *indices[3:-1:4]], trace_pair))
        total, difference = minus[0].real + plus[0].real, minus[0].real - plus[0].real
    yield 0, make_complex(even[0].real + total, even[0].real - total)
    yield quarter, make_complex(even[0].imag, difference)
    if eighth:
        term = make_complex(minus[0].imag + plus[0].imag, minus[0].imag - plus[0].imag)
        outputs = _add_and_subtract(even[eighth], math.sqrt(0.5), term, conjugate_output=True)
        yield from zip((eighth, 3 * eighth), outputs, strict=True)
    for k in range(1, eighth):
        odd = _combine_odd_quarters(plus[k], minus[k], math.tau * (k / size))
        outputs = _combine_halves(even[k], even[quarter - k].conjugate(), *odd, True)
        yield from zip((k, 2 * quarter - k, quarter + k, quarter - k), outputs, strict=True)


@cache
def count_operations(size: int) -> OperationCount:
    """Return the FP instructions that :func:`trace_dft` traces for inputs without factors."""
    if size <= 2:
        return OperationCount(4 * (size - 1), 0)
    if is_power_of_two(size):
        half, quarter = count_operations(size // 2), count_operations(size // 4)
        fma_count = 3 * size - 16 if size > 4 else 0
        total = half.total + 2 * quarter.total + 4 * size - 4
        return OperationCount(total, half.fma + 2 * quarter.fma + fma_count)
    first, second = _split_size(size)
    if size == 3:
        return OperationCount(12, 6)
    if second == 1:
        half_size = size // 2
        return OperationCount(10 * half_size + 4 * half_size**2, 4 * half_size**2)
    rotations = 4 * (first - 1) * (second - 1) if second % first == 0 else 0
    pairs = zip(count_operations(first), count_operations(second), strict=True)
    return OperationCount(*(second * a + first * b + rotations for a, b in pairs))


def count_real_operations(size: int) -> int:
    """Return the FP instructions that :func:`trace_real_dft` traces, with two for each pair."""
    return count_operations(size).total // 2 - size + 2


def count_constants(size: int) -> int:
    """Return an upper bound on the FP registers that hold the constants of an odd factor."""
    if is_power_of_two(size):
        return 0
    first, second = _split_size(size)
    if second == 1:
        return size - 1
    return count_constants(first) + count_constants(second) + (6 if second % first == 0 else 0)


def _split_size(size: int) -> tuple[int, int]:
    """Return two factors of ``size``: coprime ones if possible, and (size, 1) for a prime."""
    prime = next(divisor for divisor in count(2) if size % divisor == 0)
    power = math.gcd(size, prime**size)
    first = prime if power == size else power
    return first, size // first


def _trace_any_size(inputs: Sequence[Input], radix2: _Radix2) -> Outputs:
    """Trace a DFT with the algorithm that suits its size."""
    size = len(inputs)
    if size == 1:
        yield 0, _load_product(inputs[0])
        return
    if is_power_of_two(size):
        yield from _trace_split_radix(inputs, radix2)
        return
    first, second = _split_size(size)
    if second == 1:
        yield from _trace_odd_prime(inputs)
        return
    is_coprime = second % first != 0
    step = first if is_coprime else 1
    columns = [
        dict(
            _trace_any_size([inputs[(second * a + step * b) % size] for a in range(first)], radix2)
        )
        for b in range(second)
    ]

    def load_row(k: int, b: int) -> tuple[Complex, None]:
        """Return output ``k`` of column ``b`` times its twiddle, with no pending factor."""
        if is_coprime or not k * b:
            return columns[b][k], None
        return columns[b][k] * cmath.exp(-1j * math.tau * k * b / size), None

    for k in range(first):
        for q, value in _trace_any_size([partial(load_row, k, b) for b in range(second)], radix2):
            if is_coprime:  # The Chinese remainder theorem gives the frequency.
                yield next(f for f in range(k, size, first) if f % second == q), value
            else:
                yield k + first * q, value


def _trace_odd_prime(inputs: Sequence[Input]) -> Outputs:
    """Trace a DFT as cosine sums of ``x[j] + x[-j]`` and sine sums of ``x[j] - x[-j]``."""
    size, half = len(inputs), len(inputs) // 2
    pairs = [_trace_pair(inputs[j], inputs[-j], fuse=False) for j in range(1, half + 1)]
    origin = _load_product(inputs[0])
    yield 0, sum((total for total, _ in pairs), origin)
    for k in range(1, half + 1):
        cosines, sines = origin, None
        for j, (total, difference) in enumerate(pairs, 1):
            # Reducing the angle to the first half turn makes equal constants share a register.
            angle = math.tau * min(j * k % size, -j * k % size) / size
            term = difference if j * k % size <= half else -difference
            cosines = _add_scaled(cosines, math.cos(angle), total)
            if sines is not None:
                sines = _add_scaled(sines, math.sin(angle), term)
            else:
                sines = term if size == 3 else term * math.sin(angle)
        assert sines is not None
        scale = math.sin(math.tau / 3) if size == 3 else 1.0
        yield from zip((k, size - k), _add_and_subtract(cosines, scale, sines * -1j), strict=True)


def _trace_split_radix(
    inputs: Sequence[Input], radix2: _Radix2, conjugate_output: bool = False
) -> Outputs:
    """Trace a DFT whose size is a power of two, from its even half and its two odd quarters."""
    size = len(inputs)
    if size == 2:
        total, difference = radix2(*inputs)
        yield from enumerate((total, difference.conjugate() if conjugate_output else difference))
        return
    quarter = size // 4
    even = dict(_trace_split_radix(inputs[::2], radix2))
    if size > 4:
        plus = dict(_trace_split_radix(inputs[1::4], radix2))
        minus = dict(_trace_split_radix([inputs[-1], *inputs[3:-1:4]], radix2))
    for k in range(quarter):
        if size == 4:
            odd = *radix2(inputs[1], inputs[3]), 1.0
        else:
            odd = _combine_odd_quarters(plus[k], minus[k], math.tau * (k / size))
        outputs = _combine_halves(even[k], even[k + quarter], *odd, conjugate_output)
        yield from zip((k + n * quarter for n in (0, 2, 1, 3)), outputs, strict=True)


def _combine_odd_quarters(
    plus: Complex, minus: Complex, angle: float
) -> tuple[Complex, Complex, float]:
    """Return the sum and difference of the rotated quarters, and the scale that both still lack."""
    a, b = _rotate(plus, -angle), _rotate(minus, angle)
    return a + b, a - b, max(math.cos(angle), math.sin(angle))


def _combine_halves(
    low: Complex,
    high: Complex,
    total: Complex,
    difference: Complex,
    scale: float,
    conjugate_output: bool,
) -> Iterator[Complex]:
    """Yield outputs k, k + N/2, k + N/4 and k + 3N/4, from the even half's at k and k + N/4."""
    yield from _add_and_subtract(low, scale, total, conjugate_output)
    yield from _add_and_subtract(high, scale, difference * -1j, conjugate_output)


def _add_and_subtract(
    base: Complex, scale: float, term: Complex, conjugate_output: bool = False
) -> Iterator[Complex]:
    """Yield ``base + scale * term``, then ``base - scale * term`` or its conjugate."""
    yield _add_scaled(base, scale, term)
    if conjugate_output:  # Conjugating the operands is free, and conjugating the result is not.
        base, term = base.conjugate(), term.conjugate()
    yield _add_scaled(base, scale, -term)


def _load_product(load: Input) -> Complex:
    """Return a point multiplied by its factor."""
    point, factor = load()
    return point if factor is None else point * factor


def _trace_pair(first: Input, second: Input, fuse: bool) -> tuple[Complex, Complex]:
    """Return the sum and the difference of two inputs, each multiplied by its factor."""
    a = _load_product(first)
    b, w = second()
    if isinstance(w, Float | float):
        return _add_scaled(a, w, b), _add_scaled(a, w, -b)
    if w is None or not fuse:
        b = b if w is None else b * w
        return a + b, a - b
    total = make_complex(
        fma(-w.imag, b.imag, fma(w.real, b.real, a.real)),
        fma(w.imag, b.real, fma(w.real, b.imag, a.imag)),
    )
    return total, _add_scaled(-total, 2.0, a)  # a - wb is 2a - (a + wb).


def _rotate(z: Complex, angle: float) -> Complex:
    """Return ``z exp(i angle) / max(cos, sin)``, for an angle of less than 90 degrees."""
    if angle == 0:
        return z
    normal: Complex = z * (1j if angle > 0 else -1j)
    slope = abs(math.tan(angle))
    return _add_scaled(z, slope, normal) if slope < 1 else _add_scaled(normal, 1 / slope, z)


def _add_scaled(base: Complex, scale: Float | float, term: Complex) -> Complex:
    """Return ``base + scale * term``, in two instructions."""
    if isinstance(scale, float) and math.isclose(scale, 1):
        total: Complex = base + term
        return total
    return make_complex(fma(scale, term.real, base.real), fma(scale, term.imag, base.imag))
