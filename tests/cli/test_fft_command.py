"""``godsont fft`` as a user calls it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

from godsont import Chip
from godsont.sim.cli import main
from godsont.sim.engine import engine


def run_fft_json(capsys, *arguments):
    assert main(["fft", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_default_run_prints_its_measurements(capsys):
    assert main(["fft"]) == 0
    text = capsys.readouterr().out
    for word in ("65,536", "64 cores", "GFLOPS", "of peak", "error", "DTA", "barrier", "register"):
        assert word in text


def test_json_and_saved_output_match_numpy(capsys, tmp_path):
    samples = np.random.default_rng(1).normal(size=(1500, 2)).astype(np.float32)
    soundfile.write(tmp_path / "two $x^$.wav", samples, 8000, subtype="FLOAT")
    outputs = ("--out", tmp_path / "out.npy", "--plot", tmp_path / "plot.png")
    actual = run_fft_json(
        capsys, tmp_path / "two $x^$.wav", "--chip", "tiny", "--channel", 1, *outputs
    )
    expected = np.fft.fft(samples[:1024, 1].astype(np.float64))
    error = np.linalg.norm(np.load(tmp_path / "out.npy") - expected) / np.linalg.norm(expected)
    assert (actual["size"], actual["cores"], actual["input_samples"]) == (1024, 4, 1500)
    assert actual["rel_error"] == pytest.approx(error) and error < 4e-7
    assert actual["gflops"] == 5 * 1024 * 10 / actual["cycles"]
    assert actual["cycles_per_second"] * actual["wall_seconds"] == pytest.approx(actual["cycles"])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_file_name_that_is_not_utf8_is_escaped_in_the_summary_and_plot(capsys, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9_20240101_120000_100000000_2048000_fc.raw")
    np.ones(64, "<c8").tofile(path)
    assert main(["fft", str(path), "--chip", "tiny", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert "caf\\xe9_" in capsys.readouterr().out
    plot = (tmp_path / "plot.svg").read_text()
    assert "caf\\xe9_" in plot and "Frequency (MHz), centred on 100" in plot


def test_the_satellite_recording_has_its_known_peak(capsys, tmp_path, reference_dir):
    run_fft_json(
        capsys, reference_dir / "signals/satellite/ao73.wav", "--out", tmp_path / "out.npy"
    )
    magnitude = np.abs(np.load(tmp_path / "out.npy"))
    assert 1 + np.argmax(magnitude[1:32768]) == 2351
    assert magnitude[2351] == pytest.approx(1026.435, rel=1e-5)


def test_all_zero_input_has_zero_error(capsys, tmp_path):
    np.save(tmp_path / "zeros.npy", np.zeros(64))
    assert run_fft_json(capsys, tmp_path / "zeros.npy", "--chip", "tiny")["rel_error"] == 0


def test_a_wrong_result_exits_1_and_saves_nothing(capsys, tmp_path, monkeypatch):
    read = Chip.read
    monkeypatch.setattr(Chip, "read", lambda *arguments: read(*arguments) * 1.00001)
    assert main(["fft", "--chip", "tiny", "--size", "64", "--out", str(tmp_path / "x.npy")]) == 1
    assert "result is wrong" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--size 0", "--size is 0"),
        ("--size 1099511627776", "global memory"),
        ("--shape 4,x", "list of integers"),
        ("--shape 4,4 --size 16", "--shape cannot be combined with --size"),
        ("--hop 8 --inverse", "--hop cannot be combined with --inverse"),
        ("--axes 1", "from -1 to 0"),
        ("--size big", "--size"),
        ("--cores 0", "cores"),
        ("--cores 65", "64"),
        ("--chip huge", "paper-64"),
        ("--chip missing.toml", "missing.toml"),
        ("--set l2_bank=4", "l2_banks"),
        ("--in-place --cores 1", "in-place|in place"),
        ("missing.wav", "missing.wav"),
        ("short.npy --batch 11", "10 samples left"),
        ("short.npy --size 64", "10"),
        ("large.npy", "overflow"),
        ("large.npy --out large.npy", "input file"),
        ("--out nowhere/x.npy", "no directory"),
        ("--plot x.txt", ".png"),
    ],
)
def test_usage_error_prints_one_line_before_any_build(
    capsys, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(engine, "build_models", lambda *_: pytest.fail("something was built"))
    np.save("short.npy", np.ones(10))
    np.save("large.npy", np.full(64, 1e38))
    assert main(["fft", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1
    assert any(word in err for word in message.split("|"))


def test_help_imports_no_large_libraries():
    code = (
        "import sys; from godsont.sim.cli import build_parser; build_parser(); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"numpy", b"amaranth", b"matplotlib", b"cocotb"} & set(modules.split())


def has_open_file_in(process, directory):
    """Return whether ``process`` has a file open in ``directory``, even an unnamed one."""
    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    with suppress(FileNotFoundError):  # A descriptor may be closed meanwhile.
        return any(descriptor.readlink().parent == directory for descriptor in descriptors)
    return False


def test_sigint_during_a_run_leaves_no_output(capsys, tmp_path):
    run_fft_json(capsys, "--size", 16)
    arguments = "-m godsont fft --cores 1 --kernel radix2 --out x.npy --packets x.csv"
    with subprocess.Popen(
        [sys.executable, *arguments.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not has_open_file_in(process, tmp_path):  # The packet log's rows.
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("godsont: interrupted\n", 130)
    assert not list(tmp_path.iterdir())


def test_missing_compiler_is_reported_when_installation_is_disabled(tmp_path):
    environment = {"PATH": "", "GODSONT_CACHE_DIR": str(tmp_path), "GODSONT_NO_INSTALL": "1"}
    command = [sys.executable, "-m", "godsont", "fft", "--size", "16"]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1 and "a C++17 compiler" in process.stderr
