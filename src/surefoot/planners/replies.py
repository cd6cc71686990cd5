"""Finding the plan in a model's reply."""

import ast
import json
import re
import textwrap
import warnings
from contextlib import suppress
from dataclasses import dataclass

from surefoot.models.prompting import without_reasoning
from surefoot.values.codec import joined

_OPENING = re.compile(r"(?:^[ \t]*|(?<=[:.!] ))(`{3,}|~{3,})[ \t]*([\w+-]*)[ \t]*\n", re.MULTILINE)
_LANGUAGES = ("", "py", "python", "python3", "plan")
_ENDING = re.compile(r"\b(?:answer|replan|give_up|carry_on) ?\(|^\s*(?:continue|break)\b|^return\b", re.MULTILINE)
_CODE = re.compile(
    r"""[ \t]*(?:[\w.]+(?:\[[^\]\n]*\])*(?:,[ \t]*\*?\w+)*(?::[ \t]*[\w\[\], |]+?)?[ \t]*[-+*/|]?=(?!=)
    |[\w.]+\(|[\[(]|(?:for|if|elif|while|with|def|class|try)\b.*:
    |(?:assert|import|from|raise|del)[ ]|(?:continue|break)$)""",
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""(?:\#(?:(?!\\n).)*|\"\"\".*?\"\"\"|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(\\r\\n|\\n|\\t)"""
)
_DIRECT_ANSWER = re.compile(r'''\s*(?:#.*\s+)*answer\(\s*("""|\'\'\'|"(?=[^"])|'(?=[^']))''')
_TAG = re.compile(r"</?(?:think|thinking|reasoning)>")
_LEADING_REASONING = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(</\1>|\Z)", re.DOTALL)
_LONGEST_LINE = 2000  # That is looked at to tell code from prose.
_MOST_TRIES = 8


@dataclass(frozen=True)
class Block:
    """A block of code in a reply."""

    text: str
    closed: bool = False  # By a fence, so that whatever became of the rest of the reply, this is whole.


def plan_in(reply: str) -> Block | None:
    """The last block of code that has an ending, or else the last block. None if the reply is only prose."""
    found = blocks_in(reply)
    if found and not found[-1].closed:
        return found[-1]  # It broke off, and what came before may have been only a draft.
    return next((block for block in reversed(found) if _ENDING.search(block.text)), found[-1] if found else None)


def plan_so_far(reply: str) -> str:
    """The whole lines of a plan that is still being written, and `...` for a statement that has begun after a block."""
    lines, newline, begun = reply.rpartition("\n")
    text = _spoken(lines + newline)
    if not (found := _fenced(text) or _bare(text, whole=False)):
        return ""
    plan = found[-1]
    is_in_block = not plan.closed and plan.text.rstrip().rpartition("\n")[2].startswith((" ", "\t"))
    return f"{plan.text}...\n" if is_in_block and _begins_statement(begun) else plan.text


def answer_so_far(reply: str) -> str:
    """The words that have been written of a plan which does nothing but answer with a text.

    An f-string is held back, as a later field may make the very change that its first words report.
    """
    text = _LEADING_REASONING.sub("", reply)
    opening = _OPENING.search(text)
    found = _DIRECT_ANSWER.match(text) or (opening and _DIRECT_ANSWER.match(text, opening.end()))
    if not found:
        return ""
    quote = found[1]
    # Up to its end, or an escape that is not yet whole.
    character = rf"[^\\{quote[0]}]+|\\(?:u[0-9a-fA-F]{{4}}|U[0-9a-fA-F]{{8}}|x[0-9a-fA-F]{{2}}|[^uUxN0-7])"
    inner_quotes = rf"|{quote[0]}{{1,2}}(?=[^{quote[0]}\\])" if len(quote) == 3 else ""
    body = re.compile(f"(?:{character}{inner_quotes})*").match(text, found.end())
    with warnings.catch_warnings(), suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")
        words = ast.literal_eval(f"{quote}{body[0] if body else ''}{quote}")
        return joined(re.sub("[\ud800-\udbff]\\Z", "", words))
    return ""


def _begins_statement(line: str) -> bool:
    word = re.match(r"\w+", line)
    return word is not None and not any(each.startswith(word[0]) for each in ("else", "elif", "except", "finally"))


def blocks_in(reply: str) -> list[Block]:
    """The blocks of code in a reply, fenced or bare."""
    text = _spoken(reply)
    if _parses(text) and _ENDING.search(text):  # Any fence is then inside one of its strings.
        return [Block(_clean(text))]
    text = (
        re.sub(r"\\n(?=```)|(?<=```)\\n|(?<=```python)\\n|(?<=```py)\\n", "\n", text)
        if "\n" not in text.strip()
        else text
    )
    return [Block(_with_line_breaks(block.text), block.closed) for block in _fenced(text) or _bare(text)]


def _spoken(reply: str) -> str:
    text = _LEADING_REASONING.sub("", reply.replace("\r\n", "\n").removeprefix("\ufeff"))
    if not (tags := len(_TAG.findall(text))):
        return text
    code = (block.text for block in [Block(text), *(_fenced(text) or _bare(text))] if _parses(block.text))
    are_quoted = not _TAG.match(text.lstrip()) and any(len(_TAG.findall(each)) == tags for each in code)
    return text if are_quoted else without_reasoning(text)


def _clean(text: str) -> str:
    return textwrap.dedent(text).strip("\n").rstrip() + "\n"


def _fenced(text: str) -> list[Block]:
    blocks, position = [], 0
    while opening := _OPENING.search(text, position):
        start = opening.end()
        fence = re.compile(rf"{opening[1]}+(?=[ \t]*$)|^[ \t]*{opening[1]}+", re.MULTILINE)
        ends = [each for each, _ in zip(fence.finditer(text, start), range(_MOST_TRIES), strict=False)]
        # A string in the plan may hold a fence of its own.
        unfinished = bool(ends) and any(text.count(quotes, start, ends[0].start()) % 2 for quotes in ('"""', "'''"))
        end = next(
            (each for each in ends if unfinished and _parses(text[start : each.start()])), ends[0] if ends else None
        )
        body = text[start : end.start()] if end else text[start:]
        if opening[2].lower() in _LANGUAGES and (body.strip() or not end):
            blocks.append(Block(_clean(body), closed=end is not None))
        position = end.end() if end else len(text)
    if not blocks and (inline := re.fullmatch(r"\s*`+(?:python )?([^`]+)`+\s*", text)):
        return [Block(_clean(inline[1].strip()), closed=True)]
    return blocks


def _bare(text: str, whole: bool = True) -> list[Block]:
    if whole and "\n" not in text.strip() and "\\n" in text and not _parses(text):
        head, *_ = lines = text.split("\\n")
        first = next((index for index, line in enumerate(lines) if _is_code(line)), 0)
        text = _with_line_breaks(text if head.startswith("#") else "\\n".join(lines[first:]))
    lines = text.split("\n")
    first = next((index for index, line in enumerate(lines) if _is_code(line) or _after_colon(line)), -1)
    if first < 0:
        return []
    lines[first] = lines[first] if _is_code(lines[first]) else _after_colon(lines[first])
    while first and lines[first - 1].lstrip().startswith("#"):
        first -= 1
    lines = lines[first:]
    # Prose may follow, but nothing that looks like code is dropped.
    last = max(index for index, line in enumerate(lines) if _is_code(line))
    ends = [len(lines), *range(last + 1, min(last + 60, len(lines)))] if whole else []
    end = next((end for end in ends if _parses("\n".join(lines[:end]))), len(lines))
    return [Block(_clean("\n".join(lines[:end])))]


def _after_colon(line: str) -> str:
    """The statement in "Here is the plan: x = look()"."""
    code = line.partition(": ")[2]
    return code if _is_code(code) and (_parses(code) or code.rstrip().endswith((":", "(", "[", "{", ","))) else ""


def _is_code(line: str) -> bool:
    if not (match := _CODE.match(line[:_LONGEST_LINE].rstrip())):
        return "(" in line and ": " not in line and not line.lstrip().startswith(("#", "-")) and _parses(line)
    return match[0].strip() not in ("(", "[") or "=" in line  # "(Nothing is changed.)" is prose.


def _with_line_breaks(text: str) -> str:
    """Code with typed-out line breaks made real, as some models write them. Those inside strings stay."""
    if "\\n" not in text or _parses(text):
        return text
    broken = _TOKEN.sub(lambda match: match[0] if not match[1] else "    " if match[1] == "\\t" else "\n", text)
    if not _parses(broken):
        try:  # Its quotes may be escaped too.
            broken = json.loads(f'"{text.strip()}"', strict=False)
        except ValueError:
            return text
    return _clean(broken) if _parses(broken) else text


def _parses(text: str) -> bool:
    """Whether it is Python, and more than a comment."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return len(text) < 2_000_000 and bool(ast.parse(textwrap.dedent(text)).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
