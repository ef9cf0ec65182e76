"""The AXI DTA between cocotbext-axi's master and slave, against a plain copy loop."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import cocotb
from cocotb.triggers import with_timeout
from cocotbext import axi  # type: ignore[import-untyped]

from godsont.hdl import registers
from godsont.hdl.address_map import SPM_BASE
from godsont.hdl.axi.control import DTA_PAGE, IRQ, IRQ_ENABLE
from godsont.hdl.axi.dta import AXI_DTA
from godsont.hdl.registers import DTA_FAULT_SHIFT, Fault
from godsont.tb.kit import Agent, Bench, Subject, scenario
from godsont.tb.kit.flits import RowMemory
from godsont.tb.kit.transfers import Transfer

SUBJECT = Subject(
    lambda config: AXI_DTA,
    configure=lambda config: config.changed({"spm_bytes": max(config.spm_bytes, SRAM_BYTES)}),
    slow_variants={"capped": {"dta_outstanding": 3, "dta_queue_depth": 2}},
)

SRAM_BYTES = 16 * 1024
MEMORY_BASE, MEMORY_BYTES = 0xC000_0000, 32 * 1024
PAGE_BYTES = 4096


def create_transfer(local: int, remote: int, packets: int, *, put: bool) -> Transfer:
    """Return a contiguous transfer between SRAM offset ``local`` and memory offset ``remote``."""
    return Transfer(SPM_BASE + local, MEMORY_BASE + remote, packets, put=put)


class SramModel(Agent):
    """A single-port SRAM whose output is random except in the cycle after a read."""

    def __init__(self, bench: Bench, memory: RowMemory) -> None:
        super().__init__(bench, "sram")
        self._memory = memory
        self._read_data: int | None = None

    def drive(self) -> None:
        """Drive the data of the previous cycle's read, or random bits."""
        if self._read_data is None:
            self.bench.garble("sram_read_data")
        else:
            self.bench["sram_read_data"] = self._read_data

    def sample(self) -> None:
        """Execute this cycle's SRAM read or write."""
        bench, address = self.bench, SPM_BASE + 16 * self.bench["sram_row"]
        self._read_data = self._memory.read(address) if bench["sram_read"] else None
        if mask := bench["sram_write_mask"]:
            assert self._read_data is None, "a single-port SRAM cannot read and write at once"
            self._memory.write(address, bench["sram_write_data"], mask)


class SlaveMemory:
    """The memory behind the AXI slave, which turns an exception into an error response."""

    def __init__(self, memory: RowMemory) -> None:
        self._memory = memory

    async def read(self, address: int, length: int) -> bytes:
        """Return the ``length`` bytes at ``address``."""
        return self._memory.load(self._validate_address(address), length).to_bytes(length, "little")

    async def write(self, address: int, data: bytes) -> None:
        """Write ``data`` at ``address``."""
        self._memory.store(
            self._validate_address(address), len(data), int.from_bytes(data, "little")
        )

    def _validate_address(self, address: int) -> int:
        """Return ``address``, or raise ``IndexError`` if it is outside the memory."""
        if address - MEMORY_BASE not in range(MEMORY_BYTES):
            raise IndexError(f"address {address:#x} is unmapped")
        return address


class AxiProtocolChecker(Agent):
    """Checks what cocotbext-axi does not: stalled channels stay stable, and bursts stay in 4 KB."""

    _CHANNELS = ("m_axi_aw", "m_axi_w", "m_axi_ar", "s_axil_b", "s_axil_r")

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, "protocol")
        self._stalled: dict[str, list[int]] = {}

    def sample(self) -> None:
        """Check each channel's stability and burst boundary, and record coverage."""
        bench = self.bench
        for channel in self._CHANNELS:
            valid, ready = bench[f"{channel}valid"], bench.dut[f"{channel}ready"].value
            payload = [bench[port] for port in bench.design.outputs if port.startswith(channel)]
            assert self._stalled.pop(channel, payload) == payload, (
                f"{channel} changed while stalled"
            )
            if valid and not ready:
                self._stalled[channel] = payload
                bench.cover(f"{channel} stalled")
            if valid and channel.startswith("m_axi_a"):
                beats, size = bench[f"{channel}len"] + 1, 1 << bench[f"{channel}size"]
                end = bench[f"{channel}addr"] % PAGE_BYTES + beats * size
                assert end <= PAGE_BYTES, f"a burst on {channel} crosses a 4 KB boundary"
                bench.cover("full burst", beats == 16)
                bench.cover("narrow burst", beats > 1 and size == 8)
                bench.cover("split at 4 KB", end == PAGE_BYTES and beats < 16)


