"""Schedules each basic block of a kernel, and lays the blocks out with branches between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from godsont.sw.lang.dependences import DependenceGraph
from godsont.sw.lang.ir import Type
from godsont.sw.lang.lowering import Code, LoweredLoop, LoweredProgram
from godsont.sw.lang.machine import (
    BRANCH_EQUAL,
    BRANCH_LESS,
    CONSTANT,
    HALT,
    JUMP,
    Instruction,
    Machine,
    Register,
)
from godsont.sw.lang.scheduler import Schedule, Scheduler


@dataclass(slots=True)
class Cycle:
    """One bundle of a scheduled block."""

    issued: list[tuple[str, Instruction]] = field(default_factory=list)
    """Each instruction with its unit."""
    writebacks: list[Register] = field(default_factory=list)
    """The registers whose new value is visible from the next cycle on."""


@dataclass(frozen=True)
class LoopReport:
    """The quality of an innermost loop's schedule. Figures are per iteration, after unrolling."""

    label: str
    instructions: int
    initiation_interval: int
    """The initiation interval: the cycles from one iteration to the next."""
    stages: int
    bounds: dict[str, int]
    """The minimum initiation interval that each constraint allows."""
    exhausted_resource: str = ""
    """The storage that a faster schedule would need more of."""

    @property
    def bottleneck(self) -> str:
        """The constraint with the highest bound."""
        return max(self.bounds, key=self.bounds.__getitem__)

    def __str__(self) -> str:
        bound, issue_bound = self.bounds[self.bottleneck], self.bounds["issue slots"]
        overlap = f"{self.stages} iterations overlap" if self.stages > 1 else "not pipelined"
        excess = (
            f"{self.initiation_interval - bound} above"
            if self.initiation_interval > bound
            else "at"
        )
        clauses = [
            f"{self.instructions} instructions in {self.initiation_interval} cycles "
            f"per iteration, {overlap}",
            f"{excess} the bound of {bound} set by {self.bottleneck}",
        ]
        if issue_bound < bound:
            clauses.append(f"issue slots allow {issue_bound}")
        if self.exhausted_resource:
            clauses.append(f"a faster schedule needs more {self.exhausted_resource}")
        return f"{self.label}: {'; '.join(clauses)}"


@dataclass(eq=False)
class BasicBlock:
    """Consecutive cycles. A branch in the last one goes to ``target``."""

    title: str = ""
    cycles: list[Cycle] = field(default_factory=list)
    target: BasicBlock | None = None
    falls_through: bool = True
    report: LoopReport | None = None


def _compute_live_in(code: Code, live_out: set[Register]) -> set[Register]:
    """Return the registers that are live before ``code``, given those that are live after it."""
    live = set(live_out)
    for item in reversed(code):
        if isinstance(item, Instruction):
            live.difference_update(item.results)
            live.update(item.operands)
        else:
            live |= _compute_live_in(item.body, set(item.back_edge.operands))
            if isinstance(item.trip_count, Register):
                live.add(item.trip_count)
    return live


