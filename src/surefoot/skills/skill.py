"""A skill: one plan, and the parameters that it finds bound."""

import ast
import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.problems import Problem
from surefoot.plan.sites import ToolScope
from surefoot.skills.normalize import number_in, wording_of
from surefoot.skills.trees import Uses
from surefoot.tools.arguments import literal_problem
from surefoot.tools.catalog import Catalog
from surefoot.util.english import suggest
from surefoot.values.codec import NotAValue, plain, readable

READ_FOR_VALUES = 4000  # Characters of a goal.
TYPES = {"string": "text", "integer": "a whole number", "number": "a number", "any": "a value"}
_LEADING = re.compile(r"^[-./]*")  # It may turn a name into an option, or lead a path elsewhere.


@dataclass(frozen=True)
class Parameter:
    """A value that a skill takes."""

    name: str
    type: str  # "string", "integer", "number" or "any".
    example: Any  # Its value in the run that was saved.
    # If it becomes part of a command, a path or the like: all that it may hold beside letters and digits.
    only: str | None = None
    _said: str = field(default="", repr=False)  # As the goal has it.
    _tied: bool = field(default=False, repr=False)  # Something else in the plan may have been worked out from it.
    _fixed: bool = field(default=False, repr=False)  # It stays tied, however often the same plan is seen.
    _known: tuple[str, ...] = field(default=(), repr=False)  # Other values of the same field, from the run's results.

    def _fault(self, value: Any) -> str | None:
        kinds = {"string": (str,), "integer": (int,), "number": (int, float)}.get(self.type, (type(value),))
        if type(value) not in kinds or (self.type == "number" and type(value) is float and not math.isfinite(value)):
            return f"{self.name} must be {TYPES[self.type]}, such as {self.example!r:.80}, not {value!r:.80}."
        if self.only is None or value == self.example:
            return None
        text, own = str(value), _LEADING.findall(str(self.example))[0]
        if (leading := _LEADING.findall(text)[0]) not in ("", own):
            fault = f"may not start with {leading!r:.20}"
        elif ".." in text.removeprefix(leading):
            fault = "may not hold '..'"
        elif not re.fullmatch(rf"[\w{re.escape(self.only)}]+", text):
            fault = f"may not be {value!r:.80}"
        else:
            return None
        signs = f" and {self.only!r}" if self.only else ""
        return (
            f"{self.name} {fault}: it becomes part of a command, a path or the like, so it takes only letters and "
            f"digits{signs}, as in {self.example!r:.80}."
        )

    @property
    def _typed(self) -> str:
        """The example, as it is written on a command line."""
        return str(self.example) if self.type == "string" else json.dumps(readable(self.example))

    def _read(self, text: str) -> Any:
        """The value that was typed so, or the text itself if it is none."""
        if self.type == "string":
            return text
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text if (number := number_in(text.strip())) is None else number


@dataclass(frozen=True)
class Skill:
    """A saved plan, whose goal's values have become parameters."""

    name: str
    goal: str
    plan: str
    parameters: tuple[Parameter, ...] = ()
    tools: Mapping[str, str] = field(default_factory=dict)  # Those that it calls, each with the effect that it had.
    untrusted: tuple[str, ...] = ()  # The untrusted tools whose results its writer had seen.
    returns: dict[str, Any] | None = None  # The schema of its answer.
    run: str = ""  # That it was saved from.
    cautions: tuple[str, ...] = ()
    # The key of the one request for which it may make changes with no planner and no person's choice, if there is one.
    _request: str = field(default="", repr=False, compare=False)

    def _data(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def _of(cls, data: Mapping[str, Any]) -> "Skill":
        known: dict[str, Any] = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        known["parameters"] = tuple(Parameter(**each) for each in data["parameters"])
        return cls(**known)

    @property
    def _signature(self) -> str:
        return f"{self.name}({', '.join(f'{each.name}={each.example!r:.60}' for each in self.parameters)})"

    def _goal_with(self, values: Mapping[str, Any]) -> str:
        wording = wording_of(self.goal[:READ_FOR_VALUES])
        spans = {span: each for each in self.parameters if each._said for span in wording.find(each._said)}
        goal, limit = wording.goal, len(wording.words)
        for (start, end), each in sorted(spans.items(), key=lambda item: item[0], reverse=True):
            if end <= limit and values[each.name] != each.example:
                first, last, limit = wording.words[start], wording.words[end - 1], start
                goal = f"{goal[: first.start + first.quoted]}{values[each.name]}{goal[last.end - last.quoted :]}"
        return goal + self.goal[READ_FOR_VALUES:]

    def _uses(self, catalog: Catalog) -> Uses:
        return Uses(ast.parse(self.plan).body, catalog)

    def _checked(self, vocabulary: ToolScope, limits: Limits) -> Checked:
        """Against the tools as they are now."""
        checked = check(self.plan, vocabulary, limits, CheckContext(names=[each.name for each in self.parameters]))
        for site in {site.name: site for site in checked.sites.values()}.values():
            if site.tool and site.tool.effect != "read" and self.tools.get(site.name) == "read":
                message = f"{site.name} only read when the skill was saved, and now it makes changes."
                checked.problems.append(Problem("changed-tool", site.line, message))
        return checked

    def _require_fit(self, vocabulary: ToolScope, limits: Limits) -> None:
        if problems := self._checked(vocabulary, limits).problems:
            gone = [name for name in self.tools if not vocabulary.tools.named(name)]
            why = (
                f"it needs {' and '.join(gone)}, which this agent does not have"
                if gone
                else "it does not fit the tools"
            )
            raise SurefootError(f"The skill {self.name!r} cannot run, as {why}: {' '.join(map(str, problems[:5]))}")

    def _inputs(self, given: Mapping[str, Any], catalog: Catalog) -> dict[str, Any]:
        """The values to bind. Raises SurefootError with all that is wrong with them."""
        known = {each.name: each for each in self.parameters}
        faults = [f"It has no parameter {name!r:.80}.{suggest(name, known)}" for name in given if name not in known]
        if missing := [name for name in known if name not in given]:
            faults.append(f"It needs {' and '.join(missing)}.")
        uses, inputs = self._uses(catalog), {}
        for each in (each for each in self.parameters if each.name in given):
            try:
                inputs[each.name] = value = plain(given[each.name])
            except NotAValue as error:
                faults.append(f"{each.name} cannot be used: {error}.")
                continue
            direct = (use for use in uses.of_name(each.name) if use.is_direct)
            refusals = (literal_problem(use.tool, use.name, value) for use in direct if use.tool)
            if fault := each._fault(value) or next((found[1] for found in refusals if found), None):
                faults.append(fault)
        if faults:
            raise SurefootError(f"The skill {self._signature} cannot run with these values. {' '.join(faults)}")
        return inputs
