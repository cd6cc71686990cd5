"""The commands for planning problems and action models: learn, solve and validate."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.app import Status, app, takes
from surefoot.util.english import counted

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation


Domain = Annotated[str, Argument(metavar="DOMAIN", help="A domain in PDDL or HDDL.")]
Problem = Annotated[str, Argument(metavar="PROBLEM", help="A problem of that domain.")]
Seconds = Annotated[float, Option("--seconds", "--timeout", metavar="N", help="Give up after this long.")]


@app.command()
@takes("tools", "store")
def learn(
    invocation: "Invocation",
    files: Annotated[
        list[str] | None,
        Argument(metavar="[TRACES]...", help="JSON Lines with states and actions. By default, the runs."),
    ] = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="The domain's name.")] = "learned",
    constants: Annotated[
        list[str] | None, Option("--constant", metavar="OBJECT", help="One that any action may depend on. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="FACT", help="One that no action depends on. Repeatable.")
    ] = None,
    assume_kinds: Annotated[bool, Option(help="Take facts to be only ever about the kinds of object seen.")] = True,
) -> Status:
    """Learn what actions need and do from observed states, and print it as PDDL."""
    from surefoot.learning import learn_actions, observed_traces
    from surefoot.learning.traces import traces_in

    traces = [each for file in files for each in traces_in(file)] if files else None
    traces = observed_traces(invocation.agent(acts=False)) if traces is None else traces
    options = {"constants": constants or (), "ignore": ignore or ()}
    domain = learn_actions(traces, name=name, assume_kinds=assume_kinds, **options)
    invocation.streams.put_text(domain.pddl)
    for action, why in domain.left_out.items():
        invocation.streams.say(f"Left out {action}, as {why}.", "yellow")
    steps = counted(sum(domain.actions.values()), "step")
    invocation.streams.say(f"Learned {counted(len(domain.actions), 'action')} from {steps}.", "green")
    return Status.DONE


@app.command()
@takes("json")
def solve(
    invocation: "Invocation",
    domain: Domain,
    problem: Problem,
    optimal: Annotated[bool, Option("--optimal", help="Find a plan that is proved to cost the least.")] = False,
    repair: Annotated[
        str | None, Option(metavar="PLAN", help="Keep as much of this plan as is sound. - is standard input.")
    ] = None,
    engine: Annotated[
        str | None, Option(metavar="NAME", help="downward, aries or search. By default, whichever suits.")
    ] = None,
    seconds: Seconds = 60,
    megabytes: Annotated[float, Option(metavar="N", help="Give up at this much memory.")] = 2048,
) -> Status:
    """Solve a PDDL or HDDL problem, and print the plan in the competitions' format."""
    from surefoot.cli import solving

    settings = {"optimal": optimal, "engine": engine, "seconds": seconds, "megabytes": megabytes}
    is_solved = solving.solve(invocation.streams, domain, problem, invocation.as_json, repair, **settings)
    return Status.DONE if is_solved else Status.FAILED


@app.command()
@takes("json")
def validate(
    invocation: "Invocation",
    domain: Domain,
    problem: Problem,
    plan: Annotated[str, Argument(metavar="PLAN", help="One action a line. - is standard input.")],
    seconds: Seconds = 60,
) -> Status:
    """Say whether a plan solves a PDDL or HDDL problem, and if not, name its first fault."""
    from surefoot.world import load
    from surefoot.world.reports import verdict_line, verdict_record

    world, text = load(domain, problem, seconds=seconds), invocation.read_plan(plan)
    verdict = world.validate(text)
    if invocation.as_json:
        invocation.streams.put_json(verdict_record(verdict))
    else:
        invocation.streams.put(verdict_line(verdict, text))
    return Status.DONE if verdict.valid else Status.FAILED
