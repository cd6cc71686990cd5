"""Starting and stopping: what is under way is finished, and what is left is resumed."""

import asyncio
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support import until
from web.helpers import PATIENCE, TOKEN, Office, client_of, serving

from surefoot import Agent, Approve, Reply
from surefoot.protocols import Watcher
from surefoot.testing import ScriptedModel, call
from surefoot.web import create_app

TOOLS = '''
import os, time
from surefoot import tool

@tool
def write(name: str) -> str:
    """Notes that it has begun, and ends once there is a file of that name."""
    with open("begun", "a") as file:
        file.write(name)
    while not os.path.exists(name):
        time.sleep(0.01)
    return name
'''


@pytest.mark.parametrize(
    ("plan", "replies"),
    [
        ("hold('a')\nsend('b')\nanswer(1)", []),
        ("x = hold('a')\nsend(think('Next?', x))\nanswer(1)", ["b"]),
        ("delegate('Both')\nanswer(1)", [call("hold", name="a"), call("send", text="b"), "Done"]),
        ("subplan('Both')\nanswer(1)", ["hold('a')\nsend('b')\nanswer(0)"]),
        ("hold('a')\nreplan('And now?')", ["send('b')\nanswer(1)"]),
    ],
)
def test_a_drained_run_finishes_its_step_starts_no_other_and_resumes(plan, replies):
    office, model = Office(), ScriptedModel(replies)
    agent = Agent(office.tools, model=model, store=":memory:")

    async def drained():
        session = await agent._runtime.begin("Go", plan, Watcher())
        advancing = asyncio.create_task(agent._runtime.advance(session, None))
        await asyncio.to_thread(until, lambda: office.entered)
        session.drain()
        office.opened.add("a")
        calls = len(model.prompts)
        return await advancing, calls

    run, calls = asyncio.run(drained())
    assert (run.status, run.pending, office.sent, len(model.prompts)) == ("running", [], [], calls)
    assert [step.status for step in run.steps if step.tool == "hold"] == ["done"]
    assert run.interrupted and agent.get(run.id).interrupted and agent.runs()[0].interrupted
    run = agent.resume(run.id)
    assert (run.answer, run.interrupted, office.entered, office.sent) == (1, False, ["a"], ["b"])


def test_a_run_that_was_decided_while_no_server_ran_is_resumed_and_one_that_waits_is_left():
    agent = Agent(store=":memory:")
    decided, waiting = (agent.run(plan="answer(ask('Who?'))") for _ in range(2))
    agent.decide(decided.id, "q1", Reply("Ann"))
    with serving(create_app(agent, token=TOKEN)):
        until(lambda: agent.get(decided.id).answer == "Ann")
    assert agent.events(waiting.id)[-1].kind == "run_waiting"
    assert "run_resumed" not in [event.kind for event in agent.events(waiting.id)]


def test_a_run_whose_tools_are_gone_is_left_with_a_warning(caplog, tmp_path):
    first = Agent(Office().tools, store=tmp_path / "runs.db")
    run = first.run(plan="answer(pay('x'))")
    first.decide(run.id, "q1", Approve())
    with serving(create_app(Agent(store=tmp_path / "runs.db"), token=TOKEN)):
        until(lambda: "the tool 'pay' is missing" in caplog.text)
    assert first.resume(run.id).status == "done"


def test_one_persons_server_leaves_anothers_run_but_one_for_many_callers_resumes_it(caplog, tmp_path):
    ann, bob = (Agent(Office().tools, store=tmp_path / "runs.db", memory=who) for who in ("ann", "bob"))
    run = bob.run(plan="answer(pay('x'))")
    bob.decide(run.id, "q1", Approve())
    with serving(create_app(ann, token=TOKEN)):
        until(lambda: "belongs to another scope" in caplog.text)
    assert bob.get(run.id).status == "waiting"
    with serving(create_app(ann, identify=lambda request: None)):
        until(lambda: bob.get(run.id).status == "done")


