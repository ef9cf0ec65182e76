"""Layouts of constant tables in global memory that spread their readers over the L2 banks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.address_map import PACKET_BYTES
from godsont.hdl.config import L2_BLOCK_BYTES
from godsont.integers import align_up
from godsont.sw.dma.view import (
    POINT_BYTES,
    Addresses,
    Buffer,
    ColumnView,
    Layout,
    Part,
    Task,
    dot,
    make_strided_transfer,
)
from godsont.sw.driver.transfer import Transfer


@dataclass(frozen=True)
class StripedColumns(ColumnView):
    """A table of an even number of columns, each with an even number of entries.

    The table has the row length of a row-major matrix of as many columns, so a column's entries lie
    in the same banks as its data. Each packet holds two entries of one column. A task has one or
    two columns. ``view`` describes the table as it was before :meth:`arrange`.
    """

    @staticmethod
    def arrange(table: NDArray[np.complex64]) -> NDArray[np.complex64]:
        """Return the contents of the buffer, for a ``table`` of shape (columns, entries)."""
        columns, entries = table.shape
        return np.ascontiguousarray(table.reshape(columns // 2, entries, 2).swapaxes(0, 1))

    def make_transfers(
        self, addresses: Addresses, task: Task, part: Part, local: int, layout: Layout, put: bool
    ) -> list[Transfer]:
        """Return the one get of all entries of the columns of ``task``."""
        buffer, entries = self.view.buffer, layout.points
        pair, column = divmod(dot(task.start, self.view.strides) // entries, 2)
        row_bytes, packets = buffer.nbytes // entries, POINT_BYTES * entries // PACKET_BYTES
        remote = addresses[buffer.name] + PACKET_BYTES * pair + column * packets * row_bytes
        count = packets * task.column_count
        return [make_strided_transfer(local, remote, row_bytes, PACKET_BYTES, count, put=put)]


@dataclass(frozen=True)
class ReplicatedTable:
    """A ``table`` that every core loads, in ``copy_count`` copies that alternate block by block.

    With as many copies as banks, each bank holds one, and no bank has to serve all cores.
    """

    table: Buffer
    copy_count: int

    @property
    def spm_bytes(self) -> int:
        """The size of the table in an SPM, rounded up to whole L2 blocks."""
        return align_up(self.table.nbytes, L2_BLOCK_BYTES)

    @property
    def buffer(self) -> Buffer:
        """The buffer of all copies."""
        return Buffer(self.table.name, self.spm_bytes * self.copy_count, self._replicate)

    def make_load(self, addresses: Addresses, copy_index: int, local: int) -> Transfer:
        """Return the get of copy ``copy_index`` to the SPM address ``local``."""
        remote = addresses[self.table.name] + copy_index * L2_BLOCK_BYTES
        blocks = self.copy_count * L2_BLOCK_BYTES, L2_BLOCK_BYTES, self.spm_bytes // L2_BLOCK_BYTES
        return make_strided_transfer(local, remote, *blocks, put=False)

    def _replicate(self) -> NDArray[Any]:
        """Return the bytes of all copies, interleaved."""
        assert self.table.compute
        data = self.table.compute().view(np.uint8)
        blocks = np.pad(data, (0, self.spm_bytes - len(data))).reshape(-1, 1, L2_BLOCK_BYTES)
        return blocks.repeat(self.copy_count, axis=1)
