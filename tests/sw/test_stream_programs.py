"""Stream programs: ordering, overlap, strips, timing, and their errors."""

from random import Random
from typing import Annotated

import numpy as np
import pytest

from godsont.errors import ChipFaultError, KernelError, StuckError, UsageError
from godsont.hdl.stream.commands import Action
from godsont.hdl.stream.isa import BUNDLE_WORDS
from godsont.sim.stream import StreamProcessor
from godsont.sw.lang import Variable, fma, loop
from godsont.sw.stream import (
    Input,
    Organisation,
    Output,
    StreamProgram,
    choose,
    cluster_index,
    map_kernel,
    scratchpad,
    stream_kernel,
)
from godsont.sw.stream.records import compute_part_widths, parse_fields

Ints, IntsOut = Annotated[Input, np.int32], Annotated[Output, np.int32]
VALUES = np.arange(64, dtype=np.int32)


@pytest.fixture(scope="module")
def processor():
    return StreamProcessor()


@stream_kernel
def multiply_add(a: Ints, b: Ints, factor: int, out: IntsOut):
    for _ in loop(a.groups):
        out.write(a.read() * factor + b.read())


@stream_kernel
def accumulate(a: Ints, out: IntsOut):
    total = Variable(0)
    for _ in loop(a.groups):
        total += a.read()
        out.write(total)


def create_loaded_stream(program, array):
    stream = program.stream(array.dtype, len(array))
    program.load(stream, program.region(array))
    return stream


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_commands_act_as_if_in_order(seed):
    """Every block is clocked throughout, which also checks its ``idle``."""
    rng, program, expected = Random(seed), StreamProgram(), {}
    contents = [np.arange(96, dtype=np.int32) * n for n in range(4)]
    streams = [create_loaded_stream(program, array) for array in contents]
    for _ in range(40):
        a, b, out = rng.sample(range(4), 3)
        length = rng.choice([16, 40, 96])
        source, destination = (
            slice(n, n + length) for n in rng.choices(range(0, 97 - length, 8), k=2)
        )
        if (choice := rng.random()) < 0.4:
            program.run(
                multiply_add, streams[a][source], streams[b][source], 3, streams[out][destination]
            )
            contents[out][destination] = contents[a][source] * 3 + contents[b][source]
            continue
        values = np.array(rng.choices(range(1000), k=length), np.int32)
        region = program.region(values, on_host=rng.random() < 0.3)
        if choice < 0.65:
            program.load(streams[a][source], region)
            contents[a][source] = values
        else:
            program.store(streams[a][source], region)
            expected[region] = contents[a][source].copy()
    report = StreamProcessor(skip_idle=False).run(program)
    assert expected and report.cycles == StreamProcessor().run(program).cycles
    for region, array in expected.items():
        np.testing.assert_array_equal(report[region], array)


@pytest.mark.parametrize("truncation", [1, 2])
def test_strip_transfers_overlap_the_kernel_runs(processor, truncation):
    program, values = StreamProgram(), np.arange(20_003, dtype=np.int32)
    organisation = Organisation((1, 1, 1), truncation)
    (out,) = map_kernel(program, multiply_add, values, values[::-1], 7, organisation=organisation)
    report = processor.run(program)
    np.testing.assert_array_equal(report[out], values * 7 + values[::-1])
    runs = [span for span in report.spans if span.action is Action.RUN]
    moves = [span for span in report.spans if span.engine == "memory"]
    assert len(runs) == 4
    for run in runs:
        assert any(move.start <= run.start and run.end <= move.end for move in moves)
    assert program.srf.largest_free_rows == program.config.srf_rows


def test_host_link_and_microcode_load_take_the_configured_cycles(processor):
    program, config = StreamProgram(), processor.config
    map_kernel(program, multiply_add, VALUES, VALUES, 1, on_host=True)
    report = processor.run(program)
    for span in report.spans:
        if span.engine == "host":
            link = config.host_startup_cycles + config.host_cycles_per_word * span.words
            assert abs(span.end - span.start - link) <= 4
    figures = report.figures()
    assert 0 < figures["microcode_load_cycles"] - BUNDLE_WORDS * figures["vliw_instructions"] < 8
    assert figures["srf_words"] == 2 * 3 * 64 + 2 * BUNDLE_WORDS * figures["vliw_instructions"]


def test_microcode_is_loaded_once_and_again_when_the_store_has_been_full(processor):
    def make_chain_kernel(step):
        @stream_kernel
        def run(a: Ints, out: IntsOut):
            for _ in loop(a.groups, pipeline=False):
                value = a.read()
                for _ in range(120):
                    value = value * 3 + step
                out.write(value)

        return run

    program, kernels, expected = StreamProgram(), {n: make_chain_kernel(n) for n in (1, 2)}, VALUES
    source, target = create_loaded_stream(program, VALUES), program.stream(np.int32, 64)
    for step in 1, 1, 2, 1:
        program.run(kernels[step], source, target)
        source, target = target, source
        for _ in range(120):
            expected = expected * 3 + step
    program.store(source, out := program.region(VALUES))
    report = processor.run(program)
    np.testing.assert_array_equal(report[out], expected)
    assert sum(span.action is Action.MICROCODE for span in report.spans) == 3


