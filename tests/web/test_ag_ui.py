"""The official AG-UI client against the server, and inputs that it would not send."""

import json
import os
import shutil
import subprocess
from base64 import b64encode
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import unavailable
from web.helpers import AUTHORIZED, Retract, serving

from surefoot.web import Caller, create_app

MODULES = Path(os.environ.get("SUREFOOT_TEST_SERVERS", "")) / "node_modules"


class FrontEnd:
    def __init__(self, process):
        self.process, self.events = process, []

    def begin(self, content=None, **answer):
        print(json.dumps({"content": content, "answer": answer or None}), file=self.process.stdin, flush=True)

    def next(self, kind):
        for line in self.process.stdout:
            self.events.append(json.loads(line))
            if self.events[-1]["type"] == kind:
                return self.events[-1]
        raise AssertionError(self.process.stderr.read())

    def run(self, content=None, **answer):
        self.begin(content, **answer)
        return self.next("END")


@pytest.fixture
def front_end():
    if not shutil.which("node") or not (MODULES / "@ag-ui" / "client").exists():
        unavailable("it needs node, and SUREFOOT_TEST_SERVERS set to a folder that .ci/mcp-servers has filled")
    processes = []

    def start(api, thread):
        script = Path(__file__).with_name("ag_ui_client.cjs")
        command = ["node", script, f"{api.root}ag-ui", json.dumps(AUTHORIZED), thread]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | {"NODE_PATH": str(MODULES)}
        processes.append(stack.enter_context(subprocess.Popen(command, env=environment, text=True, **pipes)))
        return FrontEnd(processes[-1])

    with ExitStack() as stack:
        yield start
        assert [process.communicate()[1] for process in processes] == [""]  # It warns of what it has to strip.


def test_the_official_client_holds_a_conversation_with_an_approval(api, agent, office, front_end):
    chat = front_end(api, "thread-1")
    assert chat.run("<<who = echo('Ada')\nanswer(f'Hello, {who}')>>")["messages"][-1]["content"] == "Hello, Ada"
    [asked] = chat.run("<<pay(who)\nanswer('Paid')>>")["interrupts"]
    assert (asked["reason"], asked["metadata"]["request"]["arguments"]) == ("confirmation", {"to": "Ada"})
    assert "paid Ada" not in office.sent
    ended = chat.run(status="resolved", payload={"decision": "approve"})
    assert (ended["result"], ended["interrupts"], office.sent.count("paid Ada")) == ("Paid", [], 1)
    assert [each["role"] for each in ended["messages"]] == ["user", "assistant"] * 2
    assert "1.1 pay" in [each.get("stepName") for each in chat.events]

    [asked] = chat.run("<<answer([ask('How many?', returns=int)])>>")["interrupts"]
    assert (asked["reason"], asked["responseSchema"]) == ("input_required", {"type": "integer"})
    assert chat.run(status="resolved", payload=3)["messages"][-1]["content"] == "[3]"

    chat.run("<<answer(pay('nobody'))>>")
    chat.run(status="cancelled")
    assert "There is no way" in chat.events[-2]["message"] and "paid nobody" not in office.sent
    assert len(agent.conversation("thread-1").runs) == 4


@pytest.mark.parametrize(("ending", "answer"), [(" there", "Hello there"), (Retract("Sorry"), "Sorry")])
def test_it_gets_words_as_they_are_written_and_drops_those_taken_back(speaking, front_end, ending, answer):
    api, speaker = speaking
    chat = front_end(api, "t")
    chat.begin("Hi")
    speaker.pieces.put("Hello")
    assert chat.next("TEXT_MESSAGE_CONTENT")["delta"] == "Hello"
    speaker.finish(ending)
    assert [each["content"] for each in chat.next("END")["messages"]] == ["Hi", answer]


def post(api, thread, *contents, **more):
    messages = [{"id": str(n), "role": "user", "content": content} for n, content in enumerate(contents)]
    body = {"threadId": thread, "runId": "r", "messages": messages, **more}
    return api.post(f"{api.root}ag-ui", content=json.dumps(body), headers={"Content-Type": "application/json"})


def events(response):
    return [json.loads(line[6:]) for line in response.raise_for_status().text.split("\n") if line.startswith("data: ")]


def test_only_a_plain_answer_decides_and_an_input_that_is_sent_again_counts_once(api, office):
    goal = "<<pay('once')\nanswer('Paid')>>"
    [asked] = events(post(api, "twice", goal))[-1]["outcome"]["interrupts"]

    def resume(payload, thread="twice"):
        return post(api, thread, goal, resume=[{"interruptId": asked["id"], "status": "resolved", "payload": payload}])

    for unclear in (None, "yes", {"approved": True, "editedArgs": {"to": "other"}}, {"decision": "maybe"}):
        assert resume(unclear).status_code == 422
    assert resume(True, "another").status_code == 422
    assert [events(resume({"approved": True}))[-1]["result"] for _ in range(2)] == ["Paid", "Paid"]
    assert (resume(False).status_code, office.sent.count("paid once")) == (409, 1)


def test_files_and_history_come_with_a_first_message(api, agent):
    source = {"type": "data", "value": b64encode(b"a lamp").decode(), "mimeType": "text/plain"}
    parts = [{"type": "text", "text": "<<answer(document + chr(0xd800))>>"}, {"type": "document", "source": source}]
    assert events(post(api, "files", "Earlier words", parts))[-1]["result"] == "a lamp?"
    assert agent.events(agent.conversation("files").runs[0].id)[0].history == [["user", "Earlier words"]]
    source["value"] = b64encode(b"a rug").decode()
    assert events(post(api, "files", "Earlier words", parts))[-1]["result"] == "a rug?"
    parts[1]["source"] = {"type": "url", "value": "http://127.0.0.1/a-file"}
    assert "Send a file as data" in post(api, "by-address", parts).json()["detail"]
    assert "must be a user's" in post(api, "empty").json()["detail"]


def test_a_caller_who_may_not_approve_is_told_to_wait(agent):
    with serving(create_app(agent, identify=lambda request: Caller("ada"))) as api:
        *_, said, _, last = events(post(api, "t", "<<answer(pay('ada'))>>"))
    assert "waiting for approval" in said["delta"] and (last["type"], last.get("outcome")) == ("RUN_FINISHED", None)
