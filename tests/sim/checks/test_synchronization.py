"""Idioms of synchronization: each passes as written, and races without any one of its calls."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

from godsont import Chip, RaceError, RaceMonitor
from tests.sim.checks.kernels import (
    TINY,
    delay_core,
    fill_words,
    find_race,
    increment_word,
    sum_words,
)

LUCKY_DELAY = 2000
"""Long enough for the other core to finish, so that a racy program gives the right result."""


def get_missing_call(chip, program, cores=2):
    with pytest.raises(RaceError) as caught:
        chip.run(program, cores)
    return re.search(r"missing +(.*)", str(caught.value))[1]


@pytest.mark.parametrize("delay", [0, LUCKY_DELAY])
@pytest.mark.parametrize("omitted", [None, "dta_wait", "barrier"])
def test_put_is_published_by_a_wait_and_a_barrier(tiny, omitted, delay):
    shared = tiny.alloc(256)

    async def program(core):
        buffer = core.alloc(256)
        if core.id == 0:
            await core.call(fill_words, buffer, 64, 3)
            await core.copy(dst=shared, src=buffer, nbytes=256, wait=omitted != "dta_wait")
        if omitted != "barrier":
            await core.barrier()
        if core.id == 1:
            await delay_core(core, delay)
            await core.copy(dst=buffer, src=shared, nbytes=256)
            return await core.call(sum_words, buffer, 64)

    if omitted:
        assert f"core.{omitted}()" in get_missing_call(tiny, program)
    else:
        assert tiny.run(program, 2).results[1] == 192


def test_race_names_both_accesses_and_the_buffer(tiny):
    shared = tiny.alloc(64)

    async def program(core):
        if core.id == 1:
            await core.write(shared + 8, 1)
        if core.id == 2:
            await delay_core(core, 500)
            await core.call(sum_words, shared, 4)

    core, cycle, address, message = find_race(tiny, program, 3)
    first = program.__code__.co_firstlineno
    load_line = sum_words.__wrapped__.__code__.co_firstlineno + 4
    assert (core, address) == (2, shared + 8)
    assert 500 < cycle < 600
    assert (
        f"kernel sum_words read {address:#x} with the load from x at kernels.py:{load_line}"
        in message
    )
    assert f"in the call at test_synchronization.py:{first + 5}" in message
    assert (
        f"core 1, cycle 0: the program wrote {address:#x} at test_synchronization.py:{first + 2}"
        in message
    )
    assert (
        f"byte 8 of the 64-byte buffer allocated at test_synchronization.py:{first - 2}" in message
    )


@pytest.mark.parametrize("stagger", [0, LUCKY_DELAY])
@pytest.mark.parametrize("locks", [(3, 3, 3), (3, None, 3), (3, 3, 4), (None, None, None)], ids=str)
def test_counter_needs_the_same_lock_on_every_core(tiny, locks, stagger):
    counter = tiny.alloc(4)

    async def program(core):
        await delay_core(core, stagger * core.id)
        for _ in range(3):
            async with nullcontext() if locks[core.id] is None else core.lock(locks[core.id]):
                await core.call(increment_word, counter)

    if locks == (3, 3, 3):
        tiny.run(program, 3)
        assert tiny.read(counter, np.int32, 1) == 9
    else:
        assert "lock" in get_missing_call(tiny, program, 3)


@pytest.mark.parametrize("omitted", [None, "producer", "consumer"])
def test_cached_data_behind_a_flag_needs_a_flush_on_both_sides(tiny, omitted):
    data, flag = tiny.alloc(32), tiny.alloc(4)

    async def program(core):
        if core.id == 0:
            await core.call(fill_words, data + 4, 1, 5)
            if omitted != "producer":
                await core.flush()
            return await core.write(flag, 1)
        await core.call(sum_words, data, 1)  # Another word of the line, which it now caches.
        await core.poll(flag, 1, 1)
        if omitted != "consumer":
            await core.flush()
        return await core.call(sum_words, data + 4, 1)

    if omitted:
        core = ["producer", "consumer"].index(omitted)
        assert f"core.flush()` on core {core}" in get_missing_call(tiny, program)
    else:
        assert tiny.run(program, 2).results[1] == 5


@pytest.mark.parametrize("refresh", [None, "flush", "read"])
def test_line_is_stale_after_the_cores_own_put(tiny, refresh):
    data = tiny.alloc(32)

    async def program(core):
        await core.call(fill_words, core.spm_base, 8, 2)
        await core.call(sum_words, data, 8)
        await core.copy(dst=data, src=core.spm_base, nbytes=32)
        if refresh:
            await (core.flush() if refresh == "flush" else core.read(data))
        return await core.call(sum_words, data, 8)

    if refresh:
        assert tiny.run(program, 1).results == [16]
    else:
        assert "stale" in get_missing_call(tiny, program, 1)


def test_bus_access_writes_its_line_back(tiny):
    line = tiny.alloc(32)

    async def program(core):
        if core.id == 0:
            await core.call(fill_words, line, 7, 1)
            return await core.write(line + 28, 1)
        await core.poll(line + 28, 1, 1)
        return await core.call(sum_words, line, 7)

    assert tiny.run(program, 2).results[1] == 7


def test_false_sharing_is_no_race(tiny):
    line = tiny.alloc(16)

    async def program(core):
        for _ in range(5):
            await core.call(increment_word, line + 4 * core.id)
        await core.barrier()
        return await core.call(sum_words, line, 4)

    assert tiny.run(program).results == [20] * 4


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("wait", ["poll", "read loop"])
@pytest.mark.parametrize("omitted", [None, "credit"])
def test_ring_with_flags_and_credits(wait, omitted, strict):
    chip = Chip(TINY, monitors=[RaceMonitor()] if strict else [])
    slot_count, item_count = 2, 9

    async def wait_until_at_least(core, address, count):
        if wait == "poll":  # Each item sets one more bit.
            await core.poll(address, 1 << count - 1, 1 << count - 1)
        else:
            while (await core.read(address)).bit_count() < count:
                pass

    async def program(core):
        slots = [core.alloc(64) for _ in range(slot_count)]
        filled, credits, staging, totals = core.alloc(4), core.alloc(4), core.alloc(64), []
        for item in range(item_count):
            slot, bits = slots[item % slot_count], (2 << item) - 1
            if core.id == 0:
                await core.call(fill_words, staging, 16, item)
                if item >= slot_count and omitted != "credit":
                    await wait_until_at_least(core, credits, item - slot_count + 1)
                await core.copy(dst=core.address_on(1, slot), src=staging, nbytes=64)
                await core.write(core.address_on(1, filled), bits)
            else:
                await wait_until_at_least(core, filled, item + 1)
                totals.append(await core.call(sum_words, slot, 16))
                await core.write(core.address_on(0, credits), bits)
        return totals

    if omitted:
        assert "flag" in get_missing_call(chip, program)
    else:
        assert chip.run(program, 2).results[1] == [16 * item for item in range(item_count)]


@pytest.mark.parametrize("flag_writer", ["put", "kernel"])
def test_flag_from_a_put_or_kernel_orders_what_preceded_it(tiny, flag_writer):
    async def program(core):
        data, flag = core.alloc(256), core.alloc(8)
        if core.id == 0:
            await core.call(fill_words, data, 64, 1)
            wait = flag_writer == "kernel"
            await core.copy(dst=core.address_on(1, data), src=data, nbytes=256, wait=wait)
            if flag_writer == "kernel":
                return await core.call(fill_words, core.address_on(1, flag), 1, 1)
            return await core.copy(dst=core.address_on(1, flag), src=data, nbytes=8, wait=False)
        await core.poll(flag, 1, 1)
        await core.write(flag, 0)
        return await core.call(sum_words, data, 64)

    assert tiny.run(program, 2).results[1] == 64


def test_token_orders_its_holders_transitively(tiny):
    token, counter = tiny.alloc(4), tiny.alloc(4)

    async def program(core):
        for lap in range(3):
            await core.poll(token, -1, lap * core.cores + core.id)
            await core.call(increment_word, counter)
            await core.flush()
            await core.write(token, lap * core.cores + core.id + 1)

    tiny.run(program)
    assert tiny.read(counter, np.int32, 1) == 12


@pytest.mark.parametrize("delay", [0, LUCKY_DELAY])
def test_two_unordered_writes_race(tiny, delay):
    word = tiny.alloc(4)

    async def program(core):
        await delay_core(core, delay * core.id)
        await core.write(word, core.id)

    assert find_race(tiny, program, 2)[2] == word


@pytest.mark.parametrize("writer_delay", [6, 500])
def test_single_read_that_misses_its_write_races(tiny, writer_delay):
    word = tiny.alloc(4)

    async def program(core):
        if core.id == 0:
            return await core.read(word)
        await delay_core(core, writer_delay)
        await core.write(word, 7)

    assert "barrier" in get_missing_call(tiny, program)


def test_single_test_of_a_flag_is_no_race(tiny):
    stop = tiny.alloc(4)

    async def program(core):
        if core.id == 0:
            await delay_core(core, 500)
            return await core.write(stop, 1)
        if core.id == 1:
            return "stopped" if await core.read(stop) else "worked"
        should_stop = await core.read(stop)
        if should_stop:
            return "stopped"
        return "worked"

    assert tiny.run(program, 3).results[1:] == ["worked"] * 2


@pytest.mark.parametrize("separator", [None, "delay", "flag"])
def test_two_barrier_groups_must_be_ordered(tiny, separator):
    flag = tiny.alloc(4)

    async def program(core):
        if core.id >= 2 and separator == "flag":
            await core.poll(flag, 1, 1)
        if core.id >= 2 and separator == "delay":
            await delay_core(core, LUCKY_DELAY)
        for _ in range(3):
            await core.barrier(2)
        if core.id == 0:
            await core.write(flag, 1)

    if separator == "flag":
        tiny.run(program)
    else:
        assert "two groups" in get_missing_call(tiny, program, 4)


def test_group_barrier_orders_only_its_members(tiny):
    data = tiny.alloc(4)

    def make_program(reader):
        async def program(core):
            if core.id == 0:
                await core.call(fill_words, data, 1, 9)
            await (core.barrier(2) if core.id < 2 else delay_core(core, LUCKY_DELAY))
            if core.id == reader:
                return await core.call(sum_words, data, 1)

        return program

    assert tiny.run(make_program(1), 3).results[1] == 9
    assert find_race(tiny, make_program(2), 3)[0] == 2


def test_barriers_of_one_core_never_race(tiny):
    assert tiny.run(lambda core: core.barrier(1)).cycles > 0


def test_transfer_stays_pending_across_barriers(tiny):
    shared = tiny.alloc(64)

    async def program(core):
        await core.copy(dst=core.spm_base, src=shared, nbytes=64, wait=core.id != 1)
        for _ in range(3):
            await core.barrier()
        await core.read(core.spm_base)

    assert "dta_wait()` on core 1" in get_missing_call(tiny, program, 4)


def test_runs_and_host_writes_are_ordered_even_after_a_race(tiny):
    data = tiny.alloc(64)

    def make_program(writer):
        async def program(core):
            if writer in (core.id, "all"):
                await core.call(increment_word, data)

        return program

    find_race(tiny, make_program("all"), 4)
    tiny.write(data, np.int32([10]))
    for writer in range(4):
        tiny.run(make_program(writer))
    assert tiny.read(data, np.int32, 1) == 14


@pytest.mark.parametrize("call", ["barrier", "lock", "poll"])
def test_python_does_not_run_ahead_of_synchronization(tiny, call):
    flag, values = tiny.alloc(4), []

    async def program(core):
        if core.id == 1:
            async with core.lock(0):
                await delay_core(core, 500)
                await core.cycle()
                values.append(1)
            return await (core.barrier() if call == "barrier" else core.write(flag, 1))
        await delay_core(core, 100)
        if call == "lock":
            async with core.lock(0):
                return list(values)
        await (core.barrier() if call == "barrier" else core.poll(flag, 1, 1))
        return list(values)

    assert tiny.run(program, 2).results[0] == [1]


def test_check_races_disables_the_checks_and_changes_no_cycle():
    def run(check_races, use_lock):
        chip = Chip(TINY, check_races=check_races)
        counter = chip.alloc(4)

        async def program(core):
            async with core.lock(0) if use_lock else nullcontext():
                await core.call(increment_word, counter)

        return chip.run(program)

    assert run(True, True).counters == run(False, True).counters
    assert run(False, False).cycles < run(False, True).cycles
