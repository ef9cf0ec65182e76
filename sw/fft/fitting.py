"""Checks that a program fits a chip, with messages that say what to change if it does not."""

import math
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Protocol

from godsont.errors import KernelError, UsageError
from godsont.hdl.config import KIB, MIB, ChipConfig
from godsont.hdl.config.dram import MAX_DRAM_BYTES
from godsont.integers import floor_log2
from godsont.sw.lang import Kernel

_ALIGNMENT_SLACK = 32 * KIB


class CoreFootprint(Protocol):
    """What a program needs of each core."""

    @property
    def spm_bytes(self) -> int:
        """The SPM bytes that the program needs on each core."""

    @property
    def kernels(self) -> Collection[Kernel]:
        """The kernels that must fit in each core's instruction memory."""


@lru_cache(maxsize=1024)
def _try_compile(kernel: Kernel, config: ChipConfig) -> int | str:
    """Return the length of ``kernel`` in bundles, or the reason why it does not compile."""
    try:
        return len(kernel.compile(config).words)
    except KernelError as error:
        return str(error)


def measure_code_size(kernels: Iterable[Kernel], config: ChipConfig) -> float:
    """Return the bundles of ``kernels``; infinite if one of them does not compile."""
    sizes = (_try_compile(kernel, config) for kernel in kernels)
    return sum(math.inf if isinstance(size, str) else size for size in sizes)


def check_imem_capacity(
    kernels: Collection[Kernel], config: ChipConfig, capacity: int | None = None
) -> str | None:
    """Return why ``kernels`` exceed ``capacity`` bundles, by default all, or None if they fit."""
    capacity = config.imem_bundles if capacity is None else capacity
    for kernel in kernels:
        if isinstance(error := _try_compile(kernel, config), str):
            return error
    if (total := measure_code_size(kernels, config)) <= capacity:
        return None
    return (
        f"its kernels take {total} bundles, {total - capacity} more than the {capacity} that are "
        "available; raise imem_bundles"
    )


def make_spm_error(job: str, needed_bytes: int | None, spm_bytes: int) -> UsageError:
    """Return the error for a ``job`` that needs more than ``spm_bytes`` of SPM."""
    needed = f"{needed_bytes} bytes of" if needed_bytes else "more"
    hint = "raise spm_bytes or use a smaller size"
    if not spm_bytes:
        hint = "use a chip with a scratchpad, such as paper-16"
    return UsageError(f"{job} needs {needed} SPM, but a core has {spm_bytes}; {hint}")


def validate_core_footprint(config: ChipConfig, program: CoreFootprint, job: str) -> None:
    """Raise ``UsageError``, naming ``job``, unless a core can hold ``program``."""
    if program.spm_bytes > config.spm_bytes:
        raise make_spm_error(job, program.spm_bytes, config.spm_bytes)
    if error := check_imem_capacity(program.kernels, config):
        raise UsageError(f"{job} does not fit the core: {error}")


def fits_memory(config: ChipConfig, nbytes: int) -> bool:
    """Return whether global memory can hold a few aligned buffers of ``nbytes`` in all."""
    return nbytes + _ALIGNMENT_SLACK <= config.memory_bytes


def validate_memory(config: ChipConfig, nbytes: int, job: str, hint: str) -> None:
    """Raise ``UsageError``, naming ``job`` and ``hint``, unless global memory holds ``nbytes``."""
    if fits_memory(config, nbytes):
        return
    if (sufficient := 2 << floor_log2(nbytes + _ALIGNMENT_SLACK - 1)) <= MAX_DRAM_BYTES:
        hint += f", or set dram_bytes={sufficient}"
    raise UsageError(
        f"{job} needs {nbytes / MIB:,.1f} MiB of global memory, but the chip has "
        f"{config.memory_bytes // MIB}; {hint}"
    )
