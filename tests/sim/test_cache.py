"""The build cache: corruption, pruning, write errors and keys."""

import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from godsont import ToolError
from godsont.sim.build import cache
from godsont.sim.build.toolchain import find_tool
from godsont.sim.util.processes import run_tool
from tests.support.paths import ROOT

BUILD_SCRIPT = """
import sys
from godsont.sim.build.cache import build_once, get_entry_path
for name in sys.argv[1:]:
    build_once(get_entry_path("test", name), lambda path: (path / "a").write_bytes(b"x" * 400_000))
print("built", flush=True)
sys.stdin.read()
"""
CORRUPTIONS = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "overwritten": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
    "deleted": lambda path: path.unlink(),
}


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("GODSONT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_files(directory):
    (directory / "nested").mkdir()
    (directory / "library.so").write_text("library")
    (directory / "nested/report.json").write_text("report")


def build_in_subprocess(*names, prefix=()):
    command = [*prefix, sys.executable, "-c", BUILD_SCRIPT, *names]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("name", ["library.so", "nested/report.json", ".complete"])
def test_corrupt_entry_is_rebuilt(name, corruption):
    entry = cache.build_once(cache.get_entry_path("test", "entry"), write_files)
    expected = (entry / name).read_bytes()
    cache.build_once(entry, lambda _: pytest.fail("an intact entry was rebuilt"))
    CORRUPTIONS[corruption](entry / name)
    assert (cache.build_once(entry, write_files) / name).read_bytes() == expected


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_blob_is_missing(corruption):
    cache.store_blob("test", "key", b"content")
    assert cache.load_blob("test", "key") == b"content"
    CORRUPTIONS[corruption](cache.get_entry_path("test", "key"))
    assert cache.load_blob("test", "key") is None


def test_concurrent_threads_build_an_entry_once():
    calls = []

    def build(directory):
        calls.append(directory)
        time.sleep(0.05)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cache.build_once, [cache.get_entry_path("test", "entry")] * 4, [build] * 4))
    assert len(calls) == 1


def test_pruning_removes_least_recently_used_entries_that_are_not_in_use(cache_root, monkeypatch):
    build_in_subprocess("reused", "stale", "held")
    command = [sys.executable, "-c", BUILD_SCRIPT, "held"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert user.stdout.readline() == b"built\n"
        for age, name in enumerate(["stale", "reused", "held"], 1):
            os.utime(cache.get_entry_path("test", name), (0, time.time() - 100 * age))
        build_in_subprocess("reused")
        cache.prune_cache(1 << 20)
        assert {path.name for path in cache_root.glob("builds/test/*")} == {"held", "reused"}
        monkeypatch.setenv("GODSONT_CACHE_MIB", "0")
        build_in_subprocess("new")
        assert {path.name for path in cache_root.glob("builds/test/*")} == {"held", "new"}


def test_read_only_cache_serves_its_entries_and_rejects_new_ones(cache_root):
    prefix = ()
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permission bits")
        prefix = ("setpriv", "--bounding-set", "-dac_override,-dac_read_search")
    build_in_subprocess("warm")
    subprocess.run(["chmod", "-R", "a-w", cache_root], check=True)
    try:
        assert build_in_subprocess("warm", prefix=prefix).stdout == "built\n"
        error = build_in_subprocess("cold", prefix=prefix).stderr.splitlines()[-1]
    finally:
        subprocess.run(["chmod", "-R", "u+w", cache_root], check=True)
    assert "Permission denied; set GODSONT_CACHE_DIR" in error


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        ToolError("c++ failed with status 1:\nld: final link failed: No space left on device"),
    ],
)
def test_full_disk_gives_one_message_and_leaves_no_entry(error):
    def build(directory):
        write_files(directory)
        raise error

    entry = cache.get_entry_path("test", "entry")
    with pytest.raises(ToolError, match=r"\Acannot write.*No space left.*GODSONT_CACHE_DIR.*\Z"):
        cache.build_once(entry, build)
    assert not entry.exists()


def test_tools_do_not_see_verilator_root(monkeypatch):
    monkeypatch.setenv("VERILATOR_ROOT", "/opt/older")
    assert run_tool(["sh", "-c", "echo ${VERILATOR_ROOT-unset}"]) == "unset\n"


def test_compiler_key_includes_its_environment(tmp_path, monkeypatch):
    compiler = tmp_path / "c++"
    compiler.write_text("#!/bin/sh\necho c++ 14.2\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    before = repr(find_tool.__wrapped__("c++"))
    monkeypatch.setenv("CPATH", str(tmp_path))
    assert repr(find_tool.__wrapped__("c++")) != before


def test_source_key_follows_every_form_of_import(tmp_path):
    package = shutil.copytree(ROOT / "src/godsont", tmp_path / "godsont")
    statements = [
        "import godsont.hdl.helper",
        "import godsont.hdl.helper as helper",
        "from godsont.hdl import helper",
        "from . import helper",
        "from .helper import WIDTH",
        "def get_width():\n    from ..hdl.helper import WIDTH",
        "import importlib\nimportlib.import_module('godsont.hdl.helper')",
        "import godsont.hdl.links",
    ]
    for index, statement in enumerate(statements):
        (package / f"hdl/block{index}.py").write_text(statement)
    script = (
        "from godsont.sim.build.source_key import compute_source_key as compute\n"
        f"print(*(compute(f'godsont.hdl.block{{index}}') for index in range({len(statements)})))"
    )
    keys = []
    for width in (1, 2):
        (package / "hdl/helper.py").write_text(f"WIDTH = {width}")
        keys.append(run_tool([sys.executable, "-c", script], cwd=tmp_path).split())
    assert [old != new for old, new in zip(*keys, strict=True)] == [True] * 7 + [False]
