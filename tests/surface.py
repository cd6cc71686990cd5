"""The public surface, read off the code. `python tests/surface.py` adds what is new to compatibility/surface.txt."""

import ast
import dataclasses
import functools
import importlib
import inspect
import re
import sys
import tempfile
import textwrap
import typing
from pathlib import Path
from unittest import mock

import surefoot

SNAPSHOT = Path(__file__).with_name("compatibility") / "surface.txt"
SOURCE = Path(surefoot.__file__).parent
MODULES = ("", ".events", ".testing", ".world", ".learning", ".evals", ".cluster", ".web", ".text")
# What public methods return. Their members are public, but they cannot be imported or made.
RETURNED = {
    "skills.api": ("Skills",),
    "skills.skill": ("Skill", "Parameter"),
    "skills.suggestions": ("Suggestion",),
    "memory.api": ("Memories", "Item"),
    "memory.documents": ("Hit",),
    "memory.graph": ("Found", "Rule", "Fact"),
    "world.timing.activities": ("Activity", "Moment"),
    "world.timing.schedule": ("Forecast", "Window"),
    "evals.cases": ("Change",),
}
# These can be imported, for annotations, but only Surefoot makes them.
NOT_CONSTRUCTED = {
    "Flow",
    "Goal",
    "LearnedDomain",
    "Request",
    "Result",
    "Run",
    "Slot",
    "Step",
    "ToolContext",
    "Verdict",
}
REQUIRED = " is required"


# The objects


def modules():
    return [importlib.import_module(f"surefoot{each}") for each in MODULES]


def names():
    return [(f"{module.__name__}.{name}", getattr(module, name)) for module in modules() for name in module.__all__]


def returned():
    homes = ((importlib.import_module(f"surefoot.{home}"), held) for home, held in RETURNED.items())
    return [(name, getattr(home, name)) for home, held in homes for name in held]


def is_constructed(cls):
    """Whether users may call it, so that its parameters are public."""
    from surefoot.events import Event

    is_ours = cls.__name__ in NOT_CONSTRUCTED or issubclass(cls, Event) or (cls.__name__, cls) in returned()
    return not is_ours and (not issubclass(cls, Exception) or cls in (surefoot.Refused, surefoot.Retry))


