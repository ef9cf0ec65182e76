"""Allocate a circuit's registers and memories, and lower their reads and writes."""

from functools import reduce
from typing import NamedTuple

from amaranth.utils import ceil_log2

from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.integers import align_up, ceil_div
from godsont.sim.build.layout import SLOT_BYTES, LayoutBuilder, skew_stride
from godsont.sim.codegen import circuit as ir
from godsont.sim.codegen.arithmetic import Arithmetic
from godsont.sim.codegen.bitvectors import (
    MIN_ROW_BITS,
    Bits,
    make_constant_bits,
    resize,
    split_integer,
)
from godsont.sim.codegen.graph import WORD_BITS, WORD_BYTES, Node, Op
from godsont.sim.codegen.lowering import Lowering
from godsont.sim.codegen.program import InitialWord, Program, Ram, RowWrite, Store

_POINTER_BYTES = 8


class _Rows(NamedTuple):
    """Storage at ``offset`` in each lane's record."""

    offset: int
    row_bytes: int
    width: int


class Storage:
    """Narrow registers are vectors. Wide ones with an enable, and memories, are rows of a record.

    A ``Ram`` lies outside the group, contiguous for each instance, where the host can view it.
    """

    def __init__(
        self, circuit: ir.Circuit, vectors: Arithmetic, layout: LayoutBuilder, program: Program
    ) -> None:
        self._circuit, self._layout, self._program = circuit, layout, program
        self._vectors, self._graph = vectors, vectors.graph
        self.lowering = Lowering(circuit, vectors, self._read_memory)
        self._registers = [self._allocate_register(register) for register in circuit.registers]
        self._read_registers = {
            port: self._allocate_row_register(port.output)
            for memory in circuit.memories.values()
            for port in memory.read_ports
        }
        self._memories = {
            index: self._allocate_memory(memory) for index, memory in circuit.memories.items()
        }

    def lower_writes(self) -> None:
        """Add the writes of a clock edge to the program. The inputs must be defined by now."""
        for register, storage in zip(self._circuit.registers, self._registers, strict=True):
            self._write_register(register, storage)
        for index, memory in self._circuit.memories.items():
            for read_port in memory.read_ports:
                self._write_read_register(index, read_port)
            for write_port in memory.write_ports:
                self._write_memory(index, write_port)

    def allocate_vectors(self, width: int, is_mask: bool = False) -> list[Node]:
        """Return a ``STATE`` node for each word of a new value of ``width`` bits."""
        return [
            self._graph.make(
                Op.STATE, value=self._layout.allocate_vector(), ones=ones, is_mask=is_mask
            )
            for ones in split_integer(-1, width)
        ]

    def _allocate_register(self, register: ir.Register) -> _Rows | list[Node]:
        """Allocate and initialize ``register``, and return its row or its state words."""
        width, storage = len(register.output), None
        values = split_integer(register.init, width)
        if width >= MIN_ROW_BITS and 1 not in register.enables:
            storage = self._allocate_row_register(register.output)
            self._initialize_row(storage.offset, values, register.has_reset)
            return storage
        if width == 1:  # It is stored as a mask.
            words, values = (
                self.allocate_vectors(WORD_BITS, True),
                split_integer(-values[0], WORD_BITS),
            )
        else:
            words = self.allocate_vectors(width)
        self.lowering.define(register.output, self._vectors.unpack(words, width))
        for word, value in zip(words, values, strict=True):
            initial_word = InitialWord(False, word.value, value, register.has_reset)
            self._program.initial_words.append(initial_word)
        return words

    def _allocate_row_register(self, output: ir.Nets) -> _Rows:
        """Allocate and return one row, and define the nets ``output`` as its content."""
        rows = self._allocate_rows(len(output), 1)
        self.lowering.define(output, self._load_row(rows, ()))
        return rows

    def _allocate_memory(self, memory: ir.Memory) -> _Rows | Ram:
        """Every address has a row. Those beyond the depth stay zero."""
        row_count = 1 << ceil_log2(memory.depth)
        if memory.path.endswith(ARRAY_SUFFIX) and not memory.has_async_read:
            row_bytes = WORD_BYTES * ceil_div(memory.width, WORD_BITS)
            pointer_offset = self._layout.group.allocate(_POINTER_BYTES, _POINTER_BYTES)
            stride = skew_stride(row_count * row_bytes)
            ram = Ram(pointer_offset, row_bytes, memory.depth * row_bytes, stride)
            self._program.rams[memory.path] = ram
            return ram
        rows = self._allocate_rows(memory.width, row_count)
        for index, value in enumerate(memory.init):
            if value:
                offset = rows.offset + index * rows.row_bytes
                self._initialize_row(offset, split_integer(value, memory.width), False)
        return rows

    def _allocate_rows(self, width: int, row_count: int) -> _Rows:
        """Allocate and return ``row_count`` aligned rows of ``width`` bits in the record."""
        row_bytes = WORD_BYTES * max(ceil_div(width, WORD_BITS), 1)
        alignment = min(1 << ceil_log2(row_bytes), SLOT_BYTES)
        row_bytes = align_up(row_bytes, alignment)
        return _Rows(
            self._layout.record.allocate(row_count * row_bytes, alignment), row_bytes, width
        )

    def _initialize_row(self, offset: int, values: list[int], has_reset: bool) -> None:
        """Record ``values`` as the initial words of the row at byte ``offset``."""
        for index, value in enumerate(values):
            initial_word = InitialWord(True, offset + index * WORD_BYTES, value, has_reset)
            self._program.initial_words.append(initial_word)

    def _locate_row(self, storage: _Rows | Ram, address: Bits) -> Node:
        """Return the row index of ``address`` in a ``Ram``, else its byte offset in the record."""
        graph, index = self._graph, self._vectors.pack_word(address)
        if isinstance(storage, Ram):
            return index
        displacement = graph.multiply(index, graph.make_constant(storage.row_bytes))
        return graph.add(displacement, graph.make_constant(storage.offset))

    def _load_row(self, rows: _Rows, address: Bits) -> Bits:
        """Return the bits of the row at ``address`` in ``rows``."""
        location, sources = self._locate_row(rows, address), frozenset([rows.offset])
        words = [
            self._graph.load(location, index, ones, sources, is_narrow=rows.width <= WORD_BITS)
            for index, ones in enumerate(split_integer(-1, rows.width))
        ]
        return self._vectors.unpack(words, rows.width)

    def _read_memory(self, index: int, address: Bits) -> Bits:
        """Return the bits of the row at ``address`` in the memory ``index``."""
        storage, width = self._memories[index], self._circuit.memories[index].width
        if isinstance(storage, _Rows):
            return self._load_row(storage, address)
        row = self._locate_row(storage, address)
        words = [
            self._graph.make(Op.RAM_LOAD, row, value=(storage, word), ones=ones)
            for word, ones in enumerate(split_integer(-1, width))
        ]
        return self._vectors.unpack(words, width)

    def _write_register(self, register: ir.Register, storage: _Rows | list[Node]) -> None:
        """Add the writes of the next value of ``register`` to ``storage`` to the update phase."""
        graph, vectors = self._graph, self._vectors
        enable = reduce(graph.make_or, map(self.lowering.lower_condition, register.enables))
        if enable is graph.false:
            return
        data = self.lowering.lower(register.data)
        if isinstance(storage, _Rows):
            self._write_row_register(storage, enable, data)
            return
        words = [vectors.to_mask(data[0])] if len(data) == 1 else vectors.pack(data)
        for state, word in zip(storage, words, strict=True):
            value = graph.select(enable, word, state)
            if value is not state:
                self._program.update.stores.append(Store(state, value, enable))

    def _write_row_register(self, rows: _Rows, enable: Node, data: Bits) -> None:
        """Add a write of ``data`` to the register ``rows`` under the mask ``enable``."""
        address, words = self._locate_row(rows, ()), tuple(self._vectors.pack(data))
        write = RowWrite(enable, rows.offset, address, rows.row_bytes, words)
        self._program.update.row_writes.append(write)

    def _write_read_register(self, index: int, port: ir.SyncReadPort) -> None:
        """Add the update of the output register of read ``port`` of the memory ``index``."""
        graph, vectors, lower = self._graph, self._vectors, self.lowering.lower
        address = lower(port.address)
        data = self._read_memory(index, address)
        for writer in port.transparent_for:
            is_same_row = vectors.compare_equal(address, lower(writer.address))
            is_same_row = graph.make_and(is_same_row, self._check_address(index, address))
            written = vectors.select(is_same_row, lower(writer.enables), resize((), len(data)))
            changes = vectors.map_words(graph.make_xor, data, lower(writer.data))
            changes = vectors.map_words(graph.make_and, changes, written)
            data = vectors.map_words(graph.make_xor, data, changes)
        enable = self.lowering.lower_condition(port.enable)
        self._write_row_register(self._read_registers[port], enable, data)

    def _write_memory(self, index: int, port: ir.WritePort) -> None:
        """Add the row write of ``port`` of the memory ``index`` to the update phase."""
        vectors, storage = self._vectors, self._memories[index]
        address, enables = self.lowering.lower(port.address), self.lowering.lower(port.enables)
        masks = None
        if len(set(enables)) > 1:
            chunks = [
                enables[start : start + WORD_BITS] for start in range(0, len(enables), WORD_BITS)
            ]
            masks = tuple(
                vectors.to_mask(chunk[0]) if len(set(chunk)) == 1 else vectors.pack_word(chunk)
                for chunk in chunks
            )
        enable = vectors.reduce_or(tuple(dict.fromkeys(enables)))
        write = RowWrite(
            enable=self._graph.make_and(enable, self._check_address(index, address)),
            target=storage if isinstance(storage, Ram) else storage.offset,
            address=self._locate_row(storage, address),
            row_bytes=storage.row_bytes,
            words=tuple(vectors.pack(self.lowering.lower(port.data))),
            masks=masks,
            is_dense=len(port.data) < MIN_ROW_BITS,
        )
        self._program.update.row_writes.append(write)

    def _check_address(self, index: int, address: Bits) -> Node:
        """Return the mask of whether ``address`` is below the memory's depth."""
        width = len(address) + 1
        depth = make_constant_bits(self._circuit.memories[index].depth, width)
        return self._vectors.compare_less(resize(address, width), depth)