@pytest.mark.parametrize(("b", "out", "buffer"), [(32, 64, 1), (64, 32, 2), (64, 72, 2)])
def test_a_stream_of_the_wrong_length_is_a_fault(processor, b, out, buffer):
    program = StreamProgram()
    inputs = create_loaded_stream(program, VALUES), create_loaded_stream(program, VALUES[:b])
    program.run(multiply_add, *inputs, 1, program.stream(np.int32, out))
    with pytest.raises(ChipFaultError, match=f"stream buffer {buffer};"):
        processor.run(program)
    with pytest.raises(KernelError):
        multiply_add.interpret(VALUES, VALUES[:b], 1, np.zeros(out, np.int32))


def test_a_run_is_bounded_and_the_next_starts_clean(processor):
    program = StreamProgram()
    (out,) = map_kernel(program, multiply_add, VALUES, VALUES, 2)
    with pytest.raises(StuckError, match="cycle 2,000"):
        processor.run(program, max_cycles=2000)
    np.testing.assert_array_equal(processor.run(program)[out], 3 * VALUES)


def test_a_record_split_is_balanced():
    for words in range(1, 20):
        for split in range(1, min(words, 8) + 1):
            widths = compute_part_widths(np.dtype([("x", "i4", (words,))]), split)
            assert sum(widths) == words and max(widths) - min(widths) <= 1


def test_choose_skips_organisations_that_do_not_fit():
    def count_cycles(organisation):
        if organisation.truncation == 3:
            raise UsageError("too large")
        return 10 // organisation.truncation

    candidates = [Organisation((1,), truncation) for truncation in (1, 2, 3)]
    assert choose(candidates, count_cycles) == candidates[1]
    with pytest.raises(UsageError, match="too large"):
        choose(candidates[2:], count_cycles)


def make_loop_kernel(body):
    @stream_kernel
    def run(a: Ints, out: IntsOut):
        for index in loop(a.groups):
            body(a, out, index)

    return run


def make_data_dependent_body(count):
    def emit_body(a, out, index):
        total = Variable(a.read())
        for _ in loop(count(total)):
            total += 1
        out.write(total)

    return emit_body


def store_to_scratchpad(a, out, index):
    scratchpad(int)[0] = a.read()
    out.write(0)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (accumulate, "earlier iteration"),
        (make_loop_kernel(lambda a, out, index: out.write(a.read() + index)), "index"),
        (make_loop_kernel(lambda a, out, index: out.write(a.read() + a.read())), "one record"),
        (make_loop_kernel(lambda a, out, index: out.write(a.read() + out.groups)), "nothing else"),
        (make_loop_kernel(store_to_scratchpad), "scratchpad"),
    ],
)
def test_dependent_iterations_are_neither_segmented_nor_strip_mined(kernel, message):
    with pytest.raises(KernelError, match=message):
        map_kernel(StreamProgram(), kernel, VALUES, organisation=Organisation((1, 1), 2))
    with pytest.raises(KernelError, match=message):
        map_kernel(StreamProgram(), kernel, np.zeros(20_000, np.int32))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (make_data_dependent_body(lambda total: total), "in lockstep"),
        (make_data_dependent_body(lambda total: cluster_index() + 1), "in lockstep"),
        (lambda a, out, index: out.write(a.read() * 0.5), "to_int"),
        (lambda a, out, index: out.write(x=1), "one number"),
        (lambda a, out, index: out.write(fma(a.read(), 2, 3) < 1), "no fmadd"),
    ],
)
def test_an_invalid_kernel_raises_a_specific_error(body, message):
    with pytest.raises(KernelError, match=message):
        map_kernel(StreamProgram(), make_loop_kernel(body), VALUES)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p, s: p.stream(np.int32, 40_000), "contiguous words are free"),
        (lambda p, s: p.run(accumulate, s, s), "overlaps"),
        (lambda p, s: p.run(accumulate, s), "takes 2 arguments"),
        (lambda p, s: p.run(accumulate, VALUES, s), "load"),
        (lambda p, s: p.run(accumulate, p.stream(np.float32, 64), s), "records of int32"),
        (lambda p, s: p.run(accumulate, p.stream(np.int32, 64), s), "before any"),
        (lambda p, s: (p.free(s), p.store(s, p.region(VALUES))), "after free"),
        (
            lambda p, s: (p.free(s), create_loaded_stream(p, VALUES), p.store(s, p.region(VALUES))),
            "after free",
        ),
        (lambda p, s: (p.free(s), p.store(p.stream("i4", 8), p.region(VALUES))), "before any"),
        (lambda p, s: p.load(s, p.region(VALUES), 16), "outside"),
        (lambda p, s: p.load(s[:8], p.region(VALUES), 8), "multiple of 16"),
        (lambda p, s: p.load(s, StreamProgram().region(VALUES)), "another program"),
        (lambda p, s: p.region(np.zeros(5_000_000, np.int32)), "dram_bytes"),
        (lambda p, s: p.region(np.zeros((2, 2), np.int32)), "one-dimensional"),
        (
            lambda p, s: p.store(create_loaded_stream(p, VALUES[:5]), p.region(VALUES)),
            "whole groups",
        ),
        (lambda p, s: s[4:], "not a segment"),
        (lambda p, s: parse_fields(np.float64), "float32"),
        (lambda p, s: parse_fields([("x", "i2", 3)]), "whole words"),
        (lambda p, s: Organisation((1, 1, 1), 3).validate(multiply_add), "9 streams"),
    ],
)
def test_an_invalid_program_raises_a_specific_error(misuse, message):
    program = StreamProgram()
    with pytest.raises(UsageError, match=message):
        misuse(program, create_loaded_stream(program, VALUES))
