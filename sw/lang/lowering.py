"""Lowers IR to instructions on virtual registers, still in program order and in nested loops."""

from collections import Counter
from dataclasses import dataclass
from itertools import count

from godsont.errors import KernelError
from godsont.sw.lang import operations as ops
from godsont.sw.lang.analysis import count_uses, iter_uses
from godsont.sw.lang.debug_info import SourceLocation
from godsont.sw.lang.ir import Loop, LoopOptions, Node, Phi, Program, Scope, Type, Value, to_signed
from godsont.sw.lang.machine import (
    BRANCH_NOT_EQUAL,
    CONSTANT,
    COPY,
    Instruction,
    Machine,
    Register,
)

_UNSUPPORTED_HINTS = {
    ops.FDIV.name: "; multiply by a reciprocal",
    **dict.fromkeys(ops.PROBE_NAMES.values(), "; kernel_print and kernel_assert need one"),
}


@dataclass(eq=False)
class LoweredLoop:
    """Runs ``body`` ``trip_count`` times: until ``back_edge`` finds the counter at its limit."""

    body: Code
    trip_count: Register | int
    back_edge: Instruction
    options: LoopOptions


Code = list[Instruction | LoweredLoop]


@dataclass
class LoweredProgram:
    """A kernel's unscheduled code, with the registers of its parameters and results."""

    code: Code
    source: SourceLocation
    parameters: tuple[Register, ...]
    results: tuple[Register, ...]


