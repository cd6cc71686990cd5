"""Every kind of request, and every decision on it."""

import asyncio
import threading
from datetime import UTC, datetime
from functools import partial

import pytest
from engine.helpers import beside, elsewhere, kinds, needs_fork, settle, statuses
from support import until

from surefoot import Approve, Deny, DidNotHappen, Edit, Happened, Reply, SurefootError, tool
from surefoot.testing import ScriptedModel, call

PLAN = 'answer(send("a"))'


def looker(desk):
    return tool(lambda: desk.mark("look") or "seen", name="look", effect="read")


# Plans


@pytest.mark.parametrize(("mode", "before"), [("writes", ["look"]), ("plan", [])])
def test_nothing_changes_before_a_yes_and_the_journal_says_whose_it_was(desk, mode, before):
    agent, plan = desk.agent(looker(desk), desk.sender(), approve=mode), "answer(send(look()))"
    run = agent.run(plan=plan)
    assert (run.status, kinds(run), run.pending[0].plan.strip(), desk.marks) == ("waiting", ["plan"], plan, before)
    asked = datetime.now(UTC)
    assert (settle(agent, run, Approve(), by="ops").answer, desk.marks) == ("sent seen", ["look", "seen"])
    [decided] = [event for event in agent.events(run.id) if event.kind == "decided"]
    assert (decided.by, decided.decision) == ("ops", "approve") and asked <= decided.time <= datetime.now(UTC)


@pytest.mark.parametrize(("mode", "status"), [("never", "done"), ("writes", "done"), ("plan", "waiting")])
def test_a_plan_without_changes_waits_only_if_every_plan_does(desk, mode, status):
    assert desk.agent(looker(desk), approve=mode).run(plan="answer(look())").status == status


def test_a_run_keeps_its_mode_of_approval_whoever_resumes_it(desk):
    run = desk.agent(approve="writes").run(plan=PLAN)
    assert (desk.agent(approve="never").resume(run.id).status, desk.marks) == ("waiting", [])


def test_a_denial_goes_to_the_planner_and_its_new_plan_needs_a_new_yes(desk):
    agent = desk.agent(model=(model := ScriptedModel([PLAN, 'answer(send("b"))'])), approve="writes")
    run = settle(agent, agent.run("Send it"), Deny("use b instead"))
    assert "use b instead" in model.prompts[1]
    assert (kinds(run), desk.marks) == (["plan"], [])
    assert (settle(agent, run, Approve()).answer, desk.marks) == ("sent b", ["b"])


def test_a_denied_plan_with_no_model_ends_the_run(desk):
    agent = desk.agent(approve="writes")
    run = settle(agent, agent.run(plan=PLAN), Deny("not today"))
    assert (run.status, run.error, desk.marks) == ("failed", "A person denied the plan: not today", [])


@pytest.mark.parametrize(
    "replies",
    [
        ['send("a")\nreplan("go on")', 'answer(send("b"))'],
        ['send("a")\nx = 1 / 0\nanswer(send("b"))', "x = 0\ncarry_on()"],
        ['send("a")\nanswer(subplan("The rest"))', 'answer(send("b"))'],
    ],
    ids=["continuation", "patch", "subplan"],
)
def test_each_later_plan_with_changes_needs_its_own_yes(desk, replies):
    agent = desk.agent(model=ScriptedModel(replies), approve="writes")
    run = settle(agent, agent.run("Send both"), Approve())
    assert (kinds(run), desk.marks) == (["plan"], ["a"])
    assert (settle(agent, run, Approve()).answer, desk.marks) == ("sent b", ["a", "b"])


def test_with_no_plan_to_approve_each_change_asks(desk):
    agent = desk.agent(model=ScriptedModel([call("send", text="a"), "Sent."]), approve="writes", strategy="react")
    run = agent.run("Send it")
    assert (kinds(run), run.pending[0].arguments, desk.marks) == (["step"], {"text": "a"}, [])
    assert (settle(agent, run, Approve()).answer, desk.marks) == ("Sent.", ["a"])


@needs_fork
def test_an_edit_in_a_new_process_is_what_runs_and_the_old_request_is_void(desk):
    elsewhere(lambda: desk.agent(model=ScriptedModel([PLAN]), approve="writes").run("Send it"))
    agent = desk.agent(model=ScriptedModel([]))
    [run] = agent.runs()
    [request] = run.pending
    elsewhere(lambda: agent.decide(run.id, request.id, Edit(request.plan.replace('"a"', '"b"'))))
    with pytest.raises(SurefootError, match="already settled: edit"):
        agent.decide(run.id, request.id, Approve())
    run = agent.resume(run.id)
    assert (run.answer, run.plan.strip(), desk.marks) == ("sent b", 'answer(send("b"))', ["b"])


