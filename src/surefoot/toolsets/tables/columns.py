"""Type inference for a table's columns, and the table that results.

A column is converted only if every cell fits; nothing is judged by a sample alone.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from surefoot.errors import SurefootError
from surefoot.tools.faults import shown
from surefoot.toolsets.tables.cells import Cells, identifier, literal, matching
from surefoot.toolsets.tables.formats import EMPTY_TEXT
from surefoot.toolsets.tables.layout import MISSING, Grid, distinct_names, tidy_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


INTEGER = r"-?(?:0|[1-9]\d{0,17})"
_CODE = r"0\d+|\+\d{8,}|-?\d{19,}"  # Leading zeros, phone numbers and long ids would not survive as numbers.
_ADDRESS = r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)"  # IPv4, not thousands.
_DATE_NAME = re.compile(
    r"(?i)(?<![a-z])(?:date|day|datum|fecha|due|start|end|since|birth|born|expir\w+)(?![a-z])"
    r"|_(?:at|on)$|[a-z]{3}ed$|(?-i:Date)"
)
_VERSION_NAME = re.compile(r"(?i)(?<![a-z])(?:version|ver|release|firmware)s?$|(?-i:Version)$")
_LONG_IN_JSON = r".*[ \[]-?\d{16}.*"
_SHORTENED = r"[1-9](?:[.,]\d{1,5})?E\+(?:1[1-9]|2\d)"  # How a spreadsheet saves a number of twelve digits or more.
_MOST_PLACES = 6  # Of an amount. With more, it is a measurement, and a float suits it.
_FLOAT_DIGITS = 15  # A float keeps any number with this many, and prints with two more at most.
_MINUS = "\N{MINUS SIGN}"
_GAP = " \u00a0\u202f"
_UNITS = "$€£¥₹%"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO_DAY = r"\d{4}-\d\d?-\d\d?"
_OFFSET = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
ISO_FORMS = {
    "DATE": _ISO_DAY,
    "TIMESTAMP": f"{_ISO_DAY}(?:[T ]{_TIME})?",
    "TIMESTAMPTZ": f"{_ISO_DAY}[T ]{_TIME}{_OFFSET}",
}
_DAYS = {
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d? [A-Za-z]{3,9} \d{4}": ["%d %b %Y", "%d %B %Y"],
    r"\d\d?-[A-Za-z]{3}-\d{4}": ["%d-%b-%Y"],
    r"[A-Za-z]{3,9} \d\d?, \d{4}": ["%b %d, %Y", "%B %d, %Y"],
}
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_ANY_DAY = "|".join([_ISO_DAY, *_DAYS, r"\d\d?/\d\d?/\d\d", r"\d\d\.\d\d\.\d\d"])


@dataclass(frozen=True)
class Reading:
    """How a column is read: SQL over its cells, and what a user should know."""

    sql: str
    note: str = ""
    doubtful: bool = False  # Meant as numbers or dates but left as text, so its order is not what it seems.
    local: str = ""  # For times with an offset, the SQL for what the clock showed.


def read_columns(cells: Cells, grid: Grid, usual_mark: str = "") -> tuple[dict[int, Reading], str]:
    """Each column's reading by position, and the decimal mark that the columns agree on."""
    marks = {at: _possible_marks(cells, at) for at in cells.columns if at not in grid.declared}
    proven = {found for found in marks.values() if len(found) == 1}
    usual = proven.pop() if len(proven) == 1 else usual_mark
    return {at: _reading(cells, at, grid, marks.get(at, ""), usual) for at in cells.columns}, usual


def _reading(cells: Cells, at: int, grid: Grid, marks: str, usual: str) -> Reading:
    if grid.declared.get(at, "text") == "text" and _holds_versions(cells, at, grid.header[at], marks):
        advice = f"to sort them, use string_split({identifier(grid.header[at])}, '.')::INT[]"
        return Reading(f"nullif(c{at}, {literal(EMPTY_TEXT)})", f"is text, as it holds version numbers; {advice}", True)
    if at in grid.declared:
        return _declared(cells, at, grid.declared[at])
    if marks:
        return _number(cells, at, marks, usual, grid)
    if cells.sample(at) and cells.all_match(at, "(?i:true|false)"):
        return Reading(f"c{at}::BOOLEAN")
    return _iso_date(cells, at) or _other_date(cells, at) or _text(cells, at)


