"""Kernel faults, print and assert, the instruction trace, the profile and the breakdown."""

import inspect
import json
import re

import numpy as np
import pytest

from godsont import (
    Array,
    Chip,
    ChipConfig,
    ChipFaultError,
    InstructionTrace,
    KernelAssertionError,
    LineProfile,
    UsageError,
    Variable,
    kernel,
    kernel_assert,
    kernel_print,
    loop,
    when,
)
from godsont.sim.cli import main
from godsont.sim.monitors import line_profile

TINY = ChipConfig.preset("tiny")


@kernel
def gather(y: Array[float], x: Array[float], indices: Array[int], count: int):
    for i in loop(count):
        index = indices[i]
        value = x[index]
        y[i] = value * 0.5


@kernel
def sum_positive(x: Array[float], count: int):
    total = Variable(0.0)
    for i in loop(count):
        with when(x[i] > 0):
            total += x[i]
    return total


@kernel
def print_elements(x: Array[float], count: int):
    for i in loop(count):
        kernel_assert(x[i] < 100, "element", i)
        kernel_print(t"x[{i}] = {x[i]:.1f}")


def find_line(function, text):
    lines, first = inspect.getsourcelines(function.__wrapped__)
    return first + next(index for index, line in enumerate(lines) if text in line)


def prepare_gather(chip, indices):
    """Return a program that gathers from global memory, and the address of that table."""
    table = chip.alloc(4096)
    chip.write(table, np.arange(1024, dtype=np.float32))
    for core in range(chip.config.cores):
        chip.write(chip.spm_base(core), np.array(indices, np.int32))

    async def program(core):
        await core.call(sum_positive, core.spm_base, 0)  # So that gather's entry is not 0.
        await core.call(gather, core.spm_base + 4096, table, core.spm_base, len(indices))

    return program, table


@pytest.mark.parametrize("check_races", [True, False])
@pytest.mark.parametrize("array", ["x", "y"])
def test_kernel_fault_names_line_bundle_and_array(array, check_races):
    chip = Chip(TINY, check_races=check_races)
    program, _ = prepare_gather(chip, [0, 1, 1 << 24, 2])
    if array == "y":

        async def program(core):
            await core.call(gather, core.spm_base + TINY.spm_bytes - 4, *[core.spm_base] * 2, 2)

    with pytest.raises(ChipFaultError) as caught:
        chip.run(program, 1)
    line = find_line(gather, "x[index]" if array == "x" else "y[i]")
    pattern = (
        rf"kernel gather accessed the unmapped .* {array} at test_debugging.py:{line}, bundle (\d+)"
    )
    bundle = int(re.search(pattern, str(caught.value).splitlines()[0])[1])
    assert gather.compile(TINY).accesses[bundle].array == array


@pytest.mark.parametrize("check_races", [True, False])
def test_kernel_prints_join_the_log_in_time_order(check_races):
    chip = Chip(TINY, check_races=check_races)
    data = chip.alloc(64)
    chip.write(data, np.float32([1.5, -2, 3]))

    async def program(core):
        await core.call(sum_positive, data, 0)
        core.log("before")
        await core.call(print_elements, data, 3 * core.id)
        core.log("after")

    for _ in range(2):
        logs = chip.run(program, 2).logs
        texts = [text for _, core, text in logs if core == 1]
        assert texts == ["before", "x[0] = 1.5", "x[1] = -2.0", "x[2] = 3.0", "after"]
        assert len(logs) == 7


def test_failed_assertion_stops_the_program_at_the_call(tiny):
    tiny.write(tiny.spm_base(0), np.float32([1, 2, 300, 4]))
    steps = []

    async def program(core):
        await core.call(print_elements, core.spm_base, 4)
        steps.append("continued")

    line = find_line(print_elements, "kernel_assert")
    pattern = (
        rf"core 0, cycle \d+: kernel print_elements, bundle \d+: .*py:{line} failed: element 2"
    )
    with pytest.raises(KernelAssertionError, match=pattern):
        tiny.run(program, 1)
    assert not steps


def test_breakdown_separates_dcache_stalls(tiny):
    program, _ = prepare_gather(tiny, np.arange(0, 1024, 8))
    report = tiny.run(program, 2)
    breakdown = report.breakdown
    assert sum(breakdown.values()) == report.cycles
    assert breakdown["dcache_stall"] > 128 * 10
    # What remains is the bundles, and a few cycles to start and end each of the two calls.
    assert 0 < breakdown["compute"] - report.total("bundles") / 2 < 20


