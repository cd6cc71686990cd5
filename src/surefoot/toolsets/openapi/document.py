"""Reads an OpenAPI document: its schemas, as JSON Schemas that stand alone, and its servers and security schemes."""

import base64
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import httpx2
import yaml

from surefoot.errors import SurefootError
from surefoot.text import decode, read_text
from surefoot.tools.context import ToolContext
from surefoot.toolsets.headers import HeaderFunction
from surefoot.toolsets.openapi.transport import LARGEST_BODY, Parameter, tls_context
from surefoot.util.english import suggest
from surefoot.util.json_schema import Schema, inherited, properties_of, referent, with_subschemas

_DEEPEST = 200
_MOST_NODES = 10_000_000
_MOST_FIELDS = 100  # Of one schema's records. In a large API, each record leads to nearly all the others.
_JOINED = ("enum", "$ref", "allOf", "anyOf", "oneOf", "prefixItems")  # With these, a type alone does not allow null.
_NOISE = {"nullable", "discriminator", "xml", "externalDocs", "example", "$id", "$schema", "$defs", "definitions"}


class _Yaml(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """A loader for YAML 1.2.

    OpenAPI is YAML 1.2, in which `no`, `on`, `12:30` and `2026-01-01` are text, as every key is.
    """

    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}


for _tag, _form in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Yaml.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_form})$"), None)