@contextmanager
def command(folder, *flags, token=TOKEN):
    words = [sys.executable, "-m", "surefoot", "serve", "--tools", "tools.py", "--yes", *flags]
    environment = os.environ | {"SUREFOOT_TOKEN": token}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd=folder, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_the_command_is_stopped_killed_and_started_again(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (begun := tmp_path / "begun").touch()
    body, key = {"plan": "answer([write(name) for name in 'abc'])"}, {"Idempotency-Key": "one"}
    with command(tmp_path, "--port", "0", token="") as process:
        url, _, fresh = process.stdout.readline().strip().partition("#token=")
        assert url.startswith("http://127.0.0.1:")
        with client_of(url) as api:
            api.headers["Authorization"] = f"Bearer {fresh}"
            port = str(api.base_url.port)
            with command(tmp_path, "--port", port) as second:
                line = f"error: Port {port} is in use. Stop what has it, or choose another with --port.\n"
                assert (second.communicate(timeout=PATIENCE), second.returncode) == (("", line), 2)
            run = api.post("runs", json=body, headers=key).json()
            until(begun.read_text)
            with api.events(run) as events:
                process.terminate()
                until(lambda: api.get("health").status_code == 503)
                assert api.post("runs", json=body).status_code == 503
                (tmp_path / "a").touch()
                assert list(events)[-1]["data"]["result"] == "a"
        assert (process.wait(PATIENCE), begun.read_text()) == (0, "a")

    with command(tmp_path, "--port", port) as process:
        assert process.stdout.readline() == f"{url}\n"
        until(lambda: begun.read_text() == "ab")
    assert Agent(store=tmp_path / ".surefoot/runs.db").runs()[0].interrupted

    (tmp_path / "c").touch()
    with command(tmp_path, "--port", port) as process, client_of(process.stdout.readline().strip()) as api:
        again = api.post("runs", json=body, headers=key, params={"wait": PATIENCE}).json()
        assert (again["id"], again["pending"][0]["kind"]) == (run["id"], "in_doubt")
        assert api.decide(run, "happened", again["pending"][0]["id"], value="b").json()["answer"] == ["a", "b", "c"]
    assert begun.read_text() == "abc"
    journal = Agent(store=tmp_path / ".surefoot/runs.db").events(run["id"])
    approval, _ = (each for each in journal if each.kind == "decided")
    assert (approval.decision, approval.by.endswith(" (--yes)")) == ("approve", True)


NAP = "import time\ntime.sleep(3600)\nsend('a')\ntime.sleep(3600)\nanswer(1)"


def test_two_servers_wake_a_run_that_fell_asleep_before_they_started(tmp_path, skip):
    office = Office()
    first, second = (Agent(office.tools, store=tmp_path / "runs.db") for _ in range(2))
    run = first.run(plan=NAP)
    skip(3600)
    with serving(create_app(first, token=TOKEN)) as api, serving(create_app(second, token=TOKEN)):
        until(lambda: office.sent and first.get(run.id).wakes_at)
        [listed] = api.get("runs").json()["runs"]
        assert listed["wakes_at"] == first.get(run.id).to_dict()["wakes_at"]
        skip(3600)
        assert api.get(f"runs/{run.id}", params={"wait": PATIENCE}).json()["answer"] == 1
    assert office.sent == ["a"]


def test_a_sleeper_that_the_server_cannot_run_is_told_of_once_and_holds_up_no_other(tmp_path, skip, caplog):
    foreign = Agent(Office().tools, store=tmp_path / "runs.db").run(plan=NAP)
    agent = Agent(store=tmp_path / "runs.db")
    with serving(create_app(agent, token=TOKEN)):
        for _ in range(2):
            agent.run(plan="import time\ntime.sleep(3600)\nanswer(1)")
            skip(3600)
            until(lambda: agent.runs()[0].status == "done")
    assert caplog.text.count(f"Run {foreign.id} was not woken") == 1


def test_the_commands_scope_is_that_of_its_runs_even_with_no_memory(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    with (
        command(tmp_path, "--port", "0", "--scope", "ann", "--no-memory") as process,
        client_of(process.stdout.readline().strip()) as api,
    ):
        assert api.start(plan="answer(1)")["scope"] == "ann"
