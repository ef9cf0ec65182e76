"""The kernels of one pass over interleaved real sequences.

As for complex points, the passes follow Stockham's order. Of a ``sub_length``-point transform of
real samples only the lower half is kept. Its points 0 and ``sub_length / 2`` are real, and share
point 0. Before a pass, each point is a run of ``radix * span`` elements, one for each subsequence.
"""

from functools import cache, partial
from typing import Any, NamedTuple

from godsont.sw.fft.codelets.butterfly import trace_dft, trace_real_dft
from godsont.sw.fft.codelets.passes import CodeStyle, shuffle_evens_first
from godsont.sw.lang import Array, Complex, Float, Int, Kernel, fma, loop

type FixedLoop = tuple[int, int] | None
"""A kernel's ``count`` and ``step``, if all its calls have the same ones."""


class RealPass(NamedTuple):
    """Everything that determines the arithmetic and the addresses of a pass."""

    radix: int
    sub_length: int
    span: int
    """How many transforms the pass leaves, in all columns together."""
    unpacks: bool
    """The last pass may give the highest frequency a point of its own, as NumPy does."""
    shuffled: bool
    """As in a complex pass. It applies to point 0 only."""
    style: CodeStyle

    @property
    def complex_frequencies(self) -> range:
        """The frequencies that are complex before the pass."""
        return range(1, self.sub_length // 2)

    @property
    def table_entries(self) -> int:
        """The number of roots in this pass's table: ``radix - 1`` per complex frequency."""
        return len(self.complex_frequencies) * (self.radix - 1)


def _store(shape: RealPass, destination: Array[Complex], size: int, k: int, value: Complex) -> None:
    """Store frequency ``k`` of a transform of ``size`` samples."""
    if shape.unpacks and not k:
        destination[size // 2 * shape.span] = value.imag
        value = value.real
    destination[k * shape.span] = value


@cache
def make_first_pass_kernel(
    shape: RealPass, lanes: int, pitch: int, run_length: int, windowed: bool, fixed: FixedLoop
) -> Kernel:
    """Return the kernel that does ``count`` runs of ``run_length`` butterflies, ``step`` apart.

    Samples, and their weights if ``windowed``, are ``pitch`` floats apart. With two ``lanes``, each
    load serves two butterflies.
    """
    stride = shape.span * pitch // lanes

    def trace_butterflies(samples: Array[Any], weights: Array[Any], output: Array[Complex]) -> None:
        """Trace ``lanes`` real butterflies from ``samples`` to ``output``."""

        @cache
        def load_lanes(a: int) -> tuple[Float, ...]:
            """Return input ``a`` of each lane, multiplied by its weight if windowed."""
            value = samples[a * stride]
            parts = (value.real, value.imag)[:lanes]
            if not windowed:
                return parts
            weight = weights[a * stride]
            return tuple(x * w for x, w in zip(parts, (weight.real, weight.imag), strict=False))

        def trace_pair(lane: int, first: int, second: int) -> tuple[Float, Float]:
            """Return the sum and the difference of inputs ``first`` and ``second`` of ``lane``."""
            a = load_lanes(first)[lane]
            if windowed and lanes == 1:
                b, weight = samples[second * stride], weights[second * stride]
                return fma(b, weight, a), fma(-b, weight, a)
            b = load_lanes(second)[lane]
            return a + b, a - b

        for lane in range(lanes):
            for k, value in trace_real_dft(range(shape.radix), partial(trace_pair, lane)):
                _store(shape, output + lane, shape.radix, k, value)

    def run_pass(
        floats: Array[Float],
        pairs: Array[Complex],
        float_weights: Array[Float],
        pair_weights: Array[Complex],
        destination: Array[Complex],
        count: Int,
        step: Int,
    ) -> None:
        """Run the first pass at ``count`` positions, ``step`` apart, into ``destination``."""
        trip_count, spacing = fixed or (count, step)
        for outer in loop(run_length // lanes):
            for index in loop(trip_count, pipeline=shape.style.pipeline, independent=True):
                offset = outer + index * spacing
                if lanes == 2:
                    trace_butterflies(
                        pairs + offset, pair_weights + offset, destination + 2 * offset
                    )
                else:
                    first = offset * pitch
                    trace_butterflies(floats + first, float_weights + first, destination + offset)

    return Kernel(run_pass, name=f"radix{shape.radix}_real")


@cache
def make_edge_kernel(shape: RealPass) -> Kernel:
    """Return the kernel for point 0, whose two real parts make a real DFT of twice the radix."""

    def load_pair(source: Array[Complex], first: int, second: int) -> tuple[Float, Float]:
        """Return the sum and the difference of inputs ``first`` and ``second``, as stored."""
        a = first % shape.radix
        point = source[(shuffle_evens_first(a, shape.radix) if shape.shuffled else a) * shape.span]
        return point.real, point.imag if first < second else -point.imag

    def run_pass(source: Array[Complex], destination: Array[Complex]) -> None:
        """Transform point 0 of each sub-transform of ``source`` into ``destination``."""
        size = shape.radix * shape.sub_length
        for b in loop(shape.span, pipeline=shape.style.pipeline, independent=True):
            for k, value in trace_real_dft(range(2 * shape.radix), partial(load_pair, source + b)):
                _store(shape, destination + b, size, k * shape.sub_length // 2, value)

    return Kernel(run_pass, name=f"radix{shape.radix}_edge")


@cache
def make_hermitian_kernel(shape: RealPass, fixed: FixedLoop) -> Kernel:
    """Return the kernel for ``count`` complex frequencies, ``step`` apart.

    An output in the upper half of the transform is stored as its conjugate in the lower half.
    """
    radix, span, stride = shape.radix, shape.span, shape.sub_length * shape.span
    make_inner_loop = partial(loop, pipeline=shape.style.pipeline, independent=True)

    def run_pass(
        source: Array[Complex],
        destination: Array[Complex],
        mirror: Array[Complex],
        table: Array[Complex],
        count: Int,
        step: Int,
    ) -> None:
        """Run the butterflies of ``count`` frequencies, ``step`` apart."""

        def trace_butterfly(k: Any, b: Any, resident: list[Complex]) -> None:
            """Trace butterfly ``b`` of frequency ``k``; its upper half goes to ``mirror``."""
            points, roots = source + (k * radix * span + b), table + k * (radix - 1)

            def load_input(a: int) -> tuple[Complex, Complex | None]:
                """Return input ``a`` and its twiddle, which is None for input 0."""
                if a == 0:
                    return points[0], None
                return points[a * span], resident[a - 1] if a <= len(resident) else roots[a - 1]

            inputs = [partial(load_input, a) for a in range(radix)]
            for q, value in trace_dft(inputs, radix // 8, conjugate_output=True):
                if q < radix // 2:
                    (destination + (b + k * span))[q * stride] = value
                else:
                    (mirror + (b - k * span))[(radix - 1 - q) * stride] = value

        def trace_frequency(k: Any) -> None:
            """Load the resident twiddles of frequency ``k`` and trace all its butterflies."""
            resident_count = min(shape.style.count_spare_factors(radix), radix - 1)
            resident = [
                table[k * (radix - 1) + a] for a in range(resident_count if span > 2 else 0)
            ]
            for b in make_inner_loop(span):
                trace_butterfly(k, b, resident)

        trip_count, spacing = fixed or (count, step)
        if span >= len(shape.complex_frequencies) // (1 if fixed else 2):
            for index in loop(trip_count):
                trace_frequency(index * spacing)
        else:
            for b in loop(span):
                for index in make_inner_loop(trip_count):
                    trace_butterfly(index * spacing, b, [])

    return Kernel(run_pass, name=f"radix{radix}_folded")
