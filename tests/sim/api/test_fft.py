"""The NumPy-style functions and their command line, against NumPy."""

import json

import numpy as np
import pytest
import soundfile

import godsont
from godsont import ChipConfig, RaceMonitor, UsageError
from godsont.sim.cli import main
from tests.support.plans import assert_close, get_error_limit, make_hann, make_noise

TINY = ChipConfig.preset("tiny")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("fft", ()),
        ("fft", (16, 0, "ortho")),
        ("ifft", (7, 1, "forward")),
        ("rfft", (None, -2)),
        ("irfft", ()),
        ("irfft", (9, 0)),
        ("fft2", ((4, 12),)),
        ("ifft2", (None, (2, 0), "ortho")),
        ("rfft2", ()),
        ("irfft2", ((5, 7),)),
        ("fftn", ()),
        ("ifftn", ((-1, 8), (0, 2))),
        ("rfftn", (None, (2, 1), "forward")),
        ("irfftn", ()),
    ],
)
def test_each_function_takes_numpys_arguments(name, arguments):
    signal = make_noise(6, 5, 10, real=name.startswith("r"))
    result = getattr(godsont, name)(signal, *arguments, config=TINY)
    expected = getattr(np.fft, name)(signal.astype(np.result_type(signal, float)), *arguments)
    assert np.asarray(result) is result.output
    assert result.output.dtype == (np.float32 if name.startswith("ir") else np.complex64)
    assert_close(result, expected)


