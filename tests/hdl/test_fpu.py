# amaranth: UnusedElaboratable=no
"""The adder and the FMA in Amaranth's simulator, against an exact model of binary32."""

from collections import deque
from itertools import product
from random import Random

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from godsont.errors import UsageError
from godsont.hdl.fpu.adder import Adder, AdderOp
from godsont.hdl.fpu.fma import Fma, FmaOp
from tests.hdl.test_fpu_model import (
    ADDER,
    CORNERS,
    FMA,
    INF,
    NAN,
    ONE,
    SIGN,
    generate_nearby,
    generate_operand,
)

UNITS = {Adder: (AdderOp, ADDER), Fma: (FmaOp, FMA)}


def check_unit(dut, cases, stalls=0.0):
    """Stream ``(op, a, b, c)`` cases through a unit, with random inputs during each stall."""
    rng, model = Random(2), UNITS[type(dut)][1]
    ports = [dut.a, dut.b, *([dut.c] if isinstance(dut, Fma) else [])]

    async def run_testbench(ctx):
        in_flight = deque()
        for op, *operands in cases + cases[:1] * dut.latency:
            while rng.random() < stalls:
                ctx.set(dut.enable, 0)
                ctx.set(dut.a, rng.getrandbits(32))
                await ctx.tick()
            ctx.set(dut.enable, 1)
            ctx.set(dut.op, op)
            for port, bits in zip(ports, operands, strict=False):
                ctx.set(port, bits)
            in_flight.append((op, operands))
            if len(in_flight) > dut.latency:
                op, operands = in_flight.popleft()
                expected = model[op.name](*operands)
                assert ctx.get(dut.result) == expected, (op, [hex(x) for x in operands])
            await ctx.tick()

    top = Module()
    top.domains.sync = ClockDomain()  # At latency 0, the unit has no clock of its own.
    top.submodules.dut = dut
    sim = Simulator(top)
    sim.add_clock(1e-9)
    sim.add_testbench(run_testbench)
    sim.run()


def generate_cases(ops, count, seed):
    """Return ``count`` random ``(op, a, b, c)`` cases, many of whose sums cancel."""
    rng, cases = Random(seed), []
    for _ in range(count):
        a = generate_operand(rng)
        b = rng.choice([generate_operand(rng), generate_nearby(rng, a)])
        c = rng.choice([generate_operand(rng), generate_nearby(rng, FMA["MUL"](a, b, 0))])
        cases.append((rng.choice(ops), a, b, c))
    return cases


@pytest.mark.parametrize("unit", UNITS)
def test_random_operands_match_the_model(unit):
    ops = list(UNITS[unit][0])
    check_unit(unit(latency=3), generate_cases(ops + ops[:2] * 4, 4000, seed=1))


@pytest.mark.parametrize("unit", UNITS)
def test_every_pair_of_corner_cases_matches_the_model(unit):
    corners = CORNERS + [bits | SIGN for bits in CORNERS]
    ops = [op for op in UNITS[unit][0] if "MUL_" not in op.name]
    check_unit(unit(latency=0), list(product(ops, corners, corners, [NAN])))


def test_fma_of_zeros_infinities_and_nans_matches_the_model():
    corners = [0, SIGN, 1, ONE, SIGN | INF - 1, INF, SIGN | INF, INF + 1]
    check_unit(Fma(latency=0), list(product(list(FmaOp)[:4], corners, corners, corners)))


def test_a_short_product_of_a_subnormal_keeps_its_guard_and_sticky_bits():
    # The product is one bit, and the addend slides across the lower end of the window.
    addends = [exponent << 23 | low for exponent in range(70, 85) for low in (0, 1, 0x40_0000)]
    check_unit(Fma(latency=0), list(product(list(FmaOp)[:2], [1], [0x7F00_0000], addends)))


@pytest.mark.parametrize("latency", [0, 1, 2, 3, 4, 12])
@pytest.mark.parametrize("unit", UNITS)
def test_latency_counts_enabled_clocks(unit, latency):
    check_unit(
        unit(latency=latency), generate_cases(list(UNITS[unit][0]), 100, latency), stalls=0.3
    )


@pytest.mark.parametrize("unit", UNITS)
def test_invalid_latency_is_rejected(unit):
    with pytest.raises(UsageError, match="latency is 13; it must be from 0 to 12"):
        unit(latency=13)
