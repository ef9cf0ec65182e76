"""The RTL's adder and FMA against Berkeley TestFloat's vectors, run as bundles on the engine."""

import lzma

import numpy as np
import pytest

from godsont.hdl.core.isa import Instruction, Op, encode
from godsont.hdl.registers import INT_REGISTERS, KERNEL_RUN

RECORD_BYTES = 16  # Three operands, then the result.
BATCH_RECORDS = 16  # Records per iteration, enough to cover the latency before a result is stored.


def assemble_kernel(op):
    """Return a kernel that applies ``op`` to the records from r0 up to r1."""
    loads, operations, stores = [], [], []
    for record in range(BATCH_RECORDS):
        a, b, c = range(3 * record, 3 * record + 3)
        loads.append(Instruction(Op.FLOAD_PAIR, (a, b), (0,), RECORD_BYTES * record))
        loads.append(Instruction(Op.FLOAD, (c,), (0,), RECORD_BYTES * record + 8))
        operations.append(Instruction(op, (a,), (a, b, c)[: len(op.operands)]))
        stores.append(Instruction(Op.FSTORE, (), (0, a), RECORD_BYTES * record + 12))
    body = [
        *loads,
        *operations,
        *stores,
        Instruction(Op.ADDI, (0,), (0,), RECORD_BYTES * BATCH_RECORDS),
    ]
    body += [Instruction(Op.BLT, (), (0, 1), -len(body)), Instruction(Op.HALT)]
    return encode([instruction] for instruction in body)


def compute_on_core(chip, op, operands):
    """Apply ``op`` to each row of ``operands`` on core 0, and return the result bits."""
    base, capacity = chip.spm_base(0), chip.config.spm_bytes // RECORD_BYTES
    chip.load_code(0, 0, assemble_kernel(op))

    async def program(core):
        await core.write(INT_REGISTERS, base)
        await core.write(INT_REGISTERS + 4, base + RECORD_BYTES * capacity)
        await core.write(KERNEL_RUN, 0)

    results = []
    for start in range(0, len(operands), capacity):
        part = operands[start : start + capacity]
        records = np.full((capacity, 4), 0xDEAD_BEEF, np.uint32)
        records[: len(part), : part.shape[1]] = part
        chip.write(base, records)
        chip.run(program, cores=1)
        results.append(chip.read(base, np.uint32, (len(part), 4))[:, 3])
    return np.concatenate(results)


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("add", Op.FADD),
        ("sub", Op.FSUB),
        ("add", Op.FMA_ADD),
        ("sub", Op.FMA_SUB),
        ("mul", Op.FMUL),
        ("mulAdd", Op.FMADD),
    ],
)
def test_every_testfloat_vector_matches(reference_dir, tiny, name, op):
    with lzma.open(reference_dir / "testfloat" / f"f32_{name}.txt.xz", "rt") as lines:
        # The last column is the exception flags, which the core does not have.
        vectors = np.array([[int(x, 16) for x in line.split()[:-1]] for line in lines], np.uint32)
    assert vectors.shape[1] == len(op.operands) + 1
    results = compute_on_core(tiny, op, vectors[:, :-1])
    wrong = np.column_stack([vectors, results])[results != vectors[:, -1]]
    assert not len(wrong), (
        f"{len(wrong)} wrong; operands, expected, actual: {[*map(hex, wrong[0])]}"
    )
