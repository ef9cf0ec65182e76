"""Order a phase's nodes, and guard the logic that is needed only under a condition.

A node's region is the guards that all its uses share: the enable of a write, the
arm of a multiplexer, or the mask of an AND. Its code is skipped when no lane meets the guard.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from godsont.sim.codegen.graph import Node, Op, collect_cone
from godsont.sim.codegen.optimizer import Substitutes, estimate_cost, estimate_tree_costs

INLINE_OPS = frozenset((Op.CONSTANT, Op.STATE, Op.INBOX, Op.NOW))
"""These are written where they are used, and get no statement."""
_ACTION_COST = 2


class Guard(NamedTuple):
    """Some lane's ``condition`` is ``expected``."""

    condition: Node
    expected: bool


type Region = tuple[Guard, ...]


class Action(NamedTuple):
    """A statement, with ``{}`` for ``value``, that may be skipped if no lane has ``enable``.

    Actions with one enable share a branch, except an urgent one, which must not wait for the rest.
    """

    template: str
    value: Node
    enable: Node
    overwritten_state: Node | None = None
    is_urgent: bool = False


@dataclass(eq=False)
class Branch:
    """Unless ``is_required``, the ``body`` gives the same results without its ``guard``."""

    guard: Guard
    body: list[Statement] = field(default_factory=list)
    is_required: bool = False


type Statement = Node | Action | Branch


class Scheduler:
    """``statements`` computes ``actions``. A node's operands are those in ``operands``."""

    def __init__(self, actions: Sequence[Action], substitutes: Substitutes) -> None:
        self._substitutes = substitutes
        actions = [
            action._replace(value=self._resolve(action.value), enable=self._resolve(action.enable))
            for action in actions
        ]
        roots = [node for action in actions for node in (action.value, action.enable)]
        self._cone = collect_cone(roots, self._resolve_operands)
        self.operands = {node: self._resolve_operands(node) for node in self._cone}
        self._tree_costs = estimate_tree_costs(self._cone)
        self._regions: dict[Node, Region] = {}
        self._entries: dict[Guard, list[Node]] = defaultdict(list)
        self._scheduled = {node for node in self._cone if node.op in INLINE_OPS}
        self._assign_regions(actions)
        self.statements: list[Statement] = []
        groups = defaultdict(list)
        for index, action in enumerate(self._order_readers_first(actions)):
            is_separate = action.enable.is_constant or action.is_urgent
            groups[index if is_separate else action.enable].append(action)
        for group in groups.values():
            self._schedule_actions(group)

    def _resolve(self, node: Node) -> Node:
        """Return the substitute of ``node``, or ``node`` itself if it has none."""
        return self._substitutes.get(node, node)

    def _resolve_operands(self, node: Node) -> tuple[Node, ...]:
        """Return the operands of ``node``, each replaced by its substitute if it has one."""
        return tuple([self._substitutes.get(operand, operand) for operand in node.operands])

    def _make_guard(self, condition: Node, expected: bool = True) -> Guard:
        """Return the guard ``condition == expected``, with a leading NOT folded into it."""
        if condition.op is Op.NOT:
            return Guard(self.operands[condition][0], not expected)
        return Guard(condition, expected)

    def _list_uses(self, node: Node) -> list[tuple[Node, Guard | None]]:
        """Return the operands of ``node``, each with its guard; a guard's condition comes first."""
        operands = self.operands[node]
        if node.op is Op.SELECT:
            condition, if_true, if_false = operands
            guards = self._make_guard(condition), self._make_guard(condition, False)
            return [(condition, None), (if_true, guards[0]), (if_false, guards[1])]
        if node.op is Op.AND and not operands[1].is_constant:
            mask, other = sorted(
                operands, key=lambda x: (not x.is_mask, self._tree_costs.get(x, 0))
            )
            if mask.is_mask:
                return [(mask, None), (other, self._make_guard(mask))]
        return [(operand, None) for operand in operands]

    def _assign_regions(self, actions: Sequence[Action]) -> None:
        """Assign each node that ``actions`` need the guards that all of its uses share."""
        for action in actions:
            guard = None if action.enable.is_constant else self._make_guard(action.enable)
            self._add_use(action.enable, (), None)
            self._add_use(action.value, (), guard)
        for node in _sort_users_first(self._cone):
            for operand, guard in self._list_uses(node):
                self._add_use(operand, self._regions[node], guard)
                if guard:
                    self._entries[guard].append(operand)

    def _add_use(self, node: Node, region: Region, guard: Guard | None) -> None:
        """Narrow the region of ``node`` to include a use in ``region`` under ``guard``."""
        if guard and guard not in region:
            region = (*region, guard)
        if node in self._regions:
            region = tuple([each for each in self._regions[node] if each in region])
        self._regions[node] = region

    def _order_readers_first(self, actions: Sequence[Action]) -> list[Action]:
        """Put each store after the actions that read its old value, which then needs no copy."""
        states_read: dict[Node, int] = {}  # A set of actions, as bits.
        writers = {action.overwritten_state: 1 << index for index, action in enumerate(actions)}
        for node in _sort_users_first(self._cone)[::-1]:
            states_read[node] = writers.get(node, 0)
            for operand in self.operands[node]:
                states_read[node] |= states_read[operand]
        reads = [states_read[action.value] | states_read[action.enable] for action in actions]
        ordered, visited = [], set()

        def visit(index: int) -> None:
            """Append action ``index`` once, after the actions that read what it stores."""
            if index not in visited:
                visited.add(index)
                for reader, read in enumerate(reads):
                    if read >> index & 1:
                        visit(reader)
                ordered.append(actions[index])

        for index in range(len(actions)):
            visit(index)
        return ordered

    def _schedule_actions(self, actions: list[Action]) -> None:
        """Schedule ``actions``, which have one enable."""
        enable, bodies = actions[0].enable, [self.statements]
        region: Region = ()
        if not enable.is_constant:
            region = (self._make_guard(enable),)
            for node in (enable, *self._find_outer_operands([a.value for a in actions], region)):
                self._schedule_node(node, (), bodies)
            # A value from an earlier branch is valid only if that branch ran.
            stored = [action.value for action in actions if action.overwritten_state]
            is_required = any(node in self._scheduled and self._regions[node] for node in stored)
            self.statements.append(branch := Branch(region[0], is_required=is_required))
            bodies.append(branch.body)
        for action in actions:
            self._schedule_node(action.value, region, bodies)
            bodies[-1].append(action)

    def _schedule_node(
        self, node: Node, open_region: Region, bodies: list[list[Statement]]
    ) -> None:
        """Append ``node`` to a body of its region. ``bodies`` are those of ``open_region``."""
        if node in self._scheduled:
            return
        region, depth = self._regions[node], 0
        while depth < min(len(region), len(open_region)) and region[depth] == open_region[depth]:
            depth += 1
        bodies = bodies[: depth + 1]
        if depth < len(region):
            self._schedule_branch(node, region[: depth + 1], bodies)
            return
        for operand, _ in self._list_uses(node):
            self._schedule_node(operand, region, bodies)
        self._scheduled.add(node)
        bodies[-1].append(node)

    def _schedule_branch(self, entry: Node, region: Region, bodies: list[list[Statement]]) -> None:
        """Add a branch for ``region`` that computes ``entry``, and whatever else is ready there."""
        branch = Branch(region[-1])
        for node in (branch.guard.condition, *self._find_outer_operands([entry], region)):
            self._schedule_node(node, region[:-1], bodies)
        for node in (entry, *self._entries[branch.guard]):
            if node not in self._scheduled and not self._find_outer_operands([node], region):
                self._schedule_node(node, region, [*bodies, branch.body])
        bodies[-1].append(branch)

    def _find_outer_operands(self, roots: list[Node], region: Region) -> list[Node]:
        """Return the unscheduled nodes outside ``region`` that ``roots`` are, or need."""
        outer, visited, pending = [], set(), roots[::-1]
        while pending:
            node = pending.pop()
            if node in visited or node in self._scheduled:
                continue
            visited.add(node)
            if self._regions[node][: len(region)] == region:
                pending += self.operands[node][::-1]
                pending += [guard.condition for guard in self._regions[node][len(region) :]]
            else:
                outer.append(node)
        return outer


