"""Turns segments into a program: allocates global memory, assigns tasks to cores and runs them."""

from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

from godsont.hdl.config import L2_BLOCK_BYTES, ChipConfig
from godsont.integers import is_power_of_two
from godsont.sw.dma.phase import Segment, WorkUnit
from godsont.sw.dma.pipeline import BufferPipeline, CoreAssignment
from godsont.sw.dma.placement import (
    assign_block_distribution,
    assign_by_bank_affinity,
    assign_table_copies,
)
from godsont.sw.dma.schedule import Barrier, run_steps
from godsont.sw.dma.tables import ReplicatedTable
from godsont.sw.dma.view import Addresses, Buffer
from godsont.sw.driver.core import Core
from godsont.sw.driver.memory import GlobalMemory
from godsont.sw.driver.transfer import Transfer
from godsont.sw.lang import Kernel


def merge_buffers(buffers: Iterable[Buffer]) -> list[Buffer]:
    """Return the largest buffer of each name: variables first, and otherwise in the given order."""
    merged: dict[Hashable, Buffer] = {}
    for buffer in buffers:
        if buffer.nbytes >= merged.get(buffer.name, buffer).nbytes:
            merged[buffer.name] = buffer
    return sorted(merged.values(), key=lambda buffer: buffer.compute is not None)


@dataclass(frozen=True)
class SegmentProgram:
    """Segments that run one after another, with a barrier between them."""

    config: ChipConfig
    segments: tuple[Segment, ...]
    overlap: bool = True
    table_copy_count: int = 1

    @cached_property
    def worker_count(self) -> int:
        """The number of cores that get tasks."""
        return max(phase.worker_count for segment in self.segments for phase in segment.phases)

    @property
    def spm_bytes(self) -> int:
        """The SPM bytes per core of the segment that needs the most."""
        return max(segment.spm_bytes for segment in self.segments)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The distinct kernels of all phases, in order of first use."""
        phases = (phase for segment in self.segments for phase in segment.phases)
        return list(dict.fromkeys(kernel for phase in phases for kernel in phase.kernels))

    @property
    def estimated_code_size(self) -> float:
        """The bundles of ``kernels``. Phases that share kernels are counted in proportion."""
        phases = [phase for segment in self.segments for phase in segment.phases]
        unique_share = len(self.kernels) / sum(len(phase.kernels) for phase in phases)
        return unique_share * sum(phase.code_size for phase in phases)

    @cached_property
    def tables(self) -> dict[Buffer, ReplicatedTable]:
        """The replicated layout in global memory of each table that the segments use."""
        tables = (table for segment in self.segments for table in segment.request.tables)
        return {table: ReplicatedTable(table, self.table_copy_count) for table in tables}

    @cached_property
    def _buffers(self) -> list[Buffer]:
        """All global buffers but the tables."""
        phases = (phase for segment in self.segments for phase in segment.phases)
        return merge_buffers(buffer for phase in phases for buffer in phase.buffers)

    @cached_property
    def memory_bytes(self) -> int:
        """The footprint in global memory."""
        tables = (table.buffer for table in self.tables.values())
        return sum(buffer.nbytes for buffer in (*self._buffers, *tables))

    def allocate(self, memory: GlobalMemory, external: Collection[Hashable] = ()) -> Addresses:
        """Allocate all buffers that are not named in ``external``, and write the constant ones."""
        # Large buffers start in the same bank, so that equal columns of them share banks.
        stripe_bytes = L2_BLOCK_BYTES * self.config.l2_banks
        if not is_power_of_two(stripe_bytes):
            stripe_bytes = L2_BLOCK_BYTES
        buffers = [
            (buffer, stripe_bytes if buffer.nbytes >= stripe_bytes else L2_BLOCK_BYTES)
            for buffer in self._buffers
            if buffer.name not in external
        ]
        buffers += [(table.buffer, L2_BLOCK_BYTES) for table in self.tables.values()]
        if self.memory_bytes > self.config.l2_bytes:  # The first buffers are the ones in L2.
            buffers.sort(key=lambda entry: entry[0].nbytes)
        addresses = {}
        for buffer, alignment in buffers:
            addresses[buffer.name] = memory.alloc(buffer.nbytes, alignment, in_dram=buffer.in_dram)
            if buffer.compute:
                memory.write(addresses[buffer.name], buffer.compute())
        return addresses


class BoundProgram:
    """A ``program`` with ``addresses`` for its buffers, whose barriers wait for all ``cores``."""

    def __init__(self, program: SegmentProgram, addresses: Addresses, cores: range) -> None:
        self._program, self._addresses, self._cores = program, addresses, cores
        self._workers = cores[: program.worker_count]
        self._rounds = [self._assign_rounds(segment) for segment in program.segments]
        self._table_copies = {}
        for table in program.tables:
            offsets = range(0, program.table_copy_count * L2_BLOCK_BYTES, L2_BLOCK_BYTES)
            starts = [addresses[table.name] + offset for offset in offsets]
            self._table_copies[table] = assign_table_copies(program.config, self._workers, starts)

    async def run(
        self, core: Core, spm: int, barrier: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Run the tasks of ``core`` in the SPM at ``spm``. No barrier follows the last segment."""
        program, index, core_count = self._program, self._cores.index(core.id), len(self._cores)

        peers = [core.address_on(other, spm) for other in self._cores]

        def make_table_load(table: Buffer, local: int) -> Transfer:
            """Return the transfer of this core's copy of ``table`` to the SPM address ``local``."""
            copy_index = self._table_copies[table][index % len(self._workers)]
            return program.tables[table].make_load(self._addresses, copy_index, local)

        for position, segment in enumerate(program.segments):
            if position:
                region = segment.phases[0].regions.load
                await run_steps(core, [Barrier(region, core_count)], barrier)
            pipeline = BufferPipeline(segment, spm, peers, self._addresses, make_table_load)
            rounds = [assignments[index] for assignments in self._rounds[position]]
            await run_steps(core, pipeline.build_steps(rounds, overlap=program.overlap), barrier)

    def _assign_rounds(self, segment: Segment) -> list[list[CoreAssignment]]:
        """Return each core's assignment in each round of ``segment``."""
        rounds, next_worker = [], cycle(range(len(self._workers)))
        for units in segment.list_rounds(len(self._workers)):
            shares: list[list[int]] = [[] for _ in self._cores]
            if segment.is_pipelined:
                for index in range(len(units)):
                    shares[next(next_worker)].append(index)
            else:
                shares[: len(self._workers)] = self._assign_phase(segment, units)
            ranking = sorted(range(len(self._workers)), key=shares.__getitem__)
            ranks = {core: rank for rank, core in enumerate(ranking)}
            tasks = (
                [(units[n][0], task) for n in share for task in units[n][1]] for share in shares
            )
            rounds.append([CoreAssignment(t, ranks.get(core, 0)) for core, t in enumerate(tasks)])
        return rounds

    def _assign_phase(self, segment: Segment, units: list[tuple[int, WorkUnit]]) -> list[list[int]]:
        """Return the indices of each worker's ``units``, which are a whole phase."""
        addresses = []
        for index, unit in units:
            accessed = segment.phases[index].locate_task(self._addresses, unit[0])
            if accessed is None or len(self._workers) == 1:
                return list(map(list, assign_block_distribution(len(units), len(self._workers))))
            addresses.append(accessed)
        return assign_by_bank_affinity(self._program.config, self._workers, addresses)
