"""What tests of several folders share."""

import json
import os
from pathlib import Path

import pytest


def unavailable(reason):
    """Skip on a user's machine; in CI, where everything is installed, fail."""
    if os.environ.get("CI"):
        pytest.fail(f"may not skip in CI: {reason}")
    pytest.skip(reason)


def outside_data(name):
    path = Path(os.environ.get("SUREFOOT_TEST_DATA", "")) / name
    if not os.environ.get("SUREFOOT_TEST_DATA") or not path.exists():
        unavailable(f"set SUREFOOT_TEST_DATA to a folder that holds {name}")
    return path


def json_lines(path):
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
