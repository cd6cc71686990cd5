"""Taking a run's changes back."""

import pytest
from engine.helpers import die, killed, kinds, needs_fork, resume_latest, settle, statuses

from surefoot import Approve, DidNotHappen, Happened, folder_tools, tool
from surefoot.testing import ScriptedModel, call

PLAN = 'for each in "abc":\n    send(each)\nanswer(1)'


def recaller(desk, before=None, after=None, **options):
    def recall(arguments, result):
        assert result == f"sent {arguments['text']}"
        desk.sender(before, after)(f"-{arguments['text']}")

    return desk.sender(undo=recall, **options)


def test_changes_are_undone_newest_first_and_only_once(desk):
    agent = desk.agent(recaller(desk))
    run_id = agent.run(plan=PLAN).id
    for _ in range(2):
        run = agent.undo(run_id, by="ops")
        assert (statuses(run), run.not_undone, desk.marks[3:]) == (["undone"] * 3, {}, ["-c", "-b", "-a"])
    assert {event.by for event in agent.events(run_id) if event.kind == "undo_asked"} == {"ops"}


def test_the_order_is_that_in_which_they_were_made_not_asked_for(desk):
    agent = desk.agent(recaller(desk, approval=lambda arguments, context: arguments["text"] == "a", resource="{text}"))
    run = settle(agent, agent.run(plan='send("a")\nsend("b")\nanswer(1)'), Approve())
    agent.undo(run.id)
    assert desk.marks == ["b", "a", "-a", "-b"]


def test_nested_changes_are_undone_and_a_reused_one_only_once(desk):
    replies = [
        'send("a")\nanswer(delegate(str(1 / 0)))',
        'send("a")\nanswer(delegate("Go on"))',
        call("send", text="b"),
        "ok",
    ]
    agent = desk.agent(recaller(desk), model=ScriptedModel(replies))
    agent.undo(agent.run("Send").id)
    assert desk.marks == ["a", "b", "-b", "-a"]


def test_what_cannot_be_undone_is_listed_and_can_be_tried_again(desk):
    def refuse(text):
        if text == "-b" and locked:
            raise PermissionError("b is locked")

    agent, locked = desk.agent(recaller(desk, before=refuse), desk.sender(name="post")), True
    run = agent.undo(agent.run(plan='send("a")\nsend("b")\npost("c")\nanswer(1)').id)
    assert (run.not_undone, desk.marks[3:]) == ({"1.2": "b is locked", "1.3": "post has no undo function."}, ["-a"])
    locked = False
    assert (list(agent.undo(run.id).not_undone), desk.marks[3:]) == (["1.3"], ["-a", "-b"])


def test_an_idempotent_step_that_failed_but_may_have_taken_effect_is_listed(desk):
    def lose(text):
        raise TimeoutError("no reply")

    agent = desk.agent(desk.sender(after=lose, effect="idempotent", retries=0, undo=print))
    [reason] = agent.undo(agent.run(plan=PLAN).id).not_undone.values()
    assert "may have taken effect" in reason


@needs_fork
@pytest.mark.parametrize(("moment", "decision"), [("before", DidNotHappen()), ("after", Happened())])
def test_a_compensation_cut_short_by_a_crash_is_in_doubt_and_happens_once(desk, moment, decision):
    agent = desk.agent(recaller(desk))
    run = agent.run(plan=PLAN)
    killed(lambda: desk.agent(recaller(desk, **{moment: lambda text: text == "-b" and die()})).undo(run.id))
    for go_on in (agent.resume, agent.undo):
        run = go_on(run.id)
        assert (run.status, kinds(run)) == ("waiting", ["in_doubt"]) and "undoing" in run.pending[0].message
    run = settle(agent, run, decision)
    assert (run.status, statuses(run), desk.marks[3:]) == ("done", ["undone"] * 3, ["-c", "-b", "-a"])


@needs_fork
@pytest.mark.parametrize(
    ("moment", "decision", "marks"),
    [("before", DidNotHappen(), ["a", "-a"]), ("after", Happened("sent b"), ["a", "b", "-b", "-a"])],
)
def test_undoing_a_crashed_run_first_settles_its_write(desk, moment, decision, marks):
    killed(lambda: desk.agent(desk.sender(**{moment: lambda text: text == "b" and die()})).run(plan=PLAN))
    agent = desk.agent(recaller(desk))
    run = settle(agent, agent.undo(agent.runs()[0].id), decision)
    assert (run.status, desk.marks) == ("cancelled", marks)
    assert set(statuses(run)) <= {"undone", "cancelled"}


def test_an_undone_run_does_not_go_on(desk):
    agent = desk.agent(recaller(desk))
    run = agent.undo(agent.run(plan='send("a")\nsend(ask("Next?"))\nanswer(1)').id)
    assert (agent.resume(run.id).status, run.pending, desk.marks) == ("cancelled", [], ["a", "-a"])


@pytest.mark.parametrize(
    ("ending", "status", "marks"),
    [("answer(1 / 0)", "failed", ["a", "-a"]), ('give_up("no")', "failed", ["a", "-a"]), ("answer(1)", "done", ["a"])],
)
def test_undo_on_failure(desk, ending, status, marks):
    run = desk.agent(recaller(desk), undo_on_failure=True).run(plan=f'send("a")\n{ending}')
    assert (run.status, desk.marks) == (status, marks)


def test_a_model_that_is_down_is_no_reason_to_undo(desk):
    run = desk.agent(recaller(desk), model=ScriptedModel(['send("a")\nreplan("go on")']), undo_on_failure=True).run(
        "Go"
    )
    assert (run.status, desk.marks) == ("failed", ["a"])
    assert desk.agent(recaller(desk), model=ScriptedModel(["answer(1)"])).resume(run.id).status == "done"


@needs_fork
def test_undo_on_failure_goes_on_after_a_crash(desk):
    dying = desk.agent(recaller(desk, after=lambda _: die()), undo_on_failure=True)
    killed(lambda: dying.run(plan='send("a")\nsend("b")\ngive_up("no")'))
    agent = desk.agent(recaller(desk))
    run = settle(agent, resume_latest(agent), Happened())
    assert (run.status, run.error, desk.marks) == ("failed", "no", ["a", "b", "-b", "-a"])


def test_an_async_compensation_is_awaited(desk):
    async def recall(arguments, result):
        desk.mark("recalled")

    agent = desk.agent(tool(desk.sender(), undo=recall))
    assert statuses(agent.undo(agent.run(plan='answer(send("a"))').id)) == ["undone"]
    assert desk.marks == ["a", "recalled"]


def test_the_folder_tools_undo_byte_for_byte_unless_a_file_has_changed(desk):
    (folder := desk.folder / "work").mkdir()
    (folder / "old.txt").write_bytes(old := b"\xff\xfeo\x00l\x00d\x00\r\x00\n\x00")
    plan = 'for path in ["old.txt", "new/a.txt", "old.txt", "mine.txt"]:\n    write_file(path, path * 2)\nanswer(1)'
    run = desk.agent(*folder_tools(folder)).run(plan=plan)
    (folder / "mine.txt").write_text("edited since")
    [reason] = desk.agent(*folder_tools(folder)).undo(run.id).not_undone.values()
    assert "'mine.txt' has changed since" in reason
    found = {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".surefoot"}
    assert found == {"old.txt": old, "mine.txt": b"edited since"}
