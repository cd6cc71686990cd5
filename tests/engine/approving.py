"""Generated plans, decisions, changing worlds and crashes, and the person's own account of what they said yes to.

Each change has a tag of its own. The account is kept from the public `Change`s alone, and the tools check against it.
"""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from unittest import mock

from engine.simulation import FragileStore, _SimulatedLoop

from surefoot import Agent, Approve, Deny, DidNotHappen, Edit, Happened, tool
from surefoot.engine.gate import Ruling
from surefoot.models.base import Completion, Model

LIMIT = 50  # A larger wire needs a person.
INVENTED = 10**6  # An amount that a patch puts in the place of a result.
CUT_SHORT = ("failed", "denied", "edited", "repeats")  # The endings of a plan that give a reason.
MOST_REQUESTS = 60

# `@` becomes a number that no other statement has. Each may use `r`, the result of an earlier change.
STATEMENTS = [
    'pay("@", 7)',
    'r = pay("@", owed()["a"], memo="late")',
    'wire("@", owed()["b"])',
    'wire("@", r["amount"] + 30)',
    'pay("@", r["amount"] * 2)',
    'pay("@", 1, memo=f"after {r[\'amount\']}")',
    'for name, amount in owed().items():\n    pay(f"@ {name}", amount)',
    'for name, amount in debts.items():\n    if amount > 30:\n        wire(f"@ {name}", amount)',
    'for name, amount in debts.items():\n    r = pay(f"@ {name}", amount)\n    pay(f"@ {name} fee", r["amount"] // 9)',
    'paid = [pay(f"@ {name}", amount) for name, amount in debts.items()]\npay("@", sum(p["amount"] for p in paid))',
    'if r["is_even"]:\n    pay("@ even", 2)\nelse:\n    wire("@ odd", 61)',
    'if debts["a"] > 40:\n    r = pay("@", debts["a"])',
    'for part in r["parts"]:\n    pay(f"@ {part}", 3)',
    'n = 0\nwhile n < 2:\n    pay(f"@ {n}", debts["b"] + n)\n    n += 1',
    'try:\n    pay("@ declined", 4)\nexcept ValueError:\n    pay("@ instead", 5)',
    'try:\n    r = pay("@", debts["b"])\nfinally:\n    pay("@ finally", 6)',
    'def settle@(name):\n    return pay(f"@ {name}", debts[name])\nr = settle@("a")\nsettle@("b")',
    'r = pay("@ declined", debts["a"])',  # A model mends it, with a patch or a new plan.
    'subplan("Settle @")',
]


def generate(luck, numbers, most, with_model):
    chosen = luck.choices(STATEMENTS if with_model else STATEMENTS[:-2], k=luck.randint(1, most))
    lines = ['debts = owed()\nr = pay("@", debts["a"])', *chosen]
    return "\n".join([*(each.replace("@", str(next(numbers))) for each in lines), 'answer("done")'])


@dataclass(frozen=True)
class Yes:
    change: object
    arguments: dict  # With its amendments.
    by_person: bool
    plans: int  # How many the run had by then.


@dataclass
class Facts:
    """All that outlives a crash."""

    debts: dict
    images: list = field(default_factory=list)  # See `FragileStore`.
    replies: set = field(default_factory=set)
    faults: list = field(default_factory=list)
    made: dict = field(default_factory=dict)  # This and the next two are by tag.
    yeses: dict = field(default_factory=dict)
    declined: dict = field(default_factory=dict)
    seen: Counter = field(default_factory=Counter)

    def copy(self):
        return Facts(**{name: value.copy() for name, value in vars(self).items()})


