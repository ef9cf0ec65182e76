"""The quality of compiled code, its limits, and a machine that is not the Godson-T core."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from godsont import ChipConfig
from godsont.errors import KernelError
from godsont.sw.lang import Array, Float, Kernel, Variable, kernel, loop, operations, sqrt
from godsont.sw.lang.compiler import compile_program
from godsont.sw.lang.interpreter import interpret
from godsont.sw.lang.ir import Operation, Type
from godsont.sw.lang.machine import Machine, RegisterFile
from godsont.sw.lang.values import emit

CHIP = ChipConfig()


def get_loop_report(kernel, config=CHIP):
    """Return the report of the only innermost loop of ``kernel``."""
    (report,) = kernel.compile(config).assembly.loops
    return report


def compute_saxpy(y: Array[float], x: Array[float], a: float, n: int):
    for i in loop(n, unroll=4):
        y[i] += a * x[i]


def test_no_alias_lets_a_loop_reach_its_resource_bound():
    safe = Kernel(compute_saxpy).compile(CHIP).assembly.loops[0]
    fast = Kernel(compute_saxpy, no_alias=True).compile(CHIP).assembly.loops[0]
    assert safe.bottleneck == "a recurrence"
    assert fast.bottleneck == "the load/store unit"
    assert 12 <= fast.initiation_interval <= 13 < safe.initiation_interval


@pytest.mark.parametrize("latency", [4, 12])
def test_the_listing_names_a_recurrence(latency):
    @kernel
    def sum_elements(x: Array[float], n: int):
        result = Variable(0.0)
        for i in loop(n):
            result += x[i]
        return result

    listing = sum_elements.compile(CHIP.changed({"fp_latency": latency})).listing()
    assert f"at the bound of {latency} set by a recurrence" in listing


def test_invariant_and_dead_code_leave_the_loop():
    @kernel(no_alias=True)
    def store_strided(y: Array[float], x: Array[float], a: float, row: int, n: int):
        for i in loop(n):
            _unused = x[i] * 3
            y[row * n + 2 * i + 1] = (x[i] + abs(a)) * (x[i] + abs(a)) * (Variable(1.0) + 2.0)

    # A load, a sum, two products, a store, two pointers and the branch.
    assert get_loop_report(store_strided).instructions == 8


def test_pipeline_false_gives_one_stage():
    @kernel
    def scale_by_two(x: Array[float], n: int):
        for i in loop(n, pipeline=False):
            x[i] *= 2

    assert get_loop_report(scale_by_two).stages == 1


def test_code_is_compiled_once_for_each_kind_of_core():
    compiled = Kernel(compute_saxpy).compile(CHIP)
    assert compiled.kernel.compile(ChipConfig.preset("tiny")) is compiled
    np.testing.assert_array_equal(Kernel(compute_saxpy).compile(CHIP).words, compiled.words)


def test_an_unused_argument_costs_no_write():
    @kernel
    def get_second(a: int, b: float):
        return b

    compiled = get_second.compile(CHIP)
    assert compiled.encode_argument_writes([1, 2.0]) == [
        (compiled.result_addresses[0], 0x4000_0000)
    ]


def test_constants_are_rematerialized_when_registers_run_out():
    @kernel
    def evaluate_polynomial(x: Array[float], n: int):
        for i in loop(n):
            result = x[i]
            for coefficient in range(2, 30):
                result = result * x[i] + coefficient
            x[i] = result

    assert evaluate_polynomial.compile(CHIP).assembly.registers["FP"] > 28
    constrained = evaluate_polynomial.compile(CHIP.changed({"fp_registers": 16}))
    assert "needs more registers" in constrained.listing()


def test_register_overflow_reports_the_excess():
    @kernel
    def move(y: Array[float], x: Array[float]):
        for i, value in enumerate([x[i] for i in range(70)]):
            y[i] = value

    # The last load is still in flight when the first store frees a register.
    with pytest.raises(KernelError, match="needs 69 FP registers, 5 more than the 64"):
        move.compile(CHIP)


@pytest.mark.parametrize(
    ("additions", "message"),
    [(70, "needs 280 bundles, 24 more"), (600, "at least 300 bundles, 44")],
)
def test_code_size_overflow_reports_the_excess(additions, message):
    @kernel
    def double_repeatedly(x: float):
        for _ in range(additions):
            x = x + x
        return x

    with pytest.raises(KernelError, match=message):
        double_repeatedly.compile(CHIP.changed({"imem_bundles": 256}))


def test_an_unsupported_operation_is_reported_with_its_line():
    @kernel
    def divide(a: float, b: float):
        return a / b

    with pytest.raises(KernelError, match=r"test_compiler.py:\d+.* no fdiv instruction; multiply"):
        divide.compile(CHIP)


LANES = 8
POP = Operation("pop", (Type.FLOAT,), lambda io: io["in"].pop(0), space="in", writes=True)
PUSH = Operation("push", (), lambda io, x: io["out"].append(x), space="out", writes=True)
ROTATE = Operation("rotate", (Type.FLOAT,), lambda x: np.roll(x, 1), foldable=False)
ADDER = {"fadd", "fsub", "add", "copy", "fcopy"}
SEQUENCER = {"const", "fconst", "beq", "bne", "blt", "jump", "halt"}
SHARED_FILE = RegisterFile("local", 24)
CLUSTER = Machine(
    name="a cluster",
    issue_width=10,
    units={
        **{f"adder {n}": ADDER for n in range(3)},
        **{f"multiplier {n}": {"fmul"} for n in range(2)},
        **{"divider": {"fsqrt"}, "switch": {"rotate"}, "in": {"pop"}, "out": {"push"}},
        "sequencer": SEQUENCER,
    },
    latencies={
        **dict.fromkeys([*SEQUENCER, "push", "rotate"], 1),
        **dict.fromkeys([*ADDER, "pop"], 2),
        **{"fmul": 4, "fsqrt": 13},
    },
    files={Type.INT: SHARED_FILE, Type.FLOAT: SHARED_FILE},
    bundles=512,
    occupancy={"fsqrt": 6},
)


def run_on_cluster(assembly, arguments, io):
    """Simulate ``assembly`` on an exposed pipeline, from the machine description alone."""
    all_operations = [
        x for x in (*vars(operations).values(), POP, PUSH, ROTATE) if isinstance(x, Operation)
    ]
    by_name = {operation.name: operation for operation in all_operations}
    branch_conditions = {
        "beq": np.equal,
        "bne": np.not_equal,
        "blt": np.less,
        "jump": lambda: np.True_,
    }
    registers = {n: np.array([word], np.uint32) for n, word in arguments}
    writebacks, free_cycles, pc = defaultdict(list), Counter(), 0
    for cycle in range(10_000):
        registers.update(writebacks.pop(cycle, ()))
        bundle, issue_pc, pc = assembly.bundles[pc], pc, pc + 1
        for unit, name, results, operands, immediate in bundle:
            assert name in CLUSTER.units[unit] and free_cycles[unit] <= cycle
            free_cycles[unit] = cycle + CLUSTER.occupancy.get(name, 1)
            values = [registers[n] for n in operands]
            if (
                name in branch_conditions
                and branch_conditions[name](*(value.view(np.int32) for value in values)).all()
            ):
                pc = issue_pc + immediate
            elif name in by_name:
                context = [io] if by_name[name].space else []
                values = [by_name[name].evaluate(*context, *values)]
            elif "const" in name:
                values = [np.array([immediate], np.uint32)]
            writebacks[cycle + CLUSTER.latencies[name]] += zip(results, values, strict=False)
        if any(slot.name == "halt" for slot in bundle):
            return
    raise AssertionError("the kernel does not halt")


@pytest.mark.parametrize("records", [0, 1, 2, 3, 4, 5, 20])
def test_custom_machine_and_operations_match_numpy(records):
    @kernel
    def accumulate_norms(gain: Float, records: int):
        level = Variable(0.0)
        for _ in loop(records):
            x, y = emit(POP), emit(POP)
            level += emit(ROTATE, sqrt(x * x + y * y)) * gain
            emit(PUSH, level)

    program = accumulate_norms.program(fused=False)
    assembly = compile_program(program, CLUSTER)
    (report,) = assembly.loops
    assert (report.bottleneck, report.initiation_interval) == ("the divider unit", 6)

    data = np.random.default_rng(0).standard_normal((2 * records, LANES)).astype(np.float32)
    modelled, scheduled = ({"in": list(data.view(np.uint32)), "out": []} for _ in range(2))
    words = accumulate_norms.encode_arguments([0.5, records])
    interpret(program, words, modelled)
    run_on_cluster(assembly, zip(assembly.parameters, words, strict=True), scheduled)
    norms = np.sqrt(data[::2] ** 2 + data[1::2] ** 2)
    expected = np.cumsum(np.roll(norms, 1, axis=1) * np.float32(0.5), axis=0).view(np.uint32)
    for io in (modelled, scheduled):
        assert np.array(io["out"]).tolist() == expected.tolist()
