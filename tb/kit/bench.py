"""The clock, the reset and the cycle loop that every scenario runs in."""

import os
import pickle
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from random import Random
from typing import Any

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import Event, NullTrigger, Timer

from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.sim.testbench.subject import JOB_VARIABLE, Job
from godsont.tb.kit.protocol_checker import Outputs, ProtocolChecker
from godsont.tb.kit.state import DesignState, RamImage, find_state_paths, get_handle

_QUIET_CYCLES = 8
_MAX_CYCLES = 1_000_000


class Agent:
    """The base class of a driver, monitor or model. ``bench`` calls it in every cycle."""

    def __init__(self, bench: Bench, name: str) -> None:
        self.bench, self.name = bench, name
        bench.agents.append(self)

    def drive(self) -> None:
        """Set this cycle's inputs. Registered outputs can already be read."""

    def sample(self) -> None:
        """Read the settled outputs, just before the clock edge."""

    @property
    def busy(self) -> bool:
        """Whether the agent has pending stimuli or outstanding responses."""
        return False


class Bench:
    """A scenario's interface to the block: ``bench[port]`` reads a port or sets an input.

    Attributes:
        config: The block's config.
        cycle: The number of clock edges since the reset.
        dut: The cocotb handle of the top module.
        rng: The scenario's seeded random number generator.
        covered: The hit count of each coverage case.
    """

    def __init__(self, dut: Any, job: Job, name: str) -> None:
        self.dut, self.config, self.design = dut, job.config, job.design
        self.reference = job.reference
        self.rng = Random(f"{job.seed} {name}")
        self.agents: list[Agent] = []
        self.covered: Counter[str] = Counter()
        self._waived: set[str] = set()
        self.cycle = 0
        self._state = _get_design_state(dut) if job.expose_state else None
        self._checker = ProtocolChecker(job, self._state, Random(job.seed))
        self._ports = {name: dut[name] for name in (*job.design.inputs, *job.design.outputs)}
        self._inputs = dict.fromkeys(job.design.inputs, 0)
        self._pending_inputs = dict(self._inputs)
        self._outputs: Outputs = {}
        self._edge = Event()
        self._agents_paused = self._running = False

    def __getitem__(self, port: str) -> int:
        if port in self._inputs:
            return self._inputs[port]
        bits = self._outputs[port]
        assert not bits.strip("01"), f"output {port} is unknown: {bits}"
        return int(bits, 2)

    def __setitem__(self, port: str, value: int) -> None:
        if value != self._inputs[port]:
            self._inputs[port] = self._pending_inputs[port] = int(value)

    def garble(self, port: str) -> None:
        """Drive random bits on the input ``port``, which the block must ignore."""
        self[port] = self.rng.getrandbits(self.design.inputs[port])

    def chance(self, rate: float) -> bool:
        """Return True with probability ``rate``.

        Below a rate of 1, all agents also pause together in half of the idle cycles, to test
        ``idle``.
        """
        return rate >= 1 or (not self._agents_paused and self.rng.random() < rate)

    def cover(self, case: str, hit: object = True) -> None:
        """Count a hit of the coverage point ``case`` if ``hit`` is true."""
        if hit:
            self.covered[case] += 1

    def excuse(self, case: str, impossible: object) -> None:
        """Waive the coverage point ``case`` if ``impossible`` is true, as for this config."""
        if impossible:
            self._waived.add(case)

    def ram(self, name: str, block: str = "") -> RamImage:
        """Return a zeroed image of the ``Ram`` called ``name``; ``block`` selects among several."""
        (path,) = (
            path
            for path in find_state_paths(self.design)
            if path[-1] == name + ARRAY_SUFFIX and block in ("", path[0])
        )
        return RamImage(get_handle(self.dut, path))

    def invalidate_rams(self) -> None:
        """Fill every RAM with X, or random bits on a two-state simulator.

        Call it after ``reset``.
        """
        assert self._state and self._running
        self._state.invalidate_rams(self.rng)

    async def reset(self, **straps: int) -> None:
        """Randomize the registers, reset for one cycle and start the clock; return before cycle 0.

        Args:
            **straps: The values of constant inputs, by port name.
        """
        assert not self._running, "reset() may be called only once per scenario"
        for port, value in straps.items():
            self[port] = value
        self.dut.rst.value, self.dut.clk.value = 1, 0
        self._apply_inputs()
        await _wait_half_period()
        if self._state:
            self._state.randomize(self.rng)
        for level in 0, 1:
            self.dut.clk.value = level
            await _wait_half_period()
        self._outputs = self._read_outputs()
        self._running = True
        cocotb.start_soon(self._run_clock())

    async def tick(self, cycles: int = 1) -> None:
        """Wait for ``cycles`` clock edges. Inputs set afterwards apply to the cycle just begun."""
        for _ in range(cycles):
            await self._edge.wait()

    async def until(
        self, description: str, condition: Callable[[], object], timeout_cycles: int = 2000
    ) -> None:
        """Wait until ``condition()`` is true, evaluating it once per cycle.

        Raises:
            AssertionError: It is still false after ``timeout_cycles``. The message quotes
                ``description``.
        """
        deadline = self.cycle + timeout_cycles
        while not condition():
            assert self.cycle < deadline, f"waited {timeout_cycles} cycles for {description}"
            await self.tick()

    async def drain(self, timeout_cycles: int = 5000) -> None:
        """Wait until no agent is busy.

        Raises:
            AssertionError: An agent is still busy after ``timeout_cycles``.
        """
        deadline = self.cycle + timeout_cycles
        while busy := [agent.name for agent in self.agents if agent.busy]:
            assert self.cycle < deadline, (
                f"timeout: waited {timeout_cycles} cycles for {', '.join(busy)}"
            )
            await self.tick()

    async def finish(self, cases: Sequence[str]) -> None:
        """Drain the agents, wait for ``idle``, and assert that each of ``cases`` was covered."""
        await self.drain()
        await self.tick(_QUIET_CYCLES)
        if "idle" in self._outputs:
            checked = self._checker.idle_cycles
            await self.until("idle to rise", lambda: self._checker.idle_cycles > checked + 1)
        missed = [case for case in cases if not (self.covered[case] or case in self._waived)]
        assert not missed, f"coverage: never hit {', '.join(missed)}"

    @contextmanager
    def annotate_failures(self) -> Iterator[None]:
        """Prefix the simulation time to any ``AssertionError`` that the block raises."""
        try:
            yield
        except AssertionError as error:
            error.args = (f"at {get_sim_time('ns'):.0f} ns, {error}",)
            raise

    async def _run_clock(self) -> None:
        """Run the cycle loop as a background task, adding the time to its failures."""
        with self.annotate_failures():
            await self._run_cycles()

    async def _run_cycles(self) -> None:
        """In each cycle, drive the inputs, check and sample the outputs, and raise the clock."""
        checker, clock = self._checker, self.dut.clk
        self.dut.rst.value = 0
        while True:
            await NullTrigger()  # Tasks that waited for the edge run first.
            assert self.cycle < _MAX_CYCLES, f"the scenario exceeded {_MAX_CYCLES:,} cycles"
            registered = self._outputs
            self._agents_paused = registered.get("idle") == "1" and self.rng.random() < 0.5
            if "now" in self._inputs:
                self["now"] = self.cycle
            for agent in self.agents:
                agent.drive()
            self._apply_inputs()
            clock.value = 0
            await _wait_half_period()

            self._outputs = self._read_outputs()
            checker.check_known(self._outputs)
            checker.check_registered(registered, self._outputs)
            if idle := self._outputs.get("idle") == "1":
                checker.check_before_edge(self._outputs, self._is_quiet())
            for agent in self.agents:
                agent.sample()
            clock.value = 1
            await _wait_half_period()

            self.cycle += 1
            self._outputs = self._read_outputs()
            checker.check_after_edge(self._outputs, idle)
            edge, self._edge = self._edge, Event()
            edge.set()

    def _is_quiet(self) -> bool:
        """Return whether no ``valid`` or ``credit`` input is high and no alarm is due."""
        alarm_due = "alarm" in self._outputs and self["alarm"] == self.cycle != 0
        # Read from the simulator, because another library's driver may set these inputs.
        return not alarm_due and not any(
            self._ports[name].value for name in self._checker.wake_inputs
        )

    def _apply_inputs(self) -> None:
        """Write the inputs that have changed to the simulator."""
        for port, value in self._pending_inputs.items():
            self._ports[port].value = value
        self._pending_inputs.clear()

    def _read_outputs(self) -> Outputs:
        """Return each output's bits as a string, which may contain X and Z."""
        return {name: str(self._ports[name].value) for name in self.design.outputs}


