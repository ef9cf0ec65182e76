"""How work is described to the buffer pipeline: segments of phases of tasks of stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, product
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.config import L2_BLOCK_BYTES
from godsont.integers import align_up
from godsont.sw.dma.schedule import Call
from godsont.sw.dma.view import Addresses, Buffer, Ring, Task
from godsont.sw.driver.transfer import Transfer
from godsont.sw.lang import Kernel

type WorkUnit = tuple[Task, ...]
"""Tasks that are assigned to one core together."""


class Regions(NamedTuple):
    """The names under which reports count a phase's transfers and calls."""

    load: str = "get"
    compute: str = "transform"
    store: str = "put"
    operand: str = "factors"


class SpmRequest(NamedTuple):
    """The SPM that a phase needs."""

    buffer_bytes: int
    buffer_count: int
    """The length of the ring of buffers in which successive tasks arrive and leave."""
    work_bytes: int = 0
    operand_bytes: tuple[int, int] = (0, 0)
    """Two buffers for side inputs, which are reloaded when a task needs other contents."""
    tables: tuple[Buffer, ...] = ()
    """Constants that stay in the SPM for the whole segment."""
    ring: Ring | None = None
    """A ring in the SPMs, which transfers address by offsets."""


def merge_requests(requests: Iterable[SpmRequest]) -> SpmRequest:
    """Return the request of phases whose tasks share one ring."""
    sizes, counts, work, operands, tables, rings = zip(*requests, strict=True)
    first, second = map(max, zip(*operands, strict=True))
    unique_tables = tuple(dict.fromkeys(table for some in tables for table in some))
    ring = next(filter(None, rings), None)
    return SpmRequest(max(sizes), max(counts), max(work), (first, second), unique_tables, ring)


class TaskContext(NamedTuple):
    """Where and when one task runs. All integers but ``rank`` are SPM addresses."""

    addresses: Addresses
    data: int
    work: int
    operands: Sequence[int]
    tables: Mapping[Buffer, int]
    is_first: bool
    """No earlier task hides this one's loads."""
    is_last: bool
    """No later task hides this one's stores."""
    rank: int
    """Cores whose tasks share banks have consecutive ranks, by which they can stagger accesses."""


class Stage(NamedTuple):
    """A kernel call, with the transfers that it depends on and those that depend on it."""

    call: Call
    loads: Sequence[Transfer] = ()
    stores: Sequence[Transfer] = ()
    table: Buffer | None = None
    operands: Sequence[tuple[int, Sequence[Transfer]]] = ()
    """The index of each operand buffer that the call reads, and the loads that fill it."""
    swaps_buffers: bool = False
    """The result is in the work buffer, which now changes roles with the task's buffer."""


class Phase(Protocol):
    """Independent tasks that cover an array of ``shape``. The defaults suit a plain phase."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis of the array that the tasks cover."""

    @property
    def regions(self) -> Regions:
        """The names under which reports count the phase's transfers and calls."""

    @property
    def request(self) -> SpmRequest:
        """The SPM buffers and tables that the phase needs."""

    @property
    def kernels(self) -> Sequence[Kernel]:
        """The kernels that the phase calls."""

    @property
    def code_size(self) -> float:
        """An estimate of the bundles of ``kernels``, for which none is compiled."""

    @property
    def buffers(self) -> Sequence[Buffer]:
        """All global memory that the phase accesses, without ``request.tables``."""

    @property
    def worker_count(self) -> int:
        """The number of cores beyond which the phase gets no faster."""

    @property
    def fenced(self) -> bool:
        """Whether all cores must finish all loads before any store starts."""
        return False

    @property
    def shares_blocks(self) -> bool:
        """Whether adjacent tasks access the same L2 blocks or DRAM rows."""
        return False

    @property
    def has_slow_loads(self) -> bool:
        """Whether loads cross the whole mesh, and so may outlast a call."""
        return False

    def list_units(self, ranges: Sequence[range], chunk: int) -> list[WorkUnit]:
        """Return the tasks within ``ranges``, which has a range for each axis of ``shape``."""

    def locate_task(self, addresses: Addresses, task: Task) -> NDArray[np.int64] | None:
        """Return the addresses that ``task`` should run near, or None for a block distribution."""
        return None

    def build_stages(self, task: Task, context: TaskContext) -> list[Stage]:
        """Return the calls and transfers of ``task``, in order."""


@dataclass(frozen=True)
class Segment:
    """Phases that share one SPM layout. Each reads what the one before it wrote.

    The phases run in rounds, with a barrier between rounds. Without ``blocks`` a round is a whole
    phase. With them, round r runs phase p on chunk r - p, so the data between phases stays in L2.
    """

    phases: tuple[Phase, ...]
    blocks: tuple[int, ...] = ()
    """The length of a chunk on each leading axis. A chunk spans all of the remaining axes."""
    streaming: bool = False
    """Data comes from DRAM. A streaming segment without ``blocks`` has a single phase."""

    @property
    def is_pipelined(self) -> bool:
        """Whether transfers continue across barriers, so that all phases share one ring."""
        return bool(self.blocks) or self.streaming

    @cached_property
    def request(self) -> SpmRequest:
        """The merged SPM request of all ``phases``."""
        return merge_requests(phase.request for phase in self.phases)

    @property
    def shared_bytes(self) -> int:
        """The SPM that other cores access."""
        ring = self.request.ring
        return ring.depth * ring.slice_bytes if ring else 0

    @cached_property
    def spm_bytes(self) -> int:
        """The SPM bytes per core: shared data, operands, tables and the largest buffer ring."""
        rings = [self.request] if self.is_pipelined else [phase.request for phase in self.phases]
        ring_bytes = max(ring.work_bytes + ring.buffer_count * ring.buffer_bytes for ring in rings)
        table_bytes = sum(align_up(table.nbytes, L2_BLOCK_BYTES) for table in self.request.tables)
        return self.shared_bytes + sum(self.request.operand_bytes) + table_bytes + ring_bytes

    def list_rounds(self, core_count: int) -> list[list[tuple[int, WorkUnit]]]:
        """Return the work units of each round, with the index of their phase."""
        shape = self.phases[0].shape
        axes = [
            [range(start, min(start + block, length)) for start in range(0, length, block)]
            for length, block in zip(shape, self.blocks, strict=False)
        ]
        chunks = list(product(*axes))
        rounds: list[list[tuple[int, WorkUnit]]] = [[] for _ in (*chunks, *self.phases[1:])]
        for index, phase in enumerate(self.phases):
            for chunk, ranges in enumerate(chunks):
                units = phase.list_units((*ranges, *map(range, phase.shape[len(ranges) :])), chunk)
                rounds[chunk + index] += [(index, unit) for unit in units]
        if self.streaming and not self.blocks and self.phases[0].shares_blocks:
            # Barriers keep the cores in step, so a block stays in L2 until its last use.
            return [list(units) for units in batched(rounds[0], core_count, strict=False)]
        return rounds
