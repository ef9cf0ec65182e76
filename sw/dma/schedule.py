"""Interleaves one core's kernel calls and DTA transfers, and runs them.

A core can start a transfer only between two calls, and its DTA executes one at a time. Each
transfer therefore has a release index and a deadline index into the list of calls, and transfers
are issued earliest deadline first.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from godsont.hdl.registers import DtaStatus
from godsont.sw.driver.core import Core
from godsont.sw.driver.transfer import Transfer
from godsont.sw.lang import Kernel

NO_DEADLINE = 1 << 62
"""The deadline index of a transfer that no call depends on."""


class Call(NamedTuple):
    """A kernel call. ``region``, here and below, is the name under which reports count it."""

    region: str
    kernel: Kernel
    arguments: tuple[float, ...]


class Barrier(NamedTuple):
    """A barrier among ``participant_count`` cores."""

    region: str
    participant_count: int


@dataclass(slots=True)
class ScheduledTransfer:
    """Starts after ``release_index`` calls, and completes before call ``deadline_index``."""

    region: str
    transfer: Transfer
    release_index: int
    deadline_index: int = NO_DEADLINE
    slow: bool = False
    """The transfer may outlast one call, so it overlaps two unless a deadline forbids that."""


class Wait(NamedTuple):
    """A poll of the DTA until it is idle."""

    region: str


@dataclass(slots=True)
class StatusProbe:
    """One read of the DTA's status. :func:`run_steps` stores the result in ``busy``."""

    region: str
    busy: bool = True


type Step = Call | Barrier | ScheduledTransfer | Wait | StatusProbe


@dataclass(slots=True)
class SpmBuffer:
    """An SPM buffer that successive tasks reuse, with the hazards that its next user must obey."""

    address: int
    free_index: int = 0
    """The number of calls that must have ended before a load may overwrite the buffer."""
    stores: list[ScheduledTransfer] = field(default_factory=list)
    """The transfers that read the last task's results from the buffer."""


@dataclass
class TransferSchedule:
    """One core's calls, in order, and its transfers. Equal deadlines keep the order of addition."""

    calls: list[Call | Barrier] = field(default_factory=list)
    transfers: list[ScheduledTransfer] = field(default_factory=list)

    def acquire(self, buffer: SpmBuffer) -> None:
        """Make the pending stores from ``buffer`` complete before the next call."""
        self.flush(buffer.stores)
        buffer.stores = []

    def release(self, buffer: SpmBuffer) -> None:
        """Let loads overwrite ``buffer`` once the calls added so far have ended."""
        buffer.free_index = len(self.calls)

    def defer(self, buffer: SpmBuffer) -> None:
        """Delay the stores from ``buffer`` that have no deadline until after the calls so far."""
        for store in buffer.stores:
            if store.deadline_index == NO_DEADLINE:
                store.release_index = buffer.free_index = len(self.calls)

    def flush(self, transfers: Iterable[ScheduledTransfer]) -> None:
        """Make ``transfers`` complete before the next call."""
        for transfer in transfers:
            transfer.deadline_index = min(transfer.deadline_index, len(self.calls))

    def add_load(
        self, region: str, transfer: Transfer, release_index: int, *, slow: bool = False
    ) -> ScheduledTransfer:
        """Add and return a transfer that the next call depends on."""
        load = ScheduledTransfer(region, transfer, release_index, len(self.calls), slow)
        self.transfers.append(load)
        return load

    def add_store(self, region: str, transfer: Transfer, buffer: SpmBuffer) -> ScheduledTransfer:
        """Add and return a transfer out of ``buffer`` that depends on the last call."""
        store = ScheduledTransfer(region, transfer, len(self.calls))
        self.transfers.append(store)
        buffer.stores.append(store)
        return store

    def add_task(
        self,
        buffer: SpmBuffer,
        loads: Iterable[Transfer],
        calls: Iterable[Call],
        stores: Iterable[Transfer] = (),
    ) -> None:
        """Add ``loads`` into ``buffer``, then ``calls`` on it, then ``stores`` from it."""
        self.acquire(buffer)
        for load in loads:
            self.add_load("get", load, buffer.free_index)
        self.calls += calls
        for store in stores:
            self.add_store("put", store, buffer)
        self.release(buffer)

    def add_barrier(self, barrier: Barrier) -> None:
        """Add ``barrier``, after all transfers added so far have completed."""
        self.flush(self.transfers)
        self.calls.append(barrier)

    def iter_steps(self, *, overlap: bool, adaptive: bool = False) -> Iterator[Step]:
        """Yield the calls, with the transfer starts and waits between them.

        Args:
            overlap: Run transfers during calls. If false, the core waits for each transfer.
            adaptive: Probe the DTA between calls, and wait for it only at a deadline. This suits
                transfers of unpredictable duration, such as those from DRAM. The iterator must
                then be consumed by :func:`run_steps`.
        """
        released = defaultdict(list)
        for order, transfer in enumerate(self.transfers):
            released[transfer.release_index].append((transfer.deadline_index, order))
        ready: list[tuple[int, int]] = []
        running: ScheduledTransfer | None = None
        for index, call in enumerate([*self.calls, None]):
            for entry in released.pop(index, ()):
                heappush(ready, entry)
            deadline = index if call else NO_DEADLINE
            while ready and ready[0][0] <= deadline:
                if running:
                    yield Wait(running.region)
                yield (running := self.transfers[heappop(ready)[1]])
                start_index = index
            if running and running.deadline_index <= deadline:
                yield Wait(running.region)
                running = None
            if overlap and ready and running and adaptive:
                yield (probe := StatusProbe(running.region))
                running = running if probe.busy else None
            elif overlap and ready and running:
                is_recent = running.slow and start_index == index - 1
                if not (is_recent and _has_slack(ready, index)):
                    yield Wait(running.region)
                    running = None
            if overlap and ready and not running:
                yield (running := self.transfers[heappop(ready)[1]])
                start_index = index
            if call:
                yield call


def _has_slack(ready: list[tuple[int, int]], index: int) -> bool:
    """Return whether each ready transfer can still overlap a call if none starts at ``index``."""
    return all(deadline > index + n for n, (deadline, _) in enumerate(sorted(ready), 1))


async def run_steps(
    core: Core, steps: Iterable[Step], barrier: Callable[[], Awaitable[None]] | None = None
) -> None:
    """Execute ``steps`` on ``core``. ``barrier``, if given, replaces the hardware barrier."""
    for region, region_steps in groupby(steps, attrgetter("region")):
        with core.region(region):
            for step in region_steps:
                if isinstance(step, Call):
                    await core.call(step.kernel, *step.arguments)
                elif isinstance(step, ScheduledTransfer):
                    start = core.dta_put if step.transfer.put else core.dta_get
                    await start(*step.transfer[:7])
                elif isinstance(step, Wait):
                    await core.dta_wait()
                elif isinstance(step, StatusProbe):
                    step.busy = DtaStatus.BUSY in await core.dta_status()
                elif barrier:
                    await barrier()
                else:
                    await core.barrier(step.participant_count)
