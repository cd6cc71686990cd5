"""Seeded runs in which one call in five goes wrong. Each world judges goals and preconditions by its own code."""

import asyncio
import copy
import random
import time
from collections import Counter
from contextlib import nullcontext, suppress
from itertools import pairwise
from unittest import mock

from surefoot import Agent
from surefoot.world import World, action
from surefoot.world.acting import mender

RATE = 0.2
MISHAPS = ("error", "silent", "error after", "disturbed", "disturbed")


class Unreliable:
    """`state` is plain data. `moves` gives each call that it allows, with the entries that the call sets."""

    def __init__(self, seed):
        self.luck = random.Random(seed)
        self.counts = Counter()
        self.state, self.wanted = self.begin()
        self.seen = None

    async def look(self):
        self.seen = copy.deepcopy(self.state)
        return self.report()

    def act(self, *call):
        change = self.moves(self.state).get(call)
        self.counts["calls"] += 1
        self.counts["started against a precondition"] += call not in self.moves(self.seen or self.state)
        mishap = self.luck.choice(MISHAPS) if self.luck.random() < RATE else None
        self.counts["mishaps"] += mishap is not None
        if change is None or mishap == "error":
            raise RuntimeError("it did not work")
        if mishap != "silent":
            self.state |= change
        if mishap == "error after":
            raise RuntimeError("it worked, but says otherwise")
        if mishap == "disturbed":
            self.disturb()

    @property
    def reached(self):
        return all(self.state[name] == place for name, place in self.wanted.items())


class Delivery(Unreliable):
    """Two vans and two parcels on a ring of six with a road across. Roads close, parcels move, vans are towed."""

    PLACES, VANS, PARCELS = "abcdef", ("v", "w"), ("p", "q")
    ROADS = tuple(road for pair in [*pairwise("abcdefa"), ("a", "d")] for road in (pair, pair[::-1]))

    def begin(self):
        places = {name: self.luck.sample(self.PLACES, 2) for name in (*self.VANS, *self.PARCELS)}
        start = {name: pair[0] for name, pair in places.items()}
        return start | {"closed": ()}, {name: places[name][1] for name in self.PARCELS}

    def moves(self, state):
        found = {}
        for van in self.VANS:
            for road in self.ROADS:
                if road[0] == state[van] and road not in state["closed"]:
                    found["drive", van, road[1]] = {van: road[1]}
            for parcel in self.PARCELS:
                if state[parcel] == state[van]:
                    found["load", van, parcel] = {parcel: van}
                if state[parcel] == van and state[van] == self.wanted[parcel]:
                    found["unload", van, parcel] = {parcel: state[van]}
        return found

    def disturb(self):
        what = self.luck.choice([*self.VANS, *self.PARCELS, "closed", "closed"])
        road = self.luck.choice(self.ROADS)
        self.state[what] = (road, road[::-1]) if what == "closed" else self.luck.choice(self.PLACES)

    def report(self):
        at, place = ({name: self.state[name] for name in names} for names in (self.VANS, self.PARCELS))
        return {"at": at, "place": place, "closed": self.state["closed"]}

    def world(self):
        @action(needs=["road(at(van), to)", "not closed(at(van), to)"], effects="at(van) = to")
        async def drive(van: str, to: str):
            self.act("drive", van, to)

        @action(needs="place(parcel) == at(van)", effects="place(parcel) = van")
        async def load(van: str, parcel: str):
            self.act("load", van, parcel)

        @action(needs=["place(parcel) == van", "address(parcel) == at(van)"], effects="place(parcel) = at(van)")
        async def unload(van: str, parcel: str):
            self.act("unload", van, parcel)

        return World(
            [drive, load, unload],
            facts={"road": self.ROADS, "address": self.wanted, **self.report()},
            objects={"van": self.VANS, "parcel": self.PARCELS},
            goal=[f"place({name}) == {place}" for name, place in self.wanted.items()],
            observe=self.look,
            engine="search",
        )


