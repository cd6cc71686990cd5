"""Working out, for each plan of a scope, how it stands to the plans before it.

A plan is a *rerun* if it begins as the failed plan did, through all of that plan's finished changes, tries again what
failed, and cannot be read as only the rest of that plan. A patch is a rerun of its own statement, in its own pass.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import takewhile

from surefoot import events as e
from surefoot.engine.repeats import Changes, Repeats, Rerun
from surefoot.engine.state import REPEATED, STEERED, PlanRecord, RunState, StepRecord, label_of, lineage, scope_of
from surefoot.plan.alignment import ALL, Line, Use, align, index_of, lines_of, spliced
from surefoot.plan.check import Checked
from surefoot.plan.program import CALL, Place
from surefoot.values.codec import frozen


class Rules:
    """Gives each plan of a scope its rule. `first` is that of the first, which may stand within a later outer plan."""

    def __init__(self, state: RunState, scope: str, first: Repeats, check: Callable[[PlanRecord], Checked]) -> None:
        self._state = state
        self._scope = scope
        self._plans = state.plans[scope]
        self._first = first
        self._check = check
        self._checked: defaultdict[str, list[Checked]] = defaultdict(list)  # By scope.
        self._lines: dict[tuple[str, int], list[Line]] = {}
        self._uses: dict[tuple[str, int], dict[str, Use]] = {}
        self._rules: dict[tuple[int, bool], Repeats] = {}

    def of(self, number: int) -> Repeats:
        """For the plan with this number, which may still be a draft."""
        if number == 1:
            if self._plans and self._first.earlier.has_any and not self._first.uses:
                self._first.uses = _uses(self.lines(1))
            return self._first
        if (key := (number, number <= len(self._plans))) not in self._rules:
            self._rules[key] = self._rule(number)
        return self._rules[key]

    def lines(self, number: int, scope: str | None = None) -> list[Line]:
        if (key := (self._scope if scope is None else scope, number)) not in self._lines:
            checked = self._checked[key[0]]
            checked += map(self._check, self._state.plans[key[0]][len(checked) : number])
            self._lines[key] = lines_of(checked[number - 1], checked[: number - 1])
            self._uses[key] = _uses(self._lines[key])
        return self._lines[key]

    def _use_of(self, step_id: str) -> Use | None:
        """None for a step that is in no plan, such as a delegate's."""
        scope, label = scope_of(step_id), label_of(step_id)
        if not (plans := self._state.plans.get(scope)) or (number := int(label.partition(".")[0])) > len(plans):
            return None
        self.lines(number, scope)
        return self._uses[scope, number].get(label)

    def _changes(self, steps: Iterable[StepRecord]) -> Changes:
        changes = Changes(self._first.earlier.catalog, self._first.earlier)
        for step in steps:
            if not step.source and step.call.tool != "achieve":  # It does only what is still needed.
                changes.add(step, self._use_of(step.id))
        return changes

    def _rule(self, number: int) -> Repeats:
        before = self._plans[: number - 1]
        end = before[-1].end
        assert end
        steps = [step for step in self._state.steps_in(self._scope) if step.call.seq < end.seq]
        changes = [step for step in steps if step.has_effect]
        rule = Repeats(self._state, self._changes(changes), end.seq, use_of=self._use_of)
        rule.reads = self._fresh_reads(steps, end)
        if number > len(self._plans):
            return rule
        if not changes and not self._first.earlier.has_any and not self._plans[number - 1].accepted.patches:
            return rule
        changing = {self._plan_of(step) for step in changes}
        # A plan that a person has edited in a fork counts as not run, but has made changes.
        ran = [plan for plan in before if not plan.void or plan.accepted.number in changing]
        ran = ran[max((index for index, plan in enumerate(ran) if not plan.accepted.patches), default=0) :]
        numbers, later = {plan.accepted.number for plan in ran}, self.lines(number)
        own = [step for step in steps if self._plan_of(step) in numbers]
        failure = (ran[-1].end if ran else None) or end
        rule.uses, rule.is_patch = _uses(later), bool(self._plans[number - 1].accepted.patches)
        earlier = self._failed_statement(failure) if rule.is_patch else self._program(ran)
        _Comparison(rule, self._scope, earlier, later, own, failure).settle(was_asked=end.ending == "repeats")
        if rule.rerun:
            made = {step.source or step.id for step in rule.rerun.changes}
            rule.older = self._changes(step for step in changes if made.isdisjoint(lineage(step.id)))
        return rule

    def _plan_of(self, step: StepRecord) -> int:
        """That which took the step. It may have called a function of an earlier one."""
        own = step.id[len(self._scope) :].partition(">")[0]
        return max(int(number) for number in (own.partition(".")[0], *CALL.findall(own)) if number)

    def _program(self, plans: Sequence[PlanRecord]) -> list[Line]:
        lines: list[Line] = []
        for accepted in (plan.accepted for plan in plans):
            own = self.lines(accepted.number)
            lines = spliced(lines, Place(**accepted.patches), own) if accepted.patches else own
        return lines

    def _failed_statement(self, failure: e.PlanEnded) -> list[Line]:
        place = failure.place and Place(**failure.place)
        lines = self.lines(place.plan) if place else []
        return [lines[index].alone()] if place and (index := index_of(lines, place)) is not None else []

    def _fresh_reads(self, steps: list[StepRecord], end: e.PlanEnded) -> dict[Hashable, deque[StepRecord]]:
        """After a failed step or `assert`, a planner that reads again means to. After its own slip, it does not."""
        taken = {step.source for step in self._state.steps.values() if step.call.seq > end.seq}
        reads: defaultdict[Hashable, deque[StepRecord]] = defaultdict(deque)
        ahead, has_slipped = set(end.ahead), end.cause in ("expression", "answer")
        for step in steps if end.ending in ("failed", "rejected") else ():
            call = step.call
            is_read = step.finished and not step.types and (call.effect == "read" or call.tool == "think")
            is_fresh = step.id in ahead or (has_slipped and call.plan == end.number)
            if is_read and is_fresh and step.is_in(self._scope) and step.id not in taken:
                reads[self._first.earlier.signature(call.tool, step.planned)].append(step)
        return reads


