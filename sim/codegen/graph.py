"""A hash-consed graph of operations on 32-bit words, which folds constants as it is built."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any

from godsont.integers import floor_log2, is_power_of_two

WORD_BITS = 32
WORD_BYTES = 4
ALL_ONES = (1 << WORD_BITS) - 1
ROW_WORDS = 4
"""The words that one ``ROW`` node reads."""
_SIGN_BIT = 1 << WORD_BITS - 1


class Op(Enum):
    """An operation, and what its node's ``value`` holds."""

    __hash__ = object.__hash__  # Enum's own is written in Python.

    CONSTANT = auto()  # The constant.
    STATE = auto()  # The offset of a vector in the group.
    STROBE = auto()  # The offset of an input's valid or credit flags in the group.
    INBOX = auto()  # (Offset in the record, slot size). It is the address of this cycle's payload.
    NOW = auto()
    NOT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    MULTIPLY_HIGH = auto()
    DIVIDE = auto()  # A divisor of zero acts as one.
    SHIFT_LEFT = auto()  # The distance.
    SHIFT_RIGHT = auto()  # The distance.
    SHIFT_LEFT_BY = auto()  # The second operand is the distance; from 32 the result is zero.
    SHIFT_RIGHT_BY = auto()
    FUNNEL_LEFT = auto()  # The high word of (low, high) << distance, for a distance below 64.
    FUNNEL_RIGHT = auto()  # The low word of (low, high) >> distance.
    TEST_BIT = auto()  # The bit's index.
    EQUAL = auto()
    LESS = auto()
    LESS_SIGNED = auto()
    SELECT = auto()
    TABLE = auto()  # The entries.
    ROW = auto()  # (Offset from the address operand, word count). It is read through LOAD nodes.
    LOAD = auto()  # (Word's index in the ROW, offsets of the storage that it may read).
    RAM_LOAD = auto()  # (RAM, word's index in the row). The operand is the row's index.


class Node:
    """``ones`` has the bits that can be set. A mask is either zero or all ones."""

    __slots__ = ("index", "is_mask", "ones", "op", "operands", "value")

    def __init__(
        self, index: int, op: Op, operands: tuple[Node, ...], value: Any, ones: int, is_mask: bool
    ) -> None:
        self.index, self.op, self.operands, self.value = index, op, operands, value
        self.ones, self.is_mask = ones, is_mask

    @property
    def is_constant(self) -> bool:
        """Whether this node is a constant, held in ``value``."""
        return self.op is Op.CONSTANT


