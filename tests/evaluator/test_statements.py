"""Statements whose meaning depends on what is going on around them."""

import random

import pytest
from plan_generator import World, under_cpython
from stepper import Stepper

from surefoot import Agent, tool
from surefoot.evaluator.calls import Ended


def test_a_long_loop_with_a_try():
    text = "for i in range(1000):\n    try:\n        get(i)\n    except ValueError:\n        pass\nanswer(0)"
    assert Stepper(text, World().tools()).run() == Ended("answer", [0])


@pytest.mark.parametrize(
    "text",
    [
        "def f():\n    raise\ntry:\n    try:\n        risky(3)\n    except ValueError:\n        f()\n"
        "except Exception as e:\n    answer(type(e).__name__)\nanswer(0)",
        "try:\n    try:\n        risky(3)\n    finally:\n        raise\n"
        "except Exception as e:\n    answer(type(e).__name__)",
    ],
)
def test_a_bare_raise_means_the_error_at_hand(text):
    assert Stepper(text, World().tools()).run() == Ended("answer", [under_cpython(text)[1]])


def test_an_import_may_follow_the_function_that_uses_it():
    plan = "def f():\n    return choice([1])\nfrom random import choice\nanswer(f())"
    assert Agent(store=":memory:").run(plan=plan).answer == 1


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_sort_is_stable_as_in_python(reverse):
    make = "random.seed(1)\nrows = [(random.randrange(9), str(random.randrange(9)), i) for i in range(60_000)]\n"
    order = f"[row[2] for row in sorted(rows, key=lambda row: (row[0], row[1]), reverse={reverse})]"
    names = {"random": random}
    exec(f"{make}found = {order}", names)
    assert Agent(store=":memory:").run(plan=f"{make}answer({order})").answer == names["found"]


def test_a_function_has_its_name():
    assert Agent(store=":memory:").run(plan="def f():\n    pass\nanswer(f.__name__)").answer == "f"


@pytest.mark.parametrize("start", ["def each(send):\n    return send(1)", "send = lambda x: x\nsend(1)"])
def test_a_function_that_hides_a_tool_is_refused_and_does_not_call_it(start):
    [problem] = Agent([tool(lambda x: x, name="send")], store=":memory:").check(f"{start}\nanswer(0)")
    assert "another name" in problem.message
