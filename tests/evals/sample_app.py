"""A user's tools, agents, checks and set-up. The scripted planner takes a goal's text for its plan."""

import os
import re
import subprocess
import sys
import tempfile
import uuid
from datetime import datetime
from pathlib import Path

from surefoot import Agent, Critic, Deny, ToolContext, folder_tools, tool
from surefoot.testing import ScriptedModel, call

SENT = []


def note(file, line):
    with open(file, "a") as log:
        log.write(f"{line}\n")


@tool
def send(to: str, body: str = "") -> int:
    """How many have been sent."""
    SENT.append(to)
    return len(SENT)


@tool(approval=True)
def wipe() -> str:
    note("wiped.txt", "wiped")
    return "gone"


@tool(effect="read")
def misbehave(how: str) -> None:
    if how == "exit":
        os._exit(0)
    if how == "quit":
        sys.exit(3)
    if how == "spin" and not Path("calm").exists():  # In C code, where no thread runs and no signal is handled.
        note("pids.txt", subprocess.Popen(["sleep", "600"]).pid)
        note("pids.txt", os.getpid())
        sum(range(10**15))


@tool(effect="read")
def ticket(context: ToolContext) -> str:
    print("printed \x1b[2J by a tool")
    path = Path(tempfile.gettempdir(), f"ticket-{uuid.uuid4()}", "a.txt")
    return f"{context.run_id} {datetime.now().isoformat()} {path} {context.secret('APP_TOKEN')}"


@tool(effect="read")
def price() -> str:
    return os.environ.get("PRICE", "3")


@tool(effect="read")
def consult(goal: str) -> int:
    return Agent(model=ScriptedModel(reply)).run(goal).answer


def reply(prompt):
    note("model.txt", "called")
    if '"agree"' in prompt:
        return '{"agree": true}'
    if "# Goal\n" in prompt:
        return f"```python\n{prompt.rpartition('# Goal')[2].strip().split(chr(10) * 2)[0]}\n```"
    if "Look up the price" in prompt:
        return "It costs 3." if prompt.rstrip().endswith("3") else call("price")
    return re.search(r"<<(.*?)>>", prompt.replace("<<{", ""))[1]


TOOLS = [send, wipe, misbehave, ticket, price, consult]
agent = Agent(
    [*TOOLS, *folder_tools("data", protect=[Path("data/private.txt").absolute()])],
    model=ScriptedModel(reply),
    store="real.db",
    approve="writes",
    memory=True,
)


def with_critic():
    return Agent(TOOLS, model=ScriptedModel(reply), critic=Critic(plans=False), secrets=["APP_TOKEN"])


def with_policy():
    def policy(changes, context):
        return Deny() if any(change.arguments.get("to") == "all" for change in changes) else None

    return Agent(TOOLS, model=ScriptedModel(reply), approve=policy)


def reset(case):
    note("setup.txt", case.id)
    if case.data == "break":
        raise OSError("the database is down")
    SENT.extend(case.data or ())


def was_written(run, case, folder):
    return (folder / "notes.txt").read_text() == "new"


def quotes_its_ticket(run):
    assert run.answer == run.steps[0].result, run.answer
