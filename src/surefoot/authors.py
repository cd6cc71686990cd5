"""Who may have written a plan, by the names that journals hold, and what follows from that."""

from typing import NamedTuple


class Author(NamedTuple):
    """What the engine needs to know of a plan's writer. The default is a model that follows some strategy."""

    is_person: bool = False
    is_solver: bool = False  # It works from a world model, with no model call.
    approves: bool = False  # Writing the plan was the yes to it.
    is_editable: bool = True  # If not, its text says nothing of what it will do, and only its changes are shown.
    sees_world: bool = False  # So it knows whether a call is needed, and is not asked about repeats.
    orders_steps: bool = False  # It says which steps wait for which.
    counts_if_run: bool = True  # Towards a run's being stuck, as does the next.
    counts_if_unrun: bool = True


WRITER, EDITOR = "person", "editor"  # Of a written plan, and of one that a decision brought.
MODEL = Author()
AUTHORS = {
    WRITER: Author(is_person=True),
    EDITOR: Author(is_person=True, approves=True),
    "react": Author(is_editable=False),
    "solver": Author(is_solver=True, sees_world=True, orders_steps=True),
    "mender": Author(is_solver=True, sees_world=True, counts_if_run=False, counts_if_unrun=False),
    "repair": Author(is_solver=True, counts_if_unrun=False),
}
PEOPLE = frozenset(name for name, author in AUTHORS.items() if author.is_person)
SOLVERS = frozenset(name for name, author in AUTHORS.items() if author.is_solver)
