"""Choosing the model when none is named, from the environment and the secrets."""

from collections.abc import Mapping

from surefoot.models.providers import PROVIDERS, setting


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
