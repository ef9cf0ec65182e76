"""The DTA and the networks, on the whole chip."""

import numpy as np
import pytest

from godsont import Chip, ChipConfig, ChipFaultError, GodsontError, UsageError
from godsont.hdl import registers
from godsont.hdl.registers import DTA_FAULT_SHIFT, DtaStart, DtaStatus, Fault
from tests.support.configs import generate_config

TINY = ChipConfig.preset("tiny")


def generate_words(rng, nbytes):
    """Return ``nbytes`` of random 32-bit words."""
    return rng.integers(0, 1 << 32, nbytes // 4, np.uint32)


def test_strided_get_fetches_matrix_columns(tiny):
    matrix = tiny.alloc(16 * 16 * 8)
    values = np.arange(256, dtype=np.complex64)
    tiny.write(matrix, values)

    async def fetch_columns(core):
        await core.dta_get(core.spm_base, 0, matrix + 16 * core.id, 16 * 8, 1, 16)
        await core.dta_wait()
        await core.barrier()

    report = tiny.run(fetch_columns, cores=4)
    actual = tiny.read(tiny.spm_base(3), np.complex64, (16, 2))
    np.testing.assert_array_equal(actual, values.reshape(16, 16)[:, 6:8])
    assert report.total("get_packets") == report.latency["read_request"].packets == 64
    assert sum(report.breakdown.values()) == report.cycles


def generate_start_and_stride(rng, base, size, packet, block_bytes, blocks):
    """Return a start address and a stride whose blocks are disjoint and inside a window."""
    spare = (size // blocks - block_bytes) // packet
    stride = block_bytes + packet * rng.integers(0, spare + 1)
    span = stride * (blocks - 1) + block_bytes
    first = base + packet * rng.integers(0, (size - span) // packet + 1)
    layouts = [(first, 0), (first, stride), (first + span - block_bytes, -stride)]
    return layouts[rng.integers(3)]


@pytest.mark.parametrize(
    "config",
    [TINY, ChipConfig(), generate_config(1, buffer_depth=1), generate_config(2)]
    + [pytest.param(generate_config(seed), marks=pytest.mark.slow) for seed in range(3, 12)],
)
def test_random_transfers_from_all_cores_match_a_copy_loop(config):
    rng, chip, cores, window = np.random.default_rng(5), Chip(config), config.cores, 1024
    shared = chip.alloc(cores * window)
    model = {}  # By 8-byte unit.
    memories = [(shared, cores * window)]
    memories += [(chip.spm_base(core), 2 * window) for core in range(cores)]
    for base, size in memories:
        values = generate_words(rng, size).view(np.uint64)
        chip.write(base, values)
        model.update(zip(range(base, base + size, 8), values.tolist(), strict=True))

    # In each round every core has its own remote window, so the order of cores does not matter.
    rounds = []
    for _ in range(6):
        windows = [shared + core * window for core in range(cores)]
        windows += [chip.spm_base(core) + window for core in range(cores)]
        rounds.append([[] for _ in range(cores)])
        for core, remote in enumerate(rng.permutation(windows)[:cores]):
            for _ in range(3):
                packet = rng.choice([8, 16])
                packets = rng.integers(1, 6)
                blocks = rng.integers(1, 12)
                shape = (window, packet, packet * packets, blocks)
                local = generate_start_and_stride(rng, chip.spm_base(core), *shape)
                remote_side, put = (
                    generate_start_and_stride(rng, remote, *shape),
                    rng.random() < 0.5,
                )
                rounds[-1][core].append((put, (*local, *remote_side, packets, blocks, packet)))
                for block in range(blocks):
                    for offset in range(0, packet * packets, 8):
                        local_address, remote_address = (
                            first + block * (stride or packet * packets) + offset
                            for first, stride in (local, remote_side)
                        )
                        if put:
                            model[remote_address] = model[local_address]
                        else:
                            model[local_address] = model[remote_address]

    async def program(core):
        for transfers in rounds:
            for index, (put, arguments) in enumerate(transfers[core.id], 1):
                await (core.dta_put if put else core.dta_get)(*arguments)
                if index % config.dta_queue_depth == 0:
                    await core.dta_wait()
            await core.dta_wait()
            await core.barrier()

    chip.run(program)
    for base, size in memories:
        expected = [model[address] for address in range(base, base + size, 8)]
        assert chip.read(base, np.uint64, size // 8).tolist() == expected


@pytest.mark.parametrize("config", [ChipConfig(), generate_config(1, buffer_depth=1)])
@pytest.mark.parametrize("put", [False, True])
@pytest.mark.parametrize("pattern", ["pairs", "all to one"])
def test_cores_that_use_each_others_scratchpads_do_not_deadlock(config, put, pattern):
    chip, cores, size = Chip(config), config.cores, 64 if pattern == "all to one" else 2048
    data = generate_words(np.random.default_rng(2), cores * size).reshape(cores, -1)
    moves = []
    for core in range(cores):
        remote_address = chip.spm_base(cores - 1 - core) + size
        if pattern == "all to one":
            remote_address = chip.spm_base(0) + size * (core + 1)
        local_address = chip.spm_base(core)
        moves.append((local_address, remote_address) if put else (remote_address, local_address))
        chip.write(moves[-1][0], data[core])

    async def program(core):
        source, target = moves[core.id]
        await core.copy(dst=target, src=source, nbytes=size)

    chip.run(program)
    for (_, target), expected in zip(moves, data, strict=True):
        np.testing.assert_array_equal(chip.read(target, np.uint32, size // 4), expected)


@pytest.mark.parametrize("counts", [(0, 5), (5, 0), (0, 0)])
def test_zero_count_transfer_completes_without_packets(tiny, counts):
    address = tiny.alloc(4096)

    async def program(core):
        await core.dta_put(core.spm_base, 0, address, 0, *counts)
        return await core.dta_status()

    report = tiny.run(program, 1)
    assert report.results == [0]
    assert report.total("put_packets") == 0


def test_last_word_is_written_when_the_wait_ends(tiny):
    address = tiny.alloc(1024)
    tiny.write(tiny.spm_base(0), np.arange(256, dtype=np.uint32))

    async def program(core):
        await core.copy(dst=address, src=core.spm_base, nbytes=1024)
        remote_word = await core.read(address + 1020)
        await core.copy(dst=core.spm_base + 1024, src=address, nbytes=1024)
        local_word = await core.read(core.spm_base + 2044)
        before = await core.cycle()
        await core.dta_wait()
        return remote_word, local_word, await core.cycle() - before

    assert tiny.run(program, 1).results == [(255, 255, 4)]


def test_register_writes_and_a_second_start_do_not_affect_a_running_transfer(tiny):
    address, values = tiny.alloc(4096), np.arange(1024, dtype=np.uint32)
    tiny.write(address, values)

    async def program(core):
        await core.dta_get(core.spm_base, 0, address, 0, 256, 1)
        for register in range(registers.DTA_SRC_ADDR, registers.DTA_START, 4):
            await core.write(register, 0x10)
        await core.write(registers.DTA_START, DtaStart.PUT)
        await core.dta_wait()

    with pytest.raises(ChipFaultError, match=r"core 0, cycle \d+: .*BUSY"):
        tiny.run(program, 1)
    np.testing.assert_array_equal(tiny.read(tiny.spm_base(0), np.uint32, 1024), values)
    np.testing.assert_array_equal(tiny.read(address, np.uint32, 1024), values)


def test_driver_rejects_a_start_while_busy(tiny):
    address = tiny.alloc(4096)

    async def program(core):
        await core.dta_get(core.spm_base, 0, address, 0, 256, 1)
        await core.dta_get(core.spm_base, 0, address, 0, 256, 1)

    with pytest.raises(GodsontError, match="still busy"):
        tiny.run(program, 1)


BAD_TRANSFERS = [  # An offset in the SPM, a remote address, the fault, the driver's message.
    (8, 0x4000_0000, Fault.MISALIGNED, "misaligned"),
    (0, 0x4000_0004, Fault.MISALIGNED, "misaligned"),
    (0, 0x3000_0000, Fault.UNMAPPED, "unmapped"),
    (0, 0x4000_0000 + TINY.memory_bytes - 16, Fault.UNMAPPED, "unmapped"),
    (0, 0x1020_0000, Fault.UNMAPPED, "unmapped"),
    (0, 0x1010_0000 + TINY.spm_bytes - 16, Fault.UNMAPPED, "unmapped"),
    (TINY.spm_bytes - 16, 0x4000_0000, Fault.UNMAPPED, "outside this core's"),
    (1 << 20, 0x4000_0000, Fault.UNMAPPED, "outside this core's"),
]


@pytest.mark.parametrize("put", [False, True])
@pytest.mark.parametrize(("offset", "remote", "fault", "message"), BAD_TRANSFERS)
def test_driver_and_hardware_both_catch_a_bad_address(tiny, put, offset, remote, fault, message):
    async def start_with_driver(core):
        await (core.dta_put if put else core.dta_get)(core.spm_base + offset, 0, remote, 0, 4, 1)

    async def start_with_registers(core):
        for index, value in enumerate([core.spm_base + offset, 0, remote, 0, 4, 1, int(put)]):
            await core.write(registers.DTA_SRC_ADDR + 4 * index, value)
        await core.poll(registers.DTA_STATUS, DtaStatus.BUSY, 0)
        return await core.dta_status()

    with pytest.raises(UsageError, match=f"core 0, cycle 0: .*{message}"):
        tiny.run(start_with_driver, 1)
    assert tiny.run(start_with_registers, 1).results == [fault << DTA_FAULT_SHIFT]


def test_strided_put_writes_to_several_scratchpads(tiny):
    tiny.write(tiny.spm_base(3), np.arange(8, dtype=np.uint32))

    async def program(core):
        if core.id == 3:
            stride = core.spm_of(1) - core.spm_of(0)
            await core.dta_put(core.spm_base, 0, core.spm_of(0), stride, 1, 2)

    tiny.run(program)
    assert tiny.read(tiny.spm_base(1), np.uint32, 4).tolist() == [4, 5, 6, 7]