class Graph:
    """Creates nodes. A node's operands have lower indices in ``nodes`` than it has."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._unique: dict[tuple[Any, ...], Node] = {}
        self.false = self.make_constant(0)
        self.true = self.make_constant(ALL_ONES)

    def make(
        self,
        op: Op,
        *operands: Node,
        value: Any = None,
        ones: int = ALL_ONES,
        is_mask: bool = False,
    ) -> Node:
        """Return the one node with these fields, without simplifying it."""
        if not ones and op is not Op.CONSTANT:
            return self.false
        key = op, operands, value, ones
        node = self._unique.get(key)
        if node is None:
            node = self._unique[key] = Node(len(self.nodes), op, operands, value, ones, is_mask)
            self.nodes.append(node)
        return node

    def make_constant(self, value: int) -> Node:
        """Return the constant node for the low 32 bits of ``value``."""
        value &= ALL_ONES
        return self.make(Op.CONSTANT, value=value, ones=value, is_mask=value in (0, ALL_ONES))

    def invert(self, a: Node) -> Node:
        """Return the node for ``~a``."""
        if a.is_constant:
            return self.make_constant(~a.value)
        if a.op is Op.NOT:
            return a.operands[0]
        return self.make(Op.NOT, a, is_mask=a.is_mask)

    def make_and(self, a: Node, b: Node) -> Node:
        """Return the node for ``a & b``."""
        a, b = _order_operands(a, b)
        if a is b:
            return a
        if _are_complements(a, b):
            return self.false
        if b.is_constant:
            if a.is_constant:
                return self.make_constant(a.value & b.value)
            if not a.ones & ~b.value:
                return a
            if a.op is Op.AND and a.operands[1].is_constant:
                return self.keep_bits(a.operands[0], a.operands[1].value & b.value)
        if b.op is Op.AND and a in b.operands:
            return b
        return self.make(Op.AND, a, b, ones=a.ones & b.ones, is_mask=a.is_mask and b.is_mask)

    def keep_bits(self, a: Node, bits: int) -> Node:
        """Return the node for ``a & bits``, where ``bits`` is a constant."""
        return self.make_and(a, self.make_constant(bits))

    def make_or(self, a: Node, b: Node) -> Node:
        """Return the node for ``a | b``."""
        a, b = _order_operands(a, b)
        if a is b or b is self.false:
            return a
        if _are_complements(a, b):
            return self.true
        if b.is_constant and (a.is_constant or not a.ones & ~b.value):
            return self.make_constant(a.ones | b.value)
        if a.op is Op.NOT and b.op is Op.NOT:
            return self.invert(self.make_and(a.operands[0], b.operands[0]))
        return self.make(Op.OR, a, b, ones=a.ones | b.ones, is_mask=a.is_mask and b.is_mask)

    def make_xor(self, a: Node, b: Node) -> Node:
        """Return the node for ``a ^ b``."""
        a, b = _order_operands(a, b)
        if a is b:
            return self.false
        if a.is_constant:
            return self.make_constant(a.value ^ b.value)
        if b is self.false:
            return a
        if b is self.true:
            return self.invert(a)
        return self.make(Op.XOR, a, b, ones=a.ones | b.ones, is_mask=a.is_mask and b.is_mask)

    def add(self, a: Node, b: Node) -> Node:
        """Return the node for the low word of ``a + b``."""
        a, b = _order_operands(a, b)
        if not a.ones & b.ones:
            return self.make_or(a, b)
        if a.is_constant:
            return self.make_constant(a.value + b.value)
        ones = _fill_below(a.ones + b.ones) & -_get_lowest_bit(a.ones | b.ones)
        for term, other in ((a, b), (b, a)):
            if flag := get_flag_mask(term):  # A true mask is -1.
                return self.make(Op.SUBTRACT, other, flag, ones=ones)
        return self.make(Op.ADD, a, b, ones=ones)

    def subtract(self, a: Node, b: Node) -> Node:
        """Return the node for the low word of ``a - b``."""
        if b is self.false:
            return a
        if a.is_constant and b.is_constant:
            return self.make_constant(a.value - b.value)
        if flag := get_flag_mask(b):
            return flag if a is self.false else self.make(Op.ADD, a, flag)
        return self.make(Op.SUBTRACT, a, b)

    def multiply(self, a: Node, b: Node) -> Node:
        """Return the low word of the product."""
        a, b = _order_operands(a, b)
        if a.is_constant:
            return self.make_constant(a.value * b.value)
        if b.is_constant and is_power_of_two(b.value):
            return self.shift(a, floor_log2(b.value))
        return self.make(Op.MULTIPLY, a, b, ones=_fill_below(a.ones * b.ones))

    def multiply_high(self, a: Node, b: Node) -> Node:
        """Return the high word of the unsigned product."""
        a, b = _order_operands(a, b)
        if a.is_constant:
            return self.make_constant(a.value * b.value >> WORD_BITS)
        return self.make(Op.MULTIPLY_HIGH, a, b, ones=_fill_below(a.ones * b.ones >> WORD_BITS))

    def divide(self, a: Node, b: Node) -> Node:
        """Return the unsigned quotient, or ``a`` if ``b`` is zero."""
        if b is self.false:
            return a
        if not b.is_constant:
            return self.make(Op.DIVIDE, a, b, ones=_fill_below(a.ones))
        if a.is_constant:
            return self.make_constant(a.value // b.value)
        if is_power_of_two(b.value):
            return self.shift(a, -floor_log2(b.value))
        return self.make(Op.DIVIDE, a, b, ones=_fill_below(a.ones // b.value))

    def shift(self, a: Node, distance: int) -> Node:
        """Shift left by ``distance``, or right if it is negative."""
        if not distance:
            return a
        if abs(distance) >= WORD_BITS:
            return self.false
        ones = a.ones << distance & ALL_ONES if distance > 0 else a.ones >> -distance
        if a.is_constant:
            return self.make_constant(ones)
        op = Op.SHIFT_LEFT if distance > 0 else Op.SHIFT_RIGHT
        return self.make(op, a, value=abs(distance), ones=ones)

    def shift_left_by(self, a: Node, distance: Node) -> Node:
        """Return the node for the low word of ``a << distance``."""
        if distance.is_constant:
            return self.shift(a, distance.value)
        ones = _fill_below(a.ones << min(distance.ones, WORD_BITS)) & -_get_lowest_bit(a.ones)
        return self.make(Op.SHIFT_LEFT_BY, a, distance, ones=ones)

    def shift_right_by(self, a: Node, distance: Node) -> Node:
        """Return the node for the logical shift ``a >> distance``."""
        if distance.is_constant:
            return self.shift(a, -distance.value)
        return self.make(Op.SHIFT_RIGHT_BY, a, distance, ones=_fill_below(a.ones))

    def funnel_left(self, low: Node, high: Node, distance: Node) -> Node:
        """Return the high word of the pair ``high:low`` shifted left by ``distance``."""
        if distance.is_constant:
            carried = self.shift(low, distance.value - WORD_BITS)
            return self.make_or(self.shift(high, distance.value), carried)
        if not low.ones << distance.ones >> WORD_BITS:
            return self.shift_left_by(high, distance)
        return self.make(Op.FUNNEL_LEFT, low, high, distance)

    def funnel_right(self, low: Node, high: Node, distance: Node) -> Node:
        """Return the low word of the pair ``high:low`` shifted right by ``distance``."""
        if distance.is_constant:
            carried = self.shift(high, WORD_BITS - distance.value)
            return self.make_or(self.shift(low, -distance.value), carried)
        if high is self.false:
            return self.shift_right_by(low, distance)
        return self.make(Op.FUNNEL_RIGHT, low, high, distance)

    def extract_bit(self, a: Node, index: int) -> Node:
        """Return bit ``index`` of ``a`` as a mask."""
        if a.is_mask:
            return a
        return self.make(Op.TEST_BIT, a, value=index, is_mask=True)

    def compare_equal(self, a: Node, b: Node) -> Node:
        """Return the mask of ``a == b``."""
        a, b = _order_operands(a, b)
        if a is b:
            return self.true
        if b.is_constant and (a.is_constant or b.value & ~a.ones):
            return self.false
        return self.make(Op.EQUAL, a, b, is_mask=True)

    def compare_less(self, a: Node, b: Node) -> Node:
        """Return the mask of the unsigned comparison ``a < b``."""
        if b is self.false or a is b or (a.is_constant and a.value >= b.ones):
            return self.false
        if b.is_constant and a.ones < b.value:
            return self.true
        if (a.ones | b.ones) & _SIGN_BIT:
            if a is self.false:
                return self.invert(self.compare_equal(a, b))
            return self.make(Op.LESS, a, b, is_mask=True)
        return self.make(Op.LESS_SIGNED, a, b, is_mask=True)  # One instruction on x86.

    def select(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        """Return ``if_true`` where the mask ``condition`` is true, else ``if_false``."""
        if condition.op is Op.NOT:
            condition, if_true, if_false = condition.operands[0], if_false, if_true
        if if_true.op is Op.SELECT and if_true.operands[0] is condition:
            if_true = if_true.operands[1]
        if if_false.op is Op.SELECT and if_false.operands[0] is condition:
            if_false = if_false.operands[2]
        if condition is self.true or if_true is if_false:
            return if_true
        if condition is self.false:
            return if_false
        if if_false is self.false:
            return self.make_and(condition, if_true)
        if if_true is self.false:
            return self.make_and(self.invert(condition), if_false)
        if if_true is self.true:
            return self.make_or(condition, if_false)
        ones, is_mask = if_true.ones | if_false.ones, if_true.is_mask and if_false.is_mask
        return self.make(Op.SELECT, condition, if_true, if_false, ones=ones, is_mask=is_mask)

    def look_up(self, entries: tuple[int, ...], index: Node) -> Node:
        """Return the node for ``entries[index]``, a lookup in a constant table."""
        if index.is_constant:
            return self.make_constant(entries[index.value])
        ones = 0
        for entry in entries:
            ones |= entry
        return self.make(Op.TABLE, index, value=entries, ones=ones)

    def load(
        self, address: Node, word: int, ones: int, sources: frozenset[int], is_narrow: bool = False
    ) -> Node:
        """Return word ``word`` at byte ``address`` of the instance's record.

        ``sources`` are the offsets of the storage that it may lie in. ``is_narrow`` says that the
        storage is written a word at a time, so that reading several at once would stall the host.
        """
        count = 1 if is_narrow else ROW_WORDS
        row = self.make(Op.ROW, address, value=(word // count * count * WORD_BYTES, count))
        return self.make(Op.LOAD, row, value=(word % count, sources), ones=ones)


def locate_load(load: Node) -> tuple[Node, int]:
    """Return the address node of a ``LOAD`` node, and the word's index from that address."""
    row = load.operands[0]
    return row.operands[0], row.value[0] // WORD_BYTES + load.value[0]


