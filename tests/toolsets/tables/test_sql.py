import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import psutil
import pytest
from support import outside_data

from surefoot.tools.context import ToolContext
from surefoot.toolsets.tables.briefing import ColumnInfo

SALES = (Path(__file__).parents[3] / "examples/data/sales.csv").read_text()
ENDLESS = "SELECT count(*) FROM range(1000000000000)"


@pytest.mark.parametrize(
    "table",
    ['"Q3 final"', '"q3 FINAL.csv"', "'data/Q3 final.csv'", "read_csv_auto('data/Q3 final.csv')", '"data/Q3 final"'],
)
def test_a_table_goes_by_its_name_or_its_path(desk, table):
    desk.put("data/Q3 final.csv", SALES)
    assert desk.rows(f"SELECT count(*), sum(revenue) FROM {table}") == [(40, 22836.1)]


def test_a_name_that_two_files_share_must_be_spelled_out(desk):
    desk.put("2024/sales.csv", "n\n1\n")
    desk.put("2025/sales.csv", "n\n2\n")
    assert '"2024/sales", "2025/sales"' in desk.refusal("sql", "FROM sales")
    assert desk.rows('FROM "2024/sales" UNION ALL FROM "2025/sales"') == [(1,), (2,)]


def test_with_clauses_have_their_usual_scope(desk):
    desk.put("sales.csv", SALES)
    assert desk.rows("WITH sales AS (FROM sales WHERE units = 9) SELECT count(*) FROM sales") == [(6,)]
    lookalikes = ", ".join(f"table_{n} AS (SELECT 1)" for n in range(200))
    assert desk.rows(f"WITH {lookalikes} SELECT count(*) FROM sales") == [(40,)]


def test_columns_are_named_as_the_query_wrote_them(desk):
    desk.put("t.csv", "Units,Unit  price\n3,2\n")
    items = ["units", "units+1", "COUNT(*) OVER ()", "units IS NULL", "'é' || units", "CASE WHEN true THEN 1 END"]
    assert list(desk.sql(f"SELECT {', '.join(items)} FROM t")[0]) == items
    assert desk.sql('SELECT "Unit  price", 1 AS a, 2 AS a FROM t') == [{"Unit  price": 2, "a": 1, "a_2": 2}]


def test_values_are_ones_that_a_plan_can_hold(desk):
    query = "SELECT 1.50, 7::HUGEINT, DATE '2025-01-02', INTERVAL 1 MINUTE, TIME '10:00', {'a': [1]}, '[1]'::JSON, NULL"
    assert desk.rows(query) == [(1.5, 7, date(2025, 1, 2), 60.0, "10:00:00", {"a": [1]}, [1], None)]


def test_a_sum_of_prices_does_not_drift(desk):
    desk.put("t.csv", "price\n" + "0.1\n" * 1_000)
    assert desk.sql("SELECT sum(price) FROM t") == [{"sum(price)": 100.0}]
    assert desk.rows("SELECT sum(price) FILTER (price > 1), sum(DISTINCT price) FROM t") == [(None, 0.1)]


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("SELECT sum(amount) FROM t", 0),
        ("SELECT sum(amount * n) FROM t WHERE amount > 0", 0.9),
        ("SELECT count(*) FROM t WHERE amount + 0.2 = 0.3", 1),
        ("SELECT sum(part) FROM (SELECT amount AS part FROM t)", 0),
        ("SELECT sum(amount) / 4 FROM t WHERE amount > 0", 0.075),
        ("SELECT median(amount) FROM t WHERE amount > 0", 0.15),
        ("SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY amount) FROM t WHERE amount > 0", 0.125),
        ("SELECT sum(CASE WHEN n = 3 THEN amount * n * 0.955 ELSE amount * n END) FROM t", 0.2595),
        ("SELECT coalesce(sum(amount) * 0.19, sum(amount)) FROM t WHERE amount > 0", 0.057),
        ("SELECT max(x) FROM (SELECT sum(amount) x FROM t UNION SELECT sum(amount) * 0.19 FROM t WHERE n = 3)", 0.057),
        ("SELECT max(x) FROM (SELECT sum(amount) x FROM t UNION SELECT sum(rate) FROM t)", 0.375),
        ("WITH a AS (SELECT sum(amount) x FROM t) SELECT max(x) FROM (FROM a UNION SELECT sum(rate) y FROM t)", 0.375),
        ("SELECT greatest(sum(amount), sum(rate)) FROM t", 0.375),
        ("SELECT coalesce(sum(amount) FILTER (n > 3), 0.125) FROM t", 0.125),
        ("SELECT min(if(n = 2, rate, abs(amount * n))) FROM t", 0.125),
        ("SELECT max(CASE WHEN n = 2 THEN 'EUR ' || amount * n END) FROM t", "EUR -0.6"),
        ("SELECT max(repeat('x', coalesce(k * 2, k))) FROM (SELECT n AS k FROM t)", "xxxxxx"),
        ("SELECT greatest(sum(k) * 2, max(k))::VARCHAR FROM (SELECT n AS k FROM t)", "16"),
        ("SELECT coalesce(max(k), min(k)) FROM (SELECT 'n' || n AS k FROM t)", "n3"),
        ("SELECT least(sum(amount * 1e-20), avg(amount * 1e-20)) > 0 FROM t WHERE amount > 0", True),
        ("SELECT sum(amount) FROM t UNION SELECT sum(rate) FROM t ORDER BY sum(amount) DESC LIMIT 1", 0.375),
        (
            "WITH RECURSIVE r(v) AS (SELECT max(amount) FROM t UNION SELECT v * 1.05 FROM r WHERE v < 0.205)"
            " SELECT max(v) FROM r",
            0.21,
        ),
        ("SELECT median(long) FROM t", Decimal("1.000000000000000002")),
    ],
)
def test_amounts_are_worked_with_exactly(desk, query, value):
    desk.put("t.csv", "amount,n,rate,long\n0.1,3,0.125,\n0.2,3,0.125,\n-0.3,2,0.125,1.000000000000000002\n")
    assert desk.rows(query) == [(value,)]


