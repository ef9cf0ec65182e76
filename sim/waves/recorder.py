"""Record the signals of chosen tiles, over a window of cycles, as an FST file."""

import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.netlist import Netlist
from godsont.integers import validate_int_range
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.engine.verilated import FstWriter
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.util.files import stage_output, validate_output_path
from godsont.sim.waves.hierarchy import is_complete_fst
from godsont.sim.waves.view import write_staged_view

DEFAULT_TILES = 4
"""A machine of up to this many tiles is recorded whole; of a larger one, this many."""
DEFAULT_TILE_CYCLES = 200_000
"""Divided by the number of recorded tiles, the length of a window that has no stop."""
DEFAULT_MAX_BYTES = 1_000_000_000
"""The default size after which recording ends, whatever the window."""
_CYCLES_BETWEEN_SIZE_CHECKS = 64


@dataclass(frozen=True)
class Recording:
    """The files that a run wrote, and the tiles and ``cycles`` that they contain.

    ``cycles`` is empty if the run ended, at cycle ``end``, before the window. ``is_full`` means
    that the size limit ended the recording early.
    """

    path: Path
    view: Path
    tiles: Sequence[int]
    cycles: range
    end: int
    is_full: bool


class Waves(Monitor):
    """A monitor that writes an FST file and its GTKWave view for each run, even one that fails.

    Time n ns shows cycle n: the registers before its clock edge, and the logic that they and the
    cycle's inputs drive. A run that ends before ``start`` records its final state. Afterwards,
    ``recording`` is the :class:`Recording`. A failed write leaves the previous files unchanged.

    Args:
        path: The FST file; the view and its filter directory are written beside it.
        start: The first cycle to record.
        stop: The cycle after the last; by default the length depends on the number of tiles.
        tiles: The indices of the tiles to record; by default the first ``DEFAULT_TILES``.
        max_bytes: The file size after which recording ends.

    Raises:
        UsageError: An output cannot be written, or an argument is out of range.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        start: int = 0,
        stop: int | None = None,
        tiles: Iterable[int] | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        self._path = validate_output_path(path, ".fst")
        validate_output_path(self._path.with_suffix(".gtkw"))
        if (filters := self._path.with_suffix(".filters")).exists() and not filters.is_dir():
            raise UsageError(f"cannot write the view of {path}: {filters} is not a directory")
        self._start = validate_int_range("the waveform's first cycle", start, 0, MAX_CYCLES - 1)
        if stop is not None:
            stop = validate_int_range("the waveform's stop", stop, self._start + 1, MAX_CYCLES)
        if not isinstance(tiles, Iterable | None):
            raise UsageError(f"tiles is {tiles!r}; pass the tiles' indices, such as [0, 1]")
        self._requested_stop, self._requested_tiles = stop, None if tiles is None else list(tiles)
        self._max_bytes = validate_int_range("max_bytes", max_bytes, 0, sys.maxsize)
        self._running = False
        self.recording: Recording | None = None

    def run(self, netlist: Netlist, cycles: int) -> Engine:
        """Simulate and record a netlist that needs no host.

        Args:
            netlist: The machine to simulate from reset.
            cycles: The length of the run, which ends earlier if every block is idle.

        Returns:
            The engine, in its final state.

        Raises:
            UsageError: ``cycles`` or a tile is out of range, or an output cannot be written.
        """
        cycles = validate_int_range("cycles", cycles, 1, MAX_CYCLES)
        engine = Engine(netlist, traced=self.select_traced_blocks(netlist))
        self.attach(engine)
        engine.reset()
        self.start()
        try:
            while engine.now < cycles and engine.advance(min(cycles, self.observe(engine.now))):
                pass
        except BaseException as error:
            self.finish(error=error)
            raise
        self.finish()
        return engine

    def select_traced_blocks(self, netlist: Netlist) -> Collection[str]:
        """Return the names of the blocks of ``netlist`` on the tiles to record."""
        present = sorted({block.tile for block in netlist.blocks.values()})
        requested = (
            present[:DEFAULT_TILES] if self._requested_tiles is None else self._requested_tiles
        )
        tiles = {validate_int_range("a tile to record", tile, 0, present[-1]) for tile in requested}
        self._tiles = {
            name: block.tile for name, block in netlist.blocks.items() if block.tile in tiles
        }
        if not self._tiles:
            raise UsageError("there is no block to record; name a tile that has one")
        self._window_stop = self._requested_stop or self._start + DEFAULT_TILE_CYCLES // len(tiles)
        return self._tiles

    def attach(self, engine: Engine) -> None:
        """Check that ``engine`` traces exactly the blocks to record."""
        if engine.traced_blocks != set(self.select_traced_blocks(engine.netlist)):
            raise UsageError(
                "an engine records one set of blocks: give it one Waves, and that one's "
                "select_traced_blocks as `traced`"
            )
        self._engine = engine

    def start(self, runners: Sequence[Any] = ()) -> None:
        """Reset the recording state for a new run."""
        self._running, self.recording = True, None
        self._stack = ExitStack()
        self._writer: FstWriter | None = None
        self._first = self._last = -1
        self._stop = self._window_stop

    def observe(self, now: int) -> int:
        """Record cycle ``now`` if it is in the window; return the next cycle to observe."""
        if now < self._start:
            return self._start
        # The values of the stop cycle mark the end of the one before.
        if self._last < now <= self._stop:
            self._dump_cycle(now)
            is_due = (now - self._start + 1) % _CYCLES_BETWEEN_SIZE_CHECKS == 0
            if is_due and self._staged_path.stat().st_size >= self._max_bytes:
                self._stop = now
        return now + 1 if now < self._stop else MAX_CYCLES

    def finish(self, report: object = None, error: BaseException | None = None) -> None:
        """Close and verify the FST file, write its view, and replace the previous outputs."""
        if not self._running:  # Another monitor failed to start.
            return
        self._running = False
        if error is not None and not isinstance(error, Exception):  # Such as Ctrl-C.
            self._stack.__exit__(type(error), error, None)
            return
        end = self._engine.now
        with self._stack:
            if self._last < end <= self._stop:
                self._dump_cycle(end)
            assert self._writer is not None
            if end < self._stop:  # Make the final state, such as a fault's, one cycle long.
                self._writer.extend_to(end + 1)
            self._writer_stack.close()
            if not is_complete_fst(self._staged_path):
                raise OSError("the write failed; the disk is full or a file size limit was reached")
            view = write_staged_view(self._path, self._staged_path, self._tiles)
        tiles = sorted(set(self._tiles.values()))
        cycles, is_full = range(self._first, self._last), self._stop < min(end, self._window_stop)
        self.recording = Recording(self._path, view, tiles, cycles, end, is_full)

    def _dump_cycle(self, now: int) -> None:
        """Write the signal values of cycle ``now``, opening the file first if necessary."""
        if self._writer is None:
            self._writer = self._open_writer()
            self._first = now
        self._writer.dump_cycle(now)
        self._last = now

    def _open_writer(self) -> FstWriter:
        """Open a temporary FST file, and register the traced models with its writer."""
        self._staged_path = self._stack.enter_context(stage_output(self._path))
        groups = [self._engine.instances[name].group for name in self._tiles]
        writer = FstWriter(self._staged_path, groups)
        self._writer_stack = self._stack.enter_context(ExitStack())
        self._writer_stack.callback(writer.close)
        return writer
