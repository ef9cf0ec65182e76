"""Detect a truncated FST file. The simulators' writers ignore write errors."""

import struct
from pathlib import Path

_BLOCK_HEADER = struct.Struct(">BQ")  # The type, and the length without the type byte.
_HIERARCHY_TYPES = (4, 6, 7)  # Compressed with gzip, LZ4 and LZ4 twice.
_GZIP_WRAPPER_TYPE = 254


def is_complete_fst(path: Path) -> bool:
    """Return whether ``path`` consists of whole blocks and has the hierarchy, written on close."""
    if not path.is_file():
        return False
    size, offset, has_hierarchy = path.stat().st_size, 0, False
    with path.open("rb") as file:
        while offset + _BLOCK_HEADER.size <= size:
            file.seek(offset)
            block_type, length = _BLOCK_HEADER.unpack(file.read(_BLOCK_HEADER.size))
            if length < _BLOCK_HEADER.size - 1:  # A length is filled in after its block is written.
                return False
            if block_type in (*_HIERARCHY_TYPES, _GZIP_WRAPPER_TYPE):
                has_hierarchy = True
            offset += 1 + length
    return has_hierarchy and offset == size
