"""No module imports itself by way of others. The linter's contracts see only whole packages."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import surefoot

ROOT = Path(surefoot.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported(path):
    """Also within functions, and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_there_is_no_circle_of_imports():
    graph = {name: (set(imported(path)) & MODULES.keys()) - {name} for name, path in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()
