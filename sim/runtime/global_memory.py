"""Backdoor access to global memory in 64-byte blocks, coherent across L2 and DRAM."""

from collections.abc import Callable, Iterator

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from godsont.hdl.address_map import get_block_from_bank, locate_in_l2
from godsont.hdl.config import ChipConfig
from godsont.hdl.dram.ports import BURST_WORDS
from godsont.hdl.dram_mapping import channel_of, location_of
from godsont.hdl.l2.layout import ALL_WORDS, Line, join_block_index, split_block_index

RamFinder = Callable[[str, str, str], NDArray[np.uint8]]
"""Returns the bytes of a RAM, given its block, its path in that block and its name."""

Integers = NDArray[np.int64]
Blocks = NDArray[np.uint32]
"""One row of words for each block."""

_FIELDS = data.Layout.cast(Line)


class MemoryHierarchy:
    """Reads and writes blocks by index. It maps a DRAM channel only when a block needs it."""

    def __init__(self, config: ChipConfig, find_ram: RamFinder) -> None:
        self._config, self._find_ram = config, find_ram

    def read(self, indices: Integers) -> Blocks:
        """Return the blocks at ``indices``: each word from L2 if valid there, else from DRAM."""
        banks, slots, lines, hits = self._lookup(indices)
        missing = np.where(hits, _extract_field(lines, "missing"), ALL_WORDS)
        blocks = np.empty((len(indices), BURST_WORDS), np.uint32)
        for bank, positions in _group_by_key(banks, hits):
            blocks[positions] = self._get_data_array(bank)[slots[positions]]
        for storage, locations, positions in self._locate_in_dram(indices, missing != 0):
            blocks[positions] = np.where(
                _expand_word_masks(missing[positions]), storage[locations], blocks[positions]
            )
        return blocks

    def write(self, indices: Integers, blocks: Blocks) -> None:
        """Store ``blocks`` at ``indices``: in L2 on a hit, and otherwise in DRAM."""
        banks, slots, lines, hits = self._lookup(indices)
        lines = lines & ~_get_field_mask("missing") | _get_field_mask("dirty")
        for bank, positions in _group_by_key(banks, hits):
            self._get_data_array(bank)[slots[positions]] = blocks[positions]
            self._get_tag_array(bank)[slots[positions]] = lines[positions]
        for storage, locations, positions in self._locate_in_dram(indices, ~hits):
            storage[locations] = blocks[positions]

    def reset_l2(self, resident_count: int) -> None:
        """Write dirty lines back, and leave only the first ``resident_count`` blocks in L2."""
        config, lines = self._config, self._copy_tag_arrays()
        banks, slots = np.nonzero(lines & (_get_field_mask("dirty") | _get_field_mask("busy")))
        if len(slots):
            indices = self._get_block_indices(banks, slots, lines[banks, slots])
            blocks = self.read(indices)
            for storage, locations, positions in self._locate_in_dram(
                indices, np.ones(len(slots), bool)
            ):
                storage[locations] = blocks[positions]

        # A tag entry of zero maps the line to its default block, among the first ``l2_blocks``.
        banks, slots = np.nonzero(lines & (_get_field_mask("missing") | _get_field_mask("tag")))
        indices = self._get_block_indices(banks, slots, np.zeros_like(slots))
        blocks = np.empty((len(slots), BURST_WORDS), np.uint32)
        for storage, locations, positions in self._locate_in_dram(
            indices, indices < resident_count
        ):
            blocks[positions] = storage[locations]
        for bank, positions in _group_by_key(banks, indices < resident_count):
            self._get_data_array(bank)[slots[positions]] = blocks[positions]
        for bank in np.flatnonzero(lines.any(axis=1)).tolist():
            self._get_tag_array(bank)[:] = 0
        if resident_count < config.l2_blocks:
            banks, slots, _, hits = self._lookup(np.arange(resident_count, config.l2_blocks))
            for bank, positions in _group_by_key(banks, hits):
                self._get_tag_array(bank)[slots[positions]] = _get_field_mask("missing")

    def _lookup(self, indices: Integers) -> tuple[Integers, Integers, Integers, NDArray[np.bool_]]:
        """Return each block's bank, slot and tag entry, and whether it hits in L2."""
        ways = np.arange(self._config.l2_ways)
        banks, bank_offsets = locate_in_l2(self._config, indices)
        tags, sets = split_block_index(self._config, bank_offsets)
        lines = self._copy_tag_arrays()
        in_set = lines.reshape(len(lines), -1, len(ways))[banks, sets]
        matches = _extract_field(in_set, "tag") ^ ways == tags[:, None]
        slots = sets * len(ways) + matches.argmax(axis=1)
        return banks, slots, lines[banks, slots], matches.any(axis=1)

    def _get_block_indices(self, banks: Integers, slots: Integers, lines: Integers) -> Integers:
        """Return the index of the block that each tag entry in ``lines`` maps."""
        sets, ways = np.divmod(slots, self._config.l2_ways)
        bank_offsets = join_block_index(self._config, _extract_field(lines, "tag") ^ ways, sets)
        return np.asarray(get_block_from_bank(self._config, banks, bank_offsets))

    def _copy_tag_arrays(self) -> Integers:
        """Return a copy of every bank's tag entries, and disable their clearing after reset."""
        banks = range(self._config.l2_banks)
        for bank in banks:
            self._find_ram(f"bank{bank}", "cache.directory.stale", "l2_stale")[:] = 0
        return np.stack([self._get_tag_array(bank) for bank in banks])

    def _get_tag_array(self, bank: int) -> Integers:
        """Return a writable view of the tag entries of ``bank``."""
        return self._find_ram(f"bank{bank}", "cache.directory.ram", "l2_lines").view("<i8")

    def _get_data_array(self, bank: int) -> Blocks:
        """Return a writable view of the data array of ``bank``."""
        return self._find_ram(f"bank{bank}", "cache.ram", "l2").view("<u4").reshape(-1, BURST_WORDS)

    def _locate_in_dram(
        self, indices: Integers, selected: NDArray[np.bool_]
    ) -> Iterator[tuple[Blocks, Integers, Integers]]:
        """Yield each channel's storage, its ``selected`` blocks' rows and their input positions."""
        for channel, positions in _group_by_key(channel_of(self._config, indices), selected):
            storage = self._find_ram(f"dram{channel}", "storage", "dram").view("<u4")
            yield (
                storage.reshape(-1, BURST_WORDS),
                location_of(self._config, indices[positions]),
                positions,
            )


def _group_by_key(keys: Integers, selected: NDArray[np.bool_]) -> Iterator[tuple[int, Integers]]:
    """Yield each distinct key with the positions at which it occurs and ``selected`` is true."""
    indices = np.flatnonzero(selected)
    indices = indices[np.argsort(keys[indices].astype(np.uint8), kind="stable")]
    distinct_keys, starts = np.unique(keys[indices], return_index=True)
    return zip(distinct_keys.tolist(), np.split(indices, starts[1:]), strict=False)


def _get_field_mask(name: str) -> int:
    """Return the bit mask of the field ``name`` of a tag entry."""
    return int((1 << _FIELDS[name].width) - 1 << _FIELDS[name].offset)


def _extract_field(lines: Integers, name: str) -> Integers:
    """Return the field ``name`` of each tag entry in ``lines``."""
    return np.asarray((lines & _get_field_mask(name)) >> _FIELDS[name].offset)


def _expand_word_masks(masks: Integers) -> NDArray[np.bool_]:
    """Return one row of booleans per word mask in ``masks``."""
    return np.asarray(masks[:, None] >> np.arange(BURST_WORDS) & 1, bool)
