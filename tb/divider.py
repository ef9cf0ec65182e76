"""The divider against NumPy."""

from itertools import product

import numpy as np

from godsont.hdl.fpu.divide import DIVIDER_CYCLES
from godsont.sim.export.blocks.stream import DIVIDER
from godsont.sw.lang.operations import FDIV, FSQRT
from godsont.tb.kit import Bench, Subject, scenario
from godsont.tb.models.arithmetic import CORNERS, classify_float, generate_word

SUBJECT = Subject(lambda config: DIVIDER)


async def _check_operations(bench: Bench, cases: list[tuple[int, ...]]) -> None:
    """Check a division for each pair in ``cases``, and a square root for each single operand.

    Each starts in the cycle in which the previous result is read, or later.
    """
    await bench.reset()
    for operands in cases:
        bench["start"], bench["root"] = 1, len(operands) == 1
        for port, word in zip("ab", operands, strict=False):
            bench[port] = word
        await bench.tick()
        bench["start"] = 0
        for port in "root", "a", "b":
            bench.garble(port)
        await bench.tick(DIVIDER_CYCLES - 1 + bench.rng.choice([0, 0, 0, 3]))
        operation = FSQRT if len(operands) == 1 else FDIV
        expected = int(operation.evaluate(*np.array(operands, np.uint32)[:, None])[0])
        assert bench["result"] == expected, (
            f"{operation.name} of {[*map(hex, operands)]} is {bench['result']:#x}, not "
            f"{expected:#x}"
        )
        bench.cover(classify_float(expected))


@scenario("zero", "subnormal", "normal", "infinity", "NaN")
async def corners_match_numpy(bench: Bench) -> None:
    await _check_operations(bench, [*product(CORNERS, repeat=2), *product(CORNERS)])


@scenario("normal")
async def random_operands_match_numpy(bench: Bench) -> None:
    rng = bench.rng
    operand_counts = [1, 2] * 100
    await _check_operations(
        bench, [(generate_word(rng), generate_word(rng))[:count] for count in operand_counts]
    )
