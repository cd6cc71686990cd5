"""One operation of an API: the arguments that a plan gives it, and the request that they make."""

import re
from typing import Any

import httpx2

from surefoot.errors import SurefootError
from surefoot.tools.adapters.common import NO_RUN
from surefoot.tools.arguments import Parameters
from surefoot.tools.context import ToolContext
from surefoot.tools.services import BadRequest, require_finite, with_numbers
from surefoot.toolsets.headers import headers_for, secrets_in
from surefoot.toolsets.openapi import paging
from surefoot.toolsets.openapi.document import Access, Document
from surefoot.toolsets.openapi.transport import (
    FORM,
    MULTIPART,
    SAFE_METHODS,
    Parameter,
    body_parts,
    exchange,
    filled_path,
    is_json,
)
from surefoot.util.json_schema import Schema, branches_of, flattened, inherited

_OWN_HEADERS = {"accept", "content-type", "authorization", "host", "content-length", "transfer-encoding", "cookie"}
_KEY_HEADER = re.compile(r"(x-)?idempotency[-_]?key", re.IGNORECASE)


class Operation:
    """One operation of an API."""

    def __init__(
        self, document: Document, access: Access, method: str, path: str, item: dict[str, Any], shows_paging: bool
    ) -> None:
        self._document = document
        self._given = given = item[method.lower()]
        self._method = method
        self._path = "/" + path.partition("#")[0].removeprefix("/")
        self._address = access.address(given, item)
        self._credentials = access.credentials(given)
        self._header_function = access.header_function
        self._key_header = None if method in SAFE_METHODS else "Idempotency-Key"
        self._parameters: dict[str, Parameter] = {}  # By the argument's name.
        self._media_type: str | None = None  # The body's.
        self._body_argument: str | None = None  # None if its fields are arguments of their own.
        self._needs_body = False
        self._styles: dict[str, Parameter] = {}  # Of a form's fields.
        self._properties: Schema = {}
        self._required: list[str] = []
        for each in self._listed_parameters(item):
            self._add_parameter(each)
        if "requestBody" in given:
            self._add_body(document.resolved(given["requestBody"]))
        responses = given.get("responses") or {}
        successes = [document.resolved(each) for code, each in responses.items() if str(code).startswith("2")]
        self.returns, self._accept = self._responses(successes)
        self._shows_paging = shows_paging
        headers = [name for each in successes for name in each.get("headers") or ()]
        in_query = [name for name, each in self._parameters.items() if each.place == "query"]
        is_record = paging.is_record(self.returns)
        advice = paging.advice(headers, in_query if method in SAFE_METHODS else (), is_record)
        self.paging_advice = advice if shows_paging else ""
        self._wraps = bool(self.paging_advice) and not is_record and paging.ARGUMENT not in self._properties
        if self._wraps:
            self._properties[paging.ARGUMENT] = {"type": "boolean"}
        if self.paging_advice and self.returns:
            self.returns = paging.widened(self.returns)
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        self.parameters = document.schema(schema | {"additionalProperties": False}, is_request=True)

    # Reading the document

    def _listed_parameters(self, item: dict[str, Any]) -> list[dict[str, Any]]:
        """Its parameters. Those of the path come first, in its order, so that they can be given by position."""
        in_path = re.findall(r"\{([^{}]+)\}", self._path)
        found = {(name, "path"): {"name": name, "in": "path"} for name in in_path}
        for each in map(
            self._document.resolved, [*(item.get("parameters") or ()), *(self._given.get("parameters") or ())]
        ):
            found[each["name"], each["in"]] = each
        return [each for (name, place), each in found.items() if place != "path" or name in in_path]

    def _add_parameter(self, given: dict[str, Any]) -> None:
        name, place = str(given["name"]), given["in"]
        if place not in ("path", "query", "header", "cookie"):
            raise ValueError(f"the parameter {name} is in {place!r}, and not in a path, query, header or cookie")
        if place == "header" and _KEY_HEADER.fullmatch(name):
            self._key_header = name
            return
        signed = {(each.parameter.name.lower(), each.parameter.place) for each in self._credentials}
        if (name.lower(), place) in signed or (place == "header" and name.lower() in _OWN_HEADERS):
            return
        style, schema = given.get("style", "form" if place in ("query", "cookie") else "simple"), given.get("schema")
        for media_type, content in (given.get("content") or {}).items():
            style, schema = "json" if is_json(media_type) else style, content.get("schema")
        argument = self._free(name, place)
        self._parameters[argument] = Parameter(name, place, style, given.get("explode", style == "form"))
        self._add_argument(argument, schema, given, place == "path" or bool(given.get("required")))

    def _add_argument(self, name: str, schema: Any, given: dict[str, Any], is_required: bool) -> None:
        said = {"description": given["description"]} if given.get("description") else {}
        self._properties[name] = (schema if isinstance(schema, dict) else {}) | said
        self._required += [name] if is_required else []

    def _free(self, name: str, place: str) -> str:
        while name in self._properties:
            name = f"{name}_{place}"
        return name

    def _add_body(self, body: dict[str, Any]) -> None:
        if not (content := body.get("content")):
            return
        chosen = min(content, key=lambda kind: (not is_json(kind), kind != FORM, kind != MULTIPART))
        media = content[chosen] or {}
        schema, self._needs_body = media.get("schema") or {}, bool(body.get("required"))
        record = self._record(schema)
        self._media_type = chosen.partition(";")[0].strip() if not is_json(chosen) else chosen
        if "*" in chosen:
            self._media_type = "application/json" if record or is_json(chosen) else "application/octet-stream"
        for name, encoding in (media.get("encoding") or {}).items():
            style = encoding.get("style", "form")
            self._styles[name] = Parameter(name, "query", style, encoding.get("explode", style == "form"))
        if record and self._media_type == MULTIPART:
            self._styles = {
                name: Parameter(name, "query", "file") for name, each in record.schemas.items() if _is_file(each)
            }
        has_fields = self._media_type in (FORM, MULTIPART) or is_json(self._media_type)
        if record and has_fields and not record.schemas.keys() & self._properties.keys():
            for name, each in record.schemas.items():
                self._add_argument(name, each, {}, self._needs_body and name in record.required)
        else:
            self._body_argument = self._free("body", "content")
            self._add_argument(self._body_argument, schema if has_fields else {}, body, self._needs_body)

    def _record(self, schema: Schema) -> Parameters | None:
        """The fields of a body that is one plain object."""
        parts = inherited(schema, self._document.data)
        if any(part.keys() & {"oneOf", "anyOf", "if"} for part in parts):
            return None
        plain = [{key: value for key, value in part.items() if key not in ("$ref", "allOf")} for part in parts]
        record = Parameters.of({"allOf": plain})
        return record if record.schemas and not record.open else None

    def _responses(self, successes: list[dict[str, Any]]) -> tuple[Schema | None, str]:
        """The result's schema, if it is sure to be JSON or nothing, and the media types to ask for."""
        schemas: list[Any] = []
        accepted: dict[str, None] = {}
        for content in (each.get("content") or {} for each in successes):
            kinds = [kind for kind in content if is_json(kind)]
            accepted |= dict.fromkeys(kinds or content)
            schemas += [(content[kinds[0]] or {}).get("schema")] if kinds else [None if content else {"type": "null"}]
        accept = ", ".join(accepted) or "application/json, */*;q=0.5"
        if not accepted or not all(schemas):
            return None, accept
        return self._document.schema({"anyOf": schemas} if schemas[1:] else schemas[0], False) or None, accept

    # Calling

    async def call(self, context: ToolContext = NO_RUN, /, **arguments: Any) -> Any:
        sent = {name: value for name, value in arguments.items() if not (self._wraps and name == paging.ARGUMENT)}
        try:
            url, parts = self._request(context, sent)
        except (ValueError, TypeError, SurefootError) as error:
            raise BadRequest(str(error)) from None
        parts["headers"] |= (own := await headers_for(self._header_function, context))
        secrets = secrets_in(own, context._run.scope)
        body, response = await exchange(self._method, url, secrets, **parts)
        has_more = self._shows_paging and paging.has_more(response, body, sent)
        headers = secrets.scrub(paging.headers_of(response, self._next_call(response, arguments))) if has_more else {}
        if self._wraps and arguments.get(paging.ARGUMENT):
            return paging.with_headers({"items": body}, headers)
        if not has_more or paging.counts_pages(sent):
            return body
        if isinstance(body, dict) and (self.paging_advice or not self.returns):
            return paging.with_headers(body, headers)
        context.note(f"{self._method} {self._path} gave one page of several, so its result is not the whole list.")
        return body

    def _next_call(self, response: httpx2.Response, arguments: dict[str, Any]) -> dict[str, Any] | None:
        names = {each.name: name for name, each in self._parameters.items() if each.place == "query"}
        schemas = {key: flattened(self._properties[name], self._document.data) for key, name in names.items()}
        query = paging.next_query(response, schemas)
        return arguments | {names[key]: value for key, value in query.items()} if query else None

    def _request(self, context: ToolContext, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        require_finite(arguments)
        values = [(each, arguments[name]) for name, each in self._parameters.items() if arguments.get(name) is not None]
        values += [(each.parameter, each.value(context)) for each in self._credentials]
        if self._key_header and context.key:
            values.append((Parameter(self._key_header, "header"), context.key))
        path = {each.name: "" for each in self._parameters.values()}
        pairs: dict[str, list[str]] = {"query": [], "cookie": []}
        headers = {"accept": self._accept.encode()}
        fields = {name: value for name, value in arguments.items() if name not in self._parameters}
        parts = self._body(with_numbers(fields, self.parameters) if is_json(self._media_type or "") else fields)
        if "content" in parts and self._media_type:
            headers["content-type"] = self._media_type.encode()
        for parameter, value in values:
            if parameter.place == "path":
                path[parameter.name] = parameter.in_path(value)
            elif parameter.place == "header":
                headers[parameter.name.lower()] = parameter.in_header(value)
            else:
                pairs[parameter.place] += parameter.pairs(value)
        if pairs["cookie"]:
            headers["cookie"] = "; ".join(pairs["cookie"]).encode()
        template, _, fixed_query = self._path.partition("?")
        query = "&".join(filter(None, [fixed_query, *pairs["query"]]))
        url = f"{self._address}{filled_path(template, path)}{query and f'?{query}'}"
        return url, parts | {"headers": headers}

    def _body(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self._media_type is None or not (fields or self._needs_body):
            return {}
        return body_parts(
            self._media_type, fields[self._body_argument] if self._body_argument else fields, self._styles
        )


def _is_file(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    inner = [schema.get("items"), *branches_of(schema)]
    return schema.get("format") == "binary" or "contentMediaType" in schema or any(map(_is_file, inner))