def _holds_versions(cells: Cells, at: int, name: str, marks: str) -> bool:
    """Whether a column holds version numbers. 3.10 comes after 3.9, which holds neither for numbers nor for text."""
    sample = cells.sample(at)
    if _VERSION_NAME.search(name):
        is_numbered = _share(sample, r"v?\d+(?:\.\d+)*") > 0.5 and not _share(sample, _ANY_DAY)
        return is_numbered and bool(cells.first(at, f"contains(c{at}, '.')"))
    return not marks and _share(sample, r"\d{1,3}\.\d{1,3}\.(?:\d|[1-9]\d\d?)") > 0.5 > _share(sample, _ANY_DAY)


def _declared(cells: Cells, at: int, kind: str) -> Reading:
    text = f"CASE c{at} WHEN {literal(EMPTY_TEXT)} THEN '' ELSE c{at} END"
    match kind:
        case "number" if cells.all_match(at, r"-?\d+"):
            fits = (size for size in ("BIGINT", "HUGEINT") if not cells.first(at, f"try_cast(c{at} AS {size}) ISNULL"))
            return Reading(f"c{at}::{next(fits, 'VARCHAR')}")
        case "number":
            return _fraction(cells, at, f"nullif(c{at}, 'nan')", [])
        case "boolean":
            return Reading(f"c{at}::BOOLEAN")
        case "bytes":
            return Reading(f"unhex({text})")
        case "nested":
            [(shape,)] = cells.ask(f"SELECT json_group_structure(c{at}::JSON) FROM cells")
            is_exact = _is_regular(shape) and not ('"DOUBLE"' in shape and cells.first(at, matching(at, _LONG_IN_JSON)))
            return Reading(f"json_transform(c{at}, {literal(shape)})" if is_exact else f"c{at}::JSON")
    return _iso_date(cells, at, blanks=False) or _other_date(cells, at) or replace(_text(cells, at), sql=text)


def _is_regular(shape: str) -> bool:
    """Whether nested values fit a STRUCT or a list with nothing lost. Keys there may not differ by case alone."""
    keys = set(re.findall(r'"([^"]*)":', shape))
    distinct = len({key.casefold() for key in keys} - {""}) == len(keys)
    return len(shape) < 2_000 and distinct and not any(odd in shape for odd in ("{}", '"JSON"', '"NULL"'))


def _number_pattern(mark: str) -> str:
    point, comma = re.escape(mark), "," if mark == "." else r"\."
    whole = rf"0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?:[{comma}'’{_GAP}]\d{{3}}){{1,5}}"  # noqa: RUF001
    digits = rf"(?:(?:{whole})(?:{point}\d+)?|{point}\d+)(?:[eE][-+]?\d{{1,3}})?"
    amount = rf"(?:[{_UNITS}][{_GAP}]?)?{digits}(?:[{_GAP}]?[{_UNITS}])?"
    return rf"[-+{_MINUS}]?{amount}|[{_UNITS}]-{digits}|\({amount}\)|{amount}[{_GAP}]?[-{_MINUS}]"


def _possible_marks(cells: Cells, at: int) -> str:
    """The decimal marks under which the whole column is numbers."""
    if all(re.fullmatch(MISSING, value) for value in cells.sample(at)) and not cells.first(at, matching(at, r".*\d.*")):
        return ""
    if cells.all_match(at, f"{INTEGER}|{MISSING}"):
        return ".,"
    if cells.all_match(at, _ADDRESS):
        return ""
    marks = "".join(mark for mark in ".," if cells.all_match(at, f"{_number_pattern(mark)}|{MISSING}"))
    return "" if marks and cells.first(at, matching(at, _CODE)) else marks


