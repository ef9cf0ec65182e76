"""Each example checks itself against NumPy, under the race monitor."""

import ast

import numpy as np
import pytest

import godsont
from godsont import ChipConfig, WrongResultError, run_program
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
TINY = ChipConfig.preset("tiny")
ODD_ARGUMENTS = {
    "first_copy": {"size": 1001},
    "transpose": {"rows": 515, "columns": 5},
    "fir": {"taps": 7, "block": 40},
    "peak": {"size": 777},
    "matmul": {"size": 24, "tile": 12},
    "stencil": {"height": 11, "width": 6, "steps": 3},
    "reduction": {"size": 1001},
}


def run_example(name, *args, **options):
    """Run ``examples/<name>.py`` with ``run_program``, and return its result."""
    return run_program(EXAMPLES / f"{name}.py", *args, **options)


@pytest.mark.parametrize("name", ODD_ARGUMENTS)
def test_defaults_work_on_the_default_chip_and_on_tiny(name):
    large, small = run_example(name), run_example(name, TINY)
    assert (large.report.cores, small.report.cores) == (64, 4)
    np.testing.assert_allclose(large.output, small.output, rtol=1e-5)


@pytest.mark.parametrize("name", ODD_ARGUMENTS)
def test_odd_sizes_and_core_counts_give_the_same_result(name):
    outputs = [run_example(name, TINY, ODD_ARGUMENTS[name], cores=cores).output for cores in (1, 3)]
    outputs.append(run_example(name, None, ODD_ARGUMENTS[name], cores=13).output)
    for output in outputs[1:]:
        np.testing.assert_allclose(output, outputs[0], rtol=1e-5)


@pytest.mark.parametrize("kind", [np.float32, np.complex64])
@pytest.mark.parametrize("length", [1, 333])
def test_examples_work_on_the_users_signal(kind, length):
    values = np.random.default_rng(length).normal(size=(2, length))
    signal = (values[0] + 1j * values[1] if kind is np.complex64 else values[0]).astype(kind)

    def get_output(name, **arguments):
        return run_example(name, TINY, arguments, signal=signal, cores=3).output

    np.testing.assert_array_equal(get_output("first_copy"), signal)
    np.testing.assert_array_equal(get_output("transpose", columns=1), [signal])
    mean_of_two = (signal + np.pad(signal[:-1], (1, 0))) / 2
    np.testing.assert_allclose(get_output("fir", taps=2), mean_of_two, atol=1e-6)
    assert get_output("peak") == np.abs(signal).argmax()
    assert get_output("reduction") == pytest.approx(np.vdot(signal, signal).real, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "correct", "faulty"),
    [
        ("first_copy", "core.share(block_count)", "core.share(block_count - 1)"),
        ("transpose", "src_stride=8 * columns", "src_stride=8"),
        ("fir", "+= h[tap]", "-= h[tap]"),
        ("peak", "first + i", "i"),
        ("matmul", "(right_address, k, j)", "(right_address, j, k)"),
        ("stencil", "core.id > 0", "core.id > 1"),
        ("reduction", "async with core.lock(0)", "if True"),
    ],
)
def test_example_check_detects_an_injected_bug(tmp_path, name, correct, faulty):
    source = (EXAMPLES / f"{name}.py").read_text()
    assert correct in source
    (broken := tmp_path / "broken.py").write_text(source.replace(correct, faulty))
    with pytest.raises(WrongResultError):
        run_program(broken, TINY, ODD_ARGUMENTS[name], check_races=False)


@pytest.mark.parametrize("name", ODD_ARGUMENTS)
def test_examples_import_only_public_names(name):
    nodes = ast.walk(ast.parse((EXAMPLES / f"{name}.py").read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports} == {"godsont"}
    assert {alias.name for node in imports for alias in node.names} <= set(godsont.__all__)
