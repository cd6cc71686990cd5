"""The local model's processes, downloads and fallback, with a stand-in for llama.cpp and a hub on loopback."""

import asyncio
import hashlib
import importlib.util
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest
from support import unavailable

from surefoot.errors import SurefootError
from surefoot.models.base import Message, ModelError, Request, ToolCall, ToolOffer
from surefoot.models.local import LocalModel, host, memory, notices_to
from surefoot.models.local.model import PACKAGES, order_for
from surefoot.models.local.sources import DEFAULT, FALLBACK
from surefoot.values.types import Image

# It echoes the last message. A word in a model's vocabulary can make it misbehave.
STAND_IN = """
import itertools, json, os, pathlib, threading, time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace as Bag

llama_load_mode = Bag(LLAMA_LOAD_MODE_NONE=0)

def CommonParams():
    return Bag(model=Bag(), mmproj=Bag(), cpuparams=Bag(), cpuparams_batch=Bag())

class Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"default_generation_settings": {"n_ctx": 100}, "chat_template": ""}).encode())

class Server:
    def __init__(self, options):
        print("Chatter on stdout")
        model = pathlib.Path(options.model.path).read_bytes()
        if b"dies" in model:
            os.kill(os.getpid(), 9)
        if b"hogs" in model:
            sum(itertools.repeat(0))  # Never lets go of the interpreter's lock.
        http = HTTPServer(("127.0.0.1", 0), Routes)
        threading.Thread(target=http.handle_request).start()
        self.listening_address = f"http://127.0.0.1:{http.server_port}"

    def handle_chat_completions(self, request, receive):
        text = request["messages"][-1]["content"]
        if text == "die":
            os.kill(os.getpid(), 9)
        for piece in itertools.cycle(text) if text == "endless" else text:
            if receive({"choices": [{"delta": {"content": piece}, "finish_reason": None}]}):
                return
            time.sleep(0.001)
        usage = {"prompt_tokens": 5, "completion_tokens": len(text)}
        receive([{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": usage}])
"""
REVISION = "a" * 40
SIZES = ("num_hidden_layers", "num_attention_heads", "hidden_size", "intermediate_size", "max_position_embeddings")


