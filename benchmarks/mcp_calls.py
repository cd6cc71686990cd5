"""What a call to an MCP server costs beyond the bare SDK, and whether reads overlap. The store is on disk."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

CALLS, ROUNDS, READS, READ_SECONDS = 300, 7, 50, 0.2


def serve() -> None:
    server = MCPServer("bench", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def plus(number: int) -> int:
        return number + 1

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def pause(number: int) -> int:
        await asyncio.sleep(READ_SECONDS)
        return number

    server.run()


async def timed(work) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    await work
    return time.perf_counter() - wall, time.process_time() - cpu


async def compare(protocol: str, store: Path) -> None:
    from surefoot import Agent, mcp_tools

    server = {"command": sys.executable, "args": [__file__, "serve"]}
    agent = Agent(mcp_tools({"bench": server | {"protocol": protocol}}), store=store, max_parallel=READS)

    async def run(plan: str, expected: object) -> None:
        ended = await agent.arun(plan=plan)
        assert ended.answer == expected, ended.error

    async def bare_chain() -> None:
        number = 0
        for _ in range(CALLS):
            number = (await client.call_tool("plus", {"number": number})).structured_content["result"]
        assert number == CALLS

    chain = f"number = 0\nfor _ in range({CALLS}):\n    number = bench.plus(number)\nanswer(number)"
    async with Client(StdioServerParameters(**server), mode=protocol) as client:
        print(f"Protocol {client.protocol_version}, over stdio")
        rounds = [(await timed(bare_chain()), await timed(run(chain, CALLS))) for _ in range(ROUNDS + 1)][1:]
    for index, clock in enumerate(("wall", "client CPU")):
        bare, ours = ([each[side][index] * 1000 / CALLS for each in rounds] for side in (0, 1))
        added = [step - call for call, step in zip(bare, ours, strict=True)]
        print(
            f"  {clock}: bare SDK {statistics.median(bare):.2f} ms a call, a step {statistics.median(ours):.2f} ms,",
            f"added {statistics.median(added):.2f} ms ({min(added):.2f} to {max(added):.2f})",
        )
    wall, cpu = await timed(run(f"answer([bench.pause(n) for n in range({READS})])", list(range(READS))))
    print(f"  {READS} reads of {READ_SECONDS} s each: {wall:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        with tempfile.TemporaryDirectory() as folder:
            for protocol in ("auto", "legacy"):
                asyncio.run(compare(protocol, Path(folder) / "runs.db"))
