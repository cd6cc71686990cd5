"""On a real Postgres and a real Temporal. Most workers here are threads; those that must die are processes."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from importlib.util import find_spec
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from cluster.ledger_tools import TOOLS, entries, far_write, increment, wait, write
from cluster.rig import Fleet, Temporal, tls_front
from cluster.storm import storm
from postgres_server import free_port
from support import unavailable, until

from surefoot import (
    Agent,
    Approve,
    DidNotHappen,
    Happened,
    Reply,
    Retry,
    SurefootError,
    ToolContext,
    Usage,
    cluster,
    tool,
)
from surefoot.cluster import Cluster
from surefoot.protocols import Watcher
from surefoot.testing import ScriptedModel
from surefoot.util.blocking import _start_loop
from surefoot.views.index import view
from surefoot.views.reading import Reading


@pytest.fixture(scope="module")
def temporal():
    if not (shutil.which("temporal") and find_spec("temporalio")):
        unavailable("install the Temporal CLI, and the extra `cluster`")
    with Temporal() as server:
        yield server


@pytest.fixture(scope="module")
def store(postgres):
    return postgres.emptied()


@pytest.fixture
def site(temporal):
    return Cluster(temporal.address, queue=f"q{uuid.uuid4().hex[:8]}")


@pytest.fixture
def make(site, store, monkeypatch):
    """Agents that share a queue which no other test has."""
    monkeypatch.setattr("surefoot.cluster.link.PATIENCE_SECONDS", 0.2)
    made = []

    def make(tools=TOOLS, **options):
        made.append(Agent(tools, **{"store": store, "cluster": site, **options}))
        return made[-1]

    yield make
    for agent in made:
        agent._store.close()


@pytest.fixture
def ledger(tmp_path):
    return str(tmp_path / "ledger")


def everywhere(agent, **options):
    return cluster.Worker(agent, queues=[agent._runtime.submitter.cluster.queue, "far"], **options)


def submit(agent, plan):
    """As a submitter that leaves at once."""

    async def begin():
        session = await agent._runtime.begin(None, plan, Watcher())
        session.close()
        return session.state.id

    return asyncio.run(begin())


def still(agent, run_id):
    until(lambda: (found := agent._store.summary(run_id)).status != "running" and not found.owned)
    return agent.get(run_id)


def said(agent, run_id, words):
    def find():
        told = (each for each in agent.events(run_id) if each.kind in ("run_delayed", "step_progressed"))
        return [text for each in told if words in (text := getattr(each, "reason", None) or each.message)]

    return until(find)[0]


def texts(ledger):
    return [text for text, *_ in entries(ledger)]


# As it is locally


def test_the_library_submits_follows_decides_forks_and_undoes(make):
    done = []
    order = tool(lambda item: done.append(item), name="order", undo=lambda given, _: done.remove(given["item"]))
    never = tool(lambda item: 1 / 0, name="order")
    agent = make([never], model=ScriptedModel([]), approve="writes")
    model = ScriptedModel(['order(item="fig")\nanswer(3)'])

    async def kinds(run_id):
        return [event.kind async for event in agent.stream(plan="answer(1)", after=run_id)]

    with cluster.Worker(make([order], model=model)):
        run = agent.run("Order figs", returns=int)
        assert (run.status, [each.kind for each in run.pending], done) == ("waiting", ["plan"], [])
        assert not agent._store.summary(run.id).owned
        agent.decide(run.id, run.pending[0].id, Approve())
        run = agent.resume(run.id)
        assert (run.status, run.answer, run.usage.model_calls, done) == ("done", 3, 1, ["fig"])
        assert agent.fork(run.id, run.steps[0].id).status == "waiting"
        assert [step.status for step in agent.undo(run.id).steps] == ["undone"] and done == []
        seen = asyncio.run(kinds(run.id))
        assert (seen[0], seen[-1]) == ("run_started", "run_finished")


def test_two_servers_share_the_runs(make, ledger):
    from fastapi.testclient import TestClient

    from surefoot.web import create_app

    def server():
        app = create_app(make(approve="writes"), token="a-token-for-this-test")
        return TestClient(app, "http://localhost", headers={"Authorization": "Bearer a-token-for-this-test"})

    with server() as second:
        with server() as first:
            run = first.post("/api/v1/runs", json={"plan": f"answer(write({ledger!r}, 'a'))"}).json()
        path = f"/api/v1/runs/{run['id']}"
        assert [second.get(path).json()[name] for name in ("status", "interrupted")] == ["running", False]
        with cluster.Worker(make()):
            assert second.get(path, params={"wait": 60}).json()["status"] == "waiting"
            second.post(f"{path}/requests/q1", json={"decision": "approve"}).raise_for_status()
            assert until(lambda: second.get(path).json()["answer"]) == "a"
    assert texts(ledger) == ["a"]


def test_a_submitter_that_dies_as_soon_as_the_run_is_stored_strands_nothing(make):
    agent = make()

    async def die():
        session = await agent._runtime.begin(None, "answer(increment(1))", Watcher())
        session.journal.lease.drop()
        return session.state.id

    run_id = asyncio.run(die())
    with cluster.Worker(make()):
        assert still(agent, run_id).answer == 2


def test_a_run_that_temporal_has_lost_is_sent_again_by_its_follower(make):
    from surefoot.cluster.link import run_workflow

    agent = make()
    link = agent._runtime.submitter._link
    with ThreadPoolExecutor() as pool:
        following = pool.submit(agent.run, plan="answer('again')")
        run_id = until(lambda: [each.id for each in agent.runs(1) if each.plan == "answer('again')"])[0]
        assert "has no worker. Start one with: surefoot worker" in said(agent, run_id, "no worker")
        assert "has no worker" in view(Reading(agent.events(run_id)), "summary")["delay"]
        link.soon(link._client.get_workflow_handle(run_workflow(run_id)).terminate()).result()
        with cluster.Worker(make()):
            assert following.result(120).answer == "again"


def test_a_run_that_waits_for_a_time_holds_no_worker(make, ledger, monkeypatch):
    monkeypatch.setattr("surefoot.cluster.activities.SHORTEST_REST", timedelta(seconds=0.5))
    monkeypatch.setattr("surefoot.cluster.activities.HEAD_START", timedelta(seconds=0.2))
    agent = make()
    with cluster.Worker(make(), slots=1):
        distant = submit(agent, "answer(timed(\"increment(1).not_before('9d')\"))")
        until(lambda: agent.get(distant).steps and agent._store.summary(distant).queued)
        run = agent.run(plan=f"answer(timed(\"write({ledger!r}, 'late').not_before(2)\"))")
        assert run.answer == ["late"] and entries(ledger)[0][2] >= run.started.timestamp() + 2
        assert sum(each.kind == "run_resumed" for each in agent.events(distant)) == 1
        assert agent.cancel(distant).status == "cancelled"


def test_a_worker_that_does_not_fit_says_why_and_leaves_the_run(make, ledger, caplog):
    agent = make([tool(write, approval=True), increment])
    with cluster.Worker(make([write])):
        run_id = submit(agent, "answer(increment(1))")
        reason = said(agent, run_id, "leaves it to another")
        assert "the tool 'increment' is missing" in reason and "the tool 'write' differs" in reason
        with cluster.Worker(agent):
            assert still(agent, run_id).answer == 2
        assert caplog.text.count(reason) == 1

        unwanted = submit(agent, "answer(2)")
        said(agent, unwanted, "leaves it to another")
        assert make([write]).resume(unwanted).answer == 2  # It then needs only what that agent has.


# Placement


def test_placed_steps_fail_retry_ask_reconcile_and_undo_on_their_own_worker(make):
    def tools(seen):
        def flaky(context: ToolContext) -> str:
            seen.append(context.key)
            if len(seen) == 1:
                raise Retry
            return context._ask("Which?", {"type": "string"})

        def cut_off() -> int:
            raise ConnectionResetError

        def refuse() -> int:
            raise KeyError("no such row")

        def echo(value: object) -> object:
            return value

        return [
            tool(flaky, queue="far", undo=lambda _, result: seen.append(f"undid {result}")),
            tool(cut_off, queue="far", reconcile=lambda *_: seen.append("looked") or Happened(7)),
            tool(refuse, queue="far", effect="read"),
            tool(echo, queue="far", effect="read", verify=lambda _, result: result != "bad" or "It is bad."),
        ]

    plan = """
