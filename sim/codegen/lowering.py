"""Lower a circuit's combinational cells to the graph, on demand."""

from collections.abc import Callable
from functools import partial, reduce

from amaranth.utils import bits_for

from godsont.integers import floor_log2, is_power_of_two
from godsont.sim.codegen import circuit as ir
from godsont.sim.codegen.arithmetic import Arithmetic
from godsont.sim.codegen.bitvectors import HIGH, LOW, Bit, Bits, make_constant_bits, resize
from godsont.sim.codegen.circuit import (
    BIT_INDEX_MASK,
    BITWISE_OPERATORS,
    CELL_SHIFT,
    Net,
    Nets,
    UnsupportedCircuitError,
)
from godsont.sim.codegen.graph import ALL_ONES, WORD_BITS, Node


class Lowering:
    """Maps nets to bits. The caller defines the nets of inputs, registers and synchronous reads."""

    def __init__(
        self, circuit: ir.Circuit, vectors: Arithmetic, read_memory: Callable[[int, Bits], Bits]
    ) -> None:
        self._cells, self._read_memory = circuit.cells, read_memory
        self._vectors, self._graph = vectors, vectors.graph
        self._bits: dict[Net, Bit] = {0: LOW, 1: HIGH}
        self._active_slices: set[tuple[int, int, int]] = set()

    def define(self, nets: Nets, bits: Bits) -> None:
        """Record ``bits`` as the lowered values of ``nets``."""
        self._bits.update(zip(nets, bits, strict=True))

    def lower(self, nets: Nets) -> Bits:
        """Return the bits of ``nets``, lowering the cells that drive them if necessary."""
        known = self._bits
        for position, net in enumerate(nets):
            if net not in known:
                count = 1
                while position + count < len(nets) and nets[position + count] == net + count:
                    count += 1
                self._lower_driver(net >> CELL_SHIFT, net & BIT_INDEX_MASK, count)
        return tuple([known[net] for net in nets])

    def lower_condition(self, net: Net) -> Node:
        """Return the one-bit ``net`` as a mask node."""
        return self._vectors.to_mask(self.lower((net,))[0])

    def _lower_driver(self, index: int, first_bit: int, count: int) -> None:
        """Lower at least bit ``first_bit`` of a cell.

        A cell can feed itself without a bit-level loop. It is then lowered in narrower slices.
        """
        cell = self._cells.get(index)
        if cell is None:
            raise UnsupportedCircuitError("its logic reads the clock")
        start, stop = 0, cell.width
        if not _is_separable(cell):
            bits = self._lower_whole_cell(cell)
        else:
            candidates = ((0, stop), (first_bit, first_bit + count), (first_bit, first_bit + 1))
            spans = [span for span in candidates if (index, *span) not in self._active_slices]
            if not spans:
                raise UnsupportedCircuitError("it has a combinational loop")
            start, stop = spans[0]
            self._active_slices.add((index, start, stop))
            bits = self._lower_slice(cell, start, stop)
            self._active_slices.remove((index, start, stop))
        self.define(ir.get_output_nets(index, stop - start, start), bits)

    def _lower_slice(self, cell: ir.Cell, start: int, stop: int) -> Bits:
        """Return bits ``start:stop`` of a ``cell`` whose bits can be lowered separately."""
        graph, vectors = self._graph, self._vectors
        match cell:
            case ir.Operator("m", ((condition,), if_true, if_false)):
                arms = self.lower(if_true[start:stop]), self.lower(if_false[start:stop])
                return vectors.select(self.lower_condition(condition), *arms)
            case ir.Operator(operator, operands):
                binary = {"&": graph.make_and, "|": graph.make_or, "^": graph.make_xor}
                values = [self.lower(operand[start:stop]) for operand in operands]
                return vectors.map_words(binary.get(operator, graph.invert), *values)
            case ir.Priority():
                return tuple([self._lower_grant(cell, index) for index in range(start, stop)])
            case ir.AssignmentList():
                return self._lower_assignments(cell, start, stop)
        raise AssertionError(cell)

    def _lower_grant(self, cell: ir.Priority, index: int) -> Bit:
        """Return the grant bit for request ``index`` of the priority ``cell``."""
        graph = self._graph
        blockers = [self.lower_condition(net) for net in cell.blockers[index]]
        is_blocked = reduce(graph.make_or, blockers, graph.false)
        can_win = graph.make_and(self.lower_condition(cell.enable), graph.invert(is_blocked))
        grant = graph.make_and(can_win, self.lower_condition(cell.requests[index]))
        return self._vectors.from_mask(grant)[0]

    def _lower_assignments(self, cell: ir.AssignmentList, start: int, stop: int) -> Bits:
        """Return bits ``start:stop`` of the default of ``cell`` after its assignments."""
        bits = list(self.lower(cell.default[start:stop]))
        for condition, offset, value in cell.assignments:
            low, high = max(offset, start), min(offset + len(value), stop)
            if low < high:
                span = slice(low - start, high - start)
                assigned = self.lower(value[low - offset : high - offset])
                mask = self.lower_condition(condition)
                bits[span] = self._vectors.select(mask, assigned, tuple(bits[span]))
        return tuple(bits)

    def _lower_whole_cell(self, cell: ir.Cell) -> Bits:
        """Return all output bits of a ``cell`` that cannot be lowered in slices."""
        graph, vectors = self._graph, self._vectors
        match cell:
            case ir.Operator(operator, operands):
                values = [self.lower(operand) for operand in operands]
                result = _apply_operator(vectors, operator, *values)
                return vectors.from_mask(result) if isinstance(result, Node) else result
            case ir.Part(value, offset, stride, is_signed, width):
                distance = self._scale_offset(self.lower(offset), stride)
                return vectors.shift_right(self.lower(value), distance, is_signed, width)
            case ir.Match(value, patterns):
                bits, result = self.lower(value), graph.false
                for mask, expected in patterns:
                    pairs = [
                        (bit, expected >> i & 1) for i, bit in enumerate(bits) if mask >> i & 1
                    ]
                    result = graph.make_or(result, vectors.match_constant(pairs))
                return vectors.from_mask(result)
            case ir.Table(enable, selector, entries, default, width):
                index = vectors.pack_word(self.lower(selector))
                words = [
                    graph.look_up(tuple(entry >> start & ALL_ONES for entry in entries), index)
                    for start in range(0, width, WORD_BITS)
                ]
                entry = vectors.unpack(words, width)
                return vectors.select(self.lower_condition(enable), entry, self.lower(default))
            case ir.AsyncRead(memory_index, address):
                return self._read_memory(memory_index, self.lower(address))
        raise AssertionError(cell)

    def _scale_offset(self, offset: Bits, stride: int) -> Bits:
        """Return ``offset * stride``, widened so that it cannot overflow."""
        if is_power_of_two(stride):
            return (LOW,) * floor_log2(stride) + offset
        width = len(offset) + bits_for(stride)
        return self._vectors.multiply(resize(offset, width), make_constant_bits(stride, width))


