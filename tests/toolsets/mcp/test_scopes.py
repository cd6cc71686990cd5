"""A server that is a program, among several scopes."""

import pytest
from support import until

PLAN = "answer(plain.echo(text='a'))"


@pytest.mark.parametrize(("settings", "processes"), [({}, 2), ({"shared": True}, 1)])
def test_each_scope_has_a_process_unless_the_server_is_shared(plain, settings, processes):
    agent = plain.agent(**settings)
    assert {agent.run(plan=PLAN, scope=scope).status for scope in ("ann", "bob", "ann")} == {"done"}
    assert len(plain.running()) == processes


def test_past_the_limit_the_longest_idle_is_stopped(plain, monkeypatch):
    monkeypatch.setattr("surefoot.toolsets.mcp.scopes._MOST_PROCESSES", 2)
    monkeypatch.setattr("surefoot.toolsets.mcp.connection._IDLE_SECONDS", 0)
    agent = plain.agent()
    assert {agent.run(plan=PLAN, scope=scope).status for scope in ("ann", "bob", "ann", "eve")} == {"done"}
    ann, _, eve = map(int, plain.lines("pids"))
    until(lambda: plain.running() == [ann, eve])
