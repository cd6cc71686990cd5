"""A skill: one plan with its parameters, and its file, which is the plan under a block of TOML in comments."""

import ast
import json
import keyword
import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan.check import CheckContext, Checked, check
from surefoot.plan.parse import parse, tidy
from surefoot.plan.problems import Problem, Unsound
from surefoot.plan.sites import ToolScope
from surefoot.skills.normalize import number_in, wording_of
from surefoot.skills.trees import Uses
from surefoot.text import encodable
from surefoot.tools.arguments import literal_problem
from surefoot.tools.catalog import Catalog
from surefoot.util.english import suggest
from surefoot.values.codec import decode, encode, plain, readable
from surefoot.values.types import NotAValue

READ_FOR_VALUES = 4000  # Characters of a goal.
TYPES = {"string": "text", "integer": "a whole number", "number": "a number", "any": "a value"}
_LEADING = re.compile(r"^[-./]*")  # It may turn a name into an option, or lead a path elsewhere.
_HEAD = re.compile(r"\A((?:[ \t]*(?:#.*)?\n)*?)# /// skill[ \t]*\n((?:#.*\n)*?)# ///[ \t]*(?:\n|\Z)")
_FIELDS = {
    "name": str,
    "goal": str,
    "untrusted": list,
    "cautions": list,
    "returns": str,
    "parameters": dict,
    "tools": dict,
}
_OF_PARAMETER = {"type": str, "example": object, "only": str, "said": str, "tied": bool}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029]")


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
        """Check the plan against the tools as they are now."""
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


def text_of(skill: Skill) -> str:
    """A skill's file. It is the same wherever the skill was saved, so that a change shows as a small diff."""
    returns = None if skill.returns is None else json.dumps(skill.returns)
    lines = _pairs(
        name=skill.name, goal=skill.goal, untrusted=skill.untrusted, cautions=skill.cautions, returns=returns
    )
    for each in skill.parameters:
        example = encode(each.example) if each.type == "any" else each.example
        said = None if each._said == str(each.example) else each._said
        lines += ["", f"[parameters.{_key(each.name)}]"]
        lines += _pairs(type=each.type, example=example, only=each.only, said=said, tied=each._tied or None)
    if skill.tools:
        lines += ["", "[tools]", *_pairs(**skill.tools)]
    return "".join(f"# {line}".rstrip() + "\n" for line in ("/// skill", *lines, "///")) + skill.plan


def _pairs(**values: Any) -> list[str]:
    return [f"{_key(name)} = {toml(value)}" for name, value in values.items() if value not in (None, (), [])]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml(name)


def toml(value: Any) -> str:
    """A value in TOML."""
    text = encodable(json.dumps(value, ensure_ascii=False))
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def skill_in(text: str, limits: Limits, default_name: str) -> Skill:
    """Parse a skill's file."""
    if len(text) > 2 * limits.plan_characters:
        raise SurefootError(f"it has {len(text):,} characters, which is far past the limit plan_characters.")
    if (head := _HEAD.match(text := tidy(text))) is None:
        raise SurefootError("it does not start with a block from `# /// skill` to `# ///`, as an exported skill does.")
    plan = text[head.end() :].strip("\n") + "\n"
    try:
        data = _checked(tomllib.loads("\n" * (head[1].count("\n") + 1) + re.sub(r"(?m)^# ?", "", head[2])), _FIELDS, "")
        parse("\n" * head[0].count("\n") + plan, limits)
        returns = json.loads(data["returns"]) if "returns" in data else None
        parameters = tuple(_parameter(name, each) for name, each in data.get("parameters", {}).items())
    except Unsound as unsound:
        raise SurefootError(f"its plan cannot be read: {unsound}") from None
    except SurefootError:
        raise
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise SurefootError(f"its first block cannot be read: {error}.") from None
    tools, untrusted, cautions = data.get("tools", {}), data.get("untrusted", []), data.get("cautions", [])
    if not all(isinstance(each, str) for each in (*tools.values(), *untrusted, *cautions)):
        raise SurefootError("tools, untrusted and cautions must hold text.")
    if not isinstance(returns, dict | None):
        raise SurefootError("returns must be a JSON Schema.")
    name, goal = data.get("name", default_name), data.get("goal", "")
    return Skill(name, goal, plan, parameters, tools, tuple(untrusted), returns, "", tuple(cautions))


def _checked(table: Any, kinds: dict[str, Any], prefix: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise SurefootError(f"{prefix[:-1]} must be a table.")
    for key, value in table.items():
        if key not in kinds:
            raise SurefootError(f"there is no key {prefix + key!r:.80}.{suggest(key, kinds, 'There are')}")
        if not isinstance(value, kinds[key]):
            raise SurefootError(f"{prefix + key} must be a {kinds[key].__name__}, not {value!r:.80}.")
    return table


def _parameter(name: str, table: Any) -> Parameter:
    data = _checked(table, _OF_PARAMETER, f"parameters.{name}.")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise SurefootError(f"the parameter {name!r:.80} needs a name that a plan can spell.")
    if data.get("type") not in TYPES or "example" not in data:
        raise SurefootError(f"the parameter {name} needs an example, and a type: {', '.join(TYPES)}.")
    example = decode(data["example"]) if data["type"] == "any" else data["example"]
    if fault := Parameter(name, data["type"], example)._fault(example):
        raise SurefootError(f"the example does not fit: {fault}")
    return Parameter(
        name, data["type"], example, data.get("only"), data.get("said", str(example)), data.get("tied", False)
    )
