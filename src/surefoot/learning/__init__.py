"""Learning from what was observed around steps: a PDDL domain, and each action's chance of success."""

from surefoot.learning.actions import LearnedDomain, learn_actions
from surefoot.learning.affordances import Affordances, learn_affordances
from surefoot.learning.traces import Trace, observed_traces

__all__ = ["Affordances", "LearnedDomain", "Trace", "learn_actions", "learn_affordances", "observed_traces"]
