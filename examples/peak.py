"""Find the strongest sample. Each core searches its part and puts its best in core 0's scratchpad.

godsont run examples/peak.py [INPUT] [--arg size=16384]
"""

import math

import numpy as np

from godsont import Array, Chip, Core, Variable, double_buffered, kernel, loop, maximum, select

BLOCK_SAMPLES = 128


@kernel
def clear(power: Array[float], index: Array[int]):
    """Reset the maximum ``power`` and its sample ``index``."""
    power[0], index[0] = -1.0, 0


@kernel
def search(x: Array[complex], first: int, power: Array[float], index: Array[int]):
    """Update ``power`` and ``index`` from the block ``x``, which starts at sample ``first``."""
    best, best_index = Variable(power[0]), Variable(index[0])
    for i in loop(BLOCK_SAMPLES):
        sample_power = x[i].real * x[i].real + x[i].imag * x[i].imag
        best_index.set(select(sample_power > best, first + i, best_index))
        best.set(maximum(sample_power, best))
    power[0], index[0] = best, best_index


@kernel
def choose(powers: Array[float], indices: Array[int], count: int):
    """Return the sample index of the largest of ``count`` per-core maxima."""
    best, best_index = Variable(-1.0), Variable(0)
    for i in loop(count):  # Powers and indices alternate.
        best_index.set(select(powers[2 * i] > best, indices[2 * i], best_index))
        best.set(maximum(powers[2 * i], best))
    return best_index


def main(chip: Chip, signal: np.ndarray | None = None, size: int = 16_384) -> int:
    """Return the index of the sample of ``signal`` with the largest magnitude."""
    if signal is None:
        signal = np.random.default_rng(2).normal(size=size)
    samples = signal.astype(np.complex64)
    block_bytes, block_count = 8 * BLOCK_SAMPLES, math.ceil(samples.size / BLOCK_SAMPLES)
    source = chip.alloc(block_count * block_bytes)
    chip.write(source, samples)

    async def program(core: Core) -> int | None:
        """Search this core's blocks; on core 0, return the index of the overall peak."""
        x = [core.alloc(block_bytes), core.alloc(block_bytes)]
        best, table = core.alloc(8), core.alloc(8 * core.cores)

        async def get(index: int, buffer_index: int) -> None:
            """Start fetching block ``index`` into buffer ``buffer_index``."""
            await core.copy(
                dst=x[buffer_index],
                src=source + index * block_bytes,
                nbytes=block_bytes,
                wait=False,
            )

        with core.region("search"):
            await core.call(clear, best, best + 4)
            async for index, buffer_index in double_buffered(core, core.share(block_count), get):
                await core.call(search, x[buffer_index], index * BLOCK_SAMPLES, best, best + 4)
        with core.region("combine"):
            await core.copy(dst=core.address_on(0, table) + 8 * core.id, src=best, nbytes=8)
            await core.barrier()
            if core.id != 0:
                return None
            peak = await core.call(choose, table, table + 4, core.cores)
        core.log("the peak is sample", peak)
        return peak

    peak = chip.run(program).results[0]
    np.testing.assert_allclose(abs(samples[peak]), np.abs(samples).max(), rtol=1e-6)
    return peak
