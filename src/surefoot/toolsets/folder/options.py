"""Checks for the toolsets' keyword arguments, which often come straight from a settings file."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from surefoot.errors import SurefootError

Paths = Iterable[str | os.PathLike[str]]


def texts(name: str, given: object) -> list[str]:
    """One stands for a list of one."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    items: list[Any] = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in several]
    if not all(isinstance(each, str) and each and "\0" not in each for each in items):
        raise SurefootError(f"{name} must be a list of texts, not {given!r:.80}.")
    return items


def require_amounts(**amounts: float) -> None:
    for name, amount in amounts.items():
        if type(amount) not in (int, float) or not 0 < amount < math.inf:
            raise SurefootError(f"{name} must be a number above zero, not {amount!r:.80}.")


def require_switches(**switches: bool) -> None:
    for name, switch in switches.items():
        if not isinstance(switch, bool):
            raise SurefootError(f"{name} must be true or false, not {switch!r:.80}.")


def require_variable_names(name: str, given: Iterable[str]) -> None:
    if not all(isinstance(each, str) and each.isidentifier() for each in given):
        # What stands there may be a secret itself, so it is not repeated.
        raise SurefootError(f"{name} takes the names of environment variables, never their values.")


def require_encoding(encoding: str | None) -> None:
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise SurefootError(f"encoding must name one, such as cp1250 or shift_jis, not {encoding!r:.80}.") from None
