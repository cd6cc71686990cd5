"""What is wrong with a plan."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Problem:
    """One fault in a plan. The message says how to fix it."""

    code: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message} [{self.code}]"


class Unsound(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("; ".join(map(str, self.problems)))


def suggest(word: str, choices: Iterable[str], listed_as: str | None = None) -> str:
    """A sentence that offers the nearest choices, or else lists them if `listed_as` says what they are."""
    options = sorted(choices)
    if near := get_close_matches(word[:100], options, n=2, cutoff=0.7):
        return f" Did you mean {' or '.join(map(repr, near))}?"
    if listed_as and options:
        return f" {listed_as}: {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}."
    return ""
