"""Makes docs/reference from the public surface: `python3 dev.py docs`. A test fails when those pages are stale."""

import ast
import dataclasses
import inspect
import re
import textwrap
from itertools import groupby, takewhile
from pathlib import Path

import surface
from reference_notes import FAULTY_PLANS, SETTINGS, VARIABLES, problems_of

from surefoot import events

FOLDER = Path(__file__).parent.parent / "docs/reference"
WIDTH = 110


def page(title, introduction, *parts):
    made = "<!-- Made from the code by `python3 dev.py docs`. Edit the docstrings, not this page. -->"
    return "\n\n".join(part for part in (f"# {title}", made, introduction, *parts) if part) + "\n"


def table(head, rows):
    """Without the columns that are empty in every row."""
    rows = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    kept = [place for place in range(len(head)) if any(row[place] for row in rows)]
    lines = ["| " + " | ".join(row[place] for place in kept) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(kept) + "|", *lines[1:]]) if rows else ""


def code(text):
    return f"`{text}`" if text else ""


def listed(names):
    return ", ".join(map(code, names))


# Python


def source_of(thing):
    text = textwrap.dedent(inspect.getsource(thing))
    return ast.parse(text).body[0], text.splitlines()


def type_of(annotation):
    if annotation is None:
        return ""
    text = ast.unparse(annotation)
    return re.sub(r"\be\.", "", text if "Literal" in text else text.replace("'", ""))


def described(thing):
    """Its docstring, with any arguments as a table."""
    prose, _, arguments = inspect.cleandoc(thing.__doc__ or "").partition("\n\nArgs:\n")
    rows = re.findall(r"(?ms)^    (\w+): (.*?)(?=^    \w|\Z)", arguments)
    parts = [prose, table(["argument", "meaning"], [[code(name), text] for name, text in rows])]
    return "\n\n".join(filter(None, parts))


def signature(name, function):
    function = inspect.unwrap(function)
    tree, _ = source_of(function)
    types = {each.arg: type_of(each.annotation) for each in ast.walk(tree.args) if isinstance(each, ast.arg)}
    given = inspect.signature(function)
    parameters = [
        each.replace(annotation=Verbatim(types[each.name]) if types[each.name] else each.empty)
        for each in given.parameters.values()
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    inside = str(inspect.Signature(parameters))[1:-1]
    start = "async " * isinstance(tree, ast.AsyncFunctionDef) + name
    end = f" -> {type_of(tree.returns)}" * (function.__name__ != "__init__")
    if len(start + inside + end) > WIDTH:
        for each in parameters:
            inside = inside.replace(str(each), str(each).replace(" ", "\0"), 1)  # So that no line breaks within one.
        inside = textwrap.fill(inside, WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
        inside = "\n" + inside.replace("\0", " ") + "\n"
    return f"```py\n{start}({inside}){end}\n```"


class Verbatim(str):
    __repr__ = str.__str__


def attributes_of(cls):
    """By name: the type, the default, and the comment beside or above it."""
    found = {}
    for each in (each for each in reversed(cls.__mro__) if each.__module__.startswith("surefoot")):
        tree, lines = source_of(each)
        parameters = {node.arg: node.annotation for node in ast.walk(tree) if isinstance(node, ast.arg)}
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.AnnAssign | ast.Assign)):
            target = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
            if node in tree.body or target.startswith("self."):
                above = takewhile(lambda line: line.lstrip().startswith("#"), reversed(lines[: node.lineno - 1]))
                beside = lines[node.end_lineno - 1][node.end_col_offset :]
                note = " ".join(line.strip().removeprefix("# ") for line in [*reversed(list(above)), beside])
                kind = type_of(getattr(node, "annotation", None) or parameters.get(ast.unparse(node.value)))
                default = ast.unparse(node.value) if node in tree.body and node.value else ""
                default = "" if default.startswith("field(") or not surface.is_constructed(cls) else default
                default = f"{int(default):_}" if default.isdigit() else default
                found.setdefault(target.removeprefix("self."), (code(kind), code(default), note.strip()))
    return found


