"""Markdown as a tree of elements. No HTML is ever made, so nothing in a text can become a script or a fetch."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

Node = str | dict[str, Any]
_DEEPEST = 19  # The parser drops what is nested deeper.
_MOST_TOKENS = 30_000  # A short text can make a huge table, as rows are filled up with empty cells.
_PLAIN = {"root", "paragraph", "inline", "text", "softbreak", "hardbreak"}
_LINKED = re.compile(r"https?://|mailto:", re.IGNORECASE)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Entities and definitions of references stay as they were written: the first would change, and the second vanish.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.validateLink = lambda url: bool(_LINKED.match(url))  # type: ignore[method-assign]
    return parser.disable(["entity", "reference"])


def markdown(text: str) -> list[Node] | None:
    """The elements of a text, or None if it is best shown as it is, with no markup or with too much."""
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(text)
    levels = [each.level for token in tokens for each in (token, *(token.children or ()))]
    if len(levels) > _MOST_TOKENS or max(levels, default=0) >= _DEEPEST:
        return None
    root = SyntaxTreeNode(tokens)
    return None if all(node.type in _PLAIN for node in root.walk()) else _children(root)


def _children(parent: "SyntaxTreeNode") -> list[Node]:
    before = [None, *parent.children]
    return [each for pair in zip(parent.children, before, strict=False) for each in _nodes(*pair)]


def _is_spelling(node: "SyntaxTreeNode", before: "SyntaxTreeNode | None") -> bool:
    """Whether marks of emphasis are part of the words, as in `2*3*4` and `__init__.py`."""
    if node.type not in ("em", "strong"):
        return False
    is_name = node.markup == "__" and len(node.children) == 1 and node.children[0].content.isidentifier()
    return is_name or bool(before and before.type == "text" and re.match(r"[A-Za-z0-9/.]", before.content[-1:]))


def _nodes(node: "SyntaxTreeNode", before: "SyntaxTreeNode | None") -> Iterator[Node]:
    def element(tag: str, children: list[Node], **attributes: Any) -> Node:
        return {"tag": tag, "children": children, **attributes}

    match node.type:
        case "text":
            yield node.content
        case "softbreak" | "hardbreak":
            yield "\n"
        case "inline":
            yield from _children(node)
        case "code_inline":
            yield element("code", [node.content])
        case "fence" | "code_block":
            yield element("pre", [node.content.removesuffix("\n")])
        case "link":
            yield element("a", _children(node), href=node.attrs["href"])
        case "image":  # Fetching it would tell its host what the address holds.
            yield element("a", [f"Picture: {node.content or node.attrs['src']}"], href=node.attrs["src"])
        case "list_item" if node.info:
            yield element("li", _children(node), value=int(node.info))
        case "th" | "td":
            yield element(node.tag, _children(node), align=str(node.attrs.get("style", "")).partition(":")[2])
        case _ if _is_spelling(node, before):
            yield from [node.markup, *_children(node), node.markup]
        case _:
            yield element(node.tag, _children(node))
