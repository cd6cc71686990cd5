"""Saved results in words: a conversation's transcript, and the contenders side by side."""

import json
from collections import defaultdict
from collections.abc import Iterator
from os.path import commonprefix
from pathlib import Path
from typing import Any

from surefoot.evals.judging import wilson
from surefoot.evals.results import percent
from surefoot.values.preview import clip

Entry = dict[str, Any]
_CACHED_PRICE = 0.1
METHOD = """Billed input: the longest start of a request that an earlier request also had costs a tenth.
Requests are read on the wire, in the order tools, system prompt, messages.
The tokens that the provider reports are split by characters."""


def billed(requests: list[Entry]) -> float:
    """Input tokens as they would be billed, if these requests shared a cache that never expires."""
    total, previous = 0.0, ""
    # In sorted order, the request that shares most with this one is the one before. The order of sending is no matter.
    for text, tokens in sorted(("\n".join(each["prompt"]), each["input_tokens"]) for each in requests):
        cached = len(commonprefix([previous, text])) / len(text)  # noqa: RUF071
        total += tokens * (1 - cached + cached * _CACHED_PRICE)
        previous = text
    return total


def tables(folder: Path) -> str:
    """For each benchmark, the totals and each case, on the cases that all its contenders have finished."""
    saved: dict[str, dict[str, dict[int, Entry]]] = defaultdict(lambda: defaultdict(dict))
    for path in sorted(folder.glob("*/*/*.json")):
        result = json.loads(path.read_text(encoding="utf-8"))
        saved[result["benchmark"]][result["contender"]][result["case"]] = result
    if not saved:
        raise ValueError(f"{folder} holds no results.")
    return "\n".join([*(line for name, results in saved.items() for line in _table(name, results)), METHOD])


def _table(name: str, results: dict[str, dict[int, Entry]]) -> Iterator[str]:
    numbers = [set(each) for each in results.values()]
    cases, partial = sorted(set.intersection(*numbers)), sorted(set.union(*numbers) - set.intersection(*numbers))
    models = sorted({result["model"] for each in results.values() for result in each.values()})
    yield f"## {name}: {len(cases)} conversations on {', '.join(models)}\n"
    if partial:
        yield f"Left out, as only one contender has finished them: {', '.join(map(str, partial))}.\n"
    if not cases:
        return
    totals = [_totals([each[case] for case in cases]) for each in results.values()]
    compares = len(totals) == 2
    rows = [["", *results, *["surefoot / loop"] * compares]]
    for measure in totals[0]:
        values = [each[measure] for each in totals]
        ratio = f"{values[1] / values[0]:.2f}" if compares and values[0] else ""
        rows.append([measure, *(f"{value:,.0f}" for value in values), *[ratio] * compares])
    intervals = (" to ".join(map(percent, wilson(each["right"], len(cases)))) for each in totals)
    rows.insert(2, ["95% interval", *intervals, *[""] * compares])
    yield from _markdown(rows)
    yield from _markdown(
        [["case", *results], *([str(n), *(_cell(each[n]) for each in results.values())] for n in cases)]
    )


def _totals(results: list[Entry]) -> dict[str, float]:
    conversations = [_answered(result, "request") for result in results]
    requests = [request for each in conversations for request in each]
    return {
        "right": sum(not result["fault"] for result in results),
        "user turns": sum(map(_turns, results)),
        "model calls": len(requests),
        "input tokens": sum(each["input_tokens"] for each in requests),
        "output tokens": sum(each["output_tokens"] for each in requests),
        "billed input, a cache for each conversation": sum(map(billed, conversations)),
        "billed input, one cache for all": billed(requests),
        "the customer's model calls": sum(len(_answered(result, "customer")) for result in results),
    }


def _answered(result: Entry, kind: str) -> list[Entry]:
    return [entry for entry in result["log"] if entry["kind"] == kind and "reply" in entry]


def _turns(result: Entry) -> int:
    return sum(entry["kind"] == "user" for entry in result["log"])


def _cell(result: Entry) -> str:
    return f"{'FAIL' if result['fault'] else 'pass'}, calls {len(_answered(result, 'request'))}, turns {_turns(result)}"


def _markdown(rows: list[list[str]]) -> Iterator[str]:
    yield from (f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))
    yield ""


def transcript(title: str, entries: list[Entry], verdict: str) -> str:
    lines, requests, is_first = [f"# {title}"], 0, True
    for entry in entries:
        match entry["kind"]:
            case "user":
                lines.append(f"\n=== USER: {entry['text']}")
                is_first = True
            case "request":
                requests += 1
                purpose = entry.get("purpose") or ("tool calls" if entry.get("calls") else "reply")
                lines.append(f"\n--- request {requests}: {purpose}, {entry.get('input_tokens', 0):,} tokens in")
                if "purpose" in entry and not is_first:  # Why the turn needs another call.
                    lines.append(f"[told: {clip(entry['prompt'][-1], 2000)}]")
                lines += filter(None, [entry.get("reply", "(no reply)"), *entry.get("calls", ())])
                is_first = False
            case "tool":
                result = clip(json.dumps(entry["result"]), 600)
                lines.append(f"  > {entry['tool']}({json.dumps(entry['arguments'])}) gave {result}")
            case "note":
                lines.append(f"[{entry['text']}]")
            case "agent":
                lines.append(f"\n=== AGENT: {entry['text']}")
    return "\n".join([*lines, f"\n=== VERDICT: {verdict}\n"])