class Document:
    """A parsed OpenAPI document."""

    def __init__(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        if not isinstance(source, str | os.PathLike | Mapping):
            raise SurefootError(f"An OpenAPI document is a path, a URL or a dict, not {source!r:.80}.")
        self.url = source if isinstance(source, str) and re.match(r"(?i)https?://", source) else None
        if isinstance(source, Mapping):
            self.name, self.data = "the OpenAPI document", dict(source)
        else:
            self.name = re.sub(r"(?<=//)[^/]*@|\?.*", "", self.url) if self.url else str(source)  # Less any key.
            self.data = self._parse(self._fetch(self.url) if self.url else read_text(os.path.expanduser(source)))
        if not isinstance(self.data, dict) or not str(self.data.get("openapi")).startswith("3."):
            is_swagger = isinstance(self.data, dict) and "swagger" in self.data
            fix = "It is Swagger 2: convert it first." if is_swagger else 'It has no line like "openapi: 3.1.0".'
            raise SurefootError(f"Cannot use {self.name} as OpenAPI 3. {fix}")
        self._definitions: dict[tuple[str, bool], tuple[Schema, dict[str, None]]] = {}
        self._names: dict[str, str] = {}  # Of each reference, under `$defs`.
        self._taken: set[str] = set()

    def _fetch(self, url: str) -> str:
        data = bytearray()
        try:
            with httpx2.stream("GET", url, verify=tls_context(), timeout=30, follow_redirects=True) as response:
                if not response.is_success:
                    raise SurefootError(f"HTTP {response.status_code}")
                for piece in response.iter_bytes():
                    data += piece
                    if len(data) > LARGEST_BODY:
                        raise SurefootError(f"it has more than {LARGEST_BODY:,} bytes")
            return decode(bytes(data))
        except (httpx2.HTTPError, httpx2.InvalidURL, SurefootError) as error:
            raise SurefootError(f"Cannot fetch {self.name} ({error}). Check the URL, or give a saved copy.") from None

    def _parse(self, text: str) -> Any:
        try:
            try:
                return json.loads(text)
            except ValueError:
                if self.name.lower().endswith(".json") and text.lstrip().startswith("{"):
                    raise
            _check_size(text)
            return yaml.load(text, _Yaml)
        except RecursionError:
            raise SurefootError(f"Cannot read {self.name}: it is nested too deeply.") from None
        except (ValueError, yaml.YAMLError) as error:
            raise SurefootError(f"Cannot read {self.name} as JSON or YAML: {' '.join(str(error).split())}") from None

    def resolved(self, node: Any) -> dict[str, Any]:
        """The object, or the one that it refers to."""
        for _ in range(_DEEPEST):
            if not isinstance(node, dict):
                raise ValueError(f"{node!r:.80} stands where an object should")
            if (reference := node.get("$ref")) is None:
                return node
            if not str(reference).startswith("#"):
                raise ValueError(f"it refers to {reference}, in another file; bundle the document into one")
            if not (target := referent(reference, self.data)):
                raise ValueError(f"it refers to {reference}, which is not there")
            node = target
        raise ValueError(f"{reference} refers to itself")

    def schema(self, schema: Any, is_request: bool) -> Schema:
        """One of its schemas as a JSON Schema with the definitions that it needs, nearest first.

        Records beyond the limit may be anything.
        """
        needed: dict[str, None] = {}
        converted: Schema = self._convert(schema, is_request, needed)
        definitions, queue, fields = {}, list(needed), 0
        bases: set[str] = set()  # Of the records that are kept, so that none comes with only some of its fields.
        for reference in queue:
            if (reference, is_request) not in self._definitions:
                inner: dict[str, None] = {}
                definition = self._convert(referent(reference, self.data), is_request, inner)
                self._definitions[reference, is_request] = definition, inner
            definition, inner = self._definitions[reference, is_request]
            size = len(properties_of(definition)) or len(inner)
            if size and fields >= _MOST_FIELDS and reference not in bases:
                definition, inner = {}, {}
            else:
                bases |= {part["$ref"] for part in inherited({"$ref": reference}, self.data) if "$ref" in part}
            definitions[self._names[reference]], fields = definition, fields + size
            queue += [each for each in inner if each not in needed]
            needed |= inner
        return converted | ({"$defs": definitions} if definitions else {})

    def _convert(self, schema: Any, is_request: bool, needed: dict[str, None]) -> Any:
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        own = {key: value for key, value in schema.items() if key not in _NOISE and not key.startswith("x-")}
        if str(own.get("$ref")).startswith("#"):
            needed[own["$ref"]] = None
            own["$ref"] = f"#/$defs/{self._name(own['$ref'])}"
        else:  # What is in another file is left to the server to check.
            own.pop("$ref", None)
        if listed := properties_of(own):
            own["properties"] = {
                name: each for name, each in listed.items() if not self._goes_the_other_way(each, is_request)
            }
        result = with_subschemas(own, lambda each: self._convert(each, is_request, needed))
        if isinstance(result.get("required"), list):
            fields = (field for part in inherited(schema, self.data) for field in properties_of(part).items())
            dropped = [name for name, each in fields if self._goes_the_other_way(each, is_request)]
            result["required"] = [name for name in result["required"] if name not in dropped]
        if "oneOf" in result and "discriminator" in schema:  # Its branches often overlap.
            result["anyOf"] = result.pop("oneOf")
        return _modernised(result, schema.get("nullable") is True)

    def _goes_the_other_way(self, schema: Any, is_request: bool) -> bool:
        parts = [schema, referent(schema.get("$ref"), self.data)] if isinstance(schema, dict) else []
        return any(isinstance(part, dict) and part.get("readOnly" if is_request else "writeOnly") for part in parts)

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"\W", "_", unquote(reference).rpartition("/")[2], flags=re.ASCII)
            while name in self._taken:
                name += "_"
            self._names[reference] = name
            self._taken.add(name)
        return self._names[reference]


def _modernised(schema: Schema, nullable: bool) -> Schema:
    """A schema with OpenAPI 3.0's own keywords put as JSON Schema has them."""
    for strict, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(strict), bool) and schema.pop(strict) and bound in schema:
            schema[strict] = schema.pop(bound)
    if schema.get("format") == "binary" or schema.get("contentMediaType") == "application/octet-stream":
        return {"description": f"{schema.get('description', '')} Bytes or text.".strip(), "format": "binary"}
    if not nullable:
        return schema
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint(_JOINED):
        return schema | {"type": [schema["type"], "null"]}
    said: Schema = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    return {"anyOf": [schema, {"type": "null"}], **said}


def _check_size(text: str) -> None:
    """Refuse YAML that is too large or too deep.

    A few lines of aliases can stand for billions of nodes, and deep nesting overflows the C parser's stack.
    """
    count, sizes = 0, {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Yaml):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = _MOST_NODES  # For an alias of it from within.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > _MOST_NODES or len(opened) > _DEEPEST:
            raise ValueError(f"it stands for more than {_MOST_NODES:,} nodes, or is nested more than {_DEEPEST} deep.")


