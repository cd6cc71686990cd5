"""The manual's examples run as they stand, and print what the page says. Its commands, settings and links are real.

| a block that opens with | is |
|---|---|
| python | Run, after the page's earlier ones. A `text` block right after it is what it prints. |
| any word and title="NAME" | Saved under that name |
| console | Run: each line that starts with `$`, followed by what it prints. There `...` stands for any lines. |
| sh | Not run. As everywhere, each `surefoot` line must have real commands and flags. |
| toml | Read as surefoot.toml |

In a `console` block, RUN is the id of the run that was last printed, and times may differ.
"""

import re
import shlex
import shutil
import subprocess
import tomllib
from functools import cache

import pytest
import reference
import surface
from manual import BLOCK, ENVIRONMENT, ROOT, pages_in, run_examples, save_files

from surefoot.cli.config import settings_of

PAGES = pages_in(ROOT)
RUN_ID = re.compile(r"\b[0-9a-f]{12}\b")
TIME = re.compile(r"\b[\d.]+ m?s\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


@cache
def text_of(page):
    return page.read_text("utf-8")


def pages_with(pattern):
    pages = [page for page in PAGES if re.search(pattern, text_of(page), re.MULTILINE)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks_of(page, *languages):
    return [text for language, _, text in BLOCK.findall(text_of(page)) if language in languages]


@pages_with("^```python$")
def test_python_examples_run(page, tmp_path):
    save_files(text_of(page), tmp_path)
    for shown, printed in run_examples(text_of(page), tmp_path):
        assert printed == shown


def matches(shown, printed):
    lines = TIME.sub("TIME", shown).splitlines()
    pattern = "".join("(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in lines)
    return re.fullmatch(pattern, TIME.sub("TIME", RUN_ID.sub("RUN", printed)))


@pages_with("^```console$")
def test_shell_examples_run(page, tmp_path):
    save_files(text_of(page), tmp_path)
    shutil.copytree(ROOT / "examples/data", tmp_path / "examples/data")
    run_id = None
    for command, shown in re.findall(
        r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks_of(page, "console")), re.MULTILINE
    ):
        printed = subprocess.run(
            re.sub(r"\bRUN\b", str(run_id), command),
            shell=True,
            cwd=tmp_path,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout
        assert matches(shown, printed), f"$ {command}\n{printed}"
        run_id = [run_id, *RUN_ID.findall(printed)][-1]


@pages_with("^```toml$")
def test_settings_are_valid(page):
    for block in blocks_of(page, "toml"):
        assert settings_of(tomllib.loads(block))


@cache
def flags_by_command():
    return {
        words: {"-h", "--help", *(name for flag in command.params for name in (*flag.opts, *flag.secondary_opts))}
        for words, command in surface.commands()
    }


def faults_of(line):
    """Of what follows `surefoot` on a command line."""
    known, command = flags_by_command(), ""
    words = shlex.split(re.split(r" [|&;>]", line)[0], comments=True)
    while words and words[0][:1].islower() and any(each.startswith(f"{command} ".lstrip()) for each in known):
        if (command := f"{command} {words.pop(0)}".strip()) not in known:
            return [f"surefoot {command}"]
    flags = [word.partition("=")[0] for word in words if re.match("--?[a-z]", word)]
    return [f"surefoot {command} {flag}" for flag in flags if flag not in known[command]]


@pytest.mark.parametrize(
    ("line", "faults"),
    [
        ('run "a --goal" --tools shop.py -y  # --note', []),
        ("skills run top_up item=fig --json | jq --raw-output", []),
        ("--help", []),
        ("runn GOAL", ["surefoot runn"]),
        ("skills sav RUN", ["surefoot skills sav"]),
        ("show RUN --yes", ["surefoot show --yes"]),
    ],
)
def test_a_made_up_command_or_flag_is_noticed(line, faults):
    assert faults_of(line) == faults


@pages_with("surefoot |dev.py run ")
def test_commands_and_flags_are_real(page):
    scripts = "".join(blocks_of(page, "sh", "console")).replace("\\\n", " ")
    lines = re.findall(r"(?m)^(?:\$ )?(?:\w+=\S+ )*(?:surefoot|python3 dev.py(?= run)) (.*)", scripts)
    lines += re.findall(r"`surefoot ([^`]+)`", BLOCK.sub("", text_of(page)))
    assert [fault for line in lines for fault in faults_of(line)] == []


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_fresh(name):
    is_fresh = text_of(reference.FOLDER / name) == reference.PAGES[name]()
    assert is_fresh, "Run `python3 dev.py docs`, and commit what it makes."


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each as the file and the anchor that it leads to."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


@pages_with(r"\]\(")
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_has_every_page():
    index = ROOT / "docs/README.md"
    assert set((ROOT / "docs").rglob("*.md")) - {index} - {target for target, _ in links_of(index)} == set()


def test_the_list_of_benchmarks_has_every_script():
    scripts = {path for path in (ROOT / "benchmarks").glob("*.py") if "__main__" in text_of(path)}
    assert scripts - {target for target, _ in links_of(ROOT / "benchmarks/README.md")} == set()
