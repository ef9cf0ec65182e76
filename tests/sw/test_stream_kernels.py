"""Stream kernels on the RTL, against NumPy, the interpreter and TestFloat."""

import lzma
from random import Random
from typing import Annotated

import numpy as np
import pytest

from godsont.sim.stream import StreamProcessor
from godsont.sw.lang import (
    Variable,
    loop,
    maximum,
    minimum,
    select,
    sqrt,
    to_float,
    to_int,
    when,
)
from godsont.sw.stream import (
    Input,
    Organisation,
    Output,
    StreamConfig,
    StreamProgram,
    cluster_index,
    exchange,
    map_kernel,
    organisations,
    packed_add,
    packed_multiply,
    packed_subtract,
    scratchpad,
    stream_kernel,
)
from godsont.tb.models.arithmetic import generate_word

Floats, FloatsOut = Annotated[Input, np.float32], Annotated[Output, np.float32]
Ints, IntsOut = Annotated[Input, np.int32], Annotated[Output, np.int32]


@pytest.fixture(scope="module")
def processor():
    return StreamProcessor()


def apply(processor, kernel, *arguments, **options):
    """Run ``kernel`` over arrays on the RTL, and return its outputs."""
    program = StreamProgram(processor.config)
    regions = map_kernel(program, kernel, *arguments, **options)
    report = processor.run(program)
    return [report[region] for region in regions]


@stream_kernel
def divide(a: Floats, b: Floats, out: FloatsOut):
    for _ in loop(a.groups):
        out.write(a.read() / b.read())


@stream_kernel
def compute_sqrt(a: Floats, out: FloatsOut):
    for _ in loop(a.groups):
        out.write(sqrt(a.read()))


@pytest.mark.parametrize(("name", "kernel"), [("div", divide), ("sqrt", compute_sqrt)])
def test_every_testfloat_vector_matches(reference_dir, processor, name, kernel):
    path = reference_dir / "testfloat" / f"f32_{name}.txt.xz"
    with lzma.open(path, "rt") as lines:  # The last column is the flags, which the RTL lacks.
        *operands, expected = np.loadtxt(lines, np.uint32, converters=lambda x: int(x, 16)).T[:-1]
    (actual,) = apply(processor, kernel, *(column.view(np.float32) for column in operands))
    assert len(expected) > 1000
    np.testing.assert_array_equal(actual.view(np.uint32), expected)


def test_quotients_and_roots_match_numpy(processor):
    rng = Random(1)
    a, b = np.array([generate_word(rng) for _ in range(8000)], "u4").view("f4").reshape(2, -1)
    with np.errstate(all="ignore"):
        for kernel, operands, expected in (divide, (a, b), a / b), (compute_sqrt, (a,), np.sqrt(a)):
            (actual,) = apply(processor, kernel, *operands)
            numbers = ~np.isnan(expected)
            assert np.isnan(actual[~numbers]).all()
            assert actual[numbers].tobytes() == expected[numbers].tobytes()


