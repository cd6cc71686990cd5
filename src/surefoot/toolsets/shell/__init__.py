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

    `allow` and `protect` are as for `folder_tools`.

    Args:
        timeout: Seconds after which a command is killed, and its step fails with its last output.
        output_bytes: How much of each stream is kept, from its start and its end.
        network: Gives commands this machine's whole network, private addresses included.
        sandbox: If it is false, or bubblewrap does not work, each command needs a person's approval.
        env: Variables to set. Of yours, commands get only PATH, the locale, the time zone and your user name.
        secrets: Names of variables to pass on. Their values are kept out of results, unless a command disguises them.
        readable: Paths outside the folder that commands may read.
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
