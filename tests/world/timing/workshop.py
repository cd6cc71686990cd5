"""Tools that take simulated time, and a log of when each call really began and ended."""

import asyncio
from datetime import UTC, datetime, timedelta

from surefoot import Agent, tool
from surefoot.util import clock
from surefoot.world.timing import Schedule, fast_forward

NINE = datetime(2030, 1, 7, 9, tzinfo=UTC)


def seconds_after_nine():
    return round((clock.now() - NINE).total_seconds(), 3)


class Workshop:
    def __init__(self, store):
        self.store = store
        self.began, self.ended, self.calls = {}, {}, []
        self.durations = {}

    async def spend(self, name, seconds=1):
        self.calls.append(name)
        self.began[name] = seconds_after_nine()
        await asyncio.sleep(self.durations.get(name, seconds))
        self.ended[name] = seconds_after_nine()
        return name

    async def work(self, name: str) -> str:
        if name == "broken":
            raise ValueError("it broke")
        return await self.spend(name)

    async def grip(self, part: str) -> str:
        return await self.spend(f"grip {part}")

    async def screw(self, part: str, size: int = 3) -> str:
        return await self.spend(f"screw {part}")

    @tool(approval=True)
    async def weld(self) -> str:
        return await self.spend("weld")

    def agent(self, *more, **options):
        return Agent([self.work, self.grip, self.screw, self.weld, *more], store=self.store, **options)

    def run(self, plan, *more, **options):
        text = plan.plan() if isinstance(plan, Schedule) else plan
        return at(0, self.agent(*more, **options).arun(plan=text))


def at(seconds, work):
    return fast_forward(work, start=NINE + timedelta(seconds=seconds))
