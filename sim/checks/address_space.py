"""A dense index of every memory word on the chip, which the checks' arrays share."""

import mmap
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from godsont.hdl.address_map import (
    GLOBAL_BASE,
    SPM_OFFSET_BITS,
    UNCACHED_BASE,
    WORD_BYTES,
    get_spm_base,
)
from godsont.hdl.config import ChipConfig
from godsont.sw.driver.buffers import Buffer, find_buffer
from godsont.sw.driver.call_site import format_call_site

type Words = slice | NDArray[np.int64]
"""Word indices: a contiguous range, or an array."""

_PAGE_MASK = (1 << SPM_OFFSET_BITS) - 1
_PAGE_COUNT = 1 << 32 - SPM_OFFSET_BITS


def list_words(words: Words) -> NDArray[np.int64]:
    """Return ``words`` as an array."""
    return np.arange(words.start, words.stop) if isinstance(words, slice) else words


def shift_words(words: Words, offset: int) -> Words:
    """Return ``words`` with ``offset`` added to each index."""
    if isinstance(words, slice):
        return slice(words.start + offset, words.stop + offset)
    return words + offset


def allocate_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return an array of ``count`` zeros whose pages take memory only once they are written."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


class AddressSpace:
    """Numbers the words of the scratchpads in core order, then those of global memory.

    Both windows onto global memory map to the same indices.

    Attributes:
        spm_word_count: The words in one scratchpad.
        global_start: The index of the first word of global memory.
        word_count: The words in all memories.
        buffers: The live allocations of each scratchpad, then those of global memory.
    """

    def __init__(self, config: ChipConfig) -> None:
        self.config = config
        self.spm_word_count = config.spm_bytes // WORD_BYTES
        self.global_start = config.cores * self.spm_word_count
        self.word_count = self.global_start + config.memory_bytes // WORD_BYTES
        self.buffers: list[Sequence[Buffer]] = [()] * (config.cores + 1)
        self._bases = [get_spm_base(config, core) for core in range(config.cores)] + [GLOBAL_BASE]
        self._address_offsets = [
            base - memory * config.spm_bytes for memory, base in enumerate(self._bases)
        ]

        # For each page of addresses: the index of its first word, and its mapped size.
        self._page_starts, self._page_bytes = np.zeros((2, _PAGE_COUNT), np.int64)
        for core, base in enumerate(self._bases[:-1]):
            self._page_starts[base >> SPM_OFFSET_BITS] = core * self.spm_word_count
            self._page_bytes[base >> SPM_OFFSET_BITS] = config.spm_bytes
        offsets = np.arange(0, config.memory_bytes, _PAGE_MASK + 1)
        for base in GLOBAL_BASE, UNCACHED_BASE:
            pages = base + offsets >> SPM_OFFSET_BITS
            self._page_starts[pages] = self.global_start + offsets // WORD_BYTES
            self._page_bytes[pages] = _PAGE_MASK + 1

    def find_word(self, address: int) -> int | None:
        """Return the index of the word at ``address``, or None if no memory is there."""
        page, offset = address >> SPM_OFFSET_BITS, address & _PAGE_MASK
        if offset >= self._page_bytes.item(page):
            return None
        return int(self._page_starts.item(page)) + offset // WORD_BYTES

    def find_words(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the index of the word at each of ``addresses``, or -1 where no memory is."""
        pages, offsets = addresses >> SPM_OFFSET_BITS, addresses & _PAGE_MASK
        is_mapped = offsets < self._page_bytes[pages]
        return np.where(is_mapped, self._page_starts[pages] + (offsets >> 2), -1)

    def get_memory(self, word: int) -> int:
        """Return the core whose scratchpad holds ``word``, or the core count for global memory."""
        return word // self.spm_word_count if word < self.global_start else self.config.cores

    def get_address(self, word: int) -> int:
        """Return the address of ``word``; for global memory, the one in the cached window."""
        return self._address_offsets[self.get_memory(word)] + word * WORD_BYTES

    def find_buffer(self, word: int) -> Buffer | None:
        """Return the live allocation whose bytes or padding hold ``word``."""
        return find_buffer(self.buffers[self.get_memory(word)], self.get_address(word))

    def is_in_one_buffer(self, address: int, low_word: int, high_word: int) -> bool:
        """Return whether one allocation holds ``address``, ``low_word`` and ``high_word``.

        This is the fast path of the bounds checks. ``address`` is 0 where only the words matter.
        """
        memory = self.get_memory(low_word)
        buffers, offset = self.buffers[memory], self._address_offsets[memory]
        low, high = offset + low_word * WORD_BYTES, offset + high_word * WORD_BYTES
        index = bisect_left(buffers, (low + 1,))
        if not index:
            return False
        start, stop, _, _ = buffers[index - 1]
        return high < stop and (not address or start <= address < stop)

    def describe_word(self, word: int, buffer: Buffer | None = None) -> str:
        """Return the position of ``word`` relative to ``buffer``; by default, to its own."""
        memory, address = self.get_memory(word), self.get_address(word)
        name = "global memory" if word >= self.global_start else f"the SPM of core {memory}"
        buffer = buffer or self.find_buffer(word)
        if buffer is None:
            return f"byte {address - self._bases[memory]:,} of {name}"
        return (
            f"byte {address - buffer.start:,} of the {buffer.stop - buffer.start:,}-byte buffer "
            f"allocated at {format_call_site(buffer.site)}, in {name}"
        )
