"""Checks and rewrites a query's syntax tree, which DuckDB gives as JSON.

The query must be one read. It is pointed at the loaded tables, and changed where DuckDB's own reading would round an
amount or put a time on another day.
"""

import copy
import json
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.tools.faults import shown
from surefoot.toolsets.tables.columns import Table
from surefoot.toolsets.tables.layout import tidy_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


Node = dict[str, Any]


_READS = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_MAKERS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx)(_auto)?|parquet_scan")
_ORDERING = re.compile(r"(arg_?)?(min|max)(_by)?|median|quantile.*|greatest|least")
_ANY_COLUMN = ("STAR", "POSITIONAL_REFERENCE")
_ONE_READ = "sql runs exactly one SELECT query and changes nothing."


class Query:
    """A parsed query."""

    def __init__(self, cursor: "DuckDBPyConnection", text: str) -> None:
        self._text = text.encode()  # The tree gives positions in bytes.
        self._tree = _parse(cursor, text)
        self._root: Node = self._tree["statements"][0]["node"]
        self._references = [(node, _table_named(node)) for node in _table_references(self._root, frozenset())]
        self._labels = [self._label(item) for item in _first_select(self._root).get("select_list", [])]

    @property
    def tables(self) -> list[str]:
        """The tables that it reads, as it spells them."""
        return list(dict.fromkeys(spelling for _, spelling in self._references))

    def columns(self, table: Table) -> set[str]:
        """The columns of a table that it may read."""
        found = list(nodes(self._root))
        if any(node.get("class") in _ANY_COLUMN or node.get("ref_type") == "NATURAL" for node in found):
            return set(table.types)
        names = (name for node in found for key in ("column_names", "using_columns") for name in node.get(key, []))
        named = {tidy_name(name).casefold() for name in names}
        return {name for name in table.types if {name.casefold(), table.local_times.get(name, name).casefold()} & named}

    def bind(self, cursor: "DuckDBPyConnection", tables: dict[str, Table], aliases: dict[str, str]) -> str:
        """The SQL to run, given each spelling's table and the name by which columns may be qualified."""
        qualifiers = {name.casefold() for node in nodes(self._root) for name in node.get("column_names", [])[:-1]}
        for node, spelling in self._references:
            written = (spelling, spelling.rpartition(".")[2], aliases[spelling])
            alias = node["alias"] or next((name for name in written if name.casefold() in qualifiers), written[-1])
            node.pop("function", None)
            name = tables[spelling].stored_as  # With its schema, so that no WITH clause can stand in for it.
            node.update(type="BASE_TABLE", alias=alias, catalog_name="", schema_name="main", at_clause=None)
            node.update(table_name=name, qualified_name={"path": ["main", name]})
        self._respell({name.casefold() for table in tables.values() for name in table.types})
        use_local_times(self._root, tables.values())
        keep_exact(self._root, tables.values())
        self._refuse_false_order({name.casefold(): why for t in tables.values() for name, why in t.doubts.items()})
        return str(cursor.execute("SELECT json_deserialize_sql(?)", [json.dumps(self._tree)]).fetchall()[0][0])

    def column_names(self, given: list[str]) -> list[str]:
        """Name each column as the query wrote it: DuckDB would say `count_star()`, and use the file's letter case."""
        if None not in self._labels and len(self._labels) == len(given):
            return [label or name for label, name in zip(self._labels, given, strict=True)]
        stars = [at for at, label in enumerate(self._labels) if label is None]
        if not stars or len(given) < len(self._labels):
            return given
        before, after = self._labels[: stars[0]], self._labels[stars[-1] + 1 :]
        labels = [*before, *[""] * (len(given) - len(before) - len(after)), *after]
        return [label or name for label, name in zip(labels, given, strict=True)]

    def _label(self, item: Node) -> str | None:
        """A selected item's name.

        None for an item that stands for several columns; empty where DuckDB's name will do.
        """
        if any(node.get("class") == "STAR" for node in nodes(item, skip="subquery")):
            return None
        if item["alias"] or item["class"] == "COLUMN_REF":
            return str(item["alias"] or item["column_names"][-1])
        spans = [
            (node["query_location"], node["query_location"] + node["query_location_length"])
            for node in nodes(item)
            if node.get("query_location", len(self._text)) < len(self._text)  # Implied nodes have no place.
        ]
        if not spans:
            return ""
        text = self._text[min(start for start, _ in spans) : max(end for _, end in spans)].decode(errors="replace")
        return text if text.count("(") == text.count(")") else ""

    def _respell(self, columns: set[str]) -> None:
        """Tidy the query's column names.

        Headers lose their odd spaces on loading, but the file's own spelling still finds them.
        """

        def respelled(name: Any) -> Any:
            return tidy_name(name) if isinstance(name, str) and tidy_name(name).casefold() in columns else name

        for node in nodes(self._root):
            for key in {"column_names", "using_columns", "exclude_list"} & node.keys():
                node[key] = [respelled(name) for name in node[key]]
            if "class" in node:
                node["alias"] = respelled(node["alias"])

    def _refuse_false_order(self, doubts: dict[str, str]) -> None:
        """Refuse to sort or compare numbers or dates that were left as text.

        As text, 9 comes after 10. That would give a wrong answer and no error.
        """
        if not doubts:
            return
        for node in nodes(self._root):
            for operand in _ordered_by(node):
                if why := doubts.get(column_of(operand)):
                    raise SurefootError(f"Cannot compare or sort: {why}. To sort it as text, add ::VARCHAR.")