@pytest.mark.parametrize("drain_cycles", [50, 1 << 19])
def test_profile_agrees_with_the_counters_and_blames_the_gather(monkeypatch, drain_cycles):
    monkeypatch.setattr(line_profile, "CORE_CYCLES_PER_DRAIN", drain_cycles)
    profile = LineProfile()
    chip = Chip(TINY, monitors=[profile])
    program, table = prepare_gather(chip, np.random.default_rng(2).integers(0, 1024, 200))
    reports = [chip.run(program, 2), chip.run(lambda core: core.call(sum_positive, table, 9))]
    lines = profile.lines
    assert sum(line.issue + line.latency for line in lines) == sum(
        r.total("bundles") for r in reports
    )
    assert sum(line.dcache_stall for line in lines) == sum(
        r.total("dcache_stall_cycles") for r in reports
    )
    assert (lines[0].kernel, lines[0].line) == ("gather", find_line(gather, "x[index]"))
    assert "value = x[index]" in profile.format_table().splitlines()[2]


def test_trace_shows_each_result_and_a_window_is_part_of_the_whole(tmp_path):
    def trace(**window):
        monitor = InstructionTrace(tmp_path / "trace.txt", core=1, **window)
        chip = Chip(TINY, monitors=[monitor])
        program, table = prepare_gather(chip, [100, 7, 900, 901])
        report = chip.run(program, 2)
        return report, table, (tmp_path / "trace.txt").read_text().splitlines()[2:]

    report, table, lines = trace()
    text = "\n".join(lines)
    loads = re.findall(
        rf"py:{find_line(gather, 'x[index]')} +fload.* x at (\w+) +f\d+ = (\S+)", text
    )
    assert loads == [(hex(table + 4 * index), f"{index}.0") for index in (100, 7, 900, 901)]
    assert re.findall(r"fmul.* = (\S+)", text) == ["50.0", "3.5", "450.0", "450.5"]
    counters = report.counters["core1"]
    assert sum(map(int, re.findall(r"stall of (\d+)", text))) == counters["dcache_stall_cycles"]
    issue_cycles = {int(line.split()[0]) for line in lines if "stall" not in line}
    assert len(issue_cycles) == counters["bundles"]
    start, stop = sorted(issue_cycles)[8], sorted(issue_cycles)[-6] + 1
    expected = [line for line in lines if start <= int(line.split()[0]) < stop]
    if "stall" in expected[-1]:
        expected.pop()
    assert trace(start=start, stop=stop)[2] == expected


@pytest.mark.parametrize("options", [{"core": -1}, {"start": 5, "stop": 5}, {"core": 4}], ids=str)
def test_invalid_trace_is_rejected(tmp_path, options):
    with pytest.raises(UsageError):
        Chip(TINY, monitors=[InstructionTrace(tmp_path / "t.txt", **options)]).run(
            lambda core: core.cycle()
        )


def test_words_through_python_are_counted(tiny):
    data = tiny.alloc(64)

    async def program(core):
        await core.write(data, await core.read(data + 4))
        await core.poll(data, 0, 0)
        await core.cycle()
        await core.call(sum_positive, data, 4)
        tiny.read(data, np.int32, 10)

    tiny.write(data, np.zeros(16, np.float32))
    assert tiny.run(program, 1).python_words == 2 + 1 + 10


PROGRAM = """
from godsont import Array, kernel, loop
from godsont.sw.lang import kernel_print

@kernel
def clear(x: Array[int], count: int):
    kernel_print("count is", count)
    for i in loop(count):
        x[i] = 0

def main(chip, count=4):
    chip.run(lambda core: core.call(clear, core.alloc(16), count), 1)
"""


def test_command_prints_listing_messages_and_trace_when_the_run_fails(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clear.py").write_text(PROGRAM)
    command = ["run", "clear.py", "--chip", "tiny"]
    assert main([*command, "--arg", "count=5", "--listing", "--trace", "trace.txt"]) == 1
    output = capsys.readouterr()
    assert "count is 5" in output.out and re.search(r"clear: \d+ bundles", output.out)
    assert "x[4]" in output.err
    assert (tmp_path / "trace.txt").read_text().count("clear.py:9") >= 5
    assert main([*command, "--arg", "count=5", "--no-race-check", "--profile", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert {7, 8, 9} <= {line["line"] for line in figures["profile"]}
    assert main([*command, "--trace-core", "1"]) == 2
