"""Running programs: barriers, faults, the watchdog, reports and the host's view of memory."""

import csv
import traceback

import numpy as np
import pytest

from godsont import Chip, ChipConfig, ChipFaultError, ProgramError, StuckError, UsageError
from godsont.hdl import registers
from godsont.sim.monitors.packet_log import PacketLog


async def delay_core(core, access_count):
    for _ in range(access_count):
        await core.write(registers.INT_REGISTERS, 0)


def test_back_to_back_barriers_hold_every_core():
    delays = np.random.default_rng(3).integers(0, 40, (64, 8)) * (np.arange(8) % 2)

    async def program(core):
        times = []
        for delay in delays[core.id]:
            await delay_core(core, delay)
            before = await core.cycle()
            await core.barrier()
            times.append((before, await core.cycle()))
        return times

    times = np.array(Chip().run(program).results)
    assert (times[:, :, 0].max(axis=0) < times[:, :, 1].min(axis=0)).all()


def test_barrier_deadlock_is_reported_immediately(tiny):
    async def program(core):
        if core.id != 2:
            await core.barrier()

    with pytest.raises(StuckError) as raised:
        tiny.run(program)
    assert "cores 0-1, 3: waiting at a barrier for 4 cores" in str(raised.value)
    assert "core 2: finished" in str(raised.value)
    assert tiny.engine.now < 100


@pytest.mark.parametrize("style", ["poll", "loop", "two flags"])
def test_polling_is_not_progress(tiny, style):
    flag = tiny.alloc(8)

    async def program(core):
        if style == "poll":
            await core.poll(flag, 1, 1)
        while not await core.read(flag):
            if style == "two flags":
                await core.read(flag + 4)

    with pytest.raises(StuckError, match="nothing but polling"):
        tiny.run(program, 2)


def test_long_read_loop_runs_with_explicit_max_cycles(tiny):
    address = tiny.alloc(4)

    async def program(core):
        for _ in range(5000):
            await core.read(address)

    with pytest.raises(StuckError, match="set `max_cycles`"):
        tiny.run(program, 1)
    assert tiny.run(program, 1, max_cycles=1_000_000).cycles > 40_000


def test_a_long_wait_for_a_working_core_is_not_stuck(tiny):
    flag = tiny.alloc(4)

    async def program(core):
        if core.id == 0:
            await delay_core(core, 30_000)
            await core.poll(registers.CYCLE, 1 << 17, 1 << 17)
            await core.write(flag, 1)
        await core.poll(flag, 1, 1)

    assert tiny.run(program, 2).cycles > 1 << 17


def test_the_cycle_limit_names_the_full_queues_and_can_be_raised(tiny):
    async def program(core):
        await core.copy(dst=core.spm_of(0) + 4096 * (core.id + 1), src=core.spm_base, nbytes=4096)

    with pytest.raises(StuckError, match=r"(?s)max_cycles.*waiting for the DTA.*request_router"):
        tiny.run(program, max_cycles=300)
    assert tiny.run(program, max_cycles=10_000).cycles > 300


def test_an_exception_names_core_and_cycle_and_keeps_its_traceback(tiny):
    async def divide_by_zero(core):
        await delay_core(core, 5)
        return 1 / (core.id - 2)

    with pytest.raises(ProgramError, match=r"core 2, cycle 10: .*ZeroDivisionError") as raised:
        tiny.run(divide_by_zero)
    assert traceback.extract_tb(raised.value.__cause__.__traceback__)[-1].name == "divide_by_zero"


@pytest.mark.parametrize(
    ("address", "reason"),
    [(0, "unmapped"), (0x4000_0002, "misaligned"), (0x1040, "unmapped"), (0x1000_6000, "unmapped")],
)
def test_a_bad_bus_address_is_a_fault(tiny, address, reason):
    async def program(core):
        await core.write(address, 1)

    with pytest.raises(ChipFaultError, match=f"core 0, cycle .* {reason} address {address:#x}"):
        tiny.run(program, 1)


def test_a_chip_is_usable_and_repeatable_after_a_failed_run(tiny):
    address = tiny.alloc(8192)

    async def program(core):
        await core.copy(dst=core.spm_base, src=address, nbytes=8192)
        await core.barrier()

    first = tiny.run(program)
    with pytest.raises(StuckError):
        tiny.run(program, max_cycles=200)
    second = tiny.run(program)
    assert (second.cycles, second.counters) == (first.cycles, first.counters)


