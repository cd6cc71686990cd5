"""A Lark grammar for a small model's plans, which keeps their queries to real tables, columns and values.

A query that gives one value is followed by the subscripts that take it out, so a plan never guesses at a column.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from surefoot.planners.grammar_rules import NUMBER, Rules, either, exactly, listed, lit, maybe, repeat
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.toolsets.tables.briefing import ColumnInfo, TableInfo, spelled
from surefoot.toolsets.tables.cells import identifier, literal

_MOST_COLUMNS = 250  # The engine that enforces a grammar refuses one that is not much larger.
_Kind = Literal["number", "text", "date", "boolean"]
_KINDS: dict[_Kind, str] = {
    "number": r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal\(.*\)",
    "date": r"date|timestamp\w*",
    "boolean": "boolean",
    "text": "(?s).*",
}


@dataclass(frozen=True)
class Column:
    """A column, with the values that a query may compare it with."""

    name: str
    spelling: str  # In SQL.
    kind: _Kind
    values: Sequence[str] = ()  # The SQL literals that it may be compared with. Empty allows any.


@dataclass(frozen=True)
class Table:
    """A table that a query may name."""

    spelling: str
    columns: Sequence[Column]


def queries_tables(tool: Tool) -> bool:
    return hasattr(tool.briefing, "tables")


def tables_for(goal: str, catalog: Catalog) -> list[Table]:
    """The tables that the planner is shown for this goal."""
    briefings: list[Any] = [tool.briefing for tool in catalog if queries_tables(tool)]
    described = [table for briefing in briefings for table in briefing.tables(goal) if table.columns]
    strangers = _strangers(goal, described)
    # A small model forgets the quotes of a name that needs them, and is then left with the wrong columns to choose
    # from. So if one name needs them, all get them.
    plain = all(spelled(column.name) == column.name for table in described for column in table.columns)
    spell = spelled if plain else identifier
    return [Table(spelled(t.name), [_column(c, spell(c.name), strangers) for c in t.columns]) for t in described]


def _strangers(goal: str, tables: Sequence[TableInfo]) -> list[str]:
    """Names in the goal that are like nothing in the tables. A query may ask for them, and rightly find no rows."""
    known = " ".join(f"{t.file} {c.name} {c.values}" for t in tables for c in t.columns).casefold()
    names = re.findall(r"""(?<=[\s"'])[A-Z][\w-]{2,40}""", goal)
    return [name for name in dict.fromkeys(names) if name.casefold()[:4].rstrip("s") not in known][:8]


def _column(info: ColumnInfo, spelling: str, strangers: Sequence[str]) -> Column:
    kind = next(kind for kind, types in _KINDS.items() if re.fullmatch(types, info.type.lower()))
    if kind == "text" and info.complete and all(isinstance(v, str) and len(v) <= 100 for v in info.values):
        return Column(info.name, spelling, kind, [literal(value) for value in (*info.values, *strangers)])
    return Column(info.name, spelling, kind)


_OPEN, _CLOSE = lit('"""'), lit(';""")')
_TEXT = r"""/'([^'"\\\x00-\x1f]|''){0,100}'/"""
_ALIAS = "/[a-z]{1,20}(_[a-z0-9]{1,20}){0,3}/"
_FREE_SQL = r"""/([^"\\;\x00-\x1f]|"[^"\\;\x00-\x1f]+"[^"\\;\x00-\x1f]){1,1000}("[^"\\;\x00-\x1f]+")?/"""


def plan_grammar(catalog: Catalog, tables: Sequence[Table]) -> str | None:
    """The grammar of plans in which all but the queries is free. None if there are no tables, or too many columns."""
    if not 0 < sum(len(table.columns) for table in tables) <= _MOST_COLUMNS:
        return None
    rules, call = Rules(), "|".join(catalog.spelling(tool) for tool in catalog if queries_tables(tool))
    query = _query_rule(rules, tables)
    return "\n".join(
        [
            f"start: (TO_CALL {query})* REST",
            rf"TO_CALL: /(?s:.*)({call})\(/ & ~/(?s:.*)({call})\((?s:.+)/",
            rf"REST: /(?s:.+)/ & ~/(?s:.*)({call})\((?s:.*)/",
            r"""STRING: /"([^"\\\x00-\x1f]|\\["\\nt]){0,1000}"/""",
            str(rules),
        ]
    )


def _query_rule(rules: Rules, tables: Sequence[Table]) -> str:
    """The rule for what follows the opening bracket of the call."""

    def build() -> list[str]:
        selects = [form for table in tables for form in _TableRules(rules, table).forms(may_join=len(tables) > 1)]
        # What the forms cannot say can be said freely: after WITH, after JOIN, or with table.column names.
        free = [lit("WITH ")]
        if len(tables) > 1:
            free.append(f"{lit('SELECT ')} {either(*(_sql(table.spelling + '.') for table in tables))}")
        return [
            f"{_OPEN} {lit('SELECT ')} {either(*selects)}",
            f"{_OPEN} {either(*free)} {_FREE_SQL} {_CLOSE} {_ANY_CELL}",
        ]

    return rules.define("query", build)


_ANY_CELL = maybe(lit("[0]"), maybe(lit("["), "STRING", lit("]")))


class _TableRules:
    """Builds the rules for the queries of one table."""

    def __init__(self, rules: Rules, table: Table) -> None:
        self._rules, self._table = rules, table
        self._any = self._columns("number", "text", "date", "boolean")
        self._number = self._arithmetic()
        self._bucket = self._buckets()
        self._condition = self._conditions()
        where = maybe(lit(" WHERE "), self._condition)
        joined = f"{lit(' JOIN ')} {_FREE_SQL}"
        self._source = rules.shared(f"{lit(' FROM ')} {_sql(table.spelling)} {where}")
        self._aggregate = self._aggregates()
        self._joined = f"{lit(' FROM ')} {_sql(table.spelling)} {joined}"

    def forms(self, may_join: bool) -> list[str]:
        """What may follow SELECT, to the end of the call and its subscripts."""
        named = self._rules.shared(f"{self._aggregate} {maybe(lit(' AS '), _ALIAS)}")
        more = self._rules.shared(repeat(f"{lit(', ')} {named}", 1, 4))
        grouped = f"{self._source} {lit(' GROUP BY ALL')} {maybe(self._order(self._aggregate, self._any, _ALIAS))}"
        rows = f"{maybe(lit(' LIMIT '), '/[1-9][0-9]{0,5}/')} {_CLOSE} {_ANY_CELL}"
        forms = [
            f"{self._aggregate} {lit(' AS value')} {self._source} {_CLOSE} {_cell('value')}",
            f"{named} {more} {self._source} {_CLOSE} {lit('[0]')}",
            f"{lit('*')} {self._source} {maybe(self._order(self._any))} {rows}",
            f"{self._any} {lit(', ')} {self._any} {more} {grouped} {rows}",
        ]
        if may_join:
            joining = either(f"{self._aggregate} {lit(' AS value')}", f"{listed(self._any, 4)} {maybe(more)}")
            forms.append(f"{joining} {self._joined} {_CLOSE} {_ANY_CELL}")
        if self._bucket:
            forms.append(f"{self._bucket} {lit(' AS ')} {_ALIAS} {more} {grouped} {rows}")
        return [*forms, *(self._led_by(column, more) for column in self._table.columns)]

    def _led_by(self, column: Column, aggregates: str) -> str:
        """Rows or groups whose first column is this one. With LIMIT 1, the result is that column's value."""
        own, shared = _sql(column.spelling), self._rules.shared
        others = shared(repeat(f"{lit(', ')} {self._any}", 0, 6))
        having = shared(maybe(lit(" HAVING "), self._aggregate, _COMPARISON, NUMBER))
        plain = f"{others} {self._source} {maybe(self._order(self._any, self._number))}"
        grouping = f"{self._source} {lit(' GROUP BY ')} {own} {having}"
        groups = either(
            f"{aggregates} {grouping} {maybe(self._order(self._aggregate, _ALIAS))}",
            f"{aggregates} {grouping} {self._order(own)}",
            f"{grouping} {maybe(self._order(self._aggregate))}",
        )
        end = either(
            f"{lit(' LIMIT ')} {exactly('1')} {_CLOSE} {_cell(column.name)}",
            f"{maybe(lit(' LIMIT '), '/[2-9]|[1-9][0-9]{1,5}/')} {_CLOSE} {maybe(_cell(column.name))}",
        )
        return shared(f"{maybe(lit('DISTINCT '))} {own} {either(plain, groups)} {end}")

    def _order(self, *keys: str) -> str:
        direction = maybe(either(lit(" DESC"), lit(" ASC")))
        return self._rules.shared(f"{lit(' ORDER BY ')} {either(*filter(None, keys))} {direction}")

    def _columns(self, *kinds: str) -> str:
        """The rule for a choice of columns. Empty if the table has no such column."""
        spellings = [_sql(column.spelling) for column in self._table.columns if column.kind in kinds]
        return self._rules.shared(either(*spellings)) if spellings else ""

    def _arithmetic(self) -> str:
        if not (column := self._columns("number")):
            return ""
        return self._rules.shared(f"{column} {repeat(f'{_ARITHMETIC} {either(column, NUMBER)}', 0, 2)}")

    def _buckets(self) -> str:
        if not (date := self._columns("date")):
            return ""
        part = either(*(lit(f"{unit}(") for unit in ("YEAR", "MONTH", "DAY")))
        return self._rules.shared(f"{part} {date} {lit(')')}")

    def _conditions(self) -> str:
        tests = [f"{_sql(column.spelling)} {self._test(column)}" for column in self._table.columns]
        if self._bucket:
            tests.append(f"{self._bucket} {_COMPARISON} {NUMBER}")
        test = self._rules.shared(either(*tests))
        term = either(test, f"{lit('(')} {test} {repeat(lit(' OR ') + ' ' + test, 1, 3)} {lit(')')}")
        term = self._rules.shared(term)
        return self._rules.shared(f"{term} {repeat(either(lit(' AND '), lit(' OR ')) + ' ' + term, 0, 4)}")

    def _test(self, column: Column) -> str:
        tests = [lit(" IS NULL"), lit(" IS NOT NULL")]
        if column.kind == "boolean":
            return self._rules.shared(either(*tests, lit(" = TRUE"), lit(" = FALSE")))
        value = NUMBER if column.kind == "number" else _TEXT
        if column.kind == "text":
            tests.append(f"{either(lit(' LIKE '), lit(' ILIKE '))} {_TEXT}")
            if column.values:
                value = self._rules.shared(either(*(exactly(_in_python(literal)) for literal in column.values)))
            tests.append(f"{either(lit(' = '), lit(' != '), lit(' <> '))} {value}")
        else:
            summary = f"{_SUMMARY} {self._columns(column.kind)} {lit(') FROM ')} {_sql(self._table.spelling)}"
            other = either(value, self._columns(column.kind), f"{lit('(SELECT ')} {summary} {lit(')')}")
            tests += [f"{_COMPARISON} {other}", f"{lit(' BETWEEN ')} {value} {lit(' AND ')} {value}"]
        tests.append(f"{either(lit(' IN ('), lit(' NOT IN ('))} {listed(value, 8)} {lit(')')}")
        return self._rules.shared(either(*tests))

    def _aggregates(self) -> str:
        shared, everything = self._rules.shared, lit("COUNT(*)")
        flag = shared(f"{lit('CASE WHEN ')} {self._condition} {lit(' THEN 1 ELSE 0 END')}")
        quantity = shared(either(*filter(None, [self._number, flag])))
        total, mean = _applied(["SUM"], quantity), _applied(["AVG"], quantity)
        extreme = _applied(["MIN", "MAX"], either(*filter(None, [self._any, self._number])))
        counted = _applied(["COUNT"], f"{maybe(lit('DISTINCT '))} {self._any}")
        # A free formula lets a small model divide a count by itself, so a share has one of these forms.
        whole = f"{lit('(SELECT ')} {either(everything, total)} {lit(' FROM ')} {_sql(self._table.spelling)} {lit(')')}"
        share = shared(
            either(
                mean, f"{total} {lit(' / ')} {either(everything, total, whole)}", f"{everything} {lit(' / ')} {whole}"
            )
        )
        choices = [everything, counted, total, extreme, f"{maybe(lit('100.0 * '))} {share}"]
        if self._number:
            choices += [_applied(["MEDIAN", "STDDEV"], self._number), f"{extreme} {lit(' - ')} {extreme}"]
        formula = shared(either(*choices))
        return shared(either(formula, _applied(["ROUND"], f"{formula} {lit(', ')} /[0-9]/")))


_COMPARISON = either(*(lit(f" {symbol} ") for symbol in ("=", "!=", "<", "<=", ">", ">=")))
_ARITHMETIC = either(*(lit(f" {symbol} ") for symbol in "+-*/"))
_SUMMARY = either(*map(lit, ("AVG(", "MIN(", "MAX(")))


def _applied(functions: Sequence[str], argument: str) -> str:
    return f"{either(*(lit(f'{name}(') for name in functions))} {argument} {lit(')')}"


def _cell(name: str) -> str:
    return f"{lit('[0][')} {exactly(json.dumps(name, ensure_ascii=False))} {lit(']')}"


def _sql(text: str) -> str:
    return lit(_in_python(text))


def _in_python(text: str) -> str:
    """SQL as it is written inside a triple-quoted string."""
    text = re.sub(r'"(?=")', r'\\"', text.replace("\\", "\\\\"))
    return re.sub(r"[\x00-\x1f]", lambda control: f"\\x{ord(control[0]):02x}", text)
