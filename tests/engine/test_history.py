"""Dry runs, replays, forks and pruning."""

import asyncio
from datetime import timedelta

import pytest
from engine.helpers import settle, statuses

from surefoot import Approve, Happened, Limits, Reply, SurefootError, ToolContext, tool
from surefoot.models.base import Completion, Model
from surefoot.testing import ScriptedModel, call

PLAN = 'a = send("a")\nb = send("b")\nanswer([a, b, send("c")])'


@tool(effect="read")
def length(text: str) -> int:
    return len(text)


def test_a_dry_run_makes_the_reads_and_lists_the_changes(desk):
    agent = desk.agent(length, desk.sender(approval=True), approve="writes")
    run = agent.run(plan='for word in ["a", "bb"]:\n    send(f"{length(word)} letters")\nanswer(1)', dry_run=True)
    skipped = [step.arguments["text"] for step in run.steps if step.status == "skipped"]
    assert (run.status, skipped, desk.marks) == ("done", ["1 letters", "2 letters"], [])


def test_a_dry_run_passes_on_what_is_unknown_and_stops_where_that_would_decide(desk):
    plan = 'receipt = send("a")\nsend(f"after {receipt}")\nif length(receipt) > 3:\n    send("b")\nanswer(1)'
    run = desk.agent(length, desk.sender(), model=(model := ScriptedModel([plan]))).run("Send", dry_run=True)
    assert (statuses(run), desk.marks, len(model.prompts)) == (["skipped"] * 3, [], 1)
    assert "cannot tell what would follow" in run.error and "line 3" in run.error


@pytest.mark.parametrize(
    "replies", [['answer(delegate("Send it"))', call("send", text="a"), "ok"], ['answer(subplan("Send it"))', PLAN]]
)
def test_a_dry_run_changes_nothing_from_nested_work(desk, replies):
    run = desk.agent(model=ScriptedModel(replies)).run("Send it", dry_run=True)
    assert (run.status, desk.marks) == ("done", []) and "skipped" in statuses(run)


def test_a_dry_run_stays_dry_when_it_is_resumed_or_forked(desk):
    run = desk.agent().run(plan='answer(send(ask("What?")))', dry_run=True)
    run = settle(desk.agent(), run, Reply("a"))
    assert (statuses(desk.agent().fork(run.id, run.steps[1].id)), desk.marks) == (["done", "skipped"], [])


@pytest.mark.parametrize(
    "replies",
    [
        [PLAN],
        ['x = send("a")\nn = 1 / 0\nanswer([x, n, think("More")])', "n = 5\ncarry_on()", "words"],
        ['x = {length("ab"), 3}\nreplan("see", x)', 'answer([x, subplan("Go on"), datetime.now()])', PLAN],
        ['send("a")\ngive_up("no")'],
    ],
)
def test_a_run_replays_with_no_tool_or_model(desk, replies):
    run = desk.agent(length, desk.sender(), model=ScriptedModel(replies)).run("Work")
    marks, replayed = desk.marks, desk.agent(print).replay(run.id)
    assert (replayed.to_dict(), desk.marks) == (run.to_dict(), marks)


def test_a_replay_notices_a_journal_that_does_not_add_up(desk, monkeypatch):
    agent = desk.agent()
    run = agent.run(plan=PLAN)
    journal = agent.events(run.id)
    next(event for event in journal if event.kind == "step_finished").result = "something else"
    monkeypatch.setattr(agent._store, "load", lambda *_: journal)
    with pytest.raises(SurefootError, match="ends otherwise"):
        agent.replay(run.id)


def test_resuming_under_limits_that_an_earlier_plan_passes_is_refused_and_loses_nothing(desk):
    model = ScriptedModel(['big = 10**200\nreplan("go on")', 'ask("Sure?")\nanswer(big % 7)'])
    run = desk.agent(model=model).run("Count")
    with pytest.raises(SurefootError, match=r"digits=100.*Nothing is lost"):
        desk.agent(model=model, limits=Limits(digits=100)).resume(run.id)
    assert desk.agent().get(run.id).status == "waiting"
    assert settle(desk.agent(model=model), run, Reply("yes")).answer == 10**200 % 7


def test_only_a_run_that_has_ended_is_replayed(desk):
    with pytest.raises(SurefootError, match="is waiting"):
        desk.agent().replay(desk.agent().run(plan='answer(ask("What?"))').id)


