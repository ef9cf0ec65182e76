"""Every accepted chip computes every FFT correctly, unless an option's stated limit forbids it."""

from itertools import product
from random import Random

import numpy as np
import pytest

from godsont import ChipConfig, RaceMonitor, UsageError, fft
from godsont.sim.api.schemes import PLANNERS
from tests.support.configs import generate_config
from tests.support.plans import assert_close, make_noise

PAPER_SCHEMES = ("traditional", "binary-exchange")


def check_transform(config, size, inverse=False, **options):
    signal = make_noise(size)
    try:
        result = fft(signal, config=config, inverse=inverse, monitors=[RaceMonitor()], **options)
    except UsageError as error:
        # The smallest cores cannot hold the code of every kernel, but the default must fit.
        is_forced = options.get("kernel") or options.get("scheme") in PAPER_SCHEMES
        if is_forced and config.imem_bundles <= 512 and "fit the core" in str(error):
            return
        raise
    assert_close(result, (np.fft.ifft if inverse else np.fft.fft)(signal.astype(complex)))


def check_all_schemes(config, seed):
    rng = Random(seed)
    for scheme, kernel in product((None, *PLANNERS), (None, "radix2", "tuned")):
        options = {"scheme": scheme, "kernel": kernel, "cores": rng.randint(1, config.cores)}
        options["inverse"] = rng.random() < 0.5
        if scheme == "traditional" and kernel == "tuned":
            with pytest.raises(UsageError, match="`kernel=tuned`"):
                check_transform(config, 256, **options)
        elif scheme in PAPER_SCHEMES:
            # The papers' schemes keep all data on the chip, which the smallest chip can for 64.
            check_transform(config, 1 << rng.randint(4, 6), **options)
        else:
            check_transform(config, rng.choice([1, 3]) << rng.randint(4, 11), **options)
    check_transform(config, 64, in_place=True)


@pytest.mark.parametrize(
    ("seed", "fixed"),
    # The transfer tests build the first two chips anyway.
    [(1, {"buffer_depth": 1}), (2, {})]
    + [pytest.param(seed, {}, marks=pytest.mark.slow) for seed in range(3, 12)],
)
def test_a_random_chip(seed, fixed):
    check_all_schemes(generate_config(seed, **fixed), seed)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(1, 1), (16, 1), (1, 16), (16, 16)])
def test_the_extreme_meshes(width, height):
    config = ChipConfig().changed({"mesh_width": width, "mesh_height": height})
    check_all_schemes(config, width)
    check_transform(config, 65536)
