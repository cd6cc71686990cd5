"""Action-model learning: a PDDL domain from the states that were observed around steps."""

from surefoot.learning.actions import LearnedDomain, learn_actions
from surefoot.learning.traces import Trace, observed_traces

__all__ = ["LearnedDomain", "Trace", "learn_actions", "observed_traces"]
