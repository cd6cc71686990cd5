"""The plan cache, and `strategy="auto"`."""

import asyncio

import pytest

from surefoot import Agent, Approve, Critic, Deny, Edit, Memory, tool
from surefoot.testing import ScriptedModel
from surefoot.world import World, action

PRICE = ("What's the price of COF-1?", 'answer(get_product("COF-1")["price"])')
REFUND = ("Refund order O1001.", 'answer(refund_order("O1001")["id"])')


@tool(effect="read")
def look(what: str, detail: object = None) -> list:
    """Look something up."""
    return [] if what == "vegetable" else [what, detail]


@tool
def act(what: str, detail: object = None) -> list:
    return [what, detail]


@tool(effect="read")
def rank(size: str) -> str:
    """The size is small, medium or large."""
    return size


def after(goal, plan):
    """A function from a goal to the answer that it gets from the cache, or None."""
    agent = Agent([look, act, rank], model=ScriptedModel([plan]), store=":memory:", memory=True)
    assert agent.run(goal).status == "done"

    def reused(goal):
        run = agent.run(goal)
        began_with_it = any(getattr(event, "author", "") == "cache" for event in agent.events(run.id))
        return (run.answer or "failed") if began_with_it else None

    return reused


@pytest.mark.parametrize(
    "goal, plan, hits, misses",
    [
        (
            "How many figs are there?",
            'answer(look("fig"))',
            {"Hello, could you tell me how many pears are there? Thanks.": ["pear", None]},
            ["How many figs are not there?", "How many others are there?", "How many ripe figs are there?"],
        ),
        (
            "Weather in Paris",
            'answer(look("Paris"))',
            {"weather in New York": ["New York", None]},
            ["Weather in Paris and Rome", "Weather in Paris tomorrow", "Weather in general", "Weather in Paris, Rome"],
        ),
        (
            "Weather in Paris",
            'answer(look("Paris", "FR"))',
            {"Weather in Paris.": ["Paris", "FR"]},
            ["Weather in Rome"],
        ),
        ("Rows 3 to 5", 'answer(look("rows", list(range(3, 6))))', {}, ["Rows 4 to 5", "Rows 3 to 6"]),
        (
            "refund order A17",
            'answer(act("refund", "A17"))',
            {"Hi, please refund order A17.": ["refund", "A17"], "Refund order A17": ["refund", "A17"]},
            ["refund order A230", "cancel order A17", "refund order A17?", "no, refund order A17", "refund A17"],
        ),
        (
            "Tell Ana: yes, please",
            'answer(act("Ana", "Yes!"))',
            {},
            ["Tell Ana: yes", "Tell Ana: yes, thanks", "Tell ANA: yes, please", "Tell Bo: yes, please"],
        ),
        ("Remove the log", 'answer(act("log"))', {}, ["Remove a log", "Remove the logs"]),
        ("Text Ana three", 'answer(act("Ana", ["at three", 3]))', {"Text Ana three": ["Ana", ["at three", 3]]}, []),
        ("Pay 4000", "answer(f\"4000 is too much for {look('limit')}\")", {}, ["Pay 40"]),
        (
            "find order A17",
            'answer(look("order", "A17"))',
            {"Would you find order A230?": ["order", "A230"]},
            ["find order B17", "no, find order A17"],
        ),
        (
            "Items above 20",
            'answer(look("above", 20))',
            {"items above 7.5": ["above", 7.5]},
            ["Items below 20", "Items above -20", "Items above 20 kg", "Items not above 20", "Items above 20%"],
        ),
        ("Rank the small ones", 'answer(rank("small"))', {"rank the Large ones": "large"}, ["Rank the cheap ones"]),
        (
            "Route 5 from A1 to A2",
            'answer(look("A1", ["A2", 5]))',
            {"Route two from A2 to A1": ["A2", ["A1", 2]]},
            ["Route 5 to A1 from A2"],
        ),
        ("Add 20 and 20", 'answer(look("sum", [20, 20]))', {}, ["Add 20 and 30"]),
        (
            "Show me the refund",
            'answer(look("r"))',
            {"What is the refund?": ["r", None]},
            ["Give me a refund", "Refund"],
        ),
        ("List the bike", 'answer(act("b"))', {"Please list the bike": ["b", None]}, ["Show the bike"]),
        ("Sales last month", 'answer(look("2025-03"))', {}, ["Sales last month"]),
        ("What is 2 + 2?", "answer(4)", {}, ["What is 2 + 2?"]),
        ("Search for please", 'answer(look("please"))', {}, ["Search for"]),
        ('Find "a b"', 'answer(look("a b"))', {'Find "x\'); act(1) #"': ["x'); act(1) #", None]}, ['Find "a" "b"']),
    ],
)
def test_only_other_values_and_manners_reuse_a_plan(goal, plan, hits, misses):
    reused = after(goal, plan)
    assert {each: reused(each) for each in [*misses, *hits]} == dict.fromkeys(misses) | hits


