"""Strided arrays in global memory, and the transfers that move their columns to and from an SPM."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, product
from math import gcd
from operator import mod, mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.address_map import PACKET_BYTES
from godsont.hdl.config import L2_BLOCK_BYTES
from godsont.integers import align_up, ceil_div
from godsont.sw.driver.transfer import Transfer

POINT_BYTES = 8
"""The size of an element: one complex64, which is also the DTA's smallest packet."""

BLOCK_POINTS = L2_BLOCK_BYTES // POINT_BYTES

type Addresses = Mapping[Hashable, int]
"""The address of each :class:`Buffer`, by name."""


@dataclass(frozen=True)
class Buffer:
    """A region of global memory that has no address yet. Equal names denote the same region."""

    name: Hashable
    nbytes: int
    compute: Callable[[], NDArray[Any]] | None = field(default=None, compare=False)
    """Returns the contents of a constant buffer."""
    in_dram: bool = False
    """Keep the buffer out of the addresses that start in L2, whose write-backs are lazy."""


class Task(NamedTuple):
    """``column_count`` adjacent columns of an array, from the element with index ``start`` on."""

    start: tuple[int, ...]
    column_count: int
    chunk: int = 0
    """The number of the chunk that holds the columns, in a cache-blocked segment."""
    share: int = 0
    """Which of the cores that process the same columns runs this task."""


class Part(NamedTuple):
    """The points of a column whose index modulo ``period`` is in ``residues``."""

    residues: range
    period: int


WHOLE = Part(range(1), 1)


class Layout(NamedTuple):
    """How ``width`` columns of ``points`` points lie in the SPM: interleaved or consecutive."""

    points: int
    width: int
    interleaved: bool

    @property
    def point_stride(self) -> int:
        """The distance in points between consecutive points of a column."""
        return self.width if self.interleaved else 1

    @property
    def column_stride(self) -> int:
        """The distance in points between the starts of adjacent columns."""
        return 1 if self.interleaved else self.points

    @property
    def nbytes(self) -> int:
        """The size of all columns in bytes, rounded up to whole packets."""
        return align_up(POINT_BYTES * self.points * self.width, PACKET_BYTES)


class Bound(NamedTuple):
    """Only elements with ``dot(index, strides) < limit`` exist."""

    limit: int
    strides: tuple[int, ...]


class Ring(NamedTuple):
    """Storage for only ``depth`` chunks of shape ``blocks``, ``chunk_stride`` elements apart."""

    blocks: tuple[int, ...]
    depth: int
    chunk_stride: int
    slice_bytes: int = 0
    """If not 0, the ring is in the cores' SPMs, and each holds this much of every chunk."""

    def scatter(self, transfer: Transfer, holders: Sequence[int]) -> list[Transfer]:
        """Return ``transfer``, whose remote side is an offset in the ring, as transfers to SPMs.

        ``holders`` has the address of the slices of each core.
        """
        size = gcd(transfer.block_bytes, transfer.dst_addr, transfer.dst_stride, self.slice_bytes)
        starts = (transfer.get_block_starts(local=local) for local in (True, False))
        runs: list[list[int]] = []  # A local address and stride, a remote one, and a block count.
        for (start, offset), n in product(
            zip(*starts, strict=True), range(0, transfer.block_bytes, size)
        ):
            slot, position = divmod(offset + n, POINT_BYTES * self.chunk_stride)
            holder, position = divmod(position, self.slice_bytes)
            local, remote = start + n, holders[holder] + slot * self.slice_bytes + position
            run = runs[-1] if runs else [0, 0, 0, 0, 0]
            if run[4] == 1:
                run[1], run[3] = local - run[0], remote - run[2]
            if (local, remote) == (run[0] + run[4] * run[1], run[2] + run[4] * run[3]):
                run[4] += 1
            else:
                runs.append([local, 0, remote, 0, 1])
        return [_make_transfer(a, b, c, d, size, count, transfer.put) for a, b, c, d, count in runs]


