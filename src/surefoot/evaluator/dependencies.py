"""Who waits for whom: the rules that keep parallel running equal to running from top to bottom.

A parked task holds whatever its footprint says it may still do. A later task waits only for holds that it clashes with.
"""

import ast
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from surefoot.evaluator.calls import Call
from surefoot.evaluator.limits import Meter
from surefoot.evaluator.tasks import Frame, Key, SortedByKey, Task, Tasks
from surefoot.plan.aliases import Group
from surefoot.plan.effects import Change, Footprint, Footprints, Mutation
from surefoot.plan.parse import access_path
from surefoot.plan.sites import Access, Obstacle, Site
from surefoot.tools.arguments import resource_of
from surefoot.values.codec import SCALARS
from surefoot.values.sets import FrozenPlanSet, PlanSet
from surefoot.values.types import Record

UNBOUND: Any = object()
MUTABLE = frozenset({list, dict, Record, PlanSet, deque, defaultdict, Counter, OrderedDict})
_INERT = SCALARS | {range, FrozenPlanSet}
_MOST_ITEMS = 300  # Looked at in one value. Past that, its alias groups decide.
_ANY_KEY = object()
_MOST_PARKED = 30_000

Holders = defaultdict[Any, SortedByKey[Task]]


class Names:
    """The variables of all frames. While earlier tasks wait, one has a version for each place that bound it."""

    def __init__(self) -> None:
        # The parked tasks that may yet bind a variable; and by name alone, those that may call code which does.
        self.binders: Holders = defaultdict(SortedByKey)
        self.rebinders: Holders = defaultdict(SortedByKey)
        self.unsettled: SortedByKey[tuple[dict[str, Any], str]] = SortedByKey()  # Whose each version is.
        self._versions: dict[tuple[int, str], SortedByKey[tuple[Key, Any]]] = {}

    def peek(self, variables: dict[str, Any], name: str, key: Key) -> Any:
        """A variable's value as seen from a place; UNBOUND; or the task to wait for."""
        variable = id(variables), name
        version = versions.before(key) if (versions := self._versions.get(variable)) else None
        binder = binders.before(key) if (binders := self.binders.get(variable)) else None
        if name in self.rebinders:
            binder = _last([self.binders.get(variable), self.rebinders[name]], key)
        if binder and (version is None or version[0] < binder.key):
            return binder
        return version[1] if version else variables.get(name, UNBOUND)

    def add_version(self, variables: dict[str, Any], name: str, value: Any, now: Key) -> None:
        if (versions := self._versions.get(variable := (id(variables), name))) is None:
            versions = self._versions[variable] = SortedByKey()
        versions.put(now, (now, value))
        self.unsettled.put((*now, id(versions)), (variables, name))

    def cut(self, after: Key, through: Key, settle: bool = False) -> None:
        """Drops the versions between two places. To `settle` them is to make the last one the variable's value."""
        for variables, name in self.unsettled.cut(after, through):
            if versions := self._versions.get(variable := (id(variables), name)):
                if (dropped := versions.cut(after, through)) and settle:
                    put(variables, name, dropped[-1][1])
                if not versions.keys:
                    del self._versions[variable]


def put(variables: dict[str, Any], name: str, value: Any) -> None:
    if value is UNBOUND:
        variables.pop(name, None)
    else:
        variables[name] = value


class Claim(NamedTuple):
    """A resource that a step touches."""

    prefix: str
    resource: str | None = None  # None until the arguments are known.


