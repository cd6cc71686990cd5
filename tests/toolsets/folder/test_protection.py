"""Keys in the folder stay unread, and what would run outside a sandbox stays unchanged."""

import json
import sys

import pytest

from surefoot import Agent, SurefootError, folder_tools
from surefoot.loading import load_tools
from surefoot.toolsets.code import code_tools


def outcome(root, call, **options):
    agent = Agent([*folder_tools(root, **options), *code_tools(root, **options)], store=":memory:")
    run = agent.run(plan=f"answer({call})")
    return run.error or run.answer


KEY_FILES = """
    .env .ENV api/.env.local prod.env surefoot.toml .git/config .ssh/key .vscode/mcp.json .env-prod .env_backup
    .flaskenv .dev.vars secrets.yaml Secrets.prod.JSON token.json aws-credentials.json client_secret_12.apps.json
    server.key store.p12 secrets/db openai_api_key.txt ana_accessKeys.csv terraform.tfstate auth.json api_tokens.json
"""
COPIES = [".env~", "#.env#", "..env.swp", ".secrets.json.swp", "prod.env.bak", "id_rsa.old", "token (1).json"]
COPIES += ["secrets - Copy.json", "Copy of token.json", "server.key.2025-01-31", "surefoot.toml~", "prod.env.txt"]
ORDINARY = """
    .env.example .env-sample example.env secrets.example.json .gitignore .github/workflows/ci.yml environment.py config
    secrets.py tokens.json tokenizer.json secret_santa.csv trade_secrets.txt keys.csv id_rsa.pub cert.pem sales.csv.bak
"""
PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nneedle\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.mark.parametrize("name", [*KEY_FILES.split(), *COPIES])
def test_keys_and_settings_are_hidden(desk, name):
    desk.put(name, "needle\n")
    (desk.root / "alias.txt").symlink_to(name)
    for path in (name, "alias.txt", f"x/../{name}", str(desk.root / name)):
        assert "protected" in desk.refusal("read_file", path)
        assert "protected" in desk.refusal("write_file", path, "")
    assert "protected" in desk.refusal("sql", f"FROM read_csv('{name}')")
    for pattern in ("*", ".*", "**/.*/*"):
        assert desk.call("list_files", pattern) == desk.call("search_files", "needle", pattern) == []
    assert outcome(desk.root, '[search_code("needle"), search_code("needle", ".*")]') == [[], []]
    assert "protected" in outcome(desk.root, f"read_lines({name!r})")


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", "lib/.git", ".GIT/HEAD", ".vscode/tasks.json", ".husky/x"])
def test_what_runs_unasked_can_be_read_but_not_made_or_changed(desk, name):
    assert "protected" in desk.refusal("write_file", name, "new")
    desk.put(name, "old")
    assert desk.call("read_file", name) == "old"
    assert "protected" in outcome(desk.root, f'replace_text({name!r}, "old", "new")')


@pytest.mark.parametrize("name", ORDINARY.split())
def test_ordinary_files_are_not_protected(desk, name):
    desk.call("write_file", name, "text")
    assert desk.call("read_file", name) == "text"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("deploy", PRIVATE_KEY),
        ("site.pem", "-----BEGIN CERTIFICATE-----\n" + PRIVATE_KEY),
        ("shop-4711.json", json.dumps({"private_key": PRIVATE_KEY})),
    ],
    ids=["ssh", "tls", "service account"],
)
def test_a_private_key_is_hidden_under_any_name(desk, name, content):
    desk.put(name, content)
    assert "protected" in desk.refusal("read_file", name)
    assert "protected" in desk.refusal("write_file", name, "")
    assert desk.call("list_files") == desk.call("search_files", "needle") == []
    assert desk.briefing(name) == "There are no tables."
    assert outcome(desk.root, f"read_file({name!r})", allow=[name]) == content


