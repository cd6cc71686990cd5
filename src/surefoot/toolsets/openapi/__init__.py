"""The operations of an OpenAPI 3 document, as tools."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, Unpack

from surefoot.errors import SurefootError
from surefoot.tools.tool import Effect, Options, Tool
from surefoot.toolsets.headers import HeaderFunction
from surefoot.toolsets.openapi.document import Access, Document
from surefoot.toolsets.openapi.operation import Operation
from surefoot.toolsets.openapi.transport import SAFE_METHODS
from surefoot.util.english import suggest
from surefoot.values.preview import clip

_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(SAFE_METHODS, "read"),
    **dict.fromkeys(("PUT", "DELETE"), "idempotent"),
    **dict.fromkeys(("POST", "PATCH"), "write"),
}
_SECONDS = 60


def openapi_tools(
    document: str | os.PathLike[str] | Mapping[str, Any],
    *,
    name: str | None = None,
    base_url: str | None = None,
    auth: str | Mapping[str, str] | None = None,
    headers: Mapping[str, str] | HeaderFunction | None = None,
    only: str | Iterable[str] | None = None,
    paging: bool = True,
    **options: Unpack[Options],
) -> list[Tool]:
    """A tool for each operation of a document, which is a path, a URL or a dict. Each gets `options`.

    An operation's parameters and the fields of its body are the tool's arguments. If the body is no plain object, or
    a field has a parameter's name, it is the one argument `body`. References between schemas are followed for about
    100 fields, and what lies beyond is neither shown nor checked. A call's time-out is 60 seconds by default.

    Args:
        name: With it, the tools are named `name.operationId`.
        base_url: Takes the place of the document's first server.
        auth: The name of a secret, or one for each security scheme. It holds a key, a token or `user:password`.
        headers: Sent with every request, where `${NAME}` stands for a secret. It may also be a function of a run's
            Context, and what that gives is kept secret.
        only: The operations to keep, by name or glob.
        paging: Whether the headers that tell of more pages reach the plan as `_paging`. A call that gives a page
            number or an offset gets no such sign, so it must count on until a page is empty.
    """
    for label, value in {"name": name, "base_url": base_url}.items():
        if not isinstance(value, str | None):
            raise SurefootError(f"{label} must be text, not {value!r:.80}.")
    function, fixed = (headers, None) if callable(headers) else (None, headers)
    for label, table in {"auth": {} if isinstance(auth, str) else auth, "headers": fixed}.items():
        if not isinstance(table, Mapping | None) or not all(isinstance(each, str) for each in (table or {}).values()):
            raise SurefootError(f"{label} must map names to text.")
    if not isinstance(paging, bool):
        raise SurefootError(f"paging must be True or False, not {paging!r:.80}.")
    source = Document(document)
    with _blaming(source, "its paths or security schemes"):
        access = Access(source, base_url, auth, fixed or {}, function)
        operations = _operations(source)
    tools = []
    for own_name in _chosen(operations, only, source):
        method, path, item = operations[own_name]
        with _blaming(source, f"{method} {path}"):
            operation = Operation(source, access, method, path, item, paging)
            description = _description(item[method.lower()]) or f"{method} {path}"
            description = f"{description}\n{operation.paging_advice}".strip()
        usual: Options = {"effect": _EFFECTS[method], "returns": operation.returns, "timeout": _SECONDS}
        full_name = f"{name}.{own_name}" if name else own_name
        tools.append(Tool.from_schema(full_name, description, operation.parameters, operation.call, **usual | options))
    return tools


@contextmanager
def _blaming(document: Document, part: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise SurefootError(f"Cannot use {part} in {document.name}: {cause}.") from None


def _operations(document: Document) -> dict[str, tuple[str, str, dict[str, Any]]]:
    found = {}
    for path, given in (document.data.get("paths") or {}).items():
        item = {} if path.startswith("x-") else document.resolved(given or {})
        for method in (key.upper() for key in item if key.islower() and key.upper() in _EFFECTS):
            spelled_out = "_".join(re.findall(r"[^\W_]+", f"{method.lower()} {path}"))
            name = str(item[method.lower()].get("operationId") or spelled_out)
            while name in found:
                name = f"{name}_{spelled_out}"
            found[name] = method, path, item
    if not found:
        raise SurefootError(f"There are no operations in {document.name}.")
    return found


def _chosen(names: Mapping[str, object], only: str | Iterable[str] | None, document: Document) -> list[str]:
    patterns = ["*"] if only is None else [only] if isinstance(only, str) else list(map(str, only))
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise SurefootError(f"No operation in {document.name} matches {pattern!r}.{suggest(pattern, names)}")
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _description(operation: Mapping[str, Any]) -> str:
    parts = [
        "Deprecated." if operation.get("deprecated") else "",
        operation.get("summary"),
        operation.get("description"),
    ]
    return clip("\n".join(dict.fromkeys(str(part).strip() for part in parts if part)), 2000)
