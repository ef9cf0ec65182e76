"""Run one core's program as a coroutine, and queue its accesses for the native bus driver."""

import types
from collections.abc import Coroutine, Generator, Iterable
from typing import Any

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from godsont.errors import ChipFaultError, GodsontError, ProgramError, UsageError
from godsont.hdl import registers
from godsont.hdl.links import BusReply
from godsont.hdl.registers import Fault
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.probes import Access, BusDriver
from godsont.sim.runtime.flow_trace import describe_memory_instruction
from godsont.sim.runtime.kernel_probes import ProbeReader
from godsont.sim.runtime.report import CoreTrace
from godsont.sw.driver.core import CodeLoader, Core, Program

_FAULT = data.Layout.cast(BusReply)["fault"]
FAULT_MASK = (1 << _FAULT.width) - 1 << _FAULT.offset
_MAX_QUEUE_LENGTH = 4096  # Bounds the memory of a program that writes forever.
_DRAIN = object()


@types.coroutine
def _drain_queue() -> Generator[object, int, int]:
    """Suspend the program until its queued accesses complete; return the last response word."""
    return (yield _DRAIN)


class _QueuedBus:
    """A ``Bus`` that posts writes and polls, and suspends on a read or a full queue."""

    def __init__(self) -> None:
        self.queue: list[Access] = []
        self.reading = False

    async def write(self, address: int, value: int) -> None:
        """Queue a write of ``value`` to ``address``."""
        await self.write_many([(address, value)])

    async def write_many(self, writes: Iterable[tuple[int, int]]) -> None:
        """Queue the ``(address, value)`` pairs of ``writes``; drain the queue if it is full."""
        for address, value in writes:
            self.queue.append((address, value, 1, 0, 0))
        if len(self.queue) >= _MAX_QUEUE_LENGTH:
            await _drain_queue()

    async def poll(self, address: int, mask: int, value: int) -> None:
        """Queue a poll of ``address`` until its bits under ``mask`` equal ``value``."""
        self.queue.append((address, 0, 0, mask, value))
        if len(self.queue) >= _MAX_QUEUE_LENGTH:
            await _drain_queue()

    async def drain(self) -> None:
        """Suspend until all queued accesses have completed."""
        if self.queue:
            await _drain_queue()

    async def read(self, address: int) -> int:
        """Queue a read of ``address``, drain the queue and return the word read."""
        self.queue.append((address, 0, 0, 0, 0))
        self.reading = True
        return await _drain_queue()


