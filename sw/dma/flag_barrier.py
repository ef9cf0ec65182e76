"""A barrier for a group of cores that leaves the chip's one hardware barrier to the others."""

from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.config import L2_BLOCK_BYTES
from godsont.sw.driver.core import Core

_WORD_MASK = (1 << 32) - 1


class FlagBarrier:
    """One core's side of a dissemination barrier on flag words in global memory.

    In round r a core signals the one 2^r places after it, and waits for the one 2^r places before
    it. A flag holds the number of the barrier. Successive barriers alternate between two sets of
    flags, because a core can be one barrier ahead of another, but never two.

    Args:
        core: The core that waits.
        cores: The ids of all cores of the group.
        flags: The address of ``BYTES_PER_CORE`` bytes for each of ``cores``.
        epoch: The number before that of the first barrier. It must be the same on all ``cores``,
            and no flag may hold a number that is yet to be used.
    """

    BYTES_PER_CORE = L2_BLOCK_BYTES

    def __init__(self, core: Core, cores: range, flags: int, epoch: int) -> None:
        self._core, self._cores, self._flags, self._epoch = core, cores, flags, epoch

    async def wait(self) -> None:
        """Return once all cores have called this. Like ``core.barrier``, it flushes the D-cache."""
        core, count, index = self._core, len(self._cores), self._cores.index(self._core.id)
        self._epoch = (self._epoch + 1) & _WORD_MASK
        await core.flush()
        distance, flag = 1, self._flags + WORD_BYTES * (self._epoch % 2)
        while distance < count:
            await core.write(flag + self.BYTES_PER_CORE * ((index + distance) % count), self._epoch)
            await core.poll(flag + self.BYTES_PER_CORE * index, _WORD_MASK, self._epoch)
            distance, flag = 2 * distance, flag + 2 * WORD_BYTES
