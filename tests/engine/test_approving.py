"""A quick part of benchmarks/change_sets.py: a yes binds, whatever the plan, the decisions and the crashes."""

from collections import Counter

from engine.approving import Case, unbound


def test_every_change_was_approved_as_shown_and_every_certain_one_is_made_once():
    cases = [Case(seed) for seed in range(60)]
    assert [fault for case in cases for fault in case.faults()] == []
    seen = sum((case.facts.seen for case in cases), Counter())
    assert len(seen) == 9 and min(seen.values()) > 2


def test_without_the_binding_changes_are_made_that_were_not_shown():
    with unbound():
        assert any(fault.startswith("not as shown") for seed in range(200) for fault in Case(seed).faults())
