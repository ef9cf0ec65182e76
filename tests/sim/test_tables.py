"""The table reader and number parser, on files as spreadsheets and editors save them."""

import csv
import io
from random import Random

import pytest

from godsont.errors import UsageError
from godsont.sim.util.numerals import infer_decimal_mark, normalize_number
from godsont.sim.util.tables import open_table


@pytest.fixture
def read_rows(tmp_path):
    def read_rows(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_table(path, ("a", "b")) as table:
            table.validate_unique_names()
            return list(table.rows)

    return read_rows


@pytest.mark.parametrize("seed", range(60))
def test_cells_and_line_numbers_are_the_same_in_every_dialect(read_rows, seed):
    rng = Random(seed)
    delimiter, line_end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    texts = ["1.10", "007", "", "1,5", 'say "x"', "a;b|c\td", "two\nlines", "Größe ", "NA", "# x"]
    buffer = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    buffer.write(rng.choice(["", "Run 7, a; b\n\n", f"sep={delimiter}\n"]))
    writer.writerow(["b", "note", "a"])
    expected = []
    for index in range(8):
        buffer.write(rng.choice(["", "", "\n", " \n", f"{delimiter * 2}\n"]))
        cells = [str(index), *rng.choices(texts, k=2)]
        expected.append((buffer.getvalue().count("\n") + 1, cells))
        writer.writerow(cells + [""] * rng.randrange(2))
    content = rng.choice(["", "\ufeff"]) + buffer.getvalue().replace("\n", line_end)
    assert read_rows(content) == expected


def test_cell_length_is_unlimited_and_short_rows_are_padded(read_rows):
    long_text = "x" * 1_000_000
    assert read_rows(f"a,b\n{long_text}\n") == [(2, [long_text, ""])]


def test_last_line_truncated_at_any_byte_leaves_the_other_rows_readable(read_rows):
    last_line = '2,"é, €"'.encode()
    for length in range(1, len(last_line) + 1):
        first, last = read_rows(b"a,b\n1,x\n" + last_line[:length])
        assert first == (2, ["1", "x"])
        assert (last.line_number, last.cells[0]) == (3, "2")


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "no header with the columns a, b"),
        ("a,c\n1,2\n", "no header with the columns a, b"),
        ("a,b,a\n", "two columns named 'a' on line 1"),
        ("a,b\n1,2\n\n1,2,3\n", "3 values on line 4"),
        ('a,b\n1,"x\n2,y\n', "quote on line 2"),
        ('a,b\n1,"x\n2,y', "quote on line 2"),
        ("a,b\n1,2\n3,Größe\n".encode("cp1252"), "not UTF-8 text on line 3"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_malformed_table_is_rejected_with_its_path_and_cause(read_rows, content, message):
    with pytest.raises(UsageError, match=rf"table\.csv .*{message}"):
        read_rows(content)


@pytest.mark.parametrize(
    "text, with_point, with_comma",
    [
        ("-12", "-12", "-12"),
        ("1.5e-3", "1.5e-3", None),
        ("1,5", None, "1.5"),
        ("1,234", "1234", "1.234"),
        ("1.234.567,5", None, "1234567.5"),
        ("1\N{NO-BREAK SPACE}000", "1000", "1000"),
        ("\N{MINUS SIGN}1'234.5", "-1234.5", None),
        ("1,23,4", None, None),
        ("1_000", None, None),
        ("nan", None, None),
    ],
)
def test_number_is_normalized_for_each_decimal_mark(text, with_point, with_comma):
    assert normalize_number(text, "point") == with_point
    assert normalize_number(text, "comma") == with_comma


def test_only_unambiguous_numbers_determine_the_decimal_mark():
    assert infer_decimal_mark(["1.234", "5.678", "0,5", "text.", "7"]) == "comma"
    assert infer_decimal_mark(["1,234", "7"]) is None
