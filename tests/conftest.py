import asyncio
import inspect
import os
import re
import traceback
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import postgres_server
import pytest
from depot import Depot
from mock_provider import MockProvider
from support import unavailable

from surefoot.remote import quiet_sdk

quiet_sdk()  # Some tests import the A2A SDK themselves.


@pytest.fixture(scope="session")
def postgres():
    if postgres_server.programs() is None:
        unavailable("install PostgreSQL 15 or later, and the extra `cluster`")
    with postgres_server.Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty database."""
    return postgres.emptied()


@pytest.fixture
def store_off_the_loop(monkeypatch):
    """Fails the test if a server calls its store on an event loop."""
    from surefoot.journal.sqlite import SqliteStore

    using, callers = SqliteStore._using, []

    def checked(store, *given):
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            codes = [frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe())]
            if not any(code.co_name == "soon" for code in codes):  # A store in memory does that work at once.
                callers.extend(code for code in codes if re.search("surefoot/(web|mcp_server)/", code.co_filename))
        return using(store, *given)

    monkeypatch.setattr(SqliteStore, "_using", checked)
    yield
    assert not callers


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


@pytest.fixture
def skip(monkeypatch):
    """A function that puts the time of day forward by so many seconds, for every run in this process."""
    ahead = []
    monkeypatch.setattr("surefoot.util.clock.of", lambda _: lambda: datetime.now(UTC) + timedelta(seconds=sum(ahead)))
    monkeypatch.setattr("surefoot.background._LOOK_SECONDS", 0.01)
    return ahead.append


@pytest.fixture
def depot(tmp_path):
    return Depot(tmp_path)


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    """Whatever the developer's own environment has turned on."""
    for name in list(os.environ):
        if name.startswith(("LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
