"""The kernel of one high-radix pass over a group of columns, and its estimated cost.

The passes follow Stockham's order, so none needs a bit reversal. Before a pass, a column holds
``sub_length``-point transforms of ``radix * stride`` interleaved subsequences. The pass joins
``radix`` of them at a time, which leaves ``stride`` transforms that are ``radix`` times as long. A
butterfly is identified by its column, its frequency ``k`` and its subsequence ``b``.
"""

from collections.abc import Mapping
from enum import Enum
from functools import cache, partial
from typing import Any, NamedTuple

from godsont.hdl.core.isa import SLOTS
from godsont.integers import ceil_div, is_power_of_two
from godsont.sw.dma.view import Layout
from godsont.sw.fft.codelets.butterfly import count_constants, count_operations, trace_dft
from godsont.sw.lang import Array, Complex, Int, Kernel, loop, make_complex

_COLUMN, _K, _B = range(3)
_LOOP_INSTRUCTIONS = 4
_DEPENDENT_OPERATIONS = 5
"""The length of a typical butterfly's critical path."""
_SCHEDULING_REGISTERS = 12
"""The FP registers that a butterfly needs, beside its points, for a tight schedule."""
_MAX_PIPELINED_RADIX = 16
"""A larger butterfly gains little from pipelining, and is slow to compile."""


class Factor(Enum):
    """What a pass multiplies its points by. The value is part of the kernel's name."""

    NONE = "plain"
    ROOTS = "rotated"
    """The roots between two passes: ``radix - 1`` for each ``k``, the same in all columns."""
    FULL = "twiddled"
    """A complex entry for each point."""
    COMPRESSED = "compressed"
    """Products of an entry for each ``b`` and an entry for each input of a butterfly."""
    REAL = "windowed"
    """A real weight for each point. An entry holds those of two inputs of one butterfly."""
    PAIR = "pair_windowed"
    """A point is two real samples, and an entry holds a real weight for each."""


class Operand(NamedTuple):
    """A table of factors, which is ``shared`` if all columns of a group use the same entries."""

    kind: Factor = Factor.NONE
    shared: bool = False


NO_FACTORS = Operand()


