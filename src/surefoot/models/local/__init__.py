"""A model that runs on this machine, with no server to set up and no key."""

from surefoot.models.local.model import LocalModel

__all__ = ["LocalModel"]
