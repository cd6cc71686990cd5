"""An evaluation's results: each run's, the scores over them, and those as JSON, a table and an HTML page."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from statistics import fmean, median
from typing import Any

from surefoot.evals.judging import wilson
from surefoot.formatting import html_page, legible
from surefoot.models.base import Usage
from surefoot.util.english import counted
from surefoot.values.preview import clip


@dataclass(frozen=True, kw_only=True)
class Result:
    """One run of one case. `status` is the run's, or else "timed out", "crashed", "error" or "unrecorded"."""

    case: str  # Its id.
    passed: bool
    reason: str  # Why it did not pass, or empty.
    model: str  # The planner's.
    strategy: str
    repeat: int  # From 1.
    status: str
    goal: str = field(repr=False)
    tier: str | None = field(repr=False)
    answer: Any = field(repr=False)  # As JSON data.
    plan: str | None = field(repr=False)  # The last one.
    changes: list[list[Any]] = field(repr=False)  # Those that were made, as [tool, arguments].
    usage: Usage = field(repr=False)
    seconds: float = field(repr=False)  # Of the run, without loading the agent.


@dataclass(frozen=True, kw_only=True)
class Score:
    """The score of one model under one strategy. `usage` and `seconds` are totals."""

    model: str
    strategy: str
    tier: str | None  # None for all the cases.
    cases: int
    runs: int
    passed: int
    success: float
    interval: tuple[float, float]
    usage: Usage
    seconds: float
    median_seconds: float


def scores(results: Sequence[Result]) -> list[Score]:
    """For each model and strategy, the score on all the cases, and then on each tier if there are several."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.model, result.strategy].append(result)
    found = []
    for group in groups.values():
        found.append(_score(group, None))
        if len(tiers := dict.fromkeys(each.tier for each in group)) > 1:
            found += [_score([each for each in group if each.tier == tier], tier) for tier in tiers if tier]
    return found


def _score(results: Sequence[Result], tier: str | None) -> Score:
    by_case: dict[str, list[bool]] = defaultdict(list)
    for result in results:
        by_case[result.case].append(result.passed)
    passed, times = sum(each.passed for each in results), [each.seconds for each in results]
    return Score(
        model=results[0].model,
        strategy=results[0].strategy,
        tier=tier,
        cases=len(by_case),
        runs=len(results),
        passed=passed,
        success=passed / len(results),
        # Repeats of a case tend to end alike, so the sample is the cases, each worth its share of passes.
        interval=wilson(sum(map(fmean, by_case.values())), len(by_case)),
        usage=sum((each.usage for each in results), Usage()),
        seconds=sum(times),
        median_seconds=median(times),
    )


def as_data(results: Sequence[Result]) -> dict[str, Any]:
    every = scores(results)
    summary = []
    for whole in (each for each in every if each.tier is None):
        tiers = [each for each in every if each.tier and (each.model, each.strategy) == (whole.model, whole.strategy)]
        summary.append(_without(whole, "tier") | {"tiers": [_without(each, "model", "strategy") for each in tiers]})
    return {"summary": summary, "results": list(map(asdict, results))}


def _without(score: Score, *names: str) -> dict[str, Any]:
    return {name: value for name, value in asdict(score).items() if name not in names}


# The table


HEADINGS = ("model", "strategy", "passed", "success", "95% interval", "calls", "tokens", "cost", "time")
UNITS = "Calls, tokens and cost are means for a run, and time is the median."


def cells(score: Score) -> list[str]:
    usage, runs = score.usage, score.runs
    return [
        *((score.model, score.strategy) if score.tier is None else (f"  {score.tier}", "")),
        f"{score.passed}/{runs}",
        percent(score.success),
        " to ".join(map(percent, score.interval)),
        f"{usage.model_calls / runs:.1f}",
        f"{(usage.input_tokens + usage.output_tokens) / runs:,.0f}",
        f"${usage.cost / runs:,.4f}" if usage.cost else "-",
        f"{score.median_seconds:,.2f} s",
    ]


def percent(share: float) -> str:
    """A share as a whole percentage. One failure in a thousand is not 100%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


# The HTML page


