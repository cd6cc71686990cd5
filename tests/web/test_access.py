"""The token, Host and Origin, limits on requests, and mounting."""

import re

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from web.helpers import AUTHORIZED, TOKEN, serving

from surefoot import Agent, SurefootError
from surefoot.web import create_app

OPEN = {"/", "/static/{path:path}", "/api/v1/health", "/.well-known/agent-card.json"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        ({"Authorization": "Bearer " + "x" * 5000}, 401),
        ({"Cookie": f"token={TOKEN}"}, 401),
        (AUTHORIZED | {"Host": "other.example"}, 403),
        (AUTHORIZED | {"Host": "localhost.other.example:80"}, 403),
        (AUTHORIZED | {"Host": "localhost@other.example"}, 403),
        (AUTHORIZED | {"Host": "other.example", "Origin": "http://other.example"}, 403),
        (AUTHORIZED | {"Origin": "http://other.example"}, 403),
        (AUTHORIZED | {"Origin": "http://127.0.0.1:1"}, 403),
        (AUTHORIZED | {"Origin": "null"}, 403),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_no_route_gives_data_or_acts_for_a_stranger(api, agent, routes, headers, status):
    run = api.start(goal="Confidential", plan="answer(pay('x'))")
    before = len(agent.runs()), len(agent.events(run["id"]))
    for method, path in routes:
        url = api.root + re.sub(r"{.*?}", "q1", path.replace("{run_id}", run["id"]))[1:]
        request = api.build_request(method, url, json={"decision": "approve"}, params={"token": TOKEN})
        del request.headers["Authorization"]
        request.headers.update(headers)
        response = api.send(request)
        assert response.status_code == status or (status == 401 and path in OPEN), (method, path)
        assert not re.search(f"Confidential|{run['id']}|flaky", response.text)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "access-control-allow-origin" not in response.headers
    assert (len(agent.runs()), len(agent.events(run["id"]))) == before


@pytest.fixture(scope="module")
def routes(agent):
    found = [
        (m, route.path) for route in iter_route_contexts(create_app(agent, token=TOKEN).routes) for m in route.methods
    ]
    assert {("POST", "/a2a"), ("GET", "/api/v1/runs/{run_id}/events"), ("GET", "/openapi.json")} < set(found)
    return found


def test_the_page_and_other_names_of_loopback_are_let_in(api):
    for host in ("localhost:8000", "[::1]:8000", "LOCALHOST"):
        assert api.get("runs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_no_file_outside_the_page_is_served(api):
    for path in ("%2e%2e/access.py", "..%2faccess.py", "%2fetc%2fpasswd", "%00", "x" * 5000):
        assert api.get(f"{api.root}static/{path}").status_code == 404


def test_too_many_requests_get_429(office):
    app = create_app(Agent(office.tools, store=":memory:"), token=TOKEN, max_runs=1, rate=0.4)
    with serving(app) as api:
        api.start(plan="answer(hold('only'))", wait=0)
        second = api.post("runs", json={"plan": "answer(1)"})
        office.opened.add("only")
        assert (second.status_code, second.headers["retry-after"]) == (429, "1")
        assert "the limit is 1" in second.json()["detail"]
        checks = (api.post("check", json={"plan": ""}) for _ in range(500))
        assert "0.4 a second" in next(each for each in checks if each.status_code == 429).json()["detail"]
        assert api.get("runs").status_code == 200


def test_it_can_be_mounted_in_another_app():
    outer = FastAPI()
    outer.get("/hello")(lambda: "hello")
    outer.mount("/my/agent", create_app(Agent(store=":memory:"), token=TOKEN, hosts=["agents.example"]))
    with serving(outer, prefix="my/agent/") as api:
        started = api.post("runs?wait=60", json={"plan": "answer(3)"}, headers={"Host": "agents.example:443"})
        assert api.get(api.base_url.join(started.headers["location"])).json()["answer"] == 3
        assert api.get("runs", headers={"Origin": "https://agents.example"}).status_code == 200
        assert api.get("openapi.json").json()["servers"] == [{"url": "/my/agent"}]
        del api.headers["Authorization"]
        card = api.get(f"{api.root}.well-known/agent-card.json").json()
        assert card["supportedInterfaces"][0]["url"] == f"{api.root}a2a"
        statuses = [api.get(url).status_code for url in ("runs", "health", api.base_url.join("/hello"))]
        assert statuses == [401, 200, 200]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "always needs a token"),
        ({"token": " "}, "always needs a token"),
        ({"token": "two words"}, "no spaces"),
        ({"token": TOKEN, "hosts": ["https://a.example"]}, "no scheme"),
        ({"token": TOKEN, "rate": 0}, "rate must be"),
    ],
)
def test_bad_settings_are_refused(monkeypatch, options, message):
    monkeypatch.delenv("SUREFOOT_TOKEN", raising=False)
    with pytest.raises(SurefootError, match=message):
        create_app(Agent(store=":memory:"), **options)
