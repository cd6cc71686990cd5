"""What spans add to a step: a chain of async reads with no tracer provider, and then with one that exports nowhere."""

import statistics
import time

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from surefoot import Agent, tool

STEPS = 2000


@tool(effect="read")
async def following(n: int) -> int:
    return n + 1


def measure(label: str) -> None:
    walls, cpus = [], []
    for _ in range(5):
        agent, wall, cpu = Agent([following], store=":memory:"), time.perf_counter(), time.process_time()
        assert agent.run(plan=f"n = 0\nfor _ in range({STEPS}):\n    n = following(n)\nanswer(n)").answer == STEPS
        walls.append((time.perf_counter() - wall) * 1000 / STEPS)
        cpus.append((time.process_time() - cpu) * 1000 / STEPS)
    print(f"{label}: {statistics.median(walls):.3f} ms a step, {statistics.median(cpus):.3f} ms of CPU")


if __name__ == "__main__":
    measure("No provider")
    trace.set_tracer_provider(TracerProvider())
    measure("With spans")