class AxiBench:
    """The DTA with an SRAM, an AXI slave and an AXI-Lite master. ``expected`` is the model."""

    def __init__(self, bench: Bench) -> None:
        self.bench, seed = bench, bench.rng.getrandbits(32)
        self.memory, self.expected = RowMemory(seed), RowMemory(seed)
        SramModel(bench, self.memory)
        AxiProtocolChecker(bench)

    async def start(self, stall_rate: float = 0) -> None:
        """Reset, and attach the AXI master and slave, whose channels stall at ``stall_rate``."""
        bench, dut = self.bench, self.bench.dut
        await bench.reset()
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        bus = axi.AxiBus.from_prefix(dut, "m_axi")
        self.slave = axi.AxiSlave(bus, dut.clk, target=SlaveMemory(self.memory))
        self.host = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk)
        for endpoint in (self.slave, self.host) if stall_rate else ():
            write, read = endpoint.write_if, endpoint.read_if
            channels = (write.aw_channel, write.w_channel, write.b_channel)
            for channel in (*channels, read.ar_channel, read.r_channel):
                channel.set_pause_generator(self._generate_stalls(stall_rate))
        await bench.tick()

    def _generate_stalls(self, rate: float) -> Iterator[bool]:
        """Yield a pause flag per cycle, in runs of random length that are true at ``rate``."""
        while True:
            length = self.bench.rng.choice([1, 1, 1, 1, 2, 3, 40])
            yield from [self.bench.rng.random() < rate] * length

    async def write(self, address: int, value: int, size: int = 4) -> bool:
        """Write ``size`` bytes of ``value`` to a register; return whether the response is OKAY."""
        data = value.to_bytes(4, "little")[:size]
        response = await with_timeout(self.host.write(address - DTA_PAGE, data), 2, "us")
        return bool(response.resp == axi.AxiResp.OKAY)

    async def read(self, address: int) -> int | None:
        """Return the value of the register at ``address``, or None on an error response."""
        response = await with_timeout(self.host.read(address - DTA_PAGE, 4), 2, "us")
        return (
            int.from_bytes(response.data, "little") if response.resp == axi.AxiResp.OKAY else None
        )

    async def run(
        self, transfer: Transfer, fault: Fault = Fault.NONE, packets_moved: int = 0
    ) -> int:
        """Run ``transfer``, check the memories and status at ``irq``, and return its cycles.

        With a ``fault``, only the first ``packets_moved`` packets are expected to be copied.
        """
        for address, value in transfer.arguments.items():
            assert await self.write(address, value)
        completed_part = replace(transfer, packets=packets_moved) if fault else transfer
        completed_part.copy(self.expected)
        assert not self.bench["irq"]
        start = self.bench.cycle
        assert await self.write(registers.DTA_START, transfer.start_flags)
        await self.bench.until("the interrupt", lambda: self.bench["irq"], timeout_cycles=20_000)
        cycles = self.bench.cycle - start
        self.memory.check_matches(self.expected, f"at the interrupt of {transfer}")
        assert await self.read(registers.DTA_STATUS) == fault << DTA_FAULT_SHIFT
        assert await self.write(IRQ.address, 1)
        await self.bench.tick(2)
        return cycles


