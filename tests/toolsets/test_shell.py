"""Commands reach only their folder, take values as values, and leave no process behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import uuid

import psutil
import pytest
from support import unavailable, until

from surefoot import Agent, Approve, SurefootError, ToolContext, tool
from surefoot.testing import ScriptedModel
from surefoot.toolsets.shell import shell_tools

AWKWARD = ["a b", "; touch made", "$(touch made)", "`touch made`", "'\"\\", "*", "-n", "line\nbreak", "", "é☃"]


def sandboxed(folder, **options):
    tools = shell_tools(folder, **options)
    if options.get("sandbox", True) and tools[0].approval:
        unavailable("bubblewrap does not work here")
    return tools


@pytest.fixture
def script(bench, folder):
    def run(text, *args, **options):
        return bench(sandboxed(folder, **options)).call("run_script", text, args)

    return run


class Sleepers:
    """A script that leaves a background job and a daemon, which can be told from all other processes."""

    def __init__(self, folder):
        self._folder = folder
        self._seconds = f"200.{uuid.uuid4().int % 10**12}"
        daemon = "setsid" if shutil.which("setsid") else ""
        self.script = f"""
            (trap '' TERM HUP; touch one; exec sleep {self._seconds}) &
            ({daemon} sh -c 'touch two; exec sleep {self._seconds}' &)
            until [ -e one ] && [ -e two ]; do sleep 0.01; done; echo begun; touch begun
        """

    def wait_for_start(self):
        until((self._folder / "begun").exists)

    def alive(self):
        return [each for each in psutil.process_iter(["cmdline"]) if self._seconds in str(each.info["cmdline"])]


@pytest.mark.parametrize("sandbox", [True, False])
def test_values_stay_values(bench, folder, sandbox):
    shell = bench(sandboxed(folder, sandbox=sandbox))
    expected = {"exit_code": 0, "stdout": "".join(f"[{value}]" for value in AWKWARD), "stderr": ""}
    assert shell.call("run_command", ["printf", "[%s]", *AWKWARD]) == expected
    assert shell.call("run_script", 'printf "[%s]" "$@"', AWKWARD) == expected
    assert shell.call("run_command", ["touch made"])["exit_code"] == 127
    assert shell.call("run_command", ["wc", "-c"], "é" * 500_000)["stdout"].strip() == "1000000"
    assert not (folder / "made").exists()
    assert "NUL" in shell.refusal("run_command", ["echo", "a\0b"])
    assert "as stdin" in shell.refusal("run_command", ["echo", "x" * 200_000])
    assert "is empty" in shell.refusal("run_command", [])


def test_a_failure_is_a_result(script):
    assert script(r"cat; printf 'a\377'; echo no >&2; exit 3") == {"exit_code": 3, "stdout": "a�", "stderr": "no\n"}


def test_output_keeps_its_start_and_its_end(script):
    printed = script("echo start; head -c 20000000 /dev/zero | tr '\\0' x; echo end", output_bytes=20)["stdout"]
    assert printed == "start\nxxxx\n[19,999,990 bytes left out: see output_bytes]\nxxxxxxend\n"


def test_only_the_folder_is_there_to_read_and_write(script, folder, tmp_path):
    (tmp_path / "key").write_text("needle")
    (folder / "link").symlink_to(tmp_path / "key")
    ended = script('cat link ../key "$1"; echo x > "$1"; echo x > ../made; echo x > inside', str(tmp_path / "key"))
    assert ended["stdout"] == "" and (folder / "inside").exists()
    assert sorted(os.listdir(tmp_path)) == ["key", folder.name] and (tmp_path / "key").read_text() == "needle"

    ended = script("cat ../key; echo x > ../key", readable=[tmp_path / "key"])
    assert ended["stdout"] == "needle" and "Read-only" in ended["stderr"]


def test_there_is_no_network_unless_asked_for(script, folder, monkeypatch):
    monkeypatch.chdir(folder)
    connect = """python3 -c "import socket; socket.create_connection(('127.0.0.1', $1))" """
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        port = str(server.getsockname()[1])
        local.bind("own.sock")
        assert "ConnectionRefusedError" in script(connect, port)["stderr"]
        assert script("test -S own.sock")["exit_code"] == 1
        assert script(connect, port, network=True)["exit_code"] == 0


@pytest.mark.parametrize("sandbox", [True, False])
def test_commands_get_only_the_variables_named(folder, monkeypatch, sandbox):
    monkeypatch.setenv("SOME_KEY", "needle")
    monkeypatch.setenv("SHARED_KEY", "given-on-purpose")
    tools = sandboxed(folder, sandbox=sandbox, env={"MODE": "a b"}, secrets=["SHARED_KEY"])
    agent = Agent([tool(each, approval=False) for each in tools], store=":memory:")
    printed = agent.run(plan='answer(run_command(["env"])["stdout"])').answer
    assert "needle" not in printed
    assert {"MODE=a b", "SHARED_KEY=[secret SHARED_KEY]"} <= set(printed.splitlines())


def test_keys_settings_and_git_are_shielded(script, folder):
    files = {".env": "needle", "api/.env": "needle", "surefoot.toml": "needle", ".ssh/key": "needle"}
    files |= {".env~": "needle", "token.json": "needle", "deploy": "-----BEGIN PRIVATE KEY-----\nneedle\n"}
    files |= {".git/hooks/pre-commit": "old", ".git/config": "[remote]\nurl = https://me:needle@host.test/x\n"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    ended = script(
        """mv api moved; mv .git gone; umount .env
        for file; do ln "$file" copy; cat "$file" copy; echo new > "$file"; rm -f "$file"; done""",
        *files,
    )
    assert "needle" not in ended["stdout"] and "url = https://host.test/x" in ended["stdout"]
    assert {name: (folder / name).read_text() for name in files} == files
    assert script("cat .env; touch .git/new", allow=[".env", ".git"]) == {
        "exit_code": 0,
        "stdout": "needle",
        "stderr": "",
    }


@pytest.mark.parametrize("repository", [".", "inner"])
def test_git_neither_prints_nor_wipes_a_tracked_file_that_is_hidden(script, folder, repository):
    if not shutil.which("git"):
        unavailable("git is not installed")
    for name in (".env", "my api/secrets.json", "app.py"):
        (file := folder / repository / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("old\n" if name == "app.py" else "needle\n")
    commit = "git -c user.name=A -c user.email=a@example.test commit -qam Work"
    subprocess.run(f"git init -q && git add -f . && {commit}", shell=True, cwd=file.parent, check=True)
    shown = script('cd "$1"; echo new > app.py; git diff; git log -p; git grep --cached need', repository)["stdout"]
    assert "needle" not in shown and "-old\n+new" in shown
    ended = script(f'cd "$1"; {commit}; git show --format= --name-only', repository, allow=[".git"])
    assert ended["stdout"] == "app.py\n"


def test_protected_files_that_a_command_makes_are_moved_away(script, folder):
    (folder / ".envrc").symlink_to("elsewhere")
    ended = script("mkdir -p a/.git/hooks; echo x > surefoot.toml; echo x > kept; chmod 500 a; ln -sf kept .envrc")
    assert "surefoot.toml is protected, so it was moved to .surefoot/held/" in ended["stderr"]
    assert sorted(os.listdir(folder)) == [".surefoot", "a", "kept"] and os.listdir(folder / "a") == []
    assert [path.read_text() for path in folder.glob(".surefoot/held/*/surefoot.toml")] == ["x\n"]


@pytest.mark.parametrize("store", [".surefoot/runs.db", "state/runs.db"])
def test_a_command_cannot_touch_the_store(folder, store):
    (folder / store).parent.mkdir()
    agent = Agent(sandboxed(folder), store=folder / store)
    meddle = 'cat "$1"*; for end in "" -wal -shm -journal; do echo x > "$1$end"; done; rm -rf "$1"*; mv "${1%/*}" b'
    run = agent.run(plan=f"answer(run_script({meddle!r}, [{store!r}])['stdout'])")
    assert (run.status, run.answer) == ("done", "")
    assert not (folder / "b").exists()
    assert Agent(store=folder / store).get(run.id).status == "done"


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("end", ["by itself", "time-out", "cancel"])
def test_no_process_outlives_a_command(bench, folder, sandbox, end):
    sleepers, context = Sleepers(folder), ToolContext("key", "run", "step", str)
    shell = bench(sandboxed(folder, sandbox=sandbox, timeout=1 if end == "time-out" else 60))
    if end == "by itself":
        assert shell.call("run_script", sleepers.script)["stdout"] == "begun\n"
    elif end == "time-out":
        assert "timeout=1 s" in shell.refusal("run_script", sleepers.script + "wait")
    else:
        threading.Thread(target=lambda: (sleepers.wait_for_start(), context._cancel())).start()
        message = shell.refusal("run_script", sleepers.script + "wait", context=context)
        assert message == "The command was cancelled, and was ended midway. Its last output: 'begun'"
    assert sleepers.alive() == []


@pytest.mark.parametrize(("sandbox", "how"), [(True, "SIGKILL"), (False, "SIGKILL"), (True, "SIGTERM")])
def test_no_process_outlives_surefoot(folder, sandbox, how):
    sleepers, store = Sleepers(folder), folder / ".surefoot/runs.db"
    tools = sandboxed(folder, sandbox=sandbox)
    program = f"""
