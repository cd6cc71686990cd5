"""Telling a call that repeats an earlier change from one that is meant anew, with no guess.

A call has one of three fates:

- It takes a recorded result, if its plan is a rerun of one that failed. `reruns` works out whether it is.
- It goes back to its author, if it may repeat a finished change. The author drops it, or writes `again(call)`.
- It is made. If it may repeat a change that failed but may have taken effect, that is settled first.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from surefoot.engine.jobs import REPEATED, Job
from surefoot.engine.state import RunState, StepRecord, label_of, lineage
from surefoot.plan.alignment import ALL, Use
from surefoot.tools.catalog import Catalog
from surefoot.values.equality import frozen
from surefoot.values.preview import call_text, preview


class Changes:
    """Earlier changes, to be looked up by a call that may repeat them."""

    def __init__(self, catalog: Catalog, outer: "Changes | None" = None) -> None:
        self.catalog = catalog
        self._outer = outer
        self._by_tool: dict[str, list[StepRecord]] = {}
        self._by_use: defaultdict[str, dict[Hashable, tuple[Use, list[StepRecord]]]] = defaultdict(dict)
        self._indexes: dict[Hashable, tuple[int, defaultdict[Hashable, list[StepRecord]]]] = {}

    def add(self, step: StepRecord, use: Use | None = None) -> None:
        self._by_tool.setdefault(step.call.tool, []).append(step)
        if use and use.computed:
            self._by_use[step.call.tool].setdefault(use.computed, (use, []))[1].append(step)

    def has(self, tool: str) -> bool:
        return tool in self._by_tool or bool(self._outer and self._outer.has(tool))

    def like(self, job: Job, use: Use | None) -> list[StepRecord]:
        """Those whose arguments differ only in having been computed anew, and then those with the same arguments."""
        found = [*self._outer.like(job, use)] if self._outer else []
        if use and use.computed:
            for other, steps in self._by_use[job.name].values():
                if ignored := use.may_differ_in(other):
                    found += steps if ALL in ignored else self._matching(job, steps, ignored)
        return found + self._matching(job, self._by_tool.get(job.name, []), frozenset())

    def _matching(self, job: Job, steps: list[StepRecord], ignored: frozenset[str]) -> list[StepRecord]:
        if not steps:
            return []
        known, index = self._indexes.get((id(steps), ignored)) or (0, defaultdict(list))
        for step in steps[known:]:
            index[self.signature(job.name, step.call.arguments, ignored)].append(step)
        self._indexes[id(steps), ignored] = len(steps), index
        return index.get(self.signature(job.name, job.arguments, ignored), [])

    def signature(self, name: str, arguments: Mapping[str, Any], ignored: Collection[str] = ()) -> Hashable:
        """Equal for calls that the tool could not tell apart."""
        schemas = tool._parameters.schemas if (tool := self.catalog.named(name)) else {}
        full = {key: each["default"] for key, each in schemas.items() if isinstance(each, dict) and "default" in each}
        full.update(arguments)
        return name, frozen({key: value for key, value in full.items() if key not in ignored})

    def is_same(self, name: str, arguments: Mapping[str, Any], step: StepRecord) -> bool:
        return name == step.call.tool and self.signature(name, arguments) == self.signature(name, step.call.arguments)


class Rerun:
    """The earlier steps that a later plan goes over again."""

    def __init__(
        self, steps: Iterable[StepRecord], earlier_id: Callable[[str], str | None], caught: Collection[str] = ()
    ) -> None:
        self.changes = [step for step in steps if step.has_effect]
        self.made = {step.source or step.id for step in self.changes}
        self.last_change = max((step.call.seq for step in self.changes), default=0)
        self.earlier_id = earlier_id  # Of the step that one of the later plan stands for.
        self.caught = caught  # The failed steps that the earlier plan went on from.


@dataclass
class Repeats:
    """The rule for the calls of one plan, or for those within one step."""

    state: RunState
    earlier: Changes
    since: int = 0  # When the last plan ended.
    meant: Collection[str] = ()  # Changes that these calls are known not to repeat, however alike.
    uses: Mapping[str, Use] = field(default_factory=dict)  # By label, as are the next two.
    copied: Collection[str] = ()  # Their `again` may only have been copied from the failed plan.
    edited: Mapping[str, tuple[Use, Sequence[StepRecord]]] = field(default_factory=dict)  # What their lines once made.
    rerun: Rerun | None = None
    retried: StepRecord | None = None  # The step that failed, if the first call like it can only be its retry.
    is_patch: bool = False
    reads: Mapping[Hashable, deque[StepRecord]] = field(default_factory=dict)  # Still fresh, and given out once each.

    def source(self, job: Job, peek: bool = False) -> StepRecord | None:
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

    def repeated(self, job: Job, follows_change: bool = False) -> StepRecord | None:
        """A finished change that this call may repeat. `follows_change` says that its plan makes another first."""
        if found := self.state.confirmed_for.get(job.id) or self._displaced(job):
            return found
        label = label_of(job.id)
        if not self.earlier.has(job.name) or (job.again and label not in self.copied):
            return None
        meant = self.rerun.made if self.rerun and self._is_retraced(job) else ()
        alike = self.earlier.like(job, self.uses.get(label)) or self._reworded(job, label)
        if not alike or (self.is_patch and self._retries(job)):
            return None
        for step in reversed(alike):
            if step.finished and not any(each in meant or each in self.meant for each in lineage(step.id)):
                is_exempt = job.tool and job.tool.repeatable and (follows_change or self._has_change_since(step))
                return None if is_exempt else step
        return None

    def uncertain(self, job: Job) -> StepRecord | None:
        """A change that failed but may have taken effect, and that this call may repeat."""
        if not self.state.uncertain or not job.changes:
            return None
        steps = [step for step in self.state.uncertain.values() if self.earlier.is_same(job.name, job.arguments, step)]
        alike = steps or self.earlier.like(job, self.uses.get(label_of(job.id)))
        return next((step for step in reversed(alike) if step.id in self.state.uncertain), None)

    def within(self, job: Job, is_fixed: bool = False) -> "Repeats":
        """For the steps within this one. If it `is_fixed`, no model chooses them, so its retry is a rerun of them."""
        inner = Repeats(self.state, Changes(self.earlier.catalog, None if job.again else self.earlier), self.since)
        step = self._in_rerun(job) or (self.retried if self._retries(job) else None)
        inner.meant = self.meant
        if self.rerun and self._is_retraced(job):
            others = (each for each in self.rerun.changes if not (step and step.id in lineage(each.id)))
            inner.meant = {*self.meant, *(each.source or each.id for each in others)}
        if step and is_fixed:
            inner.rerun = Rerun(self.state.steps_in(f"{step.id}>"), lambda new: step.id + new.removeprefix(job.id))
        return inner

    def _at_same_place(self, job: Job) -> list[StepRecord]:
        earlier_id = self.rerun and self.rerun.earlier_id(job.id)
        return self.state.versions(earlier_id) if earlier_id else []

    def _in_rerun(self, job: Job) -> StepRecord | None:
        steps = reversed(self._at_same_place(job))
        return next((step for step in steps if self.earlier.is_same(job.name, job.arguments, step)), None)

    def _is_retraced(self, job: Job) -> bool:
        """Whether the earlier plan had this very call still to make."""
        if self.rerun is None or self.rerun.earlier_id(job.id) is None:
            return False
        steps = self._at_same_place(job)
        return not any((step.has_effect and (step.finished or step.source)) or REPEATED in step.types for step in steps)

    def _retries(self, job: Job) -> bool:
        if job.again or not (self.retried and self.earlier.is_same(job.name, job.arguments, self.retried)):
            return False
        later = (step for step in self.state.steps.values() if step.call.seq > self.since and step.id != job.id)
        return not any(self.earlier.is_same(job.name, job.arguments, step) for step in later)

    def _displaced(self, job: Job) -> StepRecord | None:
        """A change that was made beside a failure, and whose call has other arguments now that a patch has run."""
        place, marked, version = job.id.rpartition("~")
        steps = self.state.versions(place) if marked and version.isdigit() else ()
        return next((step for step in steps if step.has_effect and step.id != job.id), None)

    def _reworded(self, job: Job, label: str) -> list[StepRecord]:
        """The writes of the line that this call's was edited from, if they are about the same thing."""
        if label not in self.edited:
            return []
        old, steps = self.edited[label]
        passes = old.per_pass.keys() & self.uses[label].per_pass.keys()
        given = {name: frozen(job.arguments[name]) for name in job.arguments.keys() & (passes or job.arguments)}

        def agreements(step: StepRecord) -> list[bool]:
            return [name in step.call.arguments and frozen(step.call.arguments[name]) == given[name] for name in given]

        return [step for step in steps if given and (all if passes else any)(agreements(step))]

    def _has_change_since(self, source: StepRecord) -> bool:
        """Other calls of its tool in its own plan do not count, as a plan that repeats one may repeat them all."""
        for step in reversed(self.state.steps.values()):
            if step is source:
                break
            if step.changes and step.finished and (step.call.tool != source.call.tool or step.call.seq > self.since):
                return True
        return False

    def _is_stale(self, read: StepRecord, since: int) -> bool:
        resource, last = read.call.resource, self.state.last_changes
        rivals = [next(reversed(last.values()), None)] if resource is None else [last.get(resource), last.get(None)]
        return read.call.effect == "read" and any(step and step.call.seq > since for step in rivals)


def question(job: Job, earlier: StepRecord) -> str:
    """What the author of a call is told of the change that it may repeat."""
    call, made = call_text(job.name, job.arguments), call_text(earlier.call.tool, earlier.call.arguments)
    what = "was already done" if call == made else f"may repeat {made}, which was done"
    return f"{call} {what} in step {earlier.id}, and gave {preview(earlier.result, 500)}."
