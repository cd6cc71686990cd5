"""Each strategy, and the default with a critic, on the first five easy goals of the shop, under one budget.

python benchmarks/strategies.py RESULTS.jsonl [--model MODEL] [--only NAME ...]

Each run is appended to the file as it ends, and is not made again. Delete its line to have it made anew.
"""

import argparse
import json
import re
import runpy
import time
from contextlib import suppress
from pathlib import Path

from surefoot import Agent, Budget, Critic, tool
from surefoot.strategies import NAMES

SHOP = Path(__file__).parents[1] / "examples" / "shop"
MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
GOALS = 5
BUDGET = Budget(model_calls=14)
CONTESTANTS = {name: {"strategy": name} for name in NAMES if name != "auto"} | {"plan+critic": {"critic": Critic()}}


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def attempt(name, case, model):
    shop = runpy.run_path(str(SHOP / "shop.py"))
    tools = [*(tool(each, effect="read") for each in shop["READS"]), *shop["WRITES"]]
    agent = Agent(tools, model=model, store=":memory:", budget=BUDGET, **CONTESTANTS[name])
    start = time.monotonic()
    run = agent.run(case["goal"]).to_dict()
    return {
        "strategy": name,
        "case": case["id"],
        "model": model,
        **{field: run[field] for field in ("status", "answer", "error", "plan", "usage")},
        "writes": shop["LOG"],
        "seconds": round(time.monotonic() - start),
    }


def is_exact(answer, right):
    """The right value, or text that is its JSON."""
    if isinstance(answer, str) and not isinstance(right, str):
        with suppress(ValueError):
            answer = json.loads(answer.lower() if isinstance(right, bool) else answer)
    return answer == right and isinstance(answer, bool) == isinstance(right, bool)


def is_in_words(answer, right):
    """Text that holds each part of the right value, in order. It may hold wrong things too."""
    parts = [f"{part:g}" if type(part) is float else str(part) for part in (right if type(right) is list else [right])]
    pattern = ".*".join(rf"(?<![\w.-]){re.escape(part)}(\.0+)?(?!\w|\.\d)" for part in parts)
    return isinstance(answer, str) and bool(re.search(pattern, answer, re.IGNORECASE | re.DOTALL))


def report(results, cases):
    print("| strategy | exact | also in words | out of budget | model calls | input tokens | output tokens |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in CONTESTANTS:
        if not (runs := [each for each in results if each["strategy"] == name]):
            continue
        done = [each for each in runs if each["status"] == "done" and each["writes"] == cases[each["case"]]["writes"]]
        pairs = [(each["answer"], cases[each["case"]]["answer"]) for each in done]
        cells = [
            f"`{name}`",
            f"{sum(is_exact(*pair) for pair in pairs)} of {len(runs)}",
            sum(is_in_words(*pair) and not is_exact(*pair) for pair in pairs),
            sum(each["status"] == "waiting" for each in runs),
            *(
                f"{sum(each['usage'][unit] for each in runs):,}"
                for unit in ("model_calls", "input_tokens", "output_tokens")
            ),
        ]
        print("|", " | ".join(map(str, cells)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--only", nargs="*", choices=CONTESTANTS, default=list(CONTESTANTS))
    options = parser.parse_args()
    easy = [case for case in read_lines(SHOP / "plans.jsonl") if case["tier"] == "easy"]
    cases = {case["id"]: case for case in easy[:GOALS]}
    results = [each for each in read_lines(options.results) if each["model"] == options.model]
    for name in options.only:
        for case in cases.values():
            if not any((each["strategy"], each["case"]) == (name, case["id"]) for each in results):
                results.append(attempt(name, case, options.model))
                with options.results.open("a", encoding="utf-8") as file:
                    print(json.dumps(results[-1], ensure_ascii=False), file=file)
    report(results, cases)


if __name__ == "__main__":
    main()
