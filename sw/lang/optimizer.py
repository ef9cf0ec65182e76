"""Loop unrolling, and strength reduction of addresses to pointer increments. No result changes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from amaranth.utils import exact_log2

from godsont.sw.lang import operations as ops
from godsont.sw.lang.debug_info import IterationTag
from godsont.sw.lang.ir import Loop, Node, Phi, Program, Scope, Value, to_signed
from godsont.sw.lang.rewrite import Rewriter

Polynomial = dict[tuple[Value, ...], int]
"""A sum modulo 2**32, as the coefficient of each product of values."""
MAX_TERMS = 12
MAX_DEGREE = 4
_POLYNOMIAL_OPERATIONS = (ops.ADD, ops.SUB, ops.MUL, ops.SHL)


@dataclass
class _OpenLoop:
    """A loop that is being emitted, with the pointers that it increments."""

    loop: Loop
    pointers: dict[Hashable, tuple[Phi, Value]] = field(default_factory=dict)
    """The induction variable for each address polynomial, with its increment."""


class _Optimizer(Rewriter):
    """The rewriter behind :func:`optimize`."""

    def __init__(self, program: Program, minimize_registers: bool) -> None:
        super().__init__(program, hoist=not minimize_registers)
        self._minimize_registers = minimize_registers
        self._polynomials: dict[Value, Polynomial] = {}
        self._open_loops: dict[Scope, _OpenLoop] = {}
        self._segments = count()
        self._iterations: list[IterationTag | None] = [None]
        """For each enclosing source loop, its tag if it is independent."""

    def rewrite_loop(self, loop: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Emit ``loop`` unrolled, followed by its remainder; return the phis' final values."""
        builder, trip_count = self.builder, self.map_value(loop.trip_count)
        integer = builder.get_integer
        unroll = 1 if self._minimize_registers else loop.options.unroll
        if trip_count.constant is not None:
            quotient, remainder = divmod(max(to_signed(trip_count.constant), 0), unroll)
            if quotient <= 1:
                return self._emit_copies(loop, integer(0), quotient * unroll + remainder, state)
            state = self._emit_loop(loop, integer(quotient), integer(0), unroll, state)
            return self._emit_copies(loop, integer(quotient * unroll), remainder, state)
        if unroll == 1:
            return self._emit_loop(loop, trip_count, integer(0), 1, state)
        trip_count = builder.compute(ops.MAX, trip_count, integer(0))
        main_count = builder.compute(ops.SAR, trip_count, integer(exact_log2(unroll)))
        state = self._emit_loop(loop, main_count, integer(0), unroll, state)
        completed = builder.compute(ops.MUL, main_count, integer(unroll))
        options = replace(loop.options, pipeline=False, label=f"remainder of {loop.options.label}")
        remainder_count = builder.compute(ops.SUB, trip_count, completed)
        return self._emit_loop(replace(loop, options=options), remainder_count, completed, 1, state)

    def _emit_loop(
        self, loop: Loop, trip_count: Value, start: Value, unroll: int, state: Sequence[Value]
    ) -> Sequence[Value]:
        """Emit a loop over ``unroll`` copies of the body of ``loop``, from index ``start``."""
        builder = self.builder
        new = builder.open_loop(trip_count, replace(loop.options, unroll=unroll))
        self._open_loops[new.scope] = _OpenLoop(new)
        scaled = builder.compute(ops.MUL, new.index, builder.get_integer(unroll))
        self.value_map[loop.index] = builder.compute(ops.ADD, scaled, start)
        finals = self.populate_loop(new, loop, state)
        for pointer, increment in self._open_loops.pop(new.scope).pointers.values():
            pointer.next = builder.compute(ops.ADD, pointer.current, increment)
        builder.close_loop(new)
        return finals

    def rewrite_body(self, new: Loop, old: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Emit the unrolled copies of the body of ``old``, and return the phis' next values."""
        start = self.value_map[old.index]
        return self._emit_copies(old, start, new.options.unroll, state, is_rolled=True)

    def _emit_copies(
        self,
        loop: Loop,
        start: Value,
        copy_count: int,
        state: Sequence[Value],
        *,
        is_rolled: bool = False,
    ) -> Sequence[Value]:
        """Emit ``copy_count`` iterations of ``loop`` from index ``start`` in the current scope."""
        builder, segment = self.builder, next(self._segments)
        depth = builder.scope.depth - 1 if is_rolled else builder.scope.depth
        for copy in range(copy_count):
            tag = IterationTag(loop.source, segment, depth, is_rolled, copy)
            self._iterations.append(tag if loop.options.independent else None)
            index = builder.compute(ops.ADD, start, builder.get_integer(copy))
            state = self.emit_iteration(loop, index, state)
            self._iterations.pop()
        return state

    def rewrite_node(self, node: Node) -> tuple[Value, ...]:
        """Emit a load or store as a pointer plus a constant offset, and any other node as is."""
        if node.location is None or not node.operation.access_bytes:
            return super().rewrite_node(node)
        address, *data = map(self.map_value, node.operands)
        offset, stride = 0, None
        base: Hashable = address
        if not self._minimize_registers:
            polynomial = dict(self._get_polynomial(address))
            offset = polynomial.pop((), 0)
            base = frozenset(polynomial.items())
            affine = self._split_affine(polynomial, self.builder.scope)
            if affine and affine[1].keys() <= {()}:
                stride = affine[1].get((), 0)
            # With a run-time stride, no constant offset lets loads and stores share a pointer.
            address = self._emit_polynomial(polynomial, node.operation.writes and stride is None)
        location = replace(
            node.location,
            base=base,
            offset=offset,
            stride=stride,
            iteration=self._iterations[-1],
            iterations=tuple(filter(None, self._iterations)),
        )
        return self.builder.emit(node.operation, address, *data, location=location)

    def _get_polynomial(self, root: Value) -> Polynomial:
        """Return the integer ``root`` as a polynomial of values that are not sums or products."""
        pending = [root]
        while pending:
            value = pending.pop()
            if value in self._polynomials:
                continue
            operands: tuple[Value, ...] = ()
            if value.node and value.node.operation in _POLYNOMIAL_OPERATIONS:
                operands = value.node.operands
            if missing := [operand for operand in operands if operand not in self._polynomials]:
                pending += [value, *missing]
                continue
            total: Polynomial = {}
            for factors, coefficient in self._expand_terms(value):
                ordered = tuple(sorted(factors, key=lambda factor: factor.serial))
                total[ordered] = to_signed(total.get(ordered, 0) + coefficient)
            if len(total) > MAX_TERMS or any(len(factors) > MAX_DEGREE for factors in total):
                total = {(value,): 1}
            self._polynomials[value] = {factors: c for factors, c in total.items() if c}
        return self._polynomials[root]

    def _expand_terms(self, value: Value) -> list[tuple[tuple[Value, ...], int]]:
        """Return the uncollected terms of ``value``, from the polynomials of its operands."""
        if value.constant is not None:
            return [((), value.constant)]
        if not value.node or value.node.operation not in _POLYNOMIAL_OPERATIONS:
            return [((value,), 1)]
        operation, (a, b) = value.node.operation, value.node.operands
        left, right = self._polynomials[a].items(), self._polynomials[b].items()
        if operation is ops.MUL:
            return [(x + y, c * d) for x, c in left for y, d in right]
        if operation is not ops.SHL:
            return [*left, *((y, d if operation is ops.ADD else -d) for y, d in right)]
        if b.constant is None:
            return [((value,), 1)]
        return [(x, c << (b.constant & 31)) for x, c in left]

    def _split_affine(
        self, polynomial: Polynomial, scope: Scope
    ) -> tuple[Polynomial, Polynomial] | None:
        """Return the start and step of ``polynomial`` if it is affine in the index of ``scope``."""
        if scope not in self._open_loops:
            return None
        index = self._open_loops[scope].loop.index
        start, step = {}, {}
        for factors, coefficient in polynomial.items():
            varying = [factor for factor in factors if factor.scope is scope]
            if not varying:
                start[factors] = coefficient
            elif varying == [index]:
                step[tuple(factor for factor in factors if factor is not index)] = coefficient
            else:
                return None
        return start, step

    def _emit_polynomial(self, polynomial: Polynomial, separate_pointer: bool = False) -> Value:
        """Return the value of ``polynomial``, as an induction variable if it is affine."""
        builder = self.builder
        scopes = (factor.scope for factors in polynomial for factor in factors)
        scope = max(scopes, key=lambda scope: scope.depth, default=builder.top)
        if affine := self._split_affine(polynomial, scope):
            owner, key = self._open_loops[scope], (frozenset(polynomial.items()), separate_pointer)
            if key not in owner.pointers:
                start, step = map(self._emit_polynomial, affine)
                owner.pointers[key] = builder.add_phi(owner.loop, start), step
            return owner.pointers[key][0].current
        # The outermost terms come first, so that their sum is hoisted.
        total = builder.get_integer(0)
        for factors in sorted(polynomial, key=lambda f: max((v.scope.depth for v in f), default=0)):
            term = builder.get_integer(polynomial[factors])
            for factor in sorted(factors, key=lambda factor: factor.scope.depth):
                term = builder.compute(ops.MUL, term, factor)
            total = builder.compute(ops.ADD, total, term)
        return total


def optimize(program: Program, *, minimize_registers: bool = False) -> Program:
    """Return ``program`` with loops unrolled, invariants hoisted and addresses strength-reduced.

    ``minimize_registers`` disables all three, because each lengthens live ranges.
    """
    return _Optimizer(program, minimize_registers).run()
