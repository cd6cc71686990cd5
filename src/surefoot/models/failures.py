"""Error messages for model calls: from whatever a provider raised to one line with the cause and the fix."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from pydantic_ai import exceptions as ai

from surefoot.models.base import ModelError
from surefoot.models.providers import PROVIDERS, Access
from surefoot.models.retry import delay_of

LONGEST_QUOTE = 300

# Compatible servers and gateways often have no code for these, only words.
_TOO_LONG = re.compile(
    r"prompt is too long|context[ _-](length|window|size)|maximum model length|too many tokens|request too large", re.I
)
_NO_CREDIT = re.compile(r"credit balance is too low|insufficient (balance|credit|funds)", re.I)
_IMAGES = re.compile(r"image|vision|multi-?modal", re.I)
_UNABLE = re.compile(r"not support|unsupported|only supported|not a multi-?modal|missing data required", re.I)
_UNKNOWN_FIELD = re.compile(r"unknown|unrecogni[sz]ed|unexpected|unsupported|not (support|permit|allow)", re.I)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s@]+@")


class ErrorExplainer:
    """Turns one model's exceptions into `ModelError`s, with its keys blanked out."""

    def __init__(self, name: str, access: Access, keys: Sequence[str]) -> None:
        self._name = name
        self._access = access
        # Shorter ones are stand-ins for servers that want no key, and would blot out ordinary words.
        self._keys = sorted({key for key in keys if len(key) >= 4}, key=len, reverse=True)

    def explain(self, error: BaseException) -> ModelError:
        if isinstance(error, BaseExceptionGroup):
            return self._explain_all([self.explain(member) for member in error.exceptions])
        said = _what_it_said(error)
        if lasting := self._lasting(error, said):
            return ModelError(self._line(*lasting, error, said))
        if passing := self._passing(error):
            delay = delay_of(error, limited=_is_limited(error)) if isinstance(error, ai.ModelAPIError) else None
            return ModelError(self._line(*passing, error, said), transient=True, retry_after=delay)
        if isinstance(error, ai.ModelAPIError):
            return ModelError(
                self._line("rejected the request", "Check its settings, or use another model.", error, said)
            )
        return ModelError(self._line(f"failed with {type(error).__name__}", "", error, said))

    @staticmethod
    def _explain_all(errors: list[ModelError]) -> ModelError:
        """One error for a fallback chain in which every model failed. It is transient if any of theirs is."""
        waits = [error.retry_after or 0.0 for error in errors if error.transient]
        message = " ".join(dict.fromkeys(map(str, errors)))
        return ModelError(message, transient=bool(waits), retry_after=min(waits, default=0.0) or None)

    def _lasting(self, error: BaseException, said: str) -> tuple[str, str] | None:
        if isinstance(error, ImportError) and (provider := PROVIDERS.get(self._name.partition(":")[0])):
            return "needs a package", f"Run: pip install 'pydantic-ai-slim[{provider.extra}]'"
        if isinstance(error, ai.ContentFilterError):
            return "declined to answer", "Reword the goal, or use another model."
        if not isinstance(error, ai.ModelAPIError):
            return None
        status = _status(error)
        if isinstance(error, ai.ModelQuotaExceededError) or status == 402 or _NO_CREDIT.search(said):
            return "has no quota or credit left", "Check the account's billing, or use another model."
        if isinstance(error, ai.ModelAuthenticationError) or status in (401, 403):
            return "refused the key", f"Check {self._access.key_variable or 'the key'} and its access to this model."
        if _IMAGES.search(said) and _UNABLE.search(said):
            return "cannot see images, or not of this kind", "Use a model that can."
        if isinstance(error, ai.ModelNotFoundError) or status == 404:
            return "was not found", self._how_to_find(error)
        too_long = status == 413 or (status != 429 and _TOO_LONG.search(said))
        if isinstance(error, ai.ModelContextWindowExceededError) or too_long:
            return (
                "found the prompt too long",
                "Split what it reads over several steps, or use a model with a larger window.",
            )
        return None

    def _passing(self, error: BaseException) -> tuple[str, str] | None:
        status = _status(error)
        if _is_limited(error):
            return "is over its rate limit", "Wait, or make fewer calls at once."
        if isinstance(error, TimeoutError | ai.ModelRequestTimeout | ai.ModelTimeoutError) or status == 408:
            return "timed out", "Try again; if it is just slow, raise SUREFOOT_MODEL_TIMEOUT (seconds)."
        if isinstance(error, ai.ModelEmptyResponseError):
            return "gave an empty reply", "Try again, or use another model."
        if isinstance(error, ai.ModelConnectionError | ConnectionError):
            server = f"the server at {urlsplit(self._access.url).netloc.rpartition('@')[2]}" if self._access.url else ""
            return "had a connection failure", f"Check {server or 'the network'}, and try again."
        if isinstance(error, ai.ModelRequestRejectedError) or (300 <= status < 500 and status != 409):
            return None
        if isinstance(error, ai.ModelAPIError | ai.UnexpectedModelBehavior):
            return "failed on the provider's side", "Try again later."
        return None

    def _how_to_find(self, error: ai.ModelAPIError) -> str:
        prefix, _, name = self._name.partition(":")
        if near := getattr(error, "suggested_model_id", None):
            return f"Did you mean {near!r}?"
        if prefix == "ollama":
            return f"Check the name, or run: ollama pull {name}"
        if prefix in ("openai", "openai-responses") and self._access.url:
            return (
                f"Check the name and OPENAI_BASE_URL; a server with only chat completions needs 'openai-chat:{name}'."
            )
        return "Check the model's name" + (" and the server's address." if self._access.url else ".")

    def _line(self, cause: str, fix: str, error: BaseException, said: str) -> str:
        for key in self._keys:
            said = said.replace(key, "[key]")
        said = "".join(c if c.isprintable() else " " for c in _PASSWORD_IN_URL.sub("", said)[: LONGEST_QUOTE * 10])
        said = " ".join(said.split()).rstrip(".")
        if len(said) > LONGEST_QUOTE:
            said = said[:LONGEST_QUOTE] + "..."
        status = _status(error)
        evidence = ": ".join(filter(None, [f"HTTP {status}" if status >= 300 else "", said]))
        return f"{self._name} {cause}{f' ({evidence})' if evidence else ''}. {fix}".strip()


def refuses_store(error: BaseException) -> bool:
    """Whether a server that is only compatible with OpenAI's has turned down the field `store` as one it lacks."""
    if isinstance(error, BaseExceptionGroup):  # Fallbacks share their settings, and one of them may be OpenAI.
        return all(map(refuses_store, error.exceptions))
    body = str(getattr(error, "body", ""))
    return _status(error) in (400, 422) and bool(re.search(r"\bstore\b", body) and _UNKNOWN_FIELD.search(body))


def _is_limited(error: BaseException) -> bool:
    return isinstance(error, ai.ModelRateLimitError) or _status(error) == 429


def _status(error: BaseException) -> int:
    return error.status_code if isinstance(error, ai.ModelHTTPError) else 0


def _what_it_said(error: BaseException) -> str:
    body = error.body if isinstance(error, ai.ModelAPIError) else None
    while isinstance(body, dict) and (inner := body.get("message") or body.get("error") or body.get("detail")):
        body = inner
    if body or isinstance(error, ai.ModelHTTPError):
        return str(body or "")
    return str(error)
