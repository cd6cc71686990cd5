"""The Postgres store behind PgBouncer, where the server's sessions are shared with other programs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from journal.make_fixture import make, tools
from postgres_server import PGBOUNCER
from support import unavailable, until

from surefoot import Agent, Approve, StoreError
from surefoot import events as e
from surefoot.journal import open_store
from surefoot.journal.leases import Lease
from surefoot.testing import ScriptedModel

SESSION = """SELECT pg_backend_pid(), array(SELECT name || '=' || setting FROM pg_settings ORDER BY name),
    array(SELECT name FROM pg_prepared_statements), array(SELECT pg_listening_channels()),
    array(SELECT objid FROM pg_locks WHERE locktype = 'advisory')"""


@pytest.fixture
def pooler(postgres, database):
    if PGBOUNCER is None:
        unavailable("install PgBouncer")
    return postgres.pooler


def other_client(url):
    import psycopg

    return psycopg.connect(url, autocommit=True, prepare_threshold=None)


def work(url):
    """Runs that wait, are decided, resumed, remembered and pruned. Gives what was sent."""
    make(url)
    agent = Agent(tools(sent := []), model=ScriptedModel([]), store=url, memory=True)
    with closing(agent._store):
        waiting = agent.runs()[0]
        agent.decide(waiting.id, waiting.pending[0].id, Approve())
        assert agent.resume(waiting.id).status == "done"
        agent.memory.add_document("Figs keep for three days.", source="handbook")
        assert [hit.source for hit in agent.memory.search("figs keep")] == ["handbook"]
        assert len(agent.prune(timedelta(0))) == 2
    return sent


def test_the_session_that_another_client_shares_is_left_as_it_was(pooler):
    with pooler("transaction", 1) as url, other_client(url) as other:
        before = other.execute(SESSION).fetchone()
        assert work(url) == ["two"]
        assert other.execute(SESSION).fetchone() == before


def test_another_clients_tables_and_search_path_are_not_taken_for_ours(pooler):
    names = ("runs", "events", "blobs", "inbox", "notes", "format")
    with pooler("transaction", 1) as url, other_client(url) as other:
        other.execute("SET search_path = pg_temp")
        for name in names:
            other.execute(f"CREATE TABLE {name} AS SELECT 'theirs' AS owner")
        assert work(url) == ["two"]
        assert [other.execute(f"TABLE {name}").fetchall() for name in names] == [[("theirs",)]] * len(names)


@pytest.mark.parametrize(("mode", "size"), [("transaction", 2), ("session", 40)])
def test_many_agents_start_and_run_together(pooler, mode, size):
    with pooler(mode, size) as url, ThreadPoolExecutor(4) as pool:

        def run(number):
            agent = Agent(tools([]), store=url)
            with closing(agent._store):
                return [agent.run(plan=f"answer([len(page(1)), {number}])").answer for _ in range(8)]

        assert list(pool.map(run, range(4))) == [[[1200, number]] * 8 for number in range(4)]


def test_an_append_is_noticed_with_no_listening(pooler, monkeypatch):
    monkeypatch.setattr("surefoot.journal.postgres.server._DOUBT_SECONDS", 10**9)
    with pooler("transaction", 2) as url, closing(open_store(url)) as owner, closing(open_store(url)) as reader:
        owner.create("run", "", lease := Lease.new(), [e.RunStarted(seq=1)])
        for seq in (2, 3):
            before = reader.changes("run")
            owner.append("run", lease, [e.RunResumed(seq=seq)], "running", sync=False)
            until(lambda before=before: reader.changes("run") != before)
        assert len(reader.load("run")) == 3


def test_a_pooler_in_statement_mode_is_refused_at_once(pooler):
    with pooler("statement", 1) as url, pytest.raises(StoreError, match=r"cannot be opened: .*statement pooling"):
        Agent(store=url).runs()
