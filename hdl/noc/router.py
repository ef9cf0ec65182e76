"""The router of both networks."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import LinkReceiver, LinkSender, round_robin
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import Flit, Link, SignalBundle, counters
from godsont.hdl.noc.topology import create_topology

LOCAL_PORTS = ("core", "bank")


class Router(wiring.Component):
    """Forward single-flit packets towards their ``destination``.

    Ports:
        node: The router's position, so that one module serves every position.
        <name>_in: An input link for each name in ``port_names``.
        <name>_out: An output link for each name in ``port_names``.
        counters: The flits sent on each output.
        idle: No flit is buffered and no credit is being returned.

    Latency: ``router_latency`` cycles: an input queue, then the output register.
    Combinational paths: none.
    Errors: a flit for a port that is not connected is lost.
    """

    node: Signal
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig, flit: ShapeLike = Flit) -> None:
        self._config, self._flit = config, flit
        self.topology = create_topology(config)
        self.port_names = (*self.topology.directions, *LOCAL_PORTS)
        super().__init__(
            {
                "node": In(NODE_BITS),
                **{f"{name}_in": In(Link(flit)) for name in self.port_names},
                **{f"{name}_out": Out(Link(flit)) for name in self.port_names},
                "counters": Out(counters(*self.port_names)),
                "idle": Out(1),
            }
        )

    def arbitrate(self, m: Module, requests: Value) -> Value:
        """Add the arbiter of one output. Subclasses override this.

        Args:
            m: The router's module.
            requests: A bit per input, in the order of ``port_names``.

        Returns:
            The one-hot grant, which may be zero only if ``requests`` is.
        """
        return round_robin(m, requests)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        inputs = []
        for name in self.port_names:
            receiver = LinkReceiver(self._flit, self._config.buffer_depth)
            m.submodules[f"{name}_input"] = receiver
            wiring.connect(m, wiring.flipped(getattr(self, f"{name}_in")), receiver.link)
            inputs.append(receiver)
        outputs = self._add_switch(m, inputs, self._compute_routes(m, inputs))
        m.d.comb += self.idle.eq(Cat([i.idle for i in inputs], [o.idle for o in outputs]).all())
        return m

    def _compute_routes(self, m: Module, inputs: list[LinkReceiver]) -> Signal:
        """Return the request matrix for the flits at the heads of ``inputs``.

        Bit ``port_count * output + input`` is set when that input requests that output.
        """
        port_count = len(self.port_names)
        local_node = add_register(m, "local_node", self.node)
        request_matrix = Signal(port_count * port_count)
        request_bits: Value = Const(0)
        for index, (name, receiver) in enumerate(zip(self.port_names, inputs, strict=True)):
            output = self._select_output(local_node, receiver.o.payload.destination)
            bit_index = Signal(range(len(request_matrix)), name=f"{name}_matrix_index")
            m.d.comb += bit_index.eq(output * port_count + index)
            request_bits |= Mux(receiver.o.valid, (Const(1) << bit_index)[: len(request_matrix)], 0)
        m.d.comb += request_matrix.eq(request_bits)
        return request_matrix

    def _select_output(self, local_node: Value, destination: data.View) -> Value:
        """Return the index in ``port_names`` of the output for the endpoint ``destination``."""
        local_port = len(self.topology.directions) + destination.bank
        next_hop = self.topology.route(local_node, destination.node)
        return Mux(destination.node == local_node, local_port, next_hop)

    def _add_switch(
        self, m: Module, inputs: list[LinkReceiver], request_matrix: Signal
    ) -> list[LinkSender]:
        """Add the switch allocator, the crossbar and the output stages; return the last."""
        config, port_count = self._config, len(self.port_names)
        outputs = []
        granted_inputs: Value = Const(0, port_count)
        for index, name in enumerate(self.port_names):
            sender = LinkSender(self._flit, config.buffer_depth, config.router_latency - 1)
            m.submodules[f"{name}_output"] = sender
            wiring.connect(m, sender.link, wiring.flipped(getattr(self, f"{name}_out")))
            outputs.append(sender)
            requests = Signal(port_count, name=f"{name}_requests")
            column = request_matrix.word_select(index, port_count)
            m.d.comb += requests.eq(Mux(sender.i.ready, column, 0))
            grant = self.arbitrate(m, requests)
            flit = Value.cast(inputs[0].o.payload)
            for source in range(1, port_count):
                flit = Mux(grant[source], inputs[source].o.payload, flit)
            m.d.comb += [sender.i.valid.eq(grant.any()), sender.i.payload.eq(flit)]
            flit_count = getattr(self.counters, name)
            m.d.sync += flit_count.eq(flit_count + sender.i.valid)
            granted_inputs |= grant
        for index, receiver in enumerate(inputs):
            m.d.comb += receiver.o.ready.eq(granted_inputs[index])
        return outputs
