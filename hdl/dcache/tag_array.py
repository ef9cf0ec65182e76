"""The D-cache's tag array: tags, valid and dirty bits, and replacement state."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.address_map import PACKET_BYTES, REGION_SHIFT, WORD_BYTES
from godsont.hdl.dcache.bitmap import LineBitmap
from godsont.hdl.lib.datapath import select_by_index
from godsont.hdl.lib.encoders import find_first_set
from godsont.hdl.lib.ram import WORD_BITS, Ram
from godsont.hdl.lib.register_file import add_register_file

ROW_SHIFT = exact_log2(PACKET_BYTES)
ROW_WORDS = PACKET_BYTES // WORD_BYTES


@dataclass(frozen=True)
class Geometry:
    """The cache's size in bytes, line size and associativity, and the fields of an address."""

    size: int
    line_bytes: int
    ways: int

    @property
    def sets(self) -> int:
        """The number of sets."""
        return self.size // (self.line_bytes * self.ways)

    @property
    def line_rows(self) -> int:
        """The number of 16-byte rows in a line."""
        return self.line_bytes // PACKET_BYTES

    @property
    def line_words(self) -> int:
        """The number of 32-bit words in a line."""
        return self.line_bytes // WORD_BYTES

    @property
    def row(self) -> slice:
        """The address bits that select a row within a line."""
        return slice(ROW_SHIFT, self.index.start)

    @property
    def index(self) -> slice:
        """The address bits that select a set."""
        return slice(exact_log2(self.line_bytes), self.tag.start)

    @property
    def tag(self) -> slice:
        """The address bits that are stored as a line's tag."""
        return slice(exact_log2(self.size // self.ways), REGION_SHIFT)


class TagArray(wiring.Component):
    """The state of the cache's lines, accessed through one *current line* at a time.

    Ports:
        lookup: Read the set ``lookup_index``.
        lookup_index: The set to read.
        select_dirty: Make the first dirty line current.
        select_way: Make current the way that matches ``tag``, else an invalid way, else the tree
            pseudo-LRU victim. It stays current afterwards.
        tag: The tag to match or to write.
        write_tag: Give the current line ``tag``; ``line_tag`` keeps the old value.
        touch: Mark the current line valid and most recently used, and ``written_words`` dirty.
        written_words: A bit per word of the line.
        mark_clean: Clear the current line's dirty bit.
        invalidate: Clear the current line's valid bit.
        invalidate_all: Clear all valid bits; no line may be dirty.
        hit: A valid way of the set matches ``tag``.
        index: The current line's set.
        way: The current line's way.
        line_tag: The current line's tag.
        dirty_words: The current line's dirty words.
        any_dirty: At least one line is dirty.

    Latency: every command takes effect in the next cycle.
    Combinational paths: ``tag`` and ``select_way`` to the outputs that describe the current line.
    Errors: none; ``write_tag`` must not coincide with ``lookup`` or ``select_dirty``, nor ``touch``
    with ``mark_clean``.
    """

    lookup: Signal
    lookup_index: Signal
    select_dirty: Signal
    select_way: Signal
    tag: Signal
    write_tag: Signal
    touch: Signal
    written_words: Signal
    mark_clean: Signal
    invalidate: Signal
    invalidate_all: Signal
    hit: Signal
    index: Signal
    way: Signal
    line_tag: Signal
    dirty_words: Signal
    any_dirty: Signal

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        tag_bits = geometry.tag.stop - geometry.tag.start
        super().__init__(
            {
                "lookup": In(1),
                "select_dirty": In(1),
                "select_way": In(1),
                "write_tag": In(1),
                "touch": In(1),
                "mark_clean": In(1),
                "invalidate": In(1),
                "invalidate_all": In(1),
                "lookup_index": In(range(geometry.sets)),
                "tag": In(tag_bits),
                "written_words": In(geometry.line_words),
                "hit": Out(1),
                "index": Out(range(geometry.sets)),
                "way": Out(range(geometry.ways)),
                "line_tag": Out(tag_bits),
                "dirty_words": Out(geometry.line_words),
                "any_dirty": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sets, ways = self._geometry.sets, self._geometry.ways
        m.submodules.tags = tag_ram = Ram("dcache_tags", rows=sets, words=ways)
        m.submodules.valid = valid = LineBitmap(sets=sets, ways=ways)
        m.submodules.dirty = dirty = LineBitmap(sets=sets, ways=ways)
        (tag_port,) = tag_ram.ports
        tags = [tag_port.read_data[way * WORD_BITS :][: len(self.tag)] for way in range(ways)]

        way_bits = len(self.way)
        selected_way = Signal(way_bits, reset_less=True)
        matches = Signal(ways)
        way_mask = Signal(ways)
        next_index = Mux(self.select_dirty, dirty.first[way_bits:], self.lookup_index)
        with m.If(self.lookup | self.select_dirty):
            m.d.sync += self.index.eq(next_index)
        with m.If(self.select_dirty):
            m.d.sync += selected_way.eq(dirty.first)
        with m.Elif(self.select_way & (self.hit | self.write_tag)):
            m.d.sync += selected_way.eq(self.way)

        candidates = Mux(self.hit, matches, ~valid.bits)
        lookup_way = Mux(
            candidates.any(),
            find_first_set(m, "first_candidate", candidates),
            self._select_victim(m),
        )
        m.d.comb += [
            matches.eq(valid.bits & Cat(tag == self.tag for tag in tags)),
            self.hit.eq(matches.any()),
            self.way.eq(Mux(self.select_way, lookup_way, selected_way)),
            way_mask.eq(1 << self.way),
            self.line_tag.eq(select_by_index(tags, self.way)),
            tag_port.row.eq(Mux(self.write_tag, self.index, next_index)),
            tag_port.read.eq(self.lookup | self.select_dirty),
            tag_port.write_mask.eq(Mux(self.write_tag, way_mask, 0)),
            tag_port.write_data.eq(Cat(self.tag, Const(0, WORD_BITS))[:WORD_BITS].replicate(ways)),
            valid.index.eq(self.index),
            valid.write.eq(self.touch | self.invalidate),
            valid.new_bits.eq(Mux(self.invalidate, valid.bits & ~way_mask, valid.bits | way_mask)),
            valid.clear.eq(self.invalidate_all),
        ]
        self._track_dirty_words(m, dirty, way_mask)
        return m

    def _track_dirty_words(self, m: Module, dirty: LineBitmap, way_mask: Signal) -> None:
        """Add each line's mask of dirty words, which is valid while its bit in ``dirty`` is set."""
        sets, ways = self._geometry.sets, self._geometry.ways
        line_words = len(self.dirty_words)
        masks = add_register_file(m, "dirty_masks", ways * line_words, sets)
        read_port = masks.read_port(domain="comb")
        write_port = masks.write_port(granularity=line_words)
        storing = self.touch & self.written_words.any()
        stored_mask = read_port.data.word_select(self.way, line_words)
        m.d.comb += [
            read_port.addr.eq(self.index),
            self.dirty_words.eq(Mux((dirty.bits & way_mask).any(), stored_mask, 0)),
            write_port.addr.eq(self.index),
            write_port.en.eq(Mux(storing, way_mask, 0)),
            write_port.data.eq((self.dirty_words | self.written_words).replicate(ways)),
            dirty.index.eq(self.index),
            dirty.write.eq(storing | self.mark_clean),
            dirty.new_bits.eq(Mux(self.mark_clean, dirty.bits & ~way_mask, dirty.bits | way_mask)),
            self.any_dirty.eq(dirty.any),
        ]

    def _select_victim(self, m: Module) -> Value:
        """Add a pseudo-LRU tree per set, and return the way that it selects for replacement.

        Each node points away from the most recent access below it. Filling a set writes its whole
        tree, so the tree needs no reset.
        """
        sets, ways = self._geometry.sets, self._geometry.ways
        if ways == 1:
            return Const(0)
        trees = add_register_file(m, "plru_trees", ways - 1, sets)
        read_port = trees.read_port(domain="comb")
        write_port = trees.write_port()
        victim: Value = Cat()
        levels = []
        for depth in range(len(self.way)):
            level = read_port.data[(1 << depth) - 1 :][: 1 << depth]
            victim = Cat(select_by_index([level[bit] for bit in range(len(level))], victim), victim)
            path_node = 1 << (self.way >> len(self.way) - depth)[:depth]
            levels.append(Mux(self.way[-1 - depth], level & ~path_node, level | path_node))
        m.d.comb += [
            read_port.addr.eq(self.index),
            write_port.addr.eq(self.index),
            write_port.en.eq(self.touch),
            write_port.data.eq(Cat(levels)),
        ]
        return victim
