import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from discarding import MARKER, PLAN, tools_that_read_ahead
from mock_provider import MockProvider, Reply
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from surefoot import Agent, Approve, Retry, tool
from surefoot.testing import ScriptedModel
from surefoot.tracing.conventions import CONTENTS_VARIABLE
from surefoot.tracing.export import exporting

TOOLS = """
from opentelemetry import trace
from surefoot import tool

@tool(effect="read")
def stock(item: str) -> int:
    with trace.get_tracer("shop").start_as_current_span("query"):
        return 3

@tool(approval=True)
def order(item: str) -> str:
    return "PO1"
"""


def outline(spans):
    """From the id, parent's id, start and name of each. It must be one tree."""

    def below(parent, depth):
        for own, _, _, name in sorted((each for each in spans if each[1] == parent), key=lambda each: each[2]):
            yield "  " * depth + name
            yield from below(own, depth + 1)

    [root] = {each[1] for each in spans} - {each[0] for each in spans}
    assert not root
    return list(below(root, 0))


class Receiver(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        assert self.path == "/v1/traces"
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.batches += request.resource_spans
        self.send_response(200)
        self.end_headers()


def test_spans_reach_a_receiver_with_the_right_parents_also_after_a_resume(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    script = [
        'note = think("Sum up", stock("figs"))\nanswer(delegate("Order figs", note))',
        "Few figs.",
        Reply(calls=[("order", {"item": "figs"})]),
        "Ordered figs.",
    ]
    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver, MockProvider("openai-chat", script) as provider:
        receiver.batches = []
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        env = os.environ | provider.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}"}

        def surefoot(*words):
            command = [sys.executable, "-m", "surefoot", *words, "--json"]
            return json.loads(subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE).stdout)

        run = surefoot("run", "Buy figs", "--tools", "tools.py", "--model", provider.model, "--approve", "never")
        assert surefoot("approve", run["id"], "--resume")["answer"] == "Ordered figs."
        receiver.shutdown()
    spans = [span for batch in receiver.batches for scope in batch.scope_spans for span in scope.spans]
    assert len({span.trace_id for span in spans}) == 1
    assert outline([(s.span_id, s.parent_span_id, s.start_time_unix_nano, s.name) for s in spans]) == [
        "invoke_agent surefoot",
        "  plan",
        "    chat mock-1",
        "    execute_tool stock",
        "      query",
        "    execute_tool think",
        "      chat mock-1",
        "    execute_tool delegate",
        "      chat mock-1",
        "  invoke_agent surefoot",
        "    plan",
        "      execute_tool delegate",
        "        execute_tool order",
        "        chat mock-1",
    ]
    chat = {each.key: each.value for each in next(span for span in spans if span.name == "chat mock-1").attributes}
    assert (chat["gen_ai.provider.name"].string_value, chat["gen_ai.usage.input_tokens"].int_value) == ("openai", 11)
    assert 'string_value: "surefoot"' in str(receiver.batches[0].resource)
    assert "figs" not in str(receiver.batches)


@pytest.fixture
def finished(monkeypatch):
    """Gives the spans so far. A provider can be set only once in a process, so this one is patched in."""
    from surefoot.tracing import spans

    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.setattr(spans, "_TRACER", provider.get_tracer("surefoot"))
    return exporter.get_finished_spans


def tree(spans):
    return outline([(s.context.span_id, s.parent and s.parent.span_id, s.start_time, s.name) for s in spans])


def test_a_run_falls_under_its_callers_span_with_replans_subplans_and_retries(finished):
    attempts = []

    def flaky():
        attempts.append(1)
        raise Retry if len(attempts) == 1 else KeyError("private words")

    model = ScriptedModel(["answer(flaky())", 'answer(subplan("Another way"))', "answer(1)"])
    with trace.get_tracer("app").start_as_current_span("request"):
        assert Agent([flaky], model=model, store=":memory:").run("Try").answer == 1
    chat = f"chat {model.name}"
    assert tree(finished()) == [
        "request",
        "  invoke_agent surefoot",
        "    plan",
        f"      {chat}",
        "      execute_tool flaky",
        "    plan",
        f"      {chat}",
        "      execute_tool subplan",
        "        plan",
        f"          {chat}",
    ]
    step, plan = (span for span in finished() if not span.status.is_ok)
    assert (step.attributes["error.type"], [event.name for event in step.events]) == ("KeyError", ["retry"])
    assert plan.attributes["surefoot.plan.ending"] == "failed"
    assert "private words" not in "".join(span.to_json() for span in finished())


