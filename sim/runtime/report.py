"""What a run measured."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from godsont.hdl import registers
from godsont.hdl.noc.endpoint import get_latency_counter_names
from godsont.sim.engine.engine import Engine
from godsont.sim.runtime.statistics import ACTIVITY_LABELS, MESSAGES, RunStatistics
from godsont.sw.driver.event_log import EventLog

ACTIVITIES = ("compute", "dta_wait", "barrier", "register_access")
"""What a core's bus access is spent on. Locks count as ``barrier``."""

_ACTIVITY_BY_REGISTER = {
    registers.KERNEL_RUN: "compute",
    registers.DTA_STATUS: "dta_wait",
    registers.BARRIER: "barrier",
    registers.LOCK_ACQUIRE: "barrier",
    registers.LOCK_RELEASE: "barrier",
}


@dataclass(frozen=True)
class CoreTrace:
    """Access ``n`` of a core went to ``addresses[n]``, from ``starts[n]`` to ``starts[n + 1]``."""

    addresses: NDArray[np.int64]
    starts: NDArray[np.int64]
    event_log: EventLog

    @property
    def end(self) -> int:
        """The cycle at which the last access completed."""
        return int(self.starts[-1])

    @property
    def activities(self) -> NDArray[np.int64]:
        """Each access's index in ``ACTIVITIES``."""
        result = np.full(len(self.addresses), ACTIVITIES.index("register_access"))
        for address, activity in _ACTIVITY_BY_REGISTER.items():
            result[self.addresses == address] = ACTIVITIES.index(activity)
        return result

    @property
    def breakdown(self) -> dict[str, int]:
        """The cycles spent in each of ``ACTIVITIES``."""
        totals = np.bincount(self.activities, np.diff(self.starts), len(ACTIVITIES))
        return dict(zip(ACTIVITIES, map(int, totals), strict=True))

    @property
    def logs(self) -> list[tuple[int, str]]:
        """The cycle and text of each ``core.log`` and ``kernel_print``, in time order."""
        entries = [(int(self.starts[access]), text) for access, text in self.event_log.logs]
        return sorted(entries + self.event_log.kernel_logs, key=itemgetter(0))


@dataclass(frozen=True, repr=False)
class RunReport(RunStatistics):
    """The outcome of one ``Chip.run``."""

    results: list[Any]
    """What each core's program returned."""
    traces: list[CoreTrace]

    @classmethod
    def from_engine(
        cls, engine: Engine, results: list[Any], traces: list[CoreTrace], wall_seconds: float
    ) -> RunReport:
        """Return the report of a run that ends at the engine's current cycle."""
        return cls(
            config=engine.netlist.config,
            cycles=engine.now,
            cores=len(traces),
            counters={block: engine.read_counters(block) for block in engine.netlist.blocks},
            wall_seconds=wall_seconds,
            engine_seconds=engine.seconds,
            results=results,
            traces=traces,
        )

    @property
    @override
    def breakdown(self) -> dict[str, float]:
        """The cycles spent in each activity, averaged over the active cores."""
        totals = Counter(dict.fromkeys(ACTIVITY_LABELS, 0))
        for trace in self._active_traces:
            totals.update({**trace.breakdown, "finished": self.cycles - trace.end})
        totals["dcache_stall"] = self.total("dcache_stall_cycles")
        totals["compute"] -= totals["dcache_stall"]
        return self._average_over_active_cores(totals)

    @property
    @override
    def regions(self) -> dict[str, float]:
        """The cycles spent in each named region, averaged over the active cores."""
        totals: Counter[str] = Counter()
        for trace in self._active_traces:
            for first, last, name in trace.event_log.regions:
                totals[name] += int(trace.starts[last] - trace.starts[first])
        return self._average_over_active_cores(totals)

    @property
    @override
    def kernel_cycles(self) -> dict[str, float]:
        """The cycles spent in calls of each kernel, averaged over the active cores."""
        totals: Counter[str] = Counter()
        for trace in self._active_traces:
            for access, name in trace.event_log.calls:
                totals[name] += int(trace.starts[access + 1] - trace.starts[access])
        return self._average_over_active_cores(totals)

    @property
    @override
    def active_core_cycles(self) -> int:
        """The run's cycles multiplied by the number of active cores."""
        return self.cycles * len(self._active_traces)

    @property
    @override
    def python_words(self) -> int:
        """The words that the Python programs accessed directly, summed over the cores."""
        return sum(trace.event_log.python_word_count for trace in self.traces)

    @property
    def logs(self) -> list[tuple[int, int, str]]:
        """The cycle, core and text of each ``core.log`` and ``kernel_print``, in time order."""
        entries = [
            (cycle, core, text)
            for core, trace in enumerate(self.traces)
            for cycle, text in trace.logs
        ]
        return sorted(entries, key=lambda entry: entry[:2])

    @property
    def _active_traces(self) -> list[CoreTrace]:
        """The traces of the cores that made at least one bus access."""
        return [trace for trace in self.traces if trace.end]

    def _average_over_active_cores(self, totals: Counter[str]) -> dict[str, float]:
        """Return each of ``totals`` divided by the number of active cores."""
        return {name: total / max(len(self._active_traces), 1) for name, total in totals.items()}


@dataclass(frozen=True, repr=False)
class CombinedReport(RunStatistics):
    """Several runs of one chip, back to back. ``cores`` is the largest count that a run used."""

    runs: Sequence[RunReport]

    @classmethod
    def from_runs(cls, runs: Sequence[RunReport]) -> CombinedReport:
        """Return the sum of ``runs``, of which there is at least one."""
        return cls(
            config=runs[0].config,
            cycles=sum(run.cycles for run in runs),
            cores=max(run.cores for run in runs),
            counters=_combine_counters(runs),
            wall_seconds=sum(run.wall_seconds for run in runs),
            engine_seconds=sum(run.engine_seconds for run in runs),
            runs=tuple(runs),
        )

    @property
    @override
    def breakdown(self) -> dict[str, float]:
        """The mean cycles per active core in each activity, summed over ``runs``."""
        return _sum_by_key(run.breakdown for run in self.runs)

    @property
    @override
    def regions(self) -> dict[str, float]:
        """The mean cycles per active core in each named region, summed over ``runs``."""
        return _sum_by_key(run.regions for run in self.runs)

    @property
    @override
    def kernel_cycles(self) -> dict[str, float]:
        """The mean cycles per active core in each kernel, summed over ``runs``."""
        return _sum_by_key(run.kernel_cycles for run in self.runs)

    @property
    @override
    def active_core_cycles(self) -> int:
        """The sum of ``active_core_cycles`` over ``runs``."""
        return sum(run.active_core_cycles for run in self.runs)

    @property
    @override
    def python_words(self) -> int:
        """The sum of ``python_words`` over ``runs``."""
        return sum(run.python_words for run in self.runs)


def _combine_counters(runs: Sequence[RunReport]) -> dict[str, dict[str, int]]:
    """Return each block's counters summed over ``runs``; a longest latency is their maximum."""
    maximum_names = {get_latency_counter_names(message)[-1] for message in MESSAGES}
    combined: dict[str, dict[str, int]] = {}
    for block, counters in runs[0].counters.items():
        combined[block] = {}
        for name in counters:
            values = [run.counters[block][name] for run in runs]
            combined[block][name] = max(values) if name in maximum_names else sum(values)
    return combined


def _sum_by_key(mappings: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Return the sum of the values that each key has in ``mappings``."""
    totals: dict[str, float] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            totals[key] = totals.get(key, 0) + value
    return totals
