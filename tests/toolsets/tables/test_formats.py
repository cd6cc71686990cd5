import json
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import duckdb
import openpyxl
import pytest

HEADER = ["zip", "day", "unit price"]
ROWS = [("01234", date(2024, 1, 13), 1.5), ("10001", date(2024, 2, 14), None)]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
TSV = "zip\tday\tunit price\n01234\t2024-01-13\t1.5\n10001\t2024-02-14\t\n"


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)


def database(path, script):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(script)
    return closing(connection)


def save_sqlite(path):
    with database(
        path,
        'CREATE TABLE t (zip TEXT, day TEXT, "unit price" REAL);'
        "INSERT INTO t VALUES ('01234', '2024-01-13', 1.5), ('10001', '2024-02-14', NULL)",
    ):
        pass


def save_parquet(path):
    with duckdb.connect() as connection:
        connection.execute('CREATE TABLE t (zip TEXT, day DATE, "unit price" DOUBLE)')
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", ROWS)
        connection.table("t").write_parquet(str(path))


SAVERS = {
    "tsv": lambda path: path.write_text(TSV),
    "json": lambda path: path.write_text(json.dumps(RECORDS, default=str), encoding="utf-16"),
    "jsonl": lambda path: path.write_text("\n\n".join(json.dumps(record, default=str) for record in RECORDS)),
    "xlsx": lambda path: workbook(path, Sales=[[None, "Report"], [], *([None, *row] for row in [HEADER, *ROWS])]),
    "sqlite": save_sqlite,
    "parquet": save_parquet,
}


@pytest.mark.parametrize("ending", SAVERS)
def test_every_format_gives_the_same_rows_and_is_left_untouched(desk, ending):
    SAVERS[ending](desk.root / f"t.{ending}")
    before = desk.contents()
    assert desk.sql("FROM t") == desk.sql(f"FROM t.{ending}") == RECORDS
    assert desk.contents() == before


@pytest.mark.parametrize("ending", ["json", "xlsx", "sqlite", "parquet"])
def test_a_file_that_was_cut_short_is_named(desk, ending):
    SAVERS[ending](path := desk.root / f"t.{ending}")
    path.write_bytes(path.read_bytes()[:100])
    assert f"Cannot read 't.{ending}'" in desk.refusal("sql", "FROM t")


def test_formats_join(desk):
    for ending in ("tsv", "parquet", "xlsx"):
        SAVERS[ending](desk.root / f"{ending}_file.{ending}")
    assert desk.rows("SELECT count(*) FROM tsv_file JOIN parquet_file USING (zip) JOIN xlsx_file USING (zip)") == [(2,)]


def test_each_sheet_is_a_table(desk):
    workbook(desk.root / "book.xlsx", North=[["n"], [1]], South=[["n"], [2]])
    assert desk.rows("FROM book.North UNION ALL FROM South") == [(1,), (2,)]
    assert '"book.North", "book.South"' in desk.refusal("sql", "FROM book")


def test_a_merged_label_belongs_to_each_row_and_a_merged_number_counts_once(desk):
    rows = [["region", "item", "fee"], ["West", "Tent", 5], [None, "Lamp", None], ["East", "Tent", 7]]
    workbook(desk.root / "t.xlsx", merged=["A2:A3", "C2:C3"], Sales=rows)
    assert desk.rows("FROM t") == [("West", "Tent", 5), ("West", "Lamp", None), ("East", "Tent", 7)]
    assert "merged labels" in desk.notes()


def test_a_workbook_gives_codes_as_it_shows_them_and_tells_of_what_it_hides(desk):
    book = openpyxl.Workbook()
    for row in [["zip", "part", "n"], [501, 12345, 1], [10001, 7, 2]]:
        book.active.append(row)
    for cell, form in {"A2": "00000", "A3": "00000", "B2": r"000\-0000", "B3": r"000\-0000"}.items():
        book.active[cell].number_format = form
    book.active.row_dimensions[3].hidden = book.active.column_dimensions["C"].hidden = True
    book.save(desk.root / "t.xlsx")
    assert desk.rows("FROM t") == [("00501", "001-2345", 1), ("10001", "000-0007", 2)]
    assert desk.told == [
        "'t.xlsx': 1 hidden or filtered row(s), first row 3, are included",
        "'t.xlsx': hidden columns are included",
    ]


def test_merged_header_cells_name_the_columns_below_them(desk):
    rows = [["Shop", "Sales", None], [None, 2025, 2026], ["N", 1, 2], ["S", 5, 6]]
    workbook(desk.root / "t.xlsx", merged=["A1:A2", "B1:C1"], Sales=rows)
    assert desk.sql('SELECT sum("Sales 2026") AS n FROM t') == [{"n": 8}]


def test_large_integers_among_fractions_keep_their_digits(desk):
    large = 2**53 + 1
    desk.put("a.csv", f"k,v\na,{large}\nb,1.5\n")
    desk.put("b.json", json.dumps([{"v": large, "all": [large, 1.5]}, {"v": 1.5}]))
    with database(desk.root / "c.db", f"CREATE TABLE c (v); INSERT INTO c VALUES ({large}), (1.5)"):
        for table in "abc":
            assert desk.rows(f"SELECT v FROM {table}") == [(large,), (1.5,)]
            assert desk.rows(f"SELECT sum(v) FROM {table}") == [(large + Decimal("1.5"),)]
    assert desk.rows('SELECT "all" FROM b LIMIT 1') == [([large, 1.5],)]


def test_formulas_with_no_saved_value_are_not_taken_for_blanks(desk):
    workbook(desk.root / "t.xlsx", Sales=[["n", "double"], [1, "=A2*2"]])
    assert "formulas with no saved values" in desk.refusal("sql", "FROM t")


def test_a_database_in_use_shows_its_latest_rows(desk):
    script = "PRAGMA journal_mode = WAL; CREATE TABLE t (n); CREATE VIEW total AS SELECT count(*) FROM t"
    with database(desk.root / "shop.db", script) as shop:
        for count in (1, 2):
            shop.execute("INSERT INTO t VALUES (1)")
            assert desk.rows("FROM shop.total") == [(count,)]


def test_nested_json_keeps_its_shape(desk):
    desk.put("t.json", '{"page": 1, "data": [{"who": {"name": "Ann"}, "tags": ["a"], "note": ""}, {"tags": []}]}')
    assert desk.rows("SELECT who.name, tags, note FROM t") == [("Ann", ["a"], ""), (None, [], None)]
    assert "left out: 'page'" in desk.notes()


def test_numbers_and_dates_stored_as_text_give_no_false_order(desk):
    desk.put("t.json", '[{"n": "9", "day": "31.01.2024"}, {"n": "10", "day": "01.02.2024"}, {"n": ""}]')
    assert "stores its numbers as text" in desk.refusal("sql", "SELECT max(n) FROM t")
    assert desk.rows("SELECT max(TRY_CAST(n AS INT)), max(day) FROM t") == [(10, date(2024, 2, 1))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"a": 1}\n{"a": 2,}', "line 2"), ('[{"a": 1, "a": 2}]', "two values"), ('[{"a": 1}, 2]', "record 2")],
)
def test_broken_json_is_refused_with_the_place(desk, content, cause):
    desk.put("t.json", content)
    assert cause in desk.refusal("sql", "FROM t")
