"""The grammar is checked with llguidance, the engine that enforces it, one byte at a time."""

import ast
import builtins
import random
from typing import Literal

import pytest
from support import unavailable

from surefoot.planners.grammar import plan_grammar
from surefoot.planners.grammar_sql import Column, Table
from surefoot.tools.arguments import bind
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool, tool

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


def sentences(grammar, count, beginning=""):
    """Random sentences. Marks that close something are favoured, so that they end."""
    chance, start = random.Random(7), matcher(grammar)
    assert start.consume_tokens(list(beginning.encode()))
    for _ in range(count):
        walk, text = start.deep_copy(), bytearray(beginning.encode())
        while not walk.is_accepting():
            allowed = [byte for byte, bias in enumerate(walk.compute_logit_bias()[:END]) if bias]
            eager = 2 + len(text) / 20
            weights = [
                eager * 4 if b in b"\"'" else eager if b in b")]};\n:" else 0.01 if b > 127 else 1 for b in allowed
            ]
            text += bytes(chance.choices(allowed, weights))
            assert walk.consume_token(text[-1]), walk.get_error()
        yield text.decode()


@tool(effect="read")
def fruits() -> list[str]: ...
@tool(effect="read")
def price(fruit: str, size: Literal["small", "large"] = "small", ripe: bool | None = None) -> float: ...
def buy(fruit: str, count: int) -> str: ...


class Briefing:
    def __call__(self, goal):
        return ""

    def tables(self, goal):
        return []


@tool(effect="read", briefing=Briefing())
def sql(query: str) -> list[dict]: ...


ODD = Tool.from_schema("get-mail", "", {"properties": {"from": {"type": "string"}, "to": {}}}, print)
CATALOG = Catalog([fruits, price, buy, ODD])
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


@pytest.mark.parametrize(
    "plan",
    [
        'answer("Hello!")',
        'give_up("No tool tells the time.")',
        "answer(round((2 + 3.5) * -4 / 7, 2))",
        'r1 = price(fruit="fig", size="large")\nanswer(r1 * 3)',
        "r1 = fruits()\nr2 = [price(fruit=x) for x in r1 if x != 'fig']\nanswer(sum(r2) / len(r2))".replace("'", '"'),
        "r1 = fruits()\nr2 = {x: price(fruit=x) for x in r1}\nanswer(sorted(r2, key=r2.get, reverse=True)[:3])",
        "r1 = fruits()\nanswer(min(r1, key=lambda x: price(fruit=x)))",
        'r1 = fruits()\nfor x in r1:\n    if price(fruit=x) < 2:\n        buy(fruit=x, count=1)\nanswer("Done")',
        'r1 = price(fruit="fig")\nif r1 > 9:\n    give_up("Dear")\nelse:\n    buy(fruit="fig", count=2)\nanswer(r1)',
        'r1 = fruits()\nr2 = think("Praise these", r1)\nanswer(f"{r2} Try {r1[0]}.")',
        'r1 = get_mail(to=["a"])\nreplan("See the mail", r1[0]["subject"])',
        'r1 = get_mail(from_="ann")\nanswer(", ".join(x["id"] for x in r1))',
    ],
)
def test_ordinary_plans_can_be_written(plan):
    assert accepts(plan_grammar(CATALOG), plan)


@pytest.mark.parametrize(
    "plan",
    [
        "r1 = fruits()",
        "r1 = clock()\nanswer(r1)",
        "r1 = fruits()\nanswer(r2)",
        "r1 = len(r1)\nanswer(r1)",
        "r1 = fruits()\nanswer(x)",
        "answer(price())",
        'answer(price(name="fig"))',
        'answer(price(fruit="fig", size="huge"))',
        'answer(buy(fruit="fig", count="two"))',
        'replan("Nothing has been done yet")',
        'Sure! answer("Hello")',
    ],
)
def test_unsound_plans_cannot(plan):
    assert not accepts(plan_grammar(CATALOG), plan)


def test_a_continuation_reads_earlier_names_and_does_not_rebind_them():
    grammar = plan_grammar(CATALOG, ["r1", "r2", "basket"])
    assert accepts(grammar, "r3 = len(basket) + r2\nanswer(r3)")
    assert not accepts(grammar, "r1 = fruits()\nanswer(r1)")


def test_one_step_is_followed_by_replan():
    grammar = plan_grammar(CATALOG, ["r1"], ending="step")
    assert accepts(grammar, 'r2 = price(fruit=r1[0])\nreplan("Got the price", r2)')
    assert accepts(grammar, "answer(r1)")
    assert not accepts(grammar, "r2 = fruits()\nanswer(r2)")


@pytest.mark.parametrize("ending", ["any", "step"])
@pytest.mark.parametrize("catalog", [CATALOG, Catalog()], ids=["tools", "no tools"])
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_every_sentence_is_python_that_ends_and_reads_only_what_it_made(catalog, ending):
    for text in sentences(plan_grammar(catalog, ["old"], ending=ending), 40):
        *steps, last = ast.parse(text).body
        assert last.value.func.id in ("answer", "give_up", "replan")
        known = {"old", "think", "answer", "give_up", "replan", *catalog.spellings, *dir(builtins)}
        for statement in [*steps, last]:
            assert_reads_only(statement, known, catalog)
            if isinstance(statement, ast.Assign):
                known.add(statement.targets[0].id)


def assert_reads_only(node, known, catalog):
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        assert node.id in known
    if isinstance(node, ast.Call) and (called := catalog.get(ast.unparse(node.func))):
        assert bind(called, node.args, {keyword.arg: keyword.value for keyword in node.keywords})[1] == []
    if isinstance(node, ast.For | ast.Lambda | ast.ListComp | ast.DictComp | ast.GeneratorExp):
        known = known | {"x"}
    for child in ast.iter_child_nodes(node):
        assert_reads_only(child, known, catalog)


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
    ],
)
def test_queries_keep_to_the_tables(plan, allowed):
    assert accepts(plan_grammar(Catalog([sql]), tables=TABLES), plan) == allowed


def test_every_query_reaches_the_database_with_real_names():
    import duckdb

    database = duckdb.connect()
    database.sql('CREATE TABLE trips (City TEXT, Driver TEXT, "Top  ""speed""" REAL, Km INT, Day DATE, Paid BOOL)')
    grammar = plan_grammar(Catalog([sql]), tables=TABLES[:1])
    for text in sentences(grammar, 60, beginning='answer(sql("""SELECT '):
        call = next(n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Call) and ast.unparse(n.func) == "sql")
        try:
            database.extract_statements(call.args[0].value)
        except duckdb.Error as error:
            pytest.fail(f"{text}: {error}")
