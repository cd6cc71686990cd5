"""From a name to a model, and which models each role tries in what order."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from surefoot.errors import SurefootError
from surefoot.models.base import Model
from surefoot.models.choose import default_name
from surefoot.models.hosted import HostedModel
from surefoot.models.providers import setting
from surefoot.models.retry import RetryPolicy

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticModel


ROLES = ("planner", "executor", "critic")
_DOWN_SECONDS = 60
log = logging.getLogger("surefoot")


@dataclass(eq=False)
class Candidate:
    """A model with its retry policy, and until when it is tried last after an outage."""

    model: Model
    retries: RetryPolicy = field(default_factory=RetryPolicy)
    down_until: float = 0.0

    def note_failure(self) -> None:
        self.down_until = time.monotonic() + _DOWN_SECONDS


class Roles:
    """The models of an agent, by role.

    `given` is a model, a list of a model and its fall-backs, or a dict of either by role.
    """

    def __init__(self, given: Any, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._given: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"planner": given}
        self._candidates: dict[object, Candidate] = {}
        self._default: str | None = None
        if unknown := [role for role in self._given if role not in ROLES]:
            raise SurefootError(f"There is no role {unknown[0]!r:.80} for a model. Use: {', '.join(ROLES)}.")

    @property
    def name(self) -> str | None:
        """The name of the planner's model, if the user has named one."""
        if self._given.get("planner") is None and not setting("SUREFOOT_MODEL", self._secrets):
            return None
        return self.chain("planner")[0].model.name

    def has(self, role: str) -> bool:
        """Whether there is a model for it that needs no download which the user has not asked for."""
        return bool(self._given.get(role) or self.name) or default_name(self._secrets)[0] != "local"

    def chain(self, role: str, own: Any = None) -> list[Candidate]:
        """The models to try in turn: `own`, else the role's, else the planner's. Those that just failed come last."""
        named = [each for each in (own, self._given.get(role), self._given.get("planner")) if each is not None]
        given = named[0] if named else self._chosen()
        models = given if isinstance(given, list | tuple) else [given]
        if not models:
            raise SurefootError("The list of models is empty. Name at least one.")
        now = time.monotonic()
        return sorted(map(self._candidate, models), key=lambda candidate: candidate.down_until > now)

    def check(self) -> None:
        """Raise now for a model that is named but cannot be had."""
        for role, given in self._given.items():
            if given is not None:
                self.chain(role)

    def _candidate(self, model: Any) -> Candidate:
        key = model if isinstance(model, str) else id(model)
        if key not in self._candidates:
            self._candidates[key] = Candidate(resolve(model, self._secrets))
        return self._candidates[key]

    def _chosen(self) -> str:
        if self._default is None:
            self._default, why = default_name(self._secrets)
            log.warning("Using the model %s, as %s.", self._default, why)
        return self._default


def resolve(model: "str | Model | PydanticModel", secrets: Mapping[str, str] | None = None) -> Model:
    """The model that `model` stands for. Nothing is called or downloaded. Keys in `secrets` beat the environment's."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        model = model.strip()
        prefix, _, source = model.partition(":")
        if prefix == "local":
            from surefoot.models.local import LocalModel

            return LocalModel(source or None)
    return HostedModel(model, secrets)
