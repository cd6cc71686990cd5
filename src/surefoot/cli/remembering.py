"""The work of `surefoot memory`. None of it needs tools or a model."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any

from surefoot.cli.invocation import Invocation, memory_of
from surefoot.cli.status import Status
from surefoot.errors import SurefootError
from surefoot.formatting import lines_of
from surefoot.journal import open_store
from surefoot.memory import files
from surefoot.memory.api import KINDS, Item, Memories
from surefoot.memory.documents import Hit
from surefoot.memory.questions import Found
from surefoot.memory.settings import Memory
from surefoot.memory.shelf import scopes
from surefoot.util.english import counted
from surefoot.values.preview import clip


def _memory(invocation: Invocation) -> Memories:
    return Memories(open_store(invocation.store).notes, memory_of(invocation.settings()) or Memory())


def _show(invocation: Invocation, found: Sequence[Any], told: Callable[[Any], Iterable[str]], nothing: str) -> Status:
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


def list_items(invocation: Invocation, kind: str | None, last: int) -> Status:
    def told(item: Item) -> list[str]:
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


def add(invocation: Invocation, paths: Sequence[str], are_facts: bool, untrusted: bool) -> Status:
    """Every file is read before any is kept."""
    memory, say = _memory(invocation), invocation.streams.say
    found = files.listed(map(os.path.expanduser, paths), files.FACTS if are_facts else files.DOCUMENTS)
    if are_facts:
        for source, facts in [(source, files.facts_in(source, untrusted)) for source in found]:
            memory._facts.add(facts, replacing=source)
            say(f"Remembered {counted(len(facts), 'fact')} from {source}{_mark(untrusted)}.")
    else:
        for source, text in [(source, files.text_in(source)) for source in found]:
            if not text.strip():
                say(f"Left out {source}, which is empty.")
                continue
            memory.add_document(text, source=source, untrusted=untrusted)
            say(f"Remembered {source}{_mark(untrusted)}.")
    return Status.DONE


def search(invocation: Invocation, query: str, most: int, untrusted: bool) -> Status:
    def told(hit: Hit) -> list[str]:
        return [f"{hit.source}{f':{hit.line}' if hit.line else ''}{_mark(hit.untrusted)}", *lines_of(hit.text)]

    return _show(invocation, _memory(invocation).search(query, most, untrusted=untrusted), told, "Nothing matches.")


def follow(invocation: Invocation, start: str, path: list[str], infer: bool, untrusted: bool) -> Status:
    def told(found: Found) -> list[str]:
        return [
            f"{found.answer}{f' (inferred, confidence {found.confidence:.2f})' if found.rules else ''}",
            *(f"{fact}  [{fact.source}]{_mark(fact.untrusted)}" for fact in found.facts),
            *(f"by the rule {rule}" for rule in found.rules),
        ]

    answers = _memory(invocation).follow(start, path, infer=infer, untrusted=untrusted)
    return _show(invocation, answers, told, "That path leads nowhere.")


def rules(invocation: Invocation, untrusted: bool) -> Status:
    return _show(
        invocation,
        _memory(invocation).rules(untrusted=untrusted),
        lambda rule: [f"{rule}  (confidence {rule.confidence:.2f}, right about {counted(rule.support, 'subject')})"],
        "The facts bear out no rule.",
    )


def list_scopes(invocation: Invocation) -> Status:
    names = scopes(open_store(invocation.store).notes)
    if invocation.as_json:
        invocation.streams.put_json(names)
    else:
        for name in names:
            invocation.streams.put(name)
    return Status.DONE


def forget(invocation: Invocation, names: Sequence[str], everything: bool) -> Status:
    memory = _memory(invocation)
    if bool(names) == everything:
        raise SurefootError("Name what to forget, by its id or source, or give --all.")
    if everything:
        memory.forget_all()
        invocation.streams.say(f"The memory of {memory.scope!r} is now empty.")
    for name in names:
        source = files.source_of(name) if os.path.isfile(name) else name
        invocation.streams.say(f"Forgot {counted(memory.forget(source), 'item')} for {name}.")
    return Status.DONE