def test_a_word_that_finds_nothing_goes_to_the_planner(desk):
    options = {"tools": [look], "memory": True}
    desk.run("Stock of fig", 'answer(look("fig"))', **options)
    run = desk.run("Stock of vegetable", 'answer(look("leek"))', **options)
    assert (run.answer, desk.authors(run)) == (["leek", None], ["cache", "plan"])
    assert "took 'vegetable' for a value" in desk.model.prompts[-1]
    assert desk.run("Stock of pear", **options).answer == ["pear", None]


def test_a_name_that_the_plan_looks_for_must_be_of_the_same_field(desk):
    plan = 'answer([c["id"] for c in list_customers() if c["name"] == "Quillfern Hotel"])'
    desk.run("Id of Quillfern Hotel", plan, memory=True)
    assert desk.run("Id of o'harran's pantry", memory=True).answer == ["C3"]
    assert desk.authors(desk.run("Id of Mistwick Tea", 'answer("S2")', memory=True)) == ["plan"]


def test_a_second_goal_shows_that_a_value_stands_alone(desk):
    for city in ("Paris", "Rome"):
        run = desk.run(f"Weather in {city}", f'answer(look("{city}", "metric"))', tools=[look], memory=True)
        assert desk.authors(run) == ["plan"]
    assert desk.run("Weather in Oslo", tools=[look], memory=True).answer == ["Oslo", "metric"]
    for city, country in [("Paris", "FR"), ("Lyon", "FR"), ("Rome", "IT")]:
        run = desk.run(f"Time in {city}", f'answer(look("{city}", "{country}"))', tools=[look], memory=True)
        assert run.answer == [city, country]


def test_a_near_miss_has_the_old_plan_as_an_example(desk):
    desk.run(*REFUND, memory=True)
    run = desk.run("Do not refund order O1001.", 'answer("ok")', memory=True)
    assert desk.authors(run) == ["plan"] and REFUND[1] in desk.model.prompts[-1]


def test_it_is_opt_in_for_each_user_and_can_be_deleted(desk):
    first = desk.run(*PRICE, memory="ann")
    for options in (
        {},
        {"memory": "bob"},
        {"memory": Memory("ann", cache=False)},
        {"memory": "ann", "instructions": "EUR"},
    ):
        assert desk.authors(desk.run(*PRICE, **options)) == ["plan"]
    run = desk.run("What is the price for TEA-1?", memory="ann")
    assert (run.answer, run.usage.model_calls) == (12, 0) and first.id in desk.why(run) and "TEA-1" not in run.plan
    memory = desk.agent(memory="ann").memory
    for item in memory.items("plan"):
        memory.forget(item.id)
    assert desk.authors(desk.run(*PRICE, memory="ann")) == ["plan"]


def test_a_changed_tool_or_type_of_answer_is_planned_anew(desk):
    desk.run(*PRICE, memory=True)
    in_cents = tool(desk.shop.get_product, effect="read", description="Prices are in cents.")
    assert desk.authors(desk.run(*PRICE, tools=[in_cents], memory=True)) == ["plan"]
    desk.replies[:] = ['answer("24")']
    assert desk.agent(memory=True).run(PRICE[0], returns=str).answer == "24"


def test_approvals_still_apply_and_what_a_person_changed_is_not_kept(desk):
    desk.run(*REFUND, memory=True)
    agent = desk.agent(memory=True, approve="writes")
    desk.shop.reset()
    run = agent.run(REFUND[0])
    assert (desk.authors(run), run.status, desk.shop.LOG) == (["cache"], "waiting", [])
    agent.decide(run.id, run.pending[0].id, Approve())
    assert agent.resume(run.id).answer == "O1001"
    agent.memory.forget_all()
    for decision in (Deny(), Edit('answer(get_order("O1003")["id"])'), Approve(arguments={1: {"order_id": "O1002"}})):
        desk.replies[:] = ['answer(refund_order("O1003")["id"])', 'answer("no")']
        run = agent.run("Refund O1003")
        agent.decide(run.id, run.pending[0].id, decision)
        assert agent.resume(run.id).status == "done" and agent.memory.items("plan") == []


