import asyncio
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psutil
import pytest

from surefoot import Agent, Image, Limits, tool
from surefoot.testing import ScriptedModel


def computed(code, given=None, **limits):
    @tool(effect="read")
    def fetch():
        return given

    agent = Agent([fetch], model=ScriptedModel([]), store=":memory:", limits=Limits(**limits))
    return agent.run(plan=f"answer(compute({code!r}, given=fetch()))").steps[-1]


def test_functions_and_while_work_on_the_values_given():
    code = """
        def steps(n):
            count = 0
            while n != 1:
                n, count = (3 * n + 1 if n % 2 else n // 2), count + 1
            return count
        {n: steps(n) for n in given}  # Collatz
    """
    assert computed(code, [6, 27]).result == {6: 8, 27: 111}


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        10**40,
        "é€😀",
        b"\0",
        date(2025, 4, 15),
        datetime(2025, 4, 15, 9, tzinfo=UTC),
        timedelta(1),
        Decimal("1.10"),
        {(1, 2): {3}},
        [{"a": (1, [2.5])}],
    ],
)
def test_a_plain_value_comes_back_as_it_went_in(value):
    step = computed("given", value)
    assert (step.error, step.result, type(step.result)) == (None, value, type(value))


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("range(3)", [0, 1, 2]),
        ("{'a': {1: 2}.items()}", {"a": [(1, 2)]}),
        ("zip('ab', map(abs, [-1, -2]))", [("a", 1), ("b", 2)]),
        ("from collections import Counter\nCounter('aab')", {"a": 2, "b": 1}),
        ("x = 'é'; x, 2", ("é", 2)),
        ("x = 1\r\n(x +\r\n 1)\r\n\r\n", 2),
        ("import collections as c\nd = c.defaultdict(list)\nd[1].append(c.deque([2]))\nd", {1: [[2]]}),
        ("(y := 2)", 2),
        ("iter = dict = tuple = type = 5\n[iter, (dict,)]", [5, (5,)]),
        ("import time\ntime.sleep(600)\n'awake'", "awake"),
    ],
)
def test_the_result_is_the_last_expression_as_data(code, result):
    step = computed(code)
    assert (step.error, step.result) == (None, result)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "must end with an expression"),
        ("", "must end with an expression"),
        ("print(given)", "without print()"),
        ("x = 1\nx = (", "line 2"),
        ("x = 0\n1 / x", "division by zero (line 2 of the code)"),
        ("fetch()", "no tools"),
        ("def f(): pass\nf", "plain data"),
        ("class A: pass\nA()", "plain data"),
        ("a = []\na.append(a)\na", "recursion"),
        ("raise KeyboardInterrupt\n1", "KeyboardInterrupt"),
        ("raise SystemExit\n1", "SystemExit"),
        ("raise StopIteration\n1", "line 1"),
        ("import json\njson.loads('{')", "line 2 of the code"),
        ("import socket\n1", "No module named 'socket'"),
    ],
)
def test_a_fault_fails_the_step_with_one_line(code, message):
    step = computed(code)
    assert step.status == "failed"
    assert message in step.error and "\n" not in step.error


def test_the_limits_can_be_lifted():
    assert computed("1", compute_seconds=float("inf"), compute_memory_mb=float("inf")).result == 1


def test_an_image_is_refused():
    assert "no images" in computed("given", Image(b"x")).error


def test_files_the_environment_and_stdout_are_out_of_reach(tmp_path, monkeypatch, capfd):
    (file := tmp_path / "private.txt").write_text("private")
    monkeypatch.setenv("PRIVATE", "private")
    for code in [f"open({str(file)!r}).read()", f"open({str(file)!r}, 'w')", "import os\nos.getenv('PRIVATE')"]:
        assert computed(code).status == "failed"
    assert computed("print('noise')\n1").result == 1
    assert (file.read_text(), *capfd.readouterr()) == ("private", "", "")


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("while True: pass\n1", {"compute_seconds": 0.05}),
        ("try:\n    while True: pass\nexcept BaseException: pass\n1", {"compute_seconds": 0.05}),
        ("rows = []\nwhile True: rows.append('a' * 100_000)\n1", {"compute_memory_mb": 20}),
        ("'a' * 10**10", {"compute_memory_mb": 256}),
        ("a = [1]\nfor _ in range(60): a = [a, a]\na", {"compute_memory_mb": 10}),
        ("['a' * 10**6] * 10**5", {"value_mb": 100}),
    ],
)
def test_a_runaway_is_stopped_with_the_limit_named(code, limit):
    ((name, amount),) = limit.items()
    assert f"past the limit {name}={amount}" in computed(code, **limit).error


def test_a_plan_can_catch_an_error_by_its_class_and_its_own_values_are_untouched():
    plan = """
rows = [1]
try:
    compute("rows.clear()\\nrows[0]", rows=rows)
except LookupError:
    answer(rows)
answer("not caught")
"""
    assert Agent(store=":memory:").run(plan=plan).answer == [1]


def test_the_loop_stays_free_and_a_cancel_ends_the_process():
    agent = Agent(store=":memory:", limits=Limits(compute_seconds=60))

    def sandboxes():
        return [child for child in psutil.Process().children() if child.name() == "monty"]

    async def cancel_it():
        running = asyncio.create_task(agent.arun(plan='answer(compute("while True: pass\\n1"))'))
        async with asyncio.timeout(30):
            while not (started := sandboxes()):
                await asyncio.sleep(0.01)
            await agent.acancel(agent.runs()[0].id)
            while any(each.is_running() for each in started):
                await asyncio.sleep(0.01)
            return await running

    assert asyncio.run(cancel_it()).status == "cancelled"


def test_a_wide_fan_out_gives_each_step_its_own_sandbox():
    plan = 'answer([compute("seen = [n]\\nseen", n=n) for n in range(20)])'
    assert Agent(store=":memory:").run(plan=plan).answer == [[n] for n in range(20)]
