"""A server on loopback, in a thread, with tools that a test can hold up and look into."""

import asyncio
import json
import queue
import threading
from contextlib import contextmanager

import httpx
import uvicorn
from support import until

from surefoot import ToolContext, tool
from surefoot.models.base import Completion, Usage
from surefoot.testing import ScriptedModel
from surefoot.web.server import address_of, listen

TOKEN = "a-token-for-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
PATIENCE = 60


class Office:
    def __init__(self):
        self.sent, self.entered, self.opened = [], [], set()

        @tool(effect="read")
        async def echo(value: object, context: ToolContext) -> object:
            """Gives its argument."""
            if value == "roughly":
                context.note("This is a guess.")
            return value

        @tool(undo=lambda arguments, result: self.sent.remove(arguments["text"]))
        def send(text: str) -> int:
            self.sent.append(text)
            return len(text)

        @tool(approval=True, guarded="to")
        def pay(to: str) -> None:
            self.sent.append(f"paid {to}")

        @tool(guarded="to")
        def mail(to: str) -> None:
            self.sent.append(f"mailed {to}")

        @tool
        async def hold(name: str) -> str:
            self.entered.append(name)
            while name not in self.opened:
                await asyncio.sleep(0.01)
            return name

        @tool
        def flaky() -> dict:
            raise TimeoutError("no reply")

        self.tools = [echo, send, pay, mail, hold, flaky]


class Retract(str):
    """An answer that takes the place of the one that was begun."""


class Speaker(ScriptedModel):
    """A planner that writes an answer in the pieces that a test gives it."""

    def __init__(self):
        super().__init__([])
        self.pieces = queue.Queue()

    def finish(self, last):
        self.pieces.put(last)
        self.pieces.put(None)

    async def complete(self, request, on_text=None):
        on_text(text := 'answer("')
        while (piece := await asyncio.to_thread(self.pieces.get, timeout=PATIENCE)) is not None:
            text = f'answer("{piece}' if isinstance(piece, Retract) else text + piece
            if not isinstance(piece, Retract):
                on_text(piece)
        return Completion(text + '")', Usage(1, 1, 1))


class Client(httpx.Client):
    def start(self, wait=PATIENCE, **body):
        response = self.post("runs", json=body, params={"wait": wait})
        assert response.status_code == 201, response.text
        return response.json()

    def say(self, conversation, text, wait=PATIENCE, headers=None, **body):
        url = f"conversations/{conversation}/messages"
        return self.post(url, json={"text": text, **body}, params={"wait": wait}, headers=headers)

    def still(self, run):
        return self.get(f"runs/{run['id']}", params={"wait": PATIENCE}).json()

    def decide(self, run, decision, request="q1", **more):
        body = {"decision": decision, **more}
        return self.post(f"runs/{run['id']}/requests/{request}", json=body, params={"wait": PATIENCE})

    @contextmanager
    def events(self, run, headers=None, **params):
        with self.stream("GET", f"runs/{run['id']}/events", headers=headers, params=params) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            yield _messages(response.iter_lines())


def _messages(lines):
    message = {}
    for line in lines:
        if not line and message:
            yield message | {"data": json.loads(message["data"])}
            message = {}
        elif line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            message[name] = value


def client_of(url):
    client = Client(base_url=f"{url}api/v1/", headers=AUTHORIZED, timeout=PATIENCE + 5, verify=False, trust_env=False)
    client.root = url
    return client


@contextmanager
def serving(app, port=0, prefix=""):
    """Gives a client of its API. On leaving, the app stops as it does in a user's own server."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with listen("127.0.0.1", port) as listener, client_of(address_of(listener) + prefix) as client:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
            assert not thread.is_alive()
