"""Paging headers. They reach a plan as `_paging`: a key of a record, or beside a list if the call asks for them."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import httpx2

from surefoot.util.json_schema import Schema, definitions_of, flattened, types_of, with_field

ARGUMENT = "with_paging"
_FIELD = "_paging"
_SCHEMA = {"type": "object"}
_HEADER = re.compile(
    r"""(?ix) link | (?P<range> content-range ) | (?!.*(limit-|quota|prev)) .*?\b(
        (?P<onward> next(-?(page|cursor|link|url|offset|marker|range))?(-?token)? | cursor | continuation(-?token)?
            | has-?more | pagination )
        | (?P<pages> total-?pages | page-?count )
        | (?P<total> total(-?(count|items|records|results|entries))? )
        | page | per-page | page-size | offset
    )"""
)
# Arguments, by their usual names.
_NUMBER = re.compile(r"(?i)page([\W_]?(number|num|no|index)\W?)?|(page\W)?offset\W?|\$?skip|start(_?(at|index))?")
_CURSOR = re.compile(r"(?i).*(cursor|continuation|marker|(page|next)[\W_]?token).*|(starting_)?after|next")


def advice(headers: Iterable[str], arguments: Collection[str], is_record: bool) -> str:
    """What the planner is told of paging, from the headers and arguments that an operation declares.

    Empty if they show no pages.
    """
    if number := next(filter(_NUMBER.fullmatch, arguments), None):
        return f"It gives one page. For all pages, count {number} up until one is empty."
    if not (any(map(_HEADER.fullmatch, headers)) or any(map(_CURSOR.fullmatch, arguments))):
        return ""
    holds = 'a cursor in a header, or as "next" the next call\'s arguments'
    if is_record:
        return f'All pages but the last have "{_FIELD}": {holds}.'
    return f'It gives one page; with {ARGUMENT}=True as {{"items", "{_FIELD}"}}. Until the last page, that has {holds}.'


def is_record(schema: Schema | None) -> bool:
    return schema is not None and "object" in types_of(flattened(schema, schema))


def widened(schema: Schema) -> Schema:
    """A result's schema, with room for the headers."""
    definitions = definitions_of(schema)
    own = {key: value for key, value in schema.items() if key not in definitions}
    if "object" in types_of(record := flattened(own, schema)):
        return with_field(record, _FIELD, _SCHEMA) | definitions
    page = {"type": "object", "properties": {"items": own, _FIELD: _SCHEMA}, "required": ["items", _FIELD]}
    return {"anyOf": [own, page]} | definitions


def counts_pages(arguments: Mapping[str, Any]) -> bool:
    """Whether a call asks for a page by its number.

    A plan that asks for a page by its number knows that there are others, and expects this one alone.
    """
    return any(
        _NUMBER.fullmatch(name) and str(value).removesuffix(".0").isdecimal() for name, value in arguments.items()
    )


def has_more(response: httpx2.Response, body: Any, arguments: Iterable[str]) -> bool:
    headers = [(found, value) for name, value in response.headers.items() if (found := _HEADER.fullmatch(name))]
    cursors = [value.lower() not in ("", "0", "false", "null", "none") for found, value in headers if found["onward"]]
    if "next" in response.links or any(cursors):
        return True
    lists = [each for each in (body.values() if isinstance(body, dict) else [body]) if isinstance(each, list)]
    if cursors or not lists or "prev" in response.links or any(map(_CURSOR.fullmatch, arguments)):
        return False  # A total tells only whether a first page is the whole.
    return any(
        float(count) > (1 if found["pages"] else max(map(len, lists)))
        for found, value in headers
        if (found["pages"] or found["total"] or found["range"]) and (count := value.rpartition("/")[2]).isdecimal()
    )


def headers_of(response: httpx2.Response, next_call: dict[str, Any] | None) -> dict[str, Any]:
    paging: dict[str, Any] = {name: value for name, value in response.headers.items() if _HEADER.fullmatch(name)}
    # A page that is asked for by its number tells of the next only if asked to.
    return (
        paging | {"next": next_call} if next_call and (ARGUMENT in next_call or not counts_pages(next_call)) else paging
    )


def with_headers(record: dict[str, Any], paging: dict[str, Any]) -> dict[str, Any]:
    return record | {_FIELD: paging}


def next_query(response: httpx2.Response, schemas: Mapping[str, Schema]) -> dict[str, Any]:
    """What the link to the next page changes in the query. Empty unless parameters with these schemas can say it."""
    with suppress(httpx2.InvalidURL, KeyError, ValueError):
        sent, onward = response.request.url.params, response.request.url.join(response.links["next"]["url"]).params
        changed = {name: onward.get_list(name) for name in onward if onward.get_list(name) != sent.get_list(name)}
        return {name: _typed(text, schemas[name]) for name, [text] in changed.items()}
    return {}


def _typed(text: str, schema: Schema) -> Any:
    return int(text) if {"integer", "number"} & {*types_of(schema)} else text
