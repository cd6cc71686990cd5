"""The tools and specialists that the settings describe, with the policy applied to tools of every origin."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from surefoot.cli.config import FILE, Settings, picked
from surefoot.cli.rules import Rules
from surefoot.errors import SurefootError
from surefoot.loading import ToolsFile, load_tools
from surefoot.team import Specialist
from surefoot.text import read_text
from surefoot.tools.tool import Tool, tool
from surefoot.util.english import suggest

if TYPE_CHECKING:
    from surefoot.world import World

PROJECT_NOTES = "AGENTS.md"
_LONGEST_NOTES = 32_768  # Bytes.


@dataclass(frozen=True)
class ToolConfig:
    """An agent's tools, specialists and world."""

    tools: list[Tool]
    specialists: list[Specialist]
    world: "World | None"


def load_tool_config(settings: Settings) -> ToolConfig:
    """Run the tools files and start the servers that the settings name."""
    team = settings.get("specialists", {})
    paths = (file for holder in (settings, *team.values()) for file in holder.get("tools", ()))
    # A file that specialists share gives them the same tools.
    files = {file: load_tools(file, settings.get("dir")) for file in dict.fromkeys(map(os.path.realpath, paths))}

    def from_files(holder: Settings) -> list[Tool]:
        return [each for file in holder.get("tools", ()) for each in files[os.path.realpath(file)].tools]

    shared = [*from_files(settings), *_from_folder(settings), *_from_services(settings)]
    everything = list(dict.fromkeys([*shared, *(each for file in files.values() for each in file.tools)]))
    rules = Rules(settings)
    for pattern in (rule.tool for rule in rules.rules if rule.tool):
        _matching(pattern, everything, "rules")
    ruled = {each: rules.applied_to(changed) for each, changed in _with_policy(everything, settings).items()}
    taken: set[Tool] = set()
    specialists = []
    for name, each in team.items():
        used = [t for one in each.get("use", ()) for t in _matching(one, shared, f"specialists.{name}.use")]
        taken.update(used)
        tools = [ruled[t] for t in dict.fromkeys([*from_files(each), *used]) if t in ruled]
        specialists.append(
            Specialist(
                name, each.get("description", ""), tools, **picked(each, "instructions", "model", "url", "secret")
            )
        )
    own = [ruled[each] for each in shared if each in ruled and each not in taken]
    return ToolConfig(own, specialists, _world_of(files, own))


def _world_of(files: dict[str, ToolsFile], own: list[Tool]) -> "World | None":
    worlds = {id(world): (name, world) for name, file in files.items() for world in file.worlds}
    if len(worlds) > 1:
        where = " and ".join(dict.fromkeys(name for name, _ in worlds.values()))
        raise SurefootError(f"There are {len(worlds)} worlds in {where}, and an agent has one.")
    for name, world in worlds.values():
        # The agent would take it from the world, without what the settings say of it.
        if missing := {each.name for each in world.tools} - {each.name for each in own}:
            raise SurefootError(f"{min(missing)} is an action of the world in {name}, so the agent must keep it.")
        return world
    return None


def limits_of(kind: Any, settings: Settings) -> Any:
    return kind(**picked(settings.get("limits", {}), *(each.name for each in fields(kind))))


def _from_folder(settings: Settings) -> Iterator[Tool]:
    toolsets = settings.get("toolsets", {})
    if "dir" not in settings:
        if wanting := toolsets.keys() & {"shell", "code"}:
            raise SurefootError(f"The {min(wanting)} toolset works in a folder. Name one with --dir FOLDER.")
        return
    from surefoot.toolsets.folder import FolderLimits, folder_tools

    folder, limits = settings["dir"], limits_of(FolderLimits, settings)
    guard = _guard(settings)
    yield from folder_tools(folder, limits=limits, encoding=settings.get("encoding"), **guard)
    if "code" in toolsets:
        from surefoot.toolsets.code import code_tools

        yield from code_tools(folder, limits=limits, encoding=settings.get("encoding"), **guard)
    if "shell" in toolsets:
        from surefoot.toolsets.shell import shell_tools

        yield from shell_tools(folder, **toolsets["shell"], **guard)


