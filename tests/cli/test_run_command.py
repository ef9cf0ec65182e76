"""``godsont run``, as a newcomer would use and misuse it."""

import json
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from godsont.sim.cli import main
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
IDLE = "async def program(core):\n    return core.id\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(source, *options):
        Path("program.py").write_text(dedent(source))
        status = main(["run", "program.py", *options, "--chip", "tiny"])
        return status, *capsys.readouterr()

    return run


def test_a_bare_program_runs_and_shows_its_logs_in_time_order(run):
    source = """
        async def program(core):
            for _ in range(3 - core.id):
                await core.cycle()
            core.log("hello from", core.id)
            return 10 * core.id
        if __name__ == "__main__":
            raise RuntimeError
    """
    status, out, _ = run(source, "--cores", "3", "--out", "ids.npy")
    assert status == 0
    assert [line[-12:] for line in out.splitlines()[:3]] == [f"hello from {n}" for n in (2, 1, 0)]
    assert np.load("ids.npy").tolist() == [0, 10, 20]


def test_main_gets_its_input_cores_and_typed_arguments(run):
    source = """
        from neighbor import program
        def main(chip, signal, cores, count: int, gain=1.0, fast=False, name="", free=None):
            print(signal.tolist(), cores, count, gain, fast, repr(name), free)
            return chip.run(program).cycles + chip.run(program, 1).cycles
    """
    Path("neighbor.py").write_text("async def program(core):\n    await core.barrier()\n")
    np.save("x.npy", np.arange(9.0))
    settings = [f"--arg={text}" for text in ("count=3", "gain=2", "fast=yes", "name=7", "free=.5")]
    options = "x.npy --start 2 --size 2 --cores 3 --json --out cycles.npy"
    status, out, err = run(source, *options.split(), *settings)
    assert (status, err) == (0, "[2.0, 3.0] 3 3 2.0 True '7' 0.5\n")
    assert (json.loads(out)["runs"], json.loads(out)["cycles"]) == (2, np.load("cycles.npy"))


