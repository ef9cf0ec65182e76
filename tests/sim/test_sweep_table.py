"""Stored sweeps: those of earlier releases, and those that a spreadsheet saved again."""

import csv
import re
from io import StringIO
from random import Random

import pytest

from godsont import UsageError
from godsont.sim.sweep import read_rows, write_rows
from godsont.sim.sweep.plot import find_varying_inputs, plot_rows

# As release 0.1.0 wrote it, with most columns removed. Every later release must open this text.
FORMAT_1 = """\
size,chip,cycles,gflops,config.l2_banks,config.bank_hash,config.gone,error,inputs,measure,version,format,code,point
256,tiny,42237,0.2424,4,false,'=x,,size chip,m:f,0.1.0,1,c1a844652c1933e36f8be,p29acd5abfe83b1d3967f
1024,tiny,1178292,1.287,4,true,'=x,,size chip,m:f,0.1.0,1,c1a844652c1933e36f8be,p39acd5abfe83b1d3967f
1000,tiny,,,4,false,'=x,"bad, size",size chip,m:f,0.1.0,1,c1a844652c1933e36f8be,p49acd5abfe83b1d3967f
"""  # noqa: E501


def read_text_as_sweep(tmp_path, text, encoding="utf-8"):
    """Write ``text`` to a file and return its rows."""
    (path := tmp_path / "stored.csv").write_bytes(text.encode(encoding))
    return read_rows(path)


def save_as_spreadsheet(delimiter=",", decimal=".", thousands="", **dialect):
    """Return ``FORMAT_1`` as a spreadsheet with these settings would save it."""

    def format_cell(text):
        if re.fullmatch(r"\d+", text):
            return f"{int(text):,}".replace(",", thousands)
        if re.fullmatch(r"\d+\.\d+", text):
            return text.replace(".", decimal)
        return text.upper() if text in ("true", "false") else text

    lines = csv.reader(StringIO(FORMAT_1))
    csv.writer(out := StringIO(), delimiter=delimiter, **dialect).writerows(
        map(format_cell, line) for line in lines
    )
    return out.getvalue()


def test_the_first_format_opens_and_plots(tmp_path):
    rows = read_text_as_sweep(tmp_path, FORMAT_1)
    assert [row.get("cycles") for row in rows] == [42237, 1178292, None]
    assert [rows[1][name] for name in ("gflops", "config.bank_hash", "config.gone")] == [
        1.287,
        True,
        "=x",
    ]
    assert find_varying_inputs(rows) == ["size"]
    plot_rows(rows, tmp_path / "plot.svg")
    assert "gflops" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + save_as_spreadsheet(quoting=csv.QUOTE_ALL) + ",,,\r\n",
        save_as_spreadsheet(thousands=",").rstrip(),
        save_as_spreadsheet(";", ",", lineterminator="\r"),
        save_as_spreadsheet(";", ",", "."),
        save_as_spreadsheet(";", ",", "\xa0"),
        save_as_spreadsheet("\t", ".", ","),
        "sep=;\nMy results\n\n" + save_as_spreadsheet(";", ","),
        re.sub(",(?! )", ", ", FORMAT_1),
        save_as_spreadsheet(";", ",").replace("1,287", "1.287e+00"),
        FORMAT_1 + "Total,,1220529\n",
    ],
)
def test_a_spreadsheets_copy_has_the_same_values(tmp_path, text):
    assert read_text_as_sweep(tmp_path, text) == read_text_as_sweep(tmp_path, FORMAT_1)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (FORMAT_1, "utf-16", "save it as UTF-8"),
        (FORMAT_1.replace("format,", "form,"), "utf-8", "no header"),
        (FORMAT_1.replace("42237,", ""), "utf-8", "key in the column 'code' on line 2"),
        (
            save_as_spreadsheet(";").replace("0.2424", "1.250"),
            "utf-8",
            "1.250, which may have decimals",
        ),
        (FORMAT_1.replace("0.1.0,1,", "9.0.0,2,"), "utf-8", "later release"),
        (FORMAT_1.replace("chip,cycles", "size,cycles"), "utf-8", "two columns"),
        (FORMAT_1.replace("1.287", "#DIV/0!"), "utf-8", "'gflops' holds '#DIV/0!'"),
    ],
)
def test_malformed_or_ambiguous_file_is_rejected(tmp_path, text, encoding, message):
    with pytest.raises(UsageError, match=message):
        plot_rows(read_text_as_sweep(tmp_path, text, encoding), tmp_path / "plot.png")


def test_random_text_and_numbers_survive_a_round_trip(tmp_path):
    rng = Random(1)
    alphabet = "0011..,,;eE+-='\"$%/:inftrue é"
    texts = ["".join(rng.choices(alphabet, k=rng.randint(1, 6))).strip() for _ in range(2000)]
    values = [*filter(None, texts), "9" * 200_000, -(10**40), 1e-9, 1.287, float("inf"), True]
    rows = [{"value": value, "format": 1, "point": f"p{n:020x}"} for n, value in enumerate(values)]
    write_rows(tmp_path / "r.csv", rows)
    actual = [row["value"] for row in read_rows(tmp_path / "r.csv")]
    assert list(map(repr, actual)) == list(map(repr, values))
