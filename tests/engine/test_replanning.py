"""After a surprise the planner is asked again, and finished work is kept."""

import itertools
import json

import pytest
from pydantic import BaseModel

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel


class Office:
    def __init__(self):
        self.log = []
        self.mail_is_down = False
        self.prices = {"fig": 3, "pear": 4, "plum": 5}

    def search(self, query: str):
        return []

    def price(self, item: str) -> int:
        self.log.append(("price", item))
        return self.prices[item]

    def set_price(self, item: str, price: int):
        self.log.append(("set", item, price))
        self.prices[item] = price

    def invoice(self, customer: str, amount: float = 10.0) -> str:
        self.log.append(("invoice", customer))
        return f"I{len(self.log)}"

    def mail(self, to: str, text: str = ""):
        if "@" not in to:
            raise ValueError(f"no such address: {to}")
        self.log.append(("mail", to, text))

    def run(self, replies, **options):
        reads = [tool(self.search, effect="read"), tool(self.price, effect="read", resource="item:{item}")]
        tools = [*reads, tool(self.set_price, resource="item:{item}"), self.invoice, self.mail]
        self.model = ScriptedModel(replies)
        self.agent = Agent(tools, model=self.model, store=":memory:")
        run = self.agent.run("Do it", **options)
        assert run.status != "done" or self.agent.replay(run.id).status == "done"
        return run


@pytest.fixture
def office():
    return Office()


@pytest.mark.parametrize(
    "plan",
    [
        'hits = search("x")\nmail(hits[0])\nanswer(1)',
        'mail(search("x")[0])\nanswer(1)',
        'mail(to=search("x"))\nanswer(1)',
    ],
)
def test_an_empty_search_sends_no_mail_and_the_planner_sees_it(office, plan):
    run = office.run([plan, 'answer("Nothing found.")'])
    assert (run.answer, office.log) == ("Nothing found.", [])
    assert "[]" in office.model.prompts[1].partition("It failed")[2]


FAILING = 'number = invoice("ada")\nmail("ada", number)\nanswer(number)'


@pytest.mark.parametrize(
    "plan", [FAILING, 'replan("again")', 'assert price("fig") > 9\nanswer(1)', "x = 1 / 0\nanswer(x)"]
)
def test_the_same_plan_for_ever_stops_within_a_few_rounds(office, plan):
    run = office.run(itertools.repeat(plan))
    assert run.status == "failed"
    assert run.usage.model_calls <= 4
    assert "No progress" in run.error
    if plan is FAILING:
        assert "no such address" in run.error
        assert (run.steps[0].result, office.log) == ("I1", [("invoice", "ada")])


def test_a_failed_assert_shows_its_reason_and_the_values(office):
    run = office.run(['p = price("fig")\nassert p > 9, "figs are dear"\nmail("a@b")\nanswer(1)', "answer(p)"])
    assert (run.answer, office.log) == (3, [("price", "fig")])
    assert "figs are dear" in office.model.prompts[1]
    assert "p = 3" in office.model.prompts[1]


LOOP = """\
total = 0
for item in ["fig", "kiwi", "plum"]:
    p = price(item)
    total += p
mail("a@b", str(total))
answer(total)
"""


@pytest.mark.parametrize(("patch", "total"), [('p = price("pear")\ncarry_on()', 12), ("continue", 8), ("break", 3)])
def test_a_patch_replaces_one_statement_in_one_pass(office, patch, total):
    run = office.run([LOOP, patch])
    assert run.answer == total
    assert len(set(office.log)) == len(office.log)
    assert office.log[-1] == ("mail", "a@b", str(total))


def test_a_patch_that_binds_nothing_does_not_pass_on_the_last_items_value(office):
    plan = 'for item in ["fig", "kiwi"]:\n    p = price(item)\n    mail("a@b", str(p))\nanswer(0)'
    run = office.run([plan, "carry_on()", "answer(1)"])
    assert (run.answer, office.log.count(("mail", "a@b", "3"))) == (1, 1)
    assert "'p' is not defined" in office.model.prompts[2]


def test_a_tools_error_is_caught_by_its_own_class():
    parse = tool(lambda: json.loads("{"), name="parse", effect="read")
    plan = "try:\n    parse()\nexcept json.JSONDecodeError as error:\n    answer(type(error).__name__)\nanswer(0)"
    assert Agent([parse], store=":memory:").run(plan=plan).answer == "JSONDecodeError"


def test_a_patch_that_changes_the_world_does_not_leave_stale_reads(office):
    run = office.run([LOOP, 'set_price("plum", 50)\np = 0\ncarry_on()'])
    assert run.answer == 53


def test_a_patch_can_itself_be_patched_and_then_followed(office):
    plan = LOOP.replace("answer(total)", 'replan("look", total)')
    run = office.run([plan, 'q = price("lime")\np = q * 2\ncarry_on()', "q = 10\ncarry_on()", "answer([total, q])"])
    assert run.answer == [28, 10]


def test_a_continuation_keeps_names_aliases_and_functions(office):
    first = "xs = [1]\nys = xs\ncost = lambda item: price(item) + len(xs)\n"
    first += 'rest = (price(i) for i in ["pear"])\nreplan("go on")'
    run = office.run([first, 'ys.append(price("fig"))\nanswer([xs, cost("plum"), list(rest)])'])
    assert run.answer == [[1, 3], 7, [4]]


def test_an_error_that_the_plan_catches_is_no_failure(office):
    run = office.run(['try:\n    p = price("kiwi")\nexcept LookupError as error:\n    p = str(error)\nanswer(p)'])
    assert (run.answer, run.usage.model_calls) == ("'kiwi'", 1)


class Quote(BaseModel):
    item: str
    price: int


def test_the_answer_is_validated_and_asked_for_again(office):
    run = office.run(
        ['p = price("fig")\nanswer({"item": "fig"})', 'answer({"item": "fig", "price": p})'], returns=Quote
    )
    assert run.answer == Quote(item="fig", price=3)
    assert '"price": int' in office.model.prompts[0].partition("# Goal")[2]
    assert "wrong type" in office.model.prompts[1]


def test_with_a_written_plan_and_no_model_a_failure_ends_the_run(office, monkeypatch):
    monkeypatch.delenv("SUREFOOT_MODEL", raising=False)
    run = Agent([office.invoice, office.mail], store=":memory:").run(plan=FAILING)
    assert (run.status, run.usage.model_calls) == ("failed", 0)
    assert run.error == "line 2: mail failed: ValueError: no such address: ada"
