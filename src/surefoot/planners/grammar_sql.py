"""The part of a plan's grammar that keeps a query to real tables, columns and values.

A query that gives one value is followed by the subscripts that take it out, so a plan never guesses at a column.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from surefoot.planners.grammar_rules import NUMBER, Rules, either, exactly, lit, listed, maybe, repeat


@dataclass(frozen=True)
class Column:
    name: str
    spelling: str  # In SQL.
    kind: Literal["number", "text", "date", "boolean"]
    values: Sequence[str] = ()  # As SQL literals.
    complete: bool = False  # The column holds no other values.


@dataclass(frozen=True)
class Table:
    spelling: str
    columns: Sequence[Column]


_OPEN, _CLOSE = lit('"""'), lit(';""")')
_TEXT = r"""/'([^'"\\\x00-\x1f]|''){0,100}'/"""
_ALIAS = "/[a-z]{1,20}(_[a-z0-9]{1,20}){0,3}/"
_FREE_SQL = r"""/([^"\\;\x00-\x1f]|"[^"\\;\x00-\x1f]+"[^"\\;\x00-\x1f]){1,1000}("[^"\\;\x00-\x1f]+")?/"""


def query_rule(rules: Rules, tables: Sequence[Table]) -> str:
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
    def __init__(self, rules: Rules, table: Table) -> None:
        self._rules, self._table = rules, table
        self._any = self._columns("number", "text", "date", "boolean")
        self._number = self._arithmetic()
        self._bucket = self._buckets()
        self._condition = self._conditions()
        self._aggregate = self._aggregates()
        where = maybe(lit(" WHERE "), self._condition)
        joined = f"{lit(' JOIN ')} {_FREE_SQL}"
        self._source = rules.shared(f"{lit(' FROM ')} {_sql(table.spelling)} {where}")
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
        """Empty if the table has no such column."""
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
            if column.complete and column.values:
                value = self._rules.shared(either(*(exactly(_in_python(literal)) for literal in column.values)))
            tests.append(f"{either(lit(' = '), lit(' != '), lit(' <> '))} {value}")
        else:
            summary = f"{_SUMMARY} {self._columns(column.kind)} {lit(') FROM ')} {_sql(self._table.spelling)}"
            other = either(value, self._columns(column.kind), f"{lit('(SELECT ')} {summary} {lit(')')}")
            tests += [f"{_COMPARISON} {other}", f"{lit(' BETWEEN ')} {value} {lit(' AND ')} {value}"]
        tests.append(f"{either(lit(' IN ('), lit(' NOT IN ('))} {listed(value, 8)} {lit(')')}")
        return self._rules.shared(either(*tests))

    def _aggregates(self) -> str:
        case = f"{lit('CASE WHEN ')} {self._condition} {lit(' THEN ')} {NUMBER} {lit(' ELSE 0 END')}"
        calls = [
            f"{lit('COUNT(')} {either(lit('*'), maybe(lit('DISTINCT ')) + ' ' + self._any)}",
            f"{either(lit('MIN('), lit('MAX('))} {either(*filter(None, [self._any, self._number]))}",
            f"{either(*map(lit, ('SUM(', 'AVG(', 'MEDIAN(', 'STDDEV(')))} {either(*filter(None, [self._number, case]))}",
        ]
        call = self._rules.shared(f"{either(*calls)} {lit(')')}")
        whole = f"{lit('(SELECT ')} {call} {lit(' FROM ')} {_sql(self._table.spelling)} {lit(')')}"
        further = repeat(f"{_ARITHMETIC} {either(call, NUMBER, whole)}", 0, 2)
        formula = self._rules.shared(f"{maybe(lit('100.0 * '))} {call} {further}")
        return self._rules.shared(either(formula, f"{lit('ROUND(')} {formula} {lit(', ')} /[0-9]/ {lit(')')}"))


_COMPARISON = either(*(lit(f" {symbol} ") for symbol in ("=", "!=", "<", "<=", ">", ">=")))
_ARITHMETIC = either(*(lit(f" {symbol} ") for symbol in "+-*/"))
_SUMMARY = either(*map(lit, ("AVG(", "MIN(", "MAX(")))


def _cell(name: str) -> str:
    return f"{lit('[0][')} {exactly(json.dumps(name, ensure_ascii=False))} {lit(']')}"


def _sql(text: str) -> str:
    return lit(_in_python(text))


def _in_python(text: str) -> str:
    """SQL as it is written inside a triple-quoted string."""
    text = re.sub(r'"(?=")', r'\\"', text.replace("\\", "\\\\"))
    return re.sub(r"[\x00-\x1f]", lambda control: f"\\x{ord(control[0]):02x}", text)
