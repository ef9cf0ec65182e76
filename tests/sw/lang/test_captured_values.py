"""A kernel is traced again when a value that it captures changes, and only then."""

from functools import partial
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest

from godsont import ChipConfig
from godsont.sw.lang import Kernel, kernel, loop
from godsont.sw.stream import Input, Organisation, Output, StreamConfig, stream_kernel
from godsont.sw.stream.microcode import compile_kernel

CHIP = ChipConfig.preset("tiny")
CLASS = "class Gain:\n    value = 2\n    def get(self): return self.value\ngain = Gain()"


@pytest.mark.parametrize(
    ("setup", "expression", "change"),
    [
        ("gain = 2", "gain", "gain = 7"),
        ("gain = [[2]]", "gain[0][0]", "gain[0][0] = 7"),
        ("gain = {'k': 2}", "gain['k']", "gain['k'] = 7"),
        ("gain = np.array([2, 0])", "gain[0]", "gain[0] = 7"),
        ("base = np.full((3, 3), 2); gain = base[:, 1]", "gain[2]", "base[2, 1] = 7"),
        ("gain = SimpleNamespace(value=2)", "gain.value", "gain.value = 7"),
        ("gain = SimpleNamespace(k1=2)", "getattr(gain, f'k{1}')", "gain.k1 = 7"),
        (CLASS, "gain.get()", "gain.value = 7"),
        (CLASS, "gain.get()", "Gain.value = 7"),
        ("gain = 2\ndef get(): return gain", "get()", "gain = 7"),
        ("def get(): return 2", "get()", "def get(): return 7"),
        ("def get(gain=2): return gain", "get()", "get.__defaults__ = (7,)"),
        ("def get(): return 2", "get()", "get.__code__ = (lambda: 7).__code__"),
        ("gain = [(2, 1.0)]", "gain[0][0]", "gain[0] = 7, 1.0"),
        ("gain = np.poly1d([1, 2])", "gain[0]", "gain[0] = 7"),
        (
            "import configparser; gain = configparser.ConfigParser({'k': 2})",
            "int(gain['DEFAULT']['k'])",
            "gain['DEFAULT']['k'] = '7'",
        ),
        ("gain = [2]; get = partial(max, gain)", "get()", "gain.append(7)"),
        ("gain = 2\n@kernel\ndef get(): return gain", "get()", "gain = 7"),
        ("gain = type(np)('settings'); gain.value = 2", "gain.value", "gain.value = 7"),
    ],
)
def test_a_changed_global_is_used(setup, expression, change):
    namespace = {"np": np, "SimpleNamespace": SimpleNamespace, "partial": partial, "kernel": kernel}
    exec(f"{setup}\ndef scale(x: int): return x * {expression}", namespace)
    scale = Kernel(namespace["scale"])
    assert scale.interpret(10) == 20
    exec(change, namespace)
    assert scale.interpret(10) == 70


def test_code_is_reused_for_equal_values_and_equal_ir():
    gain, log = 2.0, []

    @kernel
    def scale(x: float):
        return x * gain if len(log) < 99 else x

    first = scale.compile(CHIP)
    log.append("this does not affect the IR")
    assert scale.compile(CHIP) is first
    gain = -0.0
    second = scale.compile(CHIP)
    gain = 0.0
    assert len({first, second, scale.compile(CHIP)}) == 3
    gain = 2.0
    assert scale.compile(CHIP) is first


def test_attributes_that_the_kernel_does_not_name_cause_no_retrace(capsys):
    job = SimpleNamespace(gain=2, results=[])

    @kernel
    def scale(x: int):
        print("tracing")
        return x * job.gain

    for x in range(3):
        job.results.append(scale.interpret(x))
    assert job.results == [0, 2, 4]
    assert capsys.readouterr().out == "tracing\n"


def test_reflection_does_not_make_a_kernel_capture_its_own_traces(capsys):
    settings = SimpleNamespace(gain=2)

    @kernel
    def scale(x: int):
        print(scale.name)
        return x * sum(vars(settings).values())

    assert [scale.interpret(1) for _ in range(3)] == [2, 2, 2]
    assert capsys.readouterr().out == "scale\n"
    settings.offset = 1
    assert scale.interpret(1) == 3


def test_a_stream_kernel_is_compiled_again():
    gain = 2

    @stream_kernel
    def scale(values: Annotated[Input, np.int32], out: Annotated[Output, np.int32]):
        for _ in loop(values.groups):
            out.write(values.read() * gain)

    first = compile_kernel(scale, Organisation((1, 1)), StreamConfig())
    gain = 7
    second = compile_kernel(scale, Organisation((1, 1)), StreamConfig())
    assert first.words.tobytes() != second.words.tobytes()


def test_a_value_that_changes_between_calls_of_one_run_is_used(tiny):
    gain = 0

    @kernel
    def scale(x: int):
        return x * gain

    async def program(core):
        nonlocal gain
        results = []
        for index in range(3):
            gain = index + 2
            results.append(await core.call(scale, 10))
        return results

    assert tiny.run(program, cores=1).results[0] == [20, 30, 40]
