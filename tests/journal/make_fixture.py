"""Writes formats/N.sql for the present format. Run it once for each new one; a released fixture is never changed."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from surefoot import Agent, Approve, tool
from surefoot.journal.sqlite import APPLICATION_ID, MIGRATIONS
from surefoot.testing import ScriptedModel

FORMATS = Path(__file__).with_name("formats")


def tools(sent):
    @tool(effect="read")
    def page(number: int) -> str:
        return f"page {number}. " * 150

    @tool(approval=True)
    def send(text: str) -> int:
        sent.append(text)
        return len(text)

    return [page, send]


def make(store):
    replies = [
        "size = send(page(1))\nshare = size / 0\nanswer({'size': size, 'share': (share, datetime.date(2030, 1, 1))})",
        "share = 0.5\ncarry_on()",
        "first = send('one')\nsizes = [len(page(n)) for n in range(2)]\n"
        "answer([first, sizes, send(think('Say two', first))])",
        "two",
    ]
    agent = Agent(tools([]), model=ScriptedModel(replies), store=store)
    for goal in ("A finished run", "A waiting run"):
        run = agent.run(goal)
        agent.decide(run.id, run.pending[0].id, Approve(), by="ops")
        agent.resume(run.id)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(path := Path(folder, "runs.db"))
        with closing(sqlite3.connect(path)) as database:
            marks = [f"PRAGMA application_id = {APPLICATION_ID};", f"PRAGMA user_version = {len(MIGRATIONS)};"]
            # A virtual table cannot be dumped. It is empty here, and makes its own inner tables.
            [index] = database.execute("SELECT sql || ';' FROM sqlite_master WHERE name = 'note_words'").fetchone()
            database.execute("DROP TABLE note_words")
            (FORMATS / f"{len(MIGRATIONS)}.sql").write_text("\n".join([*marks, index, *database.iterdump(), ""]))
