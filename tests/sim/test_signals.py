"""Binary signal files, arrays from Python and the command-line options."""

import csv
import io
import json
import os
import pickle
import struct
import subprocess
import sys
import tarfile
import tracemalloc
import wave
from argparse import ArgumentParser
from random import Random

import numpy as np
import pytest
import soundfile

from godsont.errors import UsageError
from godsont.sim.signals import (
    add_signal_options,
    as_samples,
    list_signal_files,
    open_from_arguments,
    open_signal,
    read_signal,
    seeded_signal,
)

pytestmark = pytest.mark.filterwarnings("error")

# Two channels of 8-bit levels, which every format holds exactly.
LEVELS = np.random.default_rng(1).integers(-128, 128, (300, 2))
LEVELS[0] = -128, 127
STEREO = (LEVELS / 128).astype(np.float32)
IQ = (STEREO[:, 0] + 1j * STEREO[:, 1]).astype(np.complex64)


def encode_samples(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return STEREO.astype(dtype).tobytes()
    levels = LEVELS + 128 if dtype.kind == "u" else LEVELS
    return (levels << 8 * (dtype.itemsize - 1)).astype(dtype).tobytes()


def encode_wav(width=2):
    data = encode_samples({1: "u1", 2: "<i2"}.get(width, "<i4"))
    if width == 3:
        data = np.frombuffer(data, "u1").reshape(-1, 4)[:, 1:].tobytes()
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(data)
    return buffer.getvalue()


def encode_audio(**options):
    buffer = io.BytesIO()
    soundfile.write(buffer, STEREO, 8000, **options)
    return buffer.getvalue()


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def encode_npz(save=np.savez, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


def write_file(path, data):
    path.write_bytes(data)
    return path


def write_sigmf(directory, data, datatype, captures=(), annotations=(), **fields):
    def add_namespace(fields):
        return {f"core:{key}": value for key, value in fields.items()}

    fields = {"datatype": datatype, "version": "1.2.0", "sample_rate": 8000, **fields}
    metadata = {
        "global": add_namespace(fields),
        "captures": list(map(add_namespace, captures or [{"sample_start": 0}])),
        "annotations": list(map(add_namespace, annotations)),
    }
    (directory / "a.b.sigmf-meta").write_text(json.dumps(metadata))
    return write_file(directory / "a.b.sigmf-data", data)


def get_error_message(path, **options):
    with pytest.raises(UsageError) as error:
        read_signal(path, **options)
    message = str(error.value)
    assert path.name in message and "\n" not in message
    return message


def assert_file_matches(path, expected, **options):
    """Assert that the whole file, and random ranges of random channels, match ``expected``."""
    expected = expected.reshape(len(expected), -1)
    file = open_signal(path, **options)
    assert (file.length, file.channels) == expected.shape
    np.testing.assert_array_equal(file.read(channel="all").samples, expected, strict=True)
    rng = Random(0)
    for _ in range(5):
        start, stop = sorted(rng.sample(range(file.length + 1), 2))
        channel = rng.randrange(file.channels)
        window = np.asarray(file.read(start, stop - start, channel))
        np.testing.assert_array_equal(window, expected[start:stop, channel], strict=True)
    return file


AUDIO = {
    **{f"{8 * width}-bit.wav": encode_wav(width) for width in (1, 2, 3, 4)},
    "LOUD.WAV": encode_wav(),
    "tagged.wav": encode_wav() + b"LIST\4\0\0\0INFO",
    "float.wav": encode_audio(format="WAVEX", subtype="FLOAT"),
    "double.wav": encode_audio(format="WAV", subtype="DOUBLE"),
    "big-endian.wav": encode_audio(format="WAV", subtype="FLOAT", endian="BIG"),
    "rf64.wav": encode_audio(format="RF64", subtype="FLOAT"),
    "a.flac": encode_audio(format="FLAC", subtype="PCM_24"),
}


@pytest.mark.parametrize("name", AUDIO)
def test_audio_encodings_give_the_same_samples(tmp_path, name):
    path = write_file(tmp_path / name, AUDIO[name])
    assert assert_file_matches(path, STEREO).rate == 8000
    assert_file_matches(path, IQ, columns="iq")


@pytest.mark.parametrize("name", [name for name in AUDIO if name != "tagged.wav"])
def test_truncated_audio_is_rejected(tmp_path, name):
    message = get_error_message(write_file(tmp_path / name, AUDIO[name][:-48]), count=4)
    assert "cut off" in message
    assert name == "a.flac" or "of its 300 samples" in message


@pytest.mark.parametrize("size", [0, 0xFFFF_FFFF, 0x7FFF_FFFF, 0x7FFF_F000, 0x8000_0000])
def test_streamed_wav_is_read_to_its_end_and_not_modified(tmp_path, size):
    data = bytearray(encode_wav(3))
    struct.pack_into("<I", data, 4, min(size + 36, 0xFFFF_FFFF))
    struct.pack_into("<I", data, 40, size)
    path = write_file(tmp_path / "piped.wav", data)
    assert_file_matches(path, STEREO)
    assert path.read_bytes() == data


NPY = {
    "plain": (STEREO, STEREO),
    "fortran": (np.asfortranarray(STEREO), STEREO),
    "big-endian": (STEREO.astype(">f8"), STEREO),
    "half": (STEREO.astype("f2"), STEREO),
    "integers": (LEVELS.astype("i2"), LEVELS.astype("f4")),
    "complex": (IQ.astype(">c16"), IQ),
    "row": (IQ[None], IQ),
}


@pytest.mark.parametrize("name", NPY)
def test_npy_layouts_and_dtypes_give_the_same_samples(tmp_path, name):
    array, expected = NPY[name]
    assert (
        assert_file_matches(write_file(tmp_path / "a.npy", encode_npy(array)), expected).rate
        is None
    )


@pytest.mark.parametrize(
    "suffix, dtype", [("cf32", "<f4"), ("CS16", "<i2"), ("cs8", "i1"), ("cu8", "u1")]
)
def test_raw_iq_is_scaled_like_pcm(tmp_path, suffix, dtype):
    path = write_file(tmp_path / f"a.{suffix}", encode_samples(dtype))
    assert assert_file_matches(path, IQ, rate=2.4e6).rate == 2.4e6
    assert "whole number" in get_error_message(write_file(path, encode_samples(dtype)[:-1]))


@pytest.mark.parametrize(
    "datatype, dtype",
    [("f32_le", "<f4"), ("f64_be", ">f8"), ("i16_be", ">i2"), ("u16_le", "<u2"), ("u8", "u1")],
)
def test_sigmf_pairs_and_archives_give_the_same_samples(tmp_path, datatype, dtype):
    data = write_sigmf(tmp_path, encode_samples(dtype), f"c{datatype}")
    assert assert_file_matches(data, IQ).rate == 8000
    write_sigmf(tmp_path, encode_samples(dtype), f"c{datatype}", num_channels=3)
    assert_file_matches(data, IQ.reshape(-1, 3))
    write_sigmf(tmp_path, encode_samples(dtype), f"r{datatype}", num_channels=2)
    assert_file_matches(data.with_suffix(".sigmf-meta"), STEREO)
    with tarfile.open(tmp_path / "packed.sigmf", "w") as archive:
        for part in tmp_path.glob("a.b.*"):
            archive.add(part, f"packed/{part.name}")
    assert_file_matches(tmp_path / "packed.sigmf", STEREO)


def test_invalid_sigmf_metadata_is_rejected(tmp_path):
    data = encode_samples("<i2")
    assert "middle of a sample" in get_error_message(write_sigmf(tmp_path, data[:-2], "ci16_le"))
    assert "datatype" in get_error_message(write_sigmf(tmp_path, data, "complex"))
    assert "sample_rate" in get_error_message(
        write_sigmf(tmp_path, data, "ci16_le", sample_rate="8k")
    )
    for channels in (None, "2", 0, 1.5):
        path = write_sigmf(tmp_path, data, "ci16_le", num_channels=channels)
        assert f"num_channels {channels!r}" in get_error_message(path)
    captures = [{"sample_start": 0}, {"sample_start": 100, "header_bytes": 4}]
    path = write_sigmf(tmp_path, data, "ci16_le", captures)
    assert "headers among" in get_error_message(path)
    path.with_suffix(".sigmf-meta").write_text("{}")
    assert "lacks 'global'" in get_error_message(path)
    path.with_suffix(".sigmf-meta").write_text("{")
    assert "not JSON" in get_error_message(path)
    path.with_suffix(".sigmf-meta").unlink()
    assert "a.b.sigmf-meta" in get_error_message(path)


INVALID_FILES = {
    "empty.wav": (b"", "is empty"),
    "audio.raw": (bytes(8), "rename it to .cf32"),
    "text.npz": (b"1.5\n", "not a .npz archive"),
    "song.mp3": (b"ID3", "no known extension"),
    "text.wav": (b"1.5\n2.5\n" * 9, "not WAV or FLAC"),
    "no_samples.wav": (encode_wav()[:40] + bytes(4), "no samples"),
    "text.sigmf": (b"1.5\n", "not a valid SigMF"),
    "pickle.npy": (pickle.dumps(IQ), "pickled"),
    "objects.npy": (encode_npy(np.array([1, None])), "pickled"),
    "records.npy": (encode_npy(np.zeros(4, "f4,f4")), "fields f0, f1"),
    "strings.npy": (encode_npy(np.array(["1"])), "<U1"),
    "cube.npy": (encode_npy(np.zeros((2, 3, 4))), "(2, 3, 4)"),
    "scalar.npy": (encode_npy(1.5), "shape ()"),
    "nothing.npy": (encode_npy(np.zeros((0, 2))), "no samples"),
    "short.npy": (encode_npy(IQ)[:-8], "299 of its 300"),
    "huge.npy": (encode_npy([0, 1e39]), "1e+39 at index 1, which is too large"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, name):
    data, cause = INVALID_FILES[name]
    assert cause in get_error_message(write_file(tmp_path / name, data))


def test_path_that_is_no_regular_file_is_rejected(tmp_path):
    assert "does not exist" in get_error_message(tmp_path / "missing.wav")
    assert "directory" in get_error_message(tmp_path)
    os.mkfifo(tmp_path / "pipe.wav")
    assert "pipe or a device" in get_error_message(tmp_path / "pipe.wav")


@pytest.mark.parametrize("name", ["16-bit.wav", "rf64.wav", "a.flac", "a.npy", "a.npz"])
def test_corrupted_header_gives_samples_or_a_usage_error(tmp_path, name):
    files = {**AUDIO, "a.npy": encode_npy(STEREO), "a.npz": encode_npz(x=STEREO)}
    intact, rng, rejected_count = files[name], Random(2), 0
    for _ in range(100):
        data = bytearray(intact[: rng.choice([None, rng.randrange(1, 200)])])
        data[rng.randrange(min(len(data), 100))] = rng.randrange(256)
        try:
            assert np.isfinite(read_signal(write_file(tmp_path / name, data)).samples).all()
        except UsageError:
            rejected_count += 1
    assert rejected_count > 30


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"channel": 2}, "`channel` must be an integer from 0 to 1, not 2"),
        ({"channel": -1}, "`channel`"),
        ({"start": 300}, "`start` must be an integer from 0 to 299"),
        ({"start": 1.5}, "`start`"),
        ({"start": "x"}, "`start`"),
        ({"count": 0}, "positive integer"),
        ({"start": 45, "count": 256}, "only 255 samples from `start=45` on, and 256 are needed"),
        ({"columns": "time"}, "`channel`"),
    ],
)
def test_out_of_range_request_is_rejected(tmp_path, options, cause):
    assert cause in get_error_message(write_file(tmp_path / "a.wav", encode_wav()), **options)


