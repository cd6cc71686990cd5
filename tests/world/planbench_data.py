"""PlanBench's problems as worlds, and `unified-planning`'s validator as a judge that shares no code with ours."""

from functools import cache

from support import json_lines, outside_data

from surefoot.world import World
from surefoot.world.pddl.reader import read_world


@cache
def rows(name):
    return json_lines(outside_data("planbench") / f"{name}.jsonl")


@cache
def domain_text(domain):
    return (outside_data("planbench") / "domains" / f"{domain}.pddl").read_text("utf-8")


@cache
def _world(domain, problem):
    return World._of(*read_world(domain_text(domain), problem, (domain, "problem")))


def world_of(row):
    return _world(row["domain"], row["problem"])


def agrees(row):
    verdict, fault = world_of(row).validate(row["plan"]), row["fault"] or {"kind": None, "step": None}
    return (verdict.valid, verdict.kind, verdict.step) == (row["valid"], fault["kind"], fault["step"])


@cache
def _reader():
    from unified_planning.io import PDDLReader

    return PDDLReader()


@cache
def _judged_problem(domain, problem):
    return _reader().parse_problem_string(domain, problem)


def judged_valid(domain, problem, plan):
    """`domain` and `problem` are PDDL."""
    from unified_planning.engines import SequentialPlanValidator, TimeTriggeredPlanValidator, ValidationResultStatus
    from unified_planning.plans import SequentialPlan

    task = _judged_problem(domain, problem)
    parsed = _reader().parse_plan_string(task, "\n".join(plan))
    judge = SequentialPlanValidator() if isinstance(parsed, SequentialPlan) else TimeTriggeredPlanValidator()
    judge.skip_checks = True
    return judge.validate(task, parsed).status is ValidationResultStatus.VALID


def kept(plan, repaired):
    """How many of the plan's actions the repaired one has, in the same order."""
    longest = [0] * (len(repaired) + 1)
    for action in plan:
        before = longest[:]
        for at, other in enumerate(repaired):
            same = action.lower().split() == other.split()
            longest[at + 1] = before[at] + 1 if same else max(before[at + 1], longest[at])
    return longest[-1]
