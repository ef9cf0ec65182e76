"""Run the generator on a block. A run from a warm cache does not import this."""

from collections.abc import Callable
from dataclasses import asdict

from godsont.errors import UsageError
from godsont.hdl.flow import FULL_FLAG
from godsont.sim.build.index import RecordIndex
from godsont.sim.build.layout import find_strobes
from godsont.sim.codegen.circuit import Circuit, UnsupportedCircuitError, get_widths
from godsont.sim.codegen.frontend import elaborate_circuit
from godsont.sim.codegen.generator import generate_source
from godsont.sim.codegen.paths import find_combinational_path
from godsont.sim.engine.compiler import Target, compile_model
from godsont.sim.engine.generated import GeneratedModel


def elaborate_block(index: RecordIndex) -> Circuit:
    """Return the circuit of the block of ``index``.

    Raises:
        UsageError: A user's block has a combinational path from a link or ``now`` to an output.
    """
    with index.track_elaboration() as component:
        circuit = elaborate_circuit(component, [FULL_FLAG])
    if index.user_classes:
        strobes = find_strobes(get_widths(circuit.inputs), get_widths(circuit.outputs))
        varying = {*strobes, *strobes.values(), "now"}
        if path := find_combinational_path(circuit, [n for n in circuit.inputs if n in varying]):
            raise UsageError(
                f"{' or '.join(index.user_classes)} has a combinational path from {path[0]} to "
                f"{path[1]}; blocks are clocked separately, so put a register on that path"
            )
    return circuit


def generate_model(
    name: str, index: RecordIndex, lane_count: int, target: Target
) -> Callable[[], GeneratedModel] | None:
    """Generate the block of ``index``, and return a function that compiles it, on any thread.

    Returns None, and records so in the index, if the generator cannot lower the block.
    """
    try:
        source = generate_source(elaborate_block(index), lane_count)
    except UnsupportedCircuitError:
        index.store({"entry": None})
        return None
    program, user_classes = source.program, index.user_classes
    tables = {
        "plain_inputs": program.plain_inputs,
        "inspected": program.inspected,
        "inspected_word_count": len(program.inspected_words),
        "rams": program.rams,
        "initial_words": program.initial_words,
    }

    def compile_source() -> GeneratedModel:
        """Compile the generated source, record it in the index and return the model."""
        directory = compile_model(name, source.text, target)
        index.store({"entry": directory.name, "layout": asdict(source.layout), "program": tables})
        return GeneratedModel(directory, source.layout, tables, user_classes)

    return compile_source
