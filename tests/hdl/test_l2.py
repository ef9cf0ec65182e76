"""The L2 cache and the host's view of it, on the whole chip."""

from functools import partial

import numpy as np
import pytest

from godsont import Chip, ChipConfig, ChipFaultError, StuckError, UsageError, kernel
from godsont.hdl import address_map
from godsont.hdl.address_map import GLOBAL_BASE, UNCACHED_BASE
from godsont.hdl.l2.layout import join_block_index, split_block_index
from godsont.sim.engine.engine import Engine
from godsont.sw.lang import Array
from godsont.tb.models.dram_timing import DramChecker
from tests.support.configs import generate_config

TINY = ChipConfig.preset("tiny")
SMALL = TINY.changed({"l2_bytes": 4096, "l2_ways": 2, "l2_waiting": 4})
WINDOW = UNCACHED_BASE - GLOBAL_BASE


def generate_words(seed, nbytes):
    return np.random.default_rng(seed).integers(0, 1 << 32, nbytes // 4, np.uint32)


def make_random_traffic(chip, seed, steps):
    """Each core owns every n-th 8 bytes, so all share every line. Returns the program, which checks
    what it reads, and the memory that it must leave."""
    cores, size = chip.config.cores, 8192 * chip.config.cores
    base = chip.alloc(size)
    model = generate_words(seed, size).view(np.uint64)
    chip.write(base, model)
    sources = generate_words(seed + 1, cores * 1024).view(np.uint64).reshape(cores, -1)
    for core, source in enumerate(sources):
        chip.write(chip.spm_base(core), source)

    async def program(core):
        rng = np.random.default_rng([seed, core.id])
        for _ in range(steps):
            count, step = rng.integers(1, 17), cores * rng.choice([1, 2, 8])
            first = core.id + cores * rng.integers((model.size - count * step) // cores)
            units = first + step * np.arange(count)
            address, offset = base + 8 * first + WINDOW * (rng.random() < 0.3), rng.integers(100)
            shape = (0, address, 8 * step, 1, count, 8)
            if rng.random() < 0.5:
                await core.dta_put(core.spm_base + 8 * offset, *shape)
                await core.dta_wait()
                model[units] = sources[core.id, offset : offset + count]
                if rng.random() < 0.3:
                    model.view(np.uint32)[2 * first] = offset
                    await core.write(address, offset)
            else:
                await core.dta_get(core.spm_base + 1024, *shape)
                await core.dta_wait()
                for index, word in enumerate(model[units].view(np.uint32)):
                    assert await core.read(core.spm_base + 1024 + 4 * index) == word

    return program, base, model


@pytest.mark.parametrize(
    "config",
    [SMALL]
    + [
        pytest.param(config, marks=pytest.mark.slow)
        for config in (
            ChipConfig(l2_bytes=16384),
            *(generate_config(seed, l2_bytes=5120) for seed in range(1, 7)),
        )
    ],
)
def test_random_traffic_through_a_small_l2_loses_no_write(config):
    chip = Chip(config, monitors=[DramChecker()])
    program, base, model = make_random_traffic(chip, 1, 2400 // config.cores)
    report = chip.run(program)
    np.testing.assert_array_equal(chip.read(base, np.uint64, model.size), model)
    assert min(report.total("l2_write_backs"), report.total("dram_reads")) > 1000


def test_skipping_idle_blocks_changes_nothing():
    reports = []
    for skip in (True, False):
        chip = Chip(SMALL, engine=partial(Engine, skip_idle=skip))
        traffic, _, _ = make_random_traffic(chip, 2, 25)

        async def program(core, traffic=traffic):
            await traffic(core)
            while await core.cycle() < 32_000:  # Long enough for the devices to sleep.
                await core.copy(dst=core.spm_base + 2048, src=core.spm_base + 8192, nbytes=4096)
            await traffic(core)

        reports.append(chip.run(program))
    assert (reports[0].cycles, reports[0].counters) == (reports[1].cycles, reports[1].counters)


def make_copy_program(source, target, size):
    async def program(core):
        for offset in range(1024 * core.id, size, 1024 * core.cores):
            await core.copy(dst=core.spm_base, src=source + offset, nbytes=1024)
            await core.copy(dst=target + offset, src=core.spm_base, nbytes=1024)

    return program


def test_a_run_stopped_at_any_cycle_loses_nothing_and_later_runs_repeat():
    chip, size = Chip(SMALL), 8192
    table, source, target = chip.alloc(2048), chip.alloc(size), chip.alloc(size)
    program, fixed = make_copy_program(source, target, size), generate_words(0, 2048)
    chip.write(table, fixed)
    first = chip.run(program)
    for stop in range(300, first.cycles, 37):
        old, new = generate_words(stop, size), generate_words(stop + 1, size)
        chip.write(target, old)
        chip.write(source, new)
        with pytest.raises(StuckError):
            chip.run(program, max_cycles=stop)
        contents = chip.read(target, np.uint32, size // 4)
        assert ((contents == old) | (contents == new)).all()
        if stop % 2:  # The host's write overrides any write in flight.
            chip.write(target, contents := ~contents)
        assert chip.run(make_copy_program(table, table, 2048)).total("l2_misses") == 0
        np.testing.assert_array_equal(chip.read(target, np.uint32, size // 4), contents)
        np.testing.assert_array_equal(chip.read(table, np.uint32, 512), fixed)
    again = chip.run(program)
    assert (again.cycles, again.counters) == (first.cycles, first.counters)
    np.testing.assert_array_equal(chip.read(target, np.uint32, size // 4), new)


def test_buffers_that_fit_start_in_l2_and_the_others_in_dram(tiny):
    large, in_dram = tiny.alloc(TINY.l2_bytes + 64), tiny.alloc(4096, in_dram=True)
    fitting = tiny.alloc(TINY.l2_bytes)
    report = tiny.run(make_copy_program(fitting, fitting, TINY.l2_bytes))
    assert (report.total("l2_hits"), report.total("l2_misses")) == (TINY.l2_bytes // 8, 0)
    assert report.total("activates") == report.total("refreshes") == 0
    for address in (large, in_dram, tiny.alloc(4096)):
        assert tiny.run(make_copy_program(address, fitting, 4096)).total("dram_reads") == 64


def test_all_of_memory_can_be_allocated(tiny):
    address, values = tiny.alloc(TINY.memory_bytes), generate_words(1, 4096)
    tiny.write(address, values)
    last = address + TINY.memory_bytes - 4096
    assert tiny.run(make_copy_program(address, last, 4096)).total("dram_reads") == 64
    np.testing.assert_array_equal(tiny.read(last, np.uint32, 1024), values)
    with pytest.raises(UsageError, match="raise dram_bytes"):
        tiny.alloc(1)


def test_the_uncached_window_goes_to_dram_every_time(tiny):
    source, target, values = (
        tiny.alloc_uncached(4096),
        tiny.alloc_uncached(4096),
        generate_words(2, 4096),
    )
    tiny.write(source, values)

    async def program(core):
        for _ in range(3):
            await make_copy_program(source, target, 4096)(core)

    report = tiny.run(program)
    assert (report.total("dram_reads"), report.total("dram_writes")) == (192, 192)
    for address in (target, target - WINDOW):
        np.testing.assert_array_equal(tiny.read(address, np.uint32, 1024), values)

    async def read_unmapped(core):
        await core.read(UNCACHED_BASE + TINY.memory_bytes)

    with pytest.raises(ChipFaultError, match="unmapped"):
        tiny.run(read_unmapped, 1)


@kernel
def increment(word: Array[int]):
    word[0] = word[0] + 1


@pytest.mark.parametrize(("window", "fetches"), [(0, 4), (WINDOW, 20)])
def test_kernels_reach_dram_through_either_window(tiny, window, fetches):
    words = tiny.alloc(256, in_dram=True)
    tiny.write(words, np.full(64, 10, np.int32))

    async def program(core):
        for _ in range(5):
            await core.call(increment, words + window + 64 * core.id)

    assert tiny.run(program).total("dram_reads") == fetches
    assert tiny.read(words, np.int32, (4, 16)).tolist() == [[15] + [10] * 15] * 4


@pytest.mark.parametrize("stride", [1 << bits for bits in range(6, 17, 2)])
def test_a_power_of_two_stride_is_fetched_only_once(stride):
    chip, blocks = Chip(), 512
    address = chip.alloc(stride * blocks, in_dram=True)

    async def program(core):
        for _ in range(2):
            await core.dta_get(core.spm_base, 0, address, stride, 1, blocks)
            await core.dta_wait()

    assert chip.run(program, 1).total("dram_reads") == blocks


@pytest.mark.parametrize("preset", ["paper-64", "paper-16", "tiny"])
def test_power_of_two_strides_cause_few_set_conflicts(preset):
    config, first = ChipConfig.preset(preset), 1 << 19
    for bits in range(16):
        blocks = first + (np.arange(min(config.l2_blocks // 2, first >> bits)) << bits)
        banks, indices = address_map.locate_in_l2(config, blocks)
        in_set = np.bincount(banks * config.l2_sets + split_block_index(config, indices)[1])
        assert np.maximum(in_set - config.l2_ways, 0).sum() <= 0.03 * len(blocks)


@pytest.mark.parametrize("seed", range(20))
def test_line_addresses_are_unique_and_the_first_blocks_do_not_conflict(seed):
    config, blocks = generate_config(seed), np.arange(1 << 16)
    banks, indices = address_map.locate_in_l2(config, blocks)
    tags, sets = split_block_index(config, indices)
    actual = address_map.get_block_from_bank(config, banks, join_block_index(config, tags, sets))
    np.testing.assert_array_equal(actual, blocks)
    assert (tags[: -(-config.l2_bytes // 64)] < config.l2_ways).all()
    assert banks.max() < config.l2_banks and sets.max() < config.l2_sets


def test_resident_data_takes_the_cycles_of_a_plain_memory():
    """The figure was measured with banks that were RAMs with no tags. The cores race."""
    tiny = Chip(ChipConfig.preset("tiny"), check_races=False)
    address = tiny.alloc(1 << 20)

    async def program(core):
        for step in range(3):
            await core.dta_get(core.spm_base, 0, address + 16 * core.id, 1024, 1, 256)
            await core.dta_wait()
            await core.copy(dst=address + 8192 * core.id, src=core.spm_base, nbytes=8192)
            await core.write(address + 4 * core.id, await core.read(address + 64 * step))
            await core.dta_put(core.spm_base, 0, address + 8 * core.id, 4096, 1, 128, 8)
            await core.dta_wait()
            await core.barrier()

    assert tiny.run(program).cycles == 6929
