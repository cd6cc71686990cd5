"""How many planner calls the plan cache saves on a stream of goals, and whether it ever reuses the wrong plan.

The planner is scripted, and gives each goal its right plan. Each answer and each write is compared with what that plan
gives under CPython. Usage: python benchmarks/plan_cache.py [SEED]
"""

import importlib.util
import sys
import time
from pathlib import Path

from plan_cache_goals import FAMILIES, stream

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel


class Answered(Exception):
    pass


def under_cpython(shop, plan: str):
    def answer(value):
        raise Answered(value)

    shop.reset()
    try:
        exec(plan, {each.__name__: each for each in (*shop.READS, *shop.WRITES)} | {"answer": answer})
    except Answered as answered:
        return answered.args[0], list(shop.LOG)


def measure(seed: int = 0, each: int = 10) -> dict:
    spec = importlib.util.spec_from_file_location("shop", Path(__file__).parent.parent / "examples/shop/shop.py")
    spec.loader.exec_module(shop := importlib.util.module_from_spec(spec))
    replies = []
    model = ScriptedModel(lambda prompt: replies[-1])
    tools = [*(tool(read, effect="read") for read in shop.READS), *shop.WRITES]
    agent = Agent(tools, model=model, store=":memory:", memory=True)
    goals, wrong, reused = stream(seed, each), [], []
    for goal, plan in goals:
        expected = under_cpython(shop, plan)
        shop.reset()
        replies.append(plan)
        run = agent.run(goal)
        if run.status != "done" or (run.answer, shop.LOG) != expected:
            wrong.append(goal)
    calls = len(model.prompts)
    replies.append('give_up("This is another goal.")')
    near_misses = [goal for family in FAMILIES for goal in family.near_misses]
    for goal in near_misses:
        shop.reset()
        first = next(event for event in agent.events(agent.run(goal).id) if event.kind == "plan_accepted")
        if first.author == "cache":  # It counts even if the plan then failed, and the planner was asked.
            reused.append(goal)
    return {"goals": len(goals), "calls": calls, "wrong": wrong, "near_misses": len(near_misses), "reused": reused}


if __name__ == "__main__":
    began, cpu = time.perf_counter(), time.process_time()
    found = measure(*map(int, sys.argv[1:2]))
    print(f"{found['goals']} goals from {len(FAMILIES)} families: {found['calls']} planner calls, ", end="")
    print(
        f"{1 - found['calls'] / found['goals']:.1%} saved; {len(found['wrong'])} wrong answers {found['wrong'] or ''}"
    )
    print(f"{found['near_misses']} near misses: {len(found['reused'])} reused a plan {found['reused'] or ''}")
    print(f"{time.perf_counter() - began:.1f} s, of which {time.process_time() - cpu:.1f} s of CPU")
