"""The C interfaces of the scheduler and the models."""

import ctypes
import errno
import mmap
import sys
from contextlib import suppress
from ctypes import c_bool, c_char_p, c_double, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.integers import align_up
from godsont.sim.build.layout import CACHE_LINE_BYTES, SLOT_BYTES

LIBRARY = "library.so"
MAX_OUTPUT_STROBES = 512
DRIVER_GROUP_BYTES = 2048
_HUGE_PAGE_BYTES = 2 << 20
_ARENA_BLOCK_BYTES = 16 << 20

_P, _U32 = c_void_p, c_uint32
_FUNCTIONS: dict[str, tuple[Any, ...]] = {  # The result, then the arguments.
    "engine_create": (_P, _U32, _U32),
    "engine_destroy": (None, _P),
    "engine_add_group": (_U32, _P, _U32, _P, _P, _P, _U32, _U32, c_bool),
    "engine_connect": (None, _P, _P, _U32),
    "engine_add_log": (_P, _P, _U32, _U32, _P, _U32),
    "engine_add_driver": (_P, _P, _U32, c_uint64, _P),
    "engine_collect_stopped_drivers": (_U32, _P, _P),
    "engine_reset": (None, _P),
    "engine_wake": (None, _P, _U32),
    "engine_count_clocks": (c_uint64, _P),
    "engine_run": (_U32, _P, c_uint64, c_double),
    "driver_submit": (None, _P, _P, _P, _U32),
    "model_step": (_U32, _P, _U32, _U32, _P),
    "model_settle": (None, _P, _P),
    "model_inspect": (None, _P, _U32, _U32, _U32, _P),
    "model_create": (None, _P, _P, c_char_p, _P),
    "model_destroy": (None, _P, _P),
    "model_trace": (None, _P, _P),
    "model_evaluate": (None, _P, _U32),
    "context_create": (_P,),
    "context_set_thread_count": (None, _P, _U32),
    "context_destroy": (None, _P),
    "context_find_variable": (_P, _P, c_char_p, c_char_p, _P),
    "context_find_scopes": (c_char_p, _P, c_char_p),
    "trace_create": (_P, _P),
    "trace_open": (None, _P, c_char_p),
    "trace_dump": (None, _P, c_uint64),
    "trace_close": (None, _P),
}


class Driver(ctypes.Structure):
    """The start of the scheduler's ``Driver``."""

    _fields_ = (
        ("reply_slots", c_uint8 * (2 * SLOT_BYTES)),
        ("request", c_uint8 * SLOT_BYTES),
        *((name, c_uint64) for name in ("reply", "fault_mask", "queue", "completion_cycles")),
        *((name, _U32) for name in ("queue_length", "completed_count", "instance", "index")),
        ("reply_strobe", _P),
    )


class Log(ctypes.Structure):
    """The start of the scheduler's ``Log``."""

    _fields_ = (("data", _P), ("size", c_uint64))


@cache
def load_library(directory: Path) -> Any:
    """Load the library of a cache entry, and declare the functions that it has."""
    library = ctypes.CDLL(str(directory / LIBRARY))
    for name, (result, *arguments) in _FUNCTIONS.items():
        if function := getattr(library, name, None):
            function.restype, function.argtypes = result, arguments
    return library


class Arena:
    """Allocates zeros from huge pages, as the models touch more small ones than a TLB holds."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)
        self._blocks: list[NDArray[np.uint8]] = []  # Allocations last as long as the arena.

    def allocate(self, byte_count: int) -> NDArray[np.uint8]:
        """Return ``byte_count`` zeros, aligned to a cache line."""
        if byte_count > len(self._free):
            block = allocate_zeroed(byte_count + _ARENA_BLOCK_BYTES, use_huge_pages=True)
            self._blocks.append(block)
            self._free = block[-block.ctypes.data % _HUGE_PAGE_BYTES :]
        allocation = self._free[:byte_count]
        self._free = self._free[align_up(byte_count, CACHE_LINE_BYTES) :]
        return allocation


def allocate_zeroed(byte_count: int, *, use_huge_pages: bool = False) -> NDArray[np.uint8]:
    """Return page-aligned zeros, which take no host memory until they are written."""
    try:
        pages = mmap.mmap(-1, max(byte_count, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError(f"cannot map {byte_count:,} bytes for the simulated RAMs") from None
        raise
    if sys.platform == "linux":
        with suppress(OSError):  # The kernel may lack transparent huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE if use_huge_pages else mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8, byte_count)


def view_bytes(address: int, size: int) -> NDArray[np.uint8]:
    """Return the ``size`` bytes at ``address``, without a copy."""
    return np.frombuffer((c_uint8 * size).from_address(address), np.uint8)
