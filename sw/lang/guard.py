"""Rejects kernels whose result depends on how often Python runs a ``loop`` or ``when`` body.

Python runs a body once, whereas the core runs it any number of times. That is correct if the
Python state that the body changes affects neither a later iteration nor the code after the block.
A snapshot shows whether the body changed anything. If it did:

- A loop's body is traced again until the state reaches a fixed point, and must give the same IR
  each time. Nested blocks are traced once per repetition, so the cost is linear in the depth.
- The whole kernel is traced again with the block's changes undone, and must give the same IR.
- If the second run changed the state again, so must a trace with the state of all the runs.
"""

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, redirect_stdout
from typing import Any, NoReturn, Self

from godsont.errors import KernelError
from godsont.sw.lang.builder import UnrollLimitError
from godsont.sw.lang.ir import Loop, to_signed
from godsont.sw.lang.python_flow import has_hidden_consumer
from godsont.sw.lang.snapshot import Snapshot
from godsont.sw.lang.state_cells import PositionCell
from godsont.sw.lang.tracing import TracedObject, Tracer

MAX_BLOCKS = 2_000
"""The limit on the ``loop`` and ``when`` blocks of a kernel, after Python's loops are unrolled."""
MAX_REPETITIONS = 16
"""State that still changes after this many repetitions of a body is poisoned for a last one."""
_MAX_PATHS_SHOWN = 4
_OPERATION_COST = 8
"""Tracing an operation takes about as long as a snapshot takes to follow this many references."""


class _Poison:
    """Stands for state that never settles: it can be updated, but any test of it is an error."""

    def _propagate(self, *_: Any) -> Self:
        """Return this poison as the result of any arithmetic on it."""
        return self

    def _reject(self, *_: Any) -> NoReturn:
        """Raise the error for a test of poisoned state."""
        raise KernelError("Python state that changes in every iteration was read")

    def __format__(self, _specification: str) -> str:
        """Return a placeholder, so that a counter can appear in a log message."""
        return "?"

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _propagate
    __mod__ = __floordiv__ = __truediv__ = __and__ = __or__ = __xor__ = __getitem__ = _propagate
    __bool__ = __eq__ = __ne__ = __hash__ = __iter__ = _reject


