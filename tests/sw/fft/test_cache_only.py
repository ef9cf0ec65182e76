from random import Random

import numpy as np
import pytest

from godsont import ChipConfig, UsageError, fft
from godsont.sim.api.schemes import plan_transform
from godsont.sim.signals import seeded_signal
from godsont.sw.fft.papers.cache_only.transpose import list_bands
from tests.support.configs import generate_config

TINY = ChipConfig.preset("tiny")
CACHE_ONLY = ChipConfig.preset("paper-cache")


def transform(size, config=TINY, **choices):
    """Run it, and compare with NumPy here as well as in ``fft``."""
    signal = seeded_signal(size, seed=size)
    result = fft(signal, config=config, scheme="traditional", **choices)
    reference = np.fft.ifft if choices.get("inverse") else np.fft.fft
    expected = reference(signal.astype(np.complex128))
    assert np.linalg.norm(result.output - expected) < 3e-7 * np.linalg.norm(expected)
    return result


@pytest.mark.parametrize("bits", range(4, 14))
def test_every_small_size_on_every_core_count(bits):
    for cores in range(1, 5):
        transform(1 << bits, cores=cores, inverse=bool((bits + cores) % 2))


@pytest.mark.parametrize(("size", "cores"), [(16, 64), (2048, 64), (4096, 37), (65536, 64)])
def test_the_papers_chip(size, cores):
    transform(size, CACHE_ONLY, cores=cores)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "line"), [(1, 16), (2, 64), (3, 64)])
def test_other_chips(seed, line):
    limits = {"int_registers": 24, "imem_bundles": 512, "fp_registers": 16 if seed == 3 else 64}
    config = generate_config(seed, dcache_line_bytes=line, **limits)
    for size in (16, 512, 1024):
        transform(size, config, cores=Random(size).randint(1, config.cores))


def test_the_six_steps_cover_the_run_and_no_dta_helps():
    report = transform(1024, cores=1).report
    assert sorted(report.regions) == [f"step {n}" for n in range(1, 7)]
    assert sum(report.regions.values()) == report.cycles
    assert not report.traces[0].event_log.transfers


def test_it_misses_no_more_than_once_a_line_in_each_pass_over_memory():
    # Three transposes of two arrays each, two sweeps over rows, and the twiddles.
    result = transform(16384, CACHE_ONLY, cores=1)
    lines = 16384 * 8 // CACHE_ONLY.dcache_line_bytes
    assert result.report.total("misses") < 1.02 * 9 * lines


def test_bands_cover_their_rows_and_never_straddle_a_line():
    rng = Random(0)
    for _ in range(300):
        start, line = rng.randrange(40), rng.choice([2, 4, 8])
        rows, covered = range(start, start + rng.randrange(40)), []
        for first, height, number in list_bands(rows, line):
            assert first % height == 0 == line % height
            covered += range(first, first + height * number)
        assert covered == list(rows)
    assert list_bands(range(8, 24), 4) == [(8, 4, 4)]


def test_it_is_the_default_only_without_a_scratchpad():
    assert plan_transform(CACHE_ONLY, 256, cores=4).scheme == "traditional"
    assert plan_transform(TINY, 256, cores=4).scheme != "traditional"


@pytest.mark.parametrize(
    ("size", "choices", "message"),
    [
        (100, {}, "power of two"),
        (8, {}, "size"),
        (256, {"cores": 65}, "cores"),
        (256, {"kernel": "tuned"}, "`kernel=tuned`"),
        (256, {"in_place": True}, "`in_place=True`"),
        (256, {"scheme": "modern"}, "choose from traditional"),
    ],
)
def test_invalid_requests_are_rejected(size, choices, message):
    with pytest.raises(UsageError, match=message):
        plan_transform(CACHE_ONLY, size, **{"cores": 4} | choices)
