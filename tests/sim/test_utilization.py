"""Utilization figures of programs whose every access is known."""

import pytest

from godsont import Array, Variable, kernel, loop


@kernel
def square(x: Array[float], count: int):
    for i in loop(count):
        x[i] = x[i] * x[i]


@kernel
def sum_array(x: Array[float], count: int):
    total = Variable(0.0)
    for i in loop(count):
        total += x[i]
    return total


def test_unit_utilization_counts_only_the_active_cores(tiny):
    async def program(core):
        if core.id < 2:
            await core.call(square, core.alloc(4000), 1000)

    report = tiny.run(program)
    utilization = report.unit_utilization
    assert utilization["fma"] == 1000 / report.cycles
    assert utilization["load_store"] == 2000 / report.cycles
    assert utilization["fp_adder"] == 0
    assert 3000 / report.cycles < report.ipc <= 2


def test_miss_rates_and_dram_load_of_a_cold_pass(tiny):
    config, byte_count = tiny.config, 4096
    address = tiny.alloc(byte_count, in_dram=True)
    report = tiny.run(lambda core: core.call(sum_array, address, byte_count // 4), 1)
    line_count = byte_count // config.dcache_line_bytes
    assert report.dcache_miss_rate == line_count / (byte_count // 4)
    assert 0 < report.l2_miss_rate <= 1
    peak_bytes_per_cycle = 4 * 12.8  # Four channels of DDR3-1600.
    assert report.dram_load == pytest.approx(byte_count / report.cycles / peak_bytes_per_cycle)
