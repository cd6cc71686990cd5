import asyncio
import re
from unittest.mock import Mock

import pytest
from depot import CALLS

from surefoot import Agent, Deny, Limits, Tool, tool
from surefoot.models.base import ToolCall
from surefoot.testing import ScriptedModel, call

LOOK, ORDER, TRACK = CALLS
PEARS = call("place_order", item="pear", quantity=5)


@pytest.fixture(autouse=True)
def no_planner(monkeypatch):
    monkeypatch.delenv("SUREFOOT_MODEL", raising=False)


def delegated(tools, replies, arguments="", **options):
    model = ScriptedModel(replies)
    agent = Agent(tools, model={"executor": model}, store=":memory:", **options)
    return agent.run(plan=f'answer(delegate("Restock."{arguments}))'), model


def told(model, turn=-1):
    """The tools' results in a request."""
    return [message.text for message in model._requests[turn].messages if message.role == "tool"]


def test_its_calls_are_steps_of_the_run_and_its_result_is_typed(depot):
    run, model = delegated(depot.tools(), [LOOK, ORDER, "Seventeen.", "17"], ", returns=int")
    assert run.answer == 17
    assert [(step.id, step.tool) for step in run.steps] == [
        ("1.1", "delegate"),
        ("1.1>1.1", "stock"),
        ("1.1>2.1", "place_order"),
    ]
    assert told(model) == ["3", "PO1"]
    assert "int" in model._requests[-1].messages[-1].text


def test_three_misfits_fail_the_step(depot):
    run, _ = delegated(depot.tools(), ["Lots."] * 4, ", returns=int")
    assert (run.usage.model_calls, run.status) == (3, "failed")
    assert "no fitting result in 3 tries" in run.error


@pytest.mark.parametrize(
    "refusal", ["CANNOT: no supplier", "**CANNOT:** no supplier", "<think>Hm</think>\nCANNOT - no supplier"]
)
def test_a_refusal_fails_the_step_and_is_never_a_value(depot, refusal):
    run, _ = delegated(depot.tools(), [refusal])
    assert (run.status, run.steps[0].error) == ("failed", "no supplier")


def test_calls_of_one_turn_overlap():
    meeting = asyncio.Barrier(3)

    @tool(resource="room:{room}")
    async def light(room: int) -> int:
        await asyncio.wait_for(meeting.wait(), 20)
        return room

    _, model = delegated([light], [[call("light", room=n) for n in range(3)], "Lit."])
    assert told(model) == ["0", "1", "2"]


def test_calls_that_conflict_keep_their_order():
    log = []

    async def note(text: str, turns: int):
        for _ in range(turns):
            await asyncio.sleep(0)
        log.append(text)

    @tool(effect="read")
    async def notes():
        return log

    calls = [call("note", text="first", turns=500), call("notes"), call("note", text="second", turns=0)]
    _, model = delegated([note, notes], [calls, "Done."])
    assert (log, told(model)[1]) == (["first", "second"], "['first']")


def test_after_a_change_fails_one_that_conflicts_is_held_back(depot):
    depot.hooks["place_order"] = Mock(side_effect=ValueError("no credit"))
    _, model = delegated(depot.tools(), [[ORDER, PEARS, LOOK], "CANNOT: no credit"])
    assert depot.calls == ["place_order fig 17", "stock fig"]
    assert "no credit" in told(model)[0] and "place_order failed first" in told(model)[1]


def test_eight_independent_delegates_overlap():
    asking, working = asyncio.Barrier(8), asyncio.Barrier(8)

    @tool(effect="read")
    async def measure(site: int) -> str:
        await asyncio.wait_for(working.wait(), 20)
        return f"depth {site * 10}"

    async def reply(prompt):
        await asyncio.wait_for(asking.wait(), 20)
        found = re.search(r"depth (\d+)", prompt)
        return found[1] if found else call("measure", site=int(re.search(r"Survey site (\d)", prompt)[1]))

    plan = 'answer([delegate(f"Survey site {n}", returns=int) for n in range(8)])'
    run = Agent([measure], model=ScriptedModel(reply), store=":memory:").run(plan=plan)
    assert run.answer == [n * 10 for n in range(8)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (call("stok", item="fig"), "stock"),
        (call("stock"), "item"),
        (call("stock", item="fig", ripe=True), "ripe"),
        (call("place_order", item="fig", quantity="lots"), "quantity"),
        (ToolCall("", "stock", '{"item": '), "one JSON object"),
        (call("hand_off", to=["x"]), "none"),
    ],
)
def test_a_wrong_call_runs_nothing_and_the_model_is_told_why(depot, mistake, message):
    run, model = delegated(depot.tools(resource="item:{item}"), [mistake, "Oh."])
    assert (run.answer, depot.calls) == ("Oh.", [])
    assert told(model)[0].startswith("Error") and message in told(model)[0]