def model_files(word="works", model_type="llama"):
    config = {"model_type": model_type, "rms_norm_eps": 1e-5, **dict.fromkeys(SIZES, 100)}
    tokenizer = {"model": {"type": "BPE", "vocab": {word: 0}}, "added_tokens": [], "pre_tokenizer": None}
    embeddings = {"dtype": "F16", "shape": [1000, 1000], "data_offsets": [0, 2_000_000]}
    header = json.dumps({"model.embed_tokens.weight": embeddings}).encode()
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": b"{ }",
        "model.safetensors": len(header).to_bytes(8, "little") + header + bytes(2_000_000),
    }


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        path = self.path.partition("?")[0]
        repository, _, name = path.removeprefix("/api/models").lstrip("/").partition(f"/resolve/{REVISION}/")
        files = self.server.models.get(repository)
        if files is None:
            body = b"{}"
        elif name:
            body = files[name]
        else:
            listed = [{"rfilename": n, "size": self.server.sizes.get((repository, n), len(files[n]))} for n in files]
            body = json.dumps({"id": repository, "sha": REVISION, "siblings": listed}).encode()
        self.send_response(404 if files is None else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def forget_loaded_models():
    """What follows is as in a new process."""
    while host._hosts:
        host._hosts.popitem()[1]._unload()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    if not all(map(importlib.util.find_spec, PACKAGES)):
        unavailable("install the extra 'local'")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.models, server.sizes, server.asked = {}, {}, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    (tmp_path / "xllamacpp.py").write_text(STAND_IN)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    forget_loaded_models()
    server.shutdown()
    server.server_close()


@pytest.fixture
def folder(tmp_path):
    def make(**config):
        path = tmp_path / "my model"
        path.mkdir()
        for name, data in model_files(**config).items():
            (path / name).write_bytes(data)
        return str(path)

    return make


def saying(text, **options):
    return Request("", [Message("user", text)], **options)


def ask(model, text, on_text=None, **options):
    return asyncio.run(model.complete(saying(text, **options), on_text))


def test_the_size_is_said_before_a_download_and_a_later_start_repeats_nothing(hub, capfd):
    hub.models["acme/tiny"] = model_files()
    assert ask(LocalModel("acme/tiny"), "Hello").text == "Hello"
    out, err = capfd.readouterr()
    first, *bars, last = err.splitlines()
    assert out == ""
    assert first.startswith("Downloading acme/tiny (2 MB)")
    assert bars[-1].endswith("100% of 2 MB")
    assert last.startswith("Quantising acme/tiny")

    forget_loaded_models()
    hub.asked.clear()
    assert ask(LocalModel("acme/tiny"), "Again").text == "Again"
    assert (hub.asked, *capfd.readouterr()) == ([], "", "")


def test_a_listener_takes_the_place_of_stderr(hub, capfd):
    hub.models["acme/tiny"] = model_files()
    said, shares = [], []
    with notices_to(SimpleNamespace(say=said.append, progress=lambda done, total: shares.append(done / total))):
        ask(LocalModel("acme/tiny"), "Hello")
    assert [line.split()[0] for line in said] == ["Downloading", "Quantising"]
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize("cause", ["cannot be had", "of memory, and", "it was killed"])
def test_the_default_gives_way_to_the_smaller_model(hub, capfd, cause):
    hub.models[FALLBACK] = model_files()
    if cause != "cannot be had":
        hub.models[DEFAULT] = model_files("dies")
    if cause == "of memory, and":
        hub.sizes[DEFAULT, "model.safetensors"] = 10**15
    model = LocalModel()
    assert ask(model, "Hello").text == "Hello"
    assert model.name == f"local:{FALLBACK}"
    assert any(cause in line and FALLBACK in line for line in capfd.readouterr().err.splitlines())

    forget_loaded_models()
    hub.asked.clear()
    assert ask(LocalModel(), "Again").text == "Again"
    [notice] = capfd.readouterr().err.splitlines()
    assert cause in notice
    assert hub.asked == []


def test_the_default_is_not_given_up_for_a_fault_that_stops_both_models(hub):
    with pytest.raises(ModelError, match="cannot be had"):
        ask(LocalModel(), "Hello")
    hub.models[DEFAULT] = model_files()
    model = LocalModel()
    ask(model, "Hello")
    assert model.name == f"local:{DEFAULT}"


def test_a_damaged_copy_is_made_again(folder, tmp_path, capfd):
    model = LocalModel(folder())
    ask(model, "Hello")
    forget_loaded_models()
    [copy] = (tmp_path / "cache").rglob("*.gguf")
    whole = copy.read_bytes()
    copy.write_bytes(whole[:-1] + b"x")
    assert ask(model, "Again").text == "Again"
    assert copy.read_bytes() == whole
    assert "damaged" in capfd.readouterr().err


def test_an_unknown_repository_is_one_line():
    with pytest.raises(ModelError, match=r"\Aacme/absent cannot be had .*no such model.*check the name.*\Z"):
        ask(LocalModel("acme/absent"), "Hello")


def test_what_is_no_model_is_refused_at_once(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(SurefootError, match=r"lacks tokenizer\.json, \*\.safetensors"):
        LocalModel(str(tmp_path))
    with pytest.raises(SurefootError, match=r"neither a folder, a \.gguf file nor"):
        LocalModel(str(tmp_path / "absent"))


def test_the_model_outlasts_a_cancel_and_its_own_death(folder):
    model = LocalModel(folder())

    async def story():
        started = asyncio.Event()
        endless = asyncio.create_task(model.complete(saying("endless"), lambda piece: started.set()))
        await started.wait()
        queued = asyncio.gather(model.complete(saying("one")), model.complete(saying("two")))
        endless.cancel()
        assert [reply.text for reply in await queued] == ["one", "two"]
        with pytest.raises(ModelError, match="it was killed"):
            await model.complete(saying("die"))
        assert (await model.complete(saying("back"))).text == "back"

    asyncio.run(story())


def test_a_kind_of_model_that_cannot_be_converted_runs_from_a_gguf_file(folder, tmp_path):
    with pytest.raises(ModelError, match=r"its type is mamba, and not one of llama, .*name a \.gguf file"):
        ask(LocalModel(folder(model_type="mamba")), "Hello")
    (tmp_path / "mamba.gguf").write_text("GGUF")
    assert ask(LocalModel(str(tmp_path / "mamba.gguf")), "Hello").text == "Hello"


def test_a_model_that_turns_out_not_to_see_refuses_an_image(hub):
    hub.models["acme/tiny"] = model_files()
    model = LocalModel("acme/tiny")
    with pytest.raises(ModelError, match="cannot see images"):
        asyncio.run(model.complete(Request("", [Message("user", "What is this?", [Image(b"PNG")])])))
    assert not model.sees


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_no_process_outlives_a_killed_parent_even_while_the_runtime_is_busy(folder):
    script = (
        "import asyncio, sys; from surefoot.models.base import *; from surefoot.models.local import LocalModel;"
        "asyncio.run(LocalModel(sys.argv[1]).complete(Request('', [Message('user', 'Hello')])))"
    )
    with subprocess.Popen([sys.executable, "-c", script, folder(word="hogs")], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline().startswith(b"Quantising")
        children = psutil.Process(parent.pid).children(recursive=True)
        psutil.wait_procs(children, timeout=0.3)  # Lets the worker get stuck.
        parent.kill()
    for _ in range(100):
        _, left = psutil.wait_procs(children, timeout=0.1)
        if not (left := [process for process in left if is_alive(process)]):
            break
    for process in left:
        process.kill()
    assert children
    assert left == []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_tool_calls_are_returned_as_calls_and_never_streamed_as_text(folder):
    model, pieces = LocalModel(folder()), []
    tools = [ToolOffer("add", "", {"properties": {"a": {"type": "integer"}}})]
    reply = ask(model, '<tool_call>[{"name": "add", "arguments": {"a": 1}}]</tool_call>', pieces.append, tools=tools)
    assert [(call.name, call.arguments) for call in reply.calls] == [("add", {"a": 1})]
    assert (reply.text, pieces) == ("", [])
    assert ask(model, "Done", pieces.append, tools=tools).text == "".join(pieces) == "Done"


def test_results_of_parallel_calls_make_one_turn():
    calls = [ToolCall("1", "add", {"a": 1}), ToolCall("2", "add", {"a": 2})]
    results = [Message("tool", f"sum {call.id}", answers=call) for call in calls]
    turns = order_for(Request("Be brief.", [Message("user", "Add"), Message("assistant", "", calls=calls), *results]))
    assert [turn["role"] for turn in turns["messages"]] == ["system", "user", "assistant", "user"]
    assert turns["messages"][-1]["content"] == 'Result of add({"a": 1}): sum 1\nResult of add({"a": 2}): sum 2'


def test_the_limit_of_a_container_counts_as_its_memory(tmp_path):
    (tmp_path / "own").write_text("0::/box/inner\n")
    (tmp_path / "box").mkdir()
    (tmp_path / "box/memory.max").write_text("1000\n")
    (tmp_path / "box/memory.stat").write_text("anon 300\nfile 600\n")
    assert min(memory.container_room(tmp_path, tmp_path / "own")) == 700