def _is_separable(cell: ir.Cell) -> bool:
    """Return whether some output bits of ``cell`` can be computed without all of its inputs."""
    if isinstance(cell, ir.Operator):
        return cell.operator in BITWISE_OPERATORS
    return isinstance(cell, ir.Priority | ir.AssignmentList)


def _apply_operator(
    vectors: Arithmetic, operator: str, a: Bits, b: Bits | None = None
) -> Bits | Node:
    """Return the result of an operator that is not bitwise; a condition is returned as a mask."""
    if b is None:
        unary: dict[str, Callable[[Bits], Bits | Node]] = {
            "-": vectors.negate,
            "b": vectors.reduce_or,
            "r|": vectors.reduce_or,
            "r&": vectors.reduce_and,
            "r^": vectors.reduce_xor,
        }
        return unary[operator](a)
    is_signed, invert = operator.startswith("s"), vectors.graph.invert
    compare_less = partial(vectors.compare_less, is_signed=is_signed)
    binary: dict[str, Callable[[], Bits | Node]] = {
        "+": lambda: vectors.add(a, b),
        "-": lambda: vectors.subtract(a, b),
        "*": lambda: vectors.multiply(a, b),
        "//": lambda: vectors.divide(a, b, is_signed)[0],
        "%": lambda: vectors.divide(a, b, is_signed)[1],
        "<<": lambda: vectors.shift_left(a, b),
        ">>": lambda: vectors.shift_right(a, b, is_signed, len(a)),
        "==": lambda: vectors.compare_equal(a, b),
        "!=": lambda: invert(vectors.compare_equal(a, b)),
        "<": lambda: compare_less(a, b),
        ">": lambda: compare_less(b, a),
        "<=": lambda: invert(compare_less(b, a)),
        ">=": lambda: invert(compare_less(a, b)),
    }
    return binary[operator.lstrip("us")]()
