"""The checks need bounded memory, and cope with any chip and any code."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

from godsont import Chip, ChipConfig, LineProfile, RaceError, RaceMonitor
from godsont.hdl import registers
from godsont.hdl.core.isa import Instruction, Op, encode
from godsont.sim.checks import races
from tests.sim.checks.kernels import TINY, fill_words, increment_word, sum_words


def measure_retained_bytes(round_count):
    """Return the bytes that sim/checks has allocated and still holds at the end of a run."""
    chip = Chip(TINY)
    shared, flags = chip.alloc(512), chip.alloc(8)

    async def program(core):
        buffer = core.alloc(256)
        for index in range(round_count):
            await core.call(fill_words, buffer + 4 * (index % 8), 8, index)
            await core.copy(dst=shared + 256 * core.id, src=buffer, nbytes=256)
            await core.write(flags + 4 * core.id, index)
            await core.read(flags + 4 * (1 - core.id))
        if core.id == 0:
            only_checks = [
                tracemalloc.Filter(True, "*/sim/checks/*"),
                tracemalloc.Filter(False, __file__),
            ]
            snapshot = tracemalloc.take_snapshot().filter_traces(only_checks)
            return sum(trace.size for trace in snapshot.traces)

    chip.run(lambda core: core.call(fill_words, core.spm_base, 1, 0))
    tracemalloc.start()
    try:
        return chip.run(program, 2).results[0]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_length_of_a_run(monkeypatch):
    monkeypatch.setattr(races, "CORE_CYCLES_PER_DRAIN", 2048)
    assert 0 < measure_retained_bytes(800) < 1.5 * measure_retained_bytes(100)


def test_chip_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        chip = Chip(TINY)
        chip.run(lambda core: core.call(sum_words, core.alloc(16), 4))
        reference = weakref.ref(chip)
        del chip
        assert reference() is None
    finally:
        gc.enable()


def test_chip_without_a_scratchpad_is_checked():
    chip = Chip(ChipConfig.preset("tiny").changed({"spm_bytes": 0}), monitors=[RaceMonitor()])
    counter = chip.alloc(4)
    chip.run(lambda core: core.call(increment_word, counter), 1)
    with pytest.raises(RaceError):
        chip.run(lambda core: core.call(increment_word, counter), 2)


def test_code_loaded_by_register_writes_is_checked():
    chip = Chip(TINY, monitors=[LineProfile()])
    word = chip.alloc(4)
    code = [
        Instruction(Op.LI, (0,), (), word),
        Instruction(Op.STORE, (), (0, 0)),
        Instruction(Op.HALT),
    ]

    async def program(core):
        for index, bits in enumerate(encode([instruction] for instruction in code).flat):
            await core.write(registers.IMEM + 4 * index, bits)
        await core.write(registers.KERNEL_RUN, 0)

    chip.run(program, 1)
    assert chip.read(word, np.uint32, 1) == word
    with pytest.raises(RaceError, match=r"a kernel wrote .* with bundle 1"):
        chip.run(program, 2)
