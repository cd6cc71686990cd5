"""A query's syntax tree: checked to be one read, and pointed at the loaded tables."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.toolsets.folder.layout import tidy_name
from surefoot.toolsets.folder.local_times import use_local_times
from surefoot.toolsets.folder.rewrites import keep_exact
from surefoot.toolsets.folder.syntax import Node, arguments_of, column_of, function_of, nodes
from surefoot.toolsets.folder.table import Table
from surefoot.toolsets.folder.wording import shown

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_READS = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_MAKERS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx)(_auto)?|parquet_scan")
_ORDERING = re.compile(r"(arg_?)?(min|max)(_by)?|median|quantile.*|greatest|least")
_ANY_COLUMN = ("STAR", "POSITIONAL_REFERENCE")
_ONE_READ = "sql runs exactly one SELECT query and changes nothing."


class Query:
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
        """Those of a table that it may read."""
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
        """None for an item that stands for several columns; empty where DuckDB's name will do."""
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
        """Headers lose their odd spaces on loading, but the file's own spelling still finds them."""

        def respelled(name: Any) -> Any:
            return tidy_name(name) if isinstance(name, str) and tidy_name(name).casefold() in columns else name

        for node in nodes(self._root):
            for key in {"column_names", "using_columns", "exclude_list"} & node.keys():
                node[key] = [respelled(name) for name in node[key]]
            if "class" in node:
                node["alias"] = respelled(node["alias"])

    def _refuse_false_order(self, doubts: dict[str, str]) -> None:
        """As text, 9 comes after 10. That would give a wrong answer and no error."""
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
