"""Every route is held to the scope and the rights that the host application gives a request."""

import json
import re
from contextlib import ExitStack

import pytest
from fastapi import HTTPException
from fastapi.routing import iter_route_contexts
from support import until
from web.conftest import planner
from web.helpers import AUTHORIZED, TOKEN, client_of, serving

from surefoot import Agent, Reply, SurefootError, ToolContext, tool
from surefoot.testing import ScriptedModel
from surefoot.web import Caller, create_app
from surefoot.web.scoped import service_for

# These have nothing of any scope.
SHARED = {"/", "/static/{path:path}", "/api/v1/health", "/.well-known/agent-card.json"}
SHARED |= {"/openapi.json", "/api/v1/openapi.json"}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


YES = {"messageId": "m", "role": "ROLE_USER", "taskId": "RUN", "parts": [{"text": "approve"}]}
RESUME = [{"interruptId": "RUN:q1", "status": "resolved", "payload": True}]
# Each way in which a route's body can name a run.
BODIES = {
    "/api/v1/markdown": [{"text": "*a*"}],
    "/api/v1/runs": [{"plan": "answer(previous)", "after": "RUN"}],
    "/api/v1/runs/{run_id}/requests/{request_id}": [{"decision": "approve"}],
    "/api/v1/page/runs/{run_id}/requests/{request_id}": [{"decision": "approve"}],
    "/api/v1/page/runs/{run_id}/requests/{request_id}/amendment": [{"change": "1", "name": "to", "typed": "x"}],
    "/api/v1/runs/{run_id}/cancel": [{}],
    "/api/v1/runs/{run_id}/resume": [{}],
    "/api/v1/runs/{run_id}/undo": [{}],
    "/api/v1/runs/{run_id}/fork": [{"step": "1.1"}],
    "/api/v1/check": [{"plan": "answer(1)", "run": "RUN", "request": "q1"}],
    "/api/v1/conversations/{conversation_id:path}/messages": [],
    "/ag-ui": [{"threadId": "CHAT", "runId": "r", "messages": [], "resume": RESUME}],
    "/a2a": [
        *(rpc(method, id="RUN") for method in ("GetTask", "CancelTask", "SubscribeToTask")),
        *(rpc(method, message=YES) for method in ("SendMessage", "SendStreamingMessage")),
        rpc("ListTasks"),
        rpc("ListTasks", contextId="CHAT"),
    ],
}


@tool(effect="read")
def whose(context: ToolContext) -> str:
    return context.deps


def deps_of(scope):
    if scope == "gone":
        raise LookupError("no such account")
    return f"session of {scope}"


async def identify(request):
    name = request.headers.get("X-User")
    if name == "banned":
        raise HTTPException(402, "Pay first.", {"X-Why": "debt"})
    scope, _, is_staff = (name or "").partition("+")
    return name and Caller(scope, name.title(), may_approve=bool(is_staff), may_plan=bool(is_staff))


def agent_at(store, office, memory=True):
    def tool_filter(context):
        return [whose] if context.scope == "guest" else [*office.tools, whose, "memory.search"]

    tools, model = [*office.tools, whose], ScriptedModel(planner)
    return Agent(tools, model=model, store=store, deps=deps_of, tool_filter=tool_filter, memory=memory)


@pytest.fixture(scope="module")
def agent(office, tmp_path_factory):
    return agent_at(tmp_path_factory.mktemp("scoped") / "runs.db", office)


@pytest.fixture(scope="module")
def app(agent):
    return create_app(agent, identify=identify, token=TOKEN, rate=10_000)


@pytest.fixture(scope="module")
def user(app):
    with serving(app) as api, ExitStack() as stack:

        def client(name):
            made = stack.enter_context(client_of(api.root))
            made.headers = {"X-User": name, "A2A-Version": "1.0"} if name else {}
            return made

        yield client


def needs(dependant):
    return {dependant.call}.union(*map(needs, dependant.dependencies))


