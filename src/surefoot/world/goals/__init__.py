"""A long-lived agent with beliefs, a queue of goals and reactive rules. Each goal is an ordinary run."""

from surefoot.world.goals.api import Goal, Goals
from surefoot.world.goals.rules import rule

__all__ = ["Goal", "Goals", "rule"]
