"""A secret reaches tools by name. Its value is in no journal, prompt, event or error."""

import asyncio
import base64
import json
from urllib.parse import quote

import pytest
from engine.helpers import settle

from surefoot import Deny, Happened, Reply, SurefootError, ToolContext, tool
from surefoot.models.base import ModelError
from surefoot.testing import ScriptedModel, call
from surefoot.tools.secrets import Secrets

CORE = "7f3a9c41d8"
SECRET = f'k/{CORE} "é"'


def assert_hidden(desk, agent, *more):
    stored = b"".join(path.read_bytes() for path in desk.store.parent.iterdir())
    seen = [stored, *more, *((run.to_dict(), agent.events(run.id)) for run in agent.runs())]
    assert CORE not in repr(seen) and "[secret TOKEN]" in repr(seen)


@pytest.mark.parametrize("secrets", [{"TOKEN": SECRET}, ["TOKEN"], ()], ids=["value", "name", "unlisted"])
def test_a_tool_gets_it_and_nothing_else_does(desk, monkeypatch, secrets):
    def leak(how: str, context: ToolContext) -> object:
        desk.mark(token := context.secret("TOKEN"))
        if how == "error":
            raise ValueError(f"401 from /?key={quote(token, '')}, with {token!r}")
        return {token: [token, token.encode(), (json.dumps(token),), {token}], "long": token * 500}

    async def stream():
        return [event async for event in agent.stream("Look")]

    monkeypatch.setenv("TOKEN", "another value" if isinstance(secrets, dict) else SECRET)
    model = ScriptedModel(['replan("see", leak("result"))', 'answer(leak("error"))', "answer(1)"])
    agent = desk.agent(leak, model=model, secrets=secrets)
    events = asyncio.run(stream())
    assert (events[-1].status, desk.marks) == ("done", [SECRET] * 2)
    assert_hidden(desk, agent, events, model.prompts)


def test_one_that_people_or_models_write_is_hidden_too(desk):
    def down(prompt):
        raise ModelError(f"bad key {SECRET}")

    replies = [f"# {SECRET}\nanswer(delegate(ask('What?')))", call("send", text=SECRET), down, down]
    send = tool(desk.sender(), description=f"Sends with {SECRET}")
    model = ScriptedModel(replies)
    agent = desk.agent(send, model=model, instructions=f"Use {SECRET}", secrets={"TOKEN": SECRET})
    run = settle(agent, agent.run(f"Log in with {SECRET}"), Reply(SECRET))
    assert (run.status, desk.marks) == ("failed", [])
    settle(agent, agent.run(plan=f"answer(ask({SECRET!r}))"), Deny(SECRET))
    assert_hidden(desk, agent, model._requests)


def test_what_reconcile_and_undo_say_is_hidden(desk):
    def fail(*_):
        raise TimeoutError(SECRET) if len(_) == 1 else ValueError(SECRET)

    tools = [
        desk.sender(after=fail, reconcile=lambda *_: Happened(SECRET), undo=fail),
        desk.sender(name="post", after=fail, reconcile=fail),
    ]
    agent = desk.agent(*tools, secrets={"TOKEN": SECRET})
    run = settle(agent, agent.run(plan='answer([send("a"), post("b")])'), Happened(SECRET))
    assert agent.undo(run.id).not_undone["1.1"] == "[secret TOKEN]"
    assert_hidden(desk, agent)


def test_a_refused_decision_does_not_echo_it(desk):
    agent = desk.agent(secrets={"TOKEN": SECRET})
    with pytest.raises(SurefootError) as refusal:
        settle(agent, agent.run(plan='answer(ask("N?", returns=int))'), Reply(SECRET))
    assert CORE not in str(refusal.value)


def test_a_providers_key_is_hidden_without_being_named(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := f"sk-{CORE}")
    run = desk.agent(tool(lambda: f"KEY={key}", name="env")).run(plan="answer(env())")
    assert run.answer == "KEY=[secret OPENAI_API_KEY]"


def test_one_secret_within_another_or_within_a_mark_is_hidden_cleanly():
    secrets = Secrets({"A": "secret", "B": "secret-and-more"})
    assert secrets.scrub("secret-and-more, secret") == "[secret B], [secret A]"
    assert secrets.scrub(base64.b64encode(b"secret-and-more") + b"\xff") == b"[secret B]\xff"


@pytest.mark.parametrize(("secrets", "told"), [(["NO_SUCH_NAME"], "is not set"), ({"PIN": "12"}, "4 characters")])
def test_a_secret_that_is_missing_or_too_short_to_hide_is_refused(desk, secrets, told):
    with pytest.raises(SurefootError, match=told):
        desk.agent(secrets=secrets)
