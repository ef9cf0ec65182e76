"""Merge the cores' operations and flow records into one sequence in cycle order."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from godsont.hdl import registers
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.flow_trace import FlowTap, Integers
from godsont.sw.driver.operations import BusRead, BusWrite, KernelCall, Operation

_ACQUIRING_REGISTERS = (registers.BARRIER, registers.LOCK_ACQUIRE)


@dataclass(slots=True)
class Acquisition:
    """The completion of a barrier or of a lock request."""

    operation: BusWrite


@dataclass(slots=True)
class KernelProgress:
    """A kernel call that started at ``start_cycle``, with its records that await checking."""

    call: KernelCall
    start_cycle: int
    cycles: Integers
    records: Integers
    is_complete: bool = False
    prefix: list[Integers] | None = field(default_factory=list)
    """The first records of a call that comes in parts; None once its promises are checked."""


type Event = tuple[int, int, Operation | Acquisition | KernelProgress]
"""A cycle, a core and what it did."""


class _CoreEvents:
    """Dates the operations of one core.

    An operation that publishes is dated at its start, and one that observes at its completion.
    """

    def __init__(self, runner: CoreRunner, tap: FlowTap) -> None:
        self._runner, self._tap, self._core = runner, tap, runner.core.id
        self._operations: deque[Operation] = deque()
        runner.core.event_log.operations = self._operations
        self._acquisition: Acquisition | None = None
        self.running_kernel: KernelProgress | None = None

    def collect(self, events: list[Event]) -> None:
        """Append the events that the chip has reached since the last call to ``events``."""
        operations, core = self._operations, self._core
        if not (operations or self._acquisition or self.running_kernel):
            return
        starts = self._runner.trace().starts
        completed_count = len(starts) - 1
        kernels = [self.running_kernel] if self.running_kernel else []
        while True:
            if self._acquisition:
                index = self._acquisition.operation.index
                if index >= completed_count:
                    break
                events.append((starts.item(index + 1), core, self._acquisition))
                self._acquisition = None
            if not operations or operations[0].index > completed_count:
                break
            operation = operations[0]
            if isinstance(operation, BusRead):
                if operation.index == completed_count or operation.value is None:
                    break
                events.append((starts.item(operation.index + 1), core, operation))
            elif isinstance(operation, KernelCall):
                start = starts.item(operation.index)
                kernels.append(KernelProgress(operation, start, _NO_RECORDS, _NO_RECORDS))
                events.append((start, core, kernels[-1]))
            else:
                events.append((starts.item(operation.index), core, operation))
                if isinstance(operation, BusWrite) and operation.address in _ACQUIRING_REGISTERS:
                    self._acquisition = Acquisition(operation)
            operations.popleft()
        if kernels:
            self._distribute_records(kernels, completed_count)

    def _distribute_records(self, kernels: list[KernelProgress], completed_count: int) -> None:
        """Give each of the consecutive ``kernels`` its part of the new flow records."""
        cycles, records = self._tap.drain()
        stops = cycles.searchsorted([kernel.start_cycle for kernel in kernels[1:]]).tolist()
        for kernel, start, stop in zip(kernels, [0, *stops], [*stops, len(cycles)], strict=True):
            if len(kernel.records):
                kernel.cycles = np.concatenate([kernel.cycles, cycles[start:stop]])
                kernel.records = np.concatenate([kernel.records, records[start:stop]])
            else:
                kernel.cycles, kernel.records = cycles[start:stop], records[start:stop]
            kernel.is_complete = kernel.call.index < completed_count
        self.running_kernel = None if kernels[-1].is_complete else kernels[-1]


class EventQueue:
    """The events of one run, in an order that is consistent with happens-before."""

    def __init__(self, runners: Sequence[CoreRunner], taps: Sequence[FlowTap]) -> None:
        self._cores = [_CoreEvents(*pair) for pair in zip(runners, taps, strict=False)]
        self._pending: list[Event] = []
        self._previous_cycle = -1

    def pop_events(self, now: int, *, is_final: bool) -> Iterator[Event]:
        """Yield the events up to cycle ``now``.

        Unless ``is_final``, the batch ends before any kernel that is still running and started
        since the last batch, so that short calls are checked whole. A longer call is yielded once
        per batch, with its new records.
        """
        events = self._pending
        for core in self._cores:
            core.collect(events)
        events.sort(key=itemgetter(0))
        stop_cycle = now + 1
        for core in self._cores:
            kernel = core.running_kernel
            if kernel and kernel.start_cycle > self._previous_cycle and not is_final:
                stop_cycle = min(stop_cycle, kernel.start_cycle)
        self._pending = [event for event in events if event[0] >= stop_cycle]
        self._previous_cycle = now
        for event in events[: len(events) - len(self._pending)]:
            yield event
            _, core_index, item = event
            if isinstance(item, KernelProgress) and not item.is_complete:
                item.cycles = item.records = _NO_RECORDS
                self._pending.append((now, core_index, item))


_NO_RECORDS = np.zeros(0, np.int64)
