"""Surefoot beside its peers. Run `python -m benchmarks.peers` from the repository's root; it prints Markdown."""

import argparse
import json
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

PARTS = {
    "engine": ["langgraph.checkpoint.sqlite", "dbos"],
    "goals": ["langchain", "langchain_openai"],
    "tasks": ["pydantic_ai_harness"],
}
INSTALL = """Install the peers, best in an environment of their own:
    pip install -e . -r benchmarks/peers/requirements.txt
    pip install --no-deps pydantic-ai-harness==0.81.0"""


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="engine, goals or tasks; all by default")
    parser.add_argument("--quick", action="store_true", help="one round at small sizes")
    parser.add_argument("--cap", type=float, default=10, metavar="SECONDS", help="for one run in the part engine (10)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every measurement there too")
    given = parser.parse_args()
    parts = given.parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if not 0 < given.cap < 10**6:
        parser.error("--cap is a number of seconds above 0")
    if given.json and not given.json.parent.is_dir():
        parser.error(f"there is no folder {given.json.parent}")
    if missing := [module for part in parts for module in ["surefoot", *PARTS[part]] if not _is_installed(module)]:
        parser.exit(2, f"Missing: {', '.join(dict.fromkeys(missing))}. {INSTALL}\n")
    results = {}
    for part in parts:
        measure = import_module(f"benchmarks.peers.{part}").main
        arguments = {"engine": [given.quick, given.cap], "goals": [given.quick], "tasks": [["--quick"] * given.quick]}
        results[part] = measure(*arguments[part])
        if given.json:
            given.json.write_text(json.dumps(results, indent=1))


main()
