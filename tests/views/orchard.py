"""A small shop for the tests of the views and of the page. It is also a tools file for `surefoot serve`."""

import asyncio
import base64
from pathlib import Path

from surefoot import Agent, Image, Retry, Tool, ToolContext, tool
from surefoot.testing import ScriptedModel
from surefoot.views import Reading

DOT = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MARKUP = """</script><img src=x onerror="document.title='hacked'"><b id=injected>&amp;</b><!--"""
STOCK = {"fig": 0, "pear": 14, "plum": 0}
REORDER = """\
# See what is sold out
items = list_items()
levels = {item: stock(item=item) for item in items}
sold_out = [item for item in items if levels[item] == 0]
assert len(sold_out) < 10, "few are sold out"
rows = sales()
for item in sold_out:
    order(item=item, quantity=24)
answer(sold_out)
"""
orders = []
attempts = []


@tool(effect="read")
def list_items() -> list[str]:
    return list(STOCK)


@tool(effect="read")
def stock(item: str) -> int:
    return STOCK[item]


@tool(effect="read")
def sales():
    return [{"item": item, "sold": len(item)} for item in STOCK]


@tool(effect="read")
def picture():
    return Image(DOT)


@tool(effect="read")
def echo(value):
    return value


@tool(effect="read")
def remark(text: str, context: ToolContext):
    context.note(text)


@tool(effect="read", retries=2)
def flaky(name: str):
    attempts.append(name)
    if attempts.count(name) == 1:
        raise Retry("the line is busy", after=0)
    return "through"


@tool(effect="read")
async def wait_for_file(path: str, context: ToolContext):
    context.progress("looking", 1, 4)
    while not Path(path).exists():
        await asyncio.sleep(0.02)
    return "there"


@tool(resource="order:{item}", undo=lambda arguments, result: orders.remove((arguments["item"], arguments["quantity"])))
def order(item: str, quantity: int):
    if item == "plum" and quantity < 24:
        raise ValueError("plums come in crates of 24")
    orders.append((item, quantity))
    return f"ordered {quantity} {item}"


@tool
def charge(amount: int):
    raise TimeoutError("the bank did not reply")


@tool(effect="read", untrusted=True)
def read_mail():
    return {"from": "stranger@example.com"}


@tool(guarded=["to"])
def send_mail(to: str, body: str):
    return "sent"


marked = Tool.from_schema(MARKUP, MARKUP, {"type": "object"}, lambda: [{MARKUP: MARKUP}] * 2, effect="read")
TOOLS = [each for each in list(globals().values()) if isinstance(each, Tool)]


def agent_with(*replies, store=":memory:", **options):
    return Agent(TOOLS, model=ScriptedModel(replies) if replies else None, store=store, **options)


def read(plan, *replies, goal=None, **options):
    """The reading of a run of a written plan, or with None for that, of the first reply."""
    agent = agent_with(*replies, **options)
    return Reading(agent.events(agent.run(goal or "Keep shop", plan=plan).id))


def marked_plan():
    spelling = agent_with()._setup.catalog.spelling(marked)
    return f"# {MARKUP}\nrows = {spelling}()\nanswer(echo(value={MARKUP!r}))"
