"""The formats of an L2 bank's tag entries and DRAM beats. The host reads banks by them too."""

from typing import Any

from amaranth.lib import data
from amaranth.utils import ceil_log2

from godsont.hdl.address_map import PACKET_BYTES, divide
from godsont.hdl.config import L2_BLOCK_BYTES, ChipConfig
from godsont.hdl.dram.ports import BURST_WORDS
from godsont.hdl.dram_mapping import BLOCK_BITS

LINE_ROWS = L2_BLOCK_BYTES // PACKET_BYTES
ROW_WORDS = BURST_WORDS // LINE_ROWS
ALL_WORDS = (1 << BURST_WORDS) - 1
SET_BITS = 18


class Line(data.Struct):
    """A line's entry in the tag array.

    A tag array of zeros holds the first ``l2_blocks`` blocks of memory, valid and clean, so a
    simulator has nothing to load for them.
    """

    missing: BURST_WORDS
    """The invalid words. Every other word is the newest copy in the system."""
    dirty: BURST_WORDS
    tag: BLOCK_BITS
    """Stored XORed with the way's index."""
    busy: 1
    """A fetch or a write-back is outstanding, so the line cannot be replaced."""
    refill_unread: 1
    """No request that missed on the last refill has been replayed yet."""
    wrap: 1
    """Toggles at each replacement; a set's wrap bits encode its FIFO replacement pointer."""
    _pad: 29 - BLOCK_BITS


class LineAddress(data.Struct):
    """The address of a block within its bank."""

    tag: BLOCK_BITS
    set: SET_BITS


class Beat(data.Struct):
    """One row of a line, to or from DRAM.

    A fetch request, and the acknowledgement of a write-back, consist of the last row only.
    """

    data: 8 * PACKET_BYTES
    line: LineAddress
    mask: BURST_WORDS
    """The words of the whole line that a write-back carries."""
    row: 2
    write: 1


def split_block_index(config: ChipConfig, index: Any) -> tuple[Any, Any]:
    """Return the tag and set of the block at ``index`` in a bank.

    ``index`` is an integer, a NumPy array or an Amaranth value.
    """
    tag, _ = divide(index, config.l2_sets)
    return tag, divide(index + _compute_set_rotation(config, tag), config.l2_sets)[1]


def join_block_index(config: ChipConfig, tag: Any, set_index: Any) -> Any:
    """Return the index in its bank of the block with ``tag`` and ``set_index``."""
    sets = config.l2_sets
    return tag * sets + divide(set_index + sets - _compute_set_rotation(config, tag), sets)[1]


def _compute_set_rotation(config: ChipConfig, tag: Any) -> Any:
    """Return the hash of ``tag`` that is added to a block's set index.

    The factor 19/4 keeps it from cancelling the bank hash of the same bits; of the factors tried,
    it spread strides best.
    """
    bits = ceil_log2(config.l2_sets)
    return divide((19 * tag >> 2) + (tag >> bits), config.l2_sets)[1]
