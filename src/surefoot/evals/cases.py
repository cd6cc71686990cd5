"""Cases in JSON Lines: a goal or a conversation, and what should come of it."""

import json
import math
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from surefoot.errors import Faults, SurefootError
from surefoot.limits import NESTING
from surefoot.text import read_text
from surefoot.util.english import counted, suggest
from surefoot.values.codec import plain
from surefoot.values.types import NotAValue

_FAULTS_SHOWN = 50


class Change(NamedTuple):
    """A call that a case expects to be made."""

    tool: str
    arguments: dict[str, Any] | list[Any]  # By name, or in the order of the tool's parameters.


@dataclass(frozen=True, kw_only=True)
class Case:
    """One line of a cases file, or one of its turns, as a check or a set-up function is given it."""

    id: str
    goal: str  # Of a conversation, its messages, one on each line.
    turns: tuple["Case", ...] = ()  # Of a conversation.
    has_answer: bool = False  # Whether the line gives one, which may be null.
    answer: Any = None
    tolerance: float = 0.0  # How far a number may be off.
    changes: tuple[Change, ...] | None = None  # Pairs of a tool and its arguments. None leaves them unchecked.
    free: tuple[str, ...] = ()  # Arguments that are not compared.
    status: str = "done"  # How the run must end.
    has_status: bool = False  # Whether the line gives one.
    check: str | None = None  # FILE.py:NAME.
    replies: tuple[Any, ...] = ()  # To the run's questions and approvals, in order.
    scope: str | None = None  # Whose run or conversation it is.
    timeout: float | None = None  # In seconds.
    tier: str | None = None
    tags: tuple[str, ...] = ()
    plan: str | None = None  # One that is known to be right.
    data: Any = None  # The user's own.
    line: int = field(default=0, compare=False)  # In the file.


def read_cases(path: str | os.PathLike[str], *, must_check: bool = True) -> list[Case]:
    """Read a cases file, and raise for all its malformed lines together.

    With `must_check`, a case that expects nothing is one of them.
    """
    cases: dict[str, Case] = {}
    faults = []
    # Not `splitlines`, which also breaks at separators that JSON allows inside text.
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(os.path.expanduser(path))), 1):
        if not (line := line.removeprefix("\ufeff").strip()):
            continue
        try:
            case = _case(_row(line), number, must_check)
            if (first := cases.setdefault(case.id, case)) is not case:
                raise SurefootError(f"the id {case.id!r:.80} is taken by line {first.line}.")
        except SurefootError as error:
            faults.append((number, str(error)))
    refuse(path, faults)
    if not cases:
        raise SurefootError(f'{path} has no cases. Write one on each line, like {{"goal": "...", "answer": 4}}.')
    return list(cases.values())


def refuse(path: str | os.PathLike[str], faults: list[tuple[int, str]]) -> None:
    """Raise if there are any `faults`, each with the number of its line."""
    lines = [f"{path}, line {number}: {fault}" for number, fault in faults[:_FAULTS_SHOWN]]
    if len(faults) > _FAULTS_SHOWN:
        lines.append(f"And {counted(len(faults) - _FAULTS_SHOWN, 'more fault')}.")
    if lines:
        raise Faults("\n".join(lines))


def names_a_function(text: object) -> bool:
    """Whether it has the form FILE.py:NAME."""
    file, _, name = text.rpartition(":") if isinstance(text, str) else ("", "", "")
    return file.endswith(".py") and name.isidentifier()


