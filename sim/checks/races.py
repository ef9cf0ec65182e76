"""The monitor that runs the checks."""

from collections.abc import Sequence
from typing import Any, override

from numpy.typing import NDArray

from godsont.sim.checks.address_space import AddressSpace
from godsont.sim.checks.contents import ContentTracker
from godsont.sim.checks.errors import BufferMisuseError, RaceError
from godsont.sim.checks.event_queue import EventQueue
from godsont.sim.checks.run_checker import RunChecker
from godsont.sim.checks.shadow import ShadowMemory
from godsont.sim.engine.engine import Engine
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.flow_trace import CORE_CYCLES_PER_DRAIN, FlowTap
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport
from godsont.sw.driver.buffers import Buffer


class RaceMonitor(Monitor):
    """Stops a run at a race, a buffer overrun, a false kernel promise or a load of 64-bit data.

    Races are found by happens-before, so also where the timing hid them. Accesses are checked in
    batches, so the run continues for a while after the cycle that an error names.

    Args:
        check_uninitialized: Also reject a read of scratchpad that nothing has written.
    """

    def __init__(self, *, check_uninitialized: bool = True) -> None:
        self._check_uninitialized = check_uninitialized

    @override
    def attach(self, engine: Engine) -> None:
        """Tap every core of ``engine``, and create the shadow memory and the content tracker."""
        config = engine.netlist.config
        self._engine, self._space = engine, AddressSpace(config)
        self._taps = [FlowTap(engine, core) for core in range(config.cores)]
        self._shadow = ShadowMemory(self._space.word_count)
        self._contents = ContentTracker(self._space, check_uninitialized=self._check_uninitialized)

    @override
    def attach_buffers(self, buffers: Sequence[Buffer]) -> None:
        """Register ``buffers`` as the live allocations of global memory."""
        self._space.buffers[-1] = buffers

    @override
    def record_host_write(self, address: int, array: NDArray[Any]) -> None:
        """Tell the content tracker that the host wrote ``array`` at ``address``."""
        self._contents.record_host_write(address, array)

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Create the event queue and the checker for a run of ``runners``."""
        self._running = list(runners)
        self._events = EventQueue(runners, self._taps)
        self._checker = RunChecker(self._space, self._shadow, self._contents, len(runners))
        self._batch_cycles = self._next_check = CORE_CYCLES_PER_DRAIN // len(runners)
        self._has_failed = False

    @override
    def observe(self, now: int) -> int:
        """Check a batch of events if one is due at ``now``; return the next check's cycle."""
        while self._running and self._running[-1].finished:
            self._running.pop()
        if not self._running or now >= self._next_check:
            self._next_check = now + self._batch_cycles
            self._check_batch(now, is_final=not self._running)
        return self._next_check

    @override
    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Append any earlier race or buffer misuse to ``error``, and release the runners."""
        try:
            if isinstance(error, Exception) and self._running and not self._has_failed:
                self._check_batch(self._engine.now, is_final=True)
        except (RaceError, BufferMisuseError) as cause:
            assert error is not None
            error.args = (f"{error}\n  before that, {cause}",)
        finally:
            # The runners refer to the chip, which a reference cycle would keep in memory.
            self._running, self._events = [], EventQueue((), ())

    def _check_batch(self, now: int, *, is_final: bool) -> None:
        """Check the events up to cycle ``now``, and raise the first error."""
        self._has_failed = True
        earlier_error = self._checker.uninitialized_read
        for event in self._events.pop_events(now, is_final=is_final):
            self._checker.check_event(event)
        if is_final:
            self._checker.check_deferred_errors()
        if earlier_error:  # A whole batch has passed, and no race has explained it.
            raise earlier_error
        self._has_failed = False
