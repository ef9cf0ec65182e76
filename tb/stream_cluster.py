"""One cluster on random bundles that ignore latencies, against a model of its exposed pipeline."""

from collections import defaultdict

import numpy as np

from godsont.hdl.fpu.divide import DIVIDER_CYCLES
from godsont.hdl.stream import isa
from godsont.hdl.stream.commands import ENGINES, Setup, SrfAccess
from godsont.hdl.stream.config import CLUSTERS, SCRATCHPAD_WORDS, StreamConfig
from godsont.hdl.stream.isa import UnitKind
from godsont.hdl.stream.processor import CLUSTER
from godsont.sim.export.blocks.stream import derive_stream_config
from godsont.sw.lang import operations
from godsont.sw.lang.ir import Operation
from godsont.sw.stream.intrinsics import PACKED
from godsont.tb.kit import (
    Agent,
    Bench,
    Fields,
    PulseSink,
    PulseSource,
    Scoreboard,
    Subject,
    scenario,
)
from godsont.tb.models.arithmetic import generate_word

SUBJECT = Subject(
    lambda config: CLUSTER,
    configure=lambda chip: derive_stream_config(chip).changed({"srf_bytes": 32 * 1024}),
    slow_variants={"short": {"fp_latency": 1}, "long": {"fp_latency": 8, "lrf_words": 256}},
)

_BUNDLE_COUNT = 100
_CLUSTER_INDEX = 5
_INPUTS = isa.BUFFERS[:2]
_OPERATIONS = {
    operation.name: operation
    for operation in (*vars(operations).values(), *PACKED.values())
    if isinstance(operation, Operation)
}
_UNARY = ("fneg", "fabs", "itof", "ftoi", "fsqrt")
_ALIASES = ("fselect", "fcopy", "fconst", "fload", "fstore")
_NAMES = [
    name
    for name, encoding in isa.get_encodings(StreamConfig()).items()
    if encoding.kind is not UnitKind.BRANCH and name not in _ALIASES
]


def _get_first_row(buffer: str) -> int:
    """Return the first SRF row of the stream that the bench assigns to ``buffer``."""
    return 128 * isa.BUFFERS.index(buffer)


class Neighbours(Agent):
    """Models the other clusters: cluster ``n`` sends this cluster's shared word plus ``n``."""

    def drive(self) -> None:
        """Drive each other cluster's word while this one shares its own, or random bits."""
        bench = self.bench
        for cluster in range(CLUSTERS):
            bench[f"from{cluster}_valid"] = offered = bench["shared_valid"]
            bench.garble(f"from{cluster}_payload")
            if offered:
                bench[f"from{cluster}_payload"] = (bench["shared_payload"] + cluster) % 2**32