# Servers and credentials. Secrets are known here by name, and read only for a call.

_BEARER = {"type": "http", "scheme": "bearer"}


@dataclass(frozen=True)
class Credential:
    """A value that the plan neither sets nor sees. `${NAME}` in `template` stands for a secret."""

    parameter: Parameter
    template: str
    is_basic: bool = False

    def value(self, context: ToolContext) -> str:
        text = re.sub(r"\$\{([^{}]+)\}", lambda found: context.secret(found[1]).strip(), self.template)
        return f"Basic {base64.b64encode(text.encode()).decode()}" if self.is_basic else text


class Access:
    """Where an API is, and how its requests are signed."""

    def __init__(
        self,
        document: Document,
        base_url: str | None,
        auth: str | Mapping[str, str] | None,
        headers: Mapping[str, str],
        header_function: HeaderFunction | None,
    ) -> None:
        self.header_function = header_function
        self._document = document
        self._base_url = base_url
        declared = (document.data.get("components") or {}).get("securitySchemes") or {}
        schemes = {name: document.resolved(scheme) for name, scheme in declared.items()}
        if isinstance(auth, str) and len(schemes) > 1:
            raise SurefootError(f"Say which scheme the secret is for: auth={{SCHEME: NAME}}, of {', '.join(schemes)}.")
        if isinstance(auth, str):
            schemes = schemes or {"bearer": _BEARER}
            auth = dict.fromkeys(schemes, auth)
        self._credentials = {}
        for name, secret in (auth or {}).items():
            if name not in schemes:
                fix = suggest(name, schemes) or f" It has: {', '.join(schemes) or 'none'}."
                raise SurefootError(f"auth names {name!r}, which is no security scheme of {document.name}.{fix}")
            if not re.fullmatch(r"[A-Za-z_]\w*", secret):
                raise SurefootError("auth takes the name of a secret, such as SHOP_TOKEN, and not its value.")
            self._credentials[name] = _credential(name, schemes[name], f"${{{secret}}}")
        self._headers = [Credential(Parameter(name, "header"), template) for name, template in headers.items()]

    def credentials(self, operation: Mapping[str, Any]) -> list[Credential]:
        """The credentials for the first of the operation's ways of signing in that there are secrets for."""
        ways = operation.get("security", self._document.data.get("security"))
        if ways is None:  # The document does not say, and the user has.
            ways = [self._credentials]
        chosen = next((way for way in ways if way and way.keys() <= self._credentials.keys()), ())
        return [*(self._credentials[name] for name in chosen), *self._headers]

    def address(self, *levels: Mapping[str, Any]) -> str:
        """An operation's base address.

        `levels` are the operation and its path, which may each have servers of their own.
        """
        document, url = self._document, self._base_url
        if url is None:
            servers = next((each["servers"] for each in (*levels, document.data) if each.get("servers")), None)
            server: dict[str, Any] = servers[0] if servers else {"url": "/"}
            variables = server.get("variables") or {}
            url = re.sub(r"\{([^{}]+)\}", lambda found: str(variables[found[1]]["default"]), server["url"])
            url = urljoin(document.url or "", url)
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            fault = "base_url is no plain web address" if self._base_url else f"{document.name} names no server"
            raise SurefootError(f'Cannot tell where the API is: {fault}. Give one like base_url="https://HOST/v1".')
        if parts.username:
            raise SurefootError("The API's address holds a password. Give it as a secret, with auth.")
        return url.rstrip("/")


def _credential(name: str, scheme: Mapping[str, Any], secret: str) -> Credential:
    kind, method = scheme.get("type"), str(scheme.get("scheme", "bearer")).lower()
    if kind == "apiKey":
        return Credential(Parameter(scheme["name"], scheme["in"]), secret)
    if kind == "mutualTLS" or method == "digest":
        raise SurefootError(f"The security scheme {name!r} is not supported. Use a key, a token or basic auth.")
    is_basic = method == "basic"
    return Credential(
        Parameter("Authorization", "header"), secret if is_basic else f"{method.title()} {secret}", is_basic
    )
