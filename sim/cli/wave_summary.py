"""The command line's waveform recorder, which prints a summary of each recording."""

import sys
from collections.abc import Sequence
from itertools import groupby

from rich.filesize import decimal

from godsont.sim.waves.recorder import Recording, Waves
from godsont.sim.waves.view import open_in_gtkwave

_CYCLES_BEFORE_FAILURE = 5000


class SummarizingWaves(Waves):
    """A :class:`Waves` that prints a summary to stderr, and starts GTKWave if ``opens_viewer``."""

    opens_viewer = False
    _run_count = 0

    def finish(self, report: object = None, error: BaseException | None = None) -> None:
        """Write the outputs, then print the summary."""
        super().finish(report, error)
        if self.recording:
            self._run_count += 1
            if self._run_count > 1:
                print(f"Run {self._run_count} replaces the previous run's waves", file=sys.stderr)
            print(describe_recording(self.recording, failed=error is not None), file=sys.stderr)
            if self.opens_viewer:
                open_in_gtkwave(self.recording.view)


def describe_recording(recording: Recording, *, failed: bool) -> str:
    """Return the summary of ``recording``, with a hint if it missed the end of a ``failed`` run."""
    cycles, end, size = recording.cycles, recording.end, decimal(recording.path.stat().st_size)
    noun = "tiles" if len(recording.tiles) > 1 else "tile"
    tiles = f"{noun} {_format_ranges(recording.tiles)}"
    window = f"cycles {cycles.start}:{cycles.stop} of {end}" if cycles else "only the last state"
    lines = [f"Recorded {tiles}, {window}, in {recording.path} ({size}); view: {recording.view}"]
    if recording.is_full:
        lines.append("The file reached its size limit; choose fewer --wave-tiles, or a later start")
    if not cycles:
        lines.append(f"The run ended at cycle {end}; start --wave-cycles before that")
    elif failed and cycles.stop < end:
        start = max(0, end - _CYCLES_BEFORE_FAILURE)
        lines.append(
            f"The run failed after that; to see how, repeat it with --wave-cycles {start}:"
        )
    return "\n".join(lines)


def _format_ranges(numbers: Sequence[int]) -> str:
    """Return the sorted ``numbers`` as comma-separated ranges, the format of ``--wave-tiles``."""
    groups = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in groups]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
