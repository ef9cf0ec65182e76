"""The binary-exchange FFT on the RTL, against NumPy."""

import json

import numpy as np
import pytest

from godsont import Chip, ChipConfig, UsageError, fft
from godsont.sim.cli import main
from godsont.sim.signals import seeded_signal
from godsont.sw.fft.papers.binary_exchange import (
    BUTTERFLIES,
    EXCHANGE,
    TRANSFORM,
    plan_binary_exchange,
)
from tests.support.configs import generate_config
from tests.support.plans import run_plan

TINY = ChipConfig.preset("tiny")


def transform(config, size, inverse=False, **choices):
    signal = seeded_signal(size)
    result = fft(signal, config=config, scheme="binary-exchange", inverse=inverse, **choices)
    expected = (np.fft.ifft if inverse else np.fft.fft)(signal.astype(np.complex128))
    assert np.linalg.norm(result.output - expected) < 1e-6 * np.linalg.norm(expected)
    return result


@pytest.mark.parametrize("kernel", ["tuned", "radix2"])
@pytest.mark.parametrize(
    ("size", "cores", "inverse"),
    [(16, 4, False), (32, 1, False), (32, 1, True), (64, 2, True), (512, 4, False)],
)
def test_small_transforms(size, cores, inverse, kernel):
    assert transform(TINY, size, inverse, cores=cores, kernel=kernel).plan.kernel == kernel


@pytest.mark.parametrize("kernel", ["tuned", "radix2"])
def test_tables_overlay_the_spare_buffer_when_spm_is_full(kernel):
    assert transform(TINY, 4096, kernel=kernel).plan.overlay_tables


@pytest.mark.parametrize(("size", "requested", "used"), [(1024, 64, 64), (256, 12, 8), (32, 64, 8)])
def test_it_uses_a_power_of_two_of_cores(size, requested, used):
    assert transform(ChipConfig(), size, cores=requested, kernel="radix2").plan.cores == used


def test_each_round_transfers_a_whole_share_from_the_partners_scratchpad():
    chip = Chip()
    plan = plan_binary_exchange(chip.config, 1024, cores=16, kernel="radix2")
    report = run_plan(chip, plan, seeded_signal(1024).astype(np.complex64), inverse=False).report
    owners = {chip.spm_base(core) >> 20: core for core in range(16)}
    for core, trace in enumerate(report.traces):
        transfers = [(owners.get(t.dst_addr >> 20), t.nbytes) for _, t in trace.event_log.transfers]
        exchanges = [entry for entry in transfers if entry[0] is not None]
        assert exchanges == [(core ^ distance, 64 * 8) for distance in (8, 4, 2, 1)]
    regions = report.regions
    parts = regions[EXCHANGE] + regions[BUTTERFLIES] + regions["local FFT"]
    assert regions[TRANSFORM] == pytest.approx(parts)


@pytest.mark.parametrize("step", ["copy", "call"])
def test_stale_flags_and_a_delayed_core_do_not_change_the_result(step):
    chip = Chip(TINY)
    signal = seeded_signal(512).astype(np.complex64)
    for core in range(4):
        chip.write(chip.spm_base(core), np.full(1024, 0xFFFFFFFF, np.uint32))
    job = plan_binary_exchange(TINY, 512, cores=4, kernel="radix2").load(chip, signal)

    async def run_with_delays(core):
        original = getattr(core, step)

        async def run_delayed(*arguments, **keywords):
            for _ in range(2000):
                await core.cycle()
            await original(*arguments, **keywords)

        if core.id == 0:
            setattr(core, step, run_delayed)
        await job.program(core)

    chip.run(run_with_delays)
    assert np.allclose(chip.read(job.output, np.complex64, 512), np.fft.fft(signal), atol=1e-3)


def test_slow_links_change_the_cycles_but_not_the_bits():
    slow = TINY.changed({"topology": "hypercube", "link_channels": 2})
    fast, slowed = (transform(config, 512) for config in (TINY, slow))
    assert (fast.output == slowed.output).all()
    # Two rounds, of 64 packets that each hold a link for 128 cycles.
    assert slowed.report.regions[EXCHANGE] > 2 * 64 * 128 > 20 * fast.report.regions[EXCHANGE]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 5))
def test_random_chips(seed):
    transform(generate_config(seed, imem_bundles=2048, spm_bytes=16 * 1024), 256, bool(seed % 2))


@pytest.mark.slow
def test_the_default_size_fits_the_default_chip():
    assert transform(ChipConfig(), 65_536).plan.kernel == "tuned"


def test_the_command(capsys):
    arguments = "fft --chip tiny --size 512 --scheme binary-exchange"
    assert main([*arguments.split(), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scheme"] == "binary-exchange"


@pytest.mark.parametrize(
    ("config", "size", "choices", "message"),
    [
        (TINY, 8192, {}, "bytes of SPM"),
        (ChipConfig.preset("paper-cache"), 64, {}, "a core has 0"),
        (TINY.changed({"l2_bytes": 4096}), 1024, {}, "bytes of L2"),
        (TINY, 100, {}, "power of two"),
        (TINY, 64, {"kernel": "radix3"}, "choose from"),
        (TINY, 64, {"cores": 5}, "from 1 to 4"),
    ],
)
def test_invalid_requests_are_rejected(config, size, choices, message):
    with pytest.raises(UsageError, match=message):
        plan_binary_exchange(config, size, **{"cores": 4, **choices})
