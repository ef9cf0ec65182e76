"""Optimisations that depend on how nodes are used. Each maps nodes to cheaper substitutes."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from godsont.sim.build.layout import LayoutBuilder
from godsont.sim.codegen.graph import ALL_ONES, Graph, Node, Op, collect_cone
from godsont.sim.codegen.program import Phase, Store

type Substitutes = dict[Node, Node]

_INSTRUCTIONS = {
    **dict.fromkeys((Op.CONSTANT, Op.STATE, Op.INBOX, Op.NOW, Op.LOAD), 0),
    **{Op.TEST_BIT: 2, Op.LESS: 3, Op.FUNNEL_LEFT: 6, Op.FUNNEL_RIGHT: 6, Op.MULTIPLY_HIGH: 6},
    **{Op.ROW: 20, Op.TABLE: 20, Op.DIVIDE: 20},
}
_MIN_CACHED_COST = 4


def estimate_cost(node: Node) -> int:
    """Return about how many vector instructions ``node`` takes, without its operands."""
    return _INSTRUCTIONS.get(node.op, 1)


def estimate_tree_costs(cone: Iterable[Node]) -> dict[Node, int]:
    """Return each node's cost with that of its operands, counting shared ones for each use."""
    costs: dict[Node, int] = {}
    for node in cone:
        costs[node] = estimate_cost(node) + sum(costs.get(operand, 0) for operand in node.operands)
    return costs


def cache_output_logic(
    update_roots: Iterable[Node],
    output: Phase,
    plain_inputs: Collection[Node],
    graph: Graph,
    layout: LayoutBuilder,
) -> Substitutes:
    """Have ``output`` store what it shares with the next update, which then only loads it."""
    cone = collect_cone(output.results)
    costs, volatile = estimate_tree_costs(cone), set(plain_inputs)
    for node in cone:
        if node.op in (Op.STROBE, Op.INBOX, Op.NOW) or not volatile.isdisjoint(node.operands):
            volatile.add(node)

    def is_cacheable(node: Node) -> bool:
        """Return whether ``node`` is costly enough to cache, and neither volatile nor a row."""
        is_costly = costs.get(node, 0) >= _MIN_CACHED_COST
        return is_costly and node not in volatile and node.op is not Op.ROW

    substitutes = {}
    for node in collect_cone(
        update_roots, lambda node: () if is_cacheable(node) else node.operands
    ):
        if is_cacheable(node):
            offset = layout.allocate_vector()
            state = graph.make(Op.STATE, value=offset, ones=node.ones, is_mask=node.is_mask)
            substitutes[node] = state
            output.stores.append(Store(state, node, graph.true))
    return substitutes


def remove_redundant_ands(roots: Collection[Node], substitutes: Substitutes) -> Substitutes:
    """Return ``substitutes``, extended by each AND that clears no bit that a root needs."""
    result = dict(substitutes)
    demanded: dict[Node, int] = defaultdict(int, dict.fromkeys(roots, ALL_ONES))
    cone = collect_cone(roots, lambda node: () if node in substitutes else node.operands)
    for node in reversed(cone):
        if node in substitutes:
            continue
        bits = demanded[node]
        if node.op is Op.AND and node.operands[1].is_constant:
            operand, constant = node.operands
            if bits & operand.ones & ~constant.value:
                bits &= constant.value
            else:
                result[node] = operand
        for operand, operand_bits in zip(
            node.operands, _propagate_demand(node, bits), strict=False
        ):
            demanded[operand] |= operand_bits
    for node in cone:  # Operands come first, so this resolves chains.
        if node in result:
            result[node] = result.get(result[node], result[node])
    return result


def _propagate_demand(node: Node, bits: int) -> tuple[int, ...]:
    """Return the bits of each operand on which the ``bits`` of ``node`` depend."""
    up_to_highest = (1 << bits.bit_length()) - 1
    match node.op:
        case Op.NOT | Op.AND | Op.OR | Op.XOR:
            return bits, bits
        case Op.ADD | Op.SUBTRACT | Op.MULTIPLY:
            return up_to_highest, up_to_highest
        case Op.SHIFT_LEFT:
            return (bits >> node.value,)
        case Op.SHIFT_RIGHT:
            return (bits << node.value & ALL_ONES,)
        case Op.SHIFT_LEFT_BY:
            return up_to_highest, ALL_ONES
        case Op.TEST_BIT:
            return (1 << node.value,)
        case Op.SELECT:
            return ALL_ONES, bits, bits
    return (ALL_ONES,) * len(node.operands)
