"""Drives an evaluation by hand, with no threads or clock, so that a test chooses the order in which steps finish."""

from surefoot.evaluator.calls import Outcome
from surefoot.evaluator.compiler import Scope
from surefoot.evaluator.evaluation import Evaluation
from surefoot.executors.registry import FORMS
from surefoot.limits import Limits
from surefoot.plan.check import CheckContext, check
from surefoot.plan.program import Program
from surefoot.plan.sites import ToolScope, reserved_names
from surefoot.tools.catalog import Catalog
from surefoot.values.codec import plain


class Stepper:
    def __init__(self, text, tools=(), limits=None, draft=False, steps=FORMS):
        limits = limits or Limits()
        callable_here = ToolScope(Catalog(tools, reserved_names(steps)), steps)
        checked = check(text, callable_here, limits, CheckContext(), whole=not draft)
        assert not checked.problems, checked.problems
        self.scope = Scope()
        self.evaluation = Evaluation(Program.of(checked), self.scope, limits, lambda call: None, draft)
        self.open = []
        self.dropped = []
        self._advance()

    @property
    def end(self):
        return self.evaluation.end

    @property
    def running(self):
        return [spelled(call) for call in self.open]

    def finish(self, spelling, value=None, error=None):
        self._deliver(self.open[self.running.index(spelling)], Outcome(value, error))

    def run(self, choose=lambda calls: calls[0]):
        """Really call the tools, each at the moment when it is chosen to finish."""
        while self.end is None:
            call = choose(self.open)
            try:
                outcome = Outcome(plain(call.site.tool.function(**call.arguments)))
            except Exception as error:
                outcome = Outcome(error=error)
            self._deliver(call, outcome)
        return self.end

    def _deliver(self, call, outcome):
        self.open.remove(call)
        self.evaluation.deliver(call, outcome)
        self._advance()

    def _advance(self):
        wanted, withdrawn = self.evaluation.advance()
        self.dropped += [call for call in withdrawn if call in self.open]
        self.open = [call for call in self.open + wanted if call not in withdrawn]


def spelled(call):
    return f"{call.site.name}({', '.join(map(repr, call.arguments.values()))})"
