"""The example shop, as tools."""

import importlib.util
from pathlib import Path

from support import json_lines

from surefoot import tool

_FOLDER = Path(__file__).parent.parent / "examples" / "shop"
ROWS = json_lines(_FOLDER / "plans.jsonl")


def fresh_shop():
    """A module of its own, and its tools."""
    spec = importlib.util.spec_from_file_location("shop", _FOLDER / "shop.py")
    shop = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(shop)
    return shop, [*(tool(read, effect="read") for read in shop.READS), *shop.WRITES]
