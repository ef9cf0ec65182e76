"""Bounds, kernel promises and data types."""

import numpy as np
import pytest

from godsont import Array, BufferMisuseError, Chip, RaceError, UsageError, kernel, loop
from godsont.sim.checks import races
from tests.sim.checks.kernels import TINY, delay_core, fill_words, sum_words


@kernel
def load_element(x: Array[int], index: int):
    return x[index]


@kernel(no_alias=True)
def copy_words(y: Array[int], x: Array[int], count: int):
    for i in loop(count):
        y[i] = x[i]


@kernel
def count_values(bins: Array[int], values: Array[int], count: int):
    for i in loop(count, independent=True):
        bins[values[i]] += 1


@pytest.fixture(params=[1 << 19, 64], ids=["whole calls", "split calls"])
def chip(request, monkeypatch):
    monkeypatch.setattr(races, "CORE_CYCLES_PER_DRAIN", request.param)
    return Chip(TINY)


def expect_error_if(condition, chip, program, pattern, cores=1):
    if condition:
        with pytest.raises(BufferMisuseError, match=pattern):
            chip.run(program, cores)
    else:
        chip.run(program, cores)


@pytest.mark.parametrize("memory", ["local", "remote", "global", "uncached"])
@pytest.mark.parametrize("index", [-1, 0, 8, 9, 12, 20])
def test_kernel_index_is_checked_against_the_allocation(tiny, memory, index):
    allocate = tiny.alloc_uncached if memory == "uncached" else tiny.alloc
    shared = [allocate(36, 4) for _ in range(3)][1]

    async def program(core):
        local = [core.alloc(36) for _ in range(3)][1]
        address = {"local": local, "remote": core.address_on(1, local)}.get(memory, shared)
        if core.id == 0:
            await core.call(load_element, address, index)

    pattern = rf"(?s)load from x at test_buffer_misuse.py:\d+, bundle \d+.*36-byte.*x\[{index}\]"
    expect_error_if(index not in range(9), tiny, program, pattern, cores=2)


@pytest.mark.parametrize("count", [59, 60, 61])
def test_interior_pointer_ends_with_its_buffer(chip, count):
    async def program(core):
        buffer, _ = core.alloc(256), core.alloc(256)
        await core.call(fill_words, buffer + 16, count, 1)

    expect_error_if(count > 60, chip, program, r"x\[60\]")


def test_biased_pointer_and_direct_scratchpad_addresses_are_legal(tiny):
    async def program(core):
        _, buffer = core.alloc(64), core.alloc(64)
        await core.call(fill_words, buffer, 16, 4)
        await core.call(fill_words, core.spm_base + 4096, 100, 1)
        return await core.call(load_element, buffer - 4 * 10, 12)

    assert tiny.run(program, 1).results == [4]


@pytest.mark.parametrize("side", ["local", "remote"])
@pytest.mark.parametrize(
    ("offset", "nbytes", "blocks", "stride", "is_overrun"),
    [
        (0, 112, 1, 0, False),  # The padding of 100 bytes to whole packets.
        (0, 120, 1, 0, True),
        (16, 16, 3, 32, False),
        (16, 16, 4, 32, True),
        (96, 16, 4, -32, False),
        (96, 16, 5, -32, True),
        (96, 32, 2, -32, True),
    ],
)
def test_transfer_stays_in_its_buffers(tiny, side, offset, nbytes, blocks, stride, is_overrun):
    large, small, _ = tiny.alloc(1024), tiny.alloc(100), tiny.alloc(1024)

    async def program(core):
        local_large, local_small, _ = core.alloc(1024), core.alloc(100), core.alloc(1024)
        if side == "local":
            sides = {"dst": local_small + offset, "dst_stride": stride, "src": large}
        else:
            sides = {"dst": local_large, "src": small + offset, "src_stride": stride}
        await core.copy(nbytes=nbytes, blocks=blocks, **sides)

    expect_error_if(is_overrun, tiny, program, r"(?s)the get .* outside its buffer.*100-byte")


@pytest.mark.parametrize("nbytes", [16, 32])
def test_stride_may_step_from_one_scratchpad_to_the_next(tiny, nbytes):
    async def program(core):
        part, table = core.alloc(16), core.alloc(64)
        if core.id == 3:
            stride = core.spm_of(1) - core.spm_of(0)
            source = core.address_on(0, part)
            await core.copy(dst=table, src=source, nbytes=nbytes, blocks=2, src_stride=stride)

    expect_error_if(nbytes > 16, tiny, program, "16-byte buffer", cores=4)


@pytest.mark.parametrize("offset", [0, 4, 64])
def test_bus_access_past_a_global_buffer(tiny, offset):
    word = tiny.alloc(4)
    expect_error_if(offset, tiny, lambda core: core.write(word + offset, 1), "outside")


