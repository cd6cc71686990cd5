"""Whether a yes binds, how much of a run a change set foresees, and what it costs.

python benchmarks/change_sets.py [binding] [foresight] [speed] [--cases 10000] [--seed 0]
"""

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

from surefoot import Agent, Approve, Run, tool
from surefoot.testing import ScriptedModel

EXAMPLES = Path(__file__).parents[1] / "examples"
_CONTROL_CASES = 300
_CHANGES = 1000
_REPEATS = 9
_RESOURCES = {
    **dict.fromkeys(["get_product", "get_stock", "set_price", "place_purchase_order"], "product:{sku}"),
    **dict.fromkeys(["get_order", "refund_order"], "order:{order_id}"),
    **dict.fromkeys(["search_notes", "send_email"], "notes"),
    "get_customer": "customers",
}

sys.path.insert(0, str(EXAMPLES.parent / "tests"))


def binding(options: argparse.Namespace) -> bool:
    from engine.approving import Case, unbound

    def try_cases(title: str, count: int) -> list[str]:
        seen, faults, began = Counter[str](), [], time.process_time()
        for seed in range(options.seed, options.seed + count):
            faults += (case := Case(seed)).faults()[:1]
            seen += case.facts.seen
        print(f"{title}: {count:,} cases, in {time.process_time() - began:.0f} s of processor time. {listed(seen)}")
        print(f"  Cases with a fault: {listed(Counter(fault.partition(':')[0] for fault in faults)) or 'none'}")
        return faults

    faults = try_cases("A yes binds", options.cases)
    print(*faults[:20], sep="\n", end="\n" * bool(faults), flush=True)
    with unbound():
        try_cases("Control, with no binding", min(options.cases, _CONTROL_CASES))
    return not faults


def foresight(_: argparse.Namespace) -> bool:
    shop = load("shop", "shop")
    is_exact = [shop_goals(shop, "shop", {}), shop_goals(shop, "shop, with resources", _RESOURCES)]
    works: dict[str, Callable[[Any, Path, ScriptedModel], Any]] = {
        "coding": lambda example, folder, model: example.add_days(folder, model),
        "churn": lambda example, folder, model: example.analyse(EXAMPLES / "churn/customers.csv", folder, model),
        "research": lambda example, folder, model: example.research(EXAMPLES / "research/pages", folder, model),
    }
    for name, work in works.items():
        example, counts = load(name, "run"), Counter()
        model = ScriptedModel([plan.read_text("utf-8") for plan in sorted((EXAMPLES / name).glob("plans/*.plan"))])
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(Asked, "total", counts):
            example.Agent = Asked
            print(f"{name}: {work(example, Path(folder), model).status}; {listed(counts)}")
    return all(is_exact)


def shop_goals(shop: Any, title: str, resources: dict[str, str]) -> bool:
    effects = dict.fromkeys(shop.READS, "read") | dict.fromkeys(shop.WRITES, "write")
    tools = [tool(each, effect=effect, resource=resources.get(each.__name__)) for each, effect in effects.items()]
    goals = map(json.loads, (EXAMPLES / "shop/plans.jsonl").read_text("utf-8").splitlines())
    writing, counts, inexact = [each for each in goals if each["writes"]], Counter[str](), []
    for goal in writing:
        shop.reset()
        (agent := Asked(tools, store=":memory:")).run(plan=goal["plan"])
        assert sorted(goal["writes"], key=str) == sorted(shop.LOG, key=str), goal["id"]
        counts += agent.counts
        if agent.counts["requests"] != 1 or [[each.tool, each.arguments] for each in agent.shown] != goal["writes"]:
            inexact.append(goal["id"])
    exact = f"{len(writing) - len(inexact)} of {len(writing)} goals"
    print(f"{title}: one request lists exactly the recorded writes for {exact}; {listed(counts)}", *inexact, sep="\n  ")
    return not inexact


class Asked(Agent):
    """An agent whose person says yes to every change set. `total` adds up the counts of all such agents."""

    total: ClassVar[Counter[str]] = Counter()

    def __init__(self, *given: Any, **options: Any) -> None:
        super().__init__(*given, approve="writes", **options)
        self.shown: list[Any] = []
        self.counts = Counter[str]()

    def run(self, *given: Any, **options: Any) -> Run:
        run = super().run(*given, **options)
        while run.pending:
            self.counts["requests"] += 1
            self.shown += [change for change in run.pending[0].changes if not change.done]
            self.decide(run.id, run.pending[0].id, Approve())
            run = self.resume(run.id)
        made = {step.id for step in run.steps if step.effect in ("write", "idempotent") and step.status == "done"}
        first = {change.step: change for change in reversed(self.shown)}
        self.counts["changes made"] = len(made)
        self.counts["with all arguments known"] = sum(not first[step].unknown for step in made)
        self.counts["and certain"] = sum(first[step].certain and not first[step].unknown for step in made)
        self.total.update(self.counts)
        return run


def load(example: str, name: str) -> Any:
    sys.path.insert(0, str(EXAMPLES / example))
    spec = importlib.util.spec_from_file_location(f"{example}_{name}", EXAMPLES / example / f"{name}.py")
    assert spec and spec.loader
    spec.loader.exec_module(module := sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
    return module


def speed(_: argparse.Namespace) -> bool:
    read_at = []

    async def orders() -> list[dict[str, int]]:
        read_at[:] = time.perf_counter(), time.process_time()
        return [{"id": number, "amount": number % 90} for number in range(_CHANGES)]

    async def refund(order: int, amount: int, reason: str = "late") -> None:
        pass

    plan = 'for each in orders():\n    refund(each["id"], each["amount"])\nanswer("done")'
    with tempfile.TemporaryDirectory() as folder:
        for approve in ("never", "writes"):
            for resource in (None, "order:{order}"):
                tools = [tool(orders, effect="read"), tool(refund, resource=resource)]
                model, times = ScriptedModel(lambda _: plan), []
                agent = Agent(tools, model=model, approve=approve, store=Path(folder) / "runs.db")
                for _ in range(_REPEATS):
                    run = agent.run("Refund them")
                    count = len(run.pending[0].changes) if approve == "writes" else _CHANGES
                    times.append((time.perf_counter() - read_at[0], time.process_time() - read_at[1]))
                    assert (count, run.usage.model_calls) == (_CHANGES, 1)
                wall, processor = (statistics.median(each) for each in zip(*times, strict=True))
                print(
                    f"{_CHANGES:,} changes {'side by side' if resource else 'in turn'} are "
                    f"{'shown' if approve == 'writes' else 'made, with no approval,'} {wall:.3f} s after the read, "
                    f"in {processor:.3f} s of processor time",
                    flush=True,
                )
    return True


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def main() -> int:
    parts = {each.__name__: each for each in (binding, foresight, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=[[], *parts], metavar="part")
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    have_held = [parts[name](options) for name in options.parts or parts]
    return 0 if all(have_held) else 1


if __name__ == "__main__":
    sys.exit(main())
