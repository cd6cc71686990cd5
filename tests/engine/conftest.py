import pytest
from engine.helpers import Desk

_ON_BOTH_STORES = {"test_doubt.py", "test_owners.py", "test_people.py", "test_undo.py"}


def pytest_generate_tests(metafunc):
    if "desk" in metafunc.fixturenames and metafunc.definition.path.name in _ON_BOTH_STORES:
        metafunc.parametrize("desk", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def desk(request, tmp_path):
    return Desk(tmp_path, request.getfixturevalue("database") if getattr(request, "param", "") == "postgres" else None)
