"""CSV and text signals, as spreadsheets, instruments and scripts write them."""

import os
from datetime import datetime, timedelta
from random import Random

import numpy as np
import pytest

from godsont.errors import UsageError
from godsont.sim.signals import read_signal

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read_signal(tmp_path / "a.csv", **{"channel": "all", **options})

    return read_text


def format_in_random_dialect(rng, header, table):
    delimiter = rng.choice([",", ", ", ";", "\t", " ", "   "])
    mark = rng.choice("." if "," in delimiter else ".,")
    quote = rng.choice(["", '"'])
    end = rng.choice(["", delimiter])
    notation = rng.choice(["{:.8f}", "{:.10e}", "{:+.8f}"])
    rows = [header] + [[notation.format(x).replace(".", mark) for x in row] for row in table]
    if rng.random() < 0.3:
        rows = [[*row, "ok" if index else "status"] for index, row in enumerate(rows)]
    lines = [delimiter.join(quote + cell + quote for cell in row) + end for row in rows]
    for _ in range(rng.randrange(4)):
        extra = rng.choice(["", "  ", delimiter * 2, "# 1, 2; a note", "% 3"])
        lines.insert(rng.randint(2, len(lines)), extra)
    title = rng.choice([[], ["Bench run 7", ""], ["# Exported: 2024-03-22", "Gain: 1.5"]])
    return rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n", "\r"]).join(title + lines)


@pytest.mark.parametrize("seed", range(150))
def test_every_dialect_gives_the_same_samples(read_text, seed):
    rng = Random(seed)
    length = 5000 if seed % 25 == 0 else rng.randint(3, 40)
    a, b = np.random.default_rng(seed).integers(-(2**20), 2**20, (2, length)) / 256
    time = 3 + np.arange(length) / 8000
    header, columns, expected, rate = rng.choice(
        [
            (["value"], [a], [a], None),
            (["Time", "Volts"], [time, a], [a], 8000),
            (["v", "t_ms"], [a, 1000 * time], [a], 8000),
            (["I", "Q"], [a, b], [a + 1j * b], None),
            (["time", "imag", "real"], [time, b, a], [a + 1j * b], 8000),
            (["n", "a", "b"], [range(length), a, b], [a, b], None),
            (["left", "right"], [a, b], [a, b], None),
        ]
    )
    signal = read_text(format_in_random_dialect(rng, header, zip(*columns, strict=True)))
    np.testing.assert_array_equal(signal.samples.T, expected)
    assert signal.rate == rate


