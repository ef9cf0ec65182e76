"""The figures that the README and the manual give. A change that moves one updates them there."""

import math

import pytest

from godsont import ChipConfig, fft, fft2, rfft
from godsont.sim.signals import seeded_signal


def make_signal(shape):
    return seeded_signal(math.prod(shape)).reshape(shape)


@pytest.mark.parametrize(
    ("preset", "size", "options", "cycles"),
    [
        ("paper-16", 4096, {}, 3_142),
        ("paper-16", 16384, {}, 7_948),
        ("paper-16", 65536, {}, 32_312),
        ("paper-16", 4096, {"kernel": "radix2"}, 10_640),
        ("paper-16", 16384, {"kernel": "radix2"}, 38_548),
        ("paper-16", 65536, {"kernel": "radix2"}, 156_361),
        ("paper-64", 65536, {"kernel": "radix2"}, 155_332),
        ("paper-64", 65536, {"kernel": "radix2", "scheme": "serial"}, 163_040),
        ("paper-64", 65536, {"kernel": "radix2", "in_place": True}, 155_671),
        ("paper-64", 16384, {"scheme": "binary-exchange"}, 19_712),
        ("paper-cache", 4096, {"kernel": "radix2"}, 24_670),
    ],
)
def test_exact_cycles(preset, size, options, cycles):
    assert fft(seeded_signal(size), config=ChipConfig.preset(preset), **options).cycles == cycles


@pytest.mark.parametrize(
    ("shape", "cores", "complex_cycles", "real_cycles"),
    [
        ((65536,), 64, 31_415, 17_290),
        ((32768,), 64, 15_975, 8_761),
        ((16384,), 64, 7_677, 4_766),
        ((8192,), 64, 4_290, 2_931),
        ((4096,), 64, 2_378, 2_018),
        ((4096,), 16, 6_925, 4_015),
        ((256, 256), 64, 14_716, 8_218),
        ((16, 1024), 64, 6_701, 4_007),
    ],
)
def test_exact_cycles_of_real_input(shape, cores, complex_cycles, real_cycles):
    signal = make_signal(shape).real
    assert fft(signal, cores=cores).cycles == complex_cycles
    assert rfft(signal, cores=cores).cycles == real_cycles


@pytest.mark.parametrize(
    ("function", "shape", "window", "cycles"),
    [
        (fft, (65536,), "hann", 32_679),
        (fft, (48000,), None, 30_798),
        (fft, (128, 1000), None, 47_796),
        (fft, (16, 4099), None, 150_218),
        (fft, (64, 4096), None, 136_882),
        (fft, (131072,), None, 74_556),
        (fft2, (480, 640), None, 235_391),
        pytest.param(fft, (1 << 20,), None, 903_022, marks=pytest.mark.slow),
    ],
)
def test_exact_cycles_of_other_shapes(function, shape, window, cycles):
    assert function(make_signal(shape), window=window).cycles == cycles