def _number(cells: Cells, at: int, marks: str, usual: str, grid: Grid) -> Reading:
    plain = rf"{INTEGER}(?:\.\d+)?"
    notes = []
    mark = marks[0]
    if len(marks) == 2 and (unclear := cells.first(at, f"contains(c{at}, ',') OR c{at} LIKE '%_._%'")):
        row, value = unclear
        mark = usual or ("." if grid.separator == "," or (grid.separator != ";" and "," not in value) else "")
        if not mark:
            return _doubtful(at, f"{shown(value)} in row {row} may have a decimal or a thousands mark", "a number")
        if mark == "," or "," in value:
            notes.append(f"{shown(value)} is read with {mark!r} as the decimal mark")
    digits = f"c{at}"
    if mark == "," or not cells.all_match(at, f"{plain}|{MISSING}"):
        if cells.all_match(at, f"[0-9]+(?:E[0-9]+)?|{MISSING}") and (code := cells.first(at, f"contains(c{at}, 'E')")):
            return _doubtful(at, f"{shown(code[1])} in row {code[0]} may be a code or a power of ten", "a number")
        if cells.all_match(at, r"\d{1,3}(?: \d{3}){2,}"):  # As phone numbers are written too.
            notes.append(f"{shown(cells.sample(at)[0])} is read as one number")
        if cut := cells.first(at, matching(at, _SHORTENED)):
            notes.append(f"{shown(cut[1])} in row {cut[0]} may be a long id whose last digits a spreadsheet dropped")
        units = cells.ask(
            f"SELECT DISTINCT regexp_extract(c{at}, '[{_UNITS}]') FROM cells WHERE {matching(at, r'.*[0-9].*')}"
        )
        signs = sorted(unit for (unit,) in units)
        if len(set(signs) - {""}) > 1 or signs == ["", "%"]:
            return _doubtful(at, f"it mixes the units {', '.join(map(repr, signs))}", "a number")
        if signs[-1]:
            notes.append(f"numbers are in {signs[-1]}")
        digits = f"regexp_replace(translate(c{at}, '({_MINUS}', '--'), '[^-0-9eE{mark}]', '', 'g')"
        digits = rf"regexp_replace(replace({digits}, ',', '.'), '^(.*)-$', '-\1')"  # Ledgers put the minus last.
    whole = not cells.first(at, f"regexp_matches(c{at}, '[{mark}][0-9]|[0-9][eE]')")
    if _DATE_NAME.search(grid.header[at]) and cells.all_match(at, r"[2-5]\d{4}(?:[.,]\d+)?"):
        notes.append("may hold a spreadsheet's day numbers, which DATE '1899-12-30' + n::INT turns into dates")
    digits = f"CASE WHEN {matching(at, MISSING)} THEN NULL ELSE {digits} END"
    if whole:
        return _with_blanks(cells, at, f"({digits})::BIGINT", notes)
    if padded := _beside_shorter(cells, at) or _spelt_twice(cells, at):
        notes.append(f"{shown(padded[1])} in row {padded[0]} is read as a number, the same as {padded[1][:-1]}")
    return _fraction(cells, at, digits, notes)


def _beside_shorter(cells: Cells, at: int) -> tuple[int, str] | None:
    """The first cell like a 3.10 beside a 3.9, which may be a version or a section."""
    is_short = cells.all_match(at, rf"\d\d?(?:\.\d\d?)?|{MISSING}")
    return cells.first(at, f"c{at} LIKE '%._0'") if is_short and cells.first(at, f"c{at} LIKE '%._'") else None


def _spelt_twice(cells: Cells, at: int) -> tuple[int, str] | None:
    """The first cell like a 250.00 beside a 250.0, which may be another code."""
    shorter = f"SELECT c{at} || '0' FROM cells WHERE contains(c{at}, '.')"
    return cells.first(at, f"c{at} LIKE '%._%0' AND c{at} IN ({shorter})")


def _fraction(cells: Cells, at: int, digits: str, notes: list[str]) -> Reading:
    """The reading for numbers with a fraction.

    Amounts, and numbers that a float would change, are decimals. `digits` is the SQL for a cell as plain digits.
    """
    [(whole, places, significant, needs_float)] = cells.ask(
        "SELECT max(length(split_part(d, '.', 1))), max(length(split_part(d, '.', 2))),"
        " max(length(trim(replace(d, '.', ''), '0'))), bool_or(regexp_matches(d, '[a-zA-Z]'))"
        f" FROM (SELECT ltrim({digits}, '+-') AS d FROM cells)"
    )
    is_long = whole is not None and (whole > _FLOAT_DIGITS or significant > _FLOAT_DIGITS + 2)
    if whole is not None and not needs_float and whole + places <= 38 and (is_long or places <= _MOST_PLACES):
        return _with_blanks(cells, at, f"({digits})::DECIMAL({max(whole + places, 24)}, {places})", notes)
    if is_long and (long := cells.first(at, f"regexp_full_match({digits}, '-?[0-9]{{16,}}([.][0-9]*)?')")):
        return _doubtful(at, f"{shown(long[1])} in row {long[0]} has more digits than a float keeps", "a number")
    return _with_blanks(cells, at, f"({digits})::DOUBLE", notes)


