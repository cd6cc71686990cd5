"""All the verdicts, and seeded samples of the rest. benchmarks/planbench.py does it all."""

import random

import pytest
from world.planbench_data import agrees, domain_text, judged_valid, kept, rows, world_of

from surefoot.world import Unsolvable


def _sample(name, domain, count, **wanted):
    found = [row for row in rows(name) if row["domain"] == domain and wanted.items() <= row.items()]
    return random.Random(domain).sample(found, count)


def test_every_verdict_and_first_fault_agrees():
    assert len(rows("plans")) == 2448
    assert [row for row in rows("plans") if not agrees(row)] == []


@pytest.mark.parametrize("domain", ["blocksworld", "mystery_blocksworld", "logistics"])
def test_repaired_plans_pass_another_validator(domain, aries, downward):
    for row in _sample("plans", domain, 2, valid=False):
        plan = world_of(row).repair(row["plan"], seconds=300)
        assert judged_valid(domain_text(domain), row["problem"], plan)
        assert kept(row["plan"], plan) >= row["fault"]["step"]


@pytest.mark.parametrize("domain", ["blocksworld", "logistics"])
def test_optimal_lengths_match(domain, downward):
    (row,) = _sample("problems", domain, 1)
    assert len(world_of(row).solve(optimal=True, seconds=300)) == row["optimal_length"]


def test_an_unsolvable_problem_is_proved_so(downward):
    (row,) = _sample("problems", "unsolvable_blocksworld", 1)
    with pytest.raises(Unsolvable):
        world_of(row).solve(seconds=300)
