"""A server of the older protocol, written out by hand so that it starts at once and can misbehave.

Its arguments are a folder for its records, and quirks.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue

FOLDER, QUIRKS = Path(sys.argv[1]), sys.argv[2:]
READ = {"readOnlyHint": True}
TREE = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "children": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["name"],
}
TOOLS = {}
printing = threading.Lock()
answers = {}
crowd = threading.Barrier(50)


def offer(annotations=None, schema=None, **more):
    def register(function):
        listed = {"name": function.__name__, "inputSchema": schema or {}, **more}
        TOOLS[function.__name__] = function, listed | ({"annotations": annotations} if annotations else {})

    return register


def send(**message):
    with printing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def record(name, line):
    with open(FOLDER / name, "a") as file:
        print(line, file=file)


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def point_under(keyword):
    point = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
    return {"type": "object", "properties": {"at": {"$ref": f"#/{keyword}/Point"}}, keyword: {"Point": point}}


@offer(READ)
def reply(_, result):
    return result


@offer(READ)
def echo(_, **arguments):
    return text(arguments)


@offer(READ)
def about(_):
    return text({"pid": os.getpid(), "cwd": os.getcwd(), "quirks": QUIRKS, "env": dict(os.environ)})


@offer(READ, outputSchema={"type": "object", "properties": {"result": {"type": "integer"}}, "required": ["result"]})
def wrapped(_):
    return text("7") | {"structuredContent": {"result": 7}}


@offer(READ, point_under("$defs"))
def with_defs(_, at):
    return text(at)


@offer(READ, point_under("definitions"))
def with_definitions(_, at):
    return text(at)


@offer(READ, TREE)
def tree(_, **arguments):
    return text(arguments)


@offer(READ)
def noisy(_):
    print("x" * 1_000_000, file=sys.stderr, flush=True)
    with printing:
        print("a stray line on stdout", flush=True)
    return text("heard")


@offer(READ)
def gather(_, number):
    crowd.wait(60)
    return text([number])


@offer(READ)
def die_once(_):
    if not (FOLDER / "died").exists():
        record("died", "")
        os.kill(os.getpid(), signal.SIGKILL)
    return text("alive")


@offer(READ | {"openWorldHint": True})
def hang(request):
    progress = {"progressToken": request["params"]["_meta"]["progressToken"], "progress": 1, "total": 4}
    send(method="notifications/progress", params=progress | {"message": "started"})
    record("hanging", request["id"])
    threading.Event().wait()


@offer({"idempotentHint": True, "openWorldHint": False})
def put(_):
    return text("put")


@offer()
def append(_, line, die=False):
    record("lines", line)
    if die:
        print("out of memory", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    return text("appended")


def ask_in_turn(request, questions, fields):
    record("asked", "")
    replies = []
    for number, question in enumerate(questions):
        answers[key := f"{request['id']}.{number}"] = SimpleQueue()
        form = {"type": "object", "properties": fields, "required": list(fields)[:1]}
        send(id=key, method="elicitation/create", params={"message": question, "requestedSchema": form})
        replies.append(answers[key].get())
    return text(replies)


@offer()
def asking_write(request, questions, fields):
    return ask_in_turn(request, questions, fields)


@offer(READ)
def asking_read(request, questions, fields):
    return ask_in_turn(request, questions, fields)


def page(cursor):
    listed = [each for _, each in TOOLS.values()]
    if (given := FOLDER / "page.json").exists():
        return json.loads(given.read_text())
    if "pages" in QUIRKS:
        start = int(cursor or 0)
        return {"tools": listed[start::3]} | ({"nextCursor": str(start + 1)} if start < 2 else {})
    return {"tools": listed} | ({"nextCursor": "again"} if "circle" in QUIRKS else {})


def handle(message):
    params = message.get("params", {})
    match message.get("method"):
        case None:
            answers[message["id"]].put(message.get("result"))
        case "initialize":
            greeting = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "plain", "version": "1"}}
            send(id=message["id"], result=greeting | {"capabilities": {"tools": {}}})
        case "tools/list" if "cursor" in params and "one page" in QUIRKS:
            send(id=message["id"], error={"code": -32602, "message": "Bad cursor"})
        case "tools/list":
            send(id=message["id"], result=page(params.get("cursor")))
        case "tools/call" if "error" in params["arguments"]:
            send(id=message["id"], error=params["arguments"]["error"])
        case "tools/call":
            send(id=message["id"], result=TOOLS[params["name"]][0](message, **params["arguments"]))
        case "notifications/cancelled":
            record("cancelled", params["requestId"])
        case _ if "id" in message:
            if "strict" in QUIRKS:
                os._exit(1)
            send(id=message["id"], error={"code": -32601, "message": "Method not found"})


record("pids", os.getpid())
if "stubborn" in QUIRKS:  # It outstays its input, ignores SIGTERM, and has a child that left its group.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    record("pids", subprocess.Popen(["sleep", "600"], start_new_session=sys.platform == "linux").pid)
for line in sys.stdin:
    threading.Thread(target=handle, args=[json.loads(line)], daemon=True).start()
if "stubborn" in QUIRKS:
    time.sleep(600)
