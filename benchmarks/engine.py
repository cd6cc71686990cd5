"""What the engine costs: a step, a schedule, ten times the size, and starting up. Runs use a store on disk."""

import asyncio
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from surefoot import Agent, tool


@tool(effect="read")
def plus(number: int) -> int:
    return number + 1


@tool(effect="read")
async def aplus(number: int) -> int:
    return number + 1


@tool(effect="read")
async def pause(seconds: float, after: list) -> None:
    await asyncio.sleep(seconds)


@tool(effect="read")
def block(seconds: float, after: list) -> None:
    time.sleep(seconds)


def lines(name: str, steps: int) -> str:
    return "x0 = 0\n" + "".join(f"x{n + 1} = {name}(x{n})\n" for n in range(steps)) + f"answer(x{steps})"


def loop(name: str, steps: int) -> str:
    return f"x = 0\nfor _ in range({steps}):\n    x = {name}(x)\nanswer(x)"


def fan_out(name: str, steps: int) -> str:
    return f"answer(len([{name}(n) for n in range({steps})]))"


def seconds_for(plan: str, answer: int | None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent([plus, aplus, pause, block], store=Path(folder) / "runs.db")
        agent.run(plan="answer([plus(0), aplus(0), pause(0, []), block(0, [])])")  # Makes the store.
        began = time.perf_counter()
        run = agent.run(plan=plan)
        seconds = time.perf_counter() - began
    assert (run.status, run.answer) == ("done", answer), run
    return seconds


def chains() -> None:
    for shape in (loop, lines):
        for name, kind in (("aplus", "async"), ("plus", "sync")):
            times = sorted(seconds_for(shape(name, 1000), 1000) for _ in range(9))
            spread = f"{times[0]:.3f} to {times[-1]:.3f}"
            print(f"Chain of 1,000 {kind} reads, as {shape.__name__}: {times[4]:.3f} ms a step ({spread})")


def random_graph(seed: int, name: str) -> tuple[str, float]:
    """Sixty steps of 10 to 300 ms, each after up to three others; and the length of the critical path."""
    chance, text, ends = random.Random(seed), "", []
    for step in range(60):
        after = chance.sample(range(step), min(step, chance.randint(0, 3)))
        delay = round(0.01 * 30 ** chance.random(), 3)
        ends.append(delay + max((ends[each] for each in after), default=0))
        text += f"s{step} = {name}({delay}, [{', '.join(f's{each}' for each in after)}])\n"
    return text + "answer(None)", max(ends)


def makespans() -> None:
    for name, kind in (("pause", "async"), ("block", "sync")):
        ratios = [seconds_for(plan, None) / path for plan, path in (random_graph(seed, name) for seed in range(10))]
        print(f"{kind} graphs: {statistics.median(ratios):.3f} of the critical path, at most {max(ratios):.3f}")


def peak_mb() -> float:
    """Linux only. `ru_maxrss` would start at the parent's peak."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3


def grow(shape: str, steps: int) -> None:
    seconds_for(loop("plus", 1), 1)
    before = peak_mb()
    print(seconds_for(globals()[shape]("plus", steps), steps), peak_mb() - before)


def scaling() -> None:
    def measured(shape: str, steps: int) -> list[float]:
        command = [sys.executable, __file__, "grow", shape, str(steps)]
        rounds = [subprocess.check_output(command, text=True).split() for _ in range(5)]
        return [statistics.median(map(float, column)) for column in zip(*rounds, strict=True)]

    for shape in ("loop", "lines", "fan_out"):
        (seconds, memory), (more_seconds, more_memory) = measured(shape, 1000), measured(shape, 10_000)
        print(
            f"1,000 to 10,000 steps, {shape}: {more_seconds / seconds:.1f} times the time ({more_seconds:.2f} s), "
            f"{more_memory / memory:.1f} times the added memory ({more_memory:.0f} MB)"
        )


def start_up() -> None:
    for label, arguments in (
        ("import surefoot", ["-c", "import surefoot"]),
        ("surefoot --help", ["-m", "surefoot", "--help"]),
    ):
        times = []
        for _ in range(9):
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
            times.append(time.perf_counter() - began)
        print(f"{label}: {statistics.median(times):.3f} s, with Python's own start")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (chains, makespans, scaling, start_up)}
    if sys.argv[1:2] == ["grow"]:
        grow(sys.argv[2], int(sys.argv[3]))
    else:
        for part in sys.argv[1:] or parts:
            parts[part]()