@pytest.mark.parametrize("guard", ["", 'if get_order("O1001")["status"] == "refunded":\n    give_up("refunded")\n'])
def test_a_reused_plan_that_fails_goes_to_the_planner(desk, guard):
    desk.run(REFUND[0], guard + REFUND[1], memory=True)
    run = desk.run(REFUND[0], 'answer("It has been refunded")', memory=True)
    assert (run.answer, desk.authors(run)) == ("It has been refunded", ["cache", "plan"])


class TestChanges:
    @pytest.fixture(autouse=True)
    def tools(self, desk):
        self.desk, self.paid, self.listing = desk, [], "a.log"

        @tool
        def pay(to: str, amount: float) -> None:
            self.paid.append((to, amount))

        self.pay, self.briefed = pay, tool(look, briefing=lambda goal: self.listing)

    def first(self, goal, *plans, **options):
        options = {"tools": [self.pay, look], "memory": "ana"} | options
        assert self.desk.run(goal, *plans, **options).status == "done"

    def author(self, goal, **options):
        """Of the first plan for this goal."""
        options = {"tools": [self.pay, look], "memory": "ana"} | options
        return self.desk.authors(self.desk.run(goal, 'answer("no")', **options))[0]

    def test_each_request_has_its_own_entry_and_no_other_value_is_put_in(self):
        for amount in (40, 50, 60):
            self.first(f"Pay Ana {amount}", f'answer(pay("Ana", {amount}))')
        assert [self.author(f"Pay Ana {amount}") for amount in (40, 40000, 60)] == ["cache", "plan", "cache"]
        assert self.author("Pay Ana 40", instructions="Pay nobody.") == "plan"
        assert self.author("Pay Ana 40", memory="bob") == "plan"
        assert self.author("Pay Ana 40", critic=Critic(lambda review: None)) == "plan"
        assert [amount for _, amount in self.paid] == [40, 50, 60, 40, 60]

    @pytest.mark.parametrize(
        "plans",
        [
            ['answer(delegate("Pay Ana 40"))', "Paid."],
            ['answer(subplan("Pay Ana 40"))', 'answer(pay("Ana", 40))'],
            ['answer(send("Ana", 40))'],
            ['answer([pay(name, 40) for name in look("Ana")[:0]])'],
            ['answer(memory.remember("Ana", "is owed", 40))'],
        ],
    )
    def test_whatever_may_make_a_change_counts(self, plans):
        agent = self.desk.agent([self.pay])
        agent.skills.save(agent.run("Send Bo 5", plan='answer(pay("Bo", 5))'), "send")
        self.first("Pay Ana 40", *plans)
        assert self.author("Pay Ana 40000") == "plan"

    def test_auto_runs_a_skill_with_changes_only_for_the_request_that_it_was_saved_from(self):
        run = self.desk.run("Pay Ana 40", 'answer(pay("Ana", 40))', tools=[self.pay])
        self.desk.skills.save(run, "send")
        auto = {"strategy": "auto", "memory": None}
        assert self.author("Pay Ana 40", **auto) == "skill"
        for goal, other in [("Pay Ana 400", {}), ("Pay Ana 40", {"instructions": "No."}), (run.goal, {"memory": "bo"})]:
            assert self.author(goal, **auto | other) != "skill"
        assert self.paid == [("Ana", 40)] * 2

    @pytest.mark.parametrize("last", ['pay("Dear Ana, sorry about the lamp", len(m))', 'f"{len(m)}, which is few"'])
    def test_a_plan_written_after_a_result_is_only_an_example(self, last):
        self.first("Deal with the mail", 'm = look("mail")\nreplan("read it", m)', f"answer({last})")
        assert self.author("Deal with the mail") == "plan" and "len(m)" in self.desk.model.prompts[-1]

    def test_a_plan_with_an_id_from_a_lesson_is_not_kept(self):
        self.desk.run("Pay the open bill", 'give_up("B17 is not due yet")', memory="ana")
        self.first("Pay the open bill", 'answer(pay("B17", 40))')
        assert self.author("Pay the open bill") == "plan"

    def test_a_plan_may_hold_what_a_briefing_said_only_while_it_says_the_same(self):
        tools = [self.pay, self.briefed]
        self.first("Read the oldest", 'answer(look("a.log"))', tools=tools)
        self.first("Read b.log", 'answer(look("b.log"))', tools=tools)
        self.first("Pay for the oldest", 'answer(pay("a.log", 1))', tools=tools)
        goals = ("Read the oldest", "Read c.log", "Pay for the oldest")
        assert [self.author(goal, tools=tools) for goal in goals] == ["cache", "cache", "plan"]
        self.listing = "b.log"
        assert [self.author(goal, tools=tools) for goal in goals] == ["plan", "cache", "plan"]

    def test_a_briefing_is_compared_off_the_event_loop(self):
        loops = []
        tools = [tool(look, briefing=lambda goal: loops.append(asyncio._get_running_loop()) or "a.log")]
        self.first("Read the oldest", 'answer(look("a.log"))', tools=tools)
        loops.clear()
        assert (self.author("Read the oldest", tools=tools), loops) == ("cache", [None])

    def test_a_plan_may_hold_a_remembered_fact_only_while_that_is_remembered(self):
        memory = self.desk.agent(memory="ana").memory
        [fact] = memory.add_facts([("landlord", "is", "Bo")])
        self.first("Pay the landlord 40", 'answer(pay("Bo", 40))')
        assert self.author("Pay the landlord 40") == "cache"
        memory.forget(fact)
        assert self.author("Pay the landlord 40") == "plan"

    def test_a_value_that_the_instructions_name_is_for_the_planner(self):
        rules = {"instructions": "Never look up Bo."}
        self.first("Salary of Ana", 'answer(look("Ana"))', **rules)
        assert [self.author(f"Salary of {name}", **rules) for name in ("Cy", "Bo")] == ["cache", "plan"]


