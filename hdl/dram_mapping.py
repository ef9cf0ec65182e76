"""The mapping of 64-byte blocks to DRAM channels, banks, rows and columns.

Hardware and software share these functions, so they take integers, NumPy arrays or Amaranth values.
"""

from typing import Any

from amaranth.utils import exact_log2

from godsont.hdl.config.dram import MAX_DRAM_BYTES, DramOptions
from godsont.hdl.config.dram_timing import BURST_BYTES, ROW_BYTES

BLOCK_BITS = exact_log2(MAX_DRAM_BYTES // BURST_BYTES)
COLUMN_BITS = exact_log2(ROW_BYTES // BURST_BYTES)


def fold(value: Any, bits: int) -> Any:
    """Return the XOR of the ``bits``-bit digits of ``value``, a hash for power-of-two strides."""
    folded = value
    if bits:
        for shift in range(bits, BLOCK_BITS, bits):
            folded = folded ^ value >> shift
    return folded & (1 << bits) - 1


def count_channel_blocks(config: DramOptions) -> int:
    """Return the number of 64-byte blocks in one channel."""
    return config.dram_bytes // (BURST_BYTES * config.dram_channels)


def channel_of(config: DramOptions, block: Any) -> Any:
    """Return the channel that stores ``block``.

    Stripes are interleaved over the channels. The rotation changes only between DRAM rows, so a
    stride shorter than a row still gets row hits.
    """
    bits, stripe = exact_log2(config.dram_channels), block >> _get_stripe_bits(config)
    return (stripe ^ fold(block >> COLUMN_BITS + bits, bits)) & config.dram_channels - 1


def location_of(config: DramOptions, block: Any) -> Any:
    """Return the address of ``block`` in its channel: row, bank and column, high to low."""
    stripe_bits = _get_stripe_bits(config)
    stripe = block >> stripe_bits + exact_log2(config.dram_channels)
    offset_in_stripe = block & (1 << stripe_bits) - 1
    linear = (stripe << stripe_bits | offset_in_stripe) & count_channel_blocks(config) - 1
    bank_bits = exact_log2(config.dram_timing.banks)
    return linear ^ fold(linear >> COLUMN_BITS + bank_bits, bank_bits) << COLUMN_BITS


def _get_stripe_bits(config: DramOptions) -> int:
    """Return log2 of the number of blocks in a stripe."""
    return exact_log2(config.dram_stripe_bytes // BURST_BYTES)
