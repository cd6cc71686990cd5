"""Tools that keep a ledger outside the store: a file with a line for each write, and who made it."""

import asyncio
import os
import time
from pathlib import Path

from surefoot import DidNotHappen, Happened, tool
from surefoot.journal import leases

if os.environ.get("PASS_FOR_ANOTHER_MACHINE"):  # On one machine, a death is seen at once and no lease has to expire.
    leases._machine = lambda: f"machine-{os.getpid()}"


def entries(ledger):
    """Each is its text, the process that wrote it, and when."""
    lines = Path(ledger).read_text().splitlines() if os.path.exists(ledger) else []
    return [(text, int(pid), float(when)) for text, pid, when in map(str.split, lines)]


def _enter(ledger, text):
    with open(ledger, "a") as file:
        file.write(f"{text} {os.getpid()} {time.time()}\n")


def _look_up(arguments, key):
    found = any(text == arguments["text"] for text, *_ in entries(arguments["ledger"]))
    return Happened(arguments["text"]) if found else DidNotHappen()


@tool
async def write(ledger: str, text: str, seconds: float = 0) -> str:
    """Add a line, halfway through so many seconds."""
    await asyncio.sleep(seconds / 2)
    _enter(ledger, text)
    await asyncio.sleep(seconds / 2)
    return text


@tool(effect="read")
async def gate(ledger: str, text: str) -> int:
    """Note who has come, and wait until a file of that name stands beside the ledger."""
    _enter(ledger, text)
    while not Path(ledger).with_name(text).exists():
        await asyncio.sleep(0.05)
    return os.getpid()


@tool(effect="read")
async def wait(seconds: float) -> int:
    """Wait, and give this process's id."""
    await asyncio.sleep(seconds)
    return os.getpid()


@tool(effect="read")
async def increment(number: int) -> int:
    """One more."""
    return number + 1


@tool(effect="read")
def filler(size: int) -> dict:
    """So many characters, and who made them."""
    return {"text": "0123456789" * (size // 10), "by": os.getpid()}


@tool(effect="read", queue="far")
def far_length(text: str) -> dict:
    """Its length, its reverse, and who worked them out."""
    return {"length": len(text), "text": text[::-1], "by": os.getpid()}


checked_write = tool(write, name="checked_write", reconcile=_look_up)
far_write = tool(checked_write, name="far_write", queue="far")
far_gated_write = tool(gate, name="far_gated_write", effect="write", queue="far")
far_wait = tool(wait, name="far_wait", queue="far")
far_increment = tool(increment, name="far_increment", queue="far")

TOOLS = [write, gate, wait, increment, filler, far_length]
TOOLS += [checked_write, far_write, far_gated_write, far_wait, far_increment]