def test_an_undone_run_is_forgotten(desk):
    agent = desk.agent([tool(act, undo=lambda arguments, result: None)], memory=True)
    desk.replies[:] = ['answer(act("A1"))']
    run = agent.run("Do A1")
    assert agent.memory.items("plan")
    agent.undo(run.id)
    assert agent.memory.items("plan") == []


def test_auto_picks_a_skill_and_says_why(desk):
    skill = desk.save(*PRICE)
    run = desk.run("Tell me the price of TEA-2", strategy="auto")
    assert run.answer == 16.5 and f"skill {skill.name}" in desk.why(run) and "sku='TEA-2'" in desk.why(run)
    run = desk.run("Tell me the weight of TEA-2", "answer(1)", strategy="auto")
    assert desk.authors(run) == ["plan"]


def test_auto_leaves_a_skill_that_keeps_failing(desk):
    desk.save(*PRICE)
    runs = [desk.run("What's the price of XXX-1?", "answer(0)", strategy="auto") for _ in range(3)]
    assert list(map(desk.authors, runs)) == [["skill", "plan"], ["skill", "plan"], ["plan"]]


def test_auto_picks_the_solver_for_facts(desk):
    @action(effects="lit(lamp)")
    def light(lamp: str):
        """Switch it on."""

    world = World([light], objects={"lamp": ["porch"]})
    run = desk.run("lit(porch)", tools=[], world=world, strategy="auto")
    assert (run.answer, run.usage.model_calls) == (["(light porch)"], 0) and "solver" in desk.why(run)
    assert desk.authors(desk.run("Light (please) it", "answer(1)", tools=[], world=world, strategy="auto")) == ["plan"]


def test_auto_goes_by_the_outcomes_and_costs_of_similar_goals(desk):
    goal = "Sort out the trouble with order O100{}".format
    assert "no similar goal" in desk.why(desk.run(goal(1), 'give_up("hard")', strategy="auto"))
    run = desk.run(goal(2), 'o = get_order("O1002")\nanswer(1)', "answer(o)", strategy="auto")
    assert "stepwise, which is yet to be tried: plan met 0 of 1" in desk.why(run)
    assert "stepwise met 1 of 1 similar goal, at 2 model calls" in desk.why(
        desk.run(goal(3), "answer(1)", strategy="auto")
    )
    desk.run(goal(4), "Sorted.", strategy="react")
    assert desk.authors(desk.run(goal(5), "Sorted.", strategy="auto")) == ["react"]
    assert "no similar goal" in desk.why(desk.run("Count the lids", "answer(1)", strategy="auto"))
    assert "no similar goal" in desk.why(desk.run(goal(6), "answer(1)", strategy="auto", memory="bob"))
    assert desk.agent(strategy="auto").run(plan="answer(1)").answer == 1


def test_auto_finds_similar_goals_in_memory_however_many_runs_came_since(desk, monkeypatch):
    monkeypatch.setattr("surefoot.skills.choosing._RECENT", 2)
    goal = "Sort out the trouble with order O100{}".format
    failed = desk.run(goal(1), 'give_up("hard")', memory="ana")
    for _ in range(3):
        desk.run("Count the lids", "answer(1)", memory="bob")
    later = desk.run(goal(2), "answer(1)", strategy="auto", memory="ana")
    assert "plan met 0 of 1" in desk.why(later)
    for run in (failed, later):
        desk.agent(memory="ana").memory.forget(run.id)
    assert "no similar goal" in desk.why(desk.run(goal(3), "answer(1)", strategy="auto", memory="ana"))