@pytest.mark.parametrize("narrow", [np.int8, np.int16])
def test_packed_lanes_wrap_around_independently(processor, narrow):
    bits = np.iinfo(narrow).bits
    word = np.dtype([("parts", narrow, 32 // bits)])
    results = np.dtype([(name, narrow, 32 // bits) for name in ("sum", "difference", "product")])

    @stream_kernel
    def apply_packed(
        a: Annotated[Input, word], b: Annotated[Input, word], out: Annotated[Output, results]
    ):
        for _ in loop(a.groups):
            operands = a.read().parts, b.read().parts, bits
            out.write(
                sum=packed_add(*operands),
                difference=packed_subtract(*operands),
                product=packed_multiply(*operands),
            )

    a, b = np.random.default_rng(1).integers(1 << 32, size=(2, 61), dtype=np.uint32).view(word)
    (actual,) = apply(processor, apply_packed, a, b)
    for name, operation in ("sum", np.add), ("difference", np.subtract), ("product", np.multiply):
        np.testing.assert_array_equal(actual[name], operation(a["parts"], b["parts"]))


def test_a_prefix_sum_crosses_clusters_and_iterations(processor):
    @stream_kernel
    def compute_prefix_sum(values: Ints, out: IntsOut):
        before, cluster = Variable(0), cluster_index()
        for _ in loop(values.groups):
            total = values.read()
            for distance in 1, 2, 4:
                total = total + select(cluster >= distance, exchange(total, cluster - distance), 0)
            out.write(before + total)
            before += exchange(total, 7)

    values = np.random.default_rng(1).integers(-999, 999, 203, dtype=np.int32)
    np.testing.assert_array_equal(apply(processor, compute_prefix_sum, values)[0], values.cumsum())


def test_each_cluster_indexes_its_own_scratchpad(processor):
    @stream_kernel
    def count_earlier_values(values: Ints, out: IntsOut):
        counts = scratchpad(int, 240)
        for slot in loop(16):
            counts[slot] = 0
        for _ in loop(values.groups):
            value = values.read()
            out.write(counts[value])
            counts[value] = counts[value] + 1

    values = np.random.default_rng(1).integers(16, size=400, dtype=np.int32)
    expected = [(values[n % 8 : n : 8] == value).sum() for n, value in enumerate(values)]
    np.testing.assert_array_equal(apply(processor, count_earlier_values, values)[0], expected)


def generate_kernel(seed):
    """Return a kernel of two inputs and an output with nested control flow, and its dtypes."""
    shapes = Random(seed)
    records = [
        np.dtype([(f"w{n}", shapes.choice(["i4", "f4"])) for n in range(shapes.randint(1, 7))])
        for _ in range(3)
    ]
    unroll = shapes.choice([1, 1, 2])
    integer = [
        *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a ^ b),
        *(lambda a, b: a << b, lambda a, b: a >> b, lambda a, b: a & b | 5, exchange),
        *(minimum, maximum, lambda a, b: select(a < b, a + 77, cluster_index())),
    ]
    real = [
        *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b),
        *(minimum, maximum, lambda a, b: sqrt(abs(a)) * -b, lambda a, b: select(a <= b, a, 1.5)),
    ]

    @stream_kernel
    def run_random(
        a: Annotated[Input, records[0]],
        repeats: int,
        scale: float,
        b: Annotated[Input, records[1]],
        out: Annotated[Output, records[2]],
    ):
        for _ in loop(a.groups, unroll=unroll):
            rng = Random(seed)
            values = [*vars(a.read()).values(), *vars(b.read()).values(), repeats, scale]
            for _ in range(rng.randrange(3, 25)):
                convert, choices = rng.choice([(to_int, integer), (to_float, real)])
                values.append(rng.choice(choices)(*map(convert, rng.sample(values, 2))))
            if rng.random() < 0.4:
                total = Variable(to_float(values[-1]))
                for step in loop(repeats * repeats):
                    with when(step & 1):
                        total *= scale
                values.append(total.value)
            converts = {"i": to_int, "f": to_float}
            fields = enumerate(records[2].names, 1)
            out.write(**{name: converts[records[2][name].kind](values[-n]) for n, name in fields})

    return run_random, records


def check_random_kernel(processor, seed):
    (kernel, records), rng = generate_kernel(seed), Random(seed)
    length = rng.choice([1, 8, 17, 40, 100])
    a, b = (
        np.array([generate_word(rng) for _ in range(length * len(record))], "u4").view(record)
        for record in records[:2]
    )
    arguments, expected = (a, rng.randrange(3), 0.3, b), np.zeros(length, records[2])
    kernel.interpret(*arguments, expected)
    candidates = organisations(kernel)
    for organisation in Organisation((1, 1, 1)), *rng.sample(candidates, 3):
        options = {"organisation": organisation, "on_host": rng.random() < 0.5}
        (actual,) = apply(processor, kernel, *arguments, **options)
        assert actual.tobytes() == expected.tobytes(), organisation


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_match_the_interpreter_in_any_organisation(processor, seed):
    check_random_kernel(processor, seed)


@pytest.mark.slow
@pytest.mark.parametrize(("latency", "registers"), [(1, 64), (7, 256)])
def test_random_kernels_match_the_interpreter_on_other_machines(latency, registers):
    config = StreamConfig(
        fp_latency=latency, lrf_words=registers, microcode_bundles=4096, command_queue_depth=2
    )
    processor = StreamProcessor(config, skip_idle=False)
    for seed in range(100, 160):
        check_random_kernel(processor, seed)