def _row(line: str) -> dict[str, Any]:
    try:
        row = plain(json.loads(line, object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        raise SurefootError(f"not JSON ({error.msg}, column {error.colno}). Write each case on one line.") from None
    except (RecursionError, NotAValue):
        raise SurefootError(f"it is nested more than {NESTING} deep.") from None
    except ValueError:
        raise SurefootError("a number in it is too long.") from None
    if not isinstance(row, dict):
        raise SurefootError('a case is a JSON object, like {"goal": "...", "answer": 4}.')
    return row


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for key, value in pairs:
        if key in row:
            raise SurefootError(f"the key {key!r:.80} stands twice.")
        row[key] = value
    return row


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_change(value: object) -> bool:
    match value:
        case [tool, dict() | list()] | [tool]:
            return _is_text(tool)
    return False


def _is_turn(value: object) -> bool:
    return isinstance(value, str | dict)


def _list_of(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(holds, value))


_CHANGES = ('a list of [tool, arguments] pairs, like [["set_price", {"sku": "A", "price": 2}]]', _list_of(_is_change))
_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "id": ("text or a whole number", lambda value: _is_text(value) or type(value) is int),
    "goal": ("text that is not empty", _is_text),
    "turns": (
        'a list like ["Hello.", {"goal": "...", "answer": 4}]',
        lambda value: value and _list_of(_is_turn)(value),
    ),
    "answer": ("any value", lambda _: True),
    "tolerance": ("a number, 0 or more", lambda value: type(value) in (int, float) and 0 <= value < math.inf),
    "changes": _CHANGES,
    "writes": _CHANGES,
    "free": ('a list of arguments, like ["send_email.body"]', _list_of(_is_text)),
    "status": ('"done", "failed" or "waiting"', lambda value: value in ("done", "failed", "waiting")),
    "check": ('a function, named like "checks.py:is_polite"', names_a_function),
    "replies": ("a list, with a value for each question", _list_of(lambda _: True)),
    "scope": ("text", _is_text),
    "timeout": ("a number of seconds above 0", lambda value: type(value) in (int, float) and 0 < value < 1e9),
    "tier": ("text", _is_text),
    "tags": ("a list of text", _list_of(_is_text)),
    "plan": ("text", _is_text),
    "data": ("any value", lambda _: True),
}
_RUN_KEYS = ("goal", "answer", "status", "replies", "plan")
_TURN_KEYS = (*_RUN_KEYS, "changes", "writes", "check", "tolerance", "free", "data")


def _case(row: dict[str, Any], line: int, must_check: bool) -> Case:
    fields = _fields(row, _KEYS)
    fields |= {"id": str(fields.get("id", f"line-{line}")), "line": line}
    turns = [_turn(number, each) for number, each in enumerate(fields.pop("turns", ()), 1)]
    if must_check and not any(each.keys() & {"answer", "check", "changes", "status"} for each in (fields, *turns)):
        raise SurefootError("it checks nothing. Give it an answer, changes, a check or a status.")
    if turns:
        shared = {key: value for key, value in fields.items() if key not in ("changes", "check")}
        fields["turns"] = tuple(Case(**shared | each) for each in turns)
        fields["goal"] = "\n".join(each["goal"] for each in turns)
    return Case(**fields)


def _turn(number: int, given: str | dict[str, Any]) -> dict[str, Any]:
    try:
        return _fields({"goal": given} if isinstance(given, str) else given, _TURN_KEYS)
    except SurefootError as error:
        raise SurefootError(f"in turn {number}, {error}") from None


def _fields(row: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The fields of `Case` that a line or a turn gives. Raises for all its faults together."""
    row = {key: value for key, value in row.items() if value is not None or key == "answer" or key not in known}
    faults = []
    for key, value in row.items():
        if key not in _KEYS:
            fix = suggest(key, known) or f' Use: {", ".join(known)}. Your own values go under "data".'
            faults.append(f"there is no key {key!r:.80}.{fix}")
        elif key not in known:
            faults.append(f"{key} belongs to the whole case.")
        elif key in _RUN_KEYS and "turns" in row and "turns" in known:
            faults.append(f"{key} belongs in one of its turns.")
        elif not _KEYS[key][1](value):
            faults.append(f"{key} must be {_KEYS[key][0]}, not {json.dumps(value):.80}.")
    if not row.keys() & {"goal", "turns"}:
        faults.append("it has no goal.")
    if "changes" in row and "writes" in row:
        faults.append("writes is another name for changes: give one of them.")
    if not faults and "answer" in row and row.get("status", "done") != "done":
        faults.append(f"a run that is {row['status']} has no answer: drop the answer or the status.")
    if faults:
        raise SurefootError(" Also, ".join(faults))
    if (changes := row.pop("writes", row.get("changes"))) is not None:
        row["changes"] = [Change(tool, arguments[0] if arguments else {}) for tool, *arguments in changes]
    row |= {key: tuple(row[key]) for key in ("changes", "free", "replies", "tags") if key in row}
    return row | {"has_answer": "answer" in row, "has_status": "status" in row}
