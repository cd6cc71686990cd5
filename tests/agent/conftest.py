from contextlib import contextmanager

import pytest
from mock_provider import MockProvider


@pytest.fixture
def serve(monkeypatch):
    """A mock provider on loopback, with the environment pointing at it."""

    @contextmanager
    def serving(wire, script):
        with MockProvider(wire, script) as provider:
            for name, value in provider.env.items():
                monkeypatch.setenv(name, value)
            yield provider

    return serving
