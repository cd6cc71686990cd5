"""A large file is described from a sample and read where it lies, and still gives what its every row says."""

import json
import sqlite3
from contextlib import closing
from datetime import date
from random import Random

import duckdb
import openpyxl
import pytest

ROWS = 30_000
HEAD = "id,day,shop,amount,remark\n"
ODD_ROW = 20_100  # In no piece of the sample.
SUMS = "SELECT count(*), count(DISTINCT shop), sum(amount), max(day) FROM t"
CLEAN = (ROWS, 2, ROWS * 0.1, date(2024, 1, 28))


def lines():
    return [f"{n},2024-01-{1 + n % 28:02},{'NS'[n % 2]},0.10,nothing to remark\n" for n in range(ROWS)]


def with_line(line):
    rows = lines()
    rows.insert(ODD_ROW, line)
    return HEAD + "".join(rows)


@pytest.fixture(scope="module")
def _in_place(_shared_desk):
    """Tools that may load no large table whole."""
    return _shared_desk.limited(table_bytes=1_000_000)


@pytest.fixture
def in_place(desk, _in_place):
    return _in_place


@pytest.mark.parametrize(
    ("content", "result", "note"),
    [
        (with_line(""), CLEAN, ""),
        ("\ufeff" + with_line("").replace("\n", "\r\n"), CLEAN, ""),
        (with_line("").replace(",", ";").replace(".", ","), CLEAN, ""),
        ("Sales\n\n" + with_line(""), CLEAN, "the header is row 3"),
        (with_line("\n,,,,\n"), CLEAN, ""),
        (with_line(HEAD), CLEAN, "1 repeat(s) of the header"),
        (with_line("Subtotal,,,2010.00,\n"), CLEAN, f"totals, first row {ODD_ROW + 2}"),
        (with_line("") + "Total,,,3000.00,\n", CLEAN, f"totals, first row {ROWS + 2}"),
        (with_line("") + "All,2024-01-01,N,3000.00,x\n", CLEAN, f"totals, first row {ROWS + 2}"),
        (with_line("") + '1,2024-01-01,N,0,"two\nlines"\n' * 2, (ROWS + 2, *CLEAN[1:]), ""),
        (with_line("") + "449985000,,,3000.00,\n", CLEAN, f"totals, first row {ROWS + 2}"),
        (with_line("1,2024-01-01,\xa0N , 0.50 ,x\n1,2024-01-01,S\0,0,x\n"), (ROWS + 2, 2, 3000.5, CLEAN[3]), ""),
        (with_line("1,2024-01-01,N,0.125,x\n"), (ROWS + 1, 2, 3000.125, CLEAN[3]), ""),
        (with_line('1,2024-01-01,N,"1,000.00","two\nlines"\n'), (ROWS + 1, 2, 4000, CLEAN[3]), ""),
        (with_line("1,n/a,N,n/a,x\n"), (ROWS + 1, *CLEAN[1:]), f"'n/a' (first in row {ODD_ROW + 2}) is read as NULL"),
    ],
    ids=[
        "clean",
        "windows",
        "european",
        "title",
        "empty rows",
        "header",
        "subtotal",
        "total",
        "all",
        "two lines at the end",
        "unlabelled total",
        "spaces",
        "places",
        "quotes",
        "n/a",
    ],
)
def test_a_row_that_the_sample_did_not_see_is_read_by_the_usual_rules(in_place, content, result, note):
    in_place.put("t.csv", content)
    assert in_place.rows(SUMS) == [result]
    assert note in " ".join(in_place.told) and bool(in_place.told) == bool(note)


def test_one_odd_cell_changes_its_column_and_no_other(in_place):
    in_place.put("t.csv", with_line("007,2024-01-01,N,about 5,x\n"))
    assert in_place.rows("SELECT count(*) FROM t WHERE day = '2024-01-01'") == [(1_073,)]
    assert in_place.told == []
    assert f"'about 5' in row {ODD_ROW + 2}" in in_place.refusal("sql", "SELECT max(amount) FROM t")
    assert in_place.rows("SELECT id FROM t WHERE remark = 'x'") == [("007",)]


