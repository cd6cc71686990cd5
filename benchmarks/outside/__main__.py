"""Surefoot beside Pydantic AI's loop, on BFCL multi-turn and tau-bench retail. Run it from the repository's root."""

import argparse
import asyncio
import re
from pathlib import Path

from pydantic_ai.exceptions import UserError

from benchmarks.outside import gold
from benchmarks.outside.bfcl import Bfcl
from benchmarks.outside.report import tables
from benchmarks.outside.running import CONTENDERS, Contest, run
from benchmarks.outside.tau import Tau
from surefoot import SurefootError

BENCHMARKS = {"bfcl": Bfcl, "tau": Tau}


def chosen(text: str | None, numbers: list[int]) -> list[int]:
    """The cases that "3,7,21-39" names. A range takes those that the benchmark has."""
    found = set() if text else set(numbers)
    for part in text.split(",") if text else ():
        if not (ends := re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())):
            raise ValueError(f"Name cases like 3,7,21-39, not {part!r}.")
        if not (within := {each for each in numbers if int(ends[1]) <= each <= int(ends[2] or ends[1])}):
            raise ValueError(f"There is no case {part}. They go {numbers[0]}, {numbers[1]} and so on to {numbers[-1]}.")
        found |= within
    return sorted(found)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outside", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in BENCHMARKS:
        each = commands.add_parser(name, help="hold its conversations, except those that have a saved result")
        each.add_argument("folder", type=Path, help="the benchmark's checkout")
        each.add_argument("--cases", metavar="3,7,21-39", help="all by default")
        each.add_argument("--model", required=True, metavar="PROVIDER:NAME")
        each.add_argument("--url", help="the model's address, if not the provider's own")
        each.add_argument("--contender", choices=CONTENDERS, help="both by default")
        each.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for results and transcripts")
        each.add_argument("--jobs", type=int, default=8, metavar="N", help="conversations at once (8)")
        each.set_defaults(customer_model=None, customer_url=None)
        if name == "tau":
            each.add_argument("--customer-model", metavar="PROVIDER:NAME", help="--model, at --url, by default")
            each.add_argument("--customer-url", metavar="URL")
    each = commands.add_parser("gold", help="run BFCL's gold calls as plans, with no model")
    each.add_argument("folder", type=Path, help="BFCL's checkout")
    each.add_argument("--cases", metavar="3,7,21-39", help="all by default")
    commands.add_parser("table", help="print saved results side by side").add_argument("out", type=Path)
    return parser


def _contest(given: argparse.Namespace) -> Contest:
    if given.jobs < 1:
        raise ValueError("--jobs is a whole number above 0.")
    benchmark = BENCHMARKS[given.command](given.folder)
    return Contest(
        name=given.command,
        benchmark=benchmark,
        numbers=chosen(given.cases, benchmark.numbers),
        contenders=[given.contender] if given.contender else list(CONTENDERS),
        model=given.model,
        url=given.url,
        customer_model=given.customer_model or given.model,
        customer_url=given.customer_url or (None if given.customer_model else given.url),
        out=given.out,
        jobs=given.jobs,
    )


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    try:
        if given.command == "gold":
            outcome = gold.run(given.folder, chosen(given.cases, Bfcl(given.folder).numbers))
            print(outcome)
            return int(bool(outcome.wrong))
        if given.command != "table" and not asyncio.run(run(_contest(given))):
            return 1
        print(tables(given.out))
    except (ValueError, UserError, SurefootError) as error:
        parser.exit(2, f"{error}\n")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
