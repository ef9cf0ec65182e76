# mypy: disable-error-code="attr-defined, no-untyped-call"
"""Elaborate a component into a ``Circuit``. This is the generator's only use of Amaranth's
private API."""

from collections.abc import Collection
from typing import Any

from amaranth import Value
from amaranth.hdl import Fragment, _ir, _nir
from amaranth.lib import wiring

from godsont.hdl.netlist import format_port_name
from godsont.sim.build.emit import drop_ram_contents
from godsont.sim.codegen import circuit as ir
from godsont.sim.codegen.circuit import CELL_SHIFT, Net, Nets
from godsont.sim.codegen.patterns import convert_to_table, extract_enables, find_blockers


class _NetlistEmitter(_ir.NetlistEmitter):
    """Amaranth's netlist emitter, without the per-field signals of structs."""

    def emit_signal_fields(self) -> None:
        """Skip the fields of structs, which only waveforms need."""


def elaborate_circuit(component: Any, probe_names: Collection[str] = ()) -> ir.Circuit:
    """Return the circuit of ``component``, with a probe on each signal named in ``probe_names``.

    A second clock, an asynchronous reset, an ``Instance``, a ``Print`` and an ``Assert`` are listed
    in its ``omissions``.
    """
    directions = {wiring.In: _ir.PortDirection.Input, wiring.Out: _ir.PortDirection.Output}
    ports = {
        format_port_name(path): (Value.cast(value), directions[member.flow])
        for path, member, value in component.signature.flatten(component)
    }
    fragment = Fragment.get(component, None)
    drop_ram_contents(fragment)
    design = fragment.prepare(ports=ports, hierarchy=("top",))
    netlist = _nir.Netlist()
    _NetlistEmitter(netlist, design).emit_fragment(design.fragment, None)
    try:
        _resolve_connections(netlist)
    except RecursionError:
        return ir.Circuit(omissions=["a combinational loop"])
    circuit = _Converter(netlist).convert(ports)
    for module in netlist.modules:
        for signal, name in module.signal_names.items():
            if name in probe_names:
                nets = tuple(netlist.resolve_value(netlist.signals[signal]))
                circuit.probes[".".join((*module.name[1:], name))] = nets
    return circuit


def _resolve_connections(netlist: Any) -> None:
    """Replace each cell's references to signals by the nets that drive them."""
    connections = netlist.connections

    def resolve(net: Net) -> Net:
        """Return the net that drives ``net``, compressing the path in ``connections``."""
        if net < 0:
            connections[net] = net = resolve(connections[net])
        return net

    # Amaranth's own methods check the type of every net, and hang on a loop of plain wires.
    netlist.resolve_net = resolve
    netlist.resolve_value = lambda value: tuple([resolve(net) for net in value])
    for cell in netlist.cells:
        cell.resolve_nets(netlist)


