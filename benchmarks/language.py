"""A plan's own expressions beside CPython's, in one run and under the default limits, with the loop's longest stall."""

import asyncio
import random
import time

from surefoot import Agent, tool

RECORDS = 200_000
ROUNDS = 5
WORK = {
    "Filter": 'result = [r for r in rows if r["amount"] > 50]',
    "Group": 'result = {}\nfor r in rows:\n    result.setdefault(r["city"], []).append(r)',
    "Sum for each key": 'result = {}\nfor r in rows:\n    result[r["city"]] = result.get(r["city"], 0) + r["amount"]',
    "Count in a defaultdict": 'result = defaultdict(int)\nfor r in rows:\n    result[r["city"]] += 1',
    "Sum of a generator": 'result = [sum(r["amount"] for r in rows if r["paid"])]',
    "Sort": 'result = sorted(rows, key=lambda r: r["amount"])',
    "Sort by two keys": 'result = sorted(rows, key=lambda r: (r["city"], -r["amount"]))',
    "Distinct values": 'result = {r["name"] for r in rows}',
    "Make rows and text": """result = [{"text": f"{r['name'].upper()}: {r['amount']:.2f}"} for r in rows]""",
    "Call a function": 'def net(r, tax=0.2):\n    return r["amount"] * (1 - tax)\nresult = [net(r) for r in rows]',
    "Arithmetic, for": "total = 0\nfor i in range(1_000_000):\n    total += i * i % 7\nresult = [total]",
    "Arithmetic, while": "i = total = 0\nwhile i < 1_000_000:\n    total += i * i % 7\n    i += 1\nresult = [total]",
}


def records() -> list[dict]:
    pick = random.Random(1)
    return [
        {
            "id": number,
            "name": f"customer {pick.randrange(50_000)}",
            "city": f"city {pick.randrange(500)}",
            "amount": round(pick.uniform(0, 100), 2),
            "paid": pick.random() < 0.7,
        }
        for number in range(RECORDS)
    ]


def under_cpython(text: str, rows: list[dict]) -> tuple[float, int]:
    code, names = compile(text, "work", "exec"), {"rows": rows}
    exec("from collections import defaultdict", names)
    began = time.perf_counter()
    exec(code, names)
    return time.perf_counter() - began, len(names["result"])


async def as_plan(text: str, rows: list[dict]) -> tuple[float, int, float, float]:
    """The time between two marks around the work, its result's length, and the longest stall there and in the run."""
    marks: list[float] = []
    turns: list[float] = []

    async def mark(value: int) -> int:
        marks.append(time.perf_counter())
        return 0

    async def watch() -> None:
        while True:
            turns.append(time.perf_counter())
            await asyncio.sleep(0.001)

    agent = Agent([tool(lambda: rows, name="load", effect="read"), tool(mark, effect="read")], store=":memory:")
    watching = asyncio.create_task(watch())
    # A branch that may end the plan holds back all that follows it.
    start = 'rows = load()\nif mark(len(rows)):\n    give_up("never")\n'
    run = await agent.arun(plan=f"{start}{text}\nmark(len(result))\nanswer(len(result))")
    watching.cancel()
    assert run.status == "done", run.error
    gaps = list(zip(turns, [*turns[1:], time.perf_counter()], strict=True))
    within = max(end - begin for begin, end in gaps if end > marks[0] and begin < marks[1])
    return marks[1] - marks[0], run.answer, within, max(end - begin for begin, end in gaps)


def main() -> None:
    rows = records()
    print(f"{'':24}{'CPython':>10}{'a plan':>10}{'times':>7}{'longest stall':>15}{'with loading':>14}")
    for name, text in WORK.items():
        theirs, length = min(under_cpython(text, rows) for _ in range(ROUNDS))
        times, lengths, stalls, whole = zip(*(asyncio.run(as_plan(text, rows)) for _ in range(3)), strict=True)
        assert set(lengths) == {length}
        ours = min(times)
        print(
            f"{name:24}{theirs * 1e3:7.0f} ms{ours * 1e3:7.0f} ms{ours / theirs:7.1f}"
            f"{max(stalls) * 1e3:12.0f} ms{max(whole) * 1e3:11.0f} ms",
            flush=True,
        )


if __name__ == "__main__":
    main()
