"""The core against a model of its exposed pipeline, with a D-cache model of random latency."""

from godsont.hdl.address_map import GLOBAL_BASE, get_core_node, get_spm_base
from godsont.hdl.chip import CORE
from godsont.hdl.core.isa import File, Instruction, Op, Unit, encode
from godsont.hdl.links import CacheAccess, CacheReply, RowAccess, SpmAccess
from godsont.hdl.registers import FP_REGISTERS, IMEM, INT_REGISTERS, KERNEL_RUN, Fault
from godsont.tb.kit import (
    Agent,
    Bench,
    PulseSink,
    PulseSource,
    Scoreboard,
    Subject,
    pack,
    scenario,
    unpack,
)
from godsont.tb.kit.bus import BusPort
from godsont.tb.kit.flits import FULL_ROW_MASK, ROW_BYTES, RowMemory, ensure_scratchpad
from godsont.tb.models.core_programs import Bundle, CoreModel, Register

SUBJECT = Subject(
    lambda config: CORE,
    configure=ensure_scratchpad,
    slow_variants={"quick": {"fp_latency": 1, "fp_registers": 20, "int_registers": 17}},
)

HALT = [Instruction(Op.HALT)]
DATA_BYTES = 64


class CacheModel(Agent):
    """Accepts an access when it is idle or replying. Only global memory is mapped."""

    def __init__(self, bench: Bench, memory: RowMemory, delays: tuple[int, ...]) -> None:
        super().__init__(bench, "cache")
        self.memory, self._delays = memory, delays
        self._due, self._reply = -1, 0

    def drive(self) -> None:
        """Drive the pending reply if it is due, and random bits otherwise."""
        self.bench["cache_reply_valid"] = self.bench.cycle == self._due
        self.bench["cache_reply_payload"] = self._reply
        if self.bench.cycle != self._due:
            self.bench.garble("cache_reply_payload")

    def sample(self) -> None:
        """Execute a new access, and schedule its reply after a random delay."""
        bench = self.bench
        if not bench["cache_access_valid"] or bench.cycle < self._due:
            return
        access = unpack(CacheAccess, bench["cache_access_payload"])
        address = access["address"]
        size = 4 << access["pair"]
        delay = bench.rng.choice(self._delays)
        bench.cover("hit" if delay == 1 else "miss")
        reply = {"data": bench.rng.getrandbits(64) << 8 * size}
        if address < GLOBAL_BASE:
            reply = {"data": address, "fault": Fault.UNMAPPED}
        elif access["write"]:
            self.memory.store(address, size, access["data"])
        else:
            reply["data"] |= self.memory.load(address, size)
        self._due, self._reply = bench.cycle + delay, pack(CacheReply, reply)


class CoreBench:
    """The core and its model, whose data is the end of the SPM and the start of global memory."""

    def __init__(self, bench: Bench, delays: tuple[int, ...] = (1, 1, 2, 5)) -> None:
        config, seed = bench.config, bench.rng.getrandbits(32)
        self.bench, self._core = bench, bench.rng.randrange(config.cores)
        self.spm = get_spm_base(config, self._core)
        self.spm_end = self.spm + config.spm_bytes
        self.bus = BusPort(bench, "command", "reply")
        self.cache = CacheModel(bench, RowMemory(seed), delays)
        self._network = PulseSource(bench, "spm_access", RowAccess)
        self._rows = Scoreboard(bench, "spm_data")
        PulseSink(bench, "spm_data", 128, self._rows.check)
        self.touches = PulseSink(bench, "touch", SpmAccess)
        windows = [
            range(base, base + DATA_BYTES) for base in (self.spm_end - DATA_BYTES, GLOBAL_BASE)
        ]
        self.model = CoreModel(config, bench.rng, RowMemory(seed), windows)

    async def start(self) -> None:
        """Reset, and load the model's scratchpad data and registers into the core."""
        await self.bench.reset(node=get_core_node(self.bench.config, self._core))
        self.bench.invalidate_rams()
        for address in self.model.windows[0][::ROW_BYTES]:
            data = self.model.memory.read(address)
            self._network.send(
                {"row": self._get_row_index(address), "data": data, "write_mask": FULL_ROW_MASK}
            )
        await self.set_registers()

    async def set_registers(self) -> None:
        """Write the model's register values to the core with posted writes."""
        for register, value in self.model.registers.items():
            self.bus.post(_get_register_address(register), value)
            await self.bench.tick(2)

    async def load(self, program: list[Bundle], start_bundle: int = 0) -> None:
        """Write ``program`` to instruction memory at ``start_bundle``."""
        for index, word in enumerate(encode(program).flat):
            await self.bus.write(IMEM + 16 * start_bundle + 4 * index, int(word))

    async def check_state(self) -> None:
        """Assert that the registers, the scratchpad and global memory match the model."""
        model = self.model
        for (file, index), expected in model.registers.items():
            actual = await self.bus.read(_get_register_address((file, index)))
            assert actual == expected, f"{file.letter}{index} is {actual:#x}, not {expected:#x}"
        for address in model.windows[0][::ROW_BYTES]:
            self._network.send({"row": self._get_row_index(address), "write_mask": 0})
            self._rows.expect({"value": model.memory.read(address)})
        await self.bench.drain()
        for address in model.windows[1][::ROW_BYTES]:
            actual, expected = self.cache.memory.read(address), model.memory.read(address)
            assert actual == expected, f"{address:#x} holds {actual:#x}, not {expected:#x}"

    def _get_row_index(self, address: int) -> int:
        """Return the scratchpad row that contains ``address``."""
        return (address - self.spm) // ROW_BYTES


