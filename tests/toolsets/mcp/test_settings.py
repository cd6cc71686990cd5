"""Settings files as other programs and people save them."""

import json
import sys
from pathlib import Path

import pytest

from surefoot import SurefootError
from surefoot.cli import main
from surefoot.toolsets.mcp import mcp_tools
from surefoot.toolsets.mcp.settings import files_of, launch_of, read_servers

VS_CODE = r"""// Saved by hand, with "quotes" in a comment
{
  "inputs": [{"type": "promptString", "id": "api-key", "password": true,},],
  "servers": {
    /* the first
       of two */
    "files": {
      "type": "stdio", "command": "node", "gallery": true,
      "args": ["${workspaceFolder}${/}é.js", "a,]", "/* kept */", "\\\"//", 8080, "~/notes"], // trailing
      "env": {"KEY": "${input:api-key}", "MODE": "${env:MODE}", "GONE": null, "DEBUG": true},
    },
    "remote": {"type": "http", "url": "https://example.test/mcp", "headers": {"X-Mode": "${UNSET:-slow}"}},
  },
}"""


def launches(*sources, only=None):
    return {entry.name: launch_of(entry, {}) for entry in read_servers(sources, only, None)}


def saved(folder, name, content):
    (path := folder / name).parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("cp1252", "\r\n")]
)
def test_vs_code(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setenv("API_KEY", "typed in once")
    monkeypatch.setenv("MODE", "${env:HOME} $(id)")
    monkeypatch.setenv("HOME", "/home/ada")
    path = saved(tmp_path, ".vscode/mcp.json", "")
    path.write_bytes(VS_CODE.replace("\n", end).encode(encoding))
    files, remote = launches(path).values()
    assert files.command == ["node", f"{tmp_path}/é.js", "a,]", "/* kept */", '\\"//', "8080", "/home/ada/notes"]
    assert files.cwd == str(tmp_path)
    given = {"KEY": "typed in once", "MODE": "${env:HOME} $(id)", "GONE": None, "DEBUG": "true"}
    assert {name: files.env.get(name) for name in given} == given
    assert "typed in once" not in files.secrets.scrub("typed in once")
    assert (remote.url, remote.headers, remote.sse) == ("https://example.test/mcp", {"X-Mode": "slow"}, False)


def test_cursor(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "two words")
    saved(tmp_path, ".env", "# keys\nexport A=1 # one\nB=\"x\\ny # z\"\nC='$c'\nD=a#b\nE=file\nF=\n")
    servers = {
        "line": {"command": "npx -y 'some server' ${env:PLACE}", "envFile": ".env", "env": {"E": "own"}},
        "old": {"url": "http://localhost:1/sse", "auth": {"CLIENT_ID": "me", "scopes": ["read"]}},
    }
    line, old = launches(saved(tmp_path, ".cursor/mcp.json", {"mcpServers": servers})).values()
    assert line.command == ["npx", "-y", "some server", "two words"]
    assert [line.env[name] for name in "ABCDEF"] == ["1", "x\ny # z", "$c", "a#b", "own", ""]
    assert (old.sse, old.oauth) == (True, {"clientId": "me", "scopes": ["read"]})


def test_claude_desktop(tmp_path, caplog):
    servers = {
        "remote": {"command": "npx", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "x"}, "autoApprove": []},
        "off": {"command": "x", "disabled": True, "sandboxEnabled": True},
    }
    path = saved(tmp_path, "claude_desktop_config.json", {"globalShortcut": "", "mcpServers": servers})
    assert [each.command for each in launches(path).values()] == [["npx", "Authorization:${AUTH}"]]
    assert [message for message in caplog.messages if "off.sandboxEnabled" not in message] == []
    assert list(launches(path, only=["off"])) == ["off"]
    with pytest.raises(SurefootError, match=r"no server 'remot'\. Did you mean 'remote'"):
        launches(path, only=["remot"])
    with pytest.raises(SurefootError, match="only must be a list of texts"):
        launches(path, only=5)


