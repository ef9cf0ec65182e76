"""A processor with a mock D-cache, which checks the block rules in every cycle."""

from collections import defaultdict
from random import Random

from amaranth import Fragment
from amaranth.hdl import MemoryData, MemoryInstance
from amaranth.sim import Simulator

from godsont.hdl.address_map import GLOBAL_BASE, SPM_BASE, SPM_OFFSET_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.core.core import Processor
from godsont.hdl.core.isa import FILE_SIZE, encode
from godsont.hdl.registers import FP_REGISTERS, IMEM, INT_REGISTERS, KERNEL_RUN, Fault

NODE = 0x21
SPM = SPM_BASE + (NODE << SPM_OFFSET_BITS)
SMALL = ChipConfig(imem_bundles=256, spm_bytes=3072)


def iter_state(fragment):
    """Yield every register and memory output of a design, and the rows of its register file."""
    if isinstance(fragment, MemoryInstance):
        rows = fragment._data
        yield from (port._data for port in fragment._read_ports)
        yield from (rows[row] for row in range(rows.depth) if rows.shape == 32)
        return
    for statement in fragment.statements.get("sync", []):
        yield from statement._lhs_signals()
    for child, *_ in fragment.subfragments:
        yield from iter_state(child)


def get_register_address(name):
    """Return the bus address of a register such as ``r1`` or ``f3``."""
    return (INT_REGISTERS if name[0] == "r" else FP_REGISTERS) + 4 * int(name[1:])


class Bench:
    """The mock cache holds all addresses from ``GLOBAL_BASE`` up; the rest are unmapped."""

    def __init__(self, config=SMALL, delays=(1,)):
        self.dut, self.delays, self.rng = Processor(config), delays, Random(3)
        self.memory = defaultdict(int)
        self.accesses, self.touches, self.stall_cycles = [], [], 0
        self.pending, self.idle_cycles = None, 0
        self.cycle, self.flow_records, self.result_records = 0, [], []

    def run(self, run_scenario):
        """Simulate ``run_scenario(bench)``, and assert that the core is idle afterwards."""

        async def run_testbench(ctx):
            self.ctx = ctx
            ctx.set(self.dut.node, NODE)
            await run_scenario(self)
            assert [await self.step() for _ in range(3)] == [None] * 3
            assert ctx.get(self.dut.idle)

        design = Fragment.get(self.dut, None)
        self.state = list(iter_state(design))
        self.cells = [part for part in self.state if isinstance(part, MemoryData._Row)]
        sim = Simulator(design)
        sim.add_clock(1e-9)
        sim.add_testbench(run_testbench)
        sim.run()

    def get_outputs(self):
        """Return the ``valid`` of each output pulse, and ``idle``."""
        dut = self.dut
        pulses = dut.reply, dut.cache_access, dut.touch, dut.spm_data
        pulses += dut.flow_trace, dut.result_trace
        return [self.ctx.get(pulse.valid) for pulse in pulses], self.ctx.get(dut.idle)

    async def step(self, command=None, row_access=None):
        """Run one cycle, and return its reply."""
        ctx, dut = self.ctx, self.dut
        before = (replying, accessing, touching, *_), idle = self.get_outputs()
        self.cycle += 1
        ctx.set(dut.now, self.cycle)
        cache_reply = self.serve_cache(accessing, idle)
        inputs = (
            (dut.command, command),
            (dut.spm_access, row_access),
            (dut.cache_reply, cache_reply),
        )
        for port, payload in inputs:
            ctx.set(port.valid, payload is not None)
            if payload is None:
                ctx.set(port.payload.as_value(), self.rng.getrandbits(len(port.payload.as_value())))
            else:
                ctx.set(port.payload, payload)
        assert self.get_outputs() == before, "an output depends combinationally on an input"
        assert not (idle and any(before[0]))
        if touching:
            touch = ctx.get(dut.touch.payload)
            self.touches.append((touch.offset, touch.write, touch.pair))
        for port, records in (
            (dut.flow_trace, self.flow_records),
            (dut.result_trace, self.result_records),
        ):
            if ctx.get(port.valid):
                records.append(ctx.get(port.payload))
        reply = ctx.get(dut.reply.payload) if replying else None

        quiet = idle and all(payload is None for _, payload in inputs)
        self.idle_cycles = self.idle_cycles + 1 if quiet else 0
        state = [ctx.get(part) for part in self.state] if self.idle_cycles == 1 else None
        await ctx.tick()
        assert state is None or state == [ctx.get(part) for part in self.state]
        return None if reply is None else (reply.data, Fault(reply.fault))

    def serve_cache(self, accessing, idle):
        """Advance the mock cache by one cycle, and return its reply or None."""
        reply = None
        if self.pending:
            age, delay, result = self.pending
            assert idle == (age > 1), "a stalled core is idle from its second cycle"
            self.pending = (age + 1, delay, result) if age < delay else None
            reply = None if self.pending else result
        if accessing and not self.pending:
            access = self.ctx.get(self.dut.cache_access.payload)
            self.accesses.append((access.address, access.write, access.pair, access.from_bus))
            delay = self.rng.choice(self.delays)
            self.stall_cycles += delay if delay > 1 else 0
            self.pending = 1, delay, self.serve_access(access)
        return reply

    def serve_access(self, access):
        """Execute ``access`` on ``memory``, and return the reply's fields."""
        if access.address < GLOBAL_BASE:
            return {"data": access.address, "fault": Fault.UNMAPPED}
        for half in range(access.write * (1 + access.pair)):
            self.memory[access.address + 4 * half] = access.data >> 32 * half & 0xFFFF_FFFF
        high = self.memory.get(access.address + 4, 0) if access.pair else self.rng.getrandbits(32)
        return {"data": high << 32 | self.memory.get(access.address, 0), "fault": Fault.NONE}

    async def execute_access(self, address, data=None):
        """Read, or write ``data``; return the word and fault, and record the ``latency``."""
        command = {"address": address, "data": data or 0, "write": data is not None}
        assert await self.step(command) is None
        for cycles in range(1, 5000):
            if reply := await self.step():
                self.latency = cycles
                return reply
        raise AssertionError(f"no reply to {command}")

    async def get(self, location):
        """Read an address, or a register such as ``"f3"``."""
        word, fault = await self.execute_access(
            get_register_address(location) if isinstance(location, str) else location
        )
        assert fault == Fault.NONE
        return word

    def peek(self, name):
        """Return a register's contents, without a bus access."""
        first_row = FILE_SIZE if name[0] == "r" else 0
        return self.ctx.get(self.cells[first_row + int(name[1:])])

    async def set(self, **registers):
        """Write ``registers``, given by name, with posted writes."""
        for name, word in registers.items():
            command = {"address": get_register_address(name), "data": word, "write": 1}
            assert (await self.step(command), await self.step()) == (None, None)

    async def load(self, words, bundle=0):
        """Write the encoded ``words`` to instruction memory, starting at ``bundle``."""
        for index, word in enumerate(words.flat):
            assert await self.execute_access(IMEM + 16 * bundle + 4 * index, int(word)) == (
                0,
                Fault.NONE,
            )

    async def call(self, *bundles, entry=0):
        """Load ``bundles`` at ``entry`` and run them; return the reply's word and fault."""
        await self.load(encode(bundles), entry)
        return await self.execute_access(KERNEL_RUN, entry)
