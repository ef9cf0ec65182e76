"""The C++ expression of each node. The functions that they call are in ``engine/model.h``."""

from collections.abc import Sequence

from godsont.sim.codegen.graph import ALL_ONES, Node, Op

_TEMPLATES = {
    Op.NOT: "~{0}",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.ADD: "{0} + {1}",
    Op.SUBTRACT: "{0} - {1}",
    Op.MULTIPLY: "{0} * {1}",
    Op.MULTIPLY_HIGH: "multiply_high({0}, {1})",
    Op.DIVIDE: "divide({0}, {1})",
    Op.SHIFT_LEFT: "{0} << {value}",
    Op.SHIFT_RIGHT: "{0} >> {value}",
    Op.SHIFT_LEFT_BY: "shift_left({0}, {1})",
    Op.SHIFT_RIGHT_BY: "shift_right({0}, {1})",
    Op.FUNNEL_LEFT: "funnel_left({0}, {1}, {2})",
    Op.FUNNEL_RIGHT: "funnel_right({0}, {1}, {2})",
    Op.TEST_BIT: "TEST_BIT({0}, {value})",
    Op.EQUAL: "MASK({0} == {1})",
    Op.LESS: "MASK({0} < {1})",
    Op.LESS_SIGNED: "MASK(SIGNED({0}) < SIGNED({1}))",
    Op.SELECT: "SELECT({0}, {1}, {2})",
}
UNIFORM_OPS = frozenset((Op.CONSTANT, Op.INBOX, Op.NOW))
"""These have the same value in every lane."""


class Constants:
    """The arrays that a source file defines before its functions."""

    def __init__(self) -> None:
        self.vectors: dict[int, int] = {}
        self.tables: dict[tuple[int, ...], int] = {}

    def format_definitions(self) -> list[str]:
        """Return the C++ lines that define the lookup tables and the vector constants."""
        lines = [
            f"static const u32 table{index}[] = {{{', '.join(map(hex, entries))}}};"
            for entries, index in self.tables.items()
        ]
        if self.vectors:
            # From a mutable array the compiler takes memory operands, and does not broadcast.
            values = ", ".join(f"SPLAT({value:#x}u)" for value in self.vectors)
            lines.append(f"Vector constants[] = {{{values}}};")
        return lines


class Dialect:
    """Formats nodes for all lanes at once (``is_vector``), or for the one that is ``lane``."""

    def __init__(self, constants: Constants, is_vector: bool) -> None:
        self.constants, self.is_vector = constants, is_vector
        self.word_type = "Vector" if is_vector else "u32"

    def get_type(self, node: Node) -> str:
        """Return the C++ type of the variable that holds ``node``."""
        if node.op is not Op.ROW or node.value[1] == 1:
            return self.word_type
        return "Row" if self.is_vector else "const u8*"

    def format_state(self, state: Node) -> str:
        """Return the C++ lvalue of the state word ``state``."""
        return f"{'VECTOR' if self.is_vector else 'WORD'}({state.value})"

    def format_leaf(self, node: Node) -> str:
        """Return a state or a uniform node as an operand."""
        if node.op is Op.STATE:
            return self.format_state(node)
        if not self.is_vector:
            return format_uniform(node)
        if node.is_constant and node.value not in (0, ALL_ONES):
            vectors = self.constants.vectors
            return f"constants[{vectors.setdefault(node.value, len(vectors))}]"
        return f"SPLAT({format_uniform(node)})"

    def format_operation(self, node: Node, operands: Sequence[Node], names: Sequence[str]) -> str:
        """Return the expression of ``node``, whose ``operands`` are called ``names``."""
        match node.op:
            case Op.STROBE:
                address = f"group + {node.value} + SLOT_BYTES * parity"
                return (
                    f"load_strobes({address})" if self.is_vector else f"u32(i8(({address})[lane]))"
                )
            case Op.TABLE:
                tables = self.constants.tables
                return f"look_up(table{tables.setdefault(node.value, len(tables))}, {names[0]})"
            case Op.ROW:
                return self._format_row(node, operands[0], names[0])
            case Op.LOAD if operands[0].value[1] == 1:
                return names[0]
            case Op.LOAD if self.is_vector:
                return f"{names[0]}.word{node.value[0]}"
            case Op.LOAD:
                return f"AT(u32, {names[0]} + {4 * node.value[0]})"
            case Op.DIVIDE if operands[1].is_constant:
                return f"{names[0]} / {format_uniform(operands[1])}"
            case Op.SHIFT_LEFT_BY | Op.SHIFT_RIGHT_BY if node.operands[1].ones < 32:
                return f"{names[0]} {'<<' if node.op is Op.SHIFT_LEFT_BY else '>>'} {names[1]}"
        return _TEMPLATES[node.op].format(*names, value=node.value)

    def _format_row(self, row: Node, address: Node, name: str) -> str:
        """Return the C++ expression of ``row`` at ``address``, whose variable is ``name``."""
        displacement, word_count = row.value
        if address.op in UNIFORM_OPS:
            name = format_uniform(address)
        if self.is_vector:
            function = "load_words" if word_count == 1 else "load_rows"
            return f"{function}(records + {displacement}, {name})"
        pointer = f"record + {displacement} + {name}"
        return f"AT(u32, {pointer})" if word_count == 1 else f"record + {displacement} + {name}"


def format_uniform(node: Node) -> str:
    """Return the scalar expression of a node that has the same value in every lane."""
    if node.op is Op.INBOX:
        return "({} + {} * parity)".format(*node.value)
    return "now" if node.op is Op.NOW else f"{node.value:#x}u"
