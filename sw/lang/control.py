"""Run-time loops and conditions, and the variables that carry values through them."""

import sys
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Self

from godsont.errors import KernelError
from godsont.integers import is_power_of_two
from godsont.sw.lang.guard import StateGuard
from godsont.sw.lang.ir import Loop, LoopOptions
from godsont.sw.lang.python_flow import is_for_statement, reject_early_exits
from godsont.sw.lang.tracing import get_tracer
from godsont.sw.lang.values import (
    Int,
    Number,
    Role,
    convert,
    get_constant,
    lift,
    merge_roles,
    require_signed,
)


def _make_in_place_operator(method: str) -> Any:
    """Return an augmented assignment that sets a variable to the result of ``method``."""

    def update(self: Variable, other: Any) -> Variable:
        """Set the variable to the result of the operator on it and ``other``."""
        return self.set(getattr(self.value, method)(other))

    return update


class Variable(Number):
    """A number that a ``loop`` or ``when`` may change, with ``+=`` and the like or :meth:`set`.

    Args:
        initial: The first value, whose type the variable keeps.
    """

    def __init__(self, initial: Any) -> None:
        tracer = get_tracer()
        self.scope = tracer.scope
        self._value = lift(initial)
        self.set(self._value)
        tracer.variables.append(self)

    @property
    def value(self) -> Any:
        """The current value. Later assignments do not affect it."""
        return self.get_value()

    def get_value(self) -> Number:
        """Return the current value, or raise an error outside the block that made the variable."""
        if not self.scope.is_open:
            raise KernelError(
                "a Variable is used outside the loop, when() or kernel that made it; "
                "make it before that block"
            )
        return self._value

    def get_state_key(self) -> Hashable:
        """Return the variable's identity, because the IR tracks its value; None if it is dead."""
        return id(self) if self.scope.is_open else None

    def set(self, value: Any) -> Self:
        """Assign ``value``, promoted to the variable's type, and return the variable.

        Raises:
            KernelError: ``value`` has a wider type than the variable.
        """
        tracer, kind = get_tracer(), type(self.get_value())
        try:
            number = convert(value, kind)
        except KernelError as error:
            raise KernelError(f"{error}, or start the Variable with 0.0 or 0j") from None
        tracer.count_operation()
        self._value = kind(*map(tracer.resolve, number.parts), role=number.role)
        return self

    __iadd__, __isub__, __imul__ = map(_make_in_place_operator, ("__add__", "__sub__", "__mul__"))
    __iand__, __ior__, __ixor__ = map(_make_in_place_operator, ("__and__", "__or__", "__xor__"))
    __ilshift__, __irshift__ = map(_make_in_place_operator, ("__lshift__", "__rshift__"))
    __itruediv__, __ifloordiv__ = map(_make_in_place_operator, ("__truediv__", "__floordiv__"))
    __imod__, __ipow__ = map(_make_in_place_operator, ("__mod__", "__pow__"))


class _Block:
    """The IR loop of one ``loop`` or ``when``, with a phi for each part of each live Variable."""

    def __init__(self, trip_count: Int, options: LoopOptions) -> None:
        self._tracer = tracer = get_tracer()
        self._trip_count, self._options = trip_count, options
        tracer.variables = [variable for variable in tracer.variables if variable.scope.is_open]
        self._variables: list[Variable] = list(tracer.variables)
        self._initials = [variable._value for variable in self._variables]

    def _get_role(self, role: Role) -> Role:
        """Return the role of a phi: in a loop, an earlier iteration's value is no condition."""
        is_condition = not self._options.label
        return role if is_condition or role is Role.UNSIGNED_LITERAL else Role.PLAIN

    def open(self) -> Int:
        """Begin the body, and return the loop's index."""
        self._loop = self._tracer.open_loop(self._trip_count.parts[0], self._options)
        for variable, initial in zip(self._variables, self._initials, strict=True):
            self._tracer.count_operation()
            parts = [self._tracer.add_phi(self._loop, part).current for part in initial.parts]
            variable._value = type(initial)(*parts, role=self._get_role(initial.role))
        return Int(self._loop.index)

    def close(self, *, discard: bool = False) -> Loop:
        """End the body, and return its loop. Unless ``discard``, add that to the kernel."""
        self._tracer.close_loop(self._loop, discard=discard)
        phis = iter(self._loop.phis)
        finals = []
        for variable, initial in zip(self._variables, self._initials, strict=True):
            last, parts = variable._value, []
            for part, phi in zip(last.parts, phis, strict=False):
                phi.next = part
                # A value that the body does not change needs no register of the loop's own.
                parts.append(phi.initial if phi.next is phi.current else phi.final)
            role = initial.role
            if tuple(parts) != initial.parts:
                role = self._get_role(merge_roles(initial.role, last.role))
                if last.role is not Role.UNSIGNED_LITERAL and role is Role.UNSIGNED_LITERAL:
                    role = Role.PLAIN  # Such as a hash, whose seed alone is unsigned.
            finals.append(type(initial)(*parts, role=role))
        if not discard:
            self._finals = finals
        for variable, final in zip(self._variables, self._finals, strict=True):
            variable._value = final
        return self._loop

    def trace_body(self, *, discard: bool = False) -> Generator[Int, None, Loop]:
        """Yield the index for one run of the body, and return the loop as :meth:`close` does."""
        yield self.open()
        return self.close(discard=discard)


