"""How much memory there is to spare."""

import re
import sys
from pathlib import Path

import psutil


def free() -> int:
    return min(psutil.virtual_memory().available, *container_room())


def container_room(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> list[int]:
    """What the limits of this process's control groups leave. Cached files give way, so they do not count as used."""
    rooms = [sys.maxsize]
    for line in _text(own).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit_file, used_key = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        for level in (Path(group), *Path(group).parents):
            folder = root / controllers / str(level).lstrip("/")
            if (limit := _text(folder / limit_file).strip()).isdigit():
                used = re.search(rf"^{used_key} (\d+)", _text(folder / "memory.stat"), re.MULTILINE)
                rooms.append(int(limit) - (int(used[1]) if used else 0))
    return rooms


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError:
        return ""
