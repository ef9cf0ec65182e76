"""Track the start and end cycles of each of a core's DTA transfers."""

from collections import deque
from typing import NamedTuple

from godsont.hdl.netlist import Port
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.engine.probes import LinkMonitor
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sw.driver.transfer import Transfer


class TransferSpan(NamedTuple):
    """The cycles for which the DTA holds ``transfer``. ``end`` is ``MAX_CYCLES`` while it runs."""

    start: int
    end: int
    transfer: Transfer


class TransferTracker:
    """Pairs the transfers in one core's event log with its DTA's ``done`` pulses."""

    def __init__(self, engine: Engine, core: int) -> None:
        self._tap = LinkMonitor(engine, Port(f"hub{core}", "dta_done"))
        self._queue_depth = engine.netlist.config.dta_queue_depth

    def start(self, runner: CoreRunner) -> None:
        """Discard the previous run's state, and track the transfers of ``runner``."""
        self._tap.drain()
        self._runner, self._started_count = runner, 0
        self._in_flight: list[TransferSpan] = []

    def collect_spans(self) -> list[TransferSpan]:
        """Return the transfers that were in flight at any time since the last call, in order."""
        ends = deque(self._tap.drain()[0].tolist())

        def match_next_end(start: int, transfer: Transfer) -> TransferSpan:
            """Return the span of ``transfer`` from ``start`` to the next end, or ``MAX_CYCLES``."""
            return TransferSpan(start, ends.popleft() if ends else MAX_CYCLES, transfer)

        spans = [match_next_end(span.start, span.transfer) for span in self._in_flight]
        for start, transfer in self._collect_starts():
            # The DTA drops an empty transfer, and one that finds its queue full.
            is_full = len(spans) >= self._queue_depth and spans[-self._queue_depth].end >= start
            if transfer.nbytes and not is_full:
                spans.append(match_next_end(start, transfer))
        self._in_flight = [span for span in spans if span.end == MAX_CYCLES]
        return spans

    def _collect_starts(self) -> list[tuple[int, Transfer]]:
        """Return the start cycle and descriptor of each transfer started since the last call."""
        posted = self._runner.core.event_log.transfers[self._started_count :]
        if not posted:
            return []
        starts = self._runner.trace().starts
        started = [
            (int(starts[index]), transfer) for index, transfer in posted if index + 1 < len(starts)
        ]
        self._started_count += len(started)
        return started
