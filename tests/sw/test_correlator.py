"""The FX correlator, from Python and from the command line."""

import json
import re
from random import Random

import numpy as np
import pytest

from godsont import Chip, ChipConfig, UsageError, WrongResultError
from godsont.sim.api.correlate import correlate, run_correlator
from godsont.sim.cli import main
from godsont.sw.correlator import Shape, plan_correlator
from tests.support.counting_chip import CountingChip

TINY = ChipConfig.preset("tiny")


def make_noise(samples, antennas, real, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, samples, antennas)).astype(np.float32)
    return parts[0] if real else parts[0] + 1j * parts[1]


def compute_reference(samples, size, weights=1):
    """One segment at a time, in float64."""
    transform = np.fft.rfft if np.isrealobj(samples) else np.fft.fft
    starts, total = range(0, len(samples) - size + 1, size), 0
    for start in starts:
        spectra = transform(samples[start : start + size].T * np.ones(size) * weights)
        total = total + spectra[:, None] * spectra.conj()
    return total / len(starts)


def compute_error(output, expected):
    assert output.shape == expected.shape
    return np.linalg.norm(output - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(16))
def test_random_shapes_are_right_and_have_no_race(seed):
    rng = Random(seed)
    size, real = rng.choice([4, 8, 32, 128, 512]), seed % 2 == 1
    antennas = rng.choice([1, 2, 3, 5, 8] + [11, 19] * (size <= 8))
    segments = rng.randint(1, max(3000 // (size * antennas), 3))
    weights = rng.choice([None, np.linspace(1, 2, size, dtype=np.float32)])
    samples = make_noise(size * segments, antennas, real, seed)
    # A plan for a smaller SPM runs on the chip that is already built.
    plan = plan_correlator(
        TINY.changed({"spm_bytes": 1024 * rng.choice([3, 6, 24])}),
        Shape(size, antennas, segments, real),
        cores=rng.randint(1, 4),
        window=weights,
        short_term=rng.choice([None, None, 7]),
    )
    chip = CountingChip(TINY)
    output = run_correlator(chip, plan, samples).output
    assert (
        compute_error(output, compute_reference(samples, size, 1 if weights is None else weights))
        < 1e-6
    )
    assert np.array_equal(output, output.swapaxes(0, 1).conj())
    assert 0 <= chip.allocated - plan.memory_bytes < 1024


def test_a_loud_antenna_does_not_leak_into_a_quiet_one():
    samples = make_noise(16 * 9 + 5, 3, real=True) * np.float32([1e6, 1e-3, 0])
    result, expected = correlate(samples, 16, config=TINY), compute_reference(samples, 16)
    assert compute_error(result.output[1, 1], expected[1, 1]) < 1e-6
    assert not result.output[2].any()
    assert not result.coherence[2].any()


@pytest.mark.parametrize(("real", "delay"), [(True, 5), (False, -3), (False, 2.25)])
def test_it_finds_a_known_delay(real, delay):
    sky = make_noise(64 * 48, 1, real, seed=1)[:, 0]
    late = np.fft.ifft(np.fft.fft(sky) * np.exp(-2j * np.pi * np.fft.fftfreq(len(sky)) * delay))
    pair = np.column_stack([sky, late.real if real else late]) + 0.5 * make_noise(len(sky), 2, real)
    (baseline,) = correlate(pair, 64, config=TINY).strongest_baselines()
    assert baseline.delay == pytest.approx(delay, abs=0.07)
    assert baseline.coherence == pytest.approx(0.8 * (1 - abs(delay) / 64), abs=0.04)


def test_the_mark_4_recording(reference_dir):
    samples = np.load(reference_dir / "signals/vlbi/mark4_b1133.npy")
    result = correlate(samples, 256)
    assert compute_error(result.output, compute_reference(samples, 256)) < 1e-5
    *paired, other = result.strongest_baselines(5)
    assert {baseline.antennas: baseline.coherence for baseline in paired} == pytest.approx(
        {(0, 4): 0.822, (1, 5): 0.816, (2, 6): 0.796, (3, 7): 0.834}, abs=0.001
    )
    assert other.coherence < 0.08


def test_a_wrong_result_is_caught(monkeypatch):
    read = Chip.read
    monkeypatch.setattr(Chip, "read", lambda *arguments: read(*arguments).conj())
    with pytest.raises(WrongResultError):
        correlate(make_noise(64, 2, real=False), 16, config=TINY)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.ones((4, 4, 4)), "must be .samples, antennas"),
        (np.ones((2, 100)), "transpose the array"),
        (np.full((64, 2), 1e20), "scale the signal down"),
        (np.full((64, 2), 1e-25), "scale the signal up"),
    ],
)
def test_invalid_arrays_are_rejected(samples, message):
    with pytest.raises(UsageError, match=message):
        correlate(samples, 16, config=TINY)


@pytest.mark.parametrize("antennas", [1, 2, 9])
def test_the_command(antennas, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", samples := make_noise(200, antennas, real=antennas != 2))
    command = "correlate in.npy --size 16 --start 3 --segments 11 --window hann --chip tiny"
    assert main(f"{command} --out out.npy --plot out.png --json".split()) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (
        compute_error(
            np.load("out.npy"), compute_reference(samples[3:179], 16, np.hanning(17)[:-1])
        )
        < 1e-6
    )
    assert figures["sample_rate"] == pytest.approx(176e9 / figures["cycles"])
    assert (tmp_path / "out.png").stat().st_size > 5000
    assert main(f"{command} --rate 1e6".split()) == 0
    assert "times the input's rate" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name an INPUT"),
        ("in.npy --size 100", "power of two"),
        ("in.npy --size 0", "the size is 0"),
        ("in.npy --size 2048", "fewer than a segment"),
        ("in.npy --segments 5", "from 1 to 4"),
        ("in.npy --window square", "choose from"),
        ("in.npy --chip paper-cache", "a chip with a scratchpad"),
        ("in.npy --out in.npy", "input file"),
    ],
)
def test_the_command_rejects_invalid_options(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", make_noise(1024, 2, real=True))
    assert main(["correlate", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("size", "antennas", "real"), [(256, 8, True), (4096, 3, False)])
def test_memory_error_names_the_maximum_segment_count(size, antennas, real):
    with pytest.raises(UsageError, match="`segments=") as raised:
        plan_correlator(TINY, Shape(size, antennas, 10**9, real), cores=4)
    max_segments = int(re.search(r"`segments=(\d+)", str(raised.value))[1])
    plan = plan_correlator(TINY, Shape(size, antennas, max_segments, real), cores=4)
    assert 0.7 * TINY.memory_bytes < plan.memory_bytes <= TINY.memory_bytes
