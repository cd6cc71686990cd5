"""Whatever order steps finish in, a plan gives the answer and the effects that CPython gives for the same text."""

import os
import random

import pytest
from plan_generator import FullGenerator, Generator, World, under_cpython
from stepper import Stepper

from surefoot.evaluator.calls import Ended

PLANS = int(os.environ.get("SUREFOOT_TEST_PLANS", "120"))
BATCHES = 6


def usable_plan(seed):
    text = (FullGenerator if seed % 3 else Generator)(seed).plan()
    try:
        compile(text, "plan", "exec")
    except SyntaxError:  # Such as `:=` in the first clause of a comprehension.
        return None
    ending, outcome, _ = under_cpython(text)
    return None if ending == "error" and outcome[0] == "RecursionError" else text


def compare(text, seed):
    ending, expected, reference = under_cpython(text)
    for choose in (lambda calls: calls[-1], random.Random(seed).choice):
        world = World()
        stepper = Stepper(text, world.tools())
        end = stepper.run(choose)
        if ending == "answer":
            assert end == Ended("answer", [expected]), text
            assert not [call for call in stepper.dropped if call.site.access.changes], text
        else:
            error, names = expected
            assert type(end.error).__name__ == error, text
            for name in ("a", "b", "c", "xs", "ys", "zs", "d", "e", "r", "rs"):
                assert stepper.scope.names[name] == names[name], f"{name} after\n{text}"
        assert world.effects() == reference.effects(), text


@pytest.mark.parametrize("batch", range(BATCHES))
def test_generated_plans(batch):
    plans = {seed: text for seed in range(batch, PLANS, BATCHES) if (text := usable_plan(seed))}
    assert len(plans) > PLANS / BATCHES * 0.8
    for seed, text in plans.items():
        compare(text, seed)
