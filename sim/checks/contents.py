"""Track what each word holds: nothing yet, ordinary data, or part of a 64-bit number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.address_map import PACKET_BYTES, WORD_BYTES
from godsont.integers import ceil_div
from godsont.sim.checks.access import Access, KernelTrace, describe_access
from godsont.sim.checks.address_space import AddressSpace, Words, allocate_zeros, list_words
from godsont.sim.checks.errors import BufferMisuseError, RaceError
from godsont.sim.runtime.host_memory import WIDE_TYPES

_UNINITIALIZED, _INITIALIZED, _FIRST_WIDE_TAG = range(3)
_ROW_WORDS = PACKET_BYTES // WORD_BYTES


class ContentTracker:
    """Keeps a tag for each word, from run to run. Transfers copy tags, and stores replace them."""

    def __init__(self, space: AddressSpace, *, check_uninitialized: bool) -> None:
        self._space, self._check_uninitialized = space, check_uninitialized
        self._tags = allocate_zeros(space.word_count, np.uint8)
        self._has_wide_data = False

    def record_host_write(self, address: int, array: NDArray[Any]) -> None:
        """Tag the words that the host has filled with ``array``."""
        start = self._space.find_word(address)
        assert start is not None
        words = slice(start, start + ceil_div(address % WORD_BYTES + array.nbytes, WORD_BYTES))
        if array.dtype.name in WIDE_TYPES:
            self._tags[words] = _FIRST_WIDE_TAG + list(WIDE_TYPES).index(array.dtype.name)
            self._has_wide_data = True
        else:
            self.record_write(words)

    def record_write(self, words: Words) -> None:
        """Tag ``words`` as ordinary data."""
        if self._check_uninitialized or self._has_wide_data:
            self._tags[words] = _INITIALIZED

    def record_copy(self, source: Words, destination: Words) -> None:
        """Give each word of ``destination`` the type of the corresponding word of ``source``."""
        if self._has_wide_data:
            self._tags[destination] = np.maximum(self._tags[source], _INITIALIZED)
        else:
            self.record_write(destination)

    def check_type(self, access: Access, words: Words, trace: KernelTrace) -> None:
        """Raise ``BufferMisuseError`` if a kernel loaded 64-bit data from ``words``."""
        if not self._has_wide_data or self._tags[words].max() < _FIRST_WIDE_TAG:
            return
        space, wide_words = self._space, list_words(words)[self._tags[words] >= _FIRST_WIDE_TAG]
        for word in trace.find_exposed_reads(space, access, wide_words).tolist():
            actual, expected = list(WIDE_TYPES.items())[self._tags[word] - _FIRST_WIDE_TAG]
            raise BufferMisuseError(
                f"{describe_access(space, access, word, trace)}, which holds {actual} data\n"
                f"  memory   {space.describe_word(word)}\n"
                f"  missing  `.astype(np.{expected})` before `chip.write`; to pass the bits "
                "unchanged, `.view(np.int32)`"
            )

    def find_uninitialized_read(
        self, access: Access, words: Words, trace: KernelTrace | None = None
    ) -> RaceError | None:
        """Return the error for a read of scratchpad ``words`` that nothing has written, if any."""
        space = self._space
        if not self._check_uninitialized:
            return None
        if isinstance(words, slice) and words.start >= space.global_start:
            return None
        if _UNINITIALIZED not in self._tags[words].tobytes():
            return None
        suspects = list_words(words)[self._tags[words] == _UNINITIALIZED]
        suspects = suspects[suspects < space.global_start]
        if not len(suspects):
            return None
        # The network port reads whole rows, so only a row with no written word is surely wrong.
        is_row_read = suspects // space.spm_word_count != access.core
        if not access.is_bus_access and trace is None:
            is_row_read[:] = True
        rows = self._tags[: space.global_start].reshape(-1, _ROW_WORDS)[suspects // _ROW_WORDS]
        suspects = suspects[~(is_row_read & rows.any(axis=1))]
        if trace:
            suspects = trace.find_exposed_reads(space, access, suspects)
        if not len(suspects):
            return None
        word = int(suspects[0])
        return RaceError(
            f"{describe_access(space, access, word, trace)}, which nothing has written\n"
            f"  memory   {space.describe_word(word)}\n"
            "  missing  a copy or a store that fills it first"
        )
