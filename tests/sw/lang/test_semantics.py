"""The semantics of kernels in the interpreter, and the errors for misuse."""

from fractions import Fraction

import numpy as np
import pytest

from godsont.errors import ChipFaultError, KernelError
from godsont.sw.lang import (
    Array,
    Kernel,
    Variable,
    fma,
    kernel,
    loop,
    maximum,
    minimum,
    select,
    to_int,
    when,
)
from godsont.sw.lang.operations import FUSED


def round_to_float32(exact):
    """Return the float32 nearest to the fraction ``exact``, with ties to even."""
    guess = np.float32(float(exact))
    neighbours = [np.nextafter(guess, -np.inf), guess, np.nextafter(guess, np.inf)]
    return min(neighbours, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.uint32) & 1))


@pytest.mark.parametrize("signs", FUSED)
def test_a_multiply_add_rounds_once(signs):
    rng = np.random.default_rng(3)
    # Products of odd 13-bit numbers often lie halfway, where a tiny addend decides.
    a, b = (rng.integers(2048, 4096, (2, 600)) * 2 + 1).astype(np.float32)
    c = (rng.standard_normal(600) * 2.0 ** rng.integers(-60, 26, 600)).astype(np.float32)
    a[:100] *= np.float32(2.0**-100)
    b[:100] *= np.float32(2.0**-62)
    c[:100] = 1e-44
    actual = FUSED[signs].evaluate(*(x.view(np.uint32) for x in (a, b, c))).view(np.float32)
    exact = [
        signs[0] * Fraction(x) * Fraction(y) + signs[1] * Fraction(z)
        for x, y, z in zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    ]
    assert actual.tolist() == [float(round_to_float32(value)) for value in exact]
    assert actual.tolist() != [float(np.float32(float(value))) for value in exact]


def test_only_a_product_with_one_use_is_fused():
    @kernel
    def compute_residues(a: float, b: float, c: float):
        shared = b * b
        return a * a - c, shared - c, shared, fma(b, b, -c)

    x = 1 + 2**-13
    rounded = float(np.float32(x) * np.float32(x))
    assert compute_residues.interpret(x, x, rounded) == (2**-26, 0.0, rounded, 2**-26)


def test_integer_operators_match_python_modulo_2_to_the_32():
    def evaluate_expressions(a, b):
        return a + b, a - b, a * b, a // 8, a % 8, a >> 3, a << 3, ~a, -a, abs(a), a <= b, a != b

    @kernel
    def compute(a: int, b: int):
        return evaluate_expressions(a, b)

    for a, b in np.random.default_rng(0).integers(-(2**31), 2**31, (50, 2)).tolist():
        wrapped = tuple((value + 2**31) % 2**32 - 2**31 for value in evaluate_expressions(a, b))
        assert compute.interpret(a, b) == wrapped


def test_complex_arithmetic_and_promotion():
    def evaluate_expressions(z, w, x, n):
        return z * w, z * 1j, 2 - z, z.conjugate() * x, z / 4, n + x, n * z, z**3, -w.imag

    @kernel
    def compute(z: complex, w: complex, x: float, n: int):
        return evaluate_expressions(z, w, x, n)

    arguments = 1.5 - 2j, -0.25 + 3j, 0.75, -6
    assert compute.interpret(*arguments) == evaluate_expressions(*arguments)


def test_special_floats():
    @kernel
    def compute(a: float, b: float):
        return minimum(a, b), maximum(a, b), to_int(a), a < b, a != b

    assert compute.interpret(np.nan, 2.0) == (2.0, 2.0, 0, 0, 1)
    assert compute.interpret(-3e10, np.nan)[2] == -(2**31)
    assert compute.interpret(-2.9, 1.0)[2] == -2
    assert np.signbit(compute.interpret(0.0, -0.0)[:2]).tolist() == [True, False]


