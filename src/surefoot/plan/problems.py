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


_PLAIN_CALLS = "Drop `async` and `await`, and call plainly: independent steps run in parallel anyway."
_REFUSED_SYNTAX = {
    "ClassDef": "`class` is not allowed. Use a dict and functions; for an error, raise ValueError or RuntimeError.",
    "With": "`with` is allowed only for io.StringIO. Call the tools directly, and clean up in `finally`.",
    **dict.fromkeys(("AsyncFunctionDef", "Await", "AsyncFor", "AsyncWith"), _PLAIN_CALLS),
    "TryStar": "`except*` is not allowed. Use `except`.",
    **dict.fromkeys(("Yield", "YieldFrom"), "`yield` is not allowed. Return a list, or a generator expression."),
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
    "random.seed": "Write random.seed(1) at the top level, or use generator = random.Random(1).",
    "time": "It has sleep, time and monotonic. For dates, use datetime.",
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


def recorded_refusal(name: str) -> str:
    return f"{name!r} cannot be passed on, as each call is recorded. Call it, in a lambda if need be."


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
