"""The host's commands to the stream controller, and the controller's to the clusters."""

from enum import IntEnum

from amaranth.lib import data, enum
from amaranth.utils import exact_log2

from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.stream.config import CLUSTERS, MAX_SRF_BYTES

ROW_BITS = exact_log2(MAX_SRF_BYTES // (WORD_BYTES * CLUSTERS))
COMMAND_WORDS = 4
MAX_COMMANDS = (1 << 16) - 1
"""The limit for each engine between two resets."""
MAX_RECORD_WORDS = 255


class HostRegister(IntEnum):
    """The addresses on the host link."""

    COMMAND = 0
    """Write the words of a command, the lowest first."""
    DATA = 4
    """Write the words of a ``SEND``, or read those of a ``RECEIVE``."""
    STATUS = 8
    """A read waits for all commands. It gives a bit for each stream buffer that a kernel has taken
    past its end, or has not filled."""


class Action(enum.Enum, shape=3):
    """A stream command's opcode.

    A transfer moves ``count`` words, in records of ``index`` words, at ``row`` of the SRF.
    """

    SEND = 0
    RECEIVE = 1
    LOAD = 2  # From the 64-byte block `value` of DRAM on.
    STORE = 3
    MICROCODE = 4  # To bundle `value` on.
    OPEN = 5  # Point stream buffer `index` at `count` rows from `row` on; `value` is 1 to write.
    SET = 6  # Put `value` in register `index` of every cluster.
    RUN = 7  # From bundle `value` to a halt.


ENGINES = {
    "host": (Action.SEND, Action.RECEIVE),
    "memory": (Action.LOAD, Action.STORE),
    "kernel": (Action.MICROCODE, Action.OPEN, Action.SET, Action.RUN),
}
"""Each engine runs its commands in order, concurrently with the others. Each has an SRF port."""


def get_other_engines(engine: str) -> list[str]:
    """Return the names of the engines other than ``engine``, in the order of ``Command.after``."""
    return [name for name in ENGINES if name != engine]


class Command(data.Struct):
    """A stream command, which the host writes as ``COMMAND_WORDS`` words."""

    action: Action
    _pad: 32 - 3 - 8 - ROW_BITS
    row: ROW_BITS
    index: 8
    count: 32
    value: 32
    after: data.ArrayLayout(16, len(ENGINES) - 1)
    """How many commands each of ``get_other_engines`` must have finished first."""


class Finished(data.Struct):
    """The completion record of a command, for monitors."""

    cycles: 32
    action: Action


class Setup(data.Struct):
    """An ``OPEN``, whose ``value`` is the row, or a ``SET``, on its way to the clusters."""

    value: 32
    index: 8
    opens: 1


class SrfAccess(data.Struct):
    """One word in one cluster's bank. A read's word comes back in the next cycle."""

    data: 32
    row: ROW_BITS
    cluster: exact_log2(CLUSTERS)
    write: 1
