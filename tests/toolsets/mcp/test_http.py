"""The SDK's own server on loopback: both protocols over HTTP, headers, OAuth, and the newest questions."""

import asyncio
import base64
import gc
import hashlib
import secrets
import socket
import stat
import threading
import webbrowser
from contextlib import contextmanager
from typing import Annotated
from urllib.parse import urlencode

import httpx2
import pytest
import uvicorn
from mcp import MCPError, types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from support import until

from surefoot import Agent, Deny, Refused, Reply, SurefootError
from surefoot.toolsets.mcp import mcp_tools

READ = types.ToolAnnotations(read_only_hint=True)


class Seats(BaseModel):
    seats: int


def how_many(show: str) -> Elicit[Seats]:
    return Elicit(f"How many for {show}?", Seats)


class Site:
    """A server, behind a gate that can demand a token, be its issuer, or fail in a chosen way."""

    def __init__(self):
        self.log = []
        self.next_statuses = []
        self.tokens = None  # None lets everybody in.
        self.forgetful = False
        self.app = self.server().streamable_http_app()

    def server(self):
        server = MCPServer("site", log_level="CRITICAL")

        @server.tool(annotations=READ)
        def header(name: str, context: Context) -> str:
            return context.request_context.request.headers[name]

        @server.tool(annotations=READ)
        def large() -> str:
            return "x" * 2_000_000

        @server.tool(annotations=READ)
        async def hang(context: Context) -> None:
            await context.report_progress(1, 2)
            try:
                await asyncio.Event().wait()
            finally:
                self.log.append("cancelled")

        @server.tool()
        def order() -> int:
            self.log.append("order")
            return 1

        @server.tool()
        def book(show: str, wanted: Annotated[Seats, Resolve(how_many)]) -> int:
            self.log.append("book")
            return wanted.seats

        @server.tool(annotations=READ)
        async def quote(context: Context) -> int:
            return (await context.elicit("Seats?", Seats)).data.seats * 10

        @server.tool()
        def survey(context: Context) -> list[int] | types.InputRequiredResult:
            if self.forgetful and context.request_state:
                self.forgetful = False
                raise MCPError(types.INVALID_PARAMS, "Expired")
            self.log.append(context.request_state)
            so_far = (context.request_state or "").split()[1:]
            so_far += [str(reply.content["seats"]) for reply in (context.input_responses or {}).values()]
            if len(so_far) == 3:
                return list(map(int, so_far))
            asked = types.ElicitRequestFormParams(message="Seats?", requested_schema=Seats.model_json_schema())
            return types.InputRequiredResult(
                input_requests={"q": types.ElicitRequest(params=asked)}, request_state=" ".join(["got", *so_far])
            )

        @server.resource("shows://all", mime_type="application/json")
        def shows() -> str:
            return '["Hamlet"]'

        @server.resource("shows://{name}/notes")
        def notes(name: str) -> str:
            """What is known of a show."""
            return f"{name} is long"

        return server

    async def __call__(self, scope, receive, send):
        response = scope["type"] == "http" and await self.gate(Request(scope, receive))
        await (response or self.app)(scope, receive, send)

    async def gate(self, request):
        base = str(request.base_url).rstrip("/")
        match request.url.path:
            case "/mcp" if request.method == "POST" and self.next_statuses:
                return Response("Sorry", self.next_statuses.pop(0), {"Retry-After": "0"})
            case "/mcp" if self.tokens is not None and request.headers.get("authorization", "")[7:] not in self.tokens:
                return Response(None, 401, {"WWW-Authenticate": f'Bearer resource_metadata="{base}/resource"'})
            case "/resource":
                return JSONResponse({"resource": f"{base}/mcp", "authorization_servers": [base]})
            case "/.well-known/oauth-authorization-server":
                ends = {f"{name}_endpoint": f"{base}/{name}" for name in ("authorization", "token", "registration")}
                able = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return JSONResponse({"issuer": base} | ends | able)
            case "/registration":
                return JSONResponse(await request.json() | {"client_id": "registered"}, 201)
            case "/authorization":
                asked = request.query_params
                self.log.append(f"sign-in of {asked['client_id']}")
                self.challenge = asked["code_challenge"]
                return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': 'c', 'state': asked['state']})}")
            case "/token":
                return self.token(await request.form(), request.headers.get("authorization", "")[6:])
        return None

    def token(self, form, basic):
        if form["grant_type"] == "authorization_code":
            proof = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(proof).decode().rstrip("=") == self.challenge
        self.log.append(" ".join(filter(None, [form["grant_type"], base64.b64decode(basic).decode()])))
        self.tokens.append(secrets.token_hex())
        return JSONResponse({"access_token": self.tokens[-1], "token_type": "Bearer", "refresh_token": "again"})


