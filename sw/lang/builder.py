"""Builds IR, with constant folding, common subexpression elimination and invariant hoisting.

No transformation here changes a bit of any result, so a program may be rebuilt any number of times.
"""

import operator
from collections.abc import Hashable
from itertools import count

import numpy as np

from godsont.errors import KernelError
from godsont.sw.lang import operations as ops
from godsont.sw.lang.analysis import eliminate_dead_code
from godsont.sw.lang.debug_info import SourceLocation
from godsont.sw.lang.ir import (
    SIGN_BIT,
    WORD_MASK,
    Loop,
    LoopOptions,
    MemoryLocation,
    Node,
    Operation,
    Phi,
    Program,
    Scope,
    Type,
    Value,
)

MAX_OPERATIONS = 100_000
"""The limit on a kernel's operations after unrolling, counted before any simplification."""

_RIGHT_IDENTITIES = {ops.ADD: 0, ops.OR: 0, ops.XOR: 0, ops.SHL: 0, ops.SAR: 0, ops.MUL: 1}
_FUSED_SIGNS = {operation: signs for signs, operation in ops.FUSED.items()}
_INVERSES = {ops.FADD: ops.FSUB, ops.FSUB: ops.FADD}
_ADDRESS_ARITHMETIC = {ops.ADD: operator.add, ops.MUL: operator.mul}
_UNCLOSED_LOOP = "a run-time loop was left by break or return; use select() or when() instead"


class UnrollLimitError(KernelError):
    """A kernel unrolls to more than ``MAX_OPERATIONS`` operations."""


def _fold_constants(operation: Operation, *operands: int) -> int:
    """Return the bits of ``operation`` applied to the bits ``operands``."""
    if operation in _ADDRESS_ARITHMETIC:  # Most folds are these, and NumPy is slow on scalars.
        return int(_ADDRESS_ARITHMETIC[operation](*operands)) & WORD_MASK
    return int(operation.evaluate(*(np.array([bits], np.uint32) for bits in operands))[0])


