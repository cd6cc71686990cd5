"""A plan's names. While earlier pieces wait, a name has a version for each place that bound it."""

from collections import defaultdict
from typing import Any

from surefoot.evaluator.tasks import Key, Line, Task

UNBOUND: Any = object()


class Names:
    def __init__(self, settled: dict[str, Any]) -> None:
        self.settled = settled
        self.binders: defaultdict[str, Line[Task]] = defaultdict(Line)  # Parked tasks that may yet bind it.
        self.versions: dict[str, Line[tuple[Key, Any]]] = {}

    def peek(self, name: str, key: Key) -> Any:
        """Its value as seen from a place; UNBOUND; or the task to wait for."""
        version = versions.before(key) if (versions := self.versions.get(name)) else None
        binder = binders.before(key) if (binders := self.binders.get(name)) else None
        if binder and (version is None or version[0] < binder.key):
            return binder
        return version[1] if version else self.settled.get(name, UNBOUND)

    def bind(self, name: str, value: Any, task: Task, first: bool) -> None:
        """`first` says that nothing earlier is unfinished, so that nothing can want the old value or fail before."""
        versions = self.versions.get(name)
        if first:
            self.settled[name] = value
            if versions:
                versions.cut((), task.key)
                if not versions.keys:
                    del self.versions[name]
            return
        if versions is None:
            versions = self.versions[name] = Line()
        versions.put(now := task.now, (now, value))

    def cut(self, after: Key, through: Key) -> None:
        for versions in self.versions.values():
            versions.cut(after, through)

    def settle(self) -> None:
        self.settled.update({name: line.items[-1][1] for name, line in self.versions.items() if line.items})
        self.versions.clear()
        for name in [name for name, value in self.settled.items() if value is UNBOUND]:
            del self.settled[name]
