"""The fuzzer's starting points, and whatever it has found."""

import pytest
from fuzz_targets import TARGETS, seeds

FOUND = {"replies": [], "plans": [], "values": []}


@pytest.mark.parametrize("target", TARGETS)
def test_what_must_hold_of_a_parser_holds(target):
    texts = [*seeds(target), *FOUND[target]]
    assert len(texts) > 5
    for text in texts:
        TARGETS[target](text)
