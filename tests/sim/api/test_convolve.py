"""``godsont.convolve`` and its command, against NumPy's direct convolution."""

import json
from random import Random

import numpy as np
import pytest

from godsont import ChipConfig, RaceMonitor, UsageError, convolve
from godsont.sim.cli import main
from tests.support.plans import ANY_ERROR, assert_close, make_noise

TINY = ChipConfig.preset("tiny")


@pytest.mark.parametrize("seed", range(15))
def test_random_lengths_and_modes(seed):
    rng, mode = Random(seed), ("full", "same", "valid")[seed % 3]
    lengths = (rng.randint(1, rng.choice([4, 60, 2500])) for _ in range(2))
    a, b = (make_noise(length, real=rng.random() < 0.6) for length in lengths)
    options = {"cores": rng.randint(1, 4), "kernel": rng.choice([None, None, None, "radix2"])}
    result = convolve(a, b, mode, config=TINY, monitors=[RaceMonitor()], **options)
    assert result.output.dtype == np.result_type(a, b)
    assert_close(result, np.convolve(a.astype(complex), b, mode), ANY_ERROR)


@pytest.mark.parametrize("lengths", [(7, 4), (4, 7), (4, 4), (5, 8)])
def test_mode_same_is_centred_as_in_numpy(lengths):
    a, b = np.arange(1, lengths[0] + 1), np.arange(lengths[1], 0, -1) ** 2
    assert_close(convolve(a, b, "same", config=TINY), np.convolve(a, b, "same"))


def test_outputs_that_cancel_are_no_wrong_result():
    assert np.abs(convolve(np.ones(500), [1, -1], "valid", config=TINY).output).max() < 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 2)), [1]), "`a` has shape"),
        (([1], []), "`b` is empty"),
        (([1], [1], "circular"), "full, same, valid"),
        (([1e30], [1e30]), "overflow"),
        ((np.ones(600_000), [1]), "global memory"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(UsageError, match=message):
        convolve(*arguments, config=TINY)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("signal.npy", signal := make_noise(900, real=True))
    np.save("taps.npy", taps := make_noise(31, real=True))
    command = [
        "convolve",
        "signal.npy",
        "taps.npy",
        "--chip",
        "tiny",
        "--start",
        "100",
        "--mode",
        "valid",
    ]
    assert main([*command, "--out", "out.npy", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["shape"] == [770]
    assert_close(np.load("out.npy"), np.convolve(signal[100:].astype(float), taps, "valid"))
    assert main(command) == 0
    assert "overlap-save" in capsys.readouterr().out
    assert main([*command, "--out", "taps.npy"]) == main(["convolve", "taps.npy"]) == 2
