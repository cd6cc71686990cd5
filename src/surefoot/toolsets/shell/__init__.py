"""Built-in tools that run commands in one folder."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from surefoot.toolsets.options import Paths

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

__all__ = ["shell_tools"]


def shell_tools(
    path: str | os.PathLike[str],
    *,
    timeout: float = 120,
    output_bytes: int = 100_000,
    network: bool = False,
    sandbox: bool = True,
    env: Mapping[str, str] | None = None,
    secrets: Iterable[str] = (),
    readable: Paths = (),
    allow: Paths = (),
    protect: Paths = (),
) -> list["Tool"]:
    """Tools that run commands in a sandbox, which can write only in this folder and has no network and no keys.

    Where bubblewrap is missing or does not work, or `sandbox` is false, each command needs a person's approval.
    Commands get the variables in `env` and the named `secrets`, and may also read the paths in `readable`.
    `allow` and `protect` are as for `folder_tools`.
    """
    # Here, as the keeper imports this package for every command.
    from surefoot.toolsets import options
    from surefoot.toolsets.folder.paths import Folder
    from surefoot.toolsets.options import FolderLimits
    from surefoot.toolsets.shell.commands import Shell
    from surefoot.toolsets.shell.sandbox import find_sandbox

    options.require_amounts(timeout=timeout, output_bytes=output_bytes)
    options.require_switches(network=network, sandbox=sandbox)
    folder = Folder(path, FolderLimits(), allow, protect)
    found = find_sandbox(folder, network, options.texts("readable", readable)) if sandbox else None
    return Shell(folder, found, timeout, int(output_bytes), env or {}, secrets).tools()
