"""The grammar is checked with llguidance, the engine that enforces it, one byte at a time."""

import ast
import random

import pytest
from support import unavailable

from surefoot.planners.grammar_sql import Column, Table, plan_grammar
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import tool

END = 256


class Bytes:
    eos_token_id, bos_token_id = END, None
    tokens = (*(bytes([byte]) for byte in range(256)), b"\xff<end>")

    def __call__(self, text):
        return list(text)


def matcher(grammar):
    try:
        from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper
    except ImportError:
        unavailable("install llguidance")
    made = LLMatcher(LLTokenizer(TokenizerWrapper(Bytes())), grammar, log_level=0)
    assert not made.is_error(), made.get_error()
    return made


def accepts(grammar, text):
    walk = matcher(grammar)
    return walk.consume_tokens(list(text.encode())) and walk.is_accepting()


def queries(grammar, count):
    """Random queries. Marks that close something are favoured, so that they end."""
    chance, start = random.Random(7), matcher(grammar)
    beginning = b'sql("""SELECT '
    assert start.consume_tokens(list(beginning))
    for _ in range(count):
        walk, text = start.deep_copy(), bytearray(beginning)
        while not text.endswith(b';""")'):
            allowed = [byte for byte, bias in enumerate(walk.compute_logit_bias()[:END]) if bias]
            eager = 2 + len(text) / 20
            weights = [
                eager * 4 if b in b"\"'" else eager if b in b")]};\n:" else 0.01 if b > 127 else 1 for b in allowed
            ]
            text += bytes(chance.choices(allowed, weights))
            assert walk.consume_token(text[-1]), walk.get_error()
        yield ast.parse(text.decode()).body[0].value.args[0].value


class Briefing:
    def __call__(self, goal):
        return ""

    def tables(self, goal):
        return []


@tool(effect="read", briefing=Briefing())
def sql(query: str) -> list[dict]: ...


TABLES = [
    Table(
        "trips",
        [
            Column("City", "City", "text", ["'Oslo'", "'St John''s'", '\'a\\b"""\'']),
            Column("Driver", "Driver", "text"),
            Column('Top  "speed"', '"Top  ""speed"""', "number"),
            Column("Km", "Km", "number"),
            Column("Day", "Day", "date"),
            Column("Paid", "Paid", "boolean"),
        ],
    ),
    Table("tags", [Column("Tag", "Tag", "text")]),
]


def query(text, cell=""):
    return f'r1 = sql("""{text};"""){cell}\nanswer(r1)'


@pytest.mark.parametrize(
    ("plan", "allowed"),
    [
        (query("SELECT COUNT(*) AS value FROM trips WHERE City = 'Oslo' AND Km > 2.5", '[0]["value"]'), True),
        (query("SELECT ROUND(AVG(Km), 1) AS value FROM trips WHERE YEAR(Day) = 2020", '[0]["value"]'), True),
        (query("SELECT City FROM trips GROUP BY City ORDER BY SUM(Km) ASC LIMIT 1", '[0]["City"]'), True),
        (query("SELECT City, COUNT(*) AS n FROM trips GROUP BY City ORDER BY n DESC LIMIT 10"), True),
        (query("SELECT Driver, Km FROM trips WHERE Driver = 'Bo' AND Paid = TRUE"), True),
        (query('SELECT tags.Tag FROM tags JOIN trips ON tags.Tag = trips."City"'), True),
        (query("WITH t AS (SELECT 1 AS n) SELECT n FROM t", '[0]["n"]'), True),
        (query("SELECT 100.0 * AVG(CASE WHEN Km > 5 THEN 1 ELSE 0 END) AS value FROM trips", '[0]["value"]'), True),
        (query("SELECT COUNT(*) / (SELECT COUNT(*) FROM trips) AS value FROM trips", '[0]["value"]'), True),
        (query("SELECT COUNT(*) / COUNT(*) AS value FROM trips", '[0]["value"]'), False),
        (query("SELECT COUNT(*) AS value FROM trips"), False),
        (query("SELECT COUNT(*) AS value FROM trips", '[0]["count"]'), False),
        (query("SELECT Town FROM trips"), False),
        (query("SELECT Tag FROM trips"), False),
        (query("SELECT Km FROM trips WHERE City = 'oslo'"), False),
        (query("SELECT City FROM trips WHERE Km = 'far'"), False),
        (query("SELECT City, COUNT(*) FROM trips"), False),
        ('answer("No query is needed.")', True),
        ("for n in [1, 2]:\n    " + query("SELECT Km FROM trips") + "\n" + query("SELECT Tag FROM tags"), True),
        (query("SELECT Km FROM trips") + "\n" + query("SELECT Km FROM tags"), False),
    ],
)
def test_queries_keep_to_the_tables(plan, allowed):
    assert accepts(plan_grammar(Catalog([sql]), tables=TABLES), plan) == allowed


def test_every_query_reaches_the_database_with_real_names():
    import duckdb

    database = duckdb.connect()
    database.sql('CREATE TABLE trips (City TEXT, Driver TEXT, "Top  ""speed""" REAL, Km INT, Day DATE, Paid BOOL)')
    grammar = plan_grammar(Catalog([sql]), tables=TABLES[:1])
    for text in queries(grammar, 60):
        try:
            database.extract_statements(text)
        except duckdb.Error as error:
            pytest.fail(f"{text}: {error}")
