"""The dependence graph of a basic block, and the lower bounds on its schedule."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from godsont.integers import ceil_div
from godsont.sw.lang.ir import MemoryLocation, Operation
from godsont.sw.lang.machine import Instruction, Machine, Register

MAX_RELAXATION_ROUNDS = 32


class Edge(NamedTuple):
    """``sink``, ``distance`` iterations on, issues at least ``delay`` cycles after ``source``."""

    source: int
    sink: int
    delay: int
    distance: int
    is_false_dependence: bool
    """An anti- or output dependence, which exists only because a register is written again."""


class _Access(NamedTuple):
    """An instruction that reads or writes state, with what alias analysis knows about it."""

    instruction_index: int
    operation: Operation
    location: MemoryLocation
    base_id: int
    """``location.base`` interned as an integer, which is faster to compare; 0 for None."""


class DependenceGraph:
    """The dependences among ``instructions``; with ``is_loop``, the loop-carried ones too."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        machine: Machine,
        *,
        is_loop: bool = False,
        independent: bool = False,
    ) -> None:
        self.instructions = instructions
        self.latencies = [machine.latencies[instruction.name] for instruction in instructions]
        self.edges: list[Edge] = []
        self._add_register_edges(2 if is_loop else 1)
        self._add_memory_edges(is_loop, independent)
        self.edges.sort(key=lambda edge: (edge.distance > 0, edge.sink))
        self.successors: list[list[tuple[int, int]]] = [[] for _ in instructions]
        for edge in self.edges:
            if not edge.distance:
                self.successors[edge.source].append((edge.sink, edge.delay))

    def _add_register_edges(self, iteration_count: int) -> None:
        """Add the flow, anti- and output dependences within ``iteration_count`` iterations."""
        size, latencies = len(self.instructions), self.latencies
        pointers = {i.results[0] for i in self.instructions if i.is_pointer_increment}
        writer: dict[Register, int] = {}
        readers: dict[Register, list[int]] = {}

        def add_edge(source: int, sink: int, delay: int, is_false: bool) -> None:
            """Add an edge between two steps, if ``source`` is in the first iteration."""
            if source < size and source != sink:
                self.edges.append(Edge(source, sink % size, delay, sink // size, is_false))

        for step in range(iteration_count * size):
            instruction, latency = self.instructions[step % size], latencies[step % size]
            for register in instruction.operands:
                if register not in pointers or instruction.is_pointer_increment:
                    readers.setdefault(register, []).append(step)
                    if register in writer:
                        add_edge(writer[register], step, latencies[writer[register] % size], False)
            for register in instruction.results:
                for reader in readers.pop(register, ()):
                    add_edge(reader, step, 1 - latency, True)
                if register in writer:
                    previous = writer[register]
                    add_edge(previous, step, latencies[previous % size] - latency + 1, True)
                writer[register] = step

    def _add_memory_edges(self, is_loop: bool, independent: bool) -> None:
        """Add the dependences through memory and other state, without the transitive ones."""
        accesses = []
        base_ids: dict[Hashable, int] = {None: 0}
        for index, instruction in enumerate(self.instructions):
            if (operation := instruction.operation) and (location := instruction.location):
                base_id = base_ids.setdefault(location.base, len(base_ids))
                accesses.append(_Access(index, operation, location, base_id))
        # Bit b of entry a is set if access b, in this or the next iteration, is ordered after a.
        size = len(accesses)
        this_iteration, next_iteration = [0] * size, [0] * size
        for a in reversed(range(size)):
            for b in _iter_clear_bits(this_iteration, a, a + 1):
                if _has_intra_iteration_dependence(accesses[a], accesses[b]):
                    self._add_memory_edge(accesses[a], accesses[b], 0)
                    this_iteration[a] |= 1 << b | this_iteration[b]
                    next_iteration[a] |= 1 << b | this_iteration[b]
        if not is_loop:
            return
        for a in reversed(range(size)):
            if independent and accesses[a].operation.access_bytes:
                continue
            for b in range(a + 1, size):
                if this_iteration[a] >> b & 1:
                    next_iteration[a] |= next_iteration[b]
            for b in _iter_clear_bits(next_iteration, a, 0):
                if distance := _compute_dependence_distance(accesses[a], accesses[b]):
                    self._add_memory_edge(accesses[a], accesses[b], distance)
                    if distance == 1:
                        next_iteration[a] |= 1 << b | this_iteration[b]

    def _add_memory_edge(self, first: _Access, second: _Access, distance: int) -> None:
        """Order ``second``, ``distance`` iterations later, after ``first``."""
        source, sink = first.instruction_index, second.instruction_index
        # Only a store's latency is the time that its side effect takes.
        is_store = first.operation.writes and first.operation.access_bytes
        delay = self.latencies[source] if is_store else 1
        self.edges.append(Edge(source, sink, delay, distance, False))

    def compute_earliest_cycles(
        self,
        initiation_interval: int,
        release_cycles: Sequence[int] = (),
        *,
        false_dependences: bool = True,
    ) -> list[int] | None:
        """Return each instruction's earliest issue cycle, ignoring resources.

        Returns None if a recurrence is too long for ``initiation_interval``.
        """
        cycles = list(release_cycles) or [0] * len(self.instructions)
        for _ in range(MAX_RELAXATION_ROUNDS):
            converged = True
            for source, sink, delay, distance, is_false in self.edges:
                cycle = cycles[source] + delay - distance * initiation_interval
                if cycle > cycles[sink] and (false_dependences or not is_false):
                    cycles[sink] = cycle
                    if distance:
                        converged = False
            if converged:
                return cycles
        return None

    def find_min_initiation_interval(self, lower_bound: int, *, false_dependences: bool) -> int:
        """Return the smallest initiation interval from ``lower_bound`` that recurrences allow."""

        def is_feasible(candidate: int) -> bool:
            """Return whether every recurrence fits the initiation interval ``candidate``."""
            cycles = self.compute_earliest_cycles(candidate, false_dependences=false_dependences)
            return cycles is not None

        if is_feasible(lower_bound):
            return lower_bound
        infeasible, feasible = lower_bound, max(lower_bound, sum(self.latencies)) + 1
        while feasible - infeasible > 1:
            middle = (infeasible + feasible) // 2
            if is_feasible(middle):
                feasible = middle
            else:
                infeasible = middle
        return feasible

    def compute_heights(self) -> list[int]:
        """Return the critical path length from each instruction to the end of its iteration."""
        heights = list(self.latencies)
        for index in reversed(range(len(heights))):
            for sink, delay in self.successors[index]:
                heights[index] = max(heights[index], heights[sink] + delay)
        return heights


def _iter_clear_bits(masks: list[int], row: int, start: int) -> Iterator[int]:
    """Yield the clear bits of ``masks[row]`` from ``start``; the caller may set bits meanwhile."""
    return (bit for bit in range(start, len(masks)) if not masks[row] >> bit & 1)


def _can_conflict(first: _Access, second: _Access) -> bool:
    """Return whether one of two accesses writes state that the other may access."""
    a, b = first.location, second.location
    return (
        (first.operation.writes or second.operation.writes)
        and first.operation.space == second.operation.space
        and not (a.no_alias and b.no_alias and a.array != b.array)
    )


def _overlaps(first: _Access, second: _Access, displacement: int) -> bool:
    """Return whether accesses with one base overlap once ``second`` moves by ``displacement``."""
    gap = second.location.offset + displacement - first.location.offset
    return -second.operation.access_bytes < gap < first.operation.access_bytes


def _has_intra_iteration_dependence(first: _Access, second: _Access) -> bool:
    """Return whether two accesses must stay in order within one execution of their block."""
    if not _can_conflict(first, second):
        return False
    a, b = first.location.iteration, second.location.iteration
    if a and b and a.segment == b.segment and a.copy != b.copy:
        return False
    return not first.base_id or first.base_id != second.base_id or _overlaps(first, second, 0)


def _compute_dependence_distance(first: _Access, second: _Access) -> int:
    """Return after how many iterations ``second`` may conflict with ``first``, or 0 for never."""
    stride = first.location.stride
    if not _can_conflict(first, second):
        return 0
    if not first.base_id or first.base_id != second.base_id or stride is None:
        return 1
    nearest = max(1, (first.location.offset - second.location.offset) // stride) if stride else 1
    candidates = range(max(1, nearest - 2), nearest + 3)
    return next((n for n in candidates if _overlaps(first, second, n * stride)), 0)


def compute_resource_bounds(names: Sequence[str], machine: Machine) -> dict[str, int]:
    """Return the minimum cycles that the issue slots and each set of units need for ``names``."""
    demand: Counter[tuple[str, ...]] = Counter()
    max_occupancy: Counter[tuple[str, ...]] = Counter()
    for name, count in Counter(names).items():
        units, occupancy = machine.units_by_operation[name], machine.occupancy.get(name, 1)
        demand[units] += count * occupancy
        max_occupancy[units] = max(max_occupancy[units], occupancy)
    bounds = {"issue slots": ceil_div(len(names), machine.issue_width)}
    for units in demand:
        total = sum(cycles for subset, cycles in demand.items() if set(subset) <= set(units))
        label = f"the {' and '.join(units)} unit{'s' if len(units) > 1 else ''}"
        bounds[label] = max(ceil_div(total, len(units)), max_occupancy[units])
    return bounds
