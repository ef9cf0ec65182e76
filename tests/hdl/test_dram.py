"""DRAM's address mapping, its bandwidth on the whole chip, and the checker of its timings."""

import numpy as np
import pytest

from godsont import Chip, ChipConfig
from godsont.hdl.dram.ports import Operation
from godsont.hdl.dram_mapping import channel_of, count_channel_blocks, location_of
from godsont.sim.experiments.dram_traffic import PATTERNS, measure
from godsont.tb.models.dram_timing import DramChecker, DramTimingModel, TimingError
from tests.support.configs import generate_config

ACT, READ, WRITE, PRE, PRE_ALL, REFRESH, SELF_REFRESH_ENTRY, SELF_REFRESH_EXIT = Operation


@pytest.mark.parametrize("seed", range(12))
def test_block_to_dram_mapping_is_bijective(seed):
    config = generate_config(seed)
    blocks = np.arange(config.dram_bytes // 64)
    channel_starts = channel_of(config, blocks) * count_channel_blocks(config)
    addresses = channel_starts + location_of(config, blocks)
    np.testing.assert_array_equal(np.sort(addresses), blocks)


def check_commands(standard, commands):
    """Check ``(clock, operation, bank)`` commands; self-refresh ends at clock -1,000."""
    timing_model = DramTimingModel(standard)
    for clock, operation, bank in [(-1000, SELF_REFRESH_EXIT, 0), *commands]:
        cycle = next(n for n in range(30_000) if timing_model.get_first_clock(n + 1) > clock + 1000)
        timing_model.check(
            cycle, clock + 1000 - timing_model.get_first_clock(cycle), operation, bank, 0
        )


OPEN = [(-300, ACT, 0), (-250, ACT, 1), (-200, ACT, 4)]  # In DDR4, 0 and 4 share a group.
SPACINGS = [  # The rule, earlier commands, a command, and its first legal clock in DDR3 and DDR4.
    ("RCD", [(0, ACT, 0)], (READ, 0), 11, 22),
    ("RAS", [(0, ACT, 0)], (PRE, 0), 28, 52),
    ("RAS", [(0, ACT, 3)], (PRE_ALL, 0), 28, 52),
    ("RP", [*OPEN, (0, PRE, 0)], (ACT, 0), 11, 22),
    ("RP", [*OPEN, (0, PRE_ALL, 0)], (REFRESH, 0), 11, 22),
    ("RRD", [(0, ACT, 0)], (ACT, 1), 5, 4),
    ("RRD", [(0, ACT, 0)], (ACT, 4), 5, 8),
    ("FAW", [(5 * bank, ACT, bank) for bank in range(4)], (ACT, 4), 24, 34),
    ("CCD", [*OPEN, (0, READ, 0)], (READ, 1), 4, 4),
    ("CCD", [*OPEN, (0, WRITE, 0)], (WRITE, 4), 4, 8),
    ("CL", [*OPEN, (0, READ, 0)], (WRITE, 1), 9, 12),
    ("WTR", [*OPEN, (0, WRITE, 0)], (READ, 1), 18, 24),
    ("WTR", [*OPEN, (0, WRITE, 0)], (READ, 4), 18, 32),
    ("WR", [*OPEN, (0, WRITE, 0)], (PRE, 0), 24, 44),
    ("RTP", [*OPEN, (0, READ, 0)], (PRE, 0), 6, 12),
    ("RFC", [(0, REFRESH, 0)], (ACT, 0), 208, 560),
    ("XS", [(0, SELF_REFRESH_ENTRY, 0), (600, SELF_REFRESH_EXIT, 0)], (ACT, 0), 816, 1176),
]


@pytest.mark.parametrize(("rule", "earlier", "command", "ddr3", "ddr4"), SPACINGS)
def test_checker_rejects_a_command_one_clock_early(rule, earlier, command, ddr3, ddr4):
    for standard, clock in (("ddr3-1600", ddr3), ("ddr4-3200", ddr4)):
        check_commands(standard, [*earlier, (clock, *command)])
        with pytest.raises(TimingError, match=f"breaks {rule}"):
            check_commands(standard, [*earlier, (clock - 1, *command)])


@pytest.mark.parametrize(
    ("problem", "commands"),
    [
        ("not open", [(0, READ, 0)]),
        ("bank is open", [(0, ACT, 0), (99, ACT, 0)]),
        ("bank is open", [(0, ACT, 0), (99, REFRESH, 0)]),
        ("DRAM clock is already used", [*OPEN, (0, READ, 0), (0, ACT, 2)]),
        ("self-refresh", [(0, SELF_REFRESH_ENTRY, 0), (999, ACT, 0)]),
        ("no such bank", [(0, ACT, 8)]),
        ("REFI", [(11_480, ACT, 0)]),
    ],
)
def test_checker_rejects_a_command_in_the_wrong_state(problem, commands):
    with pytest.raises(TimingError, match=problem):
        check_commands("ddr3-1600", commands)


def test_checker_detects_a_trcd_violation_by_the_controller():
    class SlowerDeviceChecker(DramChecker):
        def start(self, runners):
            super().start(runners)
            self.channels[3].timings["RCD"] += 1

    with pytest.raises(TimingError, match="breaks RCD"):
        measure(
            Chip(ChipConfig.preset("tiny"), monitors=[SlowerDeviceChecker()]),
            PATTERNS["read"],
            1 << 16,
        )


@pytest.mark.parametrize(
    ("standard", "pattern", "bytes_per_cycle"),
    [("ddr3-1600", name, 0.8 * 51.2) for name in ("read", "write", "copy", "uncached copy")]
    + [pytest.param("ddr4-3200", "copy", 0.7 * 102.4, marks=pytest.mark.slow)],
)
def test_streams_from_all_cores_approach_peak_bandwidth(standard, pattern, bytes_per_cycle):
    chip = Chip(ChipConfig(dram_standard=standard), monitors=[checker := DramChecker()])
    report = measure(chip, PATTERNS[pattern], 1 << 20)
    moved = 16 * (report.total("get_packets") + report.total("put_packets"))
    assert moved / chip.config.dram_peak_bytes_per_cycle * 0.95 < report.cycles
    assert report.cycles < moved / bytes_per_cycle
    assert all(channel.command_counts[REFRESH] >= 2 for channel in checker.channels)
    assert report.total("row_hits") > report.total("activates")


def test_single_read_is_not_starved_by_row_hits_or_writes():
    chip = Chip()
    busy, quiet = chip.alloc_uncached(1 << 15), chip.alloc_uncached(1 << 20)

    async def program(core):
        max_latency = 0
        for step in range(16):
            if core.id:
                remote = busy + 512 * core.id
                if core.id % 2:
                    await core.copy(dst=remote, src=core.spm_base, nbytes=512)
                else:
                    await core.copy(dst=core.spm_base, src=remote, nbytes=512)
            else:
                start = await core.cycle()
                await core.read(quiet + 32768 * step)
                max_latency = max(max_latency, await core.cycle() - start)
        return max_latency

    report = chip.run(program)
    assert report.results[0] < 2000 < report.cycles / 4
