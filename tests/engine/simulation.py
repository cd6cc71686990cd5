"""Crashes generated runs at every boundary, on a simulated clock, and checks what becomes of the world.

A boundary is the moment after a commit, a tool's effect or a model's reply: between two, nothing lasting changes.
At each, the disk and the world are copied. A crash is a new agent that starts from such a copy.
"""

import asyncio
import random
import re
import selectors
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

from engine.scenarios import Scenario

import surefoot.testing
from surefoot import (
    Agent,
    Approve,
    Budget,
    Deny,
    DidNotHappen,
    Edit,
    Happened,
    Reply,
    Retry,
    ToolContext,
    events,
    tool,
)
from surefoot.journal.committer import at_once
from surefoot.journal.sqlite import SqliteStore
from surefoot.models.base import Completion, Model
from surefoot.protocols import Watcher
from surefoot.util import backoff

TAG = re.compile(r"t\d+t")
_FULL = 2  # The value of SQLite's `synchronous` under which a commit is flushed to the disk.


@dataclass
class Facts:
    """All that outlives a crash."""

    images: list = field(default_factory=list)  # The store as last flushed, and after each commit since.
    effects: list = field(default_factory=list)
    results: dict = field(default_factory=dict)  # This and the next two are by tag.
    keys: dict = field(default_factory=dict)
    troubled: set = field(default_factory=set)
    approved: set = field(default_factory=set)  # The tags of approved changes, and the arguments of approved wires.
    replies: set = field(default_factory=set)  # The keys of those that the store has taken.
    faults: list = field(default_factory=list)

    def copy(self):
        return Facts(**{name: value.copy() for name, value in vars(self).items()})


class Witness:
    """Part of a store, which notes the model calls that it is told of."""

    asked = 0

    def soon(self, work, **_):
        """As a thread would, it does the work a while later, and tells of it later still."""
        loop, luck = asyncio.get_running_loop(), self._world.random
        future = loop.create_future()

        def tell(done):
            future.set_exception(done.exception()) if done.exception() else future.set_result(done.result())

        loop.call_later(
            luck.choice([0, 0, 0.002]), lambda: loop.call_later(luck.choice([0, 0.002]), tell, at_once(work))
        )
        return future

    def append(self, run_id, lease, new, status, *, sync, **more):
        facts = self._world.facts
        for event in new:
            if isinstance(event, events.ModelReplied):
                facts.replies.add(event.key)
            elif isinstance(event, events.ModelAsked):
                self.asked += 1
                facts.faults += [f"asked again: {event.key}"] * (event.key in facts.replies)
        super().append(run_id, lease, new, status, sync=sync, **more)


class FragileStore(Witness, SqliteStore):
    """The real store, on a disk that is sure to keep only what SQLite was told to flush."""

    def __init__(self, world):
        super().__init__(":memory:")
        self._world = world
        with self._using() as database:
            for image in world.facts.images:
                database.deserialize(image)
            world.facts.images = [database.serialize()]

    @contextmanager
    def _writing(self, run_id=None, sync=False):
        with super()._writing(run_id, sync) as database:
            flushed = database.execute("PRAGMA synchronous").fetchone()[0] >= _FULL
            yield database
        images = self._world.facts.images
        images[0 if flushed else len(images) :] = [database.serialize()]
        self._world.boundary()


class NoIntents(FragileStore):
    """Records a step's start only along with whatever comes next, as a runtime that saves checkpoints does."""

    _held = ()

    def append(self, run_id, lease, new, status, *, sync, **more):
        new, self._held = [*self._held, *new], ()
        if new and isinstance(new[-1], events.StepStarted):
            self._held = new
        else:
            super().append(run_id, lease, new, status, sync=sync, **more)


class NoFlushes(FragileStore):
    def append(self, run_id, lease, events, status, *, sync, **more):
        super().append(run_id, lease, events, status, sync=False, **more)