def generate_page_crossing_transfer(bench: Bench, put: bool, size: int) -> Transfer:
    """Return a random transfer that starts just below a 4 KB boundary, with strides of any sign."""
    rng = bench.rng
    packets, blocks = rng.choice([1, 2, 15, 17, 40]), rng.randint(1, 3)
    local_stride, remote_stride = (
        rng.choice([0, 1, -1]) * (packets + rng.randrange(4)) * size for _ in range(2)
    )
    local, remote = (2 * PAGE_BYTES - size * rng.randrange(20) for _ in range(2))
    return Transfer(
        SPM_BASE + local,
        MEMORY_BASE + remote,
        packets,
        blocks,
        local_stride,
        remote_stride,
        put,
        size,
    )


@scenario(
    *(f"{channel} stalled" for channel in ("m_axi_aw", "m_axi_w", "m_axi_ar")),
    *("s_axil_b stalled", "s_axil_r stalled", "narrow burst", "split at 4 KB"),
)
async def strided_transfers_match_under_back_pressure(bench: Bench) -> None:
    dta = AxiBench(bench)
    await dta.start(stall_rate=0.4)
    for put in (False, True):
        # Long enough to fill every queue.
        await dta.run(create_transfer(0, PAGE_BYTES - 32, 120, put=put))
        for size in (8, 16) * 3:
            await dta.run(generate_page_crossing_transfer(bench, put, size))


@scenario(put=[False, True])
async def long_copy_saturates_the_bus(bench: Bench, put: bool) -> None:
    dta, beats = AxiBench(bench), SRAM_BYTES // 16
    await dta.start()
    cycles = await dta.run(create_transfer(0, 48, beats, put=put))
    cocotb.log.info("%d beats in %d cycles, from the start to the interrupt", beats, cycles)
    if not bench.config.dta_outstanding:
        assert bench.covered["full burst"]
        assert beats / cycles >= 0.9, f"{beats} beats took {cycles} cycles"


@scenario(put=[False, True])
async def an_error_response_ends_the_transfer(bench: Bench, put: bool) -> None:
    dta = AxiBench(bench)
    await dta.start(stall_rate=0.1)
    cycles = await dta.run(
        create_transfer(0, MEMORY_BYTES - 5 * 16, 1000, put=put), Fault.UNMAPPED, 5
    )
    assert cycles < 1000, "the transfer continued after the error"
    await dta.run(create_transfer(32, 64, 20, put=put))


@scenario()
async def empty_transfer_raises_the_interrupt(bench: Bench) -> None:
    dta = AxiBench(bench)
    await dta.start()
    await dta.run(create_transfer(0, 0, 0, put=False))
    await dta.run(create_transfer(0, 4, 2, put=True), Fault.MISALIGNED)

    assert await dta.write(IRQ_ENABLE.address, 0)
    assert await dta.write(registers.DTA_START, 0)
    assert await dta.write(IRQ.address, 0)
    assert [await dta.read(IRQ.address), await dta.read(IRQ.address), bench["irq"]] == [1, 1, 0]
    assert await dta.write(IRQ_ENABLE.address, 1)
    await bench.until("the interrupt", lambda: bench["irq"], timeout_cycles=4)


@scenario()
async def invalid_register_accesses_are_rejected(bench: Bench) -> None:
    dta = AxiBench(bench)
    await dta.start(stall_rate=0.2)
    assert await dta.write(registers.DTA_DST_ADDR, 0x1234_5670)
    assert not await dta.write(registers.DTA_DST_ADDR, 0, size=2)
    assert not await dta.write(registers.DTA_STATUS, 0)
    assert not await dta.write(DTA_PAGE + 0x7C, 0)
    assert await dta.read(registers.DTA_START) is None
    writes = [cocotb.start_soon(dta.write(registers.DTA_SRC_ADDR, value)) for value in range(6)]
    reads = [cocotb.start_soon(dta.read(registers.DTA_DST_ADDR)) for _ in range(6)]
    assert [await task for task in writes] == [True] * 6
    assert [await task for task in reads] == [0x1234_5670] * 6
    assert await dta.read(registers.DTA_SRC_ADDR) == 5