@dataclass(frozen=True)
class View:
    """An array in ``buffer``, with ``strides`` in elements."""

    buffer: Buffer
    strides: tuple[int, ...]
    bound: Bound | None = None
    ring: Ring | None = None

    @property
    def slice_bytes(self) -> int:
        """How much of each chunk a core's SPM holds; 0 for an array in global memory."""
        return self.ring.slice_bytes if self.ring else 0


@dataclass(frozen=True)
class ColumnView:
    """The columns of ``view`` along ``axis``. Those of a task are adjacent on ``group_axis``."""

    view: View
    axis: int
    group_axis: int
    padded: bool = False
    """Each contiguous column is followed by padding, which lets its last packet be a full one."""

    @property
    def stride(self) -> int:
        """The distance between two points of a column, in elements."""
        return self.view.strides[self.axis]

    @property
    def interleaved(self) -> bool:
        """Whether packets must span columns, because the points of one are not contiguous."""
        return self.stride != 1

    @property
    def aligned(self) -> bool:
        """Whether an even number of columns, or of points if contiguous, fills whole packets."""
        unit_axis = self.group_axis if self.interleaved else self.axis
        others = (stride for axis, stride in enumerate(self.view.strides) if axis != unit_axis)
        return self.view.strides[unit_axis] == 1 and not any(stride % 2 for stride in others)

    def locate(self, addresses: Addresses, task: Task) -> int:
        """Return the address of the first point of ``task``, or its offset in a ring in SPMs."""
        view, index, offset = self.view, task.start, 0
        base = 0 if view.slice_bytes else addresses[view.buffer.name]
        if ring := view.ring:
            index = tuple(map(mod, index, ring.blocks, strict=True))
            offset = task.chunk % ring.depth * ring.chunk_stride
        offset += int(dot(index, view.strides))
        return base + POINT_BYTES * offset

    def locate_points(self, addresses: Addresses, task: Task, points: int) -> NDArray[np.int64]:
        """Return the address of each of the ``points`` points of the first column of ``task``."""
        return self.locate(addresses, task) + POINT_BYTES * self.stride * np.arange(points)

    def list_extents(self, task: Task, points: int) -> list[tuple[range, int]]:
        """Return runs of the columns of ``task``, each with its number of points within bounds."""
        columns, bound = range(task.column_count), self.view.bound
        if not bound:
            return [(columns, points)]
        remaining = bound.limit - dot(task.start, bound.strides)

        def count_points(column: int) -> int:
            """Return how many points of ``column`` lie within the view's bound."""
            count = remaining - column * bound.strides[self.group_axis]
            return min(max(ceil_div(count, bound.strides[self.axis]), 0), points)

        runs = ((list(run), count) for count, run in groupby(columns, count_points))
        return [(range(run[0], run[-1] + 1), count) for run, count in runs]

    def make_transfers(
        self, addresses: Addresses, task: Task, part: Part, local: int, layout: Layout, put: bool
    ) -> list[Transfer]:
        """Return the transfers of ``part`` of ``task``, which lies at ``local`` in ``layout``."""
        remote, (residues, period) = self.locate(addresses, task), part
        point, column = layout.point_stride, layout.column_stride
        stride, group_stride = self.stride, self.view.strides[self.group_axis]
        transfers = []
        for columns, points in self.list_extents(task, layout.points):
            if self.padded:
                points = align_up(points, 2)
            dimensions = (
                (len(residues), residues.step * point, residues.step * stride),
                (points // period, period * point, period * stride),
                (len(columns), column, group_stride),
            )
            local_start = local + POINT_BYTES * (residues.start * point + columns.start * column)
            remote_offset = POINT_BYTES * (residues.start * stride + columns.start * group_stride)
            if points:
                transfers += _make_transfers(local_start, remote + remote_offset, dimensions, put)
        return transfers


def dot(index: Iterable[Any], strides: Iterable[int]) -> Any:
    """Return the offset of ``index``, whose entries are integers or broadcastable arrays."""
    return sum(map(mul, index, strides, strict=True))


def compute_strides(shape: Sequence[int], order: Iterable[int], pad: bool) -> tuple[list[int], int]:
    """Return the strides and element count of a dense array whose axes are in ``order``.

    The fastest axis comes last in ``order``. With ``pad``, its length is rounded up to even.
    """
    strides, size = [0] * len(shape), 1
    for axis in reversed(list(order)):
        strides[axis] = size
        size *= shape[axis]
        if pad and size > 1:
            size = align_up(size, 2)
    return strides, size


def list_tasks(
    ranges: Sequence[range], order: Sequence[int], group_axis: int, chunk: int
) -> list[Task]:
    """Return a task for each index in ``ranges``, iterating over the axes in ``order``.

    The step of the range on ``group_axis`` is the number of columns in a full task.
    """
    columns, positions = ranges[group_axis], np.argsort(order).tolist()
    tasks = []
    for permuted in product(*(ranges[axis] for axis in order)):
        index = tuple(permuted[position] for position in positions)
        tasks.append(Task(index, min(columns.step, columns.stop - index[group_axis]), chunk))
    return tasks


def make_strided_transfer(
    local: int, remote: int, stride: int, block_bytes: int, block_count: int, *, put: bool
) -> Transfer:
    """Return a transfer of blocks that are adjacent in the SPM and ``stride`` apart remotely."""
    return _make_transfer(local, 0, remote, stride, block_bytes, block_count, put)


def _make_transfer(
    local: int,
    local_stride: int,
    remote: int,
    remote_stride: int,
    block_bytes: int,
    block_count: int,
    put: bool,
) -> Transfer:
    """Return a transfer with the largest packets that its alignment allows."""
    packet = PACKET_BYTES
    if (local | local_stride | remote | remote_stride | block_bytes) % PACKET_BYTES:
        packet = POINT_BYTES
    counts = block_bytes // packet, block_count
    return Transfer(local, local_stride, remote, remote_stride, *counts, packet, put)


type _Dimension = tuple[int, int, int]
"""A count, a local stride and a remote stride, in elements."""


def _make_transfers(
    local: int, remote: int, dimensions: tuple[_Dimension, ...], put: bool
) -> list[Transfer]:
    """Return transfers that cover ``dimensions``: one, unless more than two are left by merging."""
    block_bytes, (count, local_stride, remote_stride), offsets = _merge_dimensions(dimensions)
    strides = POINT_BYTES * local_stride, POINT_BYTES * remote_stride
    return [
        _make_transfer(local + a, strides[0], remote + b, strides[1], block_bytes, count, put)
        for a, b in offsets
    ]


@lru_cache(maxsize=1024)
def _merge_dimensions(
    dimensions: tuple[_Dimension, ...],
) -> tuple[int, _Dimension, list[tuple[int, int]]]:
    """Return a transfer's block size, its dimension of blocks, and each transfer's byte offsets."""
    merged = [(1, 1, 1)]
    for count, local, remote in sorted(dimensions, key=lambda dimension: dimension[1]):
        last_count, last_local, last_remote = merged[-1]
        if (local, remote) == (last_count * last_local, last_count * last_remote):
            merged[-1] = last_count * count, last_local, last_remote
        elif count > 1:
            merged.append((count, local, remote))
    *outer, blocks = sorted(merged[1:]) or [(1, 0, 0)]
    offsets = [(0, 0)]
    for count, local, remote in outer:
        steps = [(POINT_BYTES * n * local, POINT_BYTES * n * remote) for n in range(count)]
        offsets = [(a + c, b + d) for a, b in offsets for c, d in steps]
    return POINT_BYTES * merged[0][0], blocks, offsets
