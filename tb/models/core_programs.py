"""Random programs for the core's bench, generated bundle by bundle as the model executes them."""

from collections import Counter
from collections.abc import Callable
from random import Random

from godsont.hdl.config import ChipConfig
from godsont.hdl.core.isa import File, Instruction, Op, Unit, get_latency
from godsont.tb.kit.flits import RowMemory
from godsont.tb.models.arithmetic import evaluate, generate_word

Register = tuple[File, int]
Bundle = list[Instruction]
Cover = Callable[[str, object], None]

_BRANCHES = (Op.BEQ, Op.BNE, Op.BLT, Op.BGE, Op.JUMP)
_SKIPPED: Bundle = [Instruction(Op.HALT)]


class CoreModel:
    """A model of the exposed pipeline. Programs use few registers and ignore latencies.

    ``bases`` are integer registers that point at the ``windows`` of memory, the scratchpad's first.
    """

    def __init__(
        self, config: ChipConfig, rng: Random, memory: RowMemory, windows: list[range]
    ) -> None:
        self._config, self._rng, self.memory, self.windows = config, rng, memory, windows
        sizes = {File.FP: config.fp_registers, File.INT: config.int_registers}
        self._register_indices = {
            file: [0, 1, size - 1, *rng.sample(range(4, size - 1), 2)]
            for file, size in sizes.items()
        }
        self.bases = [2, 3]
        self.registers = {
            (File.INT, base): window.start for base, window in zip(self.bases, windows, strict=True)
        }
        self.randomize_registers()
        self.cycle_count = 0
        self.issued: Counter[Unit | None] = Counter()
        self.spm_addresses: list[int] = []
        self._in_flight: dict[tuple[int, Register], int] = {}
        self._shuffled_ops: list[Op] = []

    def randomize_registers(self) -> None:
        """Set the registers that programs use, except ``bases``, to random values."""
        for file, indices in self._register_indices.items():
            self.registers |= {(file, index): generate_word(self._rng) for index in indices}

    def run_random_program(self, bundles: int, cover: Cover) -> list[Bundle]:
        """Generate and execute a program of ``bundles`` issued bundles, and return it.

        The bundles that a taken branch skips are ``HALT``. ``cover`` records coverage.
        """
        program: list[Bundle] = []
        for remaining in reversed(range(bundles)):
            first = self._generate_instruction(self._pop_op() if remaining else Op.HALT)
            pc_step = self._issue(first, cover)
            other_unit_ops = [op for op in _OPS if op.unit is not first.op.unit]
            second = self._generate_instruction(self._rng.choice(other_unit_ops))
            pc_step = max(pc_step, self._issue(second, cover))
            program += [self._rng.sample([first, second], 2), *[_SKIPPED] * (pc_step - 1)]
            self.cycle_count += 1
            self._write_back(self.cycle_count)
        self._write_back(self.cycle_count + self._config.fp_latency + 1)
        return program

    def _pop_op(self) -> Op:
        """Return the next operation of a random permutation, so that every operation occurs."""
        self._shuffled_ops = self._shuffled_ops or self._rng.sample(_OPS, len(_OPS))
        return self._shuffled_ops.pop()

    def _generate_instruction(self, op: Op) -> Instruction:
        """Return an instruction of ``op`` with random registers and immediate."""
        rng, writeback_cycle = self._rng, self.cycle_count + get_latency(op, self._config)
        results: list[int] = []
        for file in op.results:  # Two results must not be written to one register in one cycle.
            free = [
                candidate
                for candidate in self._register_indices[file]
                if (writeback_cycle, (file, candidate)) not in self._in_flight
            ]
            results.append(rng.choice([index for index in free if index not in results]))
        operands = [rng.choice(self._register_indices[file]) for file in op.operands]
        immediate = rng.choice([generate_word(rng), rng.randrange(40)]) if op.has_immediate else 0
        if op.unit is Unit.MEM:
            operands[0] = rng.choice(self.bases)
            immediate = rng.randrange(0, len(self.windows[0]), _get_access_bytes(op))
        elif op in _BRANCHES:
            immediate = rng.randint(2, 3)
        return Instruction(op, tuple(results), tuple(operands), immediate)

    def _issue(self, instruction: Instruction, cover: Cover) -> int:
        """Execute ``instruction``, schedule its write-backs, and return the PC increment."""
        op, immediate = instruction.op, instruction.immediate
        sources = list(zip(op.operands, instruction.operands, strict=True))
        values = [self.registers[source] for source in sources]
        self.issued[op.unit] += 1
        cover(op.name, True)
        cover("operand still in flight", any(target in sources for _, target in self._in_flight))
        if op in _BRANCHES:
            taken = op is Op.JUMP or evaluate(op, *values)
            cover("branch taken" if taken else "branch not taken", op is not Op.JUMP)
            return immediate if taken else 1
        if op.unit is Unit.MEM:
            results = self._execute_memory_access(op, values[0] + immediate, values[1:])
        else:
            if op.has_immediate:
                values.append(immediate)
            results = [evaluate(op, *values) for _ in op.results]
        writeback_cycle = self.cycle_count + get_latency(op, self._config)
        for file, index, value in zip(op.results, instruction.results, results, strict=True):
            self._in_flight[writeback_cycle, (file, index)] = value
        return 1

    def _execute_memory_access(self, op: Op, address: int, stored: list[int]) -> list[int]:
        """Store the words ``stored`` at ``address``, and return the words that ``op`` loads."""
        if address in self.windows[0]:
            self.spm_addresses.append(address)
        for index, word in enumerate(stored):
            self.memory.store(address + 4 * index, 4, word)
        return [self.memory.load(address + 4 * index, 4) for index in range(len(op.results))]

    def _write_back(self, cycle: int) -> None:
        """Write the results that are due by ``cycle`` to the registers."""
        for writeback_cycle, register in sorted(self._in_flight):
            if writeback_cycle <= cycle:
                self.registers[register] = self._in_flight.pop((writeback_cycle, register))


_OPS = [op for op in Op if op is not Op.HALT] + [op for op in Op if op.unit is Unit.MEM] * 2


def _get_access_bytes(op: Op) -> int:
    """Return the size in bytes of the memory access ``op``."""
    return 8 if op in (Op.FLOAD_PAIR, Op.FSTORE_PAIR) else 4
