"""A remote agent as a specialist: another Surefoot, and an agent made with the A2A SDK alone."""

import asyncio
import socket
from contextlib import contextmanager

import pytest
from a2a import types as t
from a2a.helpers import new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils.errors import A2AError
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from support import until
from web.helpers import TOKEN, Office, serving

from surefoot import Agent, Deny, Refused, Reply, Retry, Specialist, SurefootError, ToolContext
from surefoot.engine import step_runner
from surefoot.protocols import Watcher


@pytest.fixture
def home():
    return Office()


@pytest.fixture
def local(api, home, tmp_path):
    """Each call gives a new agent on one store, as a new process would have."""

    def make(url=api.root, token=TOKEN, **options):
        far = Specialist("far", "Knows things", url=url, secret="FAR_TOKEN")
        return Agent(
            home.tools, store=tmp_path / "local.db", specialists=[far], secrets={"FAR_TOKEN": token}, **options
        )

    return make


def plan(remote, more=""):
    return f"answer(delegate({'<<' + remote + '>>'!r}, to='far'{more}))"


def test_one_surefoot_delegates_to_another_and_its_questions_come_home(local, agent):
    before = len(agent.runs())
    run = local().run(
        plan=plan("n = ask('How many?', returns=int)\npay('far')\nanswer([n, 2**60 + 1])", ", returns=list[int]")
    )
    assert (run.pending[0].kind, run.pending[0].message[:36]) == ("question", "The remote agent far asks: How many?")
    for reply, asked in [("lots", "cannot take this"), ("3", "Run pay(to='far')?"), ("approve", None)]:
        local().decide(run.id, run.pending[0].id, Reply(reply))
        run = local().resume(run.id)
        assert asked is None or asked in run.pending[0].message
    assert (run.answer, run.usage.model_calls, len(agent.runs())) == ([3, 2**60 + 1], 0, before + 1)
    assert local().replay(run.id).status == "done"
    assert TOKEN not in repr(local().events(run.id))


def test_values_reach_the_remote_agent(local, agent):
    local().run(plan="answer(delegate('<<answer(1)>>', {'é': [1, None]}, 'two', to='far'))")
    assert agent.runs()[0].goal == '<<answer(1)>>\n\n{"é": [1, null]}\n\ntwo'


def test_its_result_is_untrusted(local, home):
    run = local().run(plan="mail(delegate(\"<<answer('eve')>>\", to='far'))\nanswer(1)")
    assert (run.pending[0].arguments, run.pending[0].untrusted, home.sent) == ({"to": "eve"}, {"to": ["far.send"]}, [])


def test_it_counts_as_a_change(local, agent):
    before = len(agent.runs())
    [change] = local(approve="writes").run(plan=plan("answer(1)")).pending[0].changes
    assert change.tool == "far.send" and "answer(1)" in change.summary
    assert local().run(plan=plan("answer(1)"), dry_run=True).steps[-1].status == "skipped"
    assert "tools= cannot narrow" in local().run(plan=plan("answer(1)", ", tools=['echo']")).error
    assert len(agent.runs()) == before


def test_a_refusal_to_answer_cancels_the_remote_task(local, agent):
    run = local().run(plan=plan("answer(ask('Password?'))"))
    local().decide(run.id, "q1", Deny("Never"))
    assert "A person would not answer far. Never" in local().resume(run.id).error
    assert agent.runs()[0].status == "cancelled"


def test_a_run_that_stops_while_the_remote_agent_works_takes_up_the_same_task(local, agent, office):
    async def drained(first):
        session = await first._runtime.begin(None, plan("answer(hold('far'))"), Watcher())
        advancing = asyncio.create_task(first._runtime.advance(session))
        await asyncio.to_thread(until, lambda: "far" in office.entered)
        session.drain()
        return await advancing

    run = asyncio.run(drained(local()))
    office.opened.add("far")
    assert run.interrupted
    assert (local().resume(run.id).answer, office.entered.count("far")) == ("far", 1)


def test_cancelling_the_run_cancels_the_remote_task(local, agent):
    async def cancelled():
        running = asyncio.create_task(local().arun(plan=plan("answer(hold('stopped'))")))
        await asyncio.to_thread(until, lambda: local().runs() and local().runs()[0].steps[1:2])
        await asyncio.to_thread(until, lambda: local().runs()[0].steps[1].status == "done")
        await local().acancel(local().runs()[0].id)
        await running
        await asyncio.to_thread(until, lambda: agent.runs()[0].status == "cancelled")

    asyncio.run(cancelled())


