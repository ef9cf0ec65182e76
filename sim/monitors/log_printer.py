"""Show ``core.log`` and ``kernel_print`` messages while a run goes on."""

import time
from collections.abc import Sequence
from typing import override

from godsont.sim.engine.engine import MAX_CYCLES
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport

_SECONDS_BETWEEN_PRINTS = 1.0


class LogPrinter(Monitor):
    """Prints in time order, and only the messages that the chip has reached."""

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Reset the counts of printed messages for ``runners``, and schedule the first print."""
        self._runners, self._printed_counts = runners, [0] * len(runners)
        self._printed_kernel_counts = [0] * len(runners)
        self._next_print_time = time.monotonic() + _SECONDS_BETWEEN_PRINTS

    @override
    def observe(self, now: int) -> int:
        """Print the messages before cycle ``now`` if a print is due; return ``MAX_CYCLES``."""
        if time.monotonic() >= self._next_print_time:
            self._print_messages(before_cycle=now)
            self._next_print_time = time.monotonic() + _SECONDS_BETWEEN_PRINTS
        return MAX_CYCLES

    @override
    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Print all remaining messages."""
        self._print_messages(before_cycle=MAX_CYCLES)

    def _print_messages(self, before_cycle: int) -> None:
        """Print the messages logged before ``before_cycle`` that have not been printed yet."""
        messages = []
        for core, runner in enumerate(self._runners):
            if pending := runner.core.event_log.logs[self._printed_counts[core] :]:
                starts = runner.trace().starts
                access_count = int(starts.searchsorted(before_cycle))
                for access, text in pending:
                    if access < access_count:
                        messages.append((int(starts[access]), core, text))
                        self._printed_counts[core] += 1
            kernel_logs = runner.core.event_log.kernel_logs
            unprinted = kernel_logs[self._printed_kernel_counts[core] :]
            messages += [(cycle, core, text) for cycle, text in unprinted]
            self._printed_kernel_counts[core] = len(kernel_logs)
        for cycle, core, text in sorted(messages, key=lambda message: message[:2]):
            print(f"[cycle {cycle:,}, core {core}] {text}", flush=True)
