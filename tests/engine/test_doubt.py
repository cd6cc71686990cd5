"""A write whose outcome is unknown is settled by its reconcile function or by a person, and never guessed."""

import asyncio
import threading
import urllib.error
from types import SimpleNamespace

import pytest
from engine.helpers import die, elsewhere, killed, kinds, needs_fork, resume_latest, settle, statuses
from support import until

from surefoot import Approve, DidNotHappen, Happened, Retry, SurefootError, ToolContext, tool
from surefoot.engine.threads import keys_under_way
from surefoot.testing import ScriptedModel
from surefoot.tools.failures import Effect, effect_of

PLAN = 'receipt = send("a")\nsend("b")\nanswer(receipt)'


def failing(error, times=1):
    errors = [error] * times

    def fail(text):
        if errors:
            raise errors.pop()

    return fail


@needs_fork
def test_a_write_killed_before_its_result_is_saved_is_in_doubt_until_settled(desk):
    killed(lambda: desk.agent(desk.sender(after=lambda _: die())).run(plan=PLAN))
    agent = desk.agent()
    for _ in range(2):
        run = resume_latest(agent)
        assert (run.status, statuses(run), desk.marks) == ("waiting", ["in_doubt"], ["a"])
    assert [(each.kind, each.tool, each.arguments) for each in run.pending] == [("in_doubt", "send", {"text": "a"})]
    run = settle(agent, run, Happened("found it"))
    assert (run.status, run.answer, desk.marks) == ("done", "found it", ["a", "b"])


@needs_fork
def test_a_write_that_did_not_happen_is_run_and_a_second_crash_brings_a_second_doubt(desk):
    dying = desk.agent(desk.sender(before=lambda _: die()))
    killed(lambda: dying.run(plan=PLAN))
    agent = desk.agent()
    first = resume_latest(agent)
    killed(lambda: settle(dying, first, DidNotHappen()))
    second = resume_latest(agent)
    assert kinds(second) == ["in_doubt"] and second.pending[0].id != first.pending[0].id
    assert (settle(agent, second, DidNotHappen()).answer, desk.marks) == ("sent a", ["a", "b"])


@needs_fork
@pytest.mark.parametrize("moment", ["before", "after"])
def test_reconcile_settles_it_with_the_key_that_the_tool_had(desk, moment):
    def charge(context: ToolContext) -> str:
        if moment == "before" and dying:
            die()
        desk.mark(context.key)
        return die() if dying else "charged"

    async def reconcile(arguments, key):
        return Happened("charged") if key in desk.marks else DidNotHappen()

    agent, dying = desk.agent(tool(charge, reconcile=reconcile)), True
    killed(lambda: agent.run(plan="answer(charge())"))
    dying = False
    run = resume_latest(agent)
    assert (run.answer, len(desk.marks)) == ("charged", 1)
    assert [event.by for event in agent.events(run.id) if event.kind == "decided"] == ["reconcile"]


@pytest.mark.parametrize(
    ("reconcile", "told"),
    [(lambda *_: None, "cannot tell"), (lambda *_: False, "cannot tell"), (lambda *_: 1 / 0, "division by zero")],
)
def test_a_person_decides_when_reconcile_cannot(desk, reconcile, told):
    run = desk.agent(desk.sender(after=failing(ConnectionResetError()), reconcile=reconcile)).run(plan=PLAN)
    assert (kinds(run), desk.marks) == (["in_doubt"], ["a"])
    assert told in run.pending[0].message


@needs_fork
def test_an_idempotent_step_runs_again_with_the_same_key(desk):
    def put(context: ToolContext) -> int:
        desk.mark(context.key)
        return len(desk.marks) if len(desk.marks) > 1 else die()

    agent = desk.agent(tool(put, effect="idempotent"))
    killed(lambda: agent.run(plan="answer([put(), put()])"))
    assert resume_latest(agent).answer == [2, 3]
    assert desk.marks[0] == desk.marks[1] != desk.marks[2]


def test_a_write_that_times_out_is_in_doubt_and_the_plan_cannot_catch_that(desk):
    async def send(text: str) -> None:
        desk.mark(text)
        await asyncio.Future()

    run = desk.agent(tool(send, timeout=0.01)).run(plan='try:\n  send("a")\nexcept Exception:\n  send("a")\nanswer(1)')
    assert (run.status, kinds(run), desk.marks) == ("waiting", ["in_doubt"], ["a"])
    assert "timed out after 0.01 s" in run.pending[0].message


def test_a_time_out_is_in_doubt_whatever_the_tool_makes_of_being_cancelled(desk):
    async def send() -> None:
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            raise Retry from None

    assert kinds(desk.agent(tool(send, timeout=0.01)).run(plan="answer(send())")) == ["in_doubt"]