def test_a_time_with_an_offset_has_its_own_day_and_the_order_of_its_instant(desk):
    desk.put("t.csv", "who,sent\nAnn,2024-03-31T23:30:00-05:00\nBo,2024-04-01T01:00:00+02:00\n")
    parts = "month(sent), extract(hour FROM sent), sent::DATE, strftime(sent, '%d'), sent >= '2024-04-01'"
    assert desk.rows(f"SELECT who, {parts} FROM t ORDER BY sent") == [
        ("Bo", 4, 1, date(2024, 4, 1), "01", True),
        ("Ann", 3, 23, date(2024, 3, 31), "31", False),
    ]
    assert "'sent_local' has the days and hours as written" in desk.told[0]
    assert desk.rows("SELECT max(sent), max(sent) - min(sent) FROM t") == [
        (datetime(2024, 4, 1, 4, 30, tzinfo=UTC), 19800)
    ]
    assert desk.rows("SELECT hour(sent AT TIME ZONE 'UTC') FROM t") == [(4,), (23,)]
    assert 'need "sent_local"' in desk.refusal("sql", "SELECT month(sent) FROM (SELECT sent FROM t)")
    assert 'need "b_local"' in desk.refusal("sql", "SELECT day(b) FROM (SELECT min(a) b FROM (SELECT sent a FROM t))")


@pytest.mark.parametrize(
    ("value", "result"),
    [
        ("extract(epoch FROM lands - t.leaves) / 3600", 7),
        ("hour(lands - t.leaves)", 7),
        ("extract(epoch FROM t.leaves) - epoch(t.leaves)", 0),
        ("strftime(t.leaves, '%H:%M%z')", "03:30+00"),
        ("hour(t.leaves - INTERVAL 1 HOUR)", 22),
        ("day(CASE WHEN lands > t.leaves + INTERVAL 10 HOUR THEN lands ELSE t.leaves END)", 31),
        ("t.leaves < make_date(2024, 4, 1)", True),
        ("t.leaves < DATE '2024-03-31' + INTERVAL 1 DAY", True),
        ("t.leaves < due", True),
        ("t.leaves = u.leaves", True),
        ("[month(t.leaves), month(u.leaves)]", [3, 4]),
    ],
)
def test_days_go_by_the_clock_and_durations_by_the_instant(desk, value, result):
    desk.put("t.csv", "leaves,lands\n2024-03-31T23:30:00-04:00,2024-04-01T12:30:00+02:00\n")
    desk.put("u.csv", "leaves,due\n2024-04-01T03:30:00Z,2024-04-01\n")
    assert desk.rows(f"SELECT {value} FROM t, u") == [(result,)]


def test_a_query_sees_the_latest_write(desk):
    for n in range(3):
        desk.call("write_file", "t.csv", f"n\n{n}\n")
        assert desk.rows("FROM t") == [(n,)]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("FROM sale", 'Did you mean "sales"?'),
        ("SELECT regio FROM sales", 'Did you mean "region"?'),
        ('FROM sales WHERE region = "West"', "single quotes"),
        ("SELECT TOP 3 * FROM sales", 'syntax error at or near "3"'),
        ("SELECT sum(region) FROM sales", "sum(VARCHAR)"),
        ("FROM 'notes.md'", "not a table"),
    ],
)
def test_a_wrong_query_is_explained(desk, query, cause):
    desk.put("sales.csv", SALES)
    desk.put("notes.md", "")
    assert cause in desk.refusal("sql", query)