def test_a_fork_keeps_what_came_before_and_leaves_its_source_alone(desk):
    agent = desk.agent(
        desk.sender(undo=lambda arguments, _: desk.mark(f"-{arguments['text']}")), model=ScriptedModel([PLAN])
    )
    run = agent.run("Send")
    journal = agent.events(run.id)
    fork = agent.fork(run.id, run.steps[1].id)
    assert (fork.answer, fork.usage.model_calls, desk.marks) == (run.answer, 0, list("abcbc"))
    assert agent.fork(fork.id, fork.steps[2].id).answer == agent.replay(fork.id).answer == run.answer
    agent.undo(fork.id)
    assert (desk.marks[6:], agent.events(run.id)) == (["-c", "-b"], journal)


def test_a_fork_keeps_the_outcomes_of_steps_that_were_under_way_and_has_keys_of_its_own(desk):
    async def put(name: str, context: ToolContext) -> str:
        await asyncio.sleep(0.01)
        return context.key

    agent = desk.agent(tool(put, effect="idempotent", resource="{name}"))
    run = agent.run(plan='a = put("a")\nb = put("b")\nanswer([a, b])')
    assert run.steps[0].seconds and (fork := agent.fork(run.id, run.steps[1].id)).answer[0] == run.answer[0]
    assert fork.answer[1] != run.answer[1]


def test_a_fork_asks_for_its_own_approvals(desk):
    agent = desk.agent(desk.sender(approval=True, resource="{text}"), approve="writes")
    run = agent.run(plan='send("a")\nsend("b")\nanswer(1)')
    agent.decide(run.id, run.pending[0].id, Approve())
    fork = agent.fork(run.id, run.steps[1].id)
    assert ([each.arguments["text"] for each in fork.pending[0].changes], desk.marks) == (["a", "b"], [])
    assert (settle(agent, fork, Approve()).status, sorted(desk.marks)) == ("done", ["a", "b"])


def test_a_fork_from_within_a_delegate_keeps_its_earlier_turns(desk):
    replies = ['answer(delegate("Send"))', call("send", text="a"), call("send", text="b"), "first", "second"]
    agent = desk.agent(model=ScriptedModel(replies))
    run = agent.run("Send")
    assert (agent.fork(run.id, run.steps[2].id).answer, desk.marks) == ("second", ["a", "b", "b"])


def test_a_fork_from_a_read_that_started_while_the_plan_was_being_written_keeps_the_plan(desk):
    class Slow(Model):
        name = "slow"

        async def complete(self, request, on_text=None):
            desk.mark("asked")
            on_text("n = look()\n")
            while "look" not in desk.marks:
                await asyncio.sleep(0.001)
            return Completion("n = look()\nanswer(n)")

    agent = desk.agent(tool(lambda: desk.mark("look") or len(desk.marks), name="look", effect="read"), model=Slow())
    run = agent.run("Look")
    assert (run.answer, agent.fork(run.id, run.steps[0].id).answer, desk.marks) == (2, 3, ["asked", "look", "look"])


def test_a_fork_is_refused_from_an_unknown_step_or_after_one_that_is_in_doubt_or_undone(desk):
    def lose(text):
        if text == "a":
            raise TimeoutError

    agent = desk.agent(desk.sender(after=lose, resource="{text}", undo=print))
    run = agent.run(plan='send("a")\nsend("b")\nanswer(1)')
    with pytest.raises(SurefootError, match=r"no step '7'.*1\.1"):
        agent.fork(run.id, "7")
    with pytest.raises(SurefootError, match=r"1\.1, before the fork, is in doubt"):
        agent.fork(run.id, "1.2")
    settle(agent, run, Happened())
    assert (agent.fork(run.id, "1.2").status, sorted(desk.marks)) == ("done", ["a", "b", "b"])
    agent.undo(run.id)
    with pytest.raises(SurefootError, match="has been undone"):
        agent.fork(run.id, "1.2")


def test_pruning_deletes_only_old_runs_that_have_ended_and_leaves_no_trace(desk):
    agent = desk.agent()
    done = agent.run(plan='answer([send("private"), send("private" * 50_000)])')
    waiting = agent.run(plan='answer(ask("What?"))')
    assert agent.prune(timedelta(days=1)) == agent.prune(timedelta.max) == []
    assert (agent.prune(timedelta(0)), [run.id for run in agent.runs()]) == ([done.id], [waiting.id])
    kept = b"".join(path.read_bytes() for path in desk.store.parent.iterdir())
    assert b"private" not in kept and len(kept) < 300_000
    assert settle(agent, waiting, Reply("this")).answer == "this"


@pytest.mark.parametrize("bad", [-1, "3", timedelta(-1)])
def test_a_bad_age_or_count_is_refused(desk, bad):
    for method, name in ((desk.agent().prune, "older_than"), (desk.agent().runs, "limit")):
        with pytest.raises(SurefootError, match=name):
            method(bad)
