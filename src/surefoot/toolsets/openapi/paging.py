"""Paging headers. A reply that they show to be one page of several brings them to the plan, as `_paging`."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import httpx2

from surefoot.tools.annotations import flattened, types_of, with_field
from surefoot.tools.parameters import Schema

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


def advice(headers: Iterable[str], arguments: Collection[str]) -> str:
    """For the planner, from the headers and arguments that an operation declares. Empty if they show no pages."""
    if number := next(filter(_NUMBER.fullmatch, arguments), None):
        return (
            f'For all pages, count {number} up until one is empty. Without it, a first page of several has "{_FIELD}".'
        )
    if any(map(_HEADER.fullmatch, headers)) or any(map(_CURSOR.fullmatch, arguments)):
        return f'All pages but the last have "{_FIELD}": a cursor in a header, or as "next" the next call\'s arguments.'
    return ""


def widened(schema: Schema) -> Schema:
    """A result's schema, with room for the headers."""
    definitions = {key: value for key, value in schema.items() if key == "$defs"}
    own = {key: value for key, value in schema.items() if key != "$defs"}
    if "object" in types_of(record := flattened(own, schema)):
        return with_field(record, _FIELD, _SCHEMA) | definitions
    page = {"type": "object", "properties": {"items": own, _FIELD: _SCHEMA}, "required": ["items", _FIELD]}
    return {"anyOf": [own, page if "array" in types_of(record) else _SCHEMA]} | definitions


def counts_pages(arguments: Mapping[str, Any]) -> bool:
    """A plan that asks for a page by its number knows that there are others, and expects this one alone."""
    return any(
        _NUMBER.fullmatch(name) and str(value).removesuffix(".0").isdecimal() for name, value in arguments.items()
    )


def has_more(response: httpx2.Response, body: Any, arguments: Iterable[str]) -> bool:
    headers = [(found, value) for name, value in response.headers.items() if (found := _HEADER.fullmatch(name))]
    onward = [value.lower() not in ("", "0", "false", "null", "none") for found, value in headers if found["onward"]]
    if "next" in response.links or any(onward):
        return True
    lists = [each for each in (body.values() if isinstance(body, dict) else [body]) if isinstance(each, list)]
    if onward or not lists or "prev" in response.links or any(map(_CURSOR.fullmatch, arguments)):
        return False  # A total tells only whether a first page is the whole.
    return any(
        float(count) > (1 if found["pages"] else max(map(len, lists)))
        for found, value in headers
        if (found["pages"] or found["total"] or found["range"]) and (count := value.rpartition("/")[2]).isdecimal()
    )


def with_headers(body: Any, response: httpx2.Response, next_call: dict[str, Any] | None) -> dict[str, Any]:
    paging: dict[str, Any] = {name: value for name, value in response.headers.items() if _HEADER.fullmatch(name)}
    if next_call and not counts_pages(next_call):  # That call's result would not tell of the pages after it.
        paging["next"] = next_call
    return body | {_FIELD: paging} if isinstance(body, dict) else {"items": body, _FIELD: paging}


def next_query(response: httpx2.Response, schemas: Mapping[str, Schema]) -> dict[str, Any]:
    """What the link to the next page changes in the query. Empty unless parameters with these schemas can say it."""
    with suppress(httpx2.InvalidURL, KeyError, ValueError):
        sent, onward = response.request.url.params, response.request.url.join(response.links["next"]["url"]).params
        changed = {name: onward.get_list(name) for name in onward if onward.get_list(name) != sent.get_list(name)}
        return {name: _typed(text, schemas[name]) for name, [text] in changed.items()}
    return {}


def _typed(text: str, schema: Schema) -> Any:
    return int(text) if {"integer", "number"} & {*types_of(schema)} else text