@needs_fork
def test_reconcile_is_not_believed_in_any_process_while_the_function_is_still_running(desk):
    gate = threading.Event()

    def reconcile(arguments, key):
        return Happened("late") if desk.marks else DidNotHappen()

    def resume_next_door():
        assert kinds(resume_latest(desk.agent(desk.sender(reconcile=reconcile)))) == ["in_doubt"]

    agent = desk.agent(desk.sender(before=lambda _: gate.wait(), timeout=0.2, reconcile=reconcile))
    run = agent.run(plan='answer(send("a"))')
    assert "still running" in run.pending[0].message
    assert kinds(agent.resume(run.id)) == ["in_doubt"]
    elsewhere(resume_next_door)
    gate.set()
    until(lambda: desk.marks and not keys_under_way())
    assert (agent.resume(run.id).answer, desk.marks) == ("late", ["a"])


@pytest.mark.parametrize("slow", ["send", "undo"])
def test_a_person_cannot_say_that_a_call_did_not_happen_while_it_is_still_running(desk, slow):
    gate = threading.Event()

    def undo(arguments, result):
        gate.wait()
        desk.mark("-a")

    agent = desk.agent(desk.sender(before=lambda _: slow == "send" and gate.wait(), timeout=0.2, undo=undo))
    run = agent.run(plan='send("a")\nanswer(1)')
    run = agent.undo(run.id) if slow == "undo" else run
    with pytest.raises(SurefootError, match="still running"):
        settle(agent, run, DidNotHappen())
    gate.set()
    until(lambda: not keys_under_way())
    assert (settle(agent, run, Happened()).status, desk.marks) == ("done", ["a", "-a"] if slow == "undo" else ["a"])


def test_a_write_that_keeps_not_happening_fails_in_the_end(desk):
    send = desk.sender(before=failing(TimeoutError("slow"), 9), reconcile=lambda *_: DidNotHappen(), retries=1)
    run = desk.agent(send).run(plan=PLAN)
    assert (run.status, run.steps[0].attempts, desk.marks) == ("failed", 2, [])
    assert "did not take effect" in run.error


@pytest.mark.parametrize(
    ("error", "status", "marks"),
    [(Retry(), "done", ["a", "b"]), (ValueError("no"), "failed", []), (ConnectionRefusedError(), "failed", [])],
)
def test_a_write_is_tried_again_only_on_retry(desk, error, status, marks):
    assert (desk.agent(desk.sender(before=failing(error))).run(plan=PLAN).status, desk.marks) == (status, marks)


def caused(error, by):
    error.__context__ = by
    return error


def like(*names):
    """An error of a library that is not installed, with the names of its class and then its bases."""
    kind = Exception
    for name in reversed(names):
        kind = type(name, (kind,), {})
    return kind()


def http(status):
    error = Exception()
    error.response = SimpleNamespace(status_code=status)
    return error


@pytest.mark.parametrize(
    ("error", "in_doubt"),
    [
        (like("ReadTimeout", "TimeoutException", "TransportError"), True),
        (like("RemoteProtocolError", "ProtocolError", "TransportError"), True),
        (BrokenPipeError(), True),
        (http(504), True),
        (caused(RuntimeError(), http(502)), True),
        (caused(RuntimeError(), ConnectionResetError()), True),
        (urllib.error.URLError(TimeoutError()), True),
        (ExceptionGroup("", [ValueError(), TimeoutError()]), True),
        (caused(TimeoutError(), ConnectionRefusedError()), True),  # One host refused, and the next went silent.
        (caused(like("ConnectTimeout", "TimeoutException"), TimeoutError()), False),
        (caused(ConnectionError(), ConnectionRefusedError()), False),
        (urllib.error.URLError(ConnectionRefusedError()), False),
        (caused(Retry(), TimeoutError()), False),
        (http(404), False),
    ],
)
def test_which_errors_leave_doubt(error, in_doubt):
    assert (effect_of(error, tool(lambda: None, name="pay")) is Effect.IN_DOUBT) == in_doubt


def test_branches_that_do_not_depend_on_a_doubt_go_on(desk):
    send = desk.sender(after=lambda text: text == "a" and failing(TimeoutError())(text), resource="{text}")
    run = desk.agent(send).run(plan='send("a")\nsend("b")\nsend("a")\nanswer(1)')
    assert (kinds(run), sorted(desk.marks)) == (["in_doubt"], ["a", "b"])


def test_the_planner_is_not_asked_while_a_write_beside_the_failure_is_in_doubt(desk):
    def lose(text):
        raise TimeoutError

    def refuse(text):
        until(lambda: desk.marks)
        raise ValueError("no")

    tools = [desk.sender(after=lose, resource="a"), desk.sender(before=refuse, name="post", resource="b")]
    model = ScriptedModel(['post("x")\nsend("a")\nanswer(1)', 'answer("ok")'])
    agent = desk.agent(*tools, model=model)
    run = agent.run("Send it")
    assert (kinds(run), len(model.prompts)) == (["in_doubt"], 1)
    assert (settle(agent, run, Happened("sent")).answer, desk.marks) == ("ok", ["a"])
    assert "send(text='a') gave 'sent'" in model.prompts[1]