def _with_blanks(cells: Cells, at: int, sql: str, notes: list[str] | None = None) -> Reading:
    notes = list(notes or [])
    if blank := cells.first(at, matching(at, MISSING)):
        notes.append(f"{shown(blank[1])} (first in row {blank[0]}) is read as NULL")
    return Reading(sql, "; ".join(notes))


def _iso_date(cells: Cells, at: int, blanks: bool = True) -> Reading | None:
    if not any(re.match(_ISO_DAY, value) for value in cells.sample(at)):
        return None
    for kind, pattern in ISO_FORMS.items():
        sql = f"try_cast(c{at} AS {kind})"
        if cells.all_match(at, f"{pattern}|{MISSING}" if blanks else pattern) and not _unread(cells, at, sql):
            if kind == "TIMESTAMPTZ" and cells.first(at, matching(at, r".*:.*[-+][0:]*[1-9][\d:]*")):
                local = f"try_cast(regexp_replace(c{at}, '{_OFFSET}$', '') AS TIMESTAMP)"
                return replace(_with_blanks(cells, at, sql), local=local)
            return _with_blanks(cells, at, sql)
    return None


def _other_date(cells: Cells, at: int) -> Reading | None:
    for pattern, days in _DAYS.items():
        if not any(re.match(pattern, value) for value in cells.sample(at)[:50]):
            continue
        if not cells.all_match(at, f"{pattern}(?: {_TIME}(?: [AP]M)?)?|{MISSING}"):
            return None
        clocks, kind = (_CLOCKS, "TIMESTAMP") if cells.first(at, f"contains(c{at}, ':')") else ([""], "DATE")
        ways = [f"try_strptime(c{at}, {[day + clock for clock in clocks]})::{kind}" for day in days]
        ways = [way for way in ways if not _unread(cells, at, way)]
        if len(ways) == 2 and (unclear := cells.first(at, " <> ".join(ways))):
            return _doubtful(
                at, f"{shown(unclear[1])} in row {unclear[0]} may have the day or the month first", "a date"
            )
        return _with_blanks(cells, at, ways[0]) if ways else None
    return None


def _unread(cells: Cells, at: int, sql: str) -> tuple[int, str] | None:
    return cells.first(at, f"({sql}) ISNULL AND NOT {matching(at, MISSING)}")


def _text(cells: Cells, at: int) -> Reading:
    sample = [value for value in cells.sample(at) if not re.fullmatch(f"{MISSING}|{EMPTY_TEXT}", value)]
    number = max(map(_number_pattern, ".,"), key=lambda pattern: _share(sample, pattern))
    measure = rf"(?:{number}) [^\d ]{{1,8}}|[A-Z]{{3}} (?:{number})"
    if _share(sample, rf"{number}|0\d+") > 0.5 and not cells.all_match(at, _ADDRESS):
        if cause := _why_no_number(cells, at, number):
            return _doubtful(at, cause, "a number")
    elif _share(sample, f"{measure}|{number}") > 0.5 and (units := [v for v in sample if re.fullmatch(measure, v)]):
        return _doubtful(at, f"its numbers have a unit beside them, as in {shown(units[0])}", "a number")
    elif _share(sample, f"(?:{_ANY_DAY})(?:[T ].*)?") > 0.5:
        odd = _unread(cells, at, f"try_cast(c{at} AS DATE)") or cells.first(at, "true") or (0, "")
        return _doubtful(at, f"its dates are not all in one clear form, see {shown(odd[1])} in row {odd[0]}", "a date")
    return Reading(f"c{at}", _spellings(cells, at) if len(set(sample)) <= 30 else "")


