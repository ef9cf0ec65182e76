"""Runs a kernel's Python function on symbolic arguments, to obtain its IR."""

import inspect
import io
import math
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from godsont.errors import KernelError
from godsont.sw.lang.cache import compute_program_digest
from godsont.sw.lang.conditions import reject_inverted_flags
from godsont.sw.lang.debug_info import SourceLocation
from godsont.sw.lang.gc_pause import suspend_gc
from godsont.sw.lang.ir import MemoryLocation, Program
from godsont.sw.lang.machine import Machine
from godsont.sw.lang.rewrite import fuse_multiply_adds
from godsont.sw.lang.signature import Kind
from godsont.sw.lang.snapshot import Snapshot
from godsont.sw.lang.tracing import Tracer, Variant, install_tracer, is_internal_frame
from godsont.sw.lang.value_numbering import ValueNumbering
from godsont.sw.lang.values import Number, decode_number, lift, require_signed

MAX_VARIANTS = 16
"""With more blocks than this that change Python state, random halves are varied."""
_FIRST_GUARD_COST = 100_000
"""The first trace stops checking at this cost, so that it reaches the unrolling limits quickly."""


class Definition(NamedTuple):
    """What the ``@kernel`` decorator was given."""

    function: Callable[..., Any]
    name: str
    parameters: dict[str, Kind]
    no_alias: bool


@dataclass(eq=False)
class Trace:
    """The IR of a kernel for one set of captured values, with the form of its results."""

    program: Program
    result_kinds: tuple[type[Number], ...]
    returns_tuple: bool
    compiled: dict[Machine, Any] = field(default_factory=dict)
    """The code for each machine that the trace has been compiled for."""

    @cached_property
    def fused_program(self) -> Program:
        """``program`` with its multiply-adds contracted."""
        return fuse_multiply_adds(self.program)

    @cached_property
    def digest(self) -> str:
        """A hash of ``program``."""
        return compute_program_digest(self.program)

    def decode_results(self, words: Sequence[int]) -> Any:
        """Return the function's result from its ``words``: None, a number or a tuple of numbers."""
        remaining = map(int, words)
        results = tuple(
            decode_number(kind, list(islice(remaining, len(kind.types))))
            for kind in self.result_kinds
        )
        return results if self.returns_tuple else next(iter(results), None)


def trace_kernel(definition: Definition) -> Trace:
    """Return the trace of a kernel, after checking that it loses no Python state.

    Raises:
        KernelError: The function misuses the language. The message gives the line.
    """
    initial_state = Snapshot([definition.function])
    trace, tracer = _run_function(definition, max_guard_cost=_FIRST_GUARD_COST)
    if not (tracer.is_guard_suspended or tracer.escape_errors):
        return trace
    final_state = Snapshot([definition.function])
    try:
        with redirect_stdout(io.StringIO()):
            checked = trace
            if tracer.is_guard_suspended:  # The kernel is within the limits, so check all of it.
                initial_state.restore()
                checked, tracer = _run_function(definition)
            _check_variants(definition, checked.program, tracer, initial_state)
    finally:
        final_state.restore()
    return trace


def _check_variants(
    definition: Definition, program: Program, tracer: Tracer, initial_state: Snapshot
) -> None:
    """Raise an error if ``program`` depends on the state changes that ``tracer`` found."""
    variants = [Variant(blocks, False) for blocks in _choose_subsets(list(tracer.escape_errors))]
    variants += [Variant(blocks, True) for blocks in _choose_subsets(tracer.unsettled_loops)]
    numbering = ValueNumbering()
    expected = numbering.compute_program_number(program)
    for variant in variants:
        initial_state.restore()
        error = KernelError(f"kernel {definition.name}: {tracer.escape_errors[variant.blocks[0]]}")
        try:
            other, _ = _run_function(definition, variant)
        except Exception as cause:
            raise error from cause
        if numbering.compute_program_number(other.program) != expected:
            raise error


def _choose_subsets(blocks: list[int]) -> list[list[int]]:
    """Return the subsets of ``blocks`` to vary. One subset is not enough, as changes may cancel."""
    if len(blocks) <= 1:
        return [blocks] if blocks else []
    if len(blocks) <= MAX_VARIANTS:
        return [*([block] for block in blocks), blocks]
    rng, half = Random(0), len(blocks) // 2
    return [blocks, *(rng.sample(blocks, half + n % 2) for n in range(MAX_VARIANTS))]


@suspend_gc()
def _run_function(
    definition: Definition, variant: Variant | None = None, max_guard_cost: float = math.inf
) -> tuple[Trace, Tracer]:
    """Trace the function once; return the trace and the tracer, with the guard's findings."""
    function, name, kinds, no_alias = definition
    tracer = Tracer(_locate_definition(function), sys._getframe(), variant, max_guard_cost)
    parameters, arguments = [], []
    for parameter, kind in kinds.items():
        parts = [tracer.create_value(type, tracer.top) for type in kind.types]
        arguments.append(kind.wrap(parts, MemoryLocation(parameter, no_alias)))
        parameters += parts
    try:
        # An exception in a repeated loop body leaves the guard's redirection in force.
        with install_tracer(tracer), redirect_stdout(sys.stdout), tracer.cleanups:
            returned = function(*arguments)
            returns_tuple = isinstance(returned, tuple | list)
            if not returns_tuple:
                returned = () if returned is None else (returned,)
            results = [require_signed(lift(result), "a result") for result in returned]
        words = tuple(part for result in results for part in result.parts)
        program = tracer.finish(name, tuple(parameters), words)
        reject_inverted_flags(program)
        for source in tracer.unused_conditions.values():
            raise KernelError(f"the when() at {source} guards nothing; write `with when(...):`")
    except Exception as error:
        if tracer.retrace_error:
            raise KernelError(f"kernel {name}: {tracer.retrace_error}") from None
        if isinstance(error, RecursionError):
            raise KernelError(
                f"kernel {name}: its calls nest deeper than Python's recursion limit of "
                f"{sys.getrecursionlimit():,}; calls are inlined, so only a compile-time constant "
                "can end a recursion"
            ) from None
        if not isinstance(error, KernelError):
            raise
        message = f"kernel {name}{_format_error_location(error)}: {error}"
        raise KernelError(message).with_traceback(error.__traceback__) from None
    finally:
        tracer.top.is_open = False
        tracer.root_frame = None  # The reference cycle would keep every caller's locals alive.
    return Trace(program, tuple(map(type, results)), returns_tuple), tracer


def _locate_definition(function: Callable[..., Any]) -> SourceLocation:
    """Return the first line of the definition of ``function``."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return SourceLocation(code.co_filename, code.co_firstlineno) if code else SourceLocation("?", 0)


def _format_error_location(error: KernelError) -> str:
    """Return `` (file:line)`` for the innermost frame of ``error`` in the kernel's own code."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not is_internal_frame(frame) and frame.f_globals.get("__name__") != "contextlib":
            return f" ({SourceLocation(frame.f_code.co_filename, line)})"
    return ""
