"""WAV files whose headers misstate their length or layout, and those that SDR programs write."""

import os
import struct

import numpy as np
import pytest

from godsont.errors import UsageError
from godsont.sim.signals import open_signal, read_signal

PCM = np.random.default_rng(3).integers(-(2**15), 2**15, (3000, 2)).astype("<i2")
SAMPLES = PCM / 2**15


def encode_chunk(chunk_id, payload, size=None):
    size = len(payload) if size is None else size
    return chunk_id + struct.pack("<I", size % 2**32) + payload + bytes(len(payload) % 2)


def encode_wav(data, *, size=None, bits=16, container_bytes=2, chunks=b"", extensible=False):
    """Return a stereo WAV file whose RIFF and data chunks declare ``size`` bytes of ``data``."""
    size, frame_bytes = len(data) if size is None else size, 2 * container_bytes
    tag, stored_bits = (0xFFFE, 8 * container_bytes) if extensible else (1, bits)
    fields = struct.pack("<HHIIHH", tag, 2, 8000, 8000 * frame_bytes, frame_bytes, stored_bits)
    if extensible:
        fields += struct.pack("<HHI", 22, bits, 3) + bytes.fromhex(
            "0100000000001000800000aa00389b71"
        )
    header = b"WAVE" + chunks + encode_chunk(b"fmt ", fields) + encode_chunk(b"data", b"", size)
    return encode_chunk(b"RIFF", header, len(header) + size) + data


TAGS = encode_chunk(b"LIST", b"INFO" + encode_chunk(b"ISFT", b"recorder\0"))


@pytest.fixture
def read_wav(tmp_path):
    def read_wav(content, **options):
        (tmp_path / "a.wav").write_bytes(content)
        return read_signal(tmp_path / "a.wav", **{"channel": "all", **options})

    return read_wav


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize("alignment", ["left", "sign-extended", "zero-extended"])
@pytest.mark.parametrize("bits", [16, 20, 24])
def test_padded_samples_are_read_at_full_scale(read_wav, bits, alignment, extensible):
    levels = np.random.default_rng(bits).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (500, 2))
    words = {
        "left": levels << 32 - bits,
        "sign-extended": levels,
        "zero-extended": levels % 2**bits,
    }
    data = words[alignment].astype("<i4").tobytes()
    signal = read_wav(encode_wav(data, bits=bits, container_bytes=4, extensible=extensible))
    np.testing.assert_array_equal(signal, levels / 2 ** (bits - 1))


@pytest.mark.parametrize("words", [PCM.astype("<i4") << 8, SAMPLES.astype("<f4") * 0.9])
def test_padded_samples_of_unknown_alignment_are_rejected(read_wav, words):
    with pytest.raises(UsageError, match="which bits are padding"):
        read_wav(encode_wav(words.tobytes(), bits=24, container_bytes=4))


@pytest.mark.parametrize("size", [0, 4, 400, 6000])
def test_interrupted_recording_is_read_to_its_end(read_wav, size):
    np.testing.assert_array_equal(read_wav(encode_wav(PCM.tobytes(), size=size)), SAMPLES)


@pytest.mark.parametrize(
    "trailer",
    [TAGS, encode_chunk(b"smpl", bytes(9001)) + TAGS, b"ID3\4" + bytes(5000), bytes(512), b"\n"],
    ids=["list", "chunks", "id3", "padding", "byte"],
)
def test_metadata_after_the_data_is_not_read_as_samples(read_wav, trailer):
    np.testing.assert_array_equal(read_wav(encode_wav(PCM.tobytes()) + trailer), SAMPLES)


@pytest.mark.parametrize("trailer", [bytes(8192), b"\r\n"], ids=["zeros", "line end"])
def test_bytes_that_a_copy_appended_are_not_read_as_samples(read_wav, trailer):
    np.testing.assert_array_equal(read_wav(encode_wav(PCM.tobytes()) + trailer), SAMPLES)


@pytest.mark.parametrize("length", [100, 5000])
def test_truncated_metadata_is_not_read_as_samples(read_wav, length):
    body = encode_wav(PCM.tobytes())[8:] + encode_chunk(b"iXML", b"a" * 6000)
    content = encode_chunk(b"RIFF", body)[: length - 6000]
    np.testing.assert_array_equal(read_wav(content), SAMPLES)


def test_tags_after_a_stream_are_not_read_as_samples(read_wav):
    signal = read_wav(encode_wav(PCM.tobytes(), size=0x7FFF_0000) + TAGS)
    np.testing.assert_array_equal(signal, SAMPLES)


def test_ambiguous_bytes_after_the_data_are_rejected(read_wav):
    with pytest.raises(UsageError, match="400 bytes after the 2,900 samples"):
        read_wav(encode_wav(PCM.tobytes(), size=11_600))
    with pytest.raises(UsageError, match="several recordings"):
        read_wav(encode_wav(PCM.tobytes()) * 2)


@pytest.mark.parametrize(
    "declared_size, trailer", [(2**32 + 12_000, b""), (2**32 + 12_000, TAGS), (2**32 - 1, b"")]
)
def test_wav_over_4_gib_is_read_to_its_last_sample(tmp_path, declared_size, trailer):
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(encode_wav(b"", size=declared_size))
        file.seek(2**32, os.SEEK_CUR)
        file.write(PCM.tobytes() + trailer)
    file = open_signal(tmp_path / "a.wav")
    assert file.length == 2**30 + 3000
    np.testing.assert_array_equal(file.read(2**30, channel="all"), SAMPLES)


@pytest.mark.parametrize("size", [0, 2**64 - 1])
def test_piped_rf64_is_read_to_its_end(read_wav, size):
    ds64 = encode_chunk(b"ds64", struct.pack("<QQQI", size, size, size, 0))
    content = encode_wav(PCM.tobytes(), size=2**32 - 1, chunks=ds64)
    np.testing.assert_array_equal(read_wav(b"RF64\xff\xff\xff\xff" + content[8:]), SAMPLES)


@pytest.mark.parametrize("is_after_data", [False, True])
@pytest.mark.parametrize(
    "payload",
    [
        struct.pack("<32xII124x", 145_800_000, 8000),
        '<?xml version="1.0"?><Definition RadioCenterFreq="145800000"/>'.encode("utf-16-le"),
    ],
    ids=["binary", "xml"],
)
def test_auxi_chunk_marks_iq_and_gives_the_center_frequency(read_wav, payload, is_after_data):
    auxi, data = encode_chunk(b"auxi", payload), PCM.tobytes()
    content = encode_wav(data) + auxi if is_after_data else encode_wav(data, chunks=auxi)
    for columns in (None, "iq"):
        signal = read_wav(content, columns=columns, channel=0)
        np.testing.assert_array_equal(signal, SAMPLES[:, 0] + 1j * SAMPLES[:, 1])
        assert signal.center_frequency == 145.8e6
    np.testing.assert_array_equal(read_wav(content, columns="channels"), SAMPLES)
