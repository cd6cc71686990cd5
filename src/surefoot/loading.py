"""Loads tools from a Python file, as `--tools FILE.py` names it."""

import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from surefoot.errors import SurefootError
from surefoot.tools.adapters import is_foreign, is_toolkit, parts_of
from surefoot.tools.faults import clipped
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool, adapted

if TYPE_CHECKING:
    from surefoot.world import World


class ToolsFile(NamedTuple):
    """What a tools file defines."""

    tools: list[Tool]
    worlds: list["World"]


def load_tools(path: str | os.PathLike[str], writable: str | None = None) -> ToolsFile:
    """Run the file, and give the tools and worlds among its module-level names, and the tools in its lists.

    `writable` is a folder in which plans may write.
    """
    file = Path(os.path.expanduser(path))
    if not os.path.isfile(file):
        fault = "is not a file" if os.path.exists(file) else "does not exist"
        raise SurefootError(f"The tools file {file} {fault}. Give the path of a Python file with @tool functions.")
    names = vars(run_file(file, writable))
    # Whoever has made a world has imported its package.
    kind = getattr(sys.modules.get("surefoot.world"), "World", ())
    worlds: list[World] = list({id(value): value for value in names.values() if isinstance(value, kind)}.values())
    tools = tools_among(names)
    tools += [each for world in worlds for each in world.tools if each.name not in {own.name for own in tools}]
    if not tools:
        raise SurefootError(f"{file} has no tools. Put @tool (from surefoot import tool) above each function to offer.")
    return ToolsFile(tools, worlds)


def tools_among(names: Mapping[str, Any]) -> list[Tool]:
    """The tools among a file's names, and in its lists and tuples.

    A foreign one that went into another is left out, or a plan could get around the approval or the filter put on it.
    """
    held = [
        (name, each)
        for name, value in names.items()
        for each in (value if isinstance(value, list | tuple) else [value])
    ]
    tools = list(dict.fromkeys(each for _, each in held if isinstance(each, Tool)))
    foreign = {id(each): each for name, each in held if is_foreign(each) and not name.startswith("_")}
    sources = [source for each in tools if (source := getattr(each.function, "source", None)) is not None]
    used = {id(part) for whole in (*sources, *foreign.values()) for part in parts_of(whole)} | set(map(id, sources))
    toolkits = [each for each in foreign.values() if is_toolkit(each)]
    used |= set(map(id, toolkits))
    tools += [found for key, each in foreign.items() if key not in used for found in adapted(each) or ()]
    # A toolkit makes new tools each time it is asked, so only their names show that the file has chosen among them.
    taken = {each.name for each in tools} | {getattr(source, "name", None) for source in sources}
    for offered in (adapted(each) or [] for each in toolkits):
        tools += offered if taken.isdisjoint(each.name for each in offered) else []
    return tools


@dataclass(frozen=True)
class _Neighbours:
    """Finds the modules beside a tools file, but only for code in that folder.

    Were the folder on sys.path, a library's optional import could load a file that a plan wrote.
    """

    folder: Path

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        asker = next((each for each in frames if each.f_globals.get("__package__") != "importlib"), None)
        file = Path(os.path.normpath(asker.f_code.co_filename if asker else ""))
        if path is None and file.is_relative_to(self.folder) and "-packages" not in str(file):
            return importlib.machinery.PathFinder.find_spec(name, [str(self.folder)])
        return None


def run_file(file: Path, writable: str | None) -> ModuleType:
    """Run a Python file as a module of its own."""
    full = file.resolve()
    # Under its own name, a file called `email.py` would take the place of the standard module.
    name = f"_surefoot_tools_{digest(str(full))[:12]}"
    loader = importlib.machinery.SourceFileLoader(name, str(full))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=str(full)))
    module.__file__ = str(full)
    # Last on the path for the same reason. It stays there, as a tool may import its neighbours only when called.
    if writable and full.is_relative_to(os.path.realpath(writable)):
        if _Neighbours(full.parent) not in sys.meta_path:
            sys.meta_path.append(_Neighbours(full.parent))
    elif str(full.parent) not in sys.path:
        sys.path.append(str(full.parent))
    sys.modules[name] = module  # Dataclasses and postponed annotations look their module up.
    try:
        # Not through the loader, whose cached bytecode can outlive an edit made within the same second.
        exec(compile(_source(full), str(full), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        sys.modules.pop(name, None)
        raise SurefootError(_failure(file, full, error)) from error
    return module


def _source(file: Path) -> str | bytes:
    data = file.read_bytes()  # Python itself reads a UTF-8 mark and a coding comment, but not UTF-16.
    return data.decode("utf-16") if data.startswith((b"\xff\xfe", b"\xfe\xff")) else data


def _failure(file: Path, full: Path, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(full)]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename == str(full):
        lines, cause = [error.lineno], f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        cause = f'it called sys.exit({error.code!r}). Put script code under `if __name__ == "__main__":`.'
    elif isinstance(error, SurefootError):
        cause = str(error)
    where = f"{file}, line {lines[-1]}" if lines and lines[-1] else file
    return f"Cannot load tools from {where}: {clipped(' '.join(cause.split()), 400)}"
