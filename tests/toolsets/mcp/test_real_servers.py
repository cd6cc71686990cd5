"""The reference servers and Playwright's, started from a settings file."""

import json
import os
import socket
import subprocess

import pytest
from support import until

from surefoot import Agent, Image, Reply
from surefoot.toolsets.mcp import mcp_tools


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a project").resolve()
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def agent(installed, project):
    programs = installed / "node_modules" / ".bin"
    servers = {
        "git": {"command": str(installed / "python/bin/mcp-server-git"), "args": ["-r", "${workspaceFolder}"]},
        "files": {"command": str(programs / "mcp-server-filesystem"), "args": ["."]},
        "everything": {"command": str(programs / "mcp-server-everything")},
        "playwright": {"command": str(programs / "playwright-mcp"), "args": ["--headless", "--isolated"]},
    }
    (project / ".vscode").mkdir()
    (settings := project / ".vscode" / "mcp.json").write_text(
        f"// As VS Code has it\n{json.dumps({'servers': servers})}", encoding="utf-8-sig"
    )
    return Agent(mcp_tools(settings), store=":memory:")


def test_their_annotations_give_effects(agent):
    effects = {tool.name: tool.effect for tool in agent._setup.catalog}
    expected = {
        "git.git_status": "read",
        "git.git_commit": "write",
        "files.write_file": "idempotent",
        "files.move_file": "write",
        "everything.get-sum": "read",
        "playwright.browser_snapshot": "read",
        "playwright.browser_click": "write",
    }
    assert {name: effects.get(name) for name in expected} == expected
    assert "git.list_resources" not in effects


def test_a_file_is_written_by_one_and_committed_by_another(agent, project):
    plan = f"""
files.write_file("é; $(notes).txt", "first line\\n")
git.git_add({str(project)!r}, ["é; $(notes).txt"])
git.git_commit({str(project)!r}, "Add notes")
answer([files.read_text_file("é; $(notes).txt")["content"], git.git_log({str(project)!r})])
"""
    run = agent.run(plan=plan)
    assert run.status == "done", run.error
    assert run.answer[0] == "first line\n" and "Add notes" in run.answer[1]
    assert "Access denied" in agent.run(plan='answer(files.read_text_file("../outside.txt"))').error


def test_everything_gives_values_pictures_and_resources(agent):
    plan = """
weather = everything.get_structured_content("Chicago")
documents = everything.list_resources()
answer([everything.get_sum(2, 3), weather["humidity"], everything.get_tiny_image()[1],
        everything.read_resource(documents[0]["uri"]), everything.trigger_long_running_operation(0.2, 2)])
"""
    total, humidity, picture, document, long = agent.run(plan=plan).answer
    assert total == "The sum of 2 and 3 is 5." and humidity > 0 and "completed" in long
    assert isinstance(picture, Image) and picture.data.startswith(b"\x89PNG")
    assert document.startswith("# ")


def test_everything_asks_a_question(agent):
    run = agent.run(plan="answer(everything.trigger_elicitation_request())")
    assert run.pending[0].kind == "question"
    agent.decide(run.id, run.pending[0].id, Reply({"name": "Ada"}))
    assert "Name: Ada" in str(agent.resume(run.id).answer)


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_everything_over_http(installed, tmp_path, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # It takes no host to listen on, so loopback is put in.
    (tmp_path / "loopback.cjs").write_text(
        "const all = require('net').Server.prototype, listen = all.listen;\n"
        "all.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', ...rest); };"
    )
    script = installed / "node_modules" / ".bin" / "mcp-server-everything"
    command = ["node", "--require", tmp_path / "loopback.cjs", script, transport]
    with subprocess.Popen(command, env=os.environ | {"PORT": str(port)}) as server:
        try:
            until(lambda: is_listening(port))
            agent = Agent(mcp_tools({"far": {"url": f"http://127.0.0.1:{port}/{path}"}}), store=":memory:")
            assert agent.run(plan="answer(far.echo('hello'))").answer == "Echo: hello"
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
