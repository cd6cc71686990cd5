"""Starting, restarting and stopping."""

import gc
import json
import os
import signal
import subprocess
import sys

import pytest
from support import until

from surefoot import Agent
from surefoot.toolsets.mcp import mcp_tools


def test_servers_that_do_not_start_are_named_and_the_rest_work(plain, caplog):
    crash = "import os, sys; print('noise\\n' * 9999, file=sys.stderr); sys.exit('Bad key ' + os.environ['KEY'])"
    servers = {
        "crashes": {"command": sys.executable, "args": ["-S", "-c", crash], "env": {"KEY": "made-up-secret"}},
        "missing": {"command": "no-such-program"},
        "silent": {
            "command": sys.executable,
            "args": ["-S", "-c", "import sys; sys.stdin.read()"],
            "start_timeout": 0.2,
        },
        "unset": {"command": "x", "env": {"A": "${env:NO_SUCH_VARIABLE}"}},
        "nowhere": {"command": "x", "cwd": str(plain.folder / "gone")},
        "plain": plain.entry(),
    }
    assert Agent(mcp_tools(servers), store=":memory:").run(plan="answer(plain.put())").answer == "put"
    said = {message.split("'")[1]: message for name, _, message in caplog.record_tuples if name == "surefoot"}
    assert said.keys() == servers.keys() - {"plain"}
    assert said["crashes"].endswith("noise | Bad key [secret KEY] | (It exited with status 1.)")
    assert len(said["crashes"]) < 500
    assert "Cannot run no-such-program: No such file" in said["missing"]
    assert "no answer in 0.2 s" in said["silent"]
    assert "environment variable NO_SUCH_VARIABLE" in said["unset"]
    assert "gone does not exist" in said["nowhere"]


def test_a_server_that_died_between_calls_is_restarted_with_no_doubt(plain):
    agent = plain.agent("stubborn")
    os.kill(plain.running()[0], signal.SIGKILL)
    until(lambda: not plain.running())  # Its child goes too.
    assert agent.run(plan="answer(plain.append(line='one'))").answer == "appended"
    assert plain.lines("lines") == ["one"]


def test_a_write_fails_plainly_if_its_server_cannot_be_restarted(plain):
    program = plain.folder / "python"
    program.symlink_to(sys.executable)
    agent = plain.agent("stubborn", command=str(program), overrides={"*": {"retries": 0}})
    program.unlink()
    os.kill(plain.running()[0], signal.SIGKILL)
    until(lambda: not plain.running())
    step = agent.run(plan="answer(plain.append(line='one'))").steps[0]
    assert step.status == "failed" and "'plain' did not start" in step.error


def test_a_server_stops_when_its_tools_are_dropped(plain):
    tools = plain.tools()
    assert len(plain.running()) == 1
    del tools
    gc.collect()
    until(lambda: not plain.running())


@pytest.mark.parametrize("stop", [None, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_the_command(plain, stop):
    (plain.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"plain": plain.entry("stubborn")}}))
    (plain.folder / "plan.py").write_text("answer(plain.hang())" if stop else "answer(plain.put())")
    command = [sys.executable, "-m", "surefoot", "run", "--plan", "plan.py", "--mcp", "mcp.json", "--yes"]
    with subprocess.Popen(command, cwd=plain.folder, stdout=subprocess.PIPE, text=True) as process:
        if stop:
            until(lambda: plain.lines("hanging"))
            assert len(plain.running()) == 2
            process.send_signal(stop)
        printed = process.stdout.read()
    if stop:
        until(lambda: not plain.running())
    else:
        assert (process.returncode, printed, plain.running()) == (0, "put\n", [])