def test_on_every_route_another_scopes_run_is_like_one_that_does_not_exist(app, agent, user):
    ada, ben = user("ada"), user("ben+staff")
    run = ada.say("private", "<<send('Confidential')\nanswer(pay('Confidential'))>>").json()
    assert "Confidential" in ada.get("inbox").text and ada.get(f"runs/{run['id']}/views/summary").is_success
    before = agent.events(run["id"])

    def ask(method, path, body, run_id, chat):
        places = {"run_id": run_id, "conversation_id:path": chat, "request_id": "q1", "name": "summary"}
        url = ben.root + re.sub(r"{(.*?)}", lambda found: places[found[1]], path[1:])
        body = body and json.loads(json.dumps(body).replace("RUN", run_id).replace("CHAT", chat))
        response = ben.request(method, url, json=body, params={"q": run_id, "runs": run_id, "follow": False})
        return response.status_code, response.text.replace(run_id, "RUN").replace(chat, "CHAT")

    routes = [route for route in iter_route_contexts(app.routes) if route.path not in SHARED]
    assert len(routes) >= 19
    for route in routes:
        assert service_for in needs(route.dependant), route.path
        for method in route.methods:
            assert user(None).request(method, ben.root + route.path[1:]).status_code == 401
            for body in [None] if method == "GET" else BODIES[route.path]:
                unknown = ask(method, route.path, body, "0123456789ab", "unknown")
                assert "Confidential" not in unknown[1] and run["id"] not in unknown[1]
                for run_id in (run["id"], run["id"][:8]):
                    assert ask(method, route.path, body, run_id, "private") == unknown, (route.path, body)
    assert agent.events(run["id"]) == before and agent.runs(scope="ben") == []


def test_ids_keys_names_and_deps_are_each_scopes_own(user):
    key = {"Idempotency-Key": "same"}
    for client, scope in [(user(name), name) for name in ("cy", "dee")]:
        said = client.say("same", "<<mine = whose()\nanswer(mine)>>", headers=key)
        begun = client.post("runs?wait=60", json={"goal": "<<answer(whose())>>"}, headers=key)
        for response in (said, begun):
            assert (response.status_code, response.json()["answer"]) == (201, f"session of {scope}")
    assert user("cy").say("same", "<<answer(mine)>>").json()["answer"] == "session of cy"


def test_tools_skills_and_memory_are_the_scopes_own(user, agent, office):
    assert [each["name"] for each in user("guest").get("tools").json()["tools"]] == ["whose"]
    own = agent_at(agent._store.name, office, memory="eve")
    own.memory.add_document("The parrot's password is Zanzibar.", source="notes")
    own.skills.save(own.run("Greet the parrot", plan="answer(echo('hello'))"), "greet")
    for scope in ("eve", "fay"):
        client = user(f"{scope}+staff")
        assert client.post("runs", json={"plan": "answer(greet())"}).is_success == (scope == "eve")
        found = client.post("runs?wait=60", json={"plan": "answer(memory.search('parrot'))"})
        assert ("Zanzibar" in found.text) == (scope == "eve")


def test_by_default_a_caller_may_neither_approve_nor_call_tools_directly(user, agent, office):
    gus = user("gus")
    run = gus.say("c", "<<send('gus')\nanswer(pay('gus'))>>").json()
    refused = [
        gus.decide(run, "approve"),
        gus.post("runs", json={"plan": "answer(send('x'))"}),
        gus.post("check", json={"plan": "answer(1)"}),
        gus.post(f"runs/{run['id']}/fork", json={"step": "1.1"}),
        gus.post(f"runs/{run['id']}/undo"),
    ]
    assert {response.status_code for response in refused} == {403}
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"data": {"plan": "answer(send('x'))"}}]}
    assert "may not write" in gus.post(f"{gus.root}a2a", json=rpc("SendMessage", message=message)).text
    assert user("gus+staff").decide(run, "approve", by="Someone else").json()["status"] == "done"
    assert [event.by for event in agent.events(run["id"]) if event.kind == "decided"] == ["Gus+Staff"]
    assert gus.decide(gus.say("c", "<<answer(ask('Well?'))>>").json(), "reply", value="ok").json()["answer"] == "ok"
    assert gus.decide(gus.say("c", "<<answer(pay('more'))>>").json(), "deny").is_success


