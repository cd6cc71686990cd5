"""The data to learn from: traces that users give or that the journal holds, and the steps that they are read into."""

import json
import re
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from surefoot import events as e
from surefoot.engine.state import RunState, StepRecord
from surefoot.errors import SurefootError
from surefoot.runtime import runtime_of
from surefoot.text import read_text
from surefoot.util.english import counted
from surefoot.world.acting import Acting
from surefoot.world.acting.beliefs import action_of, beliefs_of
from surefoot.world.actions import Action
from surefoot.world.api import World
from surefoot.world.state import SENSED, UNKNOWN, Key, State, format_fact
from surefoot.world.vocabulary import ParsedFacts, Vocabulary, value_of, words_of

if TYPE_CHECKING:
    from surefoot.agent import Agent
    from surefoot.run import Run


Atom = tuple[str, ...]  # A predicate, then its arguments.
_NAME = re.compile(r"[^\W_][\w-]*")
_KEYWORDS = frozenset({"and", "or", "not", "imply", "when", "forall", "exists", "either", "increase", "decrease"})
_AFTER_A_LOOK = ("observed", "step_started", "plan_ended")
_BREAKS = ("run_resumed", "run_finished", "run_forked")


@dataclass(frozen=True)
class Trace:
    """A sequence of actions that worked, with all that was true before the first and after each.

    A state takes any of the forms of a world's `facts`. `objects` lists the objects of each PDDL type, and `parameters`
    may name the parameters of each action.
    """

    states: Sequence[Any]
    actions: Sequence[str | Sequence[Any]]
    _: KW_ONLY
    objects: Mapping[str, Iterable[str]] = field(default_factory=dict)
    parameters: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def simulated(cls, world: World, actions: Sequence[str]) -> "Trace":
        """The trace that an observer would see of these actions, in a world whose rules are known."""
        states = [world._present()]
        for action in map(world._domain.action, actions):
            if unmet := action.unmet(states[-1]):
                raise SurefootError(f"{action} cannot be taken, as it needs {unmet}.")
            states.append(action.apply(states[-1]))
        return cls(states, actions, objects=_types_of(world))


def traces_in(path: str) -> Iterator[Trace]:
    """Read traces from JSON Lines, each an object with the fields of a Trace."""
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        try:
            yield from [Trace(**json.loads(line))] if line.strip() else []
        except (ValueError, TypeError, RecursionError):
            form = '{"states": [["(clear a)"], ["(holding a)"]], "actions": ["(pick-up a)"]}'
            raise SurefootError(f"{path}, line {number} is not a trace. Write one a line: {form}") from None


def _types_of(world: World) -> dict[str, list[str]]:
    return {kind: list(map(str, each)) for kind, each in world._domain.vocabulary.members.items() if kind != "object"}


@dataclass(frozen=True)
class Step:
    """One observed action, with the facts before and after it. One that was unknown at either time is in neither."""

    place: str  # For messages.
    action: str
    arguments: tuple[str, ...]
    before: frozenset[Atom]
    after: frozenset[Atom]
    types: Mapping[str, frozenset[str]]  # Of each object. Several, if the trace does not tell which is its own.
    partial: tuple[State, ...]  # Those of its two states in which something is unknown.