def _why_no_number(cells: Cells, at: int, number: str) -> str:
    """Why a column of digits stays text.

    Empty for codes, such as postcodes, which are text by nature or sort the same either way.
    """
    blank = f"{MISSING}|{EMPTY_TEXT}"
    width = len(max(cells.sample(at), key=len))
    if cells.all_match(at, rf"\d{{{min(width, 100)}}}|{blank}"):
        return ""
    if cells.first(at, matching(at, _CODE)):
        padded = cells.all_match(at, rf"\d+|{blank}") and cells.first(at, matching(at, r"0\d+"))
        return f"{shown(padded[1])} in row {padded[0]} has a leading zero" if padded else ""
    if odd := cells.first(at, f"NOT {matching(at, f'{number}|{blank}')}"):
        return f"{shown(odd[1])} in row {odd[0]} is not a number like the rest"
    return "the file stores its numbers as text"


def _share(sample: list[str], pattern: str) -> float:
    return sum(map(bool, map(re.compile(pattern, re.ASCII).fullmatch, sample))) / max(len(sample), 1)


def _spellings(cells: Cells, at: int) -> str:
    """Point out a label that is typed in two ways, as a filter on one would miss the other."""
    seen: dict[str, str] = {}
    for (value,) in sorted(cells.ask(f"SELECT DISTINCT c{at} FROM cells WHERE c{at} NOTNULL LIMIT 100")):
        label = unicodedata.normalize("NFKC", value).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        other = seen.setdefault(label.casefold().strip().rstrip("."), value)
        if other != value:
            return f"has both {shown(other)} and {shown(value)}, which count as different values"
    return ""


def _doubtful(at: int, cause: str, meant: str) -> Reading:
    how = "TRY_CAST or replace" if meant == "a number" else "strptime"
    return Reading(f"c{at}", f"is text, as {cause}; correct the file, or convert it with {how}", doubtful=True)


@dataclass(eq=False)
class Table:
    """A table as queries see it: a name in DuckDB, its columns, and what a reader should know about them."""

    stored_as: str
    notes: list[str] = field(default_factory=list)  # On the whole table.
    types: dict[str, str] = field(default_factory=dict)
    column_notes: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)  # Columns that were left as text, and why.
    local_times: dict[str, str] = field(default_factory=dict)  # Times with an offset, and their local columns.
    is_sample: bool = False
    estimated_rows: int | None = None  # Of the file that it is a sample of.
    told: set[str] = field(default_factory=set)  # The notes that a query has given.

    def notes_on(self, columns: Collection[str]) -> list[str]:
        return [*self.notes, *(note for name, note in self.column_notes.items() if name in columns)]

    def select_list(self, names: list[str], readings: dict[int, Reading]) -> str:
        """The SQL for its columns. What their readings say is kept."""
        if not readings:
            raise SurefootError("it has no columns. Export it again.")
        self.column_notes, self.doubts, self.local_times = {}, {}, {}
        selected, added = [], []
        for at, reading in readings.items():
            name, notes = names[at], [reading.note] if reading.note else []
            selected.append(f"{reading.sql} AS {identifier(name)}")
            if reading.local:
                local = self.local_times[name] = distinct_names([*names, f"{name}_local"])[-1]
                added.append(f"{reading.local} AS {identifier(local)}")
                notes.append(f"has offsets, and is given in UTC; {shown(local)} has the days and hours as written")
            if notes:
                self.column_notes[name] = f"column {shown(name)} {'; '.join(notes)}"
            if reading.doubtful:
                self.doubts[name] = self.column_notes[name]
        return ", ".join(selected + added)

    def create(self, cursor: "DuckDBPyConnection", kind: str, query: str) -> None:
        """Create it in DuckDB, as a TABLE or a VIEW."""
        cursor.execute(f"CREATE OR REPLACE {kind} {self.stored_as} AS {query}").fetchall()
        self.types = {name: type for name, type, *_ in cursor.execute(f"DESCRIBE {self.stored_as}").fetchall()}


def column_names(header: Iterable[str]) -> list[str]:
    return distinct_names(tidy_name(name) or f"column{at}" for at, name in enumerate(header, 1))