def test_host_write_after_a_failed_run_survives_the_accesses_in_flight(tiny):
    address, ones = tiny.alloc(8192), np.ones(2048, np.int32)
    for max_cycles in range(100, 110):
        with pytest.raises(StuckError):
            tiny.run(
                lambda core: core.copy(dst=core.spm_base, src=address, nbytes=8192),
                max_cycles=max_cycles,
            )
        tiny.write(tiny.spm_base(0), ones)
        tiny.run(lambda core: core.cycle())
        np.testing.assert_array_equal(tiny.read(tiny.spm_base(0), np.int32, 2048), ones)


def test_regions_and_logs_cost_no_cycles(tiny):
    async def program(core):
        await delay_core(core, 3)
        with core.region("middle"):
            core.log("value", 7)
            await delay_core(core, 4)

    report = tiny.run(program, 1)
    assert (report.cycles, report.regions, report.logs) == (14, {"middle": 8}, [(6, 0, "value 7")])


def test_the_packet_log_agrees_with_the_counters(tmp_path):
    chip = Chip(ChipConfig.preset("tiny"), monitors=[PacketLog(tmp_path / "packets.csv")])
    address = chip.alloc(16384)

    async def program(core):
        await core.copy(dst=core.spm_base, src=address, nbytes=16384)
        await core.barrier()
        await core.copy(dst=address + 4096 * core.id, src=core.spm_base, nbytes=4096)

    report = chip.run(program)
    with (tmp_path / "packets.csv").open() as file:
        rows = list(csv.DictReader(file))
    for message, latency in report.latency.items():
        times = [int(row["arrived"]) - int(row["sent"]) for row in rows if row["type"] == message]
        assert (len(times), np.mean(times), max(times)) == latency
    assert sum(row["type"] == "write_request" and row["source"] == "3" for row in rows) == 256


def test_an_array_of_either_byte_order_reads_back(tiny):
    address, values = tiny.alloc(16), np.arange(4, dtype=">f4").reshape(2, 2)
    tiny.write(address, values)
    for dtype in (">f4", "<f4"):
        np.testing.assert_array_equal(tiny.read(address, dtype, [2, 2]), values)


def test_an_exception_that_leaves_a_lock_releases_it(tiny):
    counter = tiny.alloc(4)

    async def program(core):
        with pytest.raises(KeyError):
            async with core.lock(0):
                await core.write(counter, await core.read(counter) + 1)
                raise KeyError

    tiny.run(program)
    assert tiny.read(counter, np.int32, 1)[0] == 4


def test_a_transfer_takes_narrow_numpy_integers(tiny):
    address, values = tiny.alloc(512), np.arange(128, dtype=np.int32)
    tiny.write(address, values)
    counts = np.uint8([16, 2, 16])
    tiny.run(lambda core: core.dta_get(core.spm_base, 0, np.uint32(address), 0, *counts), cores=1)
    np.testing.assert_array_equal(tiny.read(tiny.spm_base(0), np.int32, 128), values)


def test_host_access_at_any_alignment(tiny):
    rng, model = np.random.default_rng(4), np.zeros(3000, np.uint8)
    base = tiny.alloc(model.size)
    for _ in range(50):
        start, stop = np.sort(rng.integers(0, model.size, 2))
        model[start:stop] = rng.integers(0, 256, stop - start)
        tiny.write(base + start, model[start:stop])
        np.testing.assert_array_equal(tiny.read(base + 1, np.uint8, model.size - 1), model[1:])


@pytest.mark.parametrize(
    "misuse",
    [
        lambda chip: chip.alloc(1 << 40),
        lambda chip: chip.alloc(-1),
        lambda chip: chip.spm_base(4),
        lambda chip: chip.read(0, np.uint8, 1),
        lambda chip: chip.write(chip.spm_base(0), np.zeros(1 << 20, np.uint8)),
        lambda chip: chip.write(chip.alloc(8), [1.0, 2.0]),
        lambda chip: chip.write(chip.alloc(64), np.ones(16)),
        lambda chip: chip.write(chip.alloc(64, in_dram=True) + 4, np.ones(16, np.float32)),
        lambda chip: chip.read(chip.alloc(8), 2, np.float32),
        lambda chip: chip.read(chip.alloc(8), object, 1),
        lambda chip: chip.run(delay_core, cores=5),
        lambda chip: chip.run(None),
        lambda chip: Chip("tiny"),
    ],
)
def test_invalid_host_calls_are_rejected_before_the_build(tiny, misuse):
    with pytest.raises(UsageError):
        misuse(tiny)
    assert "engine" not in vars(tiny)
