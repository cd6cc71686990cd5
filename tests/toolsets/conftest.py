import pytest
from folder.bench import Bench


@pytest.fixture
def bench():
    return Bench


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"