@kernel
def multiply_matrices(c: Array[float], a: Array[float], b: Array[float], n: int):
    for row in loop(n):
        for column in loop(n):
            total = Variable(0.0)
            for k in loop(n):
                total += a[row * n + k] * b[k * n + column]
            c[row * n + column] = total


def test_nested_loops():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 5, 5)).astype(np.float32)
    c = np.zeros((5, 5), np.float32)
    assert multiply_matrices.interpret(c, a, b, 5) is None
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("n", [-4, 0, 1, 30])
def test_variables_conditions_and_empty_loops(n):
    @kernel
    def filter_positive(kept: Array[float], x: Array[float], n: int):
        count, best, best_index = Variable(0), Variable(-np.inf), Variable(-1)
        for i in loop(n):
            best_index.set(select(x[i] > best, i, best_index))
            best.set(maximum(best, x[i]))
            with when(x[i] > 0):
                kept[count] = x[i]
                count += 1
        return count, best_index

    x = np.random.default_rng(2).standard_normal(30).astype(np.float32)
    kept, used = np.zeros_like(x), x[: max(n, 0)]
    count, best_index = filter_positive.interpret(kept, x, n)
    np.testing.assert_array_equal(kept[:count], used[used > 0])
    assert best_index == (used.argmax() if n > 0 else -1)


def test_the_interpreter_catches_an_index_out_of_range():
    square = np.zeros(4, np.float32)
    with pytest.raises(ChipFaultError, match="outside every array"):
        multiply_matrices.interpret(square, square.copy(), square.copy(), 3)


def branch_in_python(x: Array[float], n: int):
    return 1 if x[0] > 0 else 2


def iterate_in_python(x: Array[float], n: int):
    for i in range(n):
        x[i] = 0


def read_after_loop(x: Array[float], n: int):
    for i in loop(n):
        last = x[i]
    return last


def return_from_when(x: Array[float], n: int):
    with when(n > 100):
        return 1
    return 2


def skip_iteration(x: Array[float], n: int):
    for i in loop(n):
        with when(x[i] < 0):
            continue
        x[i] = 1


def pass_when_to_if(x: Array[float], n: int):
    if when(n > 100):
        x[0] = 1


def exit_loop_early(x: Array[float], n: int):
    for i in loop(n):
        x[i] = 0
        break


def assign_float_to_int(x: Array[float], n: int):
    total = Variable(0)
    total += x[0]


def index_with_float(x: Array[float], n: int):
    return x[x[0]]


def store_complex_as_float(x: Array[float], n: int):
    x[0] = 1j


def unroll_by_three(x: Array[float], n: int):
    loop(n, unroll=3)


def enumerate_loop(x: Array[int], n: int):
    for count, i in enumerate(loop(n)):
        x[i] = count


def iterate_with_zip(x: Array[float], n: int):
    for i, weight in zip(loop(n), [1.0, 2.0], strict=False):
        x[i] = weight


def unpack_loop(x: Array[int], n: int):
    for _ in [*loop(n)]:
        x[0] += 1


def call_when_without_with(x: Array[float]):
    when(x[0] > 0)
    x[0] = 0.0


def compare_pointers_in_python(x: Array[float], y: Array[float]):
    if x != y:
        x[0] = y[0]


def compare_pointer_with_number(x: Array[int]):
    return x == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (enumerate_loop, r"test_semantics.py:\d+.*not enumerate"),
        (iterate_with_zip, r"only `for i in loop"),
        (unpack_loop, r"only `for i in loop"),
        (call_when_without_with, r"when\(\) at test_semantics.py:\d+ guards nothing"),
        (compare_pointers_in_python, r"select\(\)"),
        (compare_pointer_with_number, r"x\[0\]"),
        (branch_in_python, r"test_semantics.py:\d+.*select\(\)"),
        (iterate_in_python, r"use loop\(\)"),
        (read_after_loop, "outside the loop"),
        (return_from_when, "cannot leave a when"),
        (skip_iteration, "cannot leave a when"),
        (pass_when_to_if, "with when"),
        (exit_loop_early, "break or return"),
        (assign_float_to_int, "start the Variable with 0.0"),
        (index_with_float, "expected int"),
        (store_complex_as_float, "take .real"),
        (unroll_by_three, "power of two"),
    ],
)
def test_misuse_raises_a_specific_error(function, message):
    with pytest.raises(KernelError, match=f"kernel {function.__name__}.*{message}"):
        Kernel(function).program()


