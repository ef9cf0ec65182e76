"""An FFT on the flat chip, for ``godsont bench``.

Unlike a bench, it runs no Python between bus accesses, so it measures the simulator alone.
"""

import math
import os
import pickle
import time
from functools import partial
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, gather

from godsont.hdl.chip import build_chip_netlist
from godsont.sim.benchmarks.workload import TINY_SIZE, Timing, load_fft
from godsont.sim.testbench.subject import JOB_VARIABLE
from godsont.sw.driver.bus import PollingBus
from godsont.sw.driver.core import Core
from godsont.tb.chip import SimulatorMemory
from godsont.tb.kit import Bench, Subject

SUBJECT = Subject(build_chip_netlist, expose_state=False)


class _EdgeBus(PollingBus):
    """A core's bus driver that waits on signal edges instead of running in every cycle."""

    def __init__(self, dut: Any, core: int) -> None:
        self._clock = dut.clk
        self._valid, self._request, self._reply_valid, self._reply = (
            dut[f"bus{core}_{side}_{member}"]
            for side in ("request", "reply")
            for member in ("valid", "payload")
        )
        self._valid.value = self._request.value = 0

    async def execute_access(self, address: int, value: int | None) -> int:
        """Read ``address``, or write ``value`` to it, and return the reply's data."""
        self._request.value = address if value is None else address | value << 32 | 1 << 64
        self._valid.value = 1
        await RisingEdge(self._clock)
        self._valid.value = 0
        await RisingEdge(self._reply_valid)
        await RisingEdge(self._clock)
        return int(self._reply.value) & 0xFFFF_FFFF


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def timed_fft(dut: Any) -> None:
    """Run the FFT on all cores and print its ``Timing`` line."""
    job = pickle.loads(Path(os.environ[JOB_VARIABLE]).read_bytes())
    memory = SimulatorMemory(Bench(dut, job, "timed"))
    workload = load_fft(memory, TINY_SIZE)
    cores = [
        Core(
            job.config,
            index,
            workload.cores,
            _EdgeBus(dut, index),
            partial(memory.load_code, index),
        )
        for index in range(workload.cores)
    ]
    dut.rst.value = 1
    Clock(dut.clk, 1, unit="ns", impl="gpi").start(start_high=False)
    await ClockCycles(dut.clk, 2)
    await FallingEdge(dut.clk)  # The middle of cycle 0: the reset has taken effect.
    dut.rst.value = 0
    memory.store()
    first_cycle, start = get_sim_time("ns"), time.perf_counter()
    await gather(*(core.execute(workload.program) for core in cores))
    seconds, cycles = time.perf_counter() - start, math.ceil(get_sim_time("ns") - first_cycle)
    memory.fetch()
    output = memory.read(workload.output, np.complex64, TINY_SIZE)
    print(Timing.from_run(cycles, output, seconds).format_line(), flush=True)
