from itertools import count

import pytest
from shop_tools import fresh_shop

from surefoot import Agent
from surefoot.testing import ScriptedModel


class Desk:
    """A shop and a store, with a planner that gives the plans that it is handed."""

    def __init__(self, store):
        self.shop, self.tools = fresh_shop()
        self.store = store
        self.replies = []
        self.model = ScriptedModel(lambda prompt: self.replies.pop(0) if self.replies else None)
        self._names = (f"skill{number}" for number in count(1))

    def agent(self, tools=None, **options):
        return Agent(self.tools if tools is None else tools, **{"model": self.model, "store": self.store} | options)

    @property
    def skills(self):
        return self.agent(model=None).skills

    def run(self, goal, *plans, tools=None, **options):
        self.replies[:] = plans
        return self.agent(tools, **options).run(goal)

    def save(self, goal, *plans, **options):
        """With no tools and no model. The shop is then as new."""
        run = self.run(goal, *plans, **options)
        assert (run.status, self.replies) == ("done", []), run.error
        self.shop.reset()
        return Agent(store=self.store).skills.save(run.id, next(self._names))

    def authors(self, run):
        return [event.author for event in self.agent().events(run.id) if event.kind == "plan_accepted"]

    def why(self, run):
        return next(event.reason for event in self.agent().events(run.id) if event.kind == "strategy_changed")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "runs.db")
