"""A signal's energy. Each core sums its part, and adds that to a shared total under a lock.

godsont run examples/reduction.py [INPUT] [--arg size=32768]
"""

import math

import numpy as np

from godsont import Array, Chip, Core, Variable, double_buffered, kernel, loop

BLOCK_FLOATS = 256
LANES = 4  # Separate sums hide the FMA's latency.


@kernel
def add_squares(x: Array[float], partial_sum: float):
    """Return ``partial_sum`` plus the sum of the squares of the block ``x``."""
    sums = [Variable(0.0) for _ in range(LANES)]
    for i in loop(BLOCK_FLOATS // LANES):
        for lane in range(LANES):
            sums[lane] += x[LANES * i + lane] ** 2
    return sum(sums) + partial_sum


@kernel
def add_to(total: Array[float], part: float):
    """Add ``part`` to ``total[0]``."""
    total[0] += part  # In global memory: taking and releasing the lock keeps D-caches coherent.


def main(chip: Chip, signal: np.ndarray | None = None, size: int = 32_768) -> float:
    """Return the sum of the squared magnitudes of ``signal``."""
    if signal is None:
        signal = np.random.default_rng(5).normal(size=size).astype(np.float32)
    block_bytes, block_count = 4 * BLOCK_FLOATS, math.ceil(signal.nbytes / (4 * BLOCK_FLOATS))
    source = chip.alloc(block_count * block_bytes)
    total = chip.alloc(4)  # Fresh memory holds zeros.
    chip.write(source, signal)

    async def program(core: Core) -> None:
        """Sum the squares of this core's blocks, and add the result to ``total``."""
        x, part = [core.alloc(block_bytes), core.alloc(block_bytes)], 0.0

        async def get(index: int, buffer_index: int) -> None:
            """Start fetching block ``index`` into buffer ``buffer_index``."""
            await core.copy(
                dst=x[buffer_index],
                src=source + index * block_bytes,
                nbytes=block_bytes,
                wait=False,
            )

        async for _, buffer_index in double_buffered(core, core.share(block_count), get):
            part = await core.call(add_squares, x[buffer_index], part)
        async with core.lock(0):
            await core.call(add_to, total, part)

    chip.run(program)
    energy = float(chip.read(total, np.float32, 1)[0])
    np.testing.assert_allclose(energy, np.sum(np.abs(signal.astype(complex)) ** 2), rtol=1e-4)
    return energy