class _Layout:
    """Schedules a lowered program into ``blocks``, its basic blocks in address order."""

    def __init__(
        self, lowered: LoweredProgram, machine: Machine, pipeline: bool, margin: int
    ) -> None:
        self._machine, self._pipeline, self._margin = machine, pipeline, margin
        self.blocks: list[BasicBlock] = []
        results = set(lowered.results)
        tail = self._emit_code(lowered.code, results)
        self._emit_block(tail, Instruction(HALT, lowered.source), results)
        self.blocks[-1].falls_through = False

    def _emit_code(self, code: Code, live_out: set[Register]) -> list[Instruction]:
        """Emit ``code`` up to the end of its last loop, and return the instructions after that."""
        pending: list[Instruction] = []
        for index, item in enumerate(code):
            if isinstance(item, Instruction):
                pending.append(item)
            else:
                self._emit_loop(item, pending, _compute_live_in(code[index + 1 :], live_out))
                pending = []
        return pending

    def _emit_block(
        self,
        instructions: Sequence[Instruction],
        branch: Instruction | None,
        live_out: set[Register],
        target: BasicBlock | None = None,
    ) -> None:
        """List-schedule ``instructions`` into a new block that ends with ``branch``, if given."""
        graph = DependenceGraph(instructions, self._machine)
        live = live_out.union(branch.operands if branch else ())
        schedule = Scheduler(graph, self._machine, branch, live, self._margin).find_list_schedule()
        cycles = _SoftwarePipeline(graph, schedule).build_steady_state(branch)
        self.blocks.append(BasicBlock("", cycles, target))

    def _emit_trip_count_guard(
        self, preheader: list[Instruction], loop: LoweredLoop, min_count: int, live: set[Register]
    ) -> BasicBlock:
        """Emit ``preheader`` and a branch that trip counts below ``min_count`` take.

        Returns the branch's target, which the caller must append.
        """
        target, source = BasicBlock(), loop.back_edge.source
        if isinstance(loop.trip_count, int):
            self._emit_block(preheader, None, live)
        else:
            minimum = Register(self._machine.files[Type.INT])
            constant = Instruction(CONSTANT[Type.INT], source, (minimum,), (), min_count)
            branch = Instruction(BRANCH_LESS, source, (), (loop.trip_count, minimum))
            self._emit_block([*preheader, constant], branch, live, target)
        return target

    def _emit_loop(
        self, loop: LoweredLoop, preheader: list[Instruction], live_out: set[Register]
    ) -> None:
        """Emit ``preheader`` and ``loop``, software-pipelined if it is innermost and gains."""
        back_edge = loop.back_edge
        live_in = _compute_live_in([loop], live_out)
        live = _compute_live_in(loop.body, set(back_edge.operands)) | live_out
        body = [item for item in loop.body if isinstance(item, Instruction)]
        if len(body) < len(loop.body) or not loop.options.label:
            exit_block = self._emit_trip_count_guard(preheader, loop, 1, live_in)
            header = BasicBlock(loop.options.label)
            self.blocks.append(header)
            self._emit_block(self._emit_code(loop.body, live), back_edge, live, header)
            self.blocks.append(exit_block)
            return

        independent = loop.options.independent
        graph = DependenceGraph(body, self._machine, is_loop=True, independent=independent)
        scheduler = Scheduler(graph, self._machine, back_edge, live, self._margin)
        schedule = baseline = scheduler.find_list_schedule()
        if self._pipeline and loop.options.pipeline:
            trip_count = loop.trip_count if isinstance(loop.trip_count, int) else None
            schedule = scheduler.find_modulo_schedule(baseline, trip_count) or baseline
        report = self._build_report(loop, graph, scheduler, schedule)

        min_count = max(schedule.stage_count - 1, 1)
        exit_block = self._emit_trip_count_guard(preheader, loop, min_count, live_in)
        self._emit_pipeline(_SoftwarePipeline(graph, schedule), back_edge, report)
        if min_count > 1 and isinstance(loop.trip_count, Register):
            self._emit_block([], Instruction(JUMP, back_edge.source), live_out)
            jump = self.blocks[-1]
            exit_block.title = "too few iterations to overlap"
            self.blocks.append(exit_block)
            jump.target = exit_block = self._emit_trip_count_guard([], loop, 1, live_in)
            jump.falls_through = False
            # Separate registers keep this copy from constraining the other's allocation.
            graph = DependenceGraph(_rename_registers(body, live), self._machine)
            self._emit_pipeline(_SoftwarePipeline(graph, baseline), back_edge, None)
        self.blocks.append(exit_block)

    def _build_report(
        self, loop: LoweredLoop, graph: DependenceGraph, scheduler: Scheduler, schedule: Schedule
    ) -> LoopReport:
        """Return the report that compares ``schedule`` with the bounds of ``scheduler``."""
        bounds = scheduler.bounds
        exhausted_resource = "registers" if scheduler.is_register_limited else ""
        if not loop.options.pipeline:
            bounds["the latencies of one iteration"] = max(graph.compute_heights())
        elif not self._pipeline:
            exhausted_resource = "registers or instruction memory"
        return LoopReport(
            loop.options.label,
            len(loop.body) + 1,
            schedule.initiation_interval,
            schedule.stage_count,
            bounds,
            exhausted_resource,
        )

    def _emit_pipeline(
        self, pipeline: _SoftwarePipeline, back_edge: Instruction, report: LoopReport | None
    ) -> None:
        """Emit a loop's steady state, between a prologue and an epilogue if it has stages."""
        steady_state = BasicBlock("", pipeline.build_steady_state(back_edge), report=report)
        steady_state.target = steady_state
        if pipeline.schedule.stage_count == 1:
            self.blocks += [steady_state, BasicBlock("after the loop")]
            return
        epilogue = BasicBlock("epilogue", pipeline.build_epilogue())
        early_exit = replace(back_edge, name=BRANCH_EQUAL)
        prologue = BasicBlock("prologue", pipeline.build_prologue(early_exit), epilogue)
        self.blocks += [prologue, steady_state, epilogue, BasicBlock("after the loop")]


