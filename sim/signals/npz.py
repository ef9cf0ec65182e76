"""NumPy's .npz archives: one array of samples, and optionally its rate, times and frequency."""

import math
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from godsont.sim.signals.npy import (
    ArrayHeader,
    create_array_source,
    map_array,
    read_array_header,
    validate_signal_header,
)
from godsont.sim.signals.sample_rate import estimate_rate
from godsont.sim.signals.samples import Samples
from godsont.sim.signals.source import Capture, Source
from godsont.sim.util.input_errors import FileFormatError

SIGNAL_NAMES = ("samples", "signal", "iq", "data")
TIME_NAMES = ("t", "time", "times")
RATE_NAMES = ("rate", "fs", "sr", "sample_rate", "samplerate", "samp_rate", "sampling_rate")
FREQUENCY_NAMES = ("center_frequency", "centre_frequency", "center_freq", "fc")
MAX_DECOMPRESSED_BYTES = 1 << 30  # A compressed array has no index, so all of it is loaded.

type Member = tuple[ZipInfo, ArrayHeader]


def open_npz(path: Path, rate: float | None) -> Source:
    """Open the only array of samples in an archive, or the one with a name in ``SIGNAL_NAMES``."""
    try:
        with ZipFile(path) as archive:
            return _open_archive(path, archive, rate)
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise FileFormatError(
            f"is damaged, cut off, or not a .npz archive ({error}): copy or save it again"
        ) from error


def _open_archive(path: Path, archive: ZipFile, rate: float | None) -> Source:
    """Return the signal in ``archive``, which is open on ``path``. ``rate`` overrides its own."""
    scalars: dict[str, Member] = {}
    arrays: dict[str, Member] = {}
    for info in archive.infolist():
        if info.filename.endswith(".npy"):
            with archive.open(info) as file:
                header = read_array_header(file, info.file_size)
            members = scalars if math.prod(header.shape) == 1 else arrays
            members[info.filename.removesuffix(".npy")] = info, header

    def read_scalar(names: tuple[str, ...]) -> float | None:
        """Return the scalar with one of ``names``; None if there is none or it is 0."""
        for name in (name for name in scalars if name.lower() in names):
            info, header = scalars[name]
            value = _load_array(path, archive, info, header._replace(shape=(1,))).flat[0]
            if np.iscomplexobj(value) or not 0 <= value < math.inf:
                raise FileFormatError(f"has {value} as its {name}: make it a positive number")
            return float(value) or None
        return None

    time_names = [name for name in arrays if name.lower() in TIME_NAMES and len(arrays) > 1]
    candidates = [name for name in arrays if name not in time_names]
    candidates = [name for name in candidates if name.lower() in SIGNAL_NAMES] or candidates
    candidates = [name for name in candidates if arrays[name][1].dtype.kind in "iufc"] or candidates
    if len(candidates) != 1:
        raise FileFormatError(
            f"has {len(candidates)} candidate arrays ({', '.join(candidates) or 'none'})"
            ": save one, or name it 'samples'"
        )
    source = create_array_source(_load_array(path, archive, *arrays[candidates[0]]))
    rate = rate or read_scalar(RATE_NAMES)
    if rate is None and time_names:
        times = _load_array(path, archive, *arrays[time_names[0]]).ravel()
        if len(times) == source.length:
            # Integers are as likely to be ticks or milliseconds as seconds.
            rate = estimate_rate(times.real.astype(float), 1.0 if times.dtype.kind == "f" else None)
    capture = Capture(center_frequency=read_scalar(FREQUENCY_NAMES))
    return replace(source, rate=rate, captures=(capture,))


def _load_array(path: Path, archive: ZipFile, info: ZipInfo, header: ArrayHeader) -> Samples:
    """Return a member of ``archive``: memory-mapped if it is stored, or else decompressed."""
    validate_signal_header(header)
    if info.compress_type == ZIP_STORED:
        with path.open("rb") as file:
            file.seek(info.header_offset + 26)  # The lengths of the name and the extra field.
            variable_size = sum(struct.unpack("<HH", file.read(4)))
            return map_array(path, header, file.tell() + variable_size)
    if header.data_size > MAX_DECOMPRESSED_BYTES:
        raise FileFormatError(
            f"has over 1 GiB in {info.filename}, the limit for a compressed array: save it with "
            "numpy.save or numpy.savez"
        )
    with archive.open(info) as member:
        return np.lib.format.read_array(member)
