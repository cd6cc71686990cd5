"""Built-in tools for the files and tables of one folder."""

import os
from typing import TYPE_CHECKING

from surefoot.toolsets.options import FolderLimits, Paths

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

__all__ = ["FolderLimits", "folder_tools"]


def folder_tools(
    path: str | os.PathLike[str],
    *,
    limits: FolderLimits | None = None,
    allow: Paths = (),
    protect: Paths = (),
    encoding: str | None = None,
) -> list["Tool"]:
    """Tools that list, search, read and write the files in a folder, query its tables and draw charts.

    Keys and settings such as `.env` are hidden, and `.git` and the code that this process runs are read-only.
    `allow` lifts that for the names or patterns given, and `protect` hides more. `encoding` names that of files
    which are not in Unicode; without it, it is guessed, and the run gets a note.
    """
    # Here, as the shell's keeper imports this package for every command.
    from surefoot.tools.tool import tool
    from surefoot.toolsets.folder.chart import Charts
    from surefoot.toolsets.folder.files import Reader, Writer
    from surefoot.toolsets.folder.paths import Folder
    from surefoot.toolsets.tables.briefing import Briefing
    from surefoot.toolsets.tables.sql import Queries
    from surefoot.toolsets.tables.worker import Worker

    folder = Folder(path, limits or FolderLimits(), allow, protect, encoding)
    reader, writer, worker = Reader(folder), Writer(folder), Worker(folder)
    charts = Charts(writer, folder.limits)
    return [
        tool(reader.list_files, effect="read"),
        tool(reader.search_files, effect="read"),
        tool(reader.read_file, effect="read"),
        writer.tool(writer.write_file, writer.preview),
        tool(Queries(worker).sql, effect="read", briefing=Briefing(worker)),
        writer.tool(charts.chart, charts.preview),
    ]
