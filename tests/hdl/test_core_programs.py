"""Random programs, which ignore every latency, against a model of the exposed pipeline."""

import operator
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import product
from random import Random

import pytest

from godsont.hdl.address_map import GLOBAL_BASE
from godsont.hdl.core.isa import Instruction, Op, Unit, encode, get_latency
from godsont.hdl.registers import KERNEL_RUN, Fault
from tests.hdl.test_core_bench import SMALL, SPM, Bench
from tests.hdl.test_fpu_model import ADDER, FMA, generate_operand, to_signed

WORD = 0xFFFF_FFFF
DATA_REGISTERS = 8  # Few, so that instructions often meet results that are still in flight.
LOCAL, REMOTE, TRIP_COUNT, ZERO = range(DATA_REGISTERS, DATA_REGISTERS + 4)


def make_signed(function):
    """Return ``function`` with its two 32-bit operands interpreted as signed."""
    return lambda a, b: function(to_signed(a), to_signed(b))


INTEGER = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "SHL": lambda a, b: a << b % 32,
    "SHR": lambda a, b: a >> b % 32,
    "SAR": lambda a, b: to_signed(a) >> b % 32,
    "SLT": make_signed(operator.lt),
    "SLTU": operator.lt,
    "SEQ": operator.eq,
    "SNE": operator.ne,
    "MIN": make_signed(min),
    "MAX": make_signed(max),
}
INTEGER |= {name + "I": function for name, function in INTEGER.items()}
INTEGER |= dict.fromkeys(["LI", "FLI", "MOVE_TO_FP", "MOVE_TO_INT"], lambda a: a)
INTEGER |= dict.fromkeys(["SELECT", "FSELECT"], lambda a, b, c: b if a else c)
BRANCHES = {
    "BEQ": operator.eq,
    "BNE": operator.ne,
    "BLT": make_signed(operator.lt),
    "BGE": make_signed(operator.ge),
    "JUMP": lambda: True,
}
FLOAT = {
    **{"F" + name: ADDER[name] for name in ("ADD", "SUB", "MIN", "MAX", "ABS")},
    **{"FEQ": ADDER["EQUAL"], "FLT": ADDER["LESS"], "FLE": ADDER["LESS_EQUAL"]},
    **{"FNEG": ADDER["NEGATE"], "FMOV": ADDER["MOVE"]},
    **{"ITOF": ADDER["FROM_INT"], "FTOI": ADDER["TO_INT"]},
    **{"FMADD": FMA["MUL_ADD"], "FMSUB": FMA["MUL_SUB"], "FMUL": FMA["MUL"]},
    **{"FNMADD": FMA["NEG_MUL_ADD"], "FNMSUB": FMA["NEG_MUL_SUB"]},
    **{"FMA_ADD": FMA["ADD"], "FMA_SUB": FMA["SUB"]},
}


def format_registers(files, indices):
    """Return the names, such as ``r1`` and ``f3``, of the registers ``indices`` in ``files``."""
    return [f"{file.letter}{index}" for file, index in zip(files, indices, strict=True)]


class WriteConflictError(Exception):
    """Two results wrote one register in one cycle, which the instruction set leaves undefined."""


