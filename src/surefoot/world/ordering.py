"""De-ordering: which actions of a sequence must keep their order, so that the others can overlap."""

from collections import defaultdict
from collections.abc import Sequence

from surefoot.world.actions import Action, Timed
from surefoot.world.state import Key, Number, State


def deorder(actions: Sequence[Action], state: State) -> list[frozenset[int]]:
    """For each action, the earlier ones that it must directly follow.

    Two actions keep their order if one writes a fact that the other reads or writes. So under any order or overlap
    that respects the result, each action sees the values that it sees in the sequence.
    """
    writer: dict[Key, int] = {}
    readers: defaultdict[Key, list[int]] = defaultdict(list)
    writers_of: defaultdict[str, list[int]] = defaultdict(list)
    listers_of: defaultdict[str, list[int]] = defaultdict(list)
    ancestors: list[int] = []  # As sets of bits.
    direct = []
    for index, action in enumerate(actions):
        looked, written = action.looks(state), action.writes(state)
        before = {writer[key] for key in (*looked.seen, *written) if key in writer}
        before.update(each for name in looked.listed for each in writers_of[name])
        for key in written:
            before.update(readers.pop(key, ()), listers_of[key[0]])
            writer[key] = index
            writers_of[key[0]].append(index)
        for key in looked.seen.keys() - written.keys():
            readers[key].append(index)
        for name in looked.listed:
            listers_of[name].append(index)
        kept, reached = set(), 0
        for earlier in sorted(before, reverse=True):
            if not reached >> earlier & 1:
                kept.add(earlier)
                reached |= ancestors[earlier] | 1 << earlier
        ancestors.append(reached)
        direct.append(frozenset(kept))
        state = state.updated(written)
    return direct


def schedule(actions: Sequence[Action], state: State, gap: Number = 0) -> tuple[Timed, ...]:
    """Each action at its earliest start, `gap` after the end of those that it must follow. The order is kept."""
    timed: list[Timed] = []
    for action, before in zip(actions, deorder(actions, state), strict=True):
        start = max((timed[each].start + timed[each].duration + gap for each in before), default=0)
        timed.append(Timed(action, start, action.duration(state)))
        state = action.apply(state)
    return tuple(timed)
