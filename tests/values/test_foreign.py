"""What a plan gets for the values of NumPy, pandas, databases and the standard library."""

import enum
import ipaddress
import sqlite3
import subprocess
import sys
from collections import namedtuple
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from dateutil import tz
from sqlalchemy import orm

from surefoot import Agent, tool
from surefoot.values.codec import decode, encode, plain, readable, same
from surefoot.values.preview import preview
from surefoot.values.types import NotAValue

LISBON = ZoneInfo("Europe/Lisbon")
SALES = pd.DataFrame({"region": ["West", "East", "East"], "year": [2025, 2025, 2026], "n": [5, 1, 2]})
Colour = enum.Enum("Colour", {"RED": "red"})


def run(plan, *functions):
    return Agent([tool(each, effect="read") for each in functions], store=":memory:").run(plan=plan)


def assert_becomes(value, expected):
    copy = plain(value)
    assert repr(copy) == repr(decode(encode(copy))) == repr(expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.bool_(True), True),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.float16(0.5), 0.5),
        (np.float64("nan"), float("nan")),
        (np.longdouble(1.5), 1.5),
        (np.complex64(1 + 2j), 1 + 2j),
        (np.clongdouble(2j), 2j),
        (np.str_("é"), "é"),
        (np.bytes_(b"a"), b"a"),
        (np.void(b"ab"), b"ab"),
        (np.datetime64("2026-01-05"), date(2026, 1, 5)),
        (np.datetime64("2026-01-05T01:02:03.000004", "ns"), datetime(2026, 1, 5, 1, 2, 3, 4)),
        (np.timedelta64(3000, "ns"), timedelta(microseconds=3)),
        (np.array(["2026-01-05", "NaT"], "M8[ns]"), [datetime(2026, 1, 5), None]),
        (np.array(np.timedelta64(2, "W")), timedelta(14)),
        (np.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (np.array([Decimal(1), np.int8(2)], object), [Decimal(1), 2]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.ma.array(np.array(["2026-01-05"] * 2, "M8[D]"), mask=[True, False]), [None, date(2026, 1, 5)]),
        (np.ma.masked, None),
        (
            np.array([(1, "2026-01-05", (1, 2))], [("id", "i4"), ("at", "M8[ns]"), ("xy", "f4", 2)]),
            [{"id": 1, "at": datetime(2026, 1, 5), "xy": [1.0, 2.0]}],
        ),
        (np.ma.array([(1, 2)], [("a", "i4"), ("b", "i4")], mask=[(False, True)]), [{"a": 1, "b": None}]),
    ],
)
def test_numpy(value, expected):
    assert_becomes(value, expected)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="a long double is a float here")
