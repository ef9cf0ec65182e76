"""Random programs against their own text run as plain NumPy code, which is never traced."""

import numpy as np
import pytest

from godsont.errors import KernelError
from godsont.sw.lang import Memory
from tests.support.random_kernels import ELEMENT_COUNT, generate_case

BASE = 0x1000


def assert_matches_numpy(case, base, arguments, actual_results, actual_data):
    """Compare results and memory by value, so the sign of a zero does not count."""
    expected_data = case.data.copy()
    expected_results = case.run_numpy(expected_data, base, arguments)
    assert list(actual_results) == [value.item() for value in expected_results], case.source
    for part, dtype in (slice(ELEMENT_COUNT), np.int32), (slice(ELEMENT_COUNT, None), np.float32):
        actual, expected = actual_data[part].view(dtype), expected_data[part].view(dtype)
        np.testing.assert_array_equal(actual, expected, case.source)


def check_interpreter(case):
    """Compare one interpreted call of ``case`` with NumPy."""
    arguments, memory = case.draw_arguments(BASE), Memory()
    memory.map(BASE, case.data)
    results = case.kernel.interpret(*arguments, memory=memory)
    data = memory.read(BASE, np.uint32, len(case.data))
    assert_matches_numpy(case, BASE, arguments, results, data)


def check_python_state(seeds):
    """Require a match or a rejection for each seed, and a fair share of both."""
    rejection_count = 0
    for seed in seeds:
        try:
            check_interpreter(generate_case(seed, exact=True, python_state=True))
        except KernelError as error:
            assert "Variable" in str(error)
            rejection_count += 1
    assert len(seeds) // 10 < rejection_count < len(seeds) * 3 // 4


def test_the_interpreter_matches_numpy():
    for seed in range(100):
        check_interpreter(generate_case(seed, exact=True))


def test_the_rtl_matches_numpy(tiny):
    base = tiny.spm_base(0)
    for seed in range(100, 130):
        case = generate_case(seed, exact=True)
        arguments = case.draw_arguments(base)

        async def program(core, case=case, arguments=arguments):
            return await core.call(case.kernel, *arguments)

        tiny.write(base, case.data)
        results = tiny.run(program, cores=1).results[0]
        data = tiny.read(base, np.uint32, len(case.data))
        assert_matches_numpy(case, base, arguments, results, data)


def test_programs_with_python_state_match_numpy_or_are_rejected():
    check_python_state(range(80))


@pytest.mark.slow
def test_many_programs_with_python_state_match_numpy_or_are_rejected():
    check_python_state(range(80, 2000))
