"""An evaluation as one HTML file, with no script, so that any CI server can show it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from surefoot.evals.results import HEADINGS, UNITS, Result, Score, cells, scores
from surefoot.util.english import counted
from surefoot.values.preview import clip
from surefoot.views.values import legible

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
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)} - Surefoot</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{_text(title)}</h1>
<div class="wide"><table>
<tr>{_cells("th", HEADINGS[:5])}<td></td>{_cells("th", HEADINGS[5:])}</tr>
{"".join(map(_row, every))}</table></div>
<p class="quiet">{UNITS} {_text(note)}</p>
{"".join(runs)}
</body>
</html>
"""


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