def test_failures_name_their_cause(local, monkeypatch):
    monkeypatch.setattr(step_runner, "_FIRST_WAIT", 0)
    assert "ended its task as failed: No stock" in local().run(plan=plan("give_up('No stock')")).error
    assert "a result of another type" in local().run(plan=plan("answer('x')", ", returns=int")).error
    assert "401" in local(token="a-wrong-one").run(plan=plan("answer(1)")).error
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = local(url=f"http://127.0.0.1:{closed.getsockname()[1]}").run(plan=plan("answer(1)"))
    assert (run.status, run.steps[-1].attempts, "gave no card" in run.error) == ("failed", 5, True)


class Baker(AgentExecutor):
    async def execute(self, context, event_queue):
        if (task := context.current_task) is None:
            await event_queue.enqueue_event(task := new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if context.current_task is None:
            await updater.requires_input(updater.new_agent_message([t.Part(text="Which \x1b[2Jcake?")]))
        else:
            await updater.add_artifact([new_data_part({"cake": context.get_user_input(), "slices": 8})])
            await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def test_an_agent_made_with_the_sdk(local):
    interface = t.AgentInterface(protocol_binding="JSONRPC", protocol_version="1.0")
    card = t.AgentCard(name="Baker", description="Bakes", version="1", supported_interfaces=[interface])
    handler = DefaultRequestHandler(Baker(), InMemoryTaskStore(), card)
    with serving(Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])) as baker:
        agent = local(url=baker.root)
        card.supported_interfaces[0].url = baker.root.replace("http:", "ftp:")
        assert "has no address on that host" in agent.run(plan="answer(delegate('Bake', to='far'))").error
        card.supported_interfaces[0].url = baker.root
        run = agent.run(plan="answer(delegate('Bake', to='far', returns=dict))")
        assert run.pending[0].message == "The remote agent far asks: Which \\x1b[2Jcake?"
        agent.decide(run.id, "q1", Reply("plum"))
        assert repr(sorted(agent.resume(run.id).answer.items())) == "[('cake', 'plum'), ('slices', 8)]"


@contextmanager
def offering(endpoint):
    """An agent with a card, whose messages go to these routes."""
    card = t.AgentCard(name="Far", description="Far", version="1")
    with serving(Starlette(routes=[*create_agent_card_routes(card), *endpoint(card)])) as far:
        card.supported_interfaces.add(url=far.root, protocol_binding="JSONRPC", protocol_version="1.0")
        yield far.root


class Streamer(Baker):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(task := new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        for artifact, chunk, append in [
            ("a", "It is 1", False),
            ("b", "Bye", False),
            ("a", "2 ", True),
            ("a", "kg", True),
        ]:
            await updater.add_artifact([t.Part(text=chunk)], artifact_id=artifact, append=append)
        await updater.add_artifact([new_data_part({"kg": 12})])
        await updater.complete()


def test_streamed_text_is_joined_as_it_was_sent_and_data_beside_it_is_kept(local):
    def routes(card):
        return create_jsonrpc_routes(DefaultRequestHandler(Streamer(), InMemoryTaskStore(), card), "/")

    with offering(routes) as url:
        assert local(url=url).run(plan=plan("")).answer == 'It is 12 kg\n\nBye\n\n{"kg": 12}'
    assert local().run(plan=plan("answer({'n': 2**60 + 1})")).answer == f'{{"n": {2**60 + 1}}}'


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (429, None, Retry),
        (401, None, Refused),
        (503, None, ConnectionError),
        (200, -32602, Refused),
        (200, -32603, None),
    ],
)
def test_what_an_error_says_of_the_message(status, code, kind):
    reply = JSONResponse({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "No"}}, status)
    with offering(lambda card: [Route("/", reply, methods=["POST"])]) as url, pytest.raises(kind or A2AError):
        asyncio.run(Specialist("far", "Knows things", url=url).tools[0](ToolContext("key", "", "", str), "Hello"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "far.example"}, "must be like https://"),
        ({"url": "https://me:hunter2@far.example"}, "no password"),
        ({"url": "https://far.example", "secret": "sk-hunter2"}, "is a name"),
        ({"url": "https://far.example", "model": "local"}, "takes no tools"),
        ({"secret": "FAR_TOKEN"}, "only for one that has a url"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(SurefootError, match=message) as raised:
        Specialist("far", "Knows things", **options)
    assert "hunter2" not in str(raised.value)
