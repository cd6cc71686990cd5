"""Parenthesised text as nested lists that remember where they stood."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

from surefoot.errors import SurefootError
from surefoot.util.english import suggest

MOST_CHARACTERS = 50_000_000
_DEEPEST = 100
_TOKEN = re.compile(r""";.*|[()]|"(?:\\.|[^"\\])*"|[^\s();\ufeff\x1a][^\s();?\x1a]*""")


class Word(str):
    """In lower case, as PDDL ignores case."""

    __slots__ = ("spelling", "where")
    spelling: str
    where: str


class Tree(list["Word | Tree"]):
    __slots__ = ("where",)
    where: str

    @property
    def head(self) -> str:
        return self[0] if self and isinstance(self[0], Word) else ""

    def __str__(self) -> str:
        return f"({' '.join(map(str, self))})"


Node = Word | Tree


def fail(node: Node, fault: str) -> NoReturn:
    raise SurefootError(f"{node.where}{fault}")


def read(text: str, file: str | None = None) -> Tree:
    """The top-level items of the text."""
    if len(text) > MOST_CHARACTERS:
        raise SurefootError(f"{file} has more than {MOST_CHARACTERS:,} characters, which is the limit.")
    stack = [Tree()]
    stack[0].where = f"{file}, line 1: " if file else ""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        where = f"{file}, line {number}: " if file else ""
        for token in _TOKEN.findall(line):
            if token == "(":
                stack.append(Tree())
                stack[-1].where = where
                stack[-2].append(stack[-1])
                if len(stack) > _DEEPEST:
                    fail(stack[-1], f"Parentheses are nested more than {_DEEPEST} deep, which is the limit.")
            elif token == ")":
                if len(stack) == 1:
                    raise SurefootError(f"{where}This ) closes nothing. There is one too many here or above.")
                stack.pop()
            elif token[0] != ";":
                word = Word(token.lower())
                word.spelling, word.where = token, where
                stack[-1].append(word)
    if len(stack) > 1:
        culprit = next(_swallowers(stack[1]), stack[-1])
        fail(culprit, f"The ({culprit.head} that opens here is never closed. Add the missing ).")
    return stack[0]


def _swallowers(definition: Tree) -> Iterator[Tree]:
    """The parts that hold a later section, as one does when its ) is missing."""
    for part in definition:
        if isinstance(part, Tree) and any(isinstance(each, Tree) and each.head.startswith(":") for each in part):
            yield part


def tree(node: Node, wanted: str) -> Tree:
    return node if isinstance(node, Tree) else fail(node, f"Expected {wanted}, and found {node.spelling!r:.80}.")


def word(node: Node, wanted: str) -> Word:
    return node if isinstance(node, Word) else fail(node, f"Expected {wanted}, and found {node!s:.80}.")


def operands(node: Tree, count: int) -> list[Node]:
    if len(node) != count + 1:
        fail(node, f"({node.head} ...) takes {count} part{'s' * (count != 1)}, and this one has {len(node) - 1}.")
    return node[1:]


def listed(node: Node | None) -> list[Tree]:
    """The members of `(and ...)`, of `()`, or of a single item."""
    if node is None or not (node := tree(node, "a list in parentheses")):
        return []
    return [member for each in node[1:] for member in listed(each)] if node.head == "and" else [node]


def fields(items: Sequence[Node], known: Mapping[str, str]) -> dict[str, Node]:
    """`:keyword value` pairs, under the names that `known` gives for their spellings."""
    found: dict[str, Node] = {}
    for index in range(0, len(items), 2):
        item = items[index]
        if isinstance(item, Tree) and item.head.startswith(":"):
            fail(item, f"A ) is missing before this ({item.head}.")
        key = word(item, f"one of {', '.join(known)}")
        if key not in known:
            fix = suggest(key, known) or f" Use {', '.join(known)}."
            fail(key, f"{key.spelling!r:.80} does not belong here.{fix}")
        if index + 1 == len(items):
            fail(key, f"Nothing follows {key}.")
        if known[key] in found:
            fail(key, f"{key} is given twice.")
        found[known[key]] = items[index + 1]
    return found


def typed(items: Sequence[Node]) -> Iterator[tuple[Node, Node | None]]:
    """The members of `a b - type c`, each with its type if it has one."""
    waiting: list[Node] = []
    remaining = iter(items)
    for item in remaining:
        if isinstance(item, Word) and item.startswith("-"):
            kind: Node | None = next(remaining, None) if item == "-" else _tail(item)
            if kind is None:
                fail(item, "A type must follow this -.")
            yield from ((each, kind) for each in waiting)
            waiting = []
        else:
            waiting.append(item)
    yield from ((each, None) for each in waiting)


def _tail(joined: Word) -> Word:
    rest = Word(joined[1:])
    rest.spelling, rest.where = joined.spelling[1:], joined.where
    return rest