def project_notes(settings: Settings) -> str:
    """The folder's AGENTS.md as instructions. It is found as the tools would find it, so no link leads to a key."""
    if "dir" not in settings or not os.path.lexists(os.path.join(settings["dir"], PROJECT_NOTES)):
        return ""
    from surefoot.toolsets.folder.paths import Folder
    from surefoot.toolsets.options import FolderLimits

    try:
        file = Folder(settings["dir"], FolderLimits(), **_guard(settings)).file(PROJECT_NOTES)
        if file.stat().st_size > _LONGEST_NOTES:
            raise SurefootError(f"It has over {_LONGEST_NOTES:,} bytes.")
        text = read_text(file).strip()
    except SurefootError as error:
        logging.getLogger("surefoot").warning("The planner is not given %s. %s", PROJECT_NOTES, error)
        return ""
    return text and f"The folder's {PROJECT_NOTES} says:\n{text}"


def _server_settings(settings: Settings) -> list[str]:
    return [*settings.get("mcp", ()), *([settings["servers"]] if "servers" in settings else [])]


def _guard(settings: Settings) -> Settings:
    """The folder's `allow` and `protect`, with the files that configure servers and services protected.

    A plan that could change what describes a server or a service would choose what runs, or where keys go.
    """
    documents = (each["document"] for each in settings.get("openapi", {}).values())
    protected = [*settings.get("protect", ()), *documents]
    if files := _server_settings(settings):
        from surefoot.toolsets.mcp.settings import files_of

        protected += [*files, *files_of(*files, folder=settings.get("started_in"))]
    return {"allow": settings.get("allow", ()), "protect": protected}


def _from_services(settings: Settings) -> Iterator[Tool]:
    toolsets = settings.get("toolsets", {})
    if "web" in toolsets:
        from surefoot.toolsets.web import web_tools

        yield from web_tools(**toolsets["web"])
    if "browser" in toolsets:
        from surefoot.toolsets.mcp import browser_tools

        yield from browser_tools(folder=settings.get("dir"), **toolsets["browser"], **_guard(settings))
    for name, each in settings.get("openapi", {}).items():
        from surefoot.toolsets.openapi import openapi_tools

        yield from openapi_tools(name=name, **each)
    if files := _server_settings(settings):
        from surefoot.toolsets.mcp import mcp_tools

        yield from mcp_tools(*files, folder=settings.get("started_in"))


def _with_policy(tools: list[Tool], settings: Settings) -> dict[Tool, Tool]:
    """Each tool that is enabled, as the policy has it. Later rules win."""
    options: dict[Tool, Settings] = {each: {} for each in tools}
    for pattern, rule in settings.get("policy", {}).items():
        for each in _matching(pattern, tools, "policy"):
            options[each] |= rule
    try:
        return {
            each: tool(each, **rule) if rule else each for each, rule in options.items() if rule.pop("enabled", True)
        }
    except SurefootError as error:
        raise SurefootError(f"{FILE}: policy: {error}") from None


def _matching(pattern: str, tools: list[Tool], key: str) -> list[Tool]:
    """The tools that a pattern names.

    A misspelt name would leave the real tool without its rule, so a name that is nearly right is refused.

    One that is like none is only warned of: its tools file may not be in use, or its server may not have started.
    """
    found = [each for each in tools if each.name == pattern or fnmatchcase(each.name, pattern)]
    if not found:
        message = f"{FILE}: {key} names {pattern!r:.80}, which matches no tool."
        if near := suggest(pattern, (each.name for each in tools)):
            raise SurefootError(message + near)
        logging.getLogger("surefoot").warning(message)
    return found
