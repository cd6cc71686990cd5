"""Server-sent events."""

import asyncio
import socket
import threading
from itertools import islice

from support import until
from web.helpers import TOKEN, serving

from surefoot import Agent, Reply
from surefoot.testing import ScriptedModel
from surefoot.web import create_app, following


def test_a_listener_that_keeps_coming_back_gets_each_event_once(api, agent):
    run, seen = api.start(plan="n = 0\nfor _ in range(150):\n    n = echo(n + 1)\nanswer(n)", wait=0), []
    while not seen or seen[-1]["event"] != "run_finished":
        with api.events(run, {"Last-Event-ID": seen[-1]["id"]} if seen else {}) as events:
            seen += islice(events, 70)
    journal = [(str(event.seq), event.kind) for event in agent.events(run["id"])]
    assert [(message["id"], message["event"]) for message in seen] == journal
    assert all(message["data"]["seq"] == int(message["id"]) for message in seen)
    with api.events(run, after=len(journal) - 1, brief=True) as events:
        assert [set(message["data"]) for message in events] == [{"run_id", "seq", "time", "kind", "step"}]
    with api.events(run, after=10**9) as events:
        assert list(events) == []
    assert "Last-Event-ID" in api.get(f"runs/{run['id']}/events", headers={"Last-Event-ID": "x"}).json()["detail"]


def test_a_stream_stays_open_while_a_run_waits_and_follows_another_process(api, agent):
    other = Agent(store=agent._store._path)
    run = other.run(plan="answer(ask('Who?'))")
    with api.events(run.to_dict(), follow=False) as events:
        assert list(events)[-1]["event"] == "run_waiting"
    with api.events(run.to_dict()) as events:
        assert any(message["event"] == "run_waiting" for message in events)
        other.decide(run.id, "q1", Reply("Ann"))
        other.resume(run.id)
        assert list(events)[-1]["data"]["answer"] == "Ann"


def test_a_plan_is_sent_as_it_is_written(office):
    seen = threading.Event()

    class Slow(ScriptedModel):
        async def complete(self, request, on_text=None):
            on_text("x = 1\n")
            await asyncio.to_thread(seen.wait, 60)
            return await super().complete(request)

    with serving(create_app(Agent(model=Slow("x = 1\nanswer(x)"), store=":memory:"), token=TOKEN)) as api:
        run = api.start(goal="One", wait=0)
        with api.events(run, drafts=True) as events:
            draft = next(message for message in events if message["event"] == "draft")
            with api.events(run, follow=False) as plain:
                assert all("id" in message for message in plain)
            seen.set()
            assert (draft["data"]["text"].strip(), "id" in draft) == ("x = 1", False)
            assert list(events)[-1]["data"]["answer"] == 1


def test_a_listener_that_reads_nothing_holds_up_no_run(api, office):
    plan = "hold('stalled')\nfor n in range(40):\n    echo(str(n) * 300_000)\nanswer('all')"
    run = api.start(plan=plan, wait=0)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect((api.base_url.host, api.base_url.port))
        head = f"GET /api/v1/runs/{run['id']}/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
        stalled.sendall(f"{head}\r\n\r\n".encode())
        assert stalled.recv(15) == b"HTTP/1.1 200 OK"
        office.opened.add("stalled")
        until(lambda: api.get("runs", params={"q": run["id"], "status": "done"}).json()["runs"])


def test_too_many_listeners_are_turned_away_until_one_leaves(api, monkeypatch):
    monkeypatch.setattr(following, "MOST_FOLLOWERS", 1)
    run = api.start(plan="answer(ask('Stay?'))", wait=0)
    path = f"runs/{run['id']}/events?follow=false"
    until(lambda: api.get(path).status_code == 200)
    with api.events(run) as events:
        next(events)
        assert "the limit is 1 at once" in api.get(path).json()["detail"]
    until(lambda: api.get(path).status_code == 200)
