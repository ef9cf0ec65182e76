"""Code that follows the manual of release 0.1.0 keeps working."""

import inspect
import json
import re
import runpy
import shutil
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import soundfile

from godsont import ChipConfig, run_program
from godsont.sim.cli import main
from tests.support.manual import follow_page, read_code_blocks
from tests.support.paths import ROOT

RELEASE = Path(__file__).with_name("release_0_1")
TINY = ChipConfig.preset("tiny")
PROGRAMS = ["fir", "first_copy", "matmul", "peak", "reduction", "stencil", "transpose"]
PAGES = ["readme", "configuration", "core", "correlator", "energy", "fft-algorithm", "fft"]
PAGES += ["kernels", "network", "signals", "stream", "waves"]


def load_json(name):
    return json.loads((RELEASE / name).read_text())


def iter_keys(value, prefix=""):
    """Yield the dotted path of every key in a JSON value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from iter_keys(item, f"{prefix}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from iter_keys(item, prefix)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example_files():
    for _, text in read_code_blocks(RELEASE / "manual/examples.md"):
        Path(text.partition("\n")[0].removeprefix("# ")).write_text(text)


def test_documented_names_and_parameters_exist():
    missing = []
    for name, parameters in load_json("names.json").items():
        try:
            value = resolve_name(name)
        except AttributeError, ImportError:
            owner, _, attribute = name.rpartition(".")
            if attribute not in getattr(resolve_name(owner), "__dataclass_fields__", ()):
                missing.append(name)
            continue
        if parameters:
            actual = inspect.signature(value, annotation_format=Format.STRING).parameters
            missing += [f"{name}({expected})" for expected in parameters if expected not in actual]
    assert not missing


@pytest.mark.parametrize(("command", "flags"), load_json("flags.json").items())
def test_flags_exist(command, flags, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert set(flags) <= set(re.findall(r"-[\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize(("command", "keys"), load_json("json_keys.json").items())
def test_json_keys_exist(command, keys, capsys):
    np.save("antennas.npy", np.random.default_rng(0).normal(size=(1024, 2)))
    shutil.copy(ROOT / "examples/first_copy.py", ".")
    assert main([*command.split(), "--json"]) == 0
    assert not set(keys) - set(iter_keys(json.loads(capsys.readouterr().out)))


@pytest.mark.parametrize("page", PAGES)
def test_python_blocks_of_the_manual_run(page):
    soundfile.write("recording.wav", np.zeros((60_000, 2)), 48_000)
    np.save("antennas.npy", np.ones((100, 3)))
    blocks = read_code_blocks(RELEASE / f"manual/{page}.md")
    assert blocks
    Path("page.py").write_text("\n".join(text for _, text in blocks))
    runpy.run_path("page.py")


@pytest.mark.parametrize(("page", "command_count"), [("tutorial", 8), ("programming", 2)])
def test_commands_of_the_manual_run(page, command_count, capsys):
    assert follow_page(RELEASE / f"manual/{page}.md", capsys) == command_count


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize("name", PROGRAMS)
def test_example_passes_its_check_with_the_cycles_of_the_current_one(name):
    released = run_program(f"{name}.py", TINY)
    assert released.cycles == run_program(ROOT / f"examples/{name}.py", TINY).cycles


@pytest.mark.usefixtures("example_files")
def test_example_router_runs():
    router = "router=priority_router.py:ThroughTrafficFirst"
    assert main(["fft", "--chip", "tiny", "--size", "256", "--set", router]) == 0
