"""What each core did and when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from godsont.hdl import registers
from godsont.sim.engine.engine import Engine
from godsont.sim.monitors.writer import RunWriter
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import ACTIVITIES, CoreTrace, RunReport
from godsont.sim.runtime.transfer_tracker import TransferSpan, TransferTracker

TRACKS = ("regions", "compute", "DTA", "barrier", "bus", "log")
"""``bus`` holds the rest of the program's accesses: registers, and polling the DTA."""

_TRACK_BY_ACTIVITY = {"compute": "compute", "barrier": "barrier"}
_SPAN_NAME_BY_REGISTER = {
    registers.KERNEL_RUN: "kernel",
    registers.DTA_STATUS: "waiting for the DTA",
    registers.BARRIER: "barrier",
    registers.LOCK_ACQUIRE: "lock",
    registers.LOCK_RELEASE: "unlock",
}


class Span(NamedTuple):
    """The cycles from ``start`` up to ``stop`` on one of ``TRACKS``."""

    track: str
    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class Timeline:
    """One run. Whatever was in progress when it failed lasts until the last cycle."""

    report: RunReport
    transfers: list[list[TransferSpan]]
    """Each core's DTA transfers."""

    def iter_region_spans(self, core: int) -> Iterator[Span]:
        """Yield the regions of ``core``, each before those that it contains."""
        trace = self.report.traces[core]
        for first, last, name in reversed(trace.event_log.regions):  # Outer regions close last.
            yield Span("regions", name, int(trace.starts[first]), int(trace.starts[last]))

    def iter_spans(self, core: int) -> Iterator[Span]:
        """Yield the spans of ``core`` on all tracks."""
        trace = self.report.traces[core]
        yield from self.iter_region_spans(core)
        yield from _iter_activity_spans(trace)
        stop = 0
        for start, done_cycle, transfer in self.transfers[core]:
            name = f"{'put' if transfer.put else 'get'} {transfer.nbytes:,} B"
            start = max(start, stop)  # A queued transfer starts when its predecessor ends.
            stop = min(done_cycle + 1, self.report.cycles)
            yield Span("DTA", name, start, stop)
        for cycle, text in trace.logs:
            yield Span("log", text, cycle, cycle)


def _iter_activity_spans(trace: CoreTrace) -> Iterator[Span]:
    """Yield a span for each kernel, barrier or lock call, and for each series of other accesses."""
    activities, kernel_names = trace.activities, dict(trace.event_log.calls)
    is_call = np.isin(activities, [ACTIVITIES.index(name) for name in _TRACK_BY_ACTIVITY])
    first_accesses = np.flatnonzero(is_call | (np.diff(activities, prepend=-1) != 0))
    edges = [*trace.starts[first_accesses].tolist(), trace.end]
    for index, access in enumerate(first_accesses.tolist()):
        default_name = _SPAN_NAME_BY_REGISTER.get(int(trace.addresses[access]), "register access")
        track = _TRACK_BY_ACTIVITY.get(ACTIVITIES[activities[access]], "bus")
        yield Span(track, kernel_names.get(access, default_name), edges[index], edges[index + 1])


class TimelineMonitor(Monitor):
    """Keeps the ``timeline`` of the latest run, whether that succeeded or failed."""

    timeline: Timeline

    @override
    def attach(self, engine: Engine) -> None:
        """Create a transfer tracker for every core of ``engine``."""
        self._engine = engine
        self._trackers = [
            TransferTracker(engine, core) for core in range(engine.netlist.config.cores)
        ]

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Start tracking the transfers of each of ``runners``."""
        self._runners = runners
        for tracker, runner in zip(self._trackers, runners, strict=False):
            tracker.start(runner)

    @override
    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Build ``timeline`` from ``report`` or a partial report, unless interrupted."""
        if not isinstance(error, KeyboardInterrupt):
            transfers = [
                tracker.collect_spans() for tracker in self._trackers[: len(self._runners)]
            ]
            self.timeline = Timeline(report or self._build_partial_report(), transfers)

    def _build_partial_report(self) -> RunReport:
        """Return the report of a failed run, up to the cycle at which it stopped."""
        engine = self._engine
        traces = [_truncate_trace(runner, engine.now) for runner in self._runners]
        results = [runner.result for runner in self._runners]
        return RunReport.from_engine(engine, results, traces, engine.seconds)


def _truncate_trace(runner: CoreRunner, now: int) -> CoreTrace:
    """Return the trace with the pending access ended at ``now``, and the queued ones dropped."""
    trace = runner.trace()
    addresses, starts = trace.addresses, trace.starts
    if not runner.finished and trace.end < now:
        addresses = np.append(addresses, runner.pending_access[0])
        starts = np.append(starts, now)
    return CoreTrace(
        addresses, starts, trace.event_log.truncate(len(trace.addresses), len(addresses))
    )


class TimelineWriter(RunWriter):
    """A ``RunWriter`` whose file is made from the timeline of each run."""

    @override
    def attach(self, engine: Engine) -> None:
        """Create a ``TimelineMonitor`` and attach it to ``engine``."""
        super().attach(engine)
        self._monitor = TimelineMonitor()
        self._monitor.attach(engine)

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Start the timeline monitor on ``runners``."""
        self._monitor.start(runners)

    def build_timeline(self, report: RunReport | None) -> Timeline:
        """Return the timeline of the run that has ended; ``report`` is None if it failed."""
        self._monitor.finish(report, self.error)
        return self._monitor.timeline
