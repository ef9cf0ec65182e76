"""What every command shares: signals, output errors, messages and the Makefile."""

import json
import os
import shutil
import signal
import subprocess
import sys
from argparse import ArgumentParser

import numpy as np
import pytest

from godsont.sim.cli.flags import translate_parameters
from tests.support.paths import ROOT

COMMAND = [sys.executable, "-m", "godsont"]
ENDLESS_PROGRAM = """
async def program(core):
    await core.barrier()
    if core.id == 0:
        print("running", flush=True)
    while True:
        await core.barrier()
"""


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM])
def test_signal_gives_one_message_and_leaves_no_files(tmp_path, signal_number):
    (tmp_path / "endless.py").write_text(ENDLESS_PROGRAM)
    arguments = "run endless.py --chip tiny --packets p.csv --timeline t.json --report r.html"
    with subprocess.Popen(
        [*COMMAND, *arguments.split()],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal_number)
        _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors.splitlines()[-1]) == (130, "godsont: interrupted")
    assert "Traceback" not in errors
    assert os.listdir(tmp_path) == ["endless.py"]


def test_full_standard_output_gives_one_message():
    with open("/dev/full", "w") as full_device:
        process = subprocess.run(
            [*COMMAND, "interconnect"], stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert process.returncode == 2
    assert process.stderr == "godsont: [Errno 28] No space left on device\n"


def test_file_names_need_not_be_utf8(tmp_path):
    stem = os.fsdecode(b"caf\xe9")
    np.save(tmp_path / f"{stem}.npy", np.ones(4))
    shutil.copy(ROOT / "examples/first_copy.py", tmp_path / f"{stem}.py")
    arguments = [f"{stem}.py", f"{stem}.npy", "--chip=tiny", f"--report={stem}.html"]
    process = subprocess.run(
        [*COMMAND, "run", *arguments],
        cwd=tmp_path,
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "utf-8:strict"},
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(b"caf")
    assert (tmp_path / f"{stem}.html").exists()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("raise `max_cycles`", "raise --max-cycles"),
        ('use `in_place=True` or `kernel="radix2"`', "use --in-place or --kernel radix2"),
        ("use `in_place=False`", "use no --in-place"),
        ("use `check_races=False`", "use --no-race-check"),
        ("`idle` is high; put `await` first", "`idle` is high; put `await` first"),
    ],
)
def test_parameters_are_translated_to_flags(message, expected):
    parser = ArgumentParser()
    parser.add_argument("-m", "--max-cycles")
    parser.add_argument("--kernel")
    parser.add_argument("--in-place", action="store_true")
    parser.add_argument("--no-race-check", action="store_false", dest="check_races")
    assert translate_parameters(message, parser) == expected


@pytest.mark.parametrize(
    "name",
    ["a$(shell touch marker).wav", "b$(1.wav", '`touch marker`; it\'s "#1" \\ %.wav', "c\nd.wav"],
)
def test_make_passes_file_names_as_text(tmp_path, name):
    shutil.copy(ROOT / "Makefile", tmp_path)
    mock_command = tmp_path / ".venv/bin/godsont"
    mock_command.parent.mkdir(parents=True)
    mock_command.write_text(f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv))")
    mock_command.chmod(0o755)
    variables = [f"INPUT={name}", f"PLOT={name}", f"WAVES={name}", "ARGS=-a -b"]
    process = subprocess.run(
        ["make", "-s", "-o", ".venv/.ready", "sim", *variables],
        cwd=tmp_path,
        capture_output=True,
        check=True,
        env={"PATH": os.environ["PATH"]},
    )
    assert json.loads(process.stdout)[1:] == ["fft", name, "--plot", name, "-a", "-b"]
    assert not (tmp_path / "marker").exists()
