"""The processor's bus commands, network port and faults."""

from dataclasses import replace

import numpy as np
import pytest

from godsont.hdl.address_map import GLOBAL_BASE, SPM_BASE
from godsont.hdl.core.isa import Instruction, Op, encode
from godsont.hdl.registers import BARRIER, FP_REGISTERS, IMEM, INT_REGISTERS, KERNEL_RUN, Fault
from tests.hdl.test_core_bench import SMALL, SPM, Bench

HALT = Instruction(Op.HALT)
DONE = 0, Fault.NONE
TWO, FOUR = 0x4000_0000, 0x4080_0000
DOUBLE = Instruction(Op.FADD, (2,), (1, 1))


def test_bus_accesses_return_their_data_with_fixed_latencies():
    async def run_scenario(bench):
        await bench.set(r0=1, r31=2, f0=3, f63=4)
        assert [await bench.get(name) for name in ("r0", "r31", "f0", "f63")] == [1, 2, 3, 4]
        assert bench.latency == 2
        for base in SPM, SPM + SMALL.spm_bytes - 16, GLOBAL_BASE:
            for word in range(4):
                assert await bench.execute_access(base + 4 * word, 10 + word) == DONE
            assert [await bench.get(base + 4 * word) for word in range(4)] == [10, 11, 12, 13]
            assert bench.latency == 3
        assert len(bench.touches) == 16
        assert [from_bus for *_, from_bus in bench.accesses] == [1] * 8
        assert await bench.call([HALT]) == DONE
        assert bench.latency == 3

    Bench().run(run_scenario)


@pytest.mark.parametrize("delay", [1, 2, 5])
def test_undecoded_addresses_go_to_the_cache(delay):
    config = replace(SMALL, fp_registers=20, int_registers=17)
    reads = [INT_REGISTERS + 4 * 17, FP_REGISTERS + 4 * 20, IMEM, KERNEL_RUN, SPM_BASE]
    writes = [IMEM + 16 * config.imem_bundles, KERNEL_RUN + 4, BARRIER]

    async def run_scenario(bench):
        for address in reads + writes:
            data = 1 if address in writes else None
            assert await bench.execute_access(address, data) == (address, Fault.UNMAPPED)
        assert [address for address, *_ in bench.accesses] == reads + writes

    Bench(config, [delay]).run(run_scenario)


@pytest.mark.parametrize("spm_bytes", [0, 3072])
def test_bad_addresses_fault_and_write_nothing(spm_bytes):
    words = [(base + 2, Fault.MISALIGNED) for base in (SPM, GLOBAL_BASE, IMEM)]
    words += [(SPM + offset, Fault.UNMAPPED) for offset in (spm_bytes, 4096)]
    pairs = [(SPM + 4, Fault.MISALIGNED), (GLOBAL_BASE + 4, Fault.MISALIGNED), *words]

    async def run_scenario(bench):
        await bench.set(r0=0, f1=TWO, f3=7, f4=8)
        for address, fault in words:
            assert (
                await bench.execute_access(address, 1)
                == await bench.execute_access(address)
                == (address, fault)
            )
        for address, fault in pairs:
            for bad in (
                Instruction(Op.FSTORE_PAIR, (), (0, 3, 4), address),
                Instruction(Op.FLOAD_PAIR, (3, 4), (0,), address),
            ):
                later = Instruction(Op.FLI, (3,), (), 9)
                assert await bench.call([DOUBLE], [bad], [later], [HALT]) == (address, fault)
                assert bench.ctx.get(bench.dut.fault_pc) == 1
                assert [await bench.get(name) for name in ("f2", "f3", "f4")] == [FOUR, 7, 8]
                await bench.set(f2=0)
        assert bench.accesses == bench.touches == []
        if spm_bytes:
            assert [await bench.get(SPM + 4 * word) for word in range(4)] == [0] * 4

    Bench(replace(SMALL, spm_bytes=spm_bytes)).run(run_scenario)


@pytest.mark.parametrize("delay", [1, 2, 4])
def test_the_first_cache_fault_is_reported(delay):
    def load(address):
        return Instruction(Op.LOAD, (1,), (0,), address)

    async def run_scenario(bench):
        await bench.set(r0=0, r1=7, r2=0)
        unreached = Instruction(Op.LI, (2,), (), 1)
        good = Instruction(Op.LOAD, (3,), (0,), GLOBAL_BASE)
        for next_bundle in [load(0x200)], [load(SPM + 1)], [good], [HALT], []:
            reply = await bench.call([load(0x100)], next_bundle, [unreached], [HALT], entry=3)
            assert reply == (0x100, Fault.UNMAPPED)
            assert bench.ctx.get(bench.dut.fault_pc) == 3
            assert (await bench.get("r1"), await bench.get("r2")) == (7, 0)
        store = Instruction(Op.STORE, (), (0, 1), 0x300)
        assert await bench.call([store, HALT]) == (0x300, Fault.UNMAPPED)
        assert await bench.call([HALT]) == DONE

    Bench(delays=[delay]).run(run_scenario)


