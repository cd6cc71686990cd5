// A run as its text, each line beside the state of its steps.

import { linesOf, source } from "./code.js";
import { h } from "./dom.js";
import { empty, icon, mark, meter, tallyWords, tone } from "./marks.js";
import { isChosen, link, pager, scopeLink, trail } from "./place.js";
import { duration } from "./words.js";

const DRAFT_LINES = 200;
const ENDINGS = {
  failed: ["failed", "Failed"],
  stopped: ["failed", "Stopped"],
  give_up: ["failed", "Gave up"],
  rejected: ["failed", "The critic rejected its answer"],
  "sent back": ["failed", "Problems"],
  replan: ["running", "Asked for a new plan"],
  rehearsed: ["pending", "Rehearsed"],
};

export function drawText(data, { draft, isLive }) {
  const plans = data.plans.map(plan);
  if (draft) {
    const lines = linesOf(draft).map((text, index) => ({ number: index + 1, text, ...data.early[index + 1] }));
    plans.push(
      plan({ name: `Plan ${data.next}`, author: "being written", isDraft: true, lines: lines.slice(-DRAFT_LINES) }),
    );
  }
  const nothing = isLive
    ? empty("Waiting for the plan", "It appears here as it is written.")
    : empty("There is no plan");
  return [trail(data.trail), pager(data.page, "lines"), plans.length ? plans : nothing];
}

function plan({ name, author, lines, ending, reason, patch, isDraft, void: isVoid }) {
  const [state, words] = Object.hasOwn(ENDINGS, ending ?? "") ? ENDINGS[ending] : [];
  const mended = patch && h("p.quiet", `Plan ${patch} stands in for that line, and the rest of this plan goes on.`);
  return h(
    "section.plan",
    { class: (isVoid && "void") || (isDraft && "draft") },
    h("header", h("h3", name), h("span.quiet", author), isVoid && h("span.tag", ending)),
    h(".lines", lines.map(line)),
    (words || isVoid) &&
      reason &&
      h("footer", { class: tone(state) }, words && h("strong", `${words}: `), reason, mended),
  );
}

function line(each) {
  const words = each.state && tallyWords(each);
  const row = h(
    each.to ? "a.row" : ".row",
    each.to && { href: link(each.to), "aria-current": isChosen(each.to), "data-item": true },
    h("span.gutter", each.state && mark(each.state)),
    h("span.number", each.number),
    source(each.text),
    h("span.aside", meter(each.progress), words && h("span.tag", words), h("span.time", duration(each.seconds))),
  );
  const inside =
    each.inside &&
    h("a.inside", { href: scopeLink(each.inside), "data-item": true }, "Open the nested work", icon("open"));
  return h(".line", each.state && { class: tone(each.state), "data-state": each.state }, row, inside);
}
