"""The runner, with a measure function that needs no chip and logs each call."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from random import Random

import pytest

from godsont import ChipConfig, GodsontError, UsageError
from godsont.sim.sweep import Point, open_executor, read_rows, require_success, run_sweep
from godsont.sim.sweep.fingerprint import compute_package_fingerprint
from tests.support.paths import ROOT

TINY = ChipConfig.preset("tiny")


def measure_square(config, *, n, directory, behaviour=""):
    """Log the call, then block, die or raise as ``behaviour`` selects, and return a result."""
    with Path(directory, "calls").open("a") as calls:
        print(n, os.getpid(), os.getppid(), file=calls)
    while behaviour == "waits" and not Path(directory, "release").exists():
        time.sleep(0.02)
    if behaviour == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    if behaviour == "raises":
        raise ValueError("=no\nresult")
    return {"square": n * n * config.buffer_depth, "env": {"jobs": os.environ.get("GODSONT_JOBS")}}


def make_points(directory, behaviours, config=TINY, **fields):
    """Return a point of ``measure_square`` for each of ``behaviours``, with ``n`` from 0."""
    options = [
        {"n": n, "directory": str(directory), "behaviour": behaviour}
        for n, behaviour in enumerate(behaviours)
    ]
    return [Point(measure_square, config, point_options, **fields) for point_options in options]


def read_calls(directory):
    """Return ``n``, the process ID and the parent process ID of each call so far."""
    log = directory / "calls"
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def run_in_thread(points, path):
    """Run a sweep without starting worker processes."""
    with ThreadPoolExecutor(1) as executor:
        return run_sweep(points, path, executor=executor)


def wait_until(condition):
    """Poll ``condition`` until it is true, and fail the test after two minutes."""
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("timed out waiting for the condition")


def is_running(pid):
    """Return whether the process ``pid`` exists and is not a zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.fixture
def change_release(monkeypatch):
    """A function that changes the package fingerprint, as an upgrade would."""

    def change():
        monkeypatch.setattr("godsont.sim.sweep.fingerprint._NUMERIC_LIBRARIES", ("pytest",))
        compute_package_fingerprint.cache_clear()

    yield change
    compute_package_fingerprint.cache_clear()


def test_rows_hold_results_config_and_version_and_failures_are_isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("GODSONT_JOBS", "3")
    path, points = tmp_path / "r.csv", make_points(tmp_path, ["", "dies", "raises", ""])
    with open_executor(jobs=1) as executor:
        rows = run_sweep(points, path, executor=executor)
    assert [row.get("square") for row in rows] == [0, None, None, 36]
    assert "died" in rows[1]["error"]
    assert rows[2]["error"] == "ValueError: =no result"
    assert rows[3]["env.jobs"] == "1"
    for row in rows:
        settings = {k.removeprefix("config."): v for k, v in row.items() if k.startswith("config.")}
        assert ChipConfig(**settings) == TINY
        assert (row["version"], row["format"]) == (version("godsont"), 1)
    with pytest.raises(GodsontError, match="2 of 4 points failed"):
        require_success(rows, path)


def test_file_truncated_at_any_byte_resumes_with_only_the_missing_points(tmp_path):
    path, points = tmp_path / "r.csv", make_points(tmp_path, [""] * 4, labels={"note": 'a,"b" é'})
    expected, data = run_in_thread(points, path), path.read_bytes()
    ends = [n for n, byte in enumerate(data) if byte == ord("\r")]
    within_character = data.rindex("é".encode()) + 1
    offsets = Random(1).sample(range(ends[0], len(data)), 25)
    for offset in (*offsets, *ends, ends[-1] - 1, ends[2] + 1, within_character):
        path.write_bytes(data[:offset])
        (tmp_path / "calls").write_text("")
        assert run_in_thread(points, path) == expected
        assert [n for n, *_ in read_calls(tmp_path)] == [
            n for n in range(4) if ends[n + 1] > offset
        ]


