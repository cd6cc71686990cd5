import asyncio

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel


@tool(effect="read")
def look_up(sku: str) -> dict:
    """A product."""
    return {"sku": sku, "price": 3}


def test_memory_the_plan_cache_and_skills_use_the_store_off_the_event_loop(tmp_path, monkeypatch):
    plans = ['answer(look_up("A1")["price"])', 'memory.remember("Ana", "likes", "tea")\nanswer(memory.search("Ana"))']
    agent = Agent([look_up], model=ScriptedModel(plans), store=tmp_path / "runs.db", memory=True, strategy="auto")
    notes, calls = type(agent.memory._notes), []

    def spy(name, method):
        def call(*arguments, **options):
            calls.append((name, asyncio._get_running_loop()))
            return method(*arguments, **options)

        return call

    for name in ("get", "all", "search", "newest", "count", "put", "put_many", "delete"):
        monkeypatch.setattr(notes, name, spy(name, getattr(notes, name)))
    goals = ["What does A1 cost?", "What does A2 cost?", "Remember that Ana likes tea."]
    runs = [agent.run(goal) for goal in goals]
    agent.skills.save(runs[0], "price")
    runs.append(agent.skills.run("price", sku="A3"))
    assert [(run.status, run.usage.model_calls) for run in runs] == [("done", 1), ("done", 0), ("done", 1), ("done", 0)]
    assert calls
    assert [name for name, loop in calls if loop] == []