@pytest.mark.parametrize(
    "text, expected, rate",
    [
        ("1.5\n-2\n3e0", [[1.5, -2, 3]], None),
        ("1.5, -2, 3\n", [[1.5, -2, 3]], None),
        ("1 kHz tone\n1\n2 # peak\n", [[1, 2]], None),
        ("Time series\n3\n1\n2\n", [[3, 1, 2]], None),
        ("1,5\n2\n3,0625\n", [[1.5, 2, 3.0625]], None),
        ("value\n1,5\n2,25\n", [[1.5, 2.25]], None),
        ('"1,234.5"\n\N{MINUS SIGN}2.5\n', [[1234.5, -2.5]], None),
        ("I;Q\n1.234,5;1\N{NO-BREAK SPACE}000\n0,5;2.000\n", [[1234.5 + 1e3j, 0.5 + 2e3j]], None),
        ("1+2j\n3-4i\n5\n-2J\n", [[1 + 2j, 3 - 4j, 5, -2j]], None),
        ("1.0 + 2.0i\n3.0 - 4.0i\n", [[1 + 2j, 3 - 4j]], None),
        (" (1.0e+00+2.0e+00j)\n (3.0e+00+-4.0e+00j)\n", [[1 + 2j, 3 - 4j]], None),
        (",0\n0,1.5\n1,2.5\n", [[1.5, 2.5]], None),
        ('"","x"\n"1",0.5\n"2",7\n', [[0.5, 7]], None),
        ("i,value\n0,5\n1,6\n", [[5, 6]], None),
        ("i,q\n0,5\n1,6\n", [[5j, 1 + 6j]], None),
        ('v,note\n1,"open\n2,b\n3,c\n', [[1, 2, 3]], None),
        ("# time,value\n0 1\n0.5 2\n", [[1, 2]], 2),
        ("time,sample\n-,-\n0,1\n.5,2\n", [[1, 2]], 2),
        ("Time (s) Level (V)\n0 1\n2 5\n", [[1, 5]], 0.5),
        ("Time [\N{MICRO SIGN}s],V\n0,1\n1,5\n", [[1, 5]], 1e6),
        ("time (s),t (C)\n0,20\n1,19\n", [[20, 19]], 1),
        ("x-axis,1,2\nsecond,Volt,Volt\n-1E-3,1,2\n0,3,4\n", [[1, 3], [2, 4]], 1000),
        ("when,v\n2024-01-02 00:00:00.00,1\n2024-01-02 00:00:00.01,2\n", [[1, 2]], 100),
        ("when;v\n01.02.2024;1,5\n02.02.2024;2\n", [[1.5, 2]], None),
        ("timestamp,v\n1700000000000,1\n1700000000010,2\n", [[1, 2]], None),
        ("timestamp,v\n45352.25,1\n45352.5,2\n", [[1, 2]], None),
        ("date,v\n,-\n2024-03-01 10:00:00,1\n2024-03-01 10:00:01,2\n", [[1, 2]], 1),
        ("t,v\n9:59:59\u202fAM,1\n10:00:00\u202fAM,2\n", [[1, 2]], 1),
        ("t,v\n1.3.2024 10.00.00,1\n1.3.2024 10.00.02,2\n", [[1, 2]], 0.5),
        ("Device,scope\ntime,error\n10:00:00,1\n10:00:01,2\n", [[1, 2]], 1),
        ("Gain,7\n\n10:00:00,1\n10:00:01,2\n10:00:02,3\n", [[1, 2, 3]], 1),
        ("time (frames),v\n0.5,1\n1.5,2\n", [[1, 2]], None),
        ("value\ndBm\n1\n2\n", [[1, 2]], None),
        ("time,error\n0,1\n.5,2\n", [[1, 2]], 2),
        ("time,unused,v\n0,,1\n.5,,2\n", [[1, 2]], 2),
        ("date,v\n01/03/2024,1\n01/03/2024,2\n", [[1, 2]], None),
        ("time,v\n59:59.5,1\n00:00.0,2\n", [[1, 2]], 2),
        ("t,v\n30/01 23:59:59,1\n31/01 00:00:00,2\n31/01 00:00:01,3\n", [[1, 2, 3]], 1),
        ("time,v\n23:59,1\n00:00,2\n", [[1, 2]], None),
        ("time,v\n0 days 23:59:59,1\n1 days 00:00:00,2\n", [[1, 2]], 1),
        ("t,v\n2024-03-31T01:59:59+01:00,1\n2024-03-31T03:00:00+02:00,2\n", [[1, 2]], 1),
        ("clock,time (s),v\n10:00:00,0,1\n10:00:00,0.25,2\n", [[1, 2]], 4),
        ("| time | v |\n|---|--:|\n| 0 | 1 |\n| .5 | 2 |\n", [[1, 2]], 2),
        ("time value\n---- -----\n0 1\n.5 2\n", [[1, 2]], 2),
        (",0\n,1\n,2\n", [[0, 1, 2]], None),
        ("value\n=====\n1\n2\n", [[1, 2]], None),
        ("value\nmicrostrain\n1\n2\n", [[1, 2]], None),
        ("value\nkg m-3\n1\n2\n", [[1, 2]], None),
        ("I,Q\nLumen,mGal\n1,2\n3,4\n", [[1 + 2j, 3 + 4j]], None),
        ("Gain:,7\nOffset =,8\nok,1\nok,2\nok,3\n", [[1, 2, 3]], None),
        ("Reading:,1\nReading:,2\n", [[1, 2]], None),
        (",time,v\n0,0,5\n2,.5,4\n4,1,6\n", [[5, 4, 6]], 2),
        ("frame,sensor_id,time,v\n3,7,0,5\n4,7,.5,4\n", [[5, 4]], 2),
        ("time,sunspot number,v\n0,9,5\n.5,7,4\n", [[9, 7], [5, 4]], 2),
        ("time,counter\n0,5\n.5,7\n", [[5, 7]], 2),
        ("# fs = 44.1 kHz\n1\n2\n", [[1, 2]], 44100),
        ("Sample rate,48000\nI,Q\n1,2\n", [[1 + 2j]], 48000),
    ],
)
def test_text_gives_the_expected_samples_and_rate(read_text, text, expected, rate):
    signal = read_text(text)
    assert (signal.samples.T.tolist(), signal.rate) == (expected, rate)


