"""A quick part of benchmarks/crashes.py."""

import pytest
from engine.helpers import needs_fork
from engine.kills import kill_runs
from engine.simulation import NoFlushes, NoIntents, Simulation

# Short runs that between them have each mode of approval, a patch, a new plan, nested work, a budget and an undo.
SEEDS = [13, 15, 21, 25, 28]
REPEAT = 3  # Its patch in a loop goes back to its author as a possible repeat.
FULL = [167, 206, 275]  # Between them: `def`, `while`, `finally`, a sleep, `random` and `uuid4`.


@pytest.mark.parametrize("seed", [*SEEDS, REPEAT, *FULL])
def test_no_crash_repeats_or_loses_a_write_or_changes_the_answer(seed):
    crashes = list(Simulation().crashes(seed))
    assert len(crashes) > 15
    assert [fault for faults in crashes for fault in faults] == []


def faults_of(store):
    simulation = Simulation(store)
    return (fault for seed in SEEDS for faults in simulation.crashes(seed) for fault in faults)


def test_without_the_intent_record_writes_are_repeated():
    assert any(fault.startswith("repeated") for fault in faults_of(NoIntents))


def test_without_flushing_writes_are_repeated_and_replies_asked_for_again():
    faults = faults_of(NoFlushes)
    assert all(any(fault.startswith(kind) for fault in faults) for kind in ("asked again", "repeated"))


def test_no_crash_does_harm_on_postgres(database):
    from engine.simulation_postgres import stores_at

    crashes = list(Simulation(stores_at(database)).crashes(SEEDS[0]))
    assert len(crashes) > 15
    assert [fault for faults in crashes for fault in faults] == []


@needs_fork
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_real_kills_leave_each_line_once(tmp_path, request, store):
    new_store = request.getfixturevalue("postgres").emptied if store == "postgres" else None
    counts, faults = kill_runs(tmp_path, 6, new_store=new_store)
    assert (counts["kills"], faults) == (6, [])