class _Lowering:
    """Translates one program's IR to a machine's instructions on virtual registers."""

    def __init__(self, program: Program, machine: Machine, minimize_registers: bool) -> None:
        self._machine, self._minimize_registers = machine, minimize_registers
        self._name, self._source = program.name, program.source
        self._uses = count_uses(program)
        self._registers: dict[Value, Register] = {}
        self._constants: dict[tuple[Type, int], Register] = {}
        self._loop_ids = count()
        self._loops: tuple[int, ...] = ()
        self._code: Code = []
        self._top = self._code
        parameters = tuple(map(self._get_register, program.parameters))
        self._lower_scope(program.scope)
        results = tuple(map(self._get_operand, program.results))
        self.lowered = LoweredProgram(self._top, program.source, parameters, results)

    def _create_register(self, type: Type) -> Register:
        """Return a new virtual register for a value of ``type``."""
        return Register(self._machine.files[type])

    def _get_register(self, value: Value) -> Register:
        """Return the virtual register of the non-constant ``value``, creating it on first use."""
        if value not in self._registers:
            self._registers[value] = self._create_register(value.type)
        return self._registers[value]

    def _get_operand(self, value: Value) -> Register:
        """Return a register that holds ``value``, materializing it if it is a constant."""
        if value.constant is None:
            return self._get_register(value)
        return self._materialize_constant(value.type, value.constant)

    def _materialize_constant(self, type: Type, bits: int) -> Register:
        """Return a register that holds ``bits``, loaded before the outermost loop or at the use."""
        if self._minimize_registers or (type, bits) not in self._constants:
            register = self._constants[type, bits] = self._create_register(type)
            code = self._code if self._minimize_registers else self._top
            code.append(Instruction(CONSTANT[type], self._source, (register,), (), bits))
        return self._constants[type, bits]

    def _emit(
        self, name: str, result: Register, *operands: Register, immediate: int | None = None
    ) -> None:
        """Append the instruction ``result = name(*operands, immediate)``."""
        self._code.append(Instruction(name, self._source, (result,), operands, immediate))

    def _emit_move(self, target: Register, value: Value) -> None:
        """Append an instruction that puts ``value`` in ``target``, unless it is there already."""
        if value.constant is not None:
            self._emit(CONSTANT[value.type], target, immediate=value.constant)
        elif (source := self._get_register(value)) is not target:
            self._emit(COPY[value.type], target, source)

    def _build_with_constant(self, name: str, result: Register, a: Register, b: int) -> Instruction:
        """Return ``result = name(a, b)``, with ``b`` as an immediate if the machine allows it."""
        if name in self._machine.immediates:
            return Instruction(name, self._source, (result,), (a,), b)
        operands = a, self._materialize_constant(Type.INT, b)
        return Instruction(name, self._source, (result,), operands)

    def _lower_scope(self, scope: Scope) -> None:
        """Append the code of each node and loop of ``scope``."""
        outer_source = self._source
        for item in scope.body:
            self._source = item.source
            if isinstance(item, Node):
                self._lower_node(item)
            else:
                self._lower_loop(item, scope)
        self._source = outer_source

    def _lower_node(self, node: Node) -> None:
        """Append the instruction for ``node``, or raise an error if the machine has none."""
        name, operands = node.operation.name, node.operands
        if name not in self._machine.latencies:
            raise KernelError(
                f"kernel {self._name} ({node.source}): {self._machine.name} has no {name} "
                f"instruction{_UNSUPPORTED_HINTS.get(name, '')}"
            )
        immediate = None
        if node.location and node.operation.access_bytes:
            immediate = node.location.offset
        elif name in self._machine.immediates and (last := operands[-1].constant) is not None:
            operands, immediate = operands[:-1], to_signed(last)
        instruction = Instruction(
            name,
            node.source,
            tuple(map(self._get_register, node.results)),
            tuple(map(self._get_operand, operands)),
            immediate,
            node.operation,
            node.location,
            loops=self._loops,
        )
        self._code.append(instruction)

    def _lower_loop(self, loop: Loop, outer: Scope) -> None:
        """Append the preheader of ``loop``, and then the loop with its counter and back edge."""
        constant = loop.trip_count.constant
        trip_count = self._get_operand(loop.trip_count) if constant is None else to_signed(constant)
        for phi in loop.phis:
            self._initialize_phi(phi, outer)
        self._coalesce_phis(loop)
        is_innermost = all(isinstance(item, Node) for item in loop.scope.body)
        pointers = self._find_induction_pointers(loop) if is_innermost else {}
        counters = [self._get_register(loop.index)] if self._uses[loop.index] else []
        if pointers:  # A pointer that is incremented anyway can serve as the loop counter.
            counter, step = next(iter(pointers.items()))
            limit = self._emit_limit(trip_count, counter, step)
        else:
            # A pipelined iteration increments its counter early, but may read the index late.
            if is_innermost or not counters:
                counters.append(self._create_register(Type.INT))
            counter, limit = counters[-1], self._get_operand(loop.trip_count)
        for register in counters:
            self._emit(CONSTANT[Type.INT], register, immediate=0)

        outer_code, self._code = self._code, []
        loops = self._loops = (*self._loops, next(self._loop_ids))
        self._lower_scope(loop.scope)
        self._emit_phi_copies(loop)
        body, self._code, self._loops = self._code, outer_code, loops[:-1]
        body += [self._build_with_constant("add", register, register, 1) for register in counters]
        for item in body:
            if is_innermost and isinstance(item, Instruction) and item.results:
                item.is_pointer_increment = item.results[0] in (counter, *pointers)
        back_edge = Instruction(BRANCH_NOT_EQUAL, loop.source, (), (counter, limit), loops=loops)
        self._code.append(LoweredLoop(body, trip_count, back_edge, loop.options))
        if self._code is self._top:
            self._constants.clear()

    def _emit_limit(self, trip_count: Register | int, pointer: Register, step: int) -> Register:
        """Return a register that holds ``pointer + trip_count * step``."""
        limit = self._create_register(Type.INT)
        if isinstance(trip_count, int):
            span = to_signed(trip_count * step)
            self._code.append(self._build_with_constant("add", limit, pointer, span))
        else:
            distance = self._create_register(Type.INT)
            self._code.append(self._build_with_constant("mul", distance, trip_count, step))
            self._emit("add", limit, pointer, distance)
        return limit

    def _initialize_phi(self, phi: Phi, outer: Scope) -> None:
        """Put the initial value in the register of ``phi``, reusing its own if that is dead."""
        initial = phi.initial
        is_last_use = self._uses[initial] == 1 and initial.scope is outer
        if is_last_use and initial.constant is None and (initial.node or not outer.depth):
            self._registers[phi.current] = self._get_register(initial)
        register = self._registers[phi.final] = self._get_register(phi.current)
        self._emit_move(register, initial)

    def _coalesce_phis(self, loop: Loop) -> None:
        """Give a phi's next value the register of its current one, if their ranges are disjoint."""
        body = loop.scope.body
        indices = {item: index for index, item in enumerate(body)}
        last_use = {value: index for index, item in enumerate(body) for value in iter_uses(item)}
        last_use.update((phi.next, len(body)) for phi in loop.phis)
        for phi in loop.phis:
            node = phi.next.node
            if node in indices and last_use.get(phi.current, 0) <= indices[node]:
                self._registers.setdefault(phi.next, self._get_register(phi.current))

    def _emit_phi_copies(self, loop: Loop) -> None:
        """Append the moves of the parallel copy that gives each phi its next value."""
        currents = {phi.current for phi in loop.phis}
        pending = list(loop.phis)
        while pending:
            sources = {p.next for p in pending if p.next in currents and p.next is not p.current}
            ready = [phi for phi in pending if phi.current not in sources]
            for phi in ready:
                self._emit_move(self._get_register(phi.final), phi.next)
                pending.remove(phi)
            if not ready:  # The copies form a cycle, which a temporary register breaks.
                current = pending[0].current
                temporary = self._create_register(current.type)
                self._emit_move(temporary, current)
                self._registers[current] = temporary
                currents.remove(current)

    def _find_induction_pointers(self, loop: Loop) -> dict[Register, int]:
        """Return the step of each phi that advances by a constant and is only an address."""
        nodes = [item for item in loop.scope.body if isinstance(item, Node)]
        address_uses = Counter(node.operands[0] for node in nodes if node.operation.access_bytes)
        pointers = {}
        for phi in loop.phis:
            current, *step = phi.next.match_operands(ops.ADD) or (None,)
            if (
                current is phi.current
                and step[0].constant
                and self._registers.get(phi.next) is self._get_register(phi.current)
                and self._uses[phi.current] == address_uses[phi.current] + 1
                and (self._uses[phi.next], self._uses[phi.final]) == (1, 0)
                and "add" in self._machine.immediates
            ):
                pointers[self._get_register(phi.current)] = to_signed(step[0].constant)
        return pointers


def lower(
    program: Program, machine: Machine, *, minimize_registers: bool = False
) -> LoweredProgram:
    """Return the instructions of ``program`` for ``machine``, on virtual registers.

    With ``minimize_registers``, a constant is rematerialized at each use.
    """
    return _Lowering(program, machine, minimize_registers).lowered
