"""`surefoot eval`: from flags to an evaluation, and from its results to a table and an exit status."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surefoot.cli.app import TOOLS, Status, app, takes
from surefoot.errors import SurefootError

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.evals.results import Result
    from surefoot.evals.trial import CaseSettings


_PROGRESS = ".surefoot/eval"
_REPLAYED = "Replies, tokens and cost are those of the recording, and time leaves out the model's."
Text = str | None
Texts = list[str] | None


@app.command("eval")
@takes(*TOOLS, "critic", "instructions", "budget", "limits", "memory", "scope", "json")
def evaluate(
    invocation: "Invocation",
    cases: Annotated[str, Argument(metavar="CASES", help="JSON Lines: a goal or turns, and what to expect.")],
    agent: Annotated[
        Text, Option(metavar="FILE.py:NAME", help="Your own Agent, in place of tools and settings.")
    ] = None,
    models: Annotated[Texts, Option("--model", metavar="MODEL", help="provider:name, or local. Repeatable.")] = None,
    strategies: Annotated[Texts, Option("--strategy", metavar="NAME", help="As for run. Repeatable.")] = None,
    repeats: Annotated[int, Option(metavar="N", help="Runs of each case.")] = 1,
    only: Annotated[Texts, Option(metavar="NAME", help="The cases with this id, tier or tag. Repeatable.")] = None,
    plans: Annotated[bool, Option("--plans", help="Run the cases' own plans, to test the cases.")] = False,
    free: Annotated[Texts, Option(metavar="[TOOL.]ARGUMENT", help="Leave it out of comparing changes.")] = None,
    setup: Annotated[Text, Option(metavar="FILE.py:NAME", help="A function to call before each case.")] = None,
    start_from: Annotated[Text, Option(metavar="STORE", help="Give each case a copy of its skills and memory.")] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="A case that takes longer fails.")] = 300,
    jobs: Annotated[int, Option(metavar="N", help="Cases at once.")] = 1,
    record: Annotated[Text, Option(metavar="FILE", help="Keep the models' replies in this file.")] = None,
    replay: Annotated[Text, Option(metavar="FILE", help="Play recorded replies, and call no model.")] = None,
    loose: Annotated[bool, Option("--loose", help="Play a reply even if its prompt has changed.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Do not go on from a try that was stopped.")] = False,
    min_success: Annotated[float, Option(metavar="SHARE", help="Exit with 1 if success is below this.")] = 1,
    html: Annotated[Text, Option(metavar="FILE", help="Also write a self-contained page.")] = None,
) -> Status:
    """Measure an agent on cases: success, calls, tokens, cost and time."""
    from surefoot.evals.evaluation import Evaluation, Options
    from surefoot.evals.recordings import require_writable

    terms = _terms(
        invocation, cases, agent, replay is not None, setup=setup, free=free or (), plans=plans, loose=loose,
        timeout=timeout,
    )  # fmt: skip
    if not 0 <= min_success <= 1:
        raise SurefootError(f"--min-success is a share from 0 to 1, such as 0.9, not {min_success:g}.")
    if html is not None:
        require_writable(html)
        if os.path.realpath(html) in (os.path.realpath(each) for each in (terms.file, record, replay) if each):
            raise SurefootError(f"The page would be written over {html}. Give --html a file of its own.")
    options = Options(
        models=models or (), strategies=strategies or (), repeats=repeats, only=only or (), jobs=jobs, record=record,
        replay=replay, start_from=start_from, fresh=fresh, progress=_PROGRESS, inputs=_files_of_services(invocation),
        outputs=[html] if html else [],
    )  # fmt: skip
    try:
        results = Evaluation(terms, options, invocation.streams.say).run()
    except KeyboardInterrupt:
        invocation.streams.say("Stopped. The same command goes on from here.")
        return Status.INTERRUPTED
    return _report(invocation, results, os.path.basename(terms.file), _REPLAYED if replay else "", min_success, html)


def _terms(invocation: "Invocation", cases: str, agent: str | None, replays: bool, **terms: Any) -> "CaseSettings":
    from surefoot.evals import require_reference
    from surefoot.evals.trial import CaseSettings, agent_named

    file = os.path.expanduser(cases)
    if agent is None:
        settings, portable = invocation.settings(), copy.copy(invocation)
        del portable.streams
        portable._defaults = {name: each for name, each in portable._defaults.items() if name != "webhook"}
        # A replay needs no provider's key, even one that is listed among the secrets.
        build = partial(portable.agent, acts=not replays)
        return CaseSettings(file=file, build=build, source=settings, folder=settings.get("dir"), **terms)
    require_reference(agent)
    if invocation._flags:
        name = min(invocation._flags)
        scope = ' For a scope, give each case its "scope".' if name == "memory" else ""  # Which --scope turns on.
        raise SurefootError(f"An --agent has its own {name}. Set that in {agent}, and drop the flag.{scope}")
    return CaseSettings(file=file, build=partial(agent_named, agent), source=agent, **terms)


def _files_of_services(invocation: "Invocation") -> list[str]:
    settings = invocation.settings()
    files = [*settings.get("mcp", ()), *filter(None, [settings.get("servers")])]
    if files:
        from surefoot.toolsets.mcp.settings import files_of

        files += files_of(*files, folder=settings.get("started_in"))
    return [*files, *(each["document"] for each in settings.get("openapi", {}).values())]


def _report(
    invocation: "Invocation", results: "Sequence[Result]", title: str, note: str, least: float, html: str | None
) -> Status:
    """Print the results, write the page, and give the exit status."""
    from surefoot.evals import require_recorded
    from surefoot.evals.results import UNITS, as_data, page, percent, scores
    from surefoot.util import atomic

    streams = invocation.streams
    if invocation.as_json:
        streams.put_json(as_data(results))
    else:
        for line in (*_failures(results), *_table(results), UNITS, *filter(None, [note])):
            streams.put(line)
    if html:
        atomic.write_text(html, page(title, results, note))
        streams.say(f"Wrote {html}.")
    require_recorded(results)
    short = [each for each in scores(results) if each.tier is None and each.success < least]
    for each in short if least < 1 else ():
        streams.say(f"{each.model}, {each.strategy}: {percent(each.success)} is below {100 * least:g}%.", "red")
    return Status.FAILED if short else Status.DONE


def _failures(results: "Sequence[Result]") -> Iterator[str]:
    """The lines that say why cases failed. Runs of a case that failed alike are told once."""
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


def _table(results: "Sequence[Result]") -> Iterator[str]:
    from rich.cells import cell_len

    from surefoot.evals.results import HEADINGS, cells, scores

    rows = [HEADINGS, *map(cells, scores(results))]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(
            cell + gap if at < 2 else gap + cell for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
