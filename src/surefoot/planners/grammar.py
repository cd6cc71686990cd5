"""A Lark grammar of the plans that a small model may write with the tools at hand.

It is narrower than the plan language. Results are named r1, r2, ... in order and a loop's variable is x, so the names
in scope follow from the position in the plan, and each position has rules of its own that offer only those.
"""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surefoot.planners.grammar_rules import INTEGER, NUMBER, Rules, either, exactly, listed, lit, maybe, repeat
from surefoot.planners.grammar_sql import Table, queries_tables, query_rule
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.util.json_schema import branches_of, choices_of, referent

MAX_STATEMENTS = 6  # Before the ending. A small model can repeat itself until something stops it.

TERMINALS = r"""
STRING: /"([^"\\\x00-\x1f]|\\["\\nt]){0,1000}"/
FORMAT_TEXT: /([^"\\{}\x00-\x1f]|\\["\\nt]){1,300}/
FORMAT_KEY: /'[^'"\\{}\x00-\x1f]{1,60}'/
"""
_OPERATORS = ("+", "-", "*", "/", "//", "%", "==", "!=", "<", "<=", ">", ">=", "in", "not in", "and", "or")
_OF_MANY = ("sum", "min", "max", "sorted", "list", "set", "any", "all")
_OF_ONE = ("len", "abs", "int", "float", "str", "round")


def plan_grammar(
    catalog: Catalog,
    names: Collection[str] = (),
    *,
    tables: Sequence[Table] = (),
    ending: str = "any",
    may_guess: bool = True,
) -> str:
    """The grammar of plans with these tools.

    `names` were bound by earlier plans. With `tables`, queries keep to their columns and values.

    With `ending="step"`, a plan is one statement and `replan(...)`, or an ending alone.
    Without `may_guess`, a plan cannot open with its answer.
    """
    return _PlanRules(catalog, names, tables, may_guess).grammar(one_step=ending == "step")


def result_names(taken: Collection[str]) -> list[str]:
    """The names that the next plan gives to its results."""
    last = max((int(name[1:]) for name in taken if re.fullmatch(r"r[0-9]{1,9}", name)), default=0)
    return [f"r{last + number}" for number in range(1, MAX_STATEMENTS + 1)]


def arguments(tool: Tool, value: Callable[[str, Any], str], insisted: Collection[str] = ()) -> str:
    """The rule for a call's arguments. They go by keyword and in order, as a name tells the model what comes next."""
    parameters = tool._parameters
    values = {name: value(name, schema) for name, schema in parameters.schemas.items()}
    written = {name: f"{lit(parameters.spellings[name] + '=')} {text}" for name, text in values.items() if text}
    required = [text for name, text in written.items() if name in (*parameters.required, *insisted)]
    optional = [text for text in written.values() if text not in required]
    later = [maybe(lit(", "), text) for text in optional]
    if required:
        return " ".join([f" {lit(', ')} ".join(required), *later])
    if not optional:
        return ""
    return maybe(either(*(" ".join([text, *later[index + 1 :]]) for index, text in enumerate(optional))))


@dataclass(frozen=True)
class _Scope:
    """A position in a plan, which decides the names that are bound."""

    made: int  # How many results have a name so far.
    in_loop: bool = False

    def __str__(self) -> str:
        return f"{self.made}{'x' if self.in_loop else ''}"


