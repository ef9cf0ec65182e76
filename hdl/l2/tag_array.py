"""The tags of an L2 bank."""

from typing import Any

from amaranth import Const, Module, Mux, ResetSignal, Signal
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.l2.layout import ALL_WORDS, Line, LineAddress
from godsont.hdl.lib.ram import WORD_BITS, Ram

_LINE_BITS = Line.as_shape().size
_LINE_WORDS = _LINE_BITS // WORD_BITS


class InitState(enum.Enum, shape=2):
    """The steps from reset until the tag array is ready."""

    READ_STALE = 0
    CHECK_STALE = 1
    INVALIDATE = 2
    READY = 3


class TagArray(wiring.Component):
    """Look up a line's entry in one cycle, and optionally rewrite it in the next.

    The tags on all ports are unencoded. Reset sets the one-word RAM ``stale``, and the tag array
    then invalidates one set per cycle before it is ``ready``. A simulator that preloads the RAMs
    clears that word after reset.

    Ports:
        ready: Initialization has finished.
        lookup_valid: Look up ``lookup_address``.
        lookup_address: A :class:`LineAddress`.
        address: The address of the last lookup.
        hit: An entry has the tag of ``address``.
        slot: The index of ``line`` in the data RAM.
        line: The :class:`Line` that hits, or else the set's oldest.
        next_victim: The entry that is replaced after ``line``.
        update: Replace ``line`` with ``updated_line``.
        updated_line: The entry to write.

    Latency: one cycle from ``lookup_valid``; an update is forwarded to a lookup in the same cycle.
    Combinational paths: none.
    Errors: none.
    """

    ready: Signal
    lookup_valid: Signal
    lookup_address: data.View
    address: data.View
    hit: Signal
    slot: Signal
    line: data.View
    next_victim: data.View
    update: Signal
    updated_line: data.View

    def __init__(self, sets: int, ways: int) -> None:
        self._sets, self._ways = sets, ways
        self.ram = Ram("l2_lines", rows=sets, words=ways * _LINE_WORDS, ports=2)
        self.stale = Ram("l2_stale", rows=1, words=1)
        super().__init__(
            {
                "ready": Out(1),
                "lookup_valid": In(1),
                "lookup_address": In(LineAddress),
                "address": Out(LineAddress),
                "hit": Out(1),
                "slot": Out(range(sets * ways)),
                "line": Out(Line),
                "next_victim": Out(Line),
                "update": In(1),
                "updated_line": In(Line),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = self.ram
        m.submodules.stale = self.stale
        way = Signal(range(max(self._ways, 2)))
        write_line: Any = Signal(Line)
        self._select_way(m, self._read_set(m, way, write_line), way)
        self._write_entry(m, way, write_line)
        self._invalidate_after_reset(m, write_line)
        return m

    def _read_set(self, m: Module, way: Signal, write_line: data.View) -> list[data.View]:
        """Return the entries of the set that was looked up, with a simultaneous write forwarded."""
        ways, read_port = self._ways, self.ram.ports[0]
        m.d.comb += [
            read_port.row.eq(self.lookup_address.set),
            read_port.read.eq(self.lookup_valid),
        ]
        forward_ways = Signal(ways)
        forward_line: Any = Signal(Line, reset_less=True)
        with m.If(self.lookup_valid):
            same_set = self.update & (self.lookup_address.set == self.address.set)
            m.d.sync += [
                self.address.eq(self.lookup_address),
                forward_ways.eq(Mux(same_set, 1 << way, 0)),
                forward_line.eq(write_line),
            ]
        lines: list[Any] = [Signal(Line, name=f"way{index}") for index in range(ways)]
        for index, line in enumerate(lines):
            stored = read_port.read_data.word_select(index, _LINE_BITS)
            m.d.comb += line.eq(Mux(forward_ways[index], forward_line, stored) ^ _encode_tag(index))
        return lines

    def _select_way(self, m: Module, lines: list[data.View], way: Signal) -> None:
        """Drive ``way`` and the outputs with the entry that hits, or else with the oldest."""
        ways = self._ways
        # Ways are replaced from the last to the first, because memory is allocated from its start.
        oldest_way = Signal.like(way, init=ways - 1)
        for index in range(ways - 1):
            with m.If(lines[index].wrap != lines[index + 1].wrap):
                m.d.comb += oldest_way.eq(index)
        m.d.comb += way.eq(oldest_way)
        for index, line in enumerate(lines):
            with m.If(line.tag == self.address.tag):
                m.d.comb += [way.eq(index), self.hit.eq(1)]
        for index, line in enumerate(lines):
            with m.If(way == index):
                m.d.comb += [self.line.eq(line), self.next_victim.eq(lines[index - 1])]

    def _write_entry(self, m: Module, way: Signal, write_line: data.View) -> None:
        """Write ``updated_line`` to ``way``, except during reset."""
        ways, write_port = self._ways, self.ram.ports[1]
        write_enable = self.update & ~ResetSignal()
        m.d.comb += [
            self.slot.eq(self.address.set * ways + way),
            write_line.eq(self.updated_line),
            write_line.tag.eq(self.updated_line.tag ^ way),
            write_port.row.eq(self.address.set),
            write_port.write_data.eq(write_line.as_value().replicate(ways)),
            write_port.write_mask.eq(Mux(write_enable, Const(0b11) << _LINE_WORDS * way, 0)),
        ]

    def _invalidate_after_reset(self, m: Module, write_line: data.View) -> None:
        """Invalidate one set per cycle if ``stale`` is set, then raise ``ready``."""
        write_port = self.ram.ports[1]
        init_state = Signal(InitState)
        stale = self.stale.ports[0]
        invalidate_index = Signal.like(write_port.row)
        m.d.comb += [
            stale.write_mask.eq(ResetSignal()),
            stale.write_data.eq(1),
            stale.read.eq(init_state == InitState.READ_STALE),
            self.ready.eq(init_state == InitState.READY),
        ]
        with m.Switch(init_state):
            with m.Case(InitState.READ_STALE):
                m.d.sync += init_state.eq(InitState.CHECK_STALE)
            with m.Case(InitState.CHECK_STALE):
                m.d.sync += init_state.eq(
                    Mux(stale.read_data[0], InitState.INVALIDATE, InitState.READY)
                )
            with m.Case(InitState.INVALIDATE):
                m.d.comb += [
                    write_port.row.eq(invalidate_index),
                    write_line.eq(Line.const({"missing": ALL_WORDS})),
                    write_port.write_mask.eq(-1),
                ]
                m.d.sync += invalidate_index.eq(invalidate_index + 1)
                with m.If(invalidate_index == self._sets - 1):
                    m.d.sync += init_state.eq(InitState.READY)


def _encode_tag(tag: int) -> Const:
    """Return the bits of a :class:`Line` with ``tag`` and all other fields zero."""
    return Const.cast(Line.const({"tag": tag}))
