"""An opened signal file, and the samples read from it."""

import os
from bisect import bisect_right
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from godsont.errors import UsageError
from godsont.sim.signals.samples import Samples, convert_to_single, validate_no_underflow
from godsont.sim.signals.source import Source
from godsont.sim.util.input_errors import translate_input_errors

Channel = int | Literal["all"]

# Values fetched at a time, so that memory follows the requested channel and not the whole file.
BLOCK_VALUE_COUNT = 1 << 20


@dataclass(frozen=True, eq=False)
class Signal:
    """Samples from a file. ``np.asarray(signal)`` returns them."""

    samples: Samples
    """float32 or complex64: 1-D for one channel, (samples, channels) for ``channel="all"``."""
    rate: float | None
    """Samples per second, or None if unknown."""
    length: int
    """The number of samples in each channel of the whole file."""
    channels: int
    """The number of channels in the file."""
    name: str
    """The file's name without its directory. A byte that is not UTF-8 is escaped, as in \\xe9."""
    center_frequency: float | None = None
    """The radio frequency in hertz that 0 Hz in the samples stands for, or None if unknown."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Samples:
        return np.array(self.samples, dtype=dtype, copy=copy)


class SignalFile:
    """A file whose samples are read on demand. It needs no closing.

    ``name``, ``length``, ``channels`` and ``rate`` are as in ``Signal``.
    """

    def __init__(self, path: Path, source: Source, rate: float | None = None) -> None:
        self.path = path
        self.name = os.fsencode(path.name).decode(errors="backslashreplace")
        self.length = source.length
        self.channels = source.channels
        self.rate = rate or source.rate
        self._source = source

    def count_remaining(self, start: int = 0) -> int:
        """Return the number of samples from ``start`` on; raise ``UsageError`` if there is none."""
        self._validate_index("start", start, self.length, "sample")
        return self.length - int(start)

    def get_center_frequency(self, start: int = 0) -> float | None:
        """Return the frequency in hertz that the receiver was tuned to at sample ``start``."""
        return self._source.captures[self._find_capture_index(start)].center_frequency

    def read(self, start: int = 0, count: int | None = None, channel: Channel = 0) -> Signal:
        """Read a range of samples.

        Args:
            start: The index of the first sample.
            count: The number of samples; by default, all that remain.
            channel: The index of a channel, or ``"all"``.

        Returns:
            The samples as float32 or complex64, with the file's properties.

        Raises:
            UsageError: The range or channel is not in the file, the range spans a retuning or a
                gap, or a sample does not fit in float32.
        """
        if channel != "all":
            self._validate_index("channel", channel, self.channels, "channel")
        count = self._validate_count(start, count)
        start = int(start)
        stop = start + count
        self._validate_contiguous(start, stop)
        columns = slice(None) if channel == "all" else channel
        step = max(1, BLOCK_VALUE_COUNT // self.channels)
        name, block_starts = str(self.path), range(start, stop, step)

        def read_block(index: int) -> Samples:
            """Return the selected channels of up to ``step`` samples starting at ``index``."""
            with translate_input_errors(self.path):
                return np.asarray(self._source.fetch(index, min(index + step, stop))[:, columns])

        first_block = convert_to_single(read_block(start), name, start)
        samples = np.empty((count, *first_block.shape[1:]), first_block.dtype)
        samples[:step] = first_block
        for index in block_starts[1:]:
            samples[index - start :][:step] = convert_to_single(read_block(index), name, index)
        validate_no_underflow(samples, map(read_block, block_starts), name)
        frequency = self.get_center_frequency(start)
        return Signal(samples, self.rate, self.length, self.channels, self.name, frequency)

    def _find_capture_index(self, sample_index: int) -> int:
        """Return the index of the capture that contains ``sample_index``."""
        return bisect_right(self._source.captures, sample_index, key=lambda item: item.start) - 1

    def _validate_contiguous(self, start: int, stop: int) -> None:
        """Raise ``UsageError`` if a new capture begins between ``start`` and ``stop``."""
        index = self._find_capture_index(start)
        if index == self._find_capture_index(stop - 1):
            return
        current, following = self._source.captures[index : index + 2]
        is_retuned = current.center_frequency != following.center_frequency
        raise UsageError(
            f"{self.path} {'changes frequency' if is_retuned else 'has a gap'} at sample "
            f"{following.start:,}, where a new capture begins: read at most "
            f"{following.start - start:,} samples, or set `start={following.start}`"
        )

    def _validate_index(self, parameter: str, index: object, count: int, noun: str) -> None:
        """Raise ``UsageError`` unless ``index`` selects one of the file's ``count`` items."""
        if not (isinstance(index, Integral) and 0 <= int(index) < count):
            allowed = f"an integer from 0 to {count - 1}" if count > 1 else "0"
            raise UsageError(
                f"{self.path} has {_format_count(count, noun)}: `{parameter}` must be {allowed}, "
                f"not {index}"
            )

    def _validate_count(self, start: int, count: object) -> int:
        """Return ``count`` if that many samples follow ``start``; for None, all that do."""
        available_count = self.count_remaining(start)
        if count is None:
            return available_count
        if not isinstance(count, Integral) or int(count) < 1:
            raise UsageError(
                f"{self.path}: the sample count must be a positive integer, not {count}"
            )
        if int(count) > available_count:
            available = _format_count(available_count, "sample")
            if start:
                available += f" from `start={start}` on"
            if self.channels > self.length:
                available += f" (its rows; its {self.channels:,} columns are channels)"
            raise UsageError(
                f"{self.path} has only {available}, and {count:,} are needed: read fewer, or use a "
                "longer signal"
            )
        return int(count)


def _format_count(count: int, noun: str) -> str:
    """Return ``count`` followed by ``noun`` in the singular or plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
