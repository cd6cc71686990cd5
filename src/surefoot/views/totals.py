"""Which arguments of a tool's changes are added up, and their totals as text. The page adds by the same rules.

No total is better than a wrong one. So only what is named as an amount has one, and unlike things are never added.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import Any, NamedTuple

from surefoot.engine.gate import LATER
from surefoot.util.english import words_of
from surefoot.values.preview import clip
from surefoot.values.types import Row
from surefoot.views.wording import in_words, label

Arguments = Mapping[str, Any]
# These match a name's words, joined by spaces. The last word says what it is: a `credit_card` is no credit.
_MONEY = re.compile(r"(.+ )?(amount|(sub)?total|sum|cost|fee|credit)s?( (usd|eur|gbp|jpy|chf|cad|aud))?")
_OTHER_AMOUNTS = re.compile(r"(.+ )?(cents|quantity|quantities|qty|count|points|hours|units)")
_NOT_AMOUNTS = re.compile(r"\b(unit|per|each|rate|percent|basis|limit|min|max|minimum|maximum|average|avg|timeout)\b")
# Rows that differ in such an argument are added apart.
_KINDS = re.compile(
    r"(.+ )?(currency|ccy)( .+)?|(.+ )?(type|kind|action|operation)"
    r"|(.+ )?(curr?|unit|units|uom|measure|denomination|asset|coin|symbol|ticker|direction|side)( (code|id|name))?"
)
_MOST_KINDS = 10  # More totals than this would be a second table.
_EXACT = Context(prec=MAX_PREC)


class Column(NamedTuple):
    is_amount: bool
    fractional: list[str]  # The kinds that have an amount which is not whole. Yen have none.
    is_kind: bool  # Amounts are added apart for each of its values.
    has_currency: bool  # Its total may be written as "42.50 EUR". Any other has its kind in brackets.


def columns_of(rows: Sequence[Arguments]) -> dict[str, Column]:
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            values[name].append(value)
    numbers = {name: list(filter(is_number, each)) for name, each in values.items()}
    amounts = {name for name in values if numbers[name] and _is_amount(_words(name))}
    kinds = [name for name in values if name not in amounts and _KINDS.fullmatch(_words(name))]
    is_mixed = bool(amounts) and any(map(_hides_kind, values.values()))
    if is_mixed or len({_kind_of(row, kinds) for row in rows}) > _MOST_KINDS:
        amounts.clear()
    is_currency = list(map(_words, kinds)) in (["currency"], ["currency code"])
    return {
        name: Column(
            is_amount=name in amounts,
            fractional=sorted({_kind_of(row, kinds) for row in rows if name in amounts and _has_places(row.get(name))}),
            is_kind=name in kinds,
            has_currency=is_currency and bool((found := _MONEY.fullmatch(_words(name))) and not found[4]),
        )
        for name in values
    }


def sums(calls: Iterable[tuple[str, Arguments]], uncertain: Collection[str] = ()) -> Iterator[str]:
    """A line for each amount of each tool that is called more than once, as in "Refund, total amount: 42.50 EUR".

    `uncertain` names the tools with a change that may not come.
    """
    by_tool: defaultdict[str, list[Arguments]] = defaultdict(list)
    for tool, arguments in calls:
        by_tool[tool].append(arguments)
    for tool, rows in by_tool.items():
        columns = columns_of(rows) if len(rows) > 1 else {}
        for name in (name for name, column in columns.items() if column.is_amount):
            caveat = ", if all come" * (tool in uncertain)
            yield f"{label(tool)}, total {label(name).lower()}{caveat}: {_sum(rows, name, columns)}"


def _sum(rows: list[Arguments], name: str, columns: dict[str, Column]) -> str:
    """Apart for each kind, and for each sign, so that 900 and -900 do not pass for nothing."""
    column, kinds = columns[name], [each for each in columns if columns[each].is_kind]
    totals: defaultdict[tuple[str, bool], Decimal] = defaultdict(Decimal)
    uncounted = 0
    for row in rows:
        kind = _kind_of(row, kinds)
        if is_number(row.get(name)) and not LATER.search(kind):
            amount = amount_in(row, name, columns)
            totals[kind, amount < 0] = _EXACT.add(totals[kind, amount < 0], amount)
        else:
            uncounted += 1
    parts = []
    for (kind, _), total in totals.items():
        short = clip(" ".join(kind.split()), 60)
        after = short and (f" {short}" if column.has_currency else f" ({short})")
        parts.append(f"{total:,f}{after}")
    return " and ".join(parts + [f"{uncounted:,} not counted"] * bool(uncounted))


def amount_in(row: Arguments, name: str, columns: Mapping[str, Column]) -> Decimal:
    """Exactly, and with two places or more if any amount of its kind has some."""
    kind = _kind_of(row, [each for each in columns if columns[each].is_kind])
    if kind in columns[name].fractional or _has_places(row[name]):
        return _EXACT.add(Decimal(str(row[name])), Decimal("0.00"))
    return Decimal(str(row[name])).to_integral_value()


def _has_places(value: Any) -> bool:
    """A float's ".0" was not written by anyone, but a Decimal's was."""
    if not is_number(value):
        return False
    return int(value.as_tuple().exponent) < 0 if isinstance(value, Decimal) else value != int(value)


def is_number(value: Any) -> bool:
    """Of a size that can be written out."""
    if type(value) is int:
        return abs(value) < 10**30
    return type(value) in (float, Decimal) and (exact := Decimal(str(value))).is_finite() and abs(exact.adjusted()) < 30


def _words(name: object) -> str:
    return " ".join(words_of(str(name))).lower()


def _is_amount(words: str) -> bool:
    return bool(_MONEY.fullmatch(words) or _OTHER_AMOUNTS.fullmatch(words)) and not _NOT_AMOUNTS.search(words)


def _kind_of(row: Arguments, kinds: list[str]) -> str:
    return ", ".join(in_words(row[each]) for each in kinds if row.get(each) is not None)


def _hides_kind(values: list[Any]) -> bool:
    """Whether these records or lists differ in something like a currency, as two accounts may."""
    return len({_kinds_within(each) for each in values if isinstance(each, Mapping | list | tuple)}) > 1


def _kinds_within(value: Any) -> frozenset[tuple[str, str]]:
    parts, found = [value], set[tuple[str, str]]()
    for part in parts:
        if isinstance(record := part.by_name() if isinstance(part, Row) else part, Mapping):
            found.update((str(name), in_words(record[name])) for name in record if _KINDS.fullmatch(_words(name)))
            parts += record.values()
        elif isinstance(part, list | tuple):
            parts += part
    return frozenset(found)
