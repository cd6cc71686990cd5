"""A change set at the terminal: showing it, and reading a person's choices among its changes."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from surefoot import events as e
from surefoot.cli.streams import Streams
from surefoot.decisions import Change
from surefoot.engine.change_sets import in_a_line
from surefoot.errors import SurefootError
from surefoot.formatting import lines_of, whole, whole_call
from surefoot.run import Request, Run
from surefoot.tools.arguments import Parameters
from surefoot.util.english import counted
from surefoot.util.json_schema import Schema, options_of
from surefoot.values.numbers import parse_float
from surefoot.values.preview import clip

Amendments = dict[str, dict[str, Any]]
_SHORT_VALUE, _LONG_VALUE, _DIFF_LINES = 400, 4000, 60
_FEW = 10  # More changes may scroll off the screen, so their totals follow them.
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Line(NamedTuple):
    margin: str
    text: str
    style: str = ""


def changes_of(asked: e.Requested) -> list[Change]:
    """With what is known of the unknown arguments, as a yes covers that too."""
    return [
        replace(Change._of(each), arguments=each["arguments"] | each.get("unknown", {})) for each in asked.changes or ()
    ]


def lines(changes: Sequence[Change], see_more: str | None = None, has_sums: bool = True) -> Iterator[Line]:
    """Every change has its line. With `see_more`, which says how to see all, long values and diffs are cut."""
    width = max((len(change.id) for change in changes), default=0)
    margin = " " * (width + 4)
    for change in changes:
        text = in_a_line(vars(change) | {"warnings": []})
        yield Line(f"  {change.id:>{width}}  ", text, "dim" if change.done else "")
        for warning in change.warnings:
            yield Line(margin, f"Take care: {warning}", "bold red")
        if change.needs_person and not change.warnings:
            yield Line(margin, "Only a person can approve this.", "yellow")
        yield from _details(change, margin, see_more)
    if len(to_make := [change for change in changes if not change.done]) > _FEW:
        totals = ", ".join(f"{count:,} of {name}" for name, count in Counter(each.tool for each in to_make).items())
        warned = ", ".join(each.id for each in to_make if each.warnings)
        yield Line("  ", f"In all: {totals}.{warned and f' Take care with {warned}.'}", "bold")
    if has_sums:
        yield from (Line("  ", line, "bold") for line in sums_of(to_make, {}))


def sums_of(changes: Sequence[Change], amended: Amendments) -> list[str]:
    """Of the changes that are yet to be made."""
    if len(to_make := [change for change in changes if not change.done]) < 2:
        return []
    from surefoot.views.totals import sums

    calls = (
        (each.tool, dict.fromkeys(each.unknown, "<known after a change>") | each.arguments | amended.get(each.id, {}))
        for each in to_make
    )
    return list(sums(calls, {each.tool for each in to_make if not each.certain}))


def _details(change: Change, margin: str, see_more: str | None) -> Iterator[Line]:
    is_call, is_cut = change.summary.startswith(f"{change.tool}("), False
    for name, value in change.arguments.items():
        text = whole(value)
        is_told = len(text) <= _SHORT_VALUE and (name in change.unknown or (see_more and not is_call))
        if (is_call and f"{name}={text}" in change.summary) or is_told or (see_more and change.diff):
            continue
        is_cut |= (is_long := bool(see_more) and len(text) > _LONG_VALUE)
        more = f"... and {counted(len(text) - _LONG_VALUE, 'more character')}"
        yield Line(f"{margin}| ", f"{name} = {text[:_LONG_VALUE] + more if is_long else text}")
    diff = lines_of(change.diff) if change.diff else []
    for line in diff[: _DIFF_LINES if see_more else None]:
        is_cut |= (is_long := bool(see_more) and len(line) > _SHORT_VALUE)
        yield Line(f"{margin}| ", f"{line[:_SHORT_VALUE]}..." if is_long else line, _DIFF_STYLES.get(line[:1], ""))
    if see_more and len(diff) > _DIFF_LINES:
        is_cut = True
        yield Line(margin, f"... and {counted(len(diff) - _DIFF_LINES, 'more line')}", "bold yellow")
    if is_cut:
        yield Line(margin, f"Change {change.id} is not shown whole. {see_more}", "bold yellow")


def show(streams: Streams, changes: Sequence[Change], see_more: str | None = None, has_sums: bool = True) -> None:
    for line in lines(changes, see_more, has_sums):
        streams.quote(line.text, line.margin, style=line.style)


def warn_of_outdated(streams: Streams, asked: e.Requested, only: Collection[str] | None, amended: Amendments) -> bool:
    """Show the changes that follow another tool's change which is left out or amended. Gives whether there are any.

    A mail that counts the refunds before it was written when all of them were to be made.
    """
    from surefoot.views.change_table import ChangeTable

    groups = ChangeTable(asked.changes or ()).groups()
    needs = {row["id"]: row.get("needs", ()) for group in groups for row in group["rows"]}
    left_out, altered, outdated = set[str](), set[str](), []
    for change in (change for change in changes_of(asked) if not change.done):
        if (only is not None and change.id not in only) or left_out.intersection(needs[change.id]):
            left_out.add(change.id)
        elif altered - {change.tool}:
            outdated.append(change)
        if change.id in left_out or amended.get(change.id):
            altered.add(change.tool)
    if outdated:
        which = "These changes were" if len(outdated) > 1 else "This change was"
        caution = f"{which} worked out before your choice. Any count or total stays as shown, so check it:"
        streams.quote(caution, "", style="bold yellow")
        for change in outdated:
            call = whole_call(change.tool, change.arguments | amended.get(change.id, {}))
            streams.quote(clip(call, _LONG_VALUE), f"  {change.id}  ")
    return bool(outdated)


def count(changes: Sequence[Change]) -> str:
    return counted(sum(not change.done for change in changes), "change")


def ids_in(text: str, changes: Sequence[Change]) -> list[str]:
    """Parse a choice such as "1,3-5"."""
    if not changes:
        raise SurefootError("This request has no changes to choose among.")
    chosen: list[str] = []
    for part in re.split(r"\s*,\s*|\s+", text.strip()):
        if not (found := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)):
            raise SurefootError(f"{text!r:.80} is not a choice of changes. Write it like 1,3-5.")
        first, last = int(found[1]), int(found[2] or found[1])
        if not 1 <= first <= last <= len(changes):
            raise SurefootError(f"There is no change {part}. They are numbered from 1 to {len(changes)}.")
        chosen += map(str, range(first, last + 1))
    return chosen


def value_in(text: str, schema: Any, root: Schema) -> Any:
    """JSON, or else text where only text will do. A slip in JSON, or a yes meant for a menu, is still refused."""
    wants_text = {each.get("type") for each in options_of(schema, root, set())} == {"string"}
    is_json_or_slip = re.match(r"""\s*(["'\[{]|(null|None|y|yes|n|no)?\s*$)""", text)
    return text.strip() if wants_text and not is_json_or_slip else from_json(text)


def amendments_in(texts: Iterable[str], run: Run, request: Request, earlier: Amendments | None = None) -> Amendments:
    """Parse amendments such as "2.amount=20"."""
    amendments = dict(earlier or {})
    parameters = {each.id: run._state.tools.get(each.tool, {}).get("parameters", {}) for each in request.changes}
    for text in texts:
        if not (found := re.fullmatch(r"\s*([0-9]+)\.([^=]+?)\s*=(.*)", text, re.DOTALL)):
            raise SurefootError(f"{text!r:.80} is not an amendment. Write it as ID.ARGUMENT=JSON, like 2.amount=20.")
        root = parameters.get(found[1], {})
        value = value_in(found[3], Parameters.of(root).schemas.get(found[2]), root)
        amendments[found[1]] = amendments.get(found[1], {}) | {found[2]: value}
    return amendments


def from_json(text: str) -> Any:
    try:
        return json.loads(text, parse_float=parse_float)
    except (ValueError, ArithmeticError, RecursionError):
        raise SurefootError(f"""{text!r:.80} is not JSON. Write it like 42, "text" or {{"id": 7}}.""") from None
