"""Measuring an agent on cases, as `surefoot eval` does."""

from surefoot.evals.api import evaluate
from surefoot.evals.cases import Case
from surefoot.evals.results import Result

__all__ = ["Case", "Result", "evaluate"]
