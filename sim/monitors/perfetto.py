"""A chip's runs as a trace for Perfetto."""

import json
from collections.abc import Iterator
from typing import Any, override

from godsont.sim.engine.engine import Engine
from godsont.sim.monitors.timeline import TRACKS, Span, TimelineWriter
from godsont.sim.monitors.writer import Spool
from godsont.sim.runtime.report import RunReport
from godsont.sim.util.files import open_text_output

_CYCLES_PER_MICROSECOND = 1000

type _Event = dict[str, Any]


class PerfettoTrace(TimelineWriter):
    """Writes Chrome's JSON trace format, with a process for each core. A cycle is shown as 1 ns.

    Args:
        path: The ``.json`` file, which is written whenever a run ends and holds all runs so far.

    Raises:
        UsageError: ``path`` cannot be written.
    """

    suffix = ".json"

    @override
    def attach(self, engine: Engine) -> None:
        """Attach the timeline monitor to ``engine``, and create the spool."""
        super().attach(engine)
        self._spool, self._core_count = Spool(self.path), 0
        self._run_starts: list[int] = []

    @override
    def record_run(self, report: RunReport | None) -> None:
        """Spool each core's spans in the timeline of ``report`` as trace events."""
        timeline = self.build_timeline(report)
        self._core_count = max(self._core_count, timeline.report.cores)
        self._run_starts.append(self.start_cycle)
        for core in range(timeline.report.cores):
            spans = sorted(timeline.iter_spans(core), key=lambda span: (span.start, -span.stop))
            if events := [_make_event(core, span, self.start_cycle) for span in spans]:
                self._spool.append([",\n", _encode_events(events)])

    @override
    def write(self) -> None:
        """Write the track names, spooled events and markers to ``path`` as JSON."""
        with open_text_output(self.path) as file:
            file.write('{"displayTimeUnit":"ns","traceEvents":[\n')
            file.write(_encode_events(list(_iter_track_names(self._core_count))))
            self._spool.copy_to(file)
            for text, cycle in self._iter_markers():
                file.write(",\n" + _encode_events([_make_event(0, Span("log", text, 0, 0), cycle)]))
            file.write("\n]}\n")

    def _iter_markers(self) -> Iterator[tuple[str, int]]:
        """Yield the text and cycle of the messages that mark several runs, and an error."""
        if self.run_count > 1:
            for number, cycle in enumerate(self._run_starts, start=1):
                yield f"run {number}", cycle
        if self.error:
            yield f"stopped: {self.error}", self.start_cycle


def _encode_events(events: list[_Event]) -> str:
    """Return ``events`` as comma-separated JSON objects."""
    return json.dumps(events, separators=(",", ":"))[1:-1]


def _get_track_ids(core: int, track: str) -> _Event:
    """Return the process and thread ID of a track. Perfetto reserves 0 and needs unique tids."""
    return {"pid": core + 1, "tid": (core + 1 << 16) + TRACKS.index(track)}


def _iter_track_names(core_count: int) -> Iterator[_Event]:
    """Yield the metadata events that name each core and its tracks."""
    digit_count = len(str(core_count - 1))  # Perfetto sorts processes by name.
    for core in range(core_count):
        name = f"core {core:0{digit_count}}"
        yield {"ph": "M", "pid": core + 1, "name": "process_name", "args": {"name": name}}
        for track in TRACKS:
            ids = _get_track_ids(core, track)
            yield {"ph": "M", **ids, "name": "thread_name", "args": {"name": track}}


def _make_event(core: int, span: Span, start_cycle: int) -> _Event:
    """Return the trace event of ``span``, in a run that began at ``start_cycle``."""
    timestamp = (start_cycle + span.start) / _CYCLES_PER_MICROSECOND
    event = {**_get_track_ids(core, span.track), "name": span.name, "ts": timestamp}
    if span.track == "log":
        return event | {"ph": "i", "s": "t"}
    return event | {"ph": "X", "dur": (span.stop - span.start) / _CYCLES_PER_MICROSECOND}
