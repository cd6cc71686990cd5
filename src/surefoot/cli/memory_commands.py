"""The commands that add to, ask, list and delete what is remembered, and that learn action models."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from surefoot.cli.app import app, takes
from surefoot.cli.status import Status

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation

memory = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(memory, name="memory", help="Add to, ask, list and delete what is remembered.")

Untrusted = Annotated[bool, Option("--untrusted", help="Include what is marked as untrusted.")]


@memory.command("list")
@takes("scope", "store", "json")
def list_items(
    invocation: "Invocation",
    kind: Annotated[str | None, Argument(metavar="[KIND]", help="run, plan, document or fact.")] = None,
    last: Annotated[int, Option("--last", "-n", metavar="N", min=1, max=10**9, help="The newest of each kind.")] = 50,
) -> Status:
    """List what is remembered, with its lessons and sources."""
    from surefoot.cli import remembering

    return remembering.list_items(invocation, kind, last)


@memory.command()
@takes("scope", "store")
def add(
    invocation: "Invocation",
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Text files, or folders of them.")],
    facts: Annotated[bool, Option("--facts", help="They are CSV files: subject, relation, object, source.")] = False,
    untrusted: Annotated[bool, Option("--untrusted", help="A stranger may have written them.")] = False,
) -> Status:
    """Remember documents or facts. A file that was added before is replaced."""
    from surefoot.cli import remembering

    return remembering.add(invocation, paths, facts, untrusted)


@memory.command()
@takes("scope", "store", "json")
def search(
    invocation: "Invocation",
    words: Annotated[list[str], Argument(metavar="WORDS...")],
    most: Annotated[int, Option("--most", "-n", metavar="N", help="How many to show.")] = 5,
    untrusted: Untrusted = False,
) -> Status:
    """Find passages and facts, with their sources."""
    from surefoot.cli import remembering

    return remembering.search(invocation, " ".join(words), most, untrusted)


@memory.command()
@takes("scope", "store", "json")
def follow(
    invocation: "Invocation",
    start: Annotated[str, Argument(metavar="ENTITY")],
    path: Annotated[list[str], Argument(metavar="RELATION...", help="^ before one goes backwards, and * is any.")],
    infer: Annotated[bool, Option(help="Let mined rules stand in for missing facts.")] = True,
    untrusted: Untrusted = False,
) -> Status:
    """Follow relations through the graph of facts."""
    from surefoot.cli import remembering

    return remembering.follow(invocation, start, path, infer, untrusted)


@memory.command()
@takes("scope", "store", "json")
def rules(invocation: "Invocation", untrusted: Untrusted = False) -> Status:
    """List the rules that the facts bear out."""
    from surefoot.cli import remembering

    return remembering.rules(invocation, untrusted)


@memory.command()
@takes("store", "json")
def scopes(invocation: "Invocation") -> Status:
    """List the scopes that hold anything."""
    from surefoot.cli import remembering

    return remembering.list_scopes(invocation)


@memory.command()
@takes("scope", "store")
def forget(
    invocation: "Invocation",
    names: Annotated[list[str] | None, Argument(metavar="[ID or SOURCE]...", help="As `list` gives them.")] = None,
    everything: Annotated[bool, Option("--all", help="All that this scope holds.")] = False,
) -> Status:
    """Delete memories."""
    from surefoot.cli import remembering

    return remembering.forget(invocation, names or [], everything)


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
    from surefoot.util.english import counted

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
