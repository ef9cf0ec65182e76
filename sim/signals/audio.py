"""WAV and FLAC, decoded by libsndfile, which scales PCM to +-1."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from godsont.sim.signals.riff import (
    CONVERT_HINT,
    PCM_TAG,
    WavHeader,
    parse_center_frequency,
    read_wav_header,
)
from godsont.sim.signals.samples import Samples
from godsont.sim.signals.source import Capture, Source
from godsont.sim.util.input_errors import FileFormatError

UNKNOWN_FRAME_COUNT = 2**63 - 1
# The uncompressed encodings, by format tag and bytes per sample.
SUBTYPES = {
    (PCM_TAG, 1): "PCM_U8",
    (PCM_TAG, 2): "PCM_16",
    (PCM_TAG, 3): "PCM_24",
    (PCM_TAG, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
    (6, 1): "ALAW",
    (7, 1): "ULAW",
}
PROBE_COUNT = 16
PROBE_FRAME_COUNT = 1024


def open_audio(path: Path) -> Source:
    """Open a WAV or FLAC file. A truncated one is rejected, even if its start is intact."""
    with path.open("rb") as file:
        header = read_wav_header(file)
    if header is None:
        return _open_source(path)
    subtype = SUBTYPES.get((header.format_tag, header.container_bytes))
    if subtype is None:
        is_uncompressed = any(header.format_tag == tag for tag, _ in SUBTYPES)
        if is_uncompressed or header.data_size > header.declared_size:
            raise FileFormatError(f"has a header that does not match its data: {CONVERT_HINT}")
        return _open_source(path)
    # As headerless data, so that libsndfile reads neither the declared size nor the bit depth.
    source = _open_source(
        path,
        range(header.data_offset, header.data_offset + header.data_size),
        format="RAW",
        subtype=subtype,
        endian=header.byte_order,
        channels=header.channel_count,
        samplerate=1,
    )
    source = replace(source, rate=float(header.rate))
    if header.format_tag == PCM_TAG and header.valid_bits <= 8 * (header.container_bytes - 1):
        source = _align_padded_samples(source, header)
    if header.auxi_chunk is not None and source.channels % 2 == 0:
        capture = Capture(center_frequency=parse_center_frequency(header.auxi_chunk))
        source = replace(source, captures=(capture,), has_iq_pairs=True)
    return source


def _open_source(path: Path, extent: range | None = None, **raw_format: Any) -> Source:
    """Return a source that decodes the bytes of ``path`` in ``extent``; by default, all of them."""

    @contextmanager
    def open_decoder() -> Iterator[soundfile.SoundFile]:
        """Yield a new decoder, and raise its errors as ``FileFormatError``."""
        try:
            with path.open("rb") as file:
                stream = file if extent is None else _FileSlice(file, extent)
                with soundfile.SoundFile(stream, **raw_format) as decoder:
                    yield decoder
        except soundfile.LibsndfileError as error:
            raise FileFormatError(
                f"is damaged, cut off, or not WAV or FLAC ({error.error_string.rstrip('.')}): "
                "copy or export it again"
            ) from error

    with open_decoder() as decoder:
        length, channels, rate = decoder.frames, decoder.channels, float(decoder.samplerate)
        # Wide samples stay float64, so that padding bits and float32 overflow can be detected.
        dtype = "float64" if decoder.subtype in ("DOUBLE", "PCM_32") else "float32"
    if length == UNKNOWN_FRAME_COUNT:
        raise FileFormatError(
            "does not state its length, as when written to a pipe: convert it with "
            "`ffmpeg -i FILE -c:a pcm_f32le -rf64 auto new.wav`"
        )

    def fetch(start: int, stop: int) -> Samples:
        """Decode and return samples ``start:stop``; raise if the file is truncated."""
        with open_decoder() as decoder:
            decoder.seek(start)
            block: Samples = decoder.read(stop - start, dtype, always_2d=True)
        if len(block) < stop - start:
            raise FileFormatError(f"is cut off after {start + len(block):,} samples: copy it again")
        return block

    if length:
        fetch(length - 1, length)  # Truncation of a FLAC file shows only when its end is decoded.
    return Source(length, channels, rate, fetch)


def _align_padded_samples(source: Source, header: WavHeader) -> Source:
    """Return ``source`` at full scale, where its samples are narrower than their containers.

    The WAV specification puts them in the high bits and ALSA in the low bits, under the same
    header, so the samples themselves must show which bits are padding.
    """
    padding_scale = 2.0 ** (8 * header.container_bytes - header.valid_bits)

    def is_left_aligned(block: Samples) -> bool:
        """Return whether the low padding bits of every sample in ``block`` are 0."""
        return not np.any(block * 2.0 ** (header.valid_bits - 1) % 1)

    def is_right_aligned(block: Samples) -> bool:
        """Return whether the high bits in ``block`` are only a sign or zero extension."""
        return bool(np.all((block * padding_scale >= -1) & (block * padding_scale < 2)))

    step = max(PROBE_FRAME_COUNT, source.length // PROBE_COUNT)
    starts = range(0, source.length, step)
    probes = [source.fetch(i, min(i + PROBE_FRAME_COUNT, source.length)) for i in starts]
    fits_left, fits_right = all(map(is_left_aligned, probes)), all(map(is_right_aligned, probes))
    if header.is_extensible and (fits_left or not fits_right):
        return source
    is_ambiguous = fits_left == fits_right

    def fetch(start: int, stop: int) -> Samples:
        """Return samples ``start:stop``, rescaled if their padding is in the high bits."""
        block = source.fetch(start, stop)
        is_aligned = is_left_aligned if fits_left else is_right_aligned
        if (is_ambiguous and block.any()) or not is_aligned(block):
            raise FileFormatError(
                f"has {header.valid_bits}-bit samples in {header.container_bytes}-byte containers, "
                "and its values do not show which bits are padding: record or export it again as "
                "32-bit or packed PCM"
            )
        return block if fits_left else (block * padding_scale + 1) % 2 - 1

    return replace(source, fetch=fetch)


class _FileSlice(io.RawIOBase):
    """The bytes of a file in ``extent``, as a read-only file of their own."""

    def __init__(self, file: io.BufferedIOBase, extent: range) -> None:
        self._file = file
        self._extent = extent
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to ``offset`` from the start, position or end of the slice; return the position."""
        self._position = max(0, offset + (0, self._position, len(self._extent))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill ``buffer`` from the position, up to the end of the slice; return the byte count."""
        remainder = self._extent[self._position :]
        self._file.seek(remainder.start)
        count = self._file.readinto(memoryview(buffer)[: len(remainder)])
        self._position += count
        return count
