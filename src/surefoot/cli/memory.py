"""`surefoot memory`: the commands that add to, ask, list and delete what is remembered."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from surefoot.cli.app import Status, app, takes
from surefoot.errors import SurefootError
from surefoot.util.english import counted

if TYPE_CHECKING:
    from surefoot.cli.invocation import Invocation
    from surefoot.memory.api import Item, Memories
    from surefoot.memory.documents import Hit
    from surefoot.memory.graph import Found


group = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(group, name="memory", help="Add to, ask, list and delete what is remembered.")

Untrusted = Annotated[bool, Option("--untrusted", help="Include what is marked as untrusted.")]


@group.command("list")
@takes("scope", "store", "json")
def list_items(
    invocation: "Invocation",
    kind: Annotated[str | None, Argument(metavar="[KIND]", help="run, plan, document or fact.")] = None,
    last: Annotated[int, Option("--last", "-n", metavar="N", min=1, max=10**9, help="The newest of each kind.")] = 50,
) -> Status:
    """List what is remembered, with its lessons and sources."""
    from surefoot.formatting import lines_of
    from surefoot.memory.api import KINDS
    from surefoot.values.preview import clip

    def told(item: "Item") -> list[str]:
        source = "" if item.kind == "run" else f" from {item.source}"
        text = lines_of(item.text) if item.kind == "run" else [clip(" ".join(item.text.split()), 110)]
        return [f"{item.id}  {item.kind}{source}{_mark(item.untrusted)}", *text]

    memory, items = _memory(invocation), []
    for each in [kind.removesuffix("s")] if kind else KINDS:
        found = memory.items(each, last + 1)
        items += found[:last]
        if len(found) > last:
            invocation.streams.say(f"Only the newest {counted(last, each)} are listed. For more, use --last N.")
    return _show(
        invocation, items, told, f"The memory of {memory.scope!r} holds nothing{' of this kind' * bool(kind)}."
    )


@group.command()
@takes("scope", "store")
def add(
    invocation: "Invocation",
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Text files, or folders of them.")],
    facts: Annotated[bool, Option("--facts", help="They are CSV files: subject, relation, object, source.")] = False,
    untrusted: Annotated[bool, Option("--untrusted", help="A stranger may have written them.")] = False,
) -> Status:
    """Remember documents or facts. A file that was added before is replaced."""
    from surefoot.memory import files

    memory, say = _memory(invocation), invocation.streams.say
    found = files.listed(map(os.path.expanduser, paths), files.FACTS if facts else files.DOCUMENTS)
    if facts:  # Either way, every file is read before any is kept.
        for source, read in [(source, files.facts_in(source, untrusted)) for source in found]:
            memory._facts.add(read, replacing=source)
            say(f"Remembered {counted(len(read), 'fact')} from {source}{_mark(untrusted)}.")
    else:
        for source, text in [(source, files.text_in(source)) for source in found]:
            if not text.strip():
                say(f"Left out {source}, which is empty.")
                continue
            memory.add_document(text, source=source, untrusted=untrusted)
            say(f"Remembered {source}{_mark(untrusted)}.")
    return Status.DONE


@group.command()
@takes("scope", "store", "json")
def search(
    invocation: "Invocation",
    words: Annotated[list[str], Argument(metavar="WORDS...")],
    most: Annotated[int, Option("--most", "-n", metavar="N", help="How many to show.")] = 5,
    untrusted: Untrusted = False,
) -> Status:
    """Find passages and facts, with their sources."""

    from surefoot.formatting import lines_of

    def told(hit: "Hit") -> list[str]:
        return [f"{hit.source}{f':{hit.line}' if hit.line else ''}{_mark(hit.untrusted)}", *lines_of(hit.text)]

    hits = _memory(invocation).search(" ".join(words), most, untrusted=untrusted)
    return _show(invocation, hits, told, "Nothing matches.")


@group.command()
@takes("scope", "store", "json")
def follow(
    invocation: "Invocation",
    start: Annotated[str, Argument(metavar="ENTITY")],
    path: Annotated[list[str], Argument(metavar="RELATION...", help="^ before one goes backwards, and * is any.")],
    infer: Annotated[bool, Option(help="Let mined rules stand in for missing facts.")] = True,
    untrusted: Untrusted = False,
) -> Status:
    """Follow relations through the graph of facts."""

    def told(found: "Found") -> list[str]:
        return [
            f"{found.answer}{f' (inferred, confidence {found.confidence:.2f})' if found.rules else ''}",
            *(f"{fact}  [{fact.source}]{_mark(fact.untrusted)}" for fact in found.facts),
            *(f"by the rule {rule}" for rule in found.rules),
        ]

    answers = _memory(invocation).follow(start, path, infer=infer, untrusted=untrusted)
    return _show(invocation, answers, told, "That path leads nowhere.")


@group.command()
@takes("scope", "store", "json")
def rules(invocation: "Invocation", untrusted: Untrusted = False) -> Status:
    """List the rules that the facts bear out."""
    return _show(
        invocation,
        _memory(invocation).rules(untrusted=untrusted),
        lambda rule: [f"{rule}  (confidence {rule.confidence:.2f}, right about {counted(rule.support, 'subject')})"],
        "The facts bear out no rule.",
    )


@group.command()
@takes("store", "json")
def scopes(invocation: "Invocation") -> Status:
    """List the scopes that hold anything."""
    from surefoot.journal import open_store
    from surefoot.memory.scope import scopes

    names = scopes(open_store(invocation.store).notes)
    if invocation.as_json:
        invocation.streams.put_json(names)
    else:
        for name in names:
            invocation.streams.put(name)
    return Status.DONE


@group.command()
@takes("scope", "store")
def forget(
    invocation: "Invocation",
    names: Annotated[list[str] | None, Argument(metavar="[ID or SOURCE]...", help="As `list` gives them.")] = None,
    everything: Annotated[bool, Option("--all", help="All that this scope holds.")] = False,
) -> Status:
    """Delete memories."""
    from surefoot.memory import files

    memory = _memory(invocation)
    if bool(names) == everything:
        raise SurefootError("Name what to forget, by its id or source, or give --all.")
    if everything:
        memory.forget_all()
        invocation.streams.say(f"The memory of {memory.scope!r} is now empty.")
    for name in names or ():
        source = files.source_of(name) if os.path.isfile(name) else name
        invocation.streams.say(f"Forgot {counted(memory.forget(source), 'item')} for {name}.")
    return Status.DONE


def _memory(invocation: "Invocation") -> "Memories":
    from surefoot.cli.invocation import memory_of
    from surefoot.journal import open_store
    from surefoot.memory.api import Memories
    from surefoot.memory.scope import Memory

    return Memories(open_store(invocation.store).notes, memory_of(invocation.settings()) or Memory())


def _show(invocation: "Invocation", found: Sequence[Any], told: Callable[[Any], Iterable[str]], nothing: str) -> Status:
    if invocation.as_json:
        invocation.streams.put_json(list(map(asdict, found)))
    elif not found:
        invocation.streams.say(nothing)
    else:
        for head, *lines in map(told, found):
            invocation.streams.put(head)
            for line in lines:  # Indented, so that a stored text cannot pass for an entry.
                invocation.streams.put(f"    {line}".rstrip())
    return Status.DONE


def _mark(untrusted: bool) -> str:
    return " (untrusted)" if untrusted else ""
