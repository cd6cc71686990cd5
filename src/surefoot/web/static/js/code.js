// Plan text in colour.

import { h } from "./dom.js";

const TOKEN = new RegExp(
  [
    "(?<comment>#.*)",
    String.raw`(?<string>\b[rfb]{1,2}(?=["'])|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)`,
    String.raw`(?<keyword>\b(?:and|as|assert|break|continue|elif|else|except|for|from|if|import|in|is|lambda|not|or|pass|try)\b)`,
    String.raw`(?<constant>\b(?:True|False|None|\d[\d_.]*)\b)`,
    String.raw`(?<call>\b[A-Za-z_]\w*(?=\())`,
  ].join("|"),
  "g",
);

function coloured(line) {
  const parts = [];
  let at = 0;
  for (const match of line.matchAll(TOKEN)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    parts.push(line.slice(at, match.index), h(`span.code-${kind}`, match[0]));
    at = match.index + match[0].length;
  }
  return [parts, line.slice(at)];
}

/** A line that wraps goes on under its own indent. */
export function source(line) {
  return h("code.source", { style: { "--indent": line.search(/\S|$/) } }, coloured(line));
}

export function linesOf(text) {
  return text.replace(/\n+$/, "").split("\n");
}
