"""Where Temporal is, and how to be let in."""

import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from surefoot.errors import SurefootError
from surefoot.tools.names import is_queue_name
from surefoot.util.extras import require

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_USUAL_PORT = 7233
Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Cluster:
    """A Temporal service. `queue` is where runs wait for a worker.

    TLS is on if `tls` says so, or else if there is an API key or a certificate. `ca`, `cert` and `key` are PEM files.
    """

    address: str
    _: KW_ONLY
    namespace: str = "default"
    queue: str = "surefoot"
    api_key: str | None = field(default=None, repr=False)
    tls: bool | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = field(default=None, repr=False)
    server_name: str | None = None

    def __post_init__(self) -> None:
        found = _ADDRESS.fullmatch(self.address.strip()) if isinstance(self.address, str) else None
        if found is None or not 0 < int(found["port"] or _USUAL_PORT) < 2**16:
            # It is not repeated, as a URL may hold a password.
            raise SurefootError("The cluster's address is Temporal's host and port, such as \"localhost:7233\".")
        object.__setattr__(self, "address", found[0] if found["port"] else f"{found[0]}:{_USUAL_PORT}")
        if not isinstance(self.namespace, str) or not self.namespace.strip():
            raise SurefootError(f"The cluster's namespace must be a name, not {self.namespace!r:.80}.")
        require_queue_name(self.queue)
        if not (self.api_key is None or (isinstance(self.api_key, str) and re.fullmatch("[ -~]+", self.api_key))):
            raise SurefootError("The cluster's api_key must be one line of plain text.")
        if (self.cert is None) != (self.key is None):
            raise SurefootError("The cluster's cert and key go together. Give both or neither.")
        if self.tls is not None and (not isinstance(self.tls, bool) or (not self.tls and (self.ca or self.cert))):
            raise SurefootError("The cluster's tls is true or false, and cannot be false with a certificate.")


def require_queue_name(name: object) -> None:
    if not is_queue_name(name):
        raise SurefootError(f"A queue's name has up to 100 letters, digits, _, . or -, unlike {name!r:.80}.")


def cluster_of(table: Mapping[str, Any] | None) -> Cluster | None:
    """From the command's settings, which name the variable that holds the API key. With no address there is none."""
    if not table or "address" not in table:
        return None
    given = dict(table)
    if variable := given.get("api_key"):
        if not (value := os.environ.get(variable, "").strip()):
            raise SurefootError("cluster.api_key names an environment variable that is not set.")
        given["api_key"] = value
    return Cluster(**given)


def require_extra() -> None:
    require("cluster", "temporalio", "psycopg", purpose="A cluster")
