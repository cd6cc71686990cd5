"""Tools, results and failures, against a server that can be made to misbehave."""

import asyncio
import base64
import json
from decimal import Decimal

import pytest
from pydantic_core import to_json
from support import until

from surefoot import Agent, Happened, Image, Refused, SurefootError, tool
from surefoot.tools.services import with_numbers
from surefoot.tools.signatures import signatures
from surefoot.toolsets.mcp import mcp_tools
from surefoot.toolsets.mcp.results import ToolError

TEXT = [{"type": "text", "text": "in words"}]
DATA = {"rows": [1, 2]}


def given(agent, result):
    return agent.run(plan=f"answer(plain.reply(result={result!r}))")


@pytest.mark.parametrize("quirk", ["pages", "circle", "strict"])
def test_every_tool_is_listed_once(plain, shared, quirk):
    names = [tool.name for tool in plain.tools(quirk)]
    assert sorted(names) == sorted(tool.name for tool in shared._setup.catalog)
    assert len(names) == 15


@pytest.mark.parametrize(
    ("result", "value", "parts"),
    [
        ({"content": TEXT}, "in words", ["in words"]),
        ({"content": [], "structuredContent": DATA}, DATA, ['{"rows": [1, 2]}']),
        ({"structuredContent": DATA}, DATA, ['{"rows": [1, 2]}']),
        (
            {"content": TEXT, "structuredContent": DATA},
            DATA | {"_content": "in words"},
            ["in words", '{"rows": [1, 2]}'],
        ),
        ({"content": []}, None, ["gave no reason"]),
        ({}, None, ["gave no reason"]),
    ],
)
def test_a_result_is_a_value_and_an_error_keeps_both_parts(shared, result, value, parts):
    run = given(shared, result)
    assert (run.status, run.answer) == ("done", value)
    step = given(shared, result | {"isError": True}).steps[0]
    assert (step.status, step.result) == ("failed", None)
    assert all(part in step.error for part in parts)


def texts(*blocks):
    return [{"type": "text", "text": block} for block in blocks]


@pytest.mark.parametrize(
    ("content", "structured", "beside"),
    [
        (texts('{\n "b": 2.0, "a": [1]}'), {"a": [1], "b": 2, "c": None}, None),
        (texts('{"a": [1]}'), {"a": [1], "default": 0}, None),
        (texts("a file"), {"content": "a file"}, None),
        (texts('{"id": 1}', "7", "é", " "), {"result": [{"id": 1}, 7, "é"]}, None),
        (texts('{"a": 1, "b": 2}'), {"a": 1}, {"a": 1, "b": 2}),
        (texts('{"a": 1}', "Gate 4417"), {"a": 1}, "Gate 4417"),
        ([{"type": "image", "data": "UE5H", "mimeType": "image/png"}], {"width": 1}, Image(b"PNG")),
    ],
)
def test_content_beside_a_structured_result_is_kept_unless_it_repeats_it(shared, content, structured, beside):
    run = given(shared, {"content": content, "structuredContent": structured})
    assert run.answer == structured | ({"_content": beside} if beside else {})


def test_a_result_that_the_protocol_does_not_allow_is_kept(shared):
    odd = {"type": "json", "json": [1]}
    assert given(shared, {"content": [odd, "bare", *TEXT]}).answer == [odd, "bare", "in words"]
    assert given(shared, {"toolResult": 7}).answer == {"toolResult": 7}
    assert given(shared, {"content": texts("[1, 2]"), "structuredContent": [1, 2]}).answer == [1, 2]


