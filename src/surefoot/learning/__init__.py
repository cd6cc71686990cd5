"""Learning from what has happened: action models, from the states that were observed around steps."""

from surefoot.learning.actions import LearnedDomain, learn_actions
from surefoot.learning.journaled import observed_traces
from surefoot.learning.traces import Trace

__all__ = ["LearnedDomain", "Trace", "learn_actions", "observed_traces"]
