"""Run a week's advertising. The run sleeps between days with no process, and moves money to what has worked."""

import asyncio
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from surefoot import Agent, Approve, Deny, tool
from surefoot.testing import ScriptedModel
from surefoot.world import fast_forward

DAILY = 300
GOAL = f"""Get as many sign-ups as you can in seven days. Each day, spend {DAILY} across the channels, wait a day, and
shift the next day's money by the results. Answer with the total and the best channel."""
MONDAY = datetime(2030, 1, 7, 9, tzinfo=UTC)


class Market:
    """An invented advertising platform, whose rates the plan cannot see."""

    def __init__(self, seed=0):
        self.rates = {"search": 0.04, "social": 0.02, "podcast": 0.09}
        self.random, self.days = np.random.default_rng(seed), {}

    @tool(effect="read")
    def results(self) -> dict[str, dict[str, int]]:
        """For each channel, what has been spent and the signups that it brought."""
        bought = [[day.get(name, (0, 0)) for day in self.days.values()] for name in self.rates]
        totals = ({"spent": sum(a for a, _ in each), "signups": sum(b for _, b in each)} for each in bought)
        return dict(zip(self.rates, totals, strict=True))

    @tool(effect="read")
    def chances(self) -> dict[str, float]:
        """For each channel, the probability that it is the best, given the results so far."""
        seen = self.results().values()
        draws = np.random.default_rng(0).gamma([1 + each["signups"] for each in seen], size=(10_000, len(seen)))
        wins = np.bincount((draws / [1 + each["spent"] for each in seen]).argmax(axis=1), minlength=len(seen))
        return dict(zip(self.rates, (wins / 10_000).tolist(), strict=True))

    def buy(self, day: int, amounts: dict[str, int]) -> None:
        """Buy the advertising of a day, from 1 to 7, by channel."""
        self.days[day] = {name: (n, int(self.random.poisson(n * self.rates[name]))) for name, n in amounts.items()}


def within_budget(changes, context):
    """The limit is kept here, whatever the plan says. `changes` has those of the earlier days too."""
    days = {change.arguments.get("day") for change in changes} & set(range(1, 8))
    amounts = [change.arguments.get("amounts", {}).values() for change in changes]
    fits = all(each and min(each) >= 0 and sum(each) <= DAILY for each in amounts)
    return Approve() if fits and len(days) == len(changes) else Deny(f"Buy once a day, for at most {DAILY}.")


async def campaign(market, model, store):
    def agent():  # A new one each morning, as a scheduled job would make. All that it knows is in the store.
        return Agent([market.results, market.chances, market.buy], model=model, store=store, approve=within_budget)

    run, now = await agent().arun(GOAL), MONDAY
    while run.wakes_at:
        day = market.days[max(market.days)]
        print(f"{now:%A}:".ljust(11), ", ".join(f"{name} {n:3} for {got:2} sign-ups" for name, (n, got) in day.items()))
        await asyncio.sleep((run.wakes_at - now).total_seconds() + 1)
        now = run.wakes_at
        run = await agent().aresume(run.id)
    return run


if __name__ == "__main__":
    print("These plans are written ones, not a model's. The market and the days are simulated.\n")
    model = ScriptedModel([(Path(__file__).parent / "plans/1.plan").read_text()])
    with tempfile.TemporaryDirectory() as folder:
        run = fast_forward(campaign(Market(), model, Path(folder, "runs.db")), start=MONDAY)
    print(f"\n{run.answer or ''}")
    sys.exit(run.error)
