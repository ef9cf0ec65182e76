"""Inspects the Python control flow around a ``loop`` or ``when``, which no snapshot shows.

It reads bytecode, because a kernel from ``exec`` or standard input has no source text.
"""

import dis
import inspect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import zip_longest
from types import CodeType, FrameType

from godsont.errors import KernelError

_APPEND_OPCODES = ("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_UPDATE")
_FINAL_OPCODES = ("RETURN_VALUE", "RAISE_VARARGS", "RERAISE")
_IGNORED_OPCODES = ("NOP", "NOT_TAKEN", "EXTENDED_ARG")
_EXIT_STACK_SLOTS = 3
"""The values that a ``with`` statement pops after it has suppressed an exception."""


def is_for_statement(frame: FrameType) -> bool:
    """Return whether ``frame`` is starting a ``for``, rather than calling ``zip`` or the like."""
    return "ITER" in dis.opname[frame.f_code.co_code[frame.f_lasti]]


def has_hidden_consumer(frame: FrameType) -> bool:
    """Return whether ``frame`` is a generator, or is advancing the iterator of a comprehension.

    What consumes the items of a loop there, such as ``sum`` or a new list, has no name.
    """
    is_generator = bool(frame.f_code.co_flags & inspect.CO_GENERATOR)
    return is_generator or _is_comprehension_loop(frame.f_code, frame.f_lasti)


def reject_early_exits(frames: Iterable[FrameType]) -> None:
    """Raise an error if one of ``frames`` is leaving a ``with`` block by a jump.

    The jump would skip the code after the block whatever the run-time condition is.
    """
    if any(_is_early_exit(frame.f_code, frame.f_lasti) for frame in frames):
        raise KernelError(
            "return, break and continue cannot leave a when() block; put the rest under "
            "when() with the opposite condition, or use select()"
        )


@lru_cache(maxsize=256)
def _disassemble(code: CodeType) -> tuple[list[dis.Instruction], dict[int, int]]:
    """Return the instructions of ``code``, and the index of the instruction at each offset."""
    instructions = list(dis.get_instructions(code))
    return instructions, {step.offset: index for index, step in enumerate(instructions)}


def _get_source_start(instruction: dis.Instruction) -> tuple[int, int]:
    """Return the line and column at which the source of ``instruction`` begins, or zeros."""
    positions = instruction.positions or dis.Positions()
    return positions.lineno or 0, positions.col_offset or 0


@lru_cache(maxsize=4096)
def _is_comprehension_loop(code: CodeType, offset: int) -> bool:
    """Return whether the instruction at ``offset`` advances the iterator of a comprehension."""
    instructions, indices = _disassemble(code)
    if offset not in indices or (head := instructions[indices[offset]]).opname != "FOR_ITER":
        return False
    # Only a comprehension's body precedes its iterable in the source.
    return any(
        step.opname in _APPEND_OPCODES and _get_source_start(step) <= _get_source_start(head)
        for step in instructions[indices[offset] :]
    )


@lru_cache(maxsize=4096)
def _is_early_exit(code: CodeType, offset: int) -> bool:
    """Return whether the instruction at ``offset`` calls ``__exit__`` for a jump out of a ``with``.

    A block that ends normally continues with the same code as one whose exception is suppressed.
    """
    instructions, indices = _disassemble(code)
    if offset not in indices:
        return False
    index = indices[offset]
    call, last_argument = instructions[index], instructions[index - 1]
    if (call.opname, call.arg) != ("CALL", 3) or last_argument.positions != call.positions:
        return False
    continuations = []
    for handler, step in enumerate(instructions):
        if step.opname == "WITH_EXCEPT_START" and step.positions == call.positions:
            path = _follow_jumps(code, _find_suppression_branch(code, handler))
            next(later for later in path if later.opname == "POP_EXCEPT")
            for _ in range(_EXIT_STACK_SLOTS):
                next(path)
            continuations.append(path)
    after_call = index + 2  # The result of __exit__ is popped first.
    return bool(continuations) and not any(
        _is_same_path(_follow_jumps(code, after_call), path) for path in continuations
    )


def _find_suppression_branch(code: CodeType, handler: int) -> int:
    """Return the index at which the ``with`` handler at index ``handler`` drops its exception."""
    instructions, indices = _disassemble(code)
    branch = next(step for step in instructions[handler:] if step.opname == "POP_JUMP_IF_TRUE")
    return indices[branch.argval]


def _follow_jumps(code: CodeType, index: int) -> Iterator[dis.Instruction]:
    """Yield the instructions that run from ``index`` on, if no conditional branch is taken."""
    instructions, indices = _disassemble(code)
    visited = set()
    while index not in visited:
        visited.add(index)
        step = instructions[index]
        if step.opname.startswith("JUMP"):
            index = indices[step.argval]
            continue
        if step.opname not in _IGNORED_OPCODES:
            yield step
        if step.opname in _FINAL_OPCODES:
            return
        index += 1


def _is_same_path(first: Iterable[dis.Instruction], second: Iterable[dis.Instruction]) -> bool:
    """Return whether two paths are copies of the same code until they merge or end."""
    for a, b in zip_longest(first, second):
        if a is b:
            return True
        if a is None or b is None or _describe_instruction(a) != _describe_instruction(b):
            return False
    return True


def _describe_instruction(instruction: dis.Instruction) -> tuple[str, str]:
    """Return the opcode and operand of ``instruction``, in a form that all its copies share."""
    opcode = instruction.opname.removesuffix("_CHECK").replace("_BORROW", "")
    return opcode, repr(instruction.argval)
