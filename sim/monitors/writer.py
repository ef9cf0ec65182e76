"""The base of monitors that write one file about all the runs of a chip."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any, TextIO
from weakref import finalize

from godsont.sim.engine.engine import Engine
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport
from godsont.sim.util.files import translate_write_errors, validate_output_path

type Figures = dict[str, Callable[[Any], None]]
"""Functions that draw a command's own plots on given Matplotlib axes, by heading."""


class RunWriter(Monitor, ABC):
    """Writes its file whenever a run ends, successfully or not, or once under ``defer_writes``.

    Runs follow each other on one time axis: the current one begins at ``start_cycle``.
    """

    suffix: str

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = validate_output_path(path, self.suffix)
        self.title = "A run on the chip"
        self.figures: Figures = {}
        self.is_deferred = False
        self.run_count = self.start_cycle = 0
        self.error: BaseException | None = None
        """The error of the latest run."""

    def attach(self, engine: Engine) -> None:
        """Begin a new file, for a new chip."""
        self.engine = engine
        self.run_count = self.start_cycle = 0

    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Record the run and write the file. An interrupt leaves the old file unchanged."""
        if isinstance(error, KeyboardInterrupt):
            return
        self.error = error
        self.record_run(report)
        self.run_count += 1
        self.start_cycle += self.engine.now
        if not self.is_deferred:
            self.write()

    @abstractmethod
    def record_run(self, report: RunReport | None) -> None:
        """Keep what the file needs of the run that has ended; ``report`` is None if it failed."""

    @abstractmethod
    def write(self) -> None:
        """Write the file, with every run recorded so far."""


@contextmanager
def defer_writes(monitors: Iterable[Monitor], title: str) -> Iterator[Figures]:
    """Write the monitors' files only when the block ends. It may add to the yielded figures."""
    figures: Figures = {}
    writers = [m for m in monitors if isinstance(m, RunWriter) and not m.is_deferred]
    for writer in writers:
        writer.is_deferred, writer.title, writer.figures = True, title, figures
        writer.run_count = 0
    failure: BaseException | None = None
    try:
        yield figures
    except BaseException as error:
        failure = error
        raise
    finally:
        for writer in writers:
            writer.is_deferred = False
            if writer.run_count and not isinstance(failure, KeyboardInterrupt):
                writer.error = failure or writer.error
                writer.write()


class Spool:
    """Text for the output file ``path``, kept in an unnamed file beside it and not in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with translate_write_errors(self._path):
            self._file: IO[str] = TemporaryFile("w+", encoding="utf-8", dir=path.parent)  # noqa: SIM115
        # Closing the descriptor alone drops buffered text, which may not fit on a full disk.
        finalize(self, self._file.buffer.raw.close)  # type: ignore[attr-defined]

    def append(self, lines: Iterable[str]) -> None:
        """Add ``lines`` at the end."""
        with translate_write_errors(self._path):
            self._file.writelines(lines)

    def copy_to(self, output: TextIO) -> None:
        """Write all the text so far to ``output``."""
        self._file.seek(0)
        copyfileobj(self._file, output)
