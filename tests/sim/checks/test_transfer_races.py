"""Races between a core and its DTA, uninitialized reads, and misuse of the driver."""

import re
from contextlib import suppress
from random import Random

import numpy as np
import pytest

from godsont import (
    Array,
    Chip,
    ChipFaultError,
    RaceMonitor,
    StuckError,
    UsageError,
    Variable,
    double_buffered,
    kernel,
    loop,
)
from godsont.hdl import registers
from godsont.hdl.registers import DtaStatus
from godsont.sim.checks import races
from godsont.sim.monitors.timeline import TimelineMonitor
from tests.sim.checks.kernels import QUEUED, TINY, find_race


@kernel
def sum_words(x: Array[float], count: int):
    result = Variable(0.0)
    for i in loop(count):
        result += x[i]
    return result


@kernel
def fill(x: Array[float], count: int):
    for i in loop(count):
        x[i] = 1.0


@kernel
def load_pair(x: Array[complex]):
    return x[0]


def create_monitored_chip(config=TINY):
    chip = Chip(config, monitors=[RaceMonitor()])
    return chip, chip.alloc(65_536)


def test_a_kernel_that_reads_a_running_get_is_named_with_core_cycle_and_address():
    chip, memory = create_monitored_chip()
    before = []

    async def program(core):
        await core.copy(dst=core.spm_base, src=memory, nbytes=4096, wait=core.id != 2)
        if core.id == 2:
            before.append(await core.cycle())
        await core.call(sum_words, core.spm_base + 64, 8)

    core, cycle, address, text = find_race(chip, program, cores=4)
    assert (core, address) == (2, chip.spm_base(2) + 64)
    assert before[0] < cycle < before[0] + 25
    assert "kernel sum_words read" in text and "the get" in text


def test_a_put_may_be_read_but_not_written():
    chip, memory = create_monitored_chip()

    def make_program(second):
        async def program(core):
            await core.call(fill, core.spm_base, 1024)
            await core.copy(dst=memory, src=core.spm_base, nbytes=4096, wait=False)
            return await core.call(second, core.spm_base, 4)

        return program

    assert chip.run(make_program(sum_words), 1).results == [4.0]
    assert re.search("kernel fill wrote .* the put", find_race(chip, make_program(fill))[3])