@pytest.mark.parametrize("fails", [False, True])
def test_a_discarded_step_has_a_span_without_contents(finished, monkeypatch, fails):
    monkeypatch.setenv(CONTENTS_VARIABLE, "true")
    Agent(tools_that_read_ahead(fails), store=":memory:").run(plan=PLAN)
    spans = {span.name: span for span in finished()}
    assert MARKER not in "".join(span.to_json() for span in finished())
    assert spans["execute_tool allowed"].attributes["gen_ai.tool.call.result"] == "false"
    assert spans["execute_tool salary"].end_time <= spans["execute_tool spelled"].start_time


def test_parallel_steps_each_keep_their_own_children(finished):
    @tool(effect="read")
    async def look(n: int) -> str:
        return trace.get_current_span().attributes["gen_ai.tool.call.id"]

    run = Agent([look], store=":memory:").run(plan="answer([look(n) for n in range(100)])")
    assert run.answer == [step.id for step in run.steps]
    assert len(finished()) == 102


def test_contents_are_there_if_asked_for_but_never_a_secret(finished, monkeypatch):
    monkeypatch.setenv(CONTENTS_VARIABLE, "true")

    def fetch(item: str) -> dict:
        return {"key": "hunter2", "long": item * 10_000}

    model = ScriptedModel(['# Get it\nfetch("figs")\nanswer("Got it.")'])
    Agent([fetch], model=model, store=":memory:", secrets={"KEY": "hunter2"}).run("Fetch with hunter2")
    chat, step, plan, run = (span.attributes for span in finished())
    assert "def fetch" in chat["gen_ai.system_instructions"]
    assert "Fetch with [secret KEY]" in chat["gen_ai.input.messages"]
    assert json.loads(step["gen_ai.tool.call.arguments"]) == {"item": "figs"}
    assert "40,000 characters" in json.loads(step["gen_ai.tool.call.result"])
    assert (step["surefoot.step.title"], plan["surefoot.plan.text"][:8]) == ("Get it", "# Get it")
    assert json.loads(run["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "Got it."}]
    assert "hunter2" not in "".join(span.to_json() for span in finished())


def test_a_resume_links_to_its_caller_and_a_fork_is_a_trace_of_its_own(finished):
    agent = Agent([tool(lambda: 1, name="pay")], store=":memory:", approve="writes")
    run = agent.run(plan="answer(pay())")
    agent.decide(run.id, "q1", Approve())
    with trace.get_tracer("app").start_as_current_span("request") as request:
        run = agent.resume(run.id)
    agent.fork(run.id, run.steps[0].id)
    first, resumed, forked = (span for span in finished() if span.name.startswith("invoke_agent"))
    assert (resumed.parent.span_id, resumed.links[0].context) == (first.context.span_id, request.get_span_context())
    assert [span.attributes["surefoot.status"] for span in (first, resumed)] == ["waiting", "done"]
    assert (forked.parent, forked.attributes["surefoot.run.id"] == run.id) == (None, False)


def test_a_model_that_fails_marks_its_call_and_the_run(finished):
    assert Agent(model=ScriptedModel([]), store=":memory:").run("Try").status == "failed"
    assert [span.attributes["error.type"] for span in finished()] == ["ModelError", "failed", "failed"]


def test_a_fault_in_making_a_span_does_not_break_the_run(finished, monkeypatch, caplog):
    monkeypatch.setattr("surefoot.tracing.conventions.finish_reason", lambda reply: 1 / 0)
    agent = Agent([tool(lambda: 1, name="pay")], model=ScriptedModel(["answer(pay())"]), store=":memory:")
    assert agent.run("Pay").answer == 1
    assert "A span lacks the event model_replied" in caplog.text


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, None),
        ({"OTEL_TRACES_EXPORTER": "none"}, None),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon"}, "not 'pigeon'"),
        ({}, "pip install opentelemetry-exporter-otlp-proto-http"),
    ],
)
def test_the_command_goes_on_without_exporting(monkeypatch, variables, warning):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    for name, value in {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", **variables}.items():
        monkeypatch.setenv(name, value)
    said = []
    with exporting(said.append):
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    assert [warning in line for line in said] == ([True] if warning else [])


def test_a_conversation_s_turns_share_an_id_that_names_nobody(finished):
    agent = Agent(model=ScriptedModel(lambda _: "answer('Lilac Lane')"), store=":memory:")
    for scope in ("annabel", "annabel", "roberta"):
        agent.conversation("about-the-lamp", scope=scope).send("Where is my parcel?", deps="key-of-theirs")
    first, second, other = (s.attributes["gen_ai.conversation.id"] for s in finished() if s.name.startswith("invoke"))
    assert first == second != other
    exported = "".join(span.to_json() for span in finished())
    assert not any(word in exported for word in ("annabel", "lamp", "parcel", "Lilac", "key-of"))
