"""Source lines, prints, assertions and promise checks, on a model of the core's pipeline."""

from collections import defaultdict
from random import Random

import numpy as np
import pytest

from godsont import ChipConfig
from godsont.errors import KernelError
from godsont.sw.lang import (
    Array,
    Kernel,
    KernelAssertionError,
    Memory,
    Variable,
    kernel,
    kernel_assert,
    kernel_print,
    loop,
    operations,
    when,
)
from godsont.sw.lang.debug_info import ProbeDecoder
from godsont.sw.lang.godson import get_core_machine
from godsont.sw.lang.ir import Operation, Type

CHIP = ChipConfig.preset("tiny")
OPERATIONS = {
    operation.name: operation
    for operation in (*vars(operations).values(), *operations.FUSED.values())
    if isinstance(operation, Operation)
}
BRANCHES = {"beq": np.equal, "bne": np.not_equal, "blt": np.less, "jump": lambda: np.True_}


def simulate(compiled, data, *arguments):
    """Run on ``data`` at address 0; return the issued bundles, the addresses and the prints."""
    memory, decoder, latencies = Memory(), ProbeDecoder(), get_core_machine(CHIP).latencies
    memory.map(0, data)
    words = compiled.kernel.encode_arguments(arguments)
    parameters = zip(
        compiled.kernel.program().parameters, compiled.assembly.parameters, strict=True
    )
    registers = {
        (value.type is Type.INT, number): np.array([word], np.uint32)
        for (value, number), word in zip(parameters, words, strict=True)
    }
    bundles, addresses, messages, writebacks, next_pc = [], [], [], defaultdict(list), 0
    while not bundles or "halt" not in [s.name for s in compiled.assembly.bundles[bundles[-1]]]:
        registers.update(writebacks.pop(len(bundles), ()))
        pc, next_pc = next_pc, next_pc + 1
        for slot, info in zip(
            compiled.assembly.bundles[pc], compiled.instructions[pc], strict=True
        ):
            op, immediate = info.instruction.op, np.array([slot.immediate or 0]).astype(np.uint32)
            values = [registers[key] for key in zip(op.operands, slot.operands, strict=True)]
            if slot.name in BRANCHES:
                if BRANCHES[slot.name](*(value.view(np.int32) for value in values)).all():
                    next_pc = pc + slot.immediate
            elif info.array:
                address = values[0] + immediate
                addresses.append(int(address[0]))
                values = [OPERATIONS[slot.name].evaluate(memory, address, *values[1:])]
                values = values[0] if len(slot.results) == 2 else values
            else:
                if slot.immediate is not None:
                    values.append(immediate)
                if slot.name in OPERATIONS:
                    values = [OPERATIONS[slot.name].evaluate(*values)]
            if pc in compiled.probes and slot.unit == "integer":
                messages.append(decoder.decode(compiled.probes[pc], int(values[0][0])))
            results = zip(op.results, slot.results, strict=True)
            writebacks[len(bundles) + latencies[slot.name]] += zip(results, values, strict=False)
        bundles.append(pc)
    return bundles, addresses, [message for message in messages if message is not None]


def scale(y: Array[float], unused: Array[complex], gain: float, x: Array[float], n: int):
    for i in loop(n, unroll=2):
        product = gain * x[i]
        y[i] = product


def test_instructions_know_their_line_and_array():
    compiled, first_line = Kernel(scale).compile(CHIP), scale.__code__.co_firstlineno
    infos = [info for bundle in compiled.instructions for info in bundle]
    assert {info.source.file for info in infos} == {__file__}
    origins = {(i.instruction.op.name, i.source.line - first_line, i.array) for i in infos}
    assert {origin for origin in origins if origin[0] in ("FLOAD", "FMUL", "FSTORE", "BNE")} == {
        ("BNE", 1, None),
        ("FLOAD", 2, "x"),
        ("FMUL", 2, None),
        ("FSTORE", 3, "y"),
    }
    assert f"test_debug_info.py:{first_line + 3} y[]" in compiled.listing()
    assert compiled.arrays == (
        ("y", 0, np.float32, False, True),
        ("unused", 1, np.complex64, False, False),
        ("x", 3, np.float32, True, False),
    )
    assert compiled.has_static_addresses and not compiled.has_promises and not compiled.probes