@pytest.mark.parametrize("seed", range(40))
def test_a_bus_access_races_with_exactly_the_bytes_of_a_strided_transfer(seed):
    rng = Random(seed)
    chip, memory = create_monitored_chip(rng.choice([TINY, QUEUED]))
    base = chip.spm_base(0)
    chip.write(base, np.zeros(TINY.spm_bytes, np.uint8))
    size, stride = 8 * rng.randint(1, 4), rng.choice([0, 48, -48, 64])
    moved = {8192 + n * (stride or size) + byte for n in range(100) for byte in range(size)}
    offset = rng.choice([min(moved), max(moved) - 3, 8192]) + 4 * rng.randint(-2, 8)
    put, write = rng.random() < 0.3, rng.random() < 0.6

    async def program(core):
        start = core.dta_put if put else core.dta_get
        await start(base + 8192, stride, memory, 0, size // 8, 100, 8)
        await (core.write(base + offset, 1) if write else core.read(base + offset))
        assert await core.dta_status() & DtaStatus.BUSY

    if offset in moved and (write or not put):
        assert find_race(chip, program)[2] == base + offset
    else:
        chip.run(program, 1)


def test_a_queued_get_counts_and_a_finished_one_does_not():
    chip, memory = create_monitored_chip(QUEUED)
    chip.write(chip.spm_base(0), np.zeros(4096, np.float32))

    def make_reader(offset):
        async def program(core):
            await core.copy(dst=core.spm_base, src=memory, nbytes=16, wait=False)
            await core.copy(dst=core.spm_base + 64, src=memory, nbytes=0, wait=False)
            await core.copy(dst=core.spm_base + 1024, src=memory, nbytes=8192, wait=False)
            await core.copy(dst=core.spm_base + 16, src=memory, nbytes=16, wait=False)
            await core.poll(registers.CYCLE, 128, 128)
            await core.read(core.spm_base + offset)

        return program

    chip.run(make_reader(0), 1)
    assert find_race(chip, make_reader(16))[2] == chip.spm_base(0) + 16


def test_starts_by_register_are_followed_whether_the_dta_takes_or_drops_them():
    monitor = TimelineMonitor()
    chip = Chip(TINY, monitors=[monitor])
    memory, counts = chip.alloc(256) + 192, set()
    for delay in range(40):

        async def program(core, delay=delay):
            await core.dta_get(core.spm_base, 0, memory, 0, 1, 1)
            for _ in range(delay):
                await core.write(registers.DTA_PACKET_CNT, 1)
            await core.write(registers.DTA_START, 0)
            with suppress(ChipFaultError):
                await core.dta_wait()

        taken = chip.run(program, 1).total("get_packets")
        assert len(monitor.timeline.transfers[0]) == taken
        counts.add(taken)
    assert counts == {1, 2}


@pytest.mark.parametrize("writer", ["nobody", "host", "bus", "kernel", "get", "put", "store"])
def test_every_kind_of_write_makes_a_word_readable_and_no_other(writer):
    chip, memory = create_monitored_chip()
    target = chip.spm_base(0) + 32
    if writer == "host":
        chip.write(target, np.zeros(2, np.float32))

    async def write(core):
        if (writer, core.id) == ("bus", 0):
            await core.write(target, 0)
            await core.write(target + 4, 0)
        elif (writer, core.id) in (("kernel", 0), ("store", 1)):
            await core.call(fill, target, 2)
        elif (writer, core.id) == ("get", 0):
            await core.copy(dst=target, src=memory, nbytes=8)
        elif (writer, core.id) == ("put", 1):
            await core.call(fill, core.spm_base, 2)
            await core.copy(dst=target, src=core.spm_base, nbytes=8)

    chip.run(write, 2)  # What one run writes, the next may read.
    _, _, address, text = find_race(chip, lambda core: core.call(sum_words, target, 3))
    assert address == target + (0 if writer == "nobody" else 8)
    assert "nothing has written" in text


def test_a_write_that_comes_after_the_read_does_not_excuse_it():
    chip, _ = create_monitored_chip()

    async def program(core):
        await core.write(core.spm_base, 0)
        await core.call(load_pair, core.spm_base)
        await core.write(core.spm_base + 4, 0)

    assert find_race(chip, program)[2] == chip.spm_base(0) + 4


def test_a_put_of_unwritten_rows_is_caught():
    chip, memory = create_monitored_chip()

    async def program(core):
        await core.call(fill, core.spm_base, 5)
        await core.copy(dst=memory, src=core.spm_base, nbytes=64)

    assert find_race(chip, program)[2] == chip.spm_base(0) + 32


def test_a_late_race_in_a_long_run_is_found_and_stops_it(monkeypatch):
    monkeypatch.setattr(races, "CORE_CYCLES_PER_DRAIN", 4096)
    chip, memory = create_monitored_chip()
    rounds = []

    async def program(core):
        for index in range(10_000):
            rounds.append(index)
            await core.copy(dst=core.spm_base, src=memory, nbytes=1024, wait=index != 50)
            await core.call(sum_words, core.spm_base, 64)

    assert find_race(chip, program)[1] > 50 * 64
    assert len(rounds) <= 110


def test_a_race_is_named_when_the_run_then_gets_stuck():
    chip, _ = create_monitored_chip()

    async def program(core):
        if core.id == 0 and await core.read(core.spm_base) == 0:
            await core.barrier()

    with pytest.raises(StuckError, match=r"before that, core 0, cycle \d+: the program read"):
        chip.run(program, 2)


@pytest.mark.parametrize("then", ["returns", "goes on", "raises"])
def test_a_forgotten_await_is_an_error_that_names_its_line(tiny, then):
    async def program(core):
        word = core.cycle()
        if then == "goes on":
            await core.barrier()
        return word + 1 if then == "raises" else None

    line = program.__code__.co_firstlineno + 1
    with pytest.raises(
        UsageError, match=rf"core.cycle.* at test_transfer_races.py:{line} was never"
    ):
        tiny.run(program, 1)


def test_the_allocator_aligns_frees_and_says_by_how_much_a_buffer_misses(tiny):
    async def program(core):
        first = core.alloc(20)
        with core.spm_scope():
            second = core.alloc(core.spm_free)
        assert (first, second, core.alloc(1)) == (core.spm_base, first + 32, second)
        core.alloc(TINY.spm_bytes)

    with pytest.raises(UsageError, match="24,576 bytes is 48 bytes too large"):
        tiny.run(program)


@pytest.mark.parametrize("count", [0, 2, 3, 100])
def test_shares_cover_a_range_evenly(tiny, count):
    async def program(core):
        return list(core.share(count))

    shares = tiny.run(program, 3).results
    assert shares == [part.tolist() for part in np.array_split(np.arange(count), 3)]


@pytest.mark.parametrize("config", [TINY, QUEUED], ids=["tiny", "queued"])
@pytest.mark.parametrize("blocks", [0, 1, 2, 7])
def test_double_buffering_in_place_is_right_and_free_of_races(config, blocks):
    @kernel
    def multiply_by_two(x: Array[int]):
        for i in loop(256):
            x[i] *= 2

    chip, memory = create_monitored_chip(config)
    data = np.arange(8 * 256, dtype=np.int32)
    chip.write(memory, data)

    async def program(core):
        sides = core.alloc(1024), core.alloc(1024)

        def get(block, side):
            return core.copy(dst=sides[side], src=memory + 1024 * block, nbytes=1024, wait=False)

        def put(block, side):
            return core.copy(dst=memory + 1024 * block, src=sides[side], nbytes=1024, wait=False)

        async for _, side in double_buffered(core, range(blocks), get, put):
            await core.call(multiply_by_two, sides[side])

    chip.run(program, 1)
    data[: 256 * blocks] *= 2
    np.testing.assert_array_equal(chip.read(memory, np.int32, data.size), data)