class StateGuard:
    """Watches the Python state across one ``loop`` or ``when``. Create it before the body runs."""

    def __init__(self, tracer: Tracer, keyword: str) -> None:
        self._tracer, self._keyword, self._source = tracer, keyword, tracer.get_source()
        self._before: Snapshot | None = None
        if tracer.retrace_error:
            return
        self._index = tracer.block_count
        tracer.block_count += 1
        if tracer.block_count > MAX_BLOCKS:
            raise UnrollLimitError(
                f"it unrolls to more than the limit of {MAX_BLOCKS:,} loop() and when() blocks; "
                "turn Python loops into loop(), or split the kernel"
            )
        if tracer.is_guard_suspended:
            return
        if tracer.variant is None or self._index in tracer.variant.blocks:
            # A name that the body binds for the first time has no earlier value to lose.
            self._frames = [(frame, list(frame.f_locals)) for frame in tracer.list_frames()]
            self._before = self._take_snapshot()

    def _take_snapshot(self) -> Snapshot:
        """Return the state that the frames around the block can reach now."""
        snapshot = Snapshot(frames=self._frames)
        self._tracer.guard_cost += snapshot.reference_count
        return snapshot

    def _begin_check(self) -> Snapshot | None:
        """Return the state before the body, or restore it if this trace undoes the block."""
        if self._tracer.is_guard_suspended:
            return None
        variant = self._tracer.variant
        if self._before and variant and not variant.repeats:
            self._before.restore()
            return None
        return self._before

    def _has_changed(self, before: Snapshot) -> bool:
        """Return whether the state differs from ``before`` by more than dead run-time values."""
        return not before.is_current() and self._take_snapshot().key != before.key

    def _format_error(self, before: Snapshot, reader: str) -> str:
        """Return the error message for ``reader`` depending on what changed since ``before``."""
        paths = [
            path
            for cell in before.cells
            for path, old in cell.list_changes()
            if not isinstance(old, TracedObject) or old.get_state_key() is not None
        ]
        paths = list(dict.fromkeys(paths))[:_MAX_PATHS_SHOWN]
        state = ", ".join(map(repr, paths)) or "an iterator or a comprehension"
        return (
            f"the {self._keyword}() at {self._source} changes Python state ({state}) that {reader} "
            "depends on, but Python runs the body only once; only a Variable carries a value on: "
            f"write {paths[0] if len(paths) == 1 else 'name'} = Variable(...) before the block, "
            "and change it with += or .set(...)"
        )

    def check_condition(self) -> None:
        """Call after a ``when`` body. If it changed state, have the kernel traced without that."""
        if (before := self._begin_check()) and self._has_changed(before):
            error = self._format_error(before, "the code after it")
            if any(not cell.is_current() for cell in _list_iterators(before)):
                raise KernelError(error)
            self._tracer.escape_errors[self._index] = error

    def check_loop[Index](
        self, loop: Loop, retrace: Callable[[], Generator[Index, None, Loop]]
    ) -> Iterator[Index]:
        """Yield the loop's index for each further run of the body that the check needs.

        Args:
            loop: The result of the body's first run.
            retrace: Opens a temporary copy of ``loop``, yields its index, and returns it closed.
        """
        tracer, before = self._tracer, self._begin_check()
        if before is None:
            return
        has_hidden_state = any(has_hidden_consumer(frame) for frame, _ in self._frames)
        if not (has_hidden_state or _list_iterators(before) or self._has_changed(before)):
            return
        tracer.escape_errors[self._index] = self._format_error(before, "the code after it")
        tracer.retrace_error = self._format_error(before, "the next iteration")
        operation_count, after = tracer.operation_count, self._take_snapshot()
        with ExitStack() as cleanup:
            cleanup.callback(after.restore)
            is_settled = yield from self._repeat_body(loop, retrace, after)
            if not is_settled:
                tracer.unsettled_loops.append(self._index)
            if tracer.variant:
                _poison_changes(after)
                tracer.cleanups.push(cleanup.pop_all())
        tracer.retrace_error, tracer.operation_count = None, operation_count

    def _repeat_body[Index](
        self, loop: Loop, retrace: Callable[[], Generator[Index, None, Loop]], after: Snapshot
    ) -> Generator[Index, None, bool]:
        """Run the body until the state recurs; return whether ``after`` is a fixed point."""
        tracer, previous, latest = self._tracer, after, after
        expected = tracer.numbering.compute_loop_number(loop)
        repetition_count = MAX_REPETITIONS + 1
        if loop.trip_count.constant is not None:
            repetition_count = min(repetition_count, to_signed(loop.trip_count.constant) - 1)
        seen_keys = set()
        for repetition in range(repetition_count):
            if tracer.is_guard_suspended:
                break
            if repetition == MAX_REPETITIONS and not _poison_changes(previous):
                raise KernelError(tracer.retrace_error)
            tracer.operation_count = 0
            with redirect_stdout(io.StringIO()):
                retraced = yield from retrace()
            tracer.guard_cost += _OPERATION_COST * tracer.operation_count
            if tracer.numbering.compute_loop_number(retraced) != expected:
                raise KernelError(tracer.retrace_error)
            previous, latest = latest, self._take_snapshot()
            # A longer cycle through ``after`` ends one step past it, where the changes show.
            if latest.key == previous.key or latest.key in seen_keys:
                break
            seen_keys.add(latest.key)
        return not seen_keys


def _poison_changes(snapshot: Snapshot) -> bool:
    """Poison what has changed since ``snapshot``; return whether all of it could be poisoned."""
    changed_cells = [cell for cell in snapshot.cells if not cell.is_current()]
    return all([cell.replace_changes(_Poison()) for cell in changed_cells])


def _list_iterators(snapshot: Snapshot) -> list[PositionCell]:
    """Return the cells of the iterators in ``snapshot``, which may hide part of their state."""
    return [c for c in snapshot.cells if isinstance(c, PositionCell) and c.set_state is None]
