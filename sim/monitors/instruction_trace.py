"""A text trace of the instructions that one core executes, with source lines and results."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import override

import numpy as np

from godsont.hdl.address_map import get_spm_base
from godsont.hdl.core.isa import File, Instruction, Unit, get_latency
from godsont.hdl.core.trace import RESULT_PORTS, ResultRecord
from godsont.hdl.netlist import Port
from godsont.integers import validate_int_range
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.engine.probes import LinkMonitor, extract_field
from godsont.sim.monitors.writer import RunWriter, Spool
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.flow_trace import FlowTap, extract_flow_field
from godsont.sim.runtime.report import RunReport
from godsont.sim.util.files import open_text_output

DEFAULT_CYCLE_COUNT = 100_000

_CYCLES_PER_DRAIN = 4096
_PORTS_BY_UNIT = {
    Unit.ADD: ("add",),
    Unit.FMA: ("fma",),
    Unit.MEM: ("load_low", "load_high"),
    Unit.INT: ("integer",),
}


@dataclass(slots=True)
class _Line:
    """A line of the trace. It lacks the results of ``instruction`` until record ``due_index``."""

    text: str
    instruction: Instruction | None = None
    due_index: int = 0


class InstructionTrace(RunWriter):
    """Writes one line for each instruction that ``core`` issues in a window of cycles.

    Args:
        path: The text file to write.
        core: The index of the core.
        start: The first cycle. The runs of one chip follow each other on one time axis.
        stop: The cycle after the last; by default ``DEFAULT_CYCLE_COUNT`` after ``start``.

    Raises:
        UsageError: The path cannot be written, the window is empty, or the core does not exist.
    """

    suffix = ".txt"

    def __init__(
        self, path: str | PathLike[str], *, core: int = 0, start: int = 0, stop: int | None = None
    ) -> None:
        super().__init__(path)
        self._core = validate_int_range("the traced core", core, 0)
        self._start = validate_int_range("the trace's first cycle", start, 0)
        if stop is None:
            stop = self._start + DEFAULT_CYCLE_COUNT
        self._stop = validate_int_range("the trace's stop cycle", stop, self._start + 1)

    @override
    def attach(self, engine: Engine) -> None:
        """Validate the core's index, tap its results and control flow, and create the spool."""
        super().attach(engine)
        self._config, self._block = engine.netlist.config, f"core{self._core}"
        validate_int_range("the traced core", self._core, 0, self._config.cores - 1)
        self._result_tap = LinkMonitor(engine, Port(self._block, "result_trace"))
        self._flow_tap = FlowTap(engine, self._core)
        self._spool = Spool(self.path)

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Select the traced core's runner, if it is in ``runners``, and reset the run's state."""
        self._runner = runners[self._core] if self._core < len(runners) else None
        self._lines: deque[_Line] = deque()
        self._record_count = self._next_drain = 0
        self._next_issue_cycle: int | None = None

    @override
    def observe(self, now: int) -> int:
        """Drain the taps when due and update ``trace_enable``; return the next drain cycle."""
        if self._runner is None:
            return MAX_CYCLES
        if now >= self._next_drain:
            self._drain_taps(self._runner)
            self._next_drain = now + _CYCLES_PER_DRAIN
            if now < self._start - self.start_cycle:
                self._next_drain = min(self._next_drain, self._start - self.start_cycle)
            else:
                is_tracing = now <= self._stop - self.start_cycle or bool(self._lines)
                is_enabled = is_tracing or self._runner.probe_reader.is_enabled
                self.engine.poke(self._block, "trace_enable", int(is_enabled))
        return self._next_drain

    @override
    def record_run(self, report: RunReport | None) -> None:
        """Drain the taps, and spool the lines that are still waiting for a result."""
        if self._runner:
            self._drain_taps(self._runner)
        self._spool.append(f"{line.text.rstrip()}\n" for line in self._lines)  # After a fault.

    @override
    def write(self) -> None:
        """Write the header and the spooled trace lines to ``path``."""
        stop = min(self._stop, self.start_cycle)
        with open_text_output(self.path) as file:
            window = f"cycles {self._start} to {stop - 1}" if stop > self._start else "no cycle"
            print(f"# core {self._core}, {window} of {self.start_cycle}", file=file)
            print(
                _format_columns("cycle", "kernel", "bundle", "source", "instruction"),
                "result",
                file=file,
            )
            self._spool.copy_to(file)

    def _drain_taps(self, runner: CoreRunner) -> None:
        """Append the lines whose results have arrived to the spool."""
        cycles, payloads = self._result_tap.drain()
        flow_records = dict(
            zip(*(column.tolist() for column in self._flow_tap.drain()), strict=True)
        )
        columns = {
            name: extract_field(payloads, ResultRecord, name).tolist() for name in RESULT_PORTS
        }
        pcs, issued = (
            extract_field(payloads, ResultRecord, name).tolist() for name in ("pc", "issued")
        )
        finished = []
        for row, cycle in enumerate((cycles - 1).tolist()):
            if issued[row] and self._start <= self.start_cycle + cycle < self._stop:
                self._lines += self._format_bundle(
                    runner, cycle, pcs[row], flow_records.get(cycle, 0)
                )
            for line in self._lines:
                if line.instruction and line.due_index == self._record_count:
                    assert line.instruction.op.unit
                    words = [
                        columns[port][row] for port in _PORTS_BY_UNIT[line.instruction.op.unit]
                    ]
                    line.text += _format_results(line.instruction, words)
                    line.instruction = None
            while self._lines and self._lines[0].instruction is None:
                finished.append(f"{self._lines.popleft().text.rstrip()}\n")
            self._record_count += 1
        self._spool.append(finished)

    def _format_bundle(
        self, runner: CoreRunner, cycle: int, pc: int, flow_record: int
    ) -> Iterator[_Line]:
        """Yield the lines of the bundle at ``pc``, after one for any stall that preceded it."""
        cycle += self.start_cycle
        if self._next_issue_cycle is not None and cycle > self._next_issue_cycle:
            stall = f"(D-cache stall of {cycle - self._next_issue_cycle} cycles)"
            yield _Line(_format_columns(self._next_issue_cycle, "", "", "", stall))
        self._next_issue_cycle = None if extract_flow_field(flow_record, "halt") else cycle + 1
        location = runner.core.event_log.locate_bundle(pc)
        if location is None:
            yield _Line(_format_columns(cycle, "?", pc, "", "(not compiled from a kernel)"))
            return
        kernel, bundle = location
        if not kernel.instructions[bundle]:
            yield _Line(_format_columns(cycle, kernel.kernel.name, bundle, "", "nop"))
        for instruction, source, array in kernel.instructions[bundle]:
            text = _format_columns(cycle, kernel.kernel.name, bundle, source, instruction) + " "
            op = instruction.op
            if op.unit is Unit.MEM:
                address = extract_flow_field(flow_record, "address")
                if extract_flow_field(flow_record, "local"):
                    address += get_spm_base(self._config, self._core)
                text += f"{array or 'memory'} at {address:#x}  "
            elif op.unit is Unit.INT and extract_flow_field(flow_record, "branch_taken"):
                text += "taken"
            due_index = self._record_count + get_latency(op, self._config) - 1
            yield _Line(text, instruction if op.results else None, due_index)


def _format_columns(
    cycle: object, kernel: object, bundle: object, source: object, instruction: object
) -> str:
    """Return the columns of a line that precede its results."""
    return f"{cycle!s:>9}  {kernel!s:<16} {bundle!s:>6}  {source!s:<20} {instruction!s:<30}"


def _format_results(instruction: Instruction, words: Sequence[int]) -> str:
    """Return each result register of ``instruction`` with its value, from ``words``."""
    values = np.array(words, np.uint32)
    return ", ".join(
        f"{file.letter}{register} = {value.view(np.float32 if file is File.FP else np.int32)!s}"
        for file, register, value in zip(
            instruction.op.results, instruction.results, values, strict=False
        )
    )
