"""The record of an allocation, in a scratchpad or in global memory."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from godsont.hdl.address_map import PACKET_BYTES
from godsont.integers import align_up
from godsont.sw.driver.call_site import CallSite

_GET_START = itemgetter(0)


class Buffer(NamedTuple):
    """The addresses from ``start`` up to ``stop``, which the ``alloc`` at ``site`` reserved."""

    start: int
    stop: int
    site: CallSite
    is_scoped: bool = False
    """Whether the end of an ``spm_scope`` frees it."""

    @property
    def padded_stop(self) -> int:
        """The end of the last 16-byte packet that holds part of the buffer."""
        return align_up(self.stop, PACKET_BYTES)


def find_buffer(buffers: Sequence[Buffer], address: int) -> Buffer | None:
    """Return the item of the sorted ``buffers`` whose bytes or padding hold ``address``."""
    index = bisect_right(buffers, address, key=_GET_START)
    if index and address < buffers[index - 1].padded_stop:
        return buffers[index - 1]
    return None
