import pytest
from conversations.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