def test_each_limit_is_named_and_the_next_query_works(desk):
    desk.put("wide.csv", "a,b,c\n1,2,3\n")
    desk.put("large.csv", SALES)
    desk = desk.limited(result_rows=100, result_bytes=10_000, columns=2, table_bytes=1_000, query_seconds=1)
    for query, limit in [
        ("FROM range(1000000000000)", "result_rows=100"),
        ("SELECT repeat('x', 20000)", "result_bytes=10,000"),
        ("FROM wide", "columns=2"),
        ("FROM large", "table_bytes=1,000"),
        (ENDLESS, "query_seconds=1"),
    ]:
        assert limit in desk.refusal("sql", query)
    assert len(desk.sql("FROM range(100)")) == 100


def test_limits_hold_where_duckdb_does_not_enforce_them(desk):
    assert "memory_bytes=300," in desk.limited(memory_bytes=300_000_000).refusal("sql", "SELECT len(range(100000000))")
    assert "load_seconds=1e-09" in desk.limited(load_seconds=1e-9).refusal("sql", "SELECT 1")


def test_a_cancelled_query_stops(desk):
    context = ToolContext("key", "run", "step", str)
    threading.Timer(0.2, context._cancel).start()
    assert "cancelled" in desk.refusal("sql", ENDLESS, context=context)
    assert desk.rows("SELECT 1") == [(1,)]


def test_queries_from_many_threads_get_their_own_answers(desk):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(desk.rows, [f"SELECT {n}" for n in range(30)])) == [[(n,)] for n in range(30)]


def test_a_killed_owner_leaves_no_process_and_no_copy_of_the_tables(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = (
        "from surefoot.tools.context import ToolContext; from surefoot.toolsets.folder import folder_tools;"
        "sql = next(tool for tool in folder_tools('.') if tool.name == 'sql'); context = ToolContext('', '', '', str);"
        f"print(sql('SELECT 1', context=context), flush=True); sql({ENDLESS!r}, context=context)"
    )
    desk.put("duckdb.py", "raise SystemExit('a file in the working folder was imported')")
    with subprocess.Popen([sys.executable, "-P", "-c", script], cwd=desk.root, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"[{'1': 1}]\n"
        [worker] = psutil.Process(owner.pid).children()
        owner.kill()
    for _ in range(500):
        if not psutil.wait_procs([worker], 0.02)[1] or worker.status() == psutil.STATUS_ZOMBIE:
            break
    else:
        worker.kill()
        pytest.fail("the process outlived its owner")
    assert list(tmp_path.iterdir()) == []


def test_the_planner_sees_columns_types_and_values(desk):
    desk.put("sales.csv", SALES)
    desk.put("other table.csv", "n\n1\n")
    assert desk.briefing("Revenue in sales.csv?").splitlines() == [
        "Table sales (sales.csv, 40 rows):",
        "  date date: 2025-01-06 to 2025-04-11",
        "  region text: 'West', 'East', 'South', 'North'",
        "  product text: 'Boots', 'Jacket', 'Tent', 'Backpack', 'Lamp'",
        "  units int: 1 to 9",
        "  revenue float: 22.75 to 1680.0",
        "  returned text: 'No', 'Yes'",
        'Other tables (see DESCRIBE name): "other table"',
    ]
    assert desk.briefing.tables("sales")[0].columns[-1] == ColumnInfo("returned", "text", ("No", "Yes"), True, False)
    assert desk.rows('DESCRIBE "other table"')[0][:2] == ("n", "BIGINT")


def test_the_briefing_stays_short_and_survives_a_broken_file(desk):
    desk.put("broken.json", "{")
    desk.put("wide.csv", ",".join(f"{'long ' * 15}{n}x" for n in range(80)) + "\n" + ",".join(["\x1b[2Ja"] * 80))
    briefing = desk.briefing("")
    assert len(briefing) < 6_500
    assert "more columns" in briefing
    assert "not valid JSON" in briefing
    assert "\x1b" not in briefing


@pytest.mark.parametrize(("name", "churned"), [("telco.csv", "Churn = 'Yes'"), ("iranian.csv", "Churn = 1")])
def test_the_churn_tables_give_their_known_counts(desk, name, churned):
    data = outside_data("churn")
    desk.put(name, (data / name).read_bytes())
    expected = json.loads((data / "expected.json").read_text())[name]
    counts = f"count(*) AS rows, count(*) FILTER ({churned}) AS churned FROM {name}"
    assert desk.rows(f"SELECT {counts}") == [(expected["rows"], expected["churned"])]
    for column, groups in expected["by"].items():
        found = desk.sql(f'SELECT "{column}" AS value, {counts} GROUP BY 1')
        assert {str(row.pop("value")): row for row in found} == groups
    types = {column.name: column.type for column in desk.briefing.tables(name)[0].columns}
    assert types.get("TotalCharges", types.get("Customer Value")) == "float"
