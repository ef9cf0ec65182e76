"""The encoding of instructions and bundles, and their assembly text."""

import numpy as np
import pytest

from godsont.errors import UsageError
from godsont.hdl.core.isa import Instruction, Op, encode


def test_a_bundle_is_four_words_in_the_documented_layout():
    load = Instruction(Op.FLOAD_PAIR, (1, 2), (3,), -8)
    fused = Instruction(Op.FMSUB, (9,), (4, 5, 6))
    words = encode([[load, fused], []])
    assert words.dtype == np.uint32
    assert words.tolist() == [[0x0102_4362, 0xFFFF_FFF8, 0x0605_0441, 9], [1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("instruction", "text"),
    [
        (Instruction(Op.FSTORE_PAIR, (), (3, 1, 2), -8), "fstore_pair [r3-8], f1, f2"),
        (Instruction(Op.FLI, (7,), (), 0xBF00_0000), "fli f7, -0.5"),
        (Instruction(Op.FLT, (1,), (2, 3)), "flt r1, f2, f3"),
        (Instruction(Op.BNE, (), (1, 2), 4), "bne r1, r2, +4"),
        (Instruction(Op.HALT), "halt"),
    ],
)
def test_instructions_format_as_assembly(instruction, text):
    assert str(instruction) == text


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        ([Instruction(Op.HALT), Instruction(Op.LI, (1,))], "different units"),
        ([Instruction(Op.NOP)] * 3, "may hold 2"),
        ([Instruction(Op.ADD, (1,), (2,))], "2 operands"),
        ([Instruction(Op.LI, (64,))], "register 64"),
        ([Instruction(Op.LI, (1,), (), 1 << 32)], "32 bits"),
        ([Instruction(Op.FMOV, (1,), (2,), 3)], "no immediate"),
    ],
)
def test_encoder_rejects_invalid_bundles(bundle, message):
    with pytest.raises(UsageError, match=message):
        encode([bundle])