def _get_register_address(register: Register) -> int:
    """Return the bus address of ``register``."""
    file, index = register
    return (INT_REGISTERS if file is File.INT else FP_REGISTERS) + 4 * index


@scenario(
    *(op.name for op in Op),
    *("branch taken", "branch not taken", "operand still in flight", "hit", "miss"),
)
async def random_programs_match_the_model(bench: Bench) -> None:
    """Programs are short, so that few wrong results are overwritten before they are checked."""
    core = CoreBench(bench)
    await core.start()
    for _ in range(60):
        core.model.randomize_registers()
        await core.set_registers()
        program = core.model.run_random_program(8, bench.cover)
        start_bundle = bench.rng.randrange(bench.config.imem_bundles - len(program))
        await core.load(program, start_bundle)
        await core.bus.write(KERNEL_RUN, start_bundle)
        await core.check_state()
    issued = core.model.issued
    counts = {"bundles": core.model.cycle_count, "fp_adds": issued[Unit.ADD]}
    counts |= {"fp_fmas": issued[Unit.FMA], "spm_accesses": len(core.model.spm_addresses)}
    for name, expected in counts.items():
        assert bench[f"counters_{name}"] == expected, f"the count of {name} is not {expected}"
    reported_addresses = [core.spm + touch["offset"] for touch in core.touches.received]
    assert reported_addresses == core.model.spm_addresses, (
        "touch does not report the scratchpad's accesses"
    )


@scenario()
async def loop_takes_one_cycle_per_bundle(bench: Bench) -> None:
    core = CoreBench(bench)
    await core.start()
    cycle_counts = []
    for trip_count in 1, 41:
        await core.load(
            [
                [Instruction(Op.LI, (0,), (), trip_count)],
                [Instruction(Op.LI, (1,), (), 0)],
                [Instruction(Op.ADDI, (1,), (1,), 1)],
                [Instruction(Op.BNE, (), (0, 1), -1)],
                HALT,
            ]
        )
        start = bench.cycle
        await core.bus.write(KERNEL_RUN, 0)
        cycle_counts.append(bench.cycle - start)
    assert cycle_counts[1] - cycle_counts[0] == 2 * 40, (
        f"40 more iterations took {cycle_counts[1] - cycle_counts[0]} cycles"
    )


@scenario()
async def a_halt_waits_for_results_in_flight(bench: Bench) -> None:
    core = CoreBench(bench, delays=(6,))
    await core.start()
    word = core.model.memory.load(GLOBAL_BASE, 4)
    one, two = 0x3F80_0000, 0x4000_0000
    for last, expected in (
        (Instruction(Op.FADD, (0,), (1, 1)), two),
        (Instruction(Op.FMUL, (0,), (1, 1)), one),
        (Instruction(Op.FLOAD, (0,), (core.model.bases[1],)), word),
    ):
        await core.load([[Instruction(Op.FLI, (1,), (), one)], [last, *HALT]])
        await core.bus.write(KERNEL_RUN, 0)
        assert await core.bus.read(FP_REGISTERS) == expected, f"the reply came before {last} ended"


@scenario()
async def invalid_address_faults_without_side_effects(bench: Bench) -> None:
    core = CoreBench(bench)
    await core.start()
    base, start = core.model.bases[0], core.model.windows[0].start
    invalid_words = [(start + 2, Fault.MISALIGNED), (GLOBAL_BASE + 1, Fault.MISALIGNED)]
    invalid_words += [(core.spm_end, Fault.UNMAPPED), (0x100, Fault.UNMAPPED)]
    for address, fault in invalid_words:
        await core.bus.expect_fault(fault, address, address, 1)
    for address, fault in *invalid_words, (start + 4, Fault.MISALIGNED):
        for faulting in (
            Instruction(Op.FSTORE_PAIR, (), (base, 0, 1), address - start),
            Instruction(Op.FLOAD_PAIR, (0, 1), (base,), address - start),
        ):
            await core.load([[faulting], [], [Instruction(Op.LI, (0,), (), 1)], HALT])
            await core.bus.expect_fault(fault, address, KERNEL_RUN, 0)
        await core.check_state()


@scenario()
async def an_illegal_bundle_stops_the_kernel(bench: Bench) -> None:
    core, end = CoreBench(bench), bench.config.imem_bundles
    await core.start()
    await core.load([[], [], HALT])
    await core.bus.write(IMEM + 16, 0)
    await core.bus.expect_fault(Fault.ILLEGAL_BUNDLE, 1, KERNEL_RUN, 0)
    await core.load([[]], start_bundle=end - 1)
    await core.bus.expect_fault(Fault.ILLEGAL_BUNDLE, end, KERNEL_RUN, end - 1)
    await core.check_state()
