"""``core.read`` and ``core.poll``: which reads test a flag, and which write a flag orders."""

from contextlib import nullcontext

import numpy as np
import pytest

from godsont import Chip, RaceError, RaceMonitor
from tests.sim.checks.kernels import TINY, delay_core, fill_words, find_race, sum_words

LUCKY_DELAY = 1000


@pytest.mark.parametrize("is_locked", [False, True])
def test_staggered_read_modify_write_needs_a_lock(tiny, is_locked):
    counter = tiny.alloc(4)

    async def program(core):
        await delay_core(core, LUCKY_DELAY * core.id)
        for _ in range(2):
            async with core.lock(0) if is_locked else nullcontext():
                await core.write(counter, await core.read(counter) + 1)

    if is_locked:
        tiny.run(program)
        assert tiny.read(counter, np.int32, 1) == 8
    else:
        assert "core.lock(n)" in find_race(tiny, program, 4)[3]


@pytest.mark.parametrize("has_barrier", [False, True])
def test_late_read_of_data_needs_a_barrier(tiny, has_barrier):
    partial_sums = tiny.alloc(16)

    async def program(core):
        await core.write(partial_sums + 4 * core.id, core.id + 1)
        if has_barrier:
            await core.barrier()
        total = 0
        if core.id == 0:
            await delay_core(core, LUCKY_DELAY)
            for index in range(core.cores):
                total += await core.read(partial_sums + 4 * index)
        return total

    if has_barrier:
        assert tiny.run(program).results[0] == 10
    else:
        core, _, address, message = find_race(tiny, program, 4)
        assert (core, address) == (0, partial_sums + 4)
        assert "core.barrier()" in message


async def read_word(core, address):
    return await core.read(address)


async def wait_in_condition(core, flag):
    while await core.read(flag) != 1:
        pass


async def wait_with_break(core, flag):
    while True:
        value = await core.read(flag)
        is_set = value == 1
        if is_set:
            break


async def wait_with_retries(core, flag):
    for _ in range(10_000):
        if await core.read(flag):
            return


async def wait_through_helper(core, flag):
    while await read_word(core, flag) != 1:
        pass


async def wait_through_dictionary(core, flag):
    state = {"value": 0}

    async def update_state():
        state["value"] = await core.read(flag)

    while not state["value"]:
        await update_state()


WAIT_LOOPS = [wait_in_condition, wait_with_break, wait_with_retries]


@pytest.mark.parametrize("delay", [0, LUCKY_DELAY])
@pytest.mark.parametrize(
    ("writer", "wait"),
    [
        *((writer, wait) for writer in ("write", "put", "kernel") for wait in WAIT_LOOPS),
        ("write", wait_through_helper),
        ("write", wait_through_dictionary),
    ],
)
def test_loop_of_reads_waits_for_a_flag(writer, wait, delay):
    async def program(core):
        data, flag = core.alloc(64), core.alloc(8)
        if core.id == 1:
            await delay_core(core, delay)
            await wait(core, flag)
            return await core.call(sum_words, data, 16)
        await core.call(fill_words, data, 16, 1)
        await core.copy(dst=core.address_on(1, data), src=data, nbytes=64)
        if writer == "write":
            await core.write(core.address_on(1, flag), 1)
        elif writer == "put":
            await core.copy(dst=core.address_on(1, flag), src=data, nbytes=8)
        else:
            await core.call(fill_words, core.address_on(1, flag), 1, 1)

    assert Chip(TINY, monitors=[RaceMonitor()]).run(program, 2).results[1] == 16


def test_condition_of_a_loop_with_a_barrier_is_no_wait(tiny):
    async def program(core):
        residual = core.spm_of(0)
        if core.id == 0:
            await core.call(fill_words, residual, 1, 0)
        await delay_core(core, LUCKY_DELAY * core.id)
        while await core.read(residual) > 0:
            await core.barrier()

    assert find_race(tiny, program, 2)[0] == 1


@pytest.mark.parametrize("is_data_flushed", [False, True])
def test_polled_word_has_left_the_cache_but_other_stores_have_not(tiny, is_data_flushed):
    data, flag = tiny.alloc(64), tiny.alloc(4)

    async def program(core):
        if core.id == 0:
            await core.call(fill_words, data, 16, 1)
            if is_data_flushed:
                await core.flush()
            await core.call(fill_words, flag, 1, 1)
            return await core.flush()
        await core.poll(flag, 1, 1)
        await core.write(flag, 0)
        return await core.call(sum_words, data, 16)

    if is_data_flushed:
        assert tiny.run(program, 2).results[1] == 16
    else:
        assert find_race(tiny, program, 2)[2] == data


@pytest.mark.parametrize("reset", [None, "write", "kernel"])
def test_flag_that_is_still_set_orders_nothing_new(tiny, reset):
    async def program(core):
        data, flag = core.alloc(64), core.alloc(4)
        for _ in range(3):
            if core.id == 0:
                await core.copy(dst=core.address_on(1, data), src=data, nbytes=64)
                await core.write(core.address_on(1, flag), 1)
            else:
                await delay_core(core, LUCKY_DELAY)
                await core.poll(flag, 1, 1)
                await core.call(sum_words, data, 16)
                if reset == "write":
                    await core.write(flag, 0)
                elif reset == "kernel":
                    await core.call(fill_words, flag, 1, 0)
            await core.barrier()

    if reset:
        tiny.run(program, 2)
    else:
        assert find_race(tiny, program, 2)[2] == tiny.spm_base(1)


def test_poll_orders_only_the_first_write_that_satisfies_it(tiny):
    data, flag = tiny.alloc(4), tiny.alloc(4)

    async def program(core):
        if core.id == 0:
            await core.write(flag, 0b01)
            await core.call(fill_words, data, 1, 5)
            await core.flush()
            return await core.write(flag, 0b11)
        await delay_core(core, LUCKY_DELAY)
        await core.poll(flag, 0b01, 0b01)
        return await core.call(sum_words, data, 1)

    assert find_race(tiny, program, 2)[2] == data


def test_barrier_race_names_the_group_that_finished(tiny):
    async def program(core):
        await (core.barrier(2) if core.id < 2 else delay_core(core, LUCKY_DELAY))
        await core.barrier()

    with pytest.raises(RaceError, match=r"barrier\(4\).*\n  other .*barrier\(2\)"):
        tiny.run(program)