class Evidence:
    """All the steps of some traces. A variable that holds a name, `here = depot`, becomes the fact (here depot)."""

    def __init__(self, traces: Iterable[Trace], ignore: Collection[str]) -> None:
        self.steps: list[Step] = []
        self.predicates: dict[str, int] = {}
        self.variables: set[str] = set()  # The predicates whose last argument has one value at most.
        self.types: set[str] = set()
        self.parameters: dict[str, Sequence[str]] = {}
        self._ignored = {name.lower() for name in ignore}
        self._arities: dict[str, int] = {}
        self._atoms: dict[Atom, Atom] = {}  # Most facts last, so each is kept once.
        for number, trace in enumerate(traces, 1):
            try:
                self.steps += self._steps(trace, f"trace {number}")
            except SurefootError as error:
                raise SurefootError(f"Trace {number}: {error}") from None

    def _steps(self, trace: Trace, place: str) -> Iterator[Step]:
        parts = (trace.states, trace.actions) if isinstance(trace, Trace) else [None]
        if not all(isinstance(each, list | tuple) for each in parts):
            raise SurefootError(f"it must be a Trace of a list of states and a list of actions, not {trace!r:.80}.")
        if len(trace.states) != len(trace.actions) + 1:
            counts = f"it has {counted(len(trace.actions), 'action')} and {counted(len(trace.states), 'state')}"
            raise SurefootError(f"{counts}. Give a state before the first action, and one after each.")
        for name, names in _lists(trace.parameters, "parameters").items():
            self.parameters[name] = names
        types, states = self._types(trace), list(map(_state, trace.states))
        facts = list(map(self._facts, states))
        for number, action in enumerate(trace.actions):
            name, *given = _words(action)
            if (known := self._arities.setdefault(name, len(given))) != len(given):
                raise SurefootError(
                    f"the action {name} takes {counted(known, 'argument')} elsewhere, and {len(given)} here."
                )
            partial = tuple(each for each in states[number : number + 2] if each.has_unknowns)
            before, after = (_known(each, partial) for each in facts[number : number + 2])
            yield Step(f"{place}, step {number + 1}", name, tuple(given), before, after, types, partial)

    def doubt(self, step: Step, objects: Collection[str]) -> str | None:
        """A fact about only these objects that was unknown around a step, if there is one."""
        for state in step.partial:
            spellings = {str(each).lower(): each for each in state.objects()}
            for key in state.unknowns_about([spellings.get(each, each) for each in objects]):
                if key[0].lower() not in self._ignored:
                    return format_fact(key)
        return None

    def _types(self, trace: Trace) -> dict[str, frozenset[str]]:
        """Each object's types. One that is listed under a type and under those above it is of the narrowest."""
        members = {_name(kind, "type"): set(each) for kind, each in _lists(trace.objects, "objects").items()}
        members.pop("object", None)
        self.types |= members.keys()
        narrowest: dict[str, frozenset[str]] = {}
        for name in set().union(*members.values()):
            sizes = {kind: len(each) for kind, each in members.items() if name in each}
            narrowest[name] = frozenset(kind for kind in sizes if sizes[kind] == min(sizes.values()))
        return narrowest

    def _facts(self, state: State) -> dict[Atom, Key]:
        """What is true in a state, each with its key there."""
        atoms = {}
        for whole, value in state.values.items():
            name, key = whole[0].lower(), whole[1:]
            if name in self._ignored or name.startswith(SENSED) or value is UNKNOWN:
                continue
            if isinstance(value, str):
                self.variables.add(name)
            elif value is not True:
                fix = f'If no action depends on it, leave it out with ignore=["{name}"].'
                held = f"holds a {'tuple' if type(value) is tuple else 'number'}"
                raise SurefootError(f"{name} {held}, and only names, True and False are learned. {fix}")
            atom = (name, *(str(each).lower() for each in (key if value is True else [*key, value])))
            if name not in self.predicates:
                self.predicates[_name(name, "fact")] = len(atom) - 1
            if (known := self.predicates[name]) != len(atom) - 1:
                raise SurefootError(
                    f"the fact {name} takes {counted(known, 'argument')} elsewhere, and {len(atom) - 1} here."
                )
            atoms[self._atoms.setdefault(atom, atom)] = whole
        return atoms


def _state(given: Any) -> State:
    if isinstance(given, str):
        raise SurefootError(f'a state is a list of facts, such as ["(on a b)", "(clear a)"], not {given!r:.80}.')
    return given if isinstance(given, State) else State(_AnyFacts(given).values)


def _known(facts: Mapping[Atom, Key], states: Sequence[State]) -> frozenset[Atom]:
    return frozenset(atom for atom, key in facts.items() if all(each.get(key) is not UNKNOWN for each in states))


class _AnyFacts(ParsedFacts):
    """Parsed facts that may have any names, PDDL's too."""

    def __init__(self, given: Any) -> None:
        super().__init__(given, Vocabulary())

    def _name(self, given: str) -> str:
        self._words.facts.setdefault(given.lower(), None)
        return given.lower()


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and text not in _KEYWORDS


