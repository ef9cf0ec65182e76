"""A base class for passes that rebuild a program, and the pass that contracts multiply-adds."""

from collections.abc import Sequence

from godsont.sw.lang import operations as ops
from godsont.sw.lang.analysis import count_uses, iter_nodes
from godsont.sw.lang.builder import Builder
from godsont.sw.lang.ir import Loop, Node, Program, Scope, Value


class Rewriter:
    """Copies a program through a new builder. A pass overrides the ``rewrite_*`` methods."""

    def __init__(self, program: Program, *, hoist: bool) -> None:
        self.program = program
        self.builder = Builder(program.source, hoist=hoist)
        self.value_map: dict[Value, Value] = {}

    def run(self) -> Program:
        """Return the rewritten program."""
        builder, program = self.builder, self.program
        parameters = tuple(
            builder.create_value(old.type, builder.top) for old in program.parameters
        )
        self.value_map.update(zip(program.parameters, parameters, strict=True))
        self.rewrite_scope(program.scope)
        return builder.finish(program.name, parameters, tuple(map(self.map_value, program.results)))

    def map_value(self, value: Value) -> Value:
        """Return the new program's counterpart of ``value``."""
        if value.constant is not None:
            return self.builder.get_constant(value.type, value.constant)
        return self.value_map[value]

    def rewrite_scope(self, scope: Scope) -> None:
        """Emit the nodes and loops of ``scope`` into the builder's current scope."""
        outer_source = self.builder.source
        for item in scope.body:
            self.builder.source = item.source
            if isinstance(item, Node):
                self.value_map.update(zip(item.results, self.rewrite_node(item), strict=True))
                continue
            finals = self.rewrite_loop(item, [self.map_value(phi.initial) for phi in item.phis])
            self.value_map.update(zip((phi.final for phi in item.phis), finals, strict=True))
        self.builder.source = outer_source

    def rewrite_node(self, node: Node) -> tuple[Value, ...]:
        """Emit ``node`` on the mapped operands, and return its new results."""
        operands = map(self.map_value, node.operands)
        return self.builder.emit(node.operation, *operands, location=node.location)

    def rewrite_loop(self, loop: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Emit ``loop`` with its phis starting at ``state``, and return their final values."""
        new = self.builder.open_loop(self.map_value(loop.trip_count), loop.options)
        finals = self.populate_loop(new, loop, state)
        self.builder.close_loop(new)
        return finals

    def populate_loop(self, new: Loop, old: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Give the open loop ``new`` the phis and body of ``old``; return the final values."""
        phis = {
            index: self.builder.add_phi(new, state[index])
            for index, phi in enumerate(old.phis)
            if phi.next is not phi.current
        }
        currents = [phis[n].current if n in phis else value for n, value in enumerate(state)]
        next_values = self.rewrite_body(new, old, currents)
        for index, phi in phis.items():
            phi.next = next_values[index]
        return [phis[n].final if n in phis else value for n, value in enumerate(state)]

    def rewrite_body(self, new: Loop, old: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Emit the body of ``new`` from that of ``old``, and return the phis' next values."""
        return self.emit_iteration(old, new.index, state)

    def emit_iteration(self, loop: Loop, index: Value, state: Sequence[Value]) -> Sequence[Value]:
        """Emit one iteration of ``loop`` in the current scope; return the phis' next values."""
        self.value_map[loop.index] = index
        self.value_map.update(zip((phi.current for phi in loop.phis), state, strict=True))
        self.rewrite_scope(loop.scope)
        return [self.map_value(phi.next) for phi in loop.phis]


class _Contraction(Rewriter):
    """Fuses each product whose only use is a sum into a multiply-add."""

    def __init__(self, program: Program) -> None:
        super().__init__(program, hoist=False)
        self._uses = count_uses(program)
        # Printing a product must not change how the sum that uses it is rounded.
        for node in iter_nodes(program.scope):
            if node.operation.space == ops.DEBUG:
                self._uses.subtract(node.operands)

    def rewrite_node(self, node: Node) -> tuple[Value, ...]:
        """Emit a sum as a fused multiply-add if it is the only use of a product."""
        if node.operation in (ops.FADD, ops.FSUB):
            signs = 1, 1 if node.operation is ops.FADD else -1
            # Fusing the later product lets the earlier one be the addend, ready in time.
            for side in sorted((0, 1), key=lambda side: -node.operands[side].serial):
                product, addend = node.operands[side], node.operands[1 - side]
                factors = product.match_operands(ops.FMUL)
                if factors and self._uses[product] == 1 and product.scope is node.results[0].scope:
                    fused = ops.FUSED[signs[side], signs[1 - side]]
                    return self.builder.emit(fused, *map(self.map_value, (*factors, addend)))
        return super().rewrite_node(node)


def fuse_multiply_adds(program: Program) -> Program:
    """Fuse each product whose only use is a sum in the same loop. This changes the rounding."""
    return _Contraction(program).run()