@needs_fork
def test_a_doubt_comes_before_an_approval_that_the_tool_has_gained_since(desk):
    killed(lambda: desk.agent(desk.sender(after=lambda _: die())).run(plan=PLAN))
    agent = desk.agent(desk.sender(approval=True))
    run = resume_latest(agent)
    assert kinds(run) == ["in_doubt"]
    run = settle(agent, run, Happened("sent a"))
    assert (settle(agent, run, Approve()).status, desk.marks) == ("done", ["a", "b"])


def test_an_interrupted_write_waits_to_be_settled(desk):
    agent = desk.agent(desk.sender(after=failing(KeyboardInterrupt())))
    with pytest.raises(KeyboardInterrupt):
        agent.run(plan=PLAN)
    [run] = agent.runs()
    assert (run.status, kinds(run)) == ("waiting", ["in_doubt"])
    assert (settle(agent, run, Happened("sent a")).status, desk.marks) == ("done", ["a", "b"])


@pytest.mark.parametrize(
    ("decision", "message"), [(Happened(), "the plan uses the result of send"), (Happened(7), "not what send returns")]
)
def test_a_result_that_is_missing_or_of_another_type_leaves_the_doubt_open(desk, decision, message):
    agent = desk.agent(desk.sender(after=failing(TimeoutError())))
    run = agent.run(plan=PLAN)
    with pytest.raises(SurefootError, match=message):
        settle(agent, run, decision)
    assert settle(agent, run, Happened("sent a")).answer == "sent a"


def test_a_write_whose_result_cannot_be_kept_is_not_made_again(desk):
    def make() -> object:
        desk.mark("made")
        return threading.Lock()

    model = ScriptedModel(["answer(make())", "make()\nanswer(1)", "answer(2)"])
    assert (desk.agent(make, model=model).run("Make it").answer, desk.marks) == (2, ["made"])


def test_a_patch_does_not_repeat_a_write_that_ran_ahead_on_a_value_that_has_since_changed(desk):
    def refuse(text):
        until(lambda: desk.marks)
        raise ValueError("no")

    tools = [
        tool(lambda: len(desk.marks), name="count", effect="read", resource="mail"),
        desk.sender(resource="mail"),
        desk.sender(before=refuse, name="post", resource="post"),
        tool(lambda: None, name="fax", resource="post"),
    ]
    model = ScriptedModel(['post("x")\nsend(f"number {count()}")\nanswer(1)', "fax()\ncarry_on()"])
    assert (desk.agent(*tools, model=model).run("Send both").status, desk.marks) == ("done", ["number 0"])


def test_reads_that_failed_ahead_of_a_patch_are_not_made_again(desk):
    async def look(n: int) -> None:
        desk.mark(n)
        await asyncio.sleep(0)
        raise ValueError("no")

    model = ScriptedModel(["for n in range(2):\n    look(n)\nanswer(1)", "carry_on()", "carry_on()"])
    assert (desk.agent(tool(look, effect="read"), model=model).run("Look").answer, desk.marks) == (1, ["0", "1"])


@needs_fork
def test_a_recorded_reply_is_never_asked_for_again(desk):
    replies = ['note = think("Word it")\nsend(note)\nanswer(note)', "Dear Sir"]
    killed(lambda: desk.agent(desk.sender(before=lambda _: die()), model=ScriptedModel(replies)).run("Write"))
    agent = desk.agent(model=(model := ScriptedModel([])))
    assert (settle(agent, resume_latest(agent), DidNotHappen()).answer, model.prompts) == ("Dear Sir", [])


def other_parameters(text: str, copies: int) -> str: ...


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda send: tool(send, name="post"), "the tool 'send' is missing"),
        (lambda _: tool(other_parameters, name="send"), r"parameters of 'send' have changed \(it was send\(text\)\)"),
        (lambda send: tool(send, effect="read"), r"effect of 'send' has changed \(it was 'write'\)"),
    ],
)
def test_resuming_with_other_tools_names_the_tool_and_loses_nothing(desk, change, told):
    agent = desk.agent(approve="writes")
    run = agent.run(plan=PLAN)
    agent.decide(run.id, run.pending[0].id, Approve())
    journal = agent.events(run.id)
    with pytest.raises(SurefootError, match=told):
        desk.agent(change(desk.sender())).resume(run.id)
    assert agent.events(run.id) == journal
    assert (agent.resume(run.id).status, desk.marks) == ("done", ["a", "b"])