def test_only_failed_points_and_those_of_another_config_are_measured_again(tmp_path):
    path, deeper = tmp_path / "r.csv", TINY.changed({"buffer_depth": 8})
    run_in_thread(make_points(tmp_path, ["raises", ""]), path)
    run_in_thread(make_points(tmp_path, ["raises", ""]), path)
    assert [n for n, *_ in read_calls(tmp_path)] == [0, 1, 0]
    assert run_in_thread(make_points(tmp_path, ["raises", ""], deeper), path)[1]["square"] == 8
    assert [row.get("square") for row in read_rows(path)] == [None, 4, None, 8]


@pytest.mark.parametrize("edited", ["input.txt", "router.py", "arbiter.py", "package"])
def test_an_edit_makes_rows_stale_and_a_copy_keeps_them(tmp_path, change_release, edited):
    for name, text in {"input.txt": "", "router.py": "import arbiter", "arbiter.py": ""}.items():
        (tmp_path / name).write_text(text)
    config = TINY.changed({"router": f"{tmp_path}/router.py:UserRouter"})
    path, points = (
        tmp_path / "r.csv",
        make_points(tmp_path, [""], config, files=(tmp_path / "input.txt",)),
    )
    first = run_in_thread(points, path)
    (tmp_path / "unrelated.py").write_text("x = 1")
    assert run_in_thread(points, path) == first
    if edited == "package":
        change_release()
    else:
        (tmp_path / edited).write_text("x = 1")
    assert run_in_thread(points, path)[0]["code"] != first[0]["code"]
    assert len(read_calls(tmp_path)) == 2
    assert read_rows(tmp_path / "r.earlier1.csv") == first


def test_a_new_release_does_not_mix_its_rows_with_old_ones(tmp_path, change_release):
    path = tmp_path / "r.csv"
    old = run_in_thread(make_points(tmp_path, [""]), path)
    change_release()
    new = run_in_thread(
        make_points(tmp_path, [""], ChipConfig()), path
    )  # As with a new config field.
    assert (read_rows(path), read_rows(tmp_path / "r.earlier1.csv")) == (new, old)


def test_a_point_whose_file_is_edited_while_it_runs_fails(tmp_path):
    (tmp_path / "calls").touch()
    points = make_points(tmp_path, [""], files=(tmp_path / "calls",))
    assert "source files differ" in run_in_thread(points, tmp_path / "r.csv")[0]["error"]


@pytest.mark.parametrize(
    "content", [b"name,grade\nAda,1\n", b"\xff\xfe\x00", b"format,point\n1,2\n"]
)
def test_file_that_is_not_a_sweep_is_not_overwritten(tmp_path, content):
    (path := tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(UsageError, match="unchanged"):
        run_in_thread(make_points(tmp_path, [""]), path)
    assert path.read_bytes() == content


def test_text_never_becomes_a_formula_or_a_number(tmp_path):
    texts = ["=1+1", "+x", "-x", "@x", "'x", "007", "1e5", "true", "1,5", 'a,"b";c', "\t=x"]
    texts += ["1-2", "3/4", "10:30", "MAR1", "2 Jan", "50%", "$5", "(5)", "#N/A", "1.10", "1 000"]
    labels = {f"={n}": text for n, text in enumerate(texts)} | {"minus": -3, "flag": True}
    (row,) = run_in_thread(make_points(tmp_path, [""], labels=labels), tmp_path / "r.csv")
    assert {name: row[name] for name in labels} == labels | {"=10": "=x"}
    cells = [text for line in csv.reader((tmp_path / "r.csv").open()) for text in line]
    assert [text for text in cells if text.startswith(tuple("=+-@\t"))] == ["-3"]
    assert {f"'{text.strip()}" for text in texts if text != 'a,"b";c'} <= set(cells)


def test_a_measure_must_be_importable():
    with pytest.raises(UsageError, match="top level"):
        Point(lambda config: {}, TINY)


BEHAVIOURS = ["", "", "waits", ""]


def sweep_in_process(directory):
    """Run the sweep of ``BEHAVIOURS`` on one worker process."""
    with open_executor(jobs=1) as executor:
        run_sweep(make_points(directory, BEHAVIOURS), Path(directory, "r.csv"), executor=executor)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_leaves_no_worker_and_resumes(tmp_path, stop_signal):
    path = tmp_path / "r.csv"
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"from {__name__} import sweep_in_process as s; s({str(tmp_path)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, process_group=0) as sweep:
        try:
            wait_until(lambda: len(read_calls(tmp_path)) == 3 and len(read_rows(path)) == 2)
            with pytest.raises(UsageError, match="another sweep is writing"):
                run_in_thread(make_points(tmp_path, BEHAVIOURS), path)
            # Ctrl-C reaches every process of the group.
            (os.killpg if stop_signal == signal.SIGINT else os.kill)(sweep.pid, stop_signal)
            sweep.wait(60)  # The third point would never end by itself.
            wait_until(lambda: not is_running(read_calls(tmp_path)[-1][1]))
        finally:
            (tmp_path / "release").touch()
    assert [row["square"] for row in run_in_thread(make_points(tmp_path, BEHAVIOURS), path)] == [
        0,
        4,
        16,
        36,
    ]
    assert [n for n, *_ in read_calls(tmp_path)] == [0, 1, 2, 2, 3]


@pytest.fixture
def cluster(tmp_path):
    """A real Dask scheduler and two workers on loopback: its address, and the processes."""
    pytest.importorskip("distributed")
    scheduler_file = tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--scheduler-file", scheduler_file, "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *shared],
                cwd=tmp_path,
                env={**os.environ, "PYTHONPATH": str(ROOT)},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        processes = [start("scheduler", "--port", "0"), start(*worker), start(*worker)]
        wait_until(
            lambda: scheduler_file.exists() and scheduler_file.read_text().strip().endswith("}")
        )
        yield json.loads(scheduler_file.read_text())["address"], processes


