"""Tools from a Python file, as `--tools FILE.py` names it."""

import importlib.machinery
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from surefoot.errors import SurefootError
from surefoot.tools.adapters import tools_among
from surefoot.tools.faults import clipped
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.world import World


class ToolsFile(NamedTuple):
    tools: list[Tool]
    worlds: list["World"]


def load_tools(path: str | os.PathLike[str]) -> ToolsFile:
    """Run the file, and give the tools and worlds among its module-level names, and the tools in its lists."""
    file = Path(os.path.expanduser(path))
    if not os.path.isfile(file):
        fault = "is not a file" if os.path.exists(file) else "does not exist"
        raise SurefootError(f"The tools file {file} {fault}. Give the path of a Python file with @tool functions.")
    names = vars(_run(file))
    # Whoever has made a world has imported its package.
    kind = getattr(sys.modules.get("surefoot.world"), "World", ())
    worlds: list[World] = list({id(value): value for value in names.values() if isinstance(value, kind)}.values())
    tools = tools_among(names)
    tools += [each for world in worlds for each in world.tools if each.name not in {own.name for own in tools}]
    if not tools:
        raise SurefootError(f"{file} has no tools. Put @tool (from surefoot import tool) above each function to offer.")
    return ToolsFile(tools, worlds)


def _run(file: Path) -> ModuleType:
    full = file.resolve()
    # Under its own name, a file called `email.py` would take the place of the standard module.
    name = f"_surefoot_tools_{digest(str(full))[:12]}"
    loader = importlib.machinery.SourceFileLoader(name, str(full))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=str(full)))
    module.__file__ = str(full)
    # Last on the path for the same reason. It stays there, as a tool may import its neighbours only when called.
    if str(full.parent) not in sys.path:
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
