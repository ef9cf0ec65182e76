"""The choice of a reader by file extension. A reader's library loads only when it is needed."""

from os import PathLike
from os.path import expanduser, isfile
from pathlib import Path
from typing import get_args

from godsont.errors import UsageError
from godsont.sim.signals.file import Channel, Signal, SignalFile
from godsont.sim.signals.npy import open_npy
from godsont.sim.signals.options import Columns
from godsont.sim.signals.raw import RAW_DTYPES, open_raw
from godsont.sim.signals.sample_rate import validate_rate
from godsont.sim.signals.sigmf_paths import PAIR_SUFFIXES, find_pair_paths
from godsont.sim.signals.source import Source
from godsont.sim.signals.text import open_text
from godsont.sim.util.input_errors import FileFormatError, translate_input_errors
from godsont.sim.util.numerals import DecimalMark

AUDIO_SUFFIXES = (".wav", ".wave", ".rf64", ".flac")
SIGMF_SUFFIXES = (".sigmf", *PAIR_SUFFIXES)
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


def open_signal(
    path: str | PathLike[str],
    *,
    rate: float | None = None,
    columns: Columns | None = None,
    decimal: DecimalMark | None = None,
) -> SignalFile:
    """Open a signal file, to learn its size and then read parts of it.

    Args:
        path: The file. Its extension selects the format.
        rate: Samples per second, in place of the file's own rate or times.
        columns: What the columns hold, where the header does not say.
        decimal: The decimal mark of a text file, where its numbers do not show it.

    Returns:
        The opened file. Of a binary file, only the header has been read.

    Raises:
        UsageError: An argument is invalid, or the file is unreadable, damaged or ambiguous.
    """
    rate = validate_rate(rate)
    for name, value, kind in (("columns", columns, Columns), ("decimal", decimal, DecimalMark)):
        if value not in (None, *get_args(kind)):
            raise UsageError(f"`{name}` must be one of {get_args(kind)}, not {value!r}")
    path = Path(expanduser(path))
    with translate_input_errors(path):
        _validate_input_path(path)
        if path.suffix.lower() in TEXT_SUFFIXES:
            source = open_text(path, rate, columns, decimal)
        else:
            source = _apply_columns(_open_binary(path, rate), columns)
    return SignalFile(path, source, rate)


def read_signal(
    path: str | PathLike[str],
    *,
    channel: Channel = 0,
    start: int = 0,
    count: int | None = None,
    rate: float | None = None,
    columns: Columns | None = None,
    decimal: DecimalMark | None = None,
) -> Signal:
    """Read samples from a signal file.

    Args:
        path: The file. Its extension selects the format.
        channel: The index of a channel, or ``"all"``.
        start: The index of the first sample.
        count: The number of samples; by default, all that remain.
        rate: Samples per second, in place of the file's own rate or times.
        columns: What the columns hold, where the header does not say.
        decimal: The decimal mark of a text file, where its numbers do not show it.

    Returns:
        The samples as float32 or complex64, with the file's rate, size and centre frequency.

    Raises:
        UsageError: An argument is invalid, the file is unreadable, damaged or ambiguous, or it
            does not hold the requested samples.
    """
    file = open_signal(path, rate=rate, columns=columns, decimal=decimal)
    return file.read(start, count, channel)


def list_signal_files(path: str | PathLike[str]) -> list[Path]:
    """Return every file whose content ``open_signal(path)`` depends on.

    That is ``path`` alone or, for either file of a SigMF pair, the metadata and then the dataset.
    Other files than ``path`` are listed only if they exist.
    """
    path = Path(expanduser(path))
    if path.suffix.lower() not in PAIR_SUFFIXES:
        return [path]
    existing_paths = [member for member in find_pair_paths(path) if isfile(member)]
    return list(dict.fromkeys([*existing_paths, path]))


def _validate_input_path(path: Path) -> None:
    """Raise ``FileFormatError`` unless ``path`` is a regular file that is not empty."""
    if not path.exists():
        raise FileFormatError("does not exist: check the name and the directory")
    if path.is_dir():
        raise FileFormatError("is a directory: name a file in it")
    if not path.is_file():
        raise FileFormatError("is a pipe or a device: save the signal to a file first")
    if path.stat().st_size == 0:
        raise FileFormatError("is empty: record or export it again")


def _open_binary(path: Path, rate: float | None) -> Source:
    """Open ``path`` with the reader for its extension."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return open_npy(path)
    if suffix == ".npz":
        from godsont.sim.signals.npz import open_npz

        return open_npz(path, rate)
    if suffix in AUDIO_SUFFIXES:
        from godsont.sim.signals.audio import open_audio

        return open_audio(path)
    if suffix in RAW_DTYPES:
        return open_raw(path)
    if suffix in SIGMF_SUFFIXES:
        from godsont.sim.signals.sigmf_recording import open_sigmf

        return open_sigmf(path)
    known = ", ".join(
        (*AUDIO_SUFFIXES, ".npy", ".npz", *SIGMF_SUFFIXES, *RAW_DTYPES, *TEXT_SUFFIXES)
    )
    raise FileFormatError(f"has no known extension: convert or rename it to one of {known}")


def _apply_columns(source: Source, columns: Columns | None) -> Source:
    """Return ``source``, with its channels paired as I and Q if it or ``columns`` says so."""
    if source.length == 0:
        raise FileFormatError("holds no samples: record or export it again")
    if columns not in (None, "channels", "iq"):
        raise FileFormatError(
            f'is not text, so it has channels only: set `channel` in place of `columns="{columns}"`'
        )
    if columns == "iq" or (columns is None and source.has_iq_pairs):
        return source.combine_iq()
    return source
