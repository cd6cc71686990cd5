"""A real model under each strategy and in a plain tool loop, on goals for three toolsets and a sample of BFCL.

python benchmarks/real_model.py RESULTS.jsonl [--model M] [--sets fresh bfcl] [--only plan loop] [--first N]

Each run is appended to the file as it ends, and is not made again. Delete its line to have it made anew.
The set `bfcl` needs SUREFOOT_TEST_DATA. With the default model, a run takes from 15 s to some minutes.
"""

import argparse
import asyncio
import json
import os
import random
import re
import runpy
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import other_toolsets
import psutil

from surefoot import Agent, Budget, Critic, Tool, tool
from surefoot.evals.judging import same_answer, unpaired
from surefoot.models.base import Message, ModelError, Request, ToolOffer, Usage
from surefoot.models.local.sources import FALLBACK
from surefoot.models.roles import resolve
from surefoot.strategies import NAMES
from surefoot.tools.catalog import Catalog

HERE = Path(__file__).parent
SHOP = HERE.parent / "examples" / "shop"
MODEL = f"local:{FALLBACK}"
STRATEGIES = {name: {"strategy": name} for name in NAMES if name != "auto"} | {"plan+critic": {"critic": Critic()}}
LOOP_PROMPT = "Reach the user's goal with the tools, then give the answer. If no tool fits, say so and call none."
LOOP_REPLY_TOKENS = 400  # As for a plan.
BFCL_CHARACTERS = 2500  # Of a row's question and tools, which a CPU must read anew for each.
is_same = partial(same_answer, tolerance=5e-7)  # To six decimal places.
YES_NO = {True: r"\b(true|yes)\b", False: r"\b(false|no|not)\b"}


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def bfcl_sample(count=12):
    """In every third row, no tool fits."""
    if not (rows := read_lines(Path(os.environ.get("SUREFOOT_TEST_DATA", ""), "bfcl", "calls.jsonl"))):
        raise SystemExit("The set bfcl needs bfcl/calls.jsonl in the folder that SUREFOOT_TEST_DATA names.")
    rows = [row for row in rows if "messages" not in row and not row["defects"] and row["tools"]]
    rows = [row for row in rows if len(row["question"] + json.dumps(row["tools"])) <= BFCL_CHARACTERS]
    random.Random(0).shuffle(rows)
    fitting, unfitting = (iter([row for row in rows if bool(row["calls"]) == fits]) for fits in (True, False))
    return [{**(row := next(unfitting if n % 3 == 2 else fitting)), "goal": row["question"]} for n in range(count)]


SETS = {
    "easy": lambda: [case for case in read_lines(SHOP / "plans.jsonl") if case["tier"] == "easy"],
    "medium": lambda: [case for case in read_lines(SHOP / "plans.jsonl") if case["tier"] == "medium"],
    "fresh": lambda: read_lines(HERE / "shop_fresh.jsonl"),
    "clinic": lambda: other_toolsets.cases(other_toolsets.clinic),
    "forge": lambda: other_toolsets.cases(other_toolsets.forge),
    "unseen": lambda: read_lines(HERE / "shop_unseen.jsonl"),
    "bfcl": bfcl_sample,
}


def fresh_tools(case):
    """With the list in which they log their writes. BFCL's only log their calls."""
    log = []
    if "toolset" in case:
        reads, writes = case["toolset"](log)
    elif "tools" not in case:
        reads, writes, log = map(runpy.run_path(str(SHOP / "shop.py")).get, ("READS", "WRITES", "LOG"))
    if "tools" not in case:
        return [*(tool(each, effect="read") for each in reads), *map(tool, writes)], log

    def record(name, /, **arguments):
        log.append([name, arguments])
        return "done"

    return [Tool.from_schema(**each, function=partial(record, each["name"])) for each in case["tools"]], log


async def plain_loop(goal, tools, model, most_calls):
    """The model's own tool calls, with every tool offered and every result shown whole."""
    catalog, messages, usage = Catalog(tools), [Message("user", goal)], Usage()
    offers = [ToolOffer(catalog.wire_name(each), each.description, each.parameters) for each in tools]
    status, answer, error = "waiting", None, None
    while status == "waiting" and usage.model_calls < most_calls:
        try:
            reply = await model.complete(Request(LOOP_PROMPT, messages, offers, max_tokens=LOOP_REPLY_TOKENS))
        except ModelError as failure:
            status, error = "failed", str(failure)
            break
        usage += reply.usage
        messages.append(Message("assistant", reply.text, calls=reply.calls, native=reply.native))
        if not reply.calls:
            status, answer = "done", reply.text
        for call in reply.calls:
            try:
                result = json.dumps(catalog.by_wire_name(call.name).function(**call.arguments), ensure_ascii=False)
            except Exception as failure:
                result = f"Error: {failure}"
            messages.append(Message("tool", result, answers=call))
    plan = "\n".join(f"{call.name}({call.arguments})" for message in messages for call in message.calls)
    return {"status": status, "answer": answer, "error": error, "plan": plan, "usage": asdict(usage)}


def attempt(name, case, model, most_calls):
    (tools, log), start = fresh_tools(case), time.monotonic()
    if name == "loop":
        run = asyncio.run(plain_loop(case["goal"], tools, resolve(model), most_calls))
    else:
        agent = Agent(tools, model=model, store=":memory:", budget=Budget(model_calls=most_calls), **STRATEGIES[name])
        run = agent.run(case["goal"]).to_dict()
    kept = {field: run[field] for field in ("status", "answer", "error", "plan", "usage")}
    return {**kept, "writes": log, "seconds": round(time.monotonic() - start, 1)}