class Model:
    """A model of the exposed pipeline, which records the registers after every bundle."""

    def __init__(self, config, registers, memory):
        self.config, self.registers, self.memory = config, dict(registers), dict(memory)
        self.writebacks, self.issued, self.accesses = defaultdict(dict), Counter(), []
        self.cycles, self.pc, self.history = 0, 0, [dict(registers)]
        self.pcs, self.flow, self.results = [], [], []

    def run(self, program):
        """Execute ``program`` until it halts, and return the model."""
        while not self.issued[Op.HALT]:
            self.pc_increment, self.is_taken, access_count = 1, False, len(self.accesses)
            for instruction in program[self.pc]:
                self.issue(instruction)
            accesses = self.accesses[access_count:]
            if accesses or self.is_taken or self.issued[Op.HALT]:
                self.flow.append((self.pc, accesses, self.is_taken, self.issued[Op.HALT]))
            self.pcs.append(self.pc)
            self.cycles, self.pc = self.cycles + 1, self.pc + self.pc_increment
            self.registers |= self.writebacks.pop(self.cycles, {})
            self.history.append(dict(self.registers))
        assert not any(self.writebacks.values())
        return self

    def issue(self, instruction):
        """Execute ``instruction``, and schedule the write-back of its results."""
        op, immediate = instruction.op, instruction.immediate
        self.issued[op] += 1
        values = [
            self.registers[name] for name in format_registers(op.operands, instruction.operands)
        ]
        results = []
        if op.unit is Unit.MEM:
            address, *stored = values
            words = range(address + immediate, address + immediate + 8, 4)
            self.memory |= dict(zip(words, stored, strict=False))
            results = [self.memory[word] for word in words[: len(op.results)]]
            self.accesses.append((words[0], int(bool(stored)), int("PAIR" in op.name)))
        elif op.name in FLOAT:
            results = [FLOAT[op.name](*[*values, 0, 0][:3])]
        elif op.name in INTEGER:
            if op.has_immediate:
                values.append(immediate & WORD)
            results = [INTEGER[op.name](*values) & WORD]
        elif op.name in BRANCHES and BRANCHES[op.name](*values):
            self.pc_increment, self.is_taken = immediate, True
        if results:
            self.results.append((self.cycles + get_latency(op, self.config) - 1, op.unit, results))
        writebacks = self.writebacks[self.cycles + get_latency(op, self.config)]
        for name, result in zip(
            format_registers(op.results, instruction.results), results, strict=True
        ):
            if name in writebacks:
                raise WriteConflictError
            writebacks[name] = result


def generate_instruction(rng, op):
    """Return an instruction of ``op`` with random registers and immediate."""
    results = rng.sample(range(DATA_REGISTERS), len(op.results))
    operands = [rng.randrange(DATA_REGISTERS) for _ in op.operands]
    immediate = rng.choice([generate_operand(rng), rng.randrange(-2, 3)])
    if not op.has_immediate:
        immediate = 0
    if op.unit is Unit.MEM:
        operands[0] = rng.choice([LOCAL, REMOTE])
        immediate = rng.randrange(-16, 16, 8 if "PAIR" in op.name else 4)
    elif op.name in BRANCHES:
        immediate = rng.randrange(1, 4)
    return Instruction(op, tuple(results), tuple(operands), immediate)


def wrap_in_loop(body, config):
    """Return a program that runs ``body`` three times, then halts beside a store."""
    return [
        *body,
        *[[]] * max(config.fp_latency, 2),
        [Instruction(Op.SUBI, (TRIP_COUNT,), (TRIP_COUNT,), 1)],
        [Instruction(Op.BNE, (), (TRIP_COUNT, ZERO), -len(body) - max(config.fp_latency, 2) - 1)],
        [Instruction(Op.HALT), Instruction(Op.FSTORE, (), (LOCAL, 0))],
    ]


def generate_program(rng, config):
    """Return a program with every operation, forward branches and no static write conflict."""
    body, ops, reserved = [], [op for op in Op if op is not Op.HALT], set()
    ops += [op for op in ops if op.unit is Unit.MEM] * 3
    for op in rng.sample(ops, len(ops)):
        while True:
            partner = rng.choice([other for other in ops if other.unit is not op.unit])
            bundle = rng.sample(
                [generate_instruction(rng, op), generate_instruction(rng, partner)], 2
            )
            writebacks = [
                (name, len(body) + get_latency(item.op, config))
                for item in bundle
                for name in format_registers(item.op.results, item.results)
            ]
            if len(set(writebacks) - reserved) == len(writebacks):
                break
        reserved.update(writebacks)
        body.append(bundle)
    return wrap_in_loop(body, config)


RESULT_FIELDS = {
    Unit.ADD: ["add"],
    Unit.FMA: ["fma"],
    Unit.MEM: ["load_low", "load_high"],
    Unit.INT: ["integer"],
}


def decode_flow_record(record):
    """Return a ``FlowRecord`` in the form of ``Model.flow``."""
    address = SPM + record.address if record.local else record.address
    accesses = [(address, record.write, record.pair)] if record.access else []
    return record.pc, accesses, record.branch_taken, record.halt


