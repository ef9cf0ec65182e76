"""Arithmetic on values of any width, from operations on words. Operands have equal widths."""

from amaranth.utils import exact_log2

from godsont.integers import ceil_div, is_power_of_two
from godsont.sim.codegen.bitvectors import LOW, Bits, BitVectors, resize, strip_zeros
from godsont.sim.codegen.graph import ALL_ONES, WORD_BITS, Node, get_flag_mask

_WORD_SHIFT = exact_log2(WORD_BITS)


class Arithmetic(BitVectors):
    """Amaranth's arithmetic operators. Results are truncated to the first operand's width."""

    def add(self, a: Bits, b: Bits) -> Bits:
        """Return ``a + b``, truncated to the width of ``a``."""
        return self.unpack(self._add_words(self.pack(a), self.pack(b)), len(a))

    def subtract(self, a: Bits, b: Bits) -> Bits:
        """Return ``a - b``, truncated to the width of ``a``."""
        graph, borrow, words = self.graph, self.graph.false, []
        for x, y in zip(self.pack(a), self.pack(b), strict=True):
            words.append(graph.subtract(graph.subtract(x, y), graph.keep_bits(borrow, 1)))
            borrow = self._extend_comparison(x, y, borrow)
        return self.unpack(words, len(a))

    def negate(self, a: Bits) -> Bits:
        """Return the two's complement of ``a``."""
        return self.subtract((LOW,) * len(a), a)

    def multiply(self, a: Bits, b: Bits) -> Bits:
        """Return ``a * b``, truncated to the width of ``a``."""
        graph, multiplicand = self.graph, self.pack(a)
        total = [graph.false] * len(multiplicand)
        for index, factor in enumerate(self.pack(b)):
            for offset, operation in enumerate((graph.multiply, graph.multiply_high), index):
                product = [operation(word, factor) for word in multiplicand[: len(total) - offset]]
                total[offset:] = self._add_words(total[offset:], product)
        return self.unpack(total, len(a))

    def divide(self, a: Bits, b: Bits, is_signed: bool) -> tuple[Bits, Bits]:
        """Return the floored quotient and the remainder; both are zero if ``b`` is."""
        graph, zero = self.graph, (LOW,) * len(a)
        if is_signed and a:
            quotient, remainder = self._divide_signed(a, b)
        else:
            quotient, remainder = self._divide_unsigned(a, b)
        is_zero = graph.invert(self.reduce_or(b))
        return self.select(is_zero, zero, quotient), self.select(is_zero, zero, remainder)

    def compare_less(self, a: Bits, b: Bits, is_signed: bool = False) -> Node:
        """Return the mask of ``a < b``, compared as two's complement if ``is_signed``."""
        graph, is_less = self.graph, self.graph.false
        if is_signed and a and not a[-1] == b[-1] == LOW:
            a, b = (bits[:-1] + self.map_words(graph.invert, bits[-1:]) for bits in (a, b))
        for x, y in zip(self.pack(a), self.pack(b), strict=True):
            is_less = self._extend_comparison(x, y, is_less)
        return is_less

    def shift_left(self, a: Bits, distance: Bits) -> Bits:
        """Return ``a << distance``, truncated to the width of ``a``."""
        graph, words = self.graph, self.pack(a)
        if len(words) == 1 and len(distance) <= WORD_BITS:
            return self.unpack([graph.shift_left_by(words[0], self.pack_word(distance))], len(a))
        fine_bits = _WORD_SHIFT + 1 if len(words) == 2 else _WORD_SHIFT
        words = self._shift_words(words[::-1], distance, fine_bits)[::-1]
        fine = self.pack_word(distance[:fine_bits])
        pairs = zip([graph.false, *words], words, strict=False)
        return self.unpack([graph.funnel_left(low, high, fine) for low, high in pairs], len(a))

    def shift_right(self, a: Bits, distance: Bits, is_signed: bool, width: int) -> Bits:
        """Return ``width`` bits of ``a >> distance``."""
        graph = self.graph
        if is_signed and a and a[-1] != LOW:
            positive = self.map_words(graph.make_xor, a, a[-1:] * len(a))
            shifted = self.shift_right(positive, distance, False, width)
            return self.map_words(graph.make_xor, shifted, a[-1:] * width)
        words = self.pack(strip_zeros(a))
        if len(words) == 1 and len(distance) <= WORD_BITS:
            return self.unpack([graph.shift_right_by(words[0], self.pack_word(distance))], width)
        has_fine_shift = bool(strip_zeros(distance[:_WORD_SHIFT]))
        fine_bits = _WORD_SHIFT + 1 if len(words) == 2 and has_fine_shift else _WORD_SHIFT
        words = self._shift_words(words, distance, fine_bits)
        fine = self.pack_word(distance[:fine_bits])
        pairs = list(zip(words, [*words[1:], graph.false], strict=False))
        pairs = pairs[: ceil_div(width, WORD_BITS)]
        return self.unpack([graph.funnel_right(low, high, fine) for low, high in pairs], width)

    def _shift_words(self, words: list[Node], distance: Bits, fine_bits: int) -> list[Node]:
        """Move ``words`` towards index 0, by the bits of ``distance`` from ``fine_bits`` up."""
        graph, overflow_bits = self.graph, []
        for position, bit in reversed(list(enumerate(distance))[fine_bits:]):
            step = 1 << position - _WORD_SHIFT
            if step >= len(words):
                overflow_bits.append(bit)
                continue
            pairs = zip(words[step:] + [graph.false] * step, words, strict=True)
            words = [graph.select(self.to_mask(bit), moved, kept) for moved, kept in pairs]
        overflows = self.reduce_or(tuple(overflow_bits))
        return [graph.select(overflows, graph.false, word) for word in words]

    def _add_words(self, a: list[Node], b: list[Node]) -> list[Node]:
        """Return the words of ``a + b``, least significant first, without the final carry."""
        graph, carry, words = self.graph, self.graph.false, []
        for x, y in zip(a, b, strict=True):
            partial_sum, first_carry = self._add_with_carry_out(x, y)
            total, second_carry = self._add_with_carry_out(partial_sum, graph.keep_bits(carry, 1))
            words.append(total)
            carry = graph.make_or(first_carry, second_carry)
        return words

    def _add_with_carry_out(self, x: Node, y: Node) -> tuple[Node, Node]:
        """Return the low word of ``x + y`` and the mask of its carry."""
        graph, total = self.graph, self.graph.add(x, y)
        if x.ones + y.ones <= ALL_ONES:
            return total, graph.false
        if flag := get_flag_mask(y):
            return total, graph.make_and(flag, graph.compare_equal(total, graph.false))
        return total, graph.compare_less(total, y)

    def _extend_comparison(self, x: Node, y: Node, is_rest_less: Node) -> Node:
        """Return whether a value is less than another, from their top words and the rest."""
        graph = self.graph
        is_tie_lost = graph.make_and(graph.compare_equal(x, y), is_rest_less)
        return graph.make_or(graph.compare_less(x, y), is_tie_lost)

    def _divide_unsigned(self, a: Bits, b: Bits) -> tuple[Bits, Bits]:
        """Return the unsigned quotient and remainder of ``a / b``, each as wide as ``a``."""
        graph, width = self.graph, len(a)
        a, b = strip_zeros(a), strip_zeros(b)
        if max(len(a), len(b)) <= WORD_BITS:
            x, y = self.pack_word(a), self.pack_word(b)
            ratio = graph.divide(x, y)
            if y.is_constant and is_power_of_two(y.value):
                return resize(a[len(b) - 1 :], width), resize(a[: len(b) - 1], width)
            rest = self.unpack([graph.subtract(x, graph.multiply(ratio, y))], len(b))
            return self.unpack([ratio], width), resize(rest, width)
        quotient: Bits = ()
        remainder, divisor = (LOW,) * len(b), (*b, LOW)
        for bit in reversed(a):  # Restoring division.
            trial = (bit, *remainder)
            is_less = self.compare_less(trial, divisor)
            remainder = self.select(is_less, trial, self.subtract(trial, divisor))[:-1]
            quotient = self.from_mask(graph.invert(is_less)) + quotient
        return resize(quotient, width), resize(remainder, width)

    def _divide_signed(self, a: Bits, b: Bits) -> tuple[Bits, Bits]:
        """Return the signed quotient of ``a / b``, rounded down, and its remainder."""
        graph, a_sign, b_sign = self.graph, self.to_mask(a[-1]), self.to_mask(b[-1])
        magnitudes = self._negate_if(a_sign, a), self._negate_if(b_sign, b)
        quotient, remainder = self._divide_unsigned(*magnitudes)
        signs_differ = graph.make_xor(a_sign, b_sign)
        rounds_down = graph.make_and(signs_differ, self.reduce_or(remainder))
        quotient = self._negate_if(signs_differ, quotient)
        remainder = self._negate_if(a_sign, remainder)
        return (
            self.subtract(quotient, resize(self.from_mask(rounds_down), len(a))),
            self.select(rounds_down, self.add(remainder, b), remainder),
        )

    def _negate_if(self, condition: Node, a: Bits) -> Bits:
        """Return ``-a`` where the mask ``condition`` is true, else ``a``."""
        return self.select(condition, self.negate(a), a)
