"""Learning from half of PlanBench's problems, and solving the other half with what was learned."""

import random

from world.planbench_data import rows, world_of

from surefoot.learning import Trace, learn_actions
from surefoot.world import NoPlan, load


def halves(domain, seed=0):
    problems = [row for row in rows("problems") if row["domain"] == domain]
    random.Random(seed).shuffle(problems)
    return problems[: len(problems) // 2], problems[len(problems) // 2 :]


def learned_from(problems):
    """The learner gets only the states and the actions' names and arguments."""
    return learn_actions(Trace.simulated(world_of(row), row["optimal_plan"]) for row in problems)


def plan_by(domain, row, folder, **settings):
    domain.save(folder / "domain.pddl")
    (folder / "problem.pddl").write_text(row["problem"], "utf-8")
    try:
        return load(folder / "domain.pddl", folder / "problem.pddl").solve(**settings)
    except NoPlan:
        return None