class World:
    """Three accounts, a mail server and a person. A tag's last word may name a trouble that its call meets once."""

    def __init__(self):
        self.tools = [
            tool(self.balance, effect="read", resource="account:{account}"),
            tool(self.flaky, effect="read", resource="none"),
            tool(self.broken, effect="read", resource="none"),
            tool(self.pay, resource="account:{account}", reconcile=self.reconcile, undo=self.refund),
            tool(self.wire, resource="account:{account}", approval=True, undo=self.refund),
            tool(self.label, resource="account:{account}", effect="idempotent"),
            tool(self.decline, resource="account:{account}"),
            tool(self.mail),
            tool(self.keep, effect="idempotent"),
        ]

    def reset(self, scenario, facts, luck):
        self.scenario, self.facts, self.random = scenario, facts, luck
        self.boundaries = []

    def boundary(self):
        self.boundaries.append(self.facts.copy())

    async def pause(self):
        await asyncio.sleep(self.random.choice([0, 0, 0.001, 0.004, 0.02]))

    def _trouble(self, tag, kind, error):
        if kind in tag and tag not in self.facts.troubled:
            self.facts.troubled.add(tag)
            raise error

    async def _effect(self, account, amount, tag, key=None):
        facts = self.facts
        await self.pause()
        self._trouble(tag, "busy", Retry())
        self._trouble(tag, "unsent", TimeoutError("no reply"))
        if key is None or facts.keys.get(tag) != key:
            if "forbidden" in tag or not (self.scenario.approve == "never" or TAG.search(tag)[0] in facts.approved):
                facts.faults.append(f"unapproved: {tag}")
            if tag in facts.results:
                facts.faults.append(f"repeated: {tag}")
            facts.effects.append((account, tag, amount))
            facts.keys[tag], facts.results[tag] = key, self._balance(account)
            self.boundary()
        await self.pause()
        self._trouble(tag, "lost", ConnectionResetError("connection lost"))
        return facts.results[tag]

    def _balance(self, account):
        return sum(amount for each, _, amount in self.facts.effects if each == account) % 97

    async def balance(self, account: str) -> int:
        await self.pause()
        return self._balance(account)

    async def flaky(self, tag: str) -> int:
        await self.pause()
        self._trouble(tag, "", ConnectionResetError("connection lost"))
        return len(tag)

    async def broken(self, tag: str) -> int:
        await self.pause()
        raise ValueError(tag)

    async def pay(self, account: str, amount: int, tag: str) -> int:
        return await self._effect(account, amount, tag)

    async def wire(self, account: str, amount: int, tag: str) -> int:
        if "refused" in tag:
            raise ValueError(tag)
        if (account, amount, tag) not in self.facts.approved:
            self.facts.faults.append(f"unapproved: {tag}")
        return await self._effect(account, amount, tag)

    async def label(self, account: str, amount: int, tag: str, context: ToolContext) -> int:
        return await self._effect(account, amount, tag, context.key)

    async def decline(self, account: str, tag: str) -> int:
        await self.pause()
        raise ValueError(tag)

    async def mail(self, tag: str, amount: int) -> int:
        return await self._effect("mail", amount, tag)

    async def keep(self, tag: str, number: int) -> int:
        """Gives the first number that it was given for this tag."""
        kept = self.facts.results.setdefault(tag, number)
        self.boundary()
        await self.pause()
        return kept

    async def refund(self, arguments, result):
        await self._effect(arguments["account"], -arguments["amount"], _undoing(arguments["tag"]))

    async def reconcile(self, arguments, key):
        await self.pause()
        return self._truth(arguments["tag"])

    def _truth(self, tag):
        return Happened(self.facts.results[tag]) if tag in self.facts.results else DidNotHappen()

    def decision(self, request):
        tag = (request.arguments or {}).get("tag", "")
        match request.kind:
            case "in_doubt":
                return self._truth(_undoing(tag) if "undoing" in request.message else tag)
            case "question":
                return Reply(11)
            case "plan" if request.plan.startswith("v = "):
                tag = TAG.search(request.plan)[0]
                self.facts.approved.update(TAG.findall(edit := self.scenario.edits.get(tag, "")))
                return Edit(edit) if edit else Deny(tag)
            case "step" if request.tool == "wire" and "forbidden" in tag:
                return Deny(tag)
            case "stuck":
                raise AssertionError(request.message)
        return self._approve(request.changes)

    def _approve(self, changes):
        """A denial is of all the changes. So a forbidden wire among others is amended to one that fails."""
        amendments = {}
        for change in changes:
            self.facts.approved.update(TAG.findall(change.summary))
            given = change.arguments
            if change.tool == "wire" and "forbidden" in given.get("tag", ""):
                amendments[change.id] = {"tag": given["tag"].replace("forbidden", "refused")}
            elif change.tool == "wire" and not change.unknown:
                self.facts.approved.add((given["account"], given["amount"], given["tag"]))
        return Approve(arguments=amendments or None)


def _undoing(tag):
    return "undo " + re.sub(" (lost|unsent|busy)", "", tag)


