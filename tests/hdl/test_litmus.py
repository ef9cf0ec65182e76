"""Scope consistency on the whole chip: kernels on several cores, through real D-caches.

Each rule has a control without the synchronizing call, to show that the call is necessary.
"""

import numpy as np
import pytest

from godsont import Array, Chip, ChipConfig, kernel


@pytest.fixture
def tiny():
    """A chip without checks: the controls race on purpose."""
    return Chip(ChipConfig.preset("tiny"), check_races=False)


@kernel
def load(word: Array[int]):
    return word[0]


@kernel
def store(word: Array[int], value: int):
    word[0] = value


@kernel
def increment(word: Array[int]):
    word[0] = word[0] + 1


class Sequencer:
    """Orders the cores through an uncached flag, which flushes and invalidates no line."""

    def __init__(self, chip):
        self.flag = chip.alloc(64)

    async def wait_for(self, core, step):
        await core.poll(self.flag, -1, step)

    async def advance(self, core, step):
        await core.write(self.flag, step)


def test_a_barrier_makes_writes_visible(tiny):
    word, sequencer = tiny.alloc(64), Sequencer(tiny)

    async def program(core):
        if core.id == 0:
            await core.call(store, word, 7)
            await sequencer.advance(core, 1)
            await sequencer.wait_for(core, 2)
            await core.barrier()
            return await sequencer.wait_for(core, 3)
        await sequencer.wait_for(core, 1)
        before = await core.read(word)
        await sequencer.advance(core, 2)
        await core.barrier()
        after = await core.call(load, word)
        await sequencer.advance(core, 3)
        return before, after

    assert tiny.run(program, cores=2).results[1] == (0, 7)


def test_a_release_makes_writes_visible(tiny):
    word, sequencer = tiny.alloc(64), Sequencer(tiny)

    async def program(core):
        if core.id == 0:
            async with core.lock(0):
                await core.call(store, word, 7)
                await sequencer.advance(core, 1)
                await sequencer.wait_for(core, 2)
            # Ending the program would write the line back too.
            return await sequencer.wait_for(core, 3)
        await sequencer.wait_for(core, 1)
        before = await core.read(word)
        await sequencer.advance(core, 2)
        async with core.lock(0):
            after = await core.call(load, word)
        await sequencer.advance(core, 3)
        return before, after

    assert tiny.run(program, cores=2).results[1] == (0, 7)


@pytest.mark.parametrize("call", ["barrier", "acquire"])
def test_barrier_or_acquire_invalidates_a_stale_line(tiny, call):
    word, sequencer = tiny.alloc(64), Sequencer(tiny)
    tiny.write(word, np.int32(1))

    async def program(core):
        if core.id == 0:
            await sequencer.wait_for(core, 1)
            async with core.lock(0):
                await core.call(store, word, 2)
            in_memory = await core.read(word)
            await sequencer.advance(core, 2)
            if call == "barrier":
                await core.barrier()
            return in_memory
        first = await core.call(load, word)
        await sequencer.advance(core, 1)
        await sequencer.wait_for(core, 2)
        stale = await core.call(load, word)
        if call == "barrier":
            await core.barrier()
            return first, stale, await core.call(load, word)
        async with core.lock(0):
            return first, stale, await core.call(load, word)

    assert tiny.run(program, cores=2).results == [2, (1, 1, 2)]


def test_false_sharing_loses_no_store(tiny):
    line, sequencer = tiny.alloc(64), Sequencer(tiny)
    tiny.write(line, np.arange(8, dtype=np.int32))

    async def program(core):
        await sequencer.wait_for(core, core.id)
        await core.call(store, line + 4 * core.id, 100 + core.id)
        await sequencer.advance(core, core.id + 1)
        await sequencer.wait_for(core, core.cores)  # Now every core holds the line dirty.
        local_view = [await core.call(load, line + 4 * n) for n in range(8)]
        await core.barrier()
        return local_view, [await core.call(load, line + 4 * n) for n in range(8)]

    for writer, (local_view, merged) in enumerate(tiny.run(program).results):
        assert local_view == [100 + n if n == writer else n for n in range(8)]
        assert merged == [100, 101, 102, 103, 4, 5, 6, 7]


def test_a_lock_protects_a_counter(tiny):
    locked, unlocked, round_count = tiny.alloc(64), tiny.alloc(64), 25

    async def program(core):
        for _ in range(round_count):
            async with core.lock(3):
                await core.call(increment, locked)

    async def increment_without_lock(core):
        for _ in range(round_count):
            await core.call(increment, unlocked)
            await core.flush()

    tiny.run(program)
    assert tiny.read(locked, np.int32, 1) == 4 * round_count
    tiny.run(increment_without_lock)
    assert tiny.read(unlocked, np.int32, 1) < 4 * round_count
