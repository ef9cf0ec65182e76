"""The host's bus accesses and the DRAM contents of a stream program, for engine and benches."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from godsont.errors import ChipFaultError
from godsont.hdl.dram.ports import BURST_WORDS
from godsont.hdl.dram_mapping import location_of
from godsont.hdl.stream.commands import HostRegister
from godsont.hdl.stream.config import STREAM_BUFFERS
from godsont.sw.lang.operations import Words
from godsont.sw.stream import Region, StreamProgram

_STATUS_READ = np.array([[HostRegister.STATUS, 0, 0]], np.uint32)


def build_host_accesses(program: StreamProgram) -> Words:
    """Return a row of address, data and write flag for each bus access of ``program``.

    The last access reads the status register, which blocks until the program ends.
    """
    return np.concatenate([*(step.build_host_accesses() for step in program.steps), _STATUS_READ])


def fill_dram(program: StreamProgram, dram: NDArray[np.uint8]) -> None:
    """Write the initial contents of the program's DRAM regions into the byte array ``dram``."""
    for region, columns, word_indices in _iter_dram_parts(program):
        dram.view("<u4")[word_indices] = region.words[:, columns]


def collect_region_words(
    program: StreamProgram, read_words: Words, dram: NDArray[np.uint8]
) -> dict[Region, Words]:
    """Return each region's contents after a run, from the host's ``read_words`` and ``dram``.

    Raises:
        ChipFaultError: The final status word reports a stream overrun or underrun.
    """
    if status := int(read_words[-1]):
        buffers = ", ".join(str(n) for n in range(STREAM_BUFFERS) if status >> n & 1)
        raise ChipFaultError(
            f"a kernel ran past the end of a stream, or did not fill an output (stream buffer "
            f"{buffers}; buffers are numbered from 0, one per stream part and segment)"
        )
    words = {region: region.words.copy() for region in program.regions}
    for step in program.steps:
        if step.received:
            region, records, columns = step.received
            target = words[region][records, columns]
            target[:], read_words = (
                read_words[: step.words].reshape(target.shape),
                read_words[step.words :],
            )
    for region, columns, word_indices in _iter_dram_parts(program):
        words[region][:, columns] = dram.view("<u4")[word_indices]
    return words


def _iter_dram_parts(program: StreamProgram) -> Iterator[tuple[Region, slice, NDArray[np.int64]]]:
    """Yield the region, column slice and DRAM word indices of each part of a DRAM region."""
    for region in program.regions:
        for part, first_block in enumerate(region.blocks or ()):
            columns = slice(part, None, region.split)
            shape = region.words[:, columns].shape
            block, word = np.divmod(np.arange(shape[0] * shape[1]).reshape(shape), BURST_WORDS)
            yield (
                region,
                columns,
                location_of(program.config, first_block + block) * BURST_WORDS + word,
            )
