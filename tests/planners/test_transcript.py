"""The planner's transcript only grows, holds each value once, and is folded when the window is full."""

import json
from itertools import pairwise

import pytest
from conversations.shop import Shop, echo, say
from engine.helpers import settle
from mock_provider import MockProvider, Reply

from surefoot import Agent, Critic, Edit, tool
from surefoot.models.hosted import HostedModel
from surefoot.testing import ScriptedModel, call

ROUNDS = 15


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@tool(effect="read")
def page(number: int) -> str:
    """A page of 8 KB, with a fact in its middle."""
    lines = [f"line {n} of page {number} says nothing that is of any use" for n in range(160)]
    return "\n".join([*lines[:80], f"FACT-{number}.", *lines[80:]])


def by_replanning(model):
    return Agent([page], model=model, store=":memory:").run("Read all.")


def by_following_up(model):
    agent, run = Agent([page], model=model, store=":memory:"), None
    for _ in range(ROUNDS + 1):
        run = agent.run("Read on.", after=run)
    return run


def by_talking(model):
    chat = Agent([page], model=model, store=":memory:").conversation("c")
    return [chat.send("Read on.") for _ in range(ROUNDS + 1)][-1]


def by_delegating(model):
    return Agent([page], model=model, store=":memory:", strategy="react").run("Read all.")


WAYS = {
    by_replanning: [*(f'p{n} = page({n})\nreplan("More.", p{n})' for n in range(ROUNDS)), 'answer("done")'],
    by_following_up: [*(f'p{n} = page({n})\nanswer("Read.")' for n in range(ROUNDS)), 'answer("done")'],
    by_talking: [*(f"answer(len(page({n})))" for n in range(ROUNDS)), 'answer("done")'],
    by_delegating: [*(call("page", number=n) for n in range(ROUNDS)), "done"],
}


@pytest.mark.parametrize("way", WAYS)
def test_each_request_begins_with_the_one_before_and_every_fact_stands_once(way):
    model = ScriptedModel(WAYS[way])
    assert way(model).answer == "done"
    for one, following in pairwise(model._requests):
        assert (following.system, following.messages[: len(one.messages)]) == (one.system, one.messages)
    assert [model.prompts[-1].count(f"FACT-{n}.") for n in range(ROUNDS)] == [1] * ROUNDS
    assert "\nFACT-3.\n" in model.prompts[-1]


@pytest.mark.parametrize("way", WAYS)
def test_a_providers_cache_mark_is_at_the_end_of_each_request(way):
    script = [each if isinstance(each, str) else Reply(calls=[(each.name, each.arguments)]) for each in WAYS[way]]
    with MockProvider("anthropic", script) as provider:
        assert way(HostedModel(provider.model, provider.env)).answer == "done"
    for body in (each.body for each in provider.requests):
        assert "cache_control" in body or "cache_control" in body["messages"][-1]["content"][-1]
        assert json.dumps(body).count("cache_control") <= 4


def test_a_long_text_keeps_its_start_and_its_end():
    model = ScriptedModel(['log = "\\n".join(f"row {n}" for n in range(50_000))\nreplan("See.", log)', "answer(1)"])
    Agent(model=model, store=":memory:").run("Look.")
    assert "row 0\nrow 1\n" in model.prompts[1] and "row 49998\nrow 49999" in model.prompts[1]


def test_folding_keeps_the_first_turns_constraint_and_every_change(shop):
    agent = shop.agent(echo, page, window=16_000)
    chat = agent.conversation("c")
    chat.send(say("first = order(1);answer(0)", "Never send anything by air."))
    for n in range(60):
        assert chat.send(say(f"text = page({n});answer(refund({n}))")).status == "done"
    assert chat.send(say("answer(first['total'])")).answer == 10
    assert "Earlier messages are left out" in shop.prompt and "Never send anything by air." in shop.prompt
    assert [n for n in range(60) if shop.prompt.count(f"refund(number={n})") != 1] == []
    folds = [event for run in chat.runs for event in agent.events(run.id) if event.kind == "transcript_folded"]
    rewritten = [one for one, following in pairwise(shop.model.prompts) if not following.startswith(one)]
    assert 0 < len(rewritten) == len(folds) < 31


def test_a_new_agent_reads_the_same_transcript_from_the_store(shop):
    prompts = []
    for n in range(30):
        shop.chat(echo, page, window=60_000).send(say(f"text = page({n});answer({n})"))
        prompts.append(shop.prompt)
    assert sum(not following.startswith(one) for one, following in pairwise(prompts)) in (1, 2)


def test_a_summary_says_so_when_it_has_no_room_for_everything(shop):
    chat = shop.chat(window=4000)
    chat.send(say("answer(0)", "Never send anything by air."))
    for n in range(40):
        chat.send(say(f"answer([refund({n}), refund({n + 100})])"))
    assert "Never send anything by air." in shop.prompt and "Also left out" in shop.prompt


def test_a_dry_run_is_never_told_as_if_it_had_happened(shop):
    agent = shop.agent()
    rehearsed = agent.run(say('made = refund(7);answer("Refunded.")'), dry_run=True)
    assert agent.run(say("answer(refund(7))"), after=rehearsed).answer == "R-7"
    assert "not made, as it was a dry run:\n- refund(number=7)" in shop.prompt
    assert "have been made" not in shop.prompt and "It answered" not in shop.prompt


def test_a_follow_up_is_told_of_changes_that_were_undone(shop):
    agent = shop.agent(echo, tool(lambda: "held", name="hold", undo=lambda arguments, result: None))
    agent.undo((first := agent.run(say("answer(hold())"))).id)
    agent.run(say("answer(0)"), after=first)
    assert "have since been undone:\n- hold()" in shop.prompt


def test_a_conversation_is_told_of_an_older_turn_that_is_undone(shop):
    agent = shop.agent(echo, tool(lambda: "held", name="hold", undo=lambda arguments, result: None))
    chat = agent.conversation("c")
    first = chat.send(say("answer(hold())"))
    for _ in range(3):
        chat.send(say("answer(0)"))
    agent.undo(first.id)
    for _ in range(2):
        chat.send(say("answer(0)"))
        assert shop.prompt.count("have since been undone:\n- hold()") == 1


def test_a_persons_edit_is_shown_even_if_it_only_drops_lines(shop):
    agent = shop.agent(["refund(1)\nrefund(2)\nanswer(1 / 0)", "answer(0)"], approve="writes")
    settle(agent, agent.run("Refund."), Edit("refund(2)\nanswer(1 / 0)"))
    assert "```python\nrefund(2)\nanswer(1 / 0)\n```" in shop.prompt


def test_no_request_ends_with_the_models_own_reply():
    reviews = iter(["Be careful."] * 2)
    model = ScriptedModel(lambda _: "answer(1)")
    Agent(model=model, store=":memory:", critic=Critic(lambda *_: next(reviews, None))).run("Count.")
    assert len(model._requests) == 3 and {request.messages[-1].role for request in model._requests} == {"user"}


def test_json_text_that_a_plan_has_parsed_is_shown_once():
    @tool(effect="read")
    def order(number: int) -> str:
        return json.dumps({"number": number, "status": f"STATE-{number}"})

    plan = 'first = json.loads(order(1))\nrest = [json.loads(order(n)) for n in (2, 3)]\nreplan("Look.")'
    model = ScriptedModel([plan, 'answer("done")'])
    Agent([order], model=model, store=":memory:").run("Read.")
    assert [model.prompts[-1].count(f"STATE-{n}") for n in (1, 2, 3)] == [1, 1, 1]
