"""Models by role, fall-backs, native tool calls and images, over HTTP."""

import base64
import json

import pytest
from depot import ANSWER, GOAL, PLAN, verdict
from mock_provider import SIGNATURE, WIRES, Fail, MockProvider, Reply
from support import unavailable

from surefoot import Agent, Approve, Critic, Image, SurefootError, tool
from surefoot.models.hosted import HostedModel
from surefoot.testing import ScriptedModel, call

DOWN = Fail(503, headers={"Retry-After": "3600"})  # Too long to wait for.
BLIND = Fail(400, "This model does not support image input.")
PICTURE = Image(b"\x89PNG\r\n\x1a\n a fig")


def model_of(provider):
    return HostedModel(provider.model, provider.env)


def agent_of(model, tools=(), **options):
    return Agent(tools, model=model, store=":memory:", **options)


def test_each_role_has_its_model_and_one_left_out_has_the_planners():
    plan = 'answer(think("Greet."))'
    roles = {
        "planner": ScriptedModel([plan]),
        "executor": ScriptedModel(["Hi."]),
        "critic": ScriptedModel([verdict()] * 2),
    }
    assert agent_of(roles, critic=Critic()).run(GOAL).answer == "Hi."
    alone = ScriptedModel([plan, verdict(), "Hi.", verdict()])
    assert agent_of({"planner": alone}, critic=Critic()).run(GOAL).answer == "Hi."


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"planer": "local"}, "Use: planner, executor, critic."),
        ([], "empty"),
        ([ScriptedModel([]), "gpt"], "needs a provider"),
    ],
)
def test_a_wrong_set_of_models_is_refused_before_a_run(model, message):
    with pytest.raises(SurefootError, match=message):
        agent_of(model).run(GOAL)


def test_when_a_provider_is_down_the_next_takes_over_and_is_then_tried_first(depot):
    with MockProvider("anthropic", lambda _: DOWN) as first, MockProvider("openai", [PLAN, "answer(2)"]) as second:
        agent = agent_of([model_of(first), model_of(second)], depot.tools())
        run = agent.run(GOAL)
        tried = len(first.requests)
        assert (run.answer, run.usage.model_calls, agent.run("Again.").answer) == (ANSWER, 1, 2)
        assert len(first.requests) == tried > 0
    assert any("Falling back to openai:mock-1" in getattr(event, "reason", "") for event in agent.events(run.id))


def test_when_all_are_down_the_run_can_be_resumed_later():
    with MockProvider("openai", [Fail(401), "answer(1)"]) as first, MockProvider("anthropic", [Fail(401)]) as second:
        agent = agent_of([model_of(first), model_of(second)])
        run = agent.run(GOAL)
        assert (run.status, agent.resume(run.id).answer) == ("failed", 1)


def test_a_fall_back_with_another_wire_format_goes_on_with_a_delegates_turns(depot):
    turn = Reply(calls=[("stock", {"item": "fig"})], thinking="Count first.")
    with MockProvider("anthropic", [turn, Fail(401)]) as first, MockProvider("openai-chat", ["Three."]) as second:
        run = agent_of([model_of(first), model_of(second)], depot.tools(), strategy="react").run(GOAL)
    assert (run.answer, depot.calls) == ("Three.", ["stock fig"])
    assert second.requests[0].body["messages"][-1] == {"role": "tool", "tool_call_id": "call_0", "content": "3"}


@pytest.mark.parametrize("wire", WIRES)
def test_parallel_native_calls_get_their_results_and_reasoning_survives_a_restart(depot, wire):
    calls = [("stock", {"item": "fig"}), ("place_order", {"item": "fig", "quantity": 17}), ("track", '{"order": ')]
    with MockProvider(wire, [Reply(calls=calls, thinking="All at once."), "Ordered."]) as provider:
        options = {"model": model_of(provider), "store": depot.folder / "runs.db", "strategy": "react"}
        run = (agent := Agent(depot.tools(approval=True), **options)).run(GOAL)
        agent.decide(run.id, run.pending[0].id, Approve())
        assert Agent(depot.tools(approval=True), **options).resume(run.id).answer == "Ordered."
    lines = provider.requests[1].text.splitlines()
    assert [lines.count(f"call_{n}") for n in range(3)] == [2, 2, 2]
    assert lines.index("3") < lines.index("PO1") < lines.index("Error: the arguments must be one JSON object.")
    assert (SIGNATURE in lines) == (wire == "anthropic")