Scenario = Callable[..., Awaitable[None]]


def scenario(*cases: str, **parameters: Sequence[object]) -> Callable[[Scenario], Any]:
    """Return a decorator that makes a cocotb test of ``async def name(bench, **parameters)``.

    Args:
        *cases: Coverage points. The test fails unless ``bench.cover`` has hit each.
        **parameters: The values of each parameter. The test runs once per combination.
    """

    def create_test(body: Scenario) -> Any:
        """Return the cocotb test, or tests, for the scenario ``body``."""

        @wraps(body)
        async def run_scenario(dut: Any, **values: object) -> None:
            """Run ``body`` on a new ``Bench`` with the parameter ``values``; check coverage."""
            bench = Bench(dut, load_job(), f"{body.__name__} {values}")
            with bench.annotate_failures():
                await body(bench, **values)
                await bench.finish(cases)
            cocotb.log.info("%d cycles, covered %s", bench.cycle, dict(bench.covered))

        return (
            cocotb.parametrize(**parameters)(run_scenario)
            if parameters
            else cocotb.test(run_scenario)
        )

    return create_test


@cache
def load_job() -> Job:
    """Return the ``Job`` that the launcher pickled for this simulator process."""
    job: Job = pickle.loads(Path(os.environ[JOB_VARIABLE]).read_bytes())
    return job


@cache
def _get_design_state(dut: Any) -> DesignState:
    """Return the cached register and memory handles of ``dut``."""
    return DesignState(dut, load_job().design)


def _wait_half_period() -> Timer:
    """Return a trigger that fires after half a clock period."""
    return Timer(500, unit="ps")
