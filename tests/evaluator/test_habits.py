"""Model-written snippets in the Python that models write by habit, each with CPython's answer."""

import json
from pathlib import Path

import pytest

from surefoot import Agent

HABITS = [json.loads(line) for line in Path(__file__).with_name("habits.jsonl").read_text("utf-8").splitlines()]
REFUSED = {"def-generator": "Return a list", "await-gather": "Drop `async` and `await`"}  # With the way to write it.


@pytest.mark.parametrize("habit", HABITS, ids=lambda habit: habit["id"])
def test_a_habit_gives_cpythons_answer_or_is_refused_before_it_runs(habit):
    agent = Agent(store=":memory:")
    if habit["id"] in REFUSED:
        assert REFUSED[habit["id"]] in str(agent.check(habit["plan"])[0])
    else:
        assert json.loads(json.dumps(agent.run(plan=habit["plan"]).answer)) == habit["answer"]
