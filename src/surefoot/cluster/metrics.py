"""What a worker counts, beside Temporal's own figures and at the same Prometheus endpoint."""

import time

from temporalio.common import MetricMeter
from temporalio.runtime import PrometheusConfig

from surefoot import events as e
from surefoot.engine.state import RunState
from surefoot.protocols import Watcher

_DELAY = "surefoot_queue_delay_seconds"
_DELAYS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0]


def endpoint(address: str) -> PrometheusConfig:
    return PrometheusConfig(address, durations_as_seconds=True, histogram_bucket_overrides={_DELAY: _DELAYS})


class Metrics:
    def __init__(self, meter: MetricMeter) -> None:
        self._delay = meter.create_histogram_float(_DELAY, "From being ready until a worker took it")
        self.runs = meter.create_counter("surefoot_runs_total", "Runs that ended")
        self.steps = meter.create_counter("surefoot_steps_total", "Attempts at steps that ended")
        self.doubts = meter.create_counter("surefoot_doubts_total", "Changes that were in doubt")
        self.tokens = meter.create_counter("surefoot_tokens_total", "Tokens to and from models")
        self.cost = meter.create_counter("surefoot_cost_microdollars_total", "What the models cost")
        self.refusals = meter.create_counter("surefoot_refusals_total", "Runs and steps left to another worker")

    def taken(self, work: str, queue: str, ready_at: float) -> None:
        self._delay.record(max(time.time() - ready_at, 0.0), {"work": work, "queue": queue})


class Counting(Watcher):
    def __init__(self, metrics: Metrics, state: RunState) -> None:
        self._metrics = metrics
        self._state = state

    def event(self, event: e.Event) -> None:
        metrics = self._metrics
        match event:
            case e.StepFinished() | e.StepFailed():
                status = "failed" if event.error else "done"
                metrics.steps.add(1, {"tool": self._state.steps[event.step].call.tool, "status": status})
            case e.Requested(about="in_doubt", step=str(step)):
                metrics.doubts.add(1, {"tool": self._state.steps[step].call.tool})
            case e.ModelReplied():
                metrics.tokens.add(event.input_tokens + event.output_tokens, {"model": event.model})
                metrics.cost.add(round(event.cost * 1e6), {"model": event.model})
            case e.RunFinished():
                metrics.runs.add(1, {"status": event.status})
