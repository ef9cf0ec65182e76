"""A synchronous circuit with one clock, as cells and the nets between them."""

from dataclasses import dataclass, field
from typing import NamedTuple

type Net = int
"""0 and 1 are constants. Any other is ``cell_index << CELL_SHIFT | bit``."""
type Nets = tuple[Net, ...]

CELL_SHIFT = 16
BIT_INDEX_MASK = (1 << CELL_SHIFT) - 1
BITWISE_OPERATORS = ("~", "&", "|", "^", "m")


class UnsupportedCircuitError(Exception):
    """The generator cannot lower this circuit, so the engine runs it through Verilator."""


class Operator(NamedTuple):
    """An operator of Amaranth's netlist, such as ``+``, ``u<`` or ``m`` (a multiplexer)."""

    operator: str
    operands: tuple[Nets, ...]
    width: int


class Part(NamedTuple):
    """``width`` bits of ``value``, from bit ``offset * stride``."""

    value: Nets
    offset: Nets
    stride: int
    is_signed: bool
    width: int


class Match(NamedTuple):
    """Whether ``value & mask == expected`` for any (mask, expected) of ``patterns``."""

    value: Nets
    patterns: tuple[tuple[int, int], ...]
    width: int = 1


class Priority(NamedTuple):
    """The lowest set bit of ``requests``, if ``enable``. ``blockers[i]`` can overlap request i."""

    enable: Net
    requests: Nets
    blockers: tuple[Nets, ...]
    width: int


class Assignment(NamedTuple):
    """An assignment of ``value`` to the bits from ``start`` up, made if ``condition`` is high."""

    condition: Net
    start: int
    value: Nets


class AssignmentList(NamedTuple):
    """``default``, overwritten in order by each assignment whose condition holds."""

    default: Nets
    assignments: tuple[Assignment, ...]
    width: int


class Table(NamedTuple):
    """``entries[index]`` if ``enable``, otherwise ``default``."""

    enable: Net
    selector: Nets
    entries: tuple[int, ...]
    default: Nets
    width: int


class AsyncRead(NamedTuple):
    """A combinational read of the row at ``address`` in the memory ``memory_index``."""

    memory_index: int
    address: Nets
    width: int


type Cell = Operator | Part | Match | Priority | AssignmentList | Table | AsyncRead


class Register(NamedTuple):
    """Loads ``data`` when any of ``enables`` is high."""

    output: Nets
    data: Nets
    enables: Nets
    init: int
    has_reset: bool


class WritePort(NamedTuple):
    """``enables`` has a net for each bit of ``data``."""

    address: Nets
    data: Nets
    enables: Nets


class SyncReadPort(NamedTuple):
    """A registered read port, which forwards same-cycle writes of ``transparent_for``."""

    output: Nets
    address: Nets
    enable: Net
    transparent_for: tuple[WritePort, ...]


@dataclass
class Memory:
    """``path`` is dotted, from the block's top. ``init`` may be shorter than ``depth``."""

    path: str
    width: int
    depth: int
    init: tuple[int, ...]
    write_ports: list[WritePort] = field(default_factory=list)
    read_ports: list[SyncReadPort] = field(default_factory=list)
    has_async_read: bool = False


@dataclass
class Circuit:
    """``probes`` are internal signals that the host can read, by dotted path.

    ``omissions`` describes the parts of the component that a circuit cannot represent.
    """

    inputs: dict[str, Nets] = field(default_factory=dict)
    outputs: dict[str, Nets] = field(default_factory=dict)
    probes: dict[str, Nets] = field(default_factory=dict)
    cells: dict[int, Cell] = field(default_factory=dict)
    registers: list[Register] = field(default_factory=list)
    memories: dict[int, Memory] = field(default_factory=dict)
    omissions: list[str] = field(default_factory=list)


def get_widths(ports: dict[str, Nets]) -> dict[str, int]:
    """Return the width in bits of each of ``ports``, by name."""
    return {name: len(nets) for name, nets in ports.items()}


def get_output_nets(cell_index: int, width: int, start: int = 0) -> Nets:
    """Return ``width`` output nets of a cell, from bit ``start``."""
    first = cell_index << CELL_SHIFT | start
    return tuple(range(first, first + width))
