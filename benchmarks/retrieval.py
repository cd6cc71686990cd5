"""How often a search finds the tools that a BFCL question needs, and how long one takes among 10,000 tools.

python benchmarks/retrieval.py CALLS.jsonl [--embedder NAME]

Each line of the file has an `id`, a `question`, its `tools` (name, description, parameters) and its gold `calls`.
"""

import argparse
import hashlib
import json
import statistics
import time
from collections import Counter
from itertools import cycle, islice

from surefoot.tools.catalog import Catalog
from surefoot.tools.retrieval import ToolIndex, embedder_named
from surefoot.tools.tool import Tool

LIMIT = 16
MANY = 10_000


def questions(rows):
    """Every distinct definition, and the rows that need a tool."""
    definitions = {json.dumps(each, sort_keys=True): each for row in rows for each in row["tools"]}
    return list(definitions.values()), [row for row in rows if row["calls"]]


def catalog_of(definitions):
    """Many definitions share a name, which tools may not. Trailing `#` signs tell them apart, and are no word."""
    seen = Counter()
    tools = []
    for each in definitions:
        name = each["name"] + "#" * seen[each["name"]]
        tools.append(Tool.from_schema(name, each["description"], each["parameters"], dict))
        seen[each["name"]] += 1
    return Catalog(tools)


def half(row):
    return "held-out" if hashlib.sha256(row["id"].encode()).digest()[0] % 2 else "development"


def is_served(index, row):
    found = {tool.name.rstrip("#") for tool in index.search(row["question"], LIMIT)}
    return all(call["name"] in found for call in row["calls"])


def report_recall(definitions, rows, embedder):
    index = ToolIndex(catalog_of(definitions), embedder)
    served = {row["id"] for row in rows if is_served(index, row)}
    groups = {name: [row for row in rows if half(row) == name] for name in ("development", "held-out")}
    groups["all rows"] = rows
    groups["several tools"] = [row for row in rows if len({call["name"] for call in row["calls"]}) > 1]
    print(f"Rows with every needed name in the top {LIMIT} of {len(definitions)} definitions")
    for name, group in groups.items():
        count = sum(row["id"] in served for row in group)
        print(f"  {name:14}{count:4} of {len(group):3}  {count / max(len(group), 1):.1%}")


def report_speed(definitions, rows, embedder):
    copies = enumerate(islice(cycle(definitions), MANY))
    catalog = catalog_of(each | {"name": f"server{n // len(definitions)}.{each['name']}"} for n, each in copies)
    index, building = timed(ToolIndex, catalog, embedder)
    times = sorted(timed(index.search, row["question"], LIMIT)[1] * 1000 for row in rows)
    print(f"Among {len(catalog):,} tools: indexed in {building:.1f} s")
    print(f"  a search: median {statistics.median(times):.1f} ms, slowest {times[-1]:.1f} ms, of {len(times)}")


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=argparse.FileType(encoding="utf-8"))
    parser.add_argument("--embedder", type=embedder_named)
    options = parser.parse_args()
    definitions, rows = questions([json.loads(line) for line in options.calls])
    report_recall(definitions, rows, options.embedder)
    report_speed(definitions, rows, options.embedder)


if __name__ == "__main__":
    main()