def test_json_holds_the_logs_and_listings(capsys):
    options = "--chip tiny --arg size=300 --listing --json"
    assert main(["run", str(EXAMPLES / "peak.py"), *options.split()]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert [text.split(":")[0] for text in figures["listings"]] == ["clear", "search", "choose"]
    assert figures["logs"][0]["text"].startswith("the peak is sample")
    assert set(figures["regions"]) == {"search", "combine"}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("x = 1", "", "must define `def main(chip)`"),
        ("def main(): pass", "", "must define `def main(chip)`"),
        ("async def main(core): pass", "", "must define `def main(chip)`"),
        ("def program(core): pass", "", "async def program(core)"),
        ("async def program(): pass", "", "async def program(core)"),
        ("def main(chip): pass", "", "must call chip.run"),
        ("def main(chip): chip.run(lambda core: None)", "", "must be an `async def"),
        ("def main(chip, signal): pass", "", "needs an input signal"),
        ("def main(chip, n): pass", "", "needs a value for n; set it with --arg"),
        ("def main(chip, n=1): pass", "--arg n=1.5", "expects int"),
        ("def main(chip, n=1): pass", "--arg m=1", "no argument 'm'; it has n"),
        (IDLE, "--arg n", "NAME=VALUE"),
        (IDLE, "x.npy", "takes no input signal"),
        (IDLE, "--size 4", "--size applies to INPUT"),
        (IDLE, "--cores 5", "from 1 to 4"),
        (IDLE, "--max-cycles 0", "max_cycles is 0"),
        (IDLE, "x.npy --out x.npy", "is the input file"),
        (IDLE, "--timeline t.txt", "must end in .json"),
        (IDLE, "--report nowhere/r.html", "no directory"),
        ("async def program(core): pass", "--out x.npy", "--out saves an array"),
        ("async def program(core): core.alloc(24_600)", "", "24 bytes too large"),
        ("def main(chip):\n  chip.alloc(-1)", "", "(program.py:2)"),
        ("async def program(core):\n  await core.read(0.5)", "", "(program.py:2)"),
        ("async def program(core): core.barrier()", "", "program.py:1 was never awaited"),
        (
            "async def step(core): pass\nasync def program(core): step(core)",
            "",
            "'step' was never awaited (program.py:2)",
        ),
    ],
)
def test_usage_error_prints_one_line(run, source, options, message):
    np.save("x.npy", np.ones(4))
    status, out, err = run(source, *options.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert np.load("x.npy").tolist() == [1] * 4


def test_a_missing_program_is_named(capsys):
    assert main(["run", "absent.py"]) == 2
    assert "absent.py does not exist" in capsys.readouterr().err


@pytest.mark.parametrize(
    "source",
    [
        "\n1 / 0",
        "\ndef broken(:",
        "def main(chip):\n    1 / 0",
        "async def program(core):\n    await core.cycle() / 0",
        "from godsont import kernel\nbad = kernel(lambda: 1 / 0)\n"
        "async def program(core): await core.call(bad)",
    ],
)
def test_an_exception_keeps_the_users_frames_and_no_others(run, source):
    status, _, err = run(source)
    frames = [line for line in err.splitlines() if line.startswith("  File")]
    assert status == 1
    assert all('"program.py"' in frame for frame in frames)
    assert "line 2" in frames[-1]


def test_failed_assertion_is_wrong_result_and_report_is_written(run):
    source = IDLE + "def main(chip):\n    assert not chip.run(program), 'too slow'"
    status, _, err = run(source, "--report", "r.html", "--out", "x.npy")
    assert (status, err) == (1, "godsont: a check failed (program.py:4): too slow\n")
    assert "too slow" in Path("r.html").read_text()
    assert not Path("x.npy").exists()


def test_race_check_is_on_by_default(run):
    source = "async def program(core): await core.read(core.spm_base)"
    status, _, err = run(source, "--timeline", "t.json")
    assert status == 1 and "nothing has written" in err
    assert "nothing has written" in Path("t.json").read_text()
    assert run(source, "--no-race-check")[0] == 0


def test_the_cycle_limit_stops_a_run_and_shows_only_the_logs_that_it_reached(run):
    source = """
        async def program(core):
            for step in range(1000):
                core.log("step", step)
                await core.barrier()
    """
    status, out, err = run(source, "--max-cycles", "200", "--cores", "1", "--packets", "p.csv")
    assert status == 1 and "stopped at cycle 200" in err
    cycles = [int(line.split()[1].rstrip(",")) for line in out.splitlines()]
    assert cycles[-1] <= 200 < cycles[-1] + cycles[1]
    assert len(Path("p.csv").read_text().splitlines()) > len(cycles)


def test_json_holds_what_main_returned(run):
    source = """
        import numpy as np
        def main(chip):
            chip.run(lambda core: core.barrier())
            values = np.array([1.5, np.nan, -np.inf], np.float32)
            return {"values": values, "peak": np.complex64(1 - 2j), 3: (np.int8(4), None, "x")}
    """
    status, out, _ = run(source, "--json")
    assert status == 0
    expected = {"values": [1.5, "nan", "-inf"], "peak": [1, -2], "3": [4, None, "x"]}
    assert json.loads(out)["output"] == expected


@pytest.mark.parametrize(
    ("parameter", "text", "expected"),
    [
        ("value: str | None = None", "1.10", "'1.10'"),
        ("value: 'str | None' = None", "007", "'007'"),
        ("value: float | None = None", "2", "2.0"),
        ("value: int | str = 1", "all", "'all'"),
        ("value: Literal['1', '2'] | None = '1'", "2", "'2'"),
        ("value: Undefined = 'a'", "1e3", "'1e3'"),
    ],
)
def test_argument_text_takes_annotated_type(run, parameter, text, expected):
    source = f"""
        from typing import Literal
        def main(chip, {parameter}):
            chip.run(lambda core: core.barrier())
            print(repr(value))
    """
    status, out, _ = run(source, "--arg", f"value={text}")
    assert (status, out.splitlines()[0]) == (0, expected)