class _Converter:
    """The converter of one Amaranth netlist to a ``Circuit``."""

    def __init__(self, netlist: Any) -> None:
        self._netlist = netlist
        self._circuit = ir.Circuit()
        self._write_ports: dict[int, ir.WritePort] = {}
        self._inputs = {
            name: ir.get_output_nets(0, width, start)
            for name, (start, width) in netlist.top.ports_i.items()
        }

    def convert(self, port_names: Collection[str]) -> ir.Circuit:
        """Return the netlist as a circuit; ``port_names`` are the declared ports."""
        circuit, cells = self._circuit, self._netlist.cells
        circuit.inputs = {name: nets for name, nets in self._inputs.items() if name != "clk"}
        if extra := circuit.inputs.keys() - {*port_names, "rst"}:
            circuit.omissions.append(f"the second clock domain of {min(extra)}")
        circuit.outputs = {name: tuple(nets) for name, nets in self._netlist.top.ports_o.items()}
        for index, cell in enumerate(cells):
            if hasattr(cell, "clk_edge"):
                self._check_clock(cell)
            if index and not isinstance(cell, _nir.FlipFlop):
                self._convert_cell(index, cell)
        for index, cell in enumerate(cells):
            if isinstance(cell, _nir.FlipFlop):
                circuit.registers.append(self._convert_register(index, cell))
        for index, cell in circuit.cells.items():
            if isinstance(cell, ir.Priority):
                circuit.cells[index] = cell._replace(blockers=find_blockers(circuit, cell.requests))
            elif isinstance(cell, ir.AssignmentList):
                circuit.cells[index] = convert_to_table(circuit, cell) or cell
        return circuit

    def _check_clock(self, cell: Any) -> None:
        """Record an omission if ``cell`` has a non-default clock or an asynchronous reset."""
        is_default_clock = (cell.clk,) == self._inputs.get("clk") and cell.clk_edge == "pos"
        if not is_default_clock or (isinstance(cell, _nir.FlipFlop) and cell.arst):
            self._circuit.omissions.append("a second clock or an asynchronous reset")

    def _convert_cell(self, index: int, cell: Any) -> None:
        """Add the netlist's ``cell`` at ``index`` to the circuit as a cell, memory or port."""
        cells, memories = self._circuit.cells, self._circuit.memories
        match cell:
            case _nir.Operator():
                cells[index] = ir.Operator(cell.operator, cell.inputs, cell.width)
            case _nir.Part():
                operands = cell.value, cell.offset, cell.stride, cell.value_signed
                cells[index] = ir.Part(*operands, cell.width)
            case _nir.Matches():
                cells[index] = ir.Match(cell.value, tuple(map(_parse_pattern, cell.patterns)))
            case _nir.PriorityMatch():
                cells[index] = ir.Priority(cell.en, cell.inputs, (), len(cell.inputs))
            case _nir.AssignmentList():
                assignments = [ir.Assignment(a.cond, a.start, a.value) for a in cell.assignments]
                cells[index] = ir.AssignmentList(cell.default, (*assignments,), len(cell.default))
            case _nir.Memory():
                path = ".".join((*self._netlist.modules[cell.module_idx].name[1:], cell.name))
                memories[index] = ir.Memory(path, cell.width, cell.depth, cell.init)
            case _nir.SyncWritePort():
                self._write_ports[index] = ir.WritePort(cell.addr, cell.data, cell.en)
                memories[cell.memory].write_ports.append(self._write_ports[index])
            case _nir.AsyncReadPort():
                cells[index] = ir.AsyncRead(cell.memory, cell.addr, cell.width)
                memories[cell.memory].has_async_read = True
            case _nir.SyncReadPort():
                writers = tuple(self._write_ports[port] for port in sorted(cell.transparent_for))
                output = ir.get_output_nets(index, cell.width)
                port = ir.SyncReadPort(output, cell.addr, cell.en, writers)
                memories[cell.memory].read_ports.append(port)
            case _:
                self._circuit.omissions.append(f"a cell of type {type(cell).__name__}")

    def _convert_register(self, index: int, flip_flop: Any) -> ir.Register:
        """Remove the reset from the logic: the engine applies it between clocks."""
        cells, output = self._circuit.cells, ir.get_output_nets(index, len(flip_flop.data))
        data: Nets = flip_flop.data
        source_index, has_reset = data[0] >> CELL_SHIFT, False
        source = cells.get(source_index)
        if isinstance(source, ir.AssignmentList) and source.assignments:
            *others, last = source.assignments
            init = tuple(flip_flop.init >> bit & 1 for bit in range(len(data)))
            is_whole = data == ir.get_output_nets(source_index, source.width)
            if is_whole and last.value == init and self._is_reset(last.condition):
                has_reset, data = True, source.default
                if others:
                    data = self._add_cell(source._replace(assignments=tuple(others)))
        enables, loaded = extract_enables(self._circuit, output, data)
        if isinstance(loaded, ir.AssignmentList):
            loaded = self._add_cell(loaded)
        return ir.Register(output, loaded, enables, flip_flop.init, has_reset)

    def _add_cell(self, cell: ir.Cell) -> Nets:
        """Add ``cell`` to the circuit under an unused index and return its output nets."""
        index = len(self._netlist.cells) + len(self._circuit.cells)
        self._circuit.cells[index] = cell
        return ir.get_output_nets(index, cell.width)

    def _is_reset(self, condition: Net) -> bool:
        """Return whether the net ``condition`` is the test ``rst == 1``."""
        cells = self._circuit.cells
        priority = cells.get(condition >> CELL_SHIFT)
        if not isinstance(priority, ir.Priority) or priority.enable != 1 or priority.width != 1:
            return False
        reset_match = ir.Match(self._inputs.get("rst", ()), ((1, 1),))
        return cells.get(priority.requests[0] >> CELL_SHIFT) == reset_match


def _parse_pattern(pattern: str) -> tuple[int, int]:
    """Return the mask and the expected value of a pattern such as ``1-0``."""
    mask = pattern.replace("0", "1").replace("-", "0")
    return int(f"0{mask}", 2), int(f"0{pattern.replace('-', '0')}", 2)