def test_a_long_double_keeps_its_digits():
    assert plain(np.longdouble(2**63) + 1) == 2**63 + 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([pd.NaT, pd.NA], [None, None]),
        (pd.Timestamp("2026-07-01 09:00", tz="Europe/Lisbon"), datetime(2026, 7, 1, 9, tzinfo=LISBON)),
        (pd.Timedelta(days=-1, microseconds=1), timedelta(-1, 0, 1)),
        ([pd.Period("2026Q1"), pd.Interval(0, 10)], ["2026Q1", "(0, 10]"]),
        (SALES.head(1), [{"region": "West", "year": 2025, "n": 5}]),
        (SALES.head(0), []),
        (SALES.set_index("region").head(1), [{"region": "West", "year": 2025, "n": 5}]),
        (SALES.set_index("region", drop=False).head(1), [{"region": "West", "year": 2025, "n": 5}]),
        (SALES.set_index(["region", "year"]).tail(1), [{"region": "East", "year": 2026, "n": 2}]),
        (pd.DataFrame({"n": [1]}, index=[101]), [{"index": 101, "n": 1}]),
        (pd.DataFrame({"index": [1]}, index=["a"]), [{"level_0": "a", "index": 1}]),
        (pd.DataFrame({"id": [2**60 + 1], "share": [0.5]}), [{"id": 2**60 + 1, "share": 0.5}]),
        (
            SALES.groupby("region").agg({"n": ["min", "max"]}).head(1),
            [{"region": "East", ("n", "min"): 1, ("n", "max"): 2}],
        ),
        (
            pd.DataFrame({"t": ["a", None], "f": [1.5, None], "i": pd.array([1, None], "Int64")}),
            [{"t": "a", "f": 1.5, "i": 1}, {"t": None, "f": None, "i": None}],
        ),
        (pd.Series(pd.to_datetime(["2026-01-05", None])), [datetime(2026, 1, 5), None]),
        (pd.Series(["a", None], dtype="category"), ["a", None]),
        (pd.Categorical([1, None]), [1, None]),
        (pd.Index(["a"]), ["a"]),
        (SALES["n"], [5, 1, 2]),
        (SALES.iloc[0], {"region": "West", "year": 2025, "n": 5}),
        (SALES.groupby("region")["n"].sum(), {"East": 3, "West": 5}),
        (pd.Series([0, 1, 1], name="n").value_counts().sort_index(), {0: 1, 1: 2}),
        (SALES.groupby(["region", "year"])["n"].sum().head(1), {("East", 2025): 1}),
        (SALES.set_index("region")["n"].tail(2), [{"region": "East", "n": 1}, {"region": "East", "n": 2}]),
        (SALES[SALES["n"] == 2]["n"], [{"index": 2, "n": 2}]),
        (SALES[SALES["n"] == 2]["n"].reset_index(drop=True), [2]),
        (pd.Series({2025: 7, 2026: 9}, name="sales"), [{"index": 2025, "sales": 7}, {"index": 2026, "sales": 9}]),
        (pd.Series([7, 3], name="sales").sort_values(), [{"index": 1, "sales": 3}, {"index": 0, "sales": 7}]),
        (SALES[SALES["n"] == 5]["n"], [5]),
        (pd.Series({2025: 7}), [{"index": 2025, "value": 7}]),
        (pd.Series([0, 0, 1]).value_counts(), [{"index": 0, "count": 2}, {"index": 1, "count": 1}]),
    ],
)
def test_pandas(value, expected):
    assert_becomes(value, expected)


def test_a_series_keeps_both_passes_of_the_hour_that_a_clock_repeats():
    hours = pd.date_range("2025-10-25 23:00", periods=4, freq="h", tz="UTC").tz_convert("Europe/Lisbon")
    by_hour = plain(pd.Series(range(4), index=hours))
    assert [(hour.isoformat(), n) for hour, n in by_hour.items()] == [(h.isoformat(), n) for n, h in enumerate(hours)]


class Nameless(tzinfo):
    def utcoffset(self, _):
        return None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (pd.Timestamp("2026-01-05 00:00:00.000000001"), "round it"),
        (pd.Series([pd.Timedelta(1, "ns")]), "round it"),
        (np.datetime64(1, "ns"), "round it"),
        (np.datetime64("20000-01-01"), "does not fit"),
        (np.timedelta64(1, "M"), "does not fit"),
        (pd.DataFrame([[1, 2]], columns=["id", "id"]), "2 columns or keys are named 'id'"),
        (pd.DataFrame({"id": [1]}, index=pd.Index([2], name="id")), "named 'id'"),
        ({Colour.RED: 1, "red": 2}, "named 'red'"),
        (SALES.groupby("region"), "DataFrameGroupBy has no JSON form"),
        (time(9, tzinfo=Nameless()), "no name or offset"),
    ],
)
def test_what_would_be_cut_or_merged_is_refused(value, cause):
    with pytest.raises(NotAValue, match=cause):
        plain(value)


