"""Reads and writes plan files, in the competitions' formats and as people and other planners vary them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from surefoot.errors import SurefootError
from surefoot.world.actions import ROOT, Decomposition, Part, TimedAction
from surefoot.world.state import Number
from surefoot.world.vocabulary import number, words_of

_AMOUNT = r"\d[\d./]*(?:e[+-]?\d+)?"
_PREFIX = re.compile(rf"(?:step\s+)?({_AMOUNT})\s*(?:([:)])|(?=[\s(]))\s*", re.IGNORECASE)
_DURATION = re.compile(rf"\[\s*(?:D:)?\s*({_AMOUNT})[^\]]*\]\)?$", re.IGNORECASE)
_CODE = re.compile(r"""(?:"(?:\\.|[^"\\])*"|\([^()]*\)|\[[^\[\]]*\]|[^;])*""")  # Up to a comment.
_SEVERAL = re.compile(r"""(?:\([^()"']*\)[\s,]*){2,}""")


@dataclass(frozen=True)
class Step:
    """One action of a plan file, not yet parsed, with its times and its line."""

    action: str
    start: Number | None = None
    duration: Number | None = None
    line: int = 0


def read_steps(lines: Iterable[str]) -> list[Step]:
    """Read a plan's actions, in order of their times if each has one.

    What is no action is kept, to be named as the fault.
    """
    lines = list(lines)
    opening = _opening(lines)
    steps = [step for at, line in enumerate(lines[:opening], 1) for step in _steps(line, at)]
    if opening is not None:
        steps = [Step(" ".join(words[1:]), line=at) for at, words in _block(lines, opening) if _is_action(words)]
    return sorted(steps, key=lambda step: step.start or 0) if all(step.start is not None for step in steps) else steps


def _steps(line: str, at: int) -> Iterator[Step]:
    code = _CODE.match(line)
    text = (code[0] if code else line).strip("\ufeff\x1a \t\r\n")
    start = duration = None
    if prefix := _PREFIX.match(text):
        text, start = text[prefix.end() :], number(prefix[1]) if prefix[2] == ":" else None
    if suffix := _DURATION.search(text):
        text, duration = text[: suffix.start()].strip(), number(suffix[1])
    if text and not text.startswith("#"):
        for action in re.findall(r"\([^()]*\)", text) if _SEVERAL.fullmatch(text) else [text]:
            yield Step(action, start, duration, at)


def _opening(lines: Sequence[str]) -> int | None:
    """Where a hierarchical plan begins. As in the competition, what stands before it is ignored."""
    return next((at for at, line in enumerate(lines) if line.strip() == "==>"), None)


def _block(lines: Sequence[str], opening: int) -> Iterator[tuple[int, list[str]]]:
    for at, line in enumerate(lines[opening + 1 :], opening + 2):
        if line.strip() == "<==":
            return
        if words := words_of(line.partition(";")[0].lower()):
            yield at, words


def _is_action(words: list[str]) -> bool:
    return words[0] != "root" and "->" not in words


def read_decomposition(lines: Sequence[str]) -> Decomposition | None:
    """Read the task tree of a plan in the format of the 2020 competition, if it has one."""
    if (opening := _opening(lines)) is None:
        return None
    parts: dict[str, Part] = {}
    position = 0
    for at, words in _block(lines, opening):
        label = ROOT if words[0] == "root" else words[0]
        if label in parts or words[-1] == "->":
            raise SurefootError(f"line {at}: each line needs an id of its own, and a method after any ->.")
        if label == ROOT:
            parts[ROOT] = Part((ROOT,), None, ROOT, tuple(words[1:]))
        elif _is_action(words):
            parts[label] = Part(tuple(words[1:]), position)
            position += 1
        else:
            arrow = words.index("->")
            parts[label] = Part(tuple(words[1:arrow]), None, words[arrow + 1], tuple(words[arrow + 2 :]))
    if missing := [child for part in parts.values() for child in part.children if child not in parts]:
        raise SurefootError(f"the decomposition uses the id {missing[0]}, and no line has it.")
    if ROOT not in parts:
        if position < len(parts):
            raise SurefootError("the decomposition has no line that begins with root.")
        return None
    first = [parts[child] for child in parts[ROOT].children]
    if len(first) == 1 and first[0].call == (ROOT,):  # Some planners spell the top task out.
        parts[ROOT] = Part((ROOT,), None, ROOT, first[0].children)
    return parts


def decomposition_lines(parts: Decomposition) -> list[str]:
    def head(label: str) -> str:
        return " ".join([label, *map(str, parts[label].call)])

    actions = sorted((part.position, label) for label, part in parts.items() if part.position is not None)
    tasks = [(label, part) for label, part in parts.items() if part.method and label != ROOT]
    return [
        "==>",
        *(head(label) for _, label in actions),
        " ".join(["root", *parts[ROOT].children]),
        *(" ".join([head(label), "->", part.method or "", *part.children]) for label, part in tasks),
        "<==",
    ]


def timed_lines(times: Iterable[TimedAction]) -> list[str]:
    return [
        f"{_decimal(each.start)}: {each.action}" + f" [{_decimal(each.duration)}]" * bool(each.action.schema.duration)
        for each in sorted(times, key=lambda each: each.start)
    ]


def _decimal(amount: Number) -> str:
    rounded = f"{float(amount):.3f}"
    return rounded if number(rounded) == amount else f"{float(amount):.6f}"
