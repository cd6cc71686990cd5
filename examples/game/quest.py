"""A game character with one goal and one rule. Three heroes share the same actions, and differ only in their costs."""

import asyncio
from math import dist

from surefoot import Agent
from surefoot.world import Goals, World, action, rule

PLACES = {
    "camp": (3, 8),
    "smithy": (0, 6),
    "woods": (3, 5.5),
    "barn": (6, 6),
    "spring": (1.5, 4),
    "gate": (0, 2),
    "drain": (3, 3),
    "cliff": (6, 2),
    "keep": (3, 0),
}
TRAILS = "camp-smithy camp-woods camp-barn smithy-spring woods-spring spring-gate woods-drain barn-cliff drain-cliff"
PATHS = {pair: round(dist(*map(PLACES.get, pair))) for trail in TRAILS.split() for pair in [tuple(trail.split("-"))]}
PATHS |= {(b, a): length for (a, b), length in PATHS.items()}
ITEMS = {"sword": "smithy", "picks": "woods", "rope": "barn", "crown": "keep"}
HEROES = {
    "knight": {"fight": 2, "pick_lock": 12, "climb": 15},
    "thief": {"fight": 14, "pick_lock": 1, "climb": 6},
    "ranger": {"fight": 9, "pick_lock": 9, "climb": 1},
}


class Quest:
    """The game, which the hero's mind sees only through `look`. A wolf lurks at the drain, unknown to anyone."""

    def __init__(self, effort):
        self.effort = effort
        self.here, self.health, self.bag, self.wolf = "camp", 100, set(), "drain"
        self.story = []  # What was done, at what cost, and where it left the hero.

    def look(self):
        return {"here": self.here, "health": self.health, "has": self.bag}

    async def spend(self, words, cost, to=None):
        await asyncio.sleep(cost)
        self.here = to or self.here
        self.story.append((words, cost, self.here))
        if self.here == self.wolf:
            self.health, self.wolf = 30, None
            self.story.append(("a wolf bites!", 0, self.here))

    def world(self):
        @action(needs="path(here, to)", effects="here = to", cost="path(here, to)")
        async def walk(to: str):
            await self.spend(f"walk to the {to}", PATHS[self.here, to], to)

        @action(needs=["lies(item) == here", "not has(item)"], effects="has(item)")
        async def take(item: str):
            await self.spend(f"take the {item}", 1)
            self.bag.add(item)

        @action(needs="here == spring", effects="health = 100")
        async def drink():
            await self.spend("drink", 1)
            self.health = 100

        @action(needs=["here == gate", "has(sword)"], effects="here = keep", cost=self.effort["fight"])
        async def fight():
            await self.spend("fight the guard", self.effort["fight"], "keep")

        @action(needs=["here == drain", "has(picks)"], effects="here = keep", cost=self.effort["pick_lock"])
        async def pick_lock():
            await self.spend("pick the lock", self.effort["pick_lock"], "keep")

        @action(needs=["here == cliff", "has(rope)"], effects="here = keep", cost=self.effort["climb"])
        async def climb():
            await self.spend("climb the wall", self.effort["climb"], "keep")

        actions, facts = [walk, take, drink, fight, pick_lock, climb], {"path": PATHS, "lies": ITEMS}
        return World(actions, facts=facts, observe=self.look, optimal=True, engine="search")

    async def play(self):
        agent = Agent(world=self.world(), store=":memory:")
        hero = Goals(agent, rules=[rule("health < 50", achieve="health == 100")])
        hero.add(achieve="has(crown)")
        return await hero.arun()