def _parse(cursor: "DuckDBPyConnection", text: str) -> Node:
    tree: Node = json.loads(cursor.execute("SELECT json_serialize_sql(?)", [text]).fetchall()[0][0])
    if tree["error"] and tree["error_type"] == "parser":
        fix = 'Put double quotes around names with spaces or signs, as in "Unit price".'
        raise SurefootError(
            f"The query has a {tree['error_message'].splitlines()[0]}. {fix}"
            if "syntax" in tree["error_message"]
            else f"The query cannot be read: {tree['error_message'].splitlines()[0]}."
        )
    if tree["error"] or len(tree["statements"]) != 1:
        pivot = " Give PIVOT its values, with IN (...)." if re.search(r"(?i)\bpivot\b", text) else ""
        raise SurefootError(_ONE_READ + pivot)
    if any("cte_map" in node and node["type"] not in _READS for node in nodes(tree)):
        raise SurefootError(_ONE_READ)
    return tree


def _table_references(value: Any, defined: frozenset[str]) -> Iterator[Node]:
    """The nodes that read a table, less those that read what a WITH clause in scope has defined."""
    if isinstance(value, list):
        for child in value:
            yield from _table_references(child, defined)
    if not isinstance(value, dict):
        return
    for entry in value.get("cte_map", {}).get("map", []):
        yield from _table_references(entry["value"], defined)
        defined |= {entry["key"].casefold()}
    match value.get("type"):
        case "RECURSIVE_CTE_NODE":
            defined |= {value["cte_name"].casefold()}
        case "BASE_TABLE" if _table_named(value).casefold() not in defined:
            yield value
        case "TABLE_FUNCTION" if value["function"]["function_name"].lower() not in _MAKERS:
            yield value
        case "SHOW_REF" if not value["query"]:
            yield value
    yield from _table_references([child for key, child in value.items() if key != "cte_map"], defined)


def _table_named(node: Node) -> str:
    if node["type"] != "TABLE_FUNCTION":
        return ".".join(node["qualified_name"]["path"]) or str(node["table_name"])
    name, arguments = node["function"]["function_name"].lower(), node["function"]["arguments"]
    if _READERS.fullmatch(name) and len(arguments) == 1:
        argument = arguments[0]["expression"]
        if path := argument.get("literal", {}).get("text") or ".".join(argument.get("column_names", [])):
            return str(path)
    how = "takes one path and no options here" if _READERS.fullmatch(name) else "is not available"
    raise SurefootError(f'{shown(name)} {how}. Name a table by its file, as in FROM "sales.csv".')


def _first_select(node: Node) -> Node:
    while node["type"] == "SET_OPERATION_NODE" and "BY_NAME" not in node["setop_type"]:
        node = node.get("left") or node["children"][0]
    return node


def _ordered_by(node: Node) -> list[Node]:
    kind = str(node.get("type"))
    if "null_order" in node:
        return [node["expression"]]
    if kind.startswith(("COMPARE_LESSTHAN", "COMPARE_GREATERTHAN")) and "left" in node:
        return [node["left"], node["right"]]
    if kind.endswith("BETWEEN"):
        return [node["input"]]
    if _ORDERING.fullmatch(function_of(node)):
        return arguments_of(node)
    return []


# Local times. A question about days and hours goes to the time as it was written, in its `_local` column: 23:30 on
# 31 March in New York is in March. Order, differences and seconds since 1970 still go by the instant.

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


# Exact amounts

_PLACES = 12
# Only decimals change. DuckDB knows the type of an aggregate, and so which form to take, only inside the lambda.
MACROS = f"""
CREATE MACRO widened(x DECIMAL(38, {_PLACES})) AS x, (x INTEGER) AS x, (x BIGINT) AS x, (x HUGEINT) AS x, (x) AS x;
CREATE MACRO more_places(x) AS list_transform([x], lambda _value: widened(_value))[1]
"""
_BETWEEN_VALUES = {"median", "quantile_cont", "mad"}


