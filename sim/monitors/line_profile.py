"""A profile of the kernels' cycles by source line."""

import linecache
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, override

import numpy as np

from godsont.sim.engine.engine import Engine
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.flow_trace import (
    CORE_CYCLES_PER_DRAIN,
    ControlFlowTable,
    FlowTap,
    Integers,
    extract_flow_field,
)
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport
from godsont.sw.lang import CompiledKernel
from godsont.sw.lang.debug_info import SourceLocation

_MAX_FORMATTED_LINES = 20


class LineCycles(NamedTuple):
    """The cycles of one source line of one kernel, summed over all cores and runs."""

    kernel: str
    file: str
    line: int
    issue: float
    """Cycles in which its instructions issued. Two lines in one bundle get half a cycle each."""
    latency: float
    """Empty bundles before its instructions, which waited for an earlier result."""
    dcache_stall: float
    """Cycles for which its loads and stores stalled the core."""

    @property
    def cycles(self) -> float:
        """The sum of the three kinds of cycle."""
        return self.issue + self.latency + self.dcache_stall


class _CoreProfile:
    """The issue count and the stall cycles of each bundle in one core's instruction memory."""

    def __init__(self, runner: CoreRunner, tap: FlowTap) -> None:
        self.kernels, self._tap = runner.core.event_log.kernels, tap
        self.issue_counts, self.stall_cycles = np.zeros((2, runner.core.config.imem_bundles), int)
        self._table, self._kernel_count = ControlFlowTable(()), 0
        self._last_cycle = self._last_record = np.zeros(0, np.int64)

    def update(self) -> None:
        """Count the bundles and stalls up to the latest flow record."""
        cycles, records = self._tap.drain()
        if self._kernel_count != len(self.kernels):
            self._table, self._kernel_count = ControlFlowTable(self.kernels), len(self.kernels)
        is_compiled = extract_flow_field(records, "pc") < self._table.bundle_count
        if not is_compiled.any():
            return
        first_new = len(self._last_record)
        cycles = np.concatenate([self._last_cycle, cycles[is_compiled]])
        records = np.concatenate([self._last_record, records[is_compiled]])
        self._last_cycle, self._last_record = cycles[-1:].copy(), records[-1:].copy()
        pcs = extract_flow_field(records, "pc")
        starts = self._table.find_run_starts(pcs, records)
        edges = self._count(starts[first_new:]) - self._count(pcs[first_new:] + 1)
        self.issue_counts += np.cumsum(edges)
        stalls = np.diff(cycles) - (pcs - starts + 1)[1:]
        stalls[extract_flow_field(records[:-1], "halt") == 1] = 0
        self.stall_cycles += self._count(pcs[:-1], stalls)

    def _count(self, pcs: Integers, weights: Integers | None = None) -> Integers:
        """Return the sum of ``weights``, by default ones, for each bundle."""
        size = len(self.issue_counts)
        return np.bincount(pcs, weights, size)[:size].astype(np.int64)


class LineProfile(Monitor):
    """Attributes each cycle from a kernel's first bundle to its halt to a line of its source."""

    def __init__(self) -> None:
        self._totals: defaultdict[tuple[str, SourceLocation], list[float]]
        self._totals = defaultdict(lambda: [0.0, 0.0, 0.0])

    @property
    def lines(self) -> list[LineCycles]:
        """The lines that have run so far, the slowest first."""
        lines = (LineCycles(name, *source, *sums) for (name, source), sums in self._totals.items())
        return sorted(lines, key=lambda line: -line.cycles)

    def format_table(self) -> str:
        """Return the slowest lines as text, with their source."""
        lines = self.lines
        if not lines:
            return "No kernel ran, so there is no profile by source line"
        total = sum(line.cycles for line in lines)
        rows = [
            "Kernel cycles by source line (sum over the cores)",
            f"  {'share':>6} {'issue':>12} {'latency':>12} {'D-cache':>12}  line",
        ]
        for line in lines[:_MAX_FORMATTED_LINES]:
            counts = " ".join(f"{count:12,.0f}" for count in line[3:])
            text = linecache.getline(line.file, line.line).strip()
            source = SourceLocation(line.file, line.line)
            rows.append(f"  {line.cycles / total:6.1%} {counts}  {source}  {text}".rstrip())
        if len(lines) > _MAX_FORMATTED_LINES:
            share = sum(line.cycles for line in lines[_MAX_FORMATTED_LINES:]) / total
            rows.append(f"  {share:6.1%} in {len(lines) - _MAX_FORMATTED_LINES:,} more lines")
        return "\n".join(rows)

    @override
    def attach(self, engine: Engine) -> None:
        """Tap the control flow of every core of ``engine``."""
        self._taps = [FlowTap(engine, core) for core in range(engine.netlist.config.cores)]

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Create an empty profile for each of ``runners``, and schedule the first drain."""
        self._cores = [_CoreProfile(*pair) for pair in zip(runners, self._taps, strict=False)]
        self._next_drain = self._drain_interval = CORE_CYCLES_PER_DRAIN // len(runners)

    @override
    def observe(self, now: int) -> int:
        """Update the cores' profiles if a drain is due at ``now``; return the next one's cycle."""
        if now >= self._next_drain:
            self._next_drain = now + self._drain_interval
            for core in self._cores:
                core.update()
        return self._next_drain

    @override
    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Sum each kernel's issue and stall counts over the cores, and add them to the profile."""
        counts: dict[CompiledKernel, Integers] = {}
        for core in self._cores:
            core.update()
            core_counts, entry = np.stack([core.issue_counts, core.stall_cycles]), 0
            for kernel in core.kernels:
                part = core_counts[:, entry : entry + len(kernel.words)]
                counts[kernel] = counts.get(kernel, 0) + part
                entry += len(kernel.words)
        for kernel, (issue_counts, stall_cycles) in counts.items():
            self._add_kernel(kernel, issue_counts.tolist(), stall_cycles.tolist())

    def _add_kernel(
        self, kernel: CompiledKernel, issue_counts: list[int], stall_cycles: list[int]
    ) -> None:
        """Add the counts of each bundle of ``kernel`` to its source lines."""
        name, empty_count = kernel.kernel.name, 0
        for bundle, instructions in enumerate(kernel.instructions):
            if not instructions:
                empty_count += issue_counts[bundle]
                continue
            if issue_counts[bundle] or empty_count:
                for info in instructions:
                    sums = self._totals[name, info.source]
                    sums[0] += issue_counts[bundle] / len(instructions)
                    sums[1] += empty_count / len(instructions)
            if stall_cycles[bundle]:
                self._totals[name, kernel.accesses[bundle].source][2] += stall_cycles[bundle]
            empty_count = 0
