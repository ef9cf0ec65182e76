"""Find combinational paths through a circuit, bit by bit."""

from collections.abc import Collection

from godsont.sim.codegen import circuit as ir
from godsont.sim.codegen.circuit import BIT_INDEX_MASK, BITWISE_OPERATORS, CELL_SHIFT, Net, Nets


def find_combinational_path(circuit: ir.Circuit, inputs: Collection[str]) -> tuple[str, str] | None:
    """Return the names of one of ``inputs`` and of an output that depends on it, if any does."""
    input_names = {net: name for name in inputs for net in circuit.inputs[name]}
    visited: set[Net] = set()
    for output, nets in circuit.outputs.items():
        pending = list(nets)
        while pending:
            net = pending.pop()
            if net in input_names:
                return input_names[net], output
            if net not in visited and (cell := circuit.cells.get(net >> CELL_SHIFT)):
                visited.add(net)
                pending += _list_dependencies(cell, net & BIT_INDEX_MASK)
    return None


def _list_dependencies(cell: ir.Cell, bit: int) -> Nets:
    """Return the nets on which output ``bit`` of ``cell`` depends."""
    match cell:
        case ir.Operator("m", (condition, if_true, if_false)):
            return *condition, if_true[bit], if_false[bit]
        case ir.Operator(operator, operands) if operator in BITWISE_OPERATORS:
            return tuple(operand[bit] for operand in operands)
        case ir.Operator("+" | "-" | "*", operands):
            return tuple(net for operand in operands for net in operand[: bit + 1])
        case ir.Operator(_, operands):
            return tuple(net for operand in operands for net in operand)
        case ir.AssignmentList(default, assignments):
            nets = [default[bit]]
            for enable, start, value in assignments:
                if start <= bit < start + len(value):
                    if enable == 1:
                        nets.clear()
                    nets += [enable, value[bit - start]]
            return tuple(nets)
        case ir.Priority(enable, requests, blockers):
            return enable, requests[bit], *blockers[bit]
        case ir.Part(value, offset):
            return *value, *offset
        case ir.Table(enable, selector):
            return enable, *selector
        case ir.Match(value) | ir.AsyncRead(_, value):
            return value
    raise AssertionError(cell)
