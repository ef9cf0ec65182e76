"""The flat Amaranth top in Amaranth's own simulator."""

import time
from functools import partial
from typing import Any

import numpy as np
from amaranth.hdl import Fragment
from amaranth.sim import Simulator
from numpy.typing import NDArray

from godsont.errors import ChipFaultError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import ChipConfig
from godsont.hdl.lib.ram import Ram
from godsont.hdl.netlist import FlatTop
from godsont.hdl.registers import Fault
from godsont.sim.runtime.host_memory import HostMemory
from godsont.sw.driver.bus import PollingBus
from godsont.sw.driver.core import Core, Program


class _PortBus(PollingBus):
    """A ``Bus`` on one core's ports of the flat top."""

    def __init__(self, context: Any, request: Any, reply: Any) -> None:
        self._context, self._request, self._reply = context, request, reply
        self.cycles = 0

    async def execute_access(self, address: int, value: int | None) -> int:
        """Write ``value`` to ``address``, or read it if None, and return the reply's data."""
        payload = {"address": address, "data": value or 0, "write": value is not None}
        self._context.set(self._request.payload, payload)
        self._context.set(self._request.valid, 1)
        has_reply = False
        while not has_reply:
            tick = self._context.tick().sample(self._reply.valid, self._reply.payload)
            _, _, has_reply, reply = await tick
            self._context.set(self._request.valid, 0)
            self.cycles += 1
        if reply.fault != Fault.NONE:
            raise ChipFaultError(f"cycle {self.cycles}: fault {reply.fault} at {reply.data:#x}")
        return int(reply.data)


class _Image:
    """The host's copy of a RAM."""

    def __init__(self, ram: Ram) -> None:
        self._array: Any = ram.array
        self.rows = np.zeros((self._array.depth, self._array.shape // 8), np.uint8)
        self._in_simulator = self.rows.copy()

    def store(self, context: Any) -> None:
        """Copy the modified rows into the simulator's memory through ``context``."""
        for row in np.flatnonzero((self.rows != self._in_simulator).any(axis=1)).tolist():
            context.set(self._array[row], int.from_bytes(self.rows[row].tobytes(), "little"))
        self._in_simulator[:] = self.rows

    def fetch(self, context: Any) -> None:
        """Copy every row from the simulator's memory through ``context``."""
        width = self.rows.shape[1]
        rows = (
            context.get(self._array[row]).to_bytes(width, "little") for row in range(len(self.rows))
        )
        self.rows[:] = np.frombuffer(b"".join(rows), np.uint8).reshape(-1, width)


class AmaranthChip(HostMemory):
    """A chip for one run of a few thousand cycles: write its memory, call ``run``, then read."""

    def __init__(self, config: ChipConfig) -> None:
        super().__init__(config, self._get_image)
        self._top = FlatTop(build_chip_netlist(config))
        self._fragment: Any = Fragment.get(self._top, None)  # type: ignore[no-untyped-call]
        self._images: dict[tuple[str, str], _Image] = {}
        self._finished: Any = None  # The simulator's context, once the run has ended.
        self.seconds = 0.0

    def run(self, program: Program, cores: int) -> int:
        """Run ``program`` on the first ``cores`` cores, and return the number of cycles."""
        buses: list[_PortBus] = []
        finished: list[int] = []

        def store(context: Any) -> None:
            """Copy the modified rows of every memory image into the simulator."""
            for image in self._images.values():
                image.store(context)

        async def run_core(index: int, context: Any) -> None:
            """Run ``program`` on core ``index`` as a testbench, and record its cycle count."""

            def load_code(bundle: int, words: NDArray[np.uint32]) -> None:
                """Write ``words`` to this core's instruction memory, starting at ``bundle``."""
                self.load_code(index, bundle, words)
                store(context)

            if not buses:
                store(context)
                self.seconds = -time.perf_counter()
            ports = (getattr(self._top, f"bus{index}_{name}") for name in ("request", "reply"))
            buses.append(bus := _PortBus(context, *ports))
            await Core(self.config, index, cores, bus, load_code).execute(program)
            finished.append(bus.cycles)
            if len(finished) == cores:
                self.seconds += time.perf_counter()
                self._images.clear()
                self._finished = context

        simulator: Any = Simulator(self._fragment)
        simulator.add_clock(1e-9)
        for index in range(cores):
            simulator.add_testbench(partial(run_core, index))
        simulator.run()
        return max(finished)

    def _get_image(self, block: str, path: str, name: str) -> NDArray[np.uint8]:
        """Return the bytes of the host's copy of the memory at ``path`` in ``block``."""
        if (block, path) not in self._images:
            fragment = self._fragment
            for part in (block, *path.split(".")):
                fragment = fragment.find_subfragment(part)
            self._images[block, path] = _Image(fragment.origins[0])
            if self._finished:
                self._images[block, path].fetch(self._finished)
        return self._images[block, path].rows.reshape(-1)
