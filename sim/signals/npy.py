"""NumPy's .npy format, memory-mapped and never unpickled."""

import math
import warnings
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from godsont.sim.signals.samples import NUMERIC_KINDS, Samples
from godsont.sim.signals.source import Source
from godsont.sim.util.input_errors import FileFormatError

SAVE_HINT = "save a plain array of real or complex numbers with numpy.save"


class ArrayHeader(NamedTuple):
    """The header of a .npy file. Its values are the ``data_size`` bytes from ``data_offset`` on."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    data_offset: int
    data_size: int


def open_npy(path: Path) -> Source:
    """Open an array shaped (samples,), (1, samples) or (samples, channels)."""
    with path.open("rb") as file:
        header = read_array_header(file, path.stat().st_size)
    validate_signal_header(header)
    return create_array_source(map_array(path, header))


def read_array_header(file: IO[bytes], file_size: int) -> ArrayHeader:
    """Return the header at the start of ``file``, which has ``file_size`` bytes."""
    # NumPy warns about old headers that it reads correctly.
    with warnings.catch_warnings(action="ignore"):
        try:
            if npy_format.read_magic(file) == (1, 0):
                shape, is_fortran, dtype = npy_format.read_array_header_1_0(file)
            else:
                shape, is_fortran, dtype = npy_format.read_array_header_2_0(file)
        except (ValueError, TypeError, SyntaxError, TokenError) as error:
            raise FileFormatError(
                f"has no valid .npy header, so it is damaged, pickled or misnamed: {SAVE_HINT}"
            ) from error
    offset = file.tell()
    return ArrayHeader(shape, dtype, "F" if is_fortran else "C", offset, file_size - offset)


def validate_signal_header(header: ArrayHeader) -> None:
    """Raise ``FileFormatError`` unless the array is numeric, 1-D or 2-D, complete and not empty."""
    shape, dtype = header.shape, header.dtype
    if dtype.hasobject:
        raise FileFormatError(f"holds pickled objects, which are unsafe to load: {SAVE_HINT}")
    if dtype.names:
        raise FileFormatError(
            f"holds records with the fields {', '.join(dtype.names)}: {SAVE_HINT}"
        )
    if dtype.kind not in NUMERIC_KINDS:
        raise FileFormatError(f"holds {dtype} values: {SAVE_HINT}")
    if len(shape) not in (1, 2) or min(shape) < 0:
        raise FileFormatError(
            f"has the shape {shape}: save an array shaped (samples,) or (samples, channels)"
        )
    expected_count, actual_count = math.prod(shape), header.data_size // dtype.itemsize
    if actual_count < expected_count:
        raise FileFormatError(
            f"is cut off after {actual_count:,} of its {expected_count:,} values: copy or save it "
            "again"
        )
    if expected_count == 0:
        raise FileFormatError("holds no samples: record or export it again")


def map_array(path: Path, header: ArrayHeader, file_offset: int = 0) -> Samples:
    """Memory-map the array whose .npy bytes start at ``file_offset`` in ``path``."""
    offset = file_offset + header.data_offset
    return np.memmap(path, header.dtype, "r", offset, header.shape, header.order)


def create_array_source(array: Samples) -> Source:
    """Return a source for ``array``, in which a vector or a single row is one channel."""
    return Source.from_array(array.reshape(-1, 1) if array.ndim == 1 or len(array) == 1 else array)
