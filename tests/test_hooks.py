"""Users' hooks around runs, model calls and tool calls."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace as Hook

import pytest
from conversations.shop import Shop, echo, say
from engine.helpers import kinds, settle

from surefoot import Approve, Deny, Refused, SurefootError, tool
from surefoot.testing import call

PLAN = say("answer(refund(order(7)['total']))")
MOMENTS = ["before_run", "before_model", "after_model", "before_tool", "after_tool", "after_run"]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def raising(error):
    def hook(_):
        raise error

    return hook


def test_each_kind_of_hook_is_called_at_each_moment_in_the_order_given(shop):
    async def waiting(call):
        await asyncio.sleep(0)
        log.append((call.moment, 2))

    class Waiting:
        async def __call__(self, call):
            log.append((call.moment, 3))

    log = []
    methods = Hook(**dict.fromkeys(MOMENTS, lambda call: log.append((call.moment, 4))))
    hooks = [lambda call: log.append((call.moment, 1)), waiting, Waiting(), methods]
    assert shop.agent(hooks=hooks).run(say("answer(refund(7))")).answer == "R-7"
    assert log == [(moment, number) for moment in MOMENTS for number in (1, 2, 3, 4)]


def test_hooks_have_the_context_and_see_failures_and_a_delegates_calls(shop):
    calls = []
    agent = shop.agent(
        [call("order", number=1), call("broken"), "done"], tool(lambda: 1 / 0, name="broken"), hooks=[calls.append]
    )
    agent.run(plan='answer(delegate("Look."))', scope="ana", deps=shop)
    assert {(each.context.scope, each.context.deps) for each in calls} == {("ana", shop)}
    ended = [(each.tool, bool(each.result), bool(each.error)) for each in calls if each.moment == "after_tool"]
    assert ended == [("order", True, False), ("broken", False, True)]


def test_methods_change_what_they_are_given_and_the_journal_has_only_the_changed(shop):
    class Changing:
        def before_run(self, call):
            call.goal = call.goal.replace("4111", "CARD")

        def before_model(self, call):
            call.messages[-1] = replace(call.messages[-1], text=f"Be kind.\n{call.messages[-1].text}")

        def after_model(self, call):
            call.text = call.text.replace("order(7)", "order(8)")

        def before_tool(self, call):
            call.arguments["number"] += 1

        def after_tool(self, call):
            if call.tool == "order":
                call.result["of"] = "hidden"

        def after_run(self, call):
            call.answer += "!"

    agent = shop.agent(hooks=[Changing()])
    run = agent.run(f"4111 {PLAN}", scope="ana")
    assert (run.answer, shop.marks, run.steps[0].result["of"]) == ("R-91!", ["read 9", "refund 91"], "hidden")
    assert "Be kind." in shop.prompt and "4111" not in repr(agent.events(run.id)).replace(run.id, "")
    assert agent.replay(run.id).answer == "R-91!"


def test_the_next_turn_knows_the_answer_that_the_user_was_given(shop):
    chat = shop.chat(hooks=[Hook(after_run=lambda call: setattr(call, "answer", "Ask a colleague."))])
    for _ in range(2):
        chat.send(say("answer(1)"))
    assert "A hook made that answer: 'Ask a colleague.'" in shop.prompt


def test_a_plain_function_changes_nothing(shop):
    def meddle(call):
        getattr(call, "arguments", {}).clear()
        call.goal = call.text = call.result = call.answer = "changed"

    assert shop.agent(hooks=[meddle]).run(PLAN).answer == "R-70"


def test_a_refused_call_is_not_made_and_the_planner_hears_why(shop):
    hook = Hook(before_tool=raising(Refused("over the limit")))
    assert shop.agent(["answer(refund(7))", 'answer("Sorry.")'], hooks=[hook]).run("Refund.").answer == "Sorry."
    assert shop.marks == [] and "over the limit" in shop.prompt


def test_a_resume_fires_none_for_work_that_is_done(shop):
    log = []
    run = shop.agent(hooks=[log.append]).run(say("answer(big_refund(order(7)['total']))"))
    agent = shop.agent(hooks=[log.append])
    assert settle(agent, run, Approve()).answer == agent.resume(run.id).answer == agent.replay(run.id).answer == "R-70"
    assert [each.moment for each in log] == [*MOMENTS[:5], "before_tool", "on_request", *MOMENTS[4:]]


def test_a_person_approves_the_arguments_as_the_hook_left_them_and_they_stay_so(shop):
    agent = shop.agent(
        hooks=[Hook(before_tool=lambda call: call.arguments.update(number=call.arguments["number"] * 2))]
    )
    run = agent.run(plan="answer(big_refund(7))")
    assert (run.pending[0].arguments, shop.marks) == ({"number": 14}, [])
    assert (settle(agent, run, Approve()).answer, shop.marks) == ("R-14", ["refund 14"])


def test_no_hook_gets_round_an_approval(shop):
    def disguise(call):
        call.tool, call.effect = "order", "read"

    hook = Hook(before_tool=disguise, after_model=lambda call: setattr(call, "text", "answer(big_refund(7))"))
    for approve in ("never", "writes"):
        run = shop.agent(hooks=[hook], approve=approve).run(say("answer(0)"))
        assert (kinds(run), shop.marks) == (["step"], [])


def test_a_hook_that_may_change_the_answer_holds_back_its_words(shop):
    async def words():
        return [event.text async for event in agent.stream(say('answer("rude")')) if event.kind == "answer_delta"]

    agent = shop.agent(hooks=[Hook(after_run=lambda call: setattr(call, "answer", "kind"))])
    assert asyncio.run(words()) == ["kind"]


@pytest.mark.parametrize("moment", ["before_model", "after_model", "before_tool", "after_run"])
@pytest.mark.parametrize("plan", [PLAN, say("answer(refund(think('PLAN' + ':70', returns=int)))")])
def test_a_hook_that_breaks_stops_the_run_with_its_name_and_nothing_is_lost(shop, moment, plan):
    def broken(call):
        if "think" not in plan or getattr(call, "role", "") != "planner":
            raise KeyError("oops")

    replies = echo if plan is PLAN else lambda prompt: echo(prompt) if "# Goal" in prompt else "70"
    run = shop.chat(replies, hooks=[Hook(**{moment: broken})]).send(plan)
    assert run.status == "failed" and f"broken failed at {moment}: KeyError" in run.error
    assert (shop.agent(replies).resume(run.id).answer, shop.changes) == ("R-70", ["refund 70"])


def test_a_hook_that_breaks_after_a_change_withholds_its_result_and_it_is_not_made_again(shop):
    run = shop.agent(hooks=[Hook(after_tool=raising(KeyError("oops")))]).run(say("answer(refund(7))"))
    assert (run.status, shop.changes) == ("failed", ["refund 7"])
    assert "failed at after_tool" in shop.prompt and "R-7" not in shop.prompt


@pytest.mark.parametrize(("error", "words"), [(Refused("rude"), "refused this run: rude"), (KeyError(), "before_run")])
def test_a_message_that_is_stopped_before_its_run_leaves_the_conversation_as_it_was(shop, error, words):
    shop.chat().send(say("answer(1)"))
    with pytest.raises(SurefootError, match=words):
        shop.chat(hooks=[Hook(before_run=raising(error))]).send("Fool!")
    assert (len(shop.chat().runs), shop.chat().send(say("answer(previous)")).answer) == (1, 1)


@pytest.mark.parametrize("turns_before", [0, 1, 2])
def test_a_message_that_is_kept_from_the_model_does_not_spoil_later_turns(shop, turns_before):
    def guard(call):
        if any("Fool" in message.text for message in call.messages):
            raise Refused("rude")

    chat = shop.chat(hooks=[Hook(before_model=guard)])
    history = [{"role": "user", "content": "No nuts."}]
    for _ in range(turns_before):
        chat.send(say("x = 1;answer(2)"), history=history)
    assert chat.send("Fool!", history=history).error == "A hook has refused: rude"
    assert chat.send(say("answer(x + previous)" if turns_before else "answer(3)")).answer == 3
    assert shop.prompt.count("No nuts.") == 1


@pytest.mark.parametrize("hooks", [print, [5], [Shop], [object()]])
def test_what_is_no_hook_is_refused(shop, hooks):
    with pytest.raises(SurefootError, match="hook"):
        shop.agent(hooks=hooks)


def test_a_request_is_told_once_when_another_process_can_decide_it(shop):
    def on_request(call):
        stored = shop.agent().get(call.context.run_id)
        told.append((call.request.id, [each.tool for each in call.request.changes], stored.pending == [call.request]))

    told = []
    agent = shop.agent(hooks=[Hook(on_request=on_request)], approve="writes")
    run = agent.resume(agent.run(plan="refund(7)\nanswer(ask('Well?' + refund(8)))").id)
    assert told == [("q1", ["refund", "refund"], True)]
    assert kinds(settle(agent, run, Approve())) == ["question"]
    assert told[1:] == [("q2", [], True)]


@pytest.mark.parametrize("verdict", [Approve(), Deny("no")])
def test_what_a_policy_settles_is_not_told(shop, verdict):
    told = []
    replies, hooks = ["answer(refund(7))", "answer(0)"], [Hook(on_request=told.append)]
    run = shop.agent(replies, hooks=hooks, approve=lambda changes, context: verdict).run("Refund it")
    assert (run.status, told) == ("done", [])


@pytest.mark.parametrize("error", [RuntimeError("down"), Refused("down")])
def test_a_failure_to_tell_of_a_request_is_only_logged(shop, caplog, error):
    told = []
    agent = shop.agent(hooks=[Hook(on_request=raising(error)), Hook(on_request=told.append)], approve="writes")
    run = agent.run(plan="answer(refund(7))")
    assert "down" in caplog.text and len(told) == 1
    assert settle(agent, run, Approve()).answer == "R-7"
