"""Patches, reruns and repeats in and at a plan's functions, and a `while` that outlives its process."""

import asyncio
from collections import Counter

import pytest
from engine.helpers import die, killed, needs_fork, resume_latest
from engine.test_repeats import END, Till

from surefoot import tool

SELL = 'def sell(x):\n    add(f"{x}<")\n    add(x)\n    add(f"{x}>")\n'
ALL = 'for x in ["fig", "jam", "nut"]:\n    sell(x)'
UNTIL_JAM = "fig< fig fig> jam<"
EACH_ONCE = f"{UNTIL_JAM} jam jam> nut< nut nut>"
RECURSIVE = 'def sell(n):\n    if n:\n        sell(n - 1)\n    add(["fig", "jam", "nut"][n])\nsell(2)'


def outcome(*plans, busy=("jam",)):
    """The run's status, the changes that were made, and whether the planner was asked about a repeat."""
    till = Till()
    till.busy = set(busy)
    run = till.run(*(plan if plan.endswith("carry_on()") else plan + END for plan in plans))
    return run.status, " ".join(till.made), till.was_asked


@pytest.mark.parametrize(
    ("first", "patch", "made"),
    [
        (SELL + ALL, "add(x)", EACH_ONCE),
        (SELL + ALL, 'add("plum")', f"{UNTIL_JAM} plum jam> nut< nut nut>"),
        (SELL + ALL, "return None", f"{UNTIL_JAM} nut< nut nut>"),
        (SELL + ALL, 'sell("plum")', f"{UNTIL_JAM} plum< plum plum> jam> nut< nut nut>"),
        (RECURSIVE, 'add("plum")', "fig plum nut"),
        ('def price(x):\n    return {"a": 2}[x]\nfor x in "ab":\n    add(x, price(x))', "add(x, 3)", "a 2 b 3"),
        ('try:\n    add("fig")\nfinally:\n    add("jam")', 'add("jam")', "fig jam"),
    ],
)
def test_a_patch_stands_for_its_statement_in_one_call_only(first, patch, made):
    assert outcome(first, f"{patch}\ncarry_on()") == ("done", made, False)


@pytest.mark.parametrize(
    ("plans", "busy"),
    [
        ([SELL + ALL] * 2, ["jam"]),
        ([SELL + ALL, "add(x)\ncarry_on()", "add(x)\ncarry_on()"], ["jam", "nut"]),
        ([SELL + ALL, SELL + ALL, "add(x)\ncarry_on()"], ["jam", "nut"]),
        ([SELL + 'replan("look")', ALL, ALL], ["jam"]),
        ([SELL + 'replan("look")', ALL, "sell(x)\ncarry_on()"], ["jam"]),
    ],
)
def test_reruns_and_patches_make_each_change_of_a_function_once(plans, busy):
    assert outcome(*plans, busy=busy) == ("done", EACH_ONCE, False)


@pytest.mark.parametrize(
    ("plan", "made"),
    [
        (RECURSIVE, "fig jam nut"),
        ('def sell(x):\n    add(x)\nsell("fig")\nsell("jam")\nsell("fig")', "fig jam fig"),
        ('q = ["fig", "jam", "fig"]\nwhile q:\n    add(q.pop(0))', "fig jam fig"),
        ('def pay():\n    add("fig", len(str(uuid.uuid4())))\npay()\nadd("jam")', "fig 36 jam"),
    ],
)
def test_a_rerun_tells_equal_calls_apart_by_how_they_are_reached(plan, made):
    assert outcome(plan, plan) == ("done", made, False)


@pytest.mark.parametrize(
    ("first", "second", "made"),
    [
        (SELL + ALL, 'sell("jam")\nsell("nut")', UNTIL_JAM),
        (SELL + ALL, "sell(x)\ncarry_on()", UNTIL_JAM),
        (SELL + ALL, SELL.replace("<", "(") + ALL, UNTIL_JAM),
        (SELL + 'sell("fig")\nreplan("look")', 'sell("fig")', "fig< fig fig>"),
        ('def sell(x):\n    add(x)\nsell("fig")\nsell("jam")\nsell("fig")', 'sell("fig")\nsell("jam")', "fig"),
        ('def hail():\n    mail("ana", think("Greet"))\nhail()\nadd("jam")', 'add("nut")\nhail()', "ana v0"),
        ('q = ["fig", "jam", "fig"]\nwhile q:\n    add(q.pop(0))', "while q:\n    add(q.pop(0))", "fig"),
    ],
)
def test_any_other_possible_repeat_through_a_function_goes_back_to_its_author(first, second, made):
    assert outcome(first, second) == ("failed", made, True)


