"""Measuring an agent on cases, as `surefoot eval` does.

`evaluation` reads the `cases` and hands each to a worker (`processes`). The `worker` forks a process in which the
`trial` runs under `isolation`, with its model calls noted in `recordings` or played from them. `judging` gives the
verdict, and `results` sums the verdicts up.
"""

import os
import sys
from collections.abc import Iterable
from functools import partial

from surefoot.errors import SurefootError
from surefoot.evals.cases import Case, names_a_function
from surefoot.evals.results import Result
from surefoot.formatting import visible

__all__ = ["Case", "Result", "evaluate"]


Path = str | os.PathLike[str]


def evaluate(
    cases: Path,
    agent: str,
    *,
    model: str | Iterable[str] = (),
    strategy: str | Iterable[str] = (),
    repeats: int = 1,
    only: str | Iterable[str] = (),
    plans: bool = False,
    setup: str | None = None,
    free: str | Iterable[str] = (),
    timeout: float = 300,
    record: Path | None = None,
    replay: Path | None = None,
) -> list[Result]:
    """Run a file of cases as `surefoot eval --agent` does, whose flags these are. A missing recording raises.

    `agent` is "FILE.py:NAME" and not the object, since each case loads it anew in a process of its own.
    """
    from surefoot.evals.evaluation import Evaluation, Options
    from surefoot.evals.trial import CaseSettings, agent_named

    require_reference(agent)
    build = partial(agent_named, agent)
    settings = CaseSettings(
        file=_path(cases), build=build, source=agent, plans=plans, setup=setup, free=_texts(free), timeout=timeout
    )
    options = Options(
        models=_texts(model),
        strategies=_texts(strategy),
        repeats=repeats,
        only=_texts(only),
        record=None if record is None else _path(record),
        replay=None if replay is None else _path(replay),
    )
    results = Evaluation(settings, options, lambda line: print(visible(line), file=sys.stderr)).run()
    require_recorded(results)
    return results


def require_reference(agent: object) -> None:
    if not names_a_function(agent):
        raise SurefootError(f"Each case loads the agent anew, so name it like app.py:agent, not {agent!r:.80}.")


def require_recorded(results: Iterable[Result]) -> None:
    if missing := [each for each in results if each.status == "unrecorded"]:
        first, more = missing[0], f" and {len(missing) - 1:,} more" * (len(missing) > 1)
        raise SurefootError(f"Case {first.case}{more}: {first.reason} No model was called. Record it with --record.")


def _path(given: Path) -> str:
    if not isinstance(given, str | os.PathLike):
        raise SurefootError(f"Give the path of a file, not {given!r:.80}.")
    return os.path.expanduser(given)


def _texts(given: str | Iterable[str]) -> list[str]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(each, str) for each in texts):
        raise SurefootError(f"Give a name or a list of names, not {given!r:.80}.")
    return texts
