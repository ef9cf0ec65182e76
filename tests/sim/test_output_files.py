"""The output writer replaces a file completely or not at all."""

import os
import resource
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from godsont import UsageError
from godsont.sim.util.files import open_binary_output, open_text_output
from godsont.sim.util.scratch import create_scratch_directory

WRITE_AND_WAIT = """
import sys
from godsont.sim.util.files import open_text_output
with open_text_output(sys.argv[1]) as file:
    print("writing", flush=True)
    file.write(sys.stdin.read())
"""


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def start_writer(path):
    command = [sys.executable, "-c", WRITE_AND_WAIT, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "writing\n"
    return process


@pytest.mark.parametrize("length", [16, 256, 4096, 100_000])
@pytest.mark.parametrize("missing_bytes", [1, 100])
def test_short_write_keeps_the_old_file(tmp_path, length, missing_bytes):
    path = tmp_path / "out.npy"
    np.save(path, np.zeros(length))
    expected = path.read_bytes()
    with pytest.raises(UsageError, match=r"cannot write .*out\.npy: File too large"):
        with limit_file_size(len(expected) - missing_bytes), open_binary_output(path) as file:
            np.save(file, np.ones(length))
    assert path.read_bytes() == expected
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_and_symbolic_links_are_kept(tmp_path, mode):
    target, link = tmp_path / "target.txt", tmp_path / "link.txt"
    target.write_text("old")
    target.chmod(mode)
    os.utime(target, (0, 0))
    link.symlink_to(target)
    with open_text_output(link) as file:
        file.write("new")
    assert link.is_symlink() and target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == mode
    assert target.stat().st_mtime > 0


def test_write_protected_file_is_rejected(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(UsageError, match="write-protected"), open_text_output(path):
        pass
    assert path.read_text() == "old"


def test_named_pipe_is_written_and_not_replaced(tmp_path):
    path, received = tmp_path / "out.txt", []
    os.mkfifo(path)
    reader = threading.Thread(target=lambda: received.append(path.read_text()), daemon=True)
    reader.start()
    with open_text_output(path) as file:
        file.write("new")
    reader.join(10)
    assert received == ["new"] and path.is_fifo()


def test_temporary_files_of_a_killed_writer_are_removed_and_live_ones_kept(tmp_path):
    with start_writer(tmp_path / "live.txt") as live, start_writer(tmp_path / "lost.txt") as killed:
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.iterdir())) == 2
        with create_scratch_directory(tmp_path):
            pass
        live.communicate("complete")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"]
