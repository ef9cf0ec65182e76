"""The wall time and memory of whole commands, as a user calls them, from a warm cache."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import soundfile

from godsont.errors import ToolError
from godsont.sim.build.cache import get_cache_root
from godsont.sim.util.processes import run_tool
from godsont.sim.util.scratch import create_scratch_directory

COMMANDS = (
    "--help",
    "fft --size 256",
    "fft",
    "fft --engine verilator",
    "fft --kernel radix2",
    "fft --chip paper-cache",
    "fft --size 8192 --cores 37",
    "fft --size 32768 --set mesh_width=5 --set mesh_height=3",
    "fft --size 1048576",
    "fft --2d --batch 512 --size 512",
    "fft short.wav --hop 512",
    "fft long.wav --hop 512",
    "fft long.wav --real --window hann --plot spectrum.png",
    "fft --report report.html --timeline timeline.json",
    "fft --wave fft.fst",
    "fft --packets packets.csv",
    "noc --trace packets.csv",
    "noc --load 0.2",
    "noc --traffic transpose",
    "run kernel.py --arg terms=16",
    "run kernel.py --arg terms=320",
    "correlate short.npy --size 256",
    "correlate long.npy --size 256",
    "stream records",
    "stream fft",
    "interconnect",
    "verilog dta --out dta",
    "verilog chip --out chip",
    "synth router",
    "tb router",
    "sweep fft --chip tiny --out sweep.csv --vary size=16,64,256,1024,4096 --vary cores=1,2,3,4"
    " --vary scheme+kernel=serial+radix2,overlap+radix2,serial+tuned,overlap+tuned,"
    "traditional+radix2",
)
"""The long inputs are ten times the short ones. The sweep has 100 points."""
CALLS = (
    "fft(noise(4096))",
    "fft(noise(300, 128), cores=50)",
    "rfft(noise(131072))",
    "fft2(noise(64, 1024))",
    "spectrogram(noise(100_001), 256, 99)",
    "correlate(noise(5000, 3), 128)",
    "read_signal('long.wav')",
    "Chip().run(lambda core: core.barrier())",
)
_ATTEMPTS = 2  # The first may have to build.
_SHORT_SAMPLES, _SHORT_ROWS, _ANTENNAS = 240_000, 20_000, 5
_CALL_SCRIPT = """
import numpy, godsont
noise = lambda *shape: numpy.random.default_rng(0).normal(size=shape)
godsont.{}
"""
_PLAN_SCRIPT = """
import time
from godsont import ChipConfig
from godsont.sim.api.schemes import plan_transform
start = time.perf_counter()
plan_transform(ChipConfig(), 65536, cores=64)
print(time.perf_counter() - start)
"""


def measure_planning() -> dict[str, float]:
    """Return the time to plan the default FFT in a fresh process, from a warm cache."""
    return {"planning_seconds": float(run_tool([sys.executable, "-c", _PLAN_SCRIPT]))}


def measure_cold_start() -> dict[str, float]:
    """Return the wall time of ``godsont fft`` on a cache that has only the installed tools."""
    with create_scratch_directory() as cache:
        if (tools := get_cache_root() / "tools").exists():
            (cache / "tools").symlink_to(tools)
        start = time.perf_counter()
        run_tool([sys.executable, "-m", "godsont", "fft"], env={"GODSONT_CACHE_DIR": str(cache)})
        return {"cold_start_seconds": time.perf_counter() - start}


def measure_commands() -> dict[str, float]:
    """Return the wall time and peak memory of a whole process for each command and call."""
    runs = {command: ["-m", "godsont", *shlex.split(command)] for command in COMMANDS}
    runs |= {f"godsont.{call}": ["-c", _CALL_SCRIPT.format(call)] for call in CALLS}
    figures: dict[str, float] = {}
    with create_scratch_directory() as scratch:
        _write_inputs(scratch)
        for name, arguments in runs.items():
            seconds, mebibytes = min(_measure_process(arguments, scratch) for _ in range(_ATTEMPTS))
            figures |= {f"seconds: {name}": seconds, f"MiB: {name}": mebibytes}
    return figures


def _write_inputs(directory: Path) -> None:
    """Write the commands' inputs to ``directory``: random WAV and NPY files, and a program."""
    rng = np.random.default_rng(0)
    for name, scale in (("short", 1), ("long", 10)):
        soundfile.write(
            directory / f"{name}.wav", rng.uniform(-1, 1, scale * _SHORT_SAMPLES), 48_000
        )
        np.save(directory / f"{name}.npy", rng.normal(size=(scale * _SHORT_ROWS, _ANTENNAS)))
    shutil.copy(Path(__file__).with_name("long_kernel.py"), directory / "kernel.py")


def _measure_process(arguments: list[str], directory: Path) -> tuple[float, float]:
    """Run Python with ``arguments``, and return its wall seconds and its peak MiB."""
    (directory / "sweep.csv").unlink(missing_ok=True)  # Or the sweep would only resume.
    with TemporaryFile("w+") as log:
        start, command = time.perf_counter(), [sys.executable, *arguments]
        with subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise ToolError(f"`{shlex.join(command)}` failed:\n{log.read()}")
    return seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
