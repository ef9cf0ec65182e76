"""Write a GTKWave view beside an FST file, and open it."""

import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum
from itertools import cycle
from os import PathLike
from pathlib import Path

from vcd.gtkw import GTKWColor, GTKWSave, make_translation_filter

from godsont.errors import UsageError
from godsont.sim.util.files import open_text_output
from godsont.sim.waves.enums import find_enum
from godsont.sim.waves.hierarchy import read_hierarchy, read_time_span
from godsont.sim.waves.layout import Group, Row, Trace, arrange_view

_WINDOW_PIXELS = (1400, 900)
_NAMES_PIXELS = 280
_WAVES_PIXELS = 790
_FRAME_PIXELS = 200  # At zoom z, GTKWave draws 2**-z units of time in this width.
_INITIAL_CYCLES = 24
_FILLS = ("DodgerBlue4", "DarkOrange4", "purple4", "DarkGreen", "DarkRed", "DarkCyan")
_DECIMAL = re.compile(r"(^|[._])(now|pc|sent|outstanding|level|credits|cnt|row)$|^counters")
# GTKWave resolves paths relative to the directory that a view records as its own. With a
# placeholder there, the view works in any directory and contains no local path.
_PLACEHOLDER_DIRECTORY = "/view"


def write_view(fst_path: str | PathLike[str], tiles: Mapping[str, int] | None = None) -> Path:
    """Write the GTKWave view ``NAME.gtkw`` of ``NAME.fst``, with enum labels in ``NAME.filters/``.

    The three may be moved together.

    Args:
        fst_path: A waveform of one of our modules, of the flat chip or of the engine's blocks.
        tiles: The tile of each top-level block, by name; inferred if None.

    Returns:
        The path of the view.

    Raises:
        UsageError: The waveform cannot be read, or an output cannot be written.
    """
    return write_staged_view(Path(fst_path), Path(fst_path), tiles)


def write_staged_view(fst: Path, staged_fst: Path, tiles: Mapping[str, int] | None) -> Path:
    """Write the view of ``fst``, whose contents are still in ``staged_fst``; return its path.

    No file is replaced until the view and all its filter files have been written.
    """
    rows, view = arrange_view(read_hierarchy(staged_fst), tiles), fst.with_suffix(".gtkw")
    text = io.StringIO()
    save = GTKWSave(text)
    save.dumpfile(f"{_PLACEHOLDER_DIRECTORY}/{fst.name}", abspath=False)
    save.savefile(f"{_PLACEHOLDER_DIRECTORY}/{view.name}", abspath=False)
    save.size(*_WINDOW_PIXELS)
    if span := read_time_span(staged_fst):
        first, last = span
        length = _get_initial_span(rows) or max(last - first, 1)
        save.timestart(first)
        save.zoom_markers(-math.log2(length * _FRAME_PIXELS / _WAVES_PIXELS))
    save.signals_width(_NAMES_PIXELS)
    filter_directory = fst.with_suffix(".filters")
    writer = _ViewWriter(save, filter_directory)
    writer.write(rows)

    with ExitStack() as stack:
        if writer.filter_files and not filter_directory.is_dir():
            stack.enter_context(_create_output_directory(filter_directory))
        for path, contents in {view: text.getvalue(), **writer.filter_files}.items():
            file = stack.enter_context(open_text_output(path))
            file.write(contents)
            file.flush()
    return view


@contextmanager
def _create_output_directory(directory: Path) -> Iterator[None]:
    """Create ``directory``, and remove it again if the ``with`` block fails."""
    try:
        directory.mkdir()
    except OSError as error:
        raise UsageError(f"cannot write {directory}: {error.strerror}") from None
    try:
        yield
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise


def open_in_gtkwave(view_path: str | PathLike[str]) -> bool:
    """Start GTKWave on ``view_path`` in the background, and return whether it was started.

    If GTKWave or a display is missing, print the command to stderr instead.
    """
    view, program = Path(view_path), shutil.which("gtkwave")
    displays = (os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
    if program and (sys.platform == "darwin" or any(displays)):
        quiet = subprocess.DEVNULL
        command = [program, str(view.absolute())]
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        return True
    reason = "There is no display" if program else "GTKWave is not installed"
    print(f"{reason}; to see the waves, run: gtkwave {shlex.quote(str(view))}", file=sys.stderr)
    return False


def _get_initial_span(rows: Sequence[Row]) -> int | None:
    """Return the time that a module's view initially spans: a few cycles, so values are legible.

    Returns None, meaning the whole run, for a chip or a short waveform.
    """
    if any(row.label.startswith("tile ") for row in rows):
        return None
    for row in rows:
        if isinstance(row, Trace) and row.label == "clk":
            rising_edges = [time for time, value in row.signal.changes if value == 1]
            return rising_edges[_INITIAL_CYCLES] if len(rising_edges) > _INITIAL_CYCLES else None
    return None


class _ViewWriter:
    """Add rows to a GTKWave save file, and collect the filter files that they refer to."""

    def __init__(self, save: GTKWSave, filter_directory: Path) -> None:
        self._save, self._filter_directory = save, filter_directory
        self.filter_files: dict[Path, str] = {}

    def write(self, rows: Iterable[Row]) -> None:
        """Write ``rows`` and, recursively, the rows of their groups."""
        for row in rows:
            if isinstance(row, Group):
                with self._save.group(row.label, closed=row.closed):
                    self.write(row.rows)
            else:
                self._write_trace(row)

    def _write_trace(self, trace: Trace) -> None:
        """Write ``trace`` with its radix and, for an enum, its colour and filter file."""
        signal = trace.signal
        enum = find_enum(signal.scope, signal.name, signal.width)
        if enum or _DECIMAL.search(signal.name):
            radix = "dec"
        elif signal.width > 1:
            radix = "hex"
        else:
            radix = "bin"
        self._save.trace(
            signal.gtkwave_name,
            alias=trace.label,
            color=GTKWColor.yellow if enum else None,
            datafmt=radix,
            translate_filter_file=self._add_filter(enum) if enum else None,
        )

    def _add_filter(self, enum: type[Enum]) -> str:
        """Add the filter file with the labels of ``enum``; return its path within the view."""
        path = self._filter_directory / f"{enum.__module__.rpartition('.')[2]}.{enum.__name__}.txt"
        if path not in self.filter_files:
            # Zero is the idle value, so the others stand out even when too narrow to read.
            fills = cycle(_FILLS)
            labels = [(item.value, item.name, next(fills) if item.value else None) for item in enum]
            self.filter_files[path] = make_translation_filter(labels, "dec") + "\n"
        return f"{_PLACEHOLDER_DIRECTORY}/{self._filter_directory.name}/{path.name}"
