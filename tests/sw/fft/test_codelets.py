"""The generated butterflies, run by the interpreter, against NumPy."""

from functools import partial

import numpy as np
import pytest

from godsont import ChipConfig, FftKernel, UsageError
from godsont.sw.fft.codelets.butterfly import (
    count_operations,
    count_real_operations,
    trace_dft,
    trace_real_dft,
)
from godsont.sw.fft.factorization import list_radices
from godsont.sw.lang import Array, kernel, loop
from tests.support.plans import assert_close, make_noise


def count_fp_instructions(code):
    nodes = code.program().scope.body
    return sum(node.operation.name.startswith("f") and not node.operation.space for node in nodes)


def make_dft_kernel(size, is_twiddled=False, **options):
    @kernel
    def transform(x: Array[complex], w: Array[complex]):
        def load(index):
            return x[index], w[index] if is_twiddled else None

        for k, value in trace_dft([partial(load, n) for n in range(size)], 1, **options):
            x[k] = value

    return transform


@pytest.mark.parametrize("size", [1, *list_radices(64)])
@pytest.mark.parametrize("is_twiddled", [False, True])
def test_a_butterfly_is_a_dft(size, is_twiddled):
    x, w = make_noise(2, size)
    expected = np.fft.fft(x.astype(complex) * (w if is_twiddled else 1))
    make_dft_kernel(size, is_twiddled).interpret(x, w)
    assert_close(x, expected, 2e-7)


@pytest.mark.parametrize(
    ("size", "expected"),
    [(2, 4), (3, 12), (4, 16), (5, 36), (7, 66), (8, 52), (9, 88), (12, 96), (16, 144), (20, 224)],
)
def test_the_instruction_count_is_that_of_the_traced_code(size, expected):
    assert count_fp_instructions(make_dft_kernel(size)) == count_operations(size).total == expected


@pytest.mark.parametrize("size", [2, 4, 8, 16])
def test_a_butterfly_can_conjugate_its_upper_half(size):
    x = make_noise(size)
    lower, upper = np.split(np.fft.fft(x.astype(complex)), 2)
    make_dft_kernel(size, conjugate_output=True).interpret(x, x.copy())
    assert_close(x, np.concatenate([lower, upper.conj()]), 2e-7)


@pytest.mark.parametrize(("size", "expected"), [(2, 2), (4, 6), (8, 20), (16, 58), (32, 156)])
def test_a_real_butterfly_gives_the_lower_half(size, expected):
    @kernel
    def transform(x: Array[float], y: Array[complex]):
        for k, value in trace_real_dft(range(size), lambda a, b: (x[a] + x[b], x[a] - x[b])):
            y[k] = value

    x, y = make_noise(size, real=True), np.zeros(size // 2, np.complex64)
    transform.interpret(x, y)
    assert_close([y[0].real, *y[1:], y[0].imag], np.fft.rfft(x.astype(float)), 2e-7)
    assert count_fp_instructions(transform) == count_real_operations(size) == expected


@pytest.mark.parametrize(("size", "inverse"), [(1, False), (13, True), (60, False), (343, True)])
def test_the_one_core_fft_is_a_dft(size, inverse):
    fft, x = FftKernel(size, inverse=inverse), make_noise(size)
    expected = (np.fft.ifft if inverse else np.fft.fft)(x.astype(complex))
    fft.interpret(x, np.zeros_like(x), fft.table)
    assert_close(x, expected)


def test_a_users_kernel_calls_the_one_core_fft_on_the_chip(tiny):
    fft, signal = FftKernel(96), make_noise(3, 96)

    @kernel
    def compute_powers(x: Array[complex], work: Array[complex], table: Array[complex], rows: int):
        for row in loop(rows):
            fft(x + 96 * row, work, table)
            for k in loop(96):
                x[96 * row + k] *= x[96 * row + k].conjugate()

    data, roots = tiny.alloc(signal.nbytes), tiny.alloc(fft.table.nbytes)
    tiny.write(data, signal)
    tiny.write(roots, fft.table)

    async def program(core):
        x, work, table = (core.alloc(n) for n in (signal.nbytes, 8 * 96, fft.table.nbytes))
        await core.copy(dst=x, src=data, nbytes=signal.nbytes)
        await core.copy(dst=table, src=roots, nbytes=fft.table.nbytes)
        await core.call(compute_powers, x, work, table, 3)
        await core.copy(dst=data, src=x, nbytes=signal.nbytes)

    tiny.run(program, cores=1)
    assert_close(
        tiny.read(data, np.complex64, (3, 96)), abs(np.fft.fft(signal.astype(complex))) ** 2
    )


@pytest.mark.parametrize(("size", "fp_registers"), [(23, 64), (7, 16)])
def test_the_one_core_fft_rejects_a_prime_without_a_butterfly(size, fp_registers):
    with pytest.raises(UsageError, match="use FftPlan"):
        FftKernel(size, config=ChipConfig(fp_registers=fp_registers))