def test_an_edit_can_use_the_names_of_earlier_plans(desk):
    agent = desk.agent(model=ScriptedModel(['word = "b"\nreplan("go on")', PLAN]), approve="writes")
    assert settle(agent, agent.run("Send it"), Edit("answer(send(word))")).answer == "sent b"


# Steps


@needs_fork
def test_a_choice_among_calls_holds_in_another_process(desk):
    agent = desk.agent(desk.sender(approval=True, resource="{text}"))
    run = agent.run(plan='for each in "ABC":\n    send(each)\nanswer(1)')
    agent.decide(run.id, run.pending[0].id, Approve(only=["1", "3"], arguments={"3": {"text": "D"}}))
    elsewhere(lambda: agent.resume(run.id))
    assert (statuses(agent.resume(run.id)), sorted(desk.marks)) == (["done", "skipped", "done"], ["A", "D"])


def test_each_call_is_shown_with_its_resolved_arguments(desk):
    agent = desk.agent(desk.sender(approval=True))
    run = agent.run(plan='for n in [1, 1]:\n    send(f"n is {n}")\nanswer(1)')
    shown = [(each.tool, each.arguments, each.may_repeat) for each in run.pending[0].changes]
    assert (shown, desk.marks) == ([("send", {"text": "n is 1"}, may_repeat) for may_repeat in (False, True)], [])
    assert (settle(agent, run, Approve()).status, len(desk.marks)) == ("done", 2)


def test_a_yes_does_not_carry_over_to_other_arguments_at_the_same_place(desk):
    def refuse(text):
        raise ValueError("no")

    plan = 'word = "a"\npost("x")\nanswer(send(word))'
    tools = [desk.sender(approval=True), desk.sender(before=refuse, name="post", approval=True)]
    agent = desk.agent(*tools, model=ScriptedModel([plan, 'word = "b"\ncarry_on()']))
    run = settle(agent, agent.run("Send it"), Approve())
    assert (run.pending[0].arguments, desk.marks) == ({"text": "b"}, [])


def test_a_denial_cannot_be_caught_and_its_feedback_reaches_the_planner(desk):
    model = ScriptedModel(['try:\n    send("a")\nexcept Exception:\n    look()\nanswer(1)', "answer(2)"])
    agent = desk.agent(desk.sender(approval=True), looker(desk), model=model)
    assert (settle(agent, agent.run("Send it"), Deny("wrong address")).answer, desk.marks) == (2, [])
    assert "wrong address" in model.prompts[1]


@pytest.mark.parametrize(
    "replies", [['answer(delegate("Send it"))', call("send", text="a"), "ok"], ['answer(subplan("Send it"))', PLAN]]
)
def test_a_nested_call_asks_too(desk, replies):
    agent = desk.agent(desk.sender(approval=True), model=ScriptedModel(replies))
    run = agent.run("Send it")
    assert (kinds(run), desk.marks) == (["step"], [])
    assert (settle(agent, run, Approve()).status, desk.marks) == ("done", ["a"])


# Questions, and runs that are stuck


def test_a_question_takes_a_reply_of_its_type_and_other_branches_go_on(desk):
    agent = desk.agent(model=ScriptedModel(["words"]))
    run = agent.run(plan='n = ask("How many?", returns=list[int])\nw = think("Say something")\nanswer([n, w])')
    assert (run.pending[0].message, statuses(run)) == ("How many?", ["waiting", "done"])
    assert settle(agent, run, Reply([1, 2])).answer == [[1, 2], "words"]


def test_a_question_can_be_refused(desk):
    agent = desk.agent()
    run = settle(agent, agent.run(plan='answer(send(ask("What?")))'), Deny("private"))
    assert (run.status, desk.marks) == ("failed", []) and "private" in run.error


@pytest.mark.parametrize(
    ("decision", "answer", "advice"),
    [
        (Approve(), 1, ""),
        (Reply("count on fingers"), 1, "count on fingers"),
        (Edit("answer(2)"), 2, ""),
        (Deny(), None, ""),
    ],
)
def test_a_stuck_run_can_be_helped(desk, decision, answer, advice):
    agent = desk.agent(model=(model := ScriptedModel(["answer(1 / 0)"] * 3 + ["answer(1)"])), approve="writes")
    run = agent.run("Count")
    assert kinds(run) == ["stuck"] and "division by zero" in run.pending[0].message
    run = settle(agent, run, decision)
    assert (run.status, run.answer) == ("done" if answer else "failed", answer)
    assert advice in model.prompts[-1]


# While the owner is live


def lost(text):
    raise TimeoutError