def test_a_cluster_finishes_the_sweep_although_a_worker_is_killed(tmp_path, cluster):
    address, (_, killed_worker, surviving_worker) = cluster
    points = make_points(tmp_path, ["waits"] * 6)
    with open_executor(scheduler=address) as executor, ThreadPoolExecutor(1) as background:
        sweep = background.submit(run_sweep, points, tmp_path / "r.csv", executor=executor)
        try:
            wait_until(
                lambda: (
                    {call[2] for call in read_calls(tmp_path)}
                    == {killed_worker.pid, surviving_worker.pid}
                )
            )
            killed_worker.kill()
        finally:
            (tmp_path / "release").touch()
        rows = sweep.result(120)
    assert [row["square"] for row in rows] == [4 * n * n for n in range(6)]
    assert {n for n, _, parent in read_calls(tmp_path) if parent == surviving_worker.pid} == set(
        range(6)
    )


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_scheduler_ends_the_sweep(tmp_path, cluster, monkeypatch, stop_signal):
    address, (scheduler, *_) = cluster
    points = make_points(tmp_path, ["waits"] * 3)
    with open_executor(scheduler=address) as executor, ThreadPoolExecutor(1) as background:
        sweep = background.submit(run_sweep, points, tmp_path / "r.csv", executor=executor)
        wait_until(lambda: read_calls(tmp_path))
        monkeypatch.setattr("godsont.sim.sweep.dask_cluster.RESPONSE_TIMEOUT_SECONDS", 1)
        scheduler.send_signal(stop_signal)
        with pytest.raises(GodsontError, match="run the sweep again"):
            sweep.result(120)


def test_a_server_that_accepts_but_never_responds_times_out(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("godsont.sim.sweep.dask_cluster.CONNECT_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(UsageError, match="cannot reach"), open_executor(scheduler=address):
            pass


CALL_HISTORY = []


def count_calls(config, *, n):
    """Return how often this module has been called, which is module-level state."""
    CALL_HISTORY.append(n)
    return {"call_count": len(CALL_HISTORY)}


def test_module_state_of_a_measure_function_does_not_reach_the_next_point(tmp_path):
    points = [Point(count_calls, TINY, {"n": n}) for n in range(2)]
    with open_executor(jobs=1) as executor:
        rows = run_sweep(points, tmp_path / "r.csv", executor=executor)
    assert [row["call_count"] for row in rows] == [1, 1]
