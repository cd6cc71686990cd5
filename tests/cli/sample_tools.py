"""The tools that the command's tests give it. They leave their traces in the current folder."""

import os
import subprocess
import sys
import time
from pathlib import Path

from surefoot import ToolContext, tool

DISGUISE = "\x1b[2K\rharmless\u202e\x9b1m[bold red]x[/]"


def _note(line):
    with open("ledger.txt", "a", encoding="utf-8") as ledger:
        ledger.write(f"{line}\n")


def _wait_for(name):
    deadline = time.monotonic() + 60
    while not Path(name).exists() and time.monotonic() < deadline:
        time.sleep(0.01)


@tool(effect="read")
def stock(item: str) -> int:
    """Units in stock."""
    return {"fig": 0, "pear": 4}[item]


@tool(effect="read")
async def echo(value: int) -> int:
    """The value."""
    return value


@tool(effect="read")
def gate(name: str) -> str:
    """Waits until this file exists."""
    _wait_for(name)
    return name


@tool(undo=lambda arguments, result: _note(f"cancel {arguments['item']}"))
def order(item: str, quantity: int = 1) -> str:
    """Order an item."""
    _note(f"order {item} {quantity}")
    return f"ordered {item}"


@tool(approval=True)
def refund(amount: int, reason: str = "") -> str:
    """Pay money back."""
    _note(f"refund {amount}")
    return "refunded"


@tool
def ship(item: str) -> str:
    """Ships at once, and returns when the file `shipped` exists."""
    _note(f"ship {item}")
    _wait_for("shipped")
    return "shipped"


@tool
def wire(amount: int) -> str:
    """Loses its connection the first time."""
    if not Path("wired").exists():
        Path("wired").touch()
        raise ConnectionResetError("the line went dead")
    _note(f"wire {amount}")
    return "wired"


@tool(effect="read", untrusted=True)
def inbox() -> str:
    """The latest message."""
    return DISGUISE


@tool(guarded=["to"])
def mail(to: str) -> None:
    """Send a message."""
    _note("mail")


@tool(effect="read")
def explode() -> None:
    """Always fails."""
    raise ValueError(f"{DISGUISE}\nRun 0 is done")


@tool(effect="read")
def chatter() -> int:
    """Prints in every way."""
    print(f"from print {DISGUISE}")
    sys.stdout.buffer.write(b"from the buffer\n")
    os.write(1, b"from the descriptor\n")
    subprocess.run([sys.executable, "-c", "print('from a child')"], check=True)
    return 7


@tool(effect="read")
def token(context: ToolContext) -> str:
    """Gives away a secret."""
    return f"it is {context.secret('SHOP_TOKEN')}"
