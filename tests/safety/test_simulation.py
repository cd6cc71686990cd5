"""A quick part of benchmarks/crashes.py."""

import pytest
from safety.helpers import needs_fork
from safety.kills import kill_runs
from safety.simulation import NoFlushes, NoIntents, Simulation

SEEDS = [1, 2, 3]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_crash_repeats_or_loses_a_write_or_changes_the_answer(seed):
    crashes = list(Simulation().crashes(seed))
    assert len(crashes) > 15
    assert [fault for faults in crashes for fault in faults] == []


@pytest.mark.parametrize(
    ("store", "fault"), [(NoIntents, "repeated"), (NoFlushes, "repeated"), (NoFlushes, "asked again")]
)
def test_the_simulation_catches_a_store_that_cuts_corners(store, fault):
    simulation = Simulation(store)
    assert any(each.startswith(fault) for seed in SEEDS for faults in simulation.crashes(seed) for each in faults)


@needs_fork
def test_real_kills_leave_each_line_once(tmp_path):
    counts, faults = kill_runs(tmp_path, 6)
    assert (counts["kills"], faults) == (6, [])