def class_section(name, cls):
    members, attributes = dict(surface.members(cls)), attributes_of(cls)
    parts, rows, methods = [], [], []
    if dataclasses.is_dataclass(cls) and surface.is_constructed(cls) and name != "Tool":
        given = inspect.signature(cls).parameters.values()
        first = [each.name for each in given if each.kind is not each.KEYWORD_ONLY]
        shown = first if len(first) < 5 else ["..."]
        parts += [f"```py\n{name}({', '.join(shown + ['*, ...'] * (len(first) < len(given)))})\n```"]
    elif surface.is_constructed(cls) and inspect.isfunction(vars(cls).get("__init__")) and name != "Tool":
        parts += [signature(name, cls.__init__)]
    for member, value in sorted(members.items(), key=lambda each: each[1] is not None):
        if value is None:
            rows += [[code(member), *attributes[member]]]
        elif getter := getattr(value, "fget", None) or getattr(value, "func", None):
            rows += [[code(member), code(type_of(source_of(getter)[0].returns)), "", described(getter)]]
        elif not (member.startswith("a") and member[1:] in members):
            method = getattr(cls, member)
            twin = f" Its async twin is `a{member}`." * (f"a{member}" in members)
            methods += [signature(f"{name}.{member}", method), (described(method) + twin).strip()]
    base = f"A kind of `{cls.__base__.__name__}`. " * (issubclass(cls, Exception) and cls.__base__ is not Exception)
    return [*parts, base + described(cls), table(["attribute", "type", "default", "meaning"], rows), *methods]


def library():
    named = [(*name.rpartition(".")[::2], each) for name, each in surface.names()]
    named += [("What methods return", name, each) for name, each in surface.returned()]
    contents, parts = [], []
    for module, held in groupby((each for each in named if each[0] != "surefoot.events"), lambda each: each[0]):
        held = sorted(held, key=lambda each: each[1])
        contents += [
            [f"[{module}](#{module.lower().replace('.', '').replace(' ', '-')})", listed(n for _, n, _ in held)]
        ]
        parts += [f"## {module}"]
        for _, name, each in held:
            if inspect.isclass(each):
                body = class_section(name, each)
            else:
                body = [signature(name, each), described(each)] if callable(each) else [described(type(each))]
            parts += [f"### {name}", *body]
    introduction = (
        "Every public name, under the module to import it from. Those in the last group are only returned, never "
        "imported.\n[Events](events.md) have their own page. For an introduction, read [the library](../library.md)."
    )
    return page("Library reference", introduction, table(["module", "names"], contents), *parts)


def event_kinds():
    common, parts = attributes_of(events.Event), []
    for cls in (each for _, each in surface.names() if inspect.isclass(each) and each.__module__ == events.__name__):
        if cls is not events.Event:
            own = [
                [code(name), kind, note] for name, (kind, _, note) in attributes_of(cls).items() if name not in common
            ]
            parts += [(inspect.getsourcelines(cls)[1], f"## {cls.kind}", f"`{cls.__name__}`: {described(cls)}", own)]
    introduction = (
        "Each event is a dataclass in `surefoot.events`. All have `run_id`, `seq` (its place in the run), `time` and "
        "`kind`, which is\nthe heading here. An event about a plan has a `scope`, which is empty for the run's own "
        'plans. For a nested plan it is\nthe id of the step that holds it, and ">". Later releases may add kinds and '
        "fields. See [how to follow a run](../library.md#events)."
    )
    sections = ((title, text, table(["field", "type", "meaning"], own)) for _, title, text, own in sorted(parts))
    return page("Events", introduction, *(part for section in sections for part in section))


# The command


def flag_row(flag):
    is_argument = flag.param_type_name == "argument"
    value = flag.metavar or flag.name.upper()
    first, *others = [value] if is_argument else [*flag.opts, *flag.secondary_opts]
    spelled = listed([first if is_argument or flag.is_flag else f"{first} {value}", *others])
    default = "" if flag.default in (None, False, "", ()) or flag.default is True else f" Default: `{flag.default}`."
    return spelled, (flag.help or "") + default + " Required." * (flag.required and not is_argument)


