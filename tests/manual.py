"""Finds the examples in the manual's pages, and runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PATTERNS = ("README.md", "docs/**/*.md", "examples/**/README.md", "benchmarks/README.md")
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("SUREFOOT_")} | {
    "ANTHROPIC_API_KEY": "made-up-and-never-sent",
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
}


def pages_in(root):
    return [page for pattern in PATTERNS for page in sorted(root.glob(pattern))]


def save_files(text, folder):
    """Saves the blocks that have a title, and gives their names."""
    files = {name: content for _, name, content in BLOCK.findall(text) if name}
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
    return list(files)


def run_script(name, folder):
    ended = subprocess.run([sys.executable, name], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def run_examples(text, folder):
    """Runs a page's examples as one script. For each that has its output below it, gives that and what it printed."""
    if not (examples := EXAMPLE.findall(text)):
        return []
    (folder / "examples.py").write_text("print('\\0', end='')\n".join(code for code, _ in examples), encoding="utf-8")
    outputs = run_script("examples.py", folder).split("\0")
    return [(shown, printed) for (_, shown), printed in zip(examples, outputs, strict=True) if shown]
