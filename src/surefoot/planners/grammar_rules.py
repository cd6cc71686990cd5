"""Pieces of Lark, in the dialect that llguidance reads."""

import json
import re
from collections.abc import Callable

NUMBER = r"/-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,12})?/"


class Rules:
    """Named rules, each built once, on first use."""

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self._shared: dict[str, str] = {}

    def define(self, name: str, alternatives: Callable[[], list[str]]) -> str:
        if name not in self._bodies:
            self._bodies[name] = ""  # A rule may refer to itself.
            self._bodies[name] = " | ".join(alternatives())
        return name

    def shared(self, body: str) -> str:
        """A name for a body that is used in several places."""
        name = self._shared.setdefault(body, f"shared_{len(self._shared)}")
        self._bodies[name] = body
        return name

    def __str__(self) -> str:
        return "\n".join(f"{name}: {body}" for name, body in self._bodies.items())


def lit(text: str) -> str:
    """Fixed text, as words and single marks.

    The lexer never backs up: offered both " AND " and " " then "ASC", it would refuse the S.
    """
    return " ".join(exactly(piece) for piece in re.findall(r"\w+|\W", text))


def exactly(text: str) -> str:
    """Fixed text as one token."""
    return json.dumps(text, ensure_ascii=False)


def either(*choices: str) -> str:
    return f"({' | '.join(dict.fromkeys(choices))})"


def maybe(*parts: str) -> str:
    return f"({' '.join(parts)})?"


def repeat(part: str, least: int, most: int) -> str:
    return f"({part}){{{least},{most}}}"


def listed(item: str, most: int) -> str:
    """One or more, with commas between."""
    return f"{item} {repeat(lit(', ') + ' ' + item, 0, most - 1)}"