def _rename_registers(body: Sequence[Instruction], keep: set[Register]) -> list[Instruction]:
    """Return a copy of ``body`` with new registers for all results that are not in ``keep``."""
    renamed = {r: Register(r.file) for i in body for r in i.results if r not in keep}

    def rename(registers: tuple[Register, ...]) -> tuple[Register, ...]:
        """Return ``registers`` with the renamed ones replaced."""
        return tuple(renamed.get(register, register) for register in registers)

    return [replace(i, results=rename(i.results), operands=rename(i.operands)) for i in body]


class _SoftwarePipeline:
    """Cuts a schedule into stages, and overlays the stages of successive iterations."""

    def __init__(self, graph: DependenceGraph, schedule: Schedule) -> None:
        self.schedule = schedule
        self._latencies = graph.latencies
        increments = {
            instruction.results[0]: (instruction.immediate or 0, cycle + latency)
            for instruction, cycle, latency in zip(
                graph.instructions, schedule.issue_cycles, graph.latencies, strict=True
            )
            if instruction.is_pointer_increment
        }
        self._instructions = []
        for instruction, cycle in zip(graph.instructions, schedule.issue_cycles, strict=True):
            is_access = instruction.operation and instruction.operation.access_bytes
            if is_access and instruction.operands[0] in increments:
                step, writeback_cycle = increments[instruction.operands[0]]
                increment_count = (cycle - writeback_cycle) // schedule.initiation_interval + 1
                offset = (instruction.immediate or 0) - increment_count * step
                instruction = replace(instruction, immediate=offset)
            self._instructions.append(instruction)

    def _merge_stages(self, is_active: Callable[[int], bool]) -> list[Cycle]:
        """Return one initiation interval in which the stages selected by ``is_active`` run."""
        schedule, row_count = self.schedule, self.schedule.initiation_interval
        cycles = [Cycle() for _ in range(row_count)]
        for index, instruction in enumerate(self._instructions):
            # Pointers are incremented in the epilogue too, whose offsets rely on it.
            issue_cycle = schedule.issue_cycles[index]
            stage, row = divmod(issue_cycle, row_count)
            if is_active(stage) or instruction.is_pointer_increment:
                cycles[row].issued.append((schedule.units[index], instruction))
            stage, row = divmod(issue_cycle + self._latencies[index] - 1, row_count)
            if is_active(stage) or instruction.is_pointer_increment:
                cycles[row].writebacks += instruction.results
        return cycles

    def _append_branch(self, cycles: list[Cycle], branch: Instruction | None) -> list[Cycle]:
        """Add ``branch``, if given, to the last of ``cycles``, and return them."""
        if branch and self.schedule.branch_unit:
            cycles[-1].issued.append((self.schedule.branch_unit, branch))
        return cycles

    def build_steady_state(self, branch: Instruction | None) -> list[Cycle]:
        """Return the cycles in which every stage runs, closed by ``branch``."""
        cycles = self._append_branch(self._merge_stages(lambda _: True), branch)
        return cycles[: self.schedule.length]

    def build_prologue(self, branch: Instruction) -> list[Cycle]:
        """Return the cycles that fill the pipeline, closed by ``branch``."""
        cycles = []
        for last_stage in range(self.schedule.stage_count - 1):
            cycles += self._merge_stages(last_stage.__ge__)
        return self._append_branch(cycles, branch)

    def build_epilogue(self) -> list[Cycle]:
        """Return the cycles that drain the pipeline."""
        cycles = []
        for first_stage in range(1, self.schedule.stage_count):
            cycles += self._merge_stages(first_stage.__le__)
        return cycles[: self.schedule.length - self.schedule.initiation_interval]


def schedule_blocks(
    lowered: LoweredProgram, machine: Machine, *, pipeline: bool, margin: int
) -> list[BasicBlock]:
    """Return the scheduled blocks of a kernel, leaving ``margin`` registers free if possible."""
    return _Layout(lowered, machine, pipeline, margin).blocks
