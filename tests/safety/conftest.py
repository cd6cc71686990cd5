import pytest
from safety.helpers import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
