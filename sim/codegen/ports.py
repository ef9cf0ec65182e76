"""Connect a circuit's ports to the scheduler and the host."""

from godsont.sim.build.layout import LayoutBuilder
from godsont.sim.codegen.arithmetic import Arithmetic
from godsont.sim.codegen.bitvectors import split_integer
from godsont.sim.codegen.circuit import Circuit
from godsont.sim.codegen.graph import Node, Op
from godsont.sim.codegen.program import Field, Program, RowWrite, Store
from godsont.sim.codegen.row_writes import find_copy_source
from godsont.sim.codegen.storage import Storage


class Ports:
    """Links, ``now``, ``idle`` and ``alarm`` belong to the scheduler, and the rest to the host."""

    def __init__(
        self,
        circuit: Circuit,
        vectors: Arithmetic,
        layout: LayoutBuilder,
        program: Program,
        storage: Storage,
    ) -> None:
        self._circuit, self._layout, self._program = circuit, layout, program
        self._vectors, self._graph = vectors, vectors.graph
        self._storage, self._lowering = storage, storage.lowering
        self.plain_input_words: set[Node] = set()

    def define_inputs(self) -> None:
        """Define the input nets as strobes, payload loads, the cycle count or state words."""
        graph, layout = self._graph, self._layout
        words: dict[str, list[Node]] = {"now": [graph.make(Op.NOW)]}
        for strobe, port in layout.inputs.items():
            words[strobe] = [graph.make(Op.STROBE, value=port.position, is_mask=True)]
            if payload := layout.input_payloads[strobe]:
                address = graph.make(Op.INBOX, value=(port.payload_offset, port.slot_bytes))
                bounds = enumerate(split_integer(-1, len(self._circuit.inputs[payload])))
                words[payload] = [graph.load(address, *bound, frozenset()) for bound in bounds]
        for name, nets in self._circuit.inputs.items():
            if name not in words:
                words[name] = self._storage.allocate_vectors(len(nets))
                self.plain_input_words.update(words[name])
                self._program.plain_inputs[name] = Field(
                    words[name][0].value if nets else 0, len(nets)
                )
            self._lowering.define(nets, self._vectors.unpack(words[name], len(nets)))

    def lower_outputs(self) -> None:
        """Lower the link outputs, ``idle`` and ``alarm``, and the inspected outputs and probes."""
        graph, outputs, phase = self._graph, self._circuit.outputs, self._program.output
        for strobe, payload in self._layout.output_payloads.items():
            phase.results.append(self._lowering.lower_condition(outputs[strobe][0]))
            self._add_link_output(strobe, phase.results[-1], payload)
        idle, alarm = graph.false, graph.false
        if "idle" in outputs:
            idle = self._vectors.reduce_or(self._lowering.lower(outputs["idle"]))
        if "alarm" in outputs:
            alarm = self._lower_words("alarm")[0]
            state = graph.make(Op.STATE, value=self._layout.alarm_offset)
            phase.stores.append(Store(state, alarm, graph.true))
        has_alarm = graph.invert(graph.compare_equal(alarm, graph.false))
        phase.results += [idle, graph.make_and(idle, has_alarm)]

        link_ports = {*self._layout.output_payloads, *self._layout.output_payloads.values()}
        words = self._program.inspected_words
        for name, nets in (outputs | self._circuit.probes).items():
            if name not in link_ports:
                self._program.inspected[name] = Field(len(words), len(nets))
                words += self._vectors.pack(self._lowering.lower(nets))

    def _add_link_output(self, strobe: str, is_valid: Node, payload: str | None) -> None:
        """A payload that is a register is sent from there. Any other is first written to a slot."""
        words = self._lower_words(payload) if payload else ()
        source = find_copy_source(words)
        if source and source[0].is_constant:
            self._layout.add_output(strobe, source[0].value + source[1])
            return
        port = self._layout.add_output(strobe)
        if words:
            address = self._graph.make_constant(port.payload_offset)
            write = RowWrite(is_valid, port.payload_offset, address, port.slot_bytes, words)
            self._program.output.row_writes.append(write)

    def _lower_words(self, output: str) -> tuple[Node, ...]:
        """Return the words of the port named ``output``, least significant first."""
        return tuple(self._vectors.pack(self._lowering.lower(self._circuit.outputs[output])))
