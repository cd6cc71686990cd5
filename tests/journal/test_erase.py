"""Erasing a scope leaves no byte of it in a store's files."""

import sqlite3
from contextlib import closing

import pytest

from surefoot import Agent, tool
from surefoot.errors import StoreError
from surefoot.journal import sqlite
from surefoot.journal.table_notes import _token
from surefoot.testing import ScriptedModel

GONE, KEPT = "zqgone", "zqkept"


@tool(effect="read")
def look(name: str, size: int):
    return {name: f"{name} " * size}


def fill(location):
    """Two scopes whose rows share pages. Gives the store, and the bytes by which each scope can be told."""
    model = ScriptedModel(lambda prompt: f"answer(look('{GONE if GONE in prompt else KEPT}', 3))")
    agents = {name: Agent([look], model=model, store=location, memory=name) for name in (GONE, KEPT)}
    for number in range(12):
        for name, agent in agents.items():
            agent.run(f"Look {name} up", plan=f"x = look('{name}', {number**3 * 3})\nanswer(ask('{name}?'))")
            agent._store.notes.put(f"memory/{name}/passage", f"{name}{number % 5}", name * number, words=[name])
    marks = {name: [name.encode(), _token(f"memory/{name}/passage", name)[3:].encode()] for name in agents}
    for name, agent in agents.items():
        agent.skills.save(agent.run(f"Look {name} up").id, f"find_{name}")
    return agents[GONE]._store, agents[KEPT], marks


def found(marks, files):
    contents = [file.read_bytes() for file in files]
    return [mark for mark in marks if any(mark in each for each in contents)]


def test_nothing_stays_in_a_file_that_others_have_open(tmp_path):
    store, other, marks = fill(tmp_path / "runs.db")
    assert found(marks[GONE], tmp_path.iterdir()) == marks[GONE]
    assert len(store.erase(GONE)) == 13
    assert found(marks[GONE] + marks[KEPT], tmp_path.iterdir()) == marks[KEPT]
    assert [run.status for run in other.runs()] == ["done"] + ["waiting"] * 12


def test_a_reader_that_keeps_the_log_alive_is_named_and_erasing_again_finishes(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.5)
    store, _, marks = fill(tmp_path / "runs.db")
    with closing(sqlite3.connect(tmp_path / "runs.db")) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM runs")
        with pytest.raises(StoreError, match="Erase it again"):
            store.erase(GONE)
    assert (store.erase(GONE), found(marks[GONE], tmp_path.iterdir())) == ([], [])


def test_nothing_stays_in_the_files_of_a_postgres_database(postgres, database, monkeypatch):
    import psycopg

    def files():
        postgres.execute("CHECKPOINT")
        return (file for file in (postgres._folder / "data" / "base").rglob("*") if file.is_file())

    postgres.execute("CREATE ROLE shop LOGIN PASSWORD 'shop-word'; CREATE SCHEMA surefoot AUTHORIZATION shop")
    store, other, marks = fill(f"postgresql://shop:shop-word@127.0.0.1:{postgres.port}/postgres")
    postgres.execute("ANALYZE")
    name = marks[GONE][:1]
    assert found(name, files()) == name
    with psycopg.connect(database) as reader, monkeypatch.context() as hurried:
        hurried.setattr("surefoot.journal.postgres.store._WIPE_SECONDS", 0)
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with pytest.raises(StoreError, match="older transaction"):
            store.erase(GONE)
    store.erase(GONE)
    assert found(marks[GONE] + marks[KEPT], files()) == marks[KEPT]
    assert len(other.runs()) == 13
    postgres.execute("ALTER TABLE surefoot.blobs OWNER TO surefoot; GRANT ALL ON surefoot.blobs TO shop")
    with pytest.raises(StoreError, match=r"does not own surefoot\.blobs"):
        store.erase(KEPT)