def test_the_inverse_keyword_selects_the_inverse_transform():
    signal = make_noise(4, 48)
    assert_close(
        godsont.fft(signal, inverse=True, config=TINY), np.fft.ifft(signal.astype(complex))
    )
    assert_close(
        godsont.fft2(signal, inverse=True, config=TINY), np.fft.ifft2(signal.astype(complex))
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_spectrograms(seed):
    rng = np.random.default_rng(seed)
    size, real = (
        int(rng.choice([1 << rng.integers(2, 12), rng.integers(2, 600)])),
        rng.random() < 0.5,
    )
    count, hop = (
        int(rng.choice([1, 2, 3, 9])),
        int(rng.choice([size, size // 2, 1, 3, 6, size + 5])),
    )
    window, kernel = rng.choice(["none", "hann"]), rng.choice([None, None, None, "radix2"])
    signal = make_noise((count - 1) * hop + size + min(hop - 1, 1), real=real)
    frames = np.array([signal[n * hop :][:size] for n in range(count)])
    frames = frames * (make_hann(size) if window == "hann" else np.ones(size))
    options = {"config": TINY, "cores": rng.integers(1, 5), "monitors": [RaceMonitor()]}
    result = godsont.spectrogram(signal, size, hop, window=window, kernel=kernel, **options)
    assert_close(result, (np.fft.rfft if real else np.fft.fft)(frames), get_error_limit(size))


def test_a_window_can_be_any_weights():
    signal, weights = make_noise(512), make_noise(512, real=True)
    result = godsont.fft(signal, window=weights, config=TINY)
    assert_close(result, np.fft.fft(signal.astype(complex) * weights))


def test_bins_that_irfft_ignores_are_no_wrong_result():
    assert np.abs(godsont.irfft([1e4j, 0, 0], 5, config=TINY).output).max() < 1e-3


def test_a_result_displays_as_a_table():
    result = godsont.fft(make_noise(16), config=TINY)
    assert f"{result.cycles:,}" in result._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: godsont.rfft(make_noise(64)), "complex"),
        (lambda: godsont.fft(make_noise(64), n=0), "n is 0"),
        (lambda: godsont.fft(make_noise(64), n=2.5), "must be an integer"),
        (lambda: godsont.fft(make_noise(64), n=1 << 40), "global memory"),
        (lambda: godsont.fft(make_noise(64), axis=1), "from -1 to 0"),
        (lambda: godsont.fft(make_noise(64), norm="unit"), "backward, ortho, forward"),
        (lambda: godsont.irfft(make_noise(1)), "at least 1"),
        (lambda: godsont.fftn(make_noise(4, 4), axes=(0, -2)), "none twice"),
        (lambda: godsont.fftn(make_noise(4, 4), (4,), (0, 1)), "1 lengths for 2 axes"),
        (lambda: godsont.fft(make_noise(4, 64), scheme="traditional"), "overlap, serial"),
        (lambda: godsont.fft(make_noise(64), window="hanning"), "hann,"),
        (lambda: godsont.fft(make_noise(64), window=np.ones(63)), "64 finite"),
        (lambda: godsont.fft(make_noise(64), window=np.full(64, 1e300)), "64 finite"),
        (lambda: godsont.fft(make_noise(64), window=[[1], [1, 2]]), "64 finite"),
        (lambda: godsont.fft2(make_noise(64)), "axis is -2"),
        (lambda: godsont.spectrogram(make_noise(100), 128), "100 samples"),
        (lambda: godsont.spectrogram(make_noise(100), 32, 0), "hop is 0; it must be at least 1"),
        (lambda: godsont.spectrogram(make_noise(100_000), 1024, 1), "global memory"),
        (lambda: godsont.rfft(np.ones(64), config=ChipConfig.preset("paper-cache")), "SPM"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(UsageError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "compute_expected"),
    [
        ("--real --start 7", lambda x: np.fft.rfft(x[7:][:2048])),
        ("--window hann --size 100", lambda x: np.fft.fft(x[:100] * make_hann(100))),
        ("--batch 5", lambda x: np.fft.fft(x[:2560].reshape(5, 512))),
        ("--batch 5 --size 6 --axes 0", lambda x: np.fft.fft(x[:30].reshape(5, 6), axis=0)),
        ("--2d", lambda x: np.fft.fft2(x[:1024].reshape(32, 32))),
        ("--2d --batch 8 --inverse", lambda x: np.fft.ifft2(x[:2048].reshape(8, 256))),
        ("--real --inverse --size 99", lambda x: np.fft.irfft(x[:50], 99)),
        ("--size 10 --lengths 24 --norm ortho", lambda x: np.fft.fft(x[:10], 24, norm="ortho")),
        ("--shape 3,4,10 --real", lambda x: np.fft.rfftn(x[:120].reshape(3, 4, 10))),
        ("--hop 999", lambda x: np.fft.rfft([x[n:][:1024] * make_hann(1024) for n in (0, 999)])),
    ],
)
def test_the_command_line(capsys, tmp_path, options, compute_expected):
    signal = make_noise(3000, real=True)
    soundfile.write(tmp_path / "in.wav", signal, 8000, subtype="FLOAT")
    files = [tmp_path / "in.wav", "--out", tmp_path / "out.npy", "--plot", tmp_path / "plot.png"]
    assert main(["fft", *map(str, files), "--chip", "tiny", "--json", *options.split()]) == 0
    expected = compute_expected(signal.astype(float))
    assert json.loads(capsys.readouterr().out)["shape"] == list(expected.shape)
    assert_close(np.load(tmp_path / "out.npy"), expected)


@pytest.mark.parametrize("options", ["--size 1024", "--size 64 --batch 8", "--size 64 --hop 9000"])
def test_the_real_part_of_the_test_signal(capsys, options):
    assert main(["fft", "--real", "--chip", "tiny", "--json", *options.split()]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["shape"][-1] == figures["size"] // 2 + 1


@pytest.mark.filterwarnings("error")
def test_a_file_name_in_any_script_is_plotted_without_warnings(tmp_path):
    path = tmp_path / "日本語 हिन्दी.npy"
    np.save(path, make_noise(64))
    assert main(["fft", str(path), "--chip", "tiny", "--plot", str(tmp_path / "plot.png")]) == 0


def test_a_matrix_file_is_transformed_as_it_is(tmp_path):
    np.save(tmp_path / "in.npy", image := make_noise(15, 60))
    arguments = [f"{tmp_path}/in.npy", "--2d", "--chip", "tiny", "--out", f"{tmp_path}/out.npy"]
    assert main(["fft", *arguments]) == 0
    assert_close(np.load(tmp_path / "out.npy"), np.fft.fft2(image.astype(complex)))
