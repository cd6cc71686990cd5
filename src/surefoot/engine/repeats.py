"""Telling a call that repeats an earlier change from one that is meant anew, with no guess.

A call has one of three fates:

- It takes a recorded result, if its plan is a rerun of one that failed. `reruns` works out whether it is.
- It goes back to its author, if it may repeat a finished change. The author drops it, or writes `again(call)`.
- It is made. If it may repeat a change that failed but may have taken effect, that is settled first.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Protocol

from surefoot.engine.state import REPEATED, RunState, StepRecord, label_of
from surefoot.plan.alignment import ALL, Use
from surefoot.tools.arguments import with_defaults
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.values.codec import frozen
from surefoot.values.preview import call_text, preview


class NewCall(Protocol):
    """A call that has yet to be made."""

    id: str
    name: str
    tool: Tool | None
    arguments: dict[str, Any]
    changes: bool
    again: bool


@dataclass
class _Group:
    """The changes of one tool that were given the same parameters, computed in the same way."""

    given: frozenset[str]
    computed: frozenset[tuple[str, str]]
    steps: list[StepRecord] = field(default_factory=list)
    # By the parameters that it ignores: how many steps an index has, and the index.
    indexes: dict[frozenset[str], tuple[int, defaultdict[Hashable, list[StepRecord]]]] = field(default_factory=dict)


class Changes:
    """Earlier changes, to be looked up by a call that may repeat them."""

    def __init__(self, catalog: Catalog, outer: "Changes | None" = None) -> None:
        self.catalog = catalog
        self._outer = outer
        self._groups: defaultdict[str, dict[Hashable, _Group]] = defaultdict(dict)  # By tool.

    def add(self, step: StepRecord, use: Use | None = None) -> None:
        key = frozenset(step.call.arguments), use.computed if use else frozenset()
        self._groups[step.call.tool].setdefault(key, _Group(*key)).steps.append(step)
        if (planned := step.call.planned) is not None:  # A later plan may write either form.
            self.add(replace(step, call=replace(step.call, arguments=planned, planned=None)), use)

    @property
    def has_any(self) -> bool:
        return bool(self._groups or (self._outer and self._outer.has_any))

    def has(self, tool: str) -> bool:
        return tool in self._groups or bool(self._outer and self._outer.has(tool))

    def like(self, job: NewCall, use: Use | None) -> Iterator[StepRecord]:
        """Those whose arguments differ at most in having been computed anew, or in being given at all."""
        for group in reversed(self._groups.get(job.name, {}).values()):
            ignored = frozenset(name for name, _ in group.computed & use.computed) if use else frozenset()
            if not group.given.isdisjoint(job.arguments):
                ignored |= group.given ^ job.arguments.keys()
            yield from reversed(group.steps if ALL in ignored else self._matching(job, group, ignored))
        if self._outer:
            yield from self._outer.like(job, use)

    def _matching(self, job: NewCall, group: "_Group", ignored: frozenset[str]) -> list[StepRecord]:
        known, index = group.indexes.get(ignored) or (0, defaultdict(list))
        for step in group.steps[known:]:
            index[self.signature(job.name, step.call.arguments, ignored)].append(step)
        group.indexes[ignored] = len(group.steps), index
        return index.get(self.signature(job.name, job.arguments, ignored), [])

    def signature(self, name: str, arguments: Mapping[str, Any], ignored: Collection[str] = ()) -> Hashable:
        """Equal for calls that the tool could not tell apart."""
        full = with_defaults(tool, arguments) if (tool := self.catalog.named(name)) else arguments
        return name, frozen({key: value for key, value in full.items() if key not in ignored})

    def is_same(self, name: str, arguments: Mapping[str, Any], step: StepRecord) -> bool:
        return name == step.call.tool and self.signature(name, arguments) == self.signature(name, step.planned)


class Rerun:
    """The earlier steps that a later plan goes over again."""

    def __init__(
        self, steps: Iterable[StepRecord], earlier_id: Callable[[str], str | None], caught: Collection[str] = ()
    ) -> None:
        self.changes = [step for step in steps if step.has_effect]
        self.last_change = max((max(step.call.seq, step.start_seq) for step in self.changes), default=0)
        self.earlier_id = earlier_id  # Of the step that one of the later plan stands for.
        self.caught = caught  # The failed steps that the earlier plan went on from.


@dataclass
class Repeats:
    """The rule for the calls of one plan, or for those within one step."""

    state: RunState
    earlier: Changes
    since: int = 0  # When the last plan ended.
    older: Changes | None = None  # In a rerun, those that the failed plan did not make. Its own calls are all meant.
    uses: Mapping[str, Use] = field(default_factory=dict)  # By label, as are the next two.
    copied: Collection[str] = ()  # Their `again` may only have been copied from the failed plan.
    edited: Mapping[str, Mapping[Hashable, StepRecord]] = field(default_factory=dict)  # Writes, by a telling argument.
    rerun: Rerun | None = None
    retried: StepRecord | None = None  # The step that failed, if the first call like it can only be its retry.
    is_patch: bool = False
    use_of: Callable[[str], Use | None] = lambda _: None  # By a step's id, in whichever plan.
    reads: Mapping[Hashable, deque[StepRecord]] = field(default_factory=dict)  # Still fresh, and given out once each.

    def source(self, job: NewCall, peek: bool = False) -> StepRecord | None:
        """The step whose recorded outcome this call takes."""
        if self.rerun and (step := self._in_rerun(job)):
            source = self.state.whole(step.source or step.id)
            if step.has_effect and source.finished:
                return source
            # What the changes were made from must stand. Worked out afresh it could differ, and bring other changes.
            is_basis = 0 < step.end_seq < self.rerun.last_change and not self._is_stale(step, self.since)
            if is_basis and ((source.finished and not source.types) or step.id in self.rerun.caught):
                return source
        if self.retried and self.retried.confirmed and self._retries(job):
            return self.retried
        if self.reads and not job.again and (steps := self.reads.get(self.earlier.signature(job.name, job.arguments))):
            is_fresh = not self._is_stale(steps[0], steps[0].call.seq)
            return (steps[0] if peek else steps.popleft()) if is_fresh else None
        return None

    def repeated(self, job: NewCall, follows_change: bool = False) -> StepRecord | None:
        """A finished change that this call may repeat. `follows_change` says that its plan makes another first."""
        if found := self.state.confirmed_for.get(job.id) or self._displaced(job):
            return found
        label = label_of(job.id)
        if not self.earlier.has(job.name) or (job.again and label not in self.copied):
            return None
        if self.is_patch and self._retries(job):
            return None
        edited = self.edited.get(label, {})
        reworded = (edited[key] for name, value in job.arguments.items() if (key := (name, frozen(value))) in edited)
        alike = chain(self._rivals(job).like(job, self._use(job)), reworded if edited else ())
        found = next((step for step in alike if step.finished), None)
        is_exempt = found and job.tool and job.tool.repeatable and (follows_change or self._has_change_since(found))
        return None if is_exempt else found

    def uncertain(self, job: NewCall) -> StepRecord | None:
        """A change that failed but may have taken effect, and that this call may repeat."""
        if not job.changes or not (
            steps := [each for each in self.state.uncertain.values() if each.call.tool == job.name]
        ):
            return None
        same = (step for step in steps if self.earlier.is_same(job.name, job.arguments, step))
        alike = self.earlier.like(job, self._use(job))
        # Another pass of its own loop is about something else.
        amended = (step for step in steps if label_of(step.id) != label_of(job.id) and _has_same_subject(job, step))
        return next((step for step in chain(same, alike, amended) if step.id in self.state.uncertain), None)

    def is_retry(self, job: NewCall) -> bool:
        return self._is_retraced(job) or self._retries(job)

    def within(self, job: NewCall, is_fixed: bool = False) -> "Repeats":
        """For the steps within this one. If it `is_fixed`, no model chooses them, so its retry is a rerun of them."""
        rivals = None if job.again else self._rivals(job)
        inner = Repeats(self.state, Changes(self.earlier.catalog, rivals), self.since)
        if step := self._in_rerun(job) or (self.retried if self._retries(job) else None):
            steps = self.state.steps_in(f"{step.id}>")
            for each in (self.state.whole(each.source or each.id) for each in steps if each.has_effect):
                inner.earlier.add(each, self.use_of(each.id))
            if is_fixed:
                inner.rerun = Rerun(steps, lambda new: step.id + new.removeprefix(job.id))
                inner.older = Changes(self.earlier.catalog, rivals if rivals is self.older else None)
        return inner

    def _use(self, job: NewCall) -> Use | None:
        """A call in an earlier plan's function is not among this plan's own."""
        return self.uses.get(label_of(job.id)) or (self.use_of(job.id) if job.changes else None)

    def _rivals(self, job: NewCall) -> Changes:
        return self.older if self.older and self._is_retraced(job) else self.earlier

    def _at_same_place(self, job: NewCall) -> list[StepRecord]:
        earlier_id = self.rerun and self.rerun.earlier_id(job.id)
        return self.state.versions(earlier_id) if earlier_id else []

    def _in_rerun(self, job: NewCall) -> StepRecord | None:
        steps = reversed(self._at_same_place(job))
        return next((step for step in steps if self.earlier.is_same(job.name, job.arguments, step)), None)

    def _is_retraced(self, job: NewCall) -> bool:
        """Whether the earlier plan had this very call still to make."""
        if self.rerun is None or self.rerun.earlier_id(job.id) is None:
            return False
        steps = self._at_same_place(job)
        return not any((step.has_effect and (step.finished or step.source)) or REPEATED in step.types for step in steps)

    def _retries(self, job: NewCall) -> bool:
        if job.again or not (self.retried and self.earlier.is_same(job.name, job.arguments, self.retried)):
            return False
        later = (step for step in self.state.steps.values() if step.call.seq > self.since and step.id != job.id)
        return not any(self.earlier.is_same(job.name, job.arguments, step) for step in later)

    def _displaced(self, job: NewCall) -> StepRecord | None:
        """A change that was made beside a failure, and whose call has other arguments now that a patch has run."""
        place, marked, version = job.id.rpartition("~")
        steps = self.state.versions(place) if marked and version.isdigit() else ()
        return next(
            (step for step in steps if step.has_effect and step.id != job.id and step.call.seq > self.since), None
        )

    def _has_change_since(self, source: StepRecord) -> bool:
        """Other calls of its tool in its own plan do not count, as a plan that repeats one may repeat them all."""
        for step in reversed(self.state.steps.values()):
            if step.id == source.id:
                break
            if step.changes and step.finished and (step.call.tool != source.call.tool or step.call.seq > self.since):
                return True
        return False

    def _is_stale(self, read: StepRecord, since: int) -> bool:
        resource, last = read.call.resource, self.state.last_changes
        rivals = [next(reversed(last.values()), None)] if resource is None else [last.get(resource), last.get(None)]
        return read.call.effect == "read" and any(step and step.start_seq > since for step in rivals)


def _has_same_subject(job: NewCall, step: StepRecord) -> bool:
    """Whether two writes agree in their first argument, which mostly says whom or what they are about."""
    first = next(iter(job.tool._parameters.schemas), "") if job.tool and job.tool.effect == "write" else ""
    given = step.call.arguments
    return first in given and first in job.arguments and frozen(given[first]) == frozen(job.arguments[first])


def question(job: NewCall, earlier: StepRecord) -> str:
    """What the author of a call is told of the change that it may repeat."""
    call, made = call_text(job.name, job.arguments), call_text(earlier.call.tool, earlier.call.arguments)
    what = "was already done" if call == made else f"may repeat {made}, which was done"
    return f"{call} {what} in step {earlier.id}, and gave {preview(earlier.result, 500)}."