@dataclass(eq=False)
class _LoopRange:
    """The result of :func:`loop`. Like a ``range``, it may be iterated over more than once."""

    trip_count: Int
    options: LoopOptions

    def __iter__(self) -> Iterator[Int]:
        return self._trace(is_for_statement(sys._getframe(1)))

    def _trace(self, is_direct: bool) -> Iterator[Int]:
        """Yield the index once to trace the body, and again whenever the guard needs it."""
        # From Python 3.15, a generator expression obtains its iterator within a call.
        if not is_direct and sys._getframe(1).f_code.co_name != "<genexpr>":
            raise KernelError(
                "only `for i in loop(n)` can iterate over a run-time loop, not enumerate(), zip(), "
                "list() or the like; compute the other values from i, or index an Array with it"
            )
        tracer = get_tracer()
        guard = StateGuard(tracer, "loop")
        options = replace(self.options, label=f"loop at {tracer.get_source()}")
        block = _Block(self.trip_count, options)
        traced = yield from block.trace_body()
        yield from guard.check_loop(traced, partial(block.trace_body, discard=True))


def loop(
    count: Any, *, unroll: int = 1, pipeline: bool = True, independent: bool = False
) -> Iterable[Int]:
    """Make a loop that the core runs: ``for i in loop(n)``.

    Args:
        count: The trip count. A count of 0 or less gives no iteration.
        unroll: The copies of the body per compiled iteration.
        pipeline: Whether iterations may overlap.
        independent: A promise that no iteration accesses memory that another one writes.

    Returns:
        An iterable whose item is the run-time index, from 0 to ``count - 1``.

    Raises:
        KernelError: ``count`` is not an int, or ``unroll`` is not a positive integer, or it is not
            a power of two although ``count`` is a run-time value.
    """
    trip_count = require_signed(convert(count, Int), "the count of loop()")
    factor = get_constant(unroll) if isinstance(unroll, Number) else unroll
    if not hasattr(factor, "__index__") or factor < 1:
        raise KernelError(f"`unroll` is {unroll!r}; it must be a positive integer")
    factor = int(factor)
    if not is_power_of_two(factor) and get_constant(trip_count) is None:
        raise KernelError(f"`unroll` is {factor}; with a run-time count it must be a power of two")
    return _LoopRange(trip_count, LoopOptions(factor, bool(pipeline), bool(independent)))


class _Condition:
    """The result of :func:`when`: a loop whose trip count is 0 or 1."""

    def __init__(self, condition: Any) -> None:
        tracer = get_tracer()
        self._trip_count = Int(*convert(condition, Int).parts) != 0
        self._open_blocks: list[tuple[_Block, StateGuard]] = []
        tracer.unused_conditions[self] = tracer.get_source()

    def __enter__(self) -> None:
        tracer = get_tracer()
        tracer.unused_conditions.pop(self, None)
        block = _Block(self._trip_count, LoopOptions(pipeline=False))
        self._open_blocks.append((block, StateGuard(tracer, "when")))
        block.open()

    def __exit__(self, error_type: type | None, *_: Any) -> None:
        block, guard = self._open_blocks.pop()
        if error_type is None:
            reject_early_exits(get_tracer().list_frames())
            block.close()
            guard.check_condition()

    def __bool__(self) -> NoReturn:
        raise KernelError("when() cannot control Python's if; write `with when(...):`")


def when(condition: Any) -> AbstractContextManager[None]:
    """Make a branch that the core takes: ``with when(x > 0):``.

    Args:
        condition: An int, usually a comparison.

    Returns:
        A context manager whose block runs only if ``condition`` is not 0.

    Raises:
        KernelError: ``condition`` is a float or a complex number.
    """
    return _Condition(condition)
