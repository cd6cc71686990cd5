"""What a read's result holds that a goal could be about."""

import re
from datetime import date
from decimal import Decimal
from typing import Any

from surefoot.training.templates import spoken

MOST_RECORDS = 200  # Of one result.
_SHORT = 60
_PAGING = re.compile(r"total|count|page|next|prev|cursor|more|limit|offset|meta|links|^ok$|success", re.IGNORECASE)
_TOKEN = re.compile(r"[\w-]{1,40}")

Record = dict[str, Any]


def records_in(result: Any) -> list[Record]:
    rows = result[:MOST_RECORDS] if isinstance(result, list) else [result]
    return [row for row in rows if isinstance(row, dict) and row and all(isinstance(key, str) for key in row)]


def is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal)


def is_label(value: object) -> bool:
    """Whether it is text that a person might name in a goal."""
    return isinstance(value, str) and 0 < len(value) <= _SHORT and value.isprintable()


def is_plain(value: object) -> bool:
    return isinstance(value, str | int | float | Decimal | date)


def wrapper_of(result: Any) -> str | None:
    """The key of the records in a page of them, such as `{"data": [...], "total": 2}`."""
    if isinstance(result, dict) and records_in(result):
        keys = [key for key, value in result.items() if isinstance(value, list) or not _PAGING.search(key)]
        if len(keys) == 1 and isinstance(result[keys[0]], list) and records_in(result[keys[0]]):
            return str(keys[0])
    return None


def masked(value: Any, key: str = "text") -> Any:
    """An untrusted result without what a stranger could have said in it. Its shape, numbers and ids remain."""
    if isinstance(value, dict):
        names = (name for name in value if isinstance(name, str) and _TOKEN.fullmatch(name))
        return {name: masked(value[name], name) for name in names}
    if isinstance(value, list | tuple | set | frozenset):
        return [masked(item, key) for item in list(value)[:MOST_RECORDS]]
    is_id = isinstance(value, str) and spoken(key).split()[-1] == "id" and _TOKEN.fullmatch(value)
    return f"some {spoken(key)}" if isinstance(value, str | bytes) and not is_id else value
