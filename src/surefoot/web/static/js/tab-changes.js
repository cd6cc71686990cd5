// What each new plan changed, and why.

import { source } from "./code.js";
import { h } from "./dom.js";
import { empty, tone } from "./marks.js";
import { link, pager } from "./place.js";
import { counted, moment } from "./words.js";

const SIGNS = { added: "+", removed: "−", ran: "✓" };
const TONES = { added: "tone-good", removed: "tone-bad" };
const FAILED = ["failed", "rejected", "unsound", "repeats", "sent back"];
const STATES = { ...Object.fromEntries(FAILED.map((ending) => [ending, "failed"])), replan: "running" };

export function drawChanges(data) {
  if (!data.changes.length)
    return empty("No replans", "When a plan is repaired, edited or continued, the change and its reason appear here.");
  return [pager(data.page, "changes"), data.changes.map(change)];
}

function change(each) {
  const fact = (name, ...parts) => h("", h("dt", name), h("dd", parts));
  return h(
    "section.plan",
    h("header", h("h3", each.name), h("span.quiet", each.author), h("time.quiet", moment(each.time))),
    h(
      "dl.why",
      { class: tone(STATES[each.cause]) },
      fact("Why", h("strong", each.why), h(".prose", each.reason)),
      each.shown?.length > 0 &&
        fact(
          "It was shown",
          each.shown.map((text) => h("code.literal", text)),
        ),
      each.reasoning && fact("The planner said", h(".prose", each.reasoning)),
      each.reused?.length > 0 &&
        fact(
          "Not done twice",
          each.reused.map((step) => h("a.id", { href: link({ step }) }, step)),
        ),
    ),
    h(".lines", each.diff.map(line)),
  );
}

function line({ change: kind, text, count }) {
  if (kind === "gap") return h(".line.gap", counted(count, "more line"));
  const sign = h("span.gutter", SIGNS[kind] && { role: "img", "aria-label": kind }, SIGNS[kind]);
  const aside = kind === "ran" && h("span.aside.time", "had run");
  return h(`.line.diff.${kind}`, { class: TONES[kind] }, h(".row", sign, source(text), aside));
}
