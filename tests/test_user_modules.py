"""Users' files import the modules beside them afresh, and leave the process's modules alone."""

import sys
from importlib import import_module

import pytest

from godsont.hdl.plugins import load_class
from godsont.user_modules import UserModules


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def run_file(path):
    modules = UserModules(path)
    with modules.activate():
        return modules.run_file()


@pytest.mark.parametrize(
    ("module", "files"),
    [
        ("counters", ["counters.py"]),
        ("helpers.counters", ["helpers/counters.py"]),
        ("helpers.counters", ["helpers/__init__.py", "helpers/counters.py"]),
    ],
)
def test_module_state_and_code_do_not_outlive_a_run(tmp_path, module, files):
    program = f"from {module} import VALUES\nVALUES.append(0)"
    write_files(tmp_path, {"main.py": program} | dict.fromkeys(files, "VALUES = [1]"))
    original_path = sys.path[:]
    assert [run_file(tmp_path / "main.py")["VALUES"] for _ in range(2)] == [[1, 0], [1, 0]]
    write_files(tmp_path, {files[-1]: "VALUES = [2]"})
    assert run_file(tmp_path / "main.py")["VALUES"] == [2, 0]
    assert module not in sys.modules
    assert sys.path == original_path


def test_module_from_an_added_search_path_is_imported_afresh(tmp_path):
    program = f"import sys\nsys.path.append({str(tmp_path / 'common')!r})\n"
    program += "from shared_state import VALUES\nVALUES.append(0)"
    write_files(tmp_path, {"app/main.py": program, "common/shared_state.py": "VALUES = []"})
    assert [run_file(tmp_path / "app/main.py")["VALUES"] for _ in range(2)] == [[0], [0]]


def test_callers_module_of_the_same_name_is_hidden_and_restored(tmp_path, monkeypatch):
    files = {"host/options.py": "X = 1", "app/options.py": "X = 2"}
    write_files(tmp_path, files | {"app/main.py": "from options import X"})
    monkeypatch.syspath_prepend(tmp_path / "host")
    host_module = import_module("options")
    assert run_file(tmp_path / "app/main.py")["X"] == 2
    assert sys.modules.pop("options") is host_module


def test_one_instance_keeps_its_modules_between_activations(tmp_path):
    program = "import state\ndef is_same():\n    import state as again\n    return again is state"
    write_files(tmp_path, {"main.py": program, "state.py": ""})
    modules = UserModules(tmp_path / "main.py")
    with modules.activate():
        is_same = modules.run_file()["is_same"]
    with modules.activate():
        assert is_same()


def test_installed_libraries_stay_loaded(tmp_path, monkeypatch):
    files = {"site/some_library.py": "", "site/some_library-1.dist-info/METADATA": ""}
    write_files(tmp_path, files | {"main.py": "import colorsys, some_library"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    names = run_file(tmp_path / "main.py")
    assert names["colorsys"] is sys.modules["colorsys"]
    assert names["some_library"] is sys.modules.pop("some_library")


def test_user_block_is_reloaded_when_its_sibling_changes(tmp_path):
    block = "from depths import DEPTH\nclass Block:\n    depth = DEPTH"
    for depth in (1, 2):
        write_files(tmp_path, {"block.py": block, "depths.py": f"DEPTH = {depth}"})
        assert load_class("router", f"{tmp_path / 'block.py'}:Block").depth == depth


def test_user_block_imports_its_sibling_inside_a_method(tmp_path):
    block = "class Block:\n def get_depth(self):\n  import depths\n  return depths.DEPTH"
    for depth in (1, 2):
        write_files(tmp_path, {"block.py": block, "depths.py": f"DEPTH = {depth}"})
        assert load_class("router", f"{tmp_path / 'block.py'}:Block")().get_depth() == depth
        assert "depths" not in sys.modules