@contextmanager
def serving(site):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = uvicorn.Server(
            uvicorn.Config(site, log_config=None, log_level="critical", timeout_graceful_shutdown=0)
        )
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        until(lambda: server.started)
        yield site
        server.should_exit = True
        thread.join(60)


@pytest.fixture(scope="module")
def running():
    with serving(Site()) as site:
        yield site


@pytest.fixture
def site(running, tmp_path, monkeypatch):
    running.log, running.tokens, running.store = [], None, tmp_path / "runs.db"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True))
    return running


def agent_for(site, **more):
    return Agent(mcp_tools({"site": {"url": site.url, **more}}), store=site.store)


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
def test_headers_resources_progress_and_cancelling(site, protocol):
    agent = agent_for(site, protocol=protocol, headers={"X-Team": "blue", "Authorization": "Bearer made-up-secret"})
    run = agent.run(plan="answer([site.header(each) for each in ('x-team', 'authorization', 'mcp-protocol-version')])")
    assert run.answer[:2] == ["blue", "Bearer [secret Authorization]"]
    assert (run.answer[2] > "2026") == (protocol == "auto")
    assert agent.run(plan="answer(len(site.large()))").answer == 2_000_000
    plan = "answer([site.read_resource(each['uri'].format(name='Lear')) for each in site.list_resources()])"
    assert agent.run(plan=plan).answer == [["Hamlet"], "Lear is long"]
    assert all(tool.untrusted for tool in agent._setup.catalog if "resource" in tool.name)

    async def cancel_on_progress():
        async for event in agent.stream(plan="answer(site.hang())"):
            if event.kind == "step_progressed":
                await agent.acancel(event.run_id)

    asyncio.run(cancel_on_progress())
    until(lambda: site.log == ["cancelled"])


@pytest.mark.parametrize(
    ("status", "outcome"),
    [*((n, "done") for n in (429, 403, 404, 400)), *((n, "in_doubt") for n in (500, 503, 504)), (413, "failed")],
)
def test_what_an_http_error_means_for_a_write(site, status, outcome):
    agent = agent_for(site, protocol="legacy")
    site.next_statuses = [status]
    step = agent.run(plan="answer(site.order())").steps[0]
    assert (step.status, site.log) == (outcome, ["order"] * (outcome == "done"))
    assert outcome == "done" or f"HTTP {status}" in step.error


def test_the_sdk_rejects_arguments_before_the_call(site):
    [book] = mcp_tools({"site": {"url": site.url, "tools": ["book"]}})
    with pytest.raises(Refused, match="validation error"):
        asyncio.run(book(show=None))


def test_a_server_that_has_gone_away(tmp_path, caplog):
    with serving(Site()) as site:
        site.store, site.url = ":memory:", f"{site.url}?key=made-up-secret"
        agent = agent_for(site, overrides={"*": {"retries": 0}})
    step = agent.run(plan="answer(site.order())").steps[0]
    assert step.status == "failed" and "cannot be reached" in step.error
    assert mcp_tools({"site": {"url": site.url}}) == []
    assert "'site' did not start: 127.0.0.1:" in caplog.messages[-1]
    assert "made-up-secret" not in step.error + caplog.messages[-1]


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
def test_a_question_in_either_protocol(site, protocol):
    agent = agent_for(site, protocol=protocol)
    run = agent.run(plan="answer(site.book('Hamlet'))")
    assert (run.pending[0].kind, run.pending[0].message, site.log) == (
        "question",
        "site asks: How many for Hamlet?",
        [],
    )
    agent.decide(run.id, run.pending[0].id, Reply({"seats": 2}))
    assert (agent.resume(run.id).answer, site.log) == (2, ["book"])

    run = agent.run(plan="answer(site.book('Lear'))")
    agent.decide(run.id, run.pending[0].id, Deny())
    assert (agent.resume(run.id).status, site.log) == ("failed", ["book"])


def test_a_new_server_whose_tool_asks_the_older_way(site):
    for overrides, kind in (({"quote": {"effect": "write"}}, "in_doubt"), ({}, "question")):
        run = agent_for(site, overrides=overrides).run(plan="answer(site.quote())")
        assert run.pending[0].kind == kind
    later = agent_for(site)
    later.decide(run.id, run.pending[0].id, Reply(3))
    assert later.resume(run.id).answer == 30


@pytest.mark.parametrize("expires", [False, True])
def test_the_newest_questions_go_on_from_the_journal(site, expires):
    run = agent_for(site).run(plan="answer(site.survey())")
    for seats in (4, 5, 6):
        site.forgetful = expires and seats == 5
        agent = agent_for(site)
        agent.decide(run.id, run.pending[0].id, Reply(seats))
        run = agent.resume(run.id)
    assert run.answer == [4, 5, 6]
    assert site.log == [None, "got"] * (1 + expires) + ["got 4", "got 4 5"]


