"""One operation's reads or writes of memory, and their description in error messages."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from godsont.sim.checks.address_space import AddressSpace, list_words
from godsont.sim.checks.flag_reads import ReadUsage, classify_read
from godsont.sim.checks.footprint import Footprint, Region
from godsont.sim.runtime.flow_trace import Integers, describe_memory_instruction
from godsont.sw.driver.call_site import format_call_site
from godsont.sw.driver.operations import BusRead, BusWrite, KernelCall, Operation, TransferStart

type Clock = NDArray[np.int64]
"""A vector clock: the latest epoch of each agent that is known to have completed. Immutable."""


@dataclass(slots=True, eq=False)
class Access:
    """The reads, or the writes, of an ``operation`` that ``core`` started at ``cycle``.

    It happens before whatever has a clock with ``clock[agent] >= epoch``.
    """

    core: int
    cycle: int
    operation: Operation
    is_write: bool
    agent: int
    epoch: int
    clock: Clock
    """The core's clock when the operation started."""
    locks: tuple[int, ...]
    """The locks that the core held."""
    region: Region | None = None
    """For a kernel, the words that it accessed."""
    is_sole_read: bool = False
    """This is the core's only ``core.read`` of the word."""
    unordered_source: Access | None = None
    """For a ``core.read``: the write that it returned, if nothing had ordered the two."""

    @property
    def usage(self) -> ReadUsage:
        """What the program does with the value that this access read."""
        operation = self.operation
        if not isinstance(operation, BusRead) or operation.site is None:
            return ReadUsage.UNKNOWN
        return classify_read(operation.site, operation.is_in_entry_function)

    @property
    def is_bus_access(self) -> bool:
        """Whether this is a ``core.read`` or a ``core.write``."""
        return isinstance(self.operation, BusRead | BusWrite)

    @property
    def actor(self) -> str:
        """The name of what made the access."""
        match self.operation:
            case TransferStart(transfer=transfer):
                return "the put" if transfer.put else "the get"
            case KernelCall(kernel=kernel):
                return f"kernel {kernel.kernel.name}" if kernel else "a kernel"
        return "the program"

    @property
    def verb(self) -> str:
        """The direction of the access, in the past tense."""
        return "wrote" if self.is_write else "read"


@dataclass(slots=True)
class KernelTrace:
    """The flow records behind a kernel's current accesses, with the issue cycle of each."""

    footprint: Footprint
    cycles: Integers

    def find_exposed_reads(self, space: AddressSpace, access: Access, words: Integers) -> Integers:
        """Return those ``words`` that the kernel loaded before it stored to them."""
        assert access.region
        offset = get_region_offset(space, access)
        return self.footprint.find_exposed_reads(access.region, words - offset) + offset


def get_region_offset(space: AddressSpace, access: Access) -> int:
    """Return the index of the word from which the region of ``access`` counts."""
    if access.region and access.region.is_local:
        return access.core * space.spm_word_count
    return 0


def describe_access(
    space: AddressSpace, access: Access, word: int, trace: KernelTrace | None = None
) -> str:
    """Return the core, cycle, actor, address and source line of ``access`` to ``word``.

    A kernel's cycle is that of the instruction with its ``trace``, and otherwise that of the call.
    """
    cycle, site, region = access.cycle, access.operation.site, access.region
    location = f" at {format_call_site(site)}" if site else ""
    if region:
        region_word = word - get_region_offset(space, access)
        bundle = int(region.bundles[list_words(region.words).searchsorted(region_word)])
        if trace:
            cycle = int(trace.cycles[trace.footprint.find_record(region, region_word, bundle)])
        instruction = f"bundle {bundle}"
        if region.kernel:
            instruction = describe_memory_instruction(region.kernel, bundle)
        location = f" with {instruction}, in the call{location}"
    address = space.get_address(word)
    return f"core {access.core}, cycle {cycle}: {access.actor} {access.verb} {address:#x}{location}"
