"""Tables as people save them give the clean file's rows, or say why not."""

import re
from datetime import date, timedelta

import openpyxl
import pandas as pd
import pytest

HEAD = "name,zip,joined,balance\n"
BODY = "José Núñez,01234,2024-01-13,1234.5\nAnn,10001,2024-02-14,-20.75\nZoë,50667,2024-03-05,\nBo,00150,2024-04-18,8\n"
CLEAN = HEAD + BODY
ROWS = [
    {"name": "José Núñez", "zip": "01234", "joined": date(2024, 1, 13), "balance": 1234.5},
    {"name": "Ann", "zip": "10001", "joined": date(2024, 2, 14), "balance": -20.75},
    {"name": "Zoë", "zip": "50667", "joined": date(2024, 3, 5), "balance": None},
    {"name": "Bo", "zip": "00150", "joined": date(2024, 4, 18), "balance": 8.0},
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dates(form):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", form, CLEAN)


SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "ctrl-z": CLEAN + "\x1a",
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + EUROPEAN,
    "thousands": EUROPEAN.replace("1234,5", "1.234,50"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "accounting": CLEAN.replace("-20.75", "(20.75)"),
    "trailing minus": CLEAN.replace("-20.75", "20.75-"),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "no-break space": CLEAN.replace("é N", "é\xa0N"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "day first": dates(r"\3/\2/\1"),
    "month first": dates(r"\2/\3/\1"),
    "dotted dates": dates(r"\3.\2.\1"),
}
NOTED = {
    "title rows": ("Customers\nExported 2024-05-01\n\n" + CLEAN, "the header is row 4"),
    "padded title": ("Customers,,,\n,,,\n" + CLEAN, "the header is row 3"),
    "title full of commas": ("Customers, north, east, west\n\n" + CLEAN, "the header is row 3"),
    "export details": ("Report:,Customers\nYear:,2024\n\n" + CLEAN, "the header is row 4"),
    "units": (HEAD + ",,,EUR\n" + BODY, "row 2 gives units"),
    "dashes for units": (HEAD + ",,,-\n" + BODY, "row 2 gives units"),
    "total": (CLEAN + "Total,,,1221.75\n", "totals, first row 6"),
    "unlabelled total": (CLEAN + ",,,1221.75\n", "totals, first row 6"),
    "total and average": (CLEAN + "Average,,,407.25\nTotal due,,,1221.75\n", "2 row(s) of totals"),
    "subtotals": (CLEAN.replace("Zoë", "North total,,,1213.75\nZoë") + "South total,,,8\n", "2 row(s) of totals"),
    "footer": (CLEAN + "\nSource: the shop\n", "remarks from row 7"),
    "footnote": (CLEAN + "1) Before tax,,,\n", "remarks from row 6"),
    "footnote at the right": (CLEAN + "\n,,,Counted by hand\n", "remarks from row 7"),
    "footnote in two cells": (CLEAN + "\nSource:,the shop\n", "remarks from row 7"),
    "footnote with a comma": (CLEAN + "\n* provisional\nSource: the shop, 2024\n", "remarks from row 7"),
    "record count": (CLEAN + "\nRecord count,,,4\n", "remarks from row 7"),
    **{label: (CLEAN + f"{label},,,1221.75\n", "totals, first row 6") for label in ("All", "All shops", "Net")},
    "windows-1252": (EUROPEAN.encode("cp1252"), "assumed to be in cp1252"),
    "repeated header": (CLEAN.replace("Zoë", HEAD + "Zoë"), "repeat(s) of the header"),
    "short row": (CLEAN.replace("-05,", "-05"), "short row(s), first row 4"),
    "n/a": (CLEAN.replace("-05,", "-05,n/a"), "'n/a' (first in row 4) is read as NULL"),
    "currency": (CLEAN.replace("1234.5", "$1234.5"), "numbers are in $"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_way_of_saving_makes_no_difference(desk, content):
    desk.put("t.csv", content)
    assert desk.sql("FROM t") == ROWS
    assert desk.notes() == ""


@pytest.mark.parametrize(("content", "note"), NOTED.values(), ids=NOTED)
def test_what_is_left_out_or_assumed_is_told_to_the_planner_and_the_user(desk, caplog, content, note):
    desk.put("t.csv", content)
    assert desk.sql("FROM t") == ROWS
    assert note in desk.briefing("")
    assert note in caplog.text
    assert note in " ".join(desk.told)


@pytest.mark.parametrize(
    "content",
    [
        "shop,city,n\nAnn,Oslo,5\nTotal Wine,,7\nBo,Rome,1\n",
        "shop,city,n\nAnn,Oslo,5\nMean,,7\nBo,Rome,1\n",
        "shop,n\nAnn,1\nBo,2\nTotal,30\n",
        "shop,n\nAnn,1\nBo,2\n,3\n",
        "item,n\nPen,1\nInk,2\nNote book,\n",
        "item,n\nPen,1\nInk,2\n#3 pencil,\n",
        "name,n\n\nAnn,1\n\nBo,2\n\nCy Young,\n",
        "name,n\n(none),unknown\nBo,2\nCy,3\n",
        "name,n\n\nAnn,n/a\nBo,2\nCy,3\n",
        ",name,n\na,Ann,n/a\nb,Bo,2\nc,Cy,3\n",
        "Ann,1\nBo,2\nCy,3\n",
        "Ann,2020\nBo,2021\nCy,2019\n",
        "ann@x.test\nbo@x.test\ncy@x.test\n",
        "Ann,https://x.test/a\nBo,https://x.test/b\nCy,https://x.test/c\n",
        "INV-1001\nINV-1002\nINV-1003\n",
        "shop,from,to\n,2020,2021\nBo,2019,2022\nCy,2018,2023\n",
        "2023,2024\n1,2\n3,4\n5,6\n",
        'name,n\n"a,\n""b""",1\n5" disk,2\nc;d,3\n',
    ],
)
def test_data_that_looks_like_something_else_is_kept(desk, content):
    desk.put("t.csv", content)
    assert desk.rows("SELECT count(*) FROM t") == [(3,)]


@pytest.mark.parametrize(
    "values",
    [["007", "010"], ["+4712345678", "+4787654321"], ["1" * 20, "2" * 20], ["192.168.100.200"], ["NA", "US"]],
)
def test_codes_stay_as_they_are(desk, values):
    desk.put("t.csv", "code,n\n" + "".join(f"{value},1\n" for value in values))
    assert desk.rows("SELECT code FROM t") == [(value,) for value in values]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1.234", "2.500"], "a decimal or a thousands mark"),
        (["01/02/2024", "03/04/2024"], "the day or the month first"),
        (["2024-02-01", "2024-02-02", "2024-02-30"], "'2024-02-30' in row 4"),
        (["9"] * 3_000 + ["about 10"], "'about 10' in row 3002"),
        (["$5", "€6"], "mixes the units"),
        (["5 kg", "10 kg"], "a unit beside them"),
        (["05", "10", "9"], "leading zero"),
        (["1.9.0", "1.10.0"], "version numbers"),
        (["9007199254740993", "1.5e3"], "more digits than a float keeps"),
        (["12E3", "45E10"], "a code or a power of ten"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_unclear_column_stays_text_and_gives_no_false_order(desk, values, cause):
    desk.put("t.csv", "name;v\n" + "".join(f"x;{value}\n" for value in values))
    assert desk.rows("SELECT v FROM t") == [(value,) for value in values]
    assert cause in desk.notes()
    for query in ("SELECT max(v) FROM t", "FROM t ORDER BY v", "FROM t WHERE v > '5'", "SELECT sum(v) FROM t"):
        assert cause in desk.refusal("sql", query)
    assert desk.rows("SELECT max(v::VARCHAR) FROM t") == [(max(values),)]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Shop,Sales,,Costs,\n,2025,2026,2025,2026", "Sales 2025,Sales 2026,Costs 2025,Costs 2026"),
        ("Shop,Sales,Sales,Costs,Costs\n,Q1,Q2,Q1,Q2", "Sales Q1,Sales Q2,Costs Q1,Costs Q2"),
        ("Report\n\n,Sales,,Costs,\nShop,Q1,Q2,Q1,Q2", "Sales Q1,Sales Q2,Costs Q1,Costs Q2"),
        (",Sales,,,\nShop,2023,2024,2025,2026", "Sales 2023,Sales 2024,Sales 2025,Sales 2026"),
        ("Shop,A,B,C,D\n,2025,2025,2026,2026", "A 2025,B 2025,C 2026,D 2026"),
        ("Shop,Sales,,,\n,In,,Out,\n,2025,2026,2025,2026", "Sales In 2025,Sales In 2026,Sales Out 2025,Sales Out 2026"),
        ("Sales,,,,\nShop,2023,2024,2025,2026", "2023,2024,2025,2026"),
    ],
)
def test_further_header_rows_become_part_of_the_names(desk, header, names):
    desk.put("t.csv", f"{header}\nN,1,2,3,4\nS,5,6,7,8\n")
    columns = ["Shop", *names.split(",")]
    assert desk.sql("FROM t") == [
        dict(zip(columns, row, strict=True)) for row in (["N", 1, 2, 3, 4], ["S", 5, 6, 7, 8])
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_the_levels_of_a_pandas_header_make_the_names(desk, ending):
    sales = pd.DataFrame({"shop": ["N", "N", "S"], "year": [2025, 2026, 2025], "n": [1, 3, 2]})
    for name, frame, first in [
        ("a", sales.groupby("shop").agg({"n": ["sum", "max"]}), {"shop": "N", "n sum": 4, "n max": 3}),
        ("b", sales.groupby("shop").agg({"n": ["sum"], "year": "max"}), {"shop": "N", "n sum": 4, "year max": 2026}),
        ("c", sales.pivot_table(["n"], "shop", "year"), {"shop": "N", "n 2025": 1, "n 2026": 3}),
    ]:
        (frame.to_csv if ending == "csv" else frame.to_excel)(desk.root / f"{name}.{ending}")
        rows = desk.sql(f"FROM {name}")
        assert (rows[0], len(rows)) == (first, 2)


def test_a_workbooks_durations_are_seconds(desk):
    book = openpyxl.Workbook()
    for row in (["name", "worked"], ["Ann", timedelta(hours=30)], ["Bo", timedelta(minutes=90)]):
        book.active.append(row)
    book.save(desk.root / "t.xlsx")
    assert desk.rows("SELECT sum(worked) / 3600 FROM t") == [(31.5,)]
    assert "durations are given in seconds, in the sheet's column(s) B" in desk.told[0]


@pytest.mark.parametrize("name", ["keys.csv", "vendor_tokens.csv", "logins/prod.csv"])
def test_a_file_that_is_named_for_credentials_gives_the_planner_no_values(desk, name):
    desk.put(name, "service,value\nstripe,hunter2\nbank,hunter3\n")
    assert "value text" in desk.briefing("Say hi")
    assert "hunter" not in desk.briefing("Say hi")


def test_a_cell_of_several_lines_is_no_gap(desk):
    desk.put("t.csv", 'name,n\n"a\n\nb",1\nc,5\nd,2\n')
    assert desk.notes() == ""


def test_a_list_of_tokens_gives_the_planner_no_values(desk):
    desk.put("tokens.json", '[{"service": "stripe", "code": "hunter2"}, {"service": "bank", "code": "hunter3"}]')
    assert "code text" in desk.briefing("Say hi")
    assert "hunter" not in desk.briefing("Say hi")


def test_versions_keep_their_digits_and_sort_as_the_note_says(desk):
    desk.put("t.csv", "app,version\na,3.1\nb,3.10\nc,3.9\n")
    advice = desk.refusal("sql", "FROM t ORDER BY version").split("use ")[1].split(". To")[0]
    assert desk.rows(f"SELECT version FROM t ORDER BY {advice}") == [("3.1",), ("3.9",), ("3.10",)]


def test_a_query_gets_the_notes_of_the_tables_and_columns_that_it_reads(desk):
    desk.put("t.csv", "Prices\n\nitem,price\na,$5\nb,$6\n")
    desk.put("other.csv", "Title\n\na,b\n1,2\n3,4\n")
    desk.briefing("")
    title, unit = "'t.csv': the header is row 3; skipped above it: 'Prices'", "'t.csv': column 'price' numbers are in $"
    for query, notes in [
        ("SELECT item FROM t", [title]),
        ("SELECT sum(price) FROM t", [title, unit]),
        ("SELECT 1", []),
    ] * 2:
        desk.sql(query)
        assert desk.told == notes


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("region,n\nWest,1\nwest,2\n", "both 'West' and 'west'"),
        ("name,n\nO'Neil,1\nO\u2019Neil,2\n", "count as different values"),
        ("Order date,n\n45303,1\n45336,2\n", "day numbers"),
        ("joined,n\n45303,1\n45336,2\n", "day numbers"),
        ("python,n\n3.9,1\n3.10,2\n", "'3.10' in row 3 is read as a number, the same as 3.1"),
        ("Ann\nBo\nCy\n", "row 1 is taken for the header, though it could be data"),
        ("shop,a,b\nAnn,1,2\nBo,3,4\nConfidential,,\n", "could be a remark"),
        ("c,n\nA,10\nB,20\n\nChecked,7\n", "rows from 5 on stand below an empty row"),
        ("c,n\nA,1\nB,2\n\nLast year,\nA,5\nB,7\n", "could be a footer or another table"),
        ("c,n\nA,14\nB,22\nC,7\nWorld,43\n", "row 5 holds the sum of the rows above it"),
        ("c,mean\nA,10\nB,20\nAll,12\n", "row 4 is named like a total"),
        ("c,dx\nA,250.0\nB,250.00\n", "'250.00' in row 3 is read as a number, the same as 250.0"),
        ("id,n\n1.23457E+15,1\n1.23457E+15,2\n", "whose last digits a spreadsheet dropped"),
        ("phone,n\n555 123 456,1\n", "read as one number"),
    ],
)
def test_likely_traps_are_pointed_out(desk, content, note):
    desk.put("t.csv", content)
    assert note in desk.notes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("Ann", "Lee, Ann"), "row 3 has 5 cells but the header has 4"),
        (CLEAN.replace("Ann", '"Ann'), "row 3 has a quote that is not closed"),
        ("item,n\nA,1\nB,2\n\nperson,age\nX,40\n", "row 5 starts another table"),
        ("", "it is empty"),
        (b"PK\x03\x04\0\0\xff", "not text"),
    ],
    ids=["long row", "open quote", "two tables", "empty", "binary"],
)
def test_a_broken_file_is_refused_with_the_place(desk, content, cause):
    desk.put("t.csv", content)
    assert cause in desk.refusal("sql", "FROM t")


