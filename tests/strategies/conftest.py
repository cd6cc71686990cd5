import pytest
from strategies.depot import Depot


@pytest.fixture
def depot(tmp_path):
    return Depot(tmp_path)
