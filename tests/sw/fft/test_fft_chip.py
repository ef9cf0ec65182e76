"""The FFT programs on the RTL, against NumPy."""

import numpy as np
import pytest

from godsont import ChipConfig
from godsont.hdl import registers
from godsont.hdl.address_map import GLOBAL_BASE
from godsont.sw.fft import KERNELS, SCHEMES, plan_fft
from tests.support.plans import assert_close, make_checked_chip, make_noise, run_plan

TINY = ChipConfig.preset("tiny")
SIZES = [1 << bits for bits in range(17)]


def transform(config, size, *, chip=None, inverse=False, **options):
    """Run on ``chip`` what is planned for ``config``, and compare it with NumPy."""
    signal, plan = make_noise(size), plan_fft(config, size, inverse=inverse, **options)
    result = run_plan(make_checked_chip(chip or config), plan, signal)
    assert_close(result, (np.fft.ifft if inverse else np.fft.fft)(signal.astype(complex)))
    return result


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("size", SIZES)
def test_every_power_of_two(size, kernel):
    bits = size.bit_length()
    transform(TINY, size, kernel=kernel, cores=4 - bits % 2, inverse=bits % 3 == 0)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("size", "cores"), [(512, 4), (2048, 3)])
def test_in_place_gets_every_row_before_it_puts_a_result(size, cores, scheme, kernel):
    result = transform(TINY, size, cores=cores, scheme=scheme, kernel=kernel, in_place=True)
    for trace in result.report.traces:
        first, second = np.flatnonzero(trace.addresses == registers.BARRIER)
        starts = trace.event_log.transfers
        assert not any(transfer.put for at, transfer in starts if first < at < second)
        assert all(t.put or t.dst_addr >= GLOBAL_BASE + 8 * size for at, t in starts if at > second)


@pytest.mark.parametrize("kernel", KERNELS)
def test_overlap_hides_transfers(kernel):
    overlap, serial = (transform(TINY, 4096, scheme=s, kernel=kernel) for s in SCHEMES)
    assert overlap.cycles < serial.cycles
    assert overlap.report.breakdown["dta_wait"] < serial.report.breakdown["dta_wait"] / 2


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("size", [2048, 4096])
def test_twiddles_are_compressed_when_l2_is_short(size, inverse):
    short = TINY.changed({"l2_bytes": 14 * size})
    plan = transform(short, size, chip=TINY, in_place=True, inverse=inverse).plan
    assert "compressed twiddles" in plan.describe()
    assert plan.l2_bytes <= short.l2_bytes


@pytest.mark.parametrize(
    "limits",
    [{"fp_registers": 24}, {"spm_bytes": 4096}, {"imem_bundles": 256}, {"imem_bundles": 512}],
    ids=str,
)
def test_plans_for_smaller_cores(limits):
    transform(TINY.changed(limits), 8192, chip=TINY, cores=3, inverse=True)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_minimum_register_count(kernel):
    config = TINY.changed({"fp_latency": 9, "fp_registers": 16, "int_registers": 16})
    transform(config, 8192, kernel=kernel)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("size", "cores"), [(32, 64), (2048, 64), (2048, 47), (8192, 23)])
def test_uneven_assignments_and_idle_cores(size, cores, kernel):
    config = ChipConfig.preset("paper-16")
    transform(config, size, cores=cores, kernel=kernel, in_place=size == 2048)


@pytest.mark.slow
@pytest.mark.parametrize("cores", range(1, 65))
def test_every_core_count(cores):
    rng = np.random.default_rng(cores)
    for size in rng.choice(SIZES[4:-2], 3, replace=False).tolist():
        in_place = size // cores <= 1024 and bool(rng.integers(2))
        options = {"kernel": str(rng.choice(KERNELS)), "scheme": str(rng.choice(SCHEMES))}
        transform(ChipConfig(), size, cores=cores, in_place=in_place, **options)