def commands():
    found = [(f"surefoot {words}".strip(), command) for words, command in surface.commands()]
    every = [flag_row(flag) for _, command in found for flag in command.params if flag.param_type_name == "option"]
    shared = [row for row in dict.fromkeys(every) if every.count(row) > 3]
    parts = []
    for name, command in found:
        rows = [flag_row(flag) for flag in command.params]
        others = listed(flag.opts[0] for flag, row in zip(command.params, rows, strict=True) if row in shared)
        parts += [f"## {name}", inspect.cleandoc(command.help).replace("\b\n", "")]
        parts += [table(["takes", "meaning"], [row for row in rows if row not in shared])]
        parts += [f"[Shared flags](#shared-flags): {others}." * bool(others)]
    introduction = "Every command and flag. For an introduction, read [the command](../command.md)."
    return page("Command reference", introduction, "## Shared flags", table(["flag", "meaning"], shared), *parts)


def settings():
    rows = []
    for key, held in groupby(surface.settings(), lambda key: key.split(".")[0]):
        inside = [each.removeprefix(f"{key}.").removeprefix("NAME.") for each in held if each != key]
        leaves = [each for each in inside if not any(other.startswith(f"{each}.") for other in inside)]
        rows += [[code(key), SETTINGS[key], listed(leaves)]]
    variables = [[code(name), VARIABLES[name]] for name in surface.variables()]
    return page(
        "Settings reference",
        "For an example, and which setting wins, read [settings](../settings.md).",
        "## surefoot.toml",
        table(["key", "holds", "keys of its table"], rows),
        "## Environment variables",
        "Those of [model providers](../models.md#providers) and [OpenTelemetry](../tracing.md) have their usual names.",
        table(["variable", "holds"], variables),
    )


# HTTP


def json_type(schema):
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if choices := schema.get("anyOf"):
        return " or ".join(map(json_type, choices))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return listed(values)
    return f"list of {json_type(schema['items'])}" if schema.get("items") else schema.get("type", "any")


def http():
    parts = []
    for route, operation in surface.routes():
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        status, answer = max(each for each in operation["responses"].items() if each[0] < "3")
        media, content = next(iter(answer["content"].items()))
        takes = f"Takes {json_type(body['schema']).removesuffix(' or null')}. " if body else ""
        gives = json_type(content["schema"]) if "$ref" in content.get("schema", {}) else code(media)
        rows = [
            [code(each["name"]), each["in"], json_type(each["schema"]).removesuffix(" or null"), about(each["schema"])]
            for each in operation.get("parameters", ())
            if each["in"] != "path"
        ]
        parts += [f"### {route}", f"{operation.get('description', '')} {takes}Gives {status} and {gives}.".strip()]
        parts += [table(["parameter", "in", "type", "meaning"], rows)]
    parts += ["## Bodies"]
    for name, schema in sorted(surface.app().openapi()["components"]["schemas"].items()):
        rows = [[code(field), json_type(each), about(each)] for field, each in schema["properties"].items()]
        parts += [f"### {name}", table(["field", "type", "meaning"], rows)] * ("ValidationError" not in name)
    introduction = "The routes of `surefoot serve`. [The HTTP API](../api.md) explains the token, errors and A2A."
    return page("HTTP reference", introduction, "## Routes", *parts)


def about(schema):
    default = f" Default: `{str(schema['default']).lower()}`." if schema.get("default") else ""
    return schema.get("description", "") + default


def problems():
    parts = []
    assert set(FAULTY_PLANS) == set(surface.codes()), "Each code needs an example, and each example a code."
    for name in sorted(FAULTY_PLANS):
        meaning, plan = FAULTY_PLANS[name]
        parts += [f"## {name}", meaning]
        if plan:
            [found] = (each for each in problems_of(plan) if each.code == name)
            parts += [f"```py\n{plan}\n```", f"```text\n{found}\n```"]
    introduction = (
        "The `code` of each problem that [the checker](../plans.md#the-checker) can find, with a plan that has it and "
        "what the\nchecker says. The examples have one tool, `stock(item: str, place: Literal['shop', 'depot'] = "
        "'shop') -> {'units': int}`."
    )
    return page("Problem codes", introduction, *parts)


PAGES = {
    "library.md": library,
    "commands.md": commands,
    "settings.md": settings,
    "http.md": http,
    "events.md": event_kinds,
    "problems.md": problems,
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in PAGES.items():
        (FOLDER / name).write_text(make(), encoding="utf-8", newline="\n")
