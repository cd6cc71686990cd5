"""Telling where a store is, without telling its password."""

import re


def is_postgres(location: object) -> bool:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


def without_password(location: str) -> str:
    """For messages. A path is left as it is."""
    if "://" not in location:
        return location
    hidden = re.sub(r"(?is)([?&]\w*password=)[^&]*", r"\1***", location)
    return re.sub(r"(?s)(://[^:/@]*):.*@", r"\1:***@", hidden, count=1)