class CodeStyle(NamedTuple):
    """The options of code generation, which trade speed for instruction memory."""

    fp_registers: int = 0
    """The registers that may keep factors from one butterfly to the next; 0 for plain loops."""
    fp_latency: int = 4
    pipeline: bool = True
    pair_columns: bool = False
    """Whether one iteration may process both columns of a pair."""

    @property
    def drain_cycles(self) -> int:
        """The cycles from a butterfly's last load to its last store."""
        return _DEPENDENT_OPERATIONS * self.fp_latency

    def count_spare_factors(self, radix: int) -> int:
        """Return how many complex factors fit in the registers beside a butterfly of ``radix``."""
        used = 2 * radix + count_constants(radix) + _SCHEDULING_REGISTERS
        return max((self.fp_registers - used) // 2, 0)

    def estimate_loop(self, bundles: float, iteration_count: float) -> tuple[float, float]:
        """Return the cycles and the code size of a loop whose body issues in ``bundles`` cycles."""
        bundles += _LOOP_INSTRUCTIONS / SLOTS
        plain = bundles + max(self.drain_cycles - bundles / 2, self.fp_latency)
        options = [(iteration_count * plain, plain + self.drain_cycles)]
        if self.pipeline:  # The body is repeated once, as the prologue and the epilogue.
            interval = max(bundles, 2 * self.fp_latency)
            code_size = 2 * (bundles + self.drain_cycles)
            options.append((iteration_count * interval + self.drain_cycles, code_size))
        return min(options)


class Pass(NamedTuple):
    """Everything that determines the arithmetic and the addresses of a pass."""

    radix: int
    sub_length: int
    source: Layout
    destination: Layout
    inverse: bool
    style: CodeStyle
    input_factors: Operand = NO_FACTORS
    output_factors: Operand = NO_FACTORS
    scale: float = 1.0
    """A constant for the inputs of a pass that has no ``input_factors``."""
    in_place: bool = False
    conjugate_output: bool = False
    """The upper half of the outputs is conjugated, and stored backwards from the group's end."""
    shuffled: bool = False
    """A butterfly's inputs lie in the order of :func:`shuffle_evens_first`."""

    @property
    def stride(self) -> int:
        """The number of interleaved sub-transforms that remain after this pass."""
        return self.source.points // (self.sub_length * self.radix)

    @property
    def butterfly_count(self) -> int:
        """The number of butterflies in one column."""
        return self.source.points // self.radix

    @property
    def entry_count(self) -> int:
        """The entries of the first pass's table that one column needs."""
        match self.input_factors.kind:
            case Factor.FULL | Factor.PAIR:
                return self.source.points
            case Factor.COMPRESSED:
                return self.stride + self.radix
            case Factor.REAL:
                return self.stride * ceil_div(self.radix, 2)
        return 0

    def locate(self, column: Any, k: Any, b: Any) -> tuple[Any, ...]:
        """Return a butterfly's offsets, in elements, from each pointer argument of the kernel."""
        source, destination = self.source, self.destination
        first_input, first_output = k * self.radix * self.stride + b, k * self.stride + b
        output = first_output * destination.point_stride + column * destination.column_stride
        row = 0 if self.input_factors.shared else column * self.entry_count
        return (
            first_input * source.point_stride + column * source.column_stride,
            output,
            k * (self.radix - 1) if self.sub_length > 1 else b + row,
            row,
            -output,
            k if self.output_factors.shared else k + column * source.points,
        )


class LoopNest(NamedTuple):
    """An order of the loops over column, ``k`` and ``b``, with its cost for one call."""

    cycles: float
    code_size: float
    order: tuple[int, int, int]
    paired: bool
    """The column loop is unrolled into the innermost one."""
    resident_count: int
    """The number of factors that stay in registers for more than one butterfly."""


def shuffle_evens_first(index: int, count: int) -> int:
    """Return the position of ``index`` among ``count`` items, if even indices precede odd ones."""
    return index % 2 * count // 2 + index // 2


@cache
def count_instructions(radix: int, factor: Factor) -> tuple[int, int, int]:
    """Return a butterfly's instructions, those that need the FMA unit, and its unfused pairs."""
    total, fma_count = count_operations(radix)
    total += 2 * radix
    pair_count = radix // 2 if radix % 2 == 0 else 0
    if factor is Factor.NONE:
        return total, fma_count, 0
    if factor in (Factor.REAL, Factor.PAIR):
        return total + 2 * radix, fma_count + 3 * radix, 0
    if factor is Factor.COMPRESSED:  # The products of entries already fill the FMA unit.
        return total + 9 * radix, fma_count + 8 * radix, radix
    factor_count = radix - 1 if factor is Factor.ROOTS else radix
    total, fma_count = total + 5 * factor_count, fma_count + 4 * factor_count
    if is_power_of_two(radix):
        fused = pair_count - radix // 8
    else:
        fused = min(range(pair_count + 1), key=lambda n: max(total / SLOTS - n, fma_count + 2 * n))
    return total - 2 * fused, fma_count + 2 * fused, pair_count - fused


def _list_reusable_factors(shape: Pass) -> tuple[int, set[int]]:
    """Return how many of a butterfly's factors other butterflies reuse, and what they depend on."""
    kind, shared = shape.input_factors
    if kind is Factor.ROOTS:
        return shape.radix - 1, {_K}
    if kind is Factor.COMPRESSED:
        return shape.radix - 1, {_COLUMN}
    if shape.entry_count and shared:
        return shape.entry_count // shape.stride, {_B}
    return 0, {_COLUMN, _K, _B}


def _get_extents(shape: Pass, column_count: Any, count: Any) -> list[Any]:
    """Return the trip counts over column, ``k`` and ``b``. A middle pass ignores ``count``."""
    if shape.sub_length == 1:
        return [column_count, 1, count]
    if shape.stride == 1:
        return [column_count, count, 1]
    return [column_count, shape.sub_length, shape.stride]


@cache
def choose_loop_nest(shape: Pass, width: int, count: int, is_full: bool) -> LoopNest:
    """Return the fastest nest for calls of ``count`` butterflies in each of ``width`` columns.

    ``is_full`` promises that no call has fewer columns.
    """
    style, radix = shape.style, shape.radix
    if radix > _MAX_PIPELINED_RADIX:
        style = style._replace(pipeline=False, pair_columns=False)
    extents = _get_extents(shape, width, count)
    kind = shape.input_factors.kind if shape.scale == 1 else Factor.REAL
    total, fma_count, _ = count_instructions(radix, kind)
    if shape.output_factors.kind is not Factor.NONE:
        total, fma_count = total + 5 * radix, fma_count + 4 * radix
    reusable_count, dependencies = _list_reusable_factors(shape)
    reusable_count = min(reusable_count, style.count_spare_factors(radix))

    is_k_longer = shape.sub_length > 1 and extents[_K] >= extents[_B]
    minor, major = (_B, _K) if is_k_longer else (_K, _B)
    candidates = [((_COLUMN, minor, major), False)]
    if style.fp_registers:
        candidates += [((_COLUMN, _K, _B), False), ((minor, major, _COLUMN), False)]
    if style.pair_columns and is_full and width == 2:
        candidates.append(((_COLUMN, minor, major), True))
    nests = []
    for order, paired in candidates:
        varying = {order[-1], _COLUMN} if paired else {order[-1]}
        hoisted = 0 if varying & dependencies else reusable_count
        shared = reusable_count if paired and not hoisted and _COLUMN not in dependencies else 0
        unroll = 2 if paired else 1
        bundles = max((unroll * (total - hoisted) - shared) / SLOTS, unroll * fma_count)
        if hoisted and radix > 4:  # Fewer loads are left to fill the stalls.
            bundles += style.fp_latency
        cycles, code_size = style.estimate_loop(bundles, extents[order[-1]])
        outer_count = extents[order[0]] * extents[order[1]] // unroll
        cycles = outer_count * (cycles + hoisted + _LOOP_INSTRUCTIONS)
        nests.append(LoopNest(cycles, code_size + hoisted, order, paired, hoisted or shared))
    return min(nests, key=lambda nest: nest.cycles)


def _load_factor(shape: Pass, pointers: list[Array[Complex]], index: int) -> Complex:
    """Load the entry ``index`` of those that :func:`_list_reusable_factors` counts."""
    _, _, table, column_table, _, _ = pointers
    if shape.input_factors.kind is Factor.COMPRESSED:
        return column_table[index + 1]
    return table[index if shape.sub_length > 1 else index * shape.stride]


def _trace_butterfly(
    shape: Pass, pointers: list[Array[Complex]], resident: dict[int, Complex], resident_count: int
) -> None:
    """Trace one butterfly. The first ``resident_count`` factors are cached in ``resident``."""
    source, destination, table, _, mirror, output_table = pointers
    radix, kind, half = shape.radix, shape.input_factors.kind, ceil_div(shape.radix, 2)

    def get_factor(index: int) -> Complex:
        """Return factor ``index``, loading it only once if it is among the resident ones."""
        if index >= resident_count:
            return _load_factor(shape, pointers, index)
        if index not in resident:
            resident[index] = _load_factor(shape, pointers, index)
        return resident[index]

    def load_input(a: int) -> tuple[Complex, Any]:
        """Return input ``a`` of the butterfly and the factor still to apply, or None."""
        position = shuffle_evens_first(a, radix) if shape.shuffled else a
        point = source[position * shape.stride * shape.source.point_stride]
        match kind:
            case Factor.ROOTS:
                return point, get_factor(a - 1) if a else None
            case Factor.FULL:
                return point, get_factor(a)
            case Factor.COMPRESSED:
                return point, table[0] * get_factor(a - 1) if a else table[0]
            case Factor.REAL:
                return point, get_factor(a).real if a < half else get_factor(a - half).imag
            case Factor.PAIR:
                return _multiply_parts(point, get_factor(a)), None
        return point, None if shape.scale == 1 else shape.scale

    inputs = [partial(load_input, a) for a in range(radix)]
    unfused_pairs = count_instructions(radix, kind)[2]
    stride = shape.butterfly_count * shape.destination.point_stride
    for k, value in trace_dft(inputs, unfused_pairs, conjugate_output=shape.conjugate_output):
        # An inverse DFT is the forward one with its outputs in reverse order.
        q = -k % radix if shape.inverse else k
        if shape.output_factors.kind is Factor.PAIR:
            value = _multiply_parts(value, output_table[q * shape.butterfly_count])
        elif shape.output_factors.kind is Factor.FULL:
            value = value * output_table[q * shape.butterfly_count]
        if shape.conjugate_output and q >= half:
            mirror[(half - q) * stride] = value
        else:
            destination[q * stride] = value


def _multiply_parts(point: Complex, weights: Complex) -> Complex:
    """Return ``point`` with each part multiplied by the same part of ``weights``."""
    return make_complex(point.real * weights.real, point.imag * weights.imag)


class CallCounts(NamedTuple):
    """The count arguments of a pass's kernel. One that is fixed costs no bus access."""

    column_count: int | None
    butterfly_count: int | None
    step: int | None


@cache
def make_pass_kernel(
    shape: Pass, order: tuple[int, int, int], paired: bool, resident_count: int, fixed: CallCounts
) -> Kernel:
    """Return the kernel of ``shape``, with the loops that a :class:`LoopNest` describes.

    A first or last pass does ``count`` butterflies, ``step`` apart, in each of ``columns`` columns.
    """
    is_hoisted = order[-1] not in _list_reusable_factors(shape)[1]
    pipeline = shape.style.pipeline and shape.radix <= _MAX_PIPELINED_RADIX
    is_middle = shape.sub_length > 1 and shape.stride > 1

    def run_pass(
        source: Array[Complex],
        destination: Array[Complex],
        table: Array[Complex],
        column_table: Array[Complex],
        mirror: Array[Complex],
        output_table: Array[Complex],
        columns: Int,
        count: Int,
        step: Int,
    ) -> None:
        """Run ``count`` butterflies (all, in a middle pass) on each of ``columns`` columns."""
        target = source if paired and shape.in_place else destination
        bases = source, target, table, column_table, mirror, output_table
        column_count = 1 if paired else fixed.column_count or columns
        extents = _get_extents(shape, column_count, fixed.butterfly_count or count)

        def locate(indices: Mapping[int, Any]) -> list[Array[Complex]]:
            """Return the array pointers, advanced to the butterfly at loop ``indices``."""
            column, k, b = (indices.get(axis, 0) for axis in (_COLUMN, _K, _B))
            spacing = 1 if is_middle else fixed.step or step
            offsets = shape.locate(column, k * spacing, b * spacing)
            return [base + offset for base, offset in zip(bases, offsets, strict=True)]

        def trace_iteration(indices: Mapping[int, Any], resident: dict[int, Complex]) -> None:
            """Trace the butterfly at ``indices``, on both columns if they are paired."""
            for column in (0, 1) if paired else (indices[_COLUMN],):
                pointers = locate({**indices, _COLUMN: column})
                _trace_butterfly(shape, pointers, resident, resident_count)

        def trace_inner_loop(indices: Mapping[int, Any]) -> None:
            """Load the hoisted factors and trace the innermost loop at the outer ``indices``."""
            hoisted = range(resident_count if is_hoisted else 0)
            resident = {n: _load_factor(shape, locate(indices), n) for n in hoisted}
            for index in loop(extents[order[2]], pipeline=pipeline, independent=True):
                trace_iteration({**indices, order[2]: index}, dict(resident))

        for outer in loop(extents[order[0]]):
            for middle in loop(extents[order[1]]):
                trace_inner_loop({order[0]: outer, order[1]: middle})

    name = f"radix{shape.radix}_{shape.input_factors.kind.value}"
    if shape.conjugate_output:
        name += "_folded"
    return Kernel(run_pass, name=name, no_alias=paired)
