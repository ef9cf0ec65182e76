"""The core with its instruction memory and its scratchpad."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.core.command import CommandDecoder
from godsont.hdl.core.decoder import Decoder, get_register_field, select_destination
from godsont.hdl.core.integer import IntegerUnit
from godsont.hdl.core.isa import BUNDLE_WORDS, Op
from godsont.hdl.core.load_store import LoadStoreUnit
from godsont.hdl.core.register_file import REGISTER_BITS, RegisterFile, ResultInterface
from godsont.hdl.core.scratchpad import Scratchpad
from godsont.hdl.core.trace import PC_BITS, RESULT_PORTS, FlowRecord, ResultRecord, TracePort
from godsont.hdl.fpu.adder import Adder
from godsont.hdl.fpu.fma import Fma
from godsont.hdl.lib.datapath import blend, gate
from godsont.hdl.lib.ram import Ram
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import (
    NOW_BITS,
    BusReply,
    BusRequest,
    CacheAccess,
    CacheReply,
    Pulse,
    PulseInterface,
    RowAccess,
    SignalBundle,
    SpmAccess,
    counters,
)
from godsont.hdl.registers import Fault

_COUNTERS = (
    "bundles",
    "fp_adds",
    "fp_fmas",
    "integer_ops",
    "memory_ops",
    "spm_accesses",
    "dcache_stall_cycles",
)


class Processor(wiring.Component):
    """A block that runs kernels and serves its program's bus accesses, one at a time.

    Ports:
        node: This core's mesh position. It must be constant.
        now: The cycle number, which only ``dcache_stall_cycles`` depends on.
        command: A bus request.
        reply: Its response. A write to a register window is posted and gets none.
        spm_access: A row access from the network to the scratchpad.
        spm_data: The row that it read, one cycle later.
        cache_access: An access to any address outside this core's scratchpad.
        cache_reply: The D-cache's response.
        touch: Each of this core's scratchpad accesses, one cycle after it.
        flow_trace: Each bundle that accesses memory, branches or halts, one cycle after its issue.
        trace_enable: Enables ``result_trace``. Tie it low unless a monitor needs that port.
        result_trace: The results of each cycle in which a kernel advances, one cycle after it.
        fault_pc: The bundle whose access caused the fault in ``reply``.
        counters: Issued bundles, the instructions issued to each unit, this core's scratchpad
            accesses, and the cycles for which kernels stalled on the D-cache.
        idle: No command is in progress, or the core is stalled on the D-cache.

    Latency: a reply comes 2 cycles after a register read or an instruction write, and 3 after a
    scratchpad access or a cache hit. A kernel's first bundle issues 2 cycles after its command,
    and the reply comes in the cycle after the halt, or after the last result or store completes.
    Combinational paths: none.
    Errors: a fault ends the command, and the reply names it. Issued instructions still complete.
    """

    node: Signal
    now: Signal
    command: PulseInterface
    reply: PulseInterface
    spm_access: PulseInterface
    spm_data: PulseInterface
    cache_access: PulseInterface
    cache_reply: PulseInterface
    touch: PulseInterface
    flow_trace: PulseInterface
    trace_enable: Signal
    result_trace: PulseInterface
    fault_pc: Signal
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._fp_latency = config.fp_latency
        self._imem_bundles = config.imem_bundles
        self._bus = CommandDecoder(config)
        self._decoder = Decoder(
            fp_registers=config.fp_registers, int_registers=config.int_registers
        )
        self._registers = RegisterFile(
            read_ports=len(self._decoder.sources), write_ports=len(RESULT_PORTS)
        )
        self._integer = IntegerUnit()
        self._load_store = LoadStoreUnit(config.spm_bytes)
        self._spm = Scratchpad(config.spm_bytes)
        super().__init__(
            {
                "node": In(NODE_BITS),
                "now": In(NOW_BITS),
                "command": In(Pulse(BusRequest)),
                "reply": Out(Pulse(BusReply)),
                "spm_access": In(Pulse(RowAccess)),
                "spm_data": Out(Pulse(128)),
                "cache_access": Out(Pulse(CacheAccess)),
                "cache_reply": In(Pulse(CacheReply)),
                "touch": Out(Pulse(SpmAccess)),
                "flow_trace": Out(Pulse(FlowRecord)),
                "trace_enable": In(1),
                "result_trace": Out(Pulse(ResultRecord)),
                "fault_pc": Out(PC_BITS),
                "counters": Out(counters(*_COUNTERS)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._add_submodules(m)
        running = Signal()
        pc = self._add_fetch_stage(m, running)
        add_result, fma_result, *load_results, int_result = self._registers.results
        self._connect_register_file(m, int_result)
        fp_in_flight = self._add_fp_units(m, add_result, fma_result)
        self._connect_load_store_unit(m, load_results)
        in_flight = fp_in_flight | self._load_store.outcome.valid
        self._add_command_control(m, running, in_flight)
        self._add_response_register(m, running, pc)
        self._add_trace_ports(m, pc, in_flight)
        self._add_counters(m)
        return m

    def _add_submodules(self, m: Module) -> None:
        """Add the units to ``m``, and connect the ports that pass straight through to them."""
        m.submodules.bus = bus = self._bus
        m.submodules.decoder = decoder = self._decoder
        m.submodules.registers = self._registers
        m.submodules.integer = self._integer
        m.submodules.load_store = load_store = self._load_store
        m.submodules.spm = spm = self._spm
        wiring.connect(m, wiring.flipped(self.command), bus.command)
        wiring.connect(m, wiring.flipped(self.spm_access), spm.access)
        wiring.connect(m, wiring.flipped(self.spm_data), spm.data)
        wiring.connect(m, wiring.flipped(self.cache_access), load_store.cache_access)
        wiring.connect(m, wiring.flipped(self.cache_reply), load_store.cache_reply)
        wiring.connect(m, wiring.flipped(self.touch), load_store.touch)
        wiring.connect(m, load_store.spm, spm.core)
        wiring.connect(m, decoder.integer, self._integer.issue)
        m.d.comb += [
            # Registering the constant keeps the outputs, and most logic, independent of the inputs.
            load_store.node.eq(add_register(m, "local_node", self.node, enable=self.command.valid)),
            load_store.now.eq(self.now),
        ]

    def _add_fetch_stage(self, m: Module, running: Value) -> Signal:
        """Add instruction memory and return the program counter.

        A branch selects the next bundle in its own cycle, so it has no delay slot.
        """
        m.submodules.imem = imem = Ram("imem", rows=self._imem_bundles, words=BUNDLE_WORDS)
        bus, port, advance = self._bus, imem.ports[0], self._load_store.advance
        next_pc = Signal(32)
        pc = add_register(m, "pc", next_pc, enable=advance)
        m.d.comb += [
            next_pc.eq(Mux(running, pc + self._integer.pc_offset, bus.data)),
            port.row.eq(Mux(bus.to_imem, bus.address[4:], next_pc)),
            port.read.eq(advance & (running | bus.to_kernel)),
            port.write_mask.eq(Mux(bus.to_imem, Const(1) << bus.address[2:4], 0)),
            port.write_data.eq(bus.data.replicate(BUNDLE_WORDS)),
            self._decoder.valid.eq(running & (pc < self._imem_bundles)),
            self._decoder.bundle.eq(port.read_data),
        ]
        return pc

    def _connect_register_file(self, m: Module, result: ResultInterface) -> None:
        """Connect the read ports, and the integer unit's write port ``result``.

        Between kernels, the bus uses the first read port and that write port.
        """
        bus, registers, computed = self._bus, self._registers, self._integer.result
        first, *others = self._decoder.sources
        sources = [Mux(bus.valid, bus.register, first), *others]
        for index, source in enumerate(sources):
            m.d.comb += registers.sources[index].eq(source)
            m.d.comb += self._decoder.values[index].eq(registers.values[index])
        m.d.comb += [
            registers.enable.eq(self._load_store.advance),
            result.register.eq(Mux(bus.to_register & bus.write, bus.register, computed.register)),
            result.value.eq(Mux(bus.valid, bus.data, computed.value)),
        ]

    def _add_fp_units(
        self, m: Module, add_result: ResultInterface, fma_result: ResultInterface
    ) -> Value:
        """Add the adder and the FMA unit, and return whether either has a result in flight."""
        stages = self._fp_latency - 1  # The register file is the last stage.
        advance = self._load_store.advance
        m.submodules.adder = adder = Adder(latency=stages)
        m.submodules.fma = fma = Fma(latency=stages)
        m.d.comb += fma.c.eq(self._decoder.fma.c)
        in_flight: Value = Const(0)
        for unit, op, issue, result in (
            (adder, Op.FADD, self._decoder.add, add_result),
            (fma, Op.FMADD, self._decoder.fma, fma_result),
        ):
            issued = select_destination(issue.valid, get_register_field(issue, op.fields[0]))
            queue = Signal(stages * REGISTER_BITS, name=f"{op.name.lower()}_destinations", init=-1)
            destinations = Cat(issued, queue)
            m.d.sync += queue.eq(Mux(advance, destinations[: len(queue)], queue))
            m.d.comb += [
                unit.enable.eq(advance),
                unit.op.eq(issue.control),
                unit.a.eq(issue.a),
                unit.b.eq(issue.b),
                result.register.eq(destinations[-REGISTER_BITS:]),
                result.value.eq(unit.result),
            ]
            in_flight |= ~queue.all()
        return in_flight

    def _connect_load_store_unit(self, m: Module, results: Sequence[ResultInterface]) -> None:
        """Issue the kernel's or the bus's access, and write loaded words to ``results``."""
        bus, issue, advance = self._bus, self._decoder.mem, self._load_store.advance
        access, outcome = self._load_store.access, self._load_store.outcome
        write, pair = issue.control[0], issue.control[1]
        m.d.comb += [
            access.valid.eq(issue.valid | bus.to_memory),
            access.address.eq(Mux(bus.valid, bus.address, (issue.a + issue.immediate)[:32])),
            access.data.eq(Cat(Mux(bus.valid, bus.data, issue.b), issue.c)),
            access.write.eq(Mux(bus.valid, bus.write, write)),
            access.pair.eq(pair),
            access.from_bus.eq(bus.valid),
        ]
        for half, (result, enable) in enumerate(zip(results, (issue.valid, pair), strict=True)):
            issued = select_destination(
                enable, get_register_field(issue, Op.FLOAD_PAIR.fields[half])
            )
            destination = add_register(m, f"load_destination{half}", issued, enable=advance)
            m.d.comb += [
                result.register.eq(select_destination(outcome.loaded, destination)),
                result.value.eq(outcome.data.word_select(half, 32)),
            ]

    def _add_command_control(self, m: Module, running: Signal, in_flight: Value) -> None:
        """Drive ``running`` and ``idle``, and reply once no instruction is ``in_flight``."""
        bus, load_store = self._bus, self._load_store
        response_pending = Signal()
        posted = bus.to_register & bus.write
        faulted = load_store.access.fault.any() | load_store.outcome.fault.any()
        with m.If(bus.valid):
            m.d.sync += [running.eq(bus.to_kernel), response_pending.eq(~posted)]
        with m.Elif(self.reply.valid):
            m.d.sync += response_pending.eq(0)
        with m.Elif(load_store.advance & (~self._decoder.issuing | self._integer.halt | faulted)):
            m.d.sync += running.eq(0)
        m.d.comb += [
            load_store.active.eq(bus.valid | response_pending),
            self.reply.valid.eq(Mux(running, 0, response_pending & ~in_flight)),
            self.idle.eq((load_store.stalled | ~load_store.active) & ~self._spm.data.valid),
        ]

    def _add_response_register(self, m: Module, running: Value, pc: Value) -> None:
        """Drive the reply's payload, with the oldest fault or the read data, and ``fault_pc``."""
        bus, access, outcome = self._bus, self._load_store.access, self._load_store.outcome
        response: Any = Signal(BusReply, reset_less=True)

        def set_response(word: ValueLike, fault: ValueLike) -> None:
            """Register ``word`` and ``fault`` as the response of the next cycle."""
            m.d.sync += response.as_value().eq(Cat(word, Value.cast(fault)))

        with m.If(self._load_store.advance & (bus.valid | (response.fault == Fault.NONE))):
            with m.If(outcome.fault.any()):
                set_response(outcome.data[:32], outcome.fault)
                # A kernel's access issued in the last cycle that advanced: the latest flow record.
                with m.If(~outcome.from_bus):
                    m.d.sync += self.fault_pc.eq(self.flow_trace.payload.pc)
            with m.Elif(access.fault.any()):
                set_response(access.address, access.fault)
                with m.If(running):
                    m.d.sync += self.fault_pc.eq(pc)
            with m.Elif(self._decoder.issuing):
                pass
            with m.Elif(running):
                set_response(pc, Fault.ILLEGAL_BUNDLE)
            with m.Elif(bus.to_register):
                set_response(self._registers.values[0], Fault.NONE)
            with m.Else():
                set_response(Mux(outcome.loaded, outcome.data[:32], 0), Fault.NONE)
        m.d.comb += self.reply.payload.eq(response)

    def _add_trace_ports(self, m: Module, pc: Value, in_flight: Value) -> None:
        """Drive ``flow_trace`` and ``result_trace``."""
        m.submodules.flow_port = flow = TracePort(FlowRecord)
        m.submodules.result_port = results = TracePort(ResultRecord)
        wiring.connect(m, flow.o, wiring.flipped(self.flow_trace))
        wiring.connect(m, results.o, wiring.flipped(self.result_trace))
        issue, integer, issuing = self._decoder.mem, self._integer, self._decoder.issuing
        access, advance = self._load_store.access, self._load_store.advance
        m.d.comb += [
            flow.enable.eq(advance & (issue.valid | integer.branch_taken | integer.halt)),
            flow.record.address.eq(
                blend(access.local, self._load_store.spm.offset, access.address)
            ),
            flow.record.pc.eq(pc),
            flow.record.access.eq(issue.valid),
            flow.record.write.eq(access.write),
            flow.record.pair.eq(access.pair),
            flow.record.local.eq(access.local),
            flow.record.branch_taken.eq(integer.branch_taken),
            flow.record.halt.eq(integer.halt),
            results.enable.eq(gate(self.trace_enable, advance & (issuing | in_flight))),
            results.record.pc.eq(pc),
            results.record.issued.eq(issuing),
        ]
        for name, result in zip(RESULT_PORTS, self._registers.results, strict=True):
            m.d.comb += results.record[name].eq(result.value)

    def _add_counters(self, m: Module) -> None:
        """Accumulate the event counters."""
        decoder, load_store, advance = self._decoder, self._load_store, self._load_store.advance
        for counter, increment in (
            (self.counters.bundles, decoder.issuing & advance),
            (self.counters.fp_adds, decoder.add.valid & advance),
            (self.counters.fp_fmas, decoder.fma.valid & advance),
            (self.counters.integer_ops, decoder.integer.valid & advance),
            (self.counters.memory_ops, decoder.mem.valid & advance),
            (self.counters.spm_accesses, load_store.spm_accepted),
            (self.counters.dcache_stall_cycles, load_store.stall_cycles),
        ):
            m.d.sync += counter.eq(counter + increment)