@needs_fork
@pytest.mark.parametrize(
    ("first", "options", "decision"),
    [('"a"', {"after": lost}, Happened()), ('ask("What?")', {}, Reply("a"))],
    ids=["in_doubt", "question"],
)
def test_a_live_owner_acts_on_a_decision_from_another_process(desk, first, options, decision):
    async def ponder(prompt):
        await asyncio.to_thread(until, lambda: "b" in desk.marks)
        return "It is over."

    tools = [desk.sender(**options), desk.sender(name="post")]
    agent = desk.agent(*tools, model=ScriptedModel([ponder]))
    with beside(lambda: agent.run(plan=f'send({first})\npost("b")\nanswer(think("Wait for it"))')) as [owner]:
        [request] = until(lambda: agent.runs() and agent.runs()[0].pending)
        agent.decide(agent.runs()[0].id, request.id, decision)
        assert owner.wait() == 0
    assert (agent.runs()[0].answer, desk.marks) == ("It is over.", ["a", "b"])


@pytest.mark.parametrize("live", [False, True])
def test_of_people_who_decide_at_once_one_is_heard_and_the_rest_are_told(desk, live):
    def decide(name):
        try:
            desk.agent().decide(agent.runs()[0].id, "q1", Reply(name), by=name)
            heard.append(name)
        except SurefootError as error:
            told.append(str(error))

    def race():
        until(lambda: agent.runs()[0].pending)
        people = [threading.Thread(target=decide, args=[name]) for name in "abcdef"]
        for action in ("start", "join"):
            for person in people:
                getattr(person, action)()
        return "over"

    agent, heard, told = (
        desk.agent(model=ScriptedModel([lambda _: asyncio.to_thread(race) if live else "over"])),
        [],
        [],
    )
    run = agent.run(plan='name = ask("Who?")\nthink("Wait")\nanswer(name)')
    if not live:
        race()
    assert [agent.resume(run.id).answer] == heard
    assert len(told) == 5 and all(f"already settled: reply, by {heard[0]}" in each for each in told)


# Bad input


@pytest.mark.parametrize(
    ("plan", "request_id", "decision", "told"),
    [
        (PLAN, "q9", Approve(), "no open request 'q9'. It waits on: q1"),
        (PLAN, None, Approve(), "no open request None"),
        (PLAN, "q1", "yes", "A decision is one of Approve"),
        (PLAN, "q1", DidNotHappen(), "takes Approve or Deny or Edit, not DidNotHappen"),
        (PLAN, "q1", Deny(3), "feedback must be text"),
        (PLAN, "q1", Edit(None), "a plan must be text"),
        (PLAN, "q1", Edit('answer(snd("a"))'), "does not pass the check.*snd"),
        (PLAN, "q1", Edit('send("a")'), "does not pass the check"),
        (PLAN, "q1", Edit(""), "does not pass the check"),
        (PLAN, "q1", Edit('send("a")\ncarry_on()'), "does not pass the check"),
        ('answer(ask("N?", returns=int))', "q1", Reply("many"), "cannot take this.*int"),
        ('answer(ask("N?", returns=int))', "q1", Reply(threading.Lock()), "cannot take this"),
        ('answer(ask("N?", returns=int))', "q1", Approve(), "takes Reply or Deny"),
    ],
)
def test_a_decision_that_does_not_fit_is_refused_and_the_run_stays_as_it_was(desk, plan, request_id, decision, told):
    agent = desk.agent(approve="plan" if plan == PLAN else "never")
    run = agent.run(plan=plan)
    journal = agent.events(run.id)
    with pytest.raises(SurefootError, match=told) as refusal:
        agent.decide(run.id, request_id, decision)
    assert "\n" not in str(refusal.value)
    assert (agent.events(run.id), agent.get(run.id).pending) == (journal, run.pending)


@pytest.mark.parametrize("run_id", ["nothing", "", "%", "\0", "\ud800", None])
def test_an_unknown_run_is_refused(desk, run_id):
    agent = desk.agent()
    agent.run(plan="answer(1)")
    decide = partial(agent.decide, request_id="q1", decision=Approve())
    for method in (agent.resume, agent.get, agent.cancel, agent.undo, agent.events, agent.replay, decide):
        with pytest.raises(SurefootError, match=r"There is no run|A run's id is text"):
            method(run_id)


def test_control_characters_in_what_is_asked_are_shown_as_text(desk):
    def lose(text):
        raise TimeoutError(text)

    trick = "pay 900\r\x1b[2Kpay 9\u202e"
    agent = desk.agent(tool(lambda: trick, name="look", effect="read"), desk.sender(approval=True, after=lose))
    run = agent.run(plan="text = look()\nask(text)\nanswer(send(text))")
    for decision in (Reply("fine"), Approve(), Happened("sent")):
        assert r"pay 900\r\x1b[2Kpay 9\u202e" in run.pending[0].message and run.pending[0].message.isprintable()
        run = settle(agent, run, decision)
    assert desk.folder.joinpath("marks").read_bytes().decode() == f"{trick}\n"