@pytest.mark.parametrize(
    ("odd", "is_kept"),
    [
        ({"outputSchema": {"type": "array"}}, True),
        ({"outputSchema": {"anyOf": [{"type": "object"}]}}, True),
        ({"outputSchema": {"type": "object", "properties": {"a": {"allOf": 5, "items": 3, "enum": 1}}}}, False),
        ({"inputSchema": {"properties": [], "required": True}}, True),
        ({"inputSchema": {"properties": {"a": "string", "b": {"$ref": "#/nowhere", "pattern": "("}}}}, True),
        ({"inputSchema": {"properties": {"a": {"type": "object", "required": True, "anyOf": 1}}}}, False),
        ({"inputSchema": {"allOf": 5}}, False),
        ({"description": 7, "icons": "x", "annotations": {"title": 1, "readOnlyHint": True}}, True),
        ({"inputSchema": {"type": "string"}}, False),
        ({"name": None}, False),
        ({"name": ""}, False),
    ],
)
def test_one_odd_tool_does_not_take_away_the_others(plain, caplog, odd, is_kept):
    (plain.folder / "page.json").write_text(json.dumps({"tools": [{"name": "odd"} | odd, {"name": "put"}]}))
    agent = plain.agent()
    assert agent.run(plan="answer(plain.put())").answer == "put"
    assert ("plain.odd" in signatures(agent._setup.catalog)) == (not caplog.messages) == is_kept


@pytest.mark.parametrize(("cursor", "warnings"), [("2", 1), (2, 1), ("", 0)])
def test_a_page_that_fails_does_not_take_away_those_before_it(plain, caplog, cursor, warnings):
    (plain.folder / "page.json").write_text(json.dumps({"tools": [{"name": "put"}], "nextCursor": cursor}))
    assert [each.name for each in plain.tools("one page")] == ["plain.put"]
    assert caplog.text.count("only some of its tools: Bad cursor") == warnings


@pytest.mark.parametrize(
    ("said", "is_refusal"),
    [
        ({"code": -32602, "message": "Unknown tool"}, True),
        ({"code": -32601, "message": "Method not found"}, True),
        ({"code": -32603, "message": "Internal error"}, False),
        ({"code": -32602, "message": "Invalid tools/call result: no content"}, False),
        ({"code": -32602, "message": "Invalid request parameters"}, False),
        ("MCP error -32602: Input validation error: Invalid arguments for tool reply: at to", True),
        ("MCP error -32602: Tool reply not found", True),
        ("MCP error -32602: Tool another not found", False),
        ("MCP error -32602: Output validation error: Invalid structured content for tool reply", False),
        ("Error executing tool reply: 1 validation error for Receipt\nid", False),
        ("No such order", False),
    ],
)
def test_an_error_is_a_refusal_only_if_the_tool_was_not_called(shared, said, is_refusal):
    arguments = {"error": said} if isinstance(said, dict) else {"result": {"content": texts(said), "isError": True}}
    [reply] = (each for each in shared._setup.catalog if each.name == "plain.reply")
    with pytest.raises(ToolError) as raised:
        asyncio.run(reply(**arguments))
    assert isinstance(raised.value, Refused) == is_refusal


def test_a_long_error_still_has_both_parts(shared):
    result = {"content": [{"type": "text", "text": "why " * 3000}], "structuredContent": {"code": "x" * 9000}}
    error = given(shared, result | {"isError": True}).steps[0].error
    assert "why why" in error and '{"code": "xxx' in error


