"""SigMF recordings, as a pair of files or as an archive, decoded by the reference library."""

import json
import math
import tarfile
import warnings
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from sigmf.sigmffile import SigMFFile  # type: ignore[import-untyped]

from godsont.sim.signals.samples import Samples
from godsont.sim.signals.sigmf_paths import PAIR_SUFFIXES, find_pair_paths
from godsont.sim.signals.source import Capture, Source
from godsont.sim.util.input_errors import FileFormatError

# The error of a capture's core:datetime that is not a gap: its rounding, plus clock drift.
MAX_TIMESTAMP_ERROR_SECONDS = 1.0
MAX_CLOCK_DRIFT = 1e-3

type Metadata = dict[str, Any]


def open_sigmf(path: Path) -> Source:
    """Open a recording by any of its files. Its checksum is skipped, which would read all of it."""
    try:
        if path.suffix.lower() == ".sigmf":
            return _open_dataset(*_locate_in_archive(path))
        return _open_dataset(*_locate_in_pair(path))
    except FileFormatError, OSError:
        raise
    except json.JSONDecodeError as error:
        raise FileFormatError(f"has metadata that is not JSON ({error}): correct it") from error
    except Exception as error:  # The library reports invalid metadata with errors of any type.
        first_line = str(error).partition("\n")[0].rstrip(".:")
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line
        raise FileFormatError(
            f"is not a valid SigMF recording ({cause}): copy it again, or correct its metadata"
        ) from error


def _locate_in_pair(path: Path) -> tuple[Metadata, Path, range]:
    """Return the metadata, the dataset's path and its byte range, for either file of a pair."""
    metadata_path, dataset_path = find_pair_paths(path)
    for member in (metadata_path, dataset_path):
        if not member.is_file():
            raise FileFormatError(
                f"needs {member.name} beside it: copy both files of the recording"
            )
    return json.loads(metadata_path.read_bytes()), dataset_path, range(dataset_path.stat().st_size)


def _locate_in_archive(path: Path) -> tuple[Metadata, Path, range]:
    """Return the metadata, ``path`` and the dataset's byte range, for a tar archive."""
    with tarfile.open(path, "r:") as archive:
        members = {PurePosixPath(member.name): member for member in archive if member.isfile()}
        # macOS adds a "._" file of attributes beside each member.
        names = [name for name in members if name.suffix == PAIR_SUFFIXES[0]]
        names = [name for name in names if not name.name.startswith("._")]
        if len(names) != 1:
            raise FileFormatError(
                f"holds {len(names)} recordings: extract it with `tar -xf`, and name one "
                ".sigmf-meta file"
            )
        metadata = json.load(archive.extractfile(members[names[0]]))  # type: ignore[arg-type]
    dataset = members.get(names[0].with_suffix(PAIR_SUFFIXES[1]))
    dataset = dataset or members.get(names[0].parent / metadata["global"].get("core:dataset", ""))
    if dataset is None or dataset.issparse():
        raise FileFormatError(f"has no plain dataset for {names[0].name}: archive it again")
    return metadata, path, range(dataset.offset_data, dataset.offset_data + dataset.size)


def _open_dataset(metadata: Metadata, path: Path, extent: range) -> Source:
    """Return a source for the dataset in the bytes ``extent`` of ``path``."""
    fields, captures = metadata["global"], metadata.get("captures", [])
    channels, rate = fields.get("core:num_channels", 1), fields.get("core:sample_rate")
    if not (isinstance(channels, int) and channels > 0):
        raise FileFormatError(f"has the core:num_channels {channels!r}: make it a positive integer")
    if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
        raise FileFormatError(f"has the core:sample_rate {rate!r}: make it a positive number")
    # The library would return such headers as if they were samples.
    header_sizes = [capture.get("core:header_bytes", 0) for capture in captures]
    if any(header_sizes[1:]):
        raise FileFormatError("has headers among its samples: save it as a conforming dataset")
    extent = extent[sum(header_sizes) : max(0, len(extent) - fields.get("core:trailing_bytes", 0))]

    with warnings.catch_warnings(action="ignore"):
        recording = SigMFFile(metadata)
        if len(extent) % (recording.get_sample_size() * channels):
            raise FileFormatError(
                "ends in the middle of a sample: copy it again, or correct its core:datatype or "
                "core:num_channels"
            )
        recording.set_data_file(
            path, skip_checksum=True, offset=extent.start, size_bytes=len(extent)
        )
    length = recording.sample_count
    _validate_length(metadata, length)

    def fetch(start: int, stop: int) -> Samples:
        """Return samples ``start:stop`` of the recording, with one column per channel."""
        with np.errstate(over="ignore"):
            block: Samples = recording.read_samples(start, stop - start)
        return block.reshape(stop - start, -1)

    return Source(length, channels, rate and float(rate), fetch, _merge_captures(metadata, rate))


def _get_first_index(metadata: Metadata) -> int:
    """Return the ``core:sample_start`` that refers to the first sample of the dataset."""
    starts = (capture.get("core:sample_start", 0) for capture in metadata.get("captures", []))
    # Some writers count from core:offset, as the specification asks, and others from 0.
    offset: int = metadata["global"].get("core:offset", 0)
    return offset if min(starts, default=offset) >= offset else 0


def _validate_length(metadata: Metadata, length: int) -> None:
    """Raise if a capture or annotation refers to samples beyond the ``length`` of the dataset."""
    segments = [*metadata.get("captures", []), *metadata.get("annotations", [])]
    ends = (
        item.get("core:sample_start", 0) + item.get("core:sample_count", 0) for item in segments
    )
    expected_length = max(ends, default=0) - _get_first_index(metadata)
    if length < expected_length:
        raise FileFormatError(
            f"is cut off after {length:,} of the {expected_length:,} samples that its captures and "
            "annotations describe: copy it again, or correct its metadata"
        )


def _merge_captures(metadata: Metadata, rate: float | None) -> tuple[Capture, ...]:
    """Return one capture for each run of segments that has neither a gap nor a retuning."""
    captures, previous, first_index = [Capture()], None, _get_first_index(metadata)
    for fields in sorted(metadata.get("captures", []), key=lambda c: c.get("core:sample_start", 0)):
        frequency = fields.get("core:frequency", captures[-1].center_frequency)
        if frequency is not None and not math.isfinite(frequency := float(frequency)):
            raise FileFormatError(f"has the core:frequency {frequency}: make it a finite number")
        start = fields.get("core:sample_start", 0) - first_index
        if previous is None or start == 0:
            captures = [Capture(0, frequency)]
        elif frequency != captures[-1].center_frequency or _has_gap(previous, fields, rate):
            captures.append(Capture(start, frequency))
        previous = fields
    return tuple(captures)


def _has_gap(previous: Metadata, capture: Metadata, rate: float | None) -> bool:
    """Return whether the indices or times of two adjacent captures show samples lost between."""
    previous_start = previous.get("core:sample_start", 0)
    sample_count = capture.get("core:sample_start", 0) - previous_start
    if "core:global_index" in capture:
        previous_index = previous.get("core:global_index", previous_start)
        return bool(capture["core:global_index"] - previous_index != sample_count)
    if not (rate and "core:datetime" in previous and "core:datetime" in capture):
        return False
    earlier, later = (datetime.fromisoformat(item["core:datetime"]) for item in (previous, capture))
    error = abs((later - earlier).total_seconds() - sample_count / rate)
    return bool(error > MAX_TIMESTAMP_ERROR_SECONDS + MAX_CLOCK_DRIFT * sample_count / rate)