found = [flaky(), cut_off(), echo(("\\0\\ud800", {1}, 10**40, b"\\xff"))]
try:
    refuse()
except KeyError:
    found.append("caught")
try:
    echo("bad")
except Exception as error:
    found.append(str(error))
answer(found)
"""
    near, far = [], []
    agent = make(tools(near))
    with cluster.Worker(agent), cluster.Worker(make(tools(far)), queues="far"):
        run = agent.run(plan=plan)
        agent.decide(run.id, run.pending[0].id, Reply("this"))
        rejection = "echo ran, but its result did not pass its check: It is bad."
        assert agent.resume(run.id).answer == ["this", 7, ("\0\ud800", {1}, 10**40, b"\xff"), "caught", rejection]
        agent.undo(run.id)
    assert (near, far) == ([], [far[0]] * 3 + ["looked", "undid this"])
    assert agent._store.notes.all("call", run.id) == []


def test_a_call_that_temporal_delivers_again_is_made_once(make, ledger, tmp_path):
    agent = make()
    with everywhere(make()) as worker:
        run_id = submit(agent, f"answer(far_gated_write({ledger!r}, 'open'))")
        until(lambda: texts(ledger))
        [call] = agent._store.notes.all("call", run_id)
        worker._link.soon(worker._errands.serve(call.name)).result(60)
        (tmp_path / "open").touch()
        assert still(agent, run_id).status == "done"
        worker._link.soon(worker._errands.serve(call.name)).result(60)
    assert texts(ledger) == ["open"]


def test_a_step_with_no_worker_says_so_and_is_taken_back_without_doubt(make, ledger):
    agent = make([tool(far_write, retries=0, reconcile=None)])
    with cluster.Worker(agent):
        cancelled, drained = (submit(agent, f"answer(far_write({ledger!r}, '{text}'))") for text in "ab")
        assert said(agent, cancelled, "no worker").endswith("surefoot worker --queue far")
        assert [step.status for step in agent.cancel(cancelled).steps] == ["cancelled"]
        with cluster.Worker(make([tool(wait, name="far_write", queue="far")]), queues="far"):
            assert "the tool 'far_write' differ" in said(agent, drained, "leaves a step to another")
    with everywhere(agent):
        assert still(agent, drained).answer == "b"
    assert texts(ledger) == ["b"]


def test_cancel_reaches_a_placed_step_whose_progress_is_shown(make):
    stopped = threading.Event()

    @tool(queue="far")
    def grind(context: ToolContext) -> None:
        context.on_cancel(stopped.set)
        context.progress("grinding", 1, 2)
        stopped.wait(120)

    agent = make([grind])
    with everywhere(agent):
        said(agent, run_id := submit(agent, "answer(grind())"), "grinding")
        run = agent.cancel(run_id)
        assert run.status == "cancelled" and "may have taken effect" in run.error
        assert stopped.wait(60)
    agent.prune(timedelta(0))
    assert agent._store.notes.all("call", run_id) == []


def test_a_run_of_ten_thousand_steps_is_counted_and_leaves_a_short_history(make):
    from surefoot.cluster.link import run_workflow

    agent, port = make(), free_port()
    with everywhere(make(), metrics=str(port)) as worker:
        run = agent.run(plan="n = far_increment(0)\nfor _ in range(9_999):\n    n = increment(n)\nanswer(n)")
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            lines = reply.read().decode().splitlines()
        history = worker._link.soon(worker._link._client.get_workflow_handle(run_workflow(run.id)).fetch_history())
    assert run.answer == 10_000 and len(history.result().events) < 30

    def counts(name, label):
        return [line.split()[-1] for line in lines if line.startswith(f"{name}{{") and label in line]

    assert counts("surefoot_steps_total", 'tool="increment"') == ["9999"]
    assert counts("surefoot_queue_delay_seconds_count", 'work="step"') == ["1"]
    assert counts("surefoot_runs_total", 'status="done"') == ["1"]


def test_doubts_and_cost_are_counted(make):
    class Priced(ScriptedModel):
        async def complete(self, request, on_text=None):
            return replace(await super().complete(request, on_text), usage=Usage(1, 30, 12, 0.25))

    def pay():
        raise ConnectionResetError("lost")

    agent, port = make([pay], model=Priced(["answer(pay())"])), free_port()
    with cluster.Worker(agent, metrics=str(port)):
        assert [request.kind for request in agent.run("Pay").pending] == ["in_doubt"]
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            counts = {line.partition("{")[0]: line.split()[-1] for line in reply.read().decode().splitlines() if line}
    names = ("doubts", "tokens", "cost_microdollars")
    assert [counts[f"surefoot_{name}_total"] for name in names] == ["1", "42", "250000"]


# Bad input


def test_a_server_that_cannot_be_used_is_one_line_and_nothing_is_stored(make, site, tmp_path):
    before = len(make().runs())
    for wrong, words in [
        (Cluster(f"127.0.0.1:{free_port()}", api_key="not-a-real-key"), "cannot be reached"),
        (replace(site, tls=True), "TLS"),
        (replace(site, namespace="nowhere"), "has no namespace 'nowhere'"),
        (replace(site, ca=tmp_path / "absent.pem"), "ca cannot be read"),
    ]:
        for attempt in (lambda agent: agent.run(plan="answer(1)"), lambda agent: cluster.Worker(agent).run()):
            with pytest.raises(SurefootError, match=words) as caught:
                attempt(make(cluster=wrong))
            assert "\n" not in str(caught.value) and "not-a-real-key" not in f"{caught.value} {wrong}"
    assert len(make().runs()) == before


def test_a_server_that_never_answers_does_not_hang_the_submitter(make, monkeypatch):
    monkeypatch.setattr("surefoot.cluster.link.CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(SurefootError, match="does not answer"):
        make(cluster=Cluster(f"127.0.0.1:{silent.getsockname()[1]}", tls=True)).run(plan="answer(1)")


def test_tls_a_namespace_and_an_api_key_are_settings(make, site, temporal, tmp_path):
    if not shutil.which("openssl"):
        unavailable("install openssl")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test "
        "-addext subjectAltName=DNS:temporal.test -addext basicConstraints=CA:FALSE -config " + os.devnull
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    cert, key = tmp_path / "cert", tmp_path / "key"
    front = asyncio.run_coroutine_threadsafe(tls_front(temporal, cert, key), _start_loop()).result()
    port = front.sockets[0].getsockname()[1]
    site = replace(site, address=f"127.0.0.1:{port}", ca=cert, cert=cert, key=key, server_name="temporal.test")
    with pytest.raises(SurefootError, match="InvalidCertificate"):
        make(cluster=replace(site, server_name="another.test")).run(plan="answer(1)")
    agent = make(cluster=replace(site, namespace="other", api_key="not-a-real-key"))
    with cluster.Worker(agent) as worker:
        assert agent.run(plan="answer(1)").answer == 1
        assert (worker._link._client.namespace, worker._link._client.api_key) == ("other", "not-a-real-key")


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda _: Agent(store=":memory:", cluster="localhost"), "share a postgresql:// store"),
        (lambda _: Cluster("https://me:hunter2@localhost"), "host and port"),
        (lambda _: Cluster("localhost:99999"), "host and port"),
        (lambda _: Cluster("localhost", cert="me.pem"), "go together"),
        (lambda _: tool(wait, queue="a/b"), "queue must be a name"),
        (lambda _: cluster.Worker(Agent(store=":memory:")), "needs a cluster"),
        (lambda make: cluster.Worker(make(), queues="farr"), "No tool names the queue 'farr'.*far"),
        (lambda make: cluster.Worker(make(), metrics="everywhere"), "metrics takes a port"),
    ],
)
def test_wrong_settings_are_named(make, attempt, words):
    with pytest.raises(SurefootError, match=words) as caught:
        attempt(make)
    assert "hunter2" not in str(caught.value)


# Workers that are processes


def test_workers_come_and_go(make, site, store, temporal, tmp_path, ledger):
    def command(*words):
        command = [sys.executable, "-m", "surefoot", *words, "--json"]
        return json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).stdout)

    agent = make()
    (tmp_path / "plan").write_text(f"answer(write({ledger!r}, 'approved'))")
    with Fleet(tmp_path, store, temporal, site.queue) as fleet, cluster.Worker(agent, queues="far"):
        [first] = fleet.start()
        asking = command("run", "--plan", "plan")
        assert asking["status"] == "waiting"

        plan = (
            "a = filler(20_000_000)\nb = far_length(a['text'])\nanswer([a['by'], b['by'], b['length'], b['text'][-3:]])"
        )
        assert agent.run(plan=plan).answer == [first.pid, os.getpid(), 20_000_000, "210"]

        # SIGTERM lets the step under way finish, and no more start.
        drained = submit(agent, f"gate({ledger!r}, 'one')\nwrite({ledger!r}, 'two')\nanswer(1)")
        until(lambda: texts(ledger))
        first.send_signal(signal.SIGTERM)
        until(lambda: "Finishing" in first.log.read_text())
        time.sleep(0.3)
        (tmp_path / "one").touch()
        assert first.wait(120) == 0 and not agent.get(drained).interrupted
        [second] = fleet.start()
        assert still(agent, drained).status == "done"
        assert command("approve", asking["id"], "--resume")["answer"] == "approved"
        assert [entry[:2] for entry in entries(ledger)] == [
            ("one", first.pid),
            ("two", second.pid),
            ("approved", second.pid),
        ]

        # A placed write outlives its run's owner, and the next owner hears what came of it.
        killed = submit(agent, f"answer(far_gated_write({ledger!r}, 'three'))")
        until(lambda: "three" in texts(ledger))
        fleet.end(second)
        with cluster.Worker(make()):
            until(lambda: sum(each.kind == "run_resumed" for each in agent.events(killed)) == 2)
            (tmp_path / "three").touch()
            assert still(agent, killed).answer == os.getpid()
    assert texts(ledger).count("three") == 1


def test_a_placed_write_whose_worker_goes_silent_is_in_doubt_until_it_is_heard_from(
    make, ledger, tmp_path, monkeypatch
):
    monkeypatch.setattr("surefoot.cluster.activities._RENEW_SECONDS", 600)
    monkeypatch.setattr("surefoot.cluster.remote_calls.SILENCE_SECONDS", 0.2)
    monkeypatch.setattr("surefoot.cluster.remote_calls.SECOND_LOOK_SECONDS", 0)
    [gated] = [each for each in TOOLS if each.name == "far_gated_write"]
    agent = make([tool(gated, reconcile=lambda *_: DidNotHappen())])
    with everywhere(agent):
        run = agent.run(plan=f"answer(far_gated_write({ledger!r}, 'open'))")
        assert [each.kind for each in run.pending] == ["in_doubt"] and "was lost" in run.pending[0].message
        (tmp_path / "open").touch()
        until(lambda: any("outcome" in each.value for each in agent._store.notes.all("call", run.id)))
        run = agent.resume(run.id)
    assert (run.answer, run.pending, texts(ledger)) == (os.getpid(), [], ["open"])


def test_no_write_is_repeated_or_lost_in_a_storm(postgres, temporal, tmp_path):
    report = storm(tmp_path, postgres, temporal, runs=16, kills=1, seconds_a_write=0.4)
    assert (report.repeated, report.lost, report.wrong, report.false_doubts) == ([], [], [], [])
    assert report.writes == 64 and report.taken_over


def test_a_timer_wakes_a_sleeping_run(make, monkeypatch):
    for module in ("session", "runner"):
        monkeypatch.setattr(f"surefoot.engine.{module}.HELD_WAIT", timedelta(0))
    agent = make()
    with everywhere(agent):
        run = agent.run(plan="import time\ntime.sleep(2)\nanswer(1)")
        until(lambda: agent.get(run.id).answer == 1)
    assert [event.until is not None for event in agent.events(run.id) if event.kind == "run_waiting"] == [True]


# Scopes and conversations


@tool(effect="read")
def whose(context: ToolContext[str]) -> list:
    return [context.scope, context.conversation, context.deps]


WHOSE = [whose, tool(whose, name="far_whose", queue="far")]


def test_runs_and_steps_have_their_scope_and_the_worker_s_deps(make):
    with pytest.raises(SurefootError, match="whose needs deps"):
        cluster.Worker(make(WHOSE))
    with everywhere(make(WHOSE, deps=str.upper)):
        agent = make(WHOSE)
        for who in ("ann", "bob"):
            run = agent.run(plan="answer([whose(), far_whose()])", scope=who)
            assert run.answer == [[who, None, who.upper()]] * 2


def test_workers_take_a_conversation_s_turns_with_its_functions_and_hooks(make):
    replies = ["me = far_whose()\nanswer('Hello')", "answer(me + [ask('Which?')])", "answer(whose())", "answer('Bye')"]
    model, seen = ScriptedModel(replies), []
    options = {
        "deps": str.upper,
        "instructions": lambda context: f"Call them {context.deps}.",
        "tool_filter": lambda _: ["far_whose"],
        "hooks": [lambda call: seen.append((call.moment, call.context.deps))],
    }
    chat = make(WHOSE, model=ScriptedModel([]), **options).conversation(uuid.uuid4().hex, scope="ann")

    async def words(text):
        return "".join([event.text async for event in chat.stream(text) if event.kind == "answer_delta"])

    with everywhere(make(WHOSE, model=model, **options)):
        assert asyncio.run(words("Hi")) == "Hello"
        assert [seen.count((moment, "ANN")) for moment in ("before_run", "before_tool", "after_run")] == [1, 1, 1]
        assert chat.send("Who am I?").status == "waiting"
        assert chat.send("The red one").answer == ["ann", chat.id, "ANN", "The red one"]
        assert chat.send("And now?").answer == "Bye"  # Its first plan names a tool that it does not have.
    assert all("Call them ANN." in prompt for prompt in model.prompts)


def test_messages_that_come_at_once_are_taken_in_order_by_a_worker_with_one_slot(make):
    model = ScriptedModel(["n = 1\nanswer(n)", *["n = n + 1\nanswer(n)"] * 5])
    chat = make(model=ScriptedModel([])).conversation(uuid.uuid4().hex)

    async def together():
        return await asyncio.wait_for(asyncio.gather(*(chat.asend("More") for _ in range(6))), 60)

    with ThreadPoolExecutor() as pool:
        sent = pool.submit(asyncio.run, together())
        until(lambda: len(chat.runs) == 6)
        with cluster.Worker(make(model=model), slots=1):
            assert [run.answer for run in sent.result()] == [1, 2, 3, 4, 5, 6]


def test_a_worker_that_lacks_a_hook_leaves_the_run_to_one_that_has_it(make):
    agent = make(hooks=[lambda call: None])
    with cluster.Worker(make()):
        run_id = submit(agent, "answer(increment(1))")
        assert said(agent, run_id, "the hook before_tool is missing")
    with cluster.Worker(agent):
        assert still(agent, run_id).answer == 2


def test_workers_apply_a_policy_previews_approval_functions_and_fresh_reads(make):
    def amount() -> int:
        return amounts[-1]

    def pay(amount: int) -> None:
        paid.append(amount)

    amounts, paid, told = [5], [], []
    rules = {"approval": lambda given, _: given["amount"] > 10, "preview": lambda given: f"Pay {given['amount']}"}
    tools = [tool(amount, effect="read", queue="far"), tool(pay, queue="far", **rules)]
    hook = SimpleNamespace(on_request=lambda call: told.append(call.request.changes[0].summary))
    agent = make(tools, approve=lambda changes, context: Approve(), fresh_for=0, hooks=[hook])

    def approved(run):
        agent.decide(run.id, run.pending[0].id, Approve())
        return agent.resume(run.id)

    with everywhere(agent):
        run = agent.run(plan="answer(pay(amount()))")
        assert ([each.by for each in agent.events(run.id) if each.kind == "decided"], paid) == (["policy"], [5])
        amounts.append(50)
        run = agent.run(plan="answer(pay(amount()))")
        amounts.append(70)
        run = approved(run)
        assert ("no longer: Pay 50" in run.pending[0].message, paid) == (True, [5])
        assert (approved(run).status, paid, told) == ("done", [5, 70], ["Pay 50", "Pay 70"])


def test_a_worker_that_lacks_the_policy_leaves_the_run_to_one_that_has_it(make, ledger):
    agent = make(approve=lambda changes, context: Approve())
    with cluster.Worker(make()):
        run_id = submit(agent, f"answer(write({ledger!r}, 'a'))")
        assert said(agent, run_id, "(the policy) is missing")
    with cluster.Worker(agent):
        assert still(agent, run_id).answer == "a"
