"""Recognise clock enables, parallel cases and constant tables in a circuit."""

from godsont.sim.codegen import circuit as ir
from godsont.sim.codegen.circuit import CELL_SHIFT, Circuit, Net, Nets

_MIN_TABLE_CASES = 8
_MAX_TABLE_INDEX_BITS = 10


def extract_enables(
    circuit: Circuit, output: Nets, data: Nets
) -> tuple[Nets, Nets | ir.AssignmentList]:
    """Return nets of which one is high whenever the register ``output`` changes to ``data``.

    The second result equals ``data`` in those cycles.
    """
    index, width = data[0] >> CELL_SHIFT, len(data)
    if data != ir.get_output_nets(index, width):
        return (1,), data
    match circuit.cells.get(index):
        case ir.Operator("m", (condition, loaded, held)) if held[:width] == output:
            return condition, loaded[:width]
        case ir.AssignmentList(default, (first, *others)) as cell if default == output:
            enables = tuple(dict.fromkeys(each.condition for each in cell.assignments))
            spans = {(each.start, len(each.value)) for each in cell.assignments}
            if len(spans) == 1:
                return enables, cell._replace(assignments=(first._replace(condition=1), *others))
            return enables, data
    return (1,), data


def find_blockers(circuit: Circuit, requests: Nets) -> tuple[Nets, ...]:
    """Return, for each of ``requests``, the earlier ones that can be high at the same time."""
    matches = [_get_match(circuit, request) for request in requests]
    return tuple(
        tuple(
            request
            for request, earlier in zip(requests[:index], matches, strict=False)
            if _can_overlap(earlier, match)
        )
        for index, match in enumerate(matches)
    )


def convert_to_table(circuit: Circuit, cell: ir.AssignmentList) -> ir.Table | None:
    """Return ``cell`` as a table if it is one ``Switch`` on few bits that assigns constants."""
    sources = {assignment.condition >> CELL_SHIFT for assignment in cell.assignments}
    values = (cell.default, *(assignment.value for assignment in cell.assignments))
    if len(cell.assignments) < _MIN_TABLE_CASES or len(sources) != 1:
        return None
    priority = circuit.cells.get(source := sources.pop())
    if not isinstance(priority, ir.Priority) or any(net > 1 for nets in values for net in nets):
        return None
    selectors = {
        match.value if (match := _get_match(circuit, request)) else None
        for request in priority.requests
        if request != 1
    }
    selector = selectors.pop() if len(selectors) == 1 else None
    if selector is None or len(selector) > _MAX_TABLE_INDEX_BITS:
        return None
    entries = [_to_integer(cell.default)] * (1 << len(selector))
    conditions = ir.get_output_nets(source, priority.width)
    for condition, request in reversed(list(zip(conditions, priority.requests, strict=True))):
        bits = list(cell.default)
        for assignment in cell.assignments:
            if assignment.condition == condition:
                bits[assignment.start : assignment.start + len(assignment.value)] = assignment.value
        match, entry = _get_match(circuit, request), _to_integer(tuple(bits[: cell.width]))
        for mask, expected in match.patterns if match else ((0, 0),):
            for index in range(len(entries)):
                if index & mask == expected:
                    entries[index] = entry
    return ir.Table(priority.enable, selector, tuple(entries), cell.default, cell.width)


def _get_match(circuit: Circuit, net: Net) -> ir.Match | None:
    """Return the ``Match`` cell that drives ``net``, or None if its driver is not one."""
    cell = circuit.cells.get(net >> CELL_SHIFT)
    return cell if isinstance(cell, ir.Match) else None


def _can_overlap(first: ir.Match | None, second: ir.Match | None) -> bool:
    """Return whether ``first`` and ``second`` may both match; True if that is unknown."""
    if first is None or second is None or first.value != second.value:
        return True
    return any(
        not (first_value ^ second_value) & first_mask & second_mask
        for first_mask, first_value in first.patterns
        for second_mask, second_value in second.patterns
    )


def _to_integer(constant_nets: Nets) -> int:
    """Return the integer whose bits are ``constant_nets``, least significant first."""
    return sum(net << bit for bit, net in enumerate(constant_nets))
