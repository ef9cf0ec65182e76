"""A pytest plugin that runs SciPy's own ``scipy.fft`` tests with the chip as the backend.

python -m pytest -p tests.support.scipy_plugin --pyargs scipy.fft.tests.test_basic
"""

from collections import Counter

import pytest
import scipy.fft

from godsont import ChipConfig, ScipyBackend

_backend = ScipyBackend(ChipConfig.preset("tiny"))
_outcomes = Counter()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Run a test with the backend, and count its outcome by whether the chip took part."""
    call_count, outcome = _backend.call_count, "failed"
    try:
        with scipy.fft.set_backend(_backend):
            result = yield
        outcome = "passed"
        return result
    finally:
        where = "on the chip" if _backend.call_count > call_count else "without the chip"
        _outcomes[outcome, where, item.originalname] += 1


def pytest_terminal_summary(terminalreporter):
    """Print the counts for each test function."""
    for (outcome, where, name), count in sorted(_outcomes.items()):
        terminalreporter.write_line(f"{count:4} {outcome} {where}: {name}")
