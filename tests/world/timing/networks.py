"""Random schedules, and checks on them that share no code with the dispatcher."""

import itertools
import math
import random

from surefoot.world.timing import Schedule
from surefoot.world.timing.dispatch import Dispatcher
from surefoot.world.timing.network import Network


def random_network(seed):
    chance = random.Random(seed)
    schedule = Schedule(by=chance.choice([None, None, 40]))
    steps = [schedule.add("work", number=number) for number in range(chance.randint(2, 5))]
    for step in steps:
        least = chance.randint(1, 6)
        if chance.random() < 0.25:
            step.lasts(least, chance.choice([None, least + chance.randint(0, 12)]))
        else:
            step.takes(least, least + chance.choice([0, 1, 3, 8]))
    for _ in range(chance.randint(1, 5)):
        first, second = chance.sample(steps, 2)
        moment, other = (chance.choice([step.start, step.end]) for step in (first, second))
        wait = chance.choice([0, 0, 2, 5])
        match chance.randrange(7):
            case 0:
                first.during(second)
            case 1:
                moment.not_before(chance.randint(1, 15))
            case 2:
                moment.by(chance.randint(5, 30))
            case _:
                moment.after(other, wait=wait, within=chance.choice([None, wait, wait + 2, wait + 6, wait + 12]))
    return Network(schedule, None)


def dispatched(network, durations):
    """The time of each point, when the calls take so long."""
    dispatcher, returns, now = Dispatcher(network), {}, 0
    while not dispatcher.is_done:
        while released := dispatcher.advance(now):
            for place in released:
                dispatcher.happened(network.steps[place].start)
                returns[network.steps[place].returned] = now + durations[place]
        if ended := [point for point, time in returns.items() if time == now]:
            for point in ended:
                del returns[point]
                dispatcher.happened(point)
        elif not dispatcher.is_done:
            times = [*returns.values(), dispatcher.next_opening, dispatcher.next_alarm]
            now = min(time for time in times if time is not None)
    return dispatcher.times


def controllable_by_closure(network):
    """Morris and Muscettola's rules (2005), applied until nothing changes. `plain[a, b]` bounds b - a."""
    points, calls = range(network.size), {step.returned: step for step in network.steps}
    plain, upper = {}, {(step.returned, step.returned): -step.most for step in network.steps}

    def tighten(table, key, value):
        if tighter := value < table.get(key, math.inf):
            table[key] = value
        return tighter

    for edge in [*network.edges, *(each for step in network.steps for each in (step.shortest, step.longest))]:
        tighten(plain, (edge.later, edge.earlier), -edge.gap)
    changed = True
    while changed:
        worst = dict(plain)
        for (point, label), value in upper.items():
            tighten(worst, (point, calls[label].start), value)
        for table in (plain, worst):
            for via, a, b in itertools.product(points, repeat=3):
                tighten(table, (a, b), table.get((a, via), math.inf) + table.get((via, b), math.inf))
        if any(worst.get((point, point), 0) < 0 for point in points):
            return False
        changed = False
        for (point, label), value in list(upper.items()):
            for a in points:
                changed |= tighten(upper, (a, label), plain.get((a, point), math.inf) + value)
            if point in calls and point != label and value < 0:
                changed |= tighten(upper, (calls[point].start, label), calls[point].least + value)
            if value >= -calls[label].least:
                changed |= tighten(plain, (point, calls[label].start), value)
        for (point, b), value in list(plain.items()):
            if point in calls and value < 0:
                changed |= tighten(plain, (calls[point].start, b), calls[point].least + value)
    return True
