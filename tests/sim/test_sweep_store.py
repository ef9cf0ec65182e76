"""What a sweep's file preserves: a user's cells, colliding names, and rows on a failed write."""

import csv
import resource
from pathlib import Path

import pytest

from godsont import UsageError
from godsont.sim.sweep import Point, read_rows
from godsont.sim.sweep.evaluation import MAX_ERROR_LENGTH
from tests.sim.test_sweep_runner import TINY, run_in_thread
from tests.sim.test_sweep_table import FORMAT_1

PATH = Path("r.csv")


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate_file(config, **options):
    """Return the value of the expression in the file ``expression``."""
    return eval(Path("expression").read_text(), globals(), options)


def sweep_expression(expression, count=2, **options):
    """Sweep ``expression`` over ``n`` from 0 to ``count``, and return the rows."""
    Path("expression").write_text(expression)
    points = [Point(evaluate_file, TINY, {"n": n, **options}) for n in range(count)]
    return run_in_thread(points, PATH)


def read_cells(delimiter=","):
    """Return the lines of the sweep file as lists of text."""
    with PATH.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def write_cells(lines, delimiter=","):
    """Replace the sweep file with ``lines``."""
    with PATH.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(lines)


def insert_column(index, cells):
    """Insert ``cells``, starting with the header, as column ``index`` of the sweep file."""
    lines = zip(read_cells(), cells, strict=True)
    write_cells([[*line[:index], cell, *line[index:]] for line, cell in lines])


def read_column(name, delimiter=","):
    """Return the text of the cells below the header ``name``."""
    header, *lines = read_cells(delimiter)
    return [line[header.index(name)] for line in lines]


@pytest.mark.parametrize("index", [0, 2, 1000])
@pytest.mark.parametrize("expression", ["{'old': 1 // n}", "{'new': n}", "1 / 0"])
def test_user_columns_survive_retries_and_remeasurement(index, expression):
    sweep_expression("{'old': 1 // n}")
    columns = {"note": ["two\nlines", "007"], "": ["=B2*2", "-x"], "empty": ["", ""]}
    for name, cells in columns.items():
        insert_column(index, [name, *cells])
    rows = sweep_expression(expression, count=3)
    for name, cells in columns.items():
        assert read_column(name) == [*cells, ""]
    assert any("old" in row for row in rows) == ("old" in expression)


def test_title_total_and_dialect_of_a_spreadsheets_copy_are_kept():
    sweep_expression("{'half': n / 2}")
    header, *lines = read_cells()
    for line in lines:
        line[1] = line[1].replace(".", ",")
    total = ["Total", "=SUM(B3:B4)"] + [""] * (len(header) - 2)
    write_cells([["\ufeffMy sweep"], header, *lines, total], ";")
    before = read_cells(";")
    rows = sweep_expression("{'half': n / 2}", count=4)
    assert [row["half"] for row in rows] == [0, 0.5, 1, 1.5]
    assert read_rows(PATH) == rows
    assert read_cells(";")[:5] == before
    assert read_cells(";")[-1][:2] == ["3", "1,5"]


def test_stale_row_outside_the_grid_keeps_its_note_but_not_its_result():
    sweep_expression("{'value': 1}")
    insert_column(0, ["note", "first", "second"])
    sweep_expression("{'value': 2}", count=1)
    assert (read_column("note"), read_column("value")) == (["first", "second"], ["2", ""])
    assert "stale" in read_rows(PATH)[1]["error"]
    sweep_expression("{'value': 2}")
    assert (read_column("note"), read_column("value")) == (["first", "second"], ["2", "2"])


def test_new_result_does_not_overwrite_a_user_column_of_the_same_name():
    sweep_expression("{'value': n}")
    insert_column(0, ["area", "small", "large"])
    sweep_expression("{'area': n}")
    assert (read_column("area"), read_column("user.area")) == (["0", "1"], ["small", "large"])


def test_column_added_while_the_sweep_runs_is_kept():
    expression = "{'value': n == 2 and insert_column(0, ['note', 'a', 'b'])}"
    sweep_expression(expression)
    points = [Point(evaluate_file, TINY, {"n": 2})]
    # The file is saved before the point starts, and the point then edits it.
    run_in_thread(points, PATH)
    assert read_column("note") == ["a", "b", ""]


def test_notes_in_a_file_of_the_first_release_survive_the_upgrade():
    PATH.write_text(FORMAT_1.replace("m:f", "godsont.sim.sweep.workloads:measure"))
    insert_column(3, ["note", "a", "b", "c"])
    original = PATH.read_bytes()
    sweep_expression("{}", count=1)
    assert (read_column("note"), read_column("cycles")) == (["a", "b", "c", ""], [""] * 4)
    assert Path("r.earlier1.csv").read_bytes() == original


@pytest.mark.parametrize("name", ["error", "version", "point", "code", "config.locks"])
def test_input_and_result_with_a_reserved_name_get_their_own_columns(name):
    (row,) = sweep_expression(f"{{{name!r}: 2.5, 'n': 7}}", count=1, **{name: 1.5})
    assert (row[f"arg.{name}"], row[f"measured.{name}"]) == (1.5, 2.5)
    assert (row["n"], row["measured.n"]) == (0, 7)
    assert row.get(name) not in (1.5, 2.5)


@pytest.mark.parametrize("result", ["{'a.b': 1, 'a': {'b': 2}}", "{1: 1, '1 ': 2}", "{'': 1}"])
def test_results_without_distinct_names_fail_the_point(result):
    assert "column name" in sweep_expression(result, count=1)[0]["error"]


def test_long_error_is_abridged_and_long_result_is_kept():
    failed, succeeded = sweep_expression("{'text': 'x' * 300_000} if n else {}['y' * 300_000]")
    assert len(failed["error"]) < MAX_ERROR_LENGTH + 50
    assert succeeded["text"] == "x" * 300_000
    assert read_rows(PATH) == [failed, succeeded]


def test_write_beyond_the_file_size_limit_loses_no_stored_row():
    rows = sweep_expression("{'value': n}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (PATH.stat().st_size + 50, limits[1]))
    try:
        with pytest.raises(UsageError, match=r"cannot write r\.csv"):
            sweep_expression("{'value': n}", count=4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_rows(PATH) == rows
    assert sorted(path.name for path in Path().iterdir()) == ["expression", "r.csv"]
