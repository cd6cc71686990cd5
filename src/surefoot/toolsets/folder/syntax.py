"""Walking DuckDB's syntax trees, which come as JSON."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]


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
