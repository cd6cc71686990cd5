"""Errors that the tools of outside services share. Each tells the engine what is known of the request."""

from surefoot.errors import Refused


class BadRequest(Refused, ValueError):
    """No request can be made from these arguments, so none was sent."""


class ServerError(ConnectionAbortedError):
    """HTTP 5xx. Even a 503 may come from a proxy that had passed the request on, so a change is in doubt."""

    def __init__(self, message: str, after: float | None) -> None:
        super().__init__(message)
        self.after = after or None