def test_a_large_integer_factor_keeps_its_sign():
    @kernel
    def scale(x: float, z: complex):
        return x * 2**31, 3_000_000_000 * x, z * 2**31

    assert scale.interpret(1.0, 1j) == (2.0**31, 3e9, 2.0**31 * 1j)


def test_inverting_a_condition_negates_it():
    @kernel
    def negate(x: float, n: int):
        return ~(x > 0), ~((x > 0) & (n != 3)), ~n

    assert [negate.interpret(1.0, n) for n in (1, 3)] == [(0, 0, -2), (0, 1, -4)]


def test_a_name_may_be_reused_in_a_loop():
    @kernel
    def shift(x: Array[float], n: int):
        value = x[0]
        x[n] = value
        for i in loop(n):
            value = x[i + 1]
            x[i] = value

    x = np.array([1, 2, 3, 0], np.float32)
    shift.interpret(x, 3)
    assert x.tolist() == [2, 3, 1, 1]


def test_a_loop_and_a_condition_may_be_used_again():
    @kernel
    def count(n: int):
        iterations, large, total = loop(n), when(n > 2), Variable(0)
        for _ in iterations:
            for _ in iterations:
                total += 1
        for _ in iterations:
            total += 100
        for _ in range(2):
            with large:
                total += 1000
        return total

    assert [count.interpret(n) for n in (2, 3)] == [204, 2309]


def test_pointers_compare_by_address():
    @kernel
    def compare(x: Array[float], y: Array[float], n: int):
        return x == y, x != y, x + n < y, x + n <= y, x + n > y, x + n >= y

    a, b = np.zeros((2, 4), np.float32)
    assert compare.interpret(a, a, 0) == (1, 0, 0, 1, 0, 1)
    assert compare.interpret(a, a, 1) == (1, 0, 0, 0, 1, 1)
    assert compare.interpret(a, a, -1) == (1, 0, 1, 1, 0, 0)
    assert compare.interpret(a, b, 0)[:2] == (0, 1)


def test_parameters_need_annotations():
    with pytest.raises(KernelError, match="'n' of kernel"):
        kernel(lambda n: n)
    with pytest.raises(KernelError, match=r"core\.call"):
        multiply_matrices(0, 0, 0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 0, 0), "takes 4 arguments, not 3"),
        ((0, 0, 0, 1.5), "'n'.*must be an integer, not float"),
        ((0, 2, 0, 1), "'a'.*not a multiple of 4"),
        ((np.zeros(3), 0, 0, 1), "'c'.*address of float32 elements, not ndarray"),
        ((0, 0, 0, 2**32), "does not fit in 32 bits"),
    ],
)
def test_arguments_are_checked(arguments, message):
    with pytest.raises(KernelError, match=message):
        multiply_matrices.encode_arguments(arguments)


def test_inverting_a_folded_comparison_negates_it():
    @kernel
    def negate(n: int):
        one, flag = Variable(1), Variable(n > 0)
        with when(n):
            flag.set(~flag)
        return ~(one < 2), ~((one < 2) & (n > 0)), ~select(n, one > 2, n > 9), ~flag, ~one

    assert negate.interpret(1) == (0, 0, 1, 1, -2)


