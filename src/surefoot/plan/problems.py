"""The problems that a plan can have, and for the Python that it may not use, what to write instead."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from string import Formatter

from surefoot.plan.library import ANY_ATTRIBUTE, MODULES
from surefoot.util.english import suggest


@dataclass(frozen=True)
class Problem:
    """One fault in a plan. The message says how to fix it."""

    code: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message} [{self.code}]"


class Unsound(Exception):
    """A plan cannot be parsed."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("; ".join(map(str, self.problems)))


_LOOP = "Loop with `for` over a list or a range, or use compute(...)."
_FUNCTION = "Write its lines in place, or use a lambda or compute(...)."

_REFUSED_SYNTAX = {
    "While": f"`while` is not allowed. {_LOOP}",
    "FunctionDef": f"`def` is not allowed. {_FUNCTION}",
    "AsyncFunctionDef": f"`def` is not allowed. {_FUNCTION}",
    "ClassDef": "`class` is not allowed. Use a dict.",
    "Return": "`return` is not allowed. End with answer(value).",
    "Raise": '`raise` is not allowed. Use `assert condition, "why"`, or give_up("why").',
    "Delete": "`del` is not allowed. Use .pop(key).",
    "With": "`with` is not allowed. Call the tools directly.",
    "Match": "`match` is not allowed. Use `if` and `elif`.",
    "Await": "`await` is not allowed. Call the tool plainly: independent steps run in parallel anyway.",
    "AsyncFor": "`async` is not allowed. Use a plain `for`.",
    "Global": "`global` is not allowed. Drop it: a plan has one scope.",
    "Nonlocal": "`nonlocal` is not allowed. Drop it: a plan has one scope.",
    "TryStar": "`except*` is not allowed. Use `except`.",
    "Yield": "`yield` is not allowed. Use a comprehension.",
    "YieldFrom": "`yield` is not allowed. Use a comprehension.",
}

REFUSED_NAMES = {
    "open": "Use a tool to read or write files.",
    "input": 'Use ask("question").',
    "eval": "Write the expression itself, or use compute(...).",
    "exec": "Write the lines themselves, or use compute(...).",
    "exit": 'End with answer(value) or give_up("why").',
    "setattr": "Write value[key] = ...",
    "vars": "Results are plain dicts already.",
    "hash": "Use hashlib, whose hashes are the same in every process.",
}

_PRECISION = "Decimals have 28 digits. Round with value.quantize(Decimal('0.01'), rounding=ROUND_HALF_UP)."
_INSTEAD = {  # For a module, or for a member of one.
    "asyncio": "Call the tools plainly: independent steps run in parallel anyway.",
    "dataclasses": "Use a dict or a namedtuple.",
    "dateutil": "Use datetime.fromisoformat, datetime.strptime and timedelta.",
    "decimal.Context": _PRECISION,
    "decimal.getcontext": _PRECISION,
    "decimal.localcontext": _PRECISION,
    "logging": "Leave it out: the run records every step.",
    "operator.methodcaller": "Use a lambda.",
    "os": "A plan has no files, environment or working folder. Use a tool.",
    "os.path": "A plan has no files, environment or working folder. Use a tool.",
    "pytz": "Use zoneinfo.ZoneInfo.",
    "string.Formatter": "Use str.format.",
    "sys": 'To stop, use answer(value) or give_up("why").',
}


def import_refusal(module: str, member: str | None = None) -> str:
    """Why a module, or a member of one, cannot be used, and what to write instead."""
    path = f"{module}.{member}" if member else module
    fix = _INSTEAD.get(path) or _INSTEAD.get(module) or _INSTEAD.get(module.partition(".")[0])
    if not fix and module in MODULES:
        fix = suggest(member or "", MODULES[module], "It has").strip()
    fix = fix or f"It may import {', '.join(MODULES)}. Use a tool or compute(...) for the rest."
    return f"A plan cannot use {path:.80}. {fix}"


def in_place_refusal(name: str) -> str:
    return f"{name!r} changes its first argument, so it cannot be passed on. Call it: {name}(items, ...)."


def syntax_refusal(node: ast.AST) -> str:
    kind = type(node).__name__
    return _REFUSED_SYNTAX.get(kind, f"This syntax ({kind}) is not allowed. Use assignments, `if`, `for` and calls.")


def attribute_refusal(name: str) -> str:
    if name.startswith("_"):
        return f"The attribute {name!r:.80} is not allowed. Use the ordinary methods of text, lists, dicts and sets."
    return f"The attribute {name!r:.80} is not allowed. Results are plain dicts: read a field with [{name!r:.80}]."


def hidden_attributes(template: str) -> Iterator[str]:
    """The attributes off the allow-list that `template.format(...)` would read."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError:
        return  # It fails as it would in Python, when it runs.
    for _, name, spec, _ in parts:
        for attribute in re.findall(r"\.([^.\[]*)", re.sub(r"\[[^\]]*\]", "[", name or "")):
            if attribute not in ANY_ATTRIBUTE:
                yield attribute
        if spec and "{" in spec and spec.count("{") < 10:
            yield from hidden_attributes(spec)