@pytest.mark.parametrize(
    "text, options, expected, rate",
    [
        ("0 1\n0.5 2\n", {"columns": "time"}, [[1, 2]], 2),
        ("x,y\n0,1\n1,2\n", {"columns": "index"}, [[1, 2]], None),
        ("0,1\n1,2\n", {"columns": "iq"}, [[1j, 1 + 2j]], None),
        ("0,1\n1,2\n", {"columns": "channels"}, [[0, 1], [1, 2]], None),
        ("0,1,2\n2,3,4\n", {"columns": "time,iq"}, [[1 + 2j, 3 + 4j]], 0.5),
        ("1,5\n2,25\n", {"decimal": "comma"}, [[1.5, 2.25]], None),
        ("I;Q\n1,250;2,500\n", {"decimal": "comma"}, [[1.25 + 2.5j]], None),
        ("I;Q\n1,250;2,500\n", {"decimal": "point"}, [[1250 + 2500j]], None),
        ("t,v\n0,1\n1,2\n2,3\n9,4\n", {"rate": 10}, [[1, 2, 3, 4]], 10),
    ],
)
def test_ambiguous_file_is_rejected_until_the_named_option_is_set(
    read_text, text, options, expected, rate
):
    with pytest.raises(UsageError, match=f"`{next(iter(options))}"):
        read_text(text)
    signal = read_text(text, **options)
    assert (signal.samples.T.tolist(), signal.rate) == (expected, rate)


@pytest.mark.parametrize(
    "cell", ["nan", "-inf", "n/a", "ERR", "abc", "---", "#N/A", "#DIV/0!", '""', "about 1.5", "2-"]
)
@pytest.mark.parametrize("row", [0, 3, 19_999])
@pytest.mark.parametrize("header, suffix", [("value", ""), ("I,Q", ",2.5")])
def test_invalid_cell_is_reported_with_its_line(read_text, cell, row, header, suffix):
    column = ["1.25"] * max(row + 1, 8)
    column[row] = cell
    with pytest.raises(UsageError, match=rf"a\.csv .* line {row + 2}\b"):
        read_text("\n".join([header] + [value + suffix for value in column]))


