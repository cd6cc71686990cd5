"""A model that runs on this machine, with no server to set up and no key."""

from surefoot.models.local.model import LocalModel
from surefoot.models.local.notices import notices_to

__all__ = ["LocalModel", "notices_to"]
