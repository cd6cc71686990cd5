"""The tools of MCP servers. The SDK takes a second to import, so that waits until there is a server to start."""

import os
from collections.abc import Iterable, Mapping

from surefoot.tools.tool import Tool
from surefoot.toolsets.headers import HeaderFunction
from surefoot.toolsets.mcp.settings import Source, read_servers, with_header_functions

__all__ = ["browser_tools", "mcp_tools"]


def mcp_tools(
    *settings: Source,
    only: Iterable[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    headers: HeaderFunction | Mapping[str, HeaderFunction] | None = None,
) -> list[Tool]:
    """Start the servers that the files or mappings describe, and give their tools, each named `server.tool`.

    `only` names the servers to use, and `folder` is where they start. One that does not start is left out, with a
    warning on the logger "surefoot". A server stops when its tools are dropped or the process ends.

    Each scope has a connection or a process of its own. `headers` is a function of a run's Context, or one for each
    server by its name. What it gives is sent with that run's calls in place of OAuth, and kept secret. Other headers
    mean another connection, so do not give a value that differs each time. The tools are listed without them.
    """
    if not (entries := with_header_functions(read_servers(settings, only, folder), headers or {})):
        return []
    from surefoot.toolsets.mcp.toolset import tools_of_all

    return tools_of_all(entries)


def browser_tools(
    *,
    hosts: Iterable[str] | None = None,
    headless: bool = True,
    folder: str | os.PathLike[str] | None = None,
    allow: Iterable[str | os.PathLike[str]] = (),
    protect: Iterable[str | os.PathLike[str]] = (),
) -> list[Tool]:
    """Tools named `browser.navigate`, `browser.click` and so on, for a browser with an empty profile for each scope.

    `hosts` are the only ones that it can reach, such as "127.0.0.1" or "*.example.com". It can upload only the files
    that `folder_tools(folder, allow=allow, protect=protect)` could read.
    """
    from surefoot.toolsets.folder.paths import Folder
    from surefoot.toolsets.mcp.browser import tools_of_browser
    from surefoot.toolsets.options import FolderLimits

    return tools_of_browser(hosts, headless, None if folder is None else Folder(folder, FolderLimits(), allow, protect))
