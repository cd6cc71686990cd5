"""What a run has discarded is in nothing that the server or the command gives of it."""

import threading

import pytest
from discarding import MARKER, PLAN, tools_that_read_ahead
from support import until
from web.helpers import TOKEN, serving

from surefoot import Agent
from surefoot.cli import main
from surefoot.views import NAMES
from surefoot.web import create_app, following


@pytest.mark.parametrize("fails", [False, True])
def test_a_discarded_read_is_shown_nowhere(fails, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(following, "_BATCH", 2)
    go_on, store = threading.Event(), str(tmp_path / "runs.db")
    agent = Agent(tools_that_read_ahead(fails, go_on), store=store)
    with serving(create_app(agent, token=TOKEN, rate=10_000)) as api:
        run = api.start(plan=PLAN, wait=0)

        def get(path, **params):
            return api.get(f"runs/{run['id']}{path}", params=params)

        until(lambda: get("/views/step", at="1.3").json().get("state") in ("done", "failed"))  # The page has seen it.
        go_on.set()
        assert [step["status"] for step in api.still(run)["steps"]] == ["done", "discarded", "discarded"]
        shown = [get(""), get("/report"), get("/events"), get("/events", after=3)]
        shown += [get("/views/step", at=step) for step in ("1.2", "1.3")]
        assert all(response.is_success for response in shown)
        shown += [get(f"/views/{name}") for name in NAMES]
        assert [response.url for response in shown if MARKER in response.text] == []
        with api.events(run, after=3) as events:
            assert [int(each["id"]) for each in events] == [event.seq for event in agent.events(run["id"])[3:]]
    for form in ([], ["--json"], ["--jsonl"], ["--html"], ["--mermaid"]):
        with pytest.raises(SystemExit, match="0"):
            main(["show", run["id"], "--store", store, *form])
        printed = capsys.readouterr().out
        assert "salary" in printed and MARKER not in printed
