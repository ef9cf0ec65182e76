"""Values of any width, as references to bits of nodes: slices and concatenations are free."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import batched

from godsont.integers import floor_log2, is_power_of_two
from godsont.sim.codegen.graph import (
    ALL_ONES,
    WORD_BITS,
    WORD_BYTES,
    Graph,
    Node,
    Op,
    locate_load,
)

type Bit = int
"""``node.index * WORD_BITS + bit``. A mask is always referred to by its bit 0."""
type Bits = tuple[Bit, ...]

LOW: Bit = 0
HIGH: Bit = WORD_BITS
MIN_ROW_BITS = 65
"""From this width a value is stored and moved as one instance's row, not as vectors of words."""
_MIN_REPLICATION = 3


class BitVectors:
    """Packing, bitwise logic, reductions and multiplexers."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._packed: dict[Bits, Node] = {}

    def unpack(self, words: Sequence[Node], width: int) -> Bits:
        """Return the low ``width`` bits of ``words``, which are zero-extended if necessary."""
        bits: list[Bit] = []
        for word in words:
            ones = word.ones
            if word.op is Op.AND and word.operands[1].is_constant:
                word = word.operands[0]
            first, step = word.index * WORD_BITS, int(not word.is_mask)
            if word.is_constant:
                first, step = HIGH, 0
            count = min(WORD_BITS, width - len(bits))
            bits += [first + step * bit if ones >> bit & 1 else LOW for bit in range(count)]
        return (*bits, *[LOW] * (width - len(bits)))

    def pack(self, bits: Bits) -> list[Node]:
        """Return the words of ``bits``, zero-extended."""
        return [self.pack_word(chunk) for chunk in batched(bits, WORD_BITS, strict=False)]

    def pack_word(self, bits: Bits) -> Node:
        """Return the word of at most 32 ``bits``, zero-extended."""
        if bits not in self._packed:
            graph, counts = self.graph, Counter(bits)
            fields: dict[tuple[Node, int], int] = defaultdict(int)
            for position, bit in enumerate(bits):
                node, distance = graph.nodes[bit // WORD_BITS], position - bit % WORD_BITS
                if node.is_mask or counts[bit] >= _MIN_REPLICATION:
                    node, distance = self.to_mask(bit), 0
                fields[node, distance] |= 1 << position
            terms = [graph.keep_bits(graph.shift(*key), mask) for key, mask in fields.items()]
            self._packed[bits] = reduce(graph.make_or, terms, graph.false)
        return self._packed[bits]

    def to_mask(self, bit: Bit) -> Node:
        """Return the mask node that is all ones where ``bit`` is set."""
        return self.graph.extract_bit(self.graph.nodes[bit // WORD_BITS], bit % WORD_BITS)

    def from_mask(self, mask: Node) -> Bits:
        """Return the node ``mask`` as a one-bit value."""
        return (mask.index * WORD_BITS,)

    def map_words(self, operation: Callable[..., Node], *operands: Bits) -> Bits:
        """Apply a bitwise ``operation`` to ``operands`` of one width."""
        width = len(operands[0])
        if width and all(len(set(bits)) == 1 for bits in operands):
            return self.from_mask(operation(*(self.to_mask(bits[0]) for bits in operands))) * width
        columns = zip(*map(self.pack, operands), strict=True)
        return self.unpack([operation(*words) for words in columns], width)

    def select(self, condition: Node, if_true: Bits, if_false: Bits) -> Bits:
        """Return a multiplexer. Between two rows it selects the address, and loads only one."""
        graph = self.graph
        if condition is graph.true or if_true == if_false:
            return if_true
        if condition is graph.false:
            return if_false

        def select_word(a: Node, b: Node) -> Node:
            """Return ``a`` if ``condition``, else ``b``; two row loads become a single load."""
            if len(if_true) >= MIN_ROW_BITS and a.op is Op.LOAD and b.op is Op.LOAD and a is not b:
                (first, first_word), (second, second_word) = locate_load(a), locate_load(b)
                word = min(first_word, second_word)
                first = graph.add(first, graph.make_constant((first_word - word) * WORD_BYTES))
                second = graph.add(second, graph.make_constant((second_word - word) * WORD_BYTES))
                address = graph.select(condition, first, second)
                return graph.load(address, word, a.ones | b.ones, a.value[1] | b.value[1])
            return graph.select(condition, a, b)

        return self.map_words(select_word, if_true, if_false)

    def match_constant(self, expected: Iterable[tuple[Bit, int]]) -> Node:
        """Return the mask of whether each bit of the pairs ``expected`` has its value."""
        graph, result = self.graph, self.graph.true
        masks: dict[Node, list[int]] = defaultdict(lambda: [0, 0])
        for bit, value in expected:
            masks[graph.nodes[bit // WORD_BITS]][value] |= 1 << bit % WORD_BITS
        must_be_zero, must_be_false = graph.false, graph.false
        for node, (zeros, ones) in masks.items():
            if zeros & ones:
                return graph.false
            if node.is_mask and ones:
                result = graph.make_and(result, node)
            elif node.is_mask:
                must_be_false = graph.make_or(must_be_false, node)
            elif not ones:
                must_be_zero = graph.make_or(must_be_zero, graph.keep_bits(node, zeros))
            elif not zeros and is_power_of_two(ones):
                result = graph.make_and(result, graph.extract_bit(node, floor_log2(ones)))
            else:
                field = graph.keep_bits(node, zeros | ones)
                is_equal = graph.compare_equal(field, graph.make_constant(ones))
                result = graph.make_and(result, is_equal)
        result = graph.make_and(result, graph.compare_equal(must_be_zero, graph.false))
        return graph.make_and(result, graph.invert(must_be_false))

    def reduce_or(self, bits: Bits) -> Node:
        """Return the mask that is true if any of ``bits`` is set."""
        distinct = set(bits) - {LOW}
        if len(distinct) == 1:
            return self.to_mask(distinct.pop())
        return self.graph.invert(self.match_constant((bit, 0) for bit in bits))

    def reduce_and(self, bits: Bits) -> Node:
        """Return the mask that is true if all of ``bits`` are set."""
        return self.match_constant((bit, 1) for bit in bits)

    def reduce_xor(self, bits: Bits) -> Node:
        """Return the mask that is true if an odd number of ``bits`` are set."""
        graph = self.graph
        word = reduce(graph.make_xor, self.pack(bits), graph.false)
        for distance in (16, 8, 4, 2, 1):
            word = graph.make_xor(word, graph.shift(word, -distance))
        return self.to_mask(self.unpack([word], 1)[0])

    def compare_equal(self, a: Bits, b: Bits) -> Node:
        """Return the mask of ``a == b``."""
        graph = self.graph
        for variable, constant in ((a, b), (b, a)):
            if is_constant(constant):
                return self.match_constant(zip(variable, map(HIGH.__eq__, constant), strict=True))
        if len(a) == 1:
            return graph.invert(graph.make_xor(self.to_mask(a[0]), self.to_mask(b[0])))
        return reduce(
            graph.make_and, map(graph.compare_equal, self.pack(a), self.pack(b), strict=True)
        )


def is_constant(bits: Bits) -> bool:
    """Return whether each of ``bits`` is the constant ``LOW`` or ``HIGH``."""
    return all(bit in (LOW, HIGH) for bit in bits)


def make_constant_bits(value: int, width: int) -> Bits:
    """Return the low ``width`` bits of ``value`` as constants, least significant first."""
    return tuple(HIGH if value >> bit & 1 else LOW for bit in range(width))


def resize(bits: Bits, width: int) -> Bits:
    """Return ``bits`` truncated or zero-extended to ``width``."""
    return bits[:width] + (LOW,) * (width - len(bits))


def strip_zeros(bits: Bits) -> Bits:
    """Return ``bits`` without the constant zeros at its most significant end."""
    width = len(bits)
    while width and bits[width - 1] == LOW:
        width -= 1
    return bits[:width]


def split_integer(value: int, width: int) -> list[int]:
    """Return the words of the low ``width`` bits of ``value``."""
    value &= (1 << width) - 1
    return [value >> start & ALL_ONES for start in range(0, width, WORD_BITS)]
