"""The ordinary order and the two parallel-world methods."""

import numpy as np
import pytest

from godsont import ChipConfig, UsageError
from godsont.hdl.address_map import UNCACHED_BASE
from godsont.sim.signals import seeded_signal
from godsont.sw.fft.papers.parallel_worlds import plan_worlds
from tests.support.counting_chip import CountingChip

TINY = ChipConfig.preset("tiny")


def run_method(method, size, count, worlds, cores):
    plan = plan_worlds(TINY, method, size, count, worlds, cores=cores)
    chip = CountingChip(TINY)
    signals = seeded_signal(size * count, seed=worlds).reshape(count, size)
    job = plan.load(chip, signals)
    report = chip.run(job.program, job.cores)
    spectra = plan.spectra(chip.read(job.output, np.complex64, signals.size))
    expected = np.fft.fft(signals.astype(np.complex128))
    assert np.linalg.norm(spectra - expected) < 3e-7 * np.linalg.norm(expected)
    return chip, plan, report


@pytest.mark.parametrize(
    ("method", "size", "count", "worlds", "cores"),
    [
        ("ordinary", 4, 1, 1, 4),
        ("ordinary", 32, 3, 1, 3),
        ("full", 16, 2, 1, 4),
        ("full", 32, 6, 2, 3),
        ("full", 16, 16, 8, 1),
        ("full", 4, 64, 64, 4),
        ("full", 32, 32, 32, 4),
        ("partial", 64, 1, 2, 4),
        ("partial", 128, 5, 8, 3),
        ("partial", 128, 3, 64, 4),
        ("partial", 1024, 1, 16, 2),
    ],
)
def test_data_moves_uncached_through_cmmin(method, size, count, worlds, cores):
    chip, _, report = run_method(method, size, count, worlds, cores)
    cm_min, moved = 2 * worlds * 2, 0
    for core, trace in enumerate(report.traces):
        _roots, *transfers = (transfer for _, transfer in trace.event_log.transfers)
        for transfer in transfers:
            assert transfer.dst_addr >= UNCACHED_BASE
            assert transfer.nbytes == 8 * cm_min // 2
            assert transfer.src_addr + transfer.nbytes <= chip.spm_base(core) + 8 * cm_min
            moved += transfer.nbytes
    stages = int(np.log2(size))
    passes = {"ordinary": stages, "full": stages + 1, "partial": stages - int(np.log2(worlds))}
    assert moved == passes[method] * 2 * 8 * size * count
    assert 64 * report.total("dram_writes") >= moved / 2


def test_only_the_full_method_takes_more_memory_and_transposes():
    (full_chip, plan, full), (chip, _, partial) = (
        run_method(m, 64, 8, 8, 4) for m in ("full", "partial")
    )
    assert full_chip.allocated - chip.allocated == plan.extra_bytes == 8 * 64 * 8
    assert full.regions["transpose"] > 0
    assert "transpose" not in partial.regions


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (("sideways", 64, 4, 4), "choose from"),
        (("full", 48, 4, 4), "power of two"),
        (("full", 64, 4, 8), "from 1 to 4"),
        (("full", 64, 6, 4), "use a multiple"),
        (("partial", 64, 1, 64), "from 1 to 32"),
        (("ordinary", 64, 4, 2), "from 1 to 1"),
        (("partial", 4096, 1, 1024), "raise spm_bytes"),
        (("full", 65536, 8, 8), "use fewer FFTs"),
    ],
)
def test_invalid_requests_are_rejected(request_, message):
    with pytest.raises(UsageError, match=message):
        plan_worlds(TINY, *request_, cores=4)
