"""Changes to a query's syntax tree, where DuckDB's own reading would give an answer that is slightly wrong."""

import copy
import re
from collections.abc import Collection, Iterator

from surefoot.toolsets.folder.syntax import Node, arguments_of, column_of, function_of, nodes
from surefoot.toolsets.folder.table import Table

MACROS = "CREATE MACRO more_places(x DECIMAL(38, 12)) AS x, (x) AS x"  # Floats, dates and text pass unchanged.

_BETWEEN_VALUES = {"median", "quantile_cont", "mad"}
_CHOOSING = {"greatest", "least", "ifnull", "list_value"}
_CALENDAR = re.compile(
    r"(?:iso)?(?:year|dow)|quarter|month|week|yearweek|day|hour|minute|weekday|weekofyear|dayof\w+|(?:day|month)name"
    r"|last_day|date_?(?:part|trunc)|strftime|date|time_bucket"
)
_NO_OFFSET = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?")


def rewrite(root: Node, tables: Collection[Table]) -> None:
    types = [(name.casefold(), kind) for table in tables for name, kind in table.types.items()]
    _add_exactly(root, {name for name, kind in types if kind == "DOUBLE"})
    if decimals := {name for name, kind in types if kind.startswith("DECIMAL")}:
        _keep_places(root, {name for name, _ in types} - decimals)
    local = {name.casefold(): twin for table in tables for name, twin in table.local_times.items()}
    others = {name.casefold() for table in tables for name in table.types if name not in table.local_times}
    if local := {name: twin for name, twin in local.items() if name not in others}:
        _use_local_times(root, local)


def _add_exactly(root: Node, floats: set[str]) -> None:
    """A plain sum of many floats drifts from the true total. Kahan's does not."""
    for node in nodes(root):
        if function_of(node) == "sum" and [column_of(each) in floats for each in arguments_of(node)] == [True]:
            node.update(function_name="fsum", qualified_name={"path": ["fsum"]})


def _keep_places(root: Node, other_columns: set[str]) -> None:
    """DuckDB cuts a median to its column's places, and `total * 0.95` to those of a `total` in another branch."""

    def may_be_decimal(node: Node) -> bool:
        return any(column_of(each) not in {"", *other_columns} for each in nodes(node))

    def has_more_places(node: Node) -> bool:
        return any(function_of(each) == "*" and may_be_decimal(each) for each in nodes(node))

    found: list[Node] = []
    for node in nodes(root):
        if function_of(node) in _BETWEEN_VALUES:
            ordered = [order["expression"] for order in node.get("order_bys", {}).get("orders", [])]
            found += filter(may_be_decimal, (ordered or arguments_of(node))[:1])
        found += (each for choices in _alternatives(node) if any(map(has_more_places, choices)) for each in choices)
    for node in found:
        inner = copy.copy(node) | {"alias": ""}
        alias = node["alias"] or (node["column_names"][-1] if column_of(node) else "")
        node.clear()
        node.update(_call("more_places", inner), alias=alias)


def _alternatives(node: Node) -> Iterator[list[Node]]:
    """Expressions that must come to one type."""
    if node.get("class") == "CASE":
        yield [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    elif node.get("type") == "OPERATOR_COALESCE":
        yield node["children"]
    elif function_of(node) in _CHOOSING:
        yield arguments_of(node)
    elif node.get("type") == "SET_OPERATION_NODE" and "BY_NAME" not in node["setop_type"]:
        lists = list(_select_lists(node))
        if not any(item["class"] == "STAR" for items in lists for item in items):
            yield from map(list, zip(*lists, strict=False))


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


def _use_local_times(root: Node, local: dict[str, str]) -> None:
    """23:30 on 31 March in New York is in March. Order and differences still go by the instant."""
    for node in nodes(root):
        operands = [
            node[side] for side in ("left", "right", "input", "lower", "upper") if "class" in node and side in node
        ]
        if _CALENDAR.fullmatch(function_of(node)) or _is_local_type(node) or any(map(_is_local_value, operands)):
            inside = list(nodes(node, skip="subquery"))
            if not any(function_of(each) == "timezone" for each in inside):  # The query names its own zone.
                for column in (each for each in inside if column_of(each) in local):
                    column["column_names"][-1] = local[column_of(column)]


def _is_local_type(node: Node) -> bool:
    return node.get("class") == "CAST" and node["type_expr"].get("type_name", "").lower() in (
        "date",
        "time",
        "timestamp",
    )


def _is_local_value(node: Node) -> bool:
    literal = (node["child"] if _is_local_type(node) else node).get("literal", {})
    return bool(_NO_OFFSET.fullmatch(literal.get("text", "")))
