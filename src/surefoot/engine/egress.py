"""Keeping other tools' data out of the addresses of pages, unless a person has named the host or says yes."""

import re
from collections.abc import Iterator
from typing import Any

from surefoot.engine.jobs import Job
from surefoot.engine.session import Session
from surefoot.plan.sites import Site
from surefoot.plan.taint import CLEAN, Sources

_NAME = re.compile(r"(?<![@\w.-])[\w-]+(?:\.[\w-]+)*")


def private_sources(site: Site) -> Sources:
    """What the web gave is no secret from the web."""
    is_private = site.tool._destination is None if site.tool else site.name in ("delegate", "subplan", "timed")
    return frozenset([site.name]) if is_private else CLEAN


def objection(session: Session, job: Job) -> str | None:
    """Why a person must be asked before this step."""
    if not (job.carries and job.tool and job.tool._destination and (found := job.tool._destination(job.arguments))):
        return None
    host, address = found
    if _is_named(session, host) or any(address in text for text in _web_texts(session)):
        return None
    return f"Its address may carry data from {' and '.join(sorted(job.carries))} to {host}."


def _is_named(session: Session, host: str) -> bool:
    setup = session.setup
    texts = [session.state.start.goal, setup.instructions, *(each.instructions for each in setup.specialists.values())]
    names = _NAME.findall(" ".join(texts).lower())
    is_domain = ("." in name and name.rpartition(".")[2].isalpha() for name in names)
    return host in names or any(host.endswith(f".{name}") for name, ok in zip(names, is_domain, strict=True) if ok)


def _web_texts(session: Session) -> Iterator[str]:
    for step in session.state.steps.values():
        if (tool := session.setup.catalog.named(step.call.tool)) and tool._destination:
            yield from _texts(step.result)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts(part)
