"""The commands that keep running: serve, mcp and worker."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Option

from surefoot.cli.app import ACTING, AGENT, Status, app, takes

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.run import Request, Run


@app.command()
@takes(*AGENT, "yes")
def serve(
    invocation: "Invocation",
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 is everywhere.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8000,
    hosts: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="A name by which it is reached. Repeatable.")
    ] = None,
    max_runs: Annotated[int, Option(metavar="N", min=1, help="Runs under way at once.")] = 500,
    rate: Annotated[float, Option(metavar="N", help="Requests that act, a second. Ten times as many may read.")] = 50,
) -> Status:
    """Serve the web page, the HTTP API and A2A. The token is SUREFOOT_TOKEN, or else a fresh one."""
    import secrets
    import signal

    from surefoot import web

    web.require_extra()
    from surefoot.runtime import runtime_of
    from surefoot.web.access import TOKEN_VARIABLE
    from surefoot.web.server import Server, address_of, is_loopback, listen

    streams = invocation.streams
    fresh = None if os.environ.get(TOKEN_VARIABLE, "").strip() else secrets.token_urlsafe(32)
    with listen(host, port) as listener:
        agent = invocation.served_agent()
        runtime_of(agent).store.runs(1)  # A store that cannot be used is better found now.
        served = web.create_app(agent, token=fresh, hosts=[host, *(hosts or ())], max_runs=max_runs, rate=rate)

        def announce() -> None:
            if not is_loopback(listener):
                streams.say("Other machines can reach this server, and it has no TLS: put a proxy with TLS before it.")
            streams.say("Serving. The link holds the token:" if fresh else f"Serving. The token is {TOKEN_VARIABLE}:")
            streams.put(address_of(listener) + (f"#token={fresh}" if fresh else ""))

        server = Server(served, announce, streams.say)
        server.run([listener])
    return Status.INTERRUPTED if server.signal == signal.SIGINT else Status.DONE


@app.command()
@takes(*AGENT, "yes")
def mcp(invocation: "Invocation") -> Status:
    """Serve this agent to an MCP client, over standard input and output.

    A client can run a goal or a plan, follow it and read the result. It cannot approve anything.
    """
    import asyncio

    from surefoot.cli.requests import ways
    from surefoot.mcp_server import server
    from surefoot.mcp_server.runs import Runs

    server.refuse_recursion()
    stdin = server.reserve_stdin()
    runs = Runs(invocation.served_agent())
    # The person's terminal is in another folder than ours, so commands name the store. A URL may hold a key.
    invocation.store_flag = None if "://" in invocation.store else invocation.store

    def advice(run: "Run", request: "Request") -> list[str]:
        return ways(invocation, run, request) + [invocation.command_line("show", run.id)] * bool(request.changes)

    asyncio.run(server.serve(runs, advice, stdin, invocation.streams.out))
    return Status.DONE


@app.command()
@takes(*ACTING)
def worker(
    invocation: "Invocation",
    queues: Annotated[
        list[str] | None,
        Option(
            "--queue", metavar="NAME", help="Take the steps of the tools that name it, in place of runs. Repeatable."
        ),
    ] = None,
    slots: Annotated[int, Option(metavar="N", min=1, help="Runs at once, and steps at once from each queue.")] = 100,
    metrics: Annotated[str | None, Option(metavar="[ADDRESS:]PORT", help="Serve metrics for Prometheus.")] = None,
) -> Status:
    """Take runs from the cluster that SUREFOOT_CLUSTER or surefoot.toml names. SIGTERM drains it."""
    import signal

    from surefoot.cluster import Worker

    ended_by = Worker(invocation.agent(), queues=queues or (), slots=slots, metrics=metrics)._run(
        invocation.streams.say
    )
    return Status.INTERRUPTED if ended_by == signal.SIGINT else Status.DONE
