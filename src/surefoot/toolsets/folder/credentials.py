"""Recognises credentials among a table's values, so that the planner is not shown them as samples."""

import re
from collections.abc import Iterable

_WORDS = (
    r"pass(?:word|wort|wd|phrase|code)s?|pwd?|secrets?|token|credentials?|authorization|dsn"
    r"|(?:api|access|private|secret|license|licence|signing|encryption|account|app) ?keys?|\w+ pass"
)
_NAME = re.compile(rf"\b(?:{_WORDS}|pass|auth|bearer|cookie|pin|cvv|cvc|t?otp)\b|password|secret$|token$")
_LABEL = re.compile(rf"(?:\w+ ){{0,3}}(?:{_WORDS})|(?:\w+ ){{1,3}}key")
_KEY = re.compile(
    r"-----BEGIN .*"
    r"|(?<=://)[^/\s:@]*:[^\s@]+(?=@)"
    r"|\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|ASIA|AIza|eyJ)(?=[\w.-]*[\dA-Z])[\w.-]{12,}"
    r"|(?i:(?:password|passwd|pwd|secret|token|api[-_ ]?key|sig)[\"']? ?[=:] ?[\"']?|\bbearer )[^\s\"']+"
    # A long run of letters and digits that change places often is no word, and no code that a person would type.
    r"|(?<![A-Za-z\d])(?=(?:[A-Za-z]*\d+[A-Za-z]){3})[A-Za-z\d]{20,}"
)
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


def names_credential(column: str, columns: Iterable[str]) -> bool:
    """A bare "key" is one too, unless it is the key to a value."""
    is_key = _words(column) == "key" and not any("val" in other.lower() for other in columns)
    return is_key or bool(_NAME.search(_words(column)))


def lists_credentials(file: str) -> bool:
    """Whether a file's name says that any of its columns may hold them."""
    return bool(re.search(rf"\b(?:{_WORDS}|keys|tokens|o?auth|creds|logins)\b", _words(file)))


def labels_credential(values: Iterable[object]) -> bool:
    """Whether a column names settings such as `db_password`, whose values then stand beside it."""
    return any(isinstance(value, str) and _LABEL.fullmatch(_words(value[:100])) for value in values)


def holds_credential(values: Iterable[object]) -> bool:
    return any(isinstance(value, str) and (_KEY.search(value[:1_000]) or _UUID.fullmatch(value)) for value in values)


def masked(text: str) -> str:
    return _KEY.sub("[withheld]", text)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
