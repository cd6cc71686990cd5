import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

from surefoot import Image
from surefoot.values.codec import decode, encode, for_plan, plain
from surefoot.values.preview import preview
from surefoot.values.types import NotAValue

ATOMS = [
    *(None, True, 0, -1, 2**70, 1.0, -0.0, 1e300, float("inf"), float("nan"), Decimal("1.10")),
    *("", "$", "é😀", "\ud800", "\0", b"", b"\xff"),
    *(date(2025, 1, 2), datetime(2025, 1, 2, 3, 4, 5, 6), datetime(2025, 1, 2, tzinfo=UTC), time(1, 2)),
    *(timedelta(-1, 2, 3), Image(b"png")),
]


def any_value(chance, depth=0):
    if depth > 3 or chance.random() < 0.3:
        return chance.choice(ATOMS)
    items = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    keys = [chance.choice(["$", "v", "a", 1, None, (1, "b"), "\ud800"]) for _ in items]
    return chance.choice([items, tuple(items), dict(zip(keys, items, strict=True)), set(keys[:1]), frozenset(keys[:1])])


def test_every_value_comes_back_exactly():
    chance = random.Random(0)
    for _ in range(2000):
        value = any_value(chance)
        stored = encode(plain(value)).encode()
        assert repr(plain(for_plan(decode(stored.decode())))) == repr(value)


def test_small_values_are_written_as_the_json_encoder_would():
    for atom in [*ATOMS, 'a "b"\\\n', 2**63 - 1]:
        for value in (atom, {"a": atom, 'b"': 1}, {atom: "a"}):
            assert encode([value]) == f"[{encode(value)}]"


def test_a_value_that_contains_itself_is_refused():
    value = []
    value.append(value)
    with pytest.raises(NotAValue, match="contains itself"):
        plain(value)


@pytest.mark.parametrize(
    "text", ["", '{"$": "nothing", "v": 1}', '{"$": "date"}', '{"$": "set", "v": [[]]}', "[" * 10**5]
)
def test_text_that_was_not_encoded_is_a_value_error(text):
    with pytest.raises(ValueError):
        decode(text)


def test_a_preview_keeps_the_shape_of_what_it_cuts():
    text = preview({"data": {"rows": [{"id": n, "body": "x" * 5000} for n in range(1000)]}, "next": None}, 300)
    assert len(text) < 500
    assert all(part in text for part in ("'rows': [{'id': 0", "'body'", "1,000 in all", "'next': None"))