def _name(text: str, what: str) -> str:
    if not is_name(text):
        raise SurefootError(f"PDDL cannot name a {what} {text!r:.80}. Use letters, digits, - and _, and no keyword.")
    return text


def _words(action: Any) -> list[str]:
    words = list(map(value_of, words_of(action))) if isinstance(action, str) else action
    if not isinstance(words, list | tuple) or not words or "=" in words:
        raise SurefootError(f'an action is written like "(stack a b)" or ("stack", "a", "b"), not {action!r:.80}.')
    name, *given = (str(word).lower() for word in words)
    return [_name(name.replace(".", "-"), "action"), *given]


def _lists(given: Any, what: str) -> dict[str, list[str]]:
    lists = given.values() if isinstance(given, Mapping) else [None]
    if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in lists):
        raise SurefootError(f"`{what}` is a dict of lists of names, not {given!r:.80}.")
    return {str(key).lower().replace(".", "-"): [str(name).lower() for name in each] for key, each in given.items()}


# Traces from the journal


def observed_traces(agent: "Agent", runs: "Iterable[str | Run] | None" = None) -> list[Trace]:
    """Read traces from these runs, or from all: one for each action that worked with no other change under way.

    The journal holds how each look differed from what was expected, so the agent needs the world that those runs had.
    """
    world, recorded = recorded_runs(agent, runs, "observed_traces")
    if world is None or world._observer is None:
        raise SurefootError("To learn from runs, the agent needs the world that they had, with its `observe`.")
    return [trace for run, events in recorded for trace in _traces(run, events, world)]


def recorded_runs(
    agent: "Agent", runs: "Iterable[str | Run] | None", caller: str
) -> tuple[World | None, Iterator[tuple[RunState, Sequence[e.Event]]]]:
    """An agent's world, and those of these runs, or of all, that really acted in it."""
    runtime = runtime_of(agent, caller)
    given = agent.runs()[::-1] if runs is None else [runs] if isinstance(runs, str) else runs
    loaded = ((RunState(events), events) for events in map(runtime.store.load, map(runtime.find, given)))
    acting = runtime.setup.part(Acting)
    return acting.world if acting else None, (
        each for each in loaded if each[0].world_log and not each[0].start.dry_run
    )


def _traces(run: RunState, events: Sequence[e.Event], world: World) -> Iterator[Trace]:
    times, states = beliefs_of(run, world)
    marks = [event for event in events if event.kind in _AFTER_A_LOOK + _BREAKS and _matters(event)]
    marked = [event.seq for event in marks]
    changes = sorted((step for step in run.steps.values() if step.changes and step.attempts), key=lambda s: s.start_seq)
    types, busy_until = _types_of(world), 0
    for step, later in zip(changes, [*changes[1:], None], strict=False):
        mark = next(iter(marks[(at := bisect(marked, step.end_seq)) : at + 1]), None)
        is_alone = busy_until < step.start_seq and (later is None or later.start_seq > step.end_seq)
        busy_until = max(busy_until, step.end_seq)
        # The look after a step leaves no event if it finds no surprise. What comes next shows that there was one.
        if mark is None or mark.kind in _BREAKS or (run.fork and step.start_seq < run.fork.seq):
            continue
        if step.status == "done" and is_alone and (action := action_of(step, world)):
            around = [states[bisect(times, seq) - 1] for seq in (step.start_seq, mark.seq)]
            given = _arguments(step, action)
            taken = (action.name, *given.values())
            yield Trace(around, [taken], objects=types, parameters={action.name: list(given)})


def _arguments(step: StepRecord, action: Action) -> dict[str, Any]:
    """All of a step's arguments.

    A Python world knows only those that its rules mention, which are yet to be learned.
    """
    if action.schema.lisp or action.tool is None:
        return {name.lstrip("?"): value for name, value in action.binding.items()}
    schemas = action.tool._parameters.schemas
    return {name: step.call.arguments.get(name, schema.get("default")) for name, schema in schemas.items()}


def _matters(event: e.Event) -> bool:
    """Whether an event shows that a look has ended. A read's start does not, as it may overlap one."""
    return not isinstance(event, e.StepStarted) or event.effect in ("idempotent", "write")
