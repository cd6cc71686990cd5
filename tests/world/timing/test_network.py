"""The network, the test of controllability and the dispatcher, each against an independent check."""

import itertools
import random

import pytest
import support
from world.timing.networks import controllable_by_closure, dispatched, random_network

from surefoot.world.timing import Inconsistent, Schedule
from surefoot.world.timing.activities import SECOND
from surefoot.world.timing.dispatch import GRACE, is_controllable
from surefoot.world.timing.network import Network

SEEDS = range(600)


def all_edges(network):
    return [*network.edges, *(edge for step in network.steps for edge in (step.shortest, step.longest))]


def is_consistent(network):
    try:
        network.earliest()
    except Inconsistent:
        return False
    return True


def consistent_networks(seeds=SEEDS):
    return filter(is_consistent, map(random_network, seeds))


def broken(network, times, by=0):
    return [edge for edge in network.edges if times[edge.later] - times[edge.earlier] < edge.gap - by]


def test_earliest_times_agree_with_unified_planning():
    try:
        from unified_planning.model.delta_stn import DeltaSimpleTemporalNetwork
    except ImportError:
        support.unavailable("unified-planning is not installed")
    for network in consistent_networks():
        theirs = DeltaSimpleTemporalNetwork()
        for edge in all_edges(network):
            theirs.add(edge.earlier, edge.later, -edge.gap)
        assert theirs.check_stn()
        assert network.earliest().values == [theirs.get_stn_model(point) for point in range(network.size)]


def test_the_constraints_at_fault_clash_by_themselves():
    clashes = 0
    for network in map(random_network, SEEDS):
        try:
            network.earliest()
        except Inconsistent as error:
            clashes += 1
            named = [edge for edge in all_edges(network) if not edge.words or edge.words in error.constraints]
            times = [0] * network.size
            for _, edge in itertools.product(range(network.size + 1), named):
                times[edge.later] = max(times[edge.later], times[edge.earlier] + edge.gap)
            assert any(times[edge.later] < times[edge.earlier] + edge.gap for edge in named)
    assert clashes > 100


def test_controllability_agrees_with_the_closure_of_the_rules():
    verdicts = [(is_controllable(each), controllable_by_closure(each)) for each in consistent_networks(range(300))]
    assert all(ours == theirs for ours, theirs in verdicts)
    assert 20 < sum(ours for ours, _ in verdicts) < len(verdicts) - 20


def test_a_controllable_schedule_is_kept_at_every_extreme_of_its_durations():
    for network in filter(is_controllable, consistent_networks()):
        for durations in itertools.product(*({step.least, step.most} for step in network.steps)):
            assert broken(network, dispatched(network, durations)) == []


def test_whatever_the_durations_a_schedule_is_kept_or_says_that_it_is_not():
    chance, outcomes = random.Random(0), []
    for network in consistent_networks():
        durations = [max(chance.randint(step.least // 2, step.most * 3 // 2), 1) for step in network.steps]
        try:
            assert broken(network, dispatched(network, durations), by=GRACE) == []
            outcomes.append("kept")
        except Inconsistent as error:
            assert error.constraints
            outcomes.append("failed")
    assert min(map(outcomes.count, ("kept", "failed"))) > 50


@pytest.mark.parametrize("backwards", [False, True])
def test_a_long_chain_needs_no_recursion(backwards):
    schedule = Schedule(by=6000)
    steps = [schedule.add("work", number=number).takes(1, 2) for number in range(2000)]
    for first, second in itertools.pairwise(steps[::-1] if backwards else steps):
        second.after(first, within=3)
    network = Network(schedule, None)
    assert is_controllable(network)
    assert max(dispatched(network, [2 * SECOND] * 2000).values()) == 4000 * SECOND
