"""What only the Postgres store meets: a server that is wrong or goes away, other machines, and being copied into."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pytest
from journal.make_fixture import make, tools
from postgres_server import PASSWORD, Postgres, free_port
from support import until

from surefoot import Agent, Approve, DidNotHappen, StoreError, SurefootError, tool
from surefoot import events as e
from surefoot.cli import main
from surefoot.journal import open_store, sqlite
from surefoot.journal.leases import Lease
from surefoot.testing import ScriptedModel


def command(*arguments):
    with pytest.raises(SystemExit) as exited:
        main(list(map(str, arguments)))
    return exited.value.code


def test_both_stores_have_the_same_format_versions(postgres):
    from surefoot.journal.postgres import schema

    assert len(schema.MIGRATIONS) == len(sqlite.MIGRATIONS)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://surefoot:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://surefoot@127.0.0.1:{port}/postgres?password=hunter2", "password authentication failed"),
        ("postgres://surefoot:hunter2@127.0.0.1:{unused}/postgres", "Connection refused"),
        (f"postgresql://surefoot:{PASSWORD}@127.0.0.1:{{port}}/absent", '"absent" does not exist'),
        ("postgresql://surefoot:x@hunter2@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://127.0.0.1:hunter2/x@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://surefoot:hunter2%zz@127.0.0.1:{port}/postgres", "percent-encoded"),
    ],
)
def test_a_server_that_cannot_be_had_is_one_line_without_the_password(postgres, capfd, url, cause):
    assert command("runs", "--store", url.format(port=postgres.port, unused=free_port())) == 2
    said = capfd.readouterr().err
    assert said.count("\n") == 1 and cause in said
    assert "hunter2" not in said and PASSWORD not in said


def test_many_that_start_together_make_the_tables_once(database):
    together = threading.Barrier(6)

    def start(number):
        together.wait()
        return Agent(store=database).run(plan=f"answer({number})").answer

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == list(range(6))


def test_migrations_apply_once_and_a_newer_format_is_refused(postgres, database, monkeypatch):
    from surefoot.journal.postgres import schema

    Agent(store=database).run(plan="answer(1)")
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ["DELETE FROM events"], ["not SQL"]])
        with pytest.raises(StoreError):
            Agent(store=database).runs()
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS[:-2], ["CREATE TABLE log AS SELECT 1"]])
        assert [Agent(store=database).runs()[0].answer for _ in range(2)] == [1, 1]
    with pytest.raises(StoreError, match="Upgrade Surefoot"):
        Agent(store=database).runs()


def test_a_store_of_the_first_format_loses_its_shared_shapes_and_nothing_else(postgres, database):
    Agent(store=database, memory="Zoë").run(plan="answer(1)")
    make(database)
    postgres.execute(
        "DELETE FROM surefoot.notes; "
        "ALTER TABLE surefoot.notes DROP run; UPDATE surefoot.format SET version = 1; "
        "ALTER TABLE surefoot.runs DROP wakes, DROP scope, DROP scope_key, DROP conversation, DROP conversation_key, "
        "DROP turn"
    )
    rows = "('shape', 'debts 1', 1, 0, '{}'), ('other', 'a', 1, 0, '7')"
    postgres.execute(f"INSERT INTO surefoot.notes (kind, name, version, updated, data) VALUES {rows}")
    agent = Agent(tools(sent := []), model=ScriptedModel([]), store=database)
    waiting, _, remembered = agent.runs()
    assert [(run.id, run.scope) for run in agent._store.runs(scope="Zoë")] == [(remembered.id, "Zoë")]
    agent.decide(waiting.id, waiting.pending[0].id, Approve())
    assert (agent.resume(waiting.id).status, sent, agent._store.notes.kinds("")) == ("done", ["two"], ["other"])


def test_another_programs_schema_is_left_alone(postgres, database):
    postgres.execute("CREATE SCHEMA surefoot; CREATE TABLE surefoot.runs (miles int)")
    with pytest.raises(StoreError, match="not a Surefoot store"):
        Agent(store=database).runs()


def test_any_value_comes_back_as_from_sqlite(database):
    value = ["a\0b\1b\1", "\ud800", 10**5000, math.inf, b"\0\xff", {1: "%s ?"}, "\0" * 5000]

    @tool(effect="read")
    def odd():
        return [math.nan, value]

    found = []
    for store in (":memory:", database):
        agent = Agent([odd], store=store)
        agent.run("Odd \0 \1b \ud800 %s?", plan="answer(odd())")
        [run] = agent.runs()
        assert math.isnan(run.answer[0]) and run.answer[1] == value
        found.append(run.goal)
    assert found[0] == found[1]


def test_no_change_starts_while_the_server_is_away_and_the_run_goes_on_after(postgres):
    log = []
    with Postgres() as server:

        def restart():
            time.sleep(0.3)
            log.append("starting")
            server.start()

        @tool
        def send(text: str) -> None:
            log.append(text)
            if text == "first":
                server.stop()
                threading.Thread(target=restart).start()

        run = Agent([send], store=server.url()).run(plan="send('first')\nsend('second')\nanswer(1)")
        assert (run.status, log) == ("done", ["first", "starting", "second"])


def test_a_server_that_stays_away_ends_the_attempt_and_loses_nothing(postgres, monkeypatch):
    monkeypatch.setattr("surefoot.journal.postgres.server.OUTAGE_SECONDS", 0.1)
    sent = []
    with Postgres() as server:

        @tool(effect="read")
        def look() -> None:
            if not sent:
                sent.append("looked")
                server.stop()

        agent = Agent([look, tool(lambda: sent.append("sent"), name="send")], store=server.url())
        with pytest.raises(StoreError, match="has been away") as raised:
            agent.run(plan="look()\nsend()\nanswer(1)")
        assert sent == ["looked"] and PASSWORD not in str(raised.value)
        server.start()
        monkeypatch.undo()
        assert (agent.resume(agent.runs()[0].id).status, sent) == ("done", ["looked", "sent"])


def test_an_append_whose_reply_was_lost_is_kept_once(database):
    store, lease = open_store(database), Lease.new()
    store.create("run", "", lease, [e.RunStarted(seq=1)])

    def twice(work):
        work()
        return work()

    store._patiently = twice
    store.append("run", lease, [e.RunResumed(seq=2)], "running", sync=True)
    assert [event.seq for event in store.load("run")] == [1, 2]


def test_another_process_is_told_of_an_append(database, monkeypatch):
    monkeypatch.setattr("surefoot.journal.postgres.server._DOUBT_SECONDS", 10**9)
    owner, reader, lease = open_store(database), open_store(database), Lease.new()
    owner.create("run", "", lease, [e.RunStarted(seq=1)])
    before, numbers = reader.changes("run"), iter(range(2, 10**6))

    def is_told():
        owner.append("run", lease, [e.RunResumed(seq=next(numbers))], "running", sync=False)
        return reader.changes("run") != before

    until(is_told)


def test_a_write_that_another_machine_may_yet_make_is_left_to_a_person(database):
    sent = []
    send = tool(lambda: sent.append(1), name="send", approval=True, reconcile=lambda arguments, key: DidNotHappen())
    agent = Agent([send], store=database)
    run = agent.run(plan="answer(send())")
    agent.decide(run.id, run.pending[0].id, Approve())
    store, elsewhere = open_store(database), replace(Lease.new(), machine="far", pid=7)
    store.lease_seconds = -1
    store.acquire(run.id, elsewhere)
    seq = store.summary(run.id).seq + 1
    intent = e.StepStarted(seq=seq, step=run.steps[0].id, tool="send", arguments={}, effect="write")
    store.append(run.id, elsewhere, [intent], "running", sync=True)
    [request] = agent.resume(run.id).pending
    assert (request.kind, sent) == ("in_doubt", []) and "process 7 on far" in request.message


def test_a_sqlite_store_is_copied_whole_and_goes_on(database, tmp_path, capfd):
    make(path := tmp_path / "runs.db")
    old = Agent(store=path)
    old._store.notes.put("kind", "name", {"on": date(2030, 1, 1)}, words=["fig"])
    assert [command("copy", path, database) for _ in range(2)] == [0, 0]
    first, second = capfd.readouterr().err.splitlines()
    assert "Copied 2 runs and 1 other record" in first and "0 runs and 0 other" in second and PASSWORD not in first
    new = Agent(tools(sent := []), model=ScriptedModel([]), store=database)
    assert [new.events(run.id) for run in new.runs()] == [old.events(run.id) for run in old.runs()]
    assert new._store.notes.search("kind", ["fig"], 1) == old._store.notes.all("kind")
    [waiting] = new._store.runs(asking=True)
    new.decide(waiting.id, new.get(waiting.id).pending[0].id, Approve())
    assert (new.resume(waiting.id).answer, sent) == ([3, [1200, 1200], 3], ["two"])
    assert command("copy", path, database) == 0
    old.cancel(waiting.id)
    assert command("copy", path, database) == 2 and "has gone on since" in capfd.readouterr().err


def test_a_store_that_is_missing_or_in_use_is_not_copied(tmp_path):
    from surefoot.journal.copying import copy_store

    source, target = open_store(tmp_path / "runs.db"), open_store(":memory:")
    with pytest.raises(SurefootError, match="There is no store"):
        copy_store(source, target)
    source.create("run", "", Lease.new(), [e.RunStarted(seq=1)])
    with pytest.raises(SurefootError, match="under way"):
        copy_store(source, target)
