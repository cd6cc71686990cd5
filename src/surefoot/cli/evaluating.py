"""`surefoot eval`: from flags to an evaluation, and from its results to a table and an exit status."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rich.cells import cell_len

from surefoot.cli.invocation import Invocation
from surefoot.cli.status import Status
from surefoot.errors import SurefootError
from surefoot.evals.api import require_recorded, require_reference
from surefoot.evals.evaluation import Evaluation, Options
from surefoot.evals.recordings import require_writable
from surefoot.evals.results import HEADINGS, UNITS, Result, as_data, cells, percent, scores
from surefoot.evals.trial import Terms, agent_named
from surefoot.util import atomic

_PROGRESS = ".surefoot/eval"
_REPLAYED = "Replies, tokens and cost are those of the recording, and time leaves out the model's."


def terms_of(invocation: Invocation, cases: str, agent: str | None, replays: bool, **terms: Any) -> Terms:
    file = os.path.expanduser(cases)
    if agent is None:
        settings, portable = invocation.settings(), copy.copy(invocation)
        del portable.streams
        # A replay needs no provider's key, even one that is listed among the secrets.
        build = partial(portable.agent, acts=not replays)
        return Terms(file=file, build=build, source=settings, folder=settings.get("dir"), **terms)
    require_reference(agent)
    if invocation._flags:
        raise SurefootError(f"An --agent has its own {min(invocation._flags)}. Set that in {agent}, and drop the flag.")
    return Terms(file=file, build=partial(agent_named, agent), source=agent, **terms)


def evaluate(invocation: Invocation, terms: Terms, options: Options, least: float, html: str | None) -> Status:
    streams = invocation.streams
    if not 0 <= least <= 1:
        raise SurefootError(f"--min-success is a share from 0 to 1, such as 0.9, not {least:g}.")
    if html is not None:
        require_writable(html)
        if os.path.realpath(html) in (
            os.path.realpath(each) for each in (terms.file, options.record, options.replay) if each
        ):
            raise SurefootError(f"The page would be written over {html}. Give --html a file of its own.")
    options = replace(
        options, progress=_PROGRESS, inputs=_files_of_services(invocation), outputs=[html] if html else []
    )
    try:
        results = Evaluation(terms, options, streams.say).run()
    except KeyboardInterrupt:
        streams.say("Stopped. The same command goes on from here.")
        return Status.INTERRUPTED
    note = _REPLAYED if options.replay else ""
    if invocation.as_json:
        streams.put_json(as_data(results))
    else:
        for line in (*_failures(results), *_table(results), UNITS, *filter(None, [note])):
            streams.put(line)
    if html:
        from surefoot.evals.page import page

        atomic.write_text(html, page(os.path.basename(terms.file), results, note))
        streams.say(f"Wrote {html}.")
    require_recorded(results)
    short = [each for each in scores(results) if each.tier is None and each.success < least]
    for each in short if least < 1 else ():
        streams.say(f"{each.model}, {each.strategy}: {percent(each.success)} is below {100 * least:g}%.", "red")
    return Status.FAILED if short else Status.DONE


def _files_of_services(invocation: Invocation) -> list[str]:
    settings = invocation.settings()
    files = [*settings.get("mcp", ()), *filter(None, [settings.get("servers")])]
    if files:
        from surefoot.toolsets.mcp.launch import files_of

        files += files_of(*files, folder=settings.get("started_in"))
    return [*files, *(each["document"] for each in settings.get("openapi", {}).values())]


def _failures(results: Sequence[Result]) -> Iterator[str]:
    """The runs of a case that failed alike are told once."""
    alike: dict[tuple[str, str, str, str], list[int]] = defaultdict(list)
    for each in results:
        if not each.passed:
            alike[each.case, each.model, each.strategy, each.reason].append(each.repeat)
    repeats = max(each.repeat for each in results)
    for (case, model, strategy, reason), failed in alike.items():
        about = [model, strategy, f"{len(failed)} of {repeats} runs" * (repeats > 1)]
        yield f"FAIL {case} ({', '.join(filter(None, about))})"
        yield from (f"     {line}" for line in reason.splitlines())
    if alike:
        yield ""


def _table(results: Sequence[Result]) -> Iterator[str]:
    rows = [HEADINGS, *map(cells, scores(results))]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(
            cell + gap if at < 2 else gap + cell for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