def test_halt_waits_for_results_in_flight():
    async def run_scenario(bench):
        await bench.set(f1=TWO)
        assert await bench.call([DOUBLE, HALT]) == DONE
        assert bench.latency == 2 + SMALL.fp_latency
        assert await bench.get("f2") == FOUR

    Bench().run(run_scenario)


async def is_illegal(bench, *slots):
    """Run one bundle of raw slots, between a NOP and a halt."""
    await bench.load(np.array(slots, "<u8").view("<u4"), bundle=1)
    reply = await bench.execute_access(KERNEL_RUN, 0)
    return reply == (1, Fault.ILLEGAL_BUNDLE)


def test_exactly_the_undefined_opcodes_are_illegal():
    async def run_scenario(bench):
        await bench.load(encode([[], [], [HALT]]))
        for code in range(256):
            slots = [1 << 32 | code, Op.NOP.code]
            if code % 3 == 0:
                slots.reverse()
            assert await is_illegal(bench, *slots) == all(op.code != code for op in Op), code

    Bench().run(run_scenario)


@pytest.mark.parametrize(("fp", "integer"), [(64, 32), (21, 17)])
def test_nonexistent_registers_and_unit_conflicts_are_illegal(fp, integer):
    marker = Instruction(Op.FMOV, (2,), (1,)).encode()

    async def run_scenario(bench):
        await bench.load(encode([[], [], [HALT]]))
        for op in Op.FMADD, Op.FSELECT, Op.SELECT, Op.FLOAD_PAIR, Op.FSTORE_PAIR, Op.BEQ:
            last = [
                (integer if file.letter == "r" else fp) - 1 for file in op.results + op.operands
            ]
            for invalid_field in range(-1, len(last)):
                register_indices = list(last)
                if invalid_field >= 0:
                    register_indices[invalid_field] += 1
                if 64 not in register_indices:
                    results = register_indices[: len(op.results)]
                    operands = register_indices[len(op.results) :]
                    slot = Instruction(op, results, operands, int(op.has_immediate)).encode()
                    for slots in (slot, marker), (marker, slot):
                        await bench.set(f1=5, f2=0)
                        assert await is_illegal(bench, *slots) == (invalid_field >= 0)
                        assert await bench.get("f2") == (0 if invalid_field >= 0 else 5)
        for op in Op.FADD, Op.FMUL, Op.LOAD, Op.ADD:
            assert await is_illegal(bench, op.code, op.code)
        assert await is_illegal(bench, Op.FADD.code | 0xFF << 8, Op.NOP.code)

    Bench(replace(SMALL, fp_registers=fp, int_registers=integer)).run(run_scenario)


def test_pc_outside_the_program_is_illegal():
    async def run_scenario(bench):
        end, illegal = SMALL.imem_bundles, Fault.ILLEGAL_BUNDLE
        assert await bench.call([], []) == (2, illegal)
        assert await bench.call([HALT]) == DONE  # Where a wrapped address would point.
        assert await bench.call([], entry=end - 1) == (end, illegal)
        assert await bench.execute_access(KERNEL_RUN, 4 * end) == (4 * end, illegal)
        jump = Instruction(Op.JUMP, immediate=-6)
        assert await bench.call([jump], entry=5) == (0xFFFF_FFFF, illegal)

    Bench().run(run_scenario)


def test_the_network_port_shares_the_scratchpad():
    async def run_scenario(bench):
        await bench.execute_access(SPM + 0x34, 0xB)
        row = 0xDD << 96 | 0xCC << 64 | 0xBB << 32 | 0xAA
        await bench.step(row_access={"row": 3, "data": row, "write_mask": 0b1001})
        assert not bench.ctx.get(bench.dut.spm_data.valid)
        await bench.step(row_access={"row": 3, "write_mask": 0})
        assert bench.ctx.get(bench.dut.spm_data.valid)
        assert bench.ctx.get(bench.dut.spm_data.payload) == 0xDD << 96 | 0xB << 32 | 0xAA
        assert await bench.get(SPM + 0x3C) == 0xDD

    Bench().run(run_scenario)
