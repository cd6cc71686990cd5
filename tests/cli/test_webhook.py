"""The webhook that is told of requests."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest


@pytest.fixture
def receiver(surefoot, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts.append((self.headers["Authorization"], body))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 204
        url = f"http://127.0.0.1:{server.server_port}/private"
        Path("surefoot.toml").write_text(f'webhook = {{url = "{url}", secret = "HOOK_TOKEN"}}')
        monkeypatch.setenv("HOOK_TOKEN", "sesame")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_request_is_posted_once(surefoot, receiver):
    run = surefoot.waiting("answer(order('fig'))")
    surefoot("resume", run)
    [(authorization, body)] = receiver.posts
    assert (authorization, body["run_id"], [body["request"]]) == ("Bearer sesame", run, surefoot.latest["pending"])
    assert "/private" not in surefoot("show", run, "--jsonl").out


def test_what_yes_covers_is_not_posted(surefoot, receiver):
    surefoot.waiting("answer(ask(order('fig')))", "--yes")
    assert [body["request"]["kind"] for _, body in receiver.posts] == ["question"]


def test_a_failed_post_is_said_and_the_run_goes_on(surefoot, receiver):
    receiver.status = 500
    result = surefoot.run_plan("answer(order('fig'))", typed=["y"])
    assert (result.status, surefoot.ledger) == (0, ["order fig 1"])
    assert "HTTP 500" in result.err and "/private" not in result.err


def test_a_bad_address_is_an_error(surefoot):
    Path("surefoot.toml").write_text('webhook = "nowhere"')
    assert surefoot.run_plan("answer(0)").is_one_line_error("http://")
