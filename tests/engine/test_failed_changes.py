"""An error does not mean that nothing happened."""

import asyncio
import json
import socket
import sqlite3
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import requests

from surefoot import Agent, DidNotHappen, Happened, Refused, SurefootError, ToolContext, tool
from surefoot.testing import ScriptedModel, call

PAY = 'answer(pay("ana"))'


@pytest.fixture(scope="module")
def bank():
    """Its address, and one at which nobody listens. A path names the reply."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{unheard.getsockname()[1]}/"

        class Bank(BaseHTTPRequestHandler):
            def do_POST(self):
                if (reply := self.path[1:]) != "cut":
                    self.send_response(int(reply))
                    self.send_header("Location", nobody)
                    self.send_header("Content-Length", "0")
                    self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}/", nobody
            server.shutdown()


def fate(function, **options):
    """What a write that ends so is taken for."""

    def pay(to: str):
        return function()

    agent = Agent([tool(pay, retries=0, **options)], store=":memory:")
    run = agent.run(plan=PAY)
    if run.status != "failed":
        return "in doubt" if run.pending else "done"
    return "uncertain" if agent.undo(run.id).not_undone else "refused"


def by_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url).raise_for_status()


CLIENTS = {
    "httpx": lambda url: httpx2.post(url, trust_env=False, follow_redirects=True).raise_for_status(),
    "requests": by_requests,
    "urllib": lambda url: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b""),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (None, "refused"),
        ("422", "refused"),
        ("303", "uncertain"),
        *((each, "in doubt") for each in ("500", "524", "cut")),
    ],
)
def test_a_request_is_refused_only_if_it_was_never_sent_or_the_server_says_so(bank, client, reply, expected):
    assert fate(lambda: CLIENTS[client](bank[0] + reply if reply else bank[1])) == expected


@pytest.mark.parametrize("client", CLIENTS)
def test_the_worst_of_a_tools_own_tries_counts(bank, client):
    def with_a_stand_by(first):
        try:
            CLIENTS[client](first)
        except Exception:
            try:
                CLIENTS[client](bank[1])
            except Exception:
                raise ValueError("no bank") from None

    assert fate(lambda: with_a_stand_by(bank[0] + "cut")) == "in doubt"
    assert fate(lambda: with_a_stand_by(bank[0] + "404")) == "refused"


def raising(error):
    def function():
        raise error

    return function


def translating():
    try:
        return {}["id"]
    except KeyError:
        raise ValueError("no id") from None


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        *((raising(kind("no")), "refused") for kind in (Refused, ValueError, KeyError, PermissionError)),
        (raising(RuntimeError("the bank said 504")), "uncertain"),
        (lambda: {}["id"], "uncertain"),
        (lambda: int("<html>"), "uncertain"),
        (lambda: json.loads("<html>"), "uncertain"),
        (translating, "uncertain"),
        (raising(sqlite3.OperationalError("no such table")), "uncertain"),
        (raising(sqlite3.OperationalError("server closed the connection unexpectedly")), "in doubt"),
        (lambda: {"error": "no funds"}, "refused"),
        (lambda: '{"error": {"code": 7}}', "refused"),
        (lambda: "Error: no funds", "refused"),
        (lambda: {"error": "upstream timeout"}, "uncertain"),
        (lambda: "Error: 504 Server Error", "uncertain"),
        (raising(ValueError("HTTP 500")), "uncertain"),
        (raising(ValueError("the limit is 500")), "refused"),
        (lambda: {"error": None}, "done"),
        (lambda: {"error": "a warning", "id": 7}, "done"),
    ],
)
def test_only_what_is_known_to_be_a_refusal_is_one(function, expected):
    assert fate(function) == expected


def test_a_tool_may_have_its_own_rule_for_errors_as_values():
    assert fate(lambda: "Error: quoted", failure=False) == "done"
    assert fate(lambda: {"ok": False}, failure=lambda result: None if result["ok"] else "not ok") == "refused"
    assert fate(dict, failure=lambda result: result["ok"]) == "uncertain"
    assert fate(lambda: "Error: in a log", effect="read") == "done"
    assert fate(lambda: -1, effect="read", failure=lambda result: result < 0) == "refused"
    with pytest.raises(SurefootError, match="failure must be a function"):
        tool(fate, failure=True)


class Flaky:
    """Its first call raises, with or without having paid."""

    def __init__(self, pays):
        self.paid, self.keys, self._pays = [], [], pays

    def agent(self, *replies, **options):
        def pay(to: str, context: ToolContext, memo: str = "") -> str:
            self.keys.append(context.key)
            self.paid += [to] * (self._pays or len(self.keys) > 1)
            if len(self.keys) == 1:
                raise RuntimeError("bad reply")
            return "receipt"

        self.model = ScriptedModel(replies)
        return Agent([tool(pay, **options)], model=self.model, store=":memory:")


@pytest.mark.parametrize("pays", [True, False])
@pytest.mark.parametrize(
    "replies",
    [
        [PAY, PAY],
        [PAY, 'x = pay(to="ana")\nanswer(x)'],
        ['answer(pay("ana", "Rent"))', 'answer(pay("ana", "The rent"))'],
        ['x = pay("ana")\nanswer(x)', 'x = pay("ana")\ncarry_on()'],
        ['answer(pay("ana", think("Why?")))', "Rent", 'answer(pay("ana", think("Why?")))', "The rent"],
        [PAY, 'answer(again(pay("ana")))', 'answer("receipt")'],
        ['try:\n    x = pay("ana")\nexcept Exception:\n    x = pay("ana")\nanswer(x)', 'answer("receipt")'],
        ['answer(delegate("Pay"))', call("pay", to="ana"), call("pay", to="ana"), "receipt"],
    ],
)
def test_the_same_call_is_not_made_again_without_a_persons_word(replies, pays):
    bank = Flaky(pays)
    agent = bank.agent(*replies, 'answer("receipt")')
    run = agent.run("Pay Ana")
    [request] = run.pending
    assert (request.kind, request.arguments["to"], len(bank.keys)) == ("in_doubt", "ana", 1)
    agent.decide(run.id, request.id, Happened("receipt") if pays else DidNotHappen())
    run = agent.resume(run.id)
    assert (run.answer, bank.paid, run.notes) == ("receipt", ["ana"], [])
    assert agent.replay(run.id).answer == "receipt"


@pytest.mark.parametrize(("pays", "calls"), [(True, 1), (False, 2)])
def test_reconcile_is_asked_in_place_of_a_person(pays, calls):
    bank = Flaky(pays)
    run = bank.agent(PAY, PAY, reconcile=lambda *_: Happened("receipt") if bank.paid else DidNotHappen()).run("Pay")
    assert (run.answer, bank.paid, run.usage.model_calls, len(run.notes)) == ("receipt", ["ana"], calls, pays)


def test_the_planner_and_the_person_are_told_and_another_call_is_free():
    bank = Flaky(pays=True)
    run = bank.agent(PAY, 'answer(pay("bo"))').run("Pay")
    assert (run.status, run.notes) == ("done", ["pay(to='ana') failed, but may have taken effect."])
    assert "may have taken effect" in bank.model.prompts[1]


def test_an_idempotent_call_is_made_again_under_its_key():
    bank = Flaky(pays=True)
    run = bank.agent(PAY, PAY, effect="idempotent").run("Pay")
    assert (run.answer, run.notes, bank.keys) == ("receipt", [], [bank.keys[0]] * 2)


def test_an_idempotent_change_that_is_between_attempts_when_its_plan_fails_keeps_its_key():
    keys, was_cut = [], asyncio.Event()

    async def label(context: ToolContext):
        keys.append(context.key)
        if len(keys) == 1:
            was_cut.set()
            raise ConnectionResetError("connection lost")

    async def decline():
        await was_cut.wait()
        raise ValueError("no")

    tools = [tool(decline, resource="b"), tool(label, effect="idempotent", resource="a")]
    plans = ["decline()\nlabel()\nanswer(1)", "try:\n    decline()\nexcept ValueError:\n    pass\nlabel()\nanswer(1)"]
    run = Agent(tools, model=ScriptedModel(plans), store=":memory:").run("Label it")
    assert (run.status, len(keys), len(set(keys))) == ("done", 2, 1)