def test_tools_narrows_what_is_offered_and_what_can_run(depot):
    _, model = delegated(depot.tools(), [ORDER, "Oh."], ', tools=["stock"]')
    assert ([offer.name for offer in model._requests[0].tools], depot.calls) == (["stock"], [])


@pytest.mark.parametrize(("names", "message"), [('["sto" + "k"]', "stok"), ('"stock"', "a list")])
def test_a_wrong_tools_argument_is_an_error(depot, names, message):
    assert message in delegated(depot.tools(), [], f", tools={names}")[0].error


def test_tools_with_awkward_names_are_offered_under_names_that_providers_accept():
    names = ["get.sum", "get-sum", "x" * 90, "hand_off", "find_tools", "again"]
    tools = [Tool.from_schema(name, "", {"type": "object"}, lambda name=name: name) for name in names]
    model = ScriptedModel([lambda _: [call(offer.name) for offer in model._requests[0].tools], "Done."])
    Agent(tools, model=model, store=":memory:").run(plan='answer(delegate("Call all."))')
    assert all(re.fullmatch(r"[\w-]{1,64}", offer.name) for offer in model._requests[0].tools)
    assert told(model) == names


# Repeating itself


@pytest.mark.parametrize("turn", [LOOK, ORDER, [ORDER, PEARS], [ORDER, ORDER], call("stok")])
def test_the_same_turn_for_ever_is_stopped_and_no_write_is_repeated(depot, turn):
    run, model = delegated(depot.tools(), lambda _: turn)
    assert "repeats itself" in run.error and len(model.prompts) <= 4
    assert len(depot.orders) == len(set(depot.orders))
    assert "nothing new" in model.prompts[-1]


def test_a_read_whose_result_changes_is_no_repeat():
    states = iter(["queued", "10%", "10%", "60%", "60%", "ready"])

    @tool(effect="read")
    def status():
        return next(states)

    run, _ = delegated([status], lambda prompt: "Done." if "ready" in prompt else call("status"))
    assert run.answer == "Done."


@pytest.mark.parametrize("turns", [[ORDER, PEARS, ORDER], [ORDER, ORDER], [[ORDER, ORDER]]])
def test_a_write_is_made_again_only_when_the_model_says_that_it_means_to(depot, turns):
    def insist(prompt):
        return call("again", call=re.search(r'again\(call="(.*?)"\)', prompt)[1])

    run, model = delegated(depot.tools(), [*turns, insist, insist, "Done."])
    assert (run.answer, depot.orders.count("place_order fig 17")) == ("Done.", 2)
    assert "already done" in told(model)[-3] and "no such call is held back" in told(model)[-1]


def test_a_repeatable_tool_runs_again_once_another_change_has_come_between(depot):
    delegated(depot.tools(repeatable=True), [ORDER, ORDER, PEARS, ORDER, "Done."])
    assert depot.orders == ["place_order fig 17", "place_order pear 5", "place_order fig 17"]


def test_the_turns_are_limited(depot):
    orders = (call("place_order", item="fig", quantity=number) for number in range(1, 9))
    run, _ = delegated(depot.tools(), orders, limits=Limits(delegate_turns=5))
    assert len(depot.orders) == 5
    assert "no result after 5 turns, the limit delegate_turns" in run.error


def test_a_second_delegate_after_a_failure_does_not_repeat_the_firsts_write(depot):
    plan = 'answer(delegate("Restock."))'
    run = depot.agent([plan, ORDER, "CANNOT: lost my way", plan, ORDER, "Done."]).run("Restock.")
    assert (run.answer, depot.orders) == ("Done.", ["place_order fig 17"])
    assert "already done in step 1.1>1.1, and gave 'PO1'" in told(depot.model)[0]


# People


def test_the_calls_of_one_turn_that_need_a_yes_are_asked_together(depot):
    ordering = {"approval": True, "resource": "item:{item}"}
    calls = [call("place_order", item=item, quantity=1) for item in ("fig", "pear", "plum")]
    agent = depot.agent([calls, 'give_up("No pears.")'], ordering)
    [request] = (run := agent.run(plan='answer(delegate("Restock."))')).pending
    assert [each.arguments["item"] for each in request.changes] == ["fig", "pear", "plum"]
    agent.decide(run.id, request.id, Deny("Not pears."))
    run = agent.resume(run.id)
    assert (run.status, run.steps[0].status, depot.orders) == ("failed", "denied", [])
    assert "Not pears." in depot.model.prompts[-1]