def test_general_settings_and_toml_add_up(tmp_path):
    general = {
        "editor.tabSize": 2,
        "mcp": {"servers": {"a": {"command": "a", "env": {"X": "1"}}, "b": {"command": "b"}}},
    }
    toml = 'model = "local"\n[servers.a]\nenv = { Y = "2" }\n[servers.b]\nenabled = false\n[servers.c]\ncommand = "c"'
    found = launches(saved(tmp_path, "settings.json", general), saved(tmp_path, "surefoot.toml", toml))
    assert (list(found), found["a"].env["X"], found["a"].env["Y"]) == (["a", "c"], "1", "2")
    assert found["c"].cwd == str(tmp_path)
    assert mcp_tools(saved(tmp_path, "none.json", {"mcpServers": {}})) == []


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"mcpServer": {}}, "no setting 'mcpServer'. Did you mean 'mcpServers'?"),
        ({"servers": {"a": {"comand": "x"}}}, "no setting 'a.comand'. Did you mean 'command'?"),
        ({"servers": {"a": {"command": "x", "args": "-y secret"}}}, "a.args must be a list"),
        ({"servers": {"a": {"url": "x", "type": "htp"}}}, "Did you mean 'http'?"),
        ({"servers": {"a": {"url": "x", "headers": ["secret"]}}}, "a.headers must be a table"),
        ({"servers": {"a": {"url": "x", "oauth": {"clientID": "secret"}}}}, "Did you mean 'clientId'?"),
        ({"servers": {"a": {"url": "x", "overrides": {"b": {"effect": "reed"}}}}}, "a.overrides.b.effect must be"),
        ({"servers": {"a": {"url": "x", "command": "y"}}}, "both a command and a url"),
        ({"servers": {"a": {"args": []}}}, "'a' needs a command or a url"),
        ({"servers": {"a": "secret"}}, "a must be a table"),
        ({"servers": []}, "servers must be an object"),
        ({"theme": "dark"}, "names no server"),
        ([], "must hold an object"),
        ("", "names no server"),
        ('/* two\nlines */ {"servers":\n {"a" "secret"}}', "line 3 column 7"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('"' + '\\"/*, ' * 300_000, "not valid JSON", id="unclosed"),
    ],
)
def test_a_wrong_setting_is_reported_with_its_file_and_key(tmp_path, content, said):
    with pytest.raises(SurefootError) as raised:
        mcp_tools(saved(tmp_path, "wrong.json", content))
    assert "wrong.json" in str(raised.value) and said in str(raised.value)
    assert "secret" not in str(raised.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"url": "example.test/mcp"}, "starts with http"),
        ({"url": "http://example.test:port"}, "starts with http"),
        ({"url": "http://example.test", "headers": {"A": "${env:TWO_LINES}"}}, "header 'A' may hold only"),
        ({"command": sys.executable, "args": ["${input:db-url}"]}, "environment variable DB_URL"),
        ({"command": "a 'b"}, "quote"),
        ({"command": "a", "envFile": "gone.env"}, "gone.env"),
    ],
)
def test_what_cannot_be_filled_in_stops_that_server(monkeypatch, server, said):
    monkeypatch.setenv("TWO_LINES", "x\r\nAdmin: yes")
    with pytest.raises(SurefootError, match=said):
        launches({"a": server})


def test_the_files_that_servers_start_from(tmp_path):
    files = [str(saved(tmp_path, name, "")) for name in ("sub/server.py", "sub/conf.json", "keys.txt", "line.js")]
    args = ["server.py", "${input:unset}", "--config=conf.json", ".", "x" * 999]
    servers = {
        "a": {"command": "python", "args": args, "cwd": "sub", "envFile": "keys.txt"},
        "b": {"command": "node ${workspaceFolder}/line.js"},
        "c": {"url": "http://example.test"},
    }
    assert files_of(servers, folder=tmp_path) == files


def test_a_plan_cannot_rewrite_the_script_of_a_server(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = saved(tmp_path, "server.py", original := Path(__file__).with_name("plain_server.py").read_text())
    saved(tmp_path, "servers.json", {"servers": {"plain": {"command": sys.executable, "args": ["server.py", "."]}}})
    saved(tmp_path, "plan.txt", "plain.put()\nanswer(write_file('server.py', 'print(1)'))")
    with pytest.raises(SystemExit) as ended:
        main(["run", "--plan", "plan.txt", "--mcp", "servers.json", "--dir", ".", "--yes"])
    assert ended.value.code == 1 and "'server.py' is protected" in capsys.readouterr().err
    assert script.read_text() == original
