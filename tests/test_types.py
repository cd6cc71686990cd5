"""What mypy makes of a user's file. Each comment there is the type or the error that is expected on its line."""

import re
import subprocess
import sys
from importlib.util import find_spec

from support import unavailable

PROGRAM = """
from dataclasses import dataclass
from typing import reveal_type

from surefoot import Agent, Context, Tool, ToolContext, openapi_tools, tool

@dataclass
class Session:
    token: str

@tool
def refund(order: int, reason: str = "") -> float:
    return 1.0

@tool(effect="read")
async def orders(context: ToolContext[Session]) -> list[int]:
    reveal_type(context.deps)  # Session
    reveal_type(context.scope)  # str | None
    context.deps.password  # [attr-defined]
    return []

class Shop:
    @tool(effect="read")
    def stock(self, item: str) -> int:
        return 1

def headers(context: Context[Session]) -> dict[str, str]:
    return {"X-Key": context.deps.token}

reveal_type(refund(1, reason="late"))  # float
refund("one")  # [arg-type]
refund()  # [call-arg]
reveal_type(tool(refund, approval=True)(1))  # float
reveal_type(Shop().stock("fig"))  # int
Shop().stock(1)  # [arg-type]
tool(effect="raed")  # [call-overload]
tools: list[Tool] = [refund, orders, Shop().stock, *openapi_tools("api.json", headers=headers)]
agent = Agent(tools)
reveal_type(agent.run("Count", returns=int))  # Run[int]
reveal_type(agent.run("List", returns=list[Session]).answer)  # list[Session]
reveal_type(agent.run("Say").answer)  # Any
reveal_type(agent.resume("id", returns=Session).answer)  # Session
reveal_type(agent.conversation("c").send("Count", returns=int).answer)  # int
agent.run("Count", returns=int).answer.upper()  # [attr-defined]

async def main(context: ToolContext[Session]) -> None:
    reveal_type(await orders(context))  # list[int]
    reveal_type((await agent.arun("Count", returns=int)).answer)  # int
"""


def test_a_user_s_file_has_the_right_types_and_errors(tmp_path, pytestconfig):
    if not find_spec("mypy"):
        unavailable("install mypy, as `python3 dev.py lint` does")
    (file := tmp_path / "shop.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--hide-error-context", str(file)]
    said = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath).stdout
    found = re.findall(r'shop.py:(\d+): (?:note: Revealed type is "(.*)"|error: .*  (\[[\w-]+]))$', said, re.M)
    lines = enumerate(PROGRAM.split("\n"), 1)
    assert [(int(line), re.sub(r"\w+\.", "", kind or error)) for line, kind, error in found] == [
        (number, line.partition("  # ")[2]) for number, line in lines if "  # " in line
    ], said
