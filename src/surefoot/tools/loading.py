"""Tools from a Python file, as `--tools FILE.py` names it."""

import importlib.machinery
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from surefoot.errors import SurefootError
from surefoot.tools.faults import clipped
from surefoot.tools.names import digest
from surefoot.tools.tool import Tool


def load_tools(path: str | os.PathLike[str]) -> list[Tool]:
    """Run the file, and return the tools among its module-level names and in its module-level lists and tuples."""
    file = Path(os.path.expanduser(path))
    if not os.path.isfile(file):
        fault = "is not a file" if os.path.exists(file) else "does not exist"
        raise SurefootError(f"The tools file {file} {fault}. Give the path of a Python file with @tool functions.")
    values = vars(_run(file)).values()
    found = [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]
    tools = list(dict.fromkeys(each for each in found if isinstance(each, Tool)))
    if not tools:
        raise SurefootError(f"{file} has no tools. Put @tool (from surefoot import tool) above each function to offer.")
    return tools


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