import sys
from surefoot import Agent, Refused, tool
from surefoot.toolsets.shell import shell_tools
tools = [tool(each, approval=False) for each in shell_tools({str(folder)!r}, sandbox={sandbox})]
Agent(tools, store={str(store)!r}).run(plan=sys.stdin.read())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, start_new_session=True) as owner:
        owner.stdin.write(f"answer(run_script({'touch surefoot.toml' + sleepers.script + 'wait'!r}))".encode())
        owner.stdin.close()
        sleepers.wait_for_start()
        assert sleepers.alive()
        os.killpg(owner.pid, getattr(signal, how))
    until(lambda: not sleepers.alive())
    until(lambda: not (sandbox and (folder / "surefoot.toml").exists()))
    agent = Agent([tool(each, approval=False) for each in tools], store=store)
    assert [request.kind for request in agent.resume(agent.runs()[0].id).pending] == ["in_doubt"]


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1"])
def test_with_no_working_sandbox_each_command_needs_approval(folder, tmp_path, monkeypatch, caplog, bwrap):
    monkeypatch.setenv("PATH", f"{folder}:{tmp_path}")
    for place, text in ((folder, "#!/bin/sh\n"), (tmp_path, bwrap)):  # One in the folder may be a plan's own.
        if text:
            (place / "bwrap").write_text(text)
            (place / "bwrap").chmod(0o755)
    agent = Agent(shell_tools(folder), store=":memory:")
    assert ("No permissions" if bwrap else "not installed") in caplog.text
    run = agent.run(plan='run_script("echo > one")\nanswer(run_script("echo > two"))')
    assert (run.status, (folder / "one").exists()) == ("waiting", False)
    assert [change.needs_person for change in run.pending[0].changes] == [True, True]
    agent.decide(run.id, run.pending[0].id, Approve(only=[1]))
    agent.resume(run.id)
    assert (folder / "one").exists() and not (folder / "two").exists()


