"""Stream programs: loads, kernels and stores, as the accesses that the host makes."""

from typing import Any, NamedTuple

import numpy as np
from amaranth.lib import data
from numpy.typing import DTypeLike, NDArray

from godsont.errors import KernelError, UsageError
from godsont.hdl.config.dram_timing import BURST_BYTES
from godsont.hdl.dram.ports import BURST_WORDS
from godsont.hdl.stream.commands import (
    COMMAND_WORDS,
    ENGINES,
    MAX_COMMANDS,
    Action,
    Command,
    HostRegister,
    get_other_engines,
)
from godsont.hdl.stream.config import CLUSTERS, StreamConfig
from godsont.integers import ceil_div
from godsont.sw.lang.operations import Words
from godsont.sw.stream.kernel import StreamKernel
from godsont.sw.stream.microcode import Microcode, compile_kernel
from godsont.sw.stream.partition import Organisation
from godsont.sw.stream.records import compute_part_widths, parse_fields, to_words
from godsont.sw.stream.storage import Region, SrfAllocator, Stream

_ENGINES_BY_ACTION = {action: engine for engine, actions in ENGINES.items() for action in actions}
_COMMAND = data.Layout.cast(Command)
DATA, MICROCODE = "data", "microcode"
"""The labels of transfers. Other steps have their kernel's name."""


class Step(NamedTuple):
    """A command with its label, and the words that the host sends or receives with it."""

    action: Action
    label: str
    command: Words
    words: int
    sent: Words | None = None
    received: tuple[Region, slice, slice] | None = None
    """The region, with the rows and columns of its ``words``."""

    def build_host_accesses(self) -> Words:
        """Return a row of address, data and write flag for each of the host's bus accesses."""
        link_words = self.words if self.action in ENGINES["host"] else 0
        accesses = np.zeros((COMMAND_WORDS + link_words, 3), np.uint32)
        command, transfer = accesses[:COMMAND_WORDS], accesses[COMMAND_WORDS:]
        command[:, 0], command[:, 1], command[:, 2] = HostRegister.COMMAND, self.command, 1
        transfer[:, 0] = HostRegister.DATA
        if self.sent is not None:
            transfer[:, 1], transfer[:, 2] = self.sent.reshape(-1), 1
        return accesses


