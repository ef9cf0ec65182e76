"""Small kernels and helpers that the tests of the checks share."""

import re

import pytest

from godsont import Array, ChipConfig, RaceError, Variable, kernel, loop
from godsont.hdl import registers

TINY = ChipConfig.preset("tiny")
QUEUED = TINY.changed({"dta_queue_depth": 2})


@kernel
def fill_words(x: Array[int], count: int, value: int):
    for i in loop(count):
        x[i] = value


@kernel
def sum_words(x: Array[int], count: int):
    total = Variable(0)
    for i in loop(count):
        total += x[i]
    return total


@kernel
def increment_word(x: Array[int]):
    x[0] = x[0] + 1


async def delay_core(core, cycle_count):
    """Spend about ``cycle_count`` cycles without synchronizing."""
    for _ in range(cycle_count // 2):
        await core.write(registers.INT_REGISTERS, 0)


def find_race(chip, program, cores=1):
    """Run ``program`` and return the core, cycle, address and message of its race."""
    with pytest.raises(RaceError) as caught:
        chip.run(program, cores)
    match = re.match(r"core (\d+), cycle (\d+): .*?(0x\w+)", str(caught.value))
    return int(match[1]), int(match[2]), int(match[3], 16), str(caught.value)
