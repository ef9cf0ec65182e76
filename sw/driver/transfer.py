"""The descriptor of a DTA transfer, and its validation."""

import operator
from typing import NamedTuple, NoReturn

from godsont.errors import UsageError
from godsont.hdl.address_map import GLOBAL_BASE, PACKET_BYTES, find_memory_range
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range


class Transfer(NamedTuple):
    """A get or put in the paper's terms: ``src`` is the local scratchpad in both."""

    src_addr: int
    src_stride: int
    dst_addr: int
    dst_stride: int
    packet_cnt: int
    block_cnt: int
    packet_bytes: int
    put: bool

    @property
    def block_bytes(self) -> int:
        """The bytes in one block of ``packet_cnt`` packets."""
        return self.packet_cnt * self.packet_bytes

    @property
    def nbytes(self) -> int:
        """The bytes in all ``block_cnt`` blocks."""
        return self.block_cnt * self.block_bytes

    def get_block_starts(self, *, local: bool) -> range:
        """Return the start address of each block on the ``local`` or the remote side."""
        first, stride = self[0:2] if local else self[2:4]
        step = stride or self.block_bytes or 1
        return range(first, first + step * self.block_cnt, step)

    def validate(self, config: ChipConfig, spm_base: int) -> Transfer:
        """Return this transfer with Python integers in its fields.

        Raises:
            UsageError: A field is misaligned or out of range, the local side leaves the scratchpad
                at ``spm_base``, or the remote side reaches unmapped addresses.
        """
        if self.packet_bytes not in (PACKET_BYTES // 2, PACKET_BYTES):
            raise UsageError(f"packet_bytes is {self.packet_bytes!r}; it must be 8 or 16")
        # This runs for every transfer, so the invalid field is identified only after a failure.
        try:
            integers = map(operator.index, self[:6])
            transfer = Transfer._make((*integers, int(self.packet_bytes), self.put))
        except TypeError:
            self._raise_argument_error()
        src, src_stride, dst, dst_stride, packets, blocks, packet, _ = transfer
        out_of_range = (
            src | dst | packets | blocks | src_stride + _SIGN | dst_stride + _SIGN
        ) >> 32
        if out_of_range or (src | src_stride | dst | dst_stride) % packet:
            self._raise_argument_error()
        if packets and blocks:
            low, high = _compute_bounds(src, src_stride, packets * packet, blocks)
            if low < spm_base or high >= spm_base + config.spm_bytes:
                raise UsageError(
                    f"the transfer's local side (src_*, in a get too) spans {low:#x} to {high:#x}, "
                    f"outside this core's {config.spm_bytes}-byte scratchpad at {spm_base:#x}"
                )
            low, high = _compute_bounds(dst, dst_stride, packets * packet, blocks)
            if high not in find_memory_range(config, low):
                transfer._check_each_remote_block(config)
        return transfer

    def _raise_argument_error(self) -> NoReturn:
        """Raise ``UsageError`` for the first field that is out of range or misaligned."""
        packet = int(self.packet_bytes)
        for name, value, limits in zip(self._fields, self, _LIMITS, strict=False):
            integer = validate_int_range(name, value, *limits)
            if not name.endswith("_cnt") and integer % packet:
                hint = "; use packet_bytes=8" if integer % 8 == 0 else ""
                raise UsageError(
                    f"{name} is {value:#x}, which is misaligned for {packet}-byte packets{hint}"
                )
        raise AssertionError(self)

    def _check_each_remote_block(self, config: ChipConfig) -> None:
        """Raise ``UsageError`` if a block of the remote side reaches unmapped addresses."""
        starts = self.get_block_starts(local=False)
        # A stride may step from one scratchpad to the next.
        for start in starts if starts[0] < GLOBAL_BASE else (starts[0], starts[-1]):
            if start + self.block_bytes - 1 not in find_memory_range(config, start):
                raise UsageError(
                    f"the transfer's remote side (dst_*) has a {self.block_bytes}-byte block at "
                    f"{start:#x}, which reaches unmapped addresses"
                )


def _compute_bounds(first: int, stride: int, block_bytes: int, blocks: int) -> tuple[int, int]:
    """Return the lowest and the highest byte address of ``blocks`` blocks from ``first``."""
    last = first + (stride or block_bytes) * (blocks - 1)
    return (first, last + block_bytes - 1) if first < last else (last, first + block_bytes - 1)


_SIGN = 1 << 31
_UNSIGNED, _SIGNED = (0, 2 * _SIGN - 1), (-_SIGN, _SIGN - 1)
_LIMITS = (_UNSIGNED, _SIGNED, _UNSIGNED, _SIGNED, _UNSIGNED, _UNSIGNED)
