"""Linear convolution on the chip, called as NumPy's is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.api.fft import validate_rank
from godsont.sim.api.transform import FftResult, check_result, count_flops, validate_range
from godsont.sim.chip import Chip, validate_config
from godsont.sim.engine.engine import MAX_CYCLES
from godsont.sim.runtime.monitor import Monitor
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.fft import Options
from godsont.sw.fft.convolution import plan_convolution
from godsont.sw.fft.fitting import validate_memory


def validate_lengths(config: ChipConfig, sample_count: int, tap_count: int) -> None:
    """Raise ``UsageError`` if the input and the output alone would exceed global memory."""
    nbytes = 2 * POINT_BYTES * (validate_int_range("`size`", sample_count, 1) + tap_count)
    validate_memory(config, nbytes, "the convolution", "use shorter inputs")


def convolve(
    a: ArrayLike,
    b: ArrayLike,
    mode: str = "full",
    *,
    config: ChipConfig | None = None,
    cores: int | None = None,
    scheme: str | None = None,
    kernel: str | None = None,
    monitors: Sequence[Monitor] = (),
) -> FftResult:
    """Return the linear convolution of two 1-D arrays, as ``np.convolve`` defines it.

    The chip computes the spectrum of the shorter array, and filters the other by overlap-save.

    Args:
        a: Real or complex numbers.
        b: Real or complex numbers.
        mode: ``"full"``; ``"same"`` for the middle ``max(len(a), len(b))`` outputs; or ``"valid"``
            for those where the arrays overlap completely.
        config: The chip; by default ``paper-64``.
        cores: The most cores to use; by default all.
        scheme: ``"overlap"`` or ``"serial"``.
        kernel: ``"tuned"`` or ``"radix2"``.
        monitors: Monitors to attach to the chip.

    Returns:
        The convolution as ``output``, in float32 if both arrays are real and else in complex64.
        ``size`` is the length of a frame, and ``flops`` counts the FFTs.

    Raises:
        UsageError: An argument is invalid, or the convolution does not fit the chip or float32.
        WrongResultError: The output differs from the float64 reference.
    """
    config = validate_config(config)
    taps, signal = sorted((validate_rank(a, 1, "`a`"), validate_rank(b, 1, "`b`")), key=len)
    validate_lengths(config, len(signal), len(taps))
    delay, full_length = len(taps) - 1, len(signal) + len(taps) - 1
    modes = {
        "full": range(full_length),
        "same": range(delay // 2, delay // 2 + len(signal)),
        "valid": range(delay, len(signal)),
    }
    if not (isinstance(mode, str) and mode in modes):
        raise UsageError(f"`mode` is {mode!r}; choose from {', '.join(modes)}")
    outputs = modes[mode]
    framing, plan = plan_convolution(config, len(taps), outputs, Options(cores, scheme, kernel))

    spectrum, response = (np.fft.fft(x.astype(np.complex128), full_length) for x in (signal, taps))
    gain, is_real = float(np.abs(response).max()), np.isrealobj(signal) and np.isrealobj(taps)
    # These bound the chip's spectra of the frames and of the taps, and its output.
    amplitude = float(np.abs(signal).max())
    for peak in (amplitude * framing.size, gain, gain * amplitude):
        validate_range(np.array(peak), framing.size, 1)
    expected = np.fft.ifft(spectrum * response)[outputs.start : outputs.stop]

    chip = Chip(config, monitors=monitors, check_races=False)
    job = framing.load(chip, plan, signal, taps)
    report = chip.run(job.program, job.cores, max_cycles=MAX_CYCLES)
    output = chip.read(job.output, np.complex64, len(outputs))
    if is_real:
        output, expected = output.real.copy(), expected.real
    error = check_result(
        output, expected, gain * float(np.linalg.vector_norm(spectrum)) / full_length**0.5
    )
    flops = count_flops(2 * plan.problem.point_count + framing.size, framing.size)
    return FftResult(output, error, framing.size, flops, plan, report)
