"""Points a query's questions about days and hours at a time as it was written, in its `_local` column.

23:30 on 31 March in New York is in March. Order, differences and seconds since 1970 still go by the instant.
"""

import re
from collections.abc import Collection, Iterator

from surefoot.toolsets.folder.syntax import Node, arguments_of, choices_of, column_of, function_of, nodes
from surefoot.toolsets.folder.table import Table

_CALENDAR = re.compile(
    r"(?:iso)?(?:year|dow)|quarter|month|week|yearweek|day|hour|minute|weekday|weekofyear|dayof\w+|(?:day|month)name"
    r"|last_day|date_?(?:part|trunc)|strftime|date|time_bucket"
)
_OF_THE_INSTANT = re.compile(r"(?i:epoch|timezone.*)|.*(?:%[zZ]|Z$|UTC).*")  # A part's name, or a format.
_PICKING = re.compile(r"min|max|(?:first|last|any)(?:_value)?|lag|lead|arg_?(?:min|max)|(?:min|max)_by|nullif")
_MAKES_DAY = {"make_date", "make_timestamp", "today", "date", "last_day"}
_NO_OFFSET = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?")


def use_local_times(root: Node, tables: Collection[Table]) -> None:
    if not any(table.local_times for table in tables):
        return
    twins = _twins(root, tables)
    days = {name.casefold() for each in tables for name, kind in each.types.items() if kind in ("DATE", "TIMESTAMP")}
    found = [column for node in nodes(root) for each in _read_by_clock(node, days) for column in _origins(each)]
    for column in found:
        if twin := twins.get(id(column)):
            column["column_names"][-1] = twin


def _twins(root: Node, tables: Collection[Table]) -> dict[int, str | None]:
    """The local column for each reference to a column, by the reference's id.

    A time that a subquery passes on gets one too. If that was not passed on, the query fails and does not use UTC.
    """
    stored = {table.stored_as: table for table in tables}
    passed_on = {name.casefold(): twin for table in tables for name, twin in table.local_times.items()}
    selects = [node for node in nodes(root) if "select_list" in node]
    renamed = [item for select in selects for item in select["select_list"] if item["alias"]]
    for item in renamed * len(selects):  # Each subquery may name it anew.
        if any(column_of(column) in passed_on for column in _origins(item)):
            passed_on.setdefault(item["alias"].casefold(), f"{item['alias']}_local")
    twins: dict[int, str | None] = {}
    for select in selects:  # The outer come first, so that the innermost decides.
        read = [node for node in nodes(select["from_table"], skip="subquery") if node.get("table_name") in stored]
        for column in filter(column_of, nodes(select)):
            qualifiers = [name.casefold() for name in column["column_names"][-2:-1]]
            owners = [stored[node["table_name"]] for node in read if qualifiers in ([], [node["alias"].casefold()])]
            own = [t.local_times.get(name) for t in owners for name in t.types if name.casefold() == column_of(column)]
            twins[id(column)] = own[0] if own else twins.get(id(column), passed_on.get(column_of(column)))
    return twins


def _read_by_clock(node: Node, days: set[str]) -> list[Node]:
    """Those operands of a node whose day or hour it goes by."""
    if _CALENDAR.fullmatch(function_of(node)):
        return [] if any(_OF_THE_INSTANT.fullmatch(_text(each)) for each in arguments_of(node)) else arguments_of(node)
    if _cast_to(node) in ("date", "time", "timestamp"):
        return [node["child"]]
    operands = [node[side] for side in ("left", "right", "input", "lower", "upper") if "class" in node and side in node]
    return operands if any(_has_no_offset(each, days) for each in operands) else []


def _origins(node: Node) -> Iterator[Node]:
    """The columns whose value an expression gives, as it is or moved by an interval."""
    if column_of(node):
        yield node
    for each in arguments_of(node)[:1] if _PICKING.fullmatch(function_of(node)) else choices_of(node) or _moved(node):
        yield from _origins(each)


def _moved(node: Node) -> list[Node]:
    """What an expression adds an interval to, or takes one from."""
    operands = arguments_of(node) if function_of(node) in ("+", "-", "date_add") else []
    rest = [each for each in operands if _cast_to(each) != "interval" and not function_of(each).startswith("to_")]
    return rest if len(rest) == 1 or function_of(node) != "-" else []


def _has_no_offset(node: Node, days: set[str]) -> bool:
    if _cast_to(node) in ("date", "timestamp") or function_of(node) in _MAKES_DAY:
        return True
    if column_of(node) in {*days, "current_date"} or _NO_OFFSET.fullmatch(_text(node)):
        return True
    return any(_has_no_offset(each, days) for each in _moved(node))


def _cast_to(node: Node) -> str:
    return str(node["type_expr"].get("type_name", "")).lower() if node.get("class") == "CAST" else ""


def _text(node: Node) -> str:
    return str(node.get("literal", {}).get("text", ""))
