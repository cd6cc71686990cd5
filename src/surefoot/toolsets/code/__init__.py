"""Built-in tools for editing the source files of one folder."""

import os

from surefoot.tools.tool import Tool, tool
from surefoot.toolsets.code.editing import Editor
from surefoot.toolsets.code.viewing import Viewer
from surefoot.toolsets.folder.limits import FolderLimits
from surefoot.toolsets.folder.options import Paths
from surefoot.toolsets.folder.paths import Folder
from surefoot.toolsets.folder.writing import Writer

__all__ = ["code_tools"]


def code_tools(
    path: str | os.PathLike[str],
    *,
    limits: FolderLimits | None = None,
    allow: Paths = (),
    protect: Paths = (),
    encoding: str | None = None,
) -> list[Tool]:
    """Tools that search, read and edit source files, and show what a run changed. Options are as for `folder_tools`."""
    folder = Folder(path, limits or FolderLimits(), allow, protect, encoding)
    writer = Writer(folder)
    viewer, editor = Viewer(folder, writer), Editor(folder, writer)
    return [
        tool(viewer.search_code, effect="read", briefing=viewer.briefing),
        tool(viewer.read_lines, effect="read"),
        tool(editor.replace_text, undo=writer.undo, reconcile=writer.reconcile),
        tool(editor.create_file, undo=writer.undo, reconcile=writer.reconcile),
        tool(viewer.show_diff, effect="read"),
    ]
