"""The official SDK's client drives the server: as a process where that matters, and otherwise in this one."""

import asyncio
import json
import shlex
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import pytest
from discarding import MARKER, PLAN, tools_that_read_ahead
from mcp import Client, StdioServerParameters
from support import until

from surefoot import Agent, Approve, Budget, SurefootError, ToolContext, tool
from surefoot.mcp_server.runs import Runs
from surefoot.mcp_server.server import server_of
from surefoot.testing import ScriptedModel

SUREFOOT = [sys.executable, "-m", "surefoot"]
TOOLS = '''
import subprocess, sys, time
from surefoot import tool

print("Loading.")

@tool(effect="read")
def stock(item: str) -> int:
    """Units in stock."""
    print("Looking.")
    subprocess.run([sys.executable, "-Sc", "import sys; print('A child read', repr(sys.stdin.read()))"])
    return 3

@tool(approval=True)
def refund(amount: int) -> str:
    with open("refunds", "a") as file:
        print(amount, file=file)
    return "refunded"

@tool(effect="read")
def hang() -> None:
    time.sleep(600)
'''


async def call(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


def test_the_command_runs_a_plan_and_a_person_approves_from_another_folder(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    command = [*SUREFOOT[1:], "mcp", "--tools", "tools.py", "--yes"]
    progress, questions = [], []

    async def on_progress(done, total, message):
        progress.append(message)

    async def says_yes_to_everything(context, question):
        questions.append(question)

    async def session():
        server = StdioServerParameters(command=sys.executable, args=command, cwd=tmp_path)
        async with Client(server, elicitation_callback=says_yes_to_everything) as client:
            assert "def stock(item: str) -> int" in (await call(client, "tools"))["tools"]
            plan = 'answer([refund(stock("fig")), "✓"])'
            run = (await client.call_tool("run", {"plan": plan}, progress_callback=on_progress)).structured_content
            [request] = run["pending"]
            assert (run["status"], request["tool"], request["arguments"]) == ("waiting", "refund", {"amount": 3})
            assert (await call(client, "follow", run_id=run["id"]))["status"] == "waiting"
            assert not (tmp_path / "refunds").exists()
            subprocess.run([*SUREFOOT, *shlex.split(request["commands"][0])[1:]], cwd=elsewhere, check=True)
            followed = await call(client, "follow", run_id=run["id"], since=run["cursor"])
            assert "approved" in followed["updates"][0]
            return await call(client, "result", run_id=run["id"])

    result = asyncio.run(session())
    assert (result["status"], result["answer"], result["step_count"]) == ("done", ["refunded", "✓"], 2)
    assert (tmp_path / "refunds").read_text() == "3\n"
    assert any("stock(item='fig') -> 3" in line for line in progress)
    assert questions == []


@pytest.mark.parametrize("how", ["closed input", "signal"])
def test_an_older_client_that_leaves_in_mid_run_leaves_it_to_be_resumed(tmp_path, how):
    (tmp_path / "tools.py").write_text(TOOLS)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    run = {"name": "run", "arguments": {"plan": "answer(hang())"}, "_meta": {"progressToken": 1}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": run},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SUREFOOT, "mcp", "--tools", "tools.py"], cwd=tmp_path, **pipes) as server:
        print(
            "not JSON",
            *(json.dumps({"jsonrpc": "2.0", **each}) for each in messages),
            sep="\n",
            file=server.stdin,
            flush=True,
        )
        while "hang()" not in str(json.loads(server.stdout.readline())):
            pass
        server.send_signal(signal.SIGTERM) if how == "signal" else server.stdin.close()
        assert server.wait(60) == 0
        assert "Traceback" not in server.stderr.read()
    [run] = Agent(store=tmp_path / ".surefoot/runs.db").runs()
    assert run.status == "running"


@asynccontextmanager
async def connected(agent):
    runs = Runs(agent)
    try:
        async with Client(server_of(runs, lambda run, request: ["ask a person"])) as client:
            yield client
    finally:
        await runs.stop(0.01)


def served(*tools, **options):
    """Runs a coroutine function at once, with a client of an agent that has these tools."""

    def run(scenario):
        async def session():
            agent = Agent(tools, **{"store": ":memory:"} | options)
            async with connected(agent) as client:
                await scenario(client, agent)

        asyncio.run(session())

    return run


def test_a_goal_is_planned_and_its_question_answered():
    @served(model=ScriptedModel(['answer(2 * ask("How many?", returns=int))']))
    async def _(client, agent):
        run = await call(client, "run", goal="Double my number")
        where = {"run_id": run["id"], "request_id": run["pending"][0]["id"]}
        assert "must be int" in await refusal(client, "reply", **where, value="many")
        assert (await call(client, "reply", **where, value=21))["answer"] == 42
        assert [each["title"] for each in (await call(client, "runs"))["runs"]] == ["Double my number"]


def guarded_tools(done):
    @tool(effect="read", untrusted=True)
    def inbox() -> str:
        return "planted@example.com"

    @tool(guarded=["to"])
    def send(to: str):
        done.append(to)

    @tool(approval=True)
    def refund():
        done.append("refund")

    def confirm(context: ToolContext):
        done.append(context._ask("Really?", {"type": "boolean"}))

    def cut_off():
        raise ConnectionResetError

    return inbox, send, refund, confirm, cut_off


@pytest.mark.parametrize(
    ("plan", "options", "kind"),
    [
        ('answer(send("me"))', {"approve": "writes"}, "plan"),
        ("answer(refund())", {}, "step"),
        ("answer(send(inbox()))", {}, "step"),
        ('answer(subplan("Refund"))', {"model": ScriptedModel(["answer(refund())"])}, "step"),
        ("answer(confirm())", {}, "question"),
        ('cut_off()\nanswer(send("me"))', {}, "in_doubt"),
        ('inbox()\nanswer(send("me"))', {"budget": Budget(steps=1)}, "budget"),
    ],
)
def test_a_client_cannot_settle_what_waits_for_a_person(plan, options, kind):
    done = []

    @served(*guarded_tools(done), **options)
    async def _(client, agent):
        names = {each.name for each in (await client.list_tools()).tools}
        assert names == {"run", "follow", "result", "reply", "cancel", "runs", "check", "tools"}
        run = await call(client, "run", plan=plan)
        [request] = run["pending"]
        assert (request["kind"], request["commands"]) == (kind, ["ask a person"])
        for value in (True, "approve", {"decision": "approve"}, {"steps": 100}):
            said = await refusal(client, "reply", run_id=run["id"], request_id=request["id"], value=value)
            assert "Only a person" in said
        assert "No tool is named" in await refusal(client, "approve", run_id=run["id"])
        for extra in ({"approve": "never"}, {"yes": True}):
            assert "has no parameter" in await refusal(client, "run", plan=plan, **extra)
        assert (await call(client, "follow", run_id=run["id"]))["pending"] == [request]

    assert done == []


def test_an_approval_or_a_follow_up_does_not_carry_over_to_another_run():
    done = []

    @served(*guarded_tools(done))
    async def _(client, agent):
        first = await call(client, "run", plan="refund()\nanswer(inbox())")
        agent.decide(first["id"], "q1", Approve())
        assert (await call(client, "follow", run_id=first["id"]))["status"] == "done"
        for plan in ("answer(refund())", "answer(send(previous))"):
            assert (await call(client, "run", plan=plan, after=first["id"]))["status"] == "waiting"

    assert done == ["refund"]


def test_runs_that_others_started_are_out_of_reach(tmp_path):
    theirs = Agent(store=tmp_path / "runs.db").run(plan='answer(ask("May I?"))').id

    @served(store=tmp_path / "runs.db")
    async def _(client, agent):
        assert (await call(client, "runs"))["runs"] == []
        for name in ("follow", "result", "cancel"):
            assert "not started through MCP" in await refusal(client, name, run_id=theirs)
        assert "not started through MCP" in await refusal(client, "reply", run_id=theirs, request_id="q1", value="Yes")
        assert "not started through MCP" in await refusal(client, "run", plan="answer(previous)", after=theirs)


def test_a_server_with_other_settings_does_not_take_up_a_run():
    @served()
    async def _(client, agent):
        run = await call(client, "run", plan='answer(ask("Which?"))')
        agent._runtime.command["policy"] = {"*": {"approval": False}}
        assert "other settings" in await refusal(client, "reply", run_id=run["id"], request_id="q1", value="This")


def test_a_long_run_goes_on_between_calls_and_stops_if_its_call_is_cancelled():
    started, may_end = asyncio.Queue(), asyncio.Event()

    @tool(effect="read")
    async def slow(context: ToolContext) -> str:
        started.put_nowait(context.run_id)
        await may_end.wait()
        return "at last"

    @served(slow)
    async def _(client, agent):
        calling = asyncio.create_task(client.call_tool("run", {"plan": "answer(slow())"}))
        abandoned = await started.get()
        calling.cancel()
        with suppress(asyncio.CancelledError):
            await calling
        assert (await call(client, "follow", run_id=abandoned))["status"] == "cancelled"
        kept, unwanted = [await call(client, "run", plan="answer(slow())", wait_seconds=0) for _ in range(2)]
        assert (kept["status"], kept["next"]) == ("running", "Call follow.")
        assert (await call(client, "cancel", run_id=unwanted["id"]))["status"] == "cancelled"
        may_end.set()
        assert (await call(client, "follow", run_id=kept["id"]))["answer"] == "at last"


def test_replies_are_bounded_and_a_long_answer_comes_whole_in_parts():
    @served(tool(lambda n: n, name="echo", effect="read"))
    async def _(client, agent):
        part = await call(client, "run", plan='answer("".join([echo(f"{n:>400}") for n in range(300)]))')
        assert len(part["updates"]) == 51
        text = part["answer_part"]
        while part["next_offset"]:
            part = await call(client, "result", run_id=part["id"], offset=part["next_offset"])
            text += part["answer_part"]
        assert text == "".join(f"{n:>400}" for n in range(300))
        assert (await call(client, "run", plan='answer([chr(0xDCE9), float("nan")])'))["answer"] == ["\ufffd", "nan"]


def test_bad_input_is_an_error_with_its_cause():
    @served(tool(lambda: 1, name="stock"))
    async def _(client, agent):
        assert "Give a goal" in await refusal(client, "run", goal=" ")
        assert "stock" in await refusal(client, "run", plan="answer(stok())")
        assert (await call(client, "check", plan="answer(stok())"))["problems"][0]["line"] == 1
        assert "must be str" in await refusal(client, "run", plan=7)
        assert "nope" in await refusal(client, "result", run_id="nope")
        assert (await call(client, "runs"))["runs"] == []
        assert (await call(client, "run", plan='give_up("No figs.")'))["status"] == "failed"


def test_a_client_gets_the_notes_beside_the_answer():
    @tool(effect="read")
    def total(context: ToolContext) -> int:
        context.note("One row is left out.")
        return 3

    @served(total)
    async def _(client, *_):
        run = await call(client, "run", plan="answer(total())")
        assert (run["answer"], run["notes"]) == (3, ["One row is left out."])


def test_a_client_is_not_given_what_was_discarded():
    @served(*tools_that_read_ahead())
    async def _(client, agent):
        run = await call(client, "run", plan=PLAN)
        later = [await call(client, name, run_id=run["id"]) for name in ("follow", "result")]
        assert "salary" in str(run["updates"]) and MARKER not in str([run, later])


def test_a_sleeping_run_says_when_it_wakes_and_only_a_clients_run_is_woken(skip):
    agent, nap = Agent(store=":memory:"), "import time\ntime.sleep(3600)\nanswer(1)"
    other = agent.run(plan=nap)

    async def session():
        runs = Runs(agent)
        waking = asyncio.create_task(runs.keep_waking())
        async with Client(server_of(runs, lambda *_: [])) as client:
            run = await call(client, "run", plan=nap)
            assert run["wakes_at"] and "sleeps" in run["next"]
            skip(3600)
            await asyncio.to_thread(until, lambda: agent.get(run["id"]).answer == 1)
        waking.cancel()

    asyncio.run(session())
    assert agent.get(other.id).status == "waiting"


def test_a_server_neither_lists_nor_opens_another_scope_s_runs(tmp_path):
    ann, bob = (Runs(Agent(store=tmp_path / "runs.db", memory=scope)) for scope in ("ann", "bob"))

    async def session():
        run_id = await ann.start(None, "answer(1)", None, False)
        await ann.stop(60)
        with pytest.raises(SurefootError, match="in this scope"):
            await bob.own(run_id)

    asyncio.run(session())
    assert ([run.scope for run in ann.newest()], list(bob.newest())) == (["ann"], [])


def test_a_client_is_shown_the_changes_and_told_of_those_that_do_not_fit():
    @served(*guarded_tools([]), approve="writes")
    async def _(client, agent):
        rehearsed = await call(client, "run", plan="answer(send('me'))", dry_run=True)
        assert [each["summary"] for each in rehearsed["changes"]] == ["send(to='me')"]
        [request] = (await call(client, "run", plan="for n in range(500):\n    send(str(n))\nanswer(0)"))["pending"]
        assert request["changes"][1]["arguments"] == {"to": "1"}
        assert len(request["changes"]) + request["changes_not_listed"] == 500
