"""The views of plans: their text with each line beside the state of its steps, and what each new plan changed."""

import ast
import re
from collections import defaultdict
from difflib import SequenceMatcher
from textwrap import dedent

from surefoot import events as e
from surefoot.engine.state import PlanRecord, StepRecord
from surefoot.narration import heading, plan_name
from surefoot.plan.parse import walk
from surefoot.plan.program import outermost
from surefoot.values.preview import clip
from surefoot.views.network import Part, leading_state, network, tally
from surefoot.views.outline import parsed
from surefoot.views.reading import Reading
from surefoot.views.steps import progress_of, trail
from surefoot.views.values import Data, paged

_LINES = 200
_LONGEST_LINE = 2000


def author_of(plan: e.PlanAccepted) -> str:
    return heading(plan).partition(", ")[2]


def lines_in(text: str) -> list[str]:
    return text.rstrip("\n").split("\n")


def text(reading: Reading, scope: str, offset: int) -> Data:
    parts = network(reading, scope)
    if not reading.is_planned(scope):
        calls, page = paged(parts, offset, _LINES)
        lines = [
            {"number": part.node.index + 1, "text": part.node.text} | tally(reading, part.steps, "") for part in calls
        ]
        block: Data = {"name": "Calls", "author": "chosen turn by turn by the executor", "lines": lines}
        return {"trail": trail(reading, scope), "plans": [block], "page": page, "early": {}, "next": 1}
    marks = _Marks(reading, scope, parts)
    plans = reading.plans(scope)
    rows = [(plan, *line) for plan in plans for line in enumerate(lines_in(plan.accepted.text), 1)]
    rows_now, page = paged(rows, offset, _LINES)
    blocks: dict[int, Data] = {}
    for plan, number, line in rows_now:
        block = blocks.get(plan.accepted.number) or blocks.setdefault(plan.accepted.number, _block(plan, plans))
        mark = {} if plan.void else marks.of(plan.accepted.number, number)
        block["lines"].append({"number": number, "text": clip(line, _LONGEST_LINE)} | mark)
    drafted = len(plans) + 1
    early = {line: marks.of(drafted, line) for plan, line in marks.steps if plan == drafted and line <= _LINES}
    return {
        "trail": trail(reading, scope),
        "plans": [*blocks.values(), *_refused(reading, scope)],
        "page": page,
        "early": early,  # The reads that have started from the plan being written.
        "next": drafted,
    }


def _block(plan: PlanRecord, plans: list[PlanRecord]) -> Data:
    end = plan.end
    following = next((later.accepted for later in plans[plan.accepted.number :] if not later.void), None)
    return {
        "name": f"Plan {plan.accepted.number}",
        "author": author_of(plan.accepted),
        "void": plan.void,
        "ending": end and end.ending,
        "reason": clip(end.reason, 2000) if end else "",
        "patch": following.number if following and following.patches else None,
        "lines": [],
    }


def _refused(reading: Reading, scope: str) -> list[Data]:
    """The last plan, if the run ended or waits because that did not pass the check."""
    plans = reading.plans(scope)
    since = plans[-1].accepted.seq if plans else 0
    later = [each for each in reading.state.rejected.values() if each.scope == scope and each.seq > since]
    if not later or reading.state.status == "running":
        return []
    lines = enumerate(lines_in(later[-1].text)[:_LINES], 1)
    return [
        {
            "name": "A plan that was sent back",
            "ending": "sent back",
            "reason": clip("\n".join(later[-1].problems), 4000),
            "lines": [{"number": number, "text": clip(line, _LONGEST_LINE)} for number, line in lines],
        }
    ]


class _Marks:
    """The state of each line of a scope's plans."""

    def __init__(self, reading: Reading, scope: str, parts: list[Part]) -> None:
        self._reading = reading
        self._scope = scope
        self.steps: defaultdict[tuple[int, int], list[StepRecord]] = defaultdict(list)
        self._states: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
        for part in parts:
            if part.node.kind != "branch":
                self._states[part.node.plan, part.node.line].append(part.state)
            if part.steps:
                self.steps[part.node.plan, part.node.line] += part.steps

    def of(self, plan: int, line: int) -> Data:
        if not (states := self._states.get((plan, line))):
            return {}
        mark: Data = {"state": leading_state(states)}
        if steps := self.steps.get((plan, line)):
            mark = tally(self._reading, steps, f"{self._scope}{plan}.{line}") | mark
            mark["progress"] = progress_of(self._reading, steps[0]) if len(steps) == 1 else None
        return mark


# What each new plan changed


_CHANGES = 20
_COMPARED = 1000  # Lines of each plan, once those that both start with are left out.
_SHOWN = 300
_CONTEXT = 3
_WHY = {
    "failed": "failed",
    "replan": "asked to look before going on",
    "rejected": "gave an answer that the critic rejected",
    "denied": "was denied",
    "edited": "was edited",
    "unsound": "would not work in the world model",
    "repeats": "might have repeated a change",
}


def _revisions(reading: Reading) -> list[e.PlanAccepted | e.PlanRejected]:
    later = (plan.accepted for plans in reading.state.plans.values() for plan in plans[1:])
    found: list[e.PlanAccepted | e.PlanRejected] = [*later, *reading.state.rejected.values()]
    return sorted(found, key=lambda event: event.seq)


def count_changes(reading: Reading) -> int:
    return len(_revisions(reading))


def changes(reading: Reading, _at: str, offset: int) -> Data:
    listed, page = paged(_revisions(reading), offset, _CHANGES)
    entries = [_sent_back(each) if isinstance(each, e.PlanRejected) else _replan(reading, each) for each in listed]
    return {"changes": entries, "page": page}


