"""``kernel_print`` and ``kernel_assert``, which trace one probe for each word that they report."""

from collections.abc import Iterator, Sequence
from string.templatelib import Template
from string.templatelib import convert as apply_conversion
from typing import Any

from godsont.errors import KernelError
from godsont.sw.lang.arrays import Array
from godsont.sw.lang.debug_info import DebugStatement, FormatField, Probe
from godsont.sw.lang.ir import Value
from godsont.sw.lang.operations import define_probe
from godsont.sw.lang.tracing import get_tracer
from godsont.sw.lang.values import DTYPES, RUN_TIME_REPR, Int, Number, convert


def kernel_print(*values: Any) -> None:
    """Print ``values``, separated by spaces, each time that the kernel reaches this line.

    Each run-time word costs one integer instruction.

    Args:
        values: Run-time numbers, pointers, t-strings such as ``t"{x:.2f}"``, or Python objects.

    Raises:
        KernelError: An f-string holds a run-time value, or a format does not suit its value.
    """
    _emit_statement(values, None)


def kernel_assert(condition: Any, *message: Any) -> None:
    """Stop the run with a ``KernelAssertionError`` if ``condition`` is 0 at this line.

    Args:
        condition: An int, usually a comparison.
        message: Values to add to the error, as for :func:`kernel_print`.

    Raises:
        KernelError: ``condition`` is not an int, or ``message`` cannot be formatted.
    """
    _emit_statement(message, convert(condition, Int))


def _iter_items(values: Sequence[Any]) -> Iterator[tuple[Any, str]]:
    """Yield each piece of a message with its format, with t-strings expanded."""
    for index, value in enumerate(values):
        if index:
            yield " ", ""
        if not isinstance(value, Template):
            yield value, ""
            continue
        for piece in value:
            if isinstance(piece, str):
                yield piece, ""
            elif isinstance(piece.value, Number | Array):
                yield piece.value, piece.format_spec
            else:
                yield apply_conversion(piece.value, piece.conversion), piece.format_spec


def _emit_statement(values: Sequence[Any], condition: Int | None) -> None:
    """Emit the probes of a print, or of an assertion if ``condition`` is given."""
    tracer = get_tracer()
    words: list[Value] = [] if condition is None else [*condition.parts]
    parts: list[str | FormatField] = []
    for item, format_spec in _iter_items(values):
        if isinstance(item, Array):
            words += item.address.parts
            parts.append(FormatField("uint32", format_spec or "#x"))
        elif isinstance(item, Number):
            value = item.get_value()
            words += value.parts
            parts.append(FormatField(DTYPES[type(value)].__name__, format_spec))
        else:
            parts.append(format(item, format_spec))
            if RUN_TIME_REPR in parts[-1]:
                raise KernelError(
                    "an f-string or a list cannot format a run-time value; pass the value as an "
                    'argument of its own, or use a t-string: t"{x}"'
                )
    statement = DebugStatement(tracer.get_source(), condition is not None, tuple(parts))
    try:
        statement.format_message([0] * len(words))
    except ValueError as error:
        raise KernelError(f"a format does not suit its run-time value: {error}") from None
    # A message without run-time values still needs one instruction to mark its execution.
    words = words or [tracer.get_integer(0)]
    for index, word in enumerate(words):
        tracer.emit(define_probe(word.type, Probe(statement, index, len(words))), word)
