"""The context in which a kernel's Python function runs while it is traced."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

from godsont.errors import KernelError
from godsont.sw.lang.builder import Builder
from godsont.sw.lang.debug_info import SourceLocation
from godsont.sw.lang.ir import Value
from godsont.sw.lang.value_numbering import ValueNumbering

_INTERNAL_PACKAGE = __name__.rpartition(".")[0]


class Variant(NamedTuple):
    """A further trace, in which some blocks leave the Python state other than one run does."""

    blocks: Sequence[int]
    """Their indices, in the order in which blocks begin."""
    repeats: bool
    """If true they leave the state of many runs of their body; otherwise that of none."""


class Tracer(Builder):
    """A builder that takes source locations from the Python stack, with the state of one trace.

    Args:
        source: Where the kernel is defined.
        root_frame: The caller of the kernel's function.
        variant: None for a trace that checks every ``loop`` and ``when``.
        max_guard_cost: The ``guard_cost`` beyond which the rest of the trace is not checked.
    """

    def __init__(
        self,
        source: SourceLocation,
        root_frame: FrameType | None,
        variant: Variant | None,
        max_guard_cost: float,
    ) -> None:
        super().__init__(source, hoist=False)
        self.root_frame, self.variant = root_frame, variant
        self.numbering = ValueNumbering()
        self.variables: list[Any] = []
        """Every ``Variable`` of the scopes that were open at the last block."""
        self.unused_conditions: dict[Hashable, SourceLocation] = {}
        """Each ``when`` that no ``with`` has entered yet."""
        self.block_count = 0
        self.guard_cost, self._max_guard_cost = 0, max_guard_cost
        """The work of the checks so far, in references that snapshots followed."""
        self.escape_errors: dict[int, str] = {}
        """For each block that changed Python state, the error if later code depends on that."""
        self.unsettled_loops: list[int] = []
        """The blocks among those whose second run changed the state again."""
        self.cleanups = ExitStack()
        """Restores the state that the guard has altered, when the trace ends."""
        self.retrace_error: str | None = None
        """While a loop's body is traced again, the error that any failure stands for."""

    @property
    def is_guard_suspended(self) -> bool:
        """Whether the checks have cost too much to go on before the kernel is known to end."""
        return self.guard_cost > self._max_guard_cost

    def get_source(self) -> SourceLocation:
        """Return the line of the innermost caller that is not part of the language itself."""
        frame = self._find_user_frame(sys._getframe(1))
        return SourceLocation(frame.f_code.co_filename, frame.f_lineno) if frame else self.source

    def list_frames(self) -> list[FrameType]:
        """Return the frames of the kernel's own code on the stack, innermost first."""
        frames = []
        frame: FrameType | None = sys._getframe()
        while frame := self._find_user_frame(frame and frame.f_back):
            frames.append(frame)
        return frames

    def _find_user_frame(self, frame: FrameType | None) -> FrameType | None:
        """Return ``frame`` or its nearest caller that is the kernel's own code, if any."""
        while frame and frame is not self.root_frame:
            if not is_internal_frame(frame):
                return frame
            frame = frame.f_back
        return None


def is_internal_frame(frame: FrameType) -> bool:
    """Return whether ``frame`` belongs to the language, or to a target's intrinsics.

    A target marks such a module with the global ``DEFINES_INTRINSICS``.
    """
    namespace = frame.f_globals
    return namespace.get("__package__") == _INTERNAL_PACKAGE or "DEFINES_INTRINSICS" in namespace


_active_tracer: ContextVar[Tracer] = ContextVar("active_tracer")


@contextmanager
def install_tracer(tracer: Tracer) -> Iterator[None]:
    """Make ``tracer`` the one that :func:`get_tracer` returns within the ``with`` block."""
    token = _active_tracer.set(tracer)
    try:
        yield
    finally:
        _active_tracer.reset(token)


def get_tracer() -> Tracer:
    """Return the tracer of the kernel that is being traced, or raise an error outside one."""
    try:
        return _active_tracer.get()
    except LookupError:
        raise KernelError(
            "this works only inside a @kernel function; run a kernel with "
            "`await core.call(kernel, ...)` or `kernel.interpret(...)`"
        ) from None


class TracedObject:
    """A Python object that stands for run-time values. Snapshots do not look inside it."""

    def get_state_key(self) -> Hashable:
        """Return a key that is equal for objects that later code cannot tell apart.

        Returns None for a dead object, which belongs to a closed scope and cannot be used again.
        """
        raise NotImplementedError


def get_value_key(value: Value) -> Hashable:
    """Return the :meth:`TracedObject.get_state_key` of one SSA value."""
    if value.constant is not None:
        return value.type, value.constant
    tracer = _active_tracer.get(None)
    if tracer is None or not value.invariant_scope.is_open:
        return None
    return tracer.numbering.get_number(value)
