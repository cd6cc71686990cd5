"""The fuzzer's starting points, and whatever it has found."""

import pytest
from fuzz_targets import TARGETS, plans, seeds


@pytest.mark.parametrize("target", TARGETS)
def test_what_must_hold_of_a_parser_holds(target):
    assert len(seeds(target)) > 5
    for text in seeds(target):
        TARGETS[target](text)


def test_generators_that_may_all_be_one_another_are_not_followed_in_every_order():
    text = "x = []\n" + "x = (x for x in (lambda x: x)(x))\n" * 25
    assert plans(text) is not None