class _PlanRules:
    """Builds the rules of one plan grammar."""

    def __init__(self, catalog: Catalog, names: Collection[str], tables: Sequence[Table], may_guess: bool) -> None:
        self._may_guess = may_guess
        self._catalog = catalog
        self._earlier = sorted(name for name in names if name.isidentifier())
        self._results = result_names([*names, *catalog.spellings])
        self._tables = tables
        self._rules = Rules()

    def grammar(self, one_step: bool) -> str:
        first = _Scope(0)
        if one_step:
            step = f"{lit(self._results[0] + ' = ')} {self._expression(first)}"
            then = f"{indent(0)} {lit('replan(')} STRING {lit(f', {self._results[0]})')}"
            start = either(f"{step} {then}", self._ending(first, may_replan=False))
        else:
            start = self._rest(0, 0)
        return f"start: {start}\n{self._rules}{TERMINALS}"

    def _rest(self, made: int, written: int) -> str:
        """What may follow `written` statements, of which `made` named a result."""
        scope, newline = _Scope(made), lit("\n")

        def build() -> list[str]:
            choices = [self._ending(scope, may_replan=written > 0)]
            if written < MAX_STATEMENTS:
                assignment = f"{lit(self._results[made] + ' = ')} {self._expression(scope)}"
                choices.append(f"{assignment} {newline} {self._rest(made + 1, written + 1)}")
                if self._catalog and written:  # Free to open with a change, a small model does so even for a question.
                    choices.append(f"{self._action(scope)} {newline} {self._rest(made, written + 1)}")
            return choices

        return self._rules.define(f"rest_{made}_{written}", build)

    def _ending(self, scope: _Scope, *, may_replan: bool) -> str:
        endings = [f"{lit('give_up(')} STRING"]
        if self._may_guess or self._names(scope):
            endings.append(f"{lit('answer(')} {self._expression(scope)}")
        if may_replan:
            endings.append(f"{lit('replan(')} STRING {self._shown(scope)}")
        return f"{either(*endings)} {lit(')')}"

    def _action(self, scope: _Scope) -> str:
        """A statement that names nothing, so that no name depends on which way a branch went."""

        def build() -> list[str]:
            inside = replace(scope, in_loop=True)
            branch = either(self._calls(scope, 1), f"{indent(1)} {self._ending(scope, may_replan=True)}")
            body = either(self._calls(inside, 1), f"{indent(1)} {self._if(inside)} {self._calls(inside, 2)}")
            return [
                self._call(scope, changes_only=True),
                f"{self._if(scope)} {branch} {maybe(indent(0), lit('else:'), branch)}",
                f"{lit('for x in ')} {self._expression(scope)} {lit(':')} {body}",
            ]

        return self._rules.define(f"action_{scope}", build)

    def _if(self, scope: _Scope) -> str:
        return f"{lit('if ')} {self._expression(scope)} {lit(':')}"

    def _calls(self, scope: _Scope, depth: int) -> str:
        return repeat(f"{indent(depth)} {self._call(scope, changes_only=True)}", 1, 3)

    def _call(self, scope: _Scope, *, changes_only: bool = False) -> str:
        # A read whose result has no name is wasted, unless the tools give no other kind of call.
        tools = [tool for tool in self._catalog if not changes_only or tool.effect != "read"] or list(self._catalog)
        names = [self._tool(tool, scope) for tool in tools]
        return self._rules.define(f"{'change' if changes_only else 'call'}_{scope}", lambda: names)

    def _tool(self, tool: Tool, scope: _Scope) -> str:
        spelling = self._catalog.spelling(tool)

        def build() -> list[str]:
            if self._tables and queries_tables(tool):
                return [f"{lit(spelling + '(')} {query_rule(self._rules, self._tables)}"]
            written = arguments(tool, lambda name, schema: self._value(schema, tool.parameters, scope))
            return [f"{lit(spelling + '(')} {written} {lit(')')}"]

        return self._rules.define(f"tool_{spelling.encode().hex()}_{scope}", build)

    def _value(self, schema: Any, root: dict[str, Any], scope: _Scope) -> str:
        """A literal of the parameter's type, or something worked out."""
        literals = self._literals(schema, root, scope, depth=0)
        if not literals:
            return self._expression(scope)
        first = either(*literals, self._reference(scope))
        if {"STRING", INTEGER, NUMBER}.isdisjoint(literals):
            return self._rules.shared(first)
        return self._rules.shared(f"{first} {maybe(either(*map(lit, (' + ', ' - ', ' * '))), self._expression(scope))}")

    def _literals(self, schema: Any, root: dict[str, Any], scope: _Scope, depth: int) -> list[str]:
        """The literals that fit a schema. Empty where it does not narrow them."""
        if not isinstance(schema, dict) or depth > 4:
            return []
        if "$ref" in schema:
            return self._literals(referent(schema["$ref"], root), root, scope, depth + 1)
        if values := choices_of(schema):
            return [exactly(json.dumps(v, ensure_ascii=False) if isinstance(v, str) else repr(v)) for v in values]
        kind = schema.get("type")
        parts = [{"type": one} for one in kind] if isinstance(kind, list) else branches_of(schema)
        if parts:
            each = [self._literals(part, root, scope, depth + 1) for part in parts]
            return [literal for literals in each for literal in literals] if all(each) else []
        return {
            "string": ["STRING", self._format(scope)],
            "integer": [INTEGER],
            "number": [NUMBER],
            "boolean": [lit("True"), lit("False")],
            "null": [lit("None")],
            "array": [self._list(scope)],
            "object": [self._dict(scope)],
        }.get(str(kind), [])

    def _expression(self, scope: _Scope) -> str:
        def build() -> list[str]:
            chain = self._condition(scope)
            return [f"{chain} {maybe(lit(' if '), chain, lit(' else '), chain)}"]

        return self._rules.define(f"expression_{scope}", build)

    def _operand(self, scope: _Scope) -> str:
        def build() -> list[str]:
            constants = map(lit, ("True", "False", "None"))
            containers = self._list(scope), self._dict(scope)
            return [self._reference(scope), "STRING", self._format(scope), NUMBER, *constants, *containers]

        return self._rules.define(f"operand_{scope}", build)

    def _reference(self, scope: _Scope) -> str:
        """An operand that is not a literal."""

        def build() -> list[str]:
            expression = self._expression(scope)
            bases = [*self._names(scope), self._builtin(scope), f"{lit('(')} {expression} {lit(')')}"]
            if self._catalog:
                bases.append(self._call(scope))
            think = f"{lit('think(')} STRING {self._shown(scope)} {lit(')')}"
            return [f"{either(*bases)} {repeat(self._trailer(scope), 0, 3)}", think]

        return self._rules.define(f"reference_{scope}", build)

    def _trailer(self, scope: _Scope) -> str:
        index = either(INTEGER, "STRING", *self._names(scope), f"{maybe(INTEGER)} {lit(':')} {maybe(INTEGER)}")
        bare = either(*(lit(f".{method}()") for method in ("items", "keys", "values", "lower", "upper", "strip")))
        given = either(*(lit(f".{method}(") for method in ("get", "count", "split", "startswith", "endswith")))
        with_arguments = f"{given} {listed(self._expression(scope), 2)} {lit(')')}"
        return self._rules.shared(either(f"{lit('[')} {index} {lit(']')}", bare, with_arguments))

    def _builtin(self, scope: _Scope) -> str:
        expression, inside = self._expression(scope), self._expression(replace(scope, in_loop=True))
        many = either(expression, f"{inside} {self._clauses(scope)}")
        key = maybe(
            lit(", key="), either(f"{lit('lambda x: ')} {inside}", *(f"{n} {lit('.get')}" for n in self._names(scope)))
        )
        calls = [
            f"{_opening(_OF_ONE)} {expression}",
            f"{_opening(_OF_MANY)} {many}",
            f"{_opening(('min', 'max'))} {listed(expression, 4)} {key}",
            f"{_opening(('round', 'range'))} {listed(expression, 2)}",
            f"{lit('sorted(')} {expression} {key} {maybe(lit(', reverse=True'))}",
            f"{exactly(json.dumps(', '))} {lit('.join(')} {many}",
        ]
        return self._rules.shared(f"{either(*calls)} {lit(')')}")

    def _list(self, scope: _Scope) -> str:
        made = f"{self._expression(replace(scope, in_loop=True))} {self._clauses(scope)}"
        return self._rules.shared(f"{lit('[')} {maybe(either(made, listed(self._expression(scope), 12)))} {lit(']')}")

    def _dict(self, scope: _Scope) -> str:
        inside = self._expression(replace(scope, in_loop=True))
        made = f"{inside} {lit(': ')} {inside} {self._clauses(scope)}"
        entries = listed(f"STRING {lit(': ')} {self._expression(scope)}", 12)
        return self._rules.shared(f"{lit('{')} {maybe(either(made, entries))} {lit('}')}")

    def _clauses(self, scope: _Scope) -> str:
        condition = maybe(lit(" if "), self._condition(replace(scope, in_loop=True)))
        return f"{lit(' for x in ')} {self._reference_or_list(scope)} {condition}"

    def _reference_or_list(self, scope: _Scope) -> str:
        return either(self._reference(scope), f"{lit('[')} {listed(self._expression(scope), 12)} {lit(']')}")

    def _condition(self, scope: _Scope) -> str:
        """An expression with no `if ... else` at the top, which a comprehension's clauses cannot hold."""
        operand = self._operand(scope)
        operator = either(*(lit(f" {symbol} ") for symbol in _OPERATORS))
        return self._rules.shared(f"{maybe(lit('not '))} {operand} {repeat(f'{operator} {operand}', 0, 6)}")

    def _format(self, scope: _Scope) -> str:
        if not (names := self._names(scope)):
            return "STRING"
        index = f"{lit('[')} {either(INTEGER, 'FORMAT_KEY')} {lit(']')}"
        field = f"{lit('{')} {either(*names)} {repeat(index, 0, 2)} {lit('}')} FORMAT_TEXT?"
        opening, closing = exactly('f"'), exactly('"')
        return self._rules.shared(f"{opening} FORMAT_TEXT? {repeat(field, 1, 5)} {closing}")

    def _shown(self, scope: _Scope) -> str:
        """The values that follow an instruction or a reason."""
        return repeat(f"{lit(', ')} {self._expression(scope)}", 0, 4)

    def _names(self, scope: _Scope) -> list[str]:
        return [exactly(name) for name in (*self._earlier, *self._results[: scope.made], *"x" * scope.in_loop)]


def indent(depth: int) -> str:
    return lit("\n" + "    " * depth)


def _opening(functions: Sequence[str]) -> str:
    return either(*(lit(f"{name}(") for name in functions))