def flatten_cheap_branches(statements: list[Statement], min_cost: int) -> list[Statement]:
    """Return ``statements`` without the guards that would save less than ``min_cost``."""
    result: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Branch):
            body = flatten_cheap_branches(statement.body, min_cost)
            if statement.is_required or sum(map(_estimate_unguarded_cost, body)) >= min_cost:
                result.append(Branch(statement.guard, body))
            else:
                result += body
        else:
            result.append(statement)
    return result


def walk_statements(
    statements: list[Statement], enclosing: tuple[Branch, ...] = ()
) -> Iterator[tuple[Statement, tuple[Branch, ...]]]:
    """Yield every statement in program order, with the branches that enclose it."""
    for statement in statements:
        yield statement, enclosing
        if isinstance(statement, Branch):
            yield from walk_statements(statement.body, (*enclosing, statement))


def _estimate_unguarded_cost(statement: Statement) -> int:
    """Return the estimated cost of ``statement``, counting a branch's body at half."""
    if isinstance(statement, Branch):
        return sum(map(_estimate_unguarded_cost, statement.body)) // 2
    return estimate_cost(statement) if isinstance(statement, Node) else _ACTION_COST


def _sort_users_first(cone: list[Node]) -> list[Node]:
    """Reverse ``cone``, but put the leaves last: a substitute can be newer than its users."""
    return sorted(reversed(cone), key=lambda node: not node.operands)
