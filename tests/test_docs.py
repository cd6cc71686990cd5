"""The manual's Python examples run as they stand, and print what the page says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    script = tmp_path / "examples.py"
    script.write_text("print('\\0', end='')\n".join(code for code, _ in examples), encoding="utf-8")
    ended = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"ANTHROPIC_API_KEY": "made-up-and-never-sent"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    for (_, shown), printed in zip(examples, ended.stdout.split("\0"), strict=True):
        assert not shown or printed == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