@pytest.mark.parametrize(
    ("fp_latency", "delays"),
    [(4, [1]), (4, [1, 1, 2, 3, 7]), (1, [1, 2, 4]), (2, [2]), (3, [1, 3]), (12, [1, 2, 5])],
)
def test_random_programs_match_the_model_in_every_cycle(fp_latency, delays):
    rng, config = Random(fp_latency + len(delays)), replace(SMALL, fp_latency=fp_latency)
    data = {f"{file}{n}": generate_operand(rng) for file in "fr" for n in range(DATA_REGISTERS)}
    bases = {LOCAL: SPM + 16, REMOTE: GLOBAL_BASE + 16, TRIP_COUNT: 3, ZERO: 0}
    registers = data | {f"r{index}": word for index, word in bases.items()}
    memory = {base + 4 * n: generate_operand(rng) for base in (SPM, GLOBAL_BASE) for n in range(8)}
    for _ in range(100):
        program = generate_program(rng, config)
        with suppress(WriteConflictError):  # A taken branch can still bring two results together.
            model = Model(config, registers, memory).run(program)
            if len(model.issued) == len(Op):
                break
    assert len(model.issued) == len(Op)

    async def run_scenario(bench):
        await bench.set(**registers)
        for address, word in memory.items():
            await bench.execute_access(address, word)
        await bench.load(encode(program))
        bench.accesses, bench.touches, bench.stall_cycles = [], [], 0
        bench.ctx.set(bench.dut.trace_enable, 1)

        # A result may be overwritten unread, so look at the registers after each bundle.
        counters, snapshots = bench.dut.counters, {}
        reply = await bench.step({"address": KERNEL_RUN, "data": 0, "write": 1})
        cycles = 0
        while reply is None:
            snapshots[bench.ctx.get(counters.bundles)] = {
                name: bench.peek(name) for name in registers
            }
            reply, cycles = await bench.step(), cycles + 1
            assert cycles < 10 * model.cycles
        assert reply == (0, Fault.NONE)
        assert list(snapshots.values()) == model.history
        # One cycle each to fetch, for the last store, and to reply.
        assert cycles == model.cycles + bench.stall_cycles + 3

        local = [
            (address - SPM, *rest) for address, *rest in model.accesses if address < GLOBAL_BASE
        ]
        assert bench.touches == local
        assert bench.accesses == [(*item, 0) for item in model.accesses if item[0] >= GLOBAL_BASE]
        by_unit = Counter(op.unit for op in model.issued.elements())
        assert bench.ctx.get(counters.fp_adds) == by_unit[Unit.ADD]
        assert bench.ctx.get(counters.fp_fmas) == by_unit[Unit.FMA]
        assert bench.ctx.get(counters.spm_accesses) == len(local) + len(memory) // 2
        assert bench.ctx.get(counters.integer_ops) == by_unit[Unit.INT]
        assert bench.ctx.get(counters.memory_ops) == by_unit[Unit.MEM]
        assert bench.ctx.get(counters.dcache_stall_cycles) == bench.stall_cycles
        assert [decode_flow_record(record) for record in bench.flow_records] == model.flow
        assert [record.pc for record in bench.result_records if record.issued] == model.pcs
        for index, unit, values in model.results:
            ports = RESULT_FIELDS[unit][: len(values)]
            assert [bench.result_records[index][port] for port in ports] == values
        assert {address: await bench.get(address) for address in memory} == model.memory

    Bench(config, delays).run(run_scenario)


def test_integer_operations_and_branches_match_the_model_on_corner_cases():
    binary = [op for op in Op if op.unit is Unit.INT and len(op.operands) == 2]

    async def run_scenario(bench):
        for op in binary:
            if op.results:
                program, expected = [[Instruction(op, (0,), (1, 2))]], INTEGER[op.name]
            else:
                set_to = [[Instruction(Op.LI, (0,), (), flag)] for flag in (0, 1)]
                program = [set_to[1], [Instruction(op, (), (1, 2), 2)], set_to[0]]
                expected = BRANCHES[op.name]
            await bench.load(encode([*program, [Instruction(Op.HALT)]]))
            for a, b in product([0, 33, 0x8000_0000, WORD], repeat=2):
                await bench.set(r1=a, r2=b)
                assert await bench.execute_access(KERNEL_RUN, 0) == (0, Fault.NONE)
                assert bench.peek("r0") == expected(a, b) & WORD, (op, a, b)

    Bench().run(run_scenario)
