"""The adder and the FMA against NumPy, with stalls."""

from collections import deque
from collections.abc import Iterable
from itertools import product

from godsont.hdl.core.isa import Op, Unit
from godsont.hdl.netlist import BlockKind
from godsont.sim.export.blocks.chip import Fpu
from godsont.tb.kit import Agent, Bench, Subject, scenario
from godsont.tb.models.arithmetic import CORNERS, classify_float, evaluate, generate_word

SUBJECT = Subject(
    lambda config: BlockKind("fpu", Fpu),
    # With no pipeline stage there is no clock; the core's bench covers that.
    configure=lambda config: config.changed({"fp_latency": max(config.fp_latency, 2)}),
    slow_variants={"short": {"fp_latency": 2}, "long": {"fp_latency": 12}},
)

UNITS = {"adder": Unit.ADD, "fma": Unit.FMA}
ROUNDING_OPS = (Op.FADD, Op.FSUB, Op.FMADD, Op.FMUL)
CLASSES = ("zero", "subnormal", "normal", "infinity", "NaN")


Case = tuple[Op, tuple[int, ...]]


class UnitDriver(Agent):
    """Issues ``cases`` with random stalls and random inputs while stalled; checks each result."""

    def __init__(self, bench: Bench, name: str, cases: Iterable[Case]) -> None:
        super().__init__(bench, name)
        self._ports = [f"{name}_{letter}" for letter in ("abc" if name == "fma" else "ab")]
        self._stages: deque[Case] = deque(maxlen=bench.config.fp_latency - 1)
        self._cases = deque(cases)
        self._cases += [self._cases[0]] * bench.config.fp_latency  # Flush the pipeline.

    @property
    def busy(self) -> bool:
        """Whether any case is still to be issued."""
        return bool(self._cases)

    def drive(self) -> None:
        """Check the result that leaves the pipeline, then issue the next case or stall."""
        bench = self.bench
        if len(self._stages) == self._stages.maxlen:
            self._check_result(*self._stages[0])
        for port in *self._ports, f"{self.name}_op":
            bench.garble(port)
        bench[f"{self.name}_enable"] = enabled = self.busy and bench.chance(0.85)
        bench.cover(f"{self.name} stalled", self.busy and not enabled)
        if enabled:
            op, operands = case = self._cases.popleft()
            bench[f"{self.name}_op"] = op.function
            for port, bits in zip(self._ports, operands, strict=False):
                bench[port] = bits
            self._stages.append(case)

    def _check_result(self, op: Op, operands: tuple[int, ...]) -> None:
        """Assert that the unit's output is the reference result of ``op`` on ``operands``."""
        actual, expected = self.bench[f"{self.name}_result"], evaluate(op, *operands)
        assert actual == expected, (
            f"{op.name} of {', '.join(map(hex, operands))} is {actual:#x}, not {expected:#x}"
        )
        self.bench.cover(op.name)
        self.bench.cover(f"{self.name} gives {classify_float(expected)}", op in ROUNDING_OPS)


@scenario(
    *(op.name for op in Op if op.unit in UNITS.values()),
    *(f"{unit} gives {name}" for unit in UNITS for name in CLASSES),
    *(f"{unit} stalled" for unit in UNITS),
)
async def random_operands_match_numpy(bench: Bench) -> None:
    rng = bench.rng

    def generate_case(op: Op) -> Case:
        """Return ``op`` with random operands of similar magnitude."""
        a = generate_word(rng)
        b = generate_word(rng, near=a)
        c = generate_word(rng, near=evaluate(Op.FMUL, a, b))  # So that sums cancel to any depth.
        return op, (a, b, c)[: len(op.operands)]

    for name, unit in UNITS.items():
        ops = [op for op in (*Op, *ROUNDING_OPS * 4) if op.unit is unit]
        UnitDriver(bench, name, map(generate_case, rng.choices(ops, k=4000)))
    await bench.reset()
    await bench.drain(timeout_cycles=10_000)


@scenario()
async def all_combinations_of_corners_match_numpy(bench: Bench) -> None:
    """The other fused operations differ from FMADD only in their signs."""
    for name, unit in UNITS.items():
        ops = [op for op in Op if op.unit is unit and (len(op.operands) < 3 or op is Op.FMADD)]
        cases = [(op, bits) for op in ops for bits in product(CORNERS, repeat=len(op.operands))]
        UnitDriver(bench, name, cases)
    await bench.reset()
    await bench.drain(timeout_cycles=20_000)
