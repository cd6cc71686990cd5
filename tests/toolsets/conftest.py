import shutil

import pytest
from toolsets.bench import Bench

from surefoot.toolsets.folder import FolderLimits, folder_tools


@pytest.fixture
def bench():
    return Bench


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"


class Desk(Bench):
    """A folder and its tools, called as the engine would call them."""

    def __init__(self, root, encoding=None, **limits):
        self.root = root
        super().__init__(folder_tools(root, limits=FolderLimits(**limits), encoding=encoding))
        self.briefing = self.tools["sql"].briefing

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def sql(self, query):
        return self.call("sql", query)

    def rows(self, query):
        return [tuple(row.values()) for row in self.sql(query)]

    def notes(self):
        return " | ".join(note for table in self.briefing.tables("") for note in table.notes)

    def limited(self, **limits):
        return Desk(self.root, **limits)

    def contents(self):
        """Everything in the folder but the records for undo."""
        paths = (path for path in self.root.rglob("*") if ".surefoot" not in path.parts)
        return {path.relative_to(self.root).as_posix(): path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture(scope="session")
def _shared_desk(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("my folder"))


@pytest.fixture
def desk(_shared_desk):
    """An empty folder. Tests share its tools, as starting the tables' process takes a while."""
    shutil.rmtree(_shared_desk.root)
    _shared_desk.root.mkdir()
    return _shared_desk