@pytest.mark.parametrize(
    "clause",
    [
        'finally:\n    add("free")',
        'except Exception:\n    add("free")\n    raise',
        'except Exception as error:\n    add("free")\n    raise ValueError("no") from error',
    ],
)
@pytest.mark.parametrize("in_function", [False, True])
def test_a_change_that_was_taken_back_is_not_counted_as_made(clause, in_function):
    plan = f'add("hold")\ntry:\n    add("jam")\n{clause}'
    if in_function:
        plan = "def book():\n    " + plan.replace("\n", "\n    ") + "\nbook()"
    assert outcome(plan, plan) == ("failed", "hold free", True)
    assert outcome(plan, 'add("jam")\ncarry_on()') == ("failed", "hold free", False)


PAGING = """
items, cursor = [], 0
while cursor is not None:
    found = page(cursor)
    items += found["items"]
    cursor = found["next"]
answer(items)
"""


@needs_fork
def test_paging_that_is_killed_goes_on_from_the_page_that_it_was_at(desk):
    def agent(fatal=None):
        async def page(cursor: int) -> dict:
            if cursor == fatal:
                die()
            desk.mark(cursor)
            await asyncio.sleep(0.006)  # Faster reads may share a commit, and then be made again.
            return {"items": [cursor], "next": cursor + 1 if cursor < 199 else None}

        return desk.agent(tool(page, effect="read"))

    killed(lambda: agent(fatal=100).run(plan=PAGING))
    assert resume_latest(agent()).answer == list(range(200))
    assert Counter(desk.marks) == Counter(map(str, range(200)))


@pytest.mark.parametrize("patch", ["add(x)", "return add(x)"])
def test_a_rerun_does_not_repeat_what_a_patch_made_in_a_function(patch):
    plan = 'def sell(x):\n    return add(x)\nsell("jam")\nadd("nut")'
    assert outcome(plan, f"{patch}\ncarry_on()", plan, busy=["jam", "nut"])[1].split().count("jam") == 1


@pytest.mark.parametrize(
    ("start", "loop"),
    [
        ('q = ["fig", "jam", "fig"]\ndef take():\n    return q.pop(0)', "while q:\n    add(take())"),
        ('q = ["fig", "jam", "fig"]\ndef take(z):\n    return z.pop(0)', "while q:\n    add(take(q))"),
        ('q = iter(["fig", "jam", "fig"])', "for x in q:\n    add(x)"),
    ],
)
def test_the_rest_of_a_queue_is_no_rerun(start, loop):
    assert outcome(f"{start}\n{loop}", loop) != ("done", "fig", False)


def test_an_error_that_is_raised_after_its_handler_is_still_cleaned_up():
    plan = 'add("hold")\nerr = None\ntry:\n    add("jam")\nexcept Exception as e:\n    add("free")\n    err = e\n'
    plan += "if err:\n    raise err"
    assert outcome(plan, plan) == ("failed", "hold free", True)


PAY = "def pay(to, n):\n    add(to, n)\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PAY + 'pay("a", 40)\npay("jam", 9)', 'pay("a", 35)\npay("jam", 9)'),
        ('add("a", 40)\nadd("jam", 9)', PAY + 'pay("a", 35)\npay("jam", 9)'),
    ],
)
def test_an_edited_amount_is_questioned_as_it_is_inline(first, second):
    assert outcome(first, second) == ("failed", "a 40", True)


def test_a_change_in_a_function_is_meant_again_where_its_tool_is_called():
    first = 'def sell():\n    add("fig")\nsell()\nreplan("look")'
    assert outcome(first, 'def sell():\n    again(add("fig"))\nsell()')[:2] == ("done", "fig fig")
