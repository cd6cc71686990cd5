"""Lengths of time as people write them, such as "1h 30m"."""

import re

SECONDS = {"h": 3600, "m": 60, "s": 1}


def parse(text):
    """The number of seconds."""
    parts = re.findall(r"(\d+)([hms])", text)
    return sum(int(count) * SECONDS[unit] for count, unit in parts)


def spell(seconds):
    parts = []
    for unit, size in SECONDS.items():
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts) or "0s"