class CoreRunner:
    """One core's program coroutine, its bus driver and the history of its accesses."""

    def __init__(
        self,
        engine: Engine,
        index: int,
        cores: int,
        program: Program,
        bus_driver: BusDriver,
        probe_reader: ProbeReader,
        load_code: CodeLoader,
    ) -> None:
        self._bus, self._bus_driver = _QueuedBus(), bus_driver
        self.core = Core(engine.netlist.config, index, cores, self._bus, load_code)
        self._engine, self.probe_reader = engine, probe_reader
        probe_reader.start(self.core.event_log)
        self._coroutine: Coroutine[Any, Any, Any] | None = self.core.execute(program)
        self._error: Exception | None = None
        self._submitted: NDArray[np.uint32] | None = None
        self._history = np.zeros((2, 64), np.int64)  # Rows: address and start cycle.
        self._retired_count = 0
        self._effect_count = 0
        self.values_read: set[tuple[int, int]] = set()
        """Each (address, word) read since the watchdog last cleared this set."""
        self.result: Any = None

    @property
    def finished(self) -> bool:
        """Whether the program has ended and has no accesses outstanding."""
        return self._submitted is None

    @property
    def effect_count(self) -> int:
        """The number of completed writes and polls."""
        return self._effect_count + (0 if self.finished else len(self._bus_driver.completed))

    @property
    def pending_access(self) -> tuple[int, ...]:
        """The access in flight: address, data, whether it writes, and a poll's mask and value."""
        assert self._submitted is not None
        return tuple(self._submitted[len(self._bus_driver.completed)].tolist())

    @property
    def kernel_name(self) -> str:
        """The name of the kernel that was started last."""
        started = self._retired_count + len(self._bus_driver.completed)
        names = [name for access, name in self.core.event_log.calls if access <= started]
        return names[-1] if names else "?"

    def step(self, now: int) -> None:
        """Collect the completed accesses, resume the program, and submit its next accesses.

        Raises:
            GodsontError: An access faulted, or the program raised an exception, at cycle ``now``.
        """
        if self.probe_reader.is_enabled:
            self.probe_reader.read()
        word = None if self._submitted is None else self._retire_accesses(self._submitted, now)
        if self._coroutine is not None:
            self._resume(self._coroutine, word)
        if self._bus.queue:
            self.probe_reader.enable_if_needed()
            self._submitted = self._bus_driver.submit(self._bus.queue)
            self._bus.queue.clear()
        elif self._error is not None:
            # Raised only now, so that the cycle is the one at which the program reached the error.
            prefix = f"core {self.core.id}, cycle {now}"
            if isinstance(self._error, GodsontError):
                raise type(self._error)(f"{prefix}: {self._error}") from self._error
            name = type(self._error).__name__
            raise ProgramError(
                f"{prefix}: the program raised {name}: {self._error}"
            ) from self._error

    def close(self) -> None:
        """Close the program's coroutine if it has not finished."""
        if self._coroutine is not None:
            self._coroutine.close()

    def trace(self) -> CoreTrace:
        """Return the accesses that have completed so far."""
        count = self._update_history()
        addresses, starts = self._history
        return CoreTrace(addresses[:count], starts[: count + 1], self.core.event_log)

    def _update_history(self) -> int:
        """Append the newly completed accesses to the history, and return its length."""
        if self._submitted is None:
            return self._retired_count
        completed = self._bus_driver.completed
        first, count = self._retired_count, self._retired_count + len(completed)
        if count >= self._history.shape[1]:
            self._history = np.hstack([self._history, np.zeros((2, count), np.int64)])
        self._history[0, first:count] = self._submitted[: len(completed), 0]
        self._history[1, first + 1 : count + 1] = completed
        return count

    def _retire_accesses(self, submitted: NDArray[np.uint32], now: int) -> int:
        """Retire the ``submitted`` accesses and return the last response word, or raise a fault."""
        word, fault = self._bus_driver.reply & 0xFFFF_FFFF, self._bus_driver.reply >> _FAULT.offset
        if fault:
            message = self._describe_fault(Fault(fault), word)
            raise ChipFaultError(f"core {self.core.id}, cycle {now}: {message}")
        self._retired_count = self._update_history()
        self._effect_count += len(submitted) - self._bus.reading
        if self._bus.reading:
            self.values_read.add((int(submitted[-1, 0]), word))
        self._submitted, self._bus.reading = None, False
        return word

    def _resume(self, coroutine: Coroutine[Any, Any, Any], word: int | None) -> None:
        """Send ``word`` to the program, and store its result or exception if it ends."""
        try:
            if coroutine.send(word) is _DRAIN:
                return
            coroutine.close()
            self._error = UsageError("a program can await only the methods of its core")
        except StopIteration as end:
            self.result = end.value
        except Exception as error:
            self._error = error
        self._coroutine = None

    def _describe_fault(self, fault: Fault, word: int) -> str:
        """Return the error message for ``fault``, whose response carried ``word``."""
        address, value = self.pending_access[:2]
        agent = f"kernel {self.kernel_name}" if address == registers.KERNEL_RUN else "the program"
        if fault == Fault.ILLEGAL_BUNDLE:
            return f"{agent} reached an illegal instruction at bundle {word}"
        if fault == Fault.BAD_LOCK:
            if address == registers.LOCK_ACQUIRE:
                return f"it requested lock {value}, which it holds already or the chip lacks"
            return f"it released lock {value}, which it does not hold"
        if fault == Fault.BAD_BARRIER:
            return f"its barrier for {value} cores does not match the one at which others wait"
        message = f"{agent} accessed the {fault.name.lower()} address {word:#x}"
        if address == registers.KERNEL_RUN:
            pc = self._engine.peek(f"core{self.core.id}", "fault_pc")
            if location := self.core.event_log.locate_bundle(pc):
                return f"{message} with {describe_memory_instruction(*location)}"
            return f"{message} at bundle {pc}"
        return message
