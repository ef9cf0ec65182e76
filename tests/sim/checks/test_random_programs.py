"""Seeded random programs, against a model that knows nothing of vector clocks or timing.

The model builds the happens-before graph from the program's text, and compares every pair of
accesses word by word. A program without a race must also give the results of running in order.
"""

from dataclasses import dataclass, field
from itertools import combinations
from random import Random

import numpy as np
import pytest

from godsont import Chip, RaceError
from godsont.sim.checks import races
from tests.sim.checks.kernels import QUEUED, TINY, delay_core, fill_words, sum_words

CORE_COUNT, WORD_COUNT, LINE_WORDS = 3, 32, 8
GLOBAL = "global"


@dataclass(eq=False)
class Node:
    """A point in time. ``before`` holds every node that must precede it."""

    before: set = field(default_factory=set)

    def add_predecessors(self, *others):
        for other in others:
            self.before |= other.before | {other}
        return self


@dataclass(eq=False)
class ModelAccess:
    """An access that happens at some time from ``start`` to ``end``."""

    core: int
    memory: object
    word: int
    is_write: bool
    start: Node
    end: Node
    is_cached: bool = False
    fill: Node | None = None


class Model:
    """Runs the steps in the order of the list, which every order of synchronization respects."""

    def __init__(self, queue_depth):
        self.queue_depth, self.accesses, self.results = queue_depth, [], [[] for _ in range(3)]
        self.values = {name: [0] * WORD_COUNT for name in (GLOBAL, *range(CORE_COUNT))}
        self.now = [Node() for _ in range(CORE_COUNT)]
        self.transfers = [[] for _ in range(CORE_COUNT)]
        self.write_backs = [Node() for _ in range(CORE_COUNT)]
        self.fills = [{} for _ in range(CORE_COUNT)]

    def advance(self, core, *others):
        self.now[core] = Node().add_predecessors(self.now[core], *others)
        return self.now[core]

    def flush(self, core):
        self.advance(core, self.write_backs[core])
        self.write_backs[core], self.fills[core] = Node(), {}

    def run_kernel(self, core, memory, words, value):
        node = self.advance(core)
        for word in words:
            access = ModelAccess(core, memory, word, value is not None, node, node)
            if memory == GLOBAL:
                access.is_cached = True
                access.fill = self.fills[core].setdefault(word // LINE_WORDS, node)
                if access.is_write:
                    access.end = self.write_backs[core]
            self.accesses.append(access)
            if access.is_write:
                self.values[memory][word] = value
        if value is None:
            self.results[core].append(sum(self.values[memory][word] for word in words))

    def run_copy(self, core, source, source_words, destination, destination_words):
        transfers = self.transfers[core]
        self.advance(core, *transfers[: max(0, len(transfers) - self.queue_depth + 1)])
        node = Node().add_predecessors(self.now[core], *transfers)
        transfers.append(node)
        for read, written in zip(source_words, destination_words, strict=True):
            self.accesses.append(ModelAccess(core, source, read, False, node, node))
            self.accesses.append(ModelAccess(core, destination, written, True, node, node))
            self.values[destination][written] = self.values[source][read]

    def run_step(self, kind, core, *arguments):
        if kind == "kernel":
            self.run_kernel(core, *arguments)
        elif kind == "copy":
            self.run_copy(core, *arguments)
        elif kind == "dta_wait":
            self.advance(core, *self.transfers[core])
        elif kind == "flush":
            self.flush(core)
        elif kind == "flag":
            self.advance(arguments[0], self.advance(core))
        elif kind == "barrier":
            for member in range(CORE_COUNT):
                self.flush(member)
            self.now = [Node().add_predecessors(*self.now)] * CORE_COUNT

    def has_race(self):
        by_word = {}
        for access in self.accesses:
            by_word.setdefault((access.memory, access.word), []).append(access)
        for accesses in by_word.values():
            for first, second in combinations(accesses, 2):
                shares_cache = first.core == second.core and first.is_cached and second.is_cached
                is_conflict = (first.is_write or second.is_write) and not shares_cache
                if is_conflict and first.end not in second.start.before:
                    return True
            write = None
            for access in accesses:
                if access.is_write:
                    write = access
                elif write and access.is_cached and write.end not in access.fill.before:
                    is_in_same_cache = write.is_cached and write.core == access.core
                    if not is_in_same_cache:
                        return True
        return False


def evaluate(steps, queue_depth):
    model = Model(queue_depth)
    for step in steps:
        model.run_step(*step)
    return model


def generate_step(rng):
    core, kind = rng.randrange(CORE_COUNT), rng.random()
    memory = rng.choice([GLOBAL, GLOBAL, *range(CORE_COUNT)])
    if kind < 0.35:
        start = rng.randrange(WORD_COUNT - 1)
        words = range(start, rng.randint(start + 1, min(start + 10, WORD_COUNT)))
        return (
            "kernel",
            core,
            rng.choice([core, memory]),
            words,
            rng.choice([None, rng.randrange(99)]),
        )
    if kind < 0.6 and memory != core:
        blocks, sides = rng.randint(1, 3), []
        for side in rng.sample([core, memory], 2):
            start, stride = rng.randrange(8, 22, 2), rng.choice([2, 4, -4])
            sides += [side, [start + stride * n + word for n in range(blocks) for word in (0, 1)]]
        return "copy", core, *sides
    if kind < 0.65:
        return "delay", core, rng.randrange(400)
    if kind < 0.8:
        return "flag", core, (core + rng.randint(1, CORE_COUNT - 1)) % CORE_COUNT
    return rng.choice(["dta_wait", "dta_wait", "flush", "flush", "barrier"]), core


def generate_program(rng, queue_depth):
    """Return the steps of a program without a race."""
    steps = []
    while len(steps) < 40:
        step = generate_step(rng)
        if not evaluate([*steps, step], queue_depth).has_race():
            steps.append(step)
    return steps


def run_on_chip(chip, steps):
    shared, flags = chip.alloc(4 * WORD_COUNT), chip.alloc(4 * len(steps))
    for core in range(CORE_COUNT):
        chip.write(chip.spm_base(core), np.zeros(WORD_COUNT, np.int32))

    def get_address(memory, word):
        return (shared if memory == GLOBAL else chip.spm_base(memory)) + 4 * word

    async def program(core):
        results = []
        for index, (kind, actor, *arguments) in enumerate(steps):
            if kind == "barrier":
                await core.barrier()
            elif kind == "flag" and arguments[0] == core.id:
                await core.poll(flags + 4 * index, 1, 1)
            elif actor != core.id:
                continue
            elif kind == "flag":
                await core.write(flags + 4 * index, 1)
            elif kind == "kernel":
                memory, words, value = arguments
                address = get_address(memory, words[0])
                if value is None:
                    results.append(await core.call(sum_words, address, len(words)))
                else:
                    await core.call(fill_words, address, len(words), value)
            elif kind == "copy":
                sides = {}
                for name, memory, words in ("src", *arguments[:2]), ("dst", *arguments[2:]):
                    sides[name] = get_address(memory, words[0])
                    sides[f"{name}_stride"] = 4 * (words[2] - words[0]) if len(words) > 2 else 0
                await core.copy(nbytes=8, blocks=len(words) // 2, wait=False, **sides)
            elif kind == "delay":
                await delay_core(core, arguments[0])
            else:
                await getattr(core, kind)()
        return results

    return chip.run(program, CORE_COUNT).results


@pytest.mark.parametrize("seed", range(24))
def test_checker_agrees_with_the_model(seed, monkeypatch):
    rng, config = Random(seed), QUEUED if seed % 2 else TINY
    monkeypatch.setattr(races, "CORE_CYCLES_PER_DRAIN", rng.choice([60, 900, 1 << 19]))
    chip, steps = Chip(config), generate_program(rng, config.dta_queue_depth)
    removable = [i for i, step in enumerate(steps) if step[0] not in ("kernel", "copy", "delay")]
    variants = [steps, *(steps[:i] + steps[i + 1 :] for i in removable)]
    while len(steps) < 50 or not evaluate(steps, config.dta_queue_depth).has_race():
        steps = [*steps, generate_step(rng)]
        variants.append(steps)
    race_count = 0
    for variant in variants:
        model = evaluate(variant, config.dta_queue_depth)
        if model.has_race():
            race_count += 1
            with pytest.raises(RaceError):
                run_on_chip(chip, variant)
        else:
            assert run_on_chip(chip, variant) == model.results
    assert 0 < race_count < len(variants)
