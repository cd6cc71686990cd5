"""Dates and times with the standard library's own zones, and their stored form."""

from contextlib import suppress
from datetime import datetime, time, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from surefoot.values.types import NotAValue


def standard(value: datetime | time) -> datetime | time:
    """The same time on the same clock, as the built-in class with a ZoneInfo or a fixed offset."""
    clock = time(value.hour, value.minute, value.second, value.microsecond, fold=value.fold)
    naive = datetime.combine(value, clock) if isinstance(value, datetime) else clock
    if value.tzinfo is None:
        return naive
    offset = value.utcoffset()
    if zone := _named(value.tzinfo):
        for fold in (value.fold, 1 - value.fold):  # pytz tells the two passes of an hour apart without `fold`.
            if (named := naive.replace(tzinfo=zone, fold=fold)).utcoffset() == offset:
                return named
    if offset is None:
        raise NotAValue(f"the time zone of {naive} has no name or offset; use zoneinfo.ZoneInfo")
    return naive.replace(tzinfo=value.tzinfo if type(value.tzinfo) is timezone else timezone(offset))


def _named(zone: tzinfo) -> ZoneInfo | None:
    """The named zone for one of zoneinfo, pytz or dateutil."""
    file = str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or file:
        with suppress(LookupError, ValueError, OSError):
            return ZoneInfo(name)
    return None


def stored(value: datetime | time) -> Any:
    """A time's stored form: ISO text, where that says it all."""
    zone = value.tzinfo
    if isinstance(zone, ZoneInfo):
        return {"at": value.replace(tzinfo=None).isoformat(), "fold": value.fold, "zone": zone.key}
    label = zone.tzname(None) if zone and zone.tzname(None) != timezone(zone.utcoffset(None)).tzname(None) else None  # type: ignore[arg-type]
    return {"at": value.isoformat(), "fold": value.fold, "label": label} if label or value.fold else value.isoformat()


def revived(kind: type[datetime] | type[time], content: Any) -> datetime | time:
    if isinstance(content, str):
        return kind.fromisoformat(content)
    value = kind.fromisoformat(content["at"]).replace(fold=content["fold"])
    if "zone" in content:
        return value.replace(tzinfo=ZoneInfo(content["zone"]))
    return value.replace(tzinfo=timezone(value.utcoffset(), content["label"])) if content["label"] else value  # type: ignore[arg-type]
