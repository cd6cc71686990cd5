"""What past runs keep doing, as skills that could be saved: whole plans, and runs of statements within them."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from surefoot.engine.state import RunState
from surefoot.engine.tool_snapshot import noted_scope
from surefoot.errors import StoreError, SurefootError
from surefoot.limits import Limits
from surefoot.plan.lowering import block_exits
from surefoot.plan.parse import bound_names
from surefoot.plan.sites import StepForms
from surefoot.skills import trees
from surefoot.skills.parameterize import skill_of
from surefoot.skills.skill import Parameter, Skill
from surefoot.tools.catalog import Catalog
from surefoot.tools.names import digest

_LONGEST_PLAN = 40  # Statements.
_LONGEST_PART = 8


@dataclass(frozen=True)
class Suggestion:
    """What several runs have in common. `save` takes it, or its id."""

    id: str  # `save` takes it in place of a run's.
    runs: tuple[str, ...]  # Those that did this, newest first.
    skill: Skill  # With no name yet.


@dataclass
class _Piece:
    """A run's whole plan, or some statements of it."""

    source: Skill
    body: list[ast.stmt]
    catalog: Catalog
    span: range  # Of the source's statements.
    is_whole: bool
    literals: list[ast.Constant] = field(default_factory=list)


def suggestions(
    states: Iterable[RunState], limits: Limits, steps: StepForms, existing: Sequence[Skill]
) -> list[Suggestion]:
    """Suggest skills, those that would have saved the most first. A part of a larger common one is left out."""
    groups: defaultdict[str, dict[str, _Piece]] = defaultdict(dict)
    for state in states:
        for piece in _pieces(state, limits, steps):
            groups[_shape(piece)].setdefault(state.id, piece)
    recurring = [(shape, pieces) for shape, pieces in groups.items() if len(pieces) > 1]
    found: list[tuple[Suggestion, dict[str, _Piece]]] = []
    for shape, pieces in sorted(recurring, key=lambda group: -len(next(iter(group[1].values())).span)):
        if not any(
            all(run in larger and set(each.span) <= set(larger[run].span) for run, each in pieces.items())
            for _, larger in found
        ):
            found.append((Suggestion(f"s-{digest(shape)[:8]}", tuple(pieces), _skill(list(pieces.values()))), pieces))
    plans = {skill.plan for skill in existing}
    new = (each for each, _ in found if each.skill.plan not in plans)
    return sorted(new, key=lambda each: -len(each.runs) * each.skill.plan.count("\n"))


def _pieces(state: RunState, limits: Limits, steps: StepForms) -> Iterator[_Piece]:
    if state.start.recalled.get("by") == "skill":
        return
    try:
        skill = skill_of(state, "", limits, steps)
    except StoreError:
        raise
    except SurefootError:
        return
    catalog, body = noted_scope(state, steps).tools, trees.statements_of(skill.plan)
    if not skill.tools or len(body) > _LONGEST_PLAN:
        return
    yield _Piece(skill, body, catalog, range(len(body)), True)
    for start in range(len(body)):
        for end in range(start + 1, min(start + _LONGEST_PART, len(body)) + 1):
            part = body[start:end]
            calls = [
                node for node in trees.nodes_of(part) if isinstance(node, ast.Call) and trees.tool_of(node, catalog)
            ]
            needs_earlier = not trees.names_read(part).isdisjoint(_bound(body[:start]) - _bound(part[:1]))
            is_called = trees.names_read(part) >= {each.name for each in part if isinstance(each, ast.FunctionDef)}
            if len(calls) > 1 and is_called and not block_exits(part) and not needs_earlier and not skill.cautions:
                yield _Piece(skill, part, catalog, range(start, end), False)


def _bound(body: Sequence[ast.stmt]) -> set[str]:
    return bound_names(ast.Module(list(body), []))


def _shape(piece: _Piece) -> str:
    """A key that is the same for pieces that differ only in their names and in the values that they pass."""
    uses = trees.Uses(piece.body, piece.catalog)
    piece.literals = [] if piece.is_whole else [each for each in uses.literals() if uses.first(each).is_direct]
    own = {each.name for each in piece.source.parameters}
    own |= {node.id for node in uses.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names: dict[str, int] = {}

    def shape(node: Any) -> Any:
        if isinstance(node, ast.Name) and node.id in own:
            return names.setdefault(node.id, len(names))
        if isinstance(node, ast.AST):
            is_open = node in piece.literals
            return (
                type(getattr(node, "value", None)).__name__
                if is_open
                else [type(node).__name__, *(shape(each) for _, each in ast.iter_fields(node))]
            )
        return list(map(shape, node)) if isinstance(node, list) else repr(node)

    return str(shape(piece.body))


def _skill(pieces: Sequence[_Piece]) -> Skill:
    """A skill from the newest of these pieces. A value in which they differ becomes a parameter too."""
    piece, source = pieces[0], pieces[0].source
    if piece.is_whole:
        return source
    body, literals = deepcopy((piece.body, piece.literals))
    uses, namer = trees.Uses(body, piece.catalog), trees.Namer([source.plan], piece.catalog)
    read, replacements = trees.names_read(body), dict[ast.AST, ast.expr]()
    parameters = [replace(each, _said="") for each in source.parameters if each.name in read]
    for index, node in enumerate(literals):
        if len({each.literals[index].value for each in pieces}) > 1:
            kind = "string" if isinstance(node.value, str) else "integer" if type(node.value) is int else "number"
            parameters.append(Parameter(namer(uses.first(node).name), kind, node.value))
            replacements[node] = trees.expression(parameters[-1].name)
    trees.substitute(body, replacements, namer)
    later = trees.names_read(trees.statements_of(source.plan)[piece.span.stop :])
    made = [name for each in body if isinstance(each, ast.Assign) for name in sorted(bound_names(each))]
    results = list(dict.fromkeys(name for name in made if name in later)) or made[-1:] or ["None"]
    result = results[0] if len(results) == 1 else "{" + ", ".join(f"{name!r}: {name}" for name in results) + "}"
    called = [trees.tool_of(node, piece.catalog) for node in trees.nodes_of(body) if isinstance(node, ast.Call)]
    tools = {tool.name: tool.effect for tool in called if tool}
    goal = f"Call {', then '.join(tools)}, and give {' and '.join(results)}."
    plan = trees.written([*body, *trees.statements_of(f"answer({result})")])
    return Skill("", goal, plan, tuple(parameters), tools, source.untrusted, None, source.run)