@pytest.mark.parametrize(
    "content",
    [
        with_line("") + "\nSource: the shop\n",
        with_line("") + "\nRecord count,,,30000,\n",
        with_line("").encode("utf-16"),
        with_line("").replace(f"{ODD_ROW},2024-01-25,N,0.10,nothing to remark", f"{ODD_ROW},2024-01-25,N,0.10"),
        with_line("")
        .replace(f"{ODD_ROW},2024-01-25,N,0.10,nothing", f"{ODD_ROW},2024-01-25,N,0.10,é")
        .encode("cp1252"),
    ],
    ids=["remark", "record count", "utf-16", "short row", "one accent"],
)
def test_what_duckdb_cannot_read_is_loaded_whole(desk, content):
    desk.put("t.csv", content)
    assert "Table t (t.csv, " in desk.briefing("") and "amount float" in desk.briefing("")
    assert desk.rows(SUMS.replace("FROM t", "FROM t WHERE remark <> ''  OR remark ISNULL")) == [CLEAN]


def test_a_broken_row_far_down_is_refused_with_its_place(desk):
    desk.put("t.csv", with_line("1,2024-01-01,Lee, Ann,0.10,x\n"))
    assert f"row {ODD_ROW + 2} has 6 cells" in desk.refusal("sql", "SELECT count(*) FROM t")


def test_any_query_works_on_a_file_of_any_name_as_it_now_stands(desk):
    desk.put("Q3 [it's final].csv", with_line(""))
    table = '"Q3 [it\'s final]"'
    assert desk.rows(f"FROM {table} LIMIT 1") == [(0, date(2024, 1, 1), "N", 0.1, "nothing to remark")]
    assert desk.rows(f"SELECT count(*) FROM {table} a JOIN {table} b USING (id)") == [(ROWS,)]
    assert desk.rows(f"SELECT max(TRY(id + 1)) FROM {table}") == [(ROWS,)]
    desk.put("Q3 [it's final].csv", "id\n1\n")
    assert desk.rows(f"FROM {table}") == [(1,)]


def test_the_planner_is_briefed_from_a_sample_and_told_so(in_place):
    in_place.put("t.csv", with_line(""))
    assert in_place.briefing("Say hi").splitlines()[:5] == [
        "Table t (t.csv, about 30000 rows; values from a sample):",
        "  id int: 0 to 29999",
        "  day date: 2024-01-01 to 2024-01-28",
        "  shop text: 'N', 'S', ...",
        "  amount float: 0.1 to 0.1",
    ]
    assert not any(column.complete for column in in_place.briefing.tables("")[0].columns)


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "sqlite", "xlsx"])
def test_other_large_formats_are_sampled_too(desk, ending):
    noise = Random(0)
    rows, path = [(n, noise.randbytes(1_000).hex()) for n in range(1_200)], desk.root / f"t.{ending}"
    if ending == "sqlite":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE t (n, text)").executemany("INSERT INTO t VALUES (?, ?)", rows)
    elif ending == "xlsx":
        book = openpyxl.Workbook()
        for row in [("n", "text"), *rows]:
            book.active.append(row)
        book.save(path)
    else:
        lines = desk.put("t.jsonl", "\n".join(json.dumps({"n": n, "text": text}) for n, text in rows))
        if ending == "parquet":
            duckdb.read_json(str(lines)).write_parquet(str(path))
            lines.unlink()
    assert "values from a sample):\n  n int: 0 to 499" in desk.briefing("")
    assert desk.rows("SELECT count(*), max(n) FROM t") == [(1_200, 1_199)]


@pytest.mark.parametrize("line", ["1,2024-01-01,N,1,200.00\n", "1,2024-01-01,N,1,200.00,\n"])
def test_a_row_far_down_that_a_thousands_comma_has_shifted_is_refused(desk, line):
    desk.put("t.csv", with_line(line))
    assert f"row {ODD_ROW + 2} is ambiguous" in desk.refusal("sql", "SELECT sum(amount) FROM t")
