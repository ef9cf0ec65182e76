"""Print scheduled statements as C++."""

from collections import defaultdict

from godsont.sim.codegen.expressions import Dialect
from godsont.sim.codegen.graph import Node, Op
from godsont.sim.codegen.scheduler import (
    INLINE_OPS,
    Action,
    Branch,
    Scheduler,
    Statement,
    flatten_cheap_branches,
    walk_statements,
)

# A guard must be able to save this many instructions, as it can be mispredicted.
_MIN_VECTOR_BRANCH_COST = 18
_MIN_SCALAR_BRANCH_COST = 6


class StatementPrinter:
    """A value that is used outside its branch is declared before it, as zero.

    Zero is a safe operand for the code that may then run needlessly: it is a valid address and
    table index.
    """

    def __init__(self, scheduler: Scheduler, dialect: Dialect) -> None:
        self._operands, self._dialect = scheduler.operands, dialect
        min_cost = _MIN_VECTOR_BRANCH_COST if dialect.is_vector else _MIN_SCALAR_BRANCH_COST
        self._statements = flatten_cheap_branches(scheduler.statements, min_cost)
        self._hoisted: dict[Node, Branch] = {}
        self._declared_before: dict[Branch | Action, list[Node]] = defaultdict(list)
        self._saved_states: set[Node] = set()
        self._masks_in_full: set[Node] = set()
        self._find_escaping_values()

    def format_lines(self) -> list[str]:
        """Return the C++ lines of all scheduled statements."""
        return self._format_body(self._statements)

    def _list_inputs(self, statement: Statement) -> tuple[Node, ...]:
        """Return the nodes that ``statement`` reads directly; for a branch, its condition."""
        if isinstance(statement, Branch):
            return (statement.guard.condition,)
        return self._operands[statement] if isinstance(statement, Node) else (statement.value,)

    def _find_escaping_values(self) -> None:
        """Find the values that outlive their branch, and the states read after their store."""
        scopes: dict[Node, tuple[Branch, ...]] = {}
        stores: dict[Node, Branch | Action] = {}
        for statement, enclosing in walk_statements(self._statements):
            inputs = self._list_inputs(statement)
            is_conditional = isinstance(statement, Branch) or (
                isinstance(statement, Node) and statement.op is Op.SELECT
            )
            self._masks_in_full.update(inputs[1:] if is_conditional else inputs)
            for node in inputs:
                if node in stores:
                    self._declared_before[stores.pop(node)].append(node)
                scope = scopes.get(node, ())
                while scope != enclosing[: len(scope)]:
                    self._hoisted[node], scope = scope[-1], scope[:-1]
                    scopes[node] = scope
            if isinstance(statement, Node):
                scopes[statement] = enclosing
            elif isinstance(statement, Action) and statement.overwritten_state:
                stores[statement.overwritten_state] = enclosing[0] if enclosing else statement
        for node, branch in self._hoisted.items():
            self._declared_before[branch].append(node)

    def _format_name(self, node: Node) -> str:
        """Return the variable name of ``node``, or its expression if it is an inlined leaf."""
        if node.op in INLINE_OPS and node not in self._saved_states:
            return self._dialect.format_leaf(node)
        return f"n{node.index}"

    def _format_body(self, statements: list[Statement]) -> list[str]:
        """Return the C++ lines of ``statements``, with each branch as an ``if`` block."""
        lines = []
        for statement in statements:
            if isinstance(statement, Node):
                lines.append(self._format_definition(statement))
                continue
            lines += map(self._format_declaration, self._declared_before.get(statement, ()))
            if isinstance(statement, Action):
                lines.append(statement.template.format(self._format_name(statement.value)))
            else:
                test = "is_any" if statement.guard.expected else "!is_all"
                lines.append(f"if ({test}({self._format_name(statement.guard.condition)})) {{")
                lines += [*indent(self._format_body(statement.body)), "}"]
        return lines

    def _format_declaration(self, node: Node) -> str:
        """Return the C++ declaration of ``node``, with its state's value or a placeholder."""
        value = "{}"
        if node.op is Op.STATE:
            value = self._dialect.format_state(node)
            self._saved_states.add(node)
        elif self._dialect.get_type(node).endswith("*"):
            value = "record"
        return f"{self._dialect.get_type(node)} n{node.index} = {value};"

    def _format_definition(self, node: Node) -> str:
        """Return the C++ statement that computes ``node``, declaring it unless hoisted."""
        operands = self._operands[node]
        names = [self._format_name(operand) for operand in operands]
        expression = self._dialect.format_operation(node, operands, names)
        if node.op is Op.TEST_BIT and node not in self._masks_in_full:
            expression = f"TEST_CONDITION({names[0]}, {node.value})"
        definition = f"n{node.index} = {expression};"
        if node in self._hoisted:
            return definition
        return f"{self._dialect.get_type(node)} {definition}"


def indent(lines: list[str]) -> list[str]:
    """Return ``lines``, each indented by two spaces."""
    return [f"  {line}" for line in lines]
