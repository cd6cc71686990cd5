"""Times the first answer on a large, clean CSV file, beside DuckDB's own read_csv.

    python benchmarks/large_tables.py [--megabytes 100 1000] [--repeats 3]

Each case runs in a new process. Its clock starts when the imports are done, and so takes in the start of the process
that reads tables. A scripted model stands for the planner, and is briefed as a real one is. The files are made in a
temporary folder, and are in the page cache. The figures are medians.
"""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

QUERY = "SELECT region, sum(revenue) AS total FROM {} GROUP BY 1 ORDER BY 1"
WIDE = "SELECT max(product), max(date), sum(units * revenue), max(id), max(region), count(returned) FROM {}"
ROWS = """
    SELECT i AS id, DATE '2020-01-01' + (i % 1500)::INT AS date,
        ['West', 'East', 'North', 'South'][1 + i % 4] AS region,
        ['Boots', 'Jacket', 'Tent', 'Backpack', 'Lamp'][1 + i % 5] AS product, 1 + i % 9 AS units,
        (hash(i) % 200000 / 100)::DECIMAL(9, 2) AS revenue, ['No', 'Yes'][1 + i % 2] AS returned
    FROM range({}) AS numbers(i)
"""
ROWS_A_MEGABYTE = 23_100


def make(file, megabytes):
    import duckdb

    duckdb.sql(ROWS.format(megabytes * ROWS_A_MEGABYTE)).write_csv(str(file))


def with_duckdb(file, query):
    import duckdb

    return lambda: duckdb.sql(query.format(f"read_csv('{file}')")).fetchall()


def with_surefoot(file, query):
    from surefoot import Agent, folder_tools
    from surefoot.testing import ScriptedModel

    goal, plan = ("Sum up sales.csv", f"answer(sql({query.format('sales')!r}))") if query else ("Say hi", "answer([])")
    agent = Agent(folder_tools(file.parent), model=ScriptedModel([plan]), store=":memory:")

    def answer():
        run = agent.run(goal)
        assert run.status == "done", run.error
        return [tuple(row.values()) for row in run.answer]

    return answer


def measured(prepare, file, query):
    """The answer, seconds, processor seconds, and peak megabytes of this process and its children together."""
    import psutil

    work = prepare(file, query)
    start, used = time.perf_counter(), time.process_time()
    answer = work()
    seconds, used = time.perf_counter() - start, time.process_time() - used
    for child in psutil.Process().children():
        child.kill()
        child.wait()
    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = (own.ru_maxrss + children.ru_maxrss) / (1e6 if sys.platform == "darwin" else 1e3)
    return answer, seconds, used + children.ru_utime + children.ru_stime, peak


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def agree(ours, theirs):
    pairs = (pair for rows in zip(ours, theirs, strict=True) for pair in zip(*rows, strict=True))
    return all(math.isclose(a, b) if isinstance(a, float) else a == b for a, b in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| file | goal | by | seconds | processor seconds | peak MB |\n|---|---|---|---|---|---|")
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            apart(make, file := Path(folder, "sales.csv"), megabytes)
            for goal, query in {"A sum by group": QUERY, "All seven columns": WIDE, "No table": ""}.items():
                ways = {"DuckDB": with_duckdb, "Surefoot": with_surefoot} if query else {"Surefoot": with_surefoot}
                rounds = [[apart(measured, way, file, query) for way in ways.values()] for _ in range(options.repeats)]
                assert all(agree(each[-1][0], each[0][0]) for each in rounds), "The answers differ."
                for name, trials in zip(ways, zip(*rounds, strict=True), strict=True):
                    seconds, used, peak = (statistics.median(trial[at] for trial in trials) for at in (1, 2, 3))
                    size = f"{file.stat().st_size / 1e6:,.0f} MB"
                    print(f"| {size} | {goal} | {name} | {seconds:.2f} | {used:.2f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