def test_other_numbers_and_addresses():
    assert_becomes(
        [Fraction(1, 3), Fraction(2**70, 3), -1.5j, ipaddress.ip_network("10.0.0.0/8")],
        [Fraction(1, 3), Fraction(2**70, 3), -1.5j, "10.0.0.0/8"],
    )
    assert readable([Fraction(1, 3), 1j]) == ["1/3", "1j"]

    def share() -> Fraction:
        return Fraction(1, 3)

    assert run("answer(share() * 3 == 1)", share).answer is True
    assert run("answer(share().denominator)", share).answer == 3
    assert "too long" in run("answer(share() ** 10**9)", share).error


def test_a_row_of_sqlite_is_a_dict_unless_two_columns_share_a_name():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        assert_becomes(database.execute("select 1 as id, x'ff' as data"), [{"id": 1, "data": b"\xff"}])
        with pytest.raises(NotAValue, match="named 'id'"):
            plain(database.execute("select 1 as id, 2 as id").fetchone())


def test_rows_and_objects_of_sqlalchemy():
    class Base(orm.DeclarativeBase):
        pass

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str]

    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(User(id=1, name="Ada"))
        query = sa.select(User.id, User.name)
        for rows in (session.execute(query), session.execute(query).mappings().all(), session.scalars(sa.select(User))):
            assert_becomes(rows, [{"id": 1, "name": "Ada"}])
        twice = sa.text("select 1 as id, 2 as id")
        for rows in (session.execute(twice), session.execute(twice).mappings()):
            with pytest.raises(NotAValue, match="id"):
                plain(rows)
    engine.dispose()


class Stop(NamedTuple):
    id: int
    name: str


def test_a_named_tuple_is_read_by_position_or_by_name():
    def stop() -> Stop:
        return Stop(7, "Rossio")

    def rows():
        return [namedtuple("Row", "id name")(1, "Ada")]  # As psycopg makes them.

    plan = 'a, b = stop()\nanswer([a, b, stop()["name"], stop()[0], rows()[0]["name"], stop() == (7, "Rossio")])'
    assert run(plan, stop, rows).answer == [7, "Rossio", "Rossio", 7, "Ada", True]
    assert preview(plain(stop())) == "Row(id=7, name='Rossio')"


@pytest.mark.parametrize(
    "value",
    [
        datetime(2026, 10, 25, 1, 30, tzinfo=LISBON),
        datetime(2026, 10, 25, 1, 30, tzinfo=LISBON, fold=1),
        datetime(2026, 3, 29, 1, 30, tzinfo=LISBON),  # The clocks skip it.
        datetime(2026, 10, 25, 1, 30, fold=1),
        datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=-5), "EST")),
        time(9, tzinfo=LISBON),
    ],
)
def test_a_zone_keeps_its_name_and_its_fold(value):
    assert_becomes(value, value)


def test_a_week_later_is_the_same_time_on_the_clock():
    def meeting():
        return datetime(2027, 3, 27, 9, tzinfo=tz.gettz("Europe/Lisbon"))

    assert run("answer((meeting() + timedelta(days=7)).isoformat())", meeting).answer == "2027-04-03T09:00:00+01:00"
    assert "cannot keep the time zone" in run("answer(compute('at', at=[meeting()]))", meeting).error


def test_the_two_passes_of_a_repeated_hour_are_not_the_same():
    first = datetime(2026, 10, 25, 1, 30, tzinfo=LISBON)
    assert not same(first, first.replace(fold=1))
    assert same(first, first.astimezone(UTC))


def test_an_escaped_surrogate_pair_is_its_character():
    plan = r'answer(["\ud83c\udf89", f"{1}\uD83C\uDF89", "\ud83c", r"\ud83c\udf89"])'
    assert run(plan).answer == ["🎉", "1🎉", "\ud83c", r"\ud83c\udf89"]
    assert same("\ud83c\udf89", "🎉")  # So a step that was stored with the halves is not made again.


def test_no_library_is_imported_to_look_at_a_value():
    code = (
        "import sys, uuid; from surefoot.values.codec import plain; plain([uuid.uuid4(), range(2)]); "
        "print({'numpy', 'pandas', 'sqlalchemy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
