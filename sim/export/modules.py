"""Convert one block kind to standalone Verilog, with a port per field and external RAMs."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from amaranth import ClockSignal, Elaboratable, Instance, ResetSignal, Shape, Signal, Value
from amaranth.hdl import Fragment, UnusedElaboratable
from amaranth.hdl._nir import CombinationalCycle
from amaranth.lib import data, wiring

from godsont.errors import GodsontError, UsageError, WrongResultError
from godsont.hdl.lib.ram import WORD_BITS, Ram
from godsont.hdl.netlist import BlockKind, format_port_name
from godsont.hdl.plugins import describe_exception
from godsont.sim.build import emit
from godsont.sim.build.cache import build_once
from godsont.sim.build.design import describe_design
from godsont.sim.export import lint_fixups
from godsont.sim.export.structure import ModuleHeader

RAM_PREFIX = f"{emit.MODULE_PREFIX}ram_"
_DRAM_RAM_NAME = "dram"  # The name of the RAM that models a controller's DRAM devices.


class RamSize(NamedTuple):
    """The geometry of a RAM module. ``off_chip`` marks the model of the DRAM devices."""

    rows: int
    bits: int
    ports: int
    off_chip: bool

    @property
    def module(self) -> str:
        """The name of the Verilog module for a RAM of this size."""
        suffix = "_off_chip" if self.off_chip else ""
        return f"{RAM_PREFIX}{self.rows}x{self.bits}_{self.ports}port{suffix}"


@dataclass(frozen=True)
class ModuleSource:
    """The Verilog of a module with its submodules. ``rams`` has an entry for each instance."""

    header: ModuleHeader
    text: str
    rams: tuple[RamSize, ...] = ()


def _iter_field_ports(name: str, shape: Any, offset: int = 0) -> Iterator[tuple[str, int, int]]:
    """Yield the name, bit offset and width of a port for each leaf field of ``shape``."""
    try:
        layout = data.Layout.cast(shape)
    except TypeError:
        layout = None
    if isinstance(layout, data.StructLayout):
        for key, field in layout:
            field_name = format_port_name((name, str(key).lstrip("_")))
            yield from _iter_field_ports(field_name, field.shape, offset + field.offset)
    elif width := Shape.cast(shape).width:
        yield name, offset, width


class _StandaloneWrapper(Elaboratable):
    """Wraps a component, flattening its struct ports and replacing its RAMs by instances."""

    def __init__(self, component: Any) -> None:
        self._component = component
        self._port_assignments: list[Any] = []
        self.rams: list[RamSize] = []
        members = {}
        for path, member, value in component.signature.flatten(component):
            packed = Value.cast(value)
            for name, offset, width in _iter_field_ports(format_port_name(path), member.shape):
                members[name] = member.flow(width)
                port = Signal(width, name=name)
                setattr(self, name, port)
                part = packed[offset : offset + width]
                self._port_assignments.append(
                    part.eq(port) if member.flow == wiring.In else port.eq(part)
                )
        self.signature = wiring.Signature(members)

    def elaborate(self, platform: object) -> Any:
        fragment = Fragment.get(self._component, platform)  # type: ignore[no-untyped-call]
        fragment.add_statements("comb", self._port_assignments)
        self._replace_rams(fragment)
        return fragment

    def _replace_rams(self, fragment: Any) -> None:
        """Replace each ``Ram`` below ``fragment`` by an ``Instance``, and record its size."""
        for index, (child, *name_and_location) in enumerate(fragment.subfragments):
            ram = next((origin for origin in child.origins or () if isinstance(origin, Ram)), None)
            if ram is None or _is_transformed(child):
                self._replace_rams(child)
                continue
            bits = Shape.cast(ram.array.shape).width
            size = RamSize(ram.array.depth, bits, len(ram.ports), ram.name == _DRAM_RAM_NAME)
            pins: list[Any] = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
            for path, member, value in ram.signature.flatten(ram):
                pins.append(
                    ("i" if member.flow == wiring.In else "o", format_port_name(path), value)
                )
            fragment.subfragments[index] = (Instance(size.module, *pins), *name_and_location)
            self.rams.append(size)


def _is_transformed(ram_fragment: Any) -> bool:
    """Return whether a ``DomainRenamer`` or ``EnableInserter`` was applied to a RAM.

    Replacing such a RAM by an instance would discard the transformation.
    """
    return any(
        port._domain != "sync" or not isinstance(port._en, Signal)
        for array, *_ in ram_fragment.subfragments
        for port in (*array._read_ports, *array._write_ports)
    )


def generate_kind_source(kind: BlockKind, config: Any) -> ModuleSource:
    """Elaborate ``kind`` for ``config`` and return its Verilog.

    Raises:
        UsageError: The component raised an exception during elaboration.
        WrongResultError: The component has a combinational loop.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=UnusedElaboratable):
            return _generate_source(kind.create(config), emit.MODULE_PREFIX + kind.name)
    except GodsontError:
        raise
    except CombinationalCycle as error:
        raise WrongResultError(f"the {kind.name} has a combinational loop. {error}") from None
    except Exception as error:  # Any submodule may be user-defined.
        raise UsageError(f"cannot build the {kind.name}: {describe_exception(error)}") from error


def generate_ram_source(size: RamSize) -> ModuleSource:
    """Return the Verilog of the behavioral RAM model for ``size``."""
    ram = Ram("ram", rows=size.rows, words=size.bits // WORD_BITS, ports=size.ports)
    return _generate_source(ram, size.module)


def _generate_source(component: Any, module: str) -> ModuleSource:
    """Convert ``component`` to a lint-clean Verilog module named ``module``."""
    standalone = _StandaloneWrapper(component)
    rtlil = lint_fixups.extend_operands(emit.to_rtlil(standalone, module))
    design = describe_design(standalone, module, rtlil)

    def convert_to_verilog(_: Path) -> None:
        """Convert ``rtlil`` with Yosys, and write the result to ``design.verilog``."""
        # Folding constants would make the operands narrow again.
        emit.write_verilog(rtlil, design.verilog, fold_constants=False)

    build_once(design.directory, convert_to_verilog)
    text = lint_fixups.replace_escaped_identifiers(
        lint_fixups.add_default_cases(design.verilog.read_text())
    )
    text = lint_fixups.sort_ports(text, module, list(standalone.signature.members))
    return ModuleSource(
        ModuleHeader(module, design.inputs, design.outputs), text, tuple(standalone.rams)
    )
