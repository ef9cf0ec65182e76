"""The command ``godsont sweep``."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pytest

from godsont import ChipConfig, fft
from godsont.sim.cli import main
from godsont.sim.signals import seeded_signal
from godsont.sim.sweep import only, read_rows, select
from godsont.sim.sweep.columns import METADATA_COLUMNS, PROGRAM_RESULTS
from godsont.sim.sweep.grid import parse_axis
from tests.support.paths import ROOT

PROGRAM = """
from helper import FACTOR
print("loading")

def main(chip, reads: int = 1, signal=None):
    async def program(core):
        for _ in range(reads):
            await core.cycle()
    print("running")
    assert reads != 3, "invalid read count"
    chip.run(program)
    return {"scaled": FACTOR * reads, "samples": 0 if signal is None else len(signal)}
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def sweep(arguments):
    """Run ``godsont sweep`` with shell-style ``arguments``, and return its exit status."""
    return main(["sweep", *shlex.split(arguments)])


def read_documented_commands(block):
    """Return the arguments of each command in shell block number ``block`` of the manual."""
    text = (ROOT / "docs/sweeps.md").read_text()
    commands = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[block].replace("\\\n", "")
    return [line.removeprefix("godsont sweep") for line in commands.splitlines()]


def test_the_documented_sweeps_run_and_redraw(directory):
    for command in read_documented_commands(0):
        assert sweep(command) == 0
    rows = read_rows("sizes.csv")
    expected = fft(seeded_signal(1024), config=ChipConfig.preset("tiny"), cores=4)
    assert len(rows) == 6
    assert only(rows, size=1024, cores=4)["cycles"] == expected.cycles
    assert (directory / "sizes.pdf").read_bytes().startswith(b"%PDF")
    assert sweep("sizes.csv --plot again.png") == 0
    assert (directory / "again.png").read_bytes() == (directory / "sizes.png").read_bytes()
    shallow, deep = (only(read_rows("noc.csv"), load=0.6, buffer_depth=n) for n in (2, 4))
    assert shallow["latency"] > deep["latency"]


def test_documented_arbiter_sweep_plots_gflops_against_area(directory):
    shutil.copytree(ROOT / "examples", directory / "examples")
    (command,) = read_documented_commands(1)
    assert sweep(command) == 0
    rows = read_rows("arbiters.csv")
    shallow, deep = ([row["area"] for row in select(rows, buffer_depth=n)] for n in (2, 4))
    assert max(shallow) < min(deep)
    assert len({row["area"] for row in rows}) == 4
    assert len({row["cycles"] for row in rows}) > 2  # The example's arbiter is really in use.
    assert (directory / "arbiters.png").read_bytes().startswith(b"\x89PNG")


