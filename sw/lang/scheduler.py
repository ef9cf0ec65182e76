"""List scheduling and modulo scheduling of one basic block, for any :class:`Machine`.

Both fill one cycle after another with the ready instructions of highest priority. A modulo
schedule uses a reservation table that wraps around after one initiation interval.
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from godsont.integers import ceil_div
from godsont.sw.lang.dependences import DependenceGraph, compute_resource_bounds
from godsont.sw.lang.machine import Instruction, Machine, Register, RegisterFile
from godsont.sw.lang.pressure import RegisterPressure

MAX_RETRIES = 6
MAX_PRESSURE_REJECTIONS = 12
"""Once register pressure has rejected this many ready instructions, only the oldest is tried."""
ASSUMED_LOOP_CYCLES = 1000
"""To compare its schedules, a loop with a run-time trip count is assumed to run this long."""


@dataclass
class Schedule:
    """The issue cycle and the unit of each instruction of a block."""

    issue_cycles: list[int]
    units: list[str]
    length: int
    """The cycles until every result of an iteration has been written back."""
    initiation_interval: int
    """The cycles from one iteration to the next. The closing branch is in the last of them."""
    branch_unit: str | None = None

    @property
    def stage_count(self) -> int:
        """The number of iterations that are in flight at once."""
        return ceil_div(self.length, self.initiation_interval)

    def count_cycles(self, trip_count: int) -> int:
        """Return the cycles that ``trip_count`` iterations take."""
        return (trip_count - 1) * self.initiation_interval + self.length


class _ReservationTable:
    """The reserved units and issue slots of each cycle, modulo ``initiation_interval`` if given."""

    def __init__(self, machine: Machine, initiation_interval: int | None) -> None:
        self._machine = machine
        self._row_count = initiation_interval or 1 << 29
        self._reserved: defaultdict[int, set[str]] = defaultdict(set)
        self._issue_counts: defaultdict[int, int] = defaultdict(int)

    def count_free_slots(self, cycle: int) -> int:
        """Return how many more instructions may issue in ``cycle``."""
        return self._machine.issue_width - self._issue_counts[cycle % self._row_count]

    def find_free_unit(self, name: str, cycle: int) -> str | None:
        """Return the first unit that can start the operation ``name`` in ``cycle``, or None."""
        reserved = self._reserved[cycle % self._row_count]
        for later_cycle in range(cycle + 1, cycle + self._machine.occupancy.get(name, 1)):
            reserved = reserved | self._reserved[later_cycle % self._row_count]
        for unit in self._machine.units_by_operation[name]:
            if unit not in reserved:
                return unit
        return None

    def reserve(self, name: str, cycle: int, unit: str) -> None:
        """Reserve an issue slot and ``unit`` for the operation ``name``, starting in ``cycle``."""
        self._issue_counts[cycle % self._row_count] += 1
        for busy_cycle in range(cycle, cycle + self._machine.occupancy.get(name, 1)):
            self._reserved[busy_cycle % self._row_count].add(unit)


class Scheduler:
    """Schedules ``graph``, closed by ``branch`` if given, leaving ``margin`` registers free."""

    def __init__(
        self,
        graph: DependenceGraph,
        machine: Machine,
        branch: Instruction | None,
        live_out: Collection[Register],
        margin: int,
    ) -> None:
        self._graph, self._machine, self._branch = graph, machine, branch
        self._live_out, self._margin = live_out, margin
        self._names = [instruction.name for instruction in graph.instructions]
        self._eligible_units = [machine.units_by_operation[name] for name in self._names]
        branch_names = [branch.name] if branch else []
        self.bounds = compute_resource_bounds(self._names + branch_names, machine)
        self.is_register_limited = False
        self._resource_bound = max(self.bounds.values())
        self._predecessor_counts = [0] * len(self._names)
        for successors in graph.successors:
            for sink, _ in successors:
                self._predecessor_counts[sink] += 1
        self._priority_lists = [self._compute_priorities(weight) for weight in (0.5, 0.05)]

    def _compute_priorities(self, order_weight: float) -> list[float]:
        """Return each instruction's priority, lowest first, from its height and program order."""
        heights, width = self._graph.compute_heights(), self._machine.issue_width
        highest_priority = -len(heights) * max(heights, default=0)
        return [
            highest_priority
            if instruction.is_pointer_increment
            else order_weight * index / width - heights[index]
            for index, instruction in enumerate(self._graph.instructions)
        ]

    def find_list_schedule(self) -> Schedule:
        """Return the shortest schedule found that writes every result back within the block."""
        schedules = []
        for priorities in self._priority_lists:
            schedule = self._try_schedule(priorities, None, [0] * len(priorities), 0)
            assert schedule
            schedules.append(schedule)
            if schedule.length <= self._resource_bound:
                break
        return min(schedules, key=lambda schedule: schedule.length)

    def find_modulo_schedule(self, baseline: Schedule, trip_count: int | None) -> Schedule | None:
        """Return the fastest modulo schedule found, or None if none is faster than ``baseline``."""
        graph, best = self._graph, baseline
        count = trip_count or max(ASSUMED_LOOP_CYCLES // baseline.length, 4)
        bound = self._resource_bound
        for label, include_false in (("a recurrence", False), ("the reuse of registers", True)):
            minimum = graph.find_min_initiation_interval(bound, false_dependences=include_false)
            if minimum > bound:
                self.bounds[label] = bound = minimum
        initiation_interval, best_rejected_cycles = bound, baseline.count_cycles(count)
        while (count - 1) * initiation_interval + baseline.length < best.count_cycles(count):
            for schedule in self._generate_modulo_schedules(initiation_interval):
                if not self._fits_registers(schedule):
                    best_rejected_cycles = min(best_rejected_cycles, schedule.count_cycles(count))
                elif trip_count is None or trip_count >= schedule.stage_count - 1:
                    best = min(best, schedule, key=lambda candidate: candidate.count_cycles(count))
            initiation_interval += 1 + (initiation_interval - bound) // 8
        self.is_register_limited = best_rejected_cycles < best.count_cycles(count)
        return None if best is baseline else best

    def _generate_modulo_schedules(self, initiation_interval: int) -> Iterator[Schedule]:
        """Yield the valid schedules that the heuristics find at ``initiation_interval``."""
        graph = self._graph
        earliest = graph.compute_earliest_cycles(initiation_interval)
        if earliest is None:
            return
        latency = max(graph.latencies)
        # An iteration that starts at half the issue width leaves slots for the previous one's end.
        ramps = (3 * latency, 6 * latency) if initiation_interval > 8 * latency else (0,)
        for ramp_cycles in ramps:
            for priorities in self._priority_lists:
                schedule = self._retry_schedule(
                    priorities, initiation_interval, list(earliest), ramp_cycles
                )
                if schedule:
                    yield schedule

    def _retry_schedule(
        self,
        priorities: Sequence[float],
        initiation_interval: int,
        release_cycles: list[int],
        ramp_cycles: int,
    ) -> Schedule | None:
        """Reschedule, delaying the sinks of violated loop-carried edges, until none is violated."""
        graph = self._graph
        for _ in range(MAX_RETRIES):
            schedule = self._try_schedule(
                priorities, initiation_interval, release_cycles, ramp_cycles
            )
            if schedule is None:
                return None
            is_valid = True
            for source, sink, delay, distance, _is_false in graph.edges:
                cycle = schedule.issue_cycles[source] + delay - distance * initiation_interval
                if cycle > schedule.issue_cycles[sink]:
                    release_cycles[sink], is_valid = max(release_cycles[sink], cycle), False
            if is_valid:
                return schedule
            delayed = graph.compute_earliest_cycles(initiation_interval, release_cycles)
            if delayed is None:
                return None
            release_cycles = delayed
        return None

    def _try_schedule(
        self,
        priorities: Sequence[float],
        initiation_interval: int | None,
        release_cycles: Sequence[int],
        ramp_cycles: int,
    ) -> Schedule | None:
        """Run one pass of list scheduling. Returns None if a modulo schedule does not fit."""
        graph, machine, names = self._graph, self._machine, self._names
        size, eligible_units = len(names), self._eligible_units
        table = _ReservationTable(machine, initiation_interval)
        pressure = RegisterPressure(graph.instructions, self._live_out, self._margin)
        stall_limit_cycles = None
        if initiation_interval:
            stall_limit_cycles = initiation_interval + max(*graph.latencies, *release_cycles)
            if self._branch:
                branch_unit = machine.units_by_operation[self._branch.name][0]
                table.reserve(self._branch.name, initiation_interval - 1, branch_unit)
        issue_cycles, units, earliest = [-1] * size, [""] * size, list(release_cycles)
        predecessor_counts = self._predecessor_counts.copy()
        ready = sorted((priorities[n], n) for n in range(size) if not predecessor_counts[n])
        demand = dict(Counter(eligible_units))
        remaining, oldest, cycle, last_issue_cycle = size, 0, 0, 0

        def select_instruction() -> tuple[int, str] | None:
            """Return the index and unit of the next instruction to issue in ``cycle``, if any."""
            # Units with as much remaining demand as the issue slots have must not idle.
            critical, critical_load = eligible_units[0], -1.0
            for unit_set, count in demand.items():
                if (load := count / len(unit_set)) > critical_load:
                    critical, critical_load = unit_set, load
            is_urgent = (critical_load + 2) * machine.issue_width >= remaining
            choice, busy, rejections = None, set(), 0
            for _, index in ready:
                if earliest[index] > cycle:
                    continue
                if rejections == MAX_PRESSURE_REJECTIONS and index != oldest:
                    continue
                eligible = eligible_units[index]
                if eligible in busy or (choice and eligible != critical):
                    continue
                unit = table.find_free_unit(names[index], cycle)
                if unit is None:
                    busy.add(eligible)
                elif not pressure.can_issue(index, oldest):
                    rejections += 1
                else:
                    choice = index, unit
                    if not is_urgent or eligible == critical:
                        break
            return choice

        while remaining:
            withheld_slots = machine.issue_width // 2 if cycle < ramp_cycles else 0
            while table.count_free_slots(cycle) > withheld_slots:
                if (choice := select_instruction()) is None:
                    break
                index, unit = choice
                table.reserve(names[index], cycle, unit)
                pressure.record_issue(index, oldest)
                ready.remove((priorities[index], index))
                issue_cycles[index], units[index], last_issue_cycle = cycle, unit, cycle
                remaining -= 1
                demand[eligible_units[index]] -= 1
                while oldest < size and issue_cycles[oldest] >= 0:
                    oldest += 1
                for sink, delay in graph.successors[index]:
                    earliest[sink] = max(earliest[sink], cycle + delay)
                    predecessor_counts[sink] -= 1
                    if not predecessor_counts[sink]:
                        insort(ready, (priorities[sink], sink))
            cycle += 1
            if stall_limit_cycles and cycle - last_issue_cycle > stall_limit_cycles:
                return None
        return self._schedule_branch(issue_cycles, units, table, initiation_interval)

    def _schedule_branch(
        self,
        issue_cycles: list[int],
        units: list[str],
        table: _ReservationTable,
        initiation_interval: int | None,
    ) -> Schedule | None:
        """Complete a schedule with its branch. Returns None if that misses its reserved cycle."""
        branch, latencies = self._branch, self._graph.latencies
        ends = [cycle + latency for cycle, latency in zip(issue_cycles, latencies, strict=True)]
        length, branch_cycle = max(ends, default=0), self._find_earliest_branch_cycle(ends)
        branch_unit = None
        if initiation_interval:
            if branch_cycle >= initiation_interval:
                return None
            if branch:
                branch_unit = self._machine.units_by_operation[branch.name][0]
            length = max(length, initiation_interval)
            return Schedule(issue_cycles, units, length, initiation_interval, branch_unit)
        if branch:
            branch_cycle = max(branch_cycle, length - 1)
            while not (
                table.count_free_slots(branch_cycle)
                and (branch_unit := table.find_free_unit(branch.name, branch_cycle))
            ):
                branch_cycle += 1
            length = branch_cycle + 1
        return Schedule(issue_cycles, units, length, max(length, 1), branch_unit)

    def _find_earliest_branch_cycle(self, writeback_cycles: Sequence[int]) -> int:
        """Return the first cycle in which the branch has its operands and no increment is late."""
        operands = set(self._branch.operands) if self._branch else set()
        cycle = 0
        for instruction, end in zip(self._graph.instructions, writeback_cycles, strict=True):
            if not operands.isdisjoint(instruction.results):
                cycle = max(cycle, end)
            elif instruction.is_pointer_increment:
                cycle = max(cycle, end - 1)
        return cycle

    def _fits_registers(self, schedule: Schedule) -> bool:
        """Return whether the live ranges of overlapped iterations fit the register files."""
        def_cycles: dict[Register, int] = {}
        last_use_cycles: dict[Register, int] = {}
        for instruction, cycle, latency in zip(
            self._graph.instructions, schedule.issue_cycles, self._graph.latencies, strict=True
        ):
            for register in instruction.operands:
                last_use_cycles[register] = max(last_use_cycles.get(register, 0), cycle)
            for register in instruction.results:
                def_cycles[register] = last_use_cycles[register] = cycle + latency
        row_count = schedule.initiation_interval
        live_counts: dict[RegisterFile, list[int]] = defaultdict(lambda: [0] * row_count)
        for register in def_cycles.keys() - self._live_out:
            counts = live_counts[register.file]
            for cycle in range(def_cycles[register], last_use_cycles[register] + 1):
                counts[cycle % row_count] += 1
        live_through = Counter(register.file for register in self._live_out)
        return all(
            max(counts) + live_through[file] <= file.size - self._margin
            for file, counts in live_counts.items()
        )
