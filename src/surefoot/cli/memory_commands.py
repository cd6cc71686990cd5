"""The commands that add to, ask, list and delete what is remembered, and that learn action models."""

from typing import Annotated

from typer import Argument, Option, Typer

from surefoot.cli import options as o
from surefoot.cli.app import app, invoked
from surefoot.cli.status import Status

memory = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(memory, name="memory", help="Add to, ask, list and delete what is remembered.")

Untrusted = Annotated[bool, Option("--untrusted", help="Include what is marked as untrusted.")]


@memory.command("list")
def list_items(
    kind: Annotated[str | None, Argument(metavar="[KIND]", help="run, plan, document or fact.")] = None,
    last: Annotated[int, Option("--last", "-n", metavar="N", min=1, max=10**9, help="The newest of each kind.")] = 50,
    scope: o.Scope = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """List what is remembered, with its lessons and sources."""
    from surefoot.cli import remembering

    with invoked(scope=scope, store=store, as_json=as_json) as invocation:
        return remembering.list_items(invocation, kind, last)


@memory.command()
def add(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Text files, or folders of them.")],
    facts: Annotated[bool, Option("--facts", help="They are CSV files: subject, relation, object, source.")] = False,
    untrusted: Annotated[bool, Option("--untrusted", help="A stranger may have written them.")] = False,
    scope: o.Scope = None,
    store: o.Store = None,
) -> Status:
    """Remember documents or facts. A file that was added before is replaced."""
    from surefoot.cli import remembering

    with invoked(scope=scope, store=store) as invocation:
        return remembering.add(invocation, paths, facts, untrusted)


@memory.command()
def search(
    words: Annotated[list[str], Argument(metavar="WORDS...")],
    most: Annotated[int, Option("--most", "-n", metavar="N", help="How many to show.")] = 5,
    untrusted: Untrusted = False,
    scope: o.Scope = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Find passages and facts, with their sources."""
    from surefoot.cli import remembering

    with invoked(scope=scope, store=store, as_json=as_json) as invocation:
        return remembering.search(invocation, " ".join(words), most, untrusted)


@memory.command()
def follow(
    start: Annotated[str, Argument(metavar="ENTITY")],
    path: Annotated[list[str], Argument(metavar="RELATION...", help="^ before one goes backwards, and * is any.")],
    infer: Annotated[bool, Option(help="Let mined rules stand in for missing facts.")] = True,
    untrusted: Untrusted = False,
    scope: o.Scope = None,
    store: o.Store = None,
    as_json: o.Json = False,
) -> Status:
    """Follow relations through the graph of facts."""
    from surefoot.cli import remembering

    with invoked(scope=scope, store=store, as_json=as_json) as invocation:
        return remembering.follow(invocation, start, path, infer, untrusted)


@memory.command()
def rules(
    untrusted: Untrusted = False, scope: o.Scope = None, store: o.Store = None, as_json: o.Json = False
) -> Status:
    """List the rules that the facts bear out."""
    from surefoot.cli import remembering

    with invoked(scope=scope, store=store, as_json=as_json) as invocation:
        return remembering.rules(invocation, untrusted)


@memory.command()
def scopes(store: o.Store = None, as_json: o.Json = False) -> Status:
    """List the scopes that hold anything."""
    from surefoot.cli import remembering

    with invoked(store=store, as_json=as_json) as invocation:
        return remembering.list_scopes(invocation)


@memory.command()
def forget(
    names: Annotated[list[str] | None, Argument(metavar="[ID or SOURCE]...", help="As `list` gives them.")] = None,
    everything: Annotated[bool, Option("--all", help="All that this scope holds.")] = False,
    scope: o.Scope = None,
    store: o.Store = None,
) -> Status:
    """Delete memories."""
    from surefoot.cli import remembering

    with invoked(scope=scope, store=store) as invocation:
        return remembering.forget(invocation, names or [], everything)


@app.command()
def learn(
    files: Annotated[
        list[str] | None,
        Argument(metavar="[TRACES]...", help="JSON Lines with states and actions. By default, the runs."),
    ] = None,
    tools: o.Tools = None,
    store: o.Store = None,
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
    from surefoot.text import counted

    with invoked(tools=tools, store=store) as invocation:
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