def get_flag_mask(node: Node) -> Node | None:
    """Return the mask ``m`` if ``node`` is ``m & 1``."""
    if node.op is Op.AND and node.operands[1].value == 1 and node.operands[1].is_constant:
        return node.operands[0] if node.operands[0].is_mask else None
    return None


def collect_cone(
    roots: Iterable[Node], get_operands: Callable[[Node], Sequence[Node]] | None = None
) -> list[Node]:
    """Return ``roots`` and all that they depend on, operands first."""
    visited, pending = set(), list(roots)
    while pending:
        node = pending.pop()
        if node not in visited:
            visited.add(node)
            pending += get_operands(node) if get_operands else node.operands
    return sorted(visited, key=lambda node: node.index)


def _order_operands(a: Node, b: Node) -> tuple[Node, Node]:
    """Return the operands of a commutative operation in canonical order: a constant is last."""
    if (a.is_constant, a.index) > (b.is_constant, b.index):
        return b, a
    return a, b


def _are_complements(a: Node, b: Node) -> bool:
    """Return whether ``b`` is the NOT node of ``a``."""
    return b.op is Op.NOT and b.operands[0] is a


def _fill_below(maximum: int) -> int:
    """Return the bits that can be set in the low word of a value of at most ``maximum``."""
    return (1 << maximum.bit_length()) - 1 & ALL_ONES


def _get_lowest_bit(value: int) -> int:
    """Return ``value`` with only its least significant set bit kept, or 0 for 0."""
    return value & -value
