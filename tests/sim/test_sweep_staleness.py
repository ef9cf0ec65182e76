"""Which changes make a stored row stale, and which do not."""

import os
import sys
import tracemalloc
from pathlib import Path

import pytest

from godsont.sim.sweep import Point, read_rows
from godsont.sim.sweep.fingerprint import compute_fingerprint
from godsont.user_modules import UserModules
from tests.sim.test_sweep_runner import TINY, run_in_thread


def run_script(config, *, script, n=0):
    """Execute the file ``script``, and return its ``VALUE`` and a token unique to this call."""
    modules = UserModules(Path(script))
    with modules.activate():
        return {"value": modules.run_file()["VALUE"], "token": f"t{os.urandom(8).hex()}"}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    """Write each text of ``files`` to its relative path."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def sweep_script(count=1):
    """Return the rows of ``count`` points of ``app/main.py``."""
    options = [{"script": "app/main.py", "n": n} for n in range(count)]
    return run_in_thread([Point(run_script, TINY, values) for values in options], "r.csv")


@pytest.mark.parametrize(
    ("script", "edited"),
    [
        ("from settings import VALUE", "app/settings.py"),
        ("from space.inner.settings import VALUE", "app/space/inner/settings.py"),
        ("import importlib; VALUE = importlib.import_module('a' + 'b').VALUE", "app/ab.py"),
        ("import sys; sys.path.append('lib'); from common import VALUE", "lib/common.py"),
        ("import pathlib; exec(pathlib.Path('table.txt').read_text())", "table.txt"),
    ],
)
def test_editing_a_file_that_a_point_read_makes_its_row_stale(script, edited):
    write_files({"app/main.py": script, edited: "VALUE = 1"})
    first = sweep_script(2)
    write_files({"app/unrelated.py": "VALUE = 3"})
    assert sweep_script(2) == first
    write_files({edited: "VALUE = 2"})
    assert [row["value"] for row in sweep_script(2)] == [2, 2]
    assert read_rows("r.earlier1.csv") == first


def import_from_extended_path(config):
    """Return ``VALUE`` of a module in a directory that this function adds to ``sys.path``."""
    sys.path.append("extra")
    import extra_settings

    return {"value": sys.modules.pop(extra_settings.__name__).VALUE}


def test_measure_function_may_extend_the_module_search_path(monkeypatch):
    original_path = sys.path[:]
    for value in (1, 22):
        monkeypatch.setattr(sys, "path", original_path[:])
        write_files({"extra/extra_settings.py": f"VALUE = {value}"})
        (row,) = run_in_thread([Point(import_from_extended_path, TINY)], "r.csv")
        assert row["value"] == value


def test_creating_an_optional_file_makes_the_row_stale():
    script = "try:\n    with open('gain') as f: VALUE = int(f.read())\nexcept OSError: VALUE = 0"
    write_files({"app/main.py": script})
    assert sweep_script() == sweep_script()
    write_files({"gain": "7"})
    assert sweep_script()[0]["value"] == 7


def test_a_points_own_output_is_not_a_dependency():
    script = "from pathlib import Path\nPath('o').write_text('1')\nVALUE = Path('o').read_text()"
    write_files({"app/main.py": script})
    first = sweep_script()
    write_files({"o": "edited"})
    assert sweep_script() == first


def test_stale_rows_outside_the_grid_are_not_mixed_with_new_ones():
    script = "import contextlib\nwith contextlib.suppress(OSError): open('absent')\nVALUE = 1"
    write_files({"app/main.py": script})
    sweep_script(3)
    sweep_script(1)
    assert len(read_rows("r.csv")) == 3
    write_files({"app/main.py": "VALUE = 2"})
    sweep_script(1)
    assert [row["value"] for row in read_rows("r.csv")] == [2]
    assert len(read_rows("r.earlier1.csv")) == 3


def test_fingerprint_covers_packages_and_relative_imports_without_running_them(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, "library"])
    imported = {
        "app/package/__init__.py": "from . import first",
        "app/package/first.py": "def f():\n    from .space.second import x",
        "app/package/space/second.py": "from ..third import *",
        "app/package/third.py": "import shared",
        "library/shared.py": "raise SystemExit",
    }
    write_files({"app/block.py": "import package", "app/package/unused.py": "", **imported})
    fingerprints = [compute_fingerprint(["app/block.py"])]
    for name, text in imported.items():
        write_files({name: f"{text}\n# edited"})
        fingerprints.append(compute_fingerprint(["app/block.py"]))
    assert len(set(fingerprints)) == len(imported) + 1
    write_files({"app/package/unused.py": "# edited"})
    assert compute_fingerprint(["app/block.py"]) == fingerprints[-1]


def test_hashing_memory_does_not_grow_with_the_file():
    compute_fingerprint([])
    with Path("large.bin").open("wb") as file:
        file.truncate(32 << 20)
    tracemalloc.start()
    try:
        compute_fingerprint(["large.bin"])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 << 20