class ClusterModel:
    """A model of the cluster that generates each bundle as it executes it."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._rng = bench, bench.rng
        self._encodings = isa.get_encodings(bench.config)
        last = bench.config.lrf_words - 1
        indices = [0, last, *self._rng.sample(range(1, last), 22)]
        self.registers = {index: generate_word(self._rng) for index in indices}
        self.rows = {buffer: _get_first_row(buffer) for buffer in isa.BUFFERS}
        self.srf = {
            _get_first_row(buffer) + row: generate_word(self._rng)
            for buffer in _INPUTS
            for row in range(_BUNDLE_COUNT + 1)
        }
        self._scratchpad: dict[int, int] = {}
        self._writebacks: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._shuffled_names: defaultdict[UnitKind, list[str]] = defaultdict(list)
        self._cycle = self._divider_free_cycle = 0

    def generate_bundle(self) -> Fields:
        """Generate and execute one random bundle, and return its fields."""
        fields: Fields = {}
        for unit, kind in isa.UNITS.items():
            name = self._choose_operation(unit, kind)
            if name and self._rng.random() < 0.9:
                fields |= {f"{unit}_{key}": value for key, value in self._issue(unit, name).items()}
        self._cycle += 1
        self.registers |= self._writebacks.pop(self._cycle, {})
        return fields

    def _choose_operation(self, unit: str, kind: UnitKind) -> str | None:
        """Return the next operation of a random permutation; None if ``unit`` cannot issue."""
        if kind is UnitKind.BUFFER:
            return "read" if unit in _INPUTS else "write"
        busy = kind is UnitKind.DIVIDER and self._cycle < self._divider_free_cycle
        if (
            kind is UnitKind.BRANCH
            or busy
            or (kind is UnitKind.SCRATCH_READ and not self._scratchpad)
        ):
            return None
        names = [name for name in _NAMES if self._encodings[name].kind is kind]
        self._shuffled_names[kind] = self._shuffled_names[kind] or self._rng.sample(
            names, len(names)
        )
        return self._shuffled_names[kind].pop()

    def _issue(self, unit: str, name: str) -> Fields:
        """Execute the operation ``name`` on ``unit`` with random operands; return its slot."""
        rng, (kind, code, latency) = self._rng, self._encodings[name]
        writebacks = self._writebacks[self._cycle + latency]
        target = rng.choice([index for index in self.registers if index not in writebacks])
        sources = rng.choices(list(self.registers), k=3)
        a, b, c = (self.registers[index] for index in sources)
        slot = {"op": code, "d": target, "a": sources[0], "b": sources[1]}
        self._bench.cover(name)
        if kind is UnitKind.BUFFER:
            row, self.rows[unit] = self.rows[unit], self.rows[unit] + 1
            if name == "write":
                self.srf[row] = a
                return {"op": code, "register": sources[0]}
            writebacks[target] = self.srf[row]
            return {"op": code, "register": target}
        if name == "store":
            self._scratchpad[(a // 4 + target) % SCRATCHPAD_WORDS] = b
            return slot
        if name == "load":
            word, writebacks[target] = rng.choice(list(self._scratchpad.items()))
            return slot | {"b": word - a // 4}
        if kind is UnitKind.DIVIDER:
            self._divider_free_cycle = self._cycle + DIVIDER_CYCLES
        if name == "select":
            slot["extra"] = sources[2]
        elif name == "const" or (name in isa.WITH_IMMEDIATE and rng.random() < 0.5):
            slot["op"], slot["extra"] = code | isa.IMMEDIATE, (b := generate_word(rng))
        moves = {
            "copy": a,
            "const": b,
            "cluster": _CLUSTER_INDEX,
            "exchange": (a + b % CLUSTERS) % 2**32,
        }
        if name in moves:
            writebacks[target] = moves[name]
        else:
            operands = [a] if name in _UNARY else [a, b]
            if name == "select":
                operands.append(c)
            writebacks[target] = int(
                _OPERATIONS[name].evaluate(*np.array(operands, np.uint32)[:, None])[0]
            )
        return slot


@scenario(*_NAMES, repeat=[0, 1])
async def random_bundles_match_the_model(bench: Bench, repeat: int) -> None:
    model = ClusterModel(bench)
    bundles, setup = PulseSource(bench, "bundles", isa.BUNDLE), PulseSource(bench, "setup", Setup)
    Neighbours(bench, "neighbours")
    ports = []
    for engine in ENGINES:
        scoreboard = Scoreboard(bench, f"{engine}'s words")
        PulseSink(bench, f"{engine}_word", 32, scoreboard.check)
        ports.append((PulseSource(bench, f"{engine}_access", SrfAccess, rate=0.8), scoreboard))
    await bench.reset(index=_CLUSTER_INDEX)
    bench.invalidate_rams()
    await bench.tick()
    for row, word in model.srf.items():
        access = {"row": row, "data": word, "cluster": _CLUSTER_INDEX, "write": 1}
        bench.rng.choice(ports)[0].send(
            access, access | {"cluster": _CLUSTER_INDEX ^ 1, "data": ~word}
        )
    await bench.drain()
    setup.send(*({"index": index, "value": word} for index, word in model.registers.items()))
    setup.send(
        *(
            {"opens": 1, "index": index, "value": row}
            for index, row in enumerate(model.rows.values())
        )
    )
    await bench.drain()
    bundles.send(
        *(model.generate_bundle() for _ in range(_BUNDLE_COUNT)), *[{}] * isa.DIVIDE_LATENCY
    )
    await bench.drain()
    for row, word in model.srf.items():
        port, scoreboard = bench.rng.choice(ports)
        port.send({"row": row, "cluster": _CLUSTER_INDEX})
        scoreboard.expect({"value": word})
