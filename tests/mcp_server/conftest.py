import pytest


@pytest.fixture(autouse=True)
def no_blocking(store_off_the_loop):
    """For every test here."""
