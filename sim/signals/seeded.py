"""The signal that a command uses when it has no input file."""

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError

# Amplitude by frequency, in cycles per sample. No tone mirrors another, so a flip is visible.
TONE_AMPLITUDES = {0.07: 1.0, 0.19: 0.5, -0.31: 0.25}


def seeded_signal(size: int, seed: int = 0) -> NDArray[np.complex64]:
    """Generate a reproducible test signal.

    Args:
        size: The number of samples.
        seed: The seed of the noise.

    Returns:
        Complex Gaussian noise of unit power plus three tones, each on its nearest DFT bin.

    Raises:
        UsageError: ``size`` is below 1 or ``seed`` is negative.
    """
    if size < 1:
        raise UsageError(f"a signal needs at least one sample, not {size}")
    if seed < 0:
        raise UsageError(f"`seed` must be 0 or more, not {seed}")
    noise = np.random.default_rng(seed).normal(scale=0.5**0.5, size=2 * size)
    signal = noise.view(np.complex128)
    normalized_times = np.arange(size) / size
    for frequency, amplitude in TONE_AMPLITUDES.items():
        signal += amplitude * np.exp(2j * np.pi * round(frequency * size) * normalized_times)
    return signal.astype(np.complex64)