@pytest.mark.parametrize("nbytes", [256, 272])
def test_put_may_reach_a_core_that_has_yet_to_leave_its_scope(tiny, nbytes):
    async def program(core):
        with core.spm_scope():
            core.alloc(16)
            await core.barrier()
            await delay_core(core, 200 * core.id)
        with core.spm_scope():
            inbox, outbox = core.alloc(256), core.alloc(512)
            await core.copy(dst=core.address_on(1 - core.id, inbox), src=outbox, nbytes=nbytes)
            await core.barrier()

    expect_error_if(nbytes > 256, tiny, program, "outside its buffer", cores=2)


def test_bounds_follow_spm_scopes(tiny):
    async def program(core):
        with core.spm_scope():
            await core.call(fill_words, core.alloc(16), 4, 1)
        with core.spm_scope():
            await core.call(fill_words, core.alloc(256), 64, 1)
        await core.call(fill_words, core.alloc(32), 9, 1)

    expect_error_if(True, tiny, program, "32-byte buffer")


@pytest.mark.parametrize("shift", [-16, 0, 8, 248, 256])
@pytest.mark.parametrize("call", ["copy", "dta_put"])
def test_overlapping_copy_races(tiny, call, shift):
    async def program(core):
        source = core.spm_base + 1024
        if call == "copy":
            await core.copy(dst=source + shift, src=source, nbytes=256)
        else:
            await core.dta_put(source, 0, source + shift, 0, 32, 1, 8)

    if shift in (0, 256):
        tiny.run(program, 1)
    else:
        with pytest.raises(RaceError, match="overlap"):
            tiny.run(program, 1)


@pytest.mark.parametrize("distance", [0, 1, 99, 100])
def test_no_alias_is_checked_word_by_word(chip, distance):
    async def program(core):
        buffer = core.alloc(800)
        await core.call(copy_words, buffer + 400, buffer, 100)
        await core.call(copy_words, buffer + 4 * distance, buffer, 100)

    expect_error_if(distance < 100, chip, program, "no_alias=True.*store to y.*load from x")


@pytest.mark.parametrize("repeat", [None, 1, 63])
def test_independent_is_checked_on_the_actual_indices(chip, repeat):
    indices = np.random.default_rng(1).permutation(64).astype(np.int32)
    if repeat:
        indices[repeat] = indices[0]
    values, bins = chip.alloc(256), chip.alloc(256)
    chip.write(values, indices)
    expect_error_if(
        repeat, chip, lambda core: core.call(count_values, bins, values, 64), "independent=True"
    )


@pytest.mark.parametrize("path", ["direct", "copied", "overwritten"])
@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64", "int32", "complex64", "uint8"])
def test_kernel_rejects_64_bit_data(tiny, dtype, path):
    data = tiny.alloc(256)
    tiny.write(data, np.zeros(256, np.uint8).view(dtype))

    async def program(core):
        buffer = core.alloc(256)
        await core.copy(dst=buffer, src=data, nbytes=256)
        if path == "overwritten":
            await core.call(fill_words, buffer, 64, 0)
        await core.call(sum_words, data if path == "direct" else buffer, 64)

    is_wide = dtype in ("float64", "complex128", "int64") and path != "overwritten"
    expect_error_if(is_wide, tiny, program, f"holds {dtype} data")


def test_host_write_replaces_the_type(tiny):
    data = tiny.alloc(64)
    tiny.write(data, np.ones(8))
    tiny.write(data, np.ones(16, np.int32))
    assert tiny.run(lambda core: core.call(sum_words, data, 16), 1).results == [16]


@pytest.mark.parametrize("access", ["write", "kernel", "get"])
def test_access_that_starts_just_past_the_last_spm_buffer_is_an_overrun(tiny, access):
    source = tiny.alloc(16)

    async def program(core):
        stop = core.alloc(64) + 64
        if access == "write":
            await core.write(stop, 1)
        elif access == "kernel":
            await core.call(fill_words, stop, 4, 1)
        else:
            await core.copy(dst=stop, src=source, nbytes=16)

    with pytest.raises(BufferMisuseError, match="byte 64 of the 64-byte buffer"):
        tiny.run(program, 1)


def test_put_may_not_use_padding_that_is_another_buffer():
    chip = Chip(TINY)
    first = chip.alloc(8)

    async def program(core):
        await core.copy(dst=first, src=core.spm_base, nbytes=16)

    chip.run(program, 1)
    assert chip.alloc(8, align=8) == first + 8
    with pytest.raises(BufferMisuseError, match="byte 8 of the 8-byte buffer"):
        chip.run(program, 1)


def test_host_cannot_read_a_buffer_of_words_as_64_bit_values(tiny):
    output = tiny.alloc(64)
    assert tiny.read(output, np.float64, 8).shape == (8,)
    with pytest.raises(UsageError, match=r"16 float64 values .* 64 bytes past"):
        tiny.read(output, np.float64, 16)