class Dependencies:
    """Makes the current task wait for the earlier ones that may change what it is about to use."""

    def __init__(self, footprints: Footprints, top: Frame, meter: Meter) -> None:
        self.names = Names()
        self.tasks = Tasks(top, meter, self._hold, self._cut)
        self.taken: SortedByKey[Call] = SortedByKey()  # The steps asked for, less those that an error has cut off.
        self._footprints = footprints
        self._aliases = footprints.aliases
        self._births: dict[int, tuple[Key, object]] = {}
        self._barriers: SortedByKey[Task] = SortedByKey()  # Those that a later change must wait for.
        self._asserts: SortedByKey[Task] = SortedByKey()
        self._fences: SortedByKey[Task] = SortedByKey()
        self._obstacles: dict[Obstacle, SortedByKey[Task]] = {
            "anything": self.tasks.unfinished,
            "fence": self._fences,
            "check": self._asserts,
            "barrier": self._barriers,
        }
        self._by_group: Holders = defaultdict(SortedByKey)  # All that may change an object of a group.
        self._any_of_group: Holders = defaultdict(SortedByKey)  # Of those, the ones that cannot say which object.
        self._inserting: Holders = defaultdict(SortedByKey)
        self._by_object: Holders = defaultdict(SortedByKey)
        self._by_key: Holders = defaultdict(SortedByKey)  # Those again, by the object and the key that they set.
        self._by_prefix: Holders = defaultdict(SortedByKey)  # All that may change a resource with a prefix.
        self._any_of_prefix: Holders = defaultdict(SortedByKey)
        self._by_resource: Holders = defaultdict(SortedByKey)

    def keep_open(self) -> None:
        """Puts a task that never ends before a plan that is still being written, so that only its reads can start."""
        sentinel = Task((0,), None, self.tasks.current.frame, self.tasks.root)
        for line in (self.tasks.unfinished, self._barriers, self._asserts):
            sentinel.join(line)

    @property
    def first(self) -> bool:
        """Whether everything before the current task has finished."""
        keys = self.tasks.unfinished.keys
        return not keys or keys[0] >= self.tasks.current.key

    def is_clear(self) -> bool:
        """Whether the current task is first. If so, its variables are now in their frames."""
        key = self.tasks.current.key
        if (keys := self.tasks.unfinished.keys) and keys[0] < key:
            return False
        if (keys := self.names.unsettled.keys) and keys[0] < key:
            self.names.cut((), key, settle=True)
        return True

    def pace(self) -> None:
        """Keep a long loop from running ever further ahead."""
        unfinished = self.tasks.unfinished
        most = _MOST_PARKED // 6 if self.tasks.current.depth > 1 else _MOST_PARKED  # Within calls, each has a stack.
        while len(unfinished.keys) > most and not self.first:
            self.tasks.wait_for(unfinished.items[0])

    # Names and objects

    def peek(self, name: str, frame: Frame) -> Any:
        home = frame.home(name) if frame.outer else frame
        return self.names.peek(home.variables, name, self.tasks.current.key)

    def bind(self, name: str, value: Any, frame: Frame) -> None:
        home = frame.home(name) if frame.outer else frame
        if home.locals.is_private or self.is_clear():
            put(home.variables, name, value)
        else:
            self.names.add_version(home.variables, name, value, self.tasks.current.now)

    def load(self, name: str, frame: Frame, indices: Sequence[ast.expr] = ()) -> Any:
        """A name's value or UNBOUND, once nothing earlier can rebind it or change the part at the indices."""
        while type(value := self.peek(name, frame)) is Task:
            self.tasks.wait_for(value)
        if type(value) not in _INERT and not self.first:
            while True:
                part, group, rest = self._follow(value, self._aliases.name(name), indices, frame)
                if not (changer := part if type(part) is Task else self._changer(part, group, bool(rest))):
                    break
                self.tasks.wait_for(changer)
        return value

    def _follow(
        self, value: Any, group: Group, indices: Sequence[ast.expr], frame: Frame
    ) -> tuple[Any, Group, Sequence[ast.expr]]:
        """As far along the indices as is certain, or the task that may change the way; and the indices left over."""
        for done, index in enumerate(indices):
            key = self._early(index, frame)
            if not _has(value, key):
                return value, group, indices[done:]
            lines = [self._any_of_group.get(group), *(self._by_key.get((id(value), each)) for each in (key, _ANY_KEY))]
            if task := self._since_birth(value, _last(lines, self.tasks.current.key)):
                return task, group, indices[done:]
            value, group = value[key], group.inside
        return value, group, ()

    def _early(self, node: ast.expr | None, frame: Frame) -> Any:
        """The value of a constant, a name or a place within one, if that is settled. Otherwise UNBOUND."""
        if node is None or (path := access_path(node)) is None:
            return node.value if isinstance(node, ast.Constant) else UNBOUND
        name, indices = path
        value, _, rest = self._follow(self.peek(name.id, frame), self._aliases.of(name), indices, frame)
        return UNBOUND if rest or type(value) is Task else value

    def born(self, value: Any) -> None:
        if type(value) in MUTABLE and not self.first:
            self._births[id(value)] = (self.tasks.current.now, value)

    def before_changing(self, value: Any) -> None:
        """Waits for all that could read an object first, or fail before it changes. A change cannot be taken back."""
        if type(value) in MUTABLE and not self.first:
            self.tasks.wait_since(self._births.get(id(value), ((),))[0])

    def _changer(self, value: Any, group: Group, for_subscript: bool = False) -> Task | None:
        """An earlier task that may change some part of the value."""
        reach = self._aliases.reach(group)
        if not reach.iterator and reach.groups.isdisjoint(self._by_group):
            return None
        key = self.tasks.current.key
        for part, part_group, seen in self._parts(value, group):
            if seen:
                # A key that is there stays as it is, and reading one that is not waits by itself.
                inserting = None if for_subscript and part is value else self._inserting.get(part_group)
                lines = [self._by_object.get(id(part)), self._any_of_group.get(part_group), inserting]
            elif (reach := self._aliases.reach(part_group)).iterator:
                lines = [self.tasks.unfinished]  # Reading an iterator changes it.
            else:
                lines = [self._by_group.get(each) for each in reach.groups]
            if task := self._since_birth(part, _last(lines, key)):
                return task
        return None

    def _since_birth(self, value: Any, task: Task | None) -> Task | None:
        """A task cannot get at an object that is made later in the text, as by a later call of the same function."""
        return task if task and task.key > self._births.get(id(value), ((),))[0] else None

    def _parts(self, value: Any, group: Group) -> Iterator[tuple[Any, Group, bool]]:
        """Each object within a value that can change, and its group. If not `seen`, only the group is known."""
        stack, room = [(value, group)], _MOST_ITEMS
        while stack:
            part, group = stack.pop()
            kind = type(part)
            if kind in MUTABLE:
                yield part, group, True
            if kind is PlanSet or kind in _INERT:
                continue
            if kind not in MUTABLE and kind is not tuple:
                yield None, group, False
            elif len(part) > room:
                yield None, group.inside, False
            else:
                room -= len(part)
                items = part.values() if isinstance(part, dict) else part
                stack += [(item, group.inside) for item in items if type(item) not in _INERT]

    # Steps

    def before_step(self, site: Site, arguments: dict[str, Any], is_tail: bool) -> None:
        access, tasks, task = site.access, self.tasks, self.tasks.current
        if access.early and not (self._by_prefix or self._fences.keys):  # A read, and nothing could stand in its way.
            return
        if access.is_fence:
            tasks.wait_since()
        resource = resource_of(site.tool, arguments) if site.tool else None
        claims = [Claim(prefix, resource) for prefix in access.prefixes]
        if access.changes and is_tail:
            self.relax(claims)
        while not self.first and (earlier := self._clash(access, claims, task.key)):
            tasks.wait_for(earlier)
        if access.changes and task.region.guarded_from is not None:
            tasks.wait_since(task.region.guarded_from)  # An error caught there would skip this change.

    def _clash(self, access: Access, claims: list[Claim], key: Key) -> Task | None:
        lines: list[SortedByKey[Task] | None] = [self._obstacles[each] for each in access.waits_for]
        for claim in claims if self._by_prefix else ():
            if claim.resource is None:
                overlapping = (each for each in self._by_prefix if _overlap(each, claim.prefix))
                lines += map(self._by_prefix.get, overlapping)
            else:
                lines.append(self._by_resource.get(claim.resource))
                lines += (line for each, line in self._any_of_prefix.items() if claim.resource.startswith(each))
        return _last(lines, key)

    def relax(self, claims: Iterable[Claim] = ()) -> None:
        """Narrows what the current task holds: it has only these changes left to make, and their results to store."""
        task = self.tasks.current
        task.relaxed = True
        if task.parked:
            for line in (self._barriers, *(line for claim in task.claims for line in self._claim_lines(claim))):
                line.remove(task.key)
            self.tasks.release(task)
            self._claim(task, claims)
        else:
            task.claims = claims

    def before_returning(self, footprint: Footprint) -> None:
        """Narrows the holds of a task that has only a `return` left to run, and its value to store."""
        task = self.tasks.current
        if not (footprint.asserts or footprint.fences):
            task.is_decided = True
            for line in (self._asserts, self._fences):
                line.remove(task.key)
            self.tasks.release(task)
        if footprint.only_stores:
            self.relax()

    def _claim(self, task: Task, claims: Iterable[Claim]) -> None:
        task.claims = claims
        for claim in claims:
            for line in self._claim_lines(claim):
                task.join(line)

    def _claim_lines(self, claim: Claim) -> tuple[SortedByKey[Task], SortedByKey[Task]]:
        narrow = self._any_of_prefix[claim.prefix] if claim.resource is None else self._by_resource[claim.resource]
        return self._by_prefix[claim.prefix], narrow

    def _cut(self, after: Key, through: Key) -> None:
        self.names.cut(after, through)
        self.taken.cut(after, through)

    # Holds

    def _hold(self, task: Task) -> None:
        if task.node is None:
            return
        footprint = self._footprints.of(task.node)
        if not task.parked:
            for name in footprint.binds:
                task.join(self.names.binders[id(task.frame.home(name).variables), name])
            for name in footprint.rebinds:
                task.join(self.names.rebinders[name])
            if footprint.asserts and not task.is_decided:
                task.join(self._asserts)
            if footprint.fences and not task.is_decided:
                task.join(self._fences)
            if self._footprints.any_changes:
                self._hold_resources(task, footprint)
            if footprint.mutations:
                self._hold_objects(task, footprint.mutations)
        elif task.vague:
            self._sharpen(task)

    def _hold_resources(self, task: Task, footprint: Footprint) -> None:
        if task.relaxed:
            self._claim(task, task.claims)
            return
        if not footprint.only_stores:
            task.join(self._barriers)
        self._claim(task, {self._early_claim(each, task) for each in footprint.changes})

    def _hold_objects(self, task: Task, mutations: list[Mutation]) -> None:
        for mutation in mutations:
            task.join(self._by_group[mutation.group])
        task.vague = [mutation for mutation in mutations if not self._hold_object(task, mutation)]
        for mutation in task.vague:
            task.join((self._inserting if mutation.inserts else self._any_of_group)[mutation.group])

    def _early_claim(self, change: Change, task: Task) -> Claim:
        if change.naming is None or change.site.tool is None:
            return Claim(change.prefix)
        arguments = {name: self._early(node, task.frame) for name, node in change.naming.items()}
        known = SCALARS.issuperset(map(type, arguments.values()))
        return Claim(change.prefix, resource_of(change.site.tool, arguments) if known else None)

    def _sharpen(self, task: Task) -> None:
        """Narrows a task's holds to the objects that it will change, if by now it knows them."""
        vague = [mutation for mutation in task.vague if not self._hold_object(task, mutation)]
        if freed := {each.group for each in task.vague} - {each.group for each in vague}:
            for group in freed:
                self._any_of_group[group].remove(task.key)
            self.tasks.release(task)
        task.vague = vague

    def _hold_object(self, task: Task, mutation: Mutation) -> bool:
        if (value := self._early(mutation.place, task.frame)) is UNBOUND:
            return False
        if type(value) in MUTABLE:
            key = self._early(mutation.key, task.frame)
            task.join(self._by_object[id(value)])
            task.join(self._by_key[id(value), key if _is_plain_key(value, key) else _ANY_KEY])
        return True


def _is_plain_key(owner: Any, key: Any) -> bool:
    """Whether setting it leaves every other key as it is."""
    return type(key) in (str, int) if isinstance(owner, dict) else type(owner) is list and type(key) is int and key >= 0


def _has(owner: Any, key: Any) -> bool:
    return _is_plain_key(owner, key) and (key in owner if isinstance(owner, dict) else key < len(owner))


def _last(lines: Iterable[SortedByKey[Task] | None], key: Key) -> Task | None:
    found = None
    for line in lines:
        if line is not None and (task := line.before(key)) and (found is None or task.key > found.key):
            found = task
    return found


def _overlap(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)