class Builder:
    """Appends operations to ``scope``, or with ``hoist`` to the outermost scope that allows it."""

    def __init__(self, source: SourceLocation, *, hoist: bool) -> None:
        self.top = self.scope = Scope(0)
        self.source = source
        """The source location of the nodes that are emitted next."""
        self.operation_count = 0
        self._definition = source
        self._outer_scopes: list[Scope] = []
        self._hoist = hoist
        self._serials = count()
        self._constants: dict[tuple[Type, int], Value] = {}
        self._expressions: dict[Hashable, tuple[Value, ...]] = {}
        self._available_loads: dict[Hashable, tuple[Value, ...]] = {}

    def get_source(self) -> SourceLocation:
        """Return the source location to record in a new node or loop."""
        return self.source

    def create_value(self, type: Type, scope: Scope) -> Value:
        """Return a new value of ``scope`` that no node defines, such as a parameter."""
        return Value(type, scope, next(self._serials), scope)

    def get_constant(self, type: Type, bits: int) -> Value:
        """Return the unique constant of ``type`` with the low 32 of ``bits``."""
        key = type, bits & WORD_MASK
        if (value := self._constants.get(key)) is None:
            value = Value(type, self.top, next(self._serials), self.top, key[1])
            self._constants[key] = value
        return value

    def get_integer(self, number: int) -> Value:
        """Return the integer constant ``number``, modulo 2**32."""
        return self.get_constant(Type.INT, number)

    def count_operation(self) -> None:
        """Add one to ``operation_count``, and raise an error if it exceeds the limit."""
        self.operation_count += 1
        if self.operation_count > MAX_OPERATIONS:
            raise UnrollLimitError(
                f"it unrolls to more than the limit of {MAX_OPERATIONS:,} operations; turn Python "
                "loops into loop(), or split the kernel"
            )

    def resolve(self, value: Value) -> Value:
        """Return ``value`` for use in the current scope.

        A constant or a loop-invariant expression of a closed scope is rematerialized. Any other
        value of a closed scope is an error.
        """
        if value.scope.is_open:
            return value
        if value.constant is not None:
            return self.get_constant(value.type, value.constant)
        if value.node is None or not value.invariant_scope.is_open:
            raise KernelError(
                "a value is used outside the loop, when() or kernel that computed it; "
                "to take it out of a loop, keep it in a Variable made before that loop"
            )
        copies: dict[Value, Value] = {}
        pending = [value]
        while pending:
            node = pending[-1].node
            assert node
            missing = [v for v in node.operands if not v.scope.is_open and v not in copies]
            if missing:
                pending += missing
                continue
            results = self.emit(node.operation, *(copies.get(v, v) for v in node.operands))
            copies.update(zip(node.results, results, strict=True))
            pending.pop()
        return copies[value]

    def compute(self, operation: Operation, *operands: Value) -> Value:
        """Emit an operation that has one result, and return that result."""
        return self.emit(operation, *operands)[0]

    def emit(
        self, operation: Operation, *operands: Value, location: MemoryLocation | None = None
    ) -> tuple[Value, ...]:
        """Return the results of ``operation``, appending a node unless it simplifies away."""
        self.count_operation()
        operands = tuple(map(self.resolve, operands))
        scope = invariant_scope = self.scope
        if operation.space is None:
            if operation.commutative:
                first, second = operands
                if _get_operand_rank(second) < _get_operand_rank(first):
                    operands = second, first
            if simplified := self._simplify(operation, operands):
                return (simplified,)
            invariant_scope = self.top
            for operand in operands:
                if operand.invariant_scope.depth > invariant_scope.depth:
                    invariant_scope = operand.invariant_scope
            if self._hoist:
                scope = invariant_scope
            available = self._expressions
        else:
            available, location = self._available_loads, location or MemoryLocation()
        key = operation, operands, location
        if (match := available.get(key)) and match[0].scope.is_open:
            return match
        results = tuple(
            [Value(type, scope, next(self._serials), invariant_scope) for type in operation.results]
        )
        node = Node(operation, operands, results, self.get_source(), location)
        for result in results:
            result.node = node
        scope.body.append(node)
        if not operation.writes:
            available[key] = results
        elif operation.space != ops.DEBUG:
            self._available_loads.clear()
        return results

    def _simplify(self, operation: Operation, operands: tuple[Value, ...]) -> Value | None:
        """Return an equal, cheaper value by folding or an algebraic identity, or None."""
        if not operands or len(operation.results) != 1:
            return None
        constants = [value.constant for value in operands if value.constant is not None]
        if len(constants) == len(operands) and operation.foldable:
            return self.get_constant(operation.results[0], _fold_constants(operation, *constants))
        first, last = operands[0], operands[-1]
        if operation in (ops.SELECT, ops.FSELECT) and first.constant is not None:
            return operands[1] if first.constant else last
        if last.constant is not None:
            if _RIGHT_IDENTITIES.get(operation) == last.constant:
                return first
            if operation in (ops.MUL, ops.AND) and last.constant == 0:
                return last
            if operation is ops.SUB:
                return self.compute(ops.ADD, first, self.get_integer(-last.constant))
            if operation is ops.FMUL and (negated := first.match_operands(ops.FNEG)):
                opposite = self.get_constant(Type.FLOAT, last.constant ^ SIGN_BIT)
                return self.compute(ops.FMUL, *negated, opposite)
        return self._fold_negations(operation, operands)

    def _fold_negations(self, operation: Operation, operands: tuple[Value, ...]) -> Value | None:
        """Return ``operation`` with its negated operands merged into the opcode, or None."""
        if not any([value.node and value.node.operation is ops.FNEG for value in operands]):
            return None
        negated = [value.match_operands(ops.FNEG) for value in operands]
        if operation is ops.FNEG:
            return negated[0][0]
        if operation in _INVERSES and negated[1]:
            return self.compute(_INVERSES[operation], operands[0], *negated[1])
        if operation is ops.FADD:
            return self.compute(ops.FSUB, operands[1], *negated[0])
        if operation in _FUSED_SIGNS:
            a, b, c = (-1 if inner else 1 for inner in negated)
            product_sign, addend_sign = _FUSED_SIGNS[operation]
            stripped = (n[0] if n else value for n, value in zip(negated, operands, strict=True))
            return self.compute(ops.FUSED[product_sign * a * b, addend_sign * c], *stripped)
        return None

    def open_loop(self, trip_count: Value, options: LoopOptions) -> Loop:
        """Return a new loop, and make its body the current scope."""
        trip_count = self.resolve(trip_count)
        self._available_loads.clear()
        self._outer_scopes.append(self.scope)
        self.scope = Scope(self.scope.depth + 1)
        index = self.create_value(Type.INT, self.scope)
        return Loop(trip_count, index, self.scope, options, self.get_source())

    def add_phi(self, loop: Loop, initial: Value) -> Phi:
        """Add a loop-carried value to an open loop. It is invariant until its ``next`` is set."""
        current = self.create_value(initial.type, loop.scope)
        final = self.create_value(initial.type, self._outer_scopes[loop.scope.depth - 1])
        loop.phis.append(Phi(initial, current, current, final))
        return loop.phis[-1]

    def close_loop(self, loop: Loop, *, discard: bool = False) -> None:
        """Return to the scope around ``loop``, and append the loop to it unless ``discard``."""
        if self.scope is not loop.scope:
            raise KernelError(_UNCLOSED_LOOP)
        self._available_loads.clear()
        loop.scope.is_open = False
        self.scope = self._outer_scopes.pop()
        if not discard:
            self.scope.body.append(loop)

    def finish(
        self, name: str, parameters: tuple[Value, ...], results: tuple[Value, ...]
    ) -> Program:
        """Close the top-level scope, and return the program without its dead code."""
        if self._outer_scopes:
            raise KernelError(_UNCLOSED_LOOP)
        results = tuple(map(self.resolve, results))
        self.top.is_open = False
        program = Program(name, self._definition, parameters, self.top, results)
        eliminate_dead_code(program)
        return program


def _get_operand_rank(value: Value) -> tuple[bool, int]:
    """Return the key of the canonical operand order: by age, with constants last."""
    return value.constant is not None, value.serial
