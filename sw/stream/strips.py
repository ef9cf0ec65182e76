"""Strip-mining: a kernel over arrays of any length, in double-buffered strips."""

from math import lcm
from typing import Any

import numpy as np

from godsont.errors import KernelError, UsageError
from godsont.hdl.dram.ports import BURST_WORDS
from godsont.hdl.stream.config import CLUSTERS
from godsont.sw.stream.kernel import StreamKernel
from godsont.sw.stream.microcode import compile_kernel
from godsont.sw.stream.partition import Organisation, describe_indivisibility
from godsont.sw.stream.program import StreamProgram
from godsont.sw.stream.records import count_record_words, to_words
from godsont.sw.stream.storage import Region


def map_kernel(
    program: StreamProgram,
    kernel: StreamKernel,
    *arguments: Any,
    organisation: Organisation | None = None,
    on_host: bool = False,
) -> list[Region]:
    """Add ``kernel`` over whole arrays, with its loads and stores, to ``program``.

    Args:
        program: The program to extend.
        kernel: The kernel to run, in strips if the arrays do not fit the SRF.
        arguments: The kernel's arguments without its outputs. Inputs are arrays of one length.
        organisation: By default, one stream buffer per stream.
        on_host: Whether the arrays lie on the host rather than in DRAM.

    Returns:
        The region of each output, which has the inputs' length.

    Raises:
        UsageError: The arguments do not match, or the arrays need strips that the kernel forbids.
    """
    organisation = organisation or Organisation((1,) * len(kernel.streams))
    all_arguments = _insert_outputs(kernel, arguments)
    arrays = [array for _, array in kernel.match_streams(all_arguments)]
    program.load_microcode(compile_kernel(kernel, organisation, program.config))
    multiple = CLUSTERS * organisation.truncation
    regions = [
        program.region(array, split=split, on_host=on_host, pad=multiple)
        for array, split in zip(arrays, organisation.splits, strict=True)
    ]
    length = len(regions[0].words)
    strip_length = _choose_strip_length(program, kernel, length, lcm(multiple, BURST_WORDS))
    offsets = range(0, length, strip_length)
    buffer_sets = [
        [program.stream(region.dtype, strip_length, split=region.split) for region in regions]
        for _ in offsets[:2]
    ]
    strips = [
        [stream[: length - offset] for stream in buffer_sets[index % 2]]
        for index, offset in enumerate(offsets)
    ]

    def transfer_strip(index: int, outputs: bool) -> None:
        """Store the outputs, or load the inputs, of the strip at ``index``."""
        for parameter, stream, region in zip(kernel.streams, strips[index], regions, strict=True):
            if parameter.is_output == outputs:
                (program.store if outputs else program.load)(stream, region, offsets[index])

    transfer_strip(0, outputs=False)
    for index, streams in enumerate(strips):
        for parameter, stream in zip(kernel.streams, streams, strict=True):
            all_arguments[parameter.position] = stream
        program.run(
            kernel,
            *all_arguments,
            truncation=organisation.truncation,
            pipeline=organisation.pipeline,
        )
        # The next load goes before this store, which has to wait for the kernel.
        if index + 1 < len(strips):
            transfer_strip(index + 1, outputs=False)
        transfer_strip(index, outputs=True)
    program.free(*(stream for streams in buffer_sets for stream in streams))
    return [region for s, region in zip(kernel.streams, regions, strict=True) if s.is_output]


def _insert_outputs(kernel: StreamKernel, arguments: tuple[Any, ...]) -> list[Any]:
    """Return ``arguments`` with a zeroed array inserted for each output of ``kernel``."""
    lengths = {
        len(to_words(argument, 1)) for argument in arguments if isinstance(argument, np.ndarray)
    }
    if len(lengths) != 1:
        raise UsageError(f"kernel {kernel.name} needs input arrays of one length")
    all_arguments, length = list(arguments), lengths.pop()
    for stream in kernel.streams:
        if stream.is_output:
            all_arguments.insert(stream.position, np.zeros(length, stream.record))
    return all_arguments


def _choose_strip_length(
    program: StreamProgram, kernel: StreamKernel, length: int, multiple: int
) -> int:
    """Return ``length`` if it fits the SRF, else the largest ``multiple`` that fits twice."""
    words = sum(count_record_words(stream.record) for stream in kernel.streams)
    capacity = program.srf.largest_free_rows // words * CLUSTERS
    if length <= capacity:
        return length
    if reason := describe_indivisibility(kernel):
        raise KernelError(
            f"the SRF holds {capacity:,} of these records, and kernel {kernel.name} cannot work in "
            f"strips: {reason}"
        )
    if capacity < 2 * multiple:
        raise UsageError(f"the SRF cannot hold two strips of {multiple} records; raise srf_bytes")
    return capacity // 2 // multiple * multiple
