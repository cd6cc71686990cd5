"""Changes to a query's syntax tree that keep amounts exact, where DuckDB's own reading would round them."""

import copy
import re
from collections.abc import Collection, Iterator

from surefoot.toolsets.folder.syntax import Node, arguments_of, choices_of, column_of, function_of, nodes
from surefoot.toolsets.folder.table import Table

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
    """A plain sum of many floats drifts from the true total. Kahan's does not."""
    for node in nodes(root):
        if function_of(node) == "sum" and [column_of(each) in floats for each in arguments_of(node)] == [True]:
            node.update(function_name="fsum", qualified_name={"path": ["fsum"]})


def _keep_places(root: Node, narrow_decimals: set[str], other_columns: set[str]) -> None:
    """DuckDB cuts a median to its column's places, and a decimal to those of a 38-digit one in another branch."""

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