class _Comparison:
    """Of a plan with the last one that ran, or of a patch with the statement that it replaces."""

    def __init__(
        self,
        rule: Repeats,
        scope: str,
        earlier: list[Line],
        later: list[Line],
        steps: list[StepRecord],
        failure: e.PlanEnded,
    ) -> None:
        self._rule, self._scope, self._earlier, self._later = rule, scope, earlier, later
        self._steps, self._failure, self._uses = steps, failure, _uses(earlier)
        self._calls = {use.site.label: use for line in earlier for use in line.calls}
        place = Place(**failure.place) if failure.place else None
        self._failed_at = index_of(earlier, place) if place else None
        self._rest = _uses(earlier[self._failed_at or 0 :])
        self._aligned = align(earlier, later, self._failed_at, starts_afresh=rule.is_patch)
        own, ahead = [step for step in steps if step.is_in(scope)], set(failure.ahead)
        if rule.is_patch and place:
            own = [step for step in own if self._labels(step) and _is_in_pass(step, scope, place)]
        self._changes = [step for step in own if step.has_effect]
        self._failures = [step for step in own if step.status in ("failed", "denied") and step.id not in ahead]
        failures = self._failures if failure.cause in ("step", "denial") else ()
        self._failed = max(failures, key=lambda step: (label_of(step.id) in self._rest, step.call.seq), default=None)

    def settle(self, was_asked: bool) -> None:
        """After a question about repeats, `again` is its author's answer. Before, it may be a copy."""
        rule, aligned, failed = self._rule, self._aligned, self._failed
        made = {label_of(step.id) for step in self._changes}
        copied = {new for new, old in aligned.stands_for.items() if old.site.again and old.site.label in made}
        if was_asked:
            aligned.firm -= {aligned.stands_for.pop(label).site.label for label in copied}
        elif self._failure.ending != "replan":
            rule.copied = copied
        if failed and REPEATED not in failed.types and (use := self._uses.get(label_of(failed.id))):
            others = (each for each in self._rest.values() if each is not use)
            rule.retried = None if use.in_loop or any(_may_make(each, failed) for each in others) else failed
        may_stand = self._keeps_changes() and not self._failure.cleaned_up
        if may_stand and (rule.is_patch or self._tries_again()) and not self._may_be_the_rest():
            in_try = (step for step in self._failures if (use := self._uses.get(label_of(step.id))) and use.in_try)
            caught = {step.id for step in in_try if step is not failed and step.status == "failed"}
            rule.rerun = Rerun(self._steps, self._earlier_id, caught)
        elif not rule.is_patch and self._failure.ending != "replan" and self._failure.cause != "assert":
            rule.edited = self._edited()

    def _labels(self, step: StepRecord) -> list[str]:
        """Of a step, and of the calls on the way to it, those that are in the earlier lines."""
        plan = label_of(step.id).partition(".")[0]
        calls = (each[0] if each[1] else f"{plan}.{each[0]}" for each in CALL.finditer(step.id, len(self._scope)))
        return [label for label in (label_of(step.id), *calls) if label in self._uses or label in self._calls]

    def _earlier_id(self, step_id: str) -> str | None:
        """What the later plan has not written itself, such as an earlier plan's function, stands for itself."""
        number = self._later[0].place.plan if self._later else 0

        def earlier(label: str) -> str:
            use = self._aligned.stands_for.get(label)
            return use.site.label if use else "?" if label.startswith(f"{number}.") else label

        def earlier_call(call: re.Match[str]) -> str:
            if self._rule.is_patch and call.end() <= len(label + (self._failure.place or {})["iteration"]):
                return call[0]  # It led to the patch.
            return earlier(call[0]) if call[1] else earlier(f"{number}.{call[0]}").rpartition(".")[2]

        label, own = label_of(step_id), step_id[len(self._scope) :].partition("~")[0]
        found = earlier(label) + CALL.sub(earlier_call, own).removeprefix(label)
        return None if "?" in found or found == own else self._scope + found

    def _keeps_changes(self) -> bool:
        finished = [step for step in self._changes if step.finished or step.source]
        first = min((line.place.plan for line in self._earlier), default=0)
        # A patch for one call of a function has no place in the text, though that call has.
        unplaced = {label_of(step.id) for step in finished} - self._uses.keys()
        if any(int(label.partition(".")[0]) > first for label in unplaced):
            return False
        return all(labels and self._aligned.firm.issuperset(labels) for labels in map(self._labels, finished))

    def _tries_again(self) -> bool:
        failure, failed = self._failure, self._failed
        line = None if self._failed_at is None else self._earlier[self._failed_at]
        if failure.ending == "edited" or (failed and (REPEATED in failed.types or failed.error == STEERED)):
            return True  # Nothing went wrong in the world.
        if failure.ending != "failed" or failure.cause == "goal":
            return False
        if failure.cause == "assert":  # While it stands, it catches a change that was meant again and not made.
            looks_anew = any(not use.site.access.changes for use in self._uses_since_last_change())
            return looks_anew and any(line and each.text == line.text for each in self._later)
        if failed and len(labels := self._labels(failed)) > (label_of(failed.id) in self._uses):  # In a function.
            kept = {use.site.label for use in self._aligned.stands_for.values()}
            if not kept.issuperset(label for label in labels if label in self._calls):
                return False
            if label_of(failed.id) not in self._uses:
                return True
        wanted = {failed.call.tool} if failed else {use.site.name for use in (line.uses if line else ())}
        retrying = {*self._rest, *([label_of(failed.id)] if failed else [])}
        tried = {
            use.site.name
            for label, use in self._rule.uses.items()
            if label not in self._aligned.stands_for or self._aligned.stands_for[label].site.label in retrying
        }
        is_mended = not failed and _change_names(self._earlier) == _change_names(self._later)
        return is_mended or (bool(wanted) and wanted <= tried)

    def _uses_since_last_change(self) -> Iterator[Use]:
        """Up to the failure, the last first."""
        made = {label_of(step.id) for step in self._changes}
        uses = (use for line in self._earlier[self._failed_at :: -1] for use in reversed(line.uses))
        return takewhile(lambda use: use.site.label not in made, uses)

    def _may_be_the_rest(self) -> bool:
        """Whether the calls that look like its finished changes could be ones that the failed plan had yet to make."""
        kept, failed = {use.site.label for use in self._aligned.stands_for.values()}, self._failed
        changes = [step for step in self._changes if label_of(step.id) in kept]
        if failed and any(self._are_alike(failed, step) for step in changes if step is not failed):
            kept = self._aligned.firm
        elif failed and (use := self._uses.get(label_of(failed.id))) and not use.in_loop:
            kept.add(use.site.label)
        dropped = (use for label, use in self._rest.items() if label not in kept)
        called = {
            self._calls[label].site.name
            for step in self._changes
            for label in self._labels(step)
            if label in self._calls
        }
        if any(use.site.name in called and label not in kept for label, use in self._calls.items()):
            return True
        return any(_may_make(use, step) for use in dropped for step in changes)

    def _are_alike(self, *steps: StepRecord) -> bool:
        first, second = (self._uses.get(label_of(step.id)) for step in steps)
        ignored = {name for name, _ in first.computed & second.computed} if first and second else set()
        calls = {self._rule.earlier.signature(step.call.tool, step.call.arguments, ignored) for step in steps}
        return len(calls) == 1 or (ALL in ignored and steps[0].call.tool == steps[1].call.tool)

    def _edited(self) -> dict[str, dict[Hashable, StepRecord]]:
        """For each call of the later plan, the writes that it may be an edit of, by the arguments that would show it.

        Any call may be an edited pass of a loop. Other calls pair off in order, unless the later plan has fewer.
        """
        by_label, edited = defaultdict(list), defaultdict[str, dict[Hashable, StepRecord]](dict)
        for step in self._steps:
            if step.call.effect == "write" and step.is_in(self._scope):
                by_label[label_of(step.id)].append(step)
        for name in {use.site.name for use in _changing(self._earlier)}:
            earlier, later = (
                [use for use in _changing(lines) if use.site.name == name] for lines in (self._earlier, self._later)
            )
            for index, old in enumerate(earlier):
                steps = by_label[old.site.label]
                given = [{key: frozen(value) for key, value in step.call.arguments.items()} for step in steps]
                telling = [key for key in old.per_pass if len({each.get(key) for each in given}) == len(given)]
                writes = {
                    (key, arguments[key]): self._rule.state.steps[step.source or step.id]
                    for step, arguments in zip(steps, given, strict=True)
                    for key in arguments.keys() & (telling or old.per_pass or arguments)
                    if step.has_effect
                }
                paired = later[index : index + 1] if len(later) >= len(earlier) else []
                edited[old.site.label].update(writes.items())  # The later plan may call the function that it is in.
                for new in later:
                    is_whole = old.per_pass or new in paired
                    shared = (each for each in writes.items() if is_whole or each[0][0] in new.per_pass)
                    edited[new.site.label].update(shared)
        return edited


def _uses(lines: Sequence[Line]) -> dict[str, Use]:
    return {use.site.label: use for line in lines for use in line.uses}


def _changing(lines: Sequence[Line]) -> list[Use]:
    return [use for line in lines for use in line.uses if use.site.access.changes]


def _change_names(lines: Sequence[Line]) -> list[str]:
    return [use.site.name for use in _changing(lines)]


def _is_in_pass(step: StepRecord, scope: str, place: Place) -> bool:
    path = step.id[len(scope) :].removeprefix(label_of(step.id)).partition("~")[0]
    return f"{path}/".startswith(f"{place.iteration}/")


def _may_make(use: Use, step: StepRecord) -> bool:
    """Whether a call at this place could be equal to that step's."""
    given = step.call.arguments
    agreements = (frozen(value) == frozen(given[name]) for name, value in use.constants.items() if name in given)
    return use.site.name == step.call.tool and all(agreements)
