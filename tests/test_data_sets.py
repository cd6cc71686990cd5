"""Whole data sets through the public API."""

import json
import math

import pytest
from shop_tools import ROWS, fresh_shop
from support import json_lines, outside_data

from surefoot import Agent, Tool, tool
from surefoot.testing import ScriptedModel


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_a_shop_plan_gives_its_answer_and_writes_for_one_model_call(row, tmp_path):
    shop, tools = fresh_shop()
    agent = Agent(tools, model=ScriptedModel([f"```python\n{row['plan']}\n```"]), store=tmp_path / "runs.db")
    run = agent.run(row["goal"])
    assert (run.status, run.usage.model_calls) == ("done", 1)
    assert json.loads(json.dumps(run.answer)) == row["answer"]
    assert row["writes"] == shop.LOG
    assert agent.replay(run.id).answer == run.answer


ARITHMETIC = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "power": lambda a, b: a**b,
    "remainder": lambda a, b: a % b,
    "max": lambda a, b: max(a, b),
    "min": lambda a, b: min(a, b),
    "gcd": lambda a, b: math.gcd(int(a), int(b)),
    "lcm": lambda a, b: math.lcm(int(a), int(b)),
    "choose": lambda a, b: math.comb(int(a), int(b)),
    "sqrt": lambda a: math.sqrt(a),
    "inverse": lambda a: 1 / a,
    "negate": lambda a: -a,
    "floor": lambda a: math.floor(a),
    "factorial": lambda a: math.factorial(int(a)),
}


def test_every_mathqa_graph_gives_its_marked_answer():
    rows = json_lines(outside_data("mathqa/problems.jsonl"))
    agent = Agent([tool(each, name=name, effect="read") for name, each in ARITHMETIC.items()], store=":memory:")
    assert len(rows) == 740
    for row in rows:
        lines = []
        for call in row["calls"]:
            given = (
                f"{key}={value['ref'] if isinstance(value, dict) else value}" for key, value in call["args"].items()
            )
            lines.append(f"{call['id']} = {call['tool']}({', '.join(given)})")
        run = agent.run(plan="\n".join([*lines, f"answer({row['calls'][-1]['id']})"]))
        assert run.answer == pytest.approx(row["answer"], rel=1e-9, abs=1e-9), row["id"]
        assert len(run.steps) == len(row["calls"])


def test_every_bfcl_gold_call_reaches_its_tool_unchanged_or_is_refused_for_its_defect():
    rows = [row for row in json_lines(outside_data("bfcl/calls.jsonl")) if row["calls"]]
    assert len(rows) == 710
    for row in rows:
        received = []

        def recorder(name, received=received):
            return lambda **arguments: received.append({"name": name, "arguments": arguments})

        agent = Agent(
            [Tool.from_schema(**each, function=recorder(each["name"])) for each in row["tools"]], store=":memory:"
        )
        calls = [
            (call["name"], ", ".join(f"{key}={value!r}" for key, value in call["arguments"].items()))
            for call in row["calls"]
        ]
        run = agent.run(plan="".join(f"{name}({given})\n" for name, given in calls) + "answer(None)")
        if row["defects"]:
            assert (run.status, received) == ("failed", []), row["id"]
            assert any(code in run.error for code in ("[wrong-type]", "[bad-enum]", "[missing-argument]"))
        else:
            assert repr(received) == repr([{"name": c["name"], "arguments": c["arguments"]} for c in row["calls"]]), run