_STYLE = """
:root { color-scheme: light dark; --line: light-dark(#e1e4ea, #2a303c); --quiet: light-dark(#5d6676, #9aa3b4); }
body { margin: 32px auto; padding: 0 16px; max-width: 1000px; font: 14px/1.5 system-ui, sans-serif;
  background: light-dark(#ffffff, #0f1218); color: light-dark(#1a1e27, #e5e8ee); }
h1, summary, pre, p { overflow-wrap: anywhere; }
h1 { font-size: 21px; }
h2 { margin-top: 32px; font-size: 16px; }
h3 { margin: 12px 0 2px; font-size: 12px; color: var(--quiet); }
.wide { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 8px; border-bottom: 1px solid var(--line); text-align: right; white-space: pre; }
tr > :nth-child(-n + 2) { text-align: left; }
th, .tier, .quiet { color: var(--quiet); }
svg { width: 120px; height: 10px; fill: light-dark(#3b56d9, #8ea4ff); }
details { padding: 6px 0; border-bottom: 1px solid var(--line); }
details > div { margin: 8px 0 12px 16px; }
summary { cursor: pointer; }
pre { margin: 0; padding: 8px; font-size: 13px; white-space: pre-wrap; background: light-dark(#f1f3f6, #1f242e); }
.pass { color: light-dark(#15733d, #56c98a); }
.fail { color: light-dark(#bd2a25, #ff8c85); }
"""


def page(title: str, results: Sequence[Result], note: str = "") -> str:
    """An evaluation as one HTML file, with no script, so that any CI server can show it."""
    every = scores(results)
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in sorted(results, key=lambda each: each.passed):
        groups[result.model, result.strategy].append(result)
    runs = (
        part
        for whole in every
        if whole.tier is None
        for part in (
            f"<h2>{_text(whole.model)}, {_text(whole.strategy)}</h2>",
            *map(_run, groups[whole.model, whole.strategy]),
        )
    )
    body = f"""<h1>{_text(title)}</h1>
<div class="wide"><table>
<tr>{_cells("th", HEADINGS[:5])}<td></td>{_cells("th", HEADINGS[5:])}</tr>
{"".join(map(_row, every))}</table></div>
<p class="quiet">{UNITS} {_text(note)}</p>
{"".join(runs)}"""
    return html_page(_text(title), _STYLE, "style-src 'unsafe-inline'", body)


def _text(text: str, size: int = 20_000) -> str:
    return escape(legible(clip(text, size)))


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{_text(text, 100)}</{tag}>" for text in texts)


def _row(score: Score) -> str:
    (low, high), texts = score.interval, cells(score)
    bar = (
        '<svg viewBox="-5 0 110 10" aria-hidden="true"><rect y="4.5" width="100" height="1" opacity="0.3"/>'
        f'<rect x="{100 * low:.1f}" y="2" width="{100 * (high - low):.1f}" height="6" rx="3" opacity="0.4"/>'
        f'<circle cx="{100 * score.success:.1f}" cy="5" r="4"/></svg>'
    )
    kind = ' class="tier"' if score.tier else ""
    return f"<tr{kind}>{_cells('td', texts[:5])}<td>{bar}</td>{_cells('td', texts[5:])}</tr>\n"


def _run(result: Result) -> str:
    word, usage = "pass" if result.passed else "fail", result.usage
    name = result.case + f" #{result.repeat}" * (result.repeat > 1)
    tokens = counted(usage.input_tokens + usage.output_tokens, "token")
    spent = f"{counted(usage.model_calls, 'call')}, {tokens}, {result.seconds:.2f} s"
    shown = _text(result.reason or result.goal, 160)
    return (
        f'<details><summary><b class="{word}">{word}</b> <b>{_text(name, 100)}</b> <bdi>{shown}</bdi></summary>'
        f'<div><p class="quiet">{result.status}: {spent}</p>{"".join(_parts(result))}</div></details>\n'
    )


def _parts(result: Result) -> Iterator[str]:
    parts = {
        "Why it failed": result.reason,
        "Goal": result.goal,
        "Last plan": result.plan,
        "Answer": json.dumps(result.answer, ensure_ascii=False) if result.status == "done" else "",
        "Changes": "\n".join(json.dumps(each, ensure_ascii=False) for each in result.changes),
    }
    return (f"<h3>{heading}</h3><pre>{_text(text)}</pre>" for heading, text in parts.items() if text)