@pytest.mark.parametrize(
    "text, cause",
    [
        ("\n \n", "no rows of numbers"),
        ("time,value\n", "no rows of numbers"),
        ("time,value\n0,\n1,\n", "no value on line 2, column 2"),
        ("I,Q\n1,\n2,\n", "no value on line 2, column 2"),
        ("left,right\n,1\n,2\n", "no value on line 2, column 1"),
        ("time\n0\n1\n", "no samples beside it"),
        ("I,Q\n1,2\n1,234.5,6\n3,4\n5,6\n", "3 columns on line 3"),
        ("1.5\n2.5\n3,5\n4.5\n5.5\n", "line 3, column 1, with a decimal comma"),
        ("1.5 V\n2 mV\n", "mixes the units V, mV"),
        ('1\n"2\n3\n4"\n', "line 4"),
        ('I,Q,note\n1,2,"a\nb"\n3,4,c\n5,6,d\n', "unmatched quote on line 3"),
        ("date,time,v\n01/03/2024,0.5,1\n01/03/2024,0.25,2\n", "do not rise evenly"),
        ("1\n1e39\n", "too large for float32"),
        ("1 " * 2000 + "\n1 2\n", "over 1,024 columns"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_text_is_rejected_with_its_cause(read_text, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_text(text)


def test_block_of_comments_between_timestamped_rows_is_skipped(read_text):
    signal = read_text("10:00:00,1.5\n10:00:01,2.5\n" + "# pause\n" * 20_000 + "10:00:02,3.5\n")
    assert (signal.samples.T.tolist(), signal.rate) == ([[1.5, 2.5, 3.5]], 1)


def test_named_times_that_are_out_of_order_are_not_taken_as_the_signal(read_text):
    signal = read_text("v,t\n5,2\n7,1\n6,0\n", columns="time", rate=4)
    assert signal.samples.T.tolist() == [[5, 7, 6]]


def test_single_long_row_is_one_channel(read_text):
    values = np.arange(30_000) / 4
    signal = read_text(",".join(map(str, values)) + "\n\n", channel=0)
    np.testing.assert_array_equal(signal, values)


def test_latin1_titles_are_ignored_and_utf16_is_rejected(read_text):
    signal = read_text("Gr\xf6\xdfe\nTime (\xb5s);U\n0,5;1\n1;2\n", "cp1252")
    assert (signal.samples.T.tolist(), signal.rate) == ([[1, 2]], None)
    with pytest.raises(UsageError, match="UTF-16"):
        read_text("1\n2\n", "utf-16")


def test_text_over_the_size_limit_is_rejected(tmp_path):
    (tmp_path / "a.txt").touch()
    os.truncate(tmp_path / "a.txt", 2**30 + 1)
    with pytest.raises(UsageError, match="over 1 GiB"):
        read_signal(tmp_path / "a.txt")


@pytest.mark.parametrize("rate", [250, 8000, 11025, 44100, 48000])
@pytest.mark.parametrize("notation", ["{:.4f}", "{:.6f}", "{:g}", "{!r}"])
def test_rounded_times_give_the_true_rate_and_a_gap_is_rejected(read_text, rate, notation):
    rows = [f"{notation.format(index / rate)},1" for index in range(16384)]
    assert read_text("\n".join(["time,v", *rows])).rate == rate
    del rows[5000:5020]
    with pytest.raises(UsageError, match="do not rise evenly"):
        read_text("\n".join(["time,v", *rows]))


TIME_FORMATS = [
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y%m%dT%H%M%S.%f",
    "%Y%m%d_%H%M%S.%f",
    "%Y%m%d-%H%M%S.%f",
    "%Y/%m/%d %H:%M:%S.%f",
    "%d/%m/%Y %H:%M:%S.%f",
    "%d.%m.%y %H:%M:%S.%f",
    "%-m/%-d/%Y %-I:%M:%S.%f %p",
    "%Y-%m-%d_%H-%M-%S.%f",
    "%d-%b-%Y %H:%M:%S.%f",
    "%d/%m/%Y{0}%H:%M:%S.%f",
    "%H:%M:%S.%f{0}%Y-%m-%d",
    "%H:%M:%S.%f",
    "%I:%M:%S.%f %p",
]


@pytest.mark.parametrize("time_format", TIME_FORMATS)
@pytest.mark.parametrize("delimiter, mark", [(",", "."), (";", ","), ("\t", ","), (" ", ".")])
def test_timestamps_give_the_rate_and_must_rise_evenly(read_text, time_format, delimiter, mark):
    time_format = time_format.format(delimiter).replace(".%f", f"{mark}%f")
    start = datetime(2024, 3, 1, 23, 59, 58)
    times = [(start + timedelta(seconds=index / 4)).strftime(time_format) for index in range(20)]
    rows = [f"{time}{delimiter}{index}{mark}5" for index, time in enumerate(times)]
    signal = read_text("\n".join(rows))
    assert (signal.samples[:, 0].tolist(), signal.rate) == (list(np.arange(20) + 0.5), 4)
    for uneven_rows in (rows[::-1], rows[:5] + rows[9:], [rows[1], rows[0], *rows[2:]]):
        with pytest.raises(UsageError, match="do not rise evenly"):
            read_text("\n".join(uneven_rows))
        assert read_text("\n".join(uneven_rows), rate=4).length == len(uneven_rows)


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d", "%d %b %Y"])
def test_day_and_month_order_follows_from_even_spacing(read_text, date_format):
    dates = [datetime(2024, 1, 1) + timedelta(days=index) for index in range(70)]
    rows = [f"{date.strftime(date_format)},1.5" for date in dates]
    assert read_text("\n".join(["date,v", *rows])).rate == pytest.approx(1 / 86_400)


def test_clock_slower_than_the_samples_leaves_the_rate_unknown_but_shows_a_gap(read_text):
    rows = [f"10:00:{index // 500:02d},1.5" for index in range(200, 3000)]
    assert read_text("\n".join(rows)).rate is None
    with pytest.raises(UsageError, match="do not rise evenly"):
        read_text("\n".join(rows[:700] + rows[1900:]))


@pytest.mark.parametrize("cell", ["", "10:61:00", "noon"])
@pytest.mark.parametrize("row", [0, 5])
def test_invalid_timestamp_is_reported_with_its_line(read_text, cell, row):
    times = [f"10:00:{index:02d}" for index in range(12)]
    times[row] = cell
    with pytest.raises(UsageError, match=f"line {row + 2}, which is not a time"):
        read_text("\n".join(["time,v", *(f"{time},1.5" for time in times)]))


@pytest.mark.parametrize("columns", [None, "time"])
@pytest.mark.parametrize("header", ["v,time", ",time,v", "n,v,time", "label,v,time", "time,n,v"])
def test_time_column_is_found_in_any_position(read_text, header, columns):
    values = {"v": [3, 1, 2], "time": [0, 0.5, 1], "n": [1, 2, 3], "": [0, 1, 2], "label": "abc"}
    rows = zip(*(values[name] for name in header.split(",")), strict=True)
    text = "\n".join([header, *(",".join(map(str, row)) for row in rows)])
    signal = read_text(text, columns=columns)
    assert (signal.samples.T.tolist(), signal.rate) == ([[3, 1, 2]], 2)


@pytest.mark.parametrize("row_format", ["{value},{time}", "{index},{time},{value}"])
def test_unnamed_time_column_that_is_not_first_is_rejected(read_text, row_format):
    rows = [row_format.format(index=i, time=i / 8, value=np.sin(i)) for i in range(32)]
    with pytest.raises(UsageError, match="rises evenly in column 2"):
        read_text("\n".join(rows), columns="time", rate=8)


@pytest.mark.parametrize("cell", ["", "ERR", "overflow", "---"])
@pytest.mark.parametrize("line_end", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "header, row_format",
    [
        ("time,p", "{index},{value}"),
        ("time,p", "10:00:{index:02d},{value}"),
        ("time,p", "01/03/2024 10:00:{index:02d},{value}"),
        ("name,p", "probe,{value}"),
        ("p,status", "{value},ok"),
        ("I,Q", "{value},0.5"),
    ],
)
def test_invalid_leading_rows_are_not_skipped(read_text, header, row_format, line_end, cell):
    rows = [row_format.format(index=i, value=cell if i < 3 else 1.5) for i in range(12)]
    with pytest.raises(UsageError, match=f"line {1 + len(line_end)},"):
        read_text(line_end.join([header, *rows]))


def test_channel_that_starts_late_is_not_replaced_by_its_neighbour(read_text):
    rows = [f"{index},{'' if index < 15_000 else 1},2" for index in range(16_000)]
    with pytest.raises(UsageError, match="no number in column 2 above line 15002"):
        read_text("\n".join(["time,a,b", *rows]))