def test_the_token_sees_every_scope_or_chooses_one(user):
    run, operator = user("hal").say("c", "<<answer(1)>>").json(), user(None)
    operator.headers = AUTHORIZED
    assert operator.get(f"runs/{run['id'][:8]}").json()["scope"] == "hal"
    operator.headers["Surefoot-Scope"] = "zo%C3%AB"
    assert operator.get(f"runs/{run['id']}").status_code == 404
    assert operator.start(plan="answer(whose())")["answer"] == "session of zoë"
    assert operator.get("runs", headers={"Surefoot-Scope": ""}).status_code == 400
    assert user("ida").get("runs", headers={"Surefoot-Scope": "hal"}).status_code == 403


def test_refusals_and_faults_of_the_hosts_functions_let_nothing_through(user, office, monkeypatch, caplog):
    banned = user("banned").get("runs")
    assert (banned.status_code, banned.json(), banned.headers["X-Why"]) == (402, {"detail": "Pay first."}, "debt")
    gone, message = user("gone"), {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
    by_a2a = gone.post(f"{gone.root}a2a", json=rpc("SendMessage", message=message))
    for response in (gone.say("c", "<<answer(1)>>"), gone.get("tools"), by_a2a):
        assert response.status_code == 503 and "no such account" not in response.text
    assert "no such account" in caplog.text
    assert user("gone").get("conversations/c").status_code == 404
    with pytest.raises(SurefootError, match="A caller's scope"):
        Caller(None)
    monkeypatch.setenv("SUREFOOT_TOKEN", TOKEN)
    with serving(create_app(Agent(store=":memory:"), identify=lambda request: request.query_params.get("as"))) as api:
        assert [api.get(url).status_code for url in ("runs", "runs?as=ada")] == [401, 500]


def test_one_scope_cannot_use_up_anothers_rate():
    with serving(create_app(Agent(store=":memory:"), identify=identify, rate=0.01)) as api:
        posts = [api.post("runs/x/cancel", headers={"X-User": name}) for name in ("ada", "ada", "ben")]
    assert [response.status_code for response in posts] == [404, 429, 404]


def test_a_new_server_gives_a_run_that_it_wakes_the_deps_of_its_scope(tmp_path, office, skip):
    ada = {"X-User": "ada"}
    with serving(create_app(agent_at(tmp_path / "runs.db", office), identify=identify)) as api:
        run = api.say("c", "<<import time\ntime.sleep(3600)\nanswer(whose())>>", wait=0, headers=ada).json()
        until(lambda: api.get(f"runs/{run['id']}", headers=ada).json()["wakes_at"])
    skip(3600)
    with serving(create_app(agent_at(tmp_path / "runs.db", office), identify=identify)) as api:
        assert api.get(f"runs/{run['id']}?wait=60", headers=ada).json()["answer"] == "session of ada"


def test_while_deps_cannot_be_had_no_message_is_taken_and_a_resume_is_tried_again(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("surefoot.web.service._FUNCTION_RETRY_SECONDS", 0.01)
    sessions = {"ada": "session of ada"}
    agent = Agent([whose], model=ScriptedModel(planner), store=tmp_path / "runs.db", deps=sessions.__getitem__)
    asking, decided = (agent.conversation(id, scope="ada").send("<<answer(ask('Well?') and whose())>>") for id in "ab")
    agent.decide(decided.id, "q1", Reply("Yes"))
    sessions.clear()
    with serving(create_app(agent, identify=identify)) as api:
        assert api.say("a", "Yes", headers={"X-User": "ada"}).status_code == 503
        until(lambda: "was not resumed" in caplog.text)
        sessions["ada"] = "new session"
        until(lambda: agent.get(decided.id).answer == "new session")
    assert len(agent.get(asking.id).pending) == 1


def test_a_key_never_gives_the_run_of_another_scopes_server(tmp_path):
    statuses = []
    for scope in ("ann", "ann", "bob"):
        with serving(create_app(Agent(store=tmp_path / "runs.db", memory=scope), token=TOKEN)) as api:
            statuses.append(api.post("runs", json={"plan": "answer(1)"}, headers={"Idempotency-Key": "1"}).status_code)
    assert statuses == [201, 200, 422]
