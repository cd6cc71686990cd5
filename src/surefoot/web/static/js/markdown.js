// Markdown, from the tree of elements that the server has made of it.

import { h } from "./dom.js";

export function markdown(nodes) {
  return h(".markdown", nodes.map(element));
}

function element(node) {
  if (typeof node === "string") return node;
  const { tag, href, value, align } = node;
  const children = node.children.map(element);
  if (tag === "a") return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  if (tag === "table") return sheet(children);
  // A text's headings rank below the page's own.
  if (/^h\d$/.test(tag)) return h(`h${Math.min(Number(tag[1]) + 2, 6)}.heading.level-${tag[1]}`, children);
  return h(tag, { value, class: align && `align-${align}`, tabindex: tag === "pre" && 0 }, children);
}

/** A table that scrolls within its own frame. */
export function sheet(...parts) {
  return h(".sheet", { tabindex: 0, role: "group", "aria-label": "Table" }, h("table", parts));
}
