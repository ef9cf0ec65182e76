"""The description of a statically scheduled machine, and its instructions on virtual registers.

The pipeline is exposed: operands are read at issue, and a result replaces its register's value
exactly ``latency`` cycles later. A branch has no delay slot.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from godsont.sw.lang.debug_info import SourceLocation
from godsont.sw.lang.ir import MemoryLocation, Operation, Type

# The compiler emits these besides a program's own operations, and "add" and "mul" for loops.
CONSTANT = {Type.INT: "const", Type.FLOAT: "fconst"}
COPY = {Type.INT: "copy", Type.FLOAT: "fcopy"}
BRANCH_EQUAL, BRANCH_NOT_EQUAL, BRANCH_LESS, JUMP, HALT = "beq", "bne", "blt", "jump", "halt"


@dataclass(frozen=True, eq=False)
class RegisterFile:
    """A file of ``size`` 32-bit registers."""

    name: str
    size: int


@dataclass(frozen=True, eq=False)
class Machine:
    """A compilation target: its functional units, latencies and capacities."""

    name: str
    issue_width: int
    units: Mapping[str, Collection[str]]
    """The operations of each unit. Of several units that support one, the first free is used."""
    latencies: Mapping[str, int]
    files: Mapping[Type, RegisterFile]
    """The register file for each type. Both types may share a file."""
    bundles: int
    """The capacity of instruction memory."""
    immediates: Collection[str] = ()
    """The operations whose last operand may be an immediate."""
    occupancy: Mapping[str, int] = field(default_factory=dict)
    """For operations that are not fully pipelined, the cycles for which they occupy their unit."""

    @cached_property
    def units_by_operation(self) -> dict[str, tuple[str, ...]]:
        """The units that support each operation."""
        return {
            name: tuple(unit for unit, names in self.units.items() if name in names)
            for name in self.latencies
        }


@dataclass(eq=False, slots=True)
class Register:
    """A virtual register. Unlike an SSA value, it may be written many times."""

    file: RegisterFile
    serial: int = field(default_factory=count().__next__)
    """The order of creation, which keeps the compiler's output deterministic."""


@dataclass(eq=False, slots=True)
class Instruction:
    """A machine instruction on virtual registers."""

    name: str
    source: SourceLocation
    results: tuple[Register, ...] = ()
    operands: tuple[Register, ...] = ()
    immediate: int | None = None
    """A constant operand, or the offset of an address."""
    operation: Operation | None = None
    location: MemoryLocation | None = None
    is_pointer_increment: bool = False
    """This adds a constant to a loop's pointer. It may be reordered with the pointer's accesses,
    whose offsets are then adjusted."""
    loops: tuple[int, ...] = ()
    """For a load, a store or a back edge: the ids of the enclosing loops, outermost first."""
    serial: int = field(default_factory=count().__next__)
    """Shared by the copies that software pipelining makes of one instruction."""
