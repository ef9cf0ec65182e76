"""Compiled kernels on the core's RTL, against the interpreter."""

import re

import numpy as np
import pytest

from godsont import Chip, ChipConfig
from godsont.errors import KernelError
from godsont.sw.lang import Array, Memory, Variable, kernel, loop
from tests.support.paths import ROOT
from tests.support.random_kernels import generate_case

TINY = ChipConfig.preset("tiny")
FEW_REGISTERS = TINY.changed({"fp_latency": 9, "fp_registers": 16, "int_registers": 16})
CALL_COUNT = 3


def to_bytes(results):
    return np.array(results, np.complex128).tobytes()


def assert_rtl_matches_interpreter(chip, kernel, data, calls):
    """Make ``calls`` on ``data`` in the SPM, and compare the results and the memory bit for bit."""
    base, memory = chip.spm_base(0), Memory()
    memory.map(base, data)
    chip.write(base, data)
    expected = [kernel.interpret(*arguments, memory=memory) for arguments in calls]

    async def program(core):
        return [await core.call(kernel, *arguments) for arguments in calls]

    results = chip.run(program, cores=1).results[0]
    assert to_bytes(results) == to_bytes(expected), (kernel.name, results, expected)
    stored = chip.read(base, np.uint32, data.nbytes // 4)
    np.testing.assert_array_equal(stored, memory.read(base, np.uint32, len(stored)), kernel.name)


def check_random_kernels(config, seeds):
    """Compare the RTL with the interpreter on the kernel of each seed that fits ``config``."""
    chip, compiled = Chip(config), []
    for seed in seeds:
        case = generate_case(seed)
        try:
            compiled.append(case.kernel.compile(config))
        except KernelError as error:
            assert "more than the" in str(error)
            continue
        calls = [case.draw_arguments(chip.spm_base(0)) for _ in range(CALL_COUNT)]
        assert_rtl_matches_interpreter(chip, case.kernel, case.data, calls)
    assert len(compiled) > len(seeds) // 2
    assert any(report.stages > 2 for code in compiled for report in code.assembly.loops)


@pytest.mark.parametrize("config", [TINY, FEW_REGISTERS], ids=["tiny", "few_registers"])
def test_random_kernels_match_the_interpreter(config):
    check_random_kernels(config, range(40))


@pytest.mark.slow
@pytest.mark.parametrize("config", [TINY, FEW_REGISTERS, TINY.changed({"fp_latency": 1})])
def test_many_random_kernels_match_the_interpreter(config):
    check_random_kernels(config, range(40, 1000))


@pytest.mark.parametrize("unroll", [1, 4])
def test_a_deep_pipeline_is_correct_for_every_trip_count(tiny, unroll):
    @kernel
    def evaluate_polynomial(x: Array[float], n: int):
        total = Variable(0.0)
        for i in loop(n, unroll=unroll):
            x[i] = ((x[i] * 0.5 + 0.25) * 0.75 - 0.125) * 0.3 + 0.1
            total += x[i]
        return total

    assert evaluate_polynomial.compile(TINY).assembly.loops[0].stages > 1 + (unroll == 1)
    data = np.random.default_rng(1).standard_normal(32).astype(np.float32)
    assert_rtl_matches_interpreter(
        tiny, evaluate_polynomial, data, [(tiny.spm_base(0), n) for n in range(-2, 30)]
    )


@pytest.mark.parametrize("distance", [-3, -1, 0, 1, 2, 5])
def test_loop_carried_memory_dependences_are_kept(tiny, distance):
    @kernel
    def copy_shifted(x: Array[float], n: int):
        for i in loop(n):
            x[i + 8 + distance] = x[i + 8] * 0.5 + 1
        return n

    data = np.arange(64, dtype=np.float32)
    assert_rtl_matches_interpreter(tiny, copy_shifted, data, [(tiny.spm_base(0), 40)])


def test_an_iteration_takes_the_reported_initiation_interval(tiny):
    @kernel(no_alias=True)
    def scale(y: Array[complex], x: Array[complex], a: complex, n: int):
        for i in loop(n):
            y[i] = a * x[i]

    def count_cycles(n):
        async def program(core):
            await core.call(scale, core.spm_base, core.spm_base + 4096, 1j, n)

        return tiny.run(program, cores=1).cycles

    (report,) = scale.compile(TINY).assembly.loops
    assert count_cycles(300) - count_cycles(100) == 200 * report.initiation_interval


def test_the_manuals_example_runs(capsys):
    manual = (ROOT / "docs" / "kernels.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    (quoted,) = re.findall(r"loop at dot.py:\d+(.*)", manual)
    assert quoted in capsys.readouterr().out