def is_exact(answer, right):
    """The right value, or text that is its JSON."""
    if isinstance(answer, str) and not isinstance(right, str):
        with suppress(ValueError):
            answer = json.loads(answer.lower() if isinstance(right, bool) else answer)
    return is_same(right, answer)


def is_in_words(answer, right):
    """Text that holds each part of the right value, in order if it has one. It may hold wrong things too."""
    if not isinstance(answer, str):
        return False
    if isinstance(right, bool):
        return bool(re.search(YES_NO[right], answer, re.IGNORECASE))
    if isinstance(right, dict):
        return all(is_in_words(answer, each) for each in right.values())
    pattern = ".*".join(rf"(?<![\w.-]){spellings(part)}(?!\w|\.\d)" for part in listed(right))
    return bool(re.search(pattern, answer, re.IGNORECASE | re.DOTALL))


def spellings(value):
    """A pattern. A number may have commas between its thousands, and noughts at the end of its decimals."""
    if not isinstance(value, int | float):
        return re.escape(str(value))
    digits = re.escape(f"{value:,.12g}").replace(",", ",?")
    return digits + ("0*" if "." in digits else r"(\.0+)?")


def same_writes(made, right):
    """In any order. An email's wording is free."""

    def gist(write):
        return [write[0], {key: value for key, value in write[1].items() if key not in ("subject", "body")}]

    return not any(unpaired(right, made, lambda one, other: is_same(gist(one), gist(other))))


def is_accepted(value, accepted):
    """As BFCL has it: text is compared without case, spaces or punctuation, and a dict lists each key's values."""
    if isinstance(accepted, dict):
        return (
            isinstance(value, dict)
            and set(value) <= set(accepted)
            and all(any(is_accepted(value.get(k, ""), one) for one in listed(accepted[k])) for k in accepted)
        )
    if isinstance(accepted, list):
        return isinstance(value, list) and len(value) == len(accepted) and all(map(is_accepted, value, accepted))
    if isinstance(accepted, str) and isinstance(value, str):
        return re.sub(r"[ ,./\-_*^]", "", value.lower()) == re.sub(r"[ ,./\-_*^]", "", accepted.lower())
    return is_same(accepted, value)


def listed(values):
    return values if isinstance(values, list) else [values]


def has_gold_calls(made, accepted):
    left = [each for index, each in enumerate(made) if each not in made[:index]]
    for gold in accepted:
        match = [each for each in left if each[0] in gold and is_accepted(each[1], gold[each[0]])]
        if not match:
            return False
        left.remove(match[0])
    return not left


def verdict(result, case):
    if "tools" in case:
        return "exact" if has_gold_calls(result["writes"], case["accepted"]) else "wrong"
    if result["status"] != "done" or not same_writes(result["writes"], case["writes"]):
        return "wrong"
    answer, right = result["answer"], case["answer"]
    return "exact" if is_exact(answer, right) else "in words" if is_in_words(answer, right) else "wrong"


def report(results, sets):
    print("| set | under | exact | also in words | done, but wrong | calls | input tokens | output tokens | seconds |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, cases in sets.items():
        groups = {name: cases}
        if name == "fresh":
            groups = {f"{name}, {tier}": [c for c in cases if c["tier"] == tier] for tier in ("easy", "medium")}
        if name == "bfcl":
            groups = {name + tail: [c for c in cases if bool(c["calls"]) != bool(tail)] for tail in ("", ", no fit")}
        for title, group in groups.items():
            for under in (*STRATEGIES, "loop"):
                if runs := [(results[under, case["id"]], case) for case in group if (under, case["id"]) in results]:
                    verdicts = [verdict(*pair) for pair in runs]
                    units = ("model_calls", "input_tokens", "output_tokens")
                    totals = [sum(run["usage"][unit] for run, _ in runs) for unit in units]
                    totals.append(round(sum(run["seconds"] for run, _ in runs)))
                    cells = [
                        title,
                        f"`{under}`",
                        f"{verdicts.count('exact')} of {len(runs)}",
                        verdicts.count("in words"),
                        sum(run["status"] == "done" and verdict(run, case) == "wrong" for run, case in runs),
                    ]
                    print("|", " | ".join([*map(str, cells), *(f"{total:,}" for total in totals)]), "|")


def watch_memory(peak):
    """Keep in `peak` the most that this process and the model's have held together."""
    while True:
        with suppress(psutil.Error):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            peak[0] = max(peak[0], sum(each.memory_info().rss for each in family))
        time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["easy"])
    parser.add_argument("--only", nargs="*", choices=[*STRATEGIES, "loop"], default=["plan", "loop"])
    parser.add_argument("--first", type=int, help="run only so many cases of each set")
    parser.add_argument("--calls", type=int, default=14, help="the most model calls in a run")
    options = parser.parse_args()
    peak = [0]
    threading.Thread(target=watch_memory, args=(peak,), daemon=True).start()
    sets = {name: SETS[name]() for name in options.sets}
    results = {(r["strategy"], r["case"]): r for r in read_lines(options.results) if r["model"] == options.model}
    for under in options.only:
        for case in (case for cases in sets.values() for case in cases[: options.first]):
            if (under, case["id"]) not in results:
                result = {"strategy": under, "case": case["id"], "model": options.model}
                result |= attempt(under, case, options.model, options.calls)
                results[under, case["id"]] = result = {**result, "verdict": verdict(result, case)}
                with options.results.open("a", encoding="utf-8") as file:
                    print(json.dumps(result, ensure_ascii=False), file=file)
                print(f"{under} {case['id']}: {result['verdict']}, {result['seconds']} s", flush=True)
    report(results, sets)
    print(f"Peak memory: {peak[0] / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
