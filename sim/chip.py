"""The simulated chip."""

import inspect
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from godsont.errors import ChipFaultError, UsageError
from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import ChipConfig
from godsont.integers import ceil_div, validate_int_range
from godsont.sim.checks.races import RaceMonitor
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.engine.probes import BusDriver, collect_stopped_drivers
from godsont.sim.runtime.core_runner import FAULT_MASK, CoreRunner
from godsont.sim.runtime.host_memory import HostMemory
from godsont.sim.runtime.kernel_probes import ProbeReader
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport
from godsont.sim.runtime.watchdog import Watchdog
from godsont.sim.util.progress import open_status_line
from godsont.sw.driver.core import Program

DEFAULT_CORE_CYCLES = 200_000_000
"""The default cycle limit times the number of cores, so that its wall time is about constant."""


class Chip(HostMemory):
    """A chip on the compiled engine. Its memories start as zeros and persist across runs.

    The RTL is built, or fetched from the cache, when it is first needed.

    Args:
        config: The chip's configuration; by default ``ChipConfig()``.
        monitors: Observers of every run, such as ``PerfettoTrace`` or ``ReportPage``.
        check_races: Check every run for races, buffer overruns, false kernel promises and data
            of the wrong type. A ``RaceMonitor`` in ``monitors`` also rejects reads of
            uninitialized SPM, and applies whatever this is.
        engine: The factory of the simulator, which takes a netlist.
            ``partial(Engine, skip_idle=False)`` evaluates every block in every cycle.

    Raises:
        UsageError: ``config`` is not a ``ChipConfig``.
    """

    def __init__(
        self,
        config: ChipConfig | None = None,
        *,
        monitors: Sequence[Monitor] = (),
        check_races: bool = True,
        engine: Callable[..., Engine] = Engine,
    ) -> None:
        # With no reference cycle, the models' memory is freed as soon as the chip is dropped.
        chip = weakref.proxy(self)
        super().__init__(validate_config(config), cache(lambda *ram: chip.engine.get_ram(*ram)))
        self._monitors, self._create_engine = list(monitors), engine
        if check_races and not any(isinstance(monitor, RaceMonitor) for monitor in self._monitors):
            # First, so that the other monitors see what it adds to an error.
            self._monitors.insert(0, RaceMonitor(check_uninitialized=False))
        self._active_runners: list[CoreRunner] = []
        self._has_accesses_in_flight = False
        self.run_count = 0
        """The number of runs that have started."""

    @cached_property
    def engine(self) -> Engine:
        """The simulator, built on first use."""
        netlist = build_chip_netlist(self.config)
        traced = {
            name for monitor in self._monitors for name in monitor.select_traced_blocks(netlist)
        }
        engine = self._create_engine(netlist, traced=traced)
        buses = [
            (netlist.exports[f"bus{core}_request"], netlist.exports[f"bus{core}_reply"])
            for core in range(self.config.cores)
        ]
        self._bus_drivers = [BusDriver(engine, *bus, FAULT_MASK) for bus in buses]
        self._probe_readers = [ProbeReader(engine, core) for core in range(self.config.cores)]
        for monitor in self._monitors:
            monitor.attach(engine)
            monitor.attach_buffers(self.buffers)
        return engine

    def write(self, address: int, array: ArrayLike) -> None:
        """Store ``array`` at ``address``, as ``HostMemory.write``, and notify the monitors."""
        if self._has_accesses_in_flight:  # The next reset would let them overwrite this write.
            self.engine.reset()
            self._has_accesses_in_flight = False
        super().write(address, array)
        values = np.asarray(array)
        self._count_python_words(values)
        if values.size:
            for monitor in self._monitors:
                monitor.record_host_write(int(address), values)

    def read(self, address: int, dtype: DTypeLike, count: int | tuple[int, ...]) -> NDArray[Any]:
        """Return a copy of ``count`` values of ``dtype`` at ``address``, as ``HostMemory.read``."""
        values = super().read(address, dtype, count)
        self._count_python_words(values)
        return values

    def run(
        self, program: Program, cores: int | None = None, *, max_cycles: int | None = None
    ) -> RunReport:
        """Run ``async def program(core)`` on the first ``cores`` cores, from cycle 0.

        Everything but the memories is reset first. The run ends when every program has returned
        and its transfers and cached writes have completed.

        Args:
            program: The coroutine function that every core runs.
            cores: The number of cores; by default all.
            max_cycles: The cycle limit; by default ``DEFAULT_CORE_CYCLES // cores``.

        Returns:
            The cycles, counters and each core's result.

        Raises:
            UsageError: An argument is invalid, or the program misuses its ``core``.
            ProgramError: The program raised an exception.
            StuckError: The run deadlocked or reached ``max_cycles``.
            RaceError: Two accesses race, with ``check_races``.
            BufferMisuseError: An access leaves its buffer, breaks a kernel's promise or loads
                64-bit data, with ``check_races``.
            ChipFaultError: The chip reported a fault, or a kernel's assertion failed.
        """
        if inspect.iscoroutine(program) or not callable(program):
            raise UsageError("run takes the program itself: an `async def program(core)`")
        if cores is None:
            cores = self.config.cores
        cores = validate_int_range("cores", cores, 1, self.config.cores)
        limit = DEFAULT_CORE_CYCLES // cores if max_cycles is None else max_cycles
        limit = validate_int_range("max_cycles", limit, 1, MAX_CYCLES)
        self.engine.reset()
        self.prepare_run()
        self.run_count += 1
        runners = [self._create_runner(index, cores, program) for index in range(cores)]
        self._active_runners, self._has_accesses_in_flight = runners, False
        report, failure = None, None
        try:
            for monitor in self._monitors:
                monitor.start(runners)
            start = time.perf_counter()
            watchdog = Watchdog(self.engine, runners, reads_are_progress=max_cycles is not None)
            self._simulate(runners, watchdog, limit)
            seconds = time.perf_counter() - start
            results = [runner.result for runner in runners]
            report = RunReport.from_engine(
                self.engine, results, [runner.trace() for runner in runners], seconds
            )
            return report
        except BaseException as error:
            failure = error
            for runner in runners:
                with suppress(ChipFaultError):  # Keep the messages that precede the failure.
                    runner.probe_reader.read()
            raise
        finally:
            self._active_runners, self._has_accesses_in_flight = [], report is None
            for runner in runners:
                runner.close()
            for monitor in self._monitors:
                monitor.finish(report, failure)

    def _create_runner(self, index: int, cores: int, program: Program) -> CoreRunner:
        """Return the runner of ``program`` on core ``index`` of ``cores``."""
        bus_driver, probe_reader = self._bus_drivers[index], self._probe_readers[index]
        load_code = partial(self.load_code, index)
        return CoreRunner(self.engine, index, cores, program, bus_driver, probe_reader, load_code)

    def _count_python_words(self, values: NDArray[Any]) -> None:
        """Count ``values`` as data that passed through Python, if a run is in progress."""
        if self._active_runners:
            word_count = ceil_div(values.nbytes, WORD_BYTES)
            self._active_runners[0].core.event_log.python_word_count += word_count

    def _simulate(self, runners: list[CoreRunner], watchdog: Watchdog, limit: int) -> None:
        """Alternate between the programs and the engine until every program has finished."""
        engine = self.engine
        running_count, stopped, alive = len(runners), list(range(len(runners))), True
        with open_status_line() as show:
            while True:
                now = engine.now
                for index in stopped:
                    runners[index].step(now)
                    if runners[index].finished:
                        running_count -= 1
                deadlines = [monitor.observe(now) for monitor in self._monitors]
                if not running_count:
                    return
                if not alive:
                    raise watchdog.create_error("every block is waiting for another")
                if now >= limit:
                    raise watchdog.create_error(
                        "it reached its cycle limit; for a longer run, raise `max_cycles`"
                    )
                if now >= watchdog.next_check:
                    for runner in runners:
                        runner.probe_reader.read()
                    watchdog.check()
                if not stopped:
                    show(f"Cycle {now:,}, {running_count} of {len(runners)} cores running")
                alive = engine.advance(min(limit, watchdog.next_check, *deadlines))
                stopped = collect_stopped_drivers(engine, len(self._bus_drivers))


def validate_config(config: object) -> ChipConfig:
    """Return ``config``, or the default for None. Raise ``UsageError`` for any other type."""
    if config is None:
        return ChipConfig()
    if not isinstance(config, ChipConfig):
        raise UsageError(
            f"config is {config!r}; pass a ChipConfig, such as ChipConfig.preset('tiny')"
        )
    return config
