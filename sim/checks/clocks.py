"""Vector clocks, and the happens-before edges of barriers, locks, flushes and DTA waits."""

from dataclasses import dataclass, field

import numpy as np

from godsont.sim.checks.access import Access, Clock
from godsont.sim.checks.errors import RaceError
from godsont.sw.driver.call_site import format_call_site
from godsont.sw.driver.operations import BusWrite


class CoreClock:
    """What one core knows to have completed.

    The core, its DTA and its D-cache are three agents. Their epochs count bus accesses, transfers
    and flushes. The core's own epoch enters a clock only when the core releases it.
    """

    def __init__(self, core: int, core_count: int) -> None:
        self.core, self.dta_agent, self.cache_agent = core, core_count + core, 2 * core_count + core
        self.clock: Clock = np.zeros(3 * core_count + 1, np.int64)  # The barrier is the last agent.
        self.locks: tuple[int, ...] = ()
        self.transfer_count = 0
        self.cache_epoch = 1
        self.is_cache_dirty = False
        self.line_fills: dict[int, Clock] = {}
        """For each line that the D-cache may hold, the core's clock when it first fetched it."""
        self.invalidation_clock = self.clock
        """The core's clock when its D-cache was last emptied."""

    @property
    def has_pending_transfers(self) -> bool:
        """Whether the core has started a transfer that it has not waited for."""
        return bool(self.clock.item(self.dta_agent) < self.transfer_count)

    def advance(self, agent: int, epoch: int) -> None:
        """Learn that ``agent`` has completed ``epoch``."""
        if self.clock.item(agent) < epoch:
            self.clock = self.clock.copy()
            self.clock[agent] = epoch

    def acquire(self, clock: Clock) -> None:
        """Learn all that ``clock`` knows."""
        self.clock = np.maximum(self.clock, clock)

    def acquire_write(self, write: Access) -> bool:
        """Learn all that preceded the start of ``write``; return whether any of it is new."""
        epoch = write.operation.index + 1
        if write.core == self.core or self.clock.item(write.core) >= epoch:
            return False
        self.acquire(write.clock)
        self.clock[write.core] = epoch
        return True

    def release(self, operation: BusWrite) -> Clock:
        """Write the D-cache back, and return the clock that ``operation`` publishes."""
        self.write_back_cache()
        clock = self.clock.copy()
        clock[self.core] = operation.index + 1
        return clock

    def write_back_cache(self) -> None:
        """Complete the kernels' cached stores."""
        if self.is_cache_dirty:
            self.advance(self.cache_agent, self.cache_epoch)
            self.cache_epoch += 1
            self.is_cache_dirty = False

    def invalidate_cache(self) -> None:
        """Forget the lines that the D-cache holds."""
        self.line_fills.clear()
        self.invalidation_clock = self.clock


@dataclass(slots=True)
class _Arrival:
    """A core's arrival at a barrier, with its cycle and its bus write."""

    core: int
    cycle: int
    operation: BusWrite

    def __str__(self) -> str:
        site = self.operation.site
        location = f" at {format_call_site(site)}" if site else ""
        call = f"barrier({self.operation.value}){location}"
        return f"core {self.core}, cycle {self.cycle}: the program entered {call}"


@dataclass(slots=True)
class BarrierPhase:
    """One use of the barrier, by ``size`` cores."""

    size: int
    clock: Clock
    arrivals: list[_Arrival] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        """Whether every participant has arrived."""
        return len(self.arrivals) == self.size


class BarrierClock:
    """Groups arrivals into phases, and requires that no other timing could group them otherwise."""

    def __init__(self) -> None:
        self._phase: BarrierPhase | None = None
        self._completed_phase: BarrierPhase | None = None
        self._completed_count = 0
        self._phases_by_core: dict[int, BarrierPhase] = {}

    def record_arrival(self, core: CoreClock, operation: BusWrite, cycle: int) -> BarrierPhase:
        """Add ``core`` to the current phase, and return that phase.

        Raises:
            RaceError: Nothing orders the arrival after the previous phase, or its count differs.
        """
        arrival, clock = _Arrival(core.core, cycle, operation), core.release(operation)
        phase = self._phase
        conflicting_phase = None
        if phase and not phase.is_complete and phase.size != operation.value:
            conflicting_phase = phase
        elif clock.item(-1) < self._completed_count:
            conflicting_phase = self._completed_phase
        if conflicting_phase:
            raise RaceError(
                f"{arrival}, which races with another group's use of the same barrier\n"
                f"  other    {conflicting_phase.arrivals[0]}\n"
                "  missing  a barrier of all these cores, or a flag, between the two groups"
            )
        if operation.value == 1:  # Barriers of one core cannot release each other.
            phase = BarrierPhase(1, clock, [arrival])
        else:
            if phase is None or phase.is_complete:
                phase = self._phase = BarrierPhase(operation.value, clock)
            phase.clock = np.maximum(phase.clock, clock)
            phase.arrivals.append(arrival)
            if phase.is_complete:
                self._completed_phase = phase
                self._completed_count += 1
                phase.clock[-1] = self._completed_count
        self._phases_by_core[core.core] = phase
        return phase

    def record_departure(self, core: CoreClock) -> None:
        """Order ``core`` after every arrival of its phase."""
        core.clock = self._phases_by_core.pop(core.core).clock
