"""The rounds in which pairs of cores exchange all their points.

Together they are a DFT across the cores, of each position in a core's share. Core ``p`` ends with
frequency ``reverse_bits(p)`` of it.
"""

from dataclasses import dataclass

import numpy as np

from godsont.hdl.address_map import PACKET_BYTES, WORD_BYTES
from godsont.integers import align_up, floor_log2
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.driver.core import Core
from godsont.sw.fft.codelets.local import compute_roots
from godsont.sw.lang import Array, Complex, Int, fma, kernel, loop, make_complex

EXCHANGE, BUTTERFLIES = "exchange", "half butterflies"
_READY, _READ = range(
    2
)  # A round's flags: the partner's points are ready; it has read this core's.


@kernel(name="half_butterflies")
def compute_half_butterflies(
    out: Array[Complex], low: Array[Complex], high: Array[Complex], root: Complex, pairs: Int
) -> None:
    """Set ``out = low + root * high`` for twice ``pairs`` points. ``out`` may be an input."""
    for pair in loop(pairs, independent=True):
        points = [(index, low[index], high[index]) for index in (2 * pair, 2 * pair + 1)]
        for index, a, b in points:
            out[index] = make_complex(
                fma(root.real, b.real, fma(-root.imag, b.imag, a.real)),
                fma(root.real, b.imag, fma(root.imag, b.real, a.imag)),
            )


@dataclass(frozen=True)
class Rounds:
    """An SPM starts with the flags and two buffers, which alternately hold the core's ``points``.

    Only partners wait for each other: a barrier would queue all cores on the sync unit's links.
    """

    cores: int
    points: int
    inverse: bool

    @property
    def count(self) -> int:
        """The number of exchange rounds: log2 of ``cores``."""
        return floor_log2(self.cores)

    def reverse_bits(self, core: int) -> int:
        """Return the index ``core`` with its ``count`` bits reversed."""
        return int(f"{core:0{self.count}b}"[::-1], 2)

    def get_buffer_offset(self, rounds_done: int) -> int:
        """Return the SPM offset of the points after ``rounds_done``. They end in buffer 0."""
        side = (self.count - rounds_done) % 2
        return (
            align_up(_get_flag_offset(self.count, 0), PACKET_BYTES)
            + side * POINT_BYTES * self.points
        )

    async def clear_flags(self, core: Core) -> None:
        """Zero the flags, which keep their values from run to run. A barrier must follow."""
        for offset in range(0, _get_flag_offset(self.count, 0), WORD_BYTES):
            await core.write(core.spm_base + offset, 0)

    async def run(self, core: Core) -> None:
        """Execute all rounds. On return, no other core will read this core's buffers again."""
        for round_index in range(self.count):
            bit = self.count - 1 - round_index
            partner = core.spm_of(core.id ^ 1 << bit)
            local_buffer, remote_copy = (
                core.spm_base + self.get_buffer_offset(n) for n in (round_index, round_index + 1)
            )
            with core.region(EXCHANGE):
                await core.write(partner + _get_flag_offset(round_index, _READY), 1)
                await core.poll(core.spm_base + _get_flag_offset(round_index, _READY), 1, 1)
                source = partner + self.get_buffer_offset(round_index)
                await core.copy(dst=remote_copy, src=source, nbytes=POINT_BYTES * self.points)
                await core.write(partner + _get_flag_offset(round_index, _READ), 1)
            with core.region(BUTTERFLIES):
                root = compute_roots(
                    self.cores, np.array(self.reverse_bits(core.id) << bit), self.inverse
                )
                halves = (
                    (remote_copy, local_buffer)
                    if core.id >> bit & 1
                    else (local_buffer, remote_copy)
                )
                await core.call(
                    compute_half_butterflies, remote_copy, *halves, complex(root), self.points // 2
                )
            with core.region(EXCHANGE):
                await core.poll(core.spm_base + _get_flag_offset(round_index, _READ), 1, 1)


def _get_flag_offset(round_index: int, flag: int) -> int:
    """Return the SPM offset of ``flag``, _READY or _READ, of a round."""
    return WORD_BYTES * (2 * round_index + flag)
