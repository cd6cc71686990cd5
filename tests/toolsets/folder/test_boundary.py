"""The tools reach nothing outside the folder, and never the run store."""

import sqlite3
from contextlib import closing

import pytest

from surefoot.errors import SurefootError
from surefoot.toolsets.folder import FolderLimits, folder_tools

POINTS = [{"x": "a", "y": 1}]


@pytest.fixture
def outside(desk, tmp_path):
    (tmp_path / "private.csv").write_text("word\nneedle\n")
    (desk.root / "link.csv").symlink_to(tmp_path / "private.csv")
    (desk.root / "door").symlink_to(tmp_path)
    (desk.root / "dangling.png").symlink_to(tmp_path / "new.png")
    yield tmp_path
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"private.csv": "word\nneedle\n"}


@pytest.mark.parametrize(
    "way",
    ["../{name}/private.csv", "..\\{name}\\private.csv", "{path}/private.csv", "link.csv", "door/private.csv"],
)
def test_no_path_leads_out(desk, outside, way):
    path = way.format(name=outside.name, path=outside)
    for tool, *arguments in [
        ("read_file", path),
        ("write_file", path, "text"),
        ("list_files", path),
        ("search_files", "needle", path),
        ("sql", f'FROM "{path}"'),
        ("sql", f"FROM read_csv('{path}')"),
        ("sql", f"SELECT (SELECT max(word) FROM '{path}')"),
        ("sql", f"DESCRIBE FROM '{path}'"),
    ]:
        assert "outside the folder" in desk.refusal(tool, *arguments)


@pytest.mark.parametrize("path", ["dangling.png", "door/new.png", "new/../../new.png"])
def test_no_file_is_made_outside(desk, outside, path):
    assert "outside the folder" in desk.refusal("write_file", path, "text")
    assert "outside the folder" in desk.refusal("chart", POINTS, "x", "y", path=path)


def test_links_that_lead_out_are_not_seen(desk, outside):
    assert desk.call("list_files") == []
    assert desk.call("search_files", "needle") == []
    assert desk.briefing("link.csv") == "There are no tables."


def test_links_and_absolute_paths_that_stay_inside_work(desk):
    path = desk.put("data/real.csv", "n\n1\n")
    (desk.root / "alias.csv").symlink_to(path)
    (desk.root / "data/loop").symlink_to(desk.root)
    assert desk.call("list_files") == ["alias.csv", "data/real.csv"]
    assert desk.call("read_file", str(path)) == "n\n1\n"
    assert desk.rows("FROM alias") == [(1,)]


@pytest.mark.parametrize(
    "query",
    [
        "COPY t TO '{root}/copy.csv'",
        "EXPORT DATABASE '{root}/dump'",
        "ATTACH '{root}/new.db'",
        "INSTALL '{root}/none.duckdb_extension'",
        "LOAD '{root}/none.duckdb_extension'",
        "SET enable_external_access = true",
        "PRAGMA enable_profiling",
        "CALL checkpoint()",
        "CREATE TABLE u AS FROM t",
        "INSERT INTO t VALUES (2)",
        "UPDATE t SET n = 2",
        "DROP TABLE t",
        "SELECT 1; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) FROM gone",
        "",
    ],
)
def test_sql_only_reads(desk, query):
    desk.put("t.csv", "n\n1\n")
    assert "exactly one SELECT" in desk.refusal("sql", query.format(root=desk.root))
    assert desk.rows("FROM t") == [(1,)]
    assert list(desk.contents()) == ["t.csv"]


@pytest.mark.parametrize(
    "call",
    [
        "read_text('{file}')",
        "read_blob('{file}')",
        "glob('{file}')",
        "sniff_csv('{file}')",
        "read_csv(['{file}'])",
        "read_csv('{file}' || '')",
        "query('FROM \"{file}\"')",
        "query_table('{file}')",
        "sqlite_scan('{file}', 't')",
    ],
)
def test_sql_has_no_other_way_to_a_file(desk, outside, call):
    assert "Name a table by its file" in desk.refusal("sql", "FROM " + call.format(file=outside / "private.csv"))


def test_the_database_itself_is_closed_to_files_extensions_and_the_network(desk):
    names = ["enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"]
    settings = ", ".join(f"current_setting('{name}')" for name in [*names, "lock_configuration"])
    assert desk.rows(f"SELECT {settings}") == [(False, False, False, True)]
    assert "getenv" in desk.refusal("sql", "SELECT getenv('PATH')")


def open_store(path):
    store = sqlite3.connect(path, isolation_level=None)
    store.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA application_id = 0x53555245;"
        "CREATE TABLE events (text); INSERT INTO events VALUES ('needle')"
    )
    return store


def assert_hidden(desk, names):
    assert desk.call("list_files") == desk.call("list_files", ".*") == []
    assert desk.call("search_files", "needle") == []
    assert desk.briefing("events") == "There are no tables."
    for name in names:
        assert "reserved" in desk.refusal("read_file", name)
        assert "reserved" in desk.refusal("write_file", name, "")
        assert "reserved" in desk.refusal("sql", f'FROM "{name}"')


@pytest.mark.parametrize("name", ["runs.db", "history.csv"])
def test_a_store_is_hidden_under_any_name_open_or_closed(desk, name):
    names = [name, f"{name}-wal", f"{name}-shm", "alias.db"]
    (desk.root / "alias.db").symlink_to(name)
    with closing(open_store(desk.root / name)) as store:
        assert (desk.root / f"{name}-wal").exists()
        assert_hidden(desk, names)
        assert store.execute("SELECT * FROM events").fetchall() == [("needle",)]
    assert_hidden(desk, names)
    assert sorted(desk.contents()) == sorted([name, "alias.db"])


@pytest.mark.parametrize("size", [1_000, 4_096])
def test_a_damaged_store_is_still_hidden(desk, size):
    open_store(desk.root / "runs.db").close()
    desk.put("runs.db", (desk.root / "runs.db").read_bytes()[:size])
    assert_hidden(desk, ["runs.db"])


def test_the_private_folder_is_hidden_at_any_depth(desk):
    names = [".surefoot/log.csv", "project/.surefoot/log.csv"]
    for name in names:
        desk.put(name, "word\nneedle\n")
    (desk.root / "shortcut").symlink_to(".surefoot")
    assert_hidden(desk, [*names, ".SureFoot/log.csv", "shortcut/log.csv"])


def test_the_folder_must_exist(desk):
    with pytest.raises(SurefootError, match="does not exist"):
        folder_tools(desk.root / "nowhere")
    with pytest.raises(SurefootError, match="is not a folder"):
        folder_tools(desk.put("a.txt", ""))


@pytest.mark.parametrize("path", ["", None, "a\0b"])
def test_what_is_no_path_does_not_open_the_current_folder(path):
    with pytest.raises(SurefootError, match="is not a path"):
        folder_tools(path)


def test_limits_that_are_none_are_refused_at_once(tmp_path):
    with pytest.raises(SurefootError, match="must be a FolderLimits"):
        folder_tools(tmp_path, limits={"files": 5})
    with pytest.raises(SurefootError, match="files must be a number above zero"):
        FolderLimits(files="5")