def test_writing_a_private_key_can_be_undone(desk):
    desk.tools["write_file"].undo({}, desk.call("write_file", "deploy", PRIVATE_KEY))
    assert desk.contents() == {}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", '{"db": "needle", "port": 1}'),
        ("users.csv", "user,Password\nann,needle\nbo,other\n"),
        ("users.csv", "user,pwd\nann,1\nbo,2\ncy,needle\n"),
        ("apps.json", '[{"user": "ann", "apiKey": "needle"}, {"user": "bo", "apiKey": "other"}]'),
        ("setup.csv", "setting,value,n\nhost,here,1\nSMTP_PASSWORD,needle,2\n"),
        ("setup.csv", "name,is\n" + "".join(f"a{n},x{n}\n" for n in range(20)) + "smtp_pass,needle\n"),
        ("hosts.csv", "user,link\nann,postgres://ann:needle@db/shop\n"),
        ("hosts.csv", "user,x\nann,sk-needle-0123456789abcdef\n"),
        ("hosts.csv", "user,x\nann,needle7Hq2Lm9Xz4Tb8Vc1Rd\n"),
        ("hosts.csv", "Exported with token=needle\n\nuser,n\nann,1\nbo,2\n"),
        ("services.csv", "service,key\nmail,needle\nsms,needles\n"),
        ("owners.json", '{"ghp_needle0123456789abcdef": "ann"}'),
    ],
)
def test_the_planner_is_not_shown_credentials_as_samples(desk, name, content):
    desk.put(name, content)
    for goal in ("Say hi", f"Read {name}"):
        assert f"({name}, " in desk.briefing(goal)
        assert "needle" not in desk.briefing(goal) + repr(desk.briefing.tables(goal))


def test_the_values_beside_credentials_are_still_shown(desk):
    desk.put("t.csv", "user,password,tokens,sku,topic\nann,x,5,AB-1234-XL,Password reset\nbo,y,7,AB-1235-XL,Bill\n")
    assert desk.briefing("").splitlines()[1:] == [
        "  user text: 'ann', 'bo'",
        "  password text",
        "  tokens int: 5, 7",
        "  sku text: 'AB-1234-XL', 'AB-1235-XL'",
        "  topic text: 'Bill', 'Password reset'",
    ]


def test_the_file_that_a_key_file_links_to_is_hidden(tmp_path):
    (tmp_path / "dev.txt").write_text("needle")
    (tmp_path / ".env").symlink_to("dev.txt")
    assert "protected" in outcome(tmp_path, 'read_file("dev.txt")')


def test_in_a_home_every_dot_file_is_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "protected" in outcome(tmp_path, 'write_file(".bashrc", "")')
    assert "protected" in outcome(tmp_path, 'read_file(".config/app/token")')


def test_code_that_this_process_runs_cannot_be_changed(desk, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(desk.root)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    desk.put("neighbour_of_tools/__init__.py", "")
    desk.put("late.py", "import os, later, optional")
    desk.put("later.py", "")
    source = "import neighbour_of_tools\nfrom surefoot import tool\n@tool\ndef one():\n    from late import x\n"
    known = set(sys.modules)
    load_tools(desk.put("my_tools.py", source))
    try:
        loaded = ("my_tools.py", "neighbour_of_tools/more.py", "__pycache__/a.pyc")
        for name in (*loaded, "late.py", "later.py", "optional/__init__.py", "csv.py", "duckdb/__init__.py"):
            assert "protected" in desk.refusal("write_file", name, "")
        assert desk.call("read_file", "my_tools.py") == source
        for name in ("fibonacci.py", "src/csv.py", "csv/notes.txt"):
            assert desk.call("write_file", name, "")["path"] == name
    finally:
        for name in set(sys.modules) - known:
            if str(desk.root) in str(getattr(sys.modules[name], "__file__", "")):
                del sys.modules[name]


def test_a_leading_slash_protects_from_the_top_of_the_folder(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("pay.csv", "old/pay.csv"):
        (tmp_path / name).write_text("text")
    assert outcome(tmp_path, "list_files()", protect=["/pay.csv"]) == ["old/pay.csv"]


@pytest.mark.parametrize("pattern", ["**/hr/*.csv", "./**/hr/**/pay.csv", "{folder}/**/hr/*.csv"])
def test_a_pattern_protects_at_every_depth_that_it_names(tmp_path, pattern):
    for name in ("hr/pay.csv", "old/hr/pay.csv", "hr/2025/pay.csv", "pay.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    assert outcome(tmp_path, "list_files()", protect=[pattern.format(folder=tmp_path)]) == ["pay.csv"]


def test_the_user_can_allow_and_protect(tmp_path):
    for name in (".env", "pay [2025].csv", "notes.txt"):
        (tmp_path / name).write_text("text")
    assert outcome(tmp_path, 'read_file(".env")', allow=[".env"]) == "text"
    assert outcome(tmp_path, 'write_file(".git/config", "")', allow=".git")["path"] == ".git/config"
    assert "reserved" in outcome(tmp_path, 'write_file(".surefoot/x", "")', allow=["*"])
    assert outcome(tmp_path, "list_files()", protect=["*.csv"]) == ["notes.txt"]
    assert outcome(tmp_path, "list_files()", protect=[tmp_path / "pay [2025].csv", tmp_path.parent]) == ["notes.txt"]
    with pytest.raises(SurefootError, match="allow must be a list of texts, not True"):
        folder_tools(tmp_path, allow=True)
