"""What came of a run's plans, in words for the planner: each value once, and what is untrusted by its shape alone."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from surefoot import events as e
from surefoot.engine.state import STEERED, PlanRecord, RunState, StepRecord, label_of, lineage
from surefoot.evaluator.limits import Lazy
from surefoot.evaluator.natives import Opaque
from surefoot.models.prompting import paragraphs
from surefoot.models.transcript import CHANGE, WORDS, Gist
from surefoot.plan.parse import bound_names, operands, walk
from surefoot.plan.program import Place, Program
from surefoot.plan.sites import Site
from surefoot.plan.taint import CLEAN, Flows, Sources
from surefoot.tools.shapes import Shape
from surefoot.values.preview import call_text, clip, display, preview, shared_out
from surefoot.values.prose import parsed

LONGEST = 32_000  # Characters of one report.
_WHOLE = 12_000  # A value that was not asked for is shown whole up to this size.
_ABRIDGED = 3000  # A larger one is cut to this.
_MOST_NAMES = 60
_MOST_READS = 30
_MOST_CHANGES = 200
_HIDDEN = 'What is "untrusted" is shown by its shape alone. Use it by name; replan("why", value) shows it to you.'


@dataclass
class Report:
    """Of all that has happened in one scope of a run since the event `since`.

    `known` is what its reader has before it. `untrusted`, `gists` and the names `bound` fill up as the text is made.
    """

    state: RunState
    scope: str
    since: int
    program: Program | None
    names: Mapping[str, Any]
    inputs: Mapping[str, Sources]  # The sources of the names that the run has from elsewhere.
    seen: Sources  # The untrusted tools whose words its reader has seen already.
    known: str = ""
    untrusted: set[str] = field(default_factory=set)
    gists: list[Gist] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)

    def text(self, size: int) -> str:
        """In about `size` characters. Each part has its share, so none can push out the rest."""
        self.gists, self._said, self._hides = [], self.known, False
        ended = [plan for plan in self.state.plans[self.scope] if plan.end and plan.end.seq > self.since]
        steps = [step for step in self._steps if max(step.end_seq, step.call.seq) > self.since]
        parts = [self._say(self._plan(plan, size // 5 // len(ended[-6:]))) for plan in ended[-6:-1]]
        if ended:
            parts += [self._say(self._plan(ended[-1], size // 5)), self._say(self._ending(ended[-1], size * 3 // 4))]
        people, changes = self._people(size // 8), self._changes(steps, size // 4)
        left = max(size - sum(map(len, (*parts, people, changes))), size // 8)
        names = self._names(ended[-1], left * 3 // 4) if ended and not ended[-1].void else ""
        reads = self._reads(steps, left - len(names))
        notice = _HIDDEN if self._hides and _HIDDEN not in self.known else ""
        return paragraphs(*parts, people, names, reads, changes, notice)

    def _say(self, text: str) -> str:
        self._said = f"{self._said}\n{text}"
        return text

    @cached_property
    def _steps(self) -> list[StepRecord]:
        hidden = self.state.hidden
        return [step for step in self.state.steps.values() if step.id.startswith(self.scope) and step.id not in hidden]

    # What may hold a stranger's words

    @cached_property
    def used(self) -> Sources:
        """The untrusted tools that anything here may come from."""
        tools = {step.call.tool for step in self.state.steps_in(self.scope) if step.attempts or step.source}
        used = (name for name in tools if self.state.tools.get(name, {}).get("untrusted"))
        return frozenset(used).union(*self.inputs.values())

    @cached_property
    def _flows(self) -> Flows | None:
        if not (self.used and self.program):
            return None
        # What a step's model may use is known from the text alone, and a noted tool is only a name and a flag.
        return Flows(self.program, {}, self._sources_of, self.inputs)

    def _sources_of(self, site: Site) -> Sources:
        if site.tool and not self.state.tools.get(site.name, {}).get("nested"):
            return self.used & {site.name}
        inner = (step for step in self._steps if ">" in step.id[len(self.scope) :] and self._label(step) == site.label)
        return self.used & {site.name, *(step.call.tool for step in inner)}

    def _label(self, step: StepRecord) -> str:
        return label_of(lineage(step.id)[self.scope.count(">")])

    @cached_property
    def _sites(self) -> dict[str, Site]:
        return {site.label: site for site in self.program.sites.values()} if self.program else {}

    def sources_of_name(self, name: str) -> Sources:
        return self._flows.of_name(name) if self._flows else self.inputs.get(name, CLEAN)

    def sources_of_ending(self, end: e.PlanEnded) -> Sources:
        place, program = end.place or end.reached, self.program
        if not (self._flows and program and place) or place["plan"] < program.number or end.ending == "rejected":
            return self.used
        return self._flows.of_statement(program.statement(Place(**place)))

    def _sources_of_step(self, step: StepRecord, argument: str | None = None) -> Sources:
        if not (self._flows and (site := self._sites.get(self._label(step)))):
            return self.used
        is_own = argument is not None and step.is_in(self.scope)
        return self._flows.of_argument(site, argument or "") if is_own else self._flows.of_result(site)

    def shown(self, value: Any, sources: Sources, size: int) -> str:
        if not sources:
            return self._say(display(value, size, self._said[-2 * LONGEST :]))
        self._hides = True
        return f"<untrusted {clip(_outline(value, self._own_words), size)}>"

    @cached_property
    def _own_words(self) -> set[str]:
        """Words that no stranger has chosen: those of the plans, and of what the tools declare."""
        texts = [plan.accepted.text for plan in self.state.plans[self.scope]]
        texts += (str(Shape.of(site.tool.returns)) for site in self._sites.values() if site.tool)
        return set(re.findall(r"\w+", " ".join(texts)))

    def _call(self, step: StepRecord, size: int) -> str:
        arguments = {
            name: _Words(self.shown(value, sources, size)) if (sources := self._sources_of_step(step, name)) else value
            for name, value in step.call.arguments.items()
        }
        return call_text(step.call.tool, arguments, size)

    # Plans and their endings

    def _plan(self, plan: PlanRecord, size: int) -> str:
        """A plan's text, unless its reader has just written it. One that is not the last comes with how it ended."""
        accepted, end = plan.accepted, plan.end
        assert end
        text = accepted.text.strip()
        what = f"These lines replaced line {accepted.patches['line']}" if accepted.patches else "The plan"
        is_known = text in self.known and not plan.author.is_person  # An edit may only have dropped lines.
        code = "" if is_known or accepted.remainder else f"{what}:\n```python\n{clip(text, size)}\n```"
        later = self.state.plans[self.scope][accepted.number :]
        return paragraphs(code, self._ending(plan, size // 2) if any(each.end for each in later) else "")

    def _ending(self, plan: PlanRecord, size: int) -> str:
        end = plan.end
        assert end
        reason, sources = clip(end.reason, size // 2), self.sources_of_ending(end)
        if end.ending == "answer":
            hidden = CLEAN if sources <= self.seen else sources
            how = "It would have answered" if self.state.start.dry_run else "It answered"
            is_written = isinstance(end.answer, str) and len(end.answer) > 80 and repr(end.answer)[1:-1] in self._said
            return f"{how} as written." if is_written else f"{how}: {self.shown(end.answer, hidden, min(size, _WHOLE))}"
        if end.ending not in ("denied", "edited") and STEERED not in reason and end.cause != "denial":
            self.untrusted |= sources
        if end.ending == "replan":
            return "\n".join([self._why_replan(plan, reason), *self._asked(end, size)])
        if end.ending == "rejected":
            return f"It ran, and answered {preview(end.answer, size // 2)}\nThe critic rejected that answer: {reason}"
        if end.ending == "give_up":
            return f"It gave up: {reason}"
        if plan.void or end.ending == "rehearsed":
            return f"It was not run. {reason}"
        return f"It {'stopped' if STEERED in reason else 'failed'}{' at ' if end.place else '. '}{reason}"

    def _why_replan(self, plan: PlanRecord, reason: str) -> str:
        if rest := plan.accepted.remainder:
            return f"Its first step is done. These lines have not run:\n```python\n{clip(rest, 2000)}\n```"
        return f"It ran, and asks you to go on: {reason}"

    def _asked(self, end: e.PlanEnded, size: int) -> Iterator[str]:
        labels = self._asked_names(end)
        for index, (text, share) in enumerate(shared_out(end.shown, size)):
            is_known = len(text) > 200 and text in self._said
            label = f"{labels[index]} = " if len(labels) == len(end.shown) and labels[index] else ""
            yield self._say(label + (f"{text[:60]}... (as above)" if is_known else clip(text, share)))

    def _asked_names(self, end: e.PlanEnded) -> list[str]:
        """For each value that was given to `replan`, its name if it has one."""
        if end.ending != "replan" or not (self.program and end.reached) or end.reached["plan"] < self.program.number:
            return []
        match self.program.statement(Place(**end.reached)):
            case ast.Expr(ast.Call(ast.Name("replan")) as call) if not end.cause:
                return [getattr(each, "id", "") for each in operands(call)[1:]]
        return []

    # Values

    def _names(self, plan: PlanRecord, size: int) -> str:
        """Those that the last plan may have bound or changed."""
        program, end = self.program, plan.end
        if not (program and end) or (end.ending == "answer" and self.state.start.dry_run):
            return ""
        nodes = walk(*program.body)
        own = bound_names(*program.body)
        if any(program.footprints.of(statement).mutations for statement in program.body):
            own |= {node.id for node in nodes if isinstance(node, ast.Name)}
        self.bound = set(own)
        if end.ending != "failed":  # Only a failure makes it matter which pass was the last.
            own -= bound_names(*(node.target for node in nodes if isinstance(node, ast.For)))
        own -= set(self._asked_names(end))
        names = [name for name, value in self.names.items() if name in own and is_data(value)]
        shown, others = names[-_MOST_NAMES:], names[:-_MOST_NAMES]
        lines = [
            f"{name} = {self.shown(value, self.sources_of_name(name), share)}"
            for name, (value, share) in zip(shown, _bounded((self.names[name] for name in shown), size), strict=True)
        ]
        lines += [f"Also bound: {clip(', '.join(others), size // 10)}"] if others else []
        return "\n".join(["Names that are bound:", *lines]) if lines else ""

    def _reads(self, steps: Sequence[StepRecord], size: int) -> str:
        """The results that no name has shown. A fan-out's are too many to be worth a line each."""
        done = [step for step in steps if step.status in ("done", "reused") and step.is_in(self.scope)]
        done = [step for step in done if not step.changes and step.call.tool != "ask" and step.result is not None]
        counts = Counter(label_of(step.id) for step in done)
        few = [step for step in done if counts[label_of(step.id)] <= _MOST_READS][-_MOST_READS:]
        new = [step for step in few if not self._is_named(step.result) and not self._is_said(step.result)]
        lines = [
            f"- {self._call(step, 200)} gave {self.shown(value, self._sources_of_step(step), share)}"
            for step, (value, share) in zip(
                new, _bounded((step.result for step in new), size - 100 * len(new)), strict=True
            )
        ]
        return "\n".join(["Its calls gave:", *lines]) if lines and size > 100 else ""

    def _is_named(self, result: Any) -> bool:
        forms = [result, parsed(result)]
        while isinstance(forms[-1], Mapping) and len(forms[-1]) == 1:  # A plan often keeps just the only field.
            forms += forms[-1].values()
        return any(type(each) is type(form) and each == form for each in self.names.values() for form in forms)

    def _is_said(self, result: Any) -> bool:
        return any(len(text := display(form, _WHOLE)) >= 20 and text in self._said for form in (result, parsed(result)))

    def _changes(self, steps: Sequence[StepRecord], size: int) -> str:
        changes = [step for step in steps if step.changes]
        undone = [step for step in self._steps if step.undo == "done"]
        kinds = {
            "Changes that have been made:": [step for step in changes if step.finished and step.undo != "done"],
            "The last plan began as the one before it, so these were not made again:": [
                step for step in changes if step.source
            ],
            "These failed, but may have taken effect. Look before you make one anew, in any form:": [
                step for step in changes if step.id in self.state.uncertain or step.unsettled
            ],
            "These were refused or denied, and were not made:": [
                step for step in changes if step.status in ("failed", "denied") and not step.has_effect
            ],
            f"These were not made{', as it was a dry run' * self.state.start.dry_run}:": [
                step for step in changes if step.status == "skipped"
            ],
            "These were made, and have since been undone:": undone,
        }
        count = sum(map(len, kinds.values()))
        return paragraphs(
            *(self._listed(heading, found, size * len(found) // count) for heading, found in kinds.items() if found)
        )

    def _listed(self, heading: str, steps: Sequence[StepRecord], size: int) -> str:
        shown = steps[-min(_MOST_CHANGES, max(size // 100, 2)) :]
        lines, share = [], min(max(size // len(shown) // 2, 40), _WHOLE)
        if earlier := steps[: -len(shown)]:
            counts = Counter(step.call.tool for step in earlier).most_common(10)
            lines.append("First: " + ", ".join(f"{tool} ({count})" for tool, count in counts))
        for step in shown:
            line = self._call(step, min(share, 1500))
            if step.finished and step.result is not None and step.undo != "done":
                room = min(share, 200) if self._is_named(step.result) else share
                line += f" gave {self.shown(step.result, self._sources_of_step(step), room)}"
            elif step.status in ("failed", "denied") and step.error and step.error not in self._said:
                line += (
                    f": {self.shown(_Words(step.error), self._sources_of_step(step) if step.attempts else CLEAN, 300)}"
                )
            lines.append(line)
        if any(step.finished or (step.has_effect and not step.source) for step in steps):
            how = "Undone" if steps[0].undo == "done" else "Done" if steps[0].finished else "May have been done"
            self.gists += [Gist(CHANGE, f"{how}: {clip(line, 600)}") for line in lines]
        return "\n".join([heading, *(f"- {line}" for line in lines)])

    def _people(self, size: int) -> str:
        lines = []
        for request in self.state.requests.values():
            asked, decided = request.asked, request.decided
            if not (decided and decided.seq > self.since and (asked.step or self.scope).startswith(self.scope)):
                continue
            step = self.state.steps.get(asked.step or "")
            if asked.about == "question" and decided.decision == "reply" and step and step.status != "denied":
                question = self.shown(asked.message, self._sources_of_step(step, "question"), 300)
                lines.append(f"Asked {question}, a person said: {display(decided.value, 2000)}")
        self.gists += [Gist(WORDS, line) for line in lines]
        return clip("\n".join(lines), size)


class _Words(str):
    """Text that is shown as it is, with no quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def is_data(value: Any) -> bool:
    return not isinstance(value, Opaque | Lazy | BaseException)


def _bounded(values: Iterable[Any], size: int) -> list[tuple[Any, int]]:
    """Each value with its share. Much of a value that cannot be shown whole is of little more use than some."""
    return [(value, share if share <= _WHOLE else _ABRIDGED) for value, share in shared_out(values, max(size, 100))]


def _outline(value: Any, words: set[str], depth: int = 0) -> str:
    """A value's types and sizes, and those of its keys that are among `words`."""
    if isinstance(value, str):
        return f"text of {len(value):,} characters"
    if isinstance(value, dict) and depth < 4:
        fields = [f"{key!r}: {_outline(item, words, depth + 1)}" for key, item in value.items() if key in words]
        more = [f"{len(value) - len(fields):,} {'other ' * bool(fields)}keys"] * (len(fields) < len(value))
        return f"{{{', '.join([*fields, *more])}}}"
    if isinstance(value, list | tuple) and value and depth < 4:
        return f"list of {len(value):,}, the first {_outline(value[0], words, depth + 1)}"
    return type(value).__name__


def steps_text(heading: str, steps: Sequence[StepRecord], size: int) -> str:
    """A list of the latest calls and their results, in about `size` characters, for a reader that may see all."""
    shown = steps[-min(_MOST_READS, max(size // 100, 2)) :]
    counts = Counter(step.call.tool for step in steps[: -len(shown)]).most_common(10)
    lines = ["- First: " + ", ".join(f"{tool} ({count})" for tool, count in counts)] if counts else []
    share = min(max(size // max(len(shown), 1) // 2, 40), 1500)
    lines += (
        f"- {call_text(each.call.tool, each.call.arguments, share)} gave {preview(each.result, share)}"
        for each in shown
    )
    return "\n".join([heading, *lines]) if steps else ""
