"""A run has one owner. Others can cancel it, and take it over from one that is dead or has stalled."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import aclosing, suppress

import pytest
from engine.helpers import beside, die, elsewhere, killed, kinds, needs_fork, resume_latest, settle, statuses
from support import until

from surefoot import Approve, DidNotHappen, Happened, Reply, RunBusy, SurefootError, ToolContext, tool
from surefoot.protocols import Watcher
from surefoot.testing import ScriptedModel

PLAN = 'send("a")\nsend("b")\nanswer(1)'


@needs_fork
def test_a_live_owner_keeps_its_run_and_a_dead_one_loses_it_at_once(desk):
    agent = desk.agent(desk.sender(reconcile=lambda *_: Happened()))
    with beside(lambda: desk.agent(desk.sender(after=lambda _: time.sleep(99))).run(plan=PLAN)) as [owner]:
        until(lambda: desk.marks)
        with pytest.raises(RunBusy, match=f"process {owner.pid}"):
            resume_latest(agent)
    assert (resume_latest(agent).status, desk.marks) == ("done", ["a", "b"])


@needs_fork
@pytest.mark.parametrize("reconcile", [None, lambda *_: Happened()])
def test_processes_that_resume_at_once_write_each_line_once(desk, reconcile):
    killed(lambda: desk.agent(desk.sender(after=lambda _: die())).run(plan=PLAN))
    agent = desk.agent(desk.sender(reconcile=reconcile))

    def resume():
        until((desk.folder / "go").exists)
        with suppress(RunBusy):
            resume_latest(agent)

    with beside(*[resume] * 4) as children:
        (desk.folder / "go").touch()
        assert [child.wait() for child in children] == [0] * 4
    [run] = agent.runs()
    assert (kinds(run), desk.marks) == (([], ["a", "b"]) if reconcile else (["in_doubt"], ["a"]))


class StopAfter(Watcher):
    """Stops its process just after a commit, when it holds no lock."""

    def __init__(self, kind):
        self._kinds = [kind]

    def event(self, event):
        if event.kind in self._kinds:
            self._kinds.clear()
            signal.raise_signal(signal.SIGSTOP)


@pytest.fixture
def stalled(desk, monkeypatch):
    """Starts a run whose owner stops after an event of some kind, with its lease run out."""

    def own(kind):
        monkeypatch.setattr(type(desk.agent()._store), "lease_seconds", 0)
        agent = desk.agent()
        agent._runtime.watcher = StopAfter(kind)
        with pytest.raises(RunBusy, match="taken over"):
            agent.run(plan=PLAN)

    return lambda kind: beside(lambda: own(kind))


def wake(owner):
    os.kill(owner.pid, signal.SIGCONT)
    assert owner.wait() == 0


@needs_fork
def test_a_stalled_owner_that_wakes_up_can_neither_append_nor_start_a_change(desk, stalled, monkeypatch):
    monkeypatch.setattr("surefoot.engine.journal_writer._GATHER_SECONDS", 0)  # It stalls before the next step's record.
    agent = desk.agent()
    with stalled("step_finished") as [owner]:
        os.waitpid(owner.pid, os.WUNTRACED)
        run = resume_latest(agent)
        journal = agent.events(run.id)
        wake(owner)
    assert (run.status, desk.marks, agent.events(run.id)) == ("done", ["a", "b"], journal)


@needs_fork
def test_a_write_that_a_stalled_owner_may_yet_make_is_not_made_by_its_successor(desk, stalled):
    agent = desk.agent(desk.sender(reconcile=lambda *_: Happened() if desk.marks else DidNotHappen()))
    with stalled("step_started") as [owner]:
        os.waitpid(owner.pid, os.WUNTRACED)
        run = resume_latest(agent)
        assert f"may still be made by process {owner.pid}" in run.pending[0].message
        wake(owner)
    assert (agent.resume(run.id).status, desk.marks) == ("done", ["a", "b"])


def test_an_owner_renews_its_lease_during_a_long_step(desk, monkeypatch):
    def renewals(_):
        appends.clear()
        until(lambda: len(appends) >= 2)

    monkeypatch.setattr(type(desk.agent()._store), "lease_seconds", 0.01)
    agent, appends = desk.agent(desk.sender(after=renewals)), []
    append = agent._store.append
    agent._store.append = lambda *given, **more: appends.append(append(*given, **more))
    assert agent.run(plan='answer(send("a"))').status == "done"


def test_a_decision_that_comes_as_the_owner_lets_go_is_acted_on(desk):
    class Prompt(Watcher):
        def event(self, event):
            if event.kind == "run_waiting":
                desk.agent().decide(event.run_id, "q1", Reply("a"))

    agent = desk.agent()
    agent._runtime.watcher = Prompt()
    assert agent.run(plan='answer(send(ask("What?")))').answer == "sent a"


@needs_fork
@pytest.mark.parametrize("loop", ["shared", "own"])
def test_ctrl_c_lets_go_of_the_run_with_its_write_in_doubt(desk, loop):
    def own():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        slow = desk.agent(desk.sender(after=lambda _: time.sleep(99)))
        with pytest.raises(KeyboardInterrupt):
            slow.run(plan=PLAN) if loop == "shared" else asyncio.run(slow.arun(plan=PLAN))

    agent = desk.agent()
    with beside(own) as [owner]:
        until(lambda: desk.marks)
        os.kill(owner.pid, signal.SIGINT)
        assert owner.wait() == 0
    [run] = agent.runs()
    assert (run.status, kinds(run)) == ("waiting", ["in_doubt"])
    assert (settle(agent, run, Happened()).status, desk.marks) == ("done", ["a", "b"])


def test_a_stream_that_is_closed_early_leaves_a_run_to_resume(desk):
    async def look() -> int:
        return 7 if desk.marks else await asyncio.Future()

    async def watch():
        async with aclosing(agent.stream(plan="answer(look())")) as events:
            async for event in events:
                if event.kind == "step_started":
                    break

    agent = desk.agent(tool(look, effect="read"))
    asyncio.run(watch())
    desk.mark("ready")
    assert resume_latest(agent).answer == 7


@pytest.mark.parametrize("kind", ["run_started", "plan_accepted", "step_finished"])
def test_a_failure_in_whoever_watches_frees_the_run(desk, kind):
    class Broken(Watcher):
        def event(self, event):
            if event.kind == kind:
                raise BrokenPipeError

    agent = desk.agent()
    agent._runtime.watcher = Broken()
    with pytest.raises(BrokenPipeError):
        agent.run(plan=PLAN)
    assert (resume_latest(desk.agent()).status, desk.marks) == ("done", ["a", "b"])


# Cancelling


@needs_fork
def test_cancel_from_another_process_stops_what_it_can_and_reports_the_rest(desk):
    async def waiting() -> None:
        desk.mark("waiting")
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            raise ConnectionError("which would be worth a retry") from None

    def blocking() -> None:
        desk.mark("blocking")
        time.sleep(99)

    def shell(context: ToolContext) -> None:
        with subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(99)"]) as child:
            context.on_cancel(child.kill)
            desk.mark("shell")
        desk.mark(f"shell ended {child.returncode}")

    def own():
        model = ScriptedModel(['waiting()\nblocking()\nshell()\nsend("a")\nanswer(1)', "answer(2)"])
        tools = [tool(each, effect="read") for each in (waiting, blocking, shell)]
        assert desk.agent(*tools, desk.sender(), model=model).run("Work").status == "cancelled"
        assert len(model.prompts) == 1

    agent = desk.agent()
    with beside(own) as [owner]:
        until(lambda: len(desk.marks) == 3)
        run = agent.cancel(agent.runs()[0].id, by="ops")
        assert owner.wait() == 0
    assert run.error == "Cancelled by ops. Step 1.2 (blocking) could not be stopped, and was still running then."
    assert statuses(run) == ["cancelled"] * 3
    assert sorted(desk.marks) == ["blocking", "shell", "shell ended -9", "waiting"]


def test_an_async_tool_that_holds_out_is_reported_and_leads_to_nothing_more(desk):
    async def stubborn() -> str:
        desk.mark("started")
        while not gate.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)
        desk.mark("ended")
        return "late"

    gate, agent = threading.Event(), desk.agent(tool(stubborn, effect="read"), desk.sender())
    threading.Thread(target=lambda: until(lambda: desk.marks) and agent.cancel(agent.runs()[0].id)).start()
    run = agent.run(plan="answer(send(stubborn()))")
    journal = agent.events(run.id)
    gate.set()
    until(lambda: "ended" in desk.marks)
    assert "(stubborn) could not be stopped" in run.error
    assert (agent.resume(run.id).status, agent.events(run.id)) == ("cancelled", journal)


def test_a_write_that_is_cancelled_midway_may_have_taken_effect(desk):
    async def send(text: str) -> None:
        desk.mark(text)
        cancels.append(asyncio.create_task(agent.acancel(agent.runs()[0].id)))
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            raise ValueError("aborted") from None

    agent, cancels = desk.agent(send), []
    run = agent.run(plan=PLAN)
    assert (run.status, statuses(run), desk.marks) == ("cancelled", ["in_doubt"], ["a"])
    assert "Step 1.1 (send) may have taken effect." in run.error


def test_a_cancel_stops_the_very_next_change(desk):
    def cancel(_):
        threading.Thread(target=agent.cancel, args=[run_id := agent.runs()[0].id]).start()
        until(lambda: agent._store.posted(run_id) or any(each.kind == "cancel_asked" for each in agent.events(run_id)))

    agent = desk.agent(desk.sender(after=cancel))
    assert (agent.run(plan=PLAN).status, desk.marks) == ("cancelled", ["a"])


@needs_fork
def test_a_waiting_run_is_cancelled_for_good_by_an_agent_without_its_tools(desk):
    agent = desk.agent(desk.sender(approval=True))
    run = agent.run(plan=PLAN)
    elsewhere(lambda: desk.agent(print).cancel(run.id))
    with pytest.raises(SurefootError, match="no open request"):
        settle(agent, run, Approve())
    run = agent.resume(run.id)
    assert (run.status, run.pending, statuses(run), desk.marks) == ("cancelled", [], ["cancelled"], [])


@needs_fork
def test_cancelling_a_crashed_run_tells_of_its_write(desk):
    killed(lambda: desk.agent(desk.sender(after=lambda _: die())).run(plan=PLAN))
    assert "may have taken effect" in desk.agent().cancel(desk.agent().runs()[0].id).error


def test_cancelling_leaves_a_finished_run_alone_but_ends_one_that_could_have_gone_on(desk):
    agent = desk.agent(model=ScriptedModel([]))
    assert agent.cancel(agent.run(plan=PLAN).id).status == "done"
    unreached = agent.run("Work")
    assert (unreached.status, agent.cancel(unreached.id).status) == ("failed", "cancelled")
    assert desk.agent(model=ScriptedModel(["answer(1)"])).resume(unreached.id).status == "cancelled"