def test_a_reply_that_is_cut_off_is_neither_run_nor_taken_as_the_result(depot):
    cut = [
        Reply(calls=[("place_order", {"item": "fig", "quantity": 1})], finish="length"),
        Reply("It is", finish="length"),
    ]
    with MockProvider("anthropic", [*cut, "Whole.", cut[1], "Whole too."]) as provider:
        run = agent_of(model_of(provider), depot.tools()).run(plan='answer(think(delegate("Go.")))')
    assert (run.answer, run.steps[0].result, depot.calls) == ("Whole too.", "Whole.", [])
    assert "cut off" in provider.requests[1].text


# Images


@tool(effect="read")
def photo(count: int = 1) -> dict:
    return {"shelf": 4, "pictures": [PICTURE, *(Image(bytes([n])) for n in range(1, count))]}


LOOKING = {
    "think": ('answer(think("What is it?", photo()))', []),
    "delegate": ('answer(delegate("What is it?", photo()))', []),
    "a delegate's own call": ('answer(delegate("What is on the shelf?"))', [Reply(calls=[("photo", {})])]),
}


@pytest.mark.parametrize("wire", ["openai-chat", "openai", "anthropic"])
@pytest.mark.parametrize("way", LOOKING)
def test_an_image_reaches_a_model_that_sees_as_an_image(wire, way):
    plan, before = LOOKING[way]
    with MockProvider(wire, [*before, "A fig."]) as provider:
        assert agent_of(model_of(provider), [photo]).run(plan=plan).answer == "A fig."
    body = json.dumps(provider.requests[-1].body)
    assert body.count(base64.b64encode(PICTURE.data).decode()) == 1
    assert "image/png" in body and "'shelf': 4" in body


@pytest.mark.parametrize("way", LOOKING)
def test_on_a_model_that_cannot_see_the_error_says_so(way):
    plan, before = LOOKING[way]
    with MockProvider("openai-chat", [*before, BLIND, 'give_up("Blind.")']) as provider:
        run = agent_of(model_of(provider), [photo]).run(plan=plan)
    assert any("cannot see images" in (step.error or "") for step in run.steps)
    assert "cannot see images" in provider.requests[-1].text


def test_the_local_model_says_that_it_cannot_see():
    try:
        run = agent_of({"planner": ScriptedModel([]), "executor": "local"}, [photo]).run(plan=LOOKING["think"][0])
    except SurefootError as error:
        unavailable(str(error))
    assert "cannot see images" in run.steps[-1].error


def test_a_fall_back_that_sees_takes_the_image_and_no_other_work():
    plan = 'answer(think("Name a fruit like this.", think("What is it?", photo())))'
    with MockProvider("openai-chat", [BLIND, "A pear."]) as blind:
        run = agent_of([model_of(blind), ScriptedModel(["A fig.", "A plum."])], [photo]).run(plan=plan)
    assert run.answer == "A pear."


def test_too_many_images_fail_a_think_and_are_thinned_for_a_delegate():
    run = agent_of(ScriptedModel([]), [photo]).run(plan='answer(think("Look.", photo(21)))')
    assert "21 images are too many" in run.steps[-1].error
    model = ScriptedModel([call("photo", count=15), call("photo", count=25), "Figs."])
    assert agent_of(model, [photo], strategy="react").run("Look.").answer == "Figs."
    assert [len(message.images) for message in model._requests[-1].messages if message.answers] == [20]
    assert "first 20 of its 25 images" in model.prompts[-1] and "1 earlier turns are left out" in model.prompts[-1]


def test_the_same_image_given_twice_is_shown_twice():
    model = ScriptedModel(["Yes."])
    agent_of(model, [photo]).run(plan='answer(think("Are they alike?", photo(), photo()))')
    assert model._requests[0].messages[0].images == [PICTURE, PICTURE]