def test_each_kind_of_content(shared):
    encoded = base64.b64encode(b"\x89PNG").decode()
    blocks = [
        {"type": "text", "text": '{"id": 7}'},
        {"type": "text", "text": "007"},
        {"type": "text", "text": "[not json"},
        {"type": "image", "data": encoded, "mimeType": "image/png"},
        {"type": "audio", "data": encoded, "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "a://b", "text": "[1]"}},
        {"type": "resource_link", "uri": "a://c", "name": "c"},
    ]
    link = {"uri": "a://c", "name": "c", "description": ""}
    expected = [{"id": 7}, "007", "[not json", Image(b"\x89PNG"), b"\x89PNG", "[1]", link]
    assert given(shared, {"content": blocks}).answer == expected


def test_a_wrapped_result_is_unwrapped_and_declared_so(shared):
    assert shared.run(plan="answer(plain.wrapped() + 1)").answer == 8
    assert shared.check('answer(plain.wrapped()["result"])')


def test_a_protocol_error_fails_the_step_and_can_be_caught(shared):
    call = "plain.append(error={'code': -32000, 'message': 'No such order', 'data': {'id': 4}})"
    run = shared.run(plan=f"try:\n    {call}\nexcept Exception as error:\n    answer(str(error))\nanswer(None)")
    assert run.answer == 'No such order {"id": 4}'


def test_a_megabyte_on_stderr_and_a_stray_line_on_stdout(shared, capfd):
    assert shared.run(plan="answer(plain.noisy())").answer == "heard"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("with_defs(at={'x': 1})", "with_defs(at={'x': 'one'})"),
        ("with_definitions(at={'x': 1})", "with_definitions(at={})"),
        ("tree('a', [{'name': 'b', 'children': [{'name': 'c'}]}])", "tree('a', [{'name': 'b', 'children': [{}]}])"),
    ],
)
def test_schemas_with_references_load_and_validate(shared, good, bad):
    assert shared.run(plan=f"answer(plain.{good})").status == "done"
    assert [problem.code for problem in shared.check(f"answer(plain.{bad})")] == ["wrong-type"]


def test_two_servers_offer_the_same_tool_under_any_names(plain):
    names = ["json", "my server", "answer"]
    agent = Agent(mcp_tools({name: plain.entry(name) for name in names}), store=":memory:")
    run = agent.run(plan="answer([each['quirks'][0] for each in (json.about(), my_server.about(), answer.about())])")
    assert run.answer == names, run.error


def test_arguments_arrive_as_they_are(shared):
    arguments = {"context": "$(reboot) ${HOME}\n\u2028é", "self": None, "name": [1.5, {"a": True}], "big": 2**70}
    assert shared.run(plan=f"answer(plain.echo(**{arguments!r}))").answer == arguments
    assert shared.run(plan="answer(plain.echo(on=datetime.date(2024, 5, 1)))").answer == {"on": "2024-05-01"}
    assert shared.run(plan="answer(len(plain.echo(text='x' * 5_000_000)['text']))").answer == 5_000_000


@pytest.mark.parametrize("value", ["float('nan')", "'\\ud800'"])
def test_what_json_cannot_hold_is_refused_before_it_is_sent(shared, value):
    step = shared.run(plan=f"answer(plain.append(line={value}))").steps[0]
    assert step.status == "failed" and "only what JSON can hold" in step.error


def test_fifty_reads_are_under_way_at_once(plain):
    agent = Agent(plain.tools(), store=":memory:", max_parallel=50)
    assert agent.run(plan="answer([plain.gather(number=n)[0] for n in range(50)])").answer == list(range(50))


def test_annotations_give_effects(shared):
    tools = {tool.name: tool for tool in shared._setup.catalog}
    assert [tools[f"plain.{name}"].effect for name in ("echo", "put", "append")] == ["read", "idempotent", "write"]


@pytest.mark.parametrize(
    ("call", "overrides", "status"),
    [
        ("append(line='a')", {}, "waiting"),
        ("echo(a=1)", {}, "waiting"),
        ("put()", {}, "done"),
        ("echo(a=1)", {"*": {"untrusted": False}}, "done"),
        ("put()", {"put": {"untrusted": True}}, "waiting"),
    ],
)
def test_a_result_is_untrusted_unless_the_server_or_the_user_says_otherwise(plain, call, overrides, status):
    @tool(guarded="to")
    def send(to: str) -> None: ...

    agent = Agent([*plain.tools(overrides=overrides), send], store=":memory:")
    assert agent.run(plan=f"send(str(plain.{call}))\nanswer(None)").status == status


