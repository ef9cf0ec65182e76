"""The DRAM controller's request queue, reordered by bank, direction and row."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.dram_mapping import fold
from godsont.hdl.lib.register_file import add_read_port, add_register_file, add_write_port
from godsont.hdl.links import SignalBundle

_MAX_ROW_RUN = 32  # Row hits that may bypass an older request for another row.
_ROW_HASH_BITS = 4


class ReorderQueue(wiring.Component):
    """A linked list of slots for each bank's reads, and another for its writes.

    A new slot is inserted after the newest one for the same row, which a small hash table records,
    or else at the tail. So a row's requests keep their order and are served together, with logic
    that does not grow with ``slots``.

    Ports:
        i: A slot to insert, with its bank, row and direction.
        writing: Selects the write lists instead of the read lists.
        heads: For each bank, ``valid`` and the ``row`` at the head of its list.
        pending: Bit 0: a read is queued. Bit 1: a write is queued.
        bank: The bank for ``pop`` and ``slot``.
        pop: Remove the head of that bank's list.
        slot: The head of that bank's list.

    Latency: one cycle from ``i`` to ``heads``.
    Combinational paths: ``pop`` to ``i.ready``; ``writing`` and ``bank`` to the other outputs.
    Errors: none. A slot must not be added while it is in a list, and after reset slots must first
    be used in order.
    """

    i: stream.Interface
    writing: Signal
    heads: list[SignalBundle]
    pending: Signal
    bank: Signal
    pop: Signal
    slot: Signal

    def __init__(self, *, slots: int, banks: int, row_bits: int) -> None:
        self._slots, self._banks, self._row_bits = slots, banks, row_bits
        entry = {"slot": exact_log2(slots), "row": row_bits, "bank": exact_log2(banks), "write": 1}
        head = wiring.Signature({"valid": Out(1), "row": Out(row_bits)})
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(entry))),
                "writing": In(1),
                "heads": Out(head).array(banks),
                "pending": Out(2),
                "bank": In(exact_log2(banks)),
                "pop": In(1),
                "slot": Out(exact_log2(slots)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        banks, slot_bits, new = self._banks, len(self.slot), self.i.payload
        node = data.StructLayout({"slot": slot_bits, "row": self._row_bits})
        run = data.StructLayout({"slot": slot_bits, "length": exact_log2(_MAX_ROW_RUN)})
        next_nodes = add_register_file(m, "next_nodes", node, self._slots)
        keys = add_register_file(m, "keys", self._row_bits + len(self.bank) + 2, self._slots)
        runs = add_register_file(m, "row_runs", run, 2 * banks << _ROW_HASH_BITS)
        list_heads = add_register_file(m, "list_heads", slot_bits, 2 * banks)
        list_tails = add_register_file(m, "list_tails", slot_bits, 2 * banks)
        occupied = Signal(2 * banks)
        head_rows = [
            Signal(self._row_bits, name=f"head_row{index}", reset_less=True)
            for index in range(2 * banks)
        ]

        push = self.i.valid & self.i.ready
        list_index = Signal(range(2 * banks))
        m.d.comb += [
            self.i.ready.eq(~self.pop),
            list_index.eq(Mux(self.pop, Cat(self.bank, self.writing), Cat(new.bank, new.write))),
            self.slot.eq(add_read_port(m, list_heads, Cat(self.bank, self.writing))),
            self.pending.eq(Cat(occupied[:banks].any(), occupied[banks:].any())),
        ]
        self._drive_heads(m, occupied, head_rows)

        used_slots = Signal(range(self._slots + 1))
        with m.If(push & (new.slot == used_slots)):
            m.d.sync += used_slots.eq(used_slots + 1)
        # A slot's key has its top bit set while it is in a list.
        key, row_hash = Cat(new.row, list_index, 1), fold(new.row, _ROW_HASH_BITS)[:_ROW_HASH_BITS]
        bucket = Cat(row_hash, list_index)
        newest_in_row = add_read_port(m, runs, bucket)
        tail = add_read_port(m, list_tails, list_index)
        row_match = _match_row_run(m, newest_in_row, keys, key, used_slots)
        predecessor = Signal(slot_bits)
        m.d.comb += predecessor.eq(
            Mux(self.pop, self.slot, Mux(row_match, newest_in_row.slot, tail))
        )
        empty, at_tail = ~occupied.bit_select(list_index, 1), predecessor == tail
        successor, new_node = add_read_port(m, next_nodes, predecessor), Cat(new.slot, new.row)
        add_write_port(m, keys, Mux(push, new.slot, self.slot), Mux(push, key, 0), push | self.pop)
        add_write_port(
            m, runs, bucket, Cat(new.slot, Mux(row_match, newest_in_row.length + 1, 0)), push
        )
        add_write_port(m, next_nodes, new.slot, successor, push)
        add_write_port(m, next_nodes, predecessor, new_node, push & ~empty)
        add_write_port(m, list_tails, list_index, new.slot, push & (empty | at_tail))

        new_head: Any = Signal(node)
        head_changes = self.pop | push & empty
        m.d.comb += new_head.eq(Mux(self.pop, successor, new_node))
        add_write_port(m, list_heads, list_index, new_head.slot, head_changes)
        for index, row in enumerate(head_rows):
            with m.If(head_changes & (list_index == index)):
                m.d.sync += [occupied[index].eq(push | ~at_tail), row.eq(new_head.row)]
        return m

    def _drive_heads(self, m: Module, occupied: Signal, head_rows: list[Signal]) -> None:
        """Drive ``heads`` from the read or write lists, as ``writing`` selects."""
        banks = self._banks
        for bank, head in enumerate(self.heads):
            m.d.comb += [
                head.valid.eq(Mux(self.writing, occupied[banks + bank], occupied[bank])),
                head.row.eq(Mux(self.writing, head_rows[banks + bank], head_rows[bank])),
            ]


def _match_row_run(
    m: Module, run: data.View, keys: memory.Memory, key: Value, used_slots: Signal
) -> Signal:
    """Return whether a request with ``key`` can extend ``run``, an entry of the hash table.

    Reset empties the lists but not the tables, so an entry of ``keys`` is valid only for the first
    ``used_slots`` slots, which have been used since.
    """
    row_match = Signal()
    m.d.comb += row_match.eq(
        (run.slot < used_slots)
        & (add_read_port(m, keys, run.slot) == key)
        & (run.length != _MAX_ROW_RUN - 1)
    )
    return row_match
