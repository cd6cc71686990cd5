"""What the reference says of the things that have no docstring. A new key, variable or code needs its line here."""

from typing import Literal, TypedDict

from surefoot import Agent, tool
from surefoot.world import World, action

SETTINGS = {
    "tools": "Python files of [tools](../tools.md)",
    "dir": "The folder for the [file and table tools](../folder.md)",
    "allow": "[Protected files](../folder.md#protected-files) that the tools may use all the same",
    "encoding": "Of the folder's files that are [not in Unicode](../folder.md#encodings), such as `cp1250`",
    "protect": "More files to hide from the tools",
    "toolsets": "A list of the [toolsets](../toolsets.md) to turn on, or a table for each with its options",
    "mcp": "Files of [MCP servers](../mcp.md), as other programs save them",
    "servers": "A table `[servers.NAME]` for each MCP server, with [the keys of those files](../mcp.md#settings)",
    "openapi": "A table `[openapi.NAME]` for each [OpenAPI service](../interop.md#openapi)",
    "policy": "A table `[policy.NAME]` that [changes the options](../settings.md#policy) of the tools so named",
    "model": "A [model's name](../models.md), a list of a model and its fall-backs, or a table of either by role",
    "store": "A SQLite file, or a [Postgres URL](../postgres.md)",
    "cluster": "Temporal's address, or [a table](../cluster.md#starting-one)",
    "memory": "`true`, or a table like [`Memory`](library.md#memory)",
    "instructions": "Standing instructions, for the planner and the executors",
    "approve": '[What asks first](../approvals.md): `"writes"`, `"plan"` or `"never"`',
    "rules": "Lists of [rules](../settings.md#rules) that `allow` or `deny` calls",
    "fresh_for": "Seconds for which the reads behind a yes are good (60), or `false` never to read again",
    "webhook": "An address that [is told of each request](../settings.md#webhook) which waits for a person",
    "strategy": "The name of a [strategy](../strategies.md#strategies)",
    "critic": "`true`, or a table like [`Critic`](library.md#critic)",
    "undo_on_failure": "`true` to [take back](../safety.md#undo) the changes of a run that fails",
    "max_parallel": "The most tool and model calls at once, in one run",
    "embeddings": "A model for [searching many tools](../tools.md#embeddings)",
    "secrets": "The names of the environment variables that hold [secrets](../safety.md#secrets)",
    "budget": "A table like [`Budget`](library.md#budget)",
    "limits": "One table for [`Limits`](library.md#limits) and [`FolderLimits`](library.md#folderlimits)",
    "specialists": "A table `[specialists.NAME]` for each [specialist](../strategies.md#specialists). `tools` names "
    "files of its own, and `use` takes tools from the agent, by name or pattern.",
}

VARIABLES = {
    "SUREFOOT_APPROVE": "As `--approve`",
    "SUREFOOT_BUDGET": "As `--budget`, with commas between several",
    "SUREFOOT_CLUSTER": "Temporal's address, which turns [the cluster](../cluster.md) on",
    "SUREFOOT_DIR": "As `--dir`",
    "SUREFOOT_MCP": "As `--mcp`. Several files are joined as in `PATH`.",
    "SUREFOOT_MODEL": "As `--model`. The library reads it too.",
    "SUREFOOT_MODEL_PRICE": "The price of [a model that has no known one](../models.md#tokens-and-cost)",
    "SUREFOOT_MODEL_TIMEOUT": "Seconds that [a model may stay silent](../models.md#when-a-call-fails)",
    "SUREFOOT_MODEL_WINDOW": "Tokens in the [window of a model](../models.md#the-context-window) that has no known one",
    "SUREFOOT_OAUTH_KEY": "A key that encrypts [MCP servers' tokens](../mcp.md#oauth)",
    "SUREFOOT_STORE": "As `--store`",
    "SUREFOOT_STRATEGY": "As `--strategy`",
    "SUREFOOT_TOKEN": "[The server's token](../api.md#access)",
    "SUREFOOT_TOOLS": "As `--tools`. Several files are joined as in `PATH`.",
    "SUREFOOT_WEBHOOK": "The address of [the webhook](../settings.md#webhook)",
}

# What each code means, and a plan that has it.
FAULTY_PLANS = {
    "bad-enum": ("An argument is not among its choices.", 'answer(stock("fig", "attic"))'),
    "bad-goal": ("`achieve` is given a fact that the world lacks.", 'answer(achieve("lamp_onn"))'),
    "bad-schedule": ("The text of a `timed` step cannot be read.", 'answer(timed("soon"))'),
    "changed-in-loop": (
        "A loop resizes what it runs over.",
        "items = [1]\nfor item in items:\n    items.append(2)\nanswer(items)",
    ),
    "changed-tool": ("Only for a skill: a tool that only read when it was saved now makes changes.", None),
    "inconsistent": (
        "The times of a `timed` step cannot all be kept.",
        'answer(timed("""\nschedule.by(5)\nstock("fig").takes(10)\n"""))',
    ),
    "limit": ("The plan is longer than `plan_characters`, or is nested too deeply.", None),
    "misplaced-ending": ("An ending stands where it cannot end the plan.", "result = answer(1)"),
    "missing-argument": ("A call lacks an argument.", "answer(stock())"),
    "no-ending": ("A path has no ending, as in a reply that was cut off.", 'level = stock("fig")'),
    "no-world": ("The plan uses `achieve`, and the agent has no world model.", None),
    "repeated-argument": ("An argument is given twice.", 'answer(stock("fig", item="pear"))'),
    "syntax": ("The text is not Python.", 'answer(stock("fig")'),
    "too-many-arguments": ("A call has too many arguments.", 'answer(stock("fig", "shop", 3))'),
    "unknown-argument": ("A call names a parameter that does not exist.", 'answer(stock("fig", plaice="shop"))'),
    "unknown-field": ("A tool's declared result has no such field.", 'answer(stock("fig")["unit"])'),
    "unknown-name": ("A variable is used before it is set.", "level = 3\nanswer(levels)"),
    "unknown-specialist": ("`delegate` names a specialist that does not exist.", 'answer(delegate("Count", to="bo"))'),
    "unknown-tool": ("No tool has this name.", 'answer(stok("fig"))'),
    "unsupported-attribute": ("An attribute is not allowed.", 'answer("fig".__class__)'),
    "unsupported-import": ("A module is not allowed.", "import sys\nanswer(sys.argv)"),
    "unsupported-name": ("One of Python's built-ins is not allowed.", 'answer(open("notes.txt"))'),
    "unsupported-syntax": ("A kind of statement or expression is not allowed.", "class Order:\n    pass\nanswer(1)"),
    "wrong-type": ("A literal argument has the wrong type.", "answer(stock(7))"),
}


class Stock(TypedDict):
    units: int


@tool(effect="read")
def stock(item: str, place: Literal["shop", "depot"] = "shop") -> Stock: ...


@action(effects="lamp_on")
def switch_on(): ...


def problems_of(plan):
    return Agent([stock], world=World([switch_on]) if "achieve" in plan else None, store=":memory:").check(plan)