def members(cls):
    """Its methods and properties, then its attributes, for which the object is None. A model's protocol is private."""
    from surefoot.models.base import Model

    found, attributes = {}, []
    for each in (each for each in reversed(cls.__mro__) if each.__module__.startswith("surefoot")):
        for name, value in vars(each).items():
            if inspect.isroutine(value) or isinstance(value, property | functools.cached_property):
                found[name] = value
            else:
                attributes.append(name)
        attributes += inspect.get_annotations(each)
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(each)))):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                attributes.append(node.attr)
    fields = [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    found = {name: each for name, each in found.items() if name not in fields} | dict.fromkeys([*fields, *attributes])
    hidden = {*vars(Model), *inspect.get_annotations(Model)} if issubclass(cls, Model) else ()
    return [(name, each) for name, each in found.items() if not name.startswith("_") and name not in hidden]


def commands():
    """Each as it is typed after `surefoot`, with its Click command."""
    import typer.main

    from surefoot import cli
    from surefoot.cli.app import app

    def walk(words, command):
        yield " ".join(words), command
        for name, each in getattr(command, "commands", {}).items():
            yield from walk([*words, name], each)

    for module in cli._COMMANDS:
        importlib.import_module(f"surefoot.cli.{module}")
    return list(walk([], typer.main.get_command(app)))


def app():
    from surefoot.web import create_app

    return create_app(surefoot.Agent(store=":memory:"), token="a-token-that-is-never-used")


def routes():
    """Each method and path of the API, with its operation in the OpenAPI document."""
    paths = app().openapi()["paths"]
    return [(f"{method.upper()} {path}", each) for path, held in paths.items() for method, each in held.items()]


def settings(*path):
    """The keys of surefoot.toml, found by asking each table for one that it lacks."""
    from surefoot.cli import config

    given = functools.reduce(lambda inner, key: {key: inner}, reversed(path), {"NAME": {"NAME": 0}})
    with mock.patch.object(config, "suggest", return_value="") as suggest:
        try:
            config.settings_of(given)
        except surefoot.SurefootError as error:
            unknown = re.match(r"There is no setting '(.*?)\.?NAME'", str(error))
        else:
            unknown = None
    table = unknown[1].split(".") if unknown and unknown[1] else []
    keys = suggest.call_args.args[1] if unknown else ()
    return [each for key in keys for each in (".".join([*table, key]), *settings(*table, key))]


def variables():
    from surefoot.cli.config import VARIABLES

    spelled = (name for file in SOURCE.rglob("*.py") for name in re.findall(r'"(SUREFOOT_[A-Z_]+)"', _text(file)))
    return sorted({*VARIABLES, *spelled})


def codes():
    """A code is given to Problem or `_report`, or is the first half of a fault: a pair of a code and a message."""
    with_faults = [
        "plan/calls.py",
        "plan/shapes.py",
        "world/timing/parser.py",
        "world/acting/simulation.py",
        "executors/registry.py",
    ]
    with_faults += ["tools/arguments.py", "tools/catalog.py"]
    places = []
    for file in {*with_faults, "skills/skill.py", *(f"plan/{each.name}" for each in SOURCE.glob("plan/*.py"))}:
        for node in ast.walk(ast.parse(_text(SOURCE / file))):
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if called in ("Problem", "self._report"):
                places.append(node.args[called != "Problem"])
            elif file in with_faults and isinstance(node, ast.Tuple) and len(node.elts) == 2:
                places += [] if re.fullmatch(r"'\w*'|\.\.\.", ast.unparse(node.elts[1])) else node.elts[:1]
    choices = (each for place in places for each in (place, getattr(place, "body", 0), getattr(place, "orelse", 0)))
    return sorted({each.value for each in choices if isinstance(each, ast.Constant)} - {None, ..., ""})


def mcp_tools():
    from surefoot.mcp_server.server import _TOOLS

    return list(_TOOLS.values())


def built_in_tools():
    with tempfile.TemporaryDirectory() as folder:
        own = [*surefoot.folder_tools(folder), *surefoot.code_tools(folder)]
        searching = surefoot.web_tools(search="searxng", search_url="http://localhost")
        remembering = surefoot.Agent(store=":memory:", memory=True)._setup.catalog
        return [*own, *surefoot.shell_tools(folder, sandbox=False), *searching, *remembering]


def _text(file):
    return file.read_text(encoding="utf-8")


# The snapshot: headings, each with facts that can be added or taken away one at a time


def surface():
    found = {}
    for name, each in [*names(), *returned()]:
        if callable(each):
            found |= _class(name, each) if inspect.isclass(each) else _function(name, each)
        else:
            found[name] = []
    for words, command in commands():
        found[f"$ surefoot {words}".strip()] = [fact for each in _numbered(command.params) for fact in _flag(*each)]
    found |= _api() | _language()
    for kind, tools in (("MCP tool", mcp_tools()), ("built-in tool", built_in_tools())):
        found |= {
            f"{kind} {each.name}": [f"has the effect {each.effect}", *_properties(each.parameters)] for each in tools
        }
    from surefoot.cli.app import Status

    return found | {
        "exit statuses": [f"{each.value} {each.name.lower()}" for each in Status],
        "settings": settings(),
        "environment variables": variables(),
        "problem codes": codes(),
    }


def _class(name, cls):
    bases = [f"extends {base.__name__}" for base in cls.__mro__[1:-1] if (base in dict(names()).values())]
    kind = [f"has the kind {cls.kind}"] if isinstance(vars(cls).get("kind"), str) and ".events." in name else []
    held = members(cls)
    methods = {
        each: getattr(cls, each) for each, value in held if inspect.isfunction(getattr(value, "__func__", value))
    }
    found = {f"class {name}": [*bases, *kind, *(f".{each}" for each, _ in held if each not in methods)]}
    found |= _function(name, cls) if is_constructed(cls) else {}
    for each, method in methods.items():
        found |= _function(f"{name}.{each}", method)
    return found


def _function(name, function):
    parameters = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self" and each.name[0] != "_"
    ]
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    facts = [fact for place, each in enumerate(parameters, 1) for fact in _parameter(place, each)]
    return {f"{'async ' * is_async}{name}()": facts}


