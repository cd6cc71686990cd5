"""Change a small repository, run its tests in a sandbox, and plan again when they fail."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from surefoot import Agent, Approve, Deny, code_tools, shell_tools
from surefoot.testing import ScriptedModel

HERE = Path(__file__).parent
GOAL = 'Add days to durations.py, as in "2d 4h". `python3 -m unittest` must pass. Answer with the diff.'


def written_plans():
    print("These plans are written ones, not a model's. Pass --model to have a model plan.\n")
    return ScriptedModel([plan.read_text() for plan in sorted(HERE.glob("plans/*.plan"))])


def add_days(folder, model):
    shutil.copytree(HERE / "project", folder, dirs_exist_ok=True)
    agent = Agent([*code_tools(folder), *shell_tools(folder)], model=model, store=":memory:")
    run = agent.run(GOAL)
    while run.pending:  # Where there is no sandbox, each command asks first.
        request = run.pending[0]
        agreed = input(f"{request.message}\nAllow it? [y/N] ").lower().startswith("y")
        agent.decide(run.id, request.id, Approve() if agreed else Deny("The user said no."))
        run = agent.resume(run.id)
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    with tempfile.TemporaryDirectory() as copy:
        run = add_days(copy, parser.parse_args().model or written_plans())
    for step in run.steps:
        failed = step.tool.startswith("run_") and step.result and step.result["exit_code"]
        print(f"{'failed' if failed else step.status:8}{step.title or step.tool}")
    print(f"\n{run.answer or ''}")
    sys.exit(run.error)
