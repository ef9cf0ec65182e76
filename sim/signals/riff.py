"""The chunks of a WAV file, and the true extent of its samples.

libsndfile trusts a data size that is too small and silently shortens one that is too large.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

from godsont.sim.util.input_errors import FileFormatError

PCM_TAG = 1
EXTENSIBLE_TAG = 0xFFFE
CONVERT_HINT = "convert it with `ffmpeg -ignore_length 1 -i FILE -c:a pcm_f32le -rf64 auto new.wav`"

# A recorder that writes to a pipe cannot seek back to fill in the size. It leaves 0, the largest
# number that fits, or a number at or just below 2 GiB.
_PLACEHOLDER_SIZES = (0, 2**32 - 1, 2**63 - 1, 2**64 - 1)
_PLACEHOLDER_RANGE = range(0x7FFF_0000, 0x8000_0001)
# Fewer bytes than this after the declared data are not, by their number alone, taken as samples.
_MAX_PADDING_BYTES = 4096
# A line end or terminator that a transfer appended, and zeros up to a disk's largest cluster size.
_MAX_STRAY_BYTES = 8
_MAX_ZERO_FILL_BYTES = 1 << 20
_MAX_METADATA_BYTES = 1 << 16
_TAG_PREFIXES = (b"LIST", b"id3 ", b"ID3", b"APETAGEX")

type ByteOrder = Literal["little", "big"]


@dataclass(frozen=True)
class WavHeader:
    """The format of a WAV file, and the ``data_size`` bytes of samples from ``data_offset`` on."""

    byte_order: ByteOrder
    format_tag: int
    channel_count: int
    rate: int
    container_bytes: int
    valid_bits: int
    is_extensible: bool
    data_offset: int
    data_size: int
    declared_size: int
    auxi_chunk: bytes | None
    """The metadata that SDR programs add to an I/Q recording."""


def read_wav_header(file: BinaryIO) -> WavHeader | None:
    """Return the header of a RIFF, RIFX or RF64 file, or None if it has no format and data chunks.

    Raises ``FileFormatError`` if the file is truncated or the end of its samples is ambiguous.
    """
    magic = _read_bytes(file, 0, 8)
    if magic[:4] not in (b"RIFF", b"RIFX", b"RF64", b"BW64"):
        return None
    order: ByteOrder = "big" if magic[:4] == b"RIFX" else "little"
    chunks: dict[bytes, bytes] = {}
    for chunk_id, offset, size in _iterate_chunks(file, 12, order):
        if chunk_id == b"data":
            break
        chunks[chunk_id] = _read_bytes(file, offset, min(size, _MAX_METADATA_BYTES))
    else:
        return None
    if len(fields := chunks.get(b"fmt ", b"")) < 16:
        return None
    prefix = ">" if order == "big" else "<"
    tag, channel_count, rate, _, block_align, bits = struct.unpack_from(f"{prefix}HHIIHH", fields)
    if not (channel_count and rate):
        return None
    container_bytes = max(block_align // channel_count, (bits + 7) // 8, 1)
    is_extensible = tag == EXTENSIBLE_TAG and len(fields) >= 28
    if is_extensible:
        valid_bits, _, tag = struct.unpack_from(f"{prefix}HII", fields, 18)
        bits = valid_bits or bits

    size = int.from_bytes(chunks.get(b"ds64", b"")[8:16], order) or size
    riff_end = int.from_bytes(magic[4:], order) + 8
    frame_bytes = container_bytes * channel_count
    data_size = _measure_data(file, offset, size, frame_bytes, order, riff_end)
    for chunk_id, start, count in _iterate_chunks(file, offset + data_size + data_size % 2, order):
        chunks[chunk_id] = _read_bytes(file, start, min(count, _MAX_METADATA_BYTES))
    return WavHeader(
        byte_order=order,
        format_tag=tag,
        channel_count=channel_count,
        rate=rate,
        container_bytes=container_bytes,
        valid_bits=bits,
        is_extensible=is_extensible,
        data_offset=offset,
        data_size=data_size,
        declared_size=size,
        auxi_chunk=chunks.get(b"auxi"),
    )


def parse_center_frequency(auxi_chunk: bytes) -> float | None:
    """Return the frequency in an ``auxi`` chunk: SDR Console's XML, or SpectraVue's structure."""
    text = auxi_chunk.replace(b"\0", b"")  # The XML may be UTF-16.
    if b"<?xml" in text:
        match = re.search(rb'RadioCenterFreq="(\d+)', text)
        return float(match[1]) if match else None
    return float(int.from_bytes(auxi_chunk[32:36], "little")) or None


def _measure_data(
    file: BinaryIO, offset: int, size: int, frame_bytes: int, order: ByteOrder, riff_end: int
) -> int:
    """Return the true size in bytes of the data at ``offset``, which is declared as ``size``.

    ``riff_end`` is the file size that the RIFF header declares.
    """
    available = os.fstat(file.fileno()).st_size - offset
    is_finalized = riff_end == offset + available
    # Beyond 4 GiB, a 32-bit size field holds the size modulo 2**32.
    for candidate in reversed(range(size, available + 1, 2**32)):
        if any(_is_trailer(file, offset + candidate + pad, order) for pad in {0, candidate % 2}):
            return candidate
    if size == 0 or (
        not is_finalized and (size in _PLACEHOLDER_SIZES or size in _PLACEHOLDER_RANGE)
    ):
        # GStreamer appends its tags even to a stream.
        tail = _read_bytes(
            file, offset + max(0, available - _MAX_PADDING_BYTES), _MAX_PADDING_BYTES
        )
        tags = re.search(rb"LIST....INFO", tail, re.DOTALL)
        return available - (len(tail) - tags.start() if tags else 0)
    if available < size:
        raise FileFormatError(
            f"is cut off after {available // frame_bytes:,} of its {size // frame_bytes:,} "
            f"samples: copy it again or, to use what is left, {CONVERT_HINT}"
        )
    excess = available - size
    if _is_declared_chunk(file, offset + size + size % 2, order, riff_end):
        return size  # The metadata after it is truncated or misaligned.
    if excess <= _MAX_STRAY_BYTES < size:
        return size
    if excess <= _MAX_ZERO_FILL_BYTES and not any(_read_bytes(file, offset + size, excess)):
        return size
    # An interrupted recorder leaves the size from its last update of the header.
    if excess % frame_bytes == 0 and excess >= min(size, _MAX_PADDING_BYTES):
        return available
    raise FileFormatError(
        f"has {excess:,} bytes after the {size // frame_bytes:,} samples that its header declares, "
        f"as an interrupted recording does: if they are samples, {CONVERT_HINT}"
    )


def _is_declared_chunk(file: BinaryIO, offset: int, order: ByteOrder, riff_end: int) -> bool:
    """Return whether a metadata chunk starts at ``offset`` and ends by ``riff_end``."""
    _, start, size = next(_iterate_chunks(file, offset, order), (b"", 0, 0))
    return 0 < size <= _MAX_METADATA_BYTES and start + size <= riff_end


def _is_trailer(file: BinaryIO, offset: int, order: ByteOrder) -> bool:
    """Return whether only metadata chunks, tags and padding follow ``offset``."""
    file_size = os.fstat(file.fileno()).st_size
    for chunk_id, start, size in _iterate_chunks(file, offset, order):
        if chunk_id == b"data" or _read_bytes(file, start, 8) == b"WAVEfmt ":
            raise FileFormatError("holds several recordings: save each in a file of its own")
        if start + size > file_size or chunk_id in _TAG_PREFIXES:
            break
        offset = start + size + size % 2
    rest = _read_bytes(file, offset, _MAX_PADDING_BYTES)
    is_padding = len(rest) < _MAX_PADDING_BYTES and (len(rest) < 2 or not any(rest))
    is_id3v1 = len(rest) == 128 and rest.startswith(b"TAG")
    return is_padding or is_id3v1 or rest.startswith(_TAG_PREFIXES)


def _iterate_chunks(
    file: BinaryIO, offset: int, order: ByteOrder
) -> Iterator[tuple[bytes, int, int]]:
    """Yield the ID, payload offset and size of each chunk from ``offset`` to an invalid ID."""
    while re.fullmatch(rb"[ -~]{4}....", header := _read_bytes(file, offset, 8), re.DOTALL):
        size = int.from_bytes(header[4:], order)
        yield header[:4], offset + 8, size
        offset += 8 + size + size % 2


def _read_bytes(file: BinaryIO, offset: int, count: int) -> bytes:
    """Return up to ``count`` bytes of ``file`` from ``offset`` on."""
    return os.pread(file.fileno(), count, offset)
