"""Turn a circuit into the C++ of a model, and a description of its memory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from godsont.sim.build.layout import MAX_LANES, Layout, LayoutBuilder
from godsont.sim.codegen.arithmetic import Arithmetic
from godsont.sim.codegen.circuit import Circuit, UnsupportedCircuitError, get_widths
from godsont.sim.codegen.expressions import Constants, Dialect
from godsont.sim.codegen.graph import Graph
from godsont.sim.codegen.lane_loops import LaneLoops
from godsont.sim.codegen.optimizer import Substitutes, cache_output_logic, remove_redundant_ands
from godsont.sim.codegen.ports import Ports
from godsont.sim.codegen.program import Phase, Program
from godsont.sim.codegen.row_writes import LaneWrite, plan_row_writes
from godsont.sim.codegen.scheduler import Action, Scheduler
from godsont.sim.codegen.statements import StatementPrinter, indent
from godsont.sim.codegen.storage import Storage

_RECURSION_LIMIT = 50_000
_MAX_RECORD_BYTES = 1 << 28  # Offsets in a group must fit in 31 bits.
_STROBES_PER_WORD = 64 // MAX_LANES


@dataclass(frozen=True)
class GeneratedSource:
    """The C++ text of a model, with its memory layout and its lowered program."""

    text: str
    layout: Layout
    program: Program


def generate_source(circuit: Circuit, lane_count: int) -> GeneratedSource:
    """Return the model of ``circuit``. With a ``lane_count`` of 1 it has no vector code.

    Raises:
        UnsupportedCircuitError: The circuit must be simulated some other way.
    """
    if circuit.omissions:
        raise UnsupportedCircuitError(f"it has {circuit.omissions[0]}")
    with _allow_deep_recursion():
        return _Generator(circuit, lane_count).generate()


class _Generator:
    """The generator of the C++ model of one circuit with ``lane_count`` lanes."""

    def __init__(self, circuit: Circuit, lane_count: int) -> None:
        inputs, outputs = get_widths(circuit.inputs), get_widths(circuit.outputs)
        self._graph, self._program, self._constants = Graph(), Program(), Constants()
        self._layout = LayoutBuilder(inputs, outputs, lane_count)
        parts = circuit, Arithmetic(self._graph), self._layout, self._program
        storage = Storage(*parts)
        self._ports = Ports(*parts, storage)
        self._ports.define_inputs()
        storage.lower_writes()
        self._ports.lower_outputs()

    def generate(self) -> GeneratedSource:
        """Optimize and schedule the lowered program, and return its C++ source."""
        graph, program, builder = self._graph, self._program, self._layout
        update_writes = plan_row_writes(program.update, graph, builder.record)
        output_writes = plan_row_writes(program.output, graph, builder.record)
        scalar = Dialect(self._constants, is_vector=False)
        actions = self._list_actions(
            program.update, LaneLoops(update_writes, scalar, graph), scalar
        )
        roots = [node for action in actions for node in (action.value, action.enable)]
        plain_inputs = self._ports.plain_input_words
        cached = cache_output_logic(roots, program.output, plain_inputs, graph, builder)

        functions = self._format_inspection(scalar)
        dialects = [scalar]
        if builder.lane_count > 1:
            dialects.append(Dialect(self._constants, is_vector=True))
        for dialect in dialects:
            functions += self._format_phase(
                "UPDATE", program.update, update_writes, cached, dialect
            )
            functions += self._format_phase("OUTPUT", program.output, output_writes, {}, dialect)
        layout = builder.finish()
        if layout.record_bytes > _MAX_RECORD_BYTES:
            raise UnsupportedCircuitError("it has a very large memory that is not a Ram")
        header = [
            f"#define LANE_COUNT {layout.lane_count}",
            f"#define STROBE_BYTES {layout.strobe_bytes}",
            f"#define RECORD_OFFSET {layout.record_offset}",
            f"#define RECORD_BYTES {layout.record_bytes}",
            '#include "model.h"',
        ]
        lines = [*header, *self._constants.format_definitions(), *functions, ""]
        return GeneratedSource("\n".join(lines), layout, program)

    def _list_actions(self, phase: Phase, loops: LaneLoops, dialect: Dialect) -> list[Action]:
        """Return the actions of ``loops``, followed by one for each store of ``phase``."""
        stores = [
            Action(f"{dialect.format_state(state)} = {{}};", value, enable, state)
            for state, value, enable in phase.stores
        ]
        return [*loops.actions, *stores]

    def _format_phase(
        self,
        name: str,
        phase: Phase,
        writes: list[LaneWrite],
        cached: Substitutes,
        dialect: Dialect,
    ) -> list[str]:
        """Return the lines of the C++ function ``name`` that evaluates ``phase``."""
        loops = LaneLoops(writes, dialect, self._graph)
        results = _format_results([loops.save_lane_bits(mask) for mask in phase.results], dialect)
        body = _format_actions(self._list_actions(phase, loops, dialect), cached, dialect)
        mode = "VECTOR" if dialect.is_vector else "SCALAR"
        lines = [f"{mode}_PROLOGUE", *loops.declarations, *body, *loops.lines, *results]
        return [f"{mode}_{name} {{", *indent(lines), "}"]

    def _format_inspection(self, dialect: Dialect) -> list[str]:
        """Return the lines of the C++ function that evaluates the inspected words."""
        actions = [
            Action(f"words[{index}] = {{}};", word, self._graph.true)
            for index, word in enumerate(self._program.inspected_words)
        ]
        lines = ["SCALAR_PROLOGUE", *_format_actions(actions, {}, dialect)]
        return ["SCALAR_INSPECT {", *indent(lines), "}"]


def _format_actions(actions: list[Action], cached: Substitutes, dialect: Dialect) -> list[str]:
    """Schedule ``actions`` with the substitutes ``cached``, and return their C++ lines."""
    roots = [node for action in actions for node in (action.value, action.enable)]
    scheduler = Scheduler(actions, remove_redundant_ands(roots, cached))
    return StatementPrinter(scheduler, dialect).format_lines()


def _format_results(names: list[str], dialect: Dialect) -> list[str]:
    """Return statements that give the scheduler a byte of lanes for each result."""
    if not names:
        return []
    *strobes, idle, alarm = names
    shift, lines = "" if dialect.is_vector else " << lane", []
    for word, start in enumerate(range(0, len(strobes), _STROBES_PER_WORD)):
        chunk = enumerate(strobes[start : start + _STROBES_PER_WORD])
        terms = " | ".join(f"u64({name}) << {MAX_LANES * index}" for index, name in chunk)
        lines.append(f"strobes[{word}] = ({terms}){shift};")
    return [*lines, f"return ({idle} | {alarm} << {MAX_LANES}){shift};"]


@contextmanager
def _allow_deep_recursion() -> Iterator[None]:
    """Raise the recursion limit, and convert an overflow to ``UnsupportedCircuitError``."""
    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous_limit, _RECURSION_LIMIT))
    try:
        yield
    except RecursionError:
        raise UnsupportedCircuitError("its logic is too deep, or has a loop") from None
    finally:
        sys.setrecursionlimit(previous_limit)
