"""Where an API is, and how its requests are signed. Secrets are known here by name, and read only for a call."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from surefoot.errors import SurefootError
from surefoot.tools.context import ToolContext
from surefoot.toolsets.openapi.document import Document
from surefoot.toolsets.openapi.encoding import Parameter
from surefoot.util.english import suggest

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
    def __init__(
        self, document: Document, base_url: str | None, auth: str | Mapping[str, str] | None, headers: Mapping[str, str]
    ) -> None:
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
        """For the first of the operation's ways of signing in that there are secrets for."""
        ways = operation.get("security", self._document.data.get("security"))
        if ways is None:  # The document does not say, and the user has.
            ways = [self._credentials]
        chosen = next((way for way in ways if way and way.keys() <= self._credentials.keys()), ())
        return [*(self._credentials[name] for name in chosen), *self._headers]

    def address(self, *levels: Mapping[str, Any]) -> str:
        """`levels` are the operation and its path, which may each have servers of their own."""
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
