"""A model provider on loopback that plays a script, in any of the providers' wire formats.

    with MockProvider("anthropic", [Fail(429, headers={"Retry-After": "1"}), "answer(1)"]) as provider:
        model = resolve(provider.model, provider.env)  # Or put `provider.env` in a child's environment.
        ...
        assert len(provider.requests) == 2

A script is a list whose items answer the requests in order of arrival, or a function from a `Received` to an item.
An item is a `Reply`, a `Fail`, or a string, short for `Reply(text)`.
"""

import contextlib
import json
import select
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-mock-0123456789abcdef"
SIGNATURE = "SignedByTheMock0"  # Gemini's are base64.


@dataclass
class Reply:
    text: str | Sequence[str] = ""  # A string is streamed line by line, a list piece by piece.
    calls: Sequence[tuple[str, dict | str]] = ()  # Names and arguments; their ids are call_0, call_1, ...
    thinking: str = ""
    finish: str = "stop"  # Or "length", or "filter".
    usage: tuple[int, int] | None = (11, 7)  # Tokens in and out.
    # After the text: "drop" cuts the connection, "close" ends the body cleanly but early, "error" sends an error event.
    breaks: str | None = None
    hold: threading.Event | None = None  # Stall until this is set, after `hold_after` pieces of text.
    hold_after: int = 0
    pings: int = 0  # Signs of life that carry nothing, a tenth of a second apart, before the text.
    cost: float | None = None  # In dollars, as OpenRouter reports it.
    signature: str | None = SIGNATURE  # Of its thinking.

    @property
    def pieces(self):
        return self.text.splitlines(keepends=True) if isinstance(self.text, str) else list(self.text)

    @property
    def written_calls(self):
        for n, (name, arguments) in enumerate(self.calls):
            yield f"call_{n}", name, arguments if isinstance(arguments, str) else json.dumps(arguments)


@dataclass
class Fail:
    status: int | None  # None hangs up without a reply.
    message: str = "Scripted failure."
    code: str | None = None  # OpenAI's `code`. Anthropic's errors have none.
    headers: dict[str, str] = field(default_factory=dict)
    body: str | None = None  # Sent in place of the provider's JSON, as a proxy would.
    details: Sequence[dict] = ()  # Google's.


@dataclass
class Received:
    path: str
    query: str
    headers: dict[str, str]  # With names in lower case.
    body: dict
    time: float  # By time.monotonic.

    @property
    def text(self):
        """Every string in the body, for asking what a prompt holds whatever the format."""
        return "\n".join(_strings(self.body))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class _Format:
    """Each format yields the events before, of and after the text."""

    ping = b": keep-alive\n\n"

    def __init__(self, reply, model):
        self.reply, self.model = reply, model

    @staticmethod
    def streams(received):
        return received.body.get("stream")


class _Chat(_Format):
    """OpenAI's chat completions."""

    path = "/v1/chat/completions"

    @staticmethod
    def failure(fail):
        kind = "server_error" if fail.status >= 500 else "invalid_request_error"
        return {"error": {"message": fail.message, "type": kind, "param": None, "code": fail.code}}

    def error(self):
        return self.failure(Fail(500, "The server had an error."))

    def chunk(self, delta, finish=None):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": int(time.time()), "model": self.model}
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def opening(self):
        yield self.chunk({"role": "assistant", "content": ""})
        if self.reply.thinking:
            yield self.chunk({"reasoning": self.reply.thinking})

    def piece(self, text):
        return self.chunk({"content": text})

    def call(self, index, id, name, arguments):
        function = {"name": name, "arguments": ""}
        yield self.chunk({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
        for half in _halves(arguments):
            yield self.chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})

    def closing(self):
        for index, call in enumerate(self.reply.written_calls):
            yield from self.call(index, *call)
        usual = "tool_calls" if self.reply.calls else "stop"
        yield self.chunk({}, {"stop": usual, "length": "length", "filter": "content_filter"}[self.reply.finish])
        if usage := self.reply.usage:
            counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
            cost = {} if self.reply.cost is None else {"cost": self.reply.cost, "is_byok": False}
            yield {**self.chunk({}), "choices": [], "usage": counts | cost}
        yield "[DONE]"