class StreamProgram:
    """A sequence of loads, kernel runs and stores for the processor ``config``.

    They take effect in the order added. Those that share no rows of the SRF may overlap.
    """

    def __init__(self, config: StreamConfig | None = None) -> None:
        self.config = config or StreamConfig()
        self.srf = SrfAllocator(self.config.srf_rows)
        self.steps: list[Step] = []
        self.regions: list[Region] = []
        self.microcodes: dict[Microcode, None] = {}
        self._resident: dict[Microcode, int] = {}
        self._command_counts = dict.fromkeys(ENGINES, 0)
        self._received: set[Region] = set()
        self._allocated: dict[object, range] = {}
        self._next_dram_block = 0

    def region(
        self, records: NDArray[Any], *, split: int = 1, on_host: bool = False, pad: int = CLUSTERS
    ) -> Region:
        """Allocate storage outside the chip, which holds a copy of ``records`` from cycle 0.

        Args:
            records: A one-dimensional array.
            split: The number of parts of each record, as in the streams that it is used with.
            on_host: Whether it lies on the host rather than in DRAM.
            pad: The length is padded with zero records to a multiple of this.

        Returns:
            The region, for :meth:`load`, :meth:`store` and as a key of the run's report.

        Raises:
            UsageError: The dtype or ``split`` is not supported, or DRAM is full.
        """
        words = to_words(records, pad)
        sizes = [
            ceil_div(len(words) * w, BURST_WORDS) for w in compute_part_widths(records.dtype, split)
        ]
        blocks = None
        if not on_host:
            *starts, end = np.cumsum([self._next_dram_block, *sizes]).tolist()
            if end * BURST_BYTES > self.config.dram_bytes:
                raise UsageError(
                    f"the regions need {end * BURST_BYTES:,} bytes, and DRAM has "
                    f"{self.config.dram_bytes:,}; raise dram_bytes"
                )
            blocks, self._next_dram_block = tuple(starts), end
        self.regions.append(Region(records.dtype, len(records), split, words, blocks))
        return self.regions[-1]

    def stream(self, dtype: DTypeLike, length: int, *, split: int = 1) -> Stream:
        """Allocate a stream in the SRF.

        Args:
            dtype: The type of a record.
            length: The number of records.
            split: The number of stream buffers over which a record's words are interleaved.

        Returns:
            The stream, whose contents are undefined until a load or a kernel fills it.

        Raises:
            UsageError: An argument is not supported, or the SRF is full.
        """
        parse_fields(dtype)
        if length < 1:
            raise UsageError(f"a stream needs at least one record, not {length}")
        record, groups = np.dtype(dtype), ceil_div(length, CLUSTERS)
        *offsets, rows = (groups * np.cumsum([0, *compute_part_widths(record, split)])).tolist()
        hint = "free() a stream, or let map_kernel() work in strips"
        start = self.srf.allocate(rows, f"a stream of {length:,} records", hint)
        stream = Stream(record, length, tuple(start + offset for offset in offsets))
        self._allocated[stream.allocation] = range(start, start + rows)
        return stream

    def free(self, *streams: Stream) -> None:
        """Release the SRF rows of ``streams``, including those of all their segments."""
        for stream in streams:
            self._check_allocated(stream)
            self.srf.free(self._allocated.pop(stream.allocation))

    def load(self, stream: Stream, region: Region, first: int = 0) -> None:
        """Fill ``stream`` with the records of ``region`` from index ``first`` on.

        Raises:
            UsageError: Their dtypes or splits differ, or the range is misaligned or out of bounds.
        """
        if region in self._received:
            raise UsageError("a region stored to the host cannot be loaded again; store to DRAM")
        self._transfer_stream(Action.LOAD if region.blocks else Action.SEND, stream, region, first)

    def store(self, stream: Stream, region: Region, first: int = 0) -> None:
        """Copy ``stream`` to the records of ``region`` from index ``first`` on.

        Raises:
            UsageError: As for :meth:`load`, or nothing has filled ``stream``.
        """
        self._transfer_stream(
            Action.STORE if region.blocks else Action.RECEIVE, stream, region, first
        )
        if not region.blocks:
            self._received.add(region)

    def run(
        self, kernel: StreamKernel, *arguments: Any, truncation: int = 1, pipeline: bool = True
    ) -> None:
        """Run ``kernel``, in the organisation that the splits of its streams imply.

        Args:
            kernel: The kernel to run.
            arguments: A stream or a number for each parameter.
            truncation: The number of equal segments that every stream is cut into.
            pipeline: Whether the iterations of a loop may overlap.

        Raises:
            UsageError: An argument does not match, an output overlaps another argument, or the
                kernel does not compile.
        """
        streams = [stream for _, stream in kernel.match_streams(arguments)]
        if not all(isinstance(stream, Stream) for stream in streams):
            raise KernelError(f"kernel {kernel.name} runs on streams in the SRF; load() them first")
        self._check_allocated(*streams)
        organisation = Organisation(tuple(len(s.starts) for s in streams), truncation, pipeline)
        code = compile_kernel(kernel, organisation, self.config)
        sizes = {stream.groups for stream in streams}
        if truncation > 1 and (len(sizes) > 1 or sizes.pop() % truncation):
            raise UsageError(
                f"with `truncation={truncation}`, all streams need one length, a multiple of "
                f"{truncation * CLUSTERS}"
            )
        words = kernel.encode_arguments(arguments, truncation)
        buffers = []
        for index, segment, part in organisation.iter_buffers():
            rows = streams[index].rows[part]
            size = len(rows) // truncation
            buffers.append((rows[segment * size :][:size], kernel.streams[index].is_output))
        reads = [rows for rows, is_output in buffers if not is_output]
        writes = [rows for rows, is_output in buffers if is_output]
        for index, rows in enumerate(writes):
            others = [*reads, *writes[:index]]
            if any(rows.start < other.stop and other.start < rows.stop for other in others):
                raise UsageError(f"an output of kernel {kernel.name} overlaps another argument")

        entry, label = self.load_microcode(code), kernel.name
        for register, word in zip(code.assembly.parameters, words, strict=True):
            if register is not None:
                self._issue(Action.SET, label, index=register, value=word)
        # A buffer fetches as it opens, so the first to open carries the kernel's dependences.
        run_index = self._command_counts["kernel"] + len(buffers) + 1
        dependences = self.srf.record_command("kernel", run_index, reads, writes)
        for index, (rows, output) in enumerate(buffers):
            fields = {"index": index, "row": rows.start, "count": len(rows), "value": int(output)}
            self._issue(Action.OPEN, label, dependences, **fields)
        self._issue(Action.RUN, label, value=entry)

    def load_microcode(self, code: Microcode) -> int:
        """Load ``code`` through the SRF unless it is resident, and return its entry bundle."""
        if code not in self._resident:
            entry = sum(len(other.words) for other in self._resident)
            if entry + len(code.words) > self.config.microcode_bundles:
                entry, self._resident = 0, {}
            name, size = code.assembly.name, ceil_div(code.words.size, CLUSTERS)
            start = self.srf.allocate(size, f"the microcode of {name}", "raise srf_bytes")
            rows, count = range(start, start + size), code.words.size
            self._issue_transfer(
                Action.SEND, MICROCODE, rows, sent=code.words, index=1, count=count
            )
            self._issue_transfer(Action.MICROCODE, name, rows, value=entry, index=1, count=count)
            self.srf.free(rows)
            self._resident[code], self.microcodes[code] = entry, None
        return self._resident[code]

    def _check_allocated(self, *streams: Stream) -> None:
        """Raise an error unless this program has allocated ``streams`` and not freed them."""
        if any(stream.allocation not in self._allocated for stream in streams):
            raise UsageError("a stream is used after free(), or in another program")

    def _transfer_stream(self, action: Action, stream: Stream, region: Region, first: int) -> None:
        """Validate a load or store, and issue a command for each part of ``stream``."""
        self._check_allocated(stream)
        if region not in self.regions:
            raise UsageError("the region belongs to another program")
        if (stream.dtype, len(stream.starts)) != (region.dtype, region.split):
            raise UsageError("a stream and its region need the same dtype and the same split")
        records = slice(first, first + stream.groups * CLUSTERS)
        if first < 0 or records.stop > len(region.words):
            raise UsageError(
                f"records {first:,} to {first + len(stream):,} lie outside a region of "
                f"{len(region):,}"
            )
        if len(stream) % CLUSTERS and first + len(stream) < len(region):
            raise UsageError(f"transfers move whole groups of {CLUSTERS}, except a region's last")
        if region.blocks and first % BURST_WORDS:
            raise UsageError(f"a transfer in DRAM starts at a multiple of {BURST_WORDS} records")
        for part, (rows, width) in enumerate(zip(stream.rows, stream.widths, strict=True)):
            columns = slice(part, None, region.split)
            self._issue_transfer(
                action,
                DATA,
                rows,
                sent=region.words[records, columns] if action is Action.SEND else None,
                received=(region, records, columns) if action is Action.RECEIVE else None,
                index=width,
                count=len(rows) * CLUSTERS,
                value=region.blocks[part] + first * width // BURST_WORDS if region.blocks else 0,
            )

    def _issue_transfer(
        self,
        action: Action,
        label: str,
        rows: range,
        sent: Words | None = None,
        received: tuple[Region, slice, slice] | None = None,
        **fields: int,
    ) -> None:
        """Issue a command that moves data into or out of ``rows`` of the SRF."""
        engine = _ENGINES_BY_ACTION[action]
        reads, writes = [rows], list[range]()
        if action in (Action.SEND, Action.LOAD):
            reads, writes = writes, reads
        dependences = self.srf.record_command(
            engine, self._command_counts[engine] + 1, reads, writes
        )
        self._issue(action, label, dependences, row=rows.start, **fields)
        self.steps[-1] = self.steps[-1]._replace(
            words=fields["count"], sent=sent, received=received
        )

    def _issue(
        self, action: Action, label: str, dependences: dict[str, int] | None = None, **fields: int
    ) -> None:
        """Append a command that waits for the other engines' commands in ``dependences``."""
        engine = _ENGINES_BY_ACTION[action]
        self._command_counts[engine] += 1
        if self._command_counts[engine] > MAX_COMMANDS:
            raise UsageError(f"a program may have {MAX_COMMANDS:,} {engine} commands; split it")
        after = [dependences[other] if dependences else 0 for other in get_other_engines(engine)]
        values: Any = {"action": action, "after": after, **fields}
        bits = _COMMAND.const(values).as_bits()
        command = np.frombuffer(bits.to_bytes(4 * COMMAND_WORDS, "little"), "<u4")
        self.steps.append(Step(action, label, command, 0))
