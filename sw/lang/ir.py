"""The intermediate representation: operations on 32-bit SSA values, in nested counted loops."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from godsont.sw.lang.debug_info import IterationTag, SourceLocation

WORD_MASK = 0xFFFF_FFFF
SIGN_BIT = 0x8000_0000


def to_signed(word: int) -> int:
    """Return the low 32 bits of ``word`` as a two's complement integer."""
    return ((word & WORD_MASK) ^ SIGN_BIT) - SIGN_BIT


class Type(StrEnum):
    """The type of a 32-bit value."""

    INT = "int"
    FLOAT = "float"


@dataclass(frozen=True, eq=False)
class Operation:
    """An opcode with its semantics. A target may define more of these than the language does.

    ``evaluate`` maps ``uint32`` arrays, one element per SIMD lane, to one such array per result.
    An operation with a ``space`` accesses state, which ``evaluate`` receives first; it stays in
    order with the other operations of that space unless both only read.
    """

    name: str
    results: tuple[Type, ...]
    evaluate: Callable[..., Any]
    commutative: bool = False
    foldable: bool = True
    """False if lanes can get different results from constant operands."""
    space: Hashable = None
    writes: bool = False
    access_bytes: int = 0
    """If not 0, the first operand is the address of this many bytes."""


@dataclass(frozen=True)
class MemoryLocation:
    """What alias analysis knows about the address of a load or store."""

    array: str | None = None
    """The array parameter that the address derives from."""
    no_alias: bool = False
    """Whether ``array`` was promised to overlap no other array parameter."""
    base: Hashable = None
    """Equal bases that are not None are the same run-time address."""
    offset: int = 0
    stride: int | None = None
    """The bytes by which the base advances per iteration of the enclosing loop."""
    iteration: IterationTag | None = None
    """The unrolled copy of the innermost source loop, if that loop is ``independent``."""
    iterations: tuple[IterationTag, ...] = field(default=(), compare=False)
    """The same for every enclosing ``independent`` loop, for run-time checks."""


@dataclass(eq=False, slots=True)
class Scope:
    """The kernel's top level, or the body of a loop. It is open while it is being built."""

    depth: int
    body: list[Node | Loop] = field(default_factory=list)
    is_open: bool = True


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value: a constant, a parameter, a loop's index or phi, or the result of ``node``."""

    type: Type
    scope: Scope
    serial: int
    """The order of creation within a program."""
    invariant_scope: Scope
    """The outermost scope in which the value could be computed."""
    constant: int | None = None
    node: Node | None = field(default=None, repr=False)

    def match_operands(self, operation: Operation) -> tuple[Value, ...]:
        """Return the defining node's operands if it applies ``operation``, otherwise ``()``."""
        return self.node.operands if self.node and self.node.operation is operation else ()


@dataclass(eq=False, slots=True)
class Node:
    """One application of an operation."""

    operation: Operation
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    source: SourceLocation
    location: MemoryLocation | None = None


@dataclass(eq=False, slots=True)
class Phi:
    """A loop-carried value.

    ``current`` is ``initial`` in the first iteration, and the previous iteration's ``next`` in the
    others. ``final`` is the value after the loop.
    """

    initial: Value
    current: Value
    next: Value
    final: Value


@dataclass(frozen=True)
class LoopOptions:
    """The scheduling options of ``loop()``."""

    unroll: int = 1
    pipeline: bool = True
    independent: bool = False
    label: str = ""
    """The loop's name in listings. A ``when``, a loop with a trip count of 0 or 1, has none."""


@dataclass(eq=False, slots=True)
class Loop:
    """Runs ``scope`` for each ``index`` in ``range(trip_count)``; ``trip_count`` is signed."""

    trip_count: Value
    index: Value
    scope: Scope
    options: LoopOptions
    source: SourceLocation
    phis: list[Phi] = field(default_factory=list)


@dataclass(eq=False)
class Program:
    """The IR of one kernel."""

    name: str
    source: SourceLocation
    parameters: tuple[Value, ...]
    scope: Scope
    results: tuple[Value, ...]
