"""Values pass between steps as values."""

import math
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from surefoot import Agent, Reply, tool
from surefoot.testing import ScriptedModel


@tool(effect="read")
def echo(value):
    return value


def agent_with(*tools, replies=None, store=":memory:"):
    return Agent([echo, *tools], model=replies and ScriptedModel(replies), store=store)


def test_joined_results_and_dollar_signs_stay_exact():
    lines = [f's{n} = echo("<{n}> $1 {{s1}} \\\\1")' for n in range(1, 12)]
    run = agent_with().run(plan="\n".join([*lines, 'answer(echo([s1, s10, s11, "costs $1"]))']))
    assert run.answer == ["<1> $1 {s1} \\1", "<10> $1 {s1} \\1", "<11> $1 {s1} \\1", "costs $1"]


def test_types_hold_between_steps():
    records = tool(lambda: [{"id": 7, "price": 2.0, "code": "007"}], name="records", effect="read")
    run = agent_with(records).run(plan='rows = records()\nanswer([echo(rows[0]["id"]), echo(rows)])')
    assert repr(run.answer) == "[7, [{'id': 7, 'price': 2.0, 'code': '007'}]]"


@dataclass
class Point:
    x: int
    tags: tuple[str, ...]


class Person(pydantic.BaseModel):
    name: str
    born: date


@pytest.mark.parametrize(
    ("result", "value"),
    [
        (Point(1, ("a",)), {"x": 1, "tags": ("a",)}),
        (Person(name="A", born=date(2000, 1, 2)), {"name": "A", "born": date(2000, 1, 2)}),
        (date(2025, 1, 2), date(2025, 1, 2)),
        (Decimal("1.10"), Decimal("1.10")),
        (b"\x00\xff", b"\x00\xff"),
        (math.nan, math.nan),
        ({1: {"b"}, (2, 3): None}, {1: {"b"}, (2, 3): None}),
    ],
)
def test_a_result_is_the_same_before_and_after_a_resume(result, value, tmp_path):
    make = tool(lambda: result, name="make", effect="read")
    first = agent_with(make, store=tmp_path / "runs.db")
    run = first.run(plan='x = make()\nbefore = echo(repr(x))\nask("Go on?")\nanswer([before, repr(x), x])')
    second = agent_with(tool(lambda: 1 / 0, name="make", effect="read"), store=tmp_path / "runs.db")
    second.decide(run.id, run.pending[0].id, Reply("yes"))
    assert repr(second.resume(run.id).answer) == repr([repr(value), repr(value), value])


def test_a_result_with_no_json_form_is_a_clear_error():
    run = agent_with(tool(lambda: object(), name="make")).run(plan="answer(make())")
    assert run.status == "failed"
    assert "make did its work, but its result cannot be kept: a value of type object has no JSON form" in run.error


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('found = search()\nanswer(found["items"])', 'answer(found["data"]["rows"])'),
        ('found = search()\nanswer(found["items"])', 'found = search()\nanswer(found["data"]["rows"])'),
        ('answer(search()["items"])', 'answer(search()["data"]["rows"])'),
        ('rows = search()["items"]\nanswer(rows)', 'rows = search()["data"]["rows"]\ncarry_on()'),
    ],
)
def test_a_wrong_guess_at_a_shape_shows_the_real_one_and_calls_nothing_again(first, second):
    calls = []
    search = tool(lambda: calls.append(1) or {"data": {"rows": []}}, name="search", effect="read")
    model = ScriptedModel([first, second])
    run = Agent([search], model=model, store=":memory:").run("Search")
    assert (run.answer, calls) == ([], [1])
    assert "{'data': {'rows': []}}" in model.prompts[1]


def test_five_megabytes_on_one_line_reach_the_next_tool_and_no_prompt():
    big = tool(lambda: "ab" * 2_500_000, name="big", effect="read")
    size = tool(lambda text: len(text), name="size", effect="read")
    model = ScriptedModel(
        ['text = big()\nreplan("look", text)', 'think("Sum up", text)\nanswer(0)', "answer(size(text))"]
    )
    run = Agent([big, size], model=model, store=":memory:").run("Measure")
    assert run.answer == 5_000_000
    assert max(len(prompt.encode()) for prompt in model.prompts) < 100_000


def test_an_error_is_never_passed_on_as_a_value():
    broken = tool(lambda x: 1 / 0, name="broken", effect="read")
    run = agent_with(broken).run(plan="a = echo(1)\nb = broken(a)\nc = echo(b)\nd = echo(c)\nanswer(d)")
    assert [(step.tool, step.status) for step in run.steps] == [("echo", "done"), ("broken", "failed")]
    assert (run.answer, run.error) == (None, "line 2: broken failed: ZeroDivisionError: division by zero")


def test_a_follow_up_sees_the_earlier_run_with_its_paths_whole():
    model = ScriptedModel(['answer(echo("data/Q3 final.csv"))', 'answer([previous, echo("data/Q4 final.csv")])'])
    agent = Agent([echo], model=model, store=":memory:")
    first = agent.run("Average the sales in data/Q3 final.csv")
    second = agent.run("same for Q4", after=first.id)
    assert second.answer == ["data/Q3 final.csv", "data/Q4 final.csv"]
    assert "Average the sales in data/Q3 final.csv" in model.prompts[1]


def test_a_tool_that_alters_its_arguments_or_its_result_alters_nothing_else():
    kept = []

    def greedy(items: list) -> list:
        items.append("added")
        kept.append(1)
        return kept

    run = agent_with(greedy).run(plan="xs = []\na = greedy(xs)\nb = greedy(xs)\na.append(9)\nanswer([xs, a, b])")
    assert run.answer == [[], [1, 9], [1, 1]]
    assert [(step.arguments, step.result) for step in run.steps] == [({"items": []}, [1]), ({"items": []}, [1, 1])]


def test_the_time_of_day_is_a_recorded_read():
    agent = agent_with()
    run = agent.run(plan='now = datetime.datetime.now()\nbefore = echo(now)\nask("Go on?")\nanswer(now == before)')
    agent.decide(run.id, run.pending[0].id, Reply("yes"))
    run = agent.resume(run.id)
    assert (run.answer, sorted(step.tool for step in run.steps)) == (True, ["ask", "echo", "now"])
    assert agent.run(plan="from datetime import date\nanswer(date.today().year)").answer >= 2025
