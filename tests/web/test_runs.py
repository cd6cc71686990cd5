"""Starting, reading and steering runs over HTTP."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import until
from web.helpers import PATIENCE, TOKEN, Office, serving

from surefoot import Agent
from surefoot.testing import ScriptedModel
from surefoot.web import create_app


def inbox_of(api, run):
    return [request for request in api.get("inbox").json()["requests"] if request["run_id"] == run["id"]]


def test_a_goal_gives_the_run_that_the_library_has(api, agent):
    response = api.post("runs", json={"goal": "<<answer(echo({'n': [1, 2]}))>>"})
    run = api.still(response.json())
    assert (response.status_code, response.headers["location"]) == (201, f"/api/v1/runs/{run['id']}")
    assert (run["status"], run["answer"], run["usage"]["model_calls"]) == ("done", {"n": [1, 2]}, 1)
    assert run == agent.get(run["id"]).to_dict() == api.get(f"runs/{run['id'][:8]}").json()


def test_a_run_has_the_notes_of_its_tools(api):
    assert api.start(plan="answer(echo('roughly'))")["notes"] == ["This is a guess."]


def test_any_value_has_a_json_form(api):
    run = api.start(plan="answer(echo(['\\ud800', float('nan'), {(1, 2): b'x'}, datetime.date(2030, 1, 1)]))")
    assert run["answer"] == ["\ud800", "nan", {"(1, 2)": "eA=="}, "2030-01-01"]
    with api.events(run) as events:
        assert list(events)[-1]["data"]["answer"] == run["answer"]


def test_a_follow_up_and_a_dry_run(api, office):
    first = api.start(plan="answer(20)")
    assert api.start(plan="answer(previous + 1)", after=first["id"])["answer"] == 21
    assert api.start(plan="send('dry')\nanswer(1)", dry_run=True)["steps"][0]["status"] == "skipped"
    assert "dry" not in office.sent


def test_one_key_starts_one_run(api, office):
    def start(text):
        body = {"plan": f"answer(send({text!r}))"}
        return api.post("runs", json=body, headers={"Idempotency-Key": "order-7"}, params={"wait": PATIENCE})

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(start, ["once"] * 8))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    assert len({response.json()["id"] for response in responses}) == 1
    other = start("twice")
    assert (other.status_code, other.json()["detail"][:16]) == (422, "Idempotency-Key:")
    assert (office.sent.count("once"), office.sent.count("twice")) == (1, 0)


def test_runs_of_any_process_are_searched_and_come_in_pages(api, agent):
    other = Agent(store=agent._store._path)
    ids = [other.run(f"Quince number {n}", plan="answer(1)" if n else "give_up('no')").id for n in range(5)][::-1]
    found, cursor = [], {}
    while cursor is not None:
        page = api.get("runs", params={"q": "quince", "limit": 2, **cursor}).json()
        found.append([run["id"] for run in page["runs"]])
        cursor = page["next"] and {"cursor": page["next"]}
    assert found == [ids[:2], ids[2:4], ids[4:]]
    [failed] = api.get("runs", params={"q": "quince", "status": ["failed", "waiting"]}).json()["runs"]
    assert (failed["id"], failed["title"], failed["interrupted"]) == (ids[-1], "Quince number 0", False)


def test_a_question_waits_in_the_inbox_until_it_has_a_fitting_reply(api):
    run = api.start(plan="answer(ask('How many?', returns=int) * 2)")
    [request] = inbox_of(api, run)
    assert (request["kind"], request["decisions"]) == ("question", ["reply", "deny"])
    assert request["details"]["returns"] == {"type": "integer"}
    assert [api.decide(run, "reply", value="many").status_code, api.decide(run, "approve").status_code] == [422, 422]
    assert api.decide(run, "reply", "q9", value=1).status_code == 404
    assert api.decide(run, "reply", value=21).json()["answer"] == 42
    assert inbox_of(api, run) == []


def test_a_request_is_in_the_inbox_while_other_steps_still_run(api, office):
    run = api.start(plan="[pay('ann'), echo(1)]\nanswer(hold('beside'))", wait=0)
    assert until(lambda: inbox_of(api, run))[0]["arguments"] == {"to": "ann"}
    api.post(f"runs/{run['id']}/requests/q1", json={"decision": "approve"})
    until(lambda: "beside" in office.entered)
    assert inbox_of(api, run) == []
    office.opened.add("beside")
    assert api.still(run)["status"] == "done"


def test_of_two_people_deciding_one_wins_and_the_other_is_told(api, agent, office):
    run = api.start(plan="answer(pay('bob'))")
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda n: api.decide(run, "approve", by=f"person {n}"), range(6)))
    [winner] = (event.by for event in agent.events(run["id"]) if event.kind == "decided")
    assert [f"person {n}" for n, response in enumerate(responses) if response.status_code == 200] == [winner]
    told = [response.json()["detail"] for response in responses if response.status_code == 409]
    assert len(told) == 5
    assert all(f"already settled: approve, by {winner}" in detail for detail in told)
    assert office.sent.count("paid bob") == 1


def test_a_doubt_is_settled(api):
    run = api.start(plan="answer(flaky())")
    assert run["pending"][0]["kind"] == "in_doubt"
    assert [api.decide(run, "happened", value=value).status_code for value in (None, "done")] == [422, 422]
    assert api.decide(run, "happened", value={"id": 7}).json()["answer"] == {"id": 7}


def test_an_edit_is_checked_and_is_what_runs(office):
    agent = Agent(office.tools, store=":memory:", approve="writes")
    with serving(create_app(agent, token=TOKEN)) as api:
        earlier = api.start(plan="answer('edited')")
        run = api.start(plan="answer(send(previous + '?'))", after=earlier["id"])

        def codes(plan, **where):
            return [each["code"] for each in api.post("check", json={"plan": plan, **where}).json()["problems"]]

        assert codes("answer(previous)") != [] == codes("answer(previous)", run=run["id"], request="q1")
        assert "sned" in api.decide(run, "edit", value="answer(sned('x'))").json()["detail"]
        assert api.decide(run, "edit", value="answer(send(previous))").json()["answer"] == 6
    assert ("edited" in office.sent, "edited?" in office.sent) == (True, False)


def test_cancel_undo_and_fork(api, office):
    run = api.start(plan="send('first')\nanswer(hold('cancelled'))", wait=0)
    until(lambda: "cancelled" in office.entered)
    assert api.post(f"runs/{run['id']}/resume").status_code == 409
    assert api.post(f"runs/{run['id']}/cancel", json={"by": "ann"}).json()["error"].startswith("Cancelled by ann.")

    done = api.start(plan="send('a1')\nsend('a2')\nanswer(1)")
    assert api.post(f"runs/{done['id']}/cancel").status_code == 409
    forked = api.post(f"runs/{done['id']}/fork", json={"step": "1.2"}, params={"wait": PATIENCE}).json()
    assert (forked["status"], office.sent[-3:]) == ("done", ["a1", "a2", "a2"])
    undone = api.post(f"runs/{done['id']}/undo", params={"wait": PATIENCE}).json()
    assert ([step["status"] for step in undone["steps"]], office.sent[-2:]) == (["undone"] * 2, ["first", "a2"])


def test_a_run_that_was_given_other_tools_is_not_taken_up(api, agent, office):
    other = Agent(office.tools, store=agent._store._path)
    other._runtime.command = {"dir": "/another/folder"}
    run = other.run(plan="answer(pay('cy'))").to_dict()
    assert "surefoot resume" in api.decide(run, "approve").json()["notice"]
    assert [api.post(f"runs/{run['id']}/{verb}").status_code for verb in ("resume", "undo")] == [409, 409]
    assert "paid cy" not in office.sent
    assert other.resume(run["id"]).status == "done"


def test_the_token_is_kept_out_of_the_journal(api):
    assert api.start(plan=f"answer(echo({TOKEN[:5]!r} + {TOKEN[5:]!r}))")["answer"] == "[secret SUREFOOT_TOKEN]"


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "named"),
    [
        ("POST", "runs", '{"goal": 7}', 422, "goal:"),
        ("POST", "runs", '{"goal": "  "}', 422, "goal:"),
        ("POST", "runs", '{"goal": "x", "tools": ["evil.py"]}', 422, "tools: There is no such field"),
        ("POST", "runs", '{"goal": "x", "approve": "never"}', 422, "approve: There is no such field"),
        ("POST", "runs", '{"plan": "answer(nothing())"}', 422, "plan: It does not pass the check: line 1"),
        ("POST", "runs", '{"plan": "answer(1)", "after": "nobody"}', 404, "no run 'nobody'"),
        ("POST", "runs", '{"goal": ', 422, "body: It is not JSON"),
        ("POST", "runs", "[]", 422, "body: Send a JSON object"),
        ("POST", "runs", "[" * 100_000, 400, "body"),
        ("POST", "runs", b'{"goal": "\xff"}', 400, "body"),
        ("POST", "runs", " " * 1_000_001, 413, "1,000,000 bytes"),
        ("POST", "runs", iter([b" " * 600_000] * 2), 413, "1,000,000 bytes"),
        ("POST", "runs?wait=nan", '{"goal": "x"}', 422, "wait:"),
        ("POST", "check", '{"plan": "", "run": "a"}', 422, "run, request:"),
        ("GET", "runs?limit=0", None, 422, "limit:"),
        ("GET", "runs?cursor=" + "9" * 30, None, 422, "cursor:"),
        ("GET", "runs?status=lost", None, 422, "status.0:"),
        ("GET", "runs/%00", None, 404, "no run"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_field_or_limit_and_starts_nothing(api, agent, method, path, content, status, named):
    before = len(agent.runs())
    response = api.request(method, path, content=content, headers={"Content-Type": "application/json"})
    assert (response.status_code, len(agent.runs())) == (status, before)
    assert named in response.json()["detail"]


def test_a_servers_yes_is_recorded_and_covers_only_the_plans_of_its_own_runs(tmp_path):
    office, store = Office(), tmp_path / "runs.db"
    agent, other = (Agent(office.tools, store=store, approve="writes") for _ in range(2))
    agent._runtime.yes = "ada (--yes)"
    theirs = other.run(plan="answer(send('theirs'))")
    with serving(create_app(agent, token=TOKEN)) as api:
        body = {"plan": "send('ours')\nanswer(pay('cy'))"}
        run = api.post("runs", json=body, params={"wait": PATIENCE}).json()
        assert [each["tool"] for each in run["pending"]] == ["pay"]
        assert api.post(f"runs/{theirs.id}/resume", params={"wait": PATIENCE}).json()["pending"][0]["kind"] == "plan"
    assert [each.by for each in agent.events(run["id"]) if each.kind == "decided"] == ["ada (--yes)"]
    assert office.sent == ["ours"]


def test_runs_that_wait_for_a_locked_store_count_towards_the_limit(tmp_path):
    agent = Agent(model=ScriptedModel(lambda _: "answer(1)"), store=tmp_path / "runs.db")
    agent.run(plan="answer(0)")
    with (
        serving(create_app(agent, token=TOKEN, max_runs=2)) as api,
        ThreadPoolExecutor(5) as pool,
        closing(sqlite3.connect(tmp_path / "runs.db")) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        posts = [pool.submit(api.post, "runs", json={"goal": "Go."}) for _ in range(5)]
        until(lambda: sum(each.done() for each in posts) == 3)
        other.rollback()
        assert sorted(each.result().status_code for each in posts) == [201, 201, 429, 429, 429]
