"""The interface that the reader of each format returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from godsont.sim.signals.samples import Samples
from godsont.sim.util.input_errors import FileFormatError


class Capture(NamedTuple):
    """A run of contiguous samples at one tuning, from ``start`` to the next capture."""

    start: int = 0
    center_frequency: float | None = None


@dataclass(frozen=True)
class Source:
    """An opened file. ``fetch(start, stop)`` reads those samples, shaped (samples, channels)."""

    length: int
    channels: int
    rate: float | None
    fetch: Callable[[int, int], Samples]
    captures: tuple[Capture, ...] = (Capture(),)
    has_iq_pairs: bool = False
    """Whether the file declares that its real channels are pairs of I and Q."""

    @classmethod
    def from_array(cls, array: Samples, rate: float | None = None) -> Self:
        """Return a source for a (samples, channels) array, which may be memory-mapped."""
        return cls(len(array), array.shape[1], rate, lambda start, stop: array[start:stop])

    def combine_iq(self) -> Self:
        """Return a source that has one complex channel for each pair of real channels."""
        if np.iscomplexobj(self.fetch(0, 1)):
            raise FileFormatError(
                'is complex already, so it has no I and Q: set `columns="channels"`'
            )
        if self.channels % 2:
            raise FileFormatError(
                f"has an odd number of channels ({self.channels}), so they are not pairs of "
                "I and Q: check `columns`"
            )

        def fetch(start: int, stop: int) -> Samples:
            """Return samples ``start:stop`` with each pair of channels as one complex channel."""
            pairs = np.ascontiguousarray(self.fetch(start, stop), np.float64)
            return pairs.view(np.complex128)

        return replace(self, channels=self.channels // 2, fetch=fetch, has_iq_pairs=False)