def test_the_user_overrides_them_and_picks_tools(plain):
    overrides = {"echo": {"effect": "idempotent", "parse_json": False}, "*": {"effect": "write", "approval": True}}
    chosen = {"overrides": overrides, "tools": ["echo", "with_*"], "disabledTools": ["with_defs"], "timeout": 9}
    echo, other = mcp_tools({"plain": plain.entry()}, {"plain": chosen})
    assert (echo.name, echo.effect, echo.approval, echo.timeout) == ("plain.echo", "idempotent", True, 9)
    assert (other.name, other.effect) == ("plain.with_definitions", "write")
    assert [asyncio.run(echo(a=n)) for n in (1, 2)] == ['{"a": 1}', '{"a": 2}']  # Each on a loop of its own.
    with pytest.raises(SurefootError, match=r"plain.overrides names 'apend'.* Did you mean 'append'\?"):
        plain.tools(overrides={"apend": {"approval": True}})


def test_a_server_killed_during_a_write_leaves_the_step_in_doubt(plain):
    agent = plain.agent()
    run = agent.run(plan="plain.append(line='one', die=True)\nplain.append(line='two')\nanswer(None)")
    assert (run.status, run.pending[0].kind, run.steps[0].status) == ("waiting", "in_doubt", "in_doubt")
    assert "'plain'" in run.steps[0].error and "out of memory" in run.steps[0].error
    assert agent.resume(run.id).status == "waiting" and plain.lines("lines") == ["one"]
    agent.decide(run.id, run.pending[0].id, Happened("appended"))
    assert agent.resume(run.id).status == "done" and plain.lines("lines") == ["one", "two"]


def test_a_read_is_made_again_on_a_restarted_server(plain):
    assert plain.agent().run(plan="answer(plain.die_once())").answer == "alive"
    assert len(plain.lines("pids")) == 2


def test_a_time_out_tells_the_server(plain):
    run = plain.agent(overrides={"hang": {"timeout": 1, "effect": "write"}}).run(plan="answer(plain.hang())")
    assert run.pending[0].kind == "in_doubt"
    assert until(lambda: plain.lines("cancelled")) == until(lambda: plain.lines("hanging"))


def test_progress_is_shown_and_cancelling_tells_the_server(plain):
    agent = plain.agent()

    async def cancel_on_progress():
        async for event in agent.stream(plan="answer(plain.hang())"):
            if event.kind == "step_progressed":
                await agent.acancel(event.run_id)
                return event
        return None

    event = asyncio.run(cancel_on_progress())
    assert (event.message, event.done, event.total) == ("started", 1, 4)
    assert until(lambda: plain.lines("cancelled")) == until(lambda: plain.lines("hanging"))
    assert agent.run(plan="answer(plain.put())").answer == "put" and len(plain.lines("pids")) == 1


def test_the_mark_of_a_secret_in_the_settings_is_not_written_back(plain):
    agent = plain.agent(env={"DEPOT_KEY": "made-up-secret"})
    run = agent.run(plan="answer(plain.put(text=plain.about()['env']['DEPOT_KEY']))")
    assert "[secret DEPOT_KEY], which only stands for a hidden value" in run.error


def test_secrets_reach_the_server_and_nothing_else(plain, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "first-secret-value")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-servers")
    env = {
        "A": "${env:SHOP_TOKEN}",
        "API_KEY": "second-secret-value",
        "DB": "pg://me:third-secret@db/x",
        "KEYCLOAK_REALM": "plain text",
    }
    agent = plain.agent("--token", "fourth-secret-value", "--api-key=fifth-secret-value", env=env)
    answer = agent.run(plan="answer(plain.about())").answer
    assert [answer["env"][name] for name in env] == [
        *("[secret SHOP_TOKEN]", "[secret API_KEY]", "pg://me:[secret password]@db/x", "plain text")
    ]
    assert answer["quirks"] == ["--token", "[secret token]", "--api-key=[secret api-key]"]
    assert "not-for-servers" not in json.dumps(answer)
    assert not any(b"-secret" in file.read_bytes() for file in plain.folder.glob("runs.db*"))


def test_a_decimal_goes_as_text_only_where_the_schema_takes_text():
    schema = {"properties": {"n": {"items": {"type": "number"}}, "either": {"type": ["number", "string"]}}}
    given = with_numbers({"n": [Decimal("19.99")], "either": Decimal("1.10")}, schema)
    assert to_json(given) == b'{"n":[19.99],"either":"1.10"}'