@kernel
def print_and_sum(x: Array[complex], n: int):
    total = Variable(0.0)
    kernel_print("start")
    for i in loop(n):
        total += x[i].real * x[i].imag
        kernel_print(i, x[i], t"sum={total:.1f} of {'all'!r}")
    with when(n > 2):
        kernel_assert(total < 50, "total is", total)
    return total


@pytest.mark.parametrize("n", [0, 1, 2, 3])
def test_prints_come_in_program_order(n, capsys):
    x = np.array([1 + 2j, 3 + 4j, 5 + 6j], np.complex64)
    lines = ["0 (1+2j) sum=2.0", "1 (3+4j) sum=14.0", "2 (5+6j) sum=44.0"]
    expected = ["start", *(f"{line} of 'all'" for line in lines[:n])]
    print_and_sum.interpret(x, n)
    assert capsys.readouterr().out.splitlines() == expected
    compiled = print_and_sum.compile(CHIP)
    assert compiled.assembly.loops[0].stages > 1
    assert simulate(compiled, x, 0, n)[2] == expected


def test_a_failed_assertion_reports_its_line_and_values():
    x, message = np.full(3, 5 + 5j, np.complex64), r"test_debug_info.py:\d+ failed: total is 75.0"
    with pytest.raises(KernelAssertionError, match=message):
        print_and_sum.interpret(x, 3)
    with pytest.raises(KernelAssertionError, match=message):
        simulate(print_and_sum.compile(CHIP), x, 0, 3)


def test_printing_a_product_does_not_change_the_rounding():
    @kernel
    def compute_residue(a: float, c: float):
        kernel_print(a * a)
        return a * a - c

    a = 1 + 2**-13
    assert compute_residue.interpret(a, float(np.float32(a * a))) == 2**-26


@pytest.mark.parametrize(
    ("make_message", "error"),
    [(lambda x: f"{x}", "use a t-string"), (lambda x: t"{x:d}", "format does not suit")],
)
def test_an_unprintable_message_is_rejected(make_message, error):
    @kernel
    def print_value(x: float):
        kernel_print(make_message(x))

    with pytest.raises(KernelError, match=error):
        print_value.program()


@pytest.mark.parametrize(("x_address", "is_broken"), [(32, False), (28, True), (0, True)])
def test_a_false_no_alias_promise_is_found(x_address, is_broken):
    compiled = Kernel(scale, no_alias=True).compile(CHIP)
    bundles, addresses, _ = simulate(compiled, np.zeros(16, np.float32), 0, 0, 2.0, x_address, 8)
    problem = compiled.find_broken_promise(bundles, addresses)
    assert bool(problem) == is_broken
    if is_broken:
        assert "no_alias" in problem and "store to y" in problem and "load from x" in problem


@pytest.mark.parametrize("unroll", [1, 2])
@pytest.mark.parametrize("outer_is_independent", [False, True])
def test_a_false_independent_promise_is_found(outer_is_independent, unroll):
    @kernel
    def count_indices(counts: Array[int], indices: Array[int], rows: int, columns: int):
        for row in loop(rows, unroll=unroll, independent=outer_is_independent):
            for column in loop(columns, unroll=unroll, independent=not outer_is_independent):
                counts[indices[row * columns + column]] += 1

    compiled, rng, outcomes = count_indices.compile(CHIP), Random(unroll), set()
    assert len(compiled.independent_loops) == 1 and not compiled.has_static_addresses
    for _ in range(30):
        rows, columns = 2 * rng.randint(1, 2), 2 * rng.randint(1, 4)
        indices = [rng.choices(range(64), k=columns) for _ in range(rows)]
        if outer_is_independent:
            expected = len(set().union(*indices)) < sum(len(set(row)) for row in indices)
        else:
            expected = any(len(set(row)) < columns for row in indices)
        data = np.concatenate([np.zeros(64), *indices]).astype(np.int32)
        bundles, addresses, _ = simulate(compiled, data, 0, 256, rows, columns)
        assert bool(compiled.find_broken_promise(bundles, addresses)) == expected
        outcomes.add(expected)
    assert outcomes == {False, True}