def test_narrow_numpy_integer_arguments_do_not_overflow(tmp_path):
    path = write_file(tmp_path / "a.npy", encode_npy(np.arange(500.0)))
    signal = read_signal(path, start=np.uint8(200), count=np.uint8(200), channel=np.int8(0))
    np.testing.assert_array_equal(signal, np.arange(200, 400))


def test_underflow_is_rejected_only_if_every_sample_becomes_zero(tmp_path):
    path = write_file(tmp_path / "a.npy", encode_npy(np.array([0, 0, 1e-50, 1e-60, 1])))
    assert "too small" in get_error_message(path, count=4)
    assert read_signal(path).samples.tolist() == [0, 0, 0, 0, 1]
    assert read_signal(path, count=2).samples.tolist() == [0, 0]


def test_multi_block_read_is_complete_and_reports_nan_by_file_index(tmp_path):
    ramp = np.arange(1_500_000, dtype=np.float32)
    ramp[-2] = np.nan
    path = write_file(tmp_path / "a.npy", encode_npy(ramp))
    np.testing.assert_array_equal(read_signal(path, start=7, count=1_400_000), ramp[7:1_400_007])
    assert "nan at index 1499998" in get_error_message(path, start=7)


@pytest.mark.parametrize("name", ["a.wav", "a.npy", "a.cs16", "a.b.sigmf-data"])
def test_short_read_of_a_large_file_uses_little_memory(tmp_path, name):
    size, header = 1 << 28, io.BytesIO()
    if name == "a.wav":
        header.write(encode_wav()[:40] + struct.pack("<I", size))
    elif name == "a.npy":
        description = {"descr": "<f4", "fortran_order": False, "shape": (size // 4,)}
        np.lib.format.write_array_header_1_0(header, description)
    write_sigmf(tmp_path, b"", "ci16_le")
    path = write_file(tmp_path / name, header.getvalue())
    os.truncate(path, header.tell() + size)
    open_signal(path)  # Imports are not what is measured.
    tracemalloc.start()
    try:
        signal = read_signal(path, start=size // 8, count=1024)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (signal.length, len(signal.samples)) == (size // 4, 1024)
    assert peak < 1 << 20


def test_reference_recordings_have_their_expected_values(reference_dir):
    directory = reference_dir / "signals"
    rows = list(csv.DictReader((directory / "expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        signal = read_signal(directory / row["file"], count=int(row["n"]))
        assert (signal.length, signal.channels) == (int(row["samples"]), int(row["channels"]))
        assert signal.rate == (None if signal.name.endswith(".npy") else float(row["rate_hz"]))
        first = [float(value) for value in row["ch0_first3"].split()]
        assert signal.samples[:3] == pytest.approx(first, rel=2e-7)
        spectrum = np.fft.rfft(np.asarray(signal, np.float64))
        assert 1 + np.abs(spectrum[1:]).argmax() == int(row["peak_bin"])
        assert spectrum[0].real == pytest.approx(float(row["dc"]), rel=1e-5)
        for peak in ("peak", "runner_up"):
            magnitude = abs(spectrum[int(row[f"{peak}_bin"])])
            assert magnitude == pytest.approx(float(row[f"{peak}_abs"]), rel=1e-5)
    [truncated] = directory.glob("wav/TRUNCATED-*")
    assert "cut off after 236 of its 4,410 samples" in get_error_message(truncated)


def test_as_samples_keeps_the_shape_and_narrows_the_type():
    np.testing.assert_array_equal(as_samples(LEVELS.tolist()), LEVELS.astype("f4"), strict=True)
    np.testing.assert_array_equal(as_samples(IQ.astype(">c16")[::2]), IQ[::2], strict=True)


@pytest.mark.parametrize(
    "array, cause",
    [
        ([], "empty"),
        (3.0, "single number"),
        (["1"], "<U1"),
        ([1, None], "object"),
        ([[1], [1, 2]], "one length"),
        ([0, 1, np.inf, np.nan], "inf at index 2"),
        ([[0, 0], [0, 1e39j]], "index 1, 1, which is too large"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
        ([0, 1e-50], "too small"),
    ],
)
def test_as_samples_rejects_invalid_arrays(array, cause):
    with pytest.raises(UsageError, match=cause):
        as_samples(array)


def test_seeded_signal_is_reproducible_and_has_three_tones():
    signal = seeded_signal(4096)
    np.testing.assert_array_equal(signal, seeded_signal(4096, 0), strict=True)
    assert signal.dtype == np.complex64 and not np.array_equal(signal, seeded_signal(4096, 1))
    spectrum = np.abs(np.fft.fft(signal)) / 4096
    assert np.flatnonzero(spectrum > 0.15).tolist() == [287, 778, 2826]
    assert np.sum(spectrum[spectrum < 0.15] ** 2) == pytest.approx(1, abs=0.1)


def test_command_line_options_reach_the_reader(tmp_path):
    parser = ArgumentParser()
    add_signal_options(parser)
    path = write_file(tmp_path / "a.csv", b"1,500;2,250\n3,125;4,000\n")
    arguments = [
        str(path),
        "--columns",
        "iq",
        "--decimal",
        "comma",
        "--rate",
        "1e6",
        "--start",
        "1",
    ]
    args = parser.parse_args(arguments)
    signal = open_from_arguments(args).read(args.start, None, args.channel)
    assert (signal.samples.tolist(), signal.rate, signal.name) == ([3.125 + 4j], 1e6, "a.csv")
    assert open_from_arguments(parser.parse_args([])) is None
    for arguments in (["--start", "5"], ["--rate", "0"], [str(path), "--rate", "nan"]):
        with pytest.raises(UsageError, match=arguments[-2].removeprefix("--")):
            open_from_arguments(parser.parse_args(arguments))


def test_libraries_load_only_when_needed(tmp_path):
    path = write_file(tmp_path / "a.npy", encode_npy(IQ))
    script = (
        "import sys; from godsont.sim import signals; assert 'numpy' not in sys.modules; "
        "signals.read_signal(sys.argv[1]); assert not {'soundfile', 'sigmf'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_flac_without_a_length_is_rejected(tmp_path):
    data = bytearray(AUDIO["a.flac"])
    data[22:26] = bytes(4)  # The sample count in STREAMINFO.
    assert "does not state its length" in get_error_message(
        write_file(tmp_path / "piped.flac", data)
    )


def test_list_signal_files_includes_both_files_of_a_sigmf_pair(tmp_path):
    data_path = write_sigmf(tmp_path, encode_samples("<i2"), "ci16_le")
    pair = [data_path.with_suffix(".sigmf-meta"), data_path]
    assert list_signal_files(pair[0]) == list_signal_files(pair[1]) == pair
    write_sigmf(tmp_path, b"", "ci16_le", dataset="capture.bin")
    dataset_path = write_file(tmp_path / "capture.bin", encode_samples("<i2"))
    assert list_signal_files(pair[0]) == [pair[0], dataset_path]
    pair[0].write_text("{")
    assert list_signal_files(pair[0]) == pair
    assert list_signal_files(tmp_path / "a.wav") == [tmp_path / "a.wav"]


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, source in members.items():
            archive.add(source, name)
    return path


def test_sigmf_archive_must_hold_exactly_one_recording(tmp_path):
    data_path = write_sigmf(tmp_path, encode_samples("<i2"), "ci16_le")
    attributes = write_file(tmp_path / "attributes", bytes(164))
    members = {
        "d/._a.sigmf-data": attributes,
        "d/a.sigmf-data": data_path,
        "d/a.sigmf-meta": data_path.with_suffix(".sigmf-meta"),
        "d/._a.sigmf-meta": attributes,
    }
    assert_file_matches(write_tar(tmp_path / "a.sigmf", members), IQ)
    members |= {name.replace("d/", "e/"): source for name, source in members.items()}
    assert "holds 2 recordings" in get_error_message(write_tar(tmp_path / "a.sigmf", members))


def test_sigmf_named_dataset_is_read_between_its_header_and_trailer(tmp_path):
    write_file(tmp_path / "a.bin", b"header" + encode_samples("<i2") + b"end")
    captures = [{"sample_start": 0, "header_bytes": 6}]
    path = write_sigmf(tmp_path, b"", "ci16_le", captures, dataset="a.bin", trailing_bytes=3)
    assert_file_matches(path.with_suffix(".sigmf-meta"), IQ)


@pytest.mark.parametrize("offset", [0, 5000])
def test_sigmf_data_shorter_than_its_metadata_is_rejected(tmp_path, offset):
    data, captures = encode_samples("<i2"), [{"sample_start": offset}]
    annotations = [{"sample_start": offset + 100, "sample_count": 200}]
    path = write_sigmf(tmp_path, data, "ci16_le", captures, annotations, offset=offset)
    assert_file_matches(path, IQ)
    assert "after 299 of the 300 samples" in get_error_message(write_file(path, data[:-4]), count=4)
    write_sigmf(
        tmp_path, data, "ci16_le", [*captures, {"sample_start": offset + 400}], offset=offset
    )
    assert "cut off" in get_error_message(path, count=4)


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"frequency": 433e6}, "changes frequency at sample 100"),
        ({"global_index": 900}, "has a gap at sample 100"),
        ({"datetime": "2024-01-01T00:01:00Z"}, "has a gap at sample 100"),
        ({"frequency": 1e8, "global_index": 100}, None),
        ({"datetime": "2024-01-01T00:00:00.0125Z"}, None),
    ],
)
def test_sigmf_read_must_not_span_a_retuning_or_gap(tmp_path, fields, cause):
    first = {"sample_start": 0, "frequency": 1e8, "datetime": "2024-01-01T00:00:00Z"}
    captures = [first, {"sample_start": 100, **fields}]
    path = write_sigmf(tmp_path, encode_samples("<i2"), "ci16_le", captures)
    assert read_signal(path, count=100).center_frequency == 1e8
    signal = read_signal(path, start=100)
    np.testing.assert_array_equal(signal, IQ[100:])
    assert signal.center_frequency == fields.get("frequency", 1e8)
    if cause:
        assert cause in get_error_message(path, start=99, count=2)
    else:
        assert_file_matches(path, IQ)


def test_gqrx_name_gives_the_rate_and_center_frequency(tmp_path):
    path = tmp_path / "gqrx_20240101_120000_145800000_1800000_fc (1).raw"
    file = assert_file_matches(write_file(path, encode_samples("<f4")), IQ)
    assert (file.rate, file.get_center_frequency()) == (1.8e6, 145.8e6)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_its_signal_and_rate(tmp_path, save):
    def write_npz(**arrays):
        return write_file(tmp_path / "a.npz", encode_npz(save, **arrays))

    for array, expected in NPY.values():
        assert assert_file_matches(write_npz(x=array), expected).rate is None
    file = assert_file_matches(write_npz(fs=8000, window=STEREO, iq=IQ, fc=1e8, note="text"), IQ)
    assert (file.rate, file.get_center_frequency()) == (8000, 1e8)
    assert_file_matches(write_npz(x=IQ, labels=["a", "b"]), IQ)
    times = np.arange(300) / 8000
    assert assert_file_matches(write_npz(t=times, x=IQ), IQ).rate == 8000
    assert "do not rise evenly" in get_error_message(write_npz(t=times[::-1], x=IQ))
    assert "2 candidate arrays (i, q)" in get_error_message(write_npz(i=IQ.real, q=IQ.imag))
    assert "pickled" in get_error_message(write_npz(x=np.array([1, None])))
    assert "-1 as its fs" in get_error_message(write_npz(x=IQ, fs=-1))


def test_every_reader_accepts_a_path_that_is_not_utf8(tmp_path):
    directory = tmp_path / os.fsdecode(b"\xff")
    directory.mkdir()
    stem = os.fsdecode(b"caf\xe9")
    data_path = write_sigmf(directory, encode_samples("<i2"), "ri16_le", num_channels=2)
    metadata_path = data_path.with_suffix(".sigmf-meta")
    write_tar(directory / "a.sigmf", {path.name: path for path in (data_path, metadata_path)})
    files = {
        ".wav": encode_wav(),
        ".flac": AUDIO["a.flac"],
        ".npy": encode_npy(STEREO),
        ".npz": encode_npz(x=STEREO),
        ".cf32": encode_samples("<f4"),
        ".csv": "\n".join(map(str, STEREO[:, 0].tolist())).encode(),
        ".sigmf": (directory / "a.sigmf").read_bytes(),
        ".sigmf-meta": metadata_path.read_bytes(),
        ".sigmf-data": data_path.read_bytes(),
    }
    paths = [write_file(directory / f"{stem}{suffix}", data) for suffix, data in files.items()]
    for path in paths:
        signal = read_signal(path)
        np.testing.assert_array_equal(signal.samples.real, STEREO[:, 0])
        assert signal.name == f"caf\\xe9{path.suffix}"