def test_oauth_signs_in_once_and_keeps_its_tokens_private(site, tmp_path):
    site.tokens = []
    assert agent_for(site).run(plan="answer(site.order())").answer == 1
    gc.collect()
    later = agent_for(site)
    assert site.log == ["sign-in of registered", "authorization_code", "order"]
    first = site.tokens.pop()
    assert later.run(plan="answer(site.order())").answer == 1
    assert site.log[3:] == ["refresh_token", "order"]
    (kept,) = (tmp_path / "state" / "surefoot" / "oauth").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (kept, kept.parent)] == [0o600, 0o700]
    assert not any(first.encode() in file.read_bytes() for file in tmp_path.glob("runs.db*"))


def test_oauth_with_a_registered_client_and_encrypted_tokens(site, tmp_path, monkeypatch):
    site.tokens = []
    monkeypatch.setenv("SUREFOOT_OAUTH_KEY", "k" * 32)
    for _ in range(2):
        agent = agent_for(site, auth={"CLIENT_ID": "ours", "CLIENT_SECRET": "made-up-secret"})
    assert agent.run(plan="answer(site.order())").answer == 1
    assert site.log == ["sign-in of ours", "authorization_code ours:made-up-secret", "order"]
    kept = next((tmp_path / "state").rglob("*.sqlite3")).read_bytes()
    assert site.tokens[0].encode() not in kept and b"made-up-secret" not in kept


def test_a_wrong_key_or_no_sign_in_is_named(site, caplog, monkeypatch):
    site.tokens = []
    monkeypatch.setattr(webbrowser, "open", lambda url: False)
    wrong = {"url": site.url, "headers": {"Authorization": "Bearer wrong"}}
    assert mcp_tools({"keyed": wrong, "alone": {"url": site.url, "start_timeout": 2}}) == []
    keyed, alone = (each.message for each in caplog.records if each.name == "surefoot")
    assert "'keyed' did not start: it refused the key in its headers, with HTTP 401" in keyed
    assert "'alone' did not start" in alone and site.log == []


def test_each_scope_has_its_own_session(site):
    agent = agent_for(site, protocol="legacy")
    plan = "answer(site.header('mcp-session-id'))"
    ann, bob, nobody, ann_again = (agent.run(plan=plan, scope=scope).answer for scope in ("ann", "bob", None, "ann"))
    assert len({ann, bob, nobody}) == 3 and ann_again == ann
    agent.erase(scope="ann")
    assert agent.run(plan=plan, scope="ann").answer not in (None, ann, bob, nobody)


@pytest.mark.parametrize("protocol", ["auto", "legacy"])
def test_each_run_has_its_own_headers_which_are_secret(site, protocol):
    async def headers(context):
        return {"Authorization": f"Bearer {context.deps}", "X-Who": context.scope}

    site.tokens = ["key-to-list", "key-of-ann", "key-of-bob"]
    settings = {"url": site.url, "protocol": protocol, "headers": {"Authorization": "Bearer key-to-list"}}
    agent = Agent(mcp_tools({"site": settings}, headers=headers), store=site.store)
    plan = "answer([site.header('x-who'), site.header('authorization')])"

    async def together():
        return await asyncio.gather(*(agent.arun(plan=plan, scope=who, deps=f"key-of-{who}") for who in customers))

    customers = ("ann", "bob", "eve")
    ann, bob, eve = asyncio.run(together())
    assert [ann.answer, bob.answer] == [[who, "Bearer [secret authorization]"] for who in ("ann", "bob")]
    assert eve.status == "failed" and site.log == []  # Nobody was signed in for her.
    assert "key-of" not in repr([agent.events(run.id) for run in (ann, bob, eve)])


@pytest.mark.parametrize("headers", [dict, {"third": dict}, {"one": {"X-Key": "k"}}])
def test_a_function_for_headers_must_name_its_server(site, headers):
    with pytest.raises(SurefootError, match="one, two"):
        mcp_tools({"one": {"url": site.url}, "two": {"url": site.url}}, headers=headers)


def test_a_tool_that_another_calls_as_a_function_stays_in_that_run_s_scope(site):
    [header] = mcp_tools({"site": {"url": site.url, "protocol": "legacy", "tools": ["header"]}})

    async def session() -> str:
        return await header(name="mcp-session-id")

    agent = Agent([session], store=site.store)
    ann, bob, ann_again = (agent.run(plan="answer(session())", scope=scope).answer for scope in ("ann", "bob", "ann"))
    assert ann == ann_again != bob
