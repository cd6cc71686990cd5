import pytest
from world.timing.workshop import Workshop


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path / "runs.db")