@pytest.mark.parametrize(
    "content",
    [
        "who,amount,note\nAnn,50.00,paid\nBob,1,200.00,\n",
        "who,amount,note\nAnn,50.00,paid\nBob,1,200.00\n",
        "who,amount,note\nAnn,50.00\nBob,$1,200.00\n",
        "who,amount,fee,note\nAnn,50,1,paid\nBob,1,200,2,\n",
        "who,amount,\nAnn,50.00,\nBob,1,200.00,\n",
    ],
)
def test_a_row_shifted_by_an_unquoted_thousands_comma_is_refused(desk, content):
    desk.put("t.csv", content)
    assert "row 3 is ambiguous" in desk.refusal("sql", "SELECT sum(amount) FROM t")


@pytest.mark.parametrize(
    "content",
    [
        "who,n,price\nAnn,2,50.00\nBob,1,200.00\n",
        "who,n,price\nAnn,2,50.00,\nBob,1,200.00,\n",
        "who,n,price\nAnn,2\nBob,1,200.00\n",
        "who,n,price\nAnn,2.0,50.00\nBob,1,200.00\n",
        "who;n;price\nAnn;2.0;\nBob;1;200.00\n",
    ],
)
def test_a_count_beside_a_price_is_two_cells(desk, content):
    desk.put("t.csv", content)
    assert desk.rows("SELECT sum(n) FROM t") == [(3,)]
