"""Storage for records: streams in the stream register file, and regions outside the chip."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from godsont.errors import UsageError
from godsont.hdl.stream.commands import ENGINES
from godsont.hdl.stream.config import CLUSTERS
from godsont.integers import ceil_div
from godsont.sw.lang.operations import Words
from godsont.sw.stream.records import compute_part_widths


@dataclass(frozen=True)
class Stream:
    """Records in the SRF. ``starts`` is the first row of each part of a record split.

    ``stream[a:b]`` is a segment of the same rows.
    """

    dtype: np.dtype[Any]
    length: int
    starts: tuple[int, ...]
    allocation: object = field(default_factory=object)
    """Shared by a stream and its segments."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, records: slice) -> Stream:
        first, end, step = records.indices(self.length)
        if step != 1 or first >= end or first % CLUSTERS or (end % CLUSTERS and end < self.length):
            raise UsageError(
                f"records {first} to {end} of {self.length} are not a segment; a segment is not "
                f"empty, has no step, and begins and ends at a multiple of {CLUSTERS}"
            )
        parts = zip(self.starts, self.widths, strict=True)
        starts = tuple(start + first // CLUSTERS * width for start, width in parts)
        return replace(self, length=end - first, starts=starts)

    @property
    def groups(self) -> int:
        """The number of records per cluster."""
        return ceil_div(self.length, CLUSTERS)

    @property
    def widths(self) -> list[int]:
        """The words per record in each part."""
        return compute_part_widths(self.dtype, len(self.starts))

    @property
    def rows(self) -> list[range]:
        """The SRF rows of each part."""
        parts = zip(self.starts, self.widths, strict=True)
        return [range(start, start + self.groups * width) for start, width in parts]


@dataclass(frozen=True, eq=False)
class Region:
    """Records on the host or, with the first 64-byte block of each part, in DRAM.

    ``words`` is what it holds before a run: a row for each record, padded with zeros.
    """

    dtype: np.dtype[Any]
    length: int
    split: int
    words: Words
    blocks: tuple[int, ...] | None

    def __len__(self) -> int:
        return self.length


class SrfAllocator:
    """Allocates SRF rows, and tracks each engine's last command that read or wrote each row."""

    def __init__(self, rows: int) -> None:
        self._free, self._filled = np.ones(rows, bool), np.zeros(rows, bool)
        self._read, self._written = np.zeros((2, len(ENGINES), rows), np.int64)

    @property
    def free_ranges(self) -> list[range]:
        """The maximal ranges of free rows."""
        edges = np.flatnonzero(np.diff(self._free, prepend=False, append=False))
        return [range(start, end) for start, end in edges.reshape(-1, 2).tolist()]

    @property
    def largest_free_rows(self) -> int:
        """The length of the largest range of free rows."""
        return max(map(len, self.free_ranges), default=0)

    def allocate(self, rows: int, purpose: str, hint: str) -> int:
        """Return the start of the first fit for ``rows`` rows, or raise an error with ``hint``."""
        start = next((span.start for span in self.free_ranges if len(span) >= rows), None)
        if start is None:
            raise UsageError(
                f"{purpose} dependences {rows * CLUSTERS:,} words of the SRF, and "
                f"{self.largest_free_rows * CLUSTERS:,} contiguous words are free; {hint}"
            )
        self._free[start : start + rows] = self._filled[start : start + rows] = False
        return start

    def free(self, rows: range) -> None:
        """Mark ``rows`` as free."""
        self._free[rows.start : rows.stop] = True

    def record_command(
        self, engine: str, command_index: int, reads: Iterable[range], writes: Iterable[range]
    ) -> dict[str, int]:
        """Record a command's rows; return the last command of each engine that it depends on."""
        dependences, engine_index = np.zeros(len(ENGINES), np.int64), list(ENGINES).index(engine)
        for spans, last_commands in ((reads, self._read), (writes, self._written)):
            for span in spans:
                rows = slice(span.start, span.stop)
                if last_commands is self._read and not self._filled[rows].all():
                    raise UsageError("a stream is read before any load() or kernel has filled it")
                dependences = np.maximum(dependences, self._written[:, rows].max(axis=1))
                if last_commands is self._written:
                    self._filled[rows] = True
                    dependences = np.maximum(dependences, self._read[:, rows].max(axis=1))
                last_commands[engine_index, rows] = command_index
        return dict(zip(ENGINES, dependences.tolist(), strict=True))