def test_untrusted_text_may_be_a_value_but_not_the_script(folder):
    page = tool(lambda: "text", name="page", effect="read", untrusted=True)
    sealed, open_ = (Agent([page, *sandboxed(folder, network=each)], store=":memory:") for each in (False, True))
    assert sealed.flows('answer(run_script(f"echo {page()}"))') and sealed.flows("answer(run_command([page()]))")
    as_value = """answer(run_script('echo "$1"', [page()]))"""
    assert not sealed.flows(as_value) and open_.flows(as_value)


def test_a_new_plan_runs_the_same_command_again_only_if_it_says_so(folder):
    count = 'lines = run_script("echo >> log; wc -l < log")["stdout"]\nassert int(lines) == 2\nanswer("twice")'
    meant = count.replace("run_script(", "again(run_script(").replace('")[', '"))[')
    model = ScriptedModel([count, count, meant])
    assert Agent(sandboxed(folder), model=model, store=":memory:").run("Go").answer == "twice"
    assert "was already done" in model.prompts[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timeout": 0}, "timeout must be a number above zero"),
        ({"network": "false"}, "network must be true or false"),
        ({"env": {"A": 1}}, "env must be a table of texts"),
        ({"secrets": ["sk-123"]}, "never their values.$"),
        ({"readable": ["no such place"]}, "does not exist"),
    ],
)
def test_a_wrong_option_is_named(folder, options, cause):
    with pytest.raises(SurefootError, match=cause):
        shell_tools(folder, **options)