@kernel
def square_and_increment(x: float, count: int):
    for _ in range(count // 3):
        x *= x
    x += 1
    return x


def test_an_inlined_kernel_takes_arguments_by_value_and_as_annotated():
    @kernel
    def call_inlined(n: int):
        variable = Variable(2.0)
        return square_and_increment(n, 3), square_and_increment(variable, 0), variable

    assert call_inlined.interpret(2**20) == (2.0**40, 3.0, 2.0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (lambda x, n: square_and_increment(1j, 0), "'x' of kernel square.*expected float"),
        (lambda x, n: square_and_increment(1.0), "takes 2 arguments, not 1"),
        (lambda x, n: multiply_matrices(x, x, x, n), r"must be an Array\[float\], not Array\[int"),
        (lambda x, n: n < 3_000_000_000, "reads as -1294967296"),
        (lambda x, n: n >= 2**31, "reads as -2147483648"),
        (lambda x, n: n == 0xFFFF_FFFF, "reads as -1;"),
        (lambda x, n: minimum(n, 0xFFFF_FFFF), "reads as -1;"),
        (lambda x, n: 0x8000_0000 >> n, "reads as"),
        (lambda x, n: n < Variable(2**31), "reads as"),
        (lambda x, n: select(n, 2**31, 0) * 0.5, r"constant of 2\*\*31 or more"),
        (lambda x, n: 3_000_000_000, "a result is 3000000000"),
        (lambda x, n: loop(2**31), "the count of loop"),
        (lambda x, n: x[2**30], "does not fit in int32"),
        (lambda x, n: n >> 32, "shift count is 32"),
        (lambda x, n: n << -1, "shift count is -1"),
    ],
)
def test_values_that_would_change_meaning_are_rejected(expression, message):
    @kernel
    def evaluate(x: Array[int], n: int):
        return expression(x, n)

    with pytest.raises(KernelError, match=message):
        evaluate.program()


def test_unsigned_constants_work_as_bit_patterns():
    @kernel
    def compute_hash(x: Array[int], n: int):
        digest = Variable(0x811C_9DC5)
        for i in loop(n):
            digest.set((digest ^ x[i]) * 0x0100_0193)
        x[0] = 0xDEAD_BEEF
        return digest >> 16 & 0xFFFF, digest & 0x8000_0000 == 0x8000_0000

    x = np.array([ord("a")], np.int32)
    assert compute_hash.interpret(x, 1) == (0xE40C, 1)  # FNV-1a of "a" is 0xE40C292C.
    assert x.view(np.uint32)[0] == 0xDEAD_BEEF


@kernel
def add_one(y: Array[int], x: Array[int], n: int):
    for i in loop(n):
        y[i] = x[i] + 1
    return y == x + 1


def test_overlapping_views_share_their_memory():
    values = np.zeros(5, np.int32)
    assert add_one.interpret(values[1:], values[:-1], 4) == 1
    assert values.tolist() == [0, 1, 2, 3, 4]
    add_one.interpret(values[::2], values[::2], 3)
    assert values.tolist() == [1, 1, 3, 3, 5]
    add_one.interpret(values[1::2], values[::2], 2)
    assert values.tolist() == [1, 2, 3, 4, 5]


def test_stores_that_cannot_reach_their_array_are_errors():
    values = np.zeros(4, np.int32)
    with pytest.raises(KernelError, match="strided view that overlaps 'x'"):
        add_one.interpret(values[::-1], values, 4)
    with pytest.raises(ChipFaultError, match=r"test_semantics.py:\d+, array y.*read-only"):
        add_one.interpret(np.frombuffer(bytes(16), np.int32), values, 4)


def test_a_view_that_overlaps_itself_can_be_read_but_not_written():
    @kernel
    def copy_items(destination: Array[int], source: Array[int]):
        for i in loop(6):
            destination[i] = source[i]

    windows = np.lib.stride_tricks.as_strided(np.arange(4, dtype=np.int32), (2, 3), (4, 4))
    items = np.zeros(6, np.int32)
    copy_items.interpret(items, windows)
    assert items.tolist() == [0, 1, 2, 1, 2, 3]
    with pytest.raises(ChipFaultError, match="read-only"):
        copy_items.interpret(windows, items)
