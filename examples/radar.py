"""A pulse-Doppler radar chain in one run: pulse compression, then a Doppler FFT.

godsont run examples/radar.py [--arg pulses=128] [--arg samples=1000]
"""

import numpy as np

from godsont import Array, Chip, Core, FftPlan, double_buffered, kernel, loop

POINT_BYTES = 8
BLOCK_POINTS = 250  # The samples that one call of the matched filter multiplies.


@kernel(no_alias=True)
def multiply(x: Array[complex], factors: Array[complex], count: int):
    """Multiply ``count`` points of ``x`` by ``factors``."""
    for index in loop(count, unroll=2, independent=True):
        x[index] *= factors[index]


def simulate_echoes(chirp: np.ndarray, pulses: int, delay: int, doppler_bin: int) -> np.ndarray:
    """Return noisy echoes of one moving target, with a row for each pulse."""
    noise = np.random.default_rng(1).normal(size=(2, pulses, chirp.size))
    phases = np.exp(2j * np.pi * doppler_bin * np.arange(pulses) / pulses)
    return (np.outer(phases, np.roll(chirp, delay)) + noise[0] + 1j * noise[1]).astype(np.complex64)


def main(chip: Chip, cores: int, pulses: int = 128, samples: int = 1000) -> dict[str, int]:
    """Return the Doppler bin and the range bin of the strongest target."""
    time, duration = np.arange(samples), max(samples // 10, 1)
    chirp = np.where(time < duration, np.exp(1j * np.pi * time**2 / duration), 0)
    echoes = simulate_echoes(chirp, pulses, delay=samples // 3, doppler_bin=pulses // 4)
    matched_filter = np.fft.fft(chirp).conj().astype(np.complex64)

    data, table = chip.alloc(echoes.nbytes), chip.alloc(matched_filter.nbytes)
    chip.write(data, echoes)
    chip.write(table, matched_filter)
    forward = FftPlan(chip, echoes.shape, cores=cores)
    inverse = FftPlan(chip, echoes.shape, inverse=True, cores=cores)
    doppler = FftPlan(chip, echoes.shape, axes=(0,), window="hann", cores=cores)

    async def apply_matched_filter(core: Core) -> None:
        """Multiply this core's share of the pulse spectra by the matched filter, in place."""
        factors = core.alloc(matched_filter.nbytes)
        buffers = [core.alloc(POINT_BYTES * BLOCK_POINTS) for _ in range(2)]
        blocks = [
            (
                data + POINT_BYTES * (pulse * samples + first),
                first,
                min(BLOCK_POINTS, samples - first),
            )
            for pulse in core.share(pulses)
            for first in range(0, samples, BLOCK_POINTS)
        ]

        async def get(block: tuple[int, int, int], side: int) -> None:
            """Start copying ``block`` from global memory to the buffer ``side``."""
            await core.copy(
                dst=buffers[side], src=block[0], nbytes=POINT_BYTES * block[2], wait=False
            )

        async def put(block: tuple[int, int, int], side: int) -> None:
            """Start copying the buffer ``side`` back to ``block`` in global memory."""
            await core.copy(
                dst=block[0], src=buffers[side], nbytes=POINT_BYTES * block[2], wait=False
            )

        await core.copy(dst=factors, src=table, nbytes=matched_filter.nbytes)
        async for (_, first, count), side in double_buffered(core, blocks, get, put):
            await core.call(multiply, buffers[side], factors + POINT_BYTES * first, count)

    async def program(core: Core) -> None:
        """Run the pulse compression and then the Doppler FFT on ``core``."""
        with core.region("pulse compression"):
            await forward.execute(core, dst=data, src=data)
            with core.spm_scope():  # Frees the buffers, so that the next FFT need not save them.
                await apply_matched_filter(core)
            await inverse.execute(core, dst=data, src=data)
        with core.region("Doppler"):
            await doppler.execute(core, dst=data, src=data)

    chip.run(program, cores)
    output = chip.read(data, np.complex64, echoes.shape)
    compressed = np.fft.ifft(np.fft.fft(echoes.astype(complex)) * matched_filter)
    window = np.hanning(pulses + 1)[:-1] if pulses > 1 else np.ones(1)
    expected = np.fft.fft(compressed * window[:, None], axis=0)
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-6 * np.abs(expected).max())
    doppler_bin, range_bin = np.unravel_index(np.abs(output).argmax(), output.shape)
    return {"doppler_bin": int(doppler_bin), "range_bin": int(range_bin)}
