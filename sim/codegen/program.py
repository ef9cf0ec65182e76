"""What a block does in a cycle, as writes whose values are nodes of the graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

from godsont.sim.codegen.graph import Node


class Store(NamedTuple):
    """Write ``value`` to the vector ``state``. They are equal in lanes that lack ``enable``."""

    state: Node
    value: Node
    enable: Node


class Ram(NamedTuple):
    """A memory outside the group, which holds a pointer to its first lane's rows."""

    pointer_offset: int
    row_bytes: int
    byte_count: int
    lane_stride: int


class RowWrite(NamedTuple):
    """In each lane with ``enable``, write the bits ``masks`` of ``words`` to a row.

    ``target`` is a ``Ram``, with ``address`` the row's index; or the offset of some storage in the
    record, with ``address`` the row's offset. ``row_bytes`` may be overwritten, padding included.
    With ``is_dense`` the words are computed for all lanes at once.
    """

    enable: Node
    target: Ram | int
    address: Node
    row_bytes: int
    words: tuple[Node, ...]
    masks: tuple[Node, ...] | None = None
    is_dense: bool = False


@dataclass
class Phase:
    """Writes that all read the state as it was before any of them, and the masks to return."""

    stores: list[Store] = field(default_factory=list)
    row_writes: list[RowWrite] = field(default_factory=list)
    results: list[Node] = field(default_factory=list)


class Field(NamedTuple):
    """A value of ``width`` bits, in consecutive words or vectors from ``offset``."""

    offset: int
    width: int


class InitialWord(NamedTuple):
    """A word's value at power-on and, with ``has_reset``, after a reset."""

    is_in_record: bool
    offset: int
    value: int
    has_reset: bool


@dataclass
class Program:
    """``update`` is the clock edge. ``output`` computes the next outputs from the new state.

    The results of ``output`` are its strobes, ``idle``, and whether it sets an alarm.
    ``inspected_words`` are computed only when the host reads one of the ``inspected`` signals.
    """

    update: Phase = field(default_factory=Phase)
    output: Phase = field(default_factory=Phase)
    plain_inputs: dict[str, Field] = field(default_factory=dict)
    inspected: dict[str, Field] = field(default_factory=dict)
    inspected_words: list[Node] = field(default_factory=list)
    rams: dict[str, Ram] = field(default_factory=dict)
    initial_words: list[InitialWord] = field(default_factory=list)
