"""A skill as a file: its plan, under a block of comments that holds the rest as TOML."""

import json
import keyword
import re
import tomllib
from typing import Any

from surefoot.errors import SurefootError
from surefoot.limits import Limits
from surefoot.plan.parse import parse, tidy
from surefoot.plan.problems import Unsound
from surefoot.skills.skill import TYPES, Parameter, Skill
from surefoot.util.english import suggest
from surefoot.values.codec import decode, encode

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


def text_of(skill: Skill) -> str:
    """The same for the same skill, wherever it was saved, so that a change shows as a small diff."""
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
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def skill_in(text: str, limits: Limits, default_name: str) -> Skill:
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