class _Ollama(_Chat):
    def call(self, index, id, name, arguments):
        call = {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        yield self.chunk({"role": "assistant", "content": "", "tool_calls": [call]})


class _Responses(_Format):
    """OpenAI's Responses API."""

    path = "/v1/responses"
    failure = staticmethod(_Chat.failure)

    def __init__(self, reply, model):
        super().__init__(reply, model)
        self.output = []
        self.sent = 0

    def event(self, kind, **fields):
        self.sent += 1
        return {"type": kind, "sequence_number": self.sent - 1, **fields}

    def about_item(self, kind, **fields):
        return self.event(f"response.{kind}", output_index=len(self.output), **fields)

    def about_text(self, kind, **fields):
        return self.about_item(kind, item_id="msg_1", content_index=0, **fields)

    def about_response(self, kind, status, **fields):
        head = {"id": "resp_1", "object": "response", "created_at": int(time.time()), "model": self.model}
        return self.event(f"response.{kind}", response={**head, "status": status, "output": self.output, **fields})

    def done(self, item):
        yield self.about_item("output_item.done", item=item)
        self.output.append(item)

    def error(self):
        return self.event("error", code="server_error", message="The server had an error.", param=None)

    @staticmethod
    def message(status, content):
        return {"type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": content}

    def opening(self):
        yield self.about_response("created", "in_progress")
        if thinking := self.reply.thinking:
            item = {"type": "reasoning", "id": "rs_1", "summary": []}
            summary, where = {"type": "summary_text", "text": ""}, {"item_id": "rs_1", "summary_index": 0}
            yield self.about_item("output_item.added", item=item)
            yield self.about_item("reasoning_summary_part.added", part=summary, **where)
            yield self.about_item("reasoning_summary_text.delta", delta=thinking, **where)
            item = {**item, "summary": [{**summary, "text": thinking}], "encrypted_content": self.reply.signature}
            yield from self.done(item)
        if self.reply.pieces:
            yield self.about_item("output_item.added", item=self.message("in_progress", []))
            yield self.about_text("content_part.added", part={"type": "output_text", "text": "", "annotations": []})

    def piece(self, text):
        return self.about_text("output_text.delta", delta=text, logprobs=[])

    def closing(self):
        if self.reply.pieces:
            part = {"type": "output_text", "text": "".join(self.reply.pieces), "annotations": []}
            yield self.about_text("output_text.done", text=part["text"], logprobs=[])
            yield self.about_text("content_part.done", part=part)
            yield from self.done(self.message("completed", [part]))
        for id, name, arguments in self.reply.written_calls:
            item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": ""}
            yield self.about_item("output_item.added", item=item)
            for half in _halves(arguments):
                yield self.about_item("function_call_arguments.delta", item_id=item["id"], delta=half)
            yield from self.done({**item, "arguments": arguments, "status": "completed"})
        usage = self.reply.usage and {
            "input_tokens": self.reply.usage[0],
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": self.reply.usage[1],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(self.reply.usage),
        }
        if reason := {"length": "max_output_tokens", "filter": "content_filter"}.get(self.reply.finish):
            yield self.about_response("incomplete", "incomplete", usage=usage, incomplete_details={"reason": reason})
        else:
            yield self.about_response("completed", "completed", usage=usage)


class _Messages(_Format):
    """Anthropic's Messages API. It always has usage fields, so "no usage" is zeros, as gateways send."""

    path = "/v1/messages"
    ping = b'event: ping\ndata: {"type": "ping"}\n\n'

    def __init__(self, reply, model):
        super().__init__(reply, model)
        self.tokens_in, self.tokens_out = reply.usage or (0, 0)
        self.index = -1

    @staticmethod
    def failure(fail):
        kinds = {
            401: "authentication_error",
            402: "billing_error",
            403: "permission_error",
            404: "not_found_error",
            413: "request_too_large",
            429: "rate_limit_error",
            529: "overloaded_error",
        }
        kind = kinds.get(fail.status, "api_error" if fail.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": fail.message}}

    def error(self):
        return self.failure(Fail(529, "Overloaded"))

    def start(self, **block):
        self.index += 1
        return {"type": "content_block_start", "index": self.index, "content_block": block}

    def delta(self, **delta):
        return {"type": "content_block_delta", "index": self.index, "delta": delta}

    def stop(self):
        return {"type": "content_block_stop", "index": self.index}

    def opening(self):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model, "content": []}
        usage = {"input_tokens": self.tokens_in, "output_tokens": min(1, self.tokens_out)}
        yield {"type": "message_start", "message": {**message, "stop_reason": None, "usage": usage}}
        yield {"type": "ping"}
        if self.reply.thinking:
            yield self.start(type="thinking", thinking="", signature="")
            yield self.delta(type="thinking_delta", thinking=self.reply.thinking)
            yield self.delta(type="signature_delta", signature=self.reply.signature)
            yield self.stop()
        if self.reply.pieces:
            yield self.start(type="text", text="")

    def piece(self, text):
        return self.delta(type="text_delta", text=text)

    def closing(self):
        if self.reply.pieces:
            yield self.stop()
        for id, name, arguments in self.reply.written_calls:
            yield self.start(type="tool_use", id=id, name=name, input={})
            for half in _halves(arguments):
                yield self.delta(type="input_json_delta", partial_json=half)
            yield self.stop()
        usual = "tool_use" if self.reply.calls else "end_turn"
        reason = {"stop": usual, "length": "max_tokens", "filter": "refusal"}[self.reply.finish]
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": self.tokens_out}}
        yield {"type": "message_stop"}


class _Gemini(_Format):
    """The Gemini API. Every chunk has the usage so far, a call comes whole, and a call's turn too ends with STOP."""

    path = "/v1beta/models/{model}:streamGenerateContent"
    ping = b"\n"

    @staticmethod
    def streams(received):
        return received.query == "alt=sse"

    @staticmethod
    def failure(fail):
        names = {
            401: "UNAUTHENTICATED",
            403: "PERMISSION_DENIED",
            404: "NOT_FOUND",
            429: "RESOURCE_EXHAUSTED",
            503: "UNAVAILABLE",
        }
        status = names.get(fail.status, "INTERNAL" if fail.status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": fail.status, "message": fail.message, "status": status, "details": fail.details}}

    def error(self):
        return self.failure(Fail(503, "The model is overloaded. Please try again later."))

    def chunk(self, parts, finish=None):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        chunk = {"candidates": [candidate], "modelVersion": self.model, "responseId": "resp-1"}
        if finish:
            candidate["finishReason"] = finish
        if self.reply.usage:
            tokens_in, tokens_out = self.reply.usage[0], self.reply.usage[1] if finish else 1
            thoughts = tokens_out // 2 if self.reply.thinking else 0  # They are billed, but counted apart.
            chunk["usageMetadata"] = {
                "promptTokenCount": tokens_in,
                "candidatesTokenCount": tokens_out - thoughts,
                "thoughtsTokenCount": thoughts,
                "totalTokenCount": tokens_in + tokens_out,
            }
        return chunk

    def opening(self):
        if self.reply.thinking:
            yield self.chunk([{"text": self.reply.thinking, "thought": True}])

    def piece(self, text):
        return self.chunk([{"text": text}])

    def closing(self):
        calls = self.reply.written_calls
        parts = [{"functionCall": {"id": id, "name": name, "args": json.loads(text)}} for id, name, text in calls]
        if parts:
            parts[0]["thoughtSignature"] = SIGNATURE
        reason = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}[self.reply.finish]
        yield self.chunk(parts or [{"text": ""}], reason)


# The provider's prefix: its format, the stem of its variables, and the path in its base URL.
_PROVIDERS = {
    "openai-chat": (_Chat, "OPENAI", "/v1"),
    "openai": (_Responses, "OPENAI", "/v1"),
    "anthropic": (_Messages, "ANTHROPIC", ""),
    "ollama": (_Ollama, "OLLAMA", "/v1"),
    "google": (_Gemini, "GOOGLE", ""),
    "vllm": (_Chat, "VLLM", "/v1"),
}
WIRES = ("openai-chat", "openai", "anthropic", "ollama")  # The formats in which a call's arguments are text.
ALL_WIRES = (*WIRES, "google")


class MockProvider:
    """Inside `with`, it has `model` (a "provider:name" string), `env`, `url`, `requests` and `connections`.

    `window` is what Ollama or vLLM says of the model's context length. With None, it has no such API.
    """

    def __init__(self, wire, script, name="mock-1", window=100_000):
        self.window = window
        self._loaded = []
        self.model = f"{wire}:{name}"
        self.name = name
        self.requests = []
        self.connections = []  # Every socket that it has accepted. One that has ended has the `fileno()` -1.
        self._format, self._stem, self._base = _PROVIDERS[wire]
        self._script = script
        self._arrival = threading.Condition()
        self._closing = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self._base}"
        url_variable = "GOOGLE_GEMINI_BASE_URL" if self._format is _Gemini else f"{self._stem}_BASE_URL"
        self.env = {url_variable: self.url, f"{self._stem}_API_KEY": KEY}
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()

    def hang_up(self):
        """Close every connection, as a server does with those that are idle."""
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, count, timeout=60):
        """Block until that many requests have arrived."""
        with self._arrival:
            assert self._arrival.wait_for(lambda: len(self.requests) >= count, timeout), f"no request number {count}"

    def _about(self, path, body):
        """The reply to a question about the model, which is no part of the script."""
        if path == "/api/generate":
            self._loaded = [{"name": f"{body['model']}:latest", "context_length": self.window}]
        base = self.name.removesuffix("-lora")
        cards = [{"id": base, "max_model_len": self.window, "parent": None}, {"id": f"{base}-lora", "parent": base}]
        answers = {
            "/api/generate": {"done": True, "done_reason": "load"},
            "/api/ps": {"models": [{"name": "another:8b", "context_length": 262_144}, *self._loaded]},
            "/api/show": {"model_info": {"general.architecture": "mock", "mock.context_length": 131_072}},
            "/v1/models": {"data": cards},
        }
        return answers.get(path) if self.window else None

    def _answer(self, received):
        with self._arrival:
            position = len(self.requests)
            self.requests.append(received)
            self._arrival.notify_all()
        if received.path != self._format.path.format(model=self.name):
            return Fail(404, body="404 page not found")
        if not self._format.streams(received):
            return Fail(400, "The mock only streams.")
        if callable(self._script):
            item = self._script(received)
        else:
            item = self._script[position] if position < len(self._script) else Fail(400, "The script has run out.")
        return Reply(item) if isinstance(item, str) else item


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # Room for a wide fan-out.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.provider.connections.append(self.connection)
        with contextlib.suppress(ConnectionError):  # A client may hang up at any time.
            super().handle()

    def do_GET(self, body=None):
        answer = self.server.provider._about(self.path, body)
        content = json.dumps(answer).encode()
        self.begin(200 if answer else 404, {"Content-Length": str(len(content))})
        self.wfile.write(content)

    def do_POST(self):
        provider = self.server.provider
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/api/"):
            self.do_GET(body)
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        path, _, query = self.path.partition("?")
        item = provider._answer(Received(path, query, headers, body, time.monotonic()))
        if isinstance(item, Reply):
            self.stream(item, provider._format(item, body.get("model", provider.name)))
        elif item.status is None:
            self.close_connection = True
        else:
            content = (json.dumps(provider._format.failure(item)) if item.body is None else item.body).encode()
            kind = "application/json" if item.body is None else "text/html"
            self.begin(item.status, {"Content-Type": kind, "Content-Length": str(len(content)), **item.headers})
            self.wfile.write(content)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, reply, wire):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.send(wire.opening())
        for _ in range(reply.pings):
            time.sleep(0.1)
            self.write(wire.ping)
        self.send(map(wire.piece, reply.pieces[: reply.hold_after]))
        while reply.hold and not reply.hold.wait(0.01):
            if self.server.provider._closing.is_set() or select.select([self.connection], [], [], 0)[0]:
                raise ConnectionAbortedError
        self.send(map(wire.piece, reply.pieces[reply.hold_after :]))
        if reply.breaks == "drop":
            raise ConnectionAbortedError
        self.send({None: wire.closing, "close": list, "error": lambda: [wire.error()]}[reply.breaks]())
        self.wfile.write(b"0\r\n\r\n")

    def send(self, events):
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            self.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())

    def write(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