class Blocks(Unreliable):
    """Five blocks to be built into one tower. Someone else moves blocks too, and knocks towers over."""

    BLOCKS = "abcde"

    def begin(self):
        self.state = dict.fromkeys(self.BLOCKS, "table")
        for _ in range(10):
            self._meddle()
        return self.state, dict(pairwise([*self.luck.sample(self.BLOCKS, 5), "table"]))

    def _clear(self, state):
        return [block for block in self.BLOCKS if block not in state.values() and state[block] != "hand"]

    def moves(self, state):
        held = [block for block in self.BLOCKS if state[block] == "hand"]
        if not held:
            lifts = {
                block: ("pick_up", block) if state[block] == "table" else ("unstack", block, state[block])
                for block in self._clear(state)
            }
            return {call: {block: "hand"} for block, call in lifts.items()}
        stacks = {("stack", held[0], other): {held[0]: other} for other in self._clear(state)}
        return stacks | {("put_down", held[0]): {held[0]: "table"}}

    def _meddle(self):
        block = self.luck.choice(clear := self._clear(self.state))
        self.state[block] = self.luck.choice(["table", *(other for other in clear if other != block)])

    def disturb(self):
        if self.luck.random() < 0.2:
            self.state = dict.fromkeys(self.BLOCKS, "table")
        else:
            self._meddle()

    def report(self):
        state = self.state
        return {
            "on": [pair for pair in state.items() if pair[1] in self.BLOCKS],
            "on_table": [block for block in state if state[block] == "table"],
            "holding": [block for block in state if state[block] == "hand"],
            "clear": self._clear(state),
            "free": "hand" not in state.values(),
        }

    def world(self):
        lifted, dropped = ["holding(x)", "not clear(x)", "not free"], ["not holding(x)", "clear(x)", "free"]

        @action(needs=["clear(x)", "on_table(x)", "free"], effects=[*lifted, "not on_table(x)"])
        async def pick_up(x: str):
            self.act("pick_up", x)

        @action(needs=["clear(x)", "on(x, y)", "free"], effects=[*lifted, "not on(x, y)", "clear(y)"])
        async def unstack(x: str, y: str):
            self.act("unstack", x, y)

        @action(needs="holding(x)", effects=[*dropped, "on_table(x)"])
        async def put_down(x: str):
            self.act("put_down", x)

        @action(needs=["holding(x)", "clear(y)"], effects=[*dropped, "on(x, y)", "not clear(y)"])
        async def stack(x: str, y: str):
            self.act("stack", x, y)

        goal = [f"on_table({x})" if y == "table" else f"on({x}, {y})" for x, y in self.wanted.items()]
        return World(
            [pick_up, unstack, put_down, stack], facts=self.report(), goal=goal, observe=self.look, engine="search"
        )


def trial(seed, policy="monitored"):
    """The counts of one run. "blind" takes the first plan's steps whatever happens, and "afresh" never keeps a plan."""
    real = (Delivery, Blocks)[seed % 2](seed)
    world, counts = real.world(), real.counts
    if policy == "blind":
        plan, real.seen = world.solve(), None  # It never looks again, so its calls are judged by the real state.
        for step in plan:
            with suppress(RuntimeError):
                real.act(*step.strip("()").split())
        return counts + Counter(runs=1, reached=real.reached)

    def timed_solve(*arguments, solve=mender.solve, **options):
        began = time.thread_time()
        found = solve(*arguments, **options)
        counts.update({"solver calls": 1, "solver seconds": time.thread_time() - began})
        return found

    never_kept = mock.patch.multiple(mender, _go_on=lambda *_: None, _bridged=lambda *_: asyncio.sleep(0))
    agent = Agent(world=world, store=":memory:")
    with mock.patch.object(mender, "solve", timed_solve), never_kept if policy == "afresh" else nullcontext():
        run = agent.run(plan="answer(achieve())")
    counts.update(event.about for event in agent.events(run.id) if event.kind == "world_noted")
    counts["skipped"] = sum(step.status == "skipped" for step in run.steps)
    counts["model calls"] = run.usage.model_calls
    counts["called done wrongly"] = run.status == "done" and not real.reached
    return counts + Counter(runs=1, reached=run.status == "done" and real.reached)
