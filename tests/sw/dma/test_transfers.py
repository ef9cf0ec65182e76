"""Views, schedules and placement, against plain Python models."""

from random import Random

import numpy as np
import pytest

from godsont import ChipConfig
from godsont.hdl.address_map import (
    GLOBAL_BASE,
    count_hops,
    get_bank_index,
    get_bank_nodes,
    get_core_node,
)
from godsont.sw.dma.placement import assign_block_distribution, assign_by_bank_affinity
from godsont.sw.dma.schedule import Call, ScheduledTransfer, StatusProbe, TransferSchedule, Wait
from godsont.sw.dma.view import WHOLE, Bound, Buffer, ColumnView, Layout, Part, Task, View


def list_moved_points(transfers):
    """Return the local and the remote address of each point that ``transfers`` move."""
    pairs = []
    for transfer in transfers:
        assert not any(value % transfer.packet_bytes for value in transfer[:4])
        starts = (transfer.get_block_starts(local=local) for local in (True, False))
        for local, remote in zip(*starts, strict=True):
            pairs += [(local + n, remote + n) for n in range(0, transfer.block_bytes, 8)]
    return sorted(pairs)


def test_transfers_move_exactly_the_points_of_a_part_within_the_bound():
    rng = Random(0)
    for _ in range(500):
        period, width = rng.randint(1, 6), rng.randint(1, 4)
        layout = Layout(period * rng.randint(1, 4), width, rng.random() < 0.5)
        strides = rng.choice([(1, layout.points), (1, 101), (width, 1), (64, 1), (130, 3)])
        part, bound = Part(range(rng.randrange(period), period, rng.randint(1, 3)), period), None
        if rng.random() < 0.3:
            part, bound = WHOLE, Bound(rng.randint(1, 100), (8, 1))
        task = Task((0, rng.randrange(4)), rng.randint(1, width))
        columns = ColumnView(View(Buffer("x", 0), strides, bound), 0, 1)
        expected = [
            (
                8 * (point * layout.point_stride + column * layout.column_stride),
                4096 + 8 * (point * strides[0] + (task.start[1] + column) * strides[1]),
            )
            for point in range(layout.points)
            for column in range(task.column_count)
            if point % part.period in part.residues
            and (bound is None or 8 * point + task.start[1] + column < bound.limit)
        ]
        transfers = columns.make_transfers({"x": 4096}, task, part, 0, layout, put=False)
        assert list_moved_points(transfers) == sorted(expected)


def test_a_pair_of_aligned_columns_is_one_transfer_of_full_packets():
    columns = ColumnView(View(Buffer("x", 0), (64, 1)), 0, 1)
    (transfer,) = columns.make_transfers(
        {"x": 0}, Task((0, 6), 2), WHOLE, 0, Layout(32, 2, True), True
    )
    assert (transfer.packet_bytes, transfer.packet_cnt, transfer.block_cnt) == (16, 1, 32)


@pytest.mark.parametrize(("overlap", "adaptive"), [(False, False), (True, False), (True, True)])
def test_every_transfer_runs_alone_between_its_release_and_its_deadline(overlap, adaptive):
    rng = Random(1)
    for _ in range(200):
        schedule = TransferSchedule([Call("", None, (n,)) for n in range(rng.randint(0, 8))])
        for _ in range(rng.randint(0, 10)):
            release, deadline = sorted(rng.choices(range(len(schedule.calls) + 1), k=2))
            schedule.transfers.append(
                ScheduledTransfer("", None, release, deadline, rng.random() < 0.3)
            )
        running, call_count, completed = None, 0, []
        for step in schedule.iter_steps(overlap=overlap, adaptive=adaptive):
            if isinstance(step, StatusProbe):
                step.busy = rng.random() < 0.5
            if isinstance(step, ScheduledTransfer):
                assert running is None and call_count >= step.release_index
                running = step
            elif isinstance(step, Call):
                assert overlap or running is None
                call_count += 1
            elif isinstance(step, Wait) or not step.busy:
                assert call_count <= running.deadline_index
                completed.append(id(running))
                running = None
        assert sorted(completed) == sorted(map(id, schedule.transfers))
        assert call_count == len(schedule.calls)


def list_column_addresses(rows, columns):
    return [GLOBAL_BASE + 8 * (column + columns * np.arange(rows)) for column in range(columns)]


@pytest.mark.parametrize("cores", [1, 7, 48, 64])
def test_every_item_has_one_core_and_the_counts_are_balanced(cores):
    config = ChipConfig().changed({"l2_banks": 23, "bank_hash": True})
    assignment = assign_by_bank_affinity(config, range(cores), list_column_addresses(16, 300))
    assert sorted(item for items in assignment for item in items) == list(range(300))
    assert max(map(len, assignment)) - min(map(len, assignment)) <= 1


def test_columns_go_to_cores_near_their_banks():
    config, addresses = ChipConfig.preset("paper-16"), list_column_addresses(256, 256)

    def compute_mean_hops(assignment):
        banks = [get_bank_nodes(config)[get_bank_index(config, a[0])] for a in addresses]
        pairs = [(core, item) for core, items in enumerate(assignment) for item in items]
        return np.mean(
            [count_hops(get_core_node(config, core), banks[item]) for core, item in pairs]
        )

    near = assign_by_bank_affinity(config, range(64), addresses)
    assert compute_mean_hops(near) < compute_mean_hops(assign_block_distribution(256, 64)) / 2