def _parameter(place, parameter):
    if parameter.kind is parameter.VAR_KEYWORD:
        options = typing.get_args(parameter.annotation)
        return list(options[0].__annotations__) if options and typing.is_typeddict(options[0]) else ["**"]
    if parameter.kind is parameter.VAR_POSITIONAL:
        return ["*"]
    label = {parameter.KEYWORD_ONLY: parameter.name, parameter.POSITIONAL_ONLY: f"{place}."}
    name = label.get(parameter.kind, f"{place}. {parameter.name}")
    return [name + (REQUIRED if parameter.default is parameter.empty else f" = {parameter.default!r}")]


def _numbered(parameters):
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    return [(arguments.index(each) + 1 if each in arguments else 0, each) for each in parameters]


def _flag(place, flag):
    spellings = [f"argument {place}"] if place else [*flag.opts, *flag.secondary_opts]
    value = "" if place or flag.is_flag else " VALUE"
    several = "..." if flag.nargs < 0 or getattr(flag, "multiple", False) else ""
    default = REQUIRED if flag.required else "" if flag.default in (None, False, "") else f" = {flag.default!r}"
    return [f"{each}{value}{several}{default * (each not in flag.secondary_opts)}" for each in spellings]


def _api():
    served = app()
    document, found = served.openapi(), {}
    for route, operation in routes():
        given = [
            f"{each['in']} {each['name']}" + REQUIRED * each["required"] for each in operation.get("parameters", ())
        ]
        takes = [f"takes {name}" for name in _schemas_in(operation.get("requestBody"))]
        answers = operation["responses"].items()
        gives = [" ".join(["gives", status, *_schemas_in(each)]) for status, each in answers if status < "3"]
        found[route] = [*given, *takes, *gives]
    taken = {name for _, operation in routes() for name in _schemas_in(operation.get("requestBody"))}
    for name, schema in document["components"]["schemas"].items():
        if "ValidationError" not in name:
            found[f"JSON {name}"] = _properties(schema if name in taken else schema | {"required": ()})
    others = (each for each in served.routes if getattr(each, "methods", None) and each.path not in document["paths"])
    return found | {f"{min(each.methods)} {each.path}": [] for each in others}


def _schemas_in(part):
    return re.findall(r"#/components/schemas/(\w+)", str(part))


def _properties(schema):
    found = []
    for name, each in schema.get("properties", {}).items():
        found += [name + REQUIRED * (name in schema.get("required", ()))]
        found += [f"{name} may be {value}" for value in each.get("enum", ())]
    return found


def _language():
    from surefoot.executors.registry import FORMS
    from surefoot.plan import library
    from surefoot.plan.sites import reserved_names

    return {
        "plan language: steps and endings": sorted(reserved_names(FORMS)),
        "plan language: built-ins": sorted({*library.BUILTINS, *library.EXCEPTIONS}),
        "plan language: attributes": sorted(library.ANY_ATTRIBUTE),
        **{f"plan language: module {name}": sorted(held) for name, held in library.MODULES.items()},
    }


def written(found):
    return "".join(f"{heading}\n" + "".join(f"    {fact}\n" for fact in facts) for heading, facts in found.items())


def snapshot():
    blocks = re.findall(r"(?m)^(\S.*)\n((?: .*\n)*)", _text(SNAPSHOT) if SNAPSHOT.exists() else "")
    return {heading: [fact.strip() for fact in facts.splitlines()] for heading, facts in blocks}


def breaks(old, new):
    """What a user of `old` would miss in `new`, or would newly have to give."""
    found = [f"{heading} is gone" for heading in old if heading not in new]
    for heading in (heading for heading in old if heading in new):
        before, after = old[heading], new[heading]
        optional = {fact.partition(" = ")[0] + REQUIRED for fact in after}
        found += [
            f"{heading}: `{fact}` no longer holds" for fact in before if fact not in after and fact not in optional
        ]
        found += [f"{heading}: `{fact}` is new" for fact in after if fact.endswith(REQUIRED) and fact not in before]
    return found


if __name__ == "__main__":
    if broken := breaks(snapshot(), present := surface()):
        sys.exit("\n".join(["The snapshot is left as it is, since this would break what has been released:", *broken]))
    SNAPSHOT.write_text(written(present), encoding="utf-8", newline="\n")
