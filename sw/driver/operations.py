"""The operations of a program, as the driver reports them to the checks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from godsont.sw.driver.buffers import Buffer
from godsont.sw.driver.call_site import CallSite
from godsont.sw.driver.transfer import Transfer

if TYPE_CHECKING:
    from godsont.sw.lang import CompiledKernel


@dataclass(slots=True)
class Operation:
    """An operation that bus access number ``index`` performs, for the call at ``site``."""

    index: int
    site: CallSite | None


@dataclass(slots=True)
class BusWrite(Operation):
    """A write of ``value`` to memory or to a synchronization register."""

    address: int
    value: int


@dataclass(slots=True)
class BusRead(Operation):
    """A read or poll whose last word satisfied ``word & mask == value``.

    The ``value`` of a read is None until its response has arrived.
    """

    address: int
    mask: int
    value: int | None
    is_poll: bool
    is_in_entry_function: bool = False
    """Whether ``site`` is in the program's own function, and not in one that it calls."""


@dataclass(slots=True)
class TransferStart(Operation):
    """The start of a get or put."""

    transfer: Transfer


@dataclass(slots=True)
class KernelCall(Operation):
    """A run of the code at bundle ``entry``. ``kernel`` is None for a write to ``KERNEL_RUN``."""

    kernel: CompiledKernel | None
    entry: int
    arguments: tuple[Any, ...]


@dataclass(slots=True)
class AllocationChange(Operation):
    """A change of the scratchpad's live ``buffers``, before access ``index`` starts."""

    buffers: tuple[Buffer, ...]
