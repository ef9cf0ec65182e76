"""Rejects a condition that is always true because ``~`` flipped all 32 bits of a flag."""

from godsont.errors import KernelError
from godsont.sw.lang import operations as ops
from godsont.sw.lang.analysis import iter_loops, iter_nodes, walk_scope
from godsont.sw.lang.ir import WORD_MASK, Loop, Program, Value

_COMPARISONS = (ops.SLT, ops.SEQ, ops.FLT, ops.FLE, ops.FEQ)
_LOGIC = (ops.AND, ops.OR, ops.XOR, ops.MIN, ops.MAX)


def reject_inverted_flags(program: Program) -> None:
    """Raise an error if a condition of ``program`` is the bitwise complement of a 0 or a 1."""
    complements = [
        node
        for node in iter_nodes(program.scope)
        if node.operation is ops.XOR and node.operands[1].constant == WORD_MASK
    ]
    if not complements:
        return
    flags = _find_flags(program)
    negative = {node.results[0] for node in complements if node.operands[0] in flags}
    for item in walk_scope(program.scope):
        condition = None
        if isinstance(item, Loop):
            condition = None if item.options.label else _get_when_condition(item)
        elif item.operation in (ops.SELECT, ops.FSELECT):
            condition = item.operands[0]
        elif (item.operation is ops.OR and not negative.isdisjoint(item.operands)) or (
            item.operation is ops.AND and negative.issuperset(item.operands)
        ):
            negative.update(item.results)
        if condition in negative:
            raise KernelError(
                f"the condition at {item.source} is always true, because ~ flips all 32 bits of an "
                "int that is not a comparison, such as a Variable that a loop carries; "
                "write `flag == 0`"
            )


def _get_when_condition(block: Loop) -> Value | None:
    """Return the condition of a ``when``, whose trip count is ``(condition == 0) ^ 1``."""
    negation = block.trip_count.match_operands(ops.XOR)
    comparison = negation and negation[0].match_operands(ops.SEQ)
    return comparison[0] if comparison else None


def _find_flags(program: Program) -> set[Value]:
    """Return the run-time values of ``program`` that can only be 0 or 1."""
    phis = [phi for loop in iter_loops(program.scope) for phi in loop.phis]
    nodes = list(iter_nodes(program.scope))
    flags: set[Value] = set()

    def is_flag(value: Value) -> bool:
        """Return whether ``value`` is 0 or 1, if the phis that are still candidates are."""
        return value in flags or value.constant in (0, 1)

    while True:
        flags.clear()
        flags.update(value for phi in phis for value in (phi.current, phi.final))
        for node in nodes:
            operation, operands = node.operation, node.operands
            if (
                operation in _COMPARISONS
                or (operation in _LOGIC and all(map(is_flag, operands)))
                or (operation is ops.SELECT and all(map(is_flag, operands[1:])))
            ):
                flags.update(node.results)
        remaining = [phi for phi in phis if is_flag(phi.initial) and is_flag(phi.next)]
        if len(remaining) == len(phis):
            return flags
        phis = remaining