def keep_exact(root: Node, tables: Collection[Table]) -> None:
    types = [(name.casefold(), kind) for table in tables for name, kind in table.types.items()]
    _add_exactly(root, {name for name, _ in types} - {name for name, kind in types if kind != "DOUBLE"})
    digits = [(name, found) for name, kind in types if (found := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", kind))]
    if decimals := {name for name, found in digits if int(found[2]) <= _PLACES}:
        narrow = decimals - {name for name, found in digits if int(found[1]) + _PLACES > 38}
        _keep_places(root, narrow, {name for name, _ in types} - decimals)


def _add_exactly(root: Node, floats: set[str]) -> None:
    """Turn sums of floats into `fsum`. A plain sum of many floats drifts from the true total. Kahan's does not."""
    for node in nodes(root):
        if function_of(node) == "sum" and [column_of(each) in floats for each in arguments_of(node)] == [True]:
            node.update(function_name="fsum", qualified_name={"path": ["fsum"]})


def _keep_places(root: Node, narrow_decimals: set[str], other_columns: set[str]) -> None:
    """Widen the decimals that would lose places.

    DuckDB cuts a median to its column's places, and a decimal to those of a 38-digit one in another branch.
    """

    def may_be_decimal(node: Node) -> bool:
        return any(column_of(each) not in {"", *other_columns} for each in nodes(node))

    def may_be_wide(node: Node) -> bool:
        """Sums and products are, and a name that the query gives may stand for one."""
        known = {"", *narrow_decimals, *other_columns}
        return any(function_of(each) in ("sum", "*") or column_of(each) not in known for each in nodes(node))

    def has_places(node: Node) -> bool:
        return may_be_decimal(node) or any(each.get("kind") == "NUMERIC" for each in nodes(node))

    found: list[Node] = []
    for node in nodes(root):
        if function_of(node) in _BETWEEN_VALUES:
            ordered = [order["expression"] for order in node.get("order_bys", {}).get("orders", [])]
            found += (ordered or arguments_of(node))[:1]
        if node.get("type") == "RECURSIVE_CTE_NODE":  # Every round takes the types of the first.
            found += (item for items in _select_lists(node["left"]) for item in items)
        for choices in _alternatives(node, root):
            if sum(map(has_places, choices)) > 1:
                found += filter(may_be_wide, choices)
    for node in {id(node): node for node in filter(may_be_decimal, found)}.values():
        inner = copy.copy(node) | {"alias": ""}
        alias = node["alias"] or (node["column_names"][-1] if column_of(node) else "")
        node.clear()
        node.update(_call("more_places", inner), alias=alias)


def _alternatives(node: Node, root: Node) -> Iterator[list[Node]]:
    """Expressions that must come to one type."""
    if node.get("type") != "SET_OPERATION_NODE":
        yield choices_of(node)
        return
    lists = list(_select_lists(node))
    if "BY_NAME" in node["setop_type"] or any(item["class"] == "STAR" for items in lists for item in items):
        yield [item for each in nodes(root) for item in each.get("select_list", []) if item["alias"]]  # Any may meet.
    else:
        orders = [order["expression"] for modifier in node["modifiers"] for order in modifier.get("orders", [])]
        for items in zip(*lists, strict=False):  # ORDER BY finds an item by its expression, so both must change.
            yield [*items, *(each for each in orders if function_of(each) and _shape(each) in map(_shape, items))]


def _shape(node: Node) -> list[tuple[str, str]]:
    return [(function_of(each), column_of(each)) for each in nodes(node)]


def _select_lists(node: Node) -> Iterator[list[Node]]:
    if node["type"] == "SET_OPERATION_NODE":
        for child in node["children"]:
            yield from _select_lists(child)
    else:
        yield node.get("select_list", [])


def _call(name: str, argument: Node) -> Node:
    return {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "function_name": name,
        "qualified_name": {"path": [name]},
        "arguments": [{"name": "", "expression": argument}],
        "order_bys": {"type": "ORDER_MODIFIER", "orders": []},
    }


# Walking the tree


def nodes(value: Any, skip: str = "") -> Iterator[Node]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting.extend(child for key, child in value.items() if key != skip)
        elif isinstance(value, list):
            waiting.extend(value)


def column_of(node: Node) -> str:
    """The folded name of the column that a node is; empty for any other expression."""
    return str(node["column_names"][-1]).casefold() if node.get("class") == "COLUMN_REF" else ""


def function_of(node: Node) -> str:
    return str(node.get("function_name", "")).lower()


def arguments_of(node: Node) -> list[Node]:
    return [argument["expression"] for argument in node.get("arguments", [])]


def choices_of(node: Node) -> list[Node]:
    """The expressions of which this one gives one or another, as CASE and coalesce do."""
    if node.get("class") == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node.get("type") == "OPERATOR_COALESCE":
        return list(node["children"])
    if function_of(node) == "if":
        return arguments_of(node)[1:]
    return arguments_of(node) if function_of(node) in ("greatest", "least", "ifnull", "list_value") else []