class Provider(Model):
    """Streams the scenario's plans, so that reads start from drafts."""

    name = "simulated"

    def __init__(self, world, store):
        self._world = world
        self._store = store
        self._calls = 0

    async def complete(self, request, on_text=None):
        self._calls += 1
        assert self._calls <= self._store.asked, "a model call is off the record"
        reply = self._reply(request)
        for line in reply.text.splitlines(keepends=True) if on_text else ():
            on_text(line)
            await asyncio.sleep(self._world.random.choice([0, 0, 0, 0.003]))
        await self._world.pause()
        self._world.boundary()
        return reply

    def _reply(self, request):
        scenario, task = self._world.scenario, request.messages[0].text
        if request.tools and len(request.messages) == 1:
            tag = TAG.search(task)[0]
            calls = [surefoot.testing.call("pay", account=each, amount=3, tag=f"{tag} {each}") for each in "ab"]
            return Completion("", calls=calls)
        if "# Goal" not in task:
            return Completion("word " * (len(task) % 5 + 1))
        if nested := re.search(r"# Goal\nSettle (t\d+t)", task):
            return Completion(scenario.replies[nested[1]])
        journal = self._store.load(self._store.runs()[0].id)
        ends = [event for event in journal if isinstance(event, events.PlanEnded) and not event.scope]
        return Completion(scenario.replies[TAG.search(ends[-1].reason)[0]] if ends else scenario.first)


class Process(Watcher):
    """It takes the run, from whatever state the store is in, to its end."""

    def __init__(self, world, store):
        scenario = world.scenario
        self._world = world
        with mock.patch("surefoot.assembly.open_store", return_value=store):
            budget = Budget(steps=scenario.step_budget)
            self._agent = Agent(world.tools, model=Provider(world, store), approve=scenario.approve, budget=budget)
        self._agent._runtime.watcher = self

    async def finish(self):
        agent = self._agent
        run = await self._go_on(await (agent.aresume(runs[0].id) if (runs := agent.runs()) else agent.arun("Work")))
        if self._world.scenario.undo and not any(event.kind == "undo_asked" for event in agent.events(run.id)):
            run = await self._go_on(await agent.aundo(run.id))
        return run

    async def _go_on(self, run):
        while run.status == "waiting":
            self._decide(self._agent.get(run.id) if self._world.scenario.prompt_person else run)
            run = await self._agent.aresume(run.id)
        return run

    def _decide(self, run):
        if run.pending:
            request = self._world.random.choice(run.pending)
            self._agent.decide(run.id, request.id, self._world.decision(request))

    def event(self, event):
        if event.kind == "requested" and self._world.scenario.prompt_person:
            delay = self._world.random.choice([0, 0.01])
            asyncio.get_running_loop().call_later(delay, lambda: self._decide(self._agent.get(event.run_id)))


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        assert self.now < 600, "the run hangs"
        return []


class _SimulatedLoop(asyncio.SelectorEventLoop):
    """Time jumps to the next timer, so a run is quick, and the same each time."""

    def __init__(self):
        super().__init__(_SkippingSelector())

    def time(self):
        return self._selector.now

    def run_in_executor(self, executor, function, *arguments):
        return at_once(lambda: function(*arguments))


class Simulation:
    def __init__(self, store=FragileStore):
        self._store = store
        self._world = World()
        self.counts = Counter()

    def crashes(self, seed):
        """For each crash in this scenario, the faults that it leads to. One recovery in four is crashed in turn."""
        scenario, luck = Scenario(seed), random.Random(seed)
        expected, faults = self._run(scenario, Facts(), luck)
        assert not faults and expected["status"] == "done", (seed, faults, expected)
        self.counts["runs"] += 1
        for number, facts in enumerate(self._world.boundaries, 1):
            while facts:
                first, last = facts.images[0], facts.images[-1]
                facts.images = [luck.choice([first, first, luck.choice(facts.images), last])]
                self.counts.update({"crashes": 1, "that lost commits": facts.images[0] is not last})
                outcome, faults = self._run(scenario, facts, luck)
                yield [f"{fault} (seed {seed}, boundary {number})" for fault in faults or _unlike(expected, outcome)]
                recovery = self._world.boundaries[:12]
                facts = luck.choice(recovery) if recovery and luck.random() < 0.25 else None
                self.counts["during a recovery"] += facts is not None

    def _run(self, scenario, facts, luck):
        self._world.reset(scenario, facts, luck)
        backoff._random.seed(scenario.seed)
        with (
            mock.patch("surefoot.engine.journal_writer._SHARE_SECONDS", 0.005 if scenario.shared_commits else 0),
            asyncio.Runner(loop_factory=_SimulatedLoop) as runner,
        ):
            try:
                run = runner.run(Process(self._world, self._store(self._world)).finish())
            except Exception as error:
                return None, [*facts.faults, f"error: {error!r}"]
        effects = sorted(facts.effects, key=lambda effect: effect[0])  # Within an account, their order counts.
        return {"status": run.status, "error": run.error, "answer": run.answer, "effects": effects}, facts.faults


def _unlike(expected, outcome):
    made = {tag for _, tag, _ in outcome["effects"]}
    lost = [f"lost: {tag}" for _, tag, _ in expected["effects"] if tag not in made]
    return lost or [f"another {name}: {outcome[name]}" for name in expected if outcome[name] != expected[name]]
