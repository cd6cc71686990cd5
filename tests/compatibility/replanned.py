"""Keeps a store of runs that planned again: `python tests/compatibility/replanned.py`. See release.py."""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call

FAILING = 'n = stock("fig")\nmade = order("fig", n)\norder("jam", 1)\nanswer(made)'
FIG = call("order", item="fig", quantity=3)
REPLIES = {
    "Done, by another approach": [FAILING, 'answer(order(quantity=3, item="fig"))'],
    "Done, with a read that ran ahead": ['x = order("jam", 1)\nanswer(stock("fig"))', 'answer(stock("fig"))'],
    "Wait after a reused step": [FAILING, 'made = order("fig", 3)\npay(5)\nanswer(made)'],
    "Wait before a rerun's rest": [FAILING, FAILING.replace('order("jam", 1)', 'pay(5)\norder("nut", 1)')],
    "Wait in a delegate": ['answer(delegate("Order"))', [FIG, FIG], FIG, call("pay", amount=5)],
}


def agent_of(store, done, replies=()):
    @tool(effect="read", resource="stock")
    def stock(item: str) -> int:
        return len(item)

    @tool(resource="orders")
    def order(item: str, quantity: int) -> str:
        if item == "jam":
            raise ValueError("no jam")
        done.append(f"{quantity} {item}")
        return f"order for {item}"

    @tool(approval=True)
    def pay(amount: int) -> None:
        done.append(f"paid {amount}")

    return Agent([stock, order, pay], model=ScriptedModel(replies), store=store)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "runs.db")
        agents = [agent_of(store, [], replies) for replies in REPLIES.values()]
        for agent, goal in zip(agents, REPLIES, strict=True):
            agent.run(goal)
        with closing(sqlite3.connect(store)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        kept = Path(__file__).with_name("releases") / version("surefoot") / "replanned.db.gz"
        kept.write_bytes(gzip.compress(store.read_bytes(), mtime=0))
