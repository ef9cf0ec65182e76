"""Records: NumPy dtypes whose fields are whole 32-bit words."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from godsont.errors import UsageError
from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.stream.commands import MAX_RECORD_WORDS
from godsont.sw.lang.operations import Words
from godsont.sw.lang.values import Complex, Float, Int, Number

_KINDS: dict[Any, type[Number]] = {
    **{np.dtype(code): Int for code in ("<i4", "<u4", "<i2", "<u2", "i1", "u1")},
    np.dtype("<f4"): Float,
    np.dtype("<c8"): Complex,
}


class Field(NamedTuple):
    """A record's field. ``name`` is empty for a plain dtype; with a ``length`` it is a list."""

    name: str
    kind: type[Number]
    length: int | None


def parse_fields(record: DTypeLike) -> list[Field]:
    """Return the fields of the dtype ``record``, or raise an error if it is not supported.

    Narrow integers are packed: a field of two int16 or four int8 is one ``Int``.
    """
    dtype = np.dtype(record)
    fields, offset = [], 0
    for name in dtype.names or ("",):
        member, start = dtype.fields[name][:2] if dtype.fields else (dtype, 0)
        kind = _KINDS.get(member.base)
        if kind is None or member.itemsize % WORD_BYTES or not (name or member.shape == ()):
            raise UsageError(
                f"{f'field {name!r}' if name else 'a record'} is {member}; use int32, uint32, "
                "float32 or complex64, or fields that are arrays of those, of int16 or of int8 and "
                "fill whole words"
            )
        if start != offset:
            raise UsageError(f"field {name!r} is at offset {start}, not {offset}; use no padding")
        offset += member.itemsize
        value_count = member.itemsize // (WORD_BYTES * len(kind.types))
        is_list = member.shape and (value_count > 1 or member.base.itemsize >= WORD_BYTES)
        fields.append(Field(name, kind, value_count if is_list else None))
    if offset != dtype.itemsize or not 0 < offset <= WORD_BYTES * MAX_RECORD_WORDS:
        raise UsageError(f"a record must have 1 to {MAX_RECORD_WORDS} words and no padding")
    return fields


def count_record_words(record: np.dtype[Any]) -> int:
    """Return the size of ``record`` in 32-bit words."""
    return record.itemsize // WORD_BYTES


def compute_part_widths(record: np.dtype[Any], split: int) -> list[int]:
    """Return the words per record in each of the ``split`` parts of a record split.

    Words are interleaved: part ``p`` has words ``p``, ``p + split`` and so on. So the parts differ
    by at most one word, and no word arrives later than with fewer parts.
    """
    words = count_record_words(record)
    if not 1 <= split <= words:
        raise UsageError(f"a record of {words} words splits into 1 to {words} parts, not {split}")
    return [len(range(part, words, split)) for part in range(split)]


def to_words(records: NDArray[Any], multiple: int) -> Words:
    """Return a row of words per record, padded with zero rows to a multiple of ``multiple``."""
    if not isinstance(records, np.ndarray) or records.ndim != 1 or not len(records):
        raise UsageError("a stream's data must be a one-dimensional NumPy array that is not empty")
    parse_fields(records.dtype)
    words = np.ascontiguousarray(records).view(np.uint32).reshape(len(records), -1)
    return np.pad(words, ((0, -len(records) % multiple), (0, 0)))


def from_words(words: Words, record: np.dtype[Any]) -> NDArray[Any]:
    """Return ``words`` reinterpreted as a one-dimensional array of ``record``."""
    return np.ascontiguousarray(words).reshape(-1).view(record)
