"""Prove a theorem. The planner proposes lemmas, Z3 checks each, and no answer counts until the theorem is proved."""

import argparse
import re
import sys
from pathlib import Path

import z3

from surefoot import Agent, Critic, Refused, tool
from surefoot.testing import ScriptedModel

THEOREM = "(= cubes (* total total))"
GOAL = f"""For every n >= 0, total is 1 + 2 + ... + n, and cubes is 1³ + 2³ + ... + n³. Prove {THEOREM}.
If induction alone cannot, first prove lemmas that make it work. Answer with the proof's outline."""

n, total, cubes = z3.Ints("n total cubes")
BASE = [(each, z3.IntVal(0)) for each in (n, total, cubes)]
NEXT = [(n, n + 1), (total, total + n + 1), (cubes, cubes + (n + 1) * (n + 1) * (n + 1))]


def parse(claim):
    # SMT-LIB has commands too, such as those that write files, so only the words of arithmetic get through.
    if not re.fullmatch(r"(?:[\s\d()+*<>=-]|\b(?:n|total|cubes|and|or|not|mod)\b)+", claim):
        raise Refused("A claim is made of n, total, cubes, whole numbers, + - * mod, comparisons, and, or and not.")
    try:
        [formula] = z3.parse_smt2_string(f"(assert {claim})", decls={str(each): each for each in (n, total, cubes)})
    except z3.Z3Exception as error:
        raise Refused(f"That is no formula: {error}") from None
    return formula


def check(case, formula, *known):
    solver = z3.Solver()
    solver.set(timeout=10_000)
    if (result := solver.check(z3.Not(formula), *known)) == z3.sat:
        values = ", ".join(f"{each} = {solver.model().eval(each, True)}" for each in (n, total, cubes))
        raise Refused(f"The {case} fails. What is proved so far allows {values}.")
    if result != z3.unsat:
        raise Refused(f"Z3 could not decide the {case}.")


def prove_theorem(model):
    proved = []

    @tool(resource="proof")
    def prove(claim: str) -> str:
        """Prove an SMT-LIB formula over n, total and cubes by induction on n, using all that was proved before."""
        formula = parse(claim)
        check("base case", z3.substitute(formula, *BASE), *(old == new for old, new in BASE))
        check("inductive step", z3.substitute(formula, *NEXT), n >= 0, formula, *proved)
        proved.append(formula)
        return claim

    def judge(review):
        is_proved = z3.Solver().check(z3.Not(parse(THEOREM)), *proved) == z3.unsat
        return None if is_proved else f"{THEOREM} does not follow from what has been proved."

    return Agent([prove], model=model, critic=Critic(judge, plans=False), store=":memory:").run(GOAL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    if not (model := parser.parse_args().model):
        print("These plans are written ones, not a model's. Pass --model to have a model plan.\n")
        model = ScriptedModel([plan.read_text() for plan in sorted(Path(__file__).parent.glob("plans/*.plan"))])
    run = prove_theorem(model)
    for step in run.steps:
        print(f"{step.status:8}{step.arguments.get('claim')}  {step.error or ''}".rstrip())
    print(f"\n{run.answer or ''}")
    sys.exit(run.error)
