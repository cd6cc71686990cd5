"""From what a user names to a model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from surefoot.models.base import Model
from surefoot.models.hosted import HostedModel
from surefoot.models.providers import KEY_VARIABLES, PROVIDERS, setting

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticModel

__all__ = ["KEY_VARIABLES", "default_name", "resolve"]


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


def default_name(secrets: Mapping[str, str] | None = None) -> tuple[str, str]:
    """The model to use when none is named, and why."""
    if named := setting("SUREFOOT_MODEL", secrets):
        return named, "SUREFOOT_MODEL names it"
    keyed = [
        (provider, f"{prefix}:{provider.default_model}", variable)
        for prefix, provider in PROVIDERS.items()
        for variable in provider.keys
        if provider.default_model and setting(variable, secrets)
    ]
    if not keyed:
        return "local", "no model is named and no provider's key is set"
    _, name, variable = max(keyed, key=lambda candidate: candidate[0].installed)
    return name, f"{variable} is set"
