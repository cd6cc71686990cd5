"""The SQLite file: its formats, its permissions, and files that are not what they should be."""

import os
import random
import sqlite3
import stat
from contextlib import closing
from datetime import date, timedelta

import pytest
from journal.make_fixture import FORMATS, tools

from surefoot import Agent, Approve, StoreError, SurefootError, tool
from surefoot import events as e
from surefoot.journal import sqlite
from surefoot.journal.rows import to_rows
from surefoot.testing import ScriptedModel


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def query(path, text):
    with closing(sqlite3.connect(path)) as database:
        return [row[0] for row in database.execute(text)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


@pytest.fixture
def path(tmp_path):
    """A store of the first format, with a finished run and a waiting one."""
    execute(tmp_path / "runs.db", (FORMATS / "1.sql").read_text())
    return tmp_path / "runs.db"


@pytest.mark.parametrize("version", range(1, len(sqlite.MIGRATIONS) + 1))
def test_a_store_of_each_format_opens_replays_and_resumes(tmp_path, version):
    execute(tmp_path / "runs.db", (FORMATS / f"{version}.sql").read_text())
    agent = Agent(tools(sent := []), model=ScriptedModel([]), store=tmp_path / "runs.db")
    waiting, finished = agent.runs()
    assert agent.replay(finished.id).answer == {"size": 1200, "share": (0.5, date(2030, 1, 1))}
    assert (waiting.status, waiting.pending[0].arguments) == ("waiting", {"text": "two"})
    agent.decide(waiting.id, waiting.pending[0].id, Approve())
    assert (agent.resume(waiting.id).answer, sent) == ([3, [1200, 1200], 3], ["two"])


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_the_shapes_that_all_scopes_shared_are_wiped_and_other_notes_stay(path, mode):
    execute(
        path,
        f"""PRAGMA journal_mode = {mode}; PRAGMA secure_delete = OFF;
        INSERT INTO notes (kind, name, version, updated, data) VALUES
            ('shape', CAST('debts 1' AS BLOB), 1, 0, '"{"Olga " * 5000}"'), ('other', CAST('a' AS BLOB), 1, 0, '7');
        UPDATE notes SET data = '{{"record": {{"Piet": {{"int": null}}}}}}' WHERE kind = 'shape'""",
    )
    assert all(name in path.read_bytes() for name in (b"Olga", b"Piet"))
    agent = Agent(store=path)
    assert len(agent.runs()) == 2 and agent._store.notes.kinds("") == ["other"]
    assert not any(name in data for data in contents(path.parent).values() for name in (b"Olga", b"Piet"))


def test_migrations_apply_in_order_and_once(path, monkeypatch):
    later = [["CREATE TABLE log (line)", "INSERT INTO log VALUES (1)"], ["INSERT INTO log VALUES (2)"]]
    monkeypatch.setattr(sqlite, "MIGRATIONS", [*sqlite.MIGRATIONS, *later])
    assert len(Agent(store=path).runs()) == len(Agent(store=path).runs()) == 2
    assert query(path, "SELECT line FROM log") == [1, 2]
    assert query(path, "PRAGMA user_version") == [len(sqlite.MIGRATIONS)]


def test_a_migration_that_fails_leaves_the_store_as_it_was(path, monkeypatch):
    before = contents(path.parent)
    monkeypatch.setattr(sqlite, "MIGRATIONS", [*sqlite.MIGRATIONS, ["DELETE FROM events"], ["not SQL"]])
    with pytest.raises(StoreError):
        Agent(store=path).runs()
    assert contents(path.parent) == before


def with_log_left_behind(path):
    """Another program's database, as after a crash."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA application_id = 7; CREATE TABLE theirs (a)")
        files = contents(path.parent)
    for name, data in files.items():
        path.with_name(name).write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 999"), "format 999.*Upgrade"),
        (lambda path: execute(path, "PRAGMA journal_mode = WAL; PRAGMA user_version = 999"), "format 999"),
        (lambda path: execute(path, "PRAGMA application_id = 0; PRAGMA user_version = 0"), "not a Surefoot store"),
        (with_log_left_behind, "not a Surefoot store"),
        (lambda path: path.write_text("x"), "not a Surefoot store"),
        (lambda path: path.write_text("my notes\n" * 1000), "not a Surefoot store"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    ],
    ids=["newer", "newer with a log", "foreign", "foreign with a log", "one byte", "text", "cut short"],
)
def test_a_file_that_cannot_be_used_is_refused_and_left_untouched(path, spoil, told):
    spoil(path)
    before, agent = contents(path.parent), Agent(store=path)
    for use in (agent.runs, lambda: agent.run(plan="answer(1)"), lambda: agent.prune(timedelta(0))):
        with pytest.raises(StoreError, match=told) as refusal:
            use()
        assert str(path) in str(refusal.value) and "\n" not in str(refusal.value)
    assert contents(path.parent) == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET data = replace(data, 'one', 'ten')",
        "UPDATE events SET kind = 'run_waiting' WHERE kind = 'step_finished'",
        "DELETE FROM events WHERE kind = 'step_started'",
        "DELETE FROM events WHERE seq = (SELECT seq FROM runs WHERE number = run)",
        "UPDATE blobs SET data = replace(data, 'page', 'cage')",
        "DELETE FROM blobs",
        "UPDATE runs SET owner = '{'",
        "UPDATE runs SET owner = '[]'",
        "DROP TABLE blobs",
    ],
)
def test_a_damaged_run_is_refused_and_nothing_is_done(path, damage):
    execute(path, damage)
    agent = Agent(tools(sent := []), model=ScriptedModel([]), store=path)
    before, run_id = query(path, "SELECT count(*) FROM events"), agent.runs()[0].id
    for use in (agent.resume, agent.get, agent.undo, lambda run_id: agent.decide(run_id, "q2", Approve())):
        with pytest.raises(StoreError, match="damaged"):
            use(run_id)
    assert (query(path, "SELECT count(*) FROM events"), sent) == (before, [])


def test_flipped_bytes_give_a_clear_error_or_the_right_answer(path):
    whole, luck, refused = path.read_bytes(), random.Random(0), 0
    [run_id, *_] = query(path, "SELECT id FROM runs ORDER BY number")
    used = [index for index, byte in enumerate(whole) if byte]
    for attempt in range(60):
        data = bytearray(whole)
        data[luck.choice(used)] ^= 1 << luck.randrange(8)
        (copy := path.with_name(f"{attempt}.db")).write_bytes(data)
        try:
            assert Agent(store=copy).replay(run_id).answer["size"] == 1200
        except SurefootError:
            refused += 1
    assert refused > 5


@pytest.mark.skipif(os.name != "posix", reason="it looks at POSIX modes")
@pytest.mark.parametrize("touched_first", [False, True])
def test_its_files_are_private(tmp_path, touched_first):
    def modes() -> dict:
        return {each.name: stat.S_IMODE(each.stat().st_mode) for each in (tmp_path / "new").iterdir()}

    umask, store = os.umask(0), tmp_path / "new" / "runs.db"
    try:
        if touched_first:
            store.parent.mkdir(0o700)
            store.touch()
        run = Agent([modes], store=store).run(plan="answer(modes())")
    finally:
        os.umask(umask)
    assert run.answer == {"runs.db": 0o600, "runs.db-wal": 0o600, "runs.db-shm": 0o600}
    assert stat.S_IMODE(store.parent.stat().st_mode) == 0o700


def test_looking_does_not_make_a_store(tmp_path):
    agent = Agent(store=tmp_path / "new" / "runs.db")
    assert agent.runs() == agent.prune(timedelta(0)) == []
    with pytest.raises(SurefootError, match="no run"):
        agent.resume("abc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "told"), [(".", "is a folder"), ("runs.db/inner.db", "cannot be opened")])
def test_a_path_that_cannot_be_a_store_is_refused(path, name, told):
    with pytest.raises(StoreError, match=told):
        Agent(store=path.parent / name).run(plan="answer(1)")


def test_a_large_value_that_is_passed_on_is_stored_once(tmp_path):
    echo = tool(lambda text: text, name="echo", effect="read")
    agent = Agent([echo], store=tmp_path / "runs.db")
    assert agent.run(plan="x = 'ab' * 500_000\nfor _ in range(5):\n    x = echo(x)\nanswer(x)").status == "done"
    assert query(tmp_path / "runs.db", "SELECT count(*) FROM blobs") == [1]


@pytest.mark.parametrize("scope", ["Zoë", "🍐" * 100], ids=["short", "set apart"])
def test_a_run_of_the_first_format_takes_the_scope_of_its_memory(path, scope):
    [row], blobs = to_rows([e.RunStarted(seq=1, memory=scope)])
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE events SET data = ?, checksum = ? WHERE run = 1 AND seq = 1", row[-2:])
        database.executemany("INSERT INTO blobs VALUES (1, ?, ?)", blobs.items())
    store = sqlite.SqliteStore(path)
    assert [(run.number, run.scope) for run in store.runs(scope=scope)] == [(1, scope)]
    assert [run.number for run in store.runs(scope=None)] == [2]
