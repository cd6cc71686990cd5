"""Keeps this release's store, skill file and manual: `PYTHONPATH=tests python tests/compatibility/release.py`.

Run it once for each release. What a released version has left in releases/ and manuals/ is never changed.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path

import manual

from surefoot import Agent, Approve, Deny, Retry, tool
from surefoot.testing import ScriptedModel
from surefoot.values.codec import readable
from surefoot.world import Goals, World, action

RELEASES = Path(__file__).with_name("releases")
MANUALS = Path(__file__).with_name("manuals")
PLANS = {
    "Count the fig crates": 'answer(stock("fig"))',
    "Order 5 of plum": 'answer(order("plum", 5))',
    "Mend a plan": """size = len(page(1))
share = size / 0
answer({"size": size, (1, 2): {share}, "on": datetime.date(2030, 1, 1)})""",
}


def agent_of(store, replies=(), done=None, **options):
    """`done` is told of each change."""
    done = [] if done is None else done

    @tool(effect="read")
    def stock(item: str) -> int:
        return len(item)

    @tool(effect="read")
    def page(number: int) -> str:
        return f"Página {number}. " * 500

    @tool(undo=lambda arguments, result: done.append(f"took back {result}"))
    def order(item: str, quantity: int) -> str:
        done.append(f"{quantity} {item}")
        return f"order for {item}"

    @tool(approval=True)
    def pay(amount: int) -> int:
        done.append(f"paid {amount}")
        return amount

    @tool
    def ring() -> None:
        raise TimeoutError("the line went dead")

    @tool(retries=1)
    def knock() -> None:
        raise Retry(after=0)

    @action(needs="here == 'shop'", effects="here = 'yard'")
    def walk() -> None:
        done.append("walked")

    world = World([walk], facts={"here": "shop"})
    tools = [stock, page, order, pay, ring, knock]
    return Agent(tools, model=ScriptedModel(replies), store=store, world=world, memory=True, **options)


def fill(store):
    agent = agent_of(
        store, ["class Plan: pass", *PLANS.values(), "share = 0.5\ncarry_on()", "Thanks.", "give_up('no')"]
    )
    counted, ordered, _ = map(agent.run, PLANS)
    agent.skills.save(ordered, "reorder")
    agent.fork(counted.id, counted.steps[0].id)
    agent.run("Follow up", plan="answer([previous, think('Thank them')])", after=counted.id)
    agent.undo(agent.run("Undo", plan="answer(order('pear', 1))").id, by="ana")
    agent.run("Fail", plan="answer(knock())")
    agent.run("Rehearse", plan="answer(order('pear', 1))", dry_run=True)
    agent.cancel(agent.run("Cancel", plan="answer(pay(1))").id, by="ana")
    agent.run("Wait for an answer", plan="answer(ask('How many?', returns=int) + stock('fig'))")
    agent.run("Wait in doubt", plan="ring()\nanswer('rung')")
    half = agent.run("Wait for a yes", plan="first = pay(2)\nanswer(first + pay(first + 1))")
    agent.decide(half.id, half.pending[0].id, Approve(), by="ana")
    agent.resume(half.id)
    careful = agent_of(store, ["answer(order('date', 2))"], approve="writes")
    denied = careful.run("Wait for a second plan", plan="answer(order('date', 200))")
    careful.decide(denied.id, denied.pending[0].id, Deny("Too many."), by="ana")
    careful.resume(denied.id)
    agent.memory.add_document("Figs keep for three days in the cold room.", source="handbook")
    agent.memory.add_facts([("fig", "supplied_by", "Orchard"), ("Orchard", "based_in", "Faro")])
    goals = Goals(agent)
    goals.add(achieve="here == 'yard'")
    goals.run()
    goals.add(plan="answer(stock('quince'))", key="later")
    return agent


def reading(agent):
    """All that the store holds, through public names, as JSON data."""
    runs = agent.runs()
    events = [{"kind": each.kind, **asdict(each)} for run in runs for each in agent.events(run.id)]
    goals = Goals(agent)
    return readable(
        {
            "runs": [run.to_dict() for run in runs],
            "events": events,
            "skills": [
                _public(each) | {"parameters": list(map(_public, each.parameters))} for each in agent.skills.list()
            ],
            "memories": [(each.id, each.kind, each.source, each.untrusted) for each in agent.memory.items()],
            "goals": list(map(_public, goals.all())),
            "beliefs": goals.beliefs,
        }
    )


def _public(record):
    return {each.name: getattr(record, each.name) for each in fields(record) if not each.name.startswith("_")}


def keep(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        agent = fill(store := Path(scratch, "runs.db"))
        agent.skills.export("reorder", folder / "reorder.skill")
        (folder / "reading.json.gz").write_bytes(gzip.compress(json.dumps(reading(agent)).encode(), mtime=0))
        with closing(sqlite3.connect(store)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (folder / "runs.db.gz").write_bytes(gzip.compress(store.read_bytes(), mtime=0))


def keep_manual(root, file):
    """Its pages that have Python examples."""
    pages = {page.relative_to(root).as_posix(): page.read_text("utf-8") for page in manual.pages_in(root)}
    kept = {name: text for name, text in pages.items() if "```python" in text}
    file.write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))


if __name__ == "__main__":
    keep(RELEASES / version("surefoot"))
    keep_manual(manual.ROOT, MANUALS / f"{version('surefoot')}.json.gz")
