"""A low-pass FIR filter, double-buffered: the DTA fetches a block while the kernel filters another.

godsont run examples/fir.py [INPUT] [--arg taps=16] [--arg cutoff=0.1] [--arg block=128]
"""

import math

import numpy as np

from godsont import Array, Chip, Core, UsageError, Variable, double_buffered, kernel, loop

LANES = 8  # Independent accumulators, which hide the FMA's latency.


@kernel(no_alias=True)
def convolve(
    y: Array[float], x: Array[float], h: Array[float], group_count: int, taps: int, stride: int
):
    """Filter ``x`` into ``y`` with the reversed weights ``h``; taps are ``stride`` apart."""
    for group in loop(group_count):
        sums = [Variable(0.0) for _ in range(LANES)]
        for tap in loop(taps):
            window = x + LANES * group + stride * tap
            for lane in range(LANES):
                sums[lane] += h[tap] * window[lane]
        for lane in range(LANES):
            y[LANES * group + lane] = sums[lane]


def main(
    chip: Chip,
    signal: np.ndarray | None = None,
    taps: int = 16,
    cutoff: float = 0.1,
    block: int = 128,
) -> np.ndarray:
    """Return ``signal`` filtered by a windowed sinc with ``cutoff`` cycles per sample."""
    if signal is None:
        signal = np.random.default_rng(1).normal(size=32_768).astype(np.float32)
    if taps < 1 or block < 1 or block % LANES:
        raise UsageError(f"taps must be positive, and block a positive multiple of {LANES}")
    weights = np.hamming(taps) * np.sinc(2 * cutoff * (np.arange(taps) - (taps - 1) / 2))
    weights = (weights / weights.sum()).astype(np.float32)

    stride = signal.itemsize // 4  # I and Q are filtered as two interleaved real signals.
    history_bytes = 4 * stride * (taps - 1)  # What the first output of a block needs.
    block_bytes, block_count = 4 * block, math.ceil(signal.nbytes / (4 * block))
    input_bytes = block_bytes + 16 * math.ceil(history_bytes / 16)
    table_bytes = 16 * math.ceil(taps / 4)
    source = chip.alloc(block_count * block_bytes + input_bytes)
    target = chip.alloc(block_count * block_bytes)
    table = chip.alloc(table_bytes)
    chip.write(source + history_bytes, signal)
    chip.write(table, weights[::-1])

    async def program(core: Core) -> None:
        """Filter this core's share of the blocks."""
        h = core.alloc(table_bytes)
        x = [core.alloc(input_bytes), core.alloc(input_bytes)]
        y = [core.alloc(block_bytes), core.alloc(block_bytes)]

        async def get(index: int, buffer_index: int) -> None:
            """Start fetching block ``index`` and its history into buffer ``buffer_index``."""
            await core.copy(
                dst=x[buffer_index],
                src=source + index * block_bytes,
                nbytes=input_bytes,
                wait=False,
            )

        async def put(index: int, buffer_index: int) -> None:
            """Start storing buffer ``buffer_index`` as block ``index`` of the output."""
            await core.copy(
                dst=target + index * block_bytes,
                src=y[buffer_index],
                nbytes=block_bytes,
                wait=False,
            )

        await core.copy(dst=h, src=table, nbytes=table_bytes)
        async for _, buffer_index in double_buffered(core, core.share(block_count), get, put):
            await core.call(
                convolve, y[buffer_index], x[buffer_index], h, block // LANES, taps, stride
            )

    chip.run(program)
    output = chip.read(target, signal.dtype, signal.size)
    expected = np.convolve(signal, weights.astype(np.float64))[: signal.size]
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-5 * np.abs(signal).max())
    return output