def test_a_users_program_with_failed_points_and_an_edit(directory, capfd):
    (directory / "program.py").write_text(PROGRAM)
    (directory / "helper.py").write_text("FACTOR = 10")
    np.save("samples.npy", np.ones(20, np.float32))
    command = (
        "program.py --chip tiny --set input=samples.npy --vary reads=2,3,9 --vary l2_banks=4,5"
    )
    assert sweep(f"{command} --json --plot program.svg -y result.scaled") == 1
    rows = json.loads(capfd.readouterr().out)["rows"]
    assert [row.get("result.scaled") for row in rows] == [20, None, None, None, 90, None]
    assert rows[0]["result.samples"] == 20
    assert rows[0]["cycles"] < rows[4]["cycles"]
    assert "l2_banks is 5" in rows[1]["error"]
    assert "invalid read count" in rows[2]["error"]
    assert (directory / "program.svg").exists()

    (directory / "helper.py").write_text("FACTOR = 100")
    assert sweep(command) == 1
    assert read_rows("sweep.csv")[0]["result.scaled"] == 200

    before = (directory / "sweep.csv").read_bytes()
    assert sweep("fft --chip tiny --set size=16") == 2
    assert "holds another sweep" in capfd.readouterr().err
    assert (directory / "sweep.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fft --vary l2_bank=1,2", "the nearest is 'l2_banks'"),
        ("noc --vary size=16", "unknown setting 'size'"),
        ("fft --vary size", "KEY=VALUE"),
        ("fft --vary size=16,", "KEY=VALUE"),
        ("fft --vary size+cores=16,32", "2 values joined by +"),
        ("fft --vary size=16,32 --set size=64", "given twice"),
        ("fft --vary size=0,-1", "at least 1"),
        ("fft --vary inverse=yes,no", "true or false"),
        ("fft --vary buffer_depth=0,99", "buffer_depth is 0"),
        ("fft --vary chip=tiny,huge", "unknown preset"),
        ("fft --chip tiny --set size=16 --set router=none.py:UserRouter", "none.py"),
        ("fft --chip tiny --area rooter", "no block 'rooter'"),
        ("fft --liberty cells.lib", "add --area"),
        ("fft --out results.txt", "must end in .csv"),
        ("fft --plot plot.gif", "must end in .png"),
        ("fft --chip tiny --set size=16 --jobs 0", "at least 1"),
        ("fourier", "name fft, noc"),
        ("missing.py", "does not exist"),
        ("missing.csv", "cannot be read"),
        ("old.csv --vary size=16", "only shown"),
    ],
)
def test_bad_usage_gets_one_message_and_writes_nothing(directory, capsys, arguments, message):
    assert sweep(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(directory.iterdir())


def test_axis_is_split_into_steps_of_text():
    assert parse_axis("in-place=true, false") == [{"in_place": "true"}, {"in_place": "false"}]
    assert parse_axis("a+b=1+x,0.5+y.py:Z") == [{"a": "1", "b": "x"}, {"a": "0.5", "b": "y.py:Z"}]


def write_program(directory, parameters, result):
    """Write ``program.py``, whose ``main`` has ``parameters`` and returns ``result``."""
    (directory / "program.py").write_text(
        "async def program(core):\n    await core.cycle()\n"
        f"def main(chip, {parameters}):\n    chip.run(program)\n    return {result}\n"
    )


def test_parameters_never_replace_measured_or_metadata_columns(directory):
    names = ["cycles", "result", "error", "version", "point", "input", "max_cycles", "area"]
    write_program(directory, ", ".join(f"{name}=0" for name in names), " + ".join(names))
    settings = " ".join(f"--set {name}=1" for name in names[1:])
    assert sweep(f"program.py --chip tiny --jobs 1 --vary cycles=100,200 {settings}") == 0
    first, second = read_rows("sweep.csv")
    assert [first[f"arg.{name}"] for name in names] == [100] + [1] * 7
    assert (first["result"], second["result"]) == (107, 207)
    assert first["cycles"] == second["cycles"] < 100
    results = {name for name in first if "." not in name} - {"chip", "cores", *METADATA_COLUMNS}
    assert results <= set(PROGRAM_RESULTS)


def test_arguments_are_converted_as_godsont_run_converts_them(directory):
    write_program(directory, 'label="", note="", gain=1.0', "repr((label, note, gain))")
    labels = ["1.1", "1.10", "0x10", "1e3", "true", "007", "2027-01-07"]
    options = f"--vary label={','.join(labels)} --set 'note= a,b+c' --set gain=2"
    assert sweep(f"program.py --chip tiny --jobs 1 {options}") == 0
    rows = read_rows("sweep.csv")
    assert [row["label"] for row in rows] == labels
    assert [row["result"] for row in rows] == [repr((label, " a,b+c", 2.0)) for label in labels]


def test_editing_the_other_file_of_a_sigmf_pair_makes_rows_stale(directory):
    write_program(directory, "signal", "float(signal.max())")
    metadata = {"global": {"core:datatype": "rf32_le"}, "captures": [], "annotations": []}
    (directory / "a.sigmf-meta").write_text(json.dumps(metadata))
    for value in (1, 5):
        np.full(16, value, "<f4").tofile("a.sigmf-data")
        assert sweep("program.py --chip tiny --jobs 1 --set input=a.sigmf-meta") == 0
        assert read_rows("sweep.csv")[0]["result"] == value


def test_another_yosys_version_makes_only_area_rows_stale(directory, monkeypatch):
    def sweep_and_list_copies():
        assert sweep("noc --chip tiny --jobs 1 --out plain.csv") == 0
        assert sweep("noc --chip tiny --jobs 1 --out area.csv --area router") == 0
        return [path.name for path in directory.glob("*.earlier*")]

    assert sweep_and_list_copies() == sweep_and_list_copies() == []
    monkeypatch.setattr("godsont.sim.export.yosys.get_yosys_version", lambda: "Yosys 99.0")
    assert sweep_and_list_copies() == ["area.earlier1.csv"]


def test_file_names_that_are_not_utf8_resume_and_plot(directory):
    write_program(directory, "signal", "len(signal)")
    name = os.fsdecode(b"caf\xe9")
    (directory / "program.py").rename(f"{name}.py")
    for length in (3, 4):
        np.save(f"{name}{length}.npy", np.ones(length))
    options = f"--vary input={name}3.npy,{name}4.npy --out {name}.csv --plot {name}.png"
    assert sweep(f"{name}.py --chip tiny --jobs 1 {options}") == 0
    contents = (directory / f"{name}.csv").read_bytes()
    assert [row["result"] for row in read_rows(f"{name}.csv")] == [3, 4]
    assert sweep(f"{name}.py --chip tiny --jobs 1 {options}") == 0
    assert (directory / f"{name}.csv").read_bytes() == contents
