"""The buffer pipeline: allocates one core's SPM for a segment, and schedules its tasks there."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from godsont.hdl.address_map import SPM_BASE
from godsont.hdl.config import L2_BLOCK_BYTES
from godsont.integers import align_up
from godsont.sw.dma.phase import Phase, Segment, SpmRequest, Stage, TaskContext
from godsont.sw.dma.schedule import Barrier, ScheduledTransfer, SpmBuffer, Step, TransferSchedule
from godsont.sw.dma.view import Addresses, Buffer, Task
from godsont.sw.driver.transfer import Transfer


class CoreAssignment(NamedTuple):
    """One core's tasks in one round, each with the index of its phase."""

    tasks: list[tuple[int, Task]]
    rank: int


class BufferPipeline:
    """Builds the steps of one core. The SPM holds shared data, operands, tables and buffers.

    Args:
        segment: The phases to run.
        spm: The address of ``segment.spm_bytes`` free bytes.
        peers: The same address in the SPM of each core that takes part.
        addresses: The addresses of the global buffers.
        make_table_load: Returns the get of a table to an SPM address.
    """

    def __init__(
        self,
        segment: Segment,
        spm: int,
        peers: Sequence[int],
        addresses: Addresses,
        make_table_load: Callable[[Buffer, int], Transfer],
    ) -> None:
        self._segment, self._addresses = segment, addresses
        self._spm, self._peers, self._schedule = spm, peers, TransferSchedule()
        spm += segment.shared_bytes
        self._operands, self._tables = [], {}
        for nbytes in segment.request.operand_bytes:
            self._operands.append(SpmBuffer(spm))
            spm += nbytes
        for table in segment.request.tables:
            self._tables[table] = spm
            spm += align_up(table.nbytes, L2_BLOCK_BYTES)
        self._ring_start = spm
        self._operand_contents: dict[int, Sequence[Transfer]] = {}
        self._pending_tables = {t: make_table_load(t, local) for t, local in self._tables.items()}

    def build_steps(self, rounds: Sequence[CoreAssignment], *, overlap: bool) -> Iterator[Step]:
        """Return the steps that run ``rounds``. All transfers have completed after the last."""
        segment, schedule = self._segment, self._schedule
        if segment.shared_bytes:  # A core's SPM is open to the others only between these barriers.
            schedule.add_barrier(Barrier("in step", len(self._peers)))
            self._add_pipelined_rounds(rounds)
            schedule.add_barrier(Barrier("in step", len(self._peers)))
        elif segment.is_pipelined:
            self._add_pipelined_rounds(rounds)
        else:
            for index, (phase, assignment) in enumerate(zip(segment.phases, rounds, strict=True)):
                if index:
                    schedule.add_barrier(Barrier(phase.regions.load, len(self._peers)))
                self._add_phase(phase, assignment)
        return schedule.iter_steps(overlap=overlap, adaptive=segment.is_pipelined)

    def _create_ring(self, request: SpmRequest) -> None:
        """Lay out the work buffer and the ring, which loads may fill after the calls so far."""
        self._work, first = self._ring_start, self._ring_start + request.work_bytes
        starts = (first + n * request.buffer_bytes for n in range(request.buffer_count))
        self._ring = cycle([SpmBuffer(start, len(self._schedule.calls)) for start in starts])

    def _add_phase(self, phase: Phase, assignment: CoreAssignment) -> None:
        """Add all tasks of a phase that starts with an empty ring."""
        self._create_ring(phase.request)
        schedule, tasks = self._schedule, assignment.tasks
        fence_index = len(schedule.calls)
        loads: list[ScheduledTransfer] = []
        stores: list[ScheduledTransfer] = []
        fence = Barrier(phase.regions.store, len(self._peers)) if phase.fenced else None
        for index, (_, task) in enumerate(tasks):
            ends = index == 0, index == len(tasks) - 1
            buffer, stages = self._begin_task(phase, task, *ends, assignment.rank)
            for stage in stages:
                loads += self._add_loads(phase, stage, buffer.free_index)
                if fence and stage.stores and index == len(tasks) // 2:
                    fence_index = len(schedule.calls)
                    schedule.calls.append(fence)
                    fence = None
                stores += self._add_call(phase, stage, buffer)
            schedule.release(buffer)
        if fence:
            schedule.calls.append(fence)
        if phase.fenced:
            for load in loads:
                load.deadline_index = min(load.deadline_index, fence_index)
            for store in stores:
                store.release_index = max(store.release_index, fence_index + 1)

    def _add_pipelined_rounds(self, rounds: Sequence[CoreAssignment]) -> None:
        """Add rounds whose barriers order only the transfers between two phases.

        All cores read the next round's input right after a barrier, and write the last round's
        output after that. Cores that drift apart would not find DRAM's rows open for each other.
        """
        self._create_ring(self._segment.request)
        schedule, phases = self._schedule, self._segment.phases
        barrier, input_start = Barrier("in step", len(self._peers)), len(schedule.calls)
        due: list[ScheduledTransfer] = []
        outputs: list[SpmBuffer] = []
        for round_index, assignment in enumerate(rounds):
            if round_index:
                schedule.flush(due)
                schedule.calls.append(barrier)
            round_start = len(schedule.calls)
            for buffer in outputs:
                schedule.defer(buffer)
            # A single phase has time to write its output within a round, which keeps it in step.
            due = [store for buffer in outputs for store in buffer.stores if len(phases) == 1]
            outputs = []
            for index, phase in enumerate(phases):
                for task in (task for n, task in assignment.tasks if n == index):
                    buffer, stages = self._begin_task(phase, task, False, False, 0)
                    release_index = max(buffer.free_index, round_start if index else input_start)
                    for stage in stages:
                        self._add_loads(phase, stage, release_index)
                        stores = self._add_call(phase, stage, buffer)
                        if index < len(phases) - 1:
                            due += stores
                    schedule.release(buffer)
                    if index == len(phases) - 1:
                        outputs.append(buffer)
                if index == 0:
                    input_start = round_start
                if index == 0 and self._segment.shared_bytes:
                    # Stores to other SPMs would queue behind the first cores' next reads from DRAM.
                    schedule.flush(due)
                    schedule.calls.append(barrier)
                    input_start = len(schedule.calls)

    def _begin_task(
        self, phase: Phase, task: Task, is_first: bool, is_last: bool, rank: int
    ) -> tuple[SpmBuffer, list[Stage]]:
        """Acquire the ring's next buffer, and return it with the stages of ``task`` in it."""
        buffer = next(self._ring)
        self._schedule.acquire(buffer)
        spm = buffer.address, self._work, [operand.address for operand in self._operands]
        context = TaskContext(self._addresses, *spm, self._tables, is_first, is_last, rank)
        return buffer, phase.build_stages(task, context)

    def _resolve(self, transfers: Sequence[Transfer]) -> Iterator[Transfer]:
        """Yield ``transfers``, with those that address a ring in the SPMs split by core."""
        for transfer in transfers:
            if (ring := self._segment.request.ring) and transfer.dst_addr < SPM_BASE:
                # Each core begins with other targets, or all would queue for the same ones.
                pieces = ring.scatter(transfer, self._peers)
                first = self._peers.index(self._spm) * len(pieces) // len(self._peers)
                yield from pieces[first:] + pieces[:first]
            else:
                yield transfer

    def _add_loads(self, phase: Phase, stage: Stage, release_index: int) -> list[ScheduledTransfer]:
        """Add and return the loads of the task's data that ``stage`` depends on."""
        return [
            self._schedule.add_load(
                phase.regions.load, load, release_index, slow=phase.has_slow_loads
            )
            for load in self._resolve(stage.loads)
        ]

    def _add_call(self, phase: Phase, stage: Stage, buffer: SpmBuffer) -> list[ScheduledTransfer]:
        """Add the call of ``stage``, the loads of its table and operands, and return its stores."""
        schedule = self._schedule
        if stage.table and (table_load := self._pending_tables.pop(stage.table, None)):
            schedule.add_load(stage.call.region, table_load, 0)
        for index, loads in stage.operands:
            if self._operand_contents.get(index) != loads:
                self._operand_contents[index] = loads
                for load in loads:
                    schedule.add_load(phase.regions.operand, load, self._operands[index].free_index)
        schedule.calls.append(stage.call)
        for index, _ in stage.operands:
            schedule.release(self._operands[index])
        if stage.swaps_buffers:
            buffer.address, self._work = self._work, buffer.address
        return [
            schedule.add_store(phase.regions.store, store, buffer)
            for store in self._resolve(stage.stores)
        ]
