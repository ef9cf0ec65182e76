"""Stream partition: gives an unchanged kernel more stream buffers, and chooses how many."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from godsont.errors import KernelError, UsageError
from godsont.hdl.stream.config import STREAM_BUFFERS
from godsont.integers import ceil_div
from godsont.sw.lang.analysis import count_uses, iter_nodes
from godsont.sw.lang.ir import Loop, Node, Operation, Program, Value
from godsont.sw.lang.rewrite import Rewriter
from godsont.sw.stream.kernel import StreamAccess, StreamKernel
from godsont.sw.stream.records import compute_part_widths, count_record_words


class Organisation(NamedTuple):
    """How a kernel's streams are mapped to the stream buffers."""

    splits: tuple[int, ...]
    """Record split: the number of parts over which the words of each stream are interleaved."""
    truncation: int = 1
    """Truncation split: the number of equal segments of every stream."""
    pipeline: bool = True
    """Whether the iterations of a loop may overlap."""

    @classmethod
    def from_stream_counts(
        cls, kernel: StreamKernel, inputs: int, outputs: int, truncation: int = 1
    ) -> Organisation:
        """Return the organisation that divides ``inputs`` and ``outputs`` buffers evenly."""
        splits: dict[str, int] = {}
        for is_output, total in ((False, inputs), (True, outputs)):
            streams = [stream for stream in kernel.streams if stream.is_output == is_output]
            step = len(streams) * truncation
            if (step and (total < step or total % step)) or (total and not step):
                raise UsageError(
                    f"kernel {kernel.name} cannot have {total} {'out' if is_output else 'in'}put "
                    f"streams; use a multiple of {step}"
                )
            splits |= {stream.name: total // step for stream in streams}
        organisation = cls(tuple(splits[stream.name] for stream in kernel.streams), truncation)
        organisation.validate(kernel)
        return organisation

    def iter_buffers(self) -> Iterator[tuple[int, int, int]]:
        """Yield the stream, segment and part of each stream buffer in order."""
        for stream, split in enumerate(self.splits):
            yield from product([stream], range(self.truncation), range(split))

    def format_counts(self, kernel: StreamKernel) -> str:
        """Return the numbers of input and output buffers, as in ``6/2``."""
        outputs = [kernel.streams[stream].is_output for stream, _, _ in self.iter_buffers()]
        return f"{outputs.count(False)}/{outputs.count(True)}"

    def describe(self, kernel: StreamKernel) -> str:
        """Return a summary for reports, such as ``4/2, 2 segments, pipelined``."""
        notes = [self.format_counts(kernel)]
        if self.truncation > 1:
            notes.append(f"{self.truncation} segments")
        if len({(s.is_output, n) for s, n in zip(kernel.streams, self.splits, strict=True)}) > 2:
            notes.append("split " + "+".join(map(str, self.splits)))
        if self.pipeline:
            notes.append("pipelined")
        return ", ".join(notes)

    def validate(self, kernel: StreamKernel) -> None:
        """Raise a ``UsageError`` unless ``kernel`` can run in this organisation."""
        if len(self.splits) != len(kernel.streams) or self.truncation < 1:
            raise UsageError(
                f"kernel {kernel.name} needs {len(kernel.streams)} splits and a truncation of 1 "
                f"or more, not {self.splits} and {self.truncation}"
            )
        for stream, split in zip(kernel.streams, self.splits, strict=True):
            compute_part_widths(stream.record, split)
        if (buffer_count := sum(self.splits) * self.truncation) > STREAM_BUFFERS:
            raise UsageError(
                f"this organisation of kernel {kernel.name} has {buffer_count} streams, "
                f"and there are {STREAM_BUFFERS} stream buffers"
            )
        if self.truncation > 1 and (reason := describe_indivisibility(kernel)):
            raise KernelError(f"the streams of kernel {kernel.name} cannot be cut: {reason}")


def _list_accesses(items: Iterable[Node | Loop]) -> list[StreamAccess]:
    """Return the stream reads and writes among ``items``, without those of nested loops."""
    operations = (item.operation for item in items if isinstance(item, Node))
    return [operation for operation in operations if isinstance(operation, StreamAccess)]


def describe_indivisibility(kernel: StreamKernel) -> str:
    """Return why the streams of ``kernel`` cannot be cut into segments or strips, or ``""``.

    They can if each group of eight records is processed independently of the others.
    """
    program = kernel.program
    all_accesses = _list_accesses(iter_nodes(program.scope))
    words = sum(count_record_words(stream.record) for stream in kernel.streams)
    loops = [item for item in program.scope.body if isinstance(item, Loop)]
    main = next((loop for loop in loops if _list_accesses(loop.scope.body) == all_accesses), None)
    if main is None or not len(all_accesses) == len(set(all_accesses)) == words:
        return "one loop must move one record of every stream in each iteration"
    uses = count_uses(program)
    lengths = kernel.group_counts
    if main.trip_count not in lengths or sum(uses[length] for length in lengths) != 1:
        return "its loop must count a stream's `groups`, which nothing else may use"
    if uses[main.index] or any(phi.next is not phi.current for phi in main.phis):
        return "an iteration depends on the loop's index, or on an earlier iteration"
    if any(n.operation.access_bytes and n.operation.writes for n in iter_nodes(program.scope)):
        return "it writes the scratchpad"
    return ""


@cache
def _define_buffer_access(access: StreamAccess, buffer: int) -> Operation:
    """Return the operation that performs ``access`` on the stream buffer ``buffer``."""
    name, space = f"{access.name}{buffer}", ("buffer", buffer)
    return Operation(name, access.results, access.evaluate, space=space, writes=True)


class _Partition(Rewriter):
    """Rewrites stream accesses as accesses to the buffers of an ``Organisation``."""

    def __init__(self, program: Program, organisation: Organisation) -> None:
        super().__init__(program, hoist=False)
        self._organisation, self._segment = organisation, 0
        self._buffers = {key: buffer for buffer, key in enumerate(organisation.iter_buffers())}

    def rewrite_node(self, node: Node) -> tuple[Value, ...]:
        """Emit a stream access on the buffer of its word and of the current segment."""
        access = node.operation
        if not isinstance(access, StreamAccess):
            return super().rewrite_node(node)
        part = access.word % self._organisation.splits[access.stream]
        operation = _define_buffer_access(access, self._buffers[access.stream, self._segment, part])
        return self.builder.emit(operation, *map(self.map_value, node.operands))

    def rewrite_loop(self, loop: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Emit ``loop``, with pipelining off if the organisation disables it."""
        pipeline = loop.options.pipeline and self._organisation.pipeline
        return super().rewrite_loop(
            replace(loop, options=replace(loop.options, pipeline=pipeline)), state
        )

    def rewrite_body(self, new: Loop, old: Loop, state: Sequence[Value]) -> Sequence[Value]:
        """Emit a body that accesses streams once for each segment."""
        if not _list_accesses(old.scope.body):
            return super().rewrite_body(new, old, state)
        for self._segment in range(self._organisation.truncation):  # noqa: B020
            state = super().rewrite_body(new, old, state)
        return state


def partition_streams(program: Program, organisation: Organisation) -> Program:
    """Return ``program`` with its stream accesses bound to the buffers of ``organisation``."""
    return _Partition(program, organisation).run()


def organisations(kernel: StreamKernel) -> list[Organisation]:
    """Return the candidate organisations of ``kernel``, with the fewest buffers first.

    Either all inputs split alike and all outputs alike, or every stream splits to a maximum width.
    Each comes with every possible truncation split, and with and without pipelining.
    """
    widths = [count_record_words(stream.record) for stream in kernel.streams]
    split_counts = range(1, STREAM_BUFFERS + 1)
    splits = {
        tuple(ceil_div(width, max_width) for width in widths)
        for max_width in range(1, 1 + max(widths))
    }
    splits |= {
        tuple(
            min(pair[s.is_output], width) for s, width in zip(kernel.streams, widths, strict=True)
        )
        for pair in product(split_counts, split_counts)
    }
    is_divisible = not describe_indivisibility(kernel)
    candidates = [
        Organisation(split, truncation, pipeline)
        for split, truncation, pipeline in product(splits, split_counts, (False, True))
        if sum(split) * truncation <= STREAM_BUFFERS and (truncation == 1 or is_divisible)
    ]
    return sorted(candidates, key=lambda each: (sum(each.splits) * each.truncation, each))


def choose(
    candidates: Sequence[Organisation], cycles: Callable[[Organisation], int]
) -> Organisation:
    """Return the first of the fastest ``candidates``.

    Args:
        candidates: The organisations to try.
        cycles: Measures one. A ``UsageError`` from it skips the candidate as not fitting.

    Raises:
        UsageError: No candidate fits.
    """
    measured, errors = {}, []
    for candidate in candidates:
        try:
            measured[candidate] = cycles(candidate)
        except UsageError as error:
            errors.append(error)
    if not measured:
        raise errors[0] if errors else UsageError("no organisation fits the stream buffers")
    return min(measured, key=measured.__getitem__)
