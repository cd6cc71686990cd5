import sys

import pytest
from support import unavailable

from surefoot.world.solving import engines


def _installed(engine):
    if not engines.is_installed(engine):
        unavailable(f"the engine {engine} is not installed")


@pytest.fixture
def downward():
    _installed("downward")


@pytest.fixture
def aries():
    _installed("aries")


@pytest.fixture
def no_engines(monkeypatch):
    for module in ("up_fast_downward", "up_aries"):
        monkeypatch.setitem(sys.modules, module, None)
