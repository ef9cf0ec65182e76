"""Detect a run that makes no progress, and describe what each core waits for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil

from godsont.errors import StuckError
from godsont.hdl import registers
from godsont.sim.engine.engine import Engine
from godsont.sim.runtime.core_runner import CoreRunner

TIMEOUT_CYCLES = 20_000
_MAX_LISTED_QUEUES = 12
_PROGRESS_COUNTERS = (
    ("core", "bundles"),
    ("hub", "dta_replies"),
    ("dcache", "write_backs"),
)


class Watchdog:
    """Raises ``StuckError`` after a timeout without progress.

    Progress is an issued bundle, a transferred packet, a completed write or poll, or a read that
    returns a new value. Repeated reads count only with ``reads_are_progress``, which suits a
    caller that has set its own cycle limit.
    """

    def __init__(
        self, engine: Engine, runners: Sequence[CoreRunner], *, reads_are_progress: bool
    ) -> None:
        self._engine, self._runners, self._reads_are_progress = engine, runners, reads_are_progress
        self._progress = self._read_count = 0
        self._timeout_cycles = TIMEOUT_CYCLES * ceil(engine.netlist.config.packet_time)
        self.next_check = self._timeout_cycles

    def check(self) -> None:
        """Raise ``StuckError`` if nothing progressed. Call this at cycle ``next_check``."""
        progress = sum(runner.effect_count for runner in self._runners) + sum(
            self._engine.peek(f"{block}{runner.core.id}", f"counters_{counter}")
            for runner in self._runners
            for block, counter in _PROGRESS_COUNTERS
        )
        reads = sum(len(runner.values_read) for runner in self._runners)
        if progress != self._progress or (reads and self._reads_are_progress):
            reads = 0
            for runner in self._runners:
                runner.values_read.clear()
        elif reads == self._read_count and not any(map(_is_polling_cycle_counter, self._runners)):
            reason = f"nothing but polling for {self._timeout_cycles:,} cycles"
            if reads:
                reason += "; if a loop of reads will end by itself, set `max_cycles`"
            raise self.create_error(reason)
        self._progress, self._read_count = progress, reads
        self.next_check = self._engine.now + self._timeout_cycles

    def create_error(self, reason: str) -> StuckError:
        """Return an error with ``reason``, what each core waits for, and the full queues."""
        groups = defaultdict(list)
        for runner in self._runners:
            groups[_describe_activity(runner)].append(runner.core.id)
        lines = [f"the run stopped at cycle {self._engine.now:,}: {reason}"]
        lines += [f"  {_format_cores(cores)}: {activity}" for activity, cores in groups.items()]
        queues = self._engine.find_full_queues()
        names = ", ".join(queues[:_MAX_LISTED_QUEUES])
        if len(queues) > _MAX_LISTED_QUEUES:
            names += f" and {len(queues) - _MAX_LISTED_QUEUES} more"
        lines.append(f"  full queues: {names or 'none'}")
        return StuckError("\n".join(lines))


def _is_polling_cycle_counter(runner: CoreRunner) -> bool:
    """Return whether the core polls ``CYCLE`` for a value that it will eventually hold."""
    if runner.finished:
        return False
    address, _, _, mask, value = runner.pending_access
    return address == registers.CYCLE and value & ~mask == 0


def _describe_activity(runner: CoreRunner) -> str:
    """Return a description of the core's access in flight."""
    if runner.finished:
        return "finished"
    address, data, is_write, mask, value = runner.pending_access
    descriptions = {
        registers.BARRIER: f"waiting at a barrier for {data} cores",
        registers.LOCK_ACQUIRE: f"waiting for lock {data}",
        registers.KERNEL_RUN: f"running kernel {runner.kernel_name}",
        registers.DTA_STATUS: "waiting for the DTA",
    }
    if address in descriptions:
        return descriptions[address]
    if mask or value:
        return f"polling {address:#x} until its bits {mask:#x} equal {value:#x}"
    return f"{'writing' if is_write else 'reading'} {address:#x}"


def _format_cores(cores: Iterable[int]) -> str:
    """Return ascending core indices as ranges, such as ``cores 0-1, 3``."""
    ranges: list[list[int]] = []
    for core in cores:
        if ranges and ranges[-1][-1] == core - 1:
            ranges[-1].append(core)
        else:
            ranges.append([core])
    text = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ranges)
    return f"core {text}" if text.isdecimal() else f"cores {text}"
