"""Plan a phase's row writes, which run one lane at a time after its vector code.

Few lanes move a wide value in any one cycle, so a loop over those lanes costs less than vectors of
every word. Enables and addresses are still computed for all lanes at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

from godsont.integers import align_up
from godsont.sim.build.layout import SLOT_BYTES, Allocator
from godsont.sim.codegen.graph import WORD_BYTES, Graph, Node, Op, collect_cone, locate_load
from godsont.sim.codegen.program import Phase, Ram, RowWrite

_MERGED_COPY_BYTES = (16, 32)


class LaneWrite(NamedTuple):
    """``write`` with the ``lane_nodes`` that its loop computes, operands first.

    The vector code computes any other node. ``sources`` are the storage that the loop reads.
    """

    write: RowWrite
    lane_nodes: list[Node]
    sources: frozenset[Ram | int]

    @property
    def copy_source(self) -> tuple[Node, int] | None:
        """The address and displacement of the row that it copies, if that is all that it does."""
        write = self.write
        is_plain = self.lane_nodes and not write.masks and not isinstance(write.target, Ram)
        if is_plain and write.row_bytes in _MERGED_COPY_BYTES:
            return find_copy_source(write.words)
        return None


def plan_row_writes(phase: Phase, graph: Graph, record: Allocator) -> list[LaneWrite]:
    """Return the row writes of ``phase``, ordered so that none reads what an earlier one wrote."""
    writes = [write for write in phase.row_writes if write.enable is not graph.false]
    roots = [*phase.results, *(store.value for store in phase.stores)]
    for write in writes:
        roots += [write.enable, write.address, *(write.masks or ())]
        if write.is_dense:
            roots += write.words
    vector_nodes = set(collect_cone(roots))
    pending = [_split_write(write, vector_nodes) for write in writes]
    ordered: list[LaneWrite] = []
    while pending:
        ready = [index for index in range(len(pending)) if _is_ready(pending, index)]
        if ready:
            mergeable = [i for i in ready if ordered and can_share_loop(ordered[-1], pending[i])]
            ordered.append(pending.pop((mergeable or ready)[0]))
            continue
        # The writes read each other's targets in a cycle: one goes through a temporary row.
        targets = {each.write.target for each in pending}
        index = next(i for i, each in enumerate(pending) if each.sources & targets)
        staging, pending[index] = _stage_write(pending[index], graph, record)
        ordered.append(staging)
    return ordered


def can_share_loop(first: LaneWrite, second: LaneWrite) -> bool:
    """Return whether two writes have one enable, or are both copies of one size."""
    if first.copy_source and second.copy_source:
        return first.write.row_bytes == second.write.row_bytes
    return first.write.enable is second.write.enable and not (
        first.copy_source or second.copy_source
    )


def find_copy_source(words: Sequence[Node]) -> tuple[Node, int] | None:
    """Return an address and a displacement in bytes, if ``words`` are consecutive from there."""
    if not words or any(word.op is not Op.LOAD for word in words):
        return None
    address, first = locate_load(words[0])
    if any(locate_load(word) != (address, index) for index, word in enumerate(words, first)):
        return None
    return address, first * WORD_BYTES


def _split_write(write: RowWrite, vector_nodes: set[Node]) -> LaneWrite:
    """Give the loop the loads, and the logic on them that the vector code has no use for."""
    if write.is_dense:
        return LaneWrite(write, [], frozenset())

    def get_operands(node: Node) -> tuple[Node, ...]:
        """Return the operands of ``node``, or none if it is a vector node or a load."""
        return () if node in vector_nodes or node.op in (Op.LOAD, Op.RAM_LOAD) else node.operands

    lane_nodes: dict[Node, None] = {}
    sources: set[Ram | int] = set()
    for node in collect_cone(write.words, get_operands):
        if node.op is Op.LOAD:
            sources |= node.value[1]
        elif node.op is Op.RAM_LOAD:
            sources.add(node.value[0])
        elif not any(operand in lane_nodes for operand in get_operands(node)):
            continue
        lane_nodes[node] = None
    return LaneWrite(write, list(lane_nodes), frozenset(sources))


def _is_ready(pending: list[LaneWrite], index: int) -> bool:
    """Return whether no other write reads the target, and no earlier one writes it."""
    target = pending[index].write.target
    if any(earlier.write.target == target for earlier in pending[:index]):
        return False
    return not any(target in other.sources for other in pending[:index] + pending[index + 1 :])


def _stage_write(
    planned: LaneWrite, graph: Graph, record: Allocator
) -> tuple[LaneWrite, LaneWrite]:
    """Split a write into one to a temporary row, and one from that row to the target."""
    write = planned.write
    row_bytes = align_up(write.row_bytes, SLOT_BYTES)
    offset = record.allocate(row_bytes, SLOT_BYTES)
    address = graph.make_constant(offset)
    staging = write._replace(target=offset, address=address, row_bytes=row_bytes, masks=None)
    words = [graph.load(address, i, word.ones, frozenset()) for i, word in enumerate(write.words)]
    commit = write._replace(words=tuple(words))
    return planned._replace(write=staging), _split_write(commit, set())
