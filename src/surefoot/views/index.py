"""The views by name."""

from collections.abc import Callable

from surefoot.formatting import legible
from surefoot.values.types import marked_as_left_out
from surefoot.views.graph import graph
from surefoot.views.plans import changes, text
from surefoot.views.reading import NotInRun, Reading
from surefoot.views.results import result
from surefoot.views.steps import events, step, steps
from surefoot.views.summary import summary
from surefoot.views.timeline import timeline
from surefoot.views.values import Data

_VIEWS: dict[str, Callable[[Reading, str, int], Data]] = {
    each.__name__: each for each in (summary, text, graph, timeline, changes, events, steps, step, result)
}
NAMES = tuple(_VIEWS)


def view(reading: Reading, name: str, at: str = "", offset: int = 0) -> Data:
    """The data of a view.

    `at` is the part of the run: a scope, a step's id, a group of steps, or a value's address.
    A long view goes on from `offset`.
    """
    if name not in _VIEWS:
        raise NotInRun(f"There is no view {name!r:.80}. The views are {', '.join(NAMES)}.")
    data: Data = legible(marked_as_left_out(_VIEWS[name](reading, at, max(offset, 0)), reading.state.left_out))
    return data
