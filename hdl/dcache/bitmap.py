"""One bit per D-cache line, with single-cycle clear and find-first-set."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.lib.encoders import find_first_set
from godsont.hdl.lib.register_file import add_register_file


class LineBitmap(wiring.Component):
    """``ways`` bits for each of ``sets``, stored as the words of a small memory.

    A summary register marks the nonzero words. The others read as zero whatever the memory
    contains, so ``clear`` and reset affect only the summary.

    Ports:
        index: The set to read and write.
        bits: That set's bits.
        write: Replace them with ``new_bits``.
        new_bits: The write data.
        clear: Clear all bits of all sets.
        any: At least one bit is set.
        first: The lowest set bit, as ``set * ways + way``.

    Latency: a write or a clear is visible in the next cycle.
    Combinational paths: ``index`` to ``bits``.
    Errors: none; ``clear`` has priority over ``write``.
    """

    index: Signal
    bits: Signal
    write: Signal
    new_bits: Signal
    clear: Signal
    any: Signal
    first: Signal

    def __init__(self, *, sets: int, ways: int) -> None:
        super().__init__(
            {
                "index": In(range(sets)),
                "bits": Out(ways),
                "write": In(1),
                "new_bits": In(ways),
                "clear": In(1),
                "any": Out(1),
                "first": Out(range(sets * ways)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ways, line_bits = len(self.bits), len(self.first)
        width, depth = 1 << (line_bits + 1) // 2, 1 << line_bits // 2
        words = add_register_file(m, "words", width, depth)
        read_port = words.read_port(domain="comb")
        search_port = words.read_port(domain="comb")
        write_port = words.write_port()

        summary = Signal(depth)
        word = Signal(width)
        column_bits = exact_log2(width // ways)
        column, row = self.index[:column_bits], self.index[column_bits:]
        word_nonzero = summary.bit_select(row, 1)
        # A shift, because an assignment to a part-select becomes a case for every position.
        toggled_bits = (self.bits ^ self.new_bits) << column * ways
        m.d.comb += [
            read_port.addr.eq(row),
            word.eq(Mux(word_nonzero, read_port.data, 0)),
            self.bits.eq(word.word_select(column, ways)),
            write_port.addr.eq(row),
            write_port.en.eq(self.write),
            write_port.data.eq(word ^ toggled_bits[:width]),
            self.any.eq(summary.any()),
            search_port.addr.eq(find_first_set(m, "first_word", summary)),
            self.first.eq(Cat(find_first_set(m, "first_bit", search_port.data), search_port.addr)),
        ]
        with m.If(self.clear):
            m.d.sync += summary.eq(0)
        with m.Elif(self.write):
            m.d.sync += summary.eq(summary ^ ((word_nonzero ^ (write_port.data != 0)) << row))
        return m