class Planner(Model):
    name = "simulated"

    def __init__(self, case, store):
        self._case, self._store = case, store

    async def complete(self, request, on_text=None):
        journal = _journal(self._store)
        number = sum(event.kind == "plan_accepted" for event in journal)
        luck, numbers = random.Random(f"{self._case.seed} {number}"), count(100 * number)
        ends = [event for event in journal if event.kind == "plan_ended"]
        if ends and ends[-1].may_patch and ends[-1].cause == "step" and luck.random() < 0.7:
            value = luck.choice([f'pay("{next(numbers)}", 8)', {"amount": INVENTED, "is_even": True, "parts": []}])
            return Completion(f"r = {value}\ncarry_on()")
        return Completion(generate(luck, numbers, 2, False) if number < 3 else 'answer("done")')


class Case:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.approve = self.random.choice(["writes", "writes", "plan", self.policy])
        self.fresh_for = self.random.choice([0, 0, None])
        self.has_model = self.random.random() < 0.4
        self.plan = generate(self.random, count(1), 4, self.has_model)
        self.facts = Facts({name: self.random.randint(1, 80) for name in "ab"})
        self.boundaries = []

    def boundary(self):
        self.boundaries.append(self.facts.copy())

    # The world

    async def owed(self) -> dict:
        return dict(self.facts.debts)

    async def pay(self, tag: str, amount: int, memo: str = "none") -> dict:
        return await self._change("pay", {"tag": tag, "amount": amount, "memo": memo})

    async def wire(self, tag: str, amount: int) -> dict:
        return await self._change("wire", {"tag": tag, "amount": amount})

    async def _change(self, name, arguments):
        facts, tag, amount = self.facts, arguments["tag"], arguments["amount"]
        await asyncio.sleep(self.random.choice([0, 0.001]))
        if fault := self._fault_of(name, arguments):
            facts.faults.append(f"{fault}: {name}({arguments})")
        if "declined" in tag:
            facts.declined[tag] = True
            raise ValueError("declined")
        facts.made[tag] = {"amount": amount, "is_even": amount % 2 == 0, "parts": ["x", "y"][: amount % 3]}
        self.boundary()
        return facts.made[tag]

    def _fault_of(self, name, arguments):
        if arguments["tag"] in self.facts.made:
            return "repeated"
        if (yes := self.facts.yeses.get(arguments["tag"])) is None:
            return "unapproved"
        unknown = set(yes.change.unknown) - set(yes.arguments)
        if (name, {key: arguments[key] for key in arguments.keys() - unknown}) != (yes.change.tool, yes.arguments):
            return "not as shown"
        if name == "wire" and arguments["amount"] > LIMIT and (unknown or not yes.by_person):
            return "not seen by a person"
        if "amount" in unknown and arguments["amount"] >= INVENTED and yes.plans < self._plans():
            return "not from the result that was named"
        return None

    async def reconcile(self, arguments, key):
        made = self.facts.made
        return Happened(made[arguments["tag"]]) if arguments["tag"] in made else DidNotHappen()

    def _plans(self):
        return sum(event.kind == "plan_accepted" for event in _journal(self._store))

    def _drift(self):
        if self.random.random() < 0.3:
            self.facts.debts[self.random.choice("abc")] = self.random.randint(1, 80)
            self.facts.seen["worlds changed"] += 1

    # Those who decide

    async def policy(self, changes, context):
        changes = [each for each in changes if not each.id.startswith("earlier")]
        return self._decide(changes, by_person=False) if self.random.random() < 0.7 else None

    def _decide(self, changes, by_person, may_edit=False):
        facts, luck = self.facts, self.random
        changes = [each for each in changes if not each.done]
        way = luck.choice(["all"] * 5 + ["some", "some", "amended", "amended", "denied"] + ["edited"] * may_edit)
        way = way if changes else "all"
        facts.seen[f"decisions ({way})" if by_person else "decisions by a policy"] += 1
        chosen = [each for each in changes if way != "some" or luck.random() < 0.7]
        amendments = {luck.choice(chosen).id: {"amount": luck.randint(1, 80)}} if way == "amended" else {}
        for each in changes:
            facts.yeses.pop(each.arguments["tag"], None)
        if way == "denied":
            return Deny("no")
        if way == "edited":
            tag = f"edit {facts.seen['decisions (edited)']}"
            own = mock.Mock(tool="pay", unknown=[], certain=True)
            facts.yeses[tag] = Yes(own, {"tag": tag, "amount": 9, "memo": "none"}, True, 0)
            return Edit(f'pay("{tag}", 9)\nanswer("edited")')
        for each in chosen:
            arguments = each.arguments | amendments.get(each.id, {})
            facts.yeses[arguments["tag"]] = Yes(each, arguments, by_person, self._plans())
        return Approve(only=[each.id for each in chosen] if way == "some" else None, arguments=amendments or None)

    # The run

    def faults(self):
        """It is run to its end. Then it is crashed at one of its boundaries, and at times in its recovery too."""
        faults = self._run()
        while self.boundaries and self.random.random() < 0.6:
            self.facts = self.random.choice(self.boundaries)
            self.facts.images = [self.random.choice([self.facts.images[0], self.facts.images[-1]])]
            self.facts.seen["crashes"] += 1
            self._drift()
            faults += self._run()
        self.facts.seen["changes made"] = len(self.facts.made)
        return [f"{fault} (seed {self.seed})" for fault in faults]

    def _run(self):
        self.boundaries = []
        self._store = store = FragileStore(self)
        tools = [
            tool(self.owed, effect="read"),
            tool(self.pay, reconcile=self.reconcile),
            tool(self.wire, reconcile=self.reconcile, approval=_is_large),
        ]
        with mock.patch("surefoot.assembly.open_store", return_value=store):
            model = Planner(self, store) if self.has_model else None
            agent = Agent(tools, model=model, approve=self.approve, fresh_for=self.fresh_for)
        with asyncio.Runner(loop_factory=_SimulatedLoop) as runner:
            run = runner.run(self._finish(agent))
        if run.status not in ("done", "failed") or not (run.status == "done" or self._may_fail(run)):
            return [*self.facts.faults, f"unfinished: {run.status}, {run.error}"]
        return [*self.facts.faults, *(f"lost: {tag}" for tag in self._lost(run, agent.events(run.id)))]

    async def _finish(self, agent):
        run = await (agent.aresume(runs[0].id) if (runs := agent.runs()) else agent.arun("Settle", plan=self.plan))
        for _ in range(MOST_REQUESTS):
            if not run.pending:
                break
            request = self.random.choice(run.pending)
            self._drift()
            stuck = request.kind == "stuck"
            decision = Deny("stop") if stuck else self._decide(request.changes, True, request.kind == "plan")
            agent.decide(run.id, request.id, decision)
            run = await agent.aresume(run.id)
        return run

    def _may_fail(self, run):
        return "denied" in run.error or "stop" in run.error

    def _lost(self, run, journal):
        """The approved, certain changes that were not made, and of which the run does not say why."""
        facts = self.facts
        for tag, yes in facts.yeses.items():
            if not yes.change.certain or tag in facts.made or tag in facts.declined:
                continue
            shown = (each for each in journal if each.kind == "requested" and each.changes)
            since = max((each.seq for each in shown if tag in map(_tag_of, each.changes)), default=0)
            later = [each for each in journal if each.seq > since]
            is_noted = any(f"tag={tag!r}" in note for note in run.notes)
            has_expired = any(each.kind == "approval_expired" for each in later)
            was_cut = any(each.kind == "plan_ended" and each.ending in CUT_SHORT for each in later)
            if not (is_noted or has_expired or was_cut):
                yield tag


def _tag_of(change):
    return change["arguments"]["tag"]


def _journal(store):
    return store.load(store.runs()[0].id)


async def _is_large(arguments, context):
    return arguments["amount"] > LIMIT


def unbound():
    """The control: a yes to a step covers it, whatever its arguments have become."""
    return mock.patch.object(Ruling, "covers", lambda *_: True)