def _sent_back(rejected: e.PlanRejected) -> Data:
    return {
        "name": "A plan was sent back" + (f", in step {rejected.scope[:-1]}" if rejected.scope else ""),
        "time": rejected.time.isoformat(),
        "cause": "sent back",
        "why": "It was refused before it ran",
        "reason": clip("\n".join(rejected.problems), 4000),
        "diff": _folded([("kept", line) for line in lines_in(rejected.text)], keep_all=True),
    }


def _replan(reading: Reading, plan: e.PlanAccepted) -> Data:
    plans = reading.plans(plan.scope)
    previous = plans[plan.number - 2]
    end = previous.end
    ending = end.ending if end else ""
    reused = [step for step in reading.steps.get(plan.scope, ()) if step.source and step.call.plan == plan.number]
    return {
        "name": plan_name(plan.scope, plan.number),
        "author": author_of(plan),
        "time": plan.time.isoformat(),
        "cause": ending,
        "why": f"Plan {previous.accepted.number} {_WHY.get(ending, f'ended ({ending})')}",
        "reason": clip(end.reason, 4000) if end else "",
        "shown": [clip(value, 600) for value in end.shown[:10]] if end else [],
        "reasoning": _reasoning(reading, plan, end.seq if end else 0),
        "reused": [step.id for step in reused[:20]],
        "diff": _folded(_diff(*_replaced(plans, plan), lines_in(plan.text))),
    }


def _replaced(plans: list[PlanRecord], plan: e.PlanAccepted) -> tuple[list[str], int]:
    """The lines that a plan takes the place of, and how many of those had run. After `replan(...)` there are none."""
    previous = plans[plan.number - 2]
    if previous.void or not previous.end:
        return lines_in(previous.accepted.text), 0
    if not (place := plan.patches or previous.end.place):
        return [] if previous.end.ending == "replan" else lines_in(previous.accepted.text), 0
    number, line = outermost("" if plan.patches else place.get("iteration", ""), place["plan"], place["line"])
    old = parsed(plans[number - 1].accepted.text)
    if not plan.patches:
        start = max((each.lineno for each in old.body if each.lineno <= line), default=1)
        return lines_in(old.text), start - 1
    at = place["line"], place["column"]
    for each in walk(*old.body):
        if isinstance(each, ast.stmt) and (each.lineno, each.col_offset) == at:
            return lines_in(dedent("\n".join(old.lines[each.lineno - 1 : each.end_lineno]))), 0
    return [], 0


def _diff(old: list[str], ran: int, new: list[str]) -> list[tuple[str, str]]:
    """A line that had run and is not written again has not been removed, as what it did stands. It is marked "ran"."""
    lines = _compare(old, new)
    added = {_start(line) for change, line in lines if change == "added"}
    from_old = [at for at, (change, _) in enumerate(lines) if change != "added"]
    for at in from_old[:ran]:
        if lines[at][0] == "removed" and _start(lines[at][1]) not in added:
            lines[at] = "ran", lines[at][1]
    return lines


def _start(line: str) -> str:
    """The name that a line binds or calls, by which it is known again when the rest of it has changed."""
    return re.split(r"[=(]", line, maxsplit=1)[0].strip()


def _reasoning(reading: Reading, plan: e.PlanAccepted, since: int) -> str:
    """What the planner wrote before the plan itself."""
    replies = [call.reply for call in reading.calls.get(plan.scope, ()) if call.asked.role == "planner"]
    texts = [reply.text for reply in replies if reply and since < reply.seq < plan.seq]
    at = texts[-1].rfind(plan.text.strip()) if texts else -1
    if at <= 0:
        return ""
    before = texts[-1][:at].rstrip()
    head, fence, language = before.rpartition("```")
    return clip((head if fence and "\n" not in language else before).strip(), 2000)


def _compare(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    lines = [("kept", line) for line in new[:same]]
    old, new = old[same:], new[same:]
    tail = next((at for at, (a, b) in enumerate(zip(old[::-1], new[::-1], strict=False)) if a != b), 0)
    old, new, rest = old[: len(old) - tail], new[: len(new) - tail], new[len(new) - tail :]
    for tag, old_start, old_end, start, end in SequenceMatcher(None, old[:_COMPARED], new[:_COMPARED]).get_opcodes():
        if tag != "equal":
            lines += [("removed", line) for line in old[old_start:old_end]]
        lines += [("kept" if tag == "equal" else "added", line) for line in new[start:end]]
    lines += [("removed", line) for line in old[_COMPARED:]] + [("added", line) for line in new[_COMPARED:]]
    return lines + [("kept", line) for line in rest]


def _folded(lines: list[tuple[str, str]], keep_all: bool = False) -> list[Data]:
    """A diff with only the lines near a change, and no more than a screen or two of those."""
    changed = [at for at, (change, _) in enumerate(lines) if change in ("added", "removed")]
    near = {other for at in changed for other in range(at - _CONTEXT, at + _CONTEXT + 1)}
    wanted = [at for at in range(len(lines)) if keep_all or at in near or len(lines) <= 4 * _CONTEXT][:_SHOWN]
    drawn: list[Data] = []
    for before, at in zip([-1, *wanted], [*wanted, len(lines)], strict=True):
        if at - before > 1:
            drawn.append({"change": "gap", "count": at - before - 1})
        if at < len(lines):
            drawn.append({"change": lines[at][0], "text": clip(lines[at][1], 1000)})
    return drawn
